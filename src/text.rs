//! Text from other parties, made safe for a status, a log line or a terminal.

/// One line of at most `limit` bytes, with control characters turned into spaces.
pub fn clean(text: &str, limit: usize) -> String {
    const CUT: &str = "...";
    let text = text.trim();
    let is_long = text.len() > limit;
    let kept = if is_long { &text[..text.floor_char_boundary(limit.saturating_sub(CUT.len()))] } else { text };
    kept.replace(is_control, " ") + if is_long { CUT } else { "" }
}

/// The same for text of any length that keeps its lines and tabs.
pub fn clean_lines(text: &str) -> String {
    text.replace(|each| is_control(each) && !matches!(each, '\n' | '\t'), " ")
}

/// C0, C1, and the characters that break a line or reorder the text around them.
fn is_control(each: char) -> bool {
    each.is_control()
        || matches!(each, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::clean;

    #[test]
    fn escapes_are_removed_and_long_text_is_cut_between_characters() {
        assert_eq!(clean(" a\u{1b}[2Jb\nc ", 20), "a [2Jb c");
        assert_eq!(clean("a\u{9b}b\u{202e}c\u{2067}d\u{2028}e\u{200f}f", 30), "a b c d e f");
        assert_eq!(clean("ééééé", 8), "éé...");
    }
}
