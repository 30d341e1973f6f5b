//! What only the other kinds of workload have: annexes on the hub, and CRDs that come and go.

use std::sync::Arc;

use jiff::Timestamp;

use super::Dispatcher;
use crate::{
    dispatch::model::{
        annex::{Annexes, PlacementRecord, Runtime},
        input::{Lack, WorkloadNews},
        job::HubJob,
        mirror::WorkerJob,
        step::{Step, Task},
    },
    kinds::KindRef,
    observe::{Cache, Change, Key, Name, Version},
};

#[derive(Debug, Default)]
pub struct AnnexCaches {
    records: Cache<PlacementRecord>,
    /// The cluster-wide ones, and then those in namespaces.
    runtimes: [Cache<Arc<Runtime>>; 2],
}

impl AnnexCaches {
    fn of(&self, job: &HubJob) -> Annexes<'_> {
        let runtime = job.workload.as_ref().and_then(|workload| workload.runtime_key.as_ref());
        Annexes {
            record: self.records.get(&PlacementRecord::key(&job.id.key.namespace, &job.id.uid)),
            runtime: runtime.and_then(|key| self.runtimes.iter().find_map(|cache| cache.get(key))),
        }
    }

    /// Whether we know if the workload has a record. Nothing is decided about it until then.
    pub fn know_record_of(&self, job: &Key) -> bool {
        self.records.is_synced() || !job.kind.is_some_and(|kind| kind.has_record_object())
    }

    pub fn collect(&self, key: &Key) -> Option<Step> {
        self.records.get(key).filter(|record| record.is_orphan).map(|record| Step::DeleteRecord(record.id.clone()))
    }
}

impl Dispatcher {
    /// Gives a cached workload its annexes. Returns it as it was, if it has any.
    pub(super) fn annex(&mut self, key: &Key) -> Option<Arc<HubJob>> {
        let cached = self.jobs.get_mut(key).filter(|job| job.workload.is_some())?;
        let whole = cached.with_annexes(self.annexes.of(cached))?;
        Some(std::mem::replace(cached, whole))
    }

    pub(super) fn apply_records(&mut self, change: Change<PlacementRecord>, now: Timestamp) {
        let was_synced = self.annexes.records.is_synced();
        let mut owners = Vec::new();
        for (key, old) in self.annexes.records.apply(change) {
            let name = self.annexes.records.get(&key).or(old.as_ref()).map(|record| record.workload.clone());
            let owner = |kind| Some(Key { name: name.clone()?, kind: Some(kind), ..key.clone() });
            owners.extend(self.jobs.kinds().filter(|kind| kind.has_record_object()).filter_map(owner));
            self.agenda.touch(Task::Record(key));
        }
        if !was_synced {
            owners = self.jobs.of_kinds(|kind| kind.has_record_object()).map(|job| job.id.key.clone()).collect();
        }
        self.renew_annexes(owners, now);
    }

    pub(super) fn apply_runtimes(&mut self, cache: usize, change: Change<Arc<Runtime>>, now: Timestamp) {
        let changed: Vec<_> = self.annexes.runtimes[cache].apply(change).into_iter().map(|(key, _)| key).collect();
        let is_changed = |job: &&Arc<HubJob>| {
            job.workload.as_ref().and_then(|it| it.runtime_key.as_ref()).is_some_and(|key| changed.contains(key))
        };
        let users = self.jobs.of_kinds(|kind| kind.needs_runtime()).filter(is_changed);
        self.renew_annexes(users.map(|job| job.id.key.clone()).collect(), now);
    }

    fn renew_annexes(&mut self, workloads: Vec<Key>, now: Timestamp) {
        for key in workloads {
            if let Some(old) = self.annex(&key) {
                self.job_changed(key, Some(old), false, now);
            }
        }
    }

    /// Whether MultiKueue may take the Job, so that we must not.
    pub(super) fn is_rivals(&self, job: &HubJob) -> bool {
        job.is_contested && job.attempt() == 0 && self.rivalry.is_some()
    }

    pub(super) fn apply_rivalry(&mut self, rivalry: Option<String>) {
        if std::mem::replace(&mut self.rivalry, rivalry).is_some() != self.rivalry.is_some() {
            self.touch_all();
        }
    }

    pub(super) fn apply_worker_kind(
        &mut self,
        name: &Name,
        kind: KindRef,
        news: WorkloadNews<WorkerJob>,
        now: Timestamp,
    ) {
        let Some(worker) = self.fleet.get_mut(name) else { return };
        let lack = news.as_ref().err().cloned();
        if worker.kinds.insert(kind, lack.clone()) != Some(lack) {
            let jobs = self.jobs.of_kinds(|each| each == kind).map(|job| Task::Job(job.id.key.clone()));
            let mirrors =
                worker.jobs.of_kinds(|each| each == kind).map(|job| Task::Stray(name.clone(), job.id.key.clone()));
            jobs.chain(mirrors).for_each(|task| self.agenda.touch(task));
        }
        if let Some(change) = known_change(news) {
            self.apply_worker_jobs(name, Some(kind), change, now);
        }
    }
}

/// Without its CRD, a kind has no objects. If it only cannot be read, they may all be there.
pub(super) fn known_change<T>(news: WorkloadNews<T>) -> Option<Change<T>> {
    match news {
        Ok(change) => Some(change),
        Err(Lack::Undefined) => Some(Change::Listed(Vec::new(), Version::default())),
        Err(Lack::Unreadable(_)) => None,
    }
}
