//! A hub Job's state, worker and reason.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::seen::Seen;
use crate::{
    api::{ManagedBy, names},
    dispatch::{Outcome, Record},
    kinds::KindRef,
    observe::{Decoded, Key},
    text::clean,
};

const MAX_REASON_BYTES: usize = 4096;

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobState {
    Stale,
    Waiting,
    New,
    Moving,
    Starting,
    Running,
    Finishing,
    Deleting,
    Suspended,
    Failed,
    Complete,
    /// Only a watch shows it.
    Deleted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobSummary {
    pub key: Key,
    pub created: Timestamp,
    pub state: JobState,
    /// Empty while it is on none.
    pub worker: String,
    pub reason: String,
    pub succeeded: u32,
    pub completions: u32,
    pub active: u32,
    pub failed: u32,
    pub attempt: u32,
    pub is_indexed: bool,
    pub labels: String,
    pub managed_by: String,
    /// jobferry has written its status.
    is_touched: bool,
}

/// The values of `managedBy` that the hub serves. A user cannot read the hub's flags, but its marks on Jobs tell.
#[derive(Clone, Debug)]
pub struct Claims(BTreeSet<String>);

impl std::fmt::Display for JobState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

impl JobSummary {
    /// `None` for a Job that names no controller.
    pub fn decode(kind: Option<KindRef>, json: &str) -> Decoded<Option<Self>> {
        let seen = Seen::decode(kind, json)?;
        let Some(managed_by) = seen.spec.managed_by.clone() else { return Ok(None) };
        let (key, (state, reason)) = (seen.key(), explain(&seen));
        let Seen { metadata: meta, spec, status, .. } = seen;
        // The worker is not taken from its label, which tenants can edit.
        let record = Record::read(&status).unwrap_or_default();
        Ok(Some(Self {
            key,
            created: meta.creation_timestamp.unwrap_or_default(),
            state,
            worker: record.place.map(|place| place.worker.to_string()).unwrap_or_default(),
            reason: clean(&reason, MAX_REASON_BYTES),
            succeeded: status.progress.succeeded,
            completions: spec.completions.unwrap_or(1),
            active: status.active,
            failed: status.progress.failed,
            attempt: record.attempt,
            is_indexed: spec.completion_mode == "Indexed",
            labels: super::spell(&meta.labels),
            managed_by,
            is_touched: status.condition(names::DISPATCHED).is_some(),
        }))
    }

    /// Such as `3/8`. Only a Job counts completions.
    pub fn done(&self) -> String {
        if self.key.kind.is_none() { format!("{}/{}", self.succeeded, self.completions) } else { "-".into() }
    }

    /// Whether each word is in one of its texts, whatever the case.
    pub fn matches(&self, search: &str) -> bool {
        let Self { key, state, worker, reason, labels, .. } = self;
        let text = format!("{key} {state} {worker} {reason} {labels}").to_lowercase();
        search.split_whitespace().all(|word| text.contains(&word.to_lowercase()))
    }
}

fn explain(seen: &Seen) -> (JobState, String) {
    let (status, is_deleting) = (&seen.status, seen.metadata.is_deleting());
    let Some(shown) = status.condition(names::DISPATCHED) else {
        return (JobState::New, "The hub has not taken it up yet.".into());
    };
    let state = match (status.outcome(), shown.reason.as_str()) {
        _ if is_deleting => JobState::Deleting,
        (Some(Outcome::Success), _) if status.is_finished() => JobState::Complete,
        (Some(Outcome::Failure), _) if status.is_finished() => JobState::Failed,
        (_, "StatusStale") => JobState::Stale,
        (Some(_), _) => JobState::Finishing,
        (None, "Dispatched") if seen.is_running() => JobState::Running,
        (None, "Dispatched") => JobState::Starting,
        (None, "Moving") => JobState::Moving,
        (None, "Suspended") => JobState::Suspended,
        (None, _) => JobState::Waiting,
    };
    let failure = Outcome::Failure.conditions().into_iter().find_map(|kind| status.condition(kind));
    match failure.filter(|failure| failure.status == "True" && state != JobState::Stale) {
        Some(failure) => (state, format!("{}: {}", failure.reason, failure.message)),
        None => (state, shown.message.clone()),
    }
}

impl Claims {
    pub fn new(named: &[ManagedBy]) -> Self {
        Self(named.iter().map(ManagedBy::as_str).chain([names::DISPATCHER]).map(String::from).collect())
    }

    pub fn learn(&mut self, job: &JobSummary) {
        if job.is_touched && job.key.kind.is_none_or(|kind| kind.claim.is_none()) && !self.includes(job) {
            self.0.insert(job.managed_by.clone());
        }
    }

    pub fn includes(&self, job: &JobSummary) -> bool {
        let own = job.key.kind.and_then(|kind| kind.claim.as_ref());
        own.map_or_else(|| self.0.contains(&job.managed_by), |claim| claim.as_str() == job.managed_by)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn summary(managed_by: &str, status: Value) -> JobSummary {
        let metadata = json!({"namespace": "vision", "name": "train", "labels": {names::CLUSTER: "forged"}});
        let job = json!({"metadata": metadata, "spec": {"managedBy": managed_by}, "status": status});
        JobSummary::decode(None, &job.to_string()).unwrap().unwrap()
    }

    fn status(shown: &str, ready: u32, holds: &[&str]) -> Value {
        let mut conditions = vec![json!({"type": names::DISPATCHED, "reason": shown, "message": "No GPU is free."})];
        let held = |kind| json!({"type": kind, "status": "True", "reason": "Limit", "message": "a\u{9b}2J"});
        conditions.extend(holds.iter().map(held));
        json!({"active": 1, "ready": ready, "conditions": conditions})
    }

    #[test]
    fn the_state_follows_the_conditions_and_the_pods() {
        for (status, state) in [
            (json!({}), JobState::New),
            (status("Waiting", 0, &[]), JobState::Waiting),
            (status("Dispatched", 0, &[]), JobState::Starting),
            (status("Dispatched", 1, &[]), JobState::Running),
            (status("Moving", 1, &[]), JobState::Moving),
            (status("Suspended", 0, &["Suspended"]), JobState::Suspended),
            (status("Dispatched", 1, &["FailureTarget"]), JobState::Finishing),
            (status("StatusStale", 1, &["FailureTarget"]), JobState::Stale),
            (status("Ended", 0, &["FailureTarget", "Failed"]), JobState::Failed),
            (status("Dispatched", 0, &["Complete"]), JobState::Complete),
        ] {
            assert_eq!(summary(names::DISPATCHER, status).state, state);
        }
    }

    #[test]
    fn a_failure_is_the_reason_and_a_label_is_not_the_worker() {
        let job = summary(names::DISPATCHER, status("Dispatched", 0, &["Failed"]));
        assert_eq!((job.reason.as_str(), job.worker.as_str()), ("Limit: a 2J", ""));
    }

    #[test]
    fn another_managed_by_counts_once_it_is_named_or_a_job_with_it_was_touched() {
        let (new, mut claims) = (summary("a.io/x", json!({})), Claims::new(&[]));
        claims.learn(&new);
        assert!(!claims.includes(&new) && claims.includes(&summary(names::DISPATCHER, json!({}))));
        claims.learn(&summary("a.io/x", status("Waiting", 0, &[])));
        assert!(claims.includes(&new) && Claims::new(&["a.io/x".parse().unwrap()]).includes(&new));
    }

    #[test]
    fn a_search_needs_all_its_words() {
        let job = summary(names::DISPATCHER, status("Waiting", 0, &[]));
        assert!(job.matches("") && job.matches("vision/tr WAITING gpu") && !job.matches("train running"));
    }
}
