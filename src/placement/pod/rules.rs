//! Which nodes a pod may use, however much room they have.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::placement::ResourceName;
use crate::{
    api::{Expression, Taint, compares},
    observe::{Labels, Name},
    placement::NodeFacts,
};

/// Its JSON goes into the digest that placement records hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct NodeRules {
    pub(super) node_name: Option<Name>,
    pub(super) node_selector: Labels,
    /// Required node affinity: any one term must match.
    pub(super) affinity: Option<Vec<Term>>,
    pub(super) tolerations: Vec<Toleration>,
}

/// Why a node takes no pod of some shape. It holds no figures, so that it rarely changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Full(ResourceName),
    Reserved,
    TooSmall(ResourceName),
    HostPort,
    AntiAffinity,
    Taint(String),
    Cordoned,
    NotReady,
    NotSelected,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Full(resource) => write!(f, "not enough free {resource}"),
            Self::Reserved => f.write_str("its room is reserved for a Job ahead in line"),
            Self::TooSmall(resource) => write!(f, "less {resource} than one pod asks for"),
            Self::HostPort => f.write_str("a host port is in use"),
            Self::AntiAffinity => f.write_str("pod anti-affinity"),
            Self::Taint(key) => write!(f, "untolerated taint {key}"),
            Self::Cordoned => f.write_str("cordoned"),
            Self::NotReady => f.write_str("not Ready"),
            Self::NotSelected => f.write_str("no match for the nodeSelector or node affinity"),
        }
    }
}

impl NodeRules {
    pub fn obstacle(&self, node: &NodeFacts) -> Option<Obstacle> {
        if !self.selects(node) {
            return Some(Obstacle::NotSelected);
        }
        if !node.is_ready {
            return Some(Obstacle::NotReady);
        }
        if node.is_cordoned {
            return Some(Obstacle::Cordoned);
        }
        let untolerated = node.taints.iter().find(|taint| !self.tolerations.iter().any(|t| t.tolerates(taint)));
        untolerated.map(|taint| Obstacle::Taint(taint.key.clone()))
    }

    fn selects(&self, node: &NodeFacts) -> bool {
        self.node_name.as_ref().is_none_or(|name| *name == node.name)
            && self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    match_expressions: Vec<Expression>,
    /// The API server allows only `metadata.name` here.
    match_fields: Vec<Expression>,
}

impl Term {
    fn matches(&self, node: &NodeFacts) -> bool {
        // An empty term matches no node.
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|e| e.matches(node.labels.get(&e.key)))
            && self.match_fields.iter().all(|e| e.matches(Some(&node.name)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || *self.key == *taint.key)
            && match self.operator.as_str() {
                "" | "Equal" => self.value == taint.value,
                "Exists" => true,
                other => compares(&taint.value, other, &self.value),
            }
    }
}
