//! Functions from state and the time to a task's next step.

mod attempt;
pub mod bars;
pub mod collect;
mod draft;
pub mod life;
mod moves;
pub mod queue_status;
pub mod remedy;
pub mod roster;
pub mod supplies;
mod workloads;

use jiff::Timestamp;

use super::model::step::Step;
use crate::placement::Need;

#[derive(Debug, Default)]
pub struct Decision {
    pub step: Option<Step>,
    /// The Job wants a worker.
    pub need: Option<Need>,
    /// Decide again then, even if nothing has happened.
    pub wake: Option<Timestamp>,
}

impl Decision {
    fn wake_by(mut self, due: Option<Timestamp>) -> Self {
        self.wake = self.wake.into_iter().chain(due).min();
        self
    }
}

impl From<Option<Step>> for Decision {
    fn from(step: Option<Step>) -> Self {
        Self { step, ..Self::default() }
    }
}

impl From<Step> for Decision {
    fn from(step: Step) -> Self {
        Some(step).into()
    }
}
