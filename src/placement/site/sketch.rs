//! A rough and quick test of whether a pod can fit on a node. It rules out most waiting groups when room is freed.

use std::sync::Arc;

use foldhash::HashMap;
use internment::ArcIntern;
use smallvec::SmallVec;

use super::{
    grid::{Resident, Slot},
    room::{Room, Tier},
    tenant::Role,
};
use crate::placement::{NodeFacts, ResourceName, Resources, Template, pod::NodeRules};

/// A level says whose room counts: that of the Jobs with a lower priority. Below this one is only free room.
pub const FREE: i64 = i64::MIN;
/// Below this one is also the room of pods that are on their way out.
pub const VACATED: i64 = FREE + 1;

/// A worker's policies only add to a pod's request, so what does not fit by this fits nowhere.
#[derive(Clone, Debug, Default)]
pub struct Sketch {
    pub(super) request: Amounts,
    /// `None` if a RuntimeClass may add tolerations.
    pub(super) rules: Option<ArcIntern<NodeRules>>,
}

/// CPU, memory, and all devices together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amounts(pub [i64; 3]);

/// The most that one node can offer to each priority.
#[derive(Debug)]
pub struct Prospect {
    node: Option<Arc<NodeFacts>>,
    free: Amounts,
    /// With the room of all Jobs up to each priority, in rising order.
    steps: SmallVec<(i64, Amounts), 4>,
    admits: HashMap<ArcIntern<NodeRules>, bool>,
}

impl Sketch {
    /// It passes wherever a pod of any of the templates may fit.
    pub fn of<'a>(templates: impl Iterator<Item = &'a ArcIntern<Template>>) -> Self {
        let one = |template: &ArcIntern<Template>| Self {
            request: Amounts::of(template.request()),
            rules: template.runtime_class.is_none().then(|| template.shape.rules.clone()),
        };
        let either = |a: Self, b: Self| Self {
            request: Amounts(std::array::from_fn(|part| a.request.0[part].min(b.request.0[part]))),
            rules: a.rules.filter(|rules| Some(rules) == b.rules.as_ref()),
        };
        templates.map(one).reduce(either).unwrap_or_default()
    }
}

impl Amounts {
    pub fn of(request: &Resources) -> Self {
        let mut amounts = Self::default();
        request.iter().for_each(|(name, amount)| amounts.add(name, amount));
        amounts
    }

    /// The part that is most often lacking.
    pub fn scarcest(&self) -> usize {
        if self.0[2] > 0 { 2 } else { 0 }
    }

    fn add(&mut self, resource: &ResourceName, amount: i64) {
        let (part, amount) = match &**resource {
            "cpu" => (0, amount),
            "memory" => (1, amount),
            // A lack of one device takes nothing from another.
            _ if resource.is_device() => (2, amount.max(0)),
            _ => return,
        };
        self.0[part] = self.0[part].saturating_add(amount);
    }
}

impl Prospect {
    pub fn new(room: &Room, slot: Slot) -> Self {
        let (grid, mut free) = (room.grid(Tier::Nodes), Amounts::default());
        grid.columns().iter().for_each(|column| free.add(&column.name, column.free.get(slot).copied().unwrap_or(0)));
        let level = |resident: &Resident| {
            let tenant = &room.tenants[resident.tenant?];
            let yields = tenant.promise.as_ref().filter(|promise| promise.role != Role::Fixed);
            if tenant.is_departing() { Some(FREE) } else { yields.map(|promise| promise.priority.into()) }
        };
        let residents = grid.residents(slot).iter();
        let mut movable: SmallVec<_, 16> = residents.filter_map(|each| Some((level(each)?, each))).collect();
        movable.sort_unstable_by_key(|(level, _)| *level);
        let steps = movable.chunk_by(|a, b| a.0 == b.0).scan(free, |sum, equals| {
            for (_, resident) in equals {
                let amounts = resident.pod.request.iter();
                amounts.for_each(|(name, amount)| sum.add(name, amount.saturating_mul(resident.pods.into())));
            }
            Some((equals[0].0, *sum))
        });
        let node = grid.space(slot).and_then(|space| space.node.clone());
        Self { node, free, steps: steps.collect(), admits: HashMap::default() }
    }

    /// The priorities that have room here.
    pub fn levels(&self) -> impl Iterator<Item = i64> {
        self.steps.iter().map(|(level, _)| *level)
    }

    pub fn below(&self, level: i64) -> Amounts {
        self.steps.iter().rfind(|(other, _)| *other < level).map_or(self.free, |(_, most)| *most)
    }

    /// Whether such a pod may fit, if it can displace the Jobs below a level.
    pub fn may_fit(&mut self, pod: &Sketch, level: i64) -> bool {
        pod.request.0.iter().zip(self.below(level).0).all(|(asked, most)| *asked <= most.max(0))
            && pod.rules.as_ref().is_none_or(|rules| self.admits(rules))
    }

    fn admits(&mut self, rules: &ArcIntern<NodeRules>) -> bool {
        self.admits.get(rules).copied().unwrap_or_else(|| {
            let admits = self.node.as_ref().is_some_and(|node| rules.obstacle(node).is_none());
            *self.admits.entry(rules.clone()).or_insert(admits)
        })
    }
}
