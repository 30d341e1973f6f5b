//! The dispatcher's core: inputs and the time go in, steps come out. No client, clock or `async`.
//!
//! - `model` holds the values that objects are decoded into, and the steps.
//! - `decide` holds the functions from state to the next step.
//! - `state` holds the caches and the [`Dispatcher`], which knows what to decide next.

mod decide;
mod model;
mod state;

pub use model::{
    annex::{PlacementRecord, Runtime},
    indexes::Indexes,
    input::{Credential, Identity, Input, Lack, Outage, Shelf, Silence, StockNews, WorkerInput, WorkloadNews},
    job::HubJob,
    manifest,
    mirror::{Mirror, WorkerJob},
    native::put_ours,
    pod::Pod,
    queue::Queue,
    record::{Cause, Record},
    reference::{Address, Kind},
    registration::Registration,
    status::{Condition, Outcome, Progress, Status},
    step::{Notice, Order, Purpose, Reply, Step, Task, WorkerStep},
    supply::{self, Supply},
};
pub use state::{Census, Dispatcher, QueueCensus, SecretWatch, Timing, WorkerCensus};
