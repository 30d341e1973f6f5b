//! Figures for metrics. A census reads every Job and node, so it is taken only for a scrape.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{Dispatcher, Worker};
use crate::{
    observe::{Key, Name},
    placement::NodeFacts,
    time::between,
};

/// Room is shown for these and for those that a Queue names. A worker could make up names without end.
const KNOWN_RESOURCES: [&str; 8] = [
    "cpu",
    "memory",
    "pods",
    "nvidia.com/gpu",
    "amd.com/gpu",
    "gpu.intel.com/i915",
    "google.com/tpu",
    "aws.amazon.com/neuron",
];

/// `None` stands for all namespaces that are in no Queue.
pub type ByQueue<T> = BTreeMap<Option<Name>, T>;

#[derive(Debug)]
pub struct Census {
    pub is_leading: bool,
    pub waiting_jobs: usize,
    pub placed_jobs: usize,
    pub queues: ByQueue<QueueCensus>,
    pub workers: BTreeMap<Name, WorkerCensus>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct QueueCensus {
    pub waiting: usize,
    pub running: usize,
    pub suspended: usize,
    pub longest_wait: Duration,
}

#[derive(Debug)]
pub struct WorkerCensus {
    pub credential_expires: Option<Timestamp>,
    pub is_ready: bool,
    /// That of its Ready condition, or `Connecting`.
    pub reason: &'static str,
    pub jobs: ByQueue<usize>,
    /// By state. Empty unless it is Ready, as is `room`.
    pub nodes: BTreeMap<&'static str, usize>,
    /// For each resource, how much its usable nodes have and how much of that is free, in the scheduler's unit.
    pub room: Vec<(Name, i128, i128)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Timing {
    /// A Job of this Queue waited so long for a worker.
    Wait(Option<Name>, Duration),
    /// From the choice of a worker until the mirror was runnable.
    Dispatch(Duration),
    /// From a change in a mirror's status until the hub had it.
    Status(Duration),
}

impl Dispatcher {
    pub fn census(&self, now: Timestamp) -> Census {
        let resources = self.shown_resources();
        let worker = |worker: &Worker| (worker.name().clone(), self.count_worker(worker, &resources, now));
        Census {
            is_leading: self.is_leading,
            waiting_jobs: self.scheduler.waiting(),
            placed_jobs: self.placed.values().map(BTreeSet::len).sum(),
            queues: self.count_queues(now),
            workers: self.fleet.all().map(worker).collect(),
        }
    }

    pub(super) fn shown_resources(&self) -> BTreeSet<Name> {
        let rules = self.queues.all.values().map(|queue| &queue.rules);
        let named = rules.flat_map(|rules| rules.guaranteed.names().chain(rules.limit.names()));
        named.map(|name| &**name).chain(KNOWN_RESOURCES).map(Name::from).collect()
    }

    pub(super) fn usable_room(&self, worker: &Worker, resources: &BTreeSet<Name>) -> Vec<(Name, i128, i128)> {
        let site = self.scheduler.site(worker.name()).filter(|_| worker.is_ready());
        site.map(|site| site.sum_room(resources, |node| node_state(node) == "usable")).unwrap_or_default()
    }

    fn count_queues(&self, now: Timestamp) -> ByQueue<QueueCensus> {
        let names = self.queues.all.values().map(|queue| Some(queue.id.key.name.clone())).chain([None]);
        let mut queues: ByQueue<_> = names.map(|name| (name, QueueCensus::default())).collect();
        for job in self.jobs.values().filter(|job| !job.status.is_finished()) {
            let queue = queues.entry(self.queue_of(&job.id.key)).or_default();
            if job.place().is_some() {
                queue.running += 1;
            } else if job.is_waiting() {
                queue.waiting += 1;
                queue.longest_wait = queue.longest_wait.max(job.waited(now));
            } else if job.spec.suspend {
                queue.suspended += 1;
            }
        }
        queues
    }

    fn count_worker(&self, worker: &Worker, resources: &BTreeSet<Name>, now: Timestamp) -> WorkerCensus {
        let mut jobs = ByQueue::from([(None, 0)]);
        for key in worker.cluster.as_ref().and_then(|cluster| self.placed.get(cluster)).into_iter().flatten() {
            *jobs.entry(self.queue_of(key)).or_default() += 1;
        }
        let reason = worker.readiness(now).map_or("Connecting", |(reason, _)| reason);
        let nodes = if worker.is_ready() { count_nodes(worker) } else { BTreeMap::new() };
        WorkerCensus {
            credential_expires: worker.credential_expires(),
            is_ready: worker.is_ready(),
            reason,
            jobs,
            nodes,
            room: self.usable_room(worker, resources),
        }
    }

    fn queue_of(&self, job: &Key) -> Option<Name> {
        self.memories.get(job)?.queue()
    }

    pub fn take_timings(&mut self) -> Vec<Timing> {
        std::mem::take(&mut self.timings)
    }

    pub(super) fn time(&mut self, kind: fn(Duration) -> Timing, start: Option<Timestamp>, now: Timestamp) {
        self.timings.extend(start.map(|start| kind(between(start, now))));
    }
}

fn count_nodes(worker: &Worker) -> BTreeMap<&'static str, usize> {
    let mut nodes = BTreeMap::from(["not_ready", "cordoned", "held", "usable"].map(|state| (state, 0)));
    worker.nodes.values().for_each(|node| *nodes.entry(node_state(&node.facts)).or_default() += 1);
    nodes
}

fn node_state(node: &NodeFacts) -> &'static str {
    match node {
        _ if !node.is_ready => "not_ready",
        _ if node.is_cordoned => "cordoned",
        _ if node.is_held() => "held",
        _ => "usable",
    }
}
