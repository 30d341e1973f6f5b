//! Our custom resources, and the names that users and stored objects rely on.

mod amounts;
mod condition;
mod lifetime;
mod managed_by;
pub mod names;
mod placement_record;
mod queue;
pub mod readiness_rule;
pub mod readiness_status;
mod selector;
mod span;
pub mod views;
mod worker_cluster;

use kube::CustomResourceExt;

pub use amounts::Amounts;
pub use condition::ObjectCondition;
pub use lifetime::Lifetime;
pub use managed_by::ManagedBy;
pub use queue::{QueueSpec, QueueStatus};
pub use selector::{Expression, Selector, compares};
pub use span::Span;
pub use worker_cluster::{Awaited, Pool, SecretRef, Taint, WorkerCluster, WorkerSpec, WorkerStatus};

/// Every CRD of ours, as one YAML stream.
pub fn crds() -> Result<String, impl std::error::Error + Send + Sync + 'static> {
    serde_saphyr::to_string_multiple(&[
        WorkerCluster::crd(),
        queue::Queue::crd(),
        placement_record::PlacementRecord::crd(),
        readiness_rule::NodeReadinessRule::crd(),
    ])
}
