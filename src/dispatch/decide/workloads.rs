//! Where the attempt of a workload differs from that of a Job: its status is copied whole, and so is an edit.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    attempt::Attempt,
    draft::{Draft, Shown},
};
use crate::{
    dispatch::{
        model::{
            mirror::Mirror,
            status::Status,
            step::{Step, WorkerStep},
        },
        state::RefusedStatus,
    },
    time::after,
};

/// Nothing tells a placed workload that its Queue's use has fallen.
const LIMIT_RECHECK: Duration = Duration::from_secs(3);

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
    let passed = passed_limit(attempt, mirror)?;
    draft.say(
        Shown::Dispatched,
        &format!("Dispatched to worker {worker}. Its last edit waits: it would pass {passed}."),
    );
    Some(after(attempt.view.now, LIMIT_RECHECK))
}

/// The worker's operator decides what an edit means for the pods that run.
pub fn pass_edit(attempt: &Attempt, mirror: &Mirror) -> Option<Step> {
    let (job, kind) = (attempt.view.job, mirror.id.key.kind?);
    let is_due = job.generation > mirror.generation && job.wishes.mistake.is_none();
    (is_due && passed_limit(attempt, mirror).is_none()).then(|| {
        let (mirror, is_classless) = (mirror.id.clone(), attempt.place.classless);
        attempt.step(WorkerStep::Edit { kind, mirror, job: job.clone(), attempt: attempt.number, is_classless })
    })
}

/// The limit that an edit would pass. The Queue is charged for the edited workload already.
fn passed_limit(attempt: &Attempt, mirror: &Mirror) -> Option<String> {
    let (view, payer) = (attempt.view, &attempt.view.memory.terms.payer);
    let workload = view.job.workload.as_ref().filter(|_| view.job.generation > mirror.generation)?;
    let (queue, used) = (payer.queue()?, view.scheduler.usage(payer)?);
    let had = |resource| mirror.requests.0.iter().find(|(name, _)| name == resource).map_or(0, |(_, amount)| *amount);
    let mut grown = workload.requests.0.iter().filter(|(name, amount)| *amount > had(name)).map(|(name, _)| &**name);
    let resource = grown.find(|name| queue.limit.get(*name).is_some_and(|most| used.get(*name) > most.into()))?;
    Some(format!("the {resource} limit of Queue {}", queue.name))
}

/// How many pods must be on nodes before `startTimeout`. Its pods may come in stages, or be scaled by its operator,
/// so only those that exist count, and none once it has been whole.
pub fn pods_needed(attempt: &Attempt, draft: &Draft) -> u32 {
    if draft.record.place.as_ref().is_some_and(|place| place.whole) { 0 } else { attempt.pods.unfinished.max(1) }
}
