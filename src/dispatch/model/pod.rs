//! A pod on a worker, as far as room and the life of a Job need it.

use serde::Deserialize;

use crate::{
    api::names,
    observe::{Decoded, Id, Meta, Uid, objects, shared},
    placement::{Occupant, PodSpec},
};

#[derive(Clone, Debug)]
pub struct Pod {
    pub id: Id,
    pub occupant: Occupant,
    /// It is ours, its mirror was deleted without it, and nobody is deleting it.
    pub is_orphan: bool,
    pub is_finished: bool,
    /// It belongs to a workload that is no Job.
    pub is_of_workload: bool,
}
objects!(Pod);

#[derive(Deserialize)]
struct Wire {
    metadata: Meta,
    spec: PodSpec,
    status: WireStatus,
}

#[derive(Deserialize)]
struct WireStatus {
    #[serde(default)]
    phase: String,
}

impl Pod {
    /// Selects the pods that take room.
    pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

    pub fn decode(json: &str, owner: &str) -> Decoded<Self> {
        let Wire { metadata: meta, spec, status } = serde_json::from_str(json)?;
        let job = meta.label(names::JOB_UID).filter(|_| meta.label(names::OWNER) == Some(owner)).map(Uid::from);
        let has_controller = meta.owner_references.iter().any(|owner| owner.controller);
        Ok(Self {
            // Most pods are others', and nothing reads their UIDs.
            id: Id { uid: job.as_ref().map_or_else(Uid::default, |_| meta.uid.clone()), ..meta.id() },
            is_orphan: job.is_some() && !has_controller && !meta.is_deleting(),
            is_finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            is_of_workload: meta.label(names::POD_SET).is_some(),
            occupant: Occupant {
                footprint: spec.footprint(&meta.namespace, &meta.labels),
                node: spec.node_name.as_deref().map(shared),
                job,
            },
        })
    }
}
