//! Nodes and who is on them. Free amounts are kept by resource, so that a scan reads a few short arrays.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use internment::ArcIntern;
use slab::Slab;

use crate::{
    digest::fnv,
    observe::Name,
    placement::{
        Footprint, NodeFacts, ResourceName,
        pod::{NodeRules, Obstacle},
    },
};

/// A node's position in a [`Grid`].
pub type Slot = usize;
/// A Job's position in a `Room`.
pub type TenantId = usize;

/// Each resource costs memory for every node. Further ones count as absent.
const MAX_RESOURCES: usize = 128;
const MAX_FILTERS: usize = 2048;
/// A pebibyte. Larger amounts count as this much, so that their sums fit.
pub const MAX_AMOUNT: i64 = 1 << 50;

#[derive(Clone, Debug, Default)]
pub struct Grid {
    spaces: Slab<Space>,
    slots: HashMap<Name, Slot>,
    columns: Vec<Column>,
    /// Orders equal nodes by something that does not depend on when we heard of them.
    pub ties: Vec<u32>,
    /// Nodes with a claim on them.
    pub claimed: FixedBitSet,
    /// Made on first use, and then kept current.
    filters: RefCell<HashMap<ArcIntern<NodeRules>, Arc<Filter>>>,
    /// Nodes that may have gained room.
    pub freed: BTreeSet<Slot>,
    /// Nodes whose room may have changed in any way.
    pub touched: FixedBitSet,
}

/// Pods can be seen before their node, and after it.
#[derive(Clone, Debug)]
pub struct Space {
    name: Name,
    pub node: Option<Arc<NodeFacts>>,
    pub residents: Vec<Resident>,
}

/// Equal pods of one owner on a node.
#[derive(Clone, Debug)]
pub struct Resident {
    /// `None` if they are not ours.
    pub tenant: Option<TenantId>,
    pub stay: Stay,
    pub pod: ArcIntern<Footprint>,
    pub pods: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    Bound,
    /// A placed Job will make them, and we expect them to land here.
    Seated,
    /// A waiting Job gets this room as it comes free. Until then, the node's free room is below zero.
    Claimed,
}

/// One resource, by slot.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: ResourceName,
    pub size: Vec<i64>,
    pub free: Vec<i64>,
    /// What would be free without our Jobs.
    pub lasting: Vec<i64>,
    pub total_size: i128,
    pub total_free: i128,
}

/// What one set of rules says of the nodes.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub admitted: FixedBitSet,
    /// How many of the other nodes have each obstacle.
    pub obstacles: BTreeMap<Obstacle, usize>,
}

impl Grid {
    pub fn space(&self, slot: Slot) -> Option<&Space> {
        self.spaces.get(slot)
    }

    pub fn residents(&self, slot: Slot) -> &[Resident] {
        self.space(slot).map_or(&[], |space| &space.residents)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeFacts> {
        self.spaces.iter().filter_map(|(_, space)| space.node.as_deref())
    }

    pub fn count(&self) -> usize {
        self.spaces.len()
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn column<K: ?Sized>(&self, resource: &K) -> Option<&Column>
    where
        ResourceName: PartialEq<K>,
    {
        self.columns.iter().find(|column| column.name == *resource)
    }

    pub fn slot(&mut self, name: &Name) -> Slot {
        if let Some(slot) = self.slots.get(name) {
            return *slot;
        }
        let slot = self.spaces.insert(Space { name: name.clone(), node: None, residents: Vec::new() });
        self.slots.insert(name.clone(), slot);
        self.ties.resize(self.ties.len().max(slot + 1), 0);
        self.ties[slot] = fnv(&[name.as_bytes()]) as u32;
        slot
    }

    pub fn set_node(&mut self, slot: Slot, node: Option<Arc<NodeFacts>>) {
        let old = std::mem::replace(&mut self.spaces[slot].node, node.clone());
        for (rules, filter) in self.filters.get_mut() {
            let filter = Arc::make_mut(filter);
            old.iter().for_each(|old| filter.remove(rules, slot, old));
            node.iter().for_each(|node| filter.add(rules, slot, node));
        }
        self.columns.iter_mut().for_each(|column| column.reset(slot, 0));
        for (name, size) in node.iter().flat_map(|node| node.allocatable.iter()) {
            if self.column(name).is_none() && self.columns.len() < MAX_RESOURCES {
                self.columns.push(Column::new(name));
            }
            let column = self.columns.iter_mut().find(|column| column.name == *name);
            column.into_iter().for_each(|column| column.reset(slot, size.min(MAX_AMOUNT)));
        }
        self.columns.retain(|column| column.total_size > 0);
        for Resident { tenant, pod, pods, .. } in &self.spaces[slot].residents {
            take(&mut self.columns, slot, pod, (*pods).into(), tenant.is_none());
        }
        self.freed.insert(slot);
        self.touched.grow_and_insert(slot);
    }

    /// Adds pods to a node, or with a negative number takes them off.
    pub fn add(&mut self, slot: Slot, tenant: Option<TenantId>, stay: Stay, pod: &ArcIntern<Footprint>, pods: i64) {
        take(&mut self.columns, slot, pod, pods, tenant.is_none());
        self.touched.grow_and_insert(slot);
        let residents = &mut self.spaces[slot].residents;
        let known = residents.iter().position(|each| (each.tenant, each.stay, &each.pod) == (tenant, stay, pod));
        let before = known.map_or(0, |position| residents.swap_remove(position).pods);
        if let Ok(pods @ 1..) = u32::try_from(i64::from(before) + pods) {
            // A doubled list would stand a third empty on each node.
            residents.reserve_exact(1);
            residents.push(Resident { tenant, stay, pod: pod.clone(), pods });
        }
        if stay == Stay::Claimed {
            self.claimed.grow(slot + 1);
            self.claimed.set(slot, residents.iter().any(|each| each.stay == Stay::Claimed));
        }
    }

    /// Returns the nodes that may have gained room, and forgets those that are gone and empty.
    pub fn take_freed(&mut self) -> BTreeSet<Slot> {
        let freed = std::mem::take(&mut self.freed);
        for &slot in &freed {
            if self.space(slot).is_some_and(|space| space.node.is_none() && space.residents.is_empty()) {
                self.slots.remove(&self.spaces.remove(slot).name);
            }
        }
        freed
    }

    pub fn filter(&self, rules: &ArcIntern<NodeRules>) -> Arc<Filter> {
        let mut filters = self.filters.borrow_mut();
        if let Some(filter) = filters.get(rules) {
            return filter.clone();
        }
        if filters.len() >= MAX_FILTERS {
            filters.clear();
        }
        let mut filter = Filter::default();
        for (slot, space) in &self.spaces {
            space.node.iter().for_each(|node| filter.add(rules, slot, node));
        }
        filters.entry(rules.clone()).or_insert(filter.into()).clone()
    }
}

fn take(columns: &mut [Column], slot: Slot, pod: &Footprint, pods: i64, is_lasting: bool) {
    for (name, amount) in pod.request.iter() {
        let has_some = |column: &&mut Column| column.name == *name && column.size.get(slot) > Some(&0);
        let Some(column) = columns.iter_mut().find(has_some) else { continue };
        // Even a sum that overflows comes back exactly.
        let amount = amount.min(MAX_AMOUNT).wrapping_mul(pods);
        let before = column.free[slot];
        column.free[slot] = before.wrapping_sub(amount);
        column.total_free += i128::from(column.free[slot]) - i128::from(before);
        if is_lasting {
            column.lasting[slot] = column.lasting[slot].wrapping_sub(amount);
        }
    }
}

impl Column {
    fn new(name: &ResourceName) -> Self {
        Self { name: name.clone(), size: vec![], free: vec![], lasting: vec![], total_size: 0, total_free: 0 }
    }

    fn reset(&mut self, slot: Slot, size: i64) {
        if slot >= self.size.len() {
            [&mut self.size, &mut self.free, &mut self.lasting].into_iter().for_each(|all| all.resize(slot + 1, 0));
        }
        self.total_size += i128::from(size - self.size[slot]);
        self.total_free += i128::from(size) - i128::from(self.free[slot]);
        (self.size[slot], self.free[slot], self.lasting[slot]) = (size, size, size);
    }
}

impl Filter {
    fn add(&mut self, rules: &NodeRules, slot: Slot, node: &NodeFacts) {
        match rules.obstacle(node) {
            Some(obstacle) => *self.obstacles.entry(obstacle).or_default() += 1,
            None => self.admitted.grow_and_insert(slot),
        }
    }

    fn remove(&mut self, rules: &NodeRules, slot: Slot, node: &NodeFacts) {
        match rules.obstacle(node) {
            Some(obstacle) => {
                self.obstacles.entry(obstacle).and_modify(|nodes| *nodes -= 1);
                self.obstacles.retain(|_, nodes| *nodes > 0);
            }
            None => self.admitted.remove(slot),
        }
    }
}
