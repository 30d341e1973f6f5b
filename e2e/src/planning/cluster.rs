//! A worker's nodes, and its own scheduler.

use std::collections::{BTreeSet, HashMap};

use jobferry::{
    observe::Name,
    placement::{Node, Resources, Template},
};
use serde_json::Value;

use crate::objects::GPU;

const RESOURCES: [&str; 3] = ["cpu", "memory", GPU];

/// How a worker's scheduler chooses among the nodes that a pod prefers most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    /// The default: the node with the most free CPU and memory.
    Spread,
    /// The node with the fewest free GPUs.
    Pack,
    /// Exactly the seats that were promised, which therefore have to have room.
    Obey,
}

pub struct Cluster {
    pub name: Name,
    pub machines: Vec<Machine>,
    pub positions: HashMap<Name, usize>,
    /// The Jobs that have pods without a node.
    pub pending: BTreeSet<usize>,
}

pub struct Machine {
    pub node: Node,
    size: [i64; 3],
    free: [i64; 3],
}

impl Cluster {
    pub fn new(name: &str, nodes: impl IntoIterator<Item = Value>) -> Self {
        let machine = |node: Value| {
            let node = Node::decode(&node.to_string()).expect("a node");
            let size = RESOURCES.map(|resource| node.facts.allocatable.get(resource));
            Machine { node, size, free: size }
        };
        let machines: Vec<_> = nodes.into_iter().map(machine).collect();
        let positions = machines.iter().enumerate().map(|(at, each)| (each.node.facts.name.clone(), at)).collect();
        Self { name: name.into(), machines, positions, pending: BTreeSet::new() }
    }

    pub fn gpus(&self) -> impl Iterator<Item = i64> {
        self.machines.iter().map(|machine| machine.size[2])
    }

    /// The node for one more pod.
    pub fn choose(&self, pod: &Template, preferred: &[String], habit: Habit) -> Option<usize> {
        let asked = RESOURCES.map(|resource| pod.request().get(resource));
        let fits = |each: &Machine| (0..3).all(|i| each.free[i] >= asked[i]) && each.admits(pod);
        let fitting = self.machines.iter().enumerate().filter(|(_, each)| fits(each));
        let score = |Machine { node, size, free }: &Machine| {
            let left = |i: usize| 1000 * (free[i] - asked[i]) / size[i];
            let is_preferred = preferred.iter().any(|name| **name == *node.facts.name);
            (is_preferred, if habit == Habit::Pack { -free[2] } else { left(0) + left(1) })
        };
        fitting.max_by_key(|(_, machine)| score(machine)).map(|(position, _)| position)
    }
}

impl Machine {
    pub fn admits(&self, pod: &Template) -> bool {
        pod.shape.rules.obstacle(&self.node.facts).is_none()
    }

    /// Adds pods, or takes them off.
    pub fn take(&mut self, request: &Resources, pods: i64) {
        self.free.iter_mut().zip(RESOURCES).for_each(|(free, resource)| *free -= pods * request.get(resource));
        assert!(self.free.iter().all(|free| *free >= 0), "node {} is overbooked", self.node.facts.name);
    }
}
