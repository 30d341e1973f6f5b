//! Where the attempt of a workload differs from that of a Job: its status is copied whole, and so is an edit.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    attempt::Attempt,
    draft::{Draft, Shown},
    life::View,
};
use crate::{
    api::names,
    dispatch::{
        model::{
            mirror::Mirror,
            status::Status,
            step::{Step, WorkerStep},
        },
        state::RefusedStatus,
    },
    placement::{Gate, Resources},
    time::after,
};

/// Nothing tells a placed workload that its Queue's use has fallen.
const LIMIT_RECHECK: Duration = Duration::from_secs(3);
const STOP_GRACE: Duration = Duration::from_secs(30);

pub fn copy_status(attempt: &Attempt, mirror: &Mirror, draft: &mut Draft) {
    let Some((status, native)) = mirror.status.as_ref().and_then(|it| Some((it, it.native.as_ref()?))) else { return };
    // Our own move has stopped it, or it has not noticed its release yet.
    let is_our_doing = !attempt.view.job.spec.suspend && (attempt.place.leaving.is_some() || !mirror.is_suspended);
    if status.outcome().is_some() || !(native.is_stopped && is_our_doing) {
        draft.show(native.clone());
    }
}

/// Set while this status of the mirror is left out, so that it does not hold up our own conditions and a move.
pub fn refusal<'a>(attempt: &Attempt<'a>, status: &Status) -> Option<&'a RefusedStatus> {
    let refused = attempt.view.memory.attempt.refused_status.as_deref()?;
    (status.native.as_ref()?.digest == Some(refused.digest) && attempt.view.now < refused.until).then_some(refused)
}

/// Records how far the pods have come, and says what is held back, if anything is. Returns when to try that again.
pub fn note_run(attempt: &Attempt, draft: &mut Draft) -> Option<Timestamp> {
    let (workload, mirror) = (attempt.view.job.workload.as_ref()?, attempt.mirror?);
    draft.record_mirror();
    draft.record.place.iter_mut().for_each(|place| place.whole |= attempt.pods.bound >= workload.pods.max(1));
    let worker = attempt.worker.name();
    if let Some(RefusedStatus { why, until, .. }) = mirror.status.as_ref().and_then(|status| refusal(attempt, status)) {
        draft.say(
            Shown::Stale,
            &format!("This status may be stale: the hub refuses the one from worker {worker}: {why}"),
        );
        return Some(*until);
    }
    let obstacle = is_behind(attempt, mirror).then(|| obstacle_to_edit(attempt, mirror))??;
    draft.say(Shown::Dispatched, &format!("Dispatched to worker {worker}. Its last edit waits: {obstacle}."));
    Some(after(attempt.view.now, LIMIT_RECHECK))
}

/// The worker's operator decides what an edit means for the pods that run.
pub fn pass_edit(attempt: &Attempt, mirror: &Mirror) -> Option<Step> {
    let (job, kind) = (attempt.view.job, mirror.id.key.kind?);
    (is_behind(attempt, mirror) && obstacle_to_edit(attempt, mirror).is_none()).then(|| {
        let (mirror, is_classless) = (mirror.id.clone(), attempt.place.classless);
        attempt.step(WorkerStep::Edit { kind, mirror, job: job.clone(), attempt: attempt.number, is_classless })
    })
}

fn is_behind(attempt: &Attempt, mirror: &Mirror) -> bool {
    let job = attempt.view.job;
    !mirror.is_held && job.generation > mirror.generation && job.wishes.mistake.is_none()
}

/// An edit can start new pods, so it needs all that a new mirror would.
fn obstacle_to_edit(attempt: &Attempt, mirror: &Mirror) -> Option<String> {
    if attempt.gate() != Some(Gate::Open) {
        return Some("its namespace there takes no Jobs".into());
    }
    let readiness = attempt.readiness();
    if !readiness.is_complete() {
        return Some(readiness.lack().unwrap_or_else(|| "the objects that it refers to are on their way".into()));
    }
    passed_limit(attempt, mirror)
}

fn passed_limit(attempt: &Attempt, mirror: &Mirror) -> Option<String> {
    let View { job, memory, scheduler, .. } = attempt.view;
    let (queue, used) = (memory.terms.payer.queue()?, scheduler.usage(&memory.terms.payer)?);
    // A TrainJob's sets cannot be read off its mirror.
    let sets = mirror.sets.as_deref().map(|(lead, companions)| companions.iter().chain([lead]));
    let had = sets.map(|sets| Resources::sum(sets.map(|set| (set.template.request(), set.pods))));
    let had = had.unwrap_or_else(|| attempt.worker.requests_of(&job.id.uid));
    let (resource, _) = job.workload.as_ref()?.requests.iter().find(|&(name, asked)| {
        // The Queue may be charged for the edit already.
        let total = used.get(name) - scheduler.charge(&job.id.uid, name) + i128::from(asked);
        asked > had.get(name) && queue.limit.get(name).is_some_and(|most| total > most.into())
    })?;
    Some(format!("it would pass the {} limit of Queue {}", &**resource, queue.name))
}

/// When a suspended mirror is deleted, even if its operator has not stopped it. It has no progress to carry.
pub fn stop_deadline(attempt: &Attempt) -> Option<Timestamp> {
    let job = attempt.view.job;
    let moving_since = job.status.condition(names::DISPATCHED).filter(|_| job.workload.is_some())?.last_transition_time;
    Some(after(moving_since?, STOP_GRACE))
}

/// How many pods must be on nodes before `startTimeout`. Its pods may come in stages, or be scaled by its operator,
/// so only those that exist count, and none once it has been whole.
pub fn pods_needed(attempt: &Attempt, draft: &Draft) -> u32 {
    if draft.record.place.as_ref().is_some_and(|place| place.whole) { 0 } else { attempt.pods.unfinished.max(1) }
}
