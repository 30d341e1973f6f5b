//! Where pods fit, and which Job goes next. No I/O.
//!
//! - `pod` turns a pod spec into the values that fit is decided on.
//! - `site` holds one worker's nodes, free room and policies.
//! - `scheduler` orders the waiting Jobs, and places, reserves and preempts for them.

mod namespace;
mod node;
mod pod;
mod quantity;
mod resource_name;
mod resources;
mod scheduler;
mod site;
mod terms;

pub use namespace::{Gate, Namespace, gate, is_reserved};
pub use node::{HOSTNAME, Node, NodeFacts};
pub use pod::{Companions, Footprint, GENERATED_LABELS, Obstacle, PodSet, PodSpec, Size, Template};
pub use quantity::{Quantity, in_whole_units, is_bytes, spell};
pub use resource_name::ResourceName;
pub use resources::{Ceilings, Resources, Totals};
pub use scheduler::{Bars, Diagnosis, Grant, Hindrance, Holding, NO_WORKER, Scheduler, Tenure, Verdict};
pub use site::{Occupant, Policies, Policy, PolicyKind, Site};
pub use terms::{Mark, Need, Payer, QueueRules, Terms, Ticket, Wishes};
