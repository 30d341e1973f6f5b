//! The objects on the hub that complete a workload.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::status::Status;
use crate::{
    kinds::KindRef,
    observe::{Decoded, Id, Key, Meta, Name, objects},
};

/// Holds our conditions for a workload whose status cannot. Its name is the workload's UID.
#[derive(Clone, Debug)]
pub struct PlacementRecord {
    pub id: Id,
    /// The workload's name.
    pub workload: Name,
    pub conditions: Vec<Value>,
    /// Its workload was deleted without it.
    pub is_orphan: bool,
}

/// A TrainingRuntime or a ClusterTrainingRuntime.
#[derive(Debug)]
pub struct Runtime {
    pub id: Id,
    pub object: Value,
}
objects!(PlacementRecord, Runtime);

#[derive(Clone, Copy, Default)]
pub struct Annexes<'a> {
    pub record: Option<&'a PlacementRecord>,
    pub runtime: Option<&'a Arc<Runtime>>,
}

impl PlacementRecord {
    pub fn decode(json: &str) -> Decoded<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: Meta,
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            name: Name,
            conditions: Vec<Value>,
        }
        let Wire { metadata, spec: Spec { name, conditions } } = serde_json::from_str(json)?;
        let is_orphan = metadata.owner_references.is_empty() && !metadata.is_deleting();
        Ok(Self { id: metadata.id(), workload: name, conditions, is_orphan })
    }

    pub fn key(namespace: &Name, workload_uid: &Name) -> Key {
        Key::of(namespace.clone(), workload_uid.clone())
    }

    pub fn manifest(kind: KindRef, Id { key, uid, .. }: &Id, status: &Status) -> Value {
        let owner = json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": key.name, "uid": uid});
        json!({
            "apiVersion": "jobferry.io/v1alpha1",
            "kind": "PlacementRecord",
            "metadata": {"name": uid, "ownerReferences": [owner]},
            "spec": {"kind": kind.kind, "name": key.name, "conditions": status.our_conditions()},
        })
    }
}

impl Runtime {
    pub fn decode(json: &str) -> Decoded<Arc<Self>> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: Meta,
            #[serde(default)]
            spec: Value,
        }
        let Wire { metadata, spec } = serde_json::from_str(json)?;
        Ok(Arc::new(Self { id: metadata.id(), object: json!({"spec": spec}) }))
    }
}
