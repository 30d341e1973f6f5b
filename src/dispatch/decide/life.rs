//! The life of a hub Job: the entry point, and all that happens while it is on no worker.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Decision, attempt, bars,
    draft::{Draft, Shown, say, write_status},
    supplies::{LACKING, Lacking, Lacks, describe_lacks},
};
use crate::{
    dispatch::{
        model::{
            input::Lack,
            job::HubJob,
            record::{Place, Record},
            step::{Purpose, Step},
        },
        state::{Fleet, Memory, Stock, Worker},
    },
    placement::{Grant, Mark, Namespace, Need, Scheduler, Size, Terms},
    time::whole_seconds,
};

/// All that a decision about one Job may read.
pub struct View<'a> {
    pub job: &'a Arc<HubJob>,
    /// The Job's namespace on the hub.
    pub namespace: Option<&'a Namespace>,
    pub memory: &'a Memory,
    /// The hub's.
    pub stock: &'a Stock,
    pub lacks: &'a Lacks,
    pub fleet: &'a Fleet,
    pub scheduler: &'a Scheduler,
    pub now: Timestamp,
}

pub fn decide(view: &View) -> Decision {
    let job = view.job;
    if job.status.is_finished() {
        return Decision::default();
    }
    let Some(record) = &job.record else { return unreadable(view).into() };
    let mut draft = Draft::new(job, record, view.now);
    if job.is_deleting {
        return wind_down(view, draft).into();
    }
    if adopt(view, &mut draft) {
        return draft.write().into();
    }
    match &record.place {
        Some(place) => attempt::decide(view, place, draft),
        None => unplaced(view, draft),
    }
}

fn unreadable(view: &View) -> Option<Step> {
    let mut status = Box::new(view.job.status.clone());
    let message = "This status may be stale: the placement record is damaged or from a later release of jobferry. \
                   The Job and its mirror are left as they are.";
    say(&mut status, Shown::Stale, message, view.now);
    (!status.says_the_same(&view.job.status)).then(|| write_status(view.job, status, None, Purpose::Explain))
}

/// A finalizer can keep a deleted Job around. The collector stops its pods; this says so.
fn wind_down(view: &View, mut draft: Draft) -> Option<Step> {
    let worker = view.fleet.find(&draft.record.place.take()?.cluster)?;
    let is_hidden = view.job.id.key.kind.is_some_and(|kind| matches!(worker.lack_of(kind), Some(Lack::Unreadable(_))));
    let is_stopped = worker.is_ready() && !is_hidden && worker.mirror_of(view.job).is_none();
    if !is_stopped && !worker.spec().out_of_service {
        return None;
    }
    draft.status.show_no_pods();
    draft.say(Shown::Deleted, "The Job is being deleted, and its pods were stopped.");
    draft.write()
}

/// Records a mirror of a later attempt than the record's, as found after a hub was restored from a
/// backup. If it is only our cache that is behind, the write conflicts.
fn adopt(view: &View, draft: &mut Draft) -> bool {
    let mirrors = ready_hosts(view).filter_map(|worker| Some((worker, worker.mirror_of(view.job)?)));
    let later = mirrors.filter(|(_, mirror)| mirror.attempt > draft.record.attempt);
    let Some((worker, mirror)) = later.max_by_key(|(_, mirror)| mirror.attempt) else { return false };
    draft.record.attempt = mirror.attempt;
    draft.record.place = place_on(view, worker).map(|place| Place {
        mirror: Some(mirror.id.uid.clone()),
        width: mirror.narrowed_to,
        ..place
    });
    attempt::say_dispatched(draft, worker.name(), None);
    true
}

/// The Ready workers on which the Job's name is taken.
fn ready_hosts<'a>(view: &View<'a>) -> impl Iterator<Item = &'a Worker> {
    view.fleet.hosts(&view.job.id.key).filter(|worker| worker.is_ready())
}

pub(super) fn unplaced(view: &View, mut draft: Draft) -> Decision {
    draft.status.show_no_pods();
    if draft.status.outcome().is_none() && is_past_deadline(view) {
        draft.status.exceed_deadline(view.now);
    }
    if draft.status.outcome().is_some() {
        draft.status.finish(view.now);
        draft.say(Shown::Ended, "The Job's outcome was decided, and it is on no worker.");
        return draft.write().into();
    }
    draft.show_unplaced(view.memory.attempt.refused_status.as_ref().map(|refused| refused.digest));
    if view.job.spec.suspend {
        draft.suspend();
        (draft.status.ready, draft.status.terminating) = (Some(0), Some(0));
        // The Job may be edited now, so earlier refusals say little about its next attempt.
        draft.record.setbacks.clear();
        draft.say(Shown::Suspended, &format!("The Job is suspended, and is on no worker.{}", mistake(view.job)));
        return draft.write().into();
    }
    draft.status.show_suspended(false, view.now);
    match assigned(view) {
        Some((worker, grant)) => begin_attempt(view, worker, grant, draft).into(),
        None => wait(view, draft),
    }
}

pub(super) fn is_past_deadline(view: &View) -> bool {
    view.job.deadline().is_some_and(|deadline| deadline <= view.now)
}

/// The worker that was chosen for the Job, if it still takes Jobs.
pub(super) fn assigned<'a>(view: &View<'a>) -> Option<(&'a Worker, &'a Grant)> {
    let grant = view.memory.assigned.as_deref()?;
    Some((view.fleet.get(&grant.worker).filter(|worker| worker.closure().is_none())?, grant))
}

/// The record comes before the mirror: of all who try to start this attempt, one write wins.
fn begin_attempt(view: &View, worker: &Worker, grant: &Grant, mut draft: Draft) -> Option<Step> {
    draft.record.attempt += 1;
    let direct = draft.record.attempt == 1 && view.job.may_overlap() && view.job.workload.is_none();
    draft.record.place = Some(Place { direct, size: grant.size.clone(), ..place_on(view, worker)? });
    draft.record_width(Some(grant.width));
    draft.purpose = match draft.purpose {
        Purpose::Move(from, cause) => Purpose::Place(Some((from, cause))),
        Purpose::Place(_) | Purpose::Follow | Purpose::Explain => Purpose::Place(None),
    };
    attempt::say_dispatched(&mut draft, worker.name(), None);
    draft.write()
}

fn place_on(view: &View, worker: &Worker) -> Option<Place> {
    let site = view.scheduler.site(worker.name());
    Some(Place {
        worker: worker.name().clone(),
        cluster: worker.cluster.clone()?,
        since: whole_seconds(view.now),
        shape: view.job.shape(),
        direct: false,
        mirror: None,
        started: false,
        whole: false,
        leaving: None,
        width: None,
        size: Size::default(),
        classless: site.is_some_and(|site| view.job.priority_classes().any(|class| !site.has_priority_class(class))),
    })
}

fn wait(view: &View, mut draft: Draft) -> Decision {
    if draft.has_new_record() {
        draft.say(Shown::Waiting, &format!("The Job is waiting for a worker.{}", history(&draft.record)));
        return draft.write().into();
    }
    // Without a reason the scheduler has yet to try the Job, and will most often place it.
    let reason = view.job.wishes.mistake.as_deref().or(view.scheduler.reason(&view.job.id.uid));
    let step = reason.and_then(|reason| {
        let barring = draft.record.setbacks.iter().filter(|setback| setback.until > view.now);
        let answers =
            barring.filter_map(|setback| Some(format!(" {} answered: {}", setback.worker, setback.parts().1?)));
        let lacks = reason.contains(LACKING).then(|| describe_lacks(view.job, view.fleet, view.stock, view.now));
        let message =
            reason.to_owned() + &lacks.unwrap_or_default() + &preemption(&draft.record) + &answers.collect::<String>();
        draft.say(Shown::Waiting, &message);
        draft.purpose = Purpose::Explain;
        draft.write()
    });
    ask_for_worker(view, &draft.record, step)
}

pub(super) fn ask_for_worker(view: &View, record: &Record, step: Option<Step>) -> Decision {
    let job = view.job;
    let has_home = |home: &&_| view.fleet.find(home).is_some_and(|worker| !worker.spec().out_of_service);
    let home = record.home.as_ref().filter(has_home).filter(|_| job.has_local_data).cloned();
    // If it wants no pods, or its record cannot be written, it would preempt for nothing.
    let pods = job.wanted_pods(&job.status);
    let may_preempt = view.memory.terms.may_preempt && pods > 0 && !view.memory.is_refused;
    let terms = Terms { may_preempt, ..view.memory.terms.clone() };
    let mut need = Need { home, ..Need::new(terms, pods) };
    for setback in &record.setbacks {
        // The worker's own words name the Job, and would give each Job a group of its own.
        let bar = (setback.until > view.now).then(|| setback.parts().0.into());
        need.marks.insert(setback.worker.clone(), Mark { strikes: setback.count, bar });
    }
    for (worker, occupant) in ready_hosts(view).filter_map(|worker| Some((worker, worker.jobs.get(&job.id.key)?))) {
        let bar = match occupant.mirror {
            Some(_) => "an earlier mirror of this name is still being removed",
            None => "a Job of this name exists there and is not ours",
        };
        need.marks.entry(worker.name().clone()).or_default().bar = Some(bar.into());
    }
    let known_by = mark_lacks(view, &mut need);
    for (worker, kind) in job.id.key.kind.iter().flat_map(|kind| view.fleet.all().map(move |worker| (worker, kind))) {
        if let Some(lack) = worker.lack_of(kind) {
            need.marks.entry(worker.name().clone()).or_default().bar = Some(bars::for_kind(kind, &lack));
        }
    }
    let next_try = record.setbacks.iter().map(|setback| setback.until).filter(|until| *until > view.now).min();
    // Until its namespace is known, so is neither its Queue nor where it may go.
    let need = (view.namespace.is_some() && job.wishes.mistake.is_none() && known_by.is_none()).then_some(need);
    Decision { step, need, wake: next_try }.wake_by(job.deadline()).wake_by(known_by)
}

/// Returns by when a list that matters is due.
fn mark_lacks(view: &View, need: &mut Need) -> Option<Timestamp> {
    let Lacking { workers, known_by } = view.lacks.of(view.job, view.fleet, view.stock, view.now);
    workers.into_iter().for_each(|worker| need.marks.entry(worker).or_default().bar = Some(LACKING.into()));
    known_by
}

/// Sentences about who displaced the Job and the last worker on which it could not start, or nothing.
pub fn history(record: &Record) -> String {
    let setback = record.setbacks.last().map(|setback| format!(" Earlier, {}: {}", setback.worker, setback.why));
    preemption(record) + &setback.unwrap_or_default()
}

fn preemption(record: &Record) -> String {
    record.preempted_by.as_ref().map_or_else(String::new, |job| format!(" It was preempted by Job {job}."))
}

pub(super) fn mistake(job: &HubJob) -> String {
    job.wishes.mistake.as_ref().map_or_else(String::new, |mistake| format!(" {mistake}"))
}
