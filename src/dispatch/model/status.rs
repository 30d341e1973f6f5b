//! A Job's status, and the changes to it that the hub's API server accepts.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{indexes::Indexes, job::Spec, native::Native};
use crate::{api::names, time::whole_seconds};

pub(super) const SUSPENDED: &str = "Suspended";
// A worker cannot grow a hub Job without bound.
const MAX_CONDITIONS: usize = 32;
const MAX_UNCOUNTED: usize = 500;
const MAX_UID_BYTES: usize = 64;

/// Absent fields are written as `null`, so that a merge patch replaces the whole status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub active: u32,
    pub ready: Option<u32>,
    pub terminating: Option<u32>,
    pub uncounted_terminated_pods: Option<Uncounted>,
    #[serde(flatten)]
    pub progress: Progress,
    pub start_time: Option<Timestamp>,
    pub completion_time: Option<Timestamp>,
    pub conditions: Vec<Condition>,
    /// Set for a workload that is no Job. Of the other fields, only our conditions are stored for it.
    #[serde(skip)]
    pub native: Option<Arc<Native>>,
}

/// What a Job takes along when it moves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub succeeded: u32,
    pub failed: u32,
    pub completed_indexes: Indexes,
    pub failed_indexes: Option<Indexes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Uncounted {
    succeeded: Vec<String>,
    failed: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_probe_time: Option<Timestamp>,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Failure,
}

impl Outcome {
    const ALL: [Self; 2] = [Self::Success, Self::Failure];

    /// The condition that decides it, and the one that says that all pods have ended.
    pub fn conditions(self) -> [&'static str; 2] {
        match self {
            Self::Success => ["SuccessCriteriaMet", "Complete"],
            Self::Failure => ["FailureTarget", "Failed"],
        }
    }
}

impl Uncounted {
    /// The API server refuses an empty or repeated UID.
    fn valid(&self) -> Self {
        let mut seen = HashSet::new();
        let [succeeded, failed] = [&self.succeeded, &self.failed].map(|uids| {
            let is_uid = |uid: &&String| (1..=MAX_UID_BYTES).contains(&uid.len()) && seen.insert(uid.to_string());
            uids.iter().take(MAX_UNCOUNTED).filter(is_uid).cloned().collect()
        });
        Self { succeeded, failed }
    }
}

impl Progress {
    /// The progress of both, within the spec. Either may be the older, so nothing decreases.
    pub fn merged(&self, other: &Self, spec: &Spec) -> Self {
        let (one, other) = (self.within(spec), other.within(spec));
        let completed_indexes = one.completed_indexes.union(&other.completed_indexes);
        let failed_indexes =
            [one.failed_indexes, other.failed_indexes].into_iter().flatten().reduce(|a, b| a.union(&b));
        Self {
            succeeded: one.succeeded.max(other.succeeded).max(completed_indexes.count()),
            failed: one.failed.max(other.failed),
            failed_indexes: failed_indexes.map(|failed| failed.without(&completed_indexes)),
            completed_indexes,
        }
    }

    /// Drops the indexes that the spec does not have, as after an elastic Job was scaled down.
    pub fn within(&self, spec: &Spec) -> Self {
        let limit = spec.completions.filter(|_| spec.is_indexed()).unwrap_or(0);
        let completed_indexes = self.completed_indexes.below(limit);
        let dropped = if spec.is_elastic() { self.completed_indexes.count() - completed_indexes.count() } else { 0 };
        let failed_indexes = self.failed_indexes.as_ref().filter(|_| spec.backoff_limit_per_index.is_some());
        Self {
            succeeded: self.succeeded.saturating_sub(dropped),
            failed: self.failed,
            failed_indexes: failed_indexes.map(|failed| failed.below(limit)),
            completed_indexes,
        }
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    fn if_true(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "True")
    }

    pub fn is_suspended(&self) -> bool {
        self.if_true(SUSPENDED).is_some()
    }

    /// Once a Job has an outcome, nothing can change it.
    pub fn outcome(&self) -> Option<Outcome> {
        Outcome::ALL.into_iter().find(|outcome| outcome.conditions().iter().any(|kind| self.if_true(kind).is_some()))
    }

    pub fn is_finished(&self) -> bool {
        Outcome::ALL.iter().any(|outcome| self.if_true(outcome.conditions()[1]).is_some())
    }

    /// No pod is running, ending or waiting to be counted.
    pub fn is_idle(&self) -> bool {
        let is_counted = self.uncounted_terminated_pods.as_ref().is_none_or(|pods| *pods == Uncounted::default());
        self.active == 0 && self.terminating.unwrap_or(0) == 0 && is_counted
    }

    /// Equal but for absent and empty values, which are not worth a write.
    pub fn says_the_same(&self, other: &Self) -> bool {
        if self.native.is_some() {
            // The record has the digest of its own fields.
            return self.our_conditions() == other.our_conditions();
        }
        let pods = |status: &Self| {
            let uncounted = status.uncounted_terminated_pods.clone().unwrap_or_default();
            (status.active, status.ready.unwrap_or(0), status.terminating.unwrap_or(0), uncounted)
        };
        pods(self) == pods(other)
            && (self.start_time, self.completion_time) == (other.start_time, other.completion_time)
            && self.progress == other.progress
            && self.conditions == other.conditions
    }

    /// Sets a condition. Its transition time changes only with its status.
    pub fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str, now: Timestamp) {
        let unchanged = self.condition(kind).filter(|known| known.status == status);
        let since = unchanged.and_then(|known| known.last_transition_time).unwrap_or(whole_seconds(now));
        self.put(Condition {
            kind: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_probe_time: Some(since),
            last_transition_time: Some(since),
        });
    }

    fn put(&mut self, condition: Condition) {
        match self.conditions.iter_mut().find(|known| known.kind == condition.kind) {
            Some(known) => *known = condition,
            None => self.conditions.push(condition),
        }
    }

    pub fn show_no_pods(&mut self) {
        self.active = 0;
        self.ready = self.ready.map(|_| 0);
        self.terminating = self.terminating.map(|_| 0);
        self.uncounted_terminated_pods = self.uncounted_terminated_pods.take().map(|_| Uncounted::default());
    }

    pub fn show_suspended(&mut self, is_suspended: bool, now: Timestamp) {
        if is_suspended {
            self.set(SUSPENDED, "True", "JobSuspended", "Job suspended", now);
        } else if self.is_suspended() {
            self.set(SUSPENDED, "False", "JobResumed", "Job resumed", now);
        }
    }

    /// Takes over a mirror's status, except `Suspended`, whose meaning depends on who caused it.
    pub fn follow(&mut self, mirror: &Self, spec: &Spec, now: Timestamp) {
        self.active = mirror.active;
        self.ready = mirror.ready.map(|ready| ready.min(mirror.active));
        self.terminating = mirror.terminating;
        self.uncounted_terminated_pods = mirror.uncounted_terminated_pods.as_ref().map(Uncounted::valid);
        self.progress = self.progress.merged(&mirror.progress, spec);
        self.start_time = self.start_time.or(mirror.start_time);
        for condition in mirror.conditions.iter().filter(|condition| is_custom(&condition.kind)) {
            if self.conditions.len() < MAX_CONDITIONS || self.condition(&condition.kind).is_some() {
                self.put(condition.clone());
            }
        }
        let Some(outcome) = self.outcome().or(mirror.outcome()) else { return };
        let [decided, ended] = outcome.conditions();
        if let Some(cause) = mirror.if_true(decided).or(mirror.if_true(ended)) {
            self.put_true(decided, cause, now);
        }
        if mirror.is_finished() {
            mirror.if_true(ended).inspect(|end| self.put_true(ended, end, now));
            self.completion_time = mirror.completion_time;
            self.finish(now);
        }
    }

    /// Fails the Job as the Job controller does when its time is up.
    pub fn exceed_deadline(&mut self, now: Timestamp) {
        let [decided, _] = Outcome::Failure.conditions();
        self.set(decided, "True", "DeadlineExceeded", "Job was active longer than specified deadline", now);
    }

    /// Ends a Job whose outcome is decided.
    pub fn finish(&mut self, now: Timestamp) {
        let Some(outcome) = self.outcome() else { return };
        let [decided, ended] = outcome.conditions();
        if let Some(cause) = self.if_true(decided).cloned() {
            self.put_true(ended, &Condition { last_transition_time: None, ..cause }, now);
        }
        self.show_no_pods();
        let end = self.completion_time.unwrap_or(whole_seconds(now));
        // The start may be from another cluster's clock.
        let start = *self.start_time.get_or_insert(end);
        self.completion_time = (outcome == Outcome::Success).then_some(end.max(start));
    }

    /// Adds a condition that cannot be withdrawn. The TTL controller needs its transition time.
    fn put_true(&mut self, kind: &str, like: &Condition, now: Timestamp) {
        if self.if_true(kind).is_none() {
            let last_transition_time = like.last_transition_time.or(Some(whole_seconds(now)));
            self.put(Condition { kind: kind.into(), last_transition_time, ..like.clone() });
        }
    }

    /// Keeps of a finished status only how it ended. Finished Jobs pile up, and nothing else of them is read.
    pub fn condense(&mut self) {
        if let Some(outcome) = self.outcome().filter(|_| self.is_finished()) {
            let ended =
                Condition { kind: outcome.conditions()[1].into(), status: "True".into(), ..Condition::default() };
            (self.conditions, self.native) = (vec![ended], None);
        }
        self.conditions.shrink_to_fit();
    }

    /// Replaces all signs of failure with those of an earlier status.
    pub fn keep_failures_of(&mut self, earlier: &Self) {
        let is_failure = |condition: &Condition| Outcome::Failure.conditions().contains(&condition.kind.as_str());
        self.conditions.retain(|condition| !is_failure(condition));
        self.conditions.extend(earlier.conditions.iter().filter(|condition| is_failure(condition)).cloned());
        if self.native.is_some() && self.outcome() != Some(Outcome::Success) {
            self.native.clone_from(&earlier.native);
        }
        self.progress.failed = earlier.progress.failed;
        self.progress.failed_indexes.clone_from(&earlier.progress.failed_indexes);
    }
}

/// Neither built in nor ours. Ours are never copied, so a worker cannot forge a record.
fn is_custom(kind: &str) -> bool {
    let is_outcome = Outcome::ALL.iter().any(|outcome| outcome.conditions().contains(&kind));
    !is_outcome && kind != SUSPENDED && !kind.starts_with(names::PREFIX)
}
