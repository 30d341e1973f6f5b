//! The kinds of workload other than Job, as data. No I/O.
//!
//! A description says where things are in an object. `dispatch` turns such an object into the values that it has
//! for a Job, so all kinds share one core.

mod catalog;
mod check;
mod components;
mod field;
mod pod_sets;
pub mod runtime;
#[cfg(test)]
mod tests;

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
};

use serde::Deserialize;
use serde_json::Value;

use self::pod_sets::{PodSets, Reader};
pub use self::{
    catalog::{Kinds, built_in},
    check::Check,
    field::{Field, Pattern},
    pod_sets::Pods,
};
use crate::{api::ManagedBy, client::paths::Resource};

/// Descriptions are read once, and live as long as the program.
pub type KindRef = &'static WorkloadKind;

/// `docs/workload-kinds.md` explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkloadKind {
    pub kind: String,
    pub api_version: String,
    plural: String,
    pub managed_by: Field,
    /// Without it, the values that are claimed for Jobs.
    pub claim: Option<ManagedBy>,
    pub suspend: Field,
    #[serde(default)]
    pub record: Keeping,
    #[serde(default)]
    pod_sets: Vec<PodSets>,
    pod_sets_from: Option<Reader>,
    #[serde(default)]
    pub strip: Vec<Pattern>,
    #[serde(default)]
    pub secrets: Vec<Pattern>,
    pub local_data: Option<Pattern>,
    #[serde(default)]
    requires: Vec<Requirement>,
    pub stopped: Check,
    pub succeeded: Option<Check>,
    pub failed: Option<Check>,
    /// The kind in lower case, as commands take it.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    description: Value,
}

/// Where a workload's placement record is kept.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Keeping {
    /// It needs nothing of the kind's schema.
    #[default]
    PlacementRecord,
    Conditions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    that: Check,
    because: String,
}

impl WorkloadKind {
    pub fn resource(&'static self) -> Resource {
        let (group, version) = self.api_version.split_once('/').unwrap_or_default();
        Resource { group, version, plural: &self.plural }
    }

    /// The name of its CustomResourceDefinition.
    pub fn definition(&'static self) -> String {
        format!("{}.{}", self.plural, self.resource().group)
    }

    pub fn manager<'a>(&self, object: &'a Value) -> &'a str {
        self.managed_by.of(object).as_str().unwrap_or_default()
    }

    /// `for_jobs` are the values that the hub claims for Jobs.
    pub fn claims<'a>(&'a self, for_jobs: &'a [ManagedBy]) -> &'a [ManagedBy] {
        self.claim.as_ref().map_or(for_jobs, std::slice::from_ref)
    }

    pub fn has_record_object(&self) -> bool {
        self.record == Keeping::PlacementRecord
    }

    pub fn needs_runtime(&self) -> bool {
        self.pod_sets_from == Some(Reader::TrainingRuntime)
    }

    /// Why this object cannot be dispatched, if so.
    pub fn objection(&self, object: &Value) -> Option<&str> {
        self.requires.iter().find(|each| !each.that.holds(object)).map(|each| each.because.as_str())
    }
}

// A program knows one description under each name.
impl PartialEq for WorkloadKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for WorkloadKind {}

impl Ord for WorkloadKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(&other.name)
    }
}

impl PartialOrd for WorkloadKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for WorkloadKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.kind)
    }
}
