//! What the dispatcher is told about the world.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    annex::{PlacementRecord, Runtime},
    job::HubJob,
    mirror::WorkerJob,
    pod::Pod,
    queue::Queue,
    reference::{Address, Kind},
    registration::Registration,
    supply::Supply,
};
use crate::{
    agenda::Failure,
    api::Lifetime,
    kinds::KindRef,
    observe::{Change, Name, Uid},
    placement::{Namespace, Node, Policy, PolicyKind},
};

#[derive(Debug)]
pub enum Input {
    Jobs(Change<Arc<HubJob>>),
    Workloads(KindRef, WorkloadNews<Arc<HubJob>>),
    Records(WorkloadNews<PlacementRecord>),
    /// With its position in [`crate::kinds::runtime::RESOURCES`].
    Runtimes(usize, WorkloadNews<Arc<Runtime>>),
    /// Why MultiKueue's value of `managedBy` cannot be claimed now, if so.
    Rivalry(Option<String>),
    Namespaces(Change<Namespace>),
    Registrations(Change<Box<Registration>>),
    Queues(Change<Box<Queue>>),
    PriorityClasses(Change<Policy>),
    Stock(Shelf, StockNews),
    Worker(Name, WorkerInput),
}

#[derive(Debug)]
pub enum WorkerInput {
    /// A new kubeconfig is being tried.
    Connecting,
    /// All its resources have been listed over the current connection.
    Synced,
    Failed(Outage),
    Nodes(Change<Node>),
    Pods(Change<Pod>),
    Jobs(Change<WorkerJob>),
    Workloads(KindRef, WorkloadNews<WorkerJob>),
    Namespaces(Change<Namespace>),
    Policies(PolicyKind, Change<Policy>),
    Stock(Shelf, StockNews),
}

/// A change of a resource whose CRD may come and go.
pub type WorkloadNews<T> = Result<Change<T>, Lack>;

/// Why a cluster shows no objects of a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    /// It has no such CRD.
    Undefined,
    Unreadable(String),
}

/// What one watch covers of the objects that pods refer to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    pub kind: Kind,
    /// Only Secrets have one.
    pub namespace: Option<Name>,
}

/// A change, or why the shelf cannot be read.
pub type StockNews = Result<Change<Supply>, Failure>;

impl Shelf {
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: None }
    }

    pub fn secrets(namespace: &Name) -> Self {
        Self { kind: Kind::Secret, namespace: Some(namespace.clone()) }
    }

    pub fn of(address: &Address) -> Self {
        Self::for_kind(address.kind, &address.key.namespace)
    }

    pub fn for_kind(kind: Kind, namespace: &Name) -> Self {
        if kind == Kind::Secret { Self::secrets(namespace) } else { Self::all(kind) }
    }
}

/// Who answered at a worker's address.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The UID of its `kube-system` namespace.
    pub cluster: Uid,
    pub version: String,
    pub server: String,
    pub credential: Credential,
}

/// What can be shown of the kubeconfig that a worker has accepted.
#[derive(Clone, Debug, Default)]
pub struct Credential {
    pub digest: String,
    /// If it ends, and no plugin renews it.
    pub lifetime: Option<Lifetime>,
}

/// Why a worker is not Ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub reason: &'static str,
    pub message: String,
    /// Set if nothing usable answered. Only that counts towards `lostAfter`.
    pub silence: Option<Silence>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Silence {
    pub server: String,
    /// When the request that went unanswered was sent.
    pub asked: Timestamp,
}

impl Outage {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), silence: None }
    }
}
