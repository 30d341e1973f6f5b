//! Talking to API servers: connections, watches and leader election.

mod api;
mod error;
pub mod kubeconfig;
pub mod lease;
mod meter;
pub mod paths;
mod watch;

pub use api::{Api, root_cause};
pub use error::Error;
pub use meter::{LOCAL, Meter};
pub use watch::{Watch, list};
