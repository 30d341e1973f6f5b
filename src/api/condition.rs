//! The condition in the status of a `WorkerCluster` or a `Queue`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::whole_seconds;

#[derive(JsonSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

impl ObjectCondition {
    /// The transition time of a condition that gets this status.
    pub fn since(shown: &[Self], status: &str, now: Timestamp) -> Timestamp {
        shown.iter().find(|known| known.status == status).map_or(whole_seconds(now), |known| known.last_transition_time)
    }
}
