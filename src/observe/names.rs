//! Names that many objects repeat, such as those of namespaces and nodes, are kept once.

use std::sync::{LazyLock, Mutex, PoisonError};

use foldhash::HashSet;
use serde::{Deserialize, Deserializer};

use super::Name;

/// No API server allows more. What is longer must not stay until the next sweep.
const LONGEST_NAME: usize = 253;

static NAMES: LazyLock<Mutex<HashSet<Name>>> = LazyLock::new(Mutex::default);

pub fn shared(text: &str) -> Name {
    if text.len() > LONGEST_NAME {
        return text.into();
    }
    find_or_add(&mut NAMES.lock().unwrap_or_else(PoisonError::into_inner), text)
}

pub fn read_shared<'de, D: Deserializer<'de>>(from: D) -> Result<Name, D::Error> {
    String::deserialize(from).map(|text| shared(&text))
}

fn find_or_add(names: &mut HashSet<Name>, text: &str) -> Name {
    if let Some(known) = names.get(text) {
        return known.clone();
    }
    if names.len() == names.capacity() {
        names.retain(|name| Name::strong_count(name) > Some(1));
        // With room for as many again, the next sweep is far off.
        names.reserve(names.len());
    }
    let name = Name::from(text);
    names.insert(name.clone());
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_come_and_go_do_not_pile_up() {
        let mut names = HashSet::default();
        let kept = find_or_add(&mut names, "kept");
        (0..10_000).for_each(|number| drop(find_or_add(&mut names, &number.to_string())));
        assert!(names.len() < 10);
        assert!(Name::ptr_eq(&kept, &find_or_add(&mut names, "kept")));
    }
}
