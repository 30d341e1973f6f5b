//! From what has changed to the groups that are worth trying.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{
    Scheduler,
    account::{AccountId, Entry},
    line::{Group, GroupId, HoldUp, Outlook, unset},
};
use crate::{
    observe::{Name, Uid},
    placement::{
        Need, Site, Totals,
        site::{Probe, Prospect, Slot, Tier, is_claim},
    },
};

/// With more freed nodes than this, a fresh look at the worker is quicker.
const MAX_LEADS: usize = 32;

impl Scheduler {
    /// What bars Jobs from this worker may have changed.
    pub fn reconsider(&mut self, worker: &Name) {
        self.site_mut(worker);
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
        let may_gain = |group: &Group| {
            group.hold_up != Some(HoldUp::Victims)
                && (group.lacks_allowance || (!group.is_reclaiming && self.is_entitled(group)))
        };
        let mut groups: Vec<_> = account.groups.iter().copied().filter(|id| may_gain(&self.line.groups[*id])).collect();
        let mut committed = account.used.clone();
        for (_, claim) in account.claims.values().filter(|_| account.limit().is_some()) {
            let allowed = || account.allows(claim.template.request(), |name| committed.get(name));
            if self.line.groups[claim.group].lacks_allowance && allowed() >= claim.pods {
                groups.push(claim.group);
            }
            committed.add(claim.template.request(), claim.pods.into());
        }
        let may_widen = account.narrowed.iter().filter(|(_, template)| self.allowance(id, template, None) > 0);
        may_widen.map(|(job, _)| job.clone()).collect::<Vec<_>>().iter().for_each(|job| self.refit_later(job));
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
        let is_freed = !(on_nodes.is_empty() && in_pools.is_empty() && relieved.is_empty());

        let busy = (site.is_guarded(), site.room.leaving > 0);
        let has_news = std::mem::replace(&mut site.was_busy, busy) != busy || is_freed;
        let unseated = site.room.unseated.iter().filter(|_| busy.0).map(|id| &site.room.tenants[*id].job);
        let placed: Vec<_> = unseated.chain(site.narrowed.iter().filter(|_| has_news)).cloned().collect();
        placed.iter().for_each(|job| self.refit_later(job));
        if is_freed {
            self.wake_groups(index, [&on_nodes, &in_pools], &relieved);
        }
    }

    /// Room was freed on these nodes of a worker, and in the quotas of these namespaces.
    fn wake_groups(&mut self, index: usize, [on_nodes, in_pools]: [&BTreeSet<Slot>; 2], relieved: &BTreeSet<Name>) {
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

        // There may be many Jobs that have preempted, so each hears only of its own nodes.
        let listens =
            |group: &Group| group.hold_up != Some(HoldUp::Victims) && group.outlooks[index].is_open == Some(true);
        let mut prospects: Vec<_> =
            on_nodes.iter().map(|slot| (*slot, Prospect::new(&self.sites[index].room, *slot))).collect();
        let is_any_news = !(in_pools.is_empty() && relieved.is_empty());
        let concerned = self.line.groups.iter().filter_map(|(id, group)| {
            let leads = prospects.iter_mut().filter_map(|(slot, prospect)| group.may_fit(prospect).then_some(*slot));
            let mut leads = leads.take(MAX_LEADS + 1).peekable();
            ((is_any_news || leads.peek().is_some()) && listens(group)).then(|| (id, leads.collect()))
        });
        for (id, leads) in concerned.collect::<Vec<(_, SmallVec<[_; 2]>)>>() {
            let group = &self.line.groups[id];
            let is_relieved = !relieved.is_empty() && relieved.contains(group.smallest.namespace());
            let fits_pool = |probe: Probe| in_pools.iter().any(|slot| probe.capacity(*slot) > 0);
            let has_pool = !in_pools.is_empty() && self.probes(group, index, Tier::Pools).any(fits_pool);
            if has_pool || is_relieved || !leads.is_empty() {
                self.give_leads(id, index, leads.into_iter());
                if has_pool {
                    self.line.groups[id].raise_pools(index);
                }
                if has_pool || is_relieved {
                    self.line.retry(id, &mut self.accounts);
                }
            }
        }
        self.sites[index].prospects.extend(prospects);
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
            if group.owner.is_none() && !group.may_fit(self.sites[index].prospect(slot)) {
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
