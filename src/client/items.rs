//! Cuts a list into its items while it arrives. Whole pages, from a hundred workers at once, would take
//! more memory than all that we keep of them.

const ONES: u64 = u64::MAX / 0xff;

/// It checks nothing: whoever decodes the parts does.
#[derive(Default)]
pub struct Splitter {
    /// The list without its items.
    pub rest: Vec<u8>,
    /// The start of an item that has not ended.
    item: Vec<u8>,
    /// In braces. The list's own fields are at 1.
    depth: usize,
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Splitter {
    pub fn feed(&mut self, mut bytes: &[u8], mut on_item: impl FnMut(&[u8])) {
        while let Some(&byte) = bytes.first() {
            let taken = if self.item.is_empty() { self.outside(byte) } else { self.inside(bytes) };
            bytes = &bytes[taken..];
            if self.depth == 1 && !self.item.is_empty() {
                on_item(&self.item);
                self.item.clear();
            }
        }
    }

    fn outside(&mut self, byte: u8) -> usize {
        let (is_field, was_in_items) = (self.depth == 1 && !self.is_in_string, self.is_in_items);
        self.step(byte);
        match byte {
            b'[' | b']' if is_field => self.is_in_items = byte == b'[',
            b'{' if is_field && was_in_items => self.item.push(byte),
            _ => {}
        }
        self.rest.extend((!(was_in_items && self.is_in_items)).then_some(byte));
        1
    }

    /// Takes the bytes up to the item's end.
    fn inside(&mut self, bytes: &[u8]) -> usize {
        let mut taken = 0;
        for word in bytes.chunks(8) {
            if word.try_into().is_ok_and(|word| self.leap(u64::from_le_bytes(word))) {
                taken += 8;
                continue;
            }
            let end = word.iter().position(|byte| {
                self.step(*byte);
                self.depth == 1
            });
            taken += end.map_or(word.len(), |end| end + 1);
            if end.is_some() {
                break;
            }
        }
        self.item.extend_from_slice(&bytes[..taken]);
        taken
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            b'{' if !self.is_in_string => self.depth += 1,
            b'}' if !self.is_in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }

    /// Eight steps at once, unless they have an escape or may end the item. Multiplying by `ONES` gives each
    /// byte the sum of those up to it.
    fn leap(&mut self, word: u64) -> bool {
        let quoted = (marks(word, b'"') + u64::from(self.is_in_string)).wrapping_mul(ONES) & ONES;
        let [opened, closed] =
            [b'{', b'}'].map(|brace| ((marks(word, brace) & !quoted).wrapping_mul(ONES) >> 56) as usize);
        let is_plain = !self.is_escaped && marks(word, b'\\') == 0 && self.depth > closed + 1;
        if is_plain {
            (self.depth, self.is_in_string) = (self.depth + opened - closed, quoted >> 56 == 1);
        }
        is_plain
    }
}

/// 1 in each byte of the word that equals `byte`, and 0 in the others.
fn marks(word: u64, byte: u8) -> u64 {
    let (differences, low_bits) = (word ^ (ONES * u64::from(byte)), ONES * 0x7f);
    !(((differences & low_bits) + low_bits) | differences) >> 7 & ONES
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn text() -> impl Strategy<Value = String> {
        vec(select(&["{", "}", "[", "]", "\"", "\\", ",", "\n", "é¢û", "plain text"][..]), 0..6)
            .prop_map(|parts| parts.concat())
    }

    fn object() -> impl Strategy<Value = Value> {
        let fields = |value| vec((text(), value), 0..4).prop_map(Value::from_iter);
        let value = text().prop_map(Value::from).prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), fields(inner)]
        });
        fields(value.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_list_in_any_pieces_gives_its_items(items in vec(object(), 0..4), other in object(), size in 1..200usize, is_pretty: bool) {
            let list = json!({"before": other, "items": items, "metadata": other});
            let (mut splitter, mut found) = (Splitter::default(), Vec::<Value>::new());
            for piece in if is_pretty { format!("{list:#}") } else { list.to_string() }.as_bytes().chunks(size) {
                splitter.feed(piece, |item| found.push(serde_json::from_slice(item).unwrap()));
            }
            prop_assert_eq!(found, items);
            let rest: Value = serde_json::from_slice(&splitter.rest).unwrap();
            prop_assert_eq!(rest, json!({"before": other, "items": [], "metadata": other}));
        }
    }
}
