//! The Jobs and the other workloads of one cluster. Each kind has its own watch, and so its own cache.

use std::collections::BTreeMap;

use super::{Cache, Change, Key, Name, Object};
use crate::kinds::KindRef;

#[derive(Debug)]
pub struct ByKind<T> {
    jobs: Cache<T>,
    others: BTreeMap<KindRef, Cache<T>>,
}

impl<T> Default for ByKind<T> {
    fn default() -> Self {
        Self { jobs: Cache::default(), others: BTreeMap::new() }
    }
}

impl<T: Object> ByKind<T> {
    /// Whether the Jobs are listed. Any other kind may be missing.
    pub fn is_synced(&self) -> bool {
        self.jobs.is_synced()
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        key.kind.map_or(Some(&self.jobs), |kind| self.others.get(kind))?.get(key)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        key.kind.map_or(Some(&mut self.jobs), |kind| self.others.get_mut(kind))?.get_mut(key)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.caches().flat_map(Cache::values)
    }

    pub fn within<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a T> {
        self.caches().flat_map(|cache| cache.within(namespace))
    }

    /// All but Jobs, of the chosen kinds.
    pub fn of_kinds(&self, is_chosen: impl Fn(KindRef) -> bool) -> impl Iterator<Item = &T> {
        self.others.iter().filter(move |(kind, _)| is_chosen(kind)).flat_map(|(_, cache)| cache.values())
    }

    pub fn kinds(&self) -> impl Iterator<Item = KindRef> {
        self.others.keys().copied()
    }

    /// Like [`Cache::apply`], for a change of this kind.
    pub fn apply(&mut self, kind: Option<KindRef>, change: Change<T>) -> Vec<(Key, Option<T>)> {
        kind.map_or(&mut self.jobs, |kind| self.others.entry(kind).or_default()).apply(change.of_kind(kind))
    }

    fn caches(&self) -> impl Iterator<Item = &Cache<T>> {
        [&self.jobs].into_iter().chain(self.others.values())
    }
}
