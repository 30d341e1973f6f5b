//! The placement record: all that must survive a restart, kept in a condition of the hub Job.
//!
//! Users' clusters hold these, so every later release must read this format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{mirror::Mirror, status::Status};
use crate::{
    api::names,
    observe::{Name, Uid, read_shared},
    placement::Size,
};

const FORMAT: u8 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    v: u8,
    /// Counts placements. It never decreases, so even a stale record condemns older mirrors.
    pub attempt: u32,
    /// Where the attempt is. `None` once it is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// The cluster that holds the Job's claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<Uid>,
    /// The newest is last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setbacks: Vec<Setback>,
    /// The namespace and name of the Job that caused its last move, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preempted_by: Option<String>,
    /// For a workload that is no Job: the digest of the status that it was last given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Place {
    #[serde(deserialize_with = "read_shared")]
    pub worker: Name,
    #[serde(deserialize_with = "read_shared")]
    pub cluster: Uid,
    /// When `startTimeout` began to count.
    pub since: Timestamp,
    /// The digest of the pod shape that was placed.
    pub shape: u32,
    /// The mirror may have been created runnable, so it can run without being recorded here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    /// The attempt's one mirror. No other is ever released or followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Uid>,
    /// A pod has been bound to a node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub started: bool,
    /// For a workload that is no Job: all its pods have been on nodes at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaving: Option<Cause>,
    /// The most pods that it may run at once. `None` is as many as it likes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    /// What its pods were shrunk to.
    #[serde(default, skip_serializing_if = "Size::is_empty")]
    pub size: Size,
    /// The worker lacks the Job's PriorityClass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub classless: bool,
}

/// Why a Job leaves its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Cause {
    Suspend,
    Edit,
    Drain,
    Preempted,
    StartTimeout,
    Refused,
    MirrorDeleted,
    NameTaken,
    NamespaceClosed,
    Deadline,
    WorkerNotReady,
    WorkerLost,
    OutOfService,
}

/// A worker on which the Job could not start.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Setback {
    pub worker: Name,
    pub count: u32,
    /// The worker is not tried again before this time.
    pub until: Timestamp,
    pub why: String,
}

impl Record {
    /// The record in a status; a blank one if it has none, and `None` if it cannot be read.
    pub fn read(status: &Status) -> Option<Self> {
        let Some(condition) = status.condition(names::PLACEMENT) else {
            return Some(Self { v: FORMAT, ..Self::default() });
        };
        serde_json::from_str(&condition.message).ok().filter(|record: &Self| record.v == FORMAT)
    }

    /// Why the Job leaves its worker, in words.
    pub fn explain(&self, cause: Cause) -> String {
        let by = self.preempted_by.as_ref().filter(|_| cause == Cause::Preempted).map(|job| format!(" by Job {job}"));
        cause.explanation().to_owned() + &by.unwrap_or_default()
    }

    pub fn write(&self, status: &mut Status, now: Timestamp) {
        let (is_true, reason) = if self.place.is_some() { ("True", "Placed") } else { ("False", "Unplaced") };
        status.set(names::PLACEMENT, is_true, reason, &serde_json::to_string(self).unwrap_or_default(), now);
    }
}

impl Place {
    /// Whether one of the Job's mirrors on this worker is the one of this attempt.
    pub fn has(&self, mirror: &Mirror, attempt: u32) -> bool {
        mirror.attempt == attempt && self.mirror.as_ref().is_none_or(|uid| *uid == mirror.id.uid)
    }
}

impl Setback {
    /// Our words for it, and the worker's.
    pub fn parts(&self) -> (&str, Option<&str>) {
        self.why.split_once(": ").map_or((&self.why, None), |(ours, theirs)| (ours, Some(theirs)))
    }
}

impl Cause {
    pub const ALL: [Self; 13] = [
        Self::Suspend,
        Self::Edit,
        Self::Drain,
        Self::Preempted,
        Self::StartTimeout,
        Self::Refused,
        Self::MirrorDeleted,
        Self::NameTaken,
        Self::NamespaceClosed,
        Self::Deadline,
        Self::WorkerNotReady,
        Self::WorkerLost,
        Self::OutOfService,
    ];

    fn explanation(self) -> &'static str {
        match self {
            Self::Suspend => "the Job was suspended",
            Self::Edit => "the pod template was edited",
            Self::Drain => "the worker is draining",
            Self::Preempted => "it was preempted",
            Self::StartTimeout => "its pods did not reach nodes within startTimeout",
            Self::Refused => "the worker refused the Job",
            Self::MirrorDeleted => "the mirror was deleted",
            Self::NameTaken => "another Job has its name there",
            Self::NamespaceClosed => "its namespace there takes no Jobs",
            Self::Deadline => "activeDeadlineSeconds has passed",
            Self::WorkerNotReady => "the worker is not Ready, and nothing was started there",
            Self::WorkerLost => "the worker has been silent for longer than lostAfter",
            Self::OutOfService => "the worker is out of service",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(message: &str) -> Option<Record> {
        let mut status = Status::default();
        status.set(names::PLACEMENT, "True", "Placed", message, Timestamp::UNIX_EPOCH);
        Record::read(&status)
    }

    #[test]
    fn format_1_is_read_whole() {
        let stored = concat!(
            r#"{"v":1,"attempt":3,"place":{"worker":"east","cluster":"c1","since":"2027-01-03T10:00:00Z","shape":7,"#,
            r#""direct":true,"mirror":"m1","started":true,"leaving":"Drain"},"home":"c1","#,
            r#""setbacks":[{"worker":"west","count":2,"until":"2027-01-03T10:05:00Z","why":"quota"}]}"#,
        );
        let scheduled = concat!(
            r#"{"v":1,"attempt":1,"place":{"worker":"east","cluster":"c1","since":"2027-01-04T10:00:00Z","shape":7,"#,
            r#""leaving":"Preempted","width":4,"size":"nvidia.com/gpu=3,cpu=1500m","classless":true},"preemptedBy":"a/b"}"#,
        );
        for stored in [stored, scheduled] {
            assert_eq!(serde_json::to_string(&read(stored).unwrap()).unwrap(), stored);
        }
    }

    #[test]
    fn a_damaged_or_later_record_is_not_taken_for_a_blank_one() {
        assert_eq!(read("{"), None);
        assert_eq!(read(r#"{"v":2,"attempt":1}"#), None);
    }
}
