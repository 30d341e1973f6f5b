//! Finds the best worker with free room for a group's first Job, and the largest size that fits.

use std::{cell::OnceCell, cmp::Reverse, collections::BinaryHeap};

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    Scheduler,
    claims::Claim,
    line::{Group, Outlook},
    preempt::Mate,
};
use crate::placement::{
    ResourceName, Site, Size, Template,
    site::{Column, Tier, Tightness},
};

/// Of equally good workers, so many are compared for the node that fits a pod with devices most tightly.
const COMPARED_WORKERS: usize = 4;

/// One try for one group. It changes nothing but the group's bounds.
pub struct Search<'a> {
    pub scheduler: &'a Scheduler,
    pub group: &'a Group,
    pub outlooks: &'a mut [Outlook],
    pub claim: Option<&'a Claim>,
    /// Its parallel pods, or as many as its Queue's limit can ever hold.
    pub wanted: u32,
    pub now: Timestamp,
    pub searched_jobs: usize,
    pub mates: OnceCell<Vec<Mate<'a>>>,
}

pub struct Offer {
    pub site: usize,
    pub size: Size,
    pub pods: u32,
}

/// Lower is better: failed starts, then preference.
pub type Favour = (u32, Reverse<i32>);
/// Lower is better: the pods that fit come first.
type Score = (Reverse<u32>, Favour, Tightness);

impl<'a> Search<'a> {
    pub fn new(scheduler: &'a Scheduler, group: &'a Group, outlooks: &'a mut [Outlook], now: Timestamp) -> Self {
        let most = scheduler.accounts[group.account].allows(group.smallest.request(), |_| 0);
        let wanted = most.clamp(group.need.least_pods(), group.need.most_pods());
        Self {
            scheduler,
            group,
            outlooks,
            claim: scheduler.claim_of(group),
            wanted,
            now,
            searched_jobs: 0,
            mates: OnceCell::new(),
        }
    }

    pub fn allowance(&self, template: &ArcIntern<Template>) -> u32 {
        self.scheduler.allowance(self.group.account, template, self.claim)
    }

    pub fn favour(&self, site: &Site) -> Favour {
        (self.group.need.strikes(&site.name), Reverse(site.preference))
    }

    /// The most pods that fit, if they are `enough`, at the largest size at which as many fit.
    pub fn offer(&mut self, reach: Tier, enough: u32) -> Option<Offer> {
        let terms = &self.group.need.terms;
        let (site, pods) = self.best(&self.group.smallest, reach, enough)?;
        if terms.wishes.least.is_empty() {
            return Some(Offer { site, size: Size::default(), pods });
        }
        let mut best = |size: &Size| self.best(&Template::resized(&terms.template, size), reach, pods);
        let size = match best(&Size::default()) {
            Some(_) => Size::default(),
            None => terms.wishes.least.largest(&terms.template.resources, |size| best(size).is_some()),
        };
        best(&size).map(|(site, pods)| Offer { site, size, pods })
    }

    /// A worker and its number of pods.
    fn best(&mut self, template: &ArcIntern<Template>, reach: Tier, enough: u32) -> Option<(usize, u32)> {
        let most = self.wanted.min(self.allowance(template));
        let mut candidates = if most >= enough { self.candidates(template, reach, enough) } else { return None };
        let mut to_compare = if template.request().device().is_some() { COMPARED_WORKERS } else { 1 };
        let mut best: Option<(Score, usize)> = None;
        while to_compare > 0
            && let Some(Reverse((favour, _, index))) = candidates.pop()
        {
            let to_beat =
                best.map_or(enough, |((Reverse(pods), best_favour, _), _)| pods + u32::from(favour > best_favour));
            if to_beat > most {
                break;
            }
            let Some((pods, tightness)) = self.fit(index, template, reach, to_beat, most) else { continue };
            to_compare -= usize::from(pods == most);
            let score = (Reverse(pods), favour, tightness);
            best = best.filter(|(known, _)| *known <= score).or(Some((score, index)));
        }
        best.map(|((Reverse(pods), ..), index)| (index, pods))
    }

    /// The workers whose bounds leave hope, the most suitable on top.
    fn candidates(
        &self,
        template: &Template,
        reach: Tier,
        enough: u32,
    ) -> BinaryHeap<Reverse<(Favour, Thrift, usize)>> {
        let device = template.request().device().map(|(name, _)| name);
        let hopeful = self.outlooks.iter().enumerate().filter(|(_, outlook)| bound(outlook, reach) >= enough);
        let sites = hopeful.map(|(index, _)| (index, &self.scheduler.sites[index]));
        sites.map(|(index, site)| Reverse((self.favour(site), thrift(site, device), index))).collect()
    }

    /// How many pods a worker takes, if they are `enough`, and how well its best node fits one.
    fn fit(
        &mut self,
        index: usize,
        template: &ArcIntern<Template>,
        reach: Tier,
        enough: u32,
        most: u32,
    ) -> Option<(u32, Tightness)> {
        let (site, outlook, owner) =
            (&self.scheduler.sites[index], &mut self.outlooks[index], self.group.owner.as_ref());
        (bound(outlook, reach) >= enough).then_some(())?;
        if self.group.has_companions() {
            return self.fit_sets(index, reach).map(|tightness| (1, tightness));
        }
        let shape = site.policies.admit(template).ok()?;
        let most = site.quota(&shape, owner, self.group.priority).map_or(most, |(pods, _)| most.min(pods));
        (most >= enough).then_some(())?;
        let is_smallest = *template == self.group.smallest;
        let count = |tier, bound: &mut u32, most: u32| {
            let probe = site.probe(tier, shape.clone(), owner);
            let pods = if *bound == 0 || most == 0 { 0 } else { probe.count(most) };
            if pods < most && is_smallest {
                *bound = pods;
            }
            (pods, probe)
        };
        let (on_nodes, mut probe) = count(Tier::Nodes, &mut outlook.on_nodes, most);
        let mut pods = on_nodes;
        if reach == Tier::Pools {
            let (in_pools, pools) = count(Tier::Pools, &mut outlook.in_pools, most - on_nodes);
            (pods, probe) = (on_nodes + in_pools, pools);
        }
        (pods >= enough).then(|| (pods, probe.tightest()))
    }
}

fn bound(outlook: &Outlook, reach: Tier) -> u32 {
    match reach {
        Tier::Nodes => outlook.on_nodes,
        Tier::Pools if outlook.in_pools == 0 => 0,
        Tier::Pools => outlook.on_nodes.saturating_add(outlook.in_pools),
    }
}

/// Orders equal workers so that large nodes stay free. Lower is better.
type Thrift = ((bool, i64), i128);

/// Pods go to workers with small nodes. Among those, devices are packed, since they are scarce, and other pods
/// are spread, since each worker starts only so many a second.
fn thrift(site: &Site, device: Option<&ResourceName>) -> Thrift {
    let (nodes, free) = (site.room.grid(Tier::Nodes), |column: &Column| column.total_free);
    match device {
        Some(device) => ((true, site.most_devices), nodes.column(device).map_or(0, free)),
        None => (site.size_class, -nodes.column("pods").map_or(0, free)),
    }
}
