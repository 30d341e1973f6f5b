//! From what has changed to the groups that are worth trying.

use std::collections::BTreeSet;

use super::{
    Scheduler,
    line::{Group, GroupId, HoldUp, Outlook, unset},
};
use crate::{
    observe::{Name, Uid},
    placement::{
        Need, Totals,
        site::{Probe, Resident, Slot, Tier},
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
            let account = &self.accounts[id];
            if account.limit().is_some() || account.guarantee().is_some() {
                let groups = account.groups.iter().copied().filter(|id| self.heeds_account(&self.line.groups[*id]));
                let (groups, narrowed): (Vec<_>, _) = (groups.collect(), account.narrowed.clone());
                groups.into_iter().for_each(|id| self.line.retry(id, &mut self.accounts));
                narrowed.iter().for_each(|job| self.refit_later(job));
            }
        }
    }

    pub(super) fn measure_fleet(&mut self) {
        let mut fleet = Totals::default();
        let grids = self.sites.iter().flat_map(|site| [Tier::Nodes, Tier::Pools].map(|tier| site.room.grid(tier)));
        grids.flat_map(|grid| grid.columns()).for_each(|column| fleet.add_one(&column.name, column.total_size));
        self.accounts.set_fleet(fleet);
    }

    fn heeds_account(&self, group: &Group) -> bool {
        group.hold_up.is_some_and(|hold_up| hold_up != HoldUp::Room)
            || (!group.is_reclaiming && self.is_entitled(group))
    }

    fn settle_site(&mut self, index: usize) {
        let site = &mut self.sites[index];
        let [on_nodes, in_pools] = site.room.settle();
        if std::mem::take(&mut site.room.has_grown) {
            site.hopeless.clear();
        }
        let mut relieved = std::mem::take(&mut site.room.ledger.relieved);
        relieved.retain(|namespace| site.policies.quotas(namespace).next().is_some());
        let is_freed = !(on_nodes.is_empty() && in_pools.is_empty() && relieved.is_empty());

        let busy = (site.is_guarded(), site.room.leaving > 0);
        let has_news = std::mem::replace(&mut site.was_busy, busy) != busy || is_freed;
        let jobs = |ids: &BTreeSet<_>| ids.iter().map(|id| site.room.tenants[*id].job.clone()).collect::<Vec<_>>();
        let (guarded, unseated) = (jobs(&site.room.guarded), jobs(&site.room.unseated));
        let narrowed: Vec<_> = site.narrowed.iter().filter(|_| has_news).cloned().collect();
        unseated.iter().filter(|_| busy.0).chain(&narrowed).for_each(|job| self.refit_later(job));
        if !is_freed {
            return;
        }
        self.retry_jobs(guarded);
        for id in self.line.ids() {
            let group = &self.line.groups[id];
            if group.outlooks[index].is_open != Some(true) {
                continue;
            }
            if relieved.contains(group.smallest.namespace()) {
                self.line.retry(id, &mut self.accounts);
            }
            self.note_freed(id, index, &on_nodes, &in_pools);
        }
    }

    fn retry_jobs(&mut self, jobs: Vec<Uid>) {
        for id in jobs.iter().filter_map(|job| self.line.group_of(job)).collect::<Vec<_>>() {
            self.line.retry(id, &mut self.accounts);
        }
    }

    fn note_freed(&mut self, id: GroupId, index: usize, on_nodes: &BTreeSet<Slot>, in_pools: &BTreeSet<Slot>) {
        let group = &self.line.groups[id];
        let fits_pool = |probe: Probe| in_pools.iter().any(|slot| probe.capacity(*slot) > 0);
        let has_pool = !in_pools.is_empty() && self.probe(group, index, Tier::Pools).is_some_and(fits_pool);
        let leads = self.probe(group, index, Tier::Nodes).map(|probe| {
            let leads = on_nodes.iter().filter(|slot| self.gains(group, index, &probe, **slot).1 > 0);
            leads.map(|slot| (index, *slot)).take(MAX_LEADS + 1).collect::<Vec<_>>()
        });
        let (leads, group) = (leads.unwrap_or_default(), &mut self.line.groups[id]);
        if has_pool || leads.len() > MAX_LEADS {
            group.outlooks[index] = Outlook::UNKNOWN;
            self.line.retry(id, &mut self.accounts);
        } else if !leads.is_empty() {
            group.leads.extend(leads);
            self.line.wake(id, &mut self.accounts);
        }
    }

    /// Adds to a group's bounds what its leads are still worth. Most often an earlier group has taken the room.
    pub(super) fn follow_leads(&mut self, id: GroupId) {
        for (index, slot) in std::mem::take(&mut self.line.groups[id].leads) {
            let group = &self.line.groups[id];
            let gains = self.probe(group, index, Tier::Nodes).map(|probe| self.gains(group, index, &probe, slot));
            let (group, (free, preempted)) = (&mut self.line.groups[id], gains.unwrap_or_default());
            let outlook = &mut group.outlooks[index];
            if outlook.is_open != Some(false) {
                outlook.on_nodes = outlook.on_nodes.saturating_add(free);
                outlook.by_preempting = outlook.by_preempting.saturating_add(preempted);
                group.is_unsure |= preempted > 0;
            }
        }
    }

    /// How many of the group's pods a node takes as it is, and without those whom the group may displace.
    fn gains(&self, group: &Group, index: usize, probe: &Probe, slot: Slot) -> (u32, u32) {
        let (room, right, free) =
            (&self.sites[index].room, self.right_of(group, group.is_reclaiming), probe.capacity(slot));
        if !right.reaches(room.lowest_priority()) {
            return (free, free);
        }
        let is_gone = |resident: &Resident| {
            resident.tenant.and_then(|id| room.tenants[id].promise.as_ref()).is_some_and(|other| right.covers(other))
        };
        (free, probe.capacity_without(slot, Some(&is_gone)))
    }

    pub(super) fn probe(&self, group: &Group, index: usize, tier: Tier) -> Option<Probe<'_>> {
        let site = &self.sites[index];
        Some(site.probe(tier, site.policies.admit(&group.smallest).ok()?, group.owner.as_ref()))
    }
}
