//! Applies changes on a worker, and marks the tasks that read what changed.

use jiff::Timestamp;

use super::{Dispatcher, Link, Timing};
use crate::{
    dispatch::model::{
        input::{Identity, Outage, WorkerInput},
        mirror::WorkerJob,
        pod::Pod,
        reference::Scope,
        step::{Notice, Task},
    },
    kinds::KindRef,
    observe::{Change, Key, Name},
};

impl Dispatcher {
    /// Checks who answered for a worker, to a request sent at `asked`. Its data is wanted only if this passes.
    pub fn admit(&mut self, name: &Name, identity: &Identity, asked: Timestamp) -> Result<(), Outage> {
        let was_silent = self.fleet.get(name).is_some_and(|worker| worker.silent_since.is_some());
        self.fleet.admit(name, identity, asked)?;
        if was_silent {
            let silent = self.fleet.all().filter(|worker| worker.silent_since.is_some());
            let silent: Vec<_> = silent.map(|worker| worker.name().clone()).collect();
            silent.iter().chain([name]).for_each(|name| self.touch_worker(name));
        }
        self.agenda.touch(Task::Worker(name.clone()));
        Ok(())
    }

    pub(super) fn apply_worker(&mut self, name: &Name, input: WorkerInput, now: Timestamp) {
        let Some(worker) = self.fleet.get_mut(name) else { return };
        let was_ready = worker.is_ready();
        match input {
            WorkerInput::Connecting => {
                (worker.link, worker.is_lost) = (Link::Connecting(now), false);
                self.touch_worker(name);
            }
            WorkerInput::Synced if worker.cluster.is_none() => {}
            WorkerInput::Synced => {
                worker.link = Link::Up;
                self.agenda.forgive(name);
                self.touch_worker(name);
            }
            WorkerInput::Failed(outage) => {
                if self.fleet.fail(name, outage) {
                    self.touch_worker(name);
                }
                self.agenda.touch(Task::Worker(name.clone()));
            }
            WorkerInput::Nodes(change) => {
                if self.scheduler.site_mut(name).is_some_and(|site| worker.apply_nodes(change, site)) {
                    self.agenda.touch(Task::Worker(name.clone()));
                }
            }
            WorkerInput::Namespaces(change) => {
                let changed = worker.namespaces.apply(change).into_iter().map(|(key, _)| key).collect();
                self.touch_namespaces(std::slice::from_ref(name), changed, now);
            }
            WorkerInput::Policies(kind, change) => self.scheduler.apply_policies(name, kind, change),
            WorkerInput::Pods(change) => self.apply_pods(name, change, now),
            WorkerInput::Jobs(change) => self.apply_worker_jobs(name, None, change, now),
            WorkerInput::Workloads(kind, news) => self.apply_worker_kind(name, kind, news, now),
            WorkerInput::Stock(shelf, news) => self.apply_stock(Some(name), &shelf, news),
        }
        if was_ready != self.is_ready(name) {
            self.review_secrets_of(name, now);
        }
    }

    /// The worker's link or registration has changed, which all its tasks read.
    pub(super) fn touch_worker(&mut self, name: &Name) {
        let Some(worker) = self.fleet.get(name) else { return };
        let placed = worker.cluster.as_ref().and_then(|cluster| self.placed.get(cluster)).into_iter().flatten();
        let namesakes = worker.jobs.values().map(|job| &job.id.key).filter(|key| self.memories.contains_key(key));
        // Jobs that wait for this cluster or this name are in no index, and matter only when it is given up.
        let released = self.jobs.values().map(|job| &job.id.key).take_while(|_| worker.spec().out_of_service);
        let ours = worker.namespaces.values().filter(|namespace| namespace.is_ours);
        let tasks = (placed.chain(namesakes).chain(released).cloned().map(Task::Job))
            .chain(worker.mirrors().map(|mirror| Task::Stray(name.clone(), mirror.id.key.clone())))
            .chain(worker.orphans.keys().map(|pod| Task::Orphan(name.clone(), pod.clone())))
            .chain(ours.map(|namespace| Task::Namespace(name.clone(), namespace.id.key.clone())))
            .chain([Task::Worker(name.clone())]);
        tasks.for_each(|task| self.agenda.touch(task));
        self.touch_copies(std::slice::from_ref(name), Scope::ALL);
        self.scheduler.reconsider(name);
    }

    fn apply_pods(&mut self, name: &Name, change: Change<Pod>, now: Timestamp) {
        let (Some(worker), Some(site)) = (self.fleet.get_mut(name), self.scheduler.site_mut(name)) else { return };
        for news in worker.apply_pods(change, site) {
            if worker.orphans.contains_key(&news.pod) {
                self.agenda.touch(Task::Orphan(name.clone(), news.pod));
            }
            let Some(key) = self.keys.get(&news.job) else { continue };
            if self.jobs.get(key).and_then(|job| job.place()).is_some_and(|place| worker.holds(place))
                && let Some(memory) = self.memories.get_mut(key)
            {
                memory.attempt.had_bound_pod |= news.is_bound;
                memory.attempt.pods_changed = now;
                self.agenda.touch(Task::Job(key.clone()));
            }
        }
    }

    pub(super) fn apply_worker_jobs(
        &mut self,
        name: &Name,
        kind: Option<KindRef>,
        change: Change<WorkerJob>,
        now: Timestamp,
    ) {
        let Some(worker) = self.fleet.get_mut(name) else { return };
        if worker.registration.is_deleting {
            self.agenda.touch(Task::Worker(name.clone()));
        }
        for (key, old) in worker.jobs.apply(kind, change) {
            self.fleet.index_job(name, &key);
            self.worker_job_changed(name, &key, old, now);
            self.account_for(name, &key);
            self.announce(name, &key, now);
        }
    }

    fn worker_job_changed(&mut self, name: &Name, key: &Key, old: Option<WorkerJob>, now: Timestamp) {
        let Some(worker) = self.fleet.get_mut(name) else { return };
        let old = old.and_then(|job| job.mirror);
        let mut new = worker.jobs.get_mut(key).and_then(|job| job.mirror.as_mut());
        if let Some(mirror) = &mut new {
            mirror.seen = now;
            mirror.forget_failures_since(old.as_deref());
            mirror.condense(self.jobs.get(key));
            self.agenda.touch(Task::Stray(name.clone(), key.clone()));
        }
        let is_news = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.status != new.status && !new.is_held);
        let departed = old.filter(|old| new.is_none_or(|new| new.id.uid != old.id.uid));
        departed.as_ref().map(|mirror| worker.doomed.remove(&mirror.id.uid));

        let (Some(job), Some(memory)) = (self.jobs.get(key), self.memories.get_mut(key)) else { return };
        self.agenda.touch(Task::Job(key.clone()));
        let place = job.place().filter(|place| worker.holds(place));
        if is_news && place.is_some() {
            memory.attempt.news.get_or_insert(now);
        }
        let is_current = |mirror: &_| place.is_some_and(|place| place.has(mirror, job.attempt()));
        if let Some(mirror) = departed.filter(|mirror| mirror.job == job.id.uid && is_current(mirror)) {
            (memory.attempt.departed, memory.attempt.inspection) = (Some(mirror), None);
        }
    }

    /// Notes the Event for a dispatch, the first time that we see its mirror runnable.
    fn announce(&mut self, name: &Name, key: &Key, now: Timestamp) {
        let (Some(job), Some(memory)) = (self.jobs.get(key), self.memories.get_mut(key)) else { return };
        let mirror = self.fleet.get(name).filter(|worker| worker.is_ready()).and_then(|worker| worker.mirror_of(job));
        let is_new = job.place().zip(mirror).is_some_and(|(place, mirror)| {
            place.has(mirror, job.attempt()) && !mirror.is_held && !place.started && place.leaving.is_none()
        });
        if is_new && !std::mem::replace(&mut memory.attempt.is_announced, true) && self.is_leading {
            self.notices.push(Notice {
                job: job.id.clone(),
                attempt: job.attempt(),
                worker: name.clone(),
                cause: None,
            });
            let chosen = memory.chosen.take();
            self.time(Timing::Dispatch, chosen, now);
        }
    }
}
