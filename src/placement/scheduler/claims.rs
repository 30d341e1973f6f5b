//! Room and allowance that are kept for a waiting Job.
//!
//! A Job gets a claim when it preempts, and when a Job behind it in line is about to pass it. Where
//! no Job is passed, nothing stands idle.

use std::cmp::Reverse;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    Scheduler,
    account::{AccountId, Rank},
    line::{Group, GroupId, HoldUp, Listener, unset},
};
use crate::{
    observe::{Name, Uid},
    placement::{
        Template, Ticket,
        site::{Layout, Promise, PromisedSet, Role, Tier, earmark, total},
    },
};

/// A Job that failed to start on a worker this often costs no other Job anything there.
pub const MAX_STRIKES: u32 = 2;

#[derive(Clone, Debug)]
pub struct Claim {
    /// Earlier claims go first.
    pub number: u64,
    /// `None` if it is only on its Queue's limit.
    pub worker: Option<Name>,
    pub is_preempting: bool,
    pub template: ArcIntern<Template>,
    pub pods: u32,
    pub priority: i32,
    /// When the Job last preempted for it.
    pub since: Timestamp,
    /// The group that the Job has to itself.
    pub group: GroupId,
    account: AccountId,
}

impl Scheduler {
    /// Gives the first Job of a group a claim, instead of the one that it had. Returns its group.
    pub(super) fn claim(
        &mut self,
        id: GroupId,
        room: Option<(usize, Layout)>,
        pods: u32,
        is_preempting: bool,
    ) -> GroupId {
        let is_new = self.line.groups[id].owner.is_none();
        let id = self.line.single_out(id, &mut self.accounts);
        if is_new {
            self.sites.iter_mut().for_each(|site| unset(&mut site.hopeless, id));
        }
        let group = &self.line.groups[id];
        let ((ticket, job), template, priority) = (group.first(), group.smallest.clone(), group.priority);
        let (job, worker) = (job.clone(), room.as_ref().map(|(site, _)| self.sites[*site].name.clone()));
        let old = self.claims.get(&job);
        if old.is_none_or(|old| (&old.worker, old.is_preempting, old.pods) != (&worker, is_preempting, pods)) {
            self.claims_made += 1;
            let (number, since) = (old.map_or(self.claims_made, |old| old.number), ticket.created);
            let account = self.accounts.open(&group.need.terms.payer);
            self.end_claim(&job, worker.as_ref());
            let claim = Claim { number, worker, is_preempting, template, pods, priority, since, group: id, account };
            self.book_claim(&job, claim);
            self.line.stale.grow_and_insert(id);
        }
        room.into_iter().for_each(|(site, layout)| self.claim_seats(&job, site, layout));
        id
    }

    /// Keeps these seats on a worker for a Job that has a claim there.
    fn claim_seats(&mut self, job: &Uid, index: usize, layout: Layout) {
        let (site, Claim { template, pods, priority, account, is_preempting, group, .. }) =
            (&self.sites[index], self.claims[job].clone());
        let (group, ticket) = (&self.line.groups[group], self.line.groups[group].first().0);
        let shapes = group.need.templates(&group.smallest).map(|template| site.expected_shape(template));
        let promise = Promise {
            sets: shapes.zip(layout).map(|(shape, claim)| PromisedSet { shape, pods: 0, claim }).collect(),
            role: if is_preempting { Role::Fixed } else { Role::Reserving },
            priority,
            ticket,
            since: ticket.created,
            account,
            least: (template.clone(), pods),
            charge: (template, pods),
        };
        if site.room.tenant(job).and_then(|tenant| tenant.promise.as_ref()) != Some(&promise) {
            self.unsettle(index).room.promise(job, Some(promise));
        }
        if !is_preempting {
            self.sites[index].reservation = Some(job.clone());
        }
    }

    fn book_claim(&mut self, job: &Uid, claim: Claim) {
        self.charge_claim(&claim, 1);
        self.accounts[claim.account].claims.insert(claim.number, (job.clone(), claim.clone()));
        self.accounts[claim.account].reserving.extend((!claim.is_preempting).then_some(claim.number));
        self.claims.insert(job.clone(), claim);
    }

    fn charge_claim(&mut self, claim: &Claim, sign: i64) {
        let (account, pods) = (&mut self.accounts[claim.account], sign * i64::from(claim.pods));
        account.claimed.add(claim.template.request(), pods);
        if claim.is_preempting {
            account.coming.add(claim.template.request(), pods);
        }
        self.accounts.recount(claim.account);
        self.line.outdate_reasons();
    }

    pub(super) fn drop_claim(&mut self, job: &Uid) {
        self.end_claim(job, None);
    }

    /// On the worker that it is `renewed_on`, the caller replaces the Job's promise.
    pub(super) fn end_claim(&mut self, job: &Uid, renewed_on: Option<&Name>) {
        let Some(claim) = self.claims.remove(job) else { return };
        self.charge_claim(&claim, -1);
        self.accounts[claim.account].claims.remove(&claim.number);
        self.accounts[claim.account].reserving.remove(&claim.number);
        self.accounts.relieved.insert(claim.account);
        self.accounts.close(claim.account);
        if let Some(site) = claim.worker.as_ref().and_then(|worker| self.site_mut(worker)) {
            site.reservation.take_if(|holder| holder == job);
            if claim.worker.as_ref() != renewed_on {
                site.room.promise(job, None);
            }
        }
    }

    /// Takes a reservation away for a Job that outranks its holder.
    pub(super) fn cancel_claim(&mut self, job: &Uid) {
        self.drop_claim(job);
        self.line.group_of(job).into_iter().for_each(|id| self.line.retry(id, &mut self.accounts));
    }

    /// Moves a reservation to the nodes that are now closest to having room, or ends one that cannot be met.
    pub(super) fn renew_reservation(&mut self, id: GroupId) {
        let Some(job) = self.line.groups[id].owner.clone() else { return };
        let Some(claim) = self.claims.get(&job) else { return };
        let (pods, site) = (claim.pods, claim.worker.as_ref().and_then(|worker| self.position(worker).ok()));
        if site.is_some_and(|site| std::mem::replace(&mut self.sites[site].is_reservation_current, true)) {
            return;
        }
        match site.map(|site| (site, self.earmark(id, site))) {
            Some((site, Some(seats))) => _ = self.claim(id, Some((site, seats)), pods, false),
            None if self.could_run(id) => {}
            _ => self.drop_claim(&job),
        }
    }

    /// A Job of this rank is about to take room. If an earlier one could use it, that gets a claim first.
    pub(super) fn yield_to_earlier(&mut self, rank: Rank, account: AccountId, site: usize) -> bool {
        self.reserve_allowance((rank, account)) || self.reserve_room((rank, account), site)
    }

    /// Each worker has one reservation, which only a higher priority takes over.
    fn reserve_room(&mut self, passer: (Rank, AccountId), site: usize) -> bool {
        let holder = self.sites[site].reservation.clone();
        let floor = holder.as_ref().and_then(|job| self.claims.get(job)).map(|claim| claim.priority);
        let is_eager = |group: &Group| {
            group.hold_up == Some(HoldUp::Room) && self.claim_of(group).is_none_or(|claim| claim.worker.is_none())
        };
        let blocked = self.line.blocked.difference(&self.sites[site].hopeless);
        for id in self.ahead_of(passer, floor, blocked, is_eager) {
            let (group, least) = (&self.line.groups[id], self.line.groups[id].need.least_pods());
            if self.allowance(group.account, &group.smallest, self.claim_of(group)) < least {
                continue;
            }
            let Some(seats) = self.earmark(id, site) else { continue };
            holder.iter().for_each(|job| self.cancel_claim(job));
            self.claim(id, Some((site, seats)), least, false);
            return true;
        }
        false
    }

    /// The same for a Queue's limit, which its small Jobs could otherwise keep a large one from for good.
    fn reserve_allowance(&mut self, passer: (Rank, AccountId)) -> bool {
        let account = &self.accounts[passer.1];
        if account.limit().is_none() {
            return false;
        }
        let holder = account.reservations(u64::MAX).find(|(_, claim)| claim.worker.is_none());
        let (holder, floor) = (holder.map(|(job, _)| job.clone()), holder.map(|(_, claim)| claim.priority));
        let is_eager = |group: &Group| group.hold_up == Some(HoldUp::Limit) && self.claim_of(group).is_none();
        let at_limit = account.groups.iter().copied().filter(|id| self.line.at_limit.contains(*id));
        let ahead = self.ahead_of(passer, floor, at_limit, is_eager);
        let Some(id) = ahead.into_iter().find(|id| self.could_run(*id)) else { return false };
        holder.iter().for_each(|job| self.cancel_claim(job));
        self.claim(id, None, self.line.groups[id].need.least_pods(), false);
        true
    }

    /// The sleeping groups above a priority that come before a rank, in their order.
    fn ahead_of(
        &self,
        (rank, account): (Rank, AccountId),
        floor: Option<i32>,
        groups: impl Iterator<Item = GroupId>,
        is_eager: impl Fn(&Group) -> bool,
    ) -> Vec<GroupId> {
        // This spares a look at most groups.
        let may_be_ahead = |other: &Listener| {
            let (is_owed, turn) =
                (self.accounts[other.account].is_under_guarantee, (Reverse(other.priority), Ticket::FIRST));
            Some(other.priority) > floor
                && (other.account == account || self.accounts[other.account].rank(turn, is_owed) < rank)
        };
        let groups = groups.filter(|id| self.line.listener(*id).is_some_and(may_be_ahead));
        // Within one Queue, it does not matter whom the guarantee covers.
        let is_ahead = |group: &Group| {
            if group.account == account { group.turn() < rank.turn() } else { self.rank_of(group) < rank }
        };
        let groups = groups.map(|id| (id, &self.line.groups[id]));
        let eager = groups.filter(|(_, group)| group.awake.is_none() && is_ahead(group) && is_eager(group));
        let mut ahead: Vec<_> = eager.map(|(id, group)| (self.rank_of(group), id)).collect();
        ahead.sort_unstable();
        ahead.into_iter().map(|(_, id)| id).collect()
    }

    pub(super) fn claim_of(&self, group: &Group) -> Option<&Claim> {
        self.claims.get(group.owner.as_ref()?)
    }

    /// The worker's reservation is the group's own, or one that it takes over.
    fn earmark(&mut self, id: GroupId, index: usize) -> Option<Layout> {
        self.has_hope(id, index).then_some(())?;
        let (site, group, pods) = (&self.sites[index], &self.line.groups[id], self.line.groups[id].need.least_pods());
        let outranked = site.reservation.as_ref().and_then(|job| site.room.id(job));
        if group.has_companions() {
            return site.packing(&group.need, group.owner.as_ref()).earmark(outranked);
        }
        let probes = [self.probe(group, index, Tier::Nodes)?, self.probe(group, index, Tier::Pools)?];
        let seats = earmark(&probes, pods, outranked);
        (seats.iter().map(total).sum::<u32>() == pods).then(|| [seats].into())
    }

    /// Takes over a reservation in a pool that the group outranks. Those on nodes are found as victims. As in
    /// [`Scheduler::reserve_room`], the holder's priority only rises, so two Jobs cannot take turns without end.
    pub(super) fn take_over_pool(&mut self, id: GroupId) {
        if self.claim_of(&self.line.groups[id]).is_some_and(|claim| claim.worker.is_some()) {
            return;
        }
        for index in (0..self.sites.len()).filter(|index| self.sites[*index].has_pools()).collect::<Vec<_>>() {
            let (site, group) = (&self.sites[index], &self.line.groups[id]);
            let is_in_the_way = |job: &Uid| {
                let sets = site.room.tenant(job).map_or(&[][..], |tenant| tenant.sets());
                let holder = self.line.group_of(job).map(|holder| &self.line.groups[holder]);
                sets.iter().any(|set| !set.claim[Tier::Pools as usize].is_empty())
                    && holder.is_some_and(|holder| {
                        holder.priority < group.priority && self.rank_of(group) < self.rank_of(holder)
                    })
            };
            if let Some(job) = site.reservation.clone().filter(is_in_the_way)
                && let Some(seats) = self.earmark(id, index)
            {
                self.cancel_claim(&job);
                let id = self.claim(id, Some((index, seats)), self.line.groups[id].need.least_pods(), false);
                return self.line.retry(id, &mut self.accounts);
            }
        }
    }

    /// Whether the group would start somewhere, were it not for our other Jobs.
    fn could_run(&mut self, id: GroupId) -> bool {
        let group = &self.line.groups[id];
        self.accounts[group.account].allows(group.smallest.request(), |_| 0) >= group.need.least_pods()
            && (0..self.sites.len()).any(|site| self.has_hope(id, site))
    }

    fn has_hope(&mut self, id: GroupId, index: usize) -> bool {
        let (group, site) = (&self.line.groups[id], &mut self.sites[index]);
        let could_fit = || match group.has_companions() {
            true => site.could_fit_sets(&group.need),
            false => {
                site.policies.admit(&group.smallest).is_ok_and(|shape| site.could_fit(&shape, group.need.least_pods()))
            }
        };
        let has_hope = !site.hopeless.contains(id)
            && group.outlooks[index].is_open == Some(true)
            && group.need.strikes(&site.name) < MAX_STRIKES
            && could_fit();
        if !has_hope {
            site.hopeless.grow_and_insert(id);
        }
        has_hope
    }
}
