//! Talking to API servers: connections, watches and leader election.

mod api;
mod error;
mod identity;
pub mod kubeconfig;
pub mod lease;
mod list;
mod meter;
pub mod paths;
pub mod plugin;
#[cfg(test)]
pub mod scripted;
mod watch;
pub mod workloads;

pub use api::{Api, patiently, root_cause};
pub use error::Error;
pub use identity::{cluster_uid, user_name};
pub use list::{PAGE_SIZE, list, list_in_bulk};
pub use meter::{LOCAL, Meter};
pub use watch::Watch;
