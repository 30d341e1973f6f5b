//! How pods of one shape fit on the nodes of a grid.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    sync::Arc,
};

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::grid::{Column, Filter, Grid, MAX_AMOUNT, Resident, Slot, Stay, TenantId};
use crate::placement::{
    ResourceName, Resources,
    pod::{Obstacle, Shape},
};

/// Numbers of pods on nodes.
pub type Seats = SmallVec<(Slot, u32), 1>;
/// An amount for each resource that the shape asks for, and last a number of pods that clash with it.
pub type Shortfall = SmallVec<i128, 5>;
/// The residents that count as having left.
pub type Gone<'a> = Option<&'a dyn Fn(&Resident) -> bool>;

pub struct Probe<'a> {
    pub grid: &'a Grid,
    pub shape: Shape,
    /// In the order of the shape's request.
    asks: SmallVec<Ask<'a>, 4>,
    filter: Arc<Filter>,
    /// The Job that asks. Its own claim is not in its way.
    pub claimant: Option<TenantId>,
    is_picky: bool,
}

struct Ask<'a> {
    amount: i64,
    /// `None` if no node has any.
    column: Option<&'a Column>,
    free: &'a [i64],
}

impl Ask<'_> {
    fn size(&self, slot: Slot) -> i64 {
        self.column.map_or(0, |column| at(&column.size, slot))
    }

    fn lasting(&self, slot: Slot) -> i64 {
        self.column.map_or(0, |column| at(&column.lasting, slot))
    }
}

/// Lower is better. A pod on a large node keeps it from large pods, however full it is already.
pub type Tightness = (i64, i64);

fn tightness(ask: &Ask, slot: Slot) -> Tightness {
    (ask.size(slot), at(ask.free, slot))
}

fn at(amounts: &[i64], slot: Slot) -> i64 {
    amounts.get(slot).copied().unwrap_or(0)
}

pub fn total(seats: &Seats) -> u32 {
    seats.iter().map(|(_, pods)| pods).sum()
}

impl<'a> Probe<'a> {
    pub fn new(grid: &'a Grid, shape: Shape, claimant: Option<TenantId>) -> Self {
        let ask = |(name, amount): (&ResourceName, i64)| {
            let column = grid.column(name);
            Ask { amount: amount.min(MAX_AMOUNT), column, free: column.map_or(&[], |column| &column.free) }
        };
        let asks = shape.pod.request.iter().map(ask).collect();
        Self { grid, asks, filter: grid.filter(&shape.rules), is_picky: shape.pod.is_picky(), shape, claimant }
    }

    /// The nodes that the shape's rules admit.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.filter.admitted.ones()
    }

    /// The same, unless no node at all has one of the resources.
    fn hopeful_slots(&self) -> impl Iterator<Item = Slot> {
        self.slots().take(if self.asks.iter().any(|ask| ask.column.is_none()) { 0 } else { usize::MAX })
    }

    pub fn admitted(&self) -> &FixedBitSet {
        &self.filter.admitted
    }

    /// Whether a pod might fit on a node without any of our Jobs.
    pub fn has_hope(&self, slot: Slot) -> bool {
        self.admitted().contains(slot) && self.asks.iter().all(|ask| ask.lasting(slot) >= ask.amount)
    }

    /// About how many such pods have to leave a node for one more of ours to fit.
    pub fn pods_in_the_way(&self, slot: Slot, other: &Resources) -> u64 {
        let asks =
            self.asks.iter().zip(self.shape.pod.request.iter()).filter(|(ask, _)| at(ask.free, slot) < ask.amount);
        let each = asks
            .map(|(ask, (name, _))| ask.amount.abs_diff(at(ask.free, slot)).div_ceil(other.get(name).max(1) as u64));
        each.max().unwrap_or(1)
    }

    /// How many more pods fit on a node.
    pub fn capacity(&self, slot: Slot) -> u32 {
        if self.is_plain(slot) && !self.has_resources(slot) { 0 } else { self.capacity_without(slot, None) }
    }

    /// How many would fit once the residents that are `gone` have left.
    pub fn capacity_without(&self, slot: Slot, gone: Gone) -> u32 {
        if !self.has_hope(slot) {
            return 0;
        }
        let pods = if gone.is_none() && self.is_plain(slot) {
            self.asks.iter().map(|ask| at(ask.free, slot) / ask.amount).min()
        } else {
            let lack = self.shortfall(slot, 0, gone.unwrap_or(&|_| false));
            let fitting = self
                .asks
                .iter()
                .zip(&lack)
                .map(|(ask, lack)| if -lack < ask.amount.into() { 0 } else { -lack as i64 / ask.amount })
                .min();
            fitting.filter(|_| lack.last() == Some(&0))
        };
        pods.unwrap_or(0).clamp(0, self.most_per_node().into()) as u32
    }

    /// How many would fit without any of our Jobs.
    pub fn lasting_capacity(&self, slot: Slot) -> u32 {
        if self.is_picky {
            return self.capacity_without(slot, Some(&is_ours));
        }
        if !self.has_hope(slot) {
            return 0;
        }
        let pods = self.asks.iter().map(|ask| ask.lasting(slot) / ask.amount).min();
        pods.unwrap_or(0).clamp(0, u32::MAX.into()) as u32
    }

    /// What a node lacks for so many pods, once the residents that are `gone` have left.
    pub fn shortfall(&self, slot: Slot, pods: u32, gone: &dyn Fn(&Resident) -> bool) -> Shortfall {
        let lacking = |ask: &Ask| i128::from(ask.amount) * i128::from(pods) - i128::from(at(ask.free, slot));
        let mut lack: Shortfall = self.asks.iter().map(lacking).chain([0]).collect();
        let clashes = self.asks.len();
        for resident in self.grid.residents(slot) {
            if gone(resident) || (self.claimant.is_some() && resident.tenant == self.claimant && is_claim(resident)) {
                let amounts = lack.iter_mut().zip(self.relief(resident)).take(clashes);
                amounts.for_each(|(lack, relief)| *lack -= relief);
            } else {
                lack[clashes] += self.clashes(resident);
            }
        }
        lack
    }

    /// How much smaller a shortfall gets when the resident leaves.
    pub fn relief(&self, resident: &Resident) -> impl Iterator<Item = i128> {
        let each = self.shape.pod.request.iter().map(|(name, _)| resident.pod.request.get(name).min(MAX_AMOUNT));
        each.map(|amount| i128::from(amount) * i128::from(resident.pods)).chain([self.clashes(resident)])
    }

    /// How many pods fit on all nodes together. It stops counting at `enough`.
    pub fn count(&self, enough: u32) -> u32 {
        count(self.fitting().map(|slot| self.capacity(slot)), enough)
    }

    pub fn count_without(&self, gone: Gone, enough: u32) -> u32 {
        match gone {
            None => self.count(enough),
            Some(_) => count(self.hopeful_slots().map(|slot| self.capacity_without(slot, gone)), enough),
        }
    }

    pub fn count_lasting(&self, enough: u32) -> u32 {
        count(self.hopeful_slots().map(|slot| self.lasting_capacity(slot)), enough)
    }

    /// How well the best node fits a pod with devices; the same for all workers if it asks for none.
    pub fn tightest(&self) -> Tightness {
        self.device().and_then(|device| self.fitting().map(|slot| tightness(device, slot)).min()).unwrap_or_default()
    }

    /// Seats for up to so many pods, on the fullest nodes that take them.
    pub fn pack(&self, pods: u32) -> Seats {
        let first = self.scarcest();
        let fullness = |slot| (first.map(|ask| tightness(ask, slot)), self.grid.ties[slot], slot);
        let mut fullest: BinaryHeap<_> = self.fitting().map(|slot| Reverse(fullness(slot))).collect();
        fill(std::iter::from_fn(|| fullest.pop()).map(|Reverse((.., slot))| (slot, self.capacity(slot))), pods)
    }

    /// As [`Probe::pack`] would choose them once the residents that are `gone`, and the claimant's claim, have left.
    pub fn pack_without(&self, gone: Gone, pods: u32) -> Seats {
        let scarcest = self.shape.pod.request.iter().position(|(name, _)| name.is_device()).unwrap_or(0);
        let option = |slot| {
            let capacity = Some(self.capacity_without(slot, gone)).filter(|capacity| *capacity > 0)?;
            let free = -self.shortfall(slot, 0, gone.unwrap_or(&|_| false))[scarcest];
            Some((self.asks.get(scarcest)?.size(slot), free, self.grid.ties[slot], slot, capacity))
        };
        let mut fullest: Vec<_> = self.hopeful_slots().take_while(|_| pods > 0).filter_map(option).collect();
        fullest.sort_unstable();
        fill(fullest.into_iter().map(|(.., slot, capacity)| (slot, capacity)), pods)
    }

    /// Seats for up to so many pods, on the emptiest nodes, as the default scheduler places them.
    pub fn spread(&self, mut pods: u32) -> Seats {
        let capacities = self.fitting().map(|slot| (self.capacity(slot), self.grid.ties[slot], slot));
        let mut emptiest: BinaryHeap<_> = capacities.filter(|(capacity, ..)| *capacity > 0).collect();
        let mut seats = Seats::new();
        while pods > 0
            && let Some((capacity, tie, slot)) = emptiest.pop()
        {
            // Large steps first keep the cost independent of `parallelism`.
            let here = (pods / (2 * (emptiest.len() as u32 + 1))).clamp(1, capacity);
            seats.push((slot, here));
            pods -= here;
            emptiest.extend((capacity > here).then_some((capacity - here, tie, slot)));
        }
        merge(seats)
    }

    /// Seats for up to so many pods, on the nodes that are closest to having room and only our Jobs keep from it.
    /// The claim of the `outranked` Job is about to end.
    pub fn earmark(&self, pods: u32, outranked: Option<TenantId>) -> Seats {
        let option = |slot, nth: u32| {
            let residents = if self.grid.claimed.contains(slot) { self.grid.residents(slot) } else { &[] };
            let claims = || residents.iter().filter(|resident| is_claim(resident));
            let is_own = |claim: &&Resident| claim.tenant == self.claimant && claim.pod == self.shape.pod;
            let own = claims().find(is_own).map_or(0, |claim| claim.pods);
            // A later claim has made room beside ours. If ours grew there, each would keep the other from being met.
            let is_allowed = || nth <= own || claims().all(|claim| [self.claimant, outranked].contains(&claim.tenant));
            let could_fit =
                if nth == 1 && !self.is_picky { self.has_hope(slot) } else { self.lasting_capacity(slot) >= nth };
            let (is_open, is_new) = (could_fit && is_allowed(), own == 0);
            is_open.then(|| Reverse((self.distance(slot, nth), is_new, self.grid.ties[slot], slot, nth)))
        };
        let mut closest: BinaryHeap<_> = self.hopeful_slots().filter_map(|slot| option(slot, 1)).collect();
        let mut seats = Seats::new();
        for _ in 0..pods {
            let Some(Reverse((.., slot, nth))) = closest.pop() else { break };
            seats.push((slot, 1));
            closest.extend(option(slot, nth + 1));
        }
        merge(seats)
    }

    /// Why nodes take no pod. Nodes that the shape does not select matter only if there are no others.
    pub fn obstacles(&self) -> BTreeSet<Obstacle> {
        let mut obstacles: BTreeSet<_> = self.filter.obstacles.keys().cloned().collect();
        let (mut small, mut full) = (vec![false; self.asks.len()], vec![false; self.asks.len()]);
        for slot in self.slots() {
            if let Some(ask) = self.asks.iter().position(|ask| ask.size(slot) < ask.amount) {
                small[ask] = true;
            } else if let Some(ask) = self.asks.iter().position(|ask| at(ask.free, slot) < ask.amount) {
                full[ask] |= !self.grid.claimed.contains(slot) || self.capacity_without(slot, Some(&is_claim)) == 0;
                obstacles.extend((!full[ask]).then_some(Obstacle::Reserved));
            } else if self.is_picky {
                obstacles.extend(self.grid.residents(slot).iter().find_map(|other| self.shape.pod.clash(&other.pod)));
            }
        }
        for (ask, (name, _)) in self.shape.pod.request.iter().enumerate() {
            obstacles.extend(small[ask].then(|| Obstacle::TooSmall(name.clone())));
            obstacles.extend(full[ask].then(|| Obstacle::Full(name.clone())));
        }
        // Reservations come and go, and each new reason costs a write for every Job that has it.
        if full.contains(&true) {
            obstacles.remove(&Obstacle::Reserved);
        }
        if obstacles.len() > 1 {
            obstacles.remove(&Obstacle::NotSelected);
        }
        obstacles
    }

    /// How far a node is from having room for so many pods, in thousandths of a pod.
    pub fn distance(&self, slot: Slot, pods: u32) -> u64 {
        let share = |lack: f64, ask: &Ask| if lack > 0.0 { 1 + (1000.0 * lack / ask.amount as f64) as u64 } else { 0 };
        if self.is_plain(slot) {
            let lack = |ask: &Ask| ask.amount as f64 * f64::from(pods) - at(ask.free, slot) as f64;
            return self.asks.iter().map(|ask| share(lack(ask), ask)).max().unwrap_or(0);
        }
        let lack = self.shortfall(slot, pods, &|_| false);
        let shares = self.asks.iter().zip(&lack).map(|(ask, lack)| share(*lack as f64, ask));
        shares.chain([1000 * u64::from(lack.last() > Some(&0))]).max().unwrap_or(0)
    }

    fn fitting(&self) -> impl Iterator<Item = Slot> {
        // One resource rules out most nodes of a full worker, and is quick to read.
        let (free, amount) = self.scarcest().map_or((&[][..], 0), |ask| (ask.free, ask.amount));
        let least = if self.claimant.is_some() { i64::MIN } else { amount };
        let slots = free.iter().enumerate().filter(move |(_, free)| **free >= least).map(|(slot, _)| slot);
        let fits = |slot| if self.is_plain(slot) { self.has_resources(slot) } else { self.capacity(slot) > 0 };
        slots.filter(move |&slot| self.admitted().contains(slot) && fits(slot))
    }

    fn scarcest(&self) -> Option<&Ask<'a>> {
        self.device().or(self.asks.first())
    }

    /// The free amounts alone decide whether a pod fits.
    fn is_plain(&self, slot: Slot) -> bool {
        !self.is_picky && (self.claimant.is_none() || !self.grid.claimed.contains(slot))
    }

    fn has_resources(&self, slot: Slot) -> bool {
        self.asks.iter().all(|ask| at(ask.free, slot) >= ask.amount)
    }

    fn most_per_node(&self) -> u32 {
        let pod = &self.shape.pod;
        if self.is_picky && pod.clash(pod).is_some() { 1 } else { u32::MAX }
    }

    fn clashes(&self, resident: &Resident) -> i128 {
        let pod = &self.shape.pod;
        if self.is_picky && pod.clash(&resident.pod).is_some() { resident.pods.into() } else { 0 }
    }

    fn device(&self) -> Option<&Ask<'a>> {
        self.asks.get(self.shape.pod.request.iter().position(|(name, _)| name.is_device())?)
    }
}

pub fn is_ours(resident: &Resident) -> bool {
    resident.tenant.is_some()
}

pub fn is_claim(resident: &Resident) -> bool {
    resident.stay == Stay::Claimed
}

/// Seats for up to so many pods, on these nodes in turn, each with its capacity.
pub fn fill(mut nodes: impl Iterator<Item = (Slot, u32)>, mut pods: u32) -> Seats {
    let mut seats = Seats::new();
    while pods > 0
        && let Some((slot, capacity)) = nodes.next()
    {
        seats.extend((capacity > 0).then_some((slot, capacity.min(pods))));
        pods -= capacity.min(pods);
    }
    seats
}

fn count(mut capacities: impl Iterator<Item = u32>, enough: u32) -> u32 {
    let add = |sum: u32, pods| Some(sum.saturating_add(pods)).filter(|sum| *sum < enough);
    capacities.try_fold(0, add).unwrap_or(enough)
}

/// One entry for each node, in the order of their slots.
fn merge(mut seats: Seats) -> Seats {
    seats.sort_unstable();
    seats.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|seat| seat.1).sum())).collect()
}
