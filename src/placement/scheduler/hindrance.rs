//! What keeps a need from each worker. It reads only room and rules, so a standby can tell too.

use internment::ArcIntern;

use super::{Bars, Scheduler, line::Group, pass::bar};
use crate::{
    observe::{Name, Uid},
    placement::{Need, Obstacle, Site, Template, site::Tier, spell},
};

const MAX_OBSTACLES: usize = 4;

#[derive(Debug)]
pub struct Diagnosis {
    /// A sentence, if its Queue's limit is in the way.
    pub limit: Option<String>,
    /// `None` for a worker that has room.
    pub workers: Vec<(Name, Option<Hindrance>)>,
}

/// Each with its reason in words.
#[derive(Debug)]
pub enum Hindrance {
    Bar(String),
    Quota(String),
    /// Only some of the pods fit that must start at once.
    Gang(String),
    Room(String, Vec<Obstacle>),
}

impl Hindrance {
    pub fn reason(&self) -> &str {
        let (Self::Bar(reason) | Self::Quota(reason) | Self::Gang(reason) | Self::Room(reason, _)) = self;
        reason
    }
}

/// A group, or one Job that need not be in line.
pub(super) struct Seeker<'a> {
    need: &'a Need,
    smallest: &'a ArcIntern<Template>,
    /// The Job whose claim does not count against it.
    owner: Option<&'a Uid>,
}

impl Scheduler {
    pub fn diagnose(&self, job: &Uid, need: &Need, bars: Bars) -> Diagnosis {
        let smallest = &need.smallest();
        let seeker = Seeker { need, smallest, owner: self.claims.contains_key(job).then_some(job) };
        let hindrance =
            |site| seeker.exclusion(site, bars).or_else(|| (!seeker.fits(site)).then(|| seeker.lack_of_room(site)));
        let workers = self.sites.iter().map(|site| (site.name.clone(), hindrance(site))).collect();
        Diagnosis { limit: self.about_limit(&seeker), workers }
    }

    pub(super) fn about_limit(&self, Seeker { need, smallest, owner }: &Seeker) -> Option<String> {
        let (queue, claim) = (need.terms.payer.queue()?, owner.and_then(|job| self.claims.get(job)));
        let bound = |used: &dyn Fn(&_) -> i128| {
            let (_, name) =
                queue.limit.room_for(smallest.request(), used).filter(|(pods, _)| *pods < need.least_pods())?;
            Some(format!("the limit of Queue {} ({name}: {})", queue.name, spell(name, queue.limit.get(name)?.into())))
        };
        if let Some(limit) = bound(&|_| 0) {
            return Some(format!("The Job asks for more than {limit}."));
        }
        let account = self.accounts.find(&need.terms.payer)?;
        let limit = bound(&|name| self.committed(account, name, claim))?;
        Some(format!("The Job waits for other Jobs to end, to stay within {limit}."))
    }
}

impl<'a> Seeker<'a> {
    pub fn of(group: &'a Group) -> Self {
        Self { need: &group.need, smallest: &group.smallest, owner: group.owner.as_ref() }
    }

    /// What rules the worker out, whatever its nodes have free.
    pub fn exclusion(&self, site: &Site, bars: Bars) -> Option<Hindrance> {
        bar(site, self.need, self.smallest, bars).map(Hindrance::Bar).or_else(|| {
            let priority = self.need.terms.priority;
            let (pods, bound) = match self.need.terms.has_companions() {
                true => site.quota_for_sets(&site.packing(self.need, None).sets, self.owner, priority)?,
                false => site.quota(&site.policies.admit(self.smallest).ok()?, self.owner, priority)?,
            };
            (pods < self.need.least_pods()).then_some(Hindrance::Quota(bound))
        })
    }

    pub fn lack_of_room(&self, site: &Site) -> Hindrance {
        if !self.need.terms.has_companions() {
            return self.lack_for_set(site, self.smallest, self.need.least_pods());
        }
        let mut sets = self.need.terms.sets(self.need.pods);
        let Some((template, pods)) = sets.find(|(template, pods)| self.fitting(site, template, *pods) < *pods) else {
            return Hindrance::Gang("room for each of its pod sets, but not for all at once".into());
        };
        let mut hindrance = self.lack_for_set(site, template, pods);
        let (Hindrance::Bar(why) | Hindrance::Quota(why) | Hindrance::Gang(why) | Hindrance::Room(why, _)) =
            &mut hindrance;
        *why = format!("for its {}, {why}", describe(template, pods));
        hindrance
    }

    fn fits(&self, site: &Site) -> bool {
        match self.need.terms.has_companions() {
            true => site.packing(self.need, self.owner).fit(Tier::Pools).is_some(),
            false => self.fitting(site, self.smallest, self.need.least_pods()) >= self.need.least_pods(),
        }
    }

    /// It stops counting at about `enough`.
    fn fitting(&self, site: &Site, template: &ArcIntern<Template>, enough: u32) -> u32 {
        let count = |tier| site.probe(tier, site.expected_shape(template), self.owner).count(enough);
        count(Tier::Nodes).saturating_add(count(Tier::Pools))
    }

    fn lack_for_set(&self, site: &Site, template: &ArcIntern<Template>, pods: u32) -> Hindrance {
        if pods > 1 && self.fitting(site, template, 1) > 0 {
            return Hindrance::Gang(format!("room for only some of the {pods} pods that must start at once"));
        }
        let [on_nodes, in_pools] = [Tier::Nodes, Tier::Pools].map(|tier| {
            let probe = site.probe(tier, site.expected_shape(template), self.owner);
            probe.obstacles().into_iter().take(MAX_OBSTACLES).collect::<Vec<_>>()
        });
        let [nodes, pools] =
            [&on_nodes, &in_pools].map(|all| all.iter().map(Obstacle::to_string).collect::<Vec<_>>().join(", "));
        let nodes = if nodes.is_empty() { "it has no nodes".into() } else { format!("no node fits ({nodes})") };
        let reason = match pools.is_empty() {
            _ if !site.has_pools() => nodes,
            true => format!("{nodes}, and its autoscaledPools are at their maxNodes"),
            false => format!("{nodes}, and none that its autoscaledPools can add ({pools})"),
        };
        Hindrance::Room(reason, [on_nodes, in_pools].concat())
    }
}

/// A set has no name here, so it goes by its size.
fn describe(template: &Template, pods: u32) -> String {
    let asked = template.request().spelled();
    let asked = if asked.is_empty() { "no requests".into() } else { asked.join(",") };
    if pods == 1 { format!("pod with {asked}") } else { format!("{pods} pods with {asked}") }
}
