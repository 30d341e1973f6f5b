//! The terms on which a Job competes for room.

use std::collections::BTreeMap;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{Ceilings, Companions, Resources, Size, Template, resources::quantities};
use crate::{
    api::{QueueSpec, Selector, names},
    observe::{Meta, Name, Uid},
    text::clean,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    pub payer: Payer,
    pub priority: i32,
    pub may_preempt: bool,
    /// Of its only set of pods, or of the one that leads.
    pub template: ArcIntern<Template>,
    /// With any, it is a gang that never shrinks and is never narrowed.
    pub companions: Companions,
    pub wishes: ArcIntern<Wishes>,
}

/// Whom a Job's use is counted against. A Queue that is edited is a new payer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Payer {
    Queue(ArcIntern<QueueRules>),
    Namespace(Name),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct QueueRules {
    pub name: Name,
    pub guaranteed: Ceilings,
    pub limit: Ceilings,
    pub weight: i32,
    pub boundary: Option<Selector>,
}

/// What a Job's annotations ask of placement.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Wishes {
    pub clusters: Selector,
    pub least: Size,
    /// It waits until all its parallel pods fit.
    pub is_gang: bool,
    /// What is wrong with an annotation. Such a Job is not placed.
    pub mistake: Option<String>,
}

/// Jobs with equal needs can go to the same workers, and wait for the same reason.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub terms: Terms,
    /// How many pods of its template it runs in parallel; at least one.
    pub pods: u32,
    /// The only cluster that the Job may use.
    pub home: Option<Uid>,
    pub marks: BTreeMap<Name, Mark>,
}

/// What speaks against one worker for one Job.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Mark {
    /// How often the Job failed to start there.
    pub strikes: u32,
    /// Why it may not go there now.
    pub bar: Option<String>,
}

/// A Job's age. Creation times are whole seconds, so the order of arrival breaks ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub created: Timestamp,
    /// No two Jobs have the same.
    pub arrival: u64,
}

impl Ticket {
    pub(super) const FIRST: Self = Self { created: Timestamp::MIN, arrival: 0 };
}

impl Terms {
    pub fn has_companions(&self) -> bool {
        !self.companions.is_empty()
    }

    /// All its sets, if the one that leads has so many pods.
    pub(super) fn sets(&self, pods: u32) -> impl Iterator<Item = (&ArcIntern<Template>, u32)> {
        [(&self.template, pods)].into_iter().chain(self.companions.iter().map(|set| (&set.template, set.pods)))
    }

    /// The pod that the line and the Queues count in. Several sets come and go as a whole, so there they are
    /// a single pod that asks for their sum. Only workers see the sets.
    pub(super) fn unit(&self, size: &Size, pods: u32) -> ArcIntern<Template> {
        if !self.has_companions() {
            return Template::resized(&self.template, size);
        }
        self.template.asking(Resources::sum(self.sets(pods).map(|(template, pods)| (template.request(), pods))))
    }
}

impl Payer {
    pub fn queue(&self) -> Option<&QueueRules> {
        match self {
            Self::Queue(rules) => Some(rules),
            Self::Namespace(_) => None,
        }
    }
}

impl QueueRules {
    pub fn new(name: &Name, spec: &QueueSpec) -> ArcIntern<Self> {
        ArcIntern::new(Self {
            name: name.clone(),
            guaranteed: quantities(&spec.guaranteed).into(),
            limit: quantities(&spec.limit).into(),
            weight: spec.weight.max(1),
            boundary: spec.cluster_selector.clone(),
        })
    }
}

impl Wishes {
    /// `is_gang` holds unless an annotation says otherwise.
    pub fn read(meta: &Meta, template: &Template, is_gang: bool) -> ArcIntern<Self> {
        let mut mistake = None;
        let mut note = |key: &str, why: String| {
            mistake.get_or_insert_with(|| format!("The annotation {key} cannot be used: {}.", clean(&why, 512)));
        };
        let text = |key| meta.annotation(key).unwrap_or_default().trim();
        let clusters = text(names::CLUSTER_SELECTOR).parse().unwrap_or_else(|part| {
            note(names::CLUSTER_SELECTOR, format!("{part:?} is not a label selector, such as region in (eu,us)"));
            Selector::default()
        });
        let least = text(names::MIN_RESOURCES).parse::<Size>();
        let least = least.and_then(|size| size.check(&template.resources).map(|()| size)).unwrap_or_else(|why| {
            note(names::MIN_RESOURCES, why);
            Size::default()
        });
        let is_gang = match text(names::ALL_AT_ONCE) {
            "" => is_gang,
            said => said.to_lowercase().parse().unwrap_or_else(|_| {
                note(names::ALL_AT_ONCE, format!("{said:?} is neither \"true\" nor \"false\""));
                is_gang
            }),
        };
        ArcIntern::new(Self { clusters, least, is_gang, mistake })
    }
}

impl Need {
    pub fn new(terms: Terms, pods: u32) -> Self {
        Self { terms, pods: pods.max(1), home: None, marks: BTreeMap::new() }
    }

    /// Its [`Terms::unit`] at the smallest size.
    pub(super) fn smallest(&self) -> ArcIntern<Template> {
        self.terms.unit(&self.terms.wishes.least, self.pods)
    }

    /// How many of those it asks for.
    pub(super) fn most_pods(&self) -> u32 {
        if self.terms.has_companions() { 1 } else { self.pods }
    }

    /// The fewest with which it starts.
    pub(super) fn least_pods(&self) -> u32 {
        if self.terms.wishes.is_gang { self.most_pods() } else { 1 }
    }

    /// The templates that a worker has to admit, given its `smallest`.
    pub(super) fn templates<'a>(
        &'a self,
        smallest: &'a ArcIntern<Template>,
    ) -> impl Iterator<Item = &'a ArcIntern<Template>> {
        let lead = if self.terms.has_companions() { &self.terms.template } else { smallest };
        [lead].into_iter().chain(self.terms.companions.iter().map(|set| &set.template))
    }

    pub fn strikes(&self, worker: &str) -> u32 {
        self.marks.get(worker).map_or(0, |mark| mark.strikes)
    }
}
