//! Upkeep of what we made on a worker, apart from any Job's own attempt.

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
};

/// Deletes a mirror that is not the current attempt of a live hub Job.
pub fn stray(worker: &Worker, key: &Key, job: Option<&HubJob>) -> Option<Step> {
    let mirror = worker.jobs.get(key)?.mirror.as_deref().filter(|mirror| !mirror.is_deleting)?;
    let is_stray = match job.filter(|job| job.id.uid == mirror.job) {
        // Only this very version is known to be in need of it.
        Some(job) if outlives(worker, mirror, job) && !is_over(worker, mirror, job) => {
            return Some(Step::On(worker.name().clone(), WorkerStep::Retire(mirror.id.clone())));
        }
        Some(job) => is_over(worker, mirror, job),
        None if worker.doomed.contains(&mirror.id.uid) => true,
        // The Job may be newer than our cache of the hub.
        None => return Some(Step::ReadJob { mirror: mirror.id.clone(), job: mirror.job.clone() }),
    };
    is_stray.then(|| Step::On(worker.name().clone(), WorkerStep::DeleteMirror(mirror.id.clone())))
}

/// A workload that has ended is charged nothing, so its pods must not go on where that matters. Some operators let
/// tenants write the status, and some leave pods running.
fn outlives(worker: &Worker, mirror: &Mirror, job: &HubJob) -> bool {
    let is_unfinished = mirror.status.as_ref().is_some_and(|status| !status.is_finished());
    let blocks_drain = worker.spec().drain && worker.pods_of(&job.id.uid).unfinished > 0;
    job.workload.is_some() && job.status.is_finished() && (is_unfinished || blocks_drain)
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
