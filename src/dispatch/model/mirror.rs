//! A Job on a worker: one of our mirrors, or somebody else's.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{job::HubJob, status::Status, workload::pod_sets};
use crate::{
    api::names,
    kinds::KindRef,
    observe::{Decoded, Id, Meta, Uid, objects},
    placement::{Companions, PodSet},
    text::clean,
};

#[derive(Clone, Debug)]
pub struct WorkerJob {
    pub id: Id,
    /// `None` if the Job is not ours. All that matters then is that its name is taken.
    pub mirror: Option<Box<Mirror>>,
}
objects!(WorkerJob);

#[derive(Clone, Debug)]
pub struct Mirror {
    pub id: Id,
    /// The hub Job's UID.
    pub job: Uid,
    pub attempt: u32,
    /// The hub Job's generation when its fields were last passed down.
    pub generation: i64,
    pub seconds_spent: u64,
    pub completions: Option<u32>,
    pub narrowed_to: Option<u32>,
    /// A workload's own pod sets, which stay as they are until an edit on the hub is passed down.
    pub sets: Option<Box<(PodSet, Companions)>>,
    /// We created it suspended, and it has never run.
    pub is_held: bool,
    pub is_suspended: bool,
    pub is_deleting: bool,
    /// When this version of it reached the dispatcher.
    pub seen: Timestamp,
    /// `None` if it cannot be decoded.
    pub status: Option<Status>,
}

#[derive(Deserialize)]
struct Wire<'a> {
    metadata: Meta,
    spec: WireSpec,
    #[serde(borrow)]
    status: &'a RawValue,
}

#[derive(Deserialize)]
struct WireSpec {
    #[serde(default)]
    suspend: bool,
    completions: Option<u32>,
}

impl WorkerJob {
    pub fn decode(json: &str, owner: &str) -> Decoded<Self> {
        let wire: Wire = serde_json::from_str(json)?;
        let id = wire.metadata.id();
        let mirror = Mirror::recognise(&id, &wire.metadata, wire.spec.suspend, owner).map(|mirror| Mirror {
            completions: wire.spec.completions,
            status: serde_json::from_str(wire.status.get()).ok().map(tame),
            ..mirror
        });
        Ok(Self { mirror: mirror.map(Box::new), id })
    }

    pub fn decode_workload(kind: KindRef, json: &str, owner: &str) -> Decoded<Self> {
        let meta = Meta::of(json)?;
        let id = meta.id().of_kind(Some(kind));
        // The worker's own workloads are not worth decoding.
        let mut object = if meta.label(names::OWNER).is_some() { serde_json::from_str(json)? } else { Value::Null };
        let sets = kind.pods(&object, &Value::Null).and_then(|found| pod_sets(&found, &meta.namespace));
        let status = object.get_mut("status").map(Value::take).unwrap_or_default();
        let mirror = Mirror::recognise(&id, &meta, *kind.suspend.of(&object) == true, owner).map(|mirror| Mirror {
            sets: sets.ok().and_then(PodSet::lead).map(Box::new),
            status: Status::of_mirror(kind, status, mirror.generation),
            ..mirror
        });
        Ok(Self { mirror: mirror.map(Box::new), id })
    }
}

impl Mirror {
    fn recognise(id: &Id, meta: &Meta, is_suspended: bool, owner: &str) -> Option<Self> {
        if meta.label(names::OWNER)? != owner || meta.annotation(names::MIRROR_OF)? != id.key.to_string() {
            return None;
        }
        Some(Self {
            id: id.clone(),
            job: meta.label(names::JOB_UID)?.into(),
            // An adopted number must leave room for the attempts after it.
            attempt: meta.label(names::ATTEMPT)?.parse().ok().filter(|attempt| *attempt < u32::MAX / 2)?,
            generation: meta.annotation(names::GENERATION).and_then(|text| text.parse().ok()).unwrap_or(0),
            seconds_spent: meta.annotation(names::SECONDS_SPENT).and_then(|text| text.parse().ok()).unwrap_or(0),
            completions: None,
            sets: None,
            narrowed_to: meta.annotation(names::NARROWED_TO).and_then(|text| text.parse().ok()),
            is_held: is_suspended && meta.annotation(names::HELD).is_some(),
            is_suspended,
            is_deleting: meta.is_deleting(),
            seen: Timestamp::MIN,
            status: None,
        })
    }

    /// The worker's controller has acted on `suspend`. An operator that has never written a status may not be running.
    pub fn is_stopping(&self) -> bool {
        let is_untouched = |status: &Status| status.native.as_ref().is_some_and(|native| native.digest.is_none());
        self.is_suspended && self.status.as_ref().is_some_and(|status| status.is_suspended() || is_untouched(status))
    }

    pub fn is_finished(&self) -> bool {
        self.status.as_ref().is_some_and(Status::is_finished)
    }

    /// Frees what is no longer needed once the hub Job has its result.
    pub fn condense(&mut self, job: Option<&Arc<HubJob>>) {
        if job.is_some_and(|job| job.id.uid == self.job && job.status.is_finished()) {
            self.status.iter_mut().for_each(Status::condense);
        }
    }

    /// Pods that a deletion kills count as failed on the worker. That is no failure of the Job.
    pub fn forget_failures_since(&mut self, earlier: Option<&Self>) {
        let earlier = earlier.filter(|earlier| earlier.id.uid == self.id.uid).and_then(|m| m.status.as_ref());
        if let Some(status) = self.status.as_mut().filter(|_| self.is_deleting) {
            status.keep_failures_of(earlier.unwrap_or(&Status::default()));
        }
    }
}

/// A worker's text ends up in users' terminals and in the hub's storage.
fn tame(mut status: Status) -> Status {
    for condition in &mut status.conditions {
        condition.kind = clean(&condition.kind, 316);
        condition.status = clean(&condition.status, 16);
        condition.reason = clean(&condition.reason, 256);
        condition.message = clean(&condition.message, 2048);
    }
    status
}
