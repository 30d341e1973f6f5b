//! Finds the worker on which a Job fits at the lowest cost to others.

use std::cmp::Reverse;

use super::{
    Tenure,
    claims::MAX_STRIKES,
    offers::Search,
    rights::{Right, amount},
    victims::{Clearing, Cost, fewest},
};
use crate::{
    observe::{Name, Uid},
    placement::{
        Site, Template,
        site::{Resident, Role, Seats, Shortfall, Tier},
    },
};

/// The search ends once it has a plan, and has compared so many nodes on which preemption would help.
const COMPARED_NODES: usize = 256;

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
struct Mate<'a> {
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
        let most = self.wanted.min(self.allowance_without_mates());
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
        let (mut best, mut compared) = (None::<Plan>, 0);
        let score = |plan: &Plan| (Reverse(plan.pods), plan.cost);
        for index in self.hunting_grounds(right, enough) {
            let enough = best.as_ref().map_or(enough, |plan| plan.pods);
            let plan = self.plan_on(index, right, enough, most, &mut compared);
            best = best.into_iter().chain(plan).min_by_key(score);
            if compared >= COMPARED_NODES && best.as_ref().is_some_and(|plan| plan.pods == most) {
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

    fn plan_on(
        &mut self,
        index: usize,
        right: Right<'a>,
        enough: u32,
        most: u32,
        compared: &mut usize,
    ) -> Option<Plan> {
        let (site, group) = (&self.scheduler.sites[index], self.group);
        let probe = self.scheduler.probe(group, index, Tier::Nodes)?;
        let most = site.quota(&probe.shape, group.owner.as_ref()).map_or(most, |(pods, _)| most.min(pods));
        (most >= enough && self.outlooks[index].by_preempting >= enough).then_some(())?;
        let mut clearing = Clearing::new(&site.room, probe, right, group.owner.as_ref(), self.now);
        let possible = clearing.survey(most);
        self.searched_nodes = self.searched_nodes.saturating_add(clearing.surveyed());
        if possible < most && right.is_reclaiming == group.is_reclaiming {
            self.outlooks[index].by_preempting = possible;
        }
        (possible >= enough).then_some(())?;
        *compared += clearing.nodes().max(COMPARED_NODES / 32);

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
        let reserving = account.claims.range(..own).filter_map(move |(_, job)| {
            let claim =
                scheduler.claims.get(job).filter(|claim| !claim.is_preempting && claim.priority < group.priority)?;
            Some(Mate { job, template: &claim.template, pods: claim.pods, cost: Cost::NONE, is_leaving: false })
        });
        reserving.chain(placed)
    }

    /// How many pods the limit allows if all those go.
    fn allowance_without_mates(&self) -> u32 {
        let (account, request) = (&self.scheduler.accounts[self.group.account], self.group.smallest.request());
        let (mut freed, mut mates) = (crate::placement::Totals::default(), self.mates());
        loop {
            let pods =
                account.allows(request, |name| self.scheduler.committed(account, name, self.claim) - freed.get(name));
            match mates.next().filter(|_| pods < self.wanted) {
                Some(mate) => freed.add(mate.template.request(), mate.pods.into()),
                None => return pods,
            }
        }
    }

    /// Who else has to go, beside those who are `gone` or leaving, for the limit to allow so many pods.
    fn mates_to_displace(&self, pods: u32, gone: &[&Uid]) -> Option<Vec<Mate<'a>>> {
        let (account, template) = (&self.scheduler.accounts[self.group.account], &self.group.smallest);
        let Some(limit) = account.limit().filter(|_| self.allowance(template) < pods) else { return Some(Vec::new()) };
        let names = || limit.names().filter(|name| template.request().get(name) > 0);
        let share = |mate: &Mate| names().map(|name| amount(mate.template, mate.pods, name)).collect::<Shortfall>();
        let (gone, mut staying): (Vec<_>, Vec<_>) =
            self.mates().partition(|mate| mate.is_leaving || gone.contains(&mate.job));
        let lack = |name: &Name| {
            let freed: i128 = gone.iter().map(|mate| amount(mate.template, mate.pods, name)).sum();
            let asked = self.scheduler.committed(account, name, self.claim) + amount(template, pods, name);
            asked - freed - i128::from(limit.get(name).unwrap_or(0))
        };
        staying.sort_by_key(|mate| mate.cost);
        fewest(names().map(lack).collect(), staying.iter().map(|mate| (*mate, share(mate))).collect(), |_, _| true)
    }
}
