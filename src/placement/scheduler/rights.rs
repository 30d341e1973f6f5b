//! What a Job may take: within its Queue's limit, by its guarantee, and from which other Jobs.

use internment::ArcIntern;

use super::{
    Scheduler,
    account::{Account, AccountId, Accounts, Rank},
    claims::Claim,
    line::Group,
};
use crate::{
    observe::Uid,
    placement::{
        ResourceName, Template, Totals,
        site::{Promise, Resident, Role, Room},
    },
};

/// Preemption by priority cannot cycle. A guarantee can turn the tables, so each Job may use one only this often.
const MAX_RECLAIMS: u32 = 3;

/// A waiting Job's right to displace others.
#[derive(Clone, Copy)]
pub struct Right<'a> {
    accounts: &'a Accounts,
    account: AccountId,
    priority: i32,
    pub may_preempt: bool,
    /// Its Queue is under its guarantee, so the priority of borrowers does not matter.
    pub is_reclaiming: bool,
}

/// What a plan takes from Queues with a guarantee.
#[derive(Default)]
pub struct Toll<'a>(Vec<(AccountId, Totals, Vec<&'a Promise>)>);

impl Scheduler {
    /// How many more such pods an account's limit allows. For what a Job has claimed, only earlier claims count.
    pub(super) fn allowance(&self, account: AccountId, template: &ArcIntern<Template>, own: Option<&Claim>) -> u32 {
        let (account, request) = (&self.accounts[account], template.request());
        let claimed = |name: &ResourceName| own.map_or(0, |own| amount(&own.template, own.pods, name));
        let beside_all = account.allows(request, |name| self.committed(account, name, None) - claimed(name));
        match own.filter(|own| own.template == *template && beside_all < own.pods) {
            Some(own) => account.allows(request, |name| self.committed(account, name, Some(own))).min(own.pods),
            None => beside_all,
        }
    }

    pub(super) fn committed(&self, account: &Account, resource: &ResourceName, own: Option<&Claim>) -> i128 {
        let earlier = |own: &Claim| {
            let claims = account.claims.range(..own.number).map(|(_, (_, claim))| claim);
            claims.map(|claim| amount(&claim.template, claim.pods, resource)).sum()
        };
        account.used.get(resource) + own.map_or_else(|| account.claimed.get(resource), earlier)
    }

    /// How many more such pods an account's guarantee covers.
    pub(super) fn entitled(&self, account: AccountId, template: &Template, own: Option<&Claim>) -> u32 {
        let (account, own) = (&self.accounts[account], own.filter(|own| own.is_preempting));
        account.covers(template.request(), |name| {
            account.used.get(name) + account.coming.get(name)
                - own.map_or(0, |own| amount(&own.template, own.pods, name))
        })
    }

    pub(super) fn is_entitled(&self, group: &Group) -> bool {
        (group.owner.is_some() || self.accounts[group.account].is_under_guarantee)
            && self.accounts[group.account].guarantee().is_some()
            && self.entitled(group.account, &group.smallest, self.claim_of(group)) >= group.need.least_pods()
    }

    pub(super) fn rank_of(&self, group: &Group) -> Rank {
        self.accounts[group.account].rank(group.turn(), self.is_entitled(group))
    }

    pub(super) fn may_reclaim(&self, job: &Uid) -> bool {
        self.reclaims.get(job).is_none_or(|times| *times < MAX_RECLAIMS)
    }

    pub(super) fn right_of(&self, group: &Group, is_reclaiming: bool) -> Right<'_> {
        let (priority, may_preempt) = (group.priority, group.need.terms.may_preempt);
        Right { accounts: &self.accounts, account: group.account, priority, may_preempt, is_reclaiming }
    }
}

pub fn level(priority: i32, is_reclaiming: bool) -> i64 {
    if is_reclaiming { i64::MAX } else { priority.into() }
}

pub fn amount(template: &Template, pods: u32, resource: &ResourceName) -> i128 {
    i128::from(template.request().get(resource)) * i128::from(pods)
}

impl<'a> Right<'a> {
    /// Whether it can matter among Jobs with at least this priority.
    pub fn reaches(&self, lowest_priority: Option<i32>) -> bool {
        lowest_priority.is_some_and(|lowest| self.is_reclaiming || lowest < self.priority)
    }

    /// It displaces no Job at this level or above.
    pub fn level(&self) -> i64 {
        level(self.priority, self.is_reclaiming)
    }

    pub fn is_above(&self, other: &Promise) -> bool {
        other.priority < self.priority
    }

    /// Whether the other Job's room can be had, if it is the only one to go.
    pub fn covers(&self, other: &Promise) -> bool {
        let outranks = self.is_above(other) || (self.is_reclaiming && other.account != self.account);
        outranks
            && match other.role {
                Role::Fixed | Role::Leaving => false,
                Role::Movable => self.may_preempt && !self.is_protected(other, &|name| charge(other, name)),
                Role::Reserving => !self.is_protected(other, &|_| 0),
            }
    }

    /// Whether the resident's room can be had, or is coming free.
    pub fn clears(&self, room: &Room, resident: &Resident) -> bool {
        resident.tenant.map(|id| &room.tenants[id]).is_some_and(|tenant| match tenant.is_departing() {
            true => self.may_preempt,
            false => tenant.promise.as_ref().is_some_and(|other| self.covers(other)),
        })
    }

    /// Whether the other Job would be within its Queue's guarantee, once so much is `taken` from that Queue.
    fn is_protected(&self, other: &Promise, taken: &dyn Fn(&ResourceName) -> i128) -> bool {
        // A borrower gets nothing from a Job that could come straight back for a part of its room.
        let (account, (template, pods)) =
            (&self.accounts[other.account], if self.is_reclaiming { &other.charge } else { &other.least });
        let rest = |name: &ResourceName| account.used.get(name) - account.leaving.get(name) - taken(name);
        other.account != self.account && account.covers(template.request(), rest) >= (*pods).max(1)
    }

    /// Whether these victims, the last of which is new, can go beside those in the toll. A guarantee may
    /// cover none of them afterwards.
    pub fn allows(&self, toll: &Toll, victims: impl DoubleEndedIterator<Item = &'a Promise> + Clone) -> bool {
        let Some(last) = victims.clone().next_back().filter(|last| self.is_counted(last)) else { return true };
        let mates = victims.filter(|victim| victim.account == last.account && self.is_counted(victim));
        let earlier = toll.0.iter().find(|(account, ..)| *account == last.account);
        let taken = |name: &ResourceName| {
            earlier.map_or(0, |(_, taken, _)| taken.get(name)) + mates.clone().map(|v| charge(v, name)).sum::<i128>()
        };
        let is_protected = |victim: &Promise| self.is_protected(victim, &taken);
        !mates.clone().any(is_protected) && !earlier.is_some_and(|each| each.2.iter().any(|kind| is_protected(kind)))
    }

    pub fn take(&self, toll: &mut Toll<'a>, victim: &'a Promise) {
        if !self.is_counted(victim) {
            return;
        }
        let position = toll.0.iter().position(|(account, ..)| *account == victim.account).unwrap_or_else(|| {
            toll.0.push((victim.account, Totals::default(), Vec::new()));
            toll.0.len() - 1
        });
        let (_, taken, kinds) = &mut toll.0[position];
        taken.add(victim.charge.0.request(), victim.charge.1.into());
        if kinds.iter().all(|kind| (&kind.charge, &kind.least) != (&victim.charge, &victim.least)) {
            kinds.push(victim);
        }
    }

    fn is_counted(&self, victim: &Promise) -> bool {
        victim.role == Role::Movable && self.accounts[victim.account].guarantee().is_some()
    }
}

fn charge(promise: &Promise, resource: &ResourceName) -> i128 {
    amount(&promise.charge.0, promise.charge.1, resource)
}
