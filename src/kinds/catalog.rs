//! Reads and checks descriptions, and holds those that are switched on.

use std::{collections::HashSet, sync::LazyLock};

use serde_json::Value;

use super::{Check, KindRef, WorkloadKind};
use crate::api::names::is_dns_label;

/// Each kind costs a watch on every cluster.
const MAX_KINDS: usize = 64;

macro_rules! files {
    ($($name:literal),+) => {
        [$(include_str!(concat!("../../manifests/chart/files/kinds/", $name, ".yaml"))),+]
    };
}

/// The chart reads the same files, for its roles.
const BUILT_IN: [&str; 12] = files!(
    "jobset",
    "rayjob",
    "raycluster",
    "rayservice",
    "trainjob",
    "mpijob",
    "pytorchjob",
    "tfjob",
    "paddlejob",
    "xgboostjob",
    "jaxjob",
    "appwrapper"
);

pub fn built_in() -> &'static [KindRef] {
    static ALL: LazyLock<Kinds> = LazyLock::new(|| {
        let mut all = Kinds::default();
        all.add_yaml(&BUILT_IN.join("---\n")).expect("valid built-in kinds");
        all
    });
    &ALL.0
}

#[derive(Clone, Debug, Default)]
pub struct Kinds(Vec<KindRef>);

impl Kinds {
    /// Takes a built-in kind's name, or `NAME=VALUE` to claim another value of `managedBy`.
    pub fn add_built_in(&mut self, choice: &str) -> Result<(), String> {
        let (name, claim) = choice.split_once('=').map_or((choice, None), |(name, claim)| (name, Some(claim)));
        let Some(known) = built_in().iter().find(|kind| kind.is_named(name.trim())) else {
            let names: Vec<_> = built_in().iter().map(|kind| kind.name.as_str()).collect();
            return Err(format!("{name:?} is not built in; these are: {}", names.join(", ")));
        };
        let mut description = known.description.clone();
        claim.iter().for_each(|claim| description["claim"] = claim.trim().into());
        self.add(description)
    }

    /// Takes one description, a list of them, or several documents.
    pub fn add_yaml(&mut self, yaml: &str) -> Result<(), String> {
        let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(|error| error.to_string())?;
        let mut all = documents.into_iter().flat_map(|each| each.as_array().cloned().unwrap_or(vec![each]));
        all.try_for_each(|description| self.add(description))
    }

    fn add(&mut self, description: Value) -> Result<(), String> {
        let named = description["kind"].as_str().map_or_else(String::new, |kind| format!("{kind}: "));
        let kind = WorkloadKind::read(description).map_err(|why| format!("{named}{why}"))?;
        if self.iter().any(|known| known.name == kind.name) {
            return Err(format!("{named}kind: it is switched on twice"));
        }
        if self.0.len() == MAX_KINDS {
            return Err(format!("{named}at most {MAX_KINDS} kinds can be switched on"));
        }
        self.0.push(Box::leak(Box::new(kind)));
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = KindRef> + Clone {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn find(&self, name: &str) -> Option<KindRef> {
        self.iter().find(|kind| kind.is_named(name))
    }

    /// What [`Kinds::add_yaml`] takes.
    pub fn to_json(&self) -> String {
        Value::from_iter(self.iter().map(|kind| kind.description.clone())).to_string()
    }
}

/// Of several descriptions of one resource, the first stays.
impl FromIterator<KindRef> for Kinds {
    fn from_iter<T: IntoIterator<Item = KindRef>>(kinds: T) -> Self {
        let mut seen = HashSet::new();
        Self(kinds.into_iter().filter(|kind| seen.insert(kind.definition())).collect())
    }
}

impl WorkloadKind {
    fn read(description: Value) -> Result<Self, String> {
        let kind: Self = serde_path_to_error::deserialize(&description).map_err(|error| error.to_string())?;
        match kind.fault() {
            Some((field, why)) => Err(format!("{field}: {why}")),
            None => Ok(Self { name: kind.kind.to_lowercase(), description, ..kind }),
        }
    }

    /// A field that has the right type and still cannot work, and why.
    fn fault(&self) -> Option<(&'static str, &'static str)> {
        const IN_SPEC: &str = "it must be under spec";
        const IN_STATUS: &str = "it can read only fields under status";
        let (group, version) = self.api_version.split_once('/').unwrap_or_default();
        let is_group = group.contains('.') && !group.ends_with(".k8s.io") && group.split('.').all(is_dns_label);
        let (name, reads_status) = (self.kind.to_lowercase(), Check::reads_only_status);
        let rules = [
            (is_dns_label(&name), "kind", "it must be the CRD's kind, such as JobSet"),
            (name != "job", "kind", "commands could not tell it from the built-in Job"),
            (is_group && is_dns_label(version), "apiVersion", "it must be a CRD's, such as example.com/v1"),
            (is_dns_label(&self.plural), "plural", "it must be the CRD's plural, such as jobsets"),
            (self.managed_by.is_under("spec"), "managedBy", "it must be the field's path, such as spec.managedBy"),
            (self.suspend.is_under("spec"), "suspend", IN_SPEC),
            (self.pod_sets.is_empty() == self.pod_sets_from.is_some(), "podSets", "it needs these or podSetsFrom"),
            (self.pod_sets.iter().all(|sets| sets.is_in_spec()), "podSets", "each template must be under spec"),
            (self.strip.iter().all(|field| field.is_under("spec")), "strip", IN_SPEC),
            (reads_status(&self.stopped), "stopped", IN_STATUS),
            (self.succeeded.iter().all(reads_status), "succeeded", IN_STATUS),
            (self.failed.iter().all(reads_status), "failed", IN_STATUS),
        ];
        let checks = [
            ("stopped", Some(&self.stopped)),
            ("succeeded", self.succeeded.as_ref()),
            ("failed", self.failed.as_ref()),
        ];
        let hasty = checks.into_iter().find(|(_, check)| check.is_some_and(|check| check.holds(&Value::Null)));
        let broken = rules.into_iter().find(|(holds, ..)| !holds).map(|(_, field, why)| (field, why));
        broken.or(hasty.map(|(field, _)| (field, "it must not hold for a workload without a status")))
    }

    /// As kubectl names a kind: `jobset`, `JobSet`, `jobsets` or `jobset.jobset.x-k8s.io`.
    fn is_named(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let (name, group) = text.split_once('.').map_or((&*text, None), |(name, group)| (name, Some(group)));
        [&*self.name, &*self.plural].contains(&name)
            && group.is_none_or(|group| self.api_version.split('/').next() == Some(group))
    }
}
