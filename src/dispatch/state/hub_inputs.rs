//! Applies changes on the hub, and marks the tasks that read what changed.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::{Dispatcher, Memory, Timing, memory::AttemptMemory};
use crate::{
    dispatch::model::{job::HubJob, reference::Scope, registration::Registration, step::Task},
    kinds::KindRef,
    observe::{Change, Key, Name},
    placement::{Namespace, Ticket},
};

impl Dispatcher {
    pub(super) fn apply_jobs(&mut self, kind: Option<KindRef>, change: Change<Arc<HubJob>>, now: Timestamp) {
        // A Job that is missing from a list may only be newer than the list.
        let is_deletion = matches!(change, Change::Deleted(..));
        for (key, old) in self.jobs.apply(kind, change) {
            kind.and_then(|_| self.annex(&key));
            self.job_changed(key, old, is_deletion, now);
        }
    }

    pub(super) fn job_changed(&mut self, key: Key, old: Option<Arc<HubJob>>, is_deletion: bool, now: Timestamp) {
        let new = self.jobs.get(&key).cloned();
        self.update_placed(&key, old.as_deref(), new.as_deref());
        self.update_memory(&key, old.as_deref(), new.as_deref(), now);
        for name in self.fleet.hosts(&key).map(|worker| worker.name().clone()).collect::<Vec<_>>() {
            let Some(worker) = self.fleet.get_mut(&name) else { continue };
            let Some(mirror) = worker.jobs.get_mut(&key).and_then(|job| job.mirror.as_mut()) else { continue };
            mirror.condense(new.as_ref());
            if is_deletion && old.as_ref().is_some_and(|job| job.id.uid == mirror.job) {
                worker.doomed.insert(mirror.id.uid.clone());
            }
            self.agenda.touch(Task::Stray(name.clone(), key.clone()));
            self.account_for(&name, &key);
        }
        self.update_demand(old.as_deref(), new.as_deref(), now);
        self.agenda.touch(Task::Job(key));
    }

    fn update_placed(&mut self, key: &Key, old: Option<&HubJob>, new: Option<&HubJob>) {
        let [from, to] = [old, new].map(|job| job.and_then(HubJob::place).map(|place| &place.cluster));
        if from == to {
            return;
        }
        from.and_then(|cluster| self.placed.get_mut(cluster)).map(|jobs| jobs.remove(key));
        to.map(|cluster| self.placed.entry(cluster.clone()).or_default().insert(key.clone()));
        for worker in [from, to].into_iter().flatten().filter_map(|cluster| self.fleet.find(cluster)) {
            self.agenda.touch(Task::Worker(worker.name().clone()));
        }
    }

    fn update_memory(&mut self, key: &Key, old: Option<&HubJob>, new: Option<&HubJob>, now: Timestamp) {
        let live = new.filter(|job| !job.status.is_finished());
        if let Some(old) = old.filter(|old| live.is_none_or(|job| job.id.uid != old.id.uid)) {
            self.forget(old);
        }
        let Some(job) = live else { return };
        let memory = self.memories.entry(key.clone()).or_insert_with(|| {
            self.arrivals += 1;
            self.keys.insert(job.id.uid.clone(), key.clone());
            Box::new(Memory {
                ticket: Ticket { created: job.created, arrival: self.arrivals },
                terms: self.queues.terms(job),
                assigned: None,
                chosen: None,
                has_new_terms: false,
                counted: None,
                is_refused: false,
                attempt: AttemptMemory::new(now),
            })
        });
        memory.is_refused = false;
        if let Some(old) = old.filter(|old| old.attempt() != job.attempt()) {
            if memory.chosen.is_some() && old.is_waiting() {
                self.timings.push(Timing::Wait(memory.queue(), old.waited(now)));
            }
            // The scheduler may have changed the width while the record was on its way.
            let width =
                memory.assigned.take().filter(|grant| job.place().is_some_and(|place| place.worker == grant.worker));
            memory.attempt = AttemptMemory { width: width.map(|grant| grant.width), ..AttemptMemory::new(now) };
            self.scheduler.stop_waiting(&job.id.uid);
        }
        if let Some(old) = old.filter(|old| old.id.uid == job.id.uid && old.generation != job.generation) {
            // What it waited for, or was given, may not be what it needs now.
            memory.assigned = None;
            self.scheduler.stop_waiting(&job.id.uid);
            if job.place().is_some() && job.wanted_pods(&job.status) > old.wanted_pods(&old.status) {
                self.growing.insert(key.clone());
            }
        }
        self.renew_terms(key);
    }

    fn forget(&mut self, job: &HubJob) {
        self.keys.remove(&job.id.uid);
        self.scheduler.forget(&job.id.uid);
        let counted = self.memories.remove(&job.id.key).and_then(|memory| memory.counted);
        self.recount(counted, None);
    }

    pub(super) fn apply_namespaces(&mut self, change: Change<Namespace>, now: Timestamp) {
        let changed = self.namespaces.apply(change);
        changed.iter().for_each(|(key, old)| self.sort_namespace(key, old.is_none()));
        self.touch_namespaces(&self.fleet.names(), changed.into_iter().map(|(key, _)| key).collect(), now);
    }

    /// These namespaces, on the hub or on one of these workers, have changed.
    pub(super) fn touch_namespaces(&mut self, workers: &[Name], namespaces: Vec<Key>, now: Timestamp) {
        let names: BTreeSet<&Name> = namespaces.iter().map(|key| &key.name).collect();
        self.review_secret_watches(workers, &names.iter().copied().cloned().collect::<Vec<_>>(), now);
        names.iter().for_each(|name| self.touch_supplies(workers, Scope::within(name)));
        self.scheduler.forget_outlooks(workers, |need| names.contains(need.terms.template.namespace()));
        for worker in workers.iter().filter_map(|name| self.fleet.get(name)) {
            for key in namespaces.iter().filter(|key| worker.namespaces.get(key).is_some_and(|twin| twin.is_ours)) {
                self.agenda.touch(Task::Namespace(worker.name().clone(), key.clone()));
            }
            let Some(placed) = worker.cluster.as_ref().and_then(|cluster| self.placed.get(cluster)) else { continue };
            for &namespace in &names {
                let jobs = placed.range(Key::first_in(namespace)..).take_while(|key| key.namespace == *namespace);
                jobs.for_each(|key| self.agenda.touch(Task::Job(key.clone())));
            }
        }
    }

    pub(super) fn apply_registrations(&mut self, change: Change<Box<Registration>>, now: Timestamp) {
        let mut is_other_fleet = false;
        for (key, old) in self.registrations.apply(change) {
            let new = self.registrations.get(&key).cloned();
            let is_same_worker = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.id.uid == new.id.uid);
            let is_same_to_jobs = old.as_ref().map(|old| essence(old)) == new.as_ref().map(|new| essence(new));
            let [copied, copies] = [&old, &new].map(|each| each.as_ref().map(|it| it.spec.copy_secrets));
            if !is_same_worker {
                self.scheduler.remove_site(&key.name);
            }
            match new {
                Some(registration) => {
                    let Registration { labels, spec, .. } = &*registration;
                    self.scheduler.set_site(&key.name, labels, spec.preference, &spec.autoscaled_pools);
                    self.fleet.register(registration, now);
                }
                None => self.fleet.remove(&key.name),
            }
            if !is_same_worker {
                is_other_fleet = true;
            } else if !is_same_to_jobs {
                self.touch_worker(&key.name);
            }
            if is_same_worker && copied != copies {
                self.touch_supplies(std::slice::from_ref(&key.name), Scope::ALL);
            }
            if !is_same_to_jobs {
                self.review_secrets_of(&key.name, now);
            }
            self.agenda.touch(Task::Worker(key.name));
        }
        if is_other_fleet {
            self.touch_all();
        }
    }

    pub(super) fn touch_all(&mut self) {
        self.by_arrival().into_iter().for_each(|key| self.agenda.touch(Task::Job(key)));
        self.fleet.names().iter().for_each(|name| self.touch_worker(name));
        self.touch_queues();
    }

    /// The unfinished Jobs, in an order that does not depend on hashing.
    pub(super) fn by_arrival(&self) -> Vec<Key> {
        let mut jobs: Vec<_> = self.memories.iter().map(|(key, memory)| (memory.ticket.arrival, key)).collect();
        jobs.sort_unstable();
        jobs.into_iter().map(|(_, key)| key.clone()).collect()
    }
}

/// What decisions about Jobs read of a registration.
fn essence(registration: &Registration) -> impl PartialEq + use<'_> {
    let status = &registration.status;
    let ready_since = status.conditions.first().map(|ready| (&ready.status, ready.last_transition_time));
    (&registration.spec, registration.is_deleting, registration.has_finalizer(), &status.cluster_uid, ready_since)
}
