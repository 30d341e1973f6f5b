//! Talking to API servers: connections, watches and leader election.

mod api;
mod error;
mod identity;
pub mod kubeconfig;
pub mod lease;
mod meter;
pub mod paths;
pub mod plugin;
mod watch;
pub mod workloads;

pub use api::{Api, root_cause};
pub use error::Error;
pub use identity::{cluster_uid, user_name};
pub use meter::{LOCAL, Meter};
pub use watch::{Watch, list, list_in_bulk};
