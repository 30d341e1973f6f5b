//! The JSON that makes a mirror and keeps it current.

mod workload;

use serde_json::{Map, Value, json, value::RawValue};

pub use self::workload::edit;
use super::job::HubJob;
use crate::{
    api::names::{self, KUEUE},
    kinds::KindRef,
    observe::{Decoded, Labels, Meta},
    placement::{GENERATED_LABELS, HOSTNAME, Size, spell},
};

/// With a key from these domains, a tool on the worker would take the mirror for its own.
const CLAIMING_DOMAINS: [&str; 3] = [KUEUE, "argocd.argoproj.io", "fluxcd.io"];
/// Keys that Argo CD and `kubectl apply --prune` claim by, and keys that only we may set.
const DROPPED_KEYS: [&str; 6] = [
    "app.kubernetes.io/instance",
    "kubectl.kubernetes.io/last-applied-configuration",
    names::CLUSTER,
    names::HELD,
    names::SECONDS_SPENT,
    names::NARROWED_TO,
];

/// The spec stays raw, so that fields newer than this program survive.
#[derive(Debug, Default)]
pub struct Source {
    /// Labels and annotations, as JSON. Two maps would take several times the memory.
    metadata: Box<str>,
    spec: Box<RawValue>,
}

/// How a mirror differs from its Job, to fit where it goes.
#[derive(Clone, Debug, Default)]
pub struct Fitting {
    pub size: Size,
    pub narrowed_to: Option<u32>,
    pub is_classless: bool,
    /// The hostnames that its pods should prefer.
    pub nodes: Vec<String>,
}

impl Source {
    pub fn new(meta: Meta, spec: &RawValue) -> Self {
        let is_kept = |(key, _): &(String, String)| {
            !DROPPED_KEYS.contains(&key.as_str()) && !CLAIMING_DOMAINS.iter().any(|domain| is_under(key, domain))
        };
        let kept = [meta.labels, meta.annotations].map(|all| all.into_iter().filter(is_kept).collect::<Labels>());
        Self { metadata: json!(kept).to_string().into(), spec: spec.to_owned() }
    }
}

fn is_under(key: &str, domain: &str) -> bool {
    let subdomain = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// The labels of a mirror and its pods.
struct Stamps([(String, String); 3]);

impl Stamps {
    fn metadata(&self, job: &HubJob, is_generated: impl Fn(&str) -> bool) -> Decoded<Value> {
        let [mut labels, mut annotations]: [Labels; 2] = serde_json::from_str(&job.source.metadata)?;
        labels.retain(|key, _| !is_generated(key));
        labels.extend(self.0.clone());
        let key = &job.id.key;
        annotations.insert(names::MIRROR_OF.into(), key.to_string());
        annotations.insert(names::GENERATION.into(), job.generation.to_string());
        Ok(json!({"name": key.name, "namespace": key.namespace, "labels": labels, "annotations": annotations}))
    }

    /// `selector` is the text of the selector that the template has to match.
    fn mark_pods(&self, template: &mut Value, is_generated: impl Fn(&str) -> bool, selector: &str) {
        let pod = &mut template["metadata"];
        let mut labels = pod["labels"].as_object().cloned().unwrap_or_default();
        // Kueue also claims single pods. The other tools leave pods with an owner alone.
        labels.retain(|key, _| !is_generated(key) && (!is_under(key, KUEUE) || selector.contains(key)));
        labels.extend(self.0.clone().map(|(key, value)| (key, value.into())));
        pod["labels"] = labels.into();
        if let Some(annotations) = pod.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| !is_under(key, KUEUE));
        }
    }
}

pub fn mirror(job: &HubJob, owner: &str, attempt: u32, is_held: bool, fitting: &Fitting) -> Decoded<Value> {
    let ours = [(names::OWNER, owner), (names::JOB_UID, &job.id.uid), (names::ATTEMPT, &attempt.to_string())];
    let stamps = Stamps(ours.map(|(key, value)| (key.to_owned(), value.to_owned())));
    match job.id.key.kind {
        None => mirror_of_job(job, &stamps, is_held, fitting),
        Some(kind) => workload::mirror(kind, job, &stamps, fitting.is_classless),
    }
}

fn mirror_of_job(job: &HubJob, stamps: &Stamps, is_held: bool, fitting: &Fitting) -> Decoded<Value> {
    let mut spec: Map<String, Value> = serde_json::from_str(job.source.spec.get())?;
    spec.remove("managedBy");
    // With a TTL, the mirror could vanish before its result is copied, and run again.
    spec.remove("ttlSecondsAfterFinished");
    spec.insert("suspend".into(), is_held.into());
    let is_manual = spec.get("manualSelector") == Some(&Value::Bool(true));
    if !is_manual {
        spec.remove("selector");
    }
    let is_generated = |key: &str| !is_manual && GENERATED_LABELS.contains(&key);
    let selector = spec.get("selector").map(Value::to_string).unwrap_or_default();
    let mut spec = Value::Object(spec);
    if is_manual {
        // Otherwise the mirror would adopt the worker's own pods that match and have no owner.
        spec["selector"]["matchLabels"][names::JOB_UID] = json!(job.id.uid);
    }
    fit(&mut spec, job, fitting);
    stamps.mark_pods(&mut spec["template"], is_generated, &selector);

    let mut metadata = stamps.metadata(job, is_generated)?;
    let narrowed = fitting.narrowed_to.map(|pods| (names::NARROWED_TO, pods.to_string()));
    for (key, value) in narrowed.into_iter().chain(is_held.then(|| (names::HELD, "true".into()))) {
        metadata["annotations"][key] = value.into();
    }
    Ok(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
}

/// Admission derives the first two from the worker's class, and refuses a pod whose own differ.
fn drop_priority(pod: &mut Value, is_classless: bool) {
    let dropped = ["priority", "preemptionPolicy"].into_iter().chain(is_classless.then_some("priorityClassName"));
    dropped.for_each(|field| _ = pod.as_object_mut().and_then(|pod| pod.remove(field)));
}

/// A merge patch.
pub fn suspension(kind: Option<KindRef>, is_suspended: bool) -> Value {
    let Some(kind) = kind else { return json!({"spec": {"suspend": is_suspended}}) };
    let mut patch = json!({});
    kind.suspend.set(&mut patch, is_suspended.into());
    patch
}

fn fit(spec: &mut Value, job: &HubJob, fitting: &Fitting) {
    fitting.narrowed_to.iter().for_each(|pods| spec["parallelism"] = json!(pods));
    let pod = &mut spec["template"]["spec"];
    drop_priority(pod, fitting.is_classless);

    let mut resources = job.template.resources.clone();
    fitting.size.apply(&mut resources);
    for (index, container) in resources.containers.iter().enumerate() {
        for (part, quantities) in [("requests", &container.requests), ("limits", &container.limits)] {
            for (name, quantity) in fitting.size.0.iter().filter_map(|(name, _)| quantities.get_key_value(name)) {
                pod["containers"][index]["resources"][part][&**name] =
                    spell(name, quantity.amount_of(name).into()).into();
            }
        }
    }

    if !fitting.nodes.is_empty() {
        // The scheduler scales weights to the largest, so this one decides only where the Job's own do not.
        let nodes = json!({"key": HOSTNAME, "operator": "In", "values": fitting.nodes});
        let terms = &mut pod["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
        let own = terms.as_array().cloned().unwrap_or_default();
        *terms = own.into_iter().chain([json!({"weight": 1, "preference": {"matchExpressions": [nodes]}})]).collect();
    }
}

/// A merge patch with the Job's mutable fields. For another kind it only releases the mirror; see [`edit`].
pub fn update(job: &HubJob, seconds_spent: u64, narrowed_to: Option<u32>, release: bool) -> Value {
    if job.workload.is_some() {
        let mut patch = suspension(job.id.key.kind, false);
        patch["metadata"]["annotations"][names::HELD] = Value::Null;
        return patch;
    }
    let spec = &job.spec;
    let mut patch = json!({
        "metadata": {"annotations": {
            names::GENERATION: job.generation.to_string(),
            names::NARROWED_TO: narrowed_to.map(|pods| pods.to_string()),
        }},
        "spec": {
            "parallelism": narrowed_to.unwrap_or(spec.parallelism),
            "activeDeadlineSeconds": spec.active_deadline_seconds.map(|all| all.saturating_sub(seconds_spent).max(1)),
            "backoffLimit": spec.backoff_limit,
            "maxFailedIndexes": spec.max_failed_indexes,
            "podReplacementPolicy": spec.pod_replacement_policy,
        },
    });
    if spec.is_indexed() {
        patch["spec"]["completions"] = json!(spec.completions);
    }
    if release {
        patch["spec"]["suspend"] = false.into();
        patch["metadata"]["annotations"][names::HELD] = Value::Null;
        patch["metadata"]["annotations"][names::SECONDS_SPENT] = seconds_spent.to_string().into();
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mirror_of(metadata: Value, mut spec: Value) -> Value {
        spec["managedBy"] = names::DISPATCHER.into();
        let json = json!({"metadata": metadata, "spec": spec, "status": {}}).to_string();
        let job = HubJob::decode(&json, &[names::DISPATCHER.parse().unwrap()]).unwrap().unwrap();
        mirror(&job, "hub", 1, false, &Fitting::default()).unwrap()
    }

    #[test]
    fn fields_that_we_do_not_know_survive() {
        let spec = json!({"future": {"a": 1}, "template": {"spec": {"containers": [{"later": true}]}}});
        let mirror = mirror_of(json!({}), spec);
        assert_eq!(mirror["spec"]["future"], json!({"a": 1}));
        assert_eq!(mirror["spec"]["template"]["spec"]["containers"][0]["later"], true);
    }

    #[test]
    fn a_user_cannot_set_the_keys_that_we_decide_by() {
        let forged = json!({names::OWNER: "other", names::HELD: "true", names::SECONDS_SPENT: "9"});
        let spec = json!({"template": {"metadata": {"labels": forged}}});
        let mirror = mirror_of(json!({"labels": forged, "annotations": forged}), spec);
        assert_eq!(mirror["metadata"]["labels"][names::OWNER], "hub");
        assert_eq!(mirror["spec"]["template"]["metadata"]["labels"][names::OWNER], "hub");
        assert_eq!(mirror["metadata"]["annotations"][names::HELD], Value::Null);
        assert_eq!(mirror["metadata"]["annotations"][names::SECONDS_SPENT], Value::Null);
    }

    #[test]
    fn a_manual_selector_reaches_only_the_mirrors_own_pods() {
        let spec = json!({"manualSelector": true, "selector": {"matchLabels": {"app": "a"}}, "template": {}});
        let mirror = mirror_of(json!({"uid": "u"}), spec);
        assert_eq!(mirror["spec"]["selector"]["matchLabels"], json!({"app": "a", names::JOB_UID: "u"}));
    }

    #[test]
    fn only_whole_domains_are_dropped() {
        assert!(is_under("kustomize.toolkit.fluxcd.io/name", "fluxcd.io"));
        assert!(!is_under("notfluxcd.io/name", "fluxcd.io"));
        assert!(!is_under("example.com/fluxcd.io", "fluxcd.io"));
    }
}
