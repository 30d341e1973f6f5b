//! One of our Jobs, as the room of one worker knows it.

use internment::ArcIntern;
use jiff::Timestamp;
use smallvec::SmallVec;

use super::{
    grid::Slot,
    probe::{Seats, total},
};
use crate::{
    observe::Uid,
    placement::{Footprint, Template, Ticket, pod::Shape},
};

/// Its pods can be seen before its promise, and after it.
#[derive(Debug)]
pub struct Tenant {
    pub job: Uid,
    pub promise: Option<Promise>,
    pub bound: Seats,
    /// The most pods that it has had bound at once.
    pub peak: u32,
    /// Its pods were to stop long ago, and nobody counts on their room any more.
    pub is_stuck: bool,
    /// One for each set of its promise.
    pub seatings: SmallVec<Seating, 1>,
    /// The pods that do not exist yet and are counted against quotas.
    pub in_ledger: SmallVec<(ArcIntern<Footprint>, u32), 1>,
}

/// The pods of one set that are still to come.
#[derive(Clone, Debug, Default)]
pub struct Seating {
    pub unbound: u32,
    /// By tier.
    pub seats: [Seats; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub struct PromisedSet {
    pub shape: Shape,
    /// The pods that it keeps running, the bound ones included.
    pub pods: u32,
    /// By tier.
    pub claim: [Seats; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Promise {
    /// At least one. The set that leads is the first.
    pub sets: SmallVec<PromisedSet, 1>,
    pub role: Role,
    pub priority: i32,
    pub ticket: Ticket,
    pub since: Timestamp,
    pub account: usize,
    /// What its account is charged for it.
    pub charge: (ArcIntern<Template>, u32),
    /// The least with which it would start again.
    pub least: (ArcIntern<Template>, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Movable,
    /// Nobody can displace it: it cannot move, or it waits for the Jobs that it preempted.
    Fixed,
    Leaving,
    /// It waits, and has only reserved room.
    Reserving,
}

impl PromisedSet {
    pub fn claimed(&self) -> u32 {
        self.claim.iter().map(total).sum()
    }
}

impl Promise {
    /// Of its only set, or of the one that leads.
    pub fn shape(&self) -> &Shape {
        &self.sets[0].shape
    }

    /// The same Jobs may displace both.
    pub fn stands_as(&self, other: &Self) -> bool {
        (self.role, self.priority, self.account) == (other.role, other.priority, other.account)
    }
}

impl Tenant {
    pub fn new(job: &Uid) -> Self {
        Self {
            job: job.clone(),
            promise: None,
            bound: Seats::new(),
            peak: 0,
            is_stuck: false,
            seatings: SmallVec::new(),
            in_ledger: SmallVec::new(),
        }
    }

    pub fn sets(&self) -> &[PromisedSet] {
        self.promise.as_ref().map_or(&[], |promise| &promise.sets)
    }

    /// The existing nodes on which it takes room. One may come up twice.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let seated = self.seatings.iter().flat_map(|seating| &seating.seats[0]);
        let claimed = self.sets().iter().flat_map(|set| &set.claim[0]);
        self.bound.iter().chain(seated).chain(claimed).map(|(slot, _)| *slot)
    }

    /// Its pods are on their way out. One without a promise was deleted, or has gone elsewhere.
    pub fn is_departing(&self) -> bool {
        !self.is_stuck && self.promise.as_ref().is_none_or(|promise| promise.role == Role::Leaving)
    }

    /// Its pods that are bound or have a seat of either tier.
    pub fn housed(&self) -> u32 {
        total(&self.bound) + self.seatings.iter().map(Seating::seated).sum::<u32>()
    }

    pub fn lacks_seat(&self) -> bool {
        self.seatings.iter().any(Seating::lacks_seat)
    }

    pub fn bind(&mut self, slot: Slot, pods: i64) {
        adjust(&mut self.bound, slot, pods);
        self.peak = self.peak.max(total(&self.bound));
    }
}

impl Seating {
    pub fn seated(&self) -> u32 {
        self.seats.iter().map(total).sum()
    }

    /// On a node that exists.
    pub fn lacks_seat(&self) -> bool {
        self.unbound > total(&self.seats[0])
    }

    pub fn has_spare_seat(&self, slot: Slot) -> bool {
        self.seats[0].iter().any(|seat| seat.0 == slot) && self.unbound < total(&self.seats[0])
    }

    pub fn seat(&mut self, tier: usize, slot: Slot, pods: i64) {
        adjust(&mut self.seats[tier], slot, pods);
    }
}

fn adjust(seats: &mut Seats, slot: Slot, pods: i64) {
    let before = seats.iter().rposition(|seat| seat.0 == slot).map_or(0, |position| seats.remove(position).1);
    if let Ok(pods @ 1..) = u32::try_from(i64::from(before) + pods) {
        seats.push((slot, pods));
    }
}
