//! Finds the hub Job that a sign of trouble on a worker belongs to.

use super::Dispatcher;
use crate::{
    observe::{Id, Name},
    trouble::{Run, Source},
};

impl Dispatcher {
    /// `None` unless the Job's record names this worker, so that no worker can speak for another's Jobs.
    pub fn run_of(&self, name: &Name, source: &Source) -> Option<Run> {
        let worker = self.fleet.get(name)?;
        let (key, uid, attempt) = match source {
            Source::Pod { job, job_uid, attempt, .. } => {
                (self.keys.get(job_uid).unwrap_or(job), job_uid, Some(*attempt))
            }
            Source::PodEvent(key, uid) => {
                let job = worker.pod(key).filter(|pod| pod.id.uid == *uid)?.occupant.job.as_ref()?;
                (self.keys.get(job)?, job, None)
            }
            Source::MirrorEvent(key, uid) => {
                let mirror = worker.jobs.get(key)?.mirror.as_ref().filter(|mirror| mirror.id.uid == *uid)?;
                (key, &mirror.job, Some(mirror.attempt))
            }
        };
        let job = self.jobs.get(key).filter(|job| job.id.uid == *uid && !job.is_deleting)?;
        let record = job.record.as_ref()?;
        let is_current = worker.holds(record.place.as_ref()?) && attempt.is_none_or(|it| it == record.attempt);
        is_current.then(|| Run { job: job.id.clone(), attempt: record.attempt, worker: name.clone() })
    }

    pub fn has_job(&self, job: &Id) -> bool {
        self.jobs.get(&job.key).is_some_and(|known| known.id.uid == job.uid)
    }

    /// The worker is known to have this very version of an unfinished pod.
    pub fn has_pod(&self, worker: &str, pod: &Id) -> bool {
        let worker = self.fleet.get(worker).filter(|worker| worker.is_ready());
        worker.and_then(|worker| worker.pod(&pod.key)).is_some_and(|known| known.id == *pod)
    }
}
