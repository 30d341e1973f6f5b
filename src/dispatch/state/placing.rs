//! Tells the scheduler which Jobs wait and which hold room, and carries out its verdicts.

use std::time::Duration;

use jiff::Timestamp;

use super::{Dispatcher, Link, Memory, Worker, queues::Tally};
use crate::{
    dispatch::{
        decide::bars::bar,
        model::{job::HubJob, record::Place, step::Task},
    },
    observe::{Key, Name},
    placement::{Companions, Grant, Holding, Need, PodSet, Tenure, Verdict},
    time::after,
};

/// How long we wait for a connecting worker before we place Jobs without it, or blame it.
const CONNECT_GRACE: Duration = Duration::from_secs(2);

impl Dispatcher {
    /// Runs the scheduler. Returns whether any Job has to be decided again.
    pub(super) fn schedule(&mut self, now: Timestamp) -> bool {
        let verdicts = if self.is_leading && self.opening(now).is_none() {
            let (is_patient, fleet, namespaces) = (self.connecting_until(now).is_some(), &self.fleet, &self.namespaces);
            let bars = |worker: &Name, need: &Need| {
                let namespace = namespaces.get(&Key::global(need.terms.template.namespace()));
                match fleet.get(worker).zip(namespace) {
                    Some((worker, namespace)) => bar(worker, need, namespace),
                    None => Some("the Job's namespace is gone from the hub".into()),
                }
            };
            let verdicts = self.scheduler.run(now, is_patient, &bars);
            let is_due =
                verdicts.is_empty() && !is_patient && self.scheduler.next_review().is_some_and(|due| due <= now);
            if is_due { self.scheduler.review(now, &bars) } else { verdicts }
        } else {
            self.scheduler.settle();
            Vec::new()
        };
        let mut touched: Vec<_> = verdicts.into_iter().filter_map(|verdict| self.heed(verdict, now)).collect();
        touched.extend(std::mem::take(&mut self.growing));
        let is_any = !touched.is_empty();
        touched.into_iter().for_each(|job| self.agenda.touch(Task::Job(job)));
        is_any
    }

    /// When the scheduler has to run, even if nothing happens until then.
    pub(super) fn next_schedule(&self, now: Timestamp) -> Option<Timestamp> {
        let later = |due: Timestamp| self.connecting_until(now).map_or(due, |until| until.max(due));
        self.opening(now).or(self.scheduler.next_review().map(later)).filter(|_| self.is_leading)
    }

    /// At the start, the first worker to connect must not get every waiting Job.
    fn opening(&self, now: Timestamp) -> Option<Timestamp> {
        let latest = after(self.synced?, CONNECT_GRACE);
        (now < latest && self.connecting_until(now).is_some()).then_some(latest)
    }

    fn connecting_until(&self, now: Timestamp) -> Option<Timestamp> {
        let graces = self.fleet.all().filter_map(|worker| match worker.link {
            Link::Connecting(since) => Some(after(since, CONNECT_GRACE)),
            Link::Up | Link::Down(_) => None,
        });
        graces.filter(|until| *until > now).max()
    }

    /// Returns the Job that it is about.
    fn heed(&mut self, verdict: Verdict, now: Timestamp) -> Option<Key> {
        let (Verdict::Placed(job, _)
        | Verdict::Resized(job, _)
        | Verdict::Preempted { victim: job, .. }
        | Verdict::Told(job)) = &verdict;
        let key = self.keys.get(job)?.clone();
        let memory = self.memories.get_mut(&key)?;
        match verdict {
            Verdict::Placed(_, grant) => (memory.assigned, memory.chosen) = (Some(grant.into()), Some(now)),
            Verdict::Resized(_, width) => match &mut memory.assigned {
                Some(grant) => grant.width = width,
                None => memory.attempt.width = Some(width),
            },
            Verdict::Preempted { by, .. } => memory.attempt.preempted_by = self.keys.get(&by).cloned(),
            Verdict::Told(_) => {}
        }
        Some(key)
    }

    /// Brings the room that a Job holds, and its Queue's figures, in line with the Job.
    pub(super) fn update_holding(&mut self, key: &Key) {
        let (Some(job), Some(memory)) = (self.jobs.get(key), self.memories.get(key)) else { return };
        // A Job on a lost worker waits like any other, and must not be in its own way.
        let holding = self.holding(job, memory).filter(|_| !self.scheduler.is_waiting(&job.id.uid));
        let one = Tally { running: job.place().is_some().into(), waiting: job.is_waiting().into() };
        let counted = memory.queue().map(|queue| (queue, one));
        if let Some(memory) = self.memories.get_mut(key) {
            memory.attempt.preempted_by.take_if(|_| holding.as_ref().is_none_or(|held| held.tenure != Tenure::Leaving));
            memory.attempt.width = memory.attempt.width.map(|width| width.min(job.wanted_pods(&job.status)));
        }
        match holding {
            Some(holding) => self.scheduler.hold(&job.id.uid, holding),
            None => self.scheduler.release(&job.id.uid),
        }
        let before =
            self.memories.get_mut(key).and_then(|memory| std::mem::replace(&mut memory.counted, counted.clone()));
        self.recount(before, counted);
    }

    /// Takes one Job's count off a Queue, and adds another.
    pub(super) fn recount(&mut self, before: Option<(Name, Tally)>, now: Option<(Name, Tally)>) {
        for (counted, sign) in [(before, -1), (now, 1)] {
            counted.iter().for_each(|counted| self.queues.count(counted, sign));
            counted.into_iter().for_each(|(queue, _)| self.agenda.touch(Task::Queue(queue)));
        }
    }

    fn holding(&self, job: &HubJob, memory: &Memory) -> Option<Holding> {
        let worker = job.place().and_then(|place| self.fleet.find(&place.cluster));
        let (mut terms, mut wanted) = (memory.terms.clone(), job.wanted_pods(&job.status));
        // An edit that waits or cannot be read must neither take room nor give any back.
        if let Some((lead, companions)) = unedited_sets(job, worker).filter(|_| !memory.attempt.is_editing) {
            (terms.template, terms.companions, wanted) = (lead.template.clone(), companions.clone(), lead.pods);
        }
        let (grant, since, tenure) = match (&memory.assigned, job.place()) {
            (Some(grant), _) => (Grant::clone(grant), job.created, Tenure::Fixed),
            (None, Some(place)) => {
                let grant = Grant {
                    // No worker has the empty name. The Job still counts against its Queue.
                    worker: worker.map(|worker| worker.name().clone()).unwrap_or_default(),
                    size: place.size.clone(),
                    width: memory.attempt.width.filter(|_| job.workload.is_none()).or(place.width).unwrap_or(wanted),
                };
                let is_ready = worker.is_some_and(|worker| worker.is_ready());
                (grant, place.since, if is_ready { tenure(job, place, memory) } else { Tenure::Fixed })
            }
            (None, None) => return None,
        };
        let actual = worker.map(|worker| worker.requests_of(&job.id.uid)).unwrap_or_default();
        Some(Holding { terms, ticket: memory.ticket, grant, wanted, active: job.status.active, actual, since, tenure })
    }
}

/// The pod sets of a workload's mirror, if that runs and lacks an edit.
fn unedited_sets<'a>(job: &HubJob, worker: Option<&'a Worker>) -> Option<&'a (PodSet, Companions)> {
    job.workload.as_ref()?;
    worker?.mirror_of(job).filter(|mirror| !mirror.is_held && mirror.generation < job.generation)?.sets.as_deref()
}

/// For a Job on a Ready worker.
fn tenure(job: &HubJob, place: &Place, memory: &Memory) -> Tenure {
    if place.leaving.is_some() || job.is_deleting || job.spec.suspend || job.status.outcome().is_some() {
        Tenure::Leaving
    } else if job.anchor(&job.status, place.started || memory.attempt.had_bound_pod).is_some() {
        Tenure::Fixed
    } else if memory.attempt.preempted_by.is_some() {
        Tenure::Leaving
    } else {
        Tenure::Movable
    }
}
