//! Reads signs of trouble from a worker's pods and Warning Events.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    api::names,
    digest::fnv,
    observe::{Decoded, Id, Key, Meta, Name, Uid},
};

/// Causes that no pod's status shows. The worker's other Warnings would say the same twice.
const EVENT_REASONS: [&str; 7] = [
    "FailedCreate",
    "FailedMount",
    "FailedMapVolume",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "FailedPrepareDynamicResources",
    "FailedPostStartHook",
];
/// Healthy Jobs meet these for a moment, most of all in a new namespace.
const PASSING: [&str; 4] = [
    "serviceaccount \"default\" not found",
    "\"kube-root-ca.crt\" not",
    "cache: timed out waiting for the condition",
    "the object has been modified",
];

#[derive(Clone, Debug)]
pub struct Sign {
    pub source: Source,
    pub reason: &'static str,
    /// Tells the causes of one reason apart. Equal ones are folded.
    pub variant: u64,
    /// The same whenever this one occurrence is seen again.
    pub occurrence: u64,
    pub text: String,
    /// `None` for a state that lasts.
    pub time: Option<Timestamp>,
}

/// What a worker says the sign is about. The dispatcher checks it.
#[derive(Clone, Debug)]
pub enum Source {
    /// `job` is right only for the pod of a Job.
    Pod {
        pod: Id,
        job: Key,
        job_uid: Uid,
        attempt: u32,
    },
    PodEvent(Key, Uid),
    MirrorEvent(Key, Uid),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: String,
    message: String,
    exit_code: i32,
    finished_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    metadata: Meta,
    involved_object: Involved,
    reason: String,
    message: String,
    count: u32,
    last_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    kind: String,
    namespace: Name,
    name: Name,
    uid: Uid,
}

/// A sign, before it is tied to its pod.
struct Finding {
    reason: &'static str,
    /// What happened, in words that follow the pod's name. It is the same for all pods with this trouble.
    what: String,
    why: String,
    time: Option<Timestamp>,
}

impl Sign {
    pub fn in_pod(json: &str) -> Decoded<Vec<Self>> {
        let pod: Pod = serde_json::from_str(json)?;
        let Meta { name, uid, .. } = &pod.metadata;
        let sign = |Finding { reason, what, why, time }| {
            Some(Self {
                source: pod.source()?,
                reason,
                variant: fnv(&[what.as_bytes()]),
                occurrence: fnv(&[format!("{uid} {what} {time:?}").as_bytes()]),
                text: joined(&format!("pod {name}{what}"), &why),
                time,
            })
        };
        Ok(pod.findings().into_iter().filter_map(sign).collect())
    }

    pub fn in_event(json: &str) -> Decoded<Option<Self>> {
        let Event { metadata, involved_object, reason, message, count, last_timestamp } = serde_json::from_str(json)?;
        let Involved { kind, namespace, name, uid } = involved_object;
        let reason = EVENT_REASONS.into_iter().find(|known| *known == reason);
        let Some(reason) = reason.filter(|_| !PASSING.iter().any(|part| message.contains(part))) else {
            return Ok(None);
        };
        let (text, source) = match kind.as_str() {
            "Pod" => (format!("pod {name}: {message}"), Source::PodEvent(Key::of(namespace, name), uid)),
            "Job" => (format!("a pod is refused: {message}"), Source::MirrorEvent(Key::of(namespace, name), uid)),
            _ => return Ok(None),
        };
        // Each missing volume needs its own remedy. Other messages name the pod, and so never repeat.
        let volume = message.split_once("for volume \"").and_then(|(_, rest)| rest.split('"').next());
        let (variant, occurrence) =
            (fnv(&[volume.unwrap_or_default().as_bytes()]), fnv(&[format!("{} {count}", metadata.uid).as_bytes()]));
        let time = last_timestamp.or(metadata.creation_timestamp).or(Some(Timestamp::MAX));
        Ok(Some(Self { source, reason, variant, occurrence, text, time }))
    }
}

impl Pod {
    fn source(&self) -> Option<Source> {
        let meta = &self.metadata;
        Some(Source::Pod {
            pod: meta.id(),
            job: Key::new(&meta.namespace, meta.label("batch.kubernetes.io/job-name").unwrap_or_default()),
            job_uid: meta.label(names::JOB_UID)?.into(),
            attempt: meta.label(names::ATTEMPT)?.parse().ok()?,
        })
    }

    fn findings(&self) -> Vec<Finding> {
        // How its containers end says nothing then.
        if let Some(end) = self.forced_end() {
            return vec![end];
        }
        // A move, a deadline or a deletion is stopping it.
        if self.metadata.is_deleting() {
            return Vec::new();
        }
        let init = self.status.init_container_statuses.iter().map(|status| ("init container", status));
        let all = init.chain(self.status.container_statuses.iter().map(|status| ("container", status)));
        all.flat_map(|(role, status)| self.in_container(role, status)).chain(self.unschedulable()).collect()
    }

    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|each| each.r#type == kind && each.status == status)
    }

    fn forced_end(&self) -> Option<Finding> {
        let Status { phase, reason, message, conditions, .. } = &self.status;
        let is_ending = phase == "Failed" || self.metadata.is_deleting();
        if let Some(mark) = self.condition("DisruptionTarget", "True").filter(|_| is_ending) {
            let (what, time) = (format!(" was evicted ({})", mark.reason), mark.last_transition_time);
            return Some(Finding { reason: "Evicted", what, why: mark.message.clone(), time });
        }
        let time = conditions.iter().filter_map(|each| each.last_transition_time).max();
        let (known, what) = match reason.as_str() {
            "Evicted" => ("Evicted", " was evicted".into()),
            _ => ("PodFailed", format!(" was failed by its node ({reason})")),
        };
        let finding =
            Finding { reason: known, what, why: message.clone(), time: time.or(self.metadata.creation_timestamp) };
        (phase == "Failed" && !reason.is_empty()).then_some(finding)
    }

    fn unschedulable(&self) -> Option<Finding> {
        let mark = self.condition("PodScheduled", "False").filter(|mark| mark.reason == "Unschedulable")?;
        Some(Finding { reason: "Unschedulable", what: " fits no node".into(), why: mark.message.clone(), time: None })
    }

    fn in_container(&self, role: &str, status: &ContainerStatus) -> impl Iterator<Item = Finding> + use<> {
        let ContainerStatus { name, state, last_state } = status;
        // The kubelet kills a sidecar when the work is over. One that crashes is restarted, and so has a last state.
        let is_sidecar = self.spec.init_containers.iter().any(|it| it.name == *name && it.restart_policy == "Always");
        let [before, now] = [last_state.terminated.as_ref(), state.terminated.as_ref().filter(|_| !is_sidecar)];
        let findings = [before.and_then(exit), now.and_then(exit), state.waiting.as_ref().and_then(obstacle)];
        let name_it = |found: Finding| Finding { what: format!(": {role} {name} {}", found.what), ..found };
        findings.map(|found| found.map(name_it)).into_iter().flatten()
    }
}

fn exit(Detail { reason, message, exit_code, finished_at }: &Detail) -> Option<Finding> {
    let (reason, what) = match reason.as_str() {
        _ if *exit_code == 0 => return None,
        // The kubelet's guess for a container that it never saw end.
        "ContainerStatusUnknown" => ("ContainerFailed", "was lost".into()),
        "OOMKilled" => ("OOMKilled", format!("ran out of memory (exit code {exit_code})")),
        "StartError" | "ContainerCannotRun" => ("CannotStart", "cannot start".into()),
        _ => ("ContainerFailed", format!("exited with code {exit_code}")),
    };
    Some(Finding { reason, what, why: message.clone(), time: finished_at.or(Some(Timestamp::MAX)) })
}

fn obstacle(Detail { reason, message, .. }: &Detail) -> Option<Finding> {
    let (reason, what) = match reason.as_str() {
        // The exit before a back-off is the trouble.
        "" | "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff" => return None,
        "RegistryUnavailable" | "SignatureValidationFailed" => ("ImagePullFailed", "cannot get its image"),
        other if other.contains("Image") => ("ImagePullFailed", "cannot get its image"),
        _ => ("CannotStart", "cannot start"),
    };
    Some(Finding { reason, what: what.into(), why: message.clone(), time: None })
}

fn joined(what: &str, why: &str) -> String {
    if why.trim().is_empty() { what.into() } else { format!("{what}: {why}") }
}
