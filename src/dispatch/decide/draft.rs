//! The status and record that a hub Job should have, built up during one decision.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    api::names,
    dispatch::model::{
        job::HubJob,
        native::Native,
        record::Record,
        status::Status,
        step::{Purpose, Step},
    },
    observe::{Name, Uid},
    time::whole_seconds,
};

/// The status and reason of the `Dispatched` condition.
#[derive(Clone, Copy, Debug)]
pub enum Shown {
    Waiting,
    Suspended,
    Dispatched,
    Moving,
    Stale,
    /// The hub ended the Job while it was on no worker.
    Ended,
    Deleted,
}

pub struct Draft<'a> {
    pub job: &'a HubJob,
    now: Timestamp,
    pub status: Status,
    pub record: Record,
    pub purpose: Purpose,
    /// The mirror that we saw, and whether it has started. They ride along with the next write.
    pub seen: Option<(Uid, bool)>,
}

impl<'a> Draft<'a> {
    pub fn new(job: &'a HubJob, record: &Record, now: Timestamp) -> Self {
        let status = Status { progress: job.status.progress.within(&job.spec), ..job.status.clone() };
        Self { job, now, status, record: record.clone(), purpose: Purpose::Follow, seen: None }
    }

    pub fn say(&mut self, shown: Shown, message: &str) {
        say(&mut self.status, shown, message, self.now);
    }

    /// Shows a suspension that the user asked for. Its deadline counts anew from the resume.
    pub fn suspend(&mut self) {
        self.status.show_suspended(true, self.now);
        if self.status.outcome().is_none() {
            self.status.start_time = None;
        }
    }

    /// For a workload that is no Job: gives it this status, unless that is the one that it was last given.
    pub fn show(&mut self, native: Arc<Native>) {
        if std::mem::replace(&mut self.record.copied, native.digest) != native.digest || native.digest.is_none() {
            self.status.native = Some(native);
        }
    }

    /// For such a workload on no worker. Its next attempt starts from nothing, so the last one's status goes.
    /// `refused` is the digest of a status that its CRD does not take.
    pub fn show_unplaced(&mut self, refused: Option<u64>) {
        let (Some(kind), Some(shown)) = (self.job.id.key.kind, &self.status.native) else { return };
        match self.job.spec.suspend {
            true if shown.is_stopped => {}
            true if refused == Some(Native::MADE_UP) => self.show(Native::blank()),
            true => self.show(Native::stopped(kind, self.now)),
            // Another controller's status stays, as the sign that it may be running the workload.
            false if self.record.copied.is_none() && !shown.is_stopped => {}
            false => self.show(Native::blank()),
        }
    }

    /// Puts what we saw into the record, which forces a write if it is new.
    pub fn record_mirror(&mut self) {
        let (Some(place), Some((mirror, has_started))) = (&mut self.record.place, self.seen.take()) else { return };
        if place.mirror.replace(mirror).is_none() {
            place.since = whole_seconds(self.now);
        }
        place.started |= has_started;
    }

    /// Records the width that the scheduler gave, if any. It follows the Job's need down, so that any rise is
    /// checked against its Queue's limit.
    pub fn record_width(&mut self, given: Option<u32>) {
        // Only a Job can run fewer pods than it asks for.
        if self.job.workload.is_some() {
            return;
        }
        let wanted = self.job.wanted_pods(&self.status);
        self.record
            .place
            .iter_mut()
            .for_each(|place| place.width = given.or(place.width).map(|width| width.min(wanted)));
    }

    /// The Job's parallelism on its worker, if that is less than it wants.
    pub fn narrowed_to(&self) -> Option<u32> {
        self.record.place.as_ref()?.width.filter(|width| *width < self.job.wanted_pods(&self.status))
    }

    pub fn has_new_record(&self) -> bool {
        self.job.record.as_ref() != Some(&self.record)
    }

    /// The write that makes the hub Job equal to this draft, unless it is already.
    pub fn write(&mut self) -> Option<Step> {
        if !self.has_new_record() && self.status.says_the_same(&self.job.status) {
            return None;
        }
        self.record_mirror();
        let mut status = Box::new(self.status.clone());
        if self.record.attempt > 0 || self.record.copied.is_some() || self.has_new_record() {
            self.record.write(&mut status, self.now);
        }
        let worker = self.record.place.as_ref().map(|place| place.worker.clone());
        Some(write_status(self.job, status, worker, self.purpose.clone()))
    }
}

pub fn write_status(job: &HubJob, status: Box<Status>, worker: Option<Name>, purpose: Purpose) -> Step {
    let kept_in = job.workload.as_ref().and_then(|workload| workload.kept_in.clone()).map(Box::new);
    Step::WriteStatus { job: job.id.clone(), status, worker, purpose, kept_in }
}

pub fn say(status: &mut Status, shown: Shown, message: &str, now: Timestamp) {
    let (is_true, reason) = match shown {
        Shown::Waiting => ("False", "Waiting"),
        Shown::Suspended => ("False", "Suspended"),
        Shown::Dispatched => ("True", "Dispatched"),
        Shown::Moving => ("False", "Moving"),
        Shown::Stale => ("Unknown", "StatusStale"),
        Shown::Ended => ("False", "Ended"),
        Shown::Deleted => ("False", "Deleted"),
    };
    status.set(names::DISPATCHED, is_true, reason, message, now);
}
