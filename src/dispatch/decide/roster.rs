//! The finalizer and the status of a `WorkerCluster`.

use std::time::Duration;

use jiff::Timestamp;

use super::Decision;
use crate::{
    api::{Awaited, ObjectCondition, WorkerStatus, names},
    dispatch::{
        model::{job::HubJob, mirror::Mirror, reference::Scope, step::Step},
        state::{Link, Worker},
    },
    observe::finalizers_due,
    time::after,
};

/// Counts change with every Job, so they alone cause a write at most this often.
const COUNTS_INTERVAL: Duration = Duration::from_secs(3);
const MAX_AWAITED: usize = 20;

/// `jobs` are the `count` unfinished Jobs that are placed on the worker.
pub fn decide<'a>(worker: &Worker, count: usize, jobs: impl Iterator<Item = &'a HubJob>, now: Timestamp) -> Decision {
    if let Some(step) = finalizer(worker, count) {
        return step.into();
    }
    let registration = &worker.registration;
    let Some(ready) = ready_condition(worker, now) else { return Decision::default() };
    let shown = &registration.status;
    let status = WorkerStatus {
        conditions: vec![ready],
        version: worker.version.clone(),
        nodes: if worker.nodes.is_synced() { Some(worker.nodes.values().len() as i64) } else { shown.nodes },
        held_nodes: if worker.nodes.is_synced() { Some(worker.held_nodes) } else { shown.held_nodes },
        jobs: Some(count as i64),
        cluster_uid: worker.cluster.as_deref().map(String::from),
        server: worker.server.clone(),
        kubeconfig_digest: worker
            .credential
            .as_ref()
            .map(|known| known.digest.clone())
            .or(shown.kubeconfig_digest.clone()),
        credential_expires: worker.credential_expires(),
        silent_since: worker.silent_since,
        waiting_for: Some(awaited(worker, count, jobs)).filter(|awaited| !awaited.is_empty()),
    };
    if status == *shown {
        return Decision::default();
    }
    let counts_aside = WorkerStatus {
        nodes: shown.nodes,
        held_nodes: shown.held_nodes,
        jobs: shown.jobs,
        waiting_for: shown.waiting_for.clone(),
        ..status.clone()
    };
    let due = after(worker.status_written, COUNTS_INTERVAL);
    if counts_aside == *shown && now < due {
        return Decision::default().wake_by(Some(due));
    }
    Step::WriteWorkerStatus(registration.id.clone(), Box::new(status)).into()
}

fn finalizer(worker: &Worker, jobs: usize) -> Option<Step> {
    let registration = &worker.registration;
    let is_done = || jobs == 0 && is_clean(worker);
    let finalizers = finalizers_due(&registration.finalizers, names::FINALIZER, registration.is_deleting, is_done)?;
    Some(Step::SetFinalizers(registration.id.clone(), finalizers))
}

/// Whether we may stop looking after the worker.
fn is_clean(worker: &Worker) -> bool {
    match worker.link {
        Link::Up => {
            worker.mirrors().all(|mirror| mirror.is_deleting)
                && worker.orphans.is_empty()
                && (worker.spec().out_of_service
                    || !(worker.stock.is_listing() || worker.stock.copies(Scope::ALL).next().is_some()))
        }
        Link::Connecting(_) => false,
        Link::Down(_) => worker.spec().out_of_service || !(is_unseen(worker) || worker.mirrors().any(may_run)),
    }
}

/// It has been in use, and this process has never listed what is on it.
fn is_unseen(worker: &Worker) -> bool {
    worker.cluster.is_some() && !worker.jobs.is_synced()
}

fn may_run(mirror: &Mirror) -> bool {
    !mirror.is_finished() && !mirror.is_held && !mirror.is_deleting
}

/// `None` while connecting, so that a restart or a new token changes no status.
fn ready_condition(worker: &Worker, now: Timestamp) -> Option<ObjectCondition> {
    let (status, (reason, message)) = (if worker.is_ready() { "True" } else { "False" }, worker.readiness(now)?);
    Some(ObjectCondition {
        kind: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: worker.registration.generation,
        last_transition_time: ObjectCondition::since(&worker.registration.status.conditions, status, now),
    })
}

fn awaited<'a>(worker: &Worker, count: usize, jobs: impl Iterator<Item = &'a HubJob>) -> Vec<Awaited> {
    let is_deleting = worker.registration.is_deleting;
    if is_deleting && count == 0 {
        let reason = "its mirror may still be running; if the worker is gone, set outOfService";
        let leftovers = worker.mirrors().filter(|mirror| may_run(mirror)).map(|mirror| mirror.id.key.to_string());
        let leftovers = leftovers.chain(is_unseen(worker).then(|| "any".into())).take(MAX_AWAITED);
        let copies = worker.stock.refusals.iter().take(MAX_AWAITED).map(|(copy, why)| Awaited {
            job: copy.key.to_string(),
            reason: format!("our copy of {copy} cannot be deleted: {why}; to leave it, set outOfService"),
        });
        return leftovers.map(|job| Awaited { job, reason: reason.into() }).chain(copies).collect();
    }
    let reason = |job: &HubJob| match job.anchor(&job.status, job.place().is_some_and(|place| place.started)) {
        _ if !worker.is_ready() => "the worker is not Ready; if it is gone, set outOfService",
        _ if !worker.spec().drain => "it has not finished; jobferry drain moves it",
        Some(anchor) => anchor,
        None => "it is moving, and its pods are stopping",
    };
    let listed = if is_deleting || worker.spec().drain { MAX_AWAITED } else { 0 };
    jobs.take(listed).map(|job| Awaited { job: job.id.key.to_string(), reason: reason(job).into() }).collect()
}
