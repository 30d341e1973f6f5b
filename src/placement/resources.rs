//! Amounts of resources, and sums of them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Quantity;
use crate::{api::Amounts, observe::Name};

pub type Quantities = BTreeMap<Name, Quantity>;

/// Amounts above zero in the scheduler's units, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Resources(Vec<(Name, i64)>);

/// Wider than an amount, so that adding and removing stays exact.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals(BTreeMap<Name, i128>);

/// Bounds on some resources. Zero is a bound like any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ceilings(Vec<(Name, i64)>);

/// An extended resource, such as a GPU.
pub fn is_device(resource: &str) -> bool {
    resource.contains('/')
}

/// The CRD lets only quantities in.
pub fn quantities(amounts: &Amounts) -> Quantities {
    amounts.iter().filter_map(|(name, text)| Some((name.into(), text.parse().ok()?))).collect()
}

/// How often an amount fits into what is left.
pub fn times(left: i128, amount: i64) -> u32 {
    (left / i128::from(amount)).clamp(0, u32::MAX.into()) as u32
}

impl Resources {
    pub fn get(&self, resource: &str) -> i64 {
        self.iter().find(|(name, _)| &***name == resource).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// The first device among them.
    pub fn device(&self) -> Option<(&Name, i64)> {
        self.iter().find(|(name, _)| is_device(name))
    }
}

impl From<Quantities> for Resources {
    fn from(quantities: Quantities) -> Self {
        let Ceilings(mut amounts) = quantities.into();
        amounts.retain(|(_, amount)| *amount > 0);
        Self(amounts)
    }
}

impl Totals {
    pub fn add(&mut self, request: &Resources, pods: i64) {
        request.iter().for_each(|(name, amount)| self.add_one(name, i128::from(amount) * i128::from(pods)));
    }

    pub fn add_one(&mut self, resource: &Name, amount: i128) {
        let total = self.0.entry(resource.clone()).or_default();
        *total += amount;
        if *total == 0 {
            self.0.remove(resource);
        }
    }

    pub fn get(&self, resource: &str) -> i128 {
        self.0.get(resource).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, i128)> {
        self.0.iter().map(|(name, total)| (name, *total))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Ceilings {
    pub fn get(&self, resource: &str) -> Option<i64> {
        self.0.iter().find(|(name, _)| &**name == resource).map(|(_, ceiling)| *ceiling)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many more such pods stay below all ceilings, and which one is the first in their way.
    /// `None` if they ask for nothing that has a ceiling.
    pub fn room_for(&self, request: &Resources, used: impl Fn(&Name) -> i128) -> Option<(u32, &Name)> {
        let asked = self.0.iter().map(|(name, ceiling)| (name, ceiling, request.get(name))).filter(|each| each.2 > 0);
        asked.map(|(name, ceiling, amount)| (times(i128::from(*ceiling) - used(name), amount), name)).min()
    }
}

impl From<Quantities> for Ceilings {
    fn from(quantities: Quantities) -> Self {
        Self(quantities.into_iter().map(|(name, quantity)| (name.clone(), quantity.amount_of(&name))).collect())
    }
}
