//! A worker's ResourceQuotas. Their use is counted from our own view of the pods, since a quota's
//! status reaches us in no fixed order with those, and knows nothing of promises.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashMap;
use serde::Deserialize;

use super::Promise;
use crate::{
    observe::Name,
    placement::{
        Ceilings, Footprint, ResourceName, Resources, Template, Totals,
        pod::{Scope, Shape},
        resources::Quantities,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    requests: Ceilings,
    limits: Ceilings,
    scopes: Vec<ScopeTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    hard: Quantities,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeTerm {
    scope_name: String,
    operator: String,
    values: Vec<Name>,
}

/// What the pods of each namespace ask for, by scope and by whether they are ours.
#[derive(Debug, Default)]
pub struct Ledger {
    namespaces: HashMap<Name, BTreeMap<(Scope, bool), Asked>>,
    /// Namespaces whose use may have gone down.
    pub relieved: BTreeSet<Name>,
}

#[derive(Debug, Default)]
struct Asked {
    requests: Totals,
    limits: Totals,
}

/// Which of our own Jobs' pods a quota's use includes.
#[derive(Clone, Copy)]
pub enum Counting<'a> {
    /// All, but for what these claim.
    AllBut([Option<&'a Promise>; 2]),
    NoneOfOurs,
}

impl Ledger {
    pub fn add(&mut self, pod: &Footprint, is_ours: bool, pods: i64) {
        if pods == 0 {
            return;
        }
        let (scopes, key) = (self.namespaces.entry(pod.namespace.clone()).or_default(), (pod.scope.clone(), is_ours));
        let asked = scopes.entry(key.clone()).or_default();
        asked.requests.add(&pod.request, pods);
        asked.limits.add(&pod.limits, pods);
        if asked.requests.is_empty() && scopes.remove(&key).is_some() && scopes.is_empty() {
            self.namespaces.remove(&pod.namespace);
        }
        self.relieved.extend((pods < 0).then(|| pod.namespace.clone()));
    }

    /// How often a quota admits these sets of pods together, and the key that bounds that. `None` if it does not
    /// concern them.
    pub fn room_for(
        &self,
        quota: &Quota,
        sets: &[(impl Borrow<Shape>, u32)],
        counting: Counting,
    ) -> Option<(u32, String)> {
        let covered = sets.iter().map(|(shape, pods)| (&*shape.borrow().pod, *pods));
        let covered = covered.filter(|(pod, _)| quota.covers(&pod.scope));
        let (pod, _) = covered.clone().next()?;
        let (counts_ours, waived) = match counting {
            Counting::AllBut(waived) => (true, waived),
            Counting::NoneOfOurs => (false, [None; 2]),
        };
        let used = |name: &ResourceName, part: usize| {
            let scopes = self.namespaces.get(&pod.namespace).into_iter().flatten();
            let counted = scopes.filter(|((scope, is_ours), _)| quota.covers(scope) && (counts_ours || !is_ours));
            let claims = waived.iter().flatten().flat_map(|promise| &promise.sets);
            let claims = claims.map(|set| (&set.shape.pod, i128::from(set.claimed())));
            let claims = claims.filter(|(other, _)| other.namespace == pod.namespace && quota.covers(&other.scope));
            let waived = claims.map(|(other, pods)| pods * i128::from([&other.request, &other.limits][part].get(name)));
            counted.map(|(_, asked)| [&asked.requests, &asked.limits][part].get(name)).sum::<i128>()
                - waived.sum::<i128>()
        };
        let asked =
            |part: usize| Resources::sum(covered.clone().map(|(pod, n)| ([&pod.request, &pod.limits][part], n)));
        let requests = quota.requests.room_for(&asked(0), |name| used(name, 0));
        let limits = quota.limits.room_for(&asked(1), |name| used(name, 1));
        let limits = limits.map(|(pods, name)| (pods, format!("limits.{name}")));
        requests.map(|(pods, name)| (pods, name.to_string())).into_iter().chain(limits).min()
    }
}

impl Quota {
    /// A quota on CPU or memory refuses a pod unless each container states its own. This is the first that is missing.
    pub fn unstated(&self, template: &Template) -> Option<String> {
        let pod = &template.resources;
        let has_pod_level = !(pod.pod_level.requests.is_empty() && pod.pod_level.limits.is_empty());
        (self.covers(&template.shape.pod.scope) && !has_pod_level).then_some(())?;
        ["cpu", "memory"].into_iter().find_map(|name| {
            if self.requests.get(name).is_some() && pod.all_containers().any(|each| each.request_of(name).is_none()) {
                return Some(format!("requests.{name}"));
            }
            let lacks_limit = pod.all_containers().any(|each| !each.limits.contains_key(name));
            (self.limits.get(name).is_some() && lacks_limit).then(|| format!("limits.{name}"))
        })
    }

    fn covers(&self, scope: &Scope) -> bool {
        self.scopes.iter().all(|term| {
            let class = scope.priority_class.as_ref();
            match (term.scope_name.as_str(), term.operator.as_str()) {
                ("Terminating", _) => scope.has_deadline,
                ("NotTerminating", _) => !scope.has_deadline,
                ("BestEffort", _) => scope.is_best_effort,
                ("NotBestEffort", _) => !scope.is_best_effort,
                ("PriorityClass", "In") => class.is_some_and(|class| term.values.contains(class)),
                ("PriorityClass", "NotIn") => class.is_none_or(|class| !term.values.contains(class)),
                ("PriorityClass", "DoesNotExist") => class.is_none(),
                ("PriorityClass", _) => class.is_some(),
                _ => false,
            }
        })
    }
}

impl From<QuotaSpec> for Quota {
    fn from(QuotaSpec { hard, scopes, scope_selector }: QuotaSpec) -> Self {
        let (mut requests, mut limits) = (Quantities::new(), Quantities::new());
        for (key, quantity) in hard {
            // The API server ignores other keys for pods, such as a device's name without `requests.`.
            let (ceilings, name) = match (key.strip_prefix("requests."), key.strip_prefix("limits.")) {
                (Some(name), _) => (&mut requests, name),
                (_, Some(name @ ("cpu" | "memory" | "ephemeral-storage"))) => (&mut limits, name),
                _ if &*key == "count/pods" => (&mut requests, "pods"),
                _ if !key.contains('/') => (&mut requests, &*key),
                _ => continue,
            };
            let ceiling = ceilings.entry(name.into()).or_insert(quantity);
            *ceiling = quantity.min(*ceiling);
        }
        let plain = scopes.into_iter().map(|scope_name| ScopeTerm { scope_name, ..ScopeTerm::default() });
        Self {
            requests: requests.into(),
            limits: limits.into(),
            scopes: plain.chain(scope_selector.match_expressions).collect(),
        }
    }
}
