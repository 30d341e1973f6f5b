//! What each Queue, or namespace without one, uses; and from that, whose turn it is.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::{Index, IndexMut},
};

use foldhash::HashMap;
use internment::ArcIntern;
use slab::Slab;

use super::{claims::Claim, line::GroupId};
use crate::{
    observe::Uid,
    placement::{Ceilings, Payer, ResourceName, Resources, Template, Ticket, Totals},
};

pub type AccountId = usize;

/// A place in one account's line.
pub type Turn = (Reverse<i32>, Ticket);

/// A place in the whole line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_borrowing: bool,
    priority: Reverse<i32>,
    /// The bits of a float that is not negative, which sort as it does.
    share: u64,
    ticket: Ticket,
}

/// Something that may get room.
#[derive(Clone, Debug)]
pub enum Entry {
    Group(GroupId),
    /// A placed Job whose number of pods may have to change.
    Placed(Uid),
}

#[derive(Debug, Default)]
pub struct Accounts {
    all: Slab<Account>,
    ids: HashMap<Payer, AccountId>,
    /// The size of the fleet, of which shares are taken.
    fleet: Totals,
    /// Accounts with something to try, by the rank of their first.
    order: BTreeSet<(Rank, AccountId)>,
    unranked: BTreeSet<AccountId>,
    /// Accounts whose Jobs may have more allowance than before.
    pub relieved: BTreeSet<AccountId>,
}

#[derive(Debug)]
pub struct Account {
    payer: Payer,
    /// Groups, holdings and claims that refer to it.
    users: usize,
    pub used: Totals,
    /// The part of `used` that is on its way out.
    pub leaving: Totals,
    /// What its waiting Jobs have claimed.
    pub claimed: Totals,
    /// The part of `claimed` that was preempted for.
    pub coming: Totals,
    /// Its claimants, the earliest first.
    pub claims: BTreeMap<u64, (Uid, Claim)>,
    /// The numbers of those claims that were not preempted for.
    pub reserving: BTreeSet<u64>,
    /// Its Jobs that count against its limit and can move: the lowest priority first, and then the youngest.
    pub movable: BTreeSet<(Reverse<Turn>, Uid)>,
    /// Its placed Jobs that may run more pods once it uses less.
    pub narrowed: BTreeMap<Turn, Narrowed>,
    pub groups: BTreeSet<GroupId>,
    /// Some of its guarantee is neither used nor preempted for.
    pub is_under_guarantee: bool,
    share: f64,
    awake: BTreeMap<Turn, Entry>,
    rank: Option<Rank>,
}

#[derive(Debug)]
pub struct Narrowed {
    pub job: Uid,
    pub template: ArcIntern<Template>,
    /// For now it gets only pods that the guarantee covers.
    pub needs_cover: bool,
}

impl Rank {
    pub fn turn(self) -> Turn {
        (self.priority, self.ticket)
    }
}

impl Account {
    pub fn limit(&self) -> Option<&Ceilings> {
        self.payer.queue().map(|rules| &rules.limit).filter(|limit| !limit.is_empty())
    }

    pub fn guarantee(&self) -> Option<&Ceilings> {
        self.payer.queue().map(|rules| &rules.guaranteed).filter(|guarantee| !guarantee.is_empty())
    }

    /// Its claims before this number that were not preempted for.
    pub fn reservations(&self, before: u64) -> impl Iterator<Item = &(Uid, Claim)> {
        self.reserving.range(..before).filter_map(|number| self.claims.get(number))
    }

    pub fn is_limited_in(&self, request: &Resources) -> bool {
        self.limit().is_some_and(|limit| limit.names().any(|name| request.get(name) > 0))
    }

    fn has_guarantee_left(&self) -> bool {
        let is_left =
            |all: &Ceilings, name| Some(self.used.get(name) + self.coming.get(name)) < all.get(name).map(i128::from);
        self.guarantee().is_some_and(|all| all.names().any(|name| is_left(all, name)))
    }

    /// How many such pods its limit allows, if so much is `used`.
    pub fn allows(&self, request: &Resources, used: impl Fn(&ResourceName) -> i128) -> u32 {
        self.limit().and_then(|limit| limit.room_for(request, used)).map_or(u32::MAX, |(pods, _)| pods)
    }

    /// How many such pods its guarantee covers, if so much is `used`. It covers no pod that asks for none of it.
    pub fn covers(&self, request: &Resources, used: impl Fn(&ResourceName) -> i128) -> u32 {
        self.guarantee().and_then(|guarantee| guarantee.room_for(request, used)).map_or(0, |(pods, _)| pods)
    }

    /// Its largest part of any resource of the fleet, beyond its guarantee, over its weight.
    fn dominant_share(&self, fleet: &Totals) -> f64 {
        let part = |(name, _): (&ResourceName, _)| {
            let owned = self.guarantee().and_then(|guarantee| guarantee.get(name)).unwrap_or(0);
            let borrowed = self.used.get(name) + self.coming.get(name) - i128::from(owned);
            borrowed as f64 / fleet.get(name).max(1) as f64
        };
        let largest = self.used.iter().chain(self.coming.iter()).map(part).fold(0.0, f64::max);
        largest / self.payer.queue().map_or(1.0, |rules| rules.weight.into())
    }

    pub fn rank(&self, (priority, ticket): Turn, is_entitled: bool) -> Rank {
        Rank { is_borrowing: !is_entitled, priority, share: self.share.to_bits(), ticket }
    }
}

impl Accounts {
    pub fn find(&self, payer: &Payer) -> Option<&Account> {
        Some(&self.all[*self.ids.get(payer)?])
    }

    /// Each call needs a [`Accounts::close`].
    pub fn open(&mut self, payer: &Payer) -> AccountId {
        let blank = || Account {
            payer: payer.clone(),
            users: 0,
            used: Totals::default(),
            leaving: Totals::default(),
            claimed: Totals::default(),
            coming: Totals::default(),
            claims: BTreeMap::new(),
            reserving: BTreeSet::new(),
            movable: BTreeSet::new(),
            narrowed: BTreeMap::new(),
            groups: BTreeSet::new(),
            is_under_guarantee: true,
            share: 0.0,
            awake: BTreeMap::new(),
            rank: None,
        };
        let id = *self.ids.entry(payer.clone()).or_insert_with(|| self.all.insert(blank()));
        self.all[id].users += 1;
        id
    }

    pub fn close(&mut self, id: AccountId) {
        self.all[id].users -= 1;
        if self.all[id].users == 0 {
            let account = self.all.remove(id);
            self.ids.remove(&account.payer);
            account.rank.map(|rank| self.order.remove(&(rank, id)));
            self.unranked.remove(&id);
            self.relieved.remove(&id);
        }
    }

    /// Its use has changed.
    pub fn recount(&mut self, id: AccountId) {
        self.all[id].share = self.all[id].dominant_share(&self.fleet);
        self.all[id].is_under_guarantee = self.all[id].has_guarantee_left();
        self.unranked.insert(id);
    }

    pub fn set_fleet(&mut self, fleet: Totals) {
        if fleet != self.fleet {
            self.fleet = fleet;
            self.ids.values().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.recount(id));
        }
    }

    pub fn wake(&mut self, id: AccountId, turn: Turn, entry: Entry) {
        self.all[id].awake.insert(turn, entry);
        self.unranked.insert(id);
    }

    pub fn lull(&mut self, id: AccountId, turn: &Turn) {
        if self.all[id].awake.remove(turn).is_some() {
            self.unranked.insert(id);
        }
    }

    /// The accounts whose first entry has to be ranked anew.
    pub fn take_unranked(&mut self) -> BTreeSet<AccountId> {
        std::mem::take(&mut self.unranked)
    }

    pub fn first_awake(&self, id: AccountId) -> Option<(Turn, &Entry)> {
        self.all[id].awake.first_key_value().map(|(turn, entry)| (*turn, entry))
    }

    /// The caller ranks the account anew.
    pub fn skip_first(&mut self, id: AccountId) {
        self.all[id].awake.pop_first();
    }

    pub fn set_rank(&mut self, id: AccountId, rank: Option<Rank>) {
        std::mem::replace(&mut self.all[id].rank, rank).map(|old| self.order.remove(&(old, id)));
        self.order.extend(rank.map(|rank| (rank, id)));
    }

    pub fn is_any_awake(&self) -> bool {
        !self.order.is_empty()
    }

    /// Takes the entry whose turn it is.
    pub fn pop(&mut self) -> Option<Entry> {
        let &(_, id) = self.order.first()?;
        self.unranked.insert(id);
        self.all[id].awake.pop_first().map(|(_, entry)| entry)
    }
}

impl Index<AccountId> for Accounts {
    type Output = Account;

    fn index(&self, id: AccountId) -> &Account {
        &self.all[id]
    }
}

impl IndexMut<AccountId> for Accounts {
    fn index_mut(&mut self, id: AccountId) -> &mut Account {
        &mut self.all[id]
    }
}
