//! The newest known version of each object of one resource.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{Key, Name, Object, Version};
use crate::kinds::KindRef;

#[derive(Clone, Debug)]
pub enum Change<T> {
    /// All objects, as of a version.
    Listed(Vec<T>, Version),
    Applied(T),
    Deleted(Key, Version),
    /// The answer to a request of ours. It may arrive before or after the watch's event.
    Replied(T),
}

impl<T> Change<T> {
    /// A watch does not know the kind of what was deleted.
    pub fn of_kind(self, kind: Option<KindRef>) -> Self {
        match self {
            Self::Deleted(key, version) => Self::Deleted(Key { kind, ..key }, version),
            Self::Listed(..) | Self::Applied(_) | Self::Replied(_) => self,
        }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Change<U> {
        match self {
            Self::Listed(objects, version) => Change::Listed(objects.into_iter().map(convert).collect(), version),
            Self::Applied(object) => Change::Applied(convert(object)),
            Self::Deleted(key, version) => Change::Deleted(key, version),
            Self::Replied(object) => Change::Replied(convert(object)),
        }
    }
}

#[derive(Debug)]
pub struct Cache<T> {
    objects: BTreeMap<Key, T>,
    /// How far the watch has come; `None` before the first list.
    watched: Option<Version>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), watched: None }
    }
}

impl<T: Object> Cache<T> {
    pub fn is_synced(&self) -> bool {
        self.watched.is_some()
    }

    /// The watch has come this far, so an older object that is missing has been deleted.
    pub fn has_passed(&self, version: Version) -> bool {
        Some(version) <= self.watched
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        self.objects.get(key)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.objects.get_mut(key)
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.objects.values()
    }

    pub fn within<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a T> {
        self.objects
            .range(Key::first_in(namespace)..)
            .take_while(|(key, _)| key.namespace == *namespace)
            .map(|(_, object)| object)
    }

    /// Returns the keys that changed, each with what it held before.
    pub fn apply(&mut self, change: Change<T>) -> Vec<(Key, Option<T>)> {
        match change {
            Change::Listed(objects, version) => {
                self.watched = Some(version);
                self.replace(objects)
            }
            Change::Applied(object) => {
                self.watched = Some(object.id().version);
                self.insert_if_newer(object)
            }
            // Once the watch has passed a reply, the reply could only bring back a deleted object.
            Change::Replied(object) if self.has_passed(object.id().version) => Vec::new(),
            Change::Replied(object) => self.insert_if_newer(object),
            Change::Deleted(key, version) => {
                self.watched = Some(version);
                match self.objects.entry(key) {
                    Entry::Occupied(known) if known.get().id().version <= version => {
                        let (key, old) = known.remove_entry();
                        vec![(key, Some(old))]
                    }
                    Entry::Occupied(_) | Entry::Vacant(_) => Vec::new(),
                }
            }
        }
    }

    fn insert_if_newer(&mut self, object: T) -> Vec<(Key, Option<T>)> {
        let key = object.id().key.clone();
        if self.get(&key).is_some_and(|known| known.id().version >= object.id().version) {
            return Vec::new();
        }
        vec![(key.clone(), self.objects.insert(key, object))]
    }

    /// A list wins over newer versions too: a cluster restored from a backup goes back in time.
    fn replace(&mut self, objects: Vec<T>) -> Vec<(Key, Option<T>)> {
        let mut before = std::mem::take(&mut self.objects);
        let mut changed = Vec::new();
        let newest = |object: T| {
            let key = object.id().key.clone();
            match before.remove(&key) {
                Some(same) if same.id() == object.id() => (key, same),
                old => {
                    changed.push((key.clone(), old));
                    (key, object)
                }
            }
        };
        // A map that is built at once has full nodes. Inserted in order, they would stay half empty.
        self.objects = objects.into_iter().map(newest).collect();
        changed.extend(before.into_iter().map(|(key, old)| (key, Some(old))));
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::Id;

    impl Object for Id {
        fn id(&self) -> &Id {
            self
        }
    }

    fn object(name: &str, version: u64) -> Id {
        Id { key: Key::new("ns", name), uid: name.into(), version: Version(version) }
    }

    fn after(changes: impl IntoIterator<Item = Change<Id>>) -> Vec<Id> {
        let mut cache = Cache::default();
        changes.into_iter().for_each(|change| drop(cache.apply(change)));
        cache.values().cloned().collect()
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let deleted = Change::Deleted(Key::new("ns", "a"), Version(6));
        assert_eq!(after([Change::Applied(object("a", 5)), deleted, Change::Replied(object("a", 5))]), []);
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_reply() {
        let deleted = Change::Deleted(Key::new("ns", "a"), Version(6));
        let changes = [Change::Replied(object("a", 7)), Change::Applied(object("a", 5)), deleted];
        assert_eq!(after(changes), [object("a", 7)]);
    }

    #[test]
    fn a_relist_reports_only_the_difference() {
        let mut cache = Cache::default();
        cache.apply(Change::Listed(vec![object("same", 1), object("older", 9), object("gone", 3)], Version(9)));
        let list = vec![object("same", 1), object("older", 2), object("new", 4)];
        let changed: Vec<_> = cache.apply(Change::Listed(list, Version(4))).into_iter().map(|c| c.0.name).collect();
        assert_eq!(changed, ["older", "new", "gone"].map(crate::observe::Name::from));
    }
}
