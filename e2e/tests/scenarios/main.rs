//! Scenarios: the real `jobferry hub` on real control planes.

mod admission;
mod agent;
mod chart;
mod commands;
mod containers;
mod credentials;
mod edits;
mod failing_containers;
mod faults;
mod hub;
mod install;
mod job;
mod join;
mod kinds;
mod leaders;
mod metrics;
mod mirrors;
mod monitoring;
mod moves;
mod namespaces;
mod page;
mod placement;
mod policy;
mod preemption;
mod properties;
mod queues;
mod references;
mod reporter;
mod rules;
mod scheduling;
mod soak;
mod stage;
mod troubles;
mod trust;
mod upstream;
mod upstream_kinds;
mod views;
mod walk_in_containers;
mod workers;
mod workload;

mod prelude {
    pub use jobferry::{
        api::names,
        client::paths::{self, JOBS, NAMESPACES, NODES, PODS, SECRETS},
        observe::Key,
    };
    pub use sandbox::{Cluster, Traffic, objects::*, until, within};
    pub use serde_json::{Value, json};

    pub use crate::{job::*, stage::*};
}
