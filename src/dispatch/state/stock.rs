//! The objects on one cluster that pods can refer to.
//!
//! Secrets are watched only in the namespaces where they matter, and all other kinds everywhere.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    agenda::Failure,
    dispatch::model::{
        input::{Shelf, StockNews},
        reference::{Address, Kind, Scope},
        supply::Supply,
    },
    observe::{Cache, Change, Name},
};

#[derive(Debug, Default)]
pub struct Stock {
    shelves: BTreeMap<Shelf, Watched>,
    /// Why the worker refused a copy that is still wanted.
    pub refusals: BTreeMap<Address, String>,
    /// When the watches of the whole cluster began.
    pub since: Option<Timestamp>,
}

#[derive(Debug, Default)]
struct Watched {
    cache: Cache<Supply>,
    since: Timestamp,
    trouble: Option<Failure>,
}

#[derive(Clone, Copy)]
pub enum Found<'a> {
    Present(&'a Supply),
    Absent,
    /// The first list has been on its way since this time.
    Pending(Timestamp),
    Unreadable(&'a Failure),
}

impl Stock {
    pub fn find(&self, address: &Address) -> Found<'_> {
        match self.shelves.get(&Shelf::of(address)) {
            Some(Watched { trouble: Some(trouble), .. }) => Found::Unreadable(trouble),
            Some(Watched { cache, .. }) if cache.is_synced() => {
                cache.get(&address.key).map_or(Found::Absent, Found::Present)
            }
            watched => Found::Pending(watched.map(|watched| watched.since).or(self.since).unwrap_or_default()),
        }
    }

    pub fn copies<'a>(&'a self, scope: Scope<'a>) -> impl Iterator<Item = Address> {
        let shelves: Vec<_> = match scope.namespace {
            None => self.shelves.iter().filter(|(shelf, _)| scope.kinds.contains(&shelf.kind)).collect(),
            Some(only) => scope
                .kinds
                .iter()
                .filter_map(|kind| self.shelves.get_key_value(&Shelf::for_kind(*kind, only)))
                .collect(),
        };
        shelves.into_iter().flat_map(move |(shelf, Watched { cache, .. })| {
            let all = cache.values().take_while(move |_| scope.namespace.is_none());
            let ours = all.chain(scope.namespace.into_iter().flat_map(|only| cache.within(only)));
            let ours = ours.filter(|supply| supply.copy_of.is_some() && !supply.is_deleting);
            ours.map(|supply| Address { kind: shelf.kind, key: supply.id.key.clone() })
        })
    }

    pub fn set_doomed(&mut self, address: &Address, is_doomed: bool) {
        let copy = self.shelves.get_mut(&Shelf::of(address)).and_then(|watched| watched.cache.get_mut(&address.key));
        copy.into_iter().for_each(|copy| copy.is_doomed = is_doomed);
    }

    pub fn is_listing(&self) -> bool {
        self.shelves.values().any(|watched| !watched.cache.is_synced() && watched.trouble.is_none())
    }

    pub fn has_secrets_of(&self, namespace: &Name) -> bool {
        self.shelves.contains_key(&Shelf::secrets(namespace))
    }

    pub fn secret_namespaces(&self) -> Vec<Name> {
        self.shelves.keys().filter_map(|shelf| shelf.namespace.clone()).collect()
    }

    /// Returns whether that changes anything.
    pub fn watch_secrets(&mut self, namespace: &Name, is_wanted: bool, now: Timestamp) -> bool {
        let (shelf, is_change) = (Shelf::secrets(namespace), self.has_secrets_of(namespace) != is_wanted);
        match (is_change, is_wanted) {
            (false, _) => {}
            (true, true) => _ = self.shelves.insert(shelf, Watched { since: now, ..Watched::default() }),
            (true, false) => _ = self.shelves.remove(&shelf),
        }
        is_change
    }

    /// Returns the objects that changed, each with whether it can have barred a worker. `None` stands for all on
    /// the shelf, known or not.
    pub fn apply(&mut self, shelf: &Shelf, news: StockNews) -> Option<Vec<(Address, bool)>> {
        if shelf.kind != Kind::Secret {
            self.shelves.entry(shelf.clone()).or_default();
        }
        // A watch that was ended may have had more to say.
        let Some(watched) = self.shelves.get_mut(shelf) else { return Some(Vec::new()) };
        let change = match news {
            Err(why) => return watched.trouble.replace(why).map(|_| Vec::new()),
            Ok(change @ Change::Listed(..)) if watched.trouble.is_some() || !watched.cache.is_synced() => {
                watched.cache.apply(change);
                watched.trouble = None;
                return None;
            }
            Ok(_) if !watched.cache.is_synced() => return Some(Vec::new()),
            Ok(change) => change,
        };
        let changed = watched.cache.apply(change).into_iter().map(|(key, old)| {
            let may_bar =
                old.iter().chain(watched.cache.get(&key)).any(|supply| supply.copy_of.is_none() || supply.is_deleting);
            (Address { kind: shelf.kind, key }, may_bar)
        });
        Some(changed.collect())
    }
}
