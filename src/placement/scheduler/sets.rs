//! The search on one worker for a workload with several pod sets: for free room, and for victims.

use std::cmp::Reverse;

use super::{
    offers::Search,
    preempt::{JOBS_PER_WORKER, Plan},
    rights::Right,
    victims::{Clearing, Cost},
};
use crate::placement::site::{Layout, Packing, Resident, Room, Seats, Step, TenantId, Tier, Tightness, total};

/// Each try to spare a victim packs all sets anew, so only the dearest get one.
const MAX_REPRIEVES: usize = 16;

type Victims = Vec<(TenantId, Cost)>;

impl<'a> Search<'a> {
    /// `None` if the worker's quotas refuse the sets.
    pub(super) fn packing(&self, index: usize) -> Option<Packing<'a>> {
        let (site, group) = (&self.scheduler.sites[index], self.group);
        let packing = site.packing(&group.need, group.owner.as_ref());
        let quota = site.quota_for_sets(&packing.sets, group.owner.as_ref(), group.priority);
        quota.is_none_or(|(times, _)| times > 0).then_some(packing)
    }

    /// If all sets fit, how well the best node fits a pod of the one that leads.
    pub(super) fn fit_sets(&mut self, index: usize, reach: Tier) -> Option<Tightness> {
        let (packing, outlook) = (self.packing(index)?, &mut self.outlooks[index]);
        if packing.fit(reach).is_some() {
            return Some(packing.probe(0, reach).tightest());
        }
        match reach {
            Tier::Nodes => outlook.on_nodes = 0,
            Tier::Pools => outlook.in_pools = 0,
        }
        None
    }

    pub(super) fn plan_for_sets(&mut self, index: usize, right: Right<'a>) -> Option<Plan> {
        (self.outlooks[index].by_any_means() > 0).then_some(())?;
        let packing = self.packing(index)?;
        self.searched_jobs += JOBS_PER_WORKER * packing.sets.len();
        if packing.pack(Tier::Pools, Some(&|resident| right.clears(packing.room, resident))).is_none() {
            if right.is_reclaiming == self.group.is_reclaiming {
                self.outlooks[index].by_preempting = 0;
            }
            return None;
        }
        let for_limit = self.mates_to_displace(1, &[])?;
        let anyway: Victims =
            for_limit.iter().filter_map(|mate| Some((packing.room.id(mate.job)?, Cost::NONE))).collect();
        let (layout, mut victims) =
            packing.arrange(anyway.clone(), |victims, step| self.clear_for_set(packing.room, right, victims, step))?;
        let layout = reprieve(&packing, right, &mut victims, &anyway).unwrap_or(layout);
        self.complete_plan(index, layout, 1, victims.into_iter())
    }

    /// Adds to the victims of the earlier sets. What pools can add costs no Job its place.
    fn clear_for_set(&self, room: &Room, right: Right, victims: &mut Victims, step: Step) -> [Seats; 2] {
        let [nodes, pools] = step.probes;
        let in_pools = pools.pack(step.pods);
        let pods = step.pods - total(&in_pools);
        let hopeful = room.hopeful_nodes(&nodes, right.level());
        let mut clearing = Clearing::new(room, nodes, right, u32::MAX, self.now);
        clearing.survey(&hopeful, pods);
        let cleared = clearing.clear(pods, victims.iter().map(|(id, _)| *id));
        *victims = clearing.victims().collect();
        [clearing.seats(cleared), in_pools]
    }
}

/// A later set's victims may leave room for an earlier set too. Returns the new seats if any victim is spared.
fn reprieve(packing: &Packing, right: Right, victims: &mut Victims, anyway: &Victims) -> Option<Layout> {
    let is_among = |victims: &Victims, id| victims.iter().any(|(victim, _)| *victim == id);
    let mut dearest: Victims = victims.iter().filter(|(id, _)| !is_among(anyway, *id)).copied().collect();
    dearest.sort_by_key(|(_, cost)| Reverse(*cost));
    let mut layout = None;
    for (spared, _) in dearest.into_iter().take(MAX_REPRIEVES) {
        let is_gone =
            |id| (id != spared && is_among(victims, id)) || (right.may_preempt && packing.room.departing.contains(&id));
        if let Some(seats) = packing.pack(Tier::Pools, Some(&|each: &Resident| each.tenant.is_some_and(is_gone))) {
            victims.retain(|(id, _)| *id != spared);
            layout = Some(seats);
        }
    }
    layout
}
