//! The `PlacementRecord` resource. Doc comments here become the CRD's descriptions.

#![expect(clippy::duplicated_attributes, reason = "columns have equal types")]

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Only jobferry may write it. Its name is the UID of the workload, which owns it.
#[derive(CustomResource, JsonSchema, Clone, Debug, Deserialize, Serialize)]
#[kube(
    group = "jobferry.io",
    version = "v1alpha1",
    kind = "PlacementRecord",
    doc = "jobferry's conditions for a workload whose own status cannot hold them.",
    namespaced,
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.kind"),
    printcolumn(name = "Workload", type_ = "string", json_path = ".spec.name"),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = ".spec.conditions[?(@.type==\"jobferry.io/Dispatched\")].reason"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".spec.conditions[?(@.type==\"jobferry.io/Dispatched\")].message"
    )
)]
pub struct PlacementRecordSpec {
    /// The workload's kind.
    pub kind: String,
    /// The workload's name.
    pub name: String,
    /// The conditions jobferry.io/Dispatched and jobferry.io/Placement, as a Job has them.
    pub conditions: Vec<KeptCondition>,
}

#[derive(JsonSchema, Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}
