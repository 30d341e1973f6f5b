//! The room that each of our Jobs has on one worker.
//!
//! Room is taken by bound pods, by promises and by claims. A promise is for pods that a placed Job
//! will make: each has a seat on the node where we expect it to land, or on one that a pool can add.
//! A claim is for a waiting Job, on nodes that are not free yet.

use std::{collections::BTreeSet, sync::Arc};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use internment::ArcIntern;
use slab::Slab;
use smallvec::SmallVec;

use super::{
    grid::{Grid, Resident, Slot, Stay, TenantId},
    headroom::Headroom,
    packing::{Layout, Packing},
    probe::{Probe, Seats, is_claim, total},
    quota::Ledger,
    roll,
    sketch::{Amounts, Prospect, Sketch},
    tenant::{Promise, PromisedSet, Role, Seating, Tenant},
};
use crate::{
    observe::{Name, Uid},
    placement::{Footprint, NodeFacts, ResourceName},
};

/// The nodes that exist, and those that autoscaled pools can add.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Nodes,
    Pools,
}

/// A Job, and the position of one of its sets.
type SetId = (TenantId, usize);

/// An unfinished pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Occupant {
    pub node: Option<Name>,
    /// The UID of the hub Job, if one of our mirrors made the pod.
    pub job: Option<Uid>,
    pub footprint: ArcIntern<Footprint>,
}

#[derive(Debug, Default)]
pub struct Room {
    grids: [Grid; 2],
    pub tenants: Slab<Tenant>,
    ids: HashMap<Uid, TenantId>,
    pub ledger: Ledger,
    /// As of when it was last settled.
    headroom: Headroom,
    /// Jobs with pods that have no seat on a node that exists. They get freed room before any waiting Job.
    pub unseated: BTreeSet<TenantId>,
    /// Jobs that lost a seat, and may find one on any node.
    displaced: BTreeSet<TenantId>,
    /// Jobs with a claim, and those whose claim was met and whose pods are not all bound yet.
    pub guarded: BTreeSet<TenantId>,
    /// The Jobs that can be displaced or are leaving, by priority.
    yielding: BTreeSet<(i32, TenantId)>,
    pub departing: BTreeSet<TenantId>,
    /// How many of those will wait for room again.
    pub leaving: usize,
    /// More may fit than before, even without any of our Jobs.
    pub has_grown: bool,
}

impl Room {
    pub fn grid(&self, tier: Tier) -> &Grid {
        &self.grids[tier as usize]
    }

    pub fn id(&self, job: &Uid) -> Option<TenantId> {
        self.ids.get(job).copied()
    }

    pub fn tenant(&self, job: &Uid) -> Option<&Tenant> {
        Some(&self.tenants[self.id(job)?])
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.yielding.first().map(|(priority, _)| *priority)
    }

    /// The Jobs below a level that can be displaced or are leaving.
    pub fn yielding_below(&self, level: i64) -> impl Iterator<Item = TenantId> {
        self.yielding.iter().take_while(move |(priority, _)| i64::from(*priority) < level).map(|(_, id)| *id)
    }

    /// Whether any node may take such a pod without the Jobs below a level. It does not know the pod's own claim.
    pub fn may_fit(&self, pod: &Sketch, level: i64) -> bool {
        let table = self.headroom.below(level);
        let is_admitted =
            |rules| table.with(pod.request, &self.grid(Tier::Nodes).filter(rules).admitted).next().is_some();
        table.has_any(pod.request) && pod.rules.as_ref().is_none_or(is_admitted)
    }

    /// The nodes that may take a pod without the Jobs below a level.
    pub fn hopeful_nodes(&self, probe: &Probe, level: i64) -> FixedBitSet {
        let own = probe.claimant.into_iter().flat_map(|id| self.tenants[id].slots());
        let mut nodes = FixedBitSet::with_capacity(probe.grid.ties.len());
        nodes.extend(
            self.headroom.below(level).with(Amounts::of(&probe.shape.pod.request), probe.admitted()).chain(own),
        );
        nodes
    }

    pub fn set_node(&mut self, tier: Tier, name: &Name, node: Option<Arc<NodeFacts>>) {
        let slot = self.grids[tier as usize].slot(name);
        self.unseat(tier, slot);
        self.has_grown = true;
        self.grids[tier as usize].set_node(slot, node);
    }

    pub fn add_pod(&mut self, Occupant { node, job, footprint }: &Occupant) {
        // Pods of ours that have no node yet are counted as their Job's promise.
        if node.is_some() || job.is_none() {
            self.ledger.add(footprint, job.is_some(), 1);
        }
        let Some(node) = node else { return };
        let (slot, id) = (self.nodes().slot(node), job.as_ref().map(|job| self.enrol(job)));
        self.nodes().add(slot, id, Stay::Bound, footprint, 1);
        if let Some(id) = id {
            self.tenants[id].bind(slot, 1);
            self.count_unbound(id);
            if let Some(set) = self.tenants[id].seatings.iter().position(|seating| seating.has_spare_seat(slot)) {
                self.seat((id, set), Tier::Nodes, slot, -1);
                self.free_unless_promised((id, set), slot, footprint);
            }
        }
        if self.is_overbooked(slot, footprint) {
            self.unseat(Tier::Nodes, slot);
        }
        // The claim may no longer be one that can be met.
        if self.nodes().claimed.contains(slot) {
            self.nodes().freed.insert(slot);
        }
        id.into_iter().for_each(|id| self.house(id));
    }

    pub fn remove_pod(&mut self, Occupant { node, job, footprint }: &Occupant) {
        if node.is_some() || job.is_none() {
            self.ledger.add(footprint, job.is_some(), -1);
        }
        self.has_grown |= job.is_none();
        let Some(node) = node else { return };
        let (slot, id) = (self.nodes().slot(node), job.as_ref().map(|job| self.enrol(job)));
        self.nodes().add(slot, id, Stay::Bound, footprint, -1);
        let Some(id) = id else {
            self.nodes().freed.insert(slot);
            return;
        };
        self.tenants[id].bind(slot, -1);
        self.count_unbound(id);
        // Its next pod comes at once, and the worker's scheduler knows nothing of claims.
        let fits = |set: &usize| self.probe((id, *set), Tier::Nodes).capacity_without(slot, Some(&is_claim)) > 0;
        let seatings = &self.tenants[id].seatings;
        if let Some(set) = (0..seatings.len()).filter(|set| seatings[*set].lacks_seat()).find(fits) {
            self.seat((id, set), Tier::Nodes, slot, 1);
            self.free_unless_promised((id, set), slot, footprint);
        } else {
            self.nodes().freed.insert(slot);
        }
        self.house(id);
    }

    /// Holds room for a Job, instead of what it held before.
    pub fn promise(&mut self, job: &Uid, promise: Option<Promise>) {
        if self.tenant(job).and_then(|tenant| tenant.promise.as_ref()) == promise.as_ref() {
            return;
        }
        let id = self.enrol(job);
        let sets = promise.as_ref().map_or(&[][..], |new| &new.sets);
        if !self.tenants[id].sets().iter().map(|set| &set.shape).eq(sets.iter().map(|set| &set.shape)) {
            self.give_up_all_seats(id);
            self.tenants[id].seatings.resize(sets.len(), Seating::default());
        }
        let old = self.tenants[id].promise.clone();
        // Those who could not displace it before may now.
        if old.as_ref().zip(promise.as_ref()).is_none_or(|(old, new)| !old.stands_as(new)) {
            self.grids[0].touched.extend(self.tenants[id].slots());
            self.grids[0].freed.extend(self.tenants[id].slots().filter(|_| old.is_some()));
        }
        old.iter().for_each(|old| self.count(id, old, -1));
        promise.iter().for_each(|new| self.count(id, new, 1));
        self.tenants[id].is_stuck &= promise.as_ref().is_none_or(|new| new.role == Role::Leaving);
        self.tenants[id].promise = promise;
        self.count_unbound(id);
        self.house(id);
    }

    /// Moves the seats of a Job's sets to where a packing has found room for all of them.
    pub fn reseat(&mut self, job: &Uid, layout: &Layout) {
        if let Some(id) = self.id(job) {
            self.take_seats(id, layout);
            self.house(id);
        }
    }

    /// Stops counting on the departing pods that are in the way of a Job's claim.
    pub fn give_up_on_departures(&mut self, claimant: &Uid) {
        let residents =
            self.tenant(claimant).into_iter().flat_map(Tenant::slots).flat_map(|slot| self.grids[0].residents(slot));
        for id in residents.filter_map(|resident| resident.tenant).collect::<Vec<_>>() {
            self.tenants[id].is_stuck |= self.departing.remove(&id);
        }
    }

    /// Gives freed room to promised pods, and returns the nodes on which some was freed.
    pub fn settle(&mut self) -> [BTreeSet<Slot>; 2] {
        let fits = |id: &&TenantId| {
            [Tier::Nodes, Tier::Pools].into_iter().any(|tier| {
                let freed = &self.grid(tier).freed;
                let mut probes = (0..self.tenants[**id].seatings.len()).map(|set| self.probe((**id, set), tier));
                !freed.is_empty() && probes.any(|probe| freed.iter().any(|slot| probe.capacity(*slot) > 0))
            })
        };
        let mut due: Vec<_> = self.unseated.iter().filter(fits).chain(&self.displaced).copied().collect();
        self.displaced.clear();
        due.sort_by_key(|id| (self.tenants[*id].promise.as_ref().map(|promise| promise.ticket), *id));
        due.dedup();
        due.into_iter().for_each(|id| self.house(id));
        for slot in std::mem::take(&mut self.nodes().touched).ones() {
            let prospect = Prospect::new(self, slot);
            self.headroom.set(slot, &prospect);
        }
        self.grids.each_mut().map(Grid::take_freed)
    }

    fn nodes(&mut self) -> &mut Grid {
        &mut self.grids[Tier::Nodes as usize]
    }

    fn probe(&self, (id, set): SetId, tier: Tier) -> Probe<'_> {
        Probe::new(self.grid(tier), self.tenants[id].sets()[set].shape.clone(), None)
    }

    /// A Job with one set has no pods but those.
    fn count_unbound(&mut self, id: TenantId) {
        let tenant = &mut self.tenants[id];
        match tenant.sets() {
            [] => {}
            [only] => tenant.seatings[0].unbound = only.pods.saturating_sub(total(&tenant.bound)),
            sets => {
                let unbound = roll::unbound(&self.grids[0], id, &tenant.bound, sets);
                tenant.seatings.iter_mut().zip(unbound).for_each(|(seating, pods)| seating.unbound = pods);
            }
        }
    }

    fn enrol(&mut self, job: &Uid) -> TenantId {
        *self.ids.entry(job.clone()).or_insert_with(|| self.tenants.insert(Tenant::new(job)))
    }

    /// Adds or removes all of a promise but its seats.
    fn count(&mut self, id: TenantId, promise: &Promise, sign: isize) {
        if promise.role != Role::Fixed {
            include(&mut self.yielding, (promise.priority, id), sign > 0);
        }
        self.leaving = self.leaving.saturating_add_signed(sign * isize::from(promise.role == Role::Leaving));
        for PromisedSet { shape, claim, .. } in &promise.sets {
            for (grid, seats) in self.grids.iter_mut().zip(claim) {
                for &(slot, pods) in seats {
                    grid.add(slot, Some(id), Stay::Claimed, &shape.pod, sign as i64 * i64::from(pods));
                    grid.freed.extend((sign < 0).then_some(slot));
                    self.guarded.insert(id);
                }
            }
        }
    }

    /// Gives a Job as many seats as it has pods to come, and no more.
    fn house(&mut self, id: TenantId) {
        let sets = self.tenants[id].seatings.len();
        (0..sets).for_each(|set| self.house_set((id, set)));
        if sets > 1 && self.tenants[id].seatings.iter().any(|seating| seating.seated() < seating.unbound) {
            self.repack(id);
        }
        self.file(id);
    }

    fn house_set(&mut self, (id, set): SetId) {
        let mut unbound = self.tenants[id].seatings[set].unbound;
        for tier in [Tier::Nodes, Tier::Pools] {
            let seated = total(&self.tenants[id].seatings[set].seats[tier as usize]);
            if seated >= unbound {
                self.give_up_seats((id, set), tier, seated - unbound);
            } else {
                for (slot, pods) in self.find_seats((id, set), tier, unbound - seated) {
                    self.seat((id, set), tier, slot, pods.into());
                }
            }
            unbound -= total(&self.tenants[id].seatings[set].seats[tier as usize]);
        }
    }

    /// One set may sit on the only nodes that another can use.
    fn repack(&mut self, id: TenantId) {
        let tenant = &self.tenants[id];
        let sets = tenant.sets().iter().zip(&tenant.seatings).map(|(set, each)| (set.shape.clone(), each.unbound));
        let is_own_seat = |resident: &Resident| resident.tenant == Some(id) && resident.stay == Stay::Seated;
        let packing = Packing { room: self, sets: sets.collect(), claimant: None };
        if let Some(layout) = packing.pack(Tier::Pools, Some(&is_own_seat)) {
            self.take_seats(id, &layout);
        }
    }

    fn take_seats(&mut self, id: TenantId, layout: &Layout) {
        self.give_up_all_seats(id);
        for (set, seats) in layout.iter().enumerate() {
            for (tier, seats) in [Tier::Nodes, Tier::Pools].into_iter().zip(seats) {
                seats.iter().for_each(|&(slot, pods)| self.seat((id, set), tier, slot, pods.into()));
            }
        }
    }

    /// Pods with devices are steered to their seats, and an autoscaler packs too.
    fn find_seats(&self, set: SetId, tier: Tier, pods: u32) -> Seats {
        if self.grid(tier).count() == 0 {
            return Seats::new();
        }
        let probe = self.probe(set, tier);
        let is_packed = tier == Tier::Pools || probe.shape.pod.request.device().is_some();
        if is_packed { probe.pack(pods) } else { probe.spread(pods) }
    }

    /// Brings the ledger and the sets of Jobs in line with one Job.
    fn file(&mut self, id: TenantId) {
        let tenant = &mut self.tenants[id];
        let sets = tenant.sets().iter().zip(&tenant.seatings);
        let due: SmallVec<_, 1> =
            sets.map(|(set, each)| (set.shape.pod.clone(), set.claimed() + each.unbound)).collect();
        if due != tenant.in_ledger {
            due.iter().for_each(|(pod, pods)| self.ledger.add(pod, true, (*pods).into()));
            let before = std::mem::replace(&mut tenant.in_ledger, due);
            before.iter().for_each(|(pod, pods)| self.ledger.add(pod, true, -i64::from(*pods)));
        }
        include(&mut self.unseated, id, tenant.lacks_seat());
        include(&mut self.departing, id, tenant.is_departing() && !tenant.bound.is_empty());
        let has_claim = tenant.sets().iter().any(|set| set.claimed() > 0);
        if !has_claim && tenant.seatings.iter().all(|seating| seating.seats[0].is_empty()) {
            self.guarded.remove(&id);
        }
        if tenant.promise.is_none() && tenant.bound.is_empty() {
            self.displaced.remove(&id);
            self.ids.remove(&self.tenants.remove(id).job);
        }
    }

    fn seat(&mut self, (id, set): SetId, tier: Tier, slot: Slot, pods: i64) {
        let tenant = &mut self.tenants[id];
        self.grids[tier as usize].add(slot, Some(id), Stay::Seated, &tenant.sets()[set].shape.pod, pods);
        tenant.seatings[set].seat(tier as usize, slot, pods);
    }

    fn give_up_seats(&mut self, (id, set): SetId, tier: Tier, mut pods: u32) {
        while pods > 0
            && let Some(&(slot, seated)) = self.tenants[id].seatings[set].seats[tier as usize].last()
        {
            self.seat((id, set), tier, slot, -i64::from(seated.min(pods)));
            self.grids[tier as usize].freed.insert(slot);
            pods -= seated.min(pods);
        }
    }

    fn give_up_all_seats(&mut self, id: TenantId) {
        for set in 0..self.tenants[id].seatings.len() {
            [Tier::Nodes, Tier::Pools].into_iter().for_each(|tier| self.give_up_seats((id, set), tier, u32::MAX));
        }
    }

    fn unseat(&mut self, tier: Tier, slot: Slot) {
        let seated = self.grid(tier).residents(slot).iter().filter(|resident| resident.stay == Stay::Seated);
        for id in seated.filter_map(|resident| resident.tenant).collect::<Vec<_>>() {
            for set in 0..self.tenants[id].seatings.len() {
                let seat = self.tenants[id].seatings[set].seats[tier as usize].iter().find(|seat| seat.0 == slot);
                if let Some(&(_, pods)) = seat {
                    self.seat((id, set), tier, slot, -i64::from(pods));
                }
            }
            self.displaced.insert(id);
            self.grids[tier as usize].freed.insert(slot);
        }
    }

    /// A seat and a pod have changed places. That frees nothing, unless a webhook made them differ.
    fn free_unless_promised(&mut self, (id, set): SetId, slot: Slot, pod: &Footprint) {
        if self.tenants[id].sets()[set].shape.pod.request != pod.request {
            self.nodes().freed.insert(slot);
        }
    }

    /// The worker's scheduler gave this pod a promised seat, so the promised pods will land elsewhere.
    fn is_overbooked(&self, slot: Slot, pod: &Footprint) -> bool {
        let (grid, residents) = (self.grid(Tier::Nodes), self.grid(Tier::Nodes).residents(slot));
        let lacks = |name: &ResourceName| {
            let claims = residents.iter().filter(|resident| is_claim(resident));
            let claimed = claims.map(|claim| i128::from(claim.pod.request.get(name)) * i128::from(claim.pods));
            let free = grid.column(name).and_then(|column| column.free.get(slot));
            free.is_some_and(|free| *free < 0 && i128::from(*free) + claimed.sum::<i128>() < 0)
        };
        pod.request.iter().any(|(name, _)| lacks(name))
            || residents.iter().any(|resident| resident.stay == Stay::Seated && resident.pod.clash(pod).is_some())
    }
}

pub fn include<T: Ord>(set: &mut BTreeSet<T>, member: T, is_in: bool) {
    _ = if is_in { set.insert(member) } else { set.remove(&member) };
}
