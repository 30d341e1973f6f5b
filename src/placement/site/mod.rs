//! One worker, as placement sees it.

mod grid;
mod headroom;
mod packing;
mod policy;
mod probe;
mod quota;
mod roll;
mod room;
mod sketch;
mod tenant;

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use internment::ArcIntern;

use self::quota::Counting;
pub use self::{
    grid::{Column, Resident, Slot, TenantId},
    packing::{Layout, Packing, Step, earmark},
    policy::{Policies, Policy, PolicyKind},
    probe::{Probe, Seats, Shortfall, Tightness, fill, is_claim, total},
    room::{Occupant, Room, Tier, include},
    sketch::{FREE, Prospect, Sketch, VACATED},
    tenant::{Promise, PromisedSet, Role},
};
use super::{HOSTNAME, Need, NodeFacts, Template, pod::Shape};
use crate::{
    api::Pool,
    observe::{Labels, Name, Uid},
};

/// A longer list would only swell each pod.
const MAX_STEERED_NODES: usize = 256;

#[derive(Debug, Default)]
pub struct Site {
    pub(super) name: Name,
    pub(super) labels: Labels,
    pub(super) preference: i32,
    pub(super) room: Room,
    pub(super) policies: Policies,
    /// Each with the number of nodes that it can still add.
    pools: Vec<(Pool, usize)>,
    /// How large its largest untainted node is: whether it has devices, and about how many CPUs.
    pub(super) size_class: (bool, i64),
    /// The most devices on any of its nodes.
    pub(super) most_devices: i64,
    have_nodes_changed: bool,
    /// The one Job that has reserved room here.
    pub(super) reservation: Option<Uid>,
    /// No room has come free since that reservation's nodes were chosen.
    pub(super) is_reservation_current: bool,
    /// Of the nodes that were asked about since the room was last settled.
    pub(super) prospects: HashMap<Slot, Prospect>,
    /// Jobs here that run fewer pods than they want.
    pub(super) narrowed: BTreeMap<Uid, Sketch>,
    /// The groups that would not fit here even without any of our Jobs.
    pub(super) hopeless: FixedBitSet,
    /// Whether it had a guarded Job, and a leaving one, when it was last settled.
    pub(super) was_busy: (bool, bool),
}

impl Site {
    pub(super) fn new(name: &Name) -> Self {
        Self { name: name.clone(), ..Self::default() }
    }

    pub fn set_node(&mut self, name: &Name, node: Option<Arc<NodeFacts>>) {
        self.room.set_node(Tier::Nodes, name, node);
        self.have_nodes_changed = true;
    }

    pub fn add_pod(&mut self, pod: &Occupant) {
        self.room.add_pod(pod);
    }

    pub fn remove_pod(&mut self, pod: &Occupant) {
        self.room.remove_pod(pod);
    }

    pub fn has_priority_class(&self, name: &Name) -> bool {
        self.policies.has_priority_class(name)
    }

    /// How many more pods of a template fit on the nodes that exist.
    pub fn capacity(&self, template: &ArcIntern<Template>) -> u32 {
        self.policies.admit(template).map_or(0, |shape| self.probe(Tier::Nodes, shape, None).count(u32::MAX))
    }

    /// For each of these resources that it has, what the chosen nodes hold and how much of that is free.
    pub fn sum_room(&self, resources: &BTreeSet<Name>, chosen: impl Fn(&NodeFacts) -> bool) -> Vec<(Name, i128, i128)> {
        let grid = self.room.grid(Tier::Nodes);
        let is_chosen = |slot: &Slot| grid.space(*slot).and_then(|space| space.node.as_deref()).is_some_and(&chosen);
        let slots: Vec<_> = (0..grid.ties.len()).filter(is_chosen).collect();
        // A claim can push a node's free room below zero, which takes nothing from other nodes.
        let sum = |all: &[i64]| slots.iter().filter_map(|slot| all.get(*slot)).map(|one| i128::from(*one).max(0)).sum();
        let columns = grid.columns().iter().filter(|column| resources.contains(&*column.name));
        columns.map(|column| ((*column.name).into(), sum(&column.size), sum(&column.free))).collect()
    }

    /// The hostnames that the worker's scheduler should prefer for a Job's pods, if it matters. Left to
    /// itself it spreads pods, which splits up devices and takes reserved room first. One list would mislead
    /// several sets, so those get none.
    pub fn steering(&self, job: &Uid) -> Vec<String> {
        let Some([set]) = self.room.tenant(job).map(|tenant| tenant.sets()) else { return Vec::new() };
        let matters = self.is_guarded() || set.shape.pod.request.device().is_some();
        let seats = self.seats(job, 0).filter(|_| matters);
        seats.filter_map(|(node, _)| node.labels.get(HOSTNAME).map(String::from)).take(MAX_STEERED_NODES).collect()
    }

    /// The nodes on which the pods of one of a Job's sets are expected, and how many on each. Set 0 leads.
    pub fn seats(&self, job: &Uid, set: usize) -> impl Iterator<Item = (&NodeFacts, u32)> {
        let seating = self.room.tenant(job).and_then(|tenant| tenant.seatings.get(set));
        let seats = seating.into_iter().flat_map(|seating| &seating.seats[Tier::Nodes as usize]);
        seats.filter_map(|&(slot, pods)| Some((self.room.grid(Tier::Nodes).space(slot)?.node.as_deref()?, pods)))
    }

    /// What admission makes of a template's pods. Those that it would refuse count as they are.
    pub(super) fn expected_shape(&self, template: &ArcIntern<Template>) -> Shape {
        self.policies.admit(template).unwrap_or_else(|_| template.shape.clone())
    }

    /// Some of its free room is meant for one Job.
    pub(super) fn is_guarded(&self) -> bool {
        !self.room.guarded.is_empty()
    }

    pub(super) fn prospect(&mut self, slot: Slot) -> &mut Prospect {
        self.prospects.entry(slot).or_insert_with(|| Prospect::new(&self.room, slot))
    }

    pub(super) fn has_pools(&self) -> bool {
        !self.pools.is_empty()
    }

    /// `claimant` is a waiting Job that may have a claim here.
    pub(super) fn probe(&self, tier: Tier, shape: Shape, claimant: Option<&Uid>) -> Probe<'_> {
        let claimant = claimant.and_then(|job| self.room.id(job));
        Probe::new(self.room.grid(tier), shape, claimant)
    }

    /// For a need with companions.
    pub(super) fn packing(&self, need: &Need, claimant: Option<&Uid>) -> Packing<'_> {
        let sets = need.terms.sets(need.pods).map(|(template, pods)| (self.expected_shape(template), pods));
        Packing { room: &self.room, sets: sets.collect(), claimant: claimant.and_then(|job| self.room.id(job)) }
    }

    /// How many more such pods the namespace's quotas admit, and what bounds them.
    pub(super) fn quota(&self, shape: &Shape, claimant: Option<&Uid>, priority: i32) -> Option<(u32, String)> {
        self.quota_for_sets(&[(shape, 1)], claimant, priority)
    }

    /// The same for all these pods together. A reservation is not in the way of a higher priority, nor of a Job
    /// that has preempted.
    pub(super) fn quota_for_sets(
        &self,
        sets: &[(impl Borrow<Shape>, u32)],
        claimant: Option<&Uid>,
        priority: i32,
    ) -> Option<(u32, String)> {
        self.has_quota(&sets.first()?.0.borrow().pod.namespace).then_some(())?;
        let promise = |job: Option<&Uid>| self.room.tenant(job?)?.promise.as_ref();
        let (own, reserved) =
            (promise(claimant), promise(self.reservation.as_ref().filter(|job| Some(*job) != claimant)));
        let outranked = reserved.filter(|reserved| reserved.priority < priority || own.is_some());
        self.tightest_quota(sets, Counting::AllBut([own, outranked]))
    }

    pub(super) fn has_quota(&self, namespace: &Name) -> bool {
        self.policies.quotas(namespace).next().is_some()
    }

    /// Whether so many pods would fit without any of our Jobs.
    pub(super) fn could_fit(&self, shape: &Shape, pods: u32) -> bool {
        let lasting = |tier| self.probe(tier, shape.clone(), None).count_lasting(pods);
        self.tightest_quota(&[(shape, 1)], Counting::NoneOfOurs).is_none_or(|(most, _)| most >= pods)
            && lasting(Tier::Nodes).saturating_add(lasting(Tier::Pools)) >= pods
    }

    /// Whether all sets would fit without any of our Jobs.
    pub(super) fn could_fit_sets(&self, need: &Need) -> bool {
        let packing = self.packing(need, None);
        self.tightest_quota(&packing.sets, Counting::NoneOfOurs).is_none_or(|(times, _)| times > 0)
            && packing.lasting().is_some()
    }

    fn tightest_quota(&self, sets: &[(impl Borrow<Shape>, u32)], counting: Counting) -> Option<(u32, String)> {
        let bounds = self.policies.quotas(&sets.first()?.0.borrow().pod.namespace).filter_map(|(name, quota)| {
            let (pods, key) = self.room.ledger.room_for(quota, sets, counting)?;
            Some((pods, name, key))
        });
        bounds.min().map(|(pods, name, key)| (pods, format!("its ResourceQuota {name} leaves too little {key}")))
    }

    /// Returns whether they differ from those that it had.
    pub(super) fn set_pools(&mut self, pools: &[Pool]) -> bool {
        if self.pools.iter().map(|(pool, _)| pool).eq(pools) {
            return false;
        }
        (0..self.pools.len()).for_each(|pool| self.resize_pool(pool, 0));
        self.pools = pools.iter().map(|pool| (pool.clone(), 0)).collect();
        self.have_nodes_changed = true;
        true
    }

    /// Works out what follows from the nodes. Returns whether any has changed.
    pub(super) fn survey(&mut self) -> bool {
        if !std::mem::take(&mut self.have_nodes_changed) {
            return false;
        }
        for index in 0..self.pools.len() {
            let pool = &self.pools[index].0;
            let is_member =
                |node: &&NodeFacts| pool.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value));
            let members = self.room.grid(Tier::Nodes).nodes().filter(is_member).count();
            self.resize_pool(index, usize::try_from(pool.max_nodes).unwrap_or(0).saturating_sub(members));
        }
        let class = |node: &NodeFacts| {
            let cpus = (node.allocatable.get("cpu") as f64 / 1000.0).log2().round().max(0.0) as i64;
            (node.allocatable.iter().any(|(name, _)| name.is_device()), cpus)
        };
        let untainted = self.room.grid(Tier::Nodes).nodes().filter(|node| node.taints.is_empty());
        let devices = self.room.grid(Tier::Nodes).columns().iter().filter(|column| column.name.is_device());
        self.most_devices = devices.flat_map(|column| &column.size).max().copied().unwrap_or(0);
        self.size_class = untainted.map(class).max().unwrap_or_default();
        true
    }

    fn resize_pool(&mut self, index: usize, nodes: usize) {
        let (pool, before) = &mut self.pools[index];
        let (node, before) = (Arc::new(NodeFacts::of_pool(pool)), std::mem::replace(before, nodes));
        for number in before.min(nodes)..before.max(nodes) {
            let name = format!("{index}/{number}").into();
            self.room.set_node(Tier::Pools, &name, (number < nodes).then(|| node.clone()));
        }
    }
}
