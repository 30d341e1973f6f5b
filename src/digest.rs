//! The one hash whose values clusters store, so it must never change.

use std::hash::Hasher;

/// FNV-1a of the parts in turn.
pub fn fnv(parts: &[&[u8]]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    parts.iter().for_each(|part| hasher.write(part));
    hasher.finish()
}
