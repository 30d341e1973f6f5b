//! What a Queue uses, beside what it may use.

use std::collections::BTreeSet;

use crate::{
    api::{Amounts, QueueSpec, QueueStatus},
    observe::{Custom, Decoded, Key},
};

#[derive(Clone, Debug)]
pub struct QueueSummary {
    pub key: Key,
    pub running: i64,
    pub waiting: i64,
    pub shares: Vec<Share>,
    /// Another Queue selects one of its namespaces.
    pub overlap: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Share {
    pub resource: String,
    pub used: String,
    pub guaranteed: Option<String>,
    pub limit: Option<String>,
}

impl QueueSummary {
    pub fn decode(json: &str) -> Decoded<Self> {
        let Custom::<QueueSpec, QueueStatus> { metadata, spec, status } = serde_json::from_str(json)?;
        let mut resources: BTreeSet<_> = spec.guaranteed.iter().chain(spec.limit.iter()).map(|each| each.0).collect();
        if resources.is_empty() {
            resources.extend(status.used.keys().map(String::as_str));
        }
        let share = |resource: &str| {
            let of = |amounts: &Amounts| amounts.iter().find(|each| each.0 == resource).map(|each| each.1);
            let used = status.used.get(resource).cloned().unwrap_or_else(|| "0".into());
            Share { resource: resource.into(), used, guaranteed: of(&spec.guaranteed), limit: of(&spec.limit) }
        };
        let overlap = status.conditions.iter().find(|each| each.kind == "Overlap" && each.status == "True");
        Ok(Self {
            key: metadata.id().key,
            running: status.running,
            waiting: status.waiting,
            shares: resources.into_iter().map(share).collect(),
            overlap: overlap.map(|condition| condition.message.clone()),
        })
    }
}
