//! What a pod takes up, and which other pods it cannot share a node with.

use serde::Deserialize;

use super::Obstacle;
use crate::{
    api::Selector,
    observe::{Labels, Name, PackedLabels},
    placement::{Resources, node::HOSTNAME},
};

/// The API server derives these from a Job's name and UID, and refuses another Job's.
pub const GENERATED_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Footprint {
    pub namespace: Name,
    pub request: Resources,
    pub limits: Resources,
    pub scope: Scope,
    /// Each with its protocol.
    pub(super) host_ports: Vec<(u16, String)>,
    pub(super) labels: PackedLabels,
    /// Required anti-affinity by hostname.
    pub(super) avoids: Vec<PodTerm>,
}

/// What a ResourceQuota's scopes ask of a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    pub has_deadline: bool,
    pub is_best_effort: bool,
    pub priority_class: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// Without one, the term matches no pod.
    label_selector: Option<Selector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<Selector>,
    topology_key: String,
    match_label_keys: Vec<String>,
    mismatch_label_keys: Vec<String>,
}

impl Footprint {
    /// Whether other pods can be in its way, apart from the resources that they take.
    pub fn is_picky(&self) -> bool {
        !self.host_ports.is_empty() || !self.avoids.is_empty()
    }

    pub fn clash(&self, other: &Self) -> Option<Obstacle> {
        let avoids = |one: &Self, other: &Self| one.avoids.iter().any(|term| term.matches(&one.namespace, other));
        if self.host_ports.iter().any(|port| other.host_ports.contains(port)) {
            return Some(Obstacle::HostPort);
        }
        (avoids(self, other) || avoids(other, self)).then_some(Obstacle::AntiAffinity)
    }
}

impl PodTerm {
    /// The term as the API server completes it on a Pod; `None` unless it is about single nodes.
    pub fn for_pod(&self, labels: &Labels) -> Option<Self> {
        let mut selector = self.label_selector.clone().filter(|_| self.topology_key == HOSTNAME)?;
        for (keys, operator) in [(&self.match_label_keys, "In"), (&self.mismatch_label_keys, "NotIn")] {
            let pairs = keys.iter().filter_map(|key| labels.get_key_value(key));
            pairs.for_each(|(key, value)| selector.require(key, operator, &[value]));
        }
        Some(Self { label_selector: Some(selector), ..self.clone() })
    }

    pub fn reads(&self, key: &str) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.reads(key))
    }

    fn matches(&self, own_namespace: &Name, pod: &Footprint) -> bool {
        let is_in_scope = match &self.namespace_selector {
            None if self.namespaces.is_empty() => pod.namespace == *own_namespace,
            None => false,
            // A namespace's other labels are not at hand here.
            Some(selector) => selector.matches(|key| (key == "kubernetes.io/metadata.name").then_some(&pod.namespace)),
        };
        (is_in_scope || self.namespaces.contains(&pod.namespace))
            && self.label_selector.as_ref().is_some_and(|selector| selector.matches(|key| pod.labels.get(key)))
    }
}
