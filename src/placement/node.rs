//! A worker's node, as far as placement reads it.

use serde::Deserialize;

use super::{
    Quantity, Resources,
    resources::{Quantities, quantities},
};
use crate::{
    api::{Pool, Taint, names},
    observe::{Decoded, Id, Meta, Name, PackedLabels, objects},
};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The kubelet's default.
const DEFAULT_POD_SLOTS: i64 = 110;

#[derive(Clone, Debug)]
pub struct Node {
    pub id: Id,
    pub facts: std::sync::Arc<NodeFacts>,
}
objects!(Node);

/// Equal across a kubelet's heartbeats.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeFacts {
    pub name: Name,
    pub labels: PackedLabels,
    /// Only the taints that keep pods away.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub is_ready: bool,
    pub is_cordoned: bool,
}

impl NodeFacts {
    /// A node that the pool could add.
    pub fn of_pool(pool: &Pool) -> Self {
        let mut allocatable = quantities(&pool.allocatable);
        allocatable.entry("pods".into()).or_insert(Quantity::from_amount("pods", DEFAULT_POD_SLOTS));
        Self {
            name: Name::default(),
            labels: PackedLabels::new(&pool.labels, |_| true),
            taints: pool.taints.iter().filter(|taint| keeps_pods_away(taint)).cloned().collect(),
            allocatable: allocatable.into(),
            is_ready: true,
            is_cordoned: false,
        }
    }
    pub fn is_held(&self) -> bool {
        self.taints.iter().any(|taint| names::is_readiness_taint(&taint.key))
    }
}

fn keeps_pods_away(taint: &Taint) -> bool {
    taint.effect != "PreferNoSchedule"
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    allocatable: Quantities,
    conditions: Vec<WireCondition>,
}

#[derive(Deserialize)]
struct WireCondition {
    r#type: String,
    status: String,
}

impl Node {
    pub fn decode(json: &str) -> Decoded<Self> {
        let Wire { metadata, mut spec, status } = serde_json::from_str(json)?;
        spec.taints.retain(keeps_pods_away);
        let id = metadata.id();
        let facts = NodeFacts {
            name: metadata.name,
            labels: PackedLabels::new(&metadata.labels, |_| true),
            taints: spec.taints,
            allocatable: status.allocatable.into(),
            is_ready: status.conditions.iter().any(|c| c.r#type == "Ready" && c.status == "True"),
            is_cordoned: spec.unschedulable,
        };
        Ok(Self { id, facts: facts.into() })
    }
}
