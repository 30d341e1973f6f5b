//! Which worker namespaces may hold our Jobs, so that the hub grants no extra rights.

use serde_json::{Map, Value, json};

use crate::{
    api::names,
    observe::{Decoded, Id, Labels, Meta, PackedLabels, objects},
};

const POD_SECURITY: &str = "pod-security.kubernetes.io/";
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const ENFORCE_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

#[derive(Clone, Debug)]
pub struct Namespace {
    pub id: Id,
    pub labels: PackedLabels,
    /// The Pod Security labels.
    pub security: Labels,
    /// The Pod Security labels that we last gave it. The worker's own policies may have added others.
    applied: Labels,
    /// We made it.
    pub is_ours: bool,
    accept_jobs: Option<bool>,
    is_deleting: bool,
}
objects!(Namespace);

/// Whether a mirror may be made in a worker's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// It has to be created first, with these Pod Security labels.
    Missing(Labels),
    /// It is ours, and has to get stricter Pod Security labels first.
    Outdated,
    Closed(String),
}

impl Namespace {
    pub fn decode(json: &str, owner: &str) -> Decoded<Self> {
        let meta = Meta::of(json)?;
        Ok(Self {
            id: meta.id(),
            labels: PackedLabels::new(&meta.labels, |_| true),
            applied: meta
                .annotation(names::POD_SECURITY)
                .and_then(|json| serde_json::from_str(json).ok())
                .unwrap_or_default(),
            is_ours: meta.label(names::OWNER) == Some(owner),
            accept_jobs: meta.label(names::ACCEPT_JOBS).map(|value| value == "true"),
            is_deleting: meta.is_deleting(),
            security: meta.labels.into_iter().filter(|(key, _)| key.starts_with(POD_SECURITY)).collect(),
        })
    }

    /// On a worker: whether its operator lets our Jobs in.
    pub fn is_open(&self) -> bool {
        self.accept_jobs.unwrap_or(self.is_ours) && !self.is_deleting
    }

    /// The labels to give this hub namespace's twin, if it is ours and they are new or it has been loosened.
    pub fn relabel(&self, twin: &Self) -> Option<Labels> {
        let is_due = |labels: &Labels| *labels != twin.applied || is_looser(&twin.security, labels);
        (twin.is_ours && !twin.is_deleting).then(|| self.labels_for_twin()).filter(is_due)
    }

    /// The metadata that makes a namespace ours, with these labels. With a `twin`, it is a merge patch for that.
    pub fn metadata(labels: &Labels, owner: &str, twin: Option<&Self>) -> Value {
        let mut all: Map<_, _> =
            twin.iter().flat_map(|twin| twin.applied.keys()).map(|key| (key.clone(), Value::Null)).collect();
        // A version that the worker's side has pinned would make the level looser than it looks.
        all.extend(
            twin.filter(|twin| is_looser(&twin.security, labels)).map(|_| (ENFORCE_VERSION.into(), Value::Null)),
        );
        all.extend(labels.iter().map(|(key, value)| (key.clone(), json!(value))));
        all.insert(names::OWNER.into(), owner.into());
        json!({"labels": all, "annotations": {names::POD_SECURITY: json!(labels).to_string()}})
    }

    pub fn labels_for_twin(&self) -> Labels {
        let mut labels = self.security.clone();
        labels.entry(ENFORCE.into()).or_insert_with(|| "baseline".into());
        labels
    }

    fn enforced(&self) -> String {
        let label = |key, default| self.security.get(key).map_or(default, String::as_str);
        format!("{}:{}", label(ENFORCE, "privileged"), label(ENFORCE_VERSION, "latest"))
    }
}

/// The enforced level and its minor version. For both, a larger number is stricter.
fn strictness(labels: &Labels) -> (u8, u32) {
    let level = match labels.get(ENFORCE).map(String::as_str) {
        None | Some("privileged") => return (0, 0),
        Some("baseline") => 1,
        // The API server treats an unknown level as restricted, too.
        Some(_) => 2,
    };
    let minor = labels.get(ENFORCE_VERSION).and_then(|version| version.strip_prefix("v1.")?.parse().ok());
    (level, minor.unwrap_or(u32::MAX))
}

fn is_looser(labels: &Labels, than: &Labels) -> bool {
    let ((level, minor), (other_level, other_minor)) = (strictness(labels), strictness(than));
    level < other_level || minor < other_minor
}

pub fn is_reserved(namespace: &str) -> bool {
    ["kube-", "openshift-"].iter().any(|prefix| namespace.starts_with(prefix)) || namespace == names::NAMESPACE
}

pub fn gate(hub: &Namespace, worker: Option<&Namespace>) -> Gate {
    let name = &hub.id.key.name;
    if is_reserved(name) {
        return Gate::Closed(format!("namespace {name} is reserved for the system and never takes Jobs"));
    }
    let Some(worker) = worker else { return Gate::Missing(hub.labels_for_twin()) };
    if worker.is_deleting {
        return Gate::Closed(format!("namespace {name} is being deleted"));
    }
    if !worker.is_open() {
        let overwrite = if worker.accept_jobs.is_some() { " --overwrite" } else { "" };
        let command = format!("kubectl label namespace {name} {}=true{overwrite}", names::ACCEPT_JOBS);
        return Gate::Closed(format!(
            "namespace {name} is not open to Jobs (to open it, run on the worker: {command})"
        ));
    }
    if hub.relabel(worker).is_some_and(|labels| is_looser(&worker.security, &labels)) {
        return Gate::Outdated;
    }
    if is_looser(&worker.security, &hub.security) {
        let (has, needs) = (worker.enforced(), hub.enforced());
        return Gate::Closed(format!("namespace {name} enforces Pod Security {has}, looser than the hub's {needs}"));
    }
    Gate::Open
}

#[cfg(test)]
mod tests {
    use super::*;

    fn namespace(name: &str, labels: Value) -> Namespace {
        Namespace::decode(&json!({"metadata": {"name": name, "labels": labels}}).to_string(), "hub").unwrap()
    }

    fn enforcing(policy: &str) -> Namespace {
        let (level, version) = policy.split_once(':').unwrap();
        namespace("team", json!({names::ACCEPT_JOBS: "true", ENFORCE: level, ENFORCE_VERSION: version}))
    }

    #[test]
    fn a_looser_level_or_an_older_version_is_closed() {
        let is_open = |hub, worker| gate(&enforcing(hub), Some(&enforcing(worker))) == Gate::Open;
        assert!(is_open("baseline:latest", "restricted:latest"));
        assert!(is_open("baseline:v1.9", "baseline:v1.30"));
        assert!(is_open("privileged:latest", "privileged:v1.0"));
        assert!(!is_open("restricted:latest", "baseline:latest"));
        assert!(!is_open("baseline:latest", "privileged:latest"));
        assert!(!is_open("restricted:latest", "restricted:v1.22"));
    }

    #[test]
    fn a_hub_namespace_that_only_warns_still_gets_baseline() {
        let hub = namespace("team", json!({"pod-security.kubernetes.io/warn": "restricted", "team": "a"}));
        let expected = [(ENFORCE, "baseline"), ("pod-security.kubernetes.io/warn", "restricted")];
        assert_eq!(gate(&hub, None), Gate::Missing(expected.map(|(k, v)| (k.into(), v.into())).into()));
    }

    #[test]
    fn ownership_opens_a_namespace_unless_its_operator_closed_it() {
        let is_open = |labels| gate(&namespace("team", json!({})), Some(&namespace("team", labels))) == Gate::Open;
        assert!(is_open(json!({names::OWNER: "hub", ENFORCE: "baseline"})));
        assert!(!is_open(json!({names::OWNER: "another hub", ENFORCE: "baseline"})));
        assert!(!is_open(json!({names::OWNER: "hub", ENFORCE: "baseline", names::ACCEPT_JOBS: "false"})));
    }

    #[test]
    fn a_workers_policy_may_tighten_our_namespace_but_not_loosen_it() {
        let hub = namespace("team", json!({}));
        let twin = |changes: Value| {
            let mut metadata = Namespace::metadata(&hub.labels_for_twin(), "hub", None);
            json_patch::merge(&mut metadata["labels"], &changes);
            Namespace::decode(&json!({"metadata": metadata}).to_string(), "hub").unwrap()
        };
        let verdict = |twin: Namespace| (gate(&hub, Some(&twin)), hub.relabel(&twin).is_some());
        assert_eq!(
            verdict(twin(json!({ENFORCE: "restricted", "pod-security.kubernetes.io/warn": "restricted"}))),
            (Gate::Open, false)
        );
        assert_eq!(verdict(twin(json!({ENFORCE: "privileged"}))), (Gate::Outdated, true));
        assert_eq!(verdict(twin(json!({ENFORCE_VERSION: "v1.0"}))), (Gate::Outdated, true));
    }

    #[test]
    fn system_namespaces_are_closed_whatever_their_labels() {
        for name in ["kube-system", "kube-anything", names::NAMESPACE] {
            let opened = namespace(name, json!({names::ACCEPT_JOBS: "true"}));
            std::assert_matches!(gate(&opened, Some(&opened)), Gate::Closed(_));
            std::assert_matches!(gate(&opened, None), Gate::Closed(_));
        }
    }
}
