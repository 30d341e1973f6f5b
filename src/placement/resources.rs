//! Amounts of resources, and sums of them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Quantity, ResourceName, spell};
use crate::{api::Amounts, observe::Name};

pub type Quantities = BTreeMap<Name, Quantity>;

/// Amounts above zero in the scheduler's units, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Resources(Vec<(ResourceName, i64)>);

/// Sums other than zero, sorted by name. They are wider than an amount, so that adding and removing stays exact.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals(Vec<(ResourceName, i128)>);

/// Bounds on some resources. Zero is a bound like any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ceilings(Vec<(ResourceName, i64)>);

/// The CRD lets only quantities in.
pub fn quantities(amounts: &Amounts) -> Quantities {
    amounts.iter().filter_map(|(name, text)| Some((name.into(), text.parse().ok()?))).collect()
}

fn find<K: ?Sized, T: Copy>(amounts: &[(ResourceName, T)], resource: &K) -> Option<T>
where
    ResourceName: PartialEq<K>,
{
    amounts.iter().find(|(name, _)| name == resource).map(|(_, amount)| *amount)
}

/// How often an amount fits into what is left.
pub fn times(left: i128, amount: i64) -> u32 {
    // A 128-bit division is slow, and most that are asked about have nothing left.
    if left < amount.into() { 0 } else { (left / i128::from(amount)).min(u32::MAX.into()) as u32 }
}

impl Resources {
    pub fn get<K: ?Sized>(&self, resource: &K) -> i64
    where
        ResourceName: PartialEq<K>,
    {
        find(&self.0, resource).unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// What so many pods with each request ask for together.
    pub fn sum<'a>(requests: impl Iterator<Item = (&'a Self, u32)>) -> Self {
        let mut totals = Totals::default();
        requests.for_each(|(request, pods)| totals.add(request, pods.into()));
        Self::from(&totals)
    }

    /// Each as `name=amount`, but for the pod slots.
    pub fn spelled(&self) -> Vec<String> {
        let asked = self.iter().filter(|(name, _)| **name != *"pods");
        asked.map(|(name, amount)| format!("{name}={}", spell(name, amount.into()))).collect()
    }

    /// The first device among them.
    pub fn device(&self) -> Option<(&ResourceName, i64)> {
        self.iter().find(|(name, _)| name.is_device())
    }
}

impl From<Quantities> for Resources {
    fn from(quantities: Quantities) -> Self {
        let Ceilings(mut amounts) = quantities.into();
        amounts.retain(|(_, amount)| *amount > 0);
        Self(amounts)
    }
}

impl From<&Totals> for Resources {
    fn from(totals: &Totals) -> Self {
        Self(totals.iter().map(|(name, total)| (name.clone(), total.try_into().unwrap_or(i64::MAX))).collect())
    }
}

impl Totals {
    pub fn add(&mut self, request: &Resources, pods: i64) {
        request.iter().for_each(|(name, amount)| self.add_one(name, i128::from(amount) * i128::from(pods)));
    }

    pub fn add_one(&mut self, resource: &ResourceName, amount: i128) {
        match self.0.iter().position(|(name, _)| name == resource) {
            Some(known) if self.0[known].1 == -amount => _ = self.0.remove(known),
            Some(known) => self.0[known].1 += amount,
            None if amount == 0 => {}
            None => self.0.insert(self.0.partition_point(|(name, _)| name < resource), (resource.clone(), amount)),
        }
    }

    pub fn get<K: ?Sized>(&self, resource: &K) -> i128
    where
        ResourceName: PartialEq<K>,
    {
        find(&self.0, resource).unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, i128)> {
        self.0.iter().map(|(name, total)| (name, *total))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Ceilings {
    pub fn get<K: ?Sized>(&self, resource: &K) -> Option<i64>
    where
        ResourceName: PartialEq<K>,
    {
        find(&self.0, resource)
    }

    pub fn names(&self) -> impl Iterator<Item = &ResourceName> {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many more such pods stay below all ceilings, and which one is the first in their way.
    /// `None` if they ask for nothing that has a ceiling.
    pub fn room_for(&self, request: &Resources, used: impl Fn(&ResourceName) -> i128) -> Option<(u32, &ResourceName)> {
        let asked = self.0.iter().map(|(name, ceiling)| (name, ceiling, request.get(name))).filter(|each| each.2 > 0);
        asked.map(|(name, ceiling, amount)| (times(i128::from(*ceiling) - used(name), amount), name)).min()
    }
}

impl From<Quantities> for Ceilings {
    fn from(quantities: Quantities) -> Self {
        Self(
            quantities
                .into_iter()
                .map(|(name, quantity)| (ResourceName::new(&name), quantity.amount_of(&name)))
                .collect(),
        )
    }
}
