//! Finds the worker on which a Job fits at the lowest cost to others.

use std::cmp::Reverse;

use super::{
    Tenure,
    claims::{Claim, MAX_STRIKES},
    offers::Search,
    rights::{Right, amount},
    victims::{Clearing, Cost, fewest},
};
use crate::{
    observe::{Name, Uid},
    placement::{
        Site, Template, Totals,
        site::{Resident, Role, Seats, Shortfall, Tier},
    },
};

/// The search ends once it has a plan, and has looked at so many Jobs.
const COMPARED_JOBS: usize = 1000;
/// What looking at a worker costs, as a number of Jobs.
const JOBS_PER_WORKER: usize = 100;
const COMPARED_MATES: usize = 64;

pub struct Plan {
    pub site: usize,
    pub seats: Seats,
    pub pods: u32,
    /// Placed Jobs that have to go, and waiting ones that lose their reservation.
    pub victims: Vec<Uid>,
    cost: Cost,
}

/// A Job of the same Queue whose share of the limit can be had.
#[derive(Clone, Copy)]
pub struct Mate<'a> {
    job: &'a Uid,
    template: &'a Template,
    pods: u32,
    cost: Cost,
    is_leaving: bool,
}

impl<'a> Search<'a> {
    /// A plan for at least `enough` pods. A guarantee gives the right only to the pods that it covers.
    pub fn plan(&mut self, enough: u32) -> Option<Plan> {
        let (scheduler, group) = (self.scheduler, self.group);
        self.outlooks.iter().any(|outlook| outlook.by_preempting >= enough).then_some(())?;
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
            let (site, probe) = (&scheduler.sites[index], scheduler.probe(group, index, Tier::Nodes)?);
            let promise = |resident: &Resident| site.room.tenants[resident.tenant?].promise.as_ref();
            // A Job that was deleted has no promise, and its pods are stopping too.
            let is_gone =
                |each: &Resident| each.tenant.is_some() && promise(each).is_none_or(|p| p.role == Role::Leaving);
            let seats = &site.room.tenant(group.owner.as_ref()?)?.promise.as_ref()?.claim;
            let account = &scheduler.accounts[group.account];
            let staying = |name: &Name| scheduler.committed(account, name, self.claim) - account.leaving.get(name);
            Some(
                seats.iter().all(|&(slot, pods)| probe.capacity_without(slot, Some(&is_gone)) >= pods)
                    && account.allows(group.smallest.request(), staying) >= claim.pods
                    && site.quota(&probe.shape, group.owner.as_ref()).is_none_or(|(pods, _)| pods >= claim.pods),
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
        best
    }

    /// The workers that are worth a search, the most promising first.
    fn hunting_grounds(&mut self, right: Right, enough: u32) -> Vec<usize> {
        let is_at_limit = self.allowance(&self.group.smallest) < self.wanted;
        let mut grounds = Vec::new();
        for (index, site) in self.scheduler.sites.iter().enumerate() {
            if self.outlooks[index].by_preempting < enough {
                continue;
            }
            if is_at_limit || right.reaches(site.room.lowest_priority()) {
                // After a restart, the victims of an earlier plan are found before new ones are made.
                grounds.push((site.room.leaving == 0, self.favour(site), site.room.lowest_priority(), index));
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
        let probe = self.scheduler.probe(group, index, Tier::Nodes)?;
        let most = site.quota(&probe.shape, group.owner.as_ref()).map_or(most, |(pods, _)| most.min(pods));
        (most >= enough && self.outlooks[index].by_preempting >= enough).then_some(())?;
        let lasting = probe.count_lasting(enough);
        if lasting < enough {
            self.outlooks[index].by_preempting = lasting;
            return None;
        }
        let mut clearing = Clearing::new(&site.room, probe, right, self.now);
        let (possible, seen) = clearing.survey(most);
        self.searched_jobs += seen.max(JOBS_PER_WORKER);
        if possible < most && right.is_reclaiming == group.is_reclaiming {
            self.outlooks[index].by_preempting = possible;
        }
        (possible >= enough).then_some(())?;

        // Jobs that must go for the limit's sake may well leave all the room that is needed.
        let for_limit = self.mates_to_displace(possible.min(most), &[])?;
        let pods = clearing.clear(possible.min(most), for_limit.iter().filter_map(|mate| site.room.id(mate.job)));
        (pods >= enough).then_some(())?;
        self.complete(index, site, &clearing, pods)
    }

    fn complete(&self, index: usize, site: &'a Site, clearing: &Clearing, pods: u32) -> Option<Plan> {
        let for_room: Vec<_> = clearing.victims().map(|(id, cost)| (&site.room.tenants[id].job, cost)).collect();
        let gone: Vec<_> = for_room.iter().map(|(job, _)| *job).collect();
        let for_limit = self.mates_to_displace(pods, &gone)?;
        let all = || for_room.iter().copied().chain(for_limit.iter().map(|mate| (mate.job, mate.cost)));
        let (victims, cost) = (all().map(|(job, _)| job.clone()).collect(), all().map(|(_, cost)| cost).sum());
        Some(Plan { site: index, seats: clearing.seats(pods), pods, victims, cost })
    }

    /// The Queue's Jobs of lower priority, as far as the Job may displace them.
    fn mates(&self) -> impl Iterator<Item = Mate<'a>> + use<'a> {
        let (scheduler, group, now) = (self.scheduler, self.group, self.now);
        let (account, own) = (&scheduler.accounts[group.account], self.claim.map_or(u64::MAX, |claim| claim.number));
        let lower = account.placed.iter().take_while(move |(priority, _)| *priority < group.priority);
        let placed = lower.filter(|_| group.need.terms.may_preempt).filter_map(move |(priority, job)| {
            let held = scheduler.holdings.get(job).filter(|held| held.holding.tenure != Tenure::Fixed)?;
            let (template, pods, holding) = (&*held.template, held.holding.charged(), &held.holding);
            let cost = Cost::of_work(*priority, template, pods, now.duration_since(holding.since));
            Some(Mate { job, template, pods, cost, is_leaving: holding.tenure == Tenure::Leaving })
        });
        let claims = account.claims.range(..own).map(|(_, claim)| claim);
        let reserving = claims.filter(|(_, claim)| !claim.is_preempting && claim.priority < group.priority);
        let reserving = reserving.map(|(job, Claim { template, pods, .. })| Mate {
            job,
            template,
            pods: *pods,
            cost: Cost::NONE,
            is_leaving: false,
        });
        placed.chain(reserving)
    }

    /// All who are leaving, and of the others enough to choose from, the cheapest first.
    fn cheapest_mates(&self) -> Vec<Mate<'a>> {
        let mut mates: Vec<_> = self.mates().collect();
        mates.sort_by_key(|mate| (!mate.is_leaving, mate.cost));
        let needed = self.allowance_without(mates.iter().copied()).1;
        mates.truncate(needed.max(mates.partition_point(|mate| mate.is_leaving)) + COMPARED_MATES);
        mates
    }

    /// How many of the wanted pods the limit allows if these go, and how many of them that takes.
    fn allowance_without(&self, mut mates: impl Iterator<Item = Mate<'a>>) -> (u32, usize) {
        let (account, request) = (&self.scheduler.accounts[self.group.account], self.group.smallest.request());
        let (mut committed, mut taken) = (Totals::default(), 0);
        for name in account.limit().into_iter().flat_map(|limit| limit.names()) {
            committed.add_one(name, self.scheduler.committed(account, name, self.claim));
        }
        loop {
            let pods = account.allows(request, |name| committed.get(name)).min(self.wanted);
            let Some(mate) = (pods < self.wanted).then(|| mates.next()).flatten() else { return (pods, taken) };
            committed.add(mate.template.request(), -i64::from(mate.pods));
            taken += 1;
        }
    }

    /// Who else has to go, beside those who are `gone` or leaving, for the limit to allow so many pods.
    fn mates_to_displace(&self, pods: u32, gone: &[&Uid]) -> Option<Vec<Mate<'a>>> {
        let (account, template) = (&self.scheduler.accounts[self.group.account], &self.group.smallest);
        let Some(limit) = account.limit().filter(|_| self.allowance(template) < pods) else { return Some(Vec::new()) };
        let names = || limit.names().filter(|name| template.request().get(name) > 0);
        let share = |mate: &Mate| names().map(|name| amount(mate.template, mate.pods, name)).collect::<Shortfall>();
        let (gone, staying): (Vec<&Mate>, Vec<_>) = self
            .mates
            .get_or_init(|| self.cheapest_mates())
            .iter()
            .partition(|mate| mate.is_leaving || gone.contains(&mate.job));
        let lack = |name: &Name| {
            let freed: i128 = gone.iter().map(|mate| amount(mate.template, mate.pods, name)).sum();
            let asked = self.scheduler.committed(account, name, self.claim) + amount(template, pods, name);
            asked - freed - i128::from(limit.get(name).unwrap_or(0))
        };

        fewest(names().map(lack).collect(), staying.iter().map(|mate| (**mate, share(mate))).collect(), |_, _| true)
    }
}
