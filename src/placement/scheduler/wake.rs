//! From what has changed to the groups that are worth trying.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{
    Scheduler,
    account::{AccountId, Entry, Narrowed},
    line::{Group, GroupId, Outlook, unset},
};
use crate::{
    observe::{Name, Uid},
    placement::{
        Need, Site, Totals,
        site::{FREE, Probe, Prospect, Slot, Tier, is_claim},
    },
};

/// With more freed nodes than this, a fresh look at the worker is quicker.
const MAX_LEADS: usize = 32;

impl Scheduler {
    /// What bars Jobs from this worker may have changed.
    pub fn reconsider(&mut self, worker: &Name) {
        if let Ok(index) = self.position(worker) {
            self.unsettle(index);
        }
        self.forget_outlooks(std::slice::from_ref(worker), |_| true);
    }

    /// What bars the Jobs with some needs from these workers may have changed.
    pub fn forget_outlooks(&mut self, workers: &[Name], is_affected: impl Fn(&Need) -> bool) {
        let sites: Vec<_> = workers.iter().filter_map(|worker| self.position(worker).ok()).collect();
        for id in self.line.ids() {
            if is_affected(&self.line.groups[id].need) {
                for &site in &sites {
                    self.line.groups[id].outlooks[site] = Outlook::UNKNOWN;
                    unset(&mut self.sites[site].hopeless, id);
                    self.sites[site].is_reservation_current = false;
                }
                self.line.stale.grow_and_insert(id);
                self.line.retry(id, &mut self.accounts);
            }
        }
    }

    /// Takes in all that has happened since the last call. A standby calls only this.
    pub fn settle(&mut self) {
        let mut has_fleet_changed = false;
        while let Some(index) = self.unsettled.pop_first() {
            has_fleet_changed |= self.sites[index].survey();
            self.settle_site(index);
        }
        if has_fleet_changed {
            self.measure_fleet();
            self.line.outdate_reasons();
            let unbound = self.claims.iter().filter(|(_, claim)| claim.worker.is_none());
            self.retry_jobs(unbound.map(|(job, _)| job.clone()).collect());
        }
        while let Some(id) = self.accounts.relieved.pop_first() {
            self.settle_account(id);
        }
    }

    pub(super) fn measure_fleet(&mut self) {
        let mut fleet = Totals::default();
        let grids = self.sites.iter().flat_map(|site| [Tier::Nodes, Tier::Pools].map(|tier| site.room.grid(tier)));
        grids.flat_map(|grid| grid.columns()).for_each(|column| fleet.add_one(&column.name, column.total_size));
        self.accounts.set_fleet(fleet);
    }

    fn settle_account(&mut self, id: AccountId) {
        let account = &self.accounts[id];
        if account.limit().is_none() && account.guarantee().is_none() {
            return;
        }
        let is_now_entitled = |group: &Group| !group.is_reclaiming && self.is_entitled(group);
        let may_gain = |id: &GroupId| {
            self.line.listener(*id).is_some()
                && (self.line.at_limit.contains(*id)
                    || (account.is_under_guarantee && is_now_entitled(&self.line.groups[*id])))
        };
        let mut groups: Vec<_> = account.groups.iter().copied().filter(may_gain).collect();
        let mut committed = account.used.clone();
        for (_, claim) in account.claims.values().filter(|_| account.limit().is_some()) {
            let allowed = || account.allows(claim.template.request(), |name| committed.get(name));
            if self.line.at_limit.contains(claim.group) && allowed() >= claim.pods {
                groups.push(claim.group);
            }
            committed.add(claim.template.request(), claim.pods.into());
        }
        let may_widen = |Narrowed { template, needs_cover, .. }: &&Narrowed| {
            (!needs_cover || (account.is_under_guarantee && self.entitled(id, template, None) > 0))
                && self.allowance(id, template, None) > 0
        };
        let placed = account.narrowed.iter().filter(|(_, each)| may_widen(each));
        for (turn, job) in placed.map(|(turn, each)| (*turn, each.job.clone())).collect::<Vec<_>>() {
            self.accounts.wake(id, turn, Entry::Placed(job));
        }
        groups.into_iter().for_each(|id| self.line.retry(id, &mut self.accounts));
    }

    fn settle_site(&mut self, index: usize) {
        let site = &mut self.sites[index];
        let [on_nodes, in_pools] = site.room.settle();
        site.prospects.clear();
        if std::mem::take(&mut site.room.has_grown) {
            site.hopeless.clear();
        }
        let mut relieved = std::mem::take(&mut site.room.ledger.relieved);
        relieved.retain(|namespace| site.has_quota(namespace));
        // Freed pools and quotas are rare, and concern everybody.
        let is_any_news = !(in_pools.is_empty() && relieved.is_empty());
        let mut prospects: Vec<_> = on_nodes.iter().map(|slot| (*slot, Prospect::new(&site.room, *slot))).collect();

        let busy = (site.is_guarded(), site.room.leaving > 0);
        let has_news = std::mem::replace(&mut site.was_busy, busy) != busy || is_any_news;
        let mut may_widen = |pod| has_news || prospects.iter_mut().any(|(_, prospect)| prospect.may_fit(pod, FREE));
        let narrowed = site.narrowed.iter().filter(|(_, pod)| may_widen(pod)).map(|(job, _)| job);
        let unseated = site.room.unseated.iter().filter(|_| busy.0).map(|id| &site.room.tenants[*id].job);
        let placed: Vec<_> = unseated.chain(narrowed).cloned().collect();
        placed.iter().for_each(|job| self.refit_later(job));
        if is_any_news || !on_nodes.is_empty() {
            self.wake_claimants(index, &on_nodes);
            self.wake_for_nodes(index, &mut prospects);
        }
        if is_any_news {
            self.wake_for_news(index, &in_pools, &relieved);
        }
        self.sites[index].prospects.extend(prospects);
    }

    /// Room was freed on a worker, and on these of its nodes.
    fn wake_claimants(&mut self, index: usize, on_nodes: &BTreeSet<Slot>) {
        self.sites[index].is_reservation_current = false;
        let Site { room, reservation, .. } = &self.sites[index];
        let residents = on_nodes.iter().flat_map(|slot| room.grid(Tier::Nodes).residents(*slot));
        let claimants =
            residents.filter(|each| is_claim(each)).filter_map(|claim| Some(&room.tenants[claim.tenant?].job));
        let claimants: Vec<_> = claimants.chain(reservation).filter_map(|job| self.line.group_of(job)).collect();
        for id in claimants {
            self.give_leads(id, index, on_nodes.iter().copied());
            self.line.retry(id, &mut self.accounts);
        }
    }

    fn wake_for_nodes(&mut self, index: usize, prospects: &mut [(Slot, Prospect)]) {
        let mut concerned = Vec::new();
        for (id, listener) in self.line.listeners() {
            if let Some(first) = prospects.iter_mut().position(|(_, prospect)| listener.may_fit(prospect)) {
                concerned.push((id, first));
            }
        }
        for (id, first) in concerned {
            let group = &self.line.groups[id];
            if group.outlooks[index].is_open == Some(false) {
                continue;
            }
            let leads = prospects[first..].iter_mut().filter_map(|(slot, each)| group.may_fit(each).then_some(*slot));
            let leads: SmallVec<_, 8> = leads.take(MAX_LEADS + 1).collect();
            self.give_leads(id, index, leads.into_iter());
        }
    }

    /// Room was freed on these nodes of a worker's pools, and in the quotas of these namespaces.
    fn wake_for_news(&mut self, index: usize, in_pools: &BTreeSet<Slot>, relieved: &BTreeSet<Name>) {
        for id in self.line.listeners().map(|(id, _)| id).collect::<Vec<_>>() {
            let group = &self.line.groups[id];
            if group.outlooks[index].is_open != Some(true) {
                continue;
            }
            let is_relieved = relieved.contains(group.smallest.namespace());
            let fits_pool = |probe: Probe| in_pools.iter().any(|slot| probe.capacity(*slot) > 0);
            let has_pool = !in_pools.is_empty() && self.probes(group, index, Tier::Pools).any(fits_pool);
            if has_pool {
                self.line.groups[id].raise_pools(index);
            }
            if has_pool || is_relieved {
                self.line.retry(id, &mut self.accounts);
            }
        }
    }

    fn retry_jobs(&mut self, jobs: Vec<Uid>) {
        for id in jobs.iter().filter_map(|job| self.line.group_of(job)).collect::<Vec<_>>() {
            self.line.retry(id, &mut self.accounts);
        }
    }

    fn give_leads(&mut self, id: GroupId, index: usize, slots: impl ExactSizeIterator<Item = Slot>) {
        let group = &mut self.line.groups[id];
        if slots.len() > MAX_LEADS {
            (group.outlooks[index], group.is_unsure) = (Outlook::UNKNOWN, true);
        } else {
            group.leads.extend(slots.map(|slot| (index, slot)));
        }
        self.line.wake(id, &mut self.accounts);
    }

    /// Freed room wakes hundreds of groups, and the first takes it. The rest need not be ranked to find that out.
    pub(super) fn lull_latecomers(&mut self, account: AccountId) {
        while let Some((_, &Entry::Group(id))) = self.accounts.first_awake(account) {
            let group = &self.line.groups[id];
            let is_live = |&(index, slot): &(usize, Slot)| group.may_fit(self.sites[index].prospect(slot));
            if group.is_unsure || group.owner.is_some() || group.leads.iter().any(is_live) {
                return;
            }
            self.accounts.skip_first(account);
            (self.line.groups[id].awake, self.line.groups[id].leads) = (None, SmallVec::new());
        }
    }

    /// Adds to a group's bounds what its leads are still worth. Most often an earlier group has taken the room.
    pub(super) fn follow_leads(&mut self, id: GroupId) {
        for (index, slot) in std::mem::take(&mut self.line.groups[id].leads) {
            let group = &self.line.groups[id];
            let is_taken = group.owner.is_none() && !group.may_fit(self.sites[index].prospect(slot));
            if is_taken || group.outlooks[index].is_open == Some(false) {
                continue;
            }
            let gains = self.probes(group, index, Tier::Nodes).map(|probe| self.gains(group, index, &probe, slot));
            let gains = gains.max_by_key(|(_, preempted)| *preempted).unwrap_or_default();
            self.line.groups[id].raise_nodes(index, gains);
        }
    }

    /// How many of the group's pods a node takes as it is, and without those whom the group may displace.
    fn gains(&self, group: &Group, index: usize, probe: &Probe, slot: Slot) -> (u32, u32) {
        let (room, right, free) =
            (&self.sites[index].room, self.right_of(group, group.is_reclaiming), probe.capacity(slot));
        if !right.reaches(room.lowest_priority()) || !probe.has_hope(slot) {
            return (free, free);
        }
        (free, probe.capacity_without(slot, Some(&|resident| right.clears(room, resident))))
    }

    /// One for each of the group's sets.
    fn probes(&self, group: &Group, index: usize, tier: Tier) -> impl Iterator<Item = Probe<'_>> {
        let site = &self.sites[index];
        let shapes = group.need.templates(&group.smallest).filter_map(|template| site.policies.admit(template).ok());
        shapes.map(move |shape| site.probe(tier, shape, group.owner.as_ref()))
    }

    /// For a group without companions.
    pub(super) fn probe(&self, group: &Group, index: usize, tier: Tier) -> Option<Probe<'_>> {
        let site = &self.sites[index];
        Some(site.probe(tier, site.policies.admit(&group.smallest).ok()?, group.owner.as_ref()))
    }
}
