//! A rough and quick test of whether a pod can fit on a node. It rules out most waiting groups when room is freed.

use std::sync::Arc;

use foldhash::HashMap;
use internment::ArcIntern;

use super::{
    grid::{Resident, Slot},
    room::{Room, Tier},
    tenant::Role,
};
use crate::placement::{NodeFacts, ResourceName, Template, pod::NodeRules};

/// A worker's policies only add to a pod's request, so what does not fit by this fits nowhere.
#[derive(Debug, Default)]
pub struct Sketch {
    request: Amounts,
    /// `None` if a RuntimeClass may add tolerations.
    rules: Option<ArcIntern<NodeRules>>,
}

/// CPU, memory, and all devices together.
#[derive(Clone, Copy, Debug, Default)]
struct Amounts([i64; 3]);

/// The most that one node can offer to each priority.
#[derive(Debug)]
pub struct Prospect {
    node: Option<Arc<NodeFacts>>,
    free: Amounts,
    /// With the room of all Jobs up to each priority, in rising order.
    steps: Vec<(i64, Amounts)>,
    admits: HashMap<ArcIntern<NodeRules>, bool>,
}

impl Sketch {
    /// It passes wherever a pod of any of the templates may fit.
    pub fn of<'a>(templates: impl Iterator<Item = &'a ArcIntern<Template>>) -> Self {
        let one = |template: &ArcIntern<Template>| {
            let mut request = Amounts::default();
            template.request().iter().for_each(|(name, amount)| request.add(name, amount));
            Self { request, rules: template.runtime_class.is_none().then(|| template.shape.rules.clone()) }
        };
        let either = |a: Self, b: Self| Self {
            request: Amounts(std::array::from_fn(|part| a.request.0[part].min(b.request.0[part]))),
            rules: a.rules.filter(|rules| Some(rules) == b.rules.as_ref()),
        };
        templates.map(one).reduce(either).unwrap_or_default()
    }
}

impl Amounts {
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
            if tenant.is_departing() { Some(i64::MIN) } else { yields.map(|promise| promise.priority.into()) }
        };
        let mut movable: Vec<_> = grid.residents(slot).iter().filter_map(|each| Some((level(each)?, each))).collect();
        movable.sort_by_key(|(level, _)| *level);
        let steps = movable.into_iter().scan(free, |sum, (level, resident)| {
            let amounts = resident.pod.request.iter();
            amounts.for_each(|(name, amount)| sum.add(name, amount.saturating_mul(resident.pods.into())));
            Some((level, *sum))
        });
        let node = grid.space(slot).and_then(|space| space.node.clone());
        Self { node, free, steps: steps.collect(), admits: HashMap::default() }
    }

    /// Whether such a pod may fit, if it can displace the Jobs below a priority.
    pub fn may_fit(&mut self, pod: &Sketch, priority: i64) -> bool {
        let step = self.steps.iter().take_while(|(other, _)| *other < priority).last();
        let most = step.map_or(&self.free, |(_, most)| most);
        pod.request.0.iter().zip(most.0).all(|(asked, most)| *asked <= most.max(0))
            && pod.rules.as_ref().is_none_or(|rules| self.admits(rules))
    }

    fn admits(&mut self, rules: &ArcIntern<NodeRules>) -> bool {
        self.admits.get(rules).copied().unwrap_or_else(|| {
            let admits = self.node.as_ref().is_some_and(|node| rules.obstacle(node).is_none());
            *self.admits.entry(rules.clone()).or_insert(admits)
        })
    }
}
