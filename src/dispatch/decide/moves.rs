//! When a Job leaves its worker, and the one procedure by which it does.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Decision,
    attempt::Attempt,
    bars,
    draft::{Draft, Shown},
    life::{self, View},
    workloads,
};
use crate::{
    dispatch::model::{
        input::{Lack, Outage},
        mirror::Mirror,
        record::{Cause, Place, Setback},
        step::{Purpose, WorkerStep},
    },
    placement::Gate,
    text::clean,
    time::{after, doubled, whole_seconds},
};

/// The Job controller waits at most this long before it replaces a failed pod.
const LONGEST_POD_BACKOFF: Duration = Duration::from_mins(10);
/// A refusal is cheap to repeat, and often passes: a quota frees up.
const PAUSE_AFTER_REFUSAL: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(5));
const MAX_TROUBLE_BYTES: usize = 1024;
const SHORTEST_PAUSE_AFTER_TIMEOUT: Duration = Duration::from_mins(1);

/// Why the Job has to leave a Ready worker, if it does.
pub fn cause(attempt: &Attempt, draft: &Draft) -> Option<Cause> {
    let job = attempt.view.job;
    let is_running = attempt.mirror.is_some_and(|mirror| !mirror.is_suspended && !mirror.is_deleting);
    let is_anchored =
        !is_uncommitted(attempt.view, attempt.place) && job.anchor(&draft.status, attempt.has_started()).is_some();
    // Only the mirror's own version proves that no suspension of ours has landed, or still can.
    let stays_by_itself = attempt.mirror.and_then(|mirror| job.anchor(mirror.status.as_ref()?, false)).is_some();
    match attempt.place.leaving {
        // A pod succeeded just before we could suspend its mirror.
        Some(Cause::Drain | Cause::Preempted | Cause::StartTimeout)
            if is_running && stays_by_itself && !job.spec.suspend =>
        {
            None
        }
        Some(_) if job.spec.suspend => Some(Cause::Suspend),
        Some(cause) => Some(cause),
        None if attempt.mirror.is_some_and(|mirror| mirror.is_deleting) => Some(Cause::MirrorDeleted),
        None if attempt.is_mirror_missing() => missing_mirror(attempt),
        None if draft.status.outcome().is_some() => None,
        None if job.spec.suspend => Some(Cause::Suspend),
        None if is_edited(attempt) => Some(Cause::Edit),
        None if !is_running && life::is_past_deadline(attempt.view) => Some(Cause::Deadline),
        None => {
            obstacle_to_start(attempt).or_else(|| if is_anchored { None } else { better_elsewhere(attempt, draft) })
        }
    }
}

/// Only a fresh read tells a missing mirror from a cache that lags.
fn missing_mirror(attempt: &Attempt) -> Option<Cause> {
    let existed = attempt.place.mirror.is_some() || attempt.last_seen().is_some();
    attempt.inspected_pods().map(|_| if existed { Cause::MirrorDeleted } else { Cause::NameTaken })
}

/// The Job was suspended, edited and resumed before we saw any of it.
fn is_edited(attempt: &Attempt) -> bool {
    let job = attempt.view.job;
    let is_newer = attempt.mirror.map_or(job.generation > 1, |mirror| job.generation > mirror.generation);
    match attempt.mirror.filter(|_| job.workload.is_some()) {
        // Other kinds can be edited while they run. A held mirror has run nothing, and is made anew.
        Some(mirror) => is_newer && mirror.is_held,
        None => (is_newer || job.workload.is_some()) && job.shape() != attempt.place.shape,
    }
}

fn obstacle_to_start(attempt: &Attempt) -> Option<Cause> {
    if attempt.mirror.is_some_and(|mirror| !mirror.is_held) {
        return None;
    }
    if matches!(attempt.gate(), Some(Gate::Closed(_))) {
        return Some(Cause::NamespaceClosed);
    }
    let is_refused = attempt.view.memory.attempt.trouble.as_ref().is_some_and(|trouble| trouble.is_refusal);
    let is_refused = is_refused || attempt.lack().is_some();
    ((attempt.mirror.is_none() && is_refused) || attempt.readiness().lack().is_some()).then_some(Cause::Refused)
}

fn better_elsewhere(attempt: &Attempt, draft: &Draft) -> Option<Cause> {
    if attempt.view.memory.attempt.preempted_by.is_some() {
        return Some(Cause::Preempted);
    }
    if attempt.worker.spec().drain {
        return Some(Cause::Drain);
    }
    start_deadline(attempt, draft).filter(|due| *due <= attempt.view.now).map(|_| Cause::StartTimeout)
}

/// The next time at which [`cause`] may change by itself.
pub fn next_timeout(attempt: &Attempt, draft: &Draft) -> Option<Timestamp> {
    let timeouts = start_deadline(attempt, draft).into_iter().chain(attempt.view.job.deadline());
    timeouts.filter(|due| *due > attempt.view.now).min()
}

/// When `startTimeout` runs out, if the Job wants pods and has none on a node; or not all, if it is a gang.
fn start_deadline(attempt: &Attempt, draft: &Draft) -> Option<Timestamp> {
    let (view, memory, status) = (attempt.view, &attempt.view.memory.attempt, &draft.status);
    let needed = match (view.job.wishes.is_gang, draft.narrowed_to(), view.job.wanted_pods(status)) {
        _ if view.job.workload.is_some() => workloads::pods_needed(attempt, draft),
        // A gang that grew from nothing, and does not fit here, has to look elsewhere.
        (true, Some(0) | None, wanted) | (true, Some(wanted), _) => wanted,
        (false, narrowed, wanted) => narrowed.unwrap_or(wanted).min(1),
    };
    if attempt.pods.bound.max(status.ready.unwrap_or(0)) >= needed {
        return None;
    }
    let mut wait = attempt.worker.spec().start_timeout.duration();
    // The record's time is rounded down. A worker that was away gets the whole time anew.
    let mut since = after(attempt.place.since.max(attempt.worker.ready_since(view.now)), Duration::from_secs(1));
    // Without a mirror, the time before this process knew of the attempt says nothing about the worker.
    let has_started = attempt.has_started();
    if has_started || attempt.mirror.is_none() {
        since = since.max(memory.pods_changed);
    }
    if has_started && attempt.pods.unfinished < needed && attempt.mirror.is_some_and(|mirror| !mirror.is_suspended) {
        wait = wait.saturating_add(LONGEST_POD_BACKOFF);
    }
    Some(after(since, wait))
}

/// No mirror of the attempt can have run, and none can start without a new write to the record.
fn is_uncommitted(view: &View, place: &Place) -> bool {
    place.mirror.is_none() && (!place.direct || view.memory.attempt.is_unsent)
}

/// The move: record it, suspend the mirror, copy its last counters, delete it, and queue the Job
/// again once none of its pods is left.
pub fn leave(attempt: &Attempt, cause: Cause, mut draft: Draft) -> Decision {
    let (view, place) = (attempt.view, attempt.place);
    if place.leaving.is_none() {
        draft.purpose = Purpose::Move(place.worker.clone(), cause);
        note_setback(attempt, cause, &mut draft);
        let preempted_by = view.memory.attempt.preempted_by.as_ref().filter(|_| cause == Cause::Preempted);
        draft.record.preempted_by = preempted_by.map(|job| job.to_string());
    }
    if is_uncommitted(view, place) && attempt.mirror.is_none_or(|mirror| mirror.is_held) {
        return release(view, place, cause, draft);
    }
    draft.record_mirror();
    if attempt.mirror.is_none() && place.leaving.is_some() && attempt.until_podless().is_none() {
        return release(view, place, cause, draft);
    }
    draft.record.place.iter_mut().for_each(|place| place.leaving = Some(cause));
    draft.say(Shown::Moving, &format!("The Job is leaving worker {}: {}.", place.worker, draft.record.explain(cause)));
    if attempt.mirror.is_none() {
        draft.status.show_no_pods();
        draft.status.terminating = Some(attempt.pods.unfinished);
    }
    match (draft.write(), attempt.mirror) {
        (Some(write), _) => write.into(),
        (None, Some(mirror)) => Decision::from(stop(attempt, mirror).map(|step| attempt.step(step)))
            .wake_by(workloads::stop_deadline(attempt).filter(|due| *due > view.now)),
        (None, None) => attempt.until_podless().unwrap_or_default(),
    }
}

fn stop(attempt: &Attempt, mirror: &Mirror) -> Option<WorkerStep> {
    let status = mirror.status.as_ref().filter(|_| !mirror.is_deleting)?;
    let is_drained = mirror.is_stopping() && status.is_idle() && attempt.pods.unfinished == 0;
    if mirror.is_held {
        Some(WorkerStep::Retire(mirror.id.clone()))
    } else if status.outcome().is_some() {
        // It ends here by itself.
        None
    } else if !mirror.is_suspended {
        Some(WorkerStep::Suspend(mirror.id.clone()))
    } else {
        let is_overdue = workloads::stop_deadline(attempt).is_some_and(|due| due <= attempt.view.now);
        (is_drained || is_overdue).then(|| WorkerStep::Retire(mirror.id.clone()))
    }
}

/// Keeps the Job away from this worker for a while, and for longer each time.
fn note_setback(attempt: &Attempt, cause: Cause, draft: &mut Draft) {
    let timeout = attempt.worker.spec().start_timeout;
    let trouble = attempt.view.memory.attempt.trouble.as_ref().map(|trouble| trouble.message.clone());
    let trouble = attempt
        .readiness()
        .lack()
        .or(trouble)
        .map_or_else(String::new, |why| format!(": {}", clean(&why, MAX_TROUBLE_BYTES)));
    let ((first, longest), why) = if cause == Cause::Refused {
        (PAUSE_AFTER_REFUSAL, format!("refused the Job{trouble}"))
    } else if cause == Cause::StartTimeout {
        let first = timeout.duration().max(SHORTEST_PAUSE_AFTER_TIMEOUT);
        let what = if attempt.pods.bound > 0 { "not all pods reached a node" } else { "no pod reached a node" };
        ((first, first.saturating_mul(16)), format!("{what} within startTimeout ({timeout}){trouble}"))
    } else {
        return;
    };
    let (worker, setbacks) = (attempt.worker.name(), &mut draft.record.setbacks);
    let count = 1 + setbacks.extract_if(.., |setback| setback.worker == *worker).map(|s| s.count).sum::<u32>();
    let until = whole_seconds(after(attempt.view.now, doubled(first, count, longest)));
    setbacks.push(Setback { worker: worker.clone(), count, until, why });
}

/// Ends the attempt. Whatever is left of it on the worker is the collector's from then on.
pub fn release(view: &View, place: &Place, cause: Cause, mut draft: Draft) -> Decision {
    // Giving up on a mirror that may still run is news, even in the middle of a move.
    if place.leaving.is_none() || matches!(cause, Cause::WorkerLost | Cause::OutOfService) {
        draft.purpose = Purpose::Move(place.worker.clone(), cause);
    }
    draft.record_mirror();
    // What a deleted mirror did last is unknown.
    let may_have_run = cause == Cause::MirrorDeleted || draft.record.place.as_ref().is_some_and(|place| place.started);
    // The same write may begin the next attempt, which must not inherit this one's mirror.
    (draft.record.place, draft.seen) = (None, None);
    if cause == Cause::OutOfService {
        draft.record.home = None;
    } else if view.job.has_local_data && may_have_run {
        draft.record.home = Some(place.cluster.clone());
    }
    life::unplaced(view, draft)
}

/// The Job's worker is not Ready.
pub fn out_of_touch(attempt: &Attempt, outage: &Outage, mut draft: Draft) -> Decision {
    let (view, place, job) = (attempt.view, attempt.place, attempt.view.job);
    if is_uncommitted(view, place) {
        return release(view, place, Cause::WorkerNotReady, draft);
    }
    let is_decided = draft.status.outcome().is_some();
    let is_free = attempt.worker.is_lost
        && job.may_overlap()
        && (is_decided || job.anchor(&draft.status, attempt.has_started()).is_none());
    if is_free && (is_decided || life::is_past_deadline(view) || life::assigned(view).is_some()) {
        return release(view, place, Cause::WorkerLost, draft);
    }
    let outlook = match (attempt.worker.is_lost, is_free) {
        (false, _) => "",
        (true, true) => " The Job restarts once another worker has room.",
        (true, false) => " The Job must not run twice, so it waits until the worker returns or is marked outOfService.",
    };
    let (worker, reason) = (attempt.worker.name(), outage.reason);
    draft.say(Shown::Stale, &format!("This status may be stale: worker {worker} is not Ready ({reason}).{outlook}"));
    let step = draft.write();
    if is_free && !job.spec.suspend { life::ask_for_worker(view, &draft.record, step) } else { step.into() }
}

/// The worker is Ready, but does not show us the objects of the workload's kind.
pub fn out_of_sight(attempt: &Attempt, lack: &Lack, mut draft: Draft) -> Decision {
    let (view, place) = (attempt.view, attempt.place);
    if is_uncommitted(view, place) {
        return release(view, place, Cause::WorkerNotReady, draft);
    }
    let why = view.job.id.key.kind.map(|kind| bars::for_kind(kind, lack)).unwrap_or_default();
    draft.say(Shown::Stale, &format!("This status may be stale. On worker {}, {why}.", place.worker));
    draft.write().into()
}

/// No `WorkerCluster` leads to the Job's cluster, as after its finalizer was removed by hand.
pub fn unregistered(view: &View, place: &Place, mut draft: Draft) -> Decision {
    if view.fleet.get(&place.worker).is_some_and(|namesake| namesake.spec().out_of_service) {
        return release(view, place, Cause::OutOfService, draft);
    }
    if is_uncommitted(view, place) {
        return release(view, place, Cause::WorkerNotReady, draft);
    }
    let message = format!(
        "This status may be stale: the cluster of worker {0} is no longer registered. Register it again, or create \
         a WorkerCluster {0} with outOfService to release the Job.",
        place.worker
    );
    draft.say(Shown::Stale, &message);
    draft.write().into()
}
