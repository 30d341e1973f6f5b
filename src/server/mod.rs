//! What jobferry's servers share: HTTP endpoints, Events, and a control loop under leader election.

mod context;
mod control;
mod events;
mod telemetry;

pub use context::{Context, RETRIES};
pub use control::{Controller, run};
pub use events::{Event, Subject};
pub use telemetry::{Telemetry, forget_series};
