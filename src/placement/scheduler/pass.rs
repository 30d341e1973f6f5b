//! Goes down the line, and acts on the best choice for each Job.

use std::time::Duration;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    Bars, Grant, Holding, Scheduler, Tenure, Verdict,
    account::Entry,
    holdings::is_strict,
    line::{Group, GroupId, HoldUp, Outlook},
    offers::{Offer, Search},
    preempt::Plan,
};
use crate::placement::{
    Need, Site, Template,
    site::{FREE, Tier},
};

/// About twenty times what the search for victims takes for one Job.
const PAUSE_PER_SEARCHED_JOB: Duration = Duration::from_micros(3);

/// Further tries are left to the next review, so that no line can keep the hub from its other work.
const MAX_TRIES: usize = 250_000;

enum Choice {
    Place(Offer),
    Preempt(Plan),
    Wait(HoldUp),
    /// What it preempted for will not come, and its bounds are out of date.
    StartOver,
}

impl Scheduler {
    /// Decides all that can be decided now. While it `is_patient`, as when a worker is about to connect, it
    /// preempts nobody.
    pub fn run(&mut self, now: Timestamp, is_patient: bool, bars: Bars) -> Vec<Verdict> {
        for _ in 0..MAX_TRIES {
            match self.next() {
                Some(Entry::Group(id)) => self.try_group(id, now, is_patient, bars),
                Some(Entry::Placed(job)) => self.refit(&job),
                None => break,
            }
        }
        std::mem::take(&mut self.verdicts)
    }

    fn next(&mut self) -> Option<Entry> {
        self.settle();
        for id in self.accounts.take_unranked() {
            self.lull_latecomers(id);
            let rank = self.accounts.first_awake(id).and_then(|(_, entry)| match entry {
                Entry::Group(group) => Some(self.rank_of(&self.line.groups[*group])),
                Entry::Placed(job) => self.holdings.get(job).map(|held| self.rank_of_placed(held)),
            });
            self.accounts.set_rank(id, rank);
        }
        self.accounts.pop()
    }

    fn try_group(&mut self, id: GroupId, now: Timestamp, is_patient: bool, bars: Bars) {
        self.line.groups[id].awake = None;
        self.follow_leads(id);
        if !std::mem::take(&mut self.line.groups[id].is_unsure) {
            return;
        }
        self.check_outlooks(id, bars);
        let mut outlooks = std::mem::take(&mut self.line.groups[id].outlooks);
        let mut search = Search::new(self, &self.line.groups[id], &mut outlooks, now);
        let (choice, searched) = (search.choose(is_patient), search.searched_jobs);
        let lacks_allowance = search.allowance(&search.group.smallest) < search.wanted;
        drop(search);
        self.line.groups[id].outlooks = outlooks;
        self.line.at_limit.grow(id + 1);
        self.line.at_limit.set(id, lacks_allowance);
        match choice {
            Choice::Place(offer) => self.place(id, offer, now),
            Choice::Preempt(plan) => self.preempt(id, plan, now),
            Choice::StartOver => {
                let job = self.line.groups[id].first().1.clone();
                self.line.groups[id].outlooks.fill(Outlook::UNKNOWN);
                self.line.set_hold_up(id, None);
                self.cancel_claim(&job);
            }
            Choice::Wait(hold_up) => {
                self.searching.spend(PAUSE_PER_SEARCHED_JOB * searched as u32, now);
                self.line.set_hold_up(id, Some(hold_up));
                if is_patient {
                    self.line.doubted.grow_and_insert(id);
                } else if hold_up != HoldUp::Victims {
                    self.renew_reservation(id);
                    if hold_up == HoldUp::Room {
                        self.take_over_pool(id);
                    }
                }
            }
        }
    }

    fn check_outlooks(&mut self, id: GroupId, bars: Bars) {
        let group = &self.line.groups[id];
        let is_reclaiming = self.is_entitled(group) && self.may_reclaim(group.first().1);
        if !self.line.set_reclaiming(id, is_reclaiming) && is_reclaiming {
            self.forget_victims(id, 0..self.sites.len());
        }
        let claimed = self.claim_of(&self.line.groups[id]).filter(|claim| claim.is_preempting);
        let claimed = claimed.and_then(|claim| self.position(claim.worker.as_ref()?).ok());
        let group = &mut self.line.groups[id];
        claimed.into_iter().for_each(|site| group.outlooks[site] = Outlook::UNKNOWN);
        for (index, site) in self.sites.iter().enumerate() {
            if group.outlooks[index].is_open.is_none() {
                group.outlooks[index] = first_outlook(site, group, bars);
            }
        }
    }

    fn place(&mut self, id: GroupId, Offer { site: index, size, pods }: Offer, now: Timestamp) {
        self.line.set_hold_up(id, None);
        self.line.retry(id, &mut self.accounts);
        let group = &self.line.groups[id];
        let has_preempted = self.claim_of(group).is_some_and(|claim| claim.is_preempting);
        if !has_preempted && self.yield_to_earlier(self.rank_of(group), group.account, index) {
            return;
        }
        let (group, site) = (&self.line.groups[id], &self.sites[index]);
        let ((ticket, job), Need { terms, pods: wanted, .. }) = (group.first(), &*group.need);
        let (template, packing) =
            (terms.unit(&size, *wanted), terms.has_companions().then(|| site.packing(&group.need, Some(job))));
        let layout = packing.and_then(|packing| packing.fit(Tier::Nodes).or_else(|| packing.fit(Tier::Pools)));
        // Pods beyond the guarantee have to wait their own turn.
        let width = match self.entitled(group.account, &template, self.claim_of(group)) {
            _ if terms.wishes.is_gang || terms.has_companions() || !is_strict(terms, site) => *wanted,
            0 => pods,
            entitled => pods.min(entitled),
        };
        let (job, grant) = (job.clone(), Grant { worker: site.name.clone(), size, width });
        let (terms, wanted) = (terms.clone(), *wanted);
        self.verdicts.push(Verdict::Placed(job.clone(), grant.clone()));
        let (actual, tenure) = (<_>::default(), Tenure::Fixed);
        self.hold(&job, Holding { terms, ticket, grant, wanted, active: 0, actual, since: now, tenure });
        layout.iter().for_each(|layout| self.unsettle(index).room.reseat(&job, layout));
    }

    fn preempt(&mut self, id: GroupId, Plan { site, seats, pods, victims, .. }: Plan, now: Timestamp) {
        let group = &self.line.groups[id];
        let (job, priority) = (group.first().1.clone(), group.priority);
        let mut has_reclaimed = false;
        for victim in victims {
            let Some(mut holding) = self.holdings.get(&victim).map(|held| held.holding.clone()) else {
                self.cancel_claim(&victim);
                continue;
            };
            has_reclaimed |= holding.terms.priority >= priority;
            holding.tenure = Tenure::Leaving;
            self.hold(&victim, holding);
            self.verdicts.push(Verdict::Preempted { victim, by: job.clone() });
        }

        if has_reclaimed {
            *self.reclaims.entry(job.clone()).or_default() += 1;
        }
        // The group's next Job may preempt as well.
        if self.line.groups[id].owner.is_none() {
            self.line.retry(id, &mut self.accounts);
        }
        let id = self.claim(id, Some((site, seats)), pods, true);
        self.line.set_hold_up(id, Some(HoldUp::Victims));
        self.claims.entry(job.clone()).and_modify(|claim| claim.since = now);
        self.look_around_later(&job, now);
    }
}

impl Search<'_> {
    /// From best to worst: all pods on nodes that exist, all with pools, the most by any means.
    fn choose(&mut self, is_patient: bool) -> Choice {
        let (least, preempted_for) = (self.group.need.least_pods(), self.claim.filter(|claim| claim.is_preempting));
        let enough = preempted_for.map_or(self.wanted, |claim| claim.pods);
        if let Some(offer) = self.offer(Tier::Nodes, enough).or_else(|| self.offer(Tier::Pools, enough)) {
            return Choice::Place(offer);
        }
        if preempted_for.is_some() {
            return if is_patient || self.is_claim_sound() { Choice::Wait(HoldUp::Victims) } else { Choice::StartOver };
        }
        let more_than = |offer: &Option<Offer>| offer.as_ref().map_or(least, |offer| offer.pods + 1);
        let on_nodes = (least < enough).then(|| self.offer(Tier::Nodes, least)).flatten();
        let offer = (least < enough).then(|| self.offer(Tier::Pools, more_than(&on_nodes))).flatten().or(on_nodes);
        match ((!is_patient).then(|| self.plan(more_than(&offer))).flatten(), offer) {
            (Some(plan), _) => Choice::Preempt(plan),
            (None, Some(offer)) => Choice::Place(offer),
            (None, None) if self.allowance(&self.group.smallest) < least => Choice::Wait(HoldUp::Limit),
            (None, None) => Choice::Wait(HoldUp::Room),
        }
    }
}

/// What can be told of a worker without a search.
fn first_outlook(site: &Site, group: &Group, bars: Bars) -> Outlook {
    if bar(site, &group.need, &group.smallest, bars).is_some() {
        return Outlook::BARRED;
    }
    // The rough test knows neither the Job's own claim, nor that one set may use a pool and another a node.
    let is_unclear = group.owner.as_ref().is_some_and(|job| site.room.id(job).is_some())
        || (group.has_companions() && site.has_pools());
    let may_fit = |level| is_unclear || site.room.may_fit(&group.sketch, level);
    let (by_preempting, bound) = (may_fit(group.level()), |may_fit| if may_fit { u32::MAX } else { 0 });
    Outlook {
        is_open: Some(true),
        on_nodes: bound(by_preempting && may_fit(FREE)),
        in_pools: bound(site.has_pools()),
        by_preempting: bound(by_preempting),
    }
}

/// What rules a worker out, whatever room it has.
pub fn bar(site: &Site, need: &Need, smallest: &ArcIntern<Template>, bars: Bars) -> Option<String> {
    let label = |key: &str| site.labels.get(key).map(String::as_str);
    let queue = need.terms.payer.queue();
    if let Some(queue) = queue.filter(|queue| queue.boundary.as_ref().is_some_and(|only| !only.matches(label))) {
        return Some(format!("outside the clusterSelector of Queue {}", queue.name));
    }
    if !need.terms.wishes.clusters.matches(label) {
        return Some("no match for the Job's cluster-selector".into());
    }
    bars(&site.name, need).or_else(|| need.templates(smallest).find_map(|each| site.policies.admit(each).err()))
}
