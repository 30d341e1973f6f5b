//! The objects by which a cluster's admission changes or refuses a pod.

use std::cell::RefCell;

use foldhash::HashMap;
use internment::ArcIntern;
use serde::Deserialize;

use super::quota::{Quota, QuotaSpec};
use crate::{
    observe::{Cache, Change, Decoded, Id, Key, Labels, Meta, Name, objects},
    placement::{
        Template,
        pod::{Requirements, Runtime, Shape, Toleration},
        resources::Quantities,
    },
};

const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyKind {
    LimitRange,
    ResourceQuota,
    RuntimeClass,
    PriorityClass,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub id: Id,
    rule: Box<Rule>,
}
objects!(Policy);

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Defaults(Requirements),
    Quota(Quota),
    Runtime(Runtime),
    Priority(Priority),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Priority {
    pub value: i32,
    global_default: bool,
    preemption_policy: String,
}

/// One cluster's policies, by kind.
#[derive(Debug, Default)]
pub struct Policies {
    caches: [Cache<Policy>; 4],
    admitted: RefCell<HashMap<ArcIntern<Template>, Result<Shape, String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithSpec<T> {
    spec: T,
}

#[derive(Default, Deserialize)]
struct WireRange {
    limits: Option<Vec<WireLimit>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireLimit {
    r#type: String,
    default: Quantities,
    default_request: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireRuntime {
    overhead: HashMap<String, Quantities>,
    scheduling: WireScheduling,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireScheduling {
    node_selector: Labels,
    tolerations: Vec<Toleration>,
}

impl Priority {
    pub fn may_preempt(&self) -> bool {
        self.preemption_policy != "Never"
    }
}

impl Policy {
    pub fn decode(kind: PolicyKind, json: &str) -> Decoded<Self> {
        let rule = match kind {
            PolicyKind::LimitRange => {
                let limits = serde_json::from_str::<WithSpec<WireRange>>(json)?.spec.limits.unwrap_or_default();
                let mut defaults = Requirements::default();
                for limit in limits.into_iter().filter(|limit| limit.r#type == "Container") {
                    defaults.requests.extend(limit.default_request);
                    defaults.limits.extend(limit.default);
                }
                Rule::Defaults(defaults)
            }
            PolicyKind::ResourceQuota => Rule::Quota(serde_json::from_str::<WithSpec<QuotaSpec>>(json)?.spec.into()),
            PolicyKind::RuntimeClass => {
                let WireRuntime { mut overhead, scheduling: WireScheduling { node_selector, tolerations } } =
                    serde_json::from_str(json)?;
                let overhead = overhead.remove("podFixed").unwrap_or_default();
                Rule::Runtime(Runtime { overhead, node_selector, tolerations })
            }
            PolicyKind::PriorityClass => Rule::Priority(serde_json::from_str(json)?),
        };
        Ok(Self { id: Meta::of(json)?.id(), rule: rule.into() })
    }

    fn priority(&self) -> Option<(&Name, &Priority)> {
        if let Rule::Priority(priority) = &*self.rule { Some((&self.id.key.name, priority)) } else { None }
    }
}

impl Policies {
    /// Returns whether anything changed that we read. A quota's status changes with every pod.
    pub fn apply(&mut self, kind: PolicyKind, change: Change<Policy>) -> bool {
        let cache = &mut self.caches[kind as usize];
        let changes = cache.apply(change);
        let rule = |policy: Option<&Policy>| policy.map(|policy| policy.rule.clone());
        let is_changed = changes.iter().any(|(key, old)| rule(cache.get(key)) != rule(old.as_ref()));
        if is_changed {
            self.admitted.get_mut().clear();
        }
        is_changed
    }

    pub fn is_synced(&self, kind: PolicyKind) -> bool {
        self.caches[kind as usize].is_synced()
    }

    pub fn has_priority_class(&self, name: &Name) -> bool {
        self.named(PolicyKind::PriorityClass, name).is_some()
    }

    /// The class of this name, or else the default. Of several defaults, the API server takes the lowest.
    pub fn priority(&self, class: Option<&Name>) -> Option<(&Name, &Priority)> {
        let all = self.caches[PolicyKind::PriorityClass as usize].values().filter_map(Policy::priority);
        let default = || all.filter(|(_, class)| class.global_default).min_by_key(|(_, class)| class.value);
        class.and_then(|name| self.named(PolicyKind::PriorityClass, name)?.priority()).or_else(default)
    }

    pub fn quotas<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = (&'a Name, &'a Quota)> {
        self.within(PolicyKind::ResourceQuota, namespace).filter_map(|policy| match &*policy.rule {
            Rule::Quota(quota) => Some((&policy.id.key.name, quota)),
            Rule::Defaults(_) | Rule::Runtime(_) | Rule::Priority(_) => None,
        })
    }

    /// The shape that the template's pods get here, or why they are refused.
    pub fn admit(&self, template: &ArcIntern<Template>) -> Result<Shape, String> {
        let has = |kind| self.within(kind, template.namespace()).next().is_some();
        if template.runtime_class.is_none() && !has(PolicyKind::LimitRange) && !has(PolicyKind::ResourceQuota) {
            return Ok(template.shape.clone());
        }
        let mut admitted = self.admitted.borrow_mut();
        if admitted.len() >= MAX_REMEMBERED {
            admitted.clear();
        }
        admitted.entry(template.clone()).or_insert_with(|| self.complete(template)).clone()
    }

    fn complete(&self, template: &Template) -> Result<Shape, String> {
        let mut defaults = Requirements::default();
        for policy in self.within(PolicyKind::LimitRange, template.namespace()) {
            if let Rule::Defaults(more) = &*policy.rule {
                defaults.fill(more);
            }
        }
        let (plain, name) = (Runtime::default(), template.runtime_class.clone().unwrap_or_default());
        let runtime = match self.named(PolicyKind::RuntimeClass, &name).map(|policy| &*policy.rule) {
            Some(Rule::Runtime(runtime)) => runtime,
            _ if name.is_empty() => &plain,
            _ => return Err(format!("it has no RuntimeClass {name}")),
        };
        let class = self.priority(template.priority_class()).map(|(name, _)| name);
        let conflict = || format!("the nodeSelector of its RuntimeClass {name} contradicts the Job's");
        let admitted = template.admitted(&defaults, runtime, class).ok_or_else(conflict)?;
        let exceeds = |each: &Requirements| {
            each.limits.iter().find(|(name, limit)| each.request_of(name) > Some(**limit)).map(|(name, _)| name.clone())
        };
        if let Some(resource) = admitted.resources.all_containers().find_map(exceeds) {
            return Err(format!("its LimitRange sets a {resource} limit below what a container requests"));
        }
        match self.quotas(template.namespace()).find_map(|(name, quota)| Some((name, quota.unstated(&admitted)?))) {
            Some((name, key)) => Err(format!("its ResourceQuota {name} needs {key} on each container")),
            None => Ok(admitted.shape),
        }
    }

    fn named(&self, kind: PolicyKind, name: &Name) -> Option<&Policy> {
        self.caches[kind as usize].get(&Key::global(name))
    }

    fn within<'a>(&'a self, kind: PolicyKind, namespace: &'a Name) -> impl Iterator<Item = &'a Policy> {
        let cache = &self.caches[kind as usize];
        // Most clusters have none, and this is asked for each waiting group.
        (cache.values().len() > 0).then(|| cache.within(namespace)).into_iter().flatten()
    }
}
