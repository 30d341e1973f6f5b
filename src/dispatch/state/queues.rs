//! The hub's Queues and PriorityClasses, and the terms that they give each Job.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::Dispatcher;
use crate::{
    dispatch::model::{job::HubJob, queue::Queue, step::Task},
    observe::{Cache, Change, Key, Name},
    placement::{Namespace, Payer, Policies, Policy, PolicyKind, Terms},
};

#[derive(Debug, Default)]
pub struct Queues {
    pub all: Cache<Box<Queue>>,
    pub classes: Policies,
    /// For each namespace, the Queues that select it, by name. The first has it.
    pub selecting: BTreeMap<Name, Vec<Name>>,
    /// Only for Queues that have Jobs.
    pub tallies: HashMap<Name, Tally>,
    pub status_written: HashMap<Name, Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub running: i64,
    pub waiting: i64,
}

impl Queues {
    pub fn is_synced(&self) -> bool {
        self.all.is_synced() && self.classes.is_synced(PolicyKind::PriorityClass)
    }

    /// A class that the hub lacks counts as none, since it may be one of a worker's. Of several, the highest counts.
    pub fn terms(&self, job: &HubJob) -> Terms {
        let namespace = &job.id.key.namespace;
        let queue = self.selecting.get(namespace).and_then(|names| self.all.get(&Key::global(names.first()?)));
        let named = job.priority_classes().filter_map(|name| self.classes.priority(Some(name)));
        let unnamed = || self.classes.priority(job.template.priority_class());
        let class = named.max_by_key(|(_, class)| class.value).or_else(unnamed).map(|(_, class)| class);
        Terms {
            payer: queue.map_or_else(|| Payer::Namespace(namespace.clone()), |queue| Payer::Queue(queue.rules.clone())),
            priority: class.map_or(0, |class| class.value),
            may_preempt: !job.template.never_preempts && class.is_none_or(|class| class.may_preempt()),
            template: job.template.clone(),
            companions: job.workload.as_ref().map(|workload| workload.companions.clone()).unwrap_or_default(),
            wishes: job.wishes.clone(),
        }
    }

    /// Adds a Job's count to its Queue, or takes it off.
    pub fn count(&mut self, (queue, one): &(Name, Tally), sign: i64) {
        let tally = self.tallies.entry(queue.clone()).or_default();
        tally.running += sign * one.running;
        tally.waiting += sign * one.waiting;
        if *tally == Tally::default() {
            self.tallies.remove(queue);
        }
    }

    /// Returns whether other Queues select it than before.
    fn sort(&mut self, name: &Name, namespace: Option<&Namespace>) -> bool {
        let selects =
            |queue: &Queue| namespace.is_some_and(|each| queue.namespaces.matches(|key| each.labels.get(key)));
        let names: Vec<_> = self.all.values().filter(|queue| selects(queue)).map(|q| q.id.key.name.clone()).collect();
        let before =
            if names.is_empty() { self.selecting.remove(name) } else { self.selecting.insert(name.clone(), names) };
        before.as_ref() != self.selecting.get(name)
    }
}

impl Dispatcher {
    pub(super) fn apply_queues(&mut self, change: Change<Box<Queue>>) {
        let mut is_edited = false;
        for (key, old) in self.queues.all.apply(change) {
            let [old, new] =
                [old.as_ref(), self.queues.all.get(&key)].map(|queue| queue.map(|q| (&q.namespaces, &q.rules)));
            is_edited |= old != new;
            if new.is_none() {
                self.queues.status_written.remove(&key.name);
            }
            self.agenda.touch(Task::Queue(key.name));
        }
        if is_edited {
            self.namespaces.values().for_each(|each| _ = self.queues.sort(&each.id.key.name, Some(each)));
            self.renew_all_terms();
            self.touch_queues();
        }
    }

    pub(super) fn apply_priority_classes(&mut self, change: Change<Policy>) {
        if self.queues.classes.apply(PolicyKind::PriorityClass, change) {
            self.renew_all_terms();
        }
    }

    /// A namespace on the hub has changed. Until it was known, its Jobs could not wait for a worker.
    pub(super) fn sort_namespace(&mut self, key: &Key, is_new: bool) {
        let is_moved = self.queues.sort(&key.name, self.namespaces.get(key));
        if is_moved {
            self.touch_queues();
        }
        if is_moved || is_new {
            for job in self.jobs.within(&key.name).map(|job| job.id.key.clone()).collect::<Vec<_>>() {
                self.renew_terms(&job);
                self.agenda.touch(Task::Job(job));
            }
        }
    }

    pub(super) fn touch_queues(&mut self) {
        self.queues.all.values().for_each(|queue| self.agenda.touch(Task::Queue(queue.id.key.name.clone())));
    }

    fn renew_all_terms(&mut self) {
        for key in self.by_arrival() {
            if self.renew_terms(&key) {
                self.agenda.touch(Task::Job(key));
            }
        }
    }

    /// Returns whether they have changed.
    pub(super) fn renew_terms(&mut self, key: &Key) -> bool {
        let (Some(job), Some(memory)) = (self.jobs.get(key), self.memories.get_mut(key)) else { return false };
        let terms = self.queues.terms(job);
        let is_new = memory.terms != terms;
        if is_new {
            (memory.terms, memory.has_new_terms) = (terms, true);
            self.scheduler.stop_waiting(&job.id.uid);
        }
        self.update_holding(key);
        is_new
    }
}
