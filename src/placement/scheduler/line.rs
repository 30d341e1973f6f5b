//! Waiting Jobs, in groups of equal need.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use internment::ArcIntern;
use jiff::Timestamp;
use slab::Slab;
use smallvec::SmallVec;

use super::{
    account::{AccountId, Accounts, Entry, Turn},
    explain::Telling,
    rights::level,
};
use crate::{
    observe::Uid,
    placement::{
        Need, Template, Ticket,
        site::{Prospect, Sketch, Slot},
    },
};

pub type GroupId = usize;
/// A need, and the one Job that the group is for if that has a claim or fewer rights than others.
pub type GroupKey = (Arc<Need>, Option<Uid>);

#[derive(Debug, Default)]
pub struct Line {
    pub groups: Slab<Group>,
    ids: HashMap<GroupKey, GroupId>,
    members: HashMap<Uid, (GroupId, Ticket)>,
    /// By group, for those that hear of all freed room. There may be many Jobs that have preempted, so each of
    /// those hears only of its own nodes.
    listeners: Vec<Option<Listener>>,
    /// Groups whose Queue's limit was in their way when they were tried, whatever else was.
    pub at_limit: FixedBitSet,
    /// Groups that were tried in vain.
    pub blocked: FixedBitSet,
    /// Blocked groups that have no reason yet.
    pub unexplained: BTreeSet<GroupId>,
    /// Groups whose reason may be out of date.
    pub stale: FixedBitSet,
    /// Groups that become stale at a time.
    pub postponed: BTreeSet<(Timestamp, GroupId)>,
    /// Groups that may be able to preempt more than their bounds say.
    pub doubted: FixedBitSet,
    /// Groups with new members.
    pub joined: BTreeSet<GroupId>,
}

#[derive(Debug)]
pub struct Group {
    pub need: Arc<Need>,
    pub owner: Option<Uid>,
    pub account: AccountId,
    pub priority: i32,
    /// Its [`Need::smallest`].
    pub smallest: ArcIntern<Template>,
    pub sketch: Sketch,
    pub members: BTreeMap<Ticket, Uid>,
    /// The first of those, without a look into the map.
    oldest: Ticket,
    /// By the worker's position.
    pub outlooks: Vec<Outlook>,
    /// Workers and their nodes on which room was freed that the bounds do not include yet.
    pub leads: SmallVec<(usize, Slot), 2>,
    /// More than its leads has changed since it was tried.
    pub is_unsure: bool,
    /// Its bounds include the Jobs that its Queue's guarantee lets it displace.
    pub is_reclaiming: bool,
    pub hold_up: Option<HoldUp>,
    pub telling: Telling,
    /// Its place among those to be tried, while it is awake.
    pub awake: Option<Turn>,
}

/// What is read of every group whenever room is freed. It is kept apart, so that all of it lies close together.
#[derive(Debug)]
pub struct Listener {
    sketch: Sketch,
    pub account: AccountId,
    pub priority: i32,
    is_reclaiming: bool,
}

/// The most pods of a group's smallest size that one worker can take. With companions, a bound only says whether
/// all sets may fit, and room for any one of them can change that by any means.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    /// Whether nothing bars the group there; `None` if that has to be checked.
    pub is_open: Option<bool>,
    pub on_nodes: u32,
    pub in_pools: u32,
    pub by_preempting: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldUp {
    Limit,
    Room,
    /// The Jobs that it preempted are still stopping.
    Victims,
}

impl Outlook {
    pub const UNKNOWN: Self = Self { is_open: None, on_nodes: u32::MAX, in_pools: u32::MAX, by_preempting: u32::MAX };
    pub const BARRED: Self = Self { is_open: Some(false), on_nodes: 0, in_pools: 0, by_preempting: 0 };

    pub fn by_any_means(&self) -> u32 {
        self.by_preempting.saturating_add(self.in_pools)
    }
}

impl Group {
    /// Its oldest member. A group is removed with its last.
    pub fn first(&self) -> (Ticket, &Uid) {
        let Some((ticket, job)) = self.members.first_key_value() else { unreachable!("an empty group") };
        (*ticket, job)
    }

    pub fn turn(&self) -> Turn {
        (Reverse(self.priority), self.oldest)
    }

    pub fn has_companions(&self) -> bool {
        self.need.terms.has_companions()
    }

    /// A node of this worker takes so many of its pods as it is, and so many by preempting.
    pub fn raise_nodes(&mut self, site: usize, (free, preempted): (u32, u32)) {
        let (has_companions, outlook) = (self.has_companions(), &mut self.outlooks[site]);
        if preempted == 0 {
            return;
        }
        outlook.on_nodes = outlook.on_nodes.saturating_add(free);
        outlook.by_preempting = outlook.by_preempting.saturating_add(preempted);
        if has_companions {
            *outlook = Outlook::UNKNOWN;
        }
        self.is_unsure = true;
    }

    /// This worker's pools take some of its pods.
    pub fn raise_pools(&mut self, site: usize) {
        self.outlooks[site].in_pools = u32::MAX;
        if self.has_companions() {
            self.outlooks[site] = Outlook::UNKNOWN;
        }
    }

    /// Whether a node may take one of its pods, by a rough test that does not know its own claim.
    pub fn may_fit(&self, prospect: &mut Prospect) -> bool {
        prospect.may_fit(&self.sketch, self.level())
    }

    pub fn level(&self) -> i64 {
        level(self.priority, self.is_reclaiming)
    }
}

impl Listener {
    /// As [`Group::may_fit`].
    pub fn may_fit(&self, prospect: &mut Prospect) -> bool {
        prospect.may_fit(&self.sketch, level(self.priority, self.is_reclaiming))
    }
}

pub fn unset(groups: &mut FixedBitSet, group: GroupId) {
    if groups.contains(group) {
        groups.remove(group);
    }
}

impl Line {
    pub fn count(&self) -> usize {
        self.members.len()
    }

    pub fn group_of(&self, job: &Uid) -> Option<GroupId> {
        self.members.get(job).map(|(group, _)| *group)
    }

    pub fn listener(&self, id: GroupId) -> Option<&Listener> {
        self.listeners.get(id)?.as_ref()
    }

    pub fn listeners(&self) -> impl Iterator<Item = (GroupId, &Listener)> {
        self.listeners.iter().enumerate().filter_map(|(id, listener)| Some((id, listener.as_ref()?)))
    }

    /// Brings a group's listener in line with it.
    fn tune(&mut self, id: GroupId) {
        let group = self.groups.get(id).filter(|group| group.hold_up != Some(HoldUp::Victims));
        self.listeners.resize_with(self.listeners.len().max(id + 1), || None);
        self.listeners[id] = group.map(|&Group { ref sketch, account, priority, is_reclaiming, .. }| Listener {
            sketch: sketch.clone(),
            account,
            priority,
            is_reclaiming,
        });
    }

    /// Returns what it was before.
    pub fn set_reclaiming(&mut self, id: GroupId, is_reclaiming: bool) -> bool {
        let before = std::mem::replace(&mut self.groups[id].is_reclaiming, is_reclaiming);
        if before != is_reclaiming {
            self.tune(id);
        }
        before
    }

    pub fn has(&self, job: &Uid, need: &Need) -> bool {
        self.group_of(job).is_some_and(|group| *self.groups[group].need == *need)
    }

    pub fn join(&mut self, job: &Uid, ticket: Ticket, key: GroupKey, accounts: &mut Accounts, sites: usize) -> GroupId {
        let id = *self.ids.entry(key).or_insert_with_key(|(need, owner)| {
            let (terms, account) = (&need.terms, accounts.open(&need.terms.payer));
            let smallest = need.smallest();
            accounts[account].groups.insert(self.groups.vacant_key());
            self.groups.insert(Group {
                need: need.clone(),
                owner: owner.clone(),
                account,
                priority: terms.priority,
                sketch: Sketch::of(need.templates(&smallest)),
                smallest,
                members: BTreeMap::new(),
                oldest: ticket,
                outlooks: vec![Outlook::UNKNOWN; sites],
                leads: SmallVec::new(),
                is_unsure: true,
                is_reclaiming: false,
                hold_up: None,
                telling: Telling::default(),
                awake: None,
            })
        });
        let group = &mut self.groups[id];
        group.members.insert(ticket, job.clone());
        group.oldest = group.oldest.min(ticket);
        group.telling.untold.insert(job.clone());
        self.members.insert(job.clone(), (id, ticket));
        self.joined.insert(id);
        self.tune(id);
        self.wake(id, accounts);
        id
    }

    pub fn leave(&mut self, job: &Uid, accounts: &mut Accounts) {
        let Some((id, ticket)) = self.members.remove(job) else { return };
        let group = &mut self.groups[id];
        group.members.remove(&ticket);
        group.telling.untold.remove(job);
        if let Some(oldest) = group.members.keys().next() {
            group.oldest = *oldest;
            return if group.awake.is_some() {
                self.wake(id, accounts)
            };
        }
        let group = self.groups.remove(id);
        group.awake.iter().for_each(|turn| accounts.lull(group.account, turn));
        accounts[group.account].groups.remove(&id);
        accounts.close(group.account);
        self.ids.remove(&(group.need, group.owner));
        self.tune(id);
        let sets = [&mut self.blocked, &mut self.stale, &mut self.doubted, &mut self.at_limit];
        sets.into_iter().for_each(|groups| unset(groups, id));
        [&mut self.unexplained, &mut self.joined].into_iter().for_each(|groups| _ = groups.remove(&id));
    }

    /// Gives a group's first Job a group of its own, which knows what the old one knew.
    pub fn single_out(&mut self, id: GroupId, accounts: &mut Accounts) -> GroupId {
        let group = &self.groups[id];
        if group.owner.is_some() {
            return id;
        }
        let ((ticket, job), need) = (group.first(), group.need.clone());
        let (job, known) = (job.clone(), (group.outlooks.clone(), group.leads.clone(), group.is_reclaiming));
        self.leave(&job, accounts);
        let own = self.join(&job, ticket, (need, Some(job.clone())), accounts, 0);
        let group = &mut self.groups[own];
        (group.outlooks, group.leads, group.is_reclaiming) = known;
        self.tune(own);
        own
    }

    /// Has it look at its leads.
    pub fn wake(&mut self, id: GroupId, accounts: &mut Accounts) {
        let group = &mut self.groups[id];
        let turn = group.turn();
        if group.awake != Some(turn) {
            group.awake.replace(turn).iter().for_each(|old| accounts.lull(group.account, old));
            accounts.wake(group.account, turn, Entry::Group(id));
        }
    }

    /// Has it tried again, with or without leads.
    pub fn retry(&mut self, id: GroupId, accounts: &mut Accounts) {
        self.groups[id].is_unsure = true;
        self.wake(id, accounts);
    }

    pub fn set_hold_up(&mut self, id: GroupId, hold_up: Option<HoldUp>) {
        if std::mem::replace(&mut self.groups[id].hold_up, hold_up) != hold_up {
            self.tune(id);
        }
        let Some(hold_up) = hold_up else { return unset(&mut self.blocked, id) };
        self.blocked.grow_and_insert(id);
        match self.groups[id].telling.hold_up {
            None => _ = self.unexplained.insert(id),
            Some(told) if told != hold_up => self.stale.grow_and_insert(id),
            Some(_) => {}
        }
    }

    pub fn ids(&self) -> Vec<GroupId> {
        self.groups.iter().map(|(id, _)| id).collect()
    }

    pub fn forget_sites(&mut self, sites: usize, accounts: &mut Accounts) {
        for id in self.ids() {
            (self.groups[id].outlooks, self.groups[id].leads) = (vec![Outlook::UNKNOWN; sites], SmallVec::new());
            self.retry(id, accounts);
        }
        self.outdate_reasons();
    }

    pub fn outdate_reasons(&mut self) {
        self.stale.union_with(&self.blocked);
    }
}
