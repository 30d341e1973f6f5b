//! A `WorkerCluster` as the dispatcher sees it.

use crate::{
    api::{WorkerSpec, WorkerStatus, names},
    observe::{Custom, Decoded, Id, Labels, Meta, objects},
};

#[derive(Clone, Debug)]
pub struct Registration {
    pub id: Id,
    pub generation: i64,
    pub labels: Labels,
    pub annotations: Labels,
    pub is_deleting: bool,
    pub finalizers: Vec<String>,
    pub spec: WorkerSpec,
    pub status: WorkerStatus,
}
objects!(Registration);

impl Registration {
    pub fn decode(json: &str) -> Decoded<Self> {
        let Custom::<WorkerSpec, WorkerStatus> { metadata: meta, spec, status } = serde_json::from_str(json)?;
        let (id, is_deleting) = (meta.id(), meta.is_deleting());
        let Meta { generation, labels, annotations, finalizers, .. } = meta;
        Ok(Self { id, generation, labels, annotations, is_deleting, finalizers, spec, status })
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }
}
