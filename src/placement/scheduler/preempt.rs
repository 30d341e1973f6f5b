//! Finds the worker on which a Job fits at the lowest cost to others.

use std::cmp::Reverse;

use super::{
    claims::{Claim, MAX_STRIKES},
    holdings::Held,
    offers::Search,
    rights::{Right, amount},
    victims::{Clearing, Cost, fewest},
};
use crate::{
    observe::Uid,
    placement::{
        ResourceName, Site, Template, Totals,
        site::{Layout, Resident, Shortfall, TenantId, Tier, total},
    },
};

/// The search ends once it has a plan, and has looked at so many Jobs.
const COMPARED_JOBS: usize = 500;
/// What looking at a worker costs, as a number of Jobs.
pub const JOBS_PER_WORKER: usize = 100;
const COMPARED_MATES: usize = 128;

pub struct Plan {
    pub site: usize,
    pub seats: Layout,
    pub pods: u32,
    /// Placed Jobs that have to go, and waiting ones that lose their reservation.
    pub victims: Vec<Uid>,
    pub cost: Cost,
}

/// A Job of the same Queue whose share of the limit can be had.
#[derive(Clone, Copy)]
pub struct Mate<'a> {
    pub job: &'a Uid,
    template: &'a Template,
    pods: u32,
    cost: Cost,
}

impl<'a> Search<'a> {
    /// A plan for at least `enough` pods. A guarantee gives the right only to the pods that it covers.
    pub fn plan(&mut self, enough: u32) -> Option<Plan> {
        let (scheduler, group) = (self.scheduler, self.group);
        self.outlooks.iter().any(|outlook| outlook.by_any_means() >= enough).then_some(())?;
        let most = self.allowance_without(self.mates()).0;
        let entitled =
            if group.is_reclaiming { scheduler.entitled(group.account, &group.smallest, self.claim) } else { 0 };
        let by_priority = (entitled < most).then(|| self.best_plan(scheduler.right_of(group, false), enough, most));
        let by_priority = by_priority.flatten();
        let enough = by_priority.as_ref().map_or(enough, |plan| plan.pods + 1);
        self.best_plan(scheduler.right_of(group, true), enough, most.min(entitled)).or(by_priority)
    }

    /// Whether the Job will fit once the Jobs that are leaving have left.
    pub fn is_claim_sound(&self) -> bool {
        let (scheduler, group) = (self.scheduler, self.group);
        let is_sound = || {
            let claim = self.claim?;
            let index = scheduler
                .position(claim.worker.as_ref()?)
                .ok()
                .filter(|at| self.outlooks[*at].is_open == Some(true))?;
            let (site, account) = (&scheduler.sites[index], &scheduler.accounts[group.account]);
            let is_gone = |each: &Resident| {
                each.tenant.map(|id| &site.room.tenants[id]).is_some_and(|tenant| {
                    // Pods of an earlier attempt were departing until the Job got its claim here.
                    tenant.is_departing() || Some(&tenant.job) == group.owner.as_ref()
                })
            };
            (account.allows(group.smallest.request(), |name| self.staying(name)) >= claim.pods).then_some(())?;
            if group.has_companions() {
                return Some(self.packing(index)?.met_claim(Some(&is_gone)).is_some());
            }
            let [on_nodes, in_pools] = &site.room.tenant(group.owner.as_ref()?)?.sets().first()?.claim;
            let (probe, pools) =
                (scheduler.probe(group, index, Tier::Nodes)?, scheduler.probe(group, index, Tier::Pools)?);
            Some(
                on_nodes.iter().all(|&(slot, pods)| probe.capacity_without(slot, Some(&is_gone)) >= pods)
                    && in_pools.iter().all(|&(slot, pods)| pools.capacity(slot) >= pods)
                    && site
                        .quota(&probe.shape, group.owner.as_ref(), group.priority)
                        .is_none_or(|(pods, _)| pods >= claim.pods),
            )
        };
        is_sound().unwrap_or(false)
    }

    fn best_plan(&mut self, right: Right<'a>, enough: u32, most: u32) -> Option<Plan> {
        (most >= enough).then_some(())?;
        let (mut best, budget) = (None::<Plan>, self.searched_jobs + COMPARED_JOBS);
        let score = |plan: &Plan| (Reverse(plan.pods), plan.cost);
        for index in self.hunting_grounds(right, enough) {
            let enough = best.as_ref().map_or(enough, |plan| plan.pods);
            let plan = self.plan_on(index, right, enough, most);
            best = best.into_iter().chain(plan).min_by_key(score);
            if self.searched_jobs >= budget && best.as_ref().is_some_and(|plan| plan.pods == most) {
                break;
            }
        }
        best.map(|plan| self.spare_victims(plan, right))
    }

    /// Room may be coming free on a worker where the Job outranks nobody, and that was therefore not searched.
    fn spare_victims(&mut self, plan: Plan, right: Right<'a>) -> Plan {
        let is_vacating = |site: &Site| !site.room.departing.is_empty() && !right.reaches(site.room.lowest_priority());
        for (index, site) in self.scheduler.sites.iter().enumerate().filter(|(_, site)| is_vacating(site)) {
            if self.outlooks[index].is_open == Some(true) && self.favour(site).0 < MAX_STRIKES {
                self.outlooks[index].by_preempting = u32::MAX;
                let other = self.plan_on(index, right, plan.pods, plan.pods);
                if let Some(other) = other.filter(|other| other.cost < plan.cost) {
                    return other;
                }
            }
        }
        plan
    }

    /// The workers that are worth a search, the most promising first.
    fn hunting_grounds(&mut self, right: Right, enough: u32) -> Vec<usize> {
        let is_at_limit = self.allowance(&self.group.smallest) < self.wanted;
        let mut grounds = Vec::new();
        for (index, site) in self.scheduler.sites.iter().enumerate() {
            if self.outlooks[index].by_any_means() < enough {
                continue;
            }
            if is_at_limit || right.reaches(site.room.lowest_priority()) {
                // After a restart, the victims of an earlier plan are found before new ones are made.
                grounds.push((site.room.departing.is_empty(), self.favour(site), site.room.lowest_priority(), index));
            } else if right.is_reclaiming == self.group.is_reclaiming {
                self.outlooks[index].by_preempting = self.outlooks[index].on_nodes;
            }
        }
        grounds.retain(|(_, (strikes, _), ..)| *strikes < MAX_STRIKES);
        grounds.sort_unstable();
        grounds.into_iter().map(|(.., index)| index).collect()
    }

    fn plan_on(&mut self, index: usize, right: Right<'a>, enough: u32, most: u32) -> Option<Plan> {
        let (site, group) = (&self.scheduler.sites[index], self.group);
        if group.has_companions() {
            return self.plan_for_sets(index, right).filter(|plan| plan.pods >= enough);
        }
        let probe = self.scheduler.probe(group, index, Tier::Nodes)?;
        let most =
            site.quota(&probe.shape, group.owner.as_ref(), group.priority).map_or(most, |(pods, _)| most.min(pods));
        (most >= enough && self.outlooks[index].by_any_means() >= enough).then_some(())?;
        // What pools can add costs no Job its place.
        let pools = site.has_pools().then(|| self.scheduler.probe(group, index, Tier::Pools)).flatten();
        let in_pools = pools.map(|pools| pools.pack(most)).unwrap_or_default();
        let pooled = total(&in_pools);
        let (enough, most) = (enough.saturating_sub(pooled), most - pooled);
        let lasting = probe.count_lasting(enough);
        if lasting < enough {
            self.outlooks[index].by_preempting = lasting;
            return None;
        }
        let hopeful = site.room.hopeful_nodes(&probe, right.level());
        let mut clearing = Clearing::new(&site.room, probe, right, self.outlooks[index].on_nodes, self.now);
        let (possible, seen) = clearing.survey(&hopeful, most);
        self.searched_jobs += seen.max(JOBS_PER_WORKER);
        if possible < most && right.is_reclaiming == group.is_reclaiming {
            self.outlooks[index].by_preempting = possible;
        }
        (possible >= enough).then_some(())?;

        // Jobs that must go for the limit's sake may well leave all the room that is needed.
        let for_limit = self.mates_to_displace(possible.min(most) + pooled, &[])?;
        self.searched_jobs += self.mates.get().map_or(0, Vec::len);
        let cleared = clearing.clear(possible.min(most), for_limit.iter().filter_map(|mate| site.room.id(mate.job)));
        (cleared >= enough).then_some(())?;
        self.complete_plan(index, [[clearing.seats(cleared), in_pools]].into(), cleared + pooled, clearing.victims())
    }

    /// Adds the Jobs that have to go for the limit's sake to those on the worker.
    pub(super) fn complete_plan(
        &self,
        site: usize,
        seats: Layout,
        pods: u32,
        victims: impl Iterator<Item = (TenantId, Cost)>,
    ) -> Option<Plan> {
        let tenants = &self.scheduler.sites[site].room.tenants;
        let mut victims: Vec<_> = victims.map(|(id, cost)| (&tenants[id].job, cost)).collect();
        let for_limit = self.mates_to_displace(pods, &victims)?;
        victims.extend(for_limit.iter().map(|mate| (mate.job, mate.cost)));
        Some(Plan {
            site,
            seats,
            pods,
            cost: victims.iter().map(|(_, cost)| *cost).sum(),
            victims: victims.into_iter().map(|(job, _)| job.clone()).collect(),
        })
    }

    /// The Queue's Jobs of lower priority, as far as the Job may displace them, from about the cheapest.
    fn mates(&self) -> impl Iterator<Item = Mate<'a>> + use<'a> {
        let (scheduler, group, now) = (self.scheduler, self.group, self.now);
        let (account, own) = (&scheduler.accounts[group.account], self.claim.map_or(u64::MAX, |claim| claim.number));
        let held = account.movable.iter().filter_map(|(_, job)| Some((job, &**scheduler.holdings.get(job)?)));
        let may_displace = |held: &Held| group.need.terms.may_preempt && held.holding.terms.priority < group.priority;
        let placed =
            held.take_while(move |(_, held)| may_displace(held)).map(move |(job, Held { holding, template, .. })| {
                let cost = Cost::of_work(
                    holding.terms.priority,
                    template,
                    holding.charged(),
                    now.duration_since(holding.since),
                );
                Mate { job, template, pods: holding.charged(), cost }
            });
        let reserving = account.reservations(own).filter(|(_, claim)| claim.priority < group.priority);
        reserving
            .map(|(job, Claim { template, pods, .. })| Mate { job, template, pods: *pods, cost: Cost::NONE })
            .chain(placed)
    }

    /// Enough of them to choose from, the cheapest first.
    fn cheapest_mates(&self) -> Vec<Mate<'a>> {
        let mut mates: Vec<_> = self.mates().take(self.allowance_without(self.mates()).1 + COMPARED_MATES).collect();
        mates.sort_by_key(|mate| mate.cost);
        mates
    }

    /// What counts against the limit once the Queue's Jobs that are leaving have left.
    fn staying(&self, resource: &ResourceName) -> i128 {
        let account = &self.scheduler.accounts[self.group.account];
        let leaving = if self.group.need.terms.may_preempt { account.leaving.get(resource) } else { 0 };
        self.scheduler.committed(account, resource, self.claim) - leaving
    }

    /// How many of the wanted pods the limit allows if these go, and how many of them that takes.
    fn allowance_without(&self, mut mates: impl Iterator<Item = Mate<'a>>) -> (u32, usize) {
        let (account, request) = (&self.scheduler.accounts[self.group.account], self.group.smallest.request());
        let (mut committed, mut taken) = (Totals::default(), 0);
        for name in account.limit().into_iter().flat_map(|limit| limit.names()) {
            committed.add_one(name, self.staying(name));
        }
        loop {
            let pods = account.allows(request, |name| committed.get(name)).min(self.wanted);
            let Some(mate) = (pods < self.wanted).then(|| mates.next()).flatten() else { return (pods, taken) };
            committed.add(mate.template.request(), -i64::from(mate.pods));
            taken += 1;
        }
    }

    /// Who else has to go, beside those who are `gone`, for the limit to allow so many pods.
    pub(super) fn mates_to_displace(&self, pods: u32, gone: &[(&Uid, Cost)]) -> Option<Vec<Mate<'a>>> {
        let (account, template) = (&self.scheduler.accounts[self.group.account], &self.group.smallest);
        let Some(limit) = account.limit().filter(|_| self.allowance(template) < pods) else { return Some(Vec::new()) };
        let names = || limit.names().filter(|name| template.request().get(*name) > 0);
        let share = |mate: &Mate| names().map(|name| amount(mate.template, mate.pods, name)).collect::<Shortfall>();
        let (gone, staying): (Vec<&Mate>, Vec<_>) = self
            .mates
            .get_or_init(|| self.cheapest_mates())
            .iter()
            .partition(|mate| gone.iter().any(|(job, _)| *job == mate.job));
        let lack = |name: &ResourceName| {
            let freed: i128 = gone.iter().map(|mate| amount(mate.template, mate.pods, name)).sum();
            let asked = self.staying(name) + amount(template, pods, name);
            asked - freed - i128::from(limit.get(name).unwrap_or(0))
        };

        fewest(names().map(lack).collect(), staying.iter().map(|mate| (**mate, share(mate))).collect(), |_, _| true)
    }
}
