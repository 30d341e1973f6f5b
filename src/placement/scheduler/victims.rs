//! Chooses the fewest and cheapest Jobs on one worker whose room makes pods fit.

use std::{cmp::Reverse, collections::BinaryHeap, iter::Sum};

use fixedbitset::FixedBitSet;
use jiff::{SignedDuration, Timestamp};
use smallvec::SmallVec;

use super::rights::{Right, Toll};
use crate::placement::{
    Template, Ticket,
    site::{Probe, Promise, Resident, Role, Room, Seats, Shortfall, Slot, TenantId, VACATED, fill},
};

/// Nodes are surveyed from the most promising on, until there are this many more than needed to choose from.
const SURVEYED_NODES: usize = 16;

/// What a restart itself costs. Without it, a large Job that has just got its room would be the cheapest victim.
const RESTART_SECONDS: u64 = 600;

/// What displacing Jobs costs. Lower is better, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    jobs: u32,
    highest_priority: i32,
    /// The work that is lost at most: seconds of devices, of CPUs and of pods.
    work: [u64; 3],
}

impl Cost {
    pub const NONE: Self = Self { jobs: 0, highest_priority: i32::MIN, work: [0; 3] };

    pub fn of_work(priority: i32, template: &Template, pods: u32, time: SignedDuration) -> Self {
        let (request, seconds) = (template.request(), time.as_secs().max(0).unsigned_abs() + RESTART_SECONDS);
        let amounts = [request.device().map_or(0, |(_, amount)| amount), request.get("cpu"), 1];
        let work = amounts.map(|amount| amount.unsigned_abs().saturating_mul(seconds).saturating_mul(pods.into()));
        Self { jobs: 1, highest_priority: priority, work }
    }

    fn of(promise: &Promise, right: &Right, now: Timestamp) -> Self {
        match promise.role {
            // If it were free, a guarantee's small Jobs would keep a large one from its room for good. If it cost as much
            // as its Job, large Jobs would displace each other in turn.
            Role::Reserving if !right.is_above(promise) => {
                let one_pod = Self::of_work(promise.priority, &promise.charge.0, 1, SignedDuration::ZERO);
                Self { work: one_pod.work.map(|work| work / 2), ..one_pod }
            }
            Role::Leaving | Role::Reserving => Self::NONE,
            Role::Movable | Role::Fixed => {
                Self::of_work(promise.priority, &promise.charge.0, promise.charge.1, now.duration_since(promise.since))
            }
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::NONE, |sum, cost| Self {
            jobs: sum.jobs + cost.jobs,
            highest_priority: sum.highest_priority.max(cost.highest_priority),
            work: std::array::from_fn(|i| sum.work[i].saturating_add(cost.work[i])),
        })
    }
}

/// Takes the candidate that leaves the least to do, until nothing is lacking. Among equals, the first wins.
pub fn fewest<T: Copy>(
    mut lack: Shortfall,
    mut candidates: Vec<(T, Shortfall)>,
    allows: impl Fn(&[T], T) -> bool,
) -> Option<Vec<T>> {
    let (whole, mut chosen) = (lack.clone(), Vec::new());
    let left = |lack: &Shortfall, relief: &[i128]| -> f64 {
        let parts = (0..whole.len()).filter(|i| lack[*i] > 0);
        parts.map(|i| (lack[i] - relief.get(i).unwrap_or(&0)).max(0) as f64 / whole[i] as f64).sum()
    };
    while lack.iter().any(|amount| *amount > 0) {
        let (mut least, mut best) = (left(&lack, &[]), None);
        for (position, (candidate, relief)) in candidates.iter().enumerate() {
            let after = left(&lack, relief);
            if after < least && allows(&chosen, *candidate) {
                (least, best) = (after, Some(position));
            }
        }
        let (candidate, relief) = candidates.remove(best?);
        lack.iter_mut().zip(relief).for_each(|(lack, relief)| *lack -= relief);
        chosen.push(candidate);
    }
    Some(chosen)
}

pub struct Clearing<'a, 'p> {
    room: &'a Room,
    probe: Probe<'p>,
    right: Right<'a>,
    now: Timestamp,
    /// The Jobs that may be displaced.
    candidates: FixedBitSet,
    /// The nodes on which that would help.
    nodes: Vec<Slot>,

    gone: FixedBitSet,
    chosen: Vec<TenantId>,
    toll: Toll<'a>,
    /// How many pods fit without those who are gone.
    pods: u32,
}

/// Victims for each pod gained, in thousandths, and then their cost.
type Price = (u64, i32, [u64; 3]);
/// A node's price, with what breaks ties. The cheapest is the greatest.
type Bid = Reverse<(Price, u32, Slot)>;

impl<'a, 'p> Clearing<'a, 'p> {
    pub fn new(room: &'a Room, probe: Probe<'p>, right: Right<'a>, most_free: u32, now: Timestamp) -> Self {
        let pods = if most_free == 0 { 0 } else { probe.count(u32::MAX / 2) };
        let (toll, none) = (Toll::default(), FixedBitSet::new);
        let mut clearing = Self {
            room,
            probe,
            right,
            now,
            candidates: none(),
            nodes: vec![],
            gone: none(),
            chosen: vec![],
            toll,
            pods,
        };
        // Their room costs nothing. After a restart, they are also the victims of the Job's earlier plan.
        if right.may_preempt {
            clearing.gone = room.departing.iter().copied().collect();
            let vacated = room.hopeful_nodes(&clearing.probe, VACATED);
            let gain = clearing.gain_on(vacated.ones(), &|_| false, &is_among(&clearing.gone));
            clearing.pods = pods.saturating_add(gain);
        }
        clearing.candidates = clearing.gone.clone();
        clearing
    }

    /// How many pods fit without all who may be displaced; the count may stop at `most`. Also how many Jobs it saw.
    pub fn survey(&mut self, hopeful: &FixedBitSet, most: u32) -> (u32, usize) {
        let (room, right) = (self.room, self.right);
        let suspects = self.suspects(hopeful);
        for id in suspects.ones() {
            let tenant = &room.tenants[id];
            if tenant.slots().any(|slot| hopeful.contains(slot))
                && tenant.promise.as_ref().is_some_and(|other| right.covers(other))
            {
                self.candidates.grow_and_insert(id);
            }
        }
        let mut order: Vec<_> = self.candidates.difference(&self.gone).collect();
        let wanted_nodes = SURVEYED_NODES.saturating_add(most as usize);
        let (mut surveyed, mut possible) = (FixedBitSet::with_capacity(self.probe.grid.ties.len()), self.pods);
        // With few candidates all nodes are surveyed, in any order.
        let is_partial = order.len() > wanted_nodes.saturating_mul(4);
        if is_partial {
            order.sort_by_cached_key(|id| self.outlay(*id));
        }
        let slots = order.into_iter().flat_map(|id| room.tenants[id].slots());
        for slot in slots.filter(|slot| hopeful.contains(*slot) && !surveyed.put(*slot)) {
            let cleared = self.capacity(slot, &self.candidates);
            let gain = if cleared == 0 { 0 } else { cleared.saturating_sub(self.capacity(slot, &self.gone)) };
            self.nodes.extend((gain > 0).then_some(slot));
            possible = possible.saturating_add(gain);
            if is_partial && possible >= most && self.nodes.len() >= wanted_nodes {
                break;
            }
        }
        (possible, suspects.count_ones(..))
    }

    /// The Jobs on these nodes, or those of a low enough priority if that is the quicker to find out.
    fn suspects(&self, nodes: &FixedBitSet) -> FixedBitSet {
        let grid = self.probe.grid;
        if nodes.count_ones(..) * 4 < grid.count() {
            return nodes.ones().flat_map(|slot| grid.residents(slot)).filter_map(|each| each.tenant).collect();
        }
        self.room.yielding_below(self.right.level()).collect()
    }

    /// About how many Jobs like this one would have to go from its best node, and then its cost.
    fn outlay(&self, id: TenantId) -> impl Ord + use<> {
        let (order, request) = (self.order(id), &self.promise(id).shape().pod.request);
        let slots = self.room.tenants[id].slots().filter(|slot| self.probe.has_hope(*slot));
        let pods = slots.map(|slot| self.probe.pods_in_the_way(slot, request)).min().unwrap_or(u64::MAX);
        (pods.saturating_mul(order.0.jobs.into()), order)
    }

    /// Chooses victims for up to so many pods, beside those who go `anyway`. Returns how many pods then fit.
    pub fn clear(&mut self, pods: u32, anyway: impl Iterator<Item = TenantId>) -> u32 {
        let room = self.room;
        anyway.filter(|id| room.tenants[*id].promise.is_some()).for_each(|id| self.choose(id));
        let unavoidable = self.chosen.len();
        let mut cheapest = BinaryHeap::new();
        if self.pods < pods {
            cheapest.extend(self.nodes.iter().filter_map(|slot| self.bid(*slot, pods)).map(|(bid, _)| bid));
        }
        while self.pods < pods
            && let Some(Reverse((price, _, slot))) = cheapest.pop()
        {
            // Earlier choices may have changed the price.
            let Some((bid, victims)) = self.bid(slot, pods) else { continue };
            if bid.0.0 <= price {
                victims.into_iter().for_each(|id| self.choose(id));
            }
            cheapest.push(bid);
        }
        let pods = self.pods.min(pods);
        self.reprieve(unavoidable, pods);
        pods
    }

    pub fn victims(&self) -> impl Iterator<Item = (TenantId, Cost)> {
        self.chosen.iter().map(|id| (*id, self.cost(*id)))
    }

    /// Where so many pods go, the nodes of those who leave first.
    pub fn seats(&self, pods: u32) -> Seats {
        let of = |ids: &mut dyn Iterator<Item = TenantId>| ids.flat_map(|id| self.room.tenants[id].slots()).collect();
        let (cleared, vacated): (FixedBitSet, FixedBitSet) =
            (of(&mut self.chosen.iter().copied()), of(&mut self.gone.ones()));
        let has_room = |slot: &Slot| vacated.contains(*slot) || self.probe.capacity(*slot) > 0;
        let mut slots: Vec<_> = self.probe.slots().filter(has_room).collect();
        slots.sort_by_key(|&slot| (!cleared.contains(slot), !vacated.contains(slot), self.probe.grid.ties[slot]));
        fill(slots.into_iter().map(|slot| (slot, self.capacity(slot, &self.gone))), pods)
    }

    /// The victims that make one more pod fit on a node, and their price.
    fn bid(&self, slot: Slot, pods: u32) -> Option<(Bid, Vec<TenantId>)> {
        let lack = self.probe.shortfall(slot, self.capacity(slot, &self.gone) + 1, &is_among(&self.gone));
        let allows = |chosen: &[TenantId], id| {
            self.right.allows(&self.toll, chosen.iter().copied().chain([id]).map(|id| self.promise(id)))
        };
        let victims = fewest(lack, self.reliefs(slot), allows)?;
        let (before, is_victim) =
            (is_among(&self.gone), |r: &Resident| r.tenant.is_some_and(|id| victims.contains(&id)));
        let gain = self.gain(victims.iter().copied(), &before, &|resident| before(resident) || is_victim(resident));
        let gain = u64::from(gain.min(pods.saturating_sub(self.pods)));
        let cost: Cost = victims.iter().map(|id| self.cost(*id)).sum();
        let price =
            ((1000 * u64::from(cost.jobs)).checked_div(gain)?, cost.highest_priority, cost.work.map(|w| w / gain));
        Some((Reverse((price, self.probe.grid.ties[slot], slot)), victims))
    }

    /// What each candidate on a node would free there, the cheapest first.
    fn reliefs(&self, slot: Slot) -> Vec<(TenantId, Shortfall)> {
        let mut reliefs: Vec<(TenantId, Shortfall)> = Vec::new();
        for resident in self.probe.grid.residents(slot) {
            let Some(id) = resident.tenant.filter(|id| self.candidates.contains(*id) && !self.gone.contains(*id))
            else {
                continue;
            };
            match reliefs.iter_mut().find(|(known, _)| *known == id) {
                Some((_, sum)) => sum.iter_mut().zip(self.probe.relief(resident)).for_each(|(sum, more)| *sum += more),
                None => reliefs.push((id, self.probe.relief(resident).collect())),
            }
        }
        reliefs.sort_by_cached_key(|(id, _)| self.order(*id));
        reliefs
    }

    /// Spares those whom later choices have made needless, the dearest first.
    fn reprieve(&mut self, unavoidable: usize, pods: u32) {
        let mut chosen = self.chosen.split_off(unavoidable);
        chosen.sort_by_cached_key(|id| Reverse(self.order(*id)));
        for id in chosen {
            self.set_gone(id, false);
            if self.pods < pods {
                self.set_gone(id, true);
                self.chosen.push(id);
            }
        }
    }

    fn choose(&mut self, id: TenantId) {
        self.set_gone(id, true);
        self.chosen.push(id);
        let victim = self.promise(id);
        self.right.take(&mut self.toll, victim);
    }

    fn set_gone(&mut self, id: TenantId, is_gone: bool) {
        self.gone.grow(id + 1);
        self.gone.remove(id);
        let without = is_among(&self.gone);
        let gain = self.gain([id], &without, &|resident| without(resident) || resident.tenant == Some(id));
        drop(without);
        self.pods = if is_gone { self.pods.saturating_add(gain) } else { self.pods.saturating_sub(gain) };
        self.gone.set(id, is_gone);
    }

    /// How many more pods fit on these Jobs' nodes when others are gone than before.
    fn gain(
        &self,
        jobs: impl IntoIterator<Item = TenantId>,
        before: &dyn Fn(&Resident) -> bool,
        after: &dyn Fn(&Resident) -> bool,
    ) -> u32 {
        let slots = jobs.into_iter().flat_map(|id| self.room.tenants[id].slots());
        let mut slots: SmallVec<_, 8> = slots.filter(|slot| self.probe.has_hope(*slot)).collect();
        slots.sort_unstable();
        slots.dedup();
        self.gain_on(slots.into_iter(), before, after)
    }

    fn gain_on(
        &self,
        slots: impl Iterator<Item = Slot>,
        before: &dyn Fn(&Resident) -> bool,
        after: &dyn Fn(&Resident) -> bool,
    ) -> u32 {
        let capacity = |slot, gone| self.probe.capacity_without(slot, Some(gone));
        let afterwards = slots.map(|slot| (slot, capacity(slot, after))).filter(|(_, pods)| *pods > 0);
        let gains = afterwards.map(|(slot, pods)| pods.saturating_sub(capacity(slot, before)));
        gains.fold(0, u32::saturating_add)
    }

    fn capacity(&self, slot: Slot, gone: &FixedBitSet) -> u32 {
        self.probe.capacity_without(slot, Some(&is_among(gone)))
    }

    /// Of equally cheap Jobs, the youngest goes first.
    fn order(&self, id: TenantId) -> (Cost, Reverse<Ticket>) {
        (self.cost(id), Reverse(self.promise(id).ticket))
    }

    fn cost(&self, id: TenantId) -> Cost {
        Cost::of(self.promise(id), &self.right, self.now)
    }

    /// Only Jobs with a promise are candidates.
    fn promise(&self, id: TenantId) -> &'a Promise {
        let Some(promise) = &self.room.tenants[id].promise else { unreachable!("a candidate without a promise") };
        promise
    }
}

fn is_among(jobs: &FixedBitSet) -> impl Fn(&Resident) -> bool {
    |resident| resident.tenant.is_some_and(|id| jobs.contains(id))
}
