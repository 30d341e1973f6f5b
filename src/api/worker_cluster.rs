//! The `WorkerCluster` resource. Doc comments here become the CRD's descriptions.

use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, ObjectCondition, Span};
use crate::observe::Labels;

/// How to reach the worker, and how to treat it.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
#[kube(
    group = "jobferry.io",
    version = "v1alpha1",
    kind = "WorkerCluster",
    doc = "A cluster that runs Jobs for this hub.",
    status = "WorkerStatus",
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("the name is used as a label value, so it must have at most 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "Held", type_ = "integer", json_path = ".status.heldNodes"),
    printcolumn(name = "Jobs", type_ = "integer", json_path = ".status.jobs"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSpec {
    /// The Secret in jobferry-system that holds the worker's kubeconfig.
    pub kubeconfig_secret_ref: SecretRef,
    /// How long the worker may be silent before Jobs that allow overlap restart elsewhere.
    #[serde(default = "default_lost_after")]
    pub lost_after: Span,
    /// How long a Job may go without a pod on a node before it moves.
    #[serde(default = "default_start_timeout")]
    pub start_timeout: Span,
    /// Send no new Jobs to the worker.
    #[serde(default)]
    pub cordon: bool,
    /// Send no new Jobs to the worker, and move the running ones away.
    #[serde(default)]
    pub drain: bool,
    /// Declare that nothing runs on the worker any more. All its Jobs restart elsewhere at once.
    #[serde(default)]
    pub out_of_service: bool,
    /// Copy the Secrets that a Job refers to from the hub, unless the worker has its own.
    #[serde(default)]
    pub copy_secrets: bool,
    /// Of the workers on which a Job fits, the one with the highest number gets it.
    #[serde(default)]
    pub preference: i32,
    /// Nodes that the worker's autoscaler adds when pods need them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub autoscaled_pools: Vec<Pool>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// Tells the worker's pools apart.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// What one new node has free for Jobs. Without pods, it takes 110.
    pub allocatable: Amounts,
    /// The labels of its nodes. A node that has them all counts towards maxNodes.
    #[schemars(extend("minProperties" = 1))]
    pub labels: Labels,
    /// The taints that stay on its nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// The most nodes that it can have.
    #[schemars(range(min = 0, max = 5000))]
    pub max_nodes: i32,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    #[schemars(extend("enum" = ["NoSchedule", "NoExecute", "PreferNoSchedule"]))]
    pub effect: String,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(max = 253))]
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')")
        .message("must be the name of a Secret in jobferry-system, without a namespace"))]
    pub name: String,
    /// The key within the Secret.
    #[serde(default = "default_key")]
    #[schemars(length(max = 253))]
    #[x_kube(validation = Rule::new("self.matches('^[-._a-zA-Z0-9]+$')").message("must be a key of the Secret"))]
    pub key: String,
}

impl SecretRef {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), key: default_key() }
    }
}

/// What the hub knows of the worker.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    /// Holds Ready: whether the hub can use the worker, and if not, why.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<ObjectCondition>,
    /// The worker's Kubernetes version.
    pub version: Option<String>,
    /// The number of nodes on the worker.
    pub nodes: Option<i64>,
    /// The number of nodes that a readiness taint holds back.
    pub held_nodes: Option<i64>,
    /// The number of unfinished Jobs placed on the worker.
    pub jobs: Option<i64>,
    /// The UID of the worker's kube-system namespace. A kubeconfig for another cluster is refused.
    pub cluster_uid: Option<String>,
    /// The address at which the worker last answered. Only silence there counts towards lostAfter.
    pub server: Option<String>,
    /// Changes when the worker has accepted a new kubeconfig.
    pub kubeconfig_digest: Option<String>,
    /// When the token or certificate in the worker's Secret expires, if it does.
    #[schemars(with = "Option<String>")]
    pub credential_expires: Option<Timestamp>,
    /// When the worker went silent.
    #[schemars(with = "Option<String>")]
    pub silent_since: Option<Timestamp>,
    /// The first Jobs that a drain or a deletion waits for.
    pub waiting_for: Option<Vec<Awaited>>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Awaited {
    /// The Job's namespace and name.
    pub job: String,
    /// Why it is still on the worker.
    pub reason: String,
}

fn default_lost_after() -> Span {
    Span::minutes(15)
}

fn default_start_timeout() -> Span {
    Span::minutes(10)
}

fn default_key() -> String {
    "kubeconfig".into()
}
