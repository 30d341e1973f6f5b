//! Upkeep of what we made on a worker, apart from any Job's own attempt.

use std::time::Duration;

use jiff::Timestamp;

use super::Decision;
use crate::{
    dispatch::{
        model::{
            job::HubJob,
            mirror::Mirror,
            step::{Step, WorkerStep},
        },
        state::Worker,
    },
    observe::Key,
    placement::Namespace,
    time::after,
};

/// For an operator to stop the pods of a workload that has ended. The mirror then stays, with its logs.
const CLEAN_UP_GRACE: Duration = Duration::from_mins(1);

pub fn mirror(worker: &Worker, key: &Key, job: Option<&HubJob>, now: Timestamp) -> Decision {
    let Some(mirror) = worker.jobs.get(key).and_then(|job| job.mirror.as_deref()).filter(|it| !it.is_deleting) else {
        return Decision::default();
    };
    match (stray(worker, mirror, job), job.and_then(|job| outlives(worker, mirror, job))) {
        // Only this very version is known to be in need of it.
        (None, Some(due)) if due <= now => {
            Step::On(worker.name().clone(), WorkerStep::Retire(mirror.id.clone())).into()
        }
        (step, due) => Decision::from(step).wake_by(due.filter(|due| *due > now)),
    }
}

/// Deletes a mirror that is not the current attempt of a live hub Job.
fn stray(worker: &Worker, mirror: &Mirror, job: Option<&HubJob>) -> Option<Step> {
    let is_stray = match job.filter(|job| job.id.uid == mirror.job) {
        Some(job) => is_over(worker, mirror, job),
        None if worker.doomed.contains(&mirror.id.uid) => true,
        // The Job may be newer than our cache of the hub.
        None => return Some(Step::ReadJob { mirror: mirror.id.clone(), job: mirror.job.clone() }),
    };
    is_stray.then(|| Step::On(worker.name().clone(), WorkerStep::DeleteMirror(mirror.id.clone())))
}

/// From when the mirror of a workload that has ended must not run on. It is charged nothing, yet some operators let
/// tenants write its status, and some leave its pods running.
fn outlives(worker: &Worker, mirror: &Mirror, job: &HubJob) -> Option<Timestamp> {
    (job.workload.is_some() && job.status.is_finished()).then_some(())?;
    if mirror.status.as_ref().is_some_and(|status| !status.is_finished()) {
        return Some(mirror.seen);
    }
    (worker.spec().drain && worker.pods_of(&job.id.uid).unfinished > 0).then(|| after(mirror.seen, CLEAN_UP_GRACE))
}

/// Whatever makes this true stays true, so a stale `job` cannot condemn a live mirror.
fn is_over(worker: &Worker, mirror: &Mirror, job: &HubJob) -> bool {
    let Some(record) = &job.record else { return job.is_deleting };
    let is_finished = job.status.is_finished();
    let is_here = |place: &&_| worker.holds(place);
    let is_current = record.place.as_ref().filter(is_here).is_some_and(|place| place.has(mirror, record.attempt));
    let may_be_adopted = mirror.attempt > record.attempt && !is_finished;
    // A finished mirror stays for its logs, but not on a worker that we are giving up.
    job.is_deleting || !(is_current || may_be_adopted) || (is_finished && worker.registration.is_deleting)
}

pub fn orphan(worker: &Worker, key: &Key) -> Option<Step> {
    Some(Step::On(worker.name().clone(), WorkerStep::DeletePod(worker.orphans.get(key)?.clone())))
}

/// Keeps the Pod Security labels of a namespace that we made equal to the hub's.
pub fn namespace(worker: &Worker, hub: &Namespace) -> Option<Step> {
    let twin = worker.namespaces.get(&hub.id.key)?;
    Some(Step::On(worker.name().clone(), WorkerStep::Relabel(twin.clone(), hub.relabel(twin)?)))
}
