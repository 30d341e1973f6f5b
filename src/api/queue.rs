//! The `Queue` resource. Doc comments here become the CRD's descriptions.

#![expect(clippy::duplicated_attributes, reason = "columns have equal types")]

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, ObjectCondition, Selector};

/// Whose Jobs the Queue holds, and how much of the fleet they get.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
#[kube(
    group = "jobferry.io",
    version = "v1alpha1",
    kind = "Queue",
    doc = "A share of the whole fleet for the Jobs of some namespaces.",
    status = "QueueStatus",
    printcolumn(name = "Use", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"),
    printcolumn(name = "Namespaces", type_ = "integer", json_path = ".status.namespaces"),
    printcolumn(name = "Overlap", type_ = "string", json_path = ".status.conditions[?(@.type==\"Overlap\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Overlap\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// The hub namespaces whose Jobs count. Of two Queues that select one, the first by name gets it.
    pub namespace_selector: Selector,
    /// What the Queue can take back from Jobs that borrow it.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub guaranteed: Amounts,
    /// What its Jobs may request together, at most.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub limit: Amounts,
    /// Its part of idle room, relative to other Queues. A namespace in no Queue has 1.
    #[serde(default = "default_weight")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub weight: i32,
    /// The workers that its Jobs may use, by the labels of their WorkerClusters.
    pub cluster_selector: Option<Selector>,
}

/// What the Queue's Jobs use.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct QueueStatus {
    /// Holds Overlap: whether another Queue selects one of the same namespaces.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<ObjectCondition>,
    /// What its Jobs on workers request.
    pub used: BTreeMap<String, String>,
    /// The same in one line, each with its limit.
    pub summary: String,
    /// The number of unfinished Jobs on workers.
    pub running: i64,
    /// The number of Jobs that wait for a worker. Suspended Jobs do not count.
    pub waiting: i64,
    /// The number of namespaces that belong to it.
    pub namespaces: i64,
}

fn default_weight() -> i32 {
    1
}
