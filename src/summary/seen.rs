//! What people are told from: the same values of a Job and of any other workload.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    dispatch::{Record, Status},
    kinds::KindRef,
    observe::{Decoded, Key, Meta},
};

#[derive(Deserialize)]
pub struct Seen {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    #[serde(skip)]
    kind: Option<KindRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub managed_by: Option<String>,
    pub completions: Option<u32>,
    pub completion_mode: String,
}

impl Seen {
    /// A workload comes with our conditions in its status.
    pub fn decode(kind: Option<KindRef>, json: &str) -> Decoded<Self> {
        let Some(described) = kind else { return serde_json::from_str(json) };
        let object: Value = serde_json::from_str(json)?;
        Ok(Self {
            metadata: Meta::deserialize(&object["metadata"])?,
            spec: Spec { managed_by: described.managed_by.of(&object).as_str().map(Into::into), ..Spec::default() },
            status: Status::of_workload(described, &object),
            kind,
        })
    }

    pub fn key(&self) -> Key {
        self.metadata.id().of_kind(self.kind).key
    }

    /// Other kinds do not count their ready pods in one way, so a pod on a node has to do.
    pub fn is_running(&self) -> bool {
        match self.kind {
            None => self.status.ready.unwrap_or(self.status.active) > 0,
            Some(_) => Record::read(&self.status).and_then(|record| record.place).is_some_and(|place| place.started),
        }
    }
}
