//! Fits several sets of pods on one worker at once.
//!
//! The sets take turns. Each sees a copy of the nodes with the earlier sets on them, so no two count on the same room.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{
    grid::{Resident, Stay, TenantId},
    probe::{Gone, Probe, Seats, is_claim, is_ours, total},
    room::{Room, Tier},
};
use crate::placement::pod::Shape;

/// A set that finds no room goes first in the next try.
const MAX_TRIES: usize = 4;

/// Seats by set, and then by tier.
pub type Layout = SmallVec<[Seats; 2], 1>;

pub struct Packing<'a> {
    pub room: &'a Room,
    pub sets: Vec<(Shape, u32)>,
    /// The Job that asks. Its own claim is not in its way.
    pub claimant: Option<TenantId>,
}

/// One set's turn.
pub struct Step<'a> {
    set: usize,
    pub pods: u32,
    /// By tier.
    pub probes: [Probe<'a>; 2],
}

impl<'a> Packing<'a> {
    /// One set, as if there were no others.
    pub fn probe(&self, set: usize, tier: Tier) -> Probe<'a> {
        Probe::new(self.room.grid(tier), self.sets[set].0.clone(), self.claimant)
    }

    /// Seats on free room. A claim that has been met goes first, since packing anew might miss that layout.
    pub fn fit(&self, reach: Tier) -> Option<Layout> {
        let is_in_reach = |claim: &Layout| reach == Tier::Pools || claim.iter().all(|[_, pools]| pools.is_empty());
        self.met_claim(None).filter(is_in_reach).or_else(|| self.pack(reach, None))
    }

    /// The claimant's seats, if they have room once some residents are `gone`.
    pub fn met_claim(&self, gone: Gone) -> Option<Layout> {
        let claim = &self.room.tenants[self.claimant?].promise.as_ref()?.sets;
        let keep = |_: &mut (), Step { set, probes, .. }: Step| {
            let seats = claim.get(set).map(|set| set.claim.clone()).unwrap_or_default();
            let holds = |(probe, seats): (&Probe, &Seats)| {
                seats.iter().all(|&(slot, pods)| probe.capacity_without(slot, gone) >= pods)
            };
            if probes.iter().zip(&seats).all(holds) { seats } else { <_>::default() }
        };
        self.seat_in_order(&Vec::from_iter(0..self.sets.len()), &mut (), &keep).ok()
    }

    /// Seats on the fullest nodes, once some residents are `gone`. Nodes that exist go first.
    pub fn pack(&self, reach: Tier, gone: Gone) -> Option<Layout> {
        // This is quick, and on a full worker it settles the matter.
        let fits_alone = |(set, (_, pods)): (usize, &(Shape, u32))| {
            let count = |tier| self.probe(set, tier).count_without(gone, *pods);
            let on_nodes = count(Tier::Nodes);
            on_nodes >= *pods || (reach == Tier::Pools && count(Tier::Pools) >= pods - on_nodes)
        };
        self.sets.iter().enumerate().all(fits_alone).then_some(())?;
        let seat = |_: &mut (), Step { pods, probes: [nodes, pools], .. }: Step| {
            let on_nodes = nodes.pack_without(gone, pods);
            let rest = if reach == Tier::Pools { pods - total(&on_nodes) } else { 0 };
            [on_nodes, pools.pack_without(gone, rest)]
        };
        self.arrange((), seat).map(|(layout, ())| layout)
    }

    /// Seats that there would be without any of our Jobs.
    pub fn lasting(&self) -> Option<Layout> {
        self.pack(Tier::Pools, Some(&is_ours))
    }

    /// Seats where room is closest to coming free. The claim of the `outranked` Job is about to end.
    pub fn earmark(&self, outranked: Option<TenantId>) -> Option<Layout> {
        let is_foreign = |each: &Resident| is_claim(each) && ![self.claimant, outranked].contains(&each.tenant);
        let is_unclaimed = |layout: &Layout| {
            let seats = layout.iter().flat_map(|seats| [Tier::Nodes, Tier::Pools].into_iter().zip(seats));
            let mut slots = seats.flat_map(|(tier, seats)| seats.iter().map(move |(slot, _)| (tier, *slot)));
            !slots.any(|(tier, slot)| self.room.grid(tier).residents(slot).iter().any(is_foreign))
        };
        let closest = self.arrange((), |_, step| earmark(&step.probes, step.pods, outranked));
        let closest = closest.map(|(layout, ())| layout).or_else(|| self.lasting().filter(is_unclaimed));
        // A claim moves only to get closer. Else two greedy choices could lead to each other without end.
        let own = self.met_claim(Some(&is_ours));
        own.into_iter().chain(closest).min_by_key(|layout| self.distance(layout))
    }

    /// How far the seats are from having room.
    fn distance(&self, layout: &Layout) -> u64 {
        let add = |sum: &mut u64, Step { set, probes, .. }: Step| {
            for (probe, seats) in probes.iter().zip(&layout[set]) {
                *sum = seats.iter().map(|&(slot, pods)| probe.distance(slot, pods)).fold(*sum, u64::saturating_add);
            }
            layout[set].clone()
        };
        self.arrange(0, add).map_or(u64::MAX, |(_, sum)| sum)
    }

    /// Has each set choose its seats. Each try begins with the same state.
    pub fn arrange<S: Clone>(&self, start: S, seat: impl Fn(&mut S, Step) -> [Seats; 2]) -> Option<(Layout, S)> {
        let mut order = Vec::from_iter(0..self.sets.len());
        for _ in 0..self.sets.len().min(MAX_TRIES) {
            let mut state = start.clone();
            match self.seat_in_order(&order, &mut state, &seat) {
                Ok(layout) => return Some((layout, state)),
                Err(0) => break,
                Err(position) => order[..=position].rotate_right(1),
            }
        }
        None
    }

    /// Fails with the position of the first set that gets too few seats.
    fn seat_in_order<S>(
        &self,
        order: &[usize],
        state: &mut S,
        seat: &impl Fn(&mut S, Step) -> [Seats; 2],
    ) -> Result<Layout, usize> {
        let mut grids = [Tier::Nodes, Tier::Pools].map(|tier| Cow::Borrowed(self.room.grid(tier)));
        let mut layout: Layout = order.iter().map(|_| <_>::default()).collect();
        for (position, &set) in order.iter().enumerate() {
            let (shape, pods) = &self.sets[set];
            let probes = grids.each_ref().map(|grid| Probe::new(grid, shape.clone(), self.claimant));
            layout[set] = seat(state, Step { set, pods: *pods, probes });
            if layout[set].iter().map(total).sum::<u32>() < *pods {
                return Err(position);
            }
            for (grid, seats) in grids.iter_mut().zip(&layout[set]).filter(|_| position + 1 < order.len()) {
                // As pods that are not ours, they stay whoever else goes.
                seats
                    .iter()
                    .for_each(|&(slot, pods)| grid.to_mut().add(slot, None, Stay::Bound, &shape.pod, pods.into()));
            }
        }
        Ok(layout)
    }
}

/// Seats to reserve for up to so many pods. Nodes that a pool can add come first, since nobody has to leave them.
pub fn earmark([nodes, pools]: &[Probe; 2], pods: u32, outranked: Option<TenantId>) -> [Seats; 2] {
    let in_pools = pools.earmark(pods, outranked);
    [nodes.earmark(pods - total(&in_pools), outranked), in_pools]
}
