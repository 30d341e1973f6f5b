//! The requests that the dispatcher asks for, and their answers.

use std::{fmt, sync::Arc};

use jiff::Timestamp;

use super::{
    annex::PlacementRecord,
    job::HubJob,
    manifest::Fitting,
    mirror::WorkerJob,
    pod::Pod,
    queue::Queue,
    record::Cause,
    reference::{Address, Kind},
    registration::Registration,
    status::{Progress, Status},
    supply::{Stamp, Supply},
};
use crate::{
    agenda::{Route, Tenanted, Urgency},
    api::{QueueStatus, WorkerStatus},
    kinds::KindRef,
    observe::{Id, Key, Labels, Name, Uid},
    placement::Namespace,
};

/// A thing that is decided on its own. Each has at most one step in flight.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Job(Key),
    /// A worker's `WorkerCluster`.
    Worker(Name),
    /// The status of a `Queue`.
    Queue(Name),
    /// A mirror on a worker that may be left over.
    Stray(Name, Key),
    /// A pod on a worker that lost its mirror.
    Orphan(Name, Key),
    /// A namespace that we may have made on a worker.
    Namespace(Name, Key),
    /// An object on a worker that is, or has to be, a copy of ours.
    Copy(Name, Address),
    /// A `PlacementRecord` that may have lost its workload.
    Record(Key),
}

impl Tenanted for Task {
    fn tenant(&self) -> Option<&Name> {
        match self {
            Self::Job(key) | Self::Stray(_, key) | Self::Orphan(_, key) | Self::Record(key) => Some(&key.namespace),
            Self::Copy(_, address) => Some(&address.key.namespace),
            Self::Worker(_) | Self::Queue(_) | Self::Namespace(..) => None,
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Job(key) => write!(f, "Job {key}"),
            Self::Record(key) => write!(f, "PlacementRecord {key}"),
            Self::Worker(name) => write!(f, "WorkerCluster {name}"),
            Self::Queue(name) => write!(f, "Queue {name}"),
            Self::Stray(worker, key) => write!(f, "mirror {key} on worker {worker}"),
            Self::Orphan(worker, key) => write!(f, "pod {key} on worker {worker}"),
            Self::Copy(worker, Address { kind, key }) => write!(f, "{kind:?} {key} on worker {worker}"),
            Self::Namespace(worker, key) => write!(f, "namespace {} on worker {worker}", key.name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Order {
    pub task: Task,
    pub step: Step,
    /// When we saw the oldest change of a mirror's status that the step brings to the hub.
    pub news: Option<Timestamp>,
}

/// A write that names an [`Id`] must fail unless the object still has that UID and version.
#[derive(Clone, Debug)]
pub enum Step {
    WriteStatus {
        job: Id,
        status: Box<Status>,
        worker: Option<Name>,
        purpose: Purpose,
        /// The `PlacementRecord` to replace, for a kind that has one.
        kept_in: Option<Box<Id>>,
    },
    DeleteRecord(Id),
    /// Reads the hub Job under this mirror's name, past our cache, to learn whether it has this UID.
    ReadJob {
        mirror: Id,
        job: Uid,
    },
    WriteWorkerStatus(Id, Box<WorkerStatus>),
    SetFinalizers(Id, Vec<String>),
    WriteQueueStatus(Id, Box<QueueStatus>),
    On(Name, WorkerStep),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Starts an attempt, and may end the last one, on a worker that is out of touch.
    Place(Option<(Name, Cause)>),
    /// Starts a move away from this worker, or makes all of it.
    Move(Name, Cause),
    Follow,
    /// Only says why the Job waits.
    Explain,
}

#[derive(Clone, Debug)]
pub enum WorkerStep {
    CreateMirror {
        job: Arc<HubJob>,
        attempt: u32,
        is_held: bool,
        fitting: Box<Fitting>,
    },
    Seed(Id, Progress),
    /// Passes the mutable fields down. With `release`, it also lets a held mirror run.
    Update {
        mirror: Id,
        job: Arc<HubJob>,
        seconds_spent: u64,
        narrowed_to: Option<u32>,
        release: bool,
    },
    /// Gives a running mirror that is no Job the spec that a new one would get.
    Edit {
        kind: KindRef,
        mirror: Id,
        job: Arc<HubJob>,
        attempt: u32,
        is_classless: bool,
    },
    /// Sets an Indexed Job's completions, and its parallelism to the same.
    Scale(Id, u32),
    Suspend(Id),
    /// Deletes a mirror whose final counters we have, with its pods.
    Retire(Id),
    /// Deletes a mirror with its pods, whatever its version.
    DeleteMirror(Id),
    /// Deletes a pod, whatever its version.
    DeletePod(Id),
    /// Reads, past our caches, the Job under this hub Job's name and then the hub Job's pods.
    Inspect {
        job: Id,
        attempt: u32,
        /// The mirror that the record names.
        recorded: Option<Uid>,
    },
    CreateNamespace(Name, Labels),
    Relabel(Namespace, Labels),
    /// Reads the hub's object, and creates its copy or replaces the `old` one.
    WriteCopy {
        address: Address,
        stamp: Stamp,
        old: Option<Id>,
    },
    DeleteCopy(Kind, Id),
}

impl Step {
    /// Where it is sent; `None` for the hub.
    pub fn worker(&self) -> Option<&Name> {
        if let Self::On(worker, _) = self { Some(worker) } else { None }
    }

    pub fn route(&self) -> Route {
        // A worker's health must not queue behind its Jobs, nor a Job's progress behind explanations.
        let urgency = match self {
            Self::WriteWorkerStatus(..) | Self::SetFinalizers(..) | Self::WriteQueueStatus(..) => Urgency::High,
            Self::WriteStatus { purpose: Purpose::Explain, .. } => Urgency::Low,
            Self::WriteStatus { .. } | Self::ReadJob { .. } | Self::DeleteRecord(_) | Self::On(..) => Urgency::Normal,
        };
        Route { target: self.worker().cloned(), kind: self.name(), urgency }
    }

    /// The kind of step, as logs and metrics name it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::WriteStatus { .. } => "write_status",
            Self::ReadJob { .. } => "read_job",
            Self::DeleteRecord(_) => "delete_record",
            Self::WriteWorkerStatus(..) => "write_worker_status",
            Self::SetFinalizers(..) => "set_finalizers",
            Self::WriteQueueStatus(..) => "write_queue_status",
            Self::On(_, WorkerStep::CreateMirror { .. }) => "create_mirror",
            Self::On(_, WorkerStep::Seed(..)) => "seed_mirror",
            Self::On(_, WorkerStep::Update { .. } | WorkerStep::Edit { .. }) => "update_mirror",
            Self::On(_, WorkerStep::Scale(..)) => "scale_mirror",
            Self::On(_, WorkerStep::Suspend(_)) => "suspend_mirror",
            Self::On(_, WorkerStep::Retire(_)) => "retire_mirror",
            Self::On(_, WorkerStep::DeleteMirror(_)) => "delete_mirror",
            Self::On(_, WorkerStep::DeletePod(_)) => "delete_pod",
            Self::On(_, WorkerStep::Inspect { .. }) => "inspect_mirror",
            Self::On(_, WorkerStep::CreateNamespace(..)) => "create_namespace",
            Self::On(_, WorkerStep::Relabel(..)) => "relabel_namespace",
            Self::On(_, WorkerStep::WriteCopy { .. }) => "write_copy",
            Self::On(_, WorkerStep::DeleteCopy(..)) => "delete_copy",
        }
    }
}

#[derive(Debug)]
pub enum Reply {
    /// `None` if there is no such Job of ours.
    Job(Option<Arc<HubJob>>),
    /// A workload and its record, as two writes left them.
    Recorded(Arc<HubJob>, Box<PlacementRecord>),
    Registration(Box<Registration>),
    Queue(Box<Queue>),
    Mirror(WorkerJob),
    Namespace(Namespace),
    Copy(Supply),
    Inspected(Option<WorkerJob>, Vec<Pod>),
    Done,
}

/// An Event on a hub Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub job: Id,
    pub attempt: u32,
    pub worker: Name,
    /// Why the Job leaves the worker, also in words; `None` if it was dispatched to it.
    pub cause: Option<(Cause, String)>,
}
