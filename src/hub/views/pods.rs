//! Which of a Job's pods and containers a request for its log means. No I/O.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::refusal::Refusal;
use crate::{
    api::{names, views::LogOptions},
    dispatch::{HubJob, Outcome, Status},
    observe::{Decoded, Meta, Name},
    text::clean,
};

pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const MAX_CHOICE_BYTES: usize = 512;

pub struct JobPod {
    name: Name,
    created: Option<Timestamp>,
    index: Option<u32>,
    /// The position of its pod set, in a workload that is no Job.
    set: Option<u32>,
    phase: Phase,
    /// The default comes first.
    containers: Vec<Container>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
enum Phase {
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unfinished,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
struct State {
    waiting: Option<Waiting>,
    running: Option<IgnoredAny>,
    terminated: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: Phase,
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub pod: Name,
    pub container: String,
    pub previous: bool,
    /// What was chosen, in words, if there was a choice.
    pub choice: Option<String>,
}

impl JobPod {
    pub fn decode(json: &str) -> Decoded<Self> {
        let Wire { metadata: meta, spec, status } = serde_json::from_str(json)?;
        let mut states: Vec<_> = status.container_statuses.into_iter().chain(status.init_container_statuses).collect();
        let with_state = |bare: Container| {
            states.iter().position(|each| each.name == bare.name).map_or(bare, |known| states.swap_remove(known))
        };
        let mut containers: Vec<_> = spec.containers.into_iter().chain(spec.init_containers).map(with_state).collect();
        containers.sort_by_key(|container| Some(container.name.as_str()) != meta.annotation(DEFAULT_CONTAINER));
        let [index, set] = [INDEX, names::POD_SET].map(|key| meta.label(key)?.parse().ok());
        Ok(Self { name: meta.name, created: meta.creation_timestamp, index, set, phase: status.phase, containers })
    }

    fn container(&self, options: &LogOptions) -> Option<&Container> {
        self.containers.iter().find(|each| options.container.as_ref().is_none_or(|name| *name == each.name))
    }

    fn has_log(&self, options: &LogOptions) -> bool {
        self.container(options).is_some_and(Container::has_log)
    }

    fn names(&self, is_listed: impl Fn(&Container) -> bool) -> String {
        self.containers.iter().filter(|each| is_listed(each)).map(|each| &*each.name).collect::<Vec<_>>().join(", ")
    }
}

impl Container {
    fn has_log(&self) -> bool {
        self.state.running.is_some() || self.state.terminated.is_some() || self.last_state.terminated.is_some()
    }
}

pub fn check_index(job: &HubJob, index: Option<u32>) -> Result<(), Refusal> {
    match (index, job.spec.completions.filter(|_| job.spec.is_indexed())) {
        (Some(_), None) => Err(Refusal::bad_request("the Job is not Indexed, so its pods have no index")),
        (Some(index), Some(count)) if index >= count => {
            Err(Refusal::bad_request(format!("the Job has no index {index}: its completions are {count}")))
        }
        _ => Ok(()),
    }
}

/// There is no log now. One may come, unless the Job has ended.
pub fn absence(job: &Status, why: &str) -> Refusal {
    match job.is_finished() {
        true => Refusal::bad_request(format!("the Job has ended without such a log: {why}")),
        false => Refusal::not_started(format!("there is no log yet: {why}")),
    }
}

/// The first pod set with a log is chosen. In it, an unfinished pod comes first, and in a failed Job a failed one.
/// Then the lowest index, and then the newest.
pub fn choose(pods: &[JobPod], job: &Status, options: &LogOptions) -> Result<Source, Refusal> {
    let wants_failure = job.outcome() == Some(Outcome::Failure) && options.index.is_none();
    let rank = |pod: &&JobPod| {
        let is_failure = wants_failure && pod.phase == Phase::Failed;
        (!pod.has_log(options), pod.set, pod.phase != Phase::Unfinished, !is_failure, pod.index, Reverse(pod.created))
    };
    let named = pods.iter().filter(|pod| options.pod.as_ref().is_none_or(|part| pod.name.contains(part)));
    let lack = || if pods.is_empty() { lack_of_pod(job, options.index) } else { lack_of_name(pods, job) };
    let best = named.min_by_key(rank).ok_or_else(lack)?;
    let container = started_container(best, job, options)?;
    let has_restarted = container.last_state.terminated.is_some();
    let pod = if options.previous && !has_restarted { predecessor(pods, best, options)? } else { best };
    let has_choice = pods.len() > 1 || (options.container.is_none() && pod.containers.len() > 1);
    let choice = format!("Showing container {} of pod {}.", container.name, pod.name);
    Ok(Source {
        pod: pod.name.clone(),
        container: container.name.clone(),
        previous: options.previous && has_restarted,
        choice: has_choice.then(|| clean(&choice, MAX_CHOICE_BYTES)),
    })
}

fn lack_of_pod(job: &Status, index: Option<u32>) -> Refusal {
    let progress = &job.progress;
    let mut ended = progress.failed_indexes.iter().chain([&progress.completed_indexes]);
    match index {
        Some(index) if ended.any(|indexes| indexes.contains(index)) => {
            Refusal::bad_request(format!("index {index} has ended, and its pod is gone or was on an earlier worker"))
        }
        Some(index) => absence(job, &format!("its worker has no pod with the index {index}")),
        None => absence(job, "its worker has no pod of it"),
    }
}

fn lack_of_name(pods: &[JobPod], job: &Status) -> Refusal {
    let all: Vec<_> = pods.iter().map(|pod| &*pod.name).collect();
    absence(job, &format!("no pod has such a name, only: {}", clean(&all.join(", "), MAX_CHOICE_BYTES)))
}

fn started_container<'a>(pod: &'a JobPod, job: &Status, options: &LogOptions) -> Result<&'a Container, Refusal> {
    let Some(container) = pod.container(options) else {
        let name = options.container.as_deref().unwrap_or_default();
        return Err(Refusal::bad_request(format!("there is no container {name:?}, only: {}", pod.names(|_| true))));
    };
    if container.has_log() {
        return Ok(container);
    }
    let reason = container.state.waiting.as_ref().map_or("Pending", |waiting| &waiting.reason);
    let others = Some(pod.names(Container::has_log)).filter(|names| !names.is_empty());
    let others = others.map_or_else(String::new, |names| format!("; these containers have a log: {names}"));
    Err(absence(job, &format!("container {} of pod {} has not started ({reason}){others}", container.name, pod.name)))
}

/// With `restartPolicy: Never`, the run before is in another pod.
fn predecessor<'a>(pods: &'a [JobPod], of: &JobPod, options: &LogOptions) -> Result<&'a JobPod, Refusal> {
    let earlier = pods
        .iter()
        .filter(|pod| pod.name != of.name && (pod.set, pod.index) == (of.set, of.index) && pod.created <= of.created);
    let failed = earlier.filter(|pod| pod.phase == Phase::Failed && pod.has_log(options));
    let none = || Refusal::bad_request(format!("pod {} has not restarted, and no pod failed before it", of.name));
    failed.max_by_key(|pod| pod.created).ok_or_else(none)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::views::NOT_STARTED;

    /// Its name is its index, a dash, and the second of its creation.
    fn pod(name: &str, phase: &str, more: Value) -> JobPod {
        let (index, second) = name.split_once('-').unwrap();
        let state = match phase {
            "Pending" => json!({"waiting": {"reason": "ErrImagePull"}}),
            "Running" => json!({"running": {}}),
            _ => json!({"terminated": {}}),
        };
        let mut pod = json!({
            "metadata": {"name": name, "labels": {INDEX: index}, "creationTimestamp": format!("2027-01-01T00:00:0{second}Z")},
            "spec": {"containers": [{"name": "main"}]},
            "status": {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]},
        });
        json_patch::merge(&mut pod, &more);
        JobPod::decode(&pod.to_string()).unwrap()
    }

    fn pods<const N: usize>(all: [(&str, &str); N]) -> [JobPod; N] {
        all.map(|(name, phase)| pod(name, phase, json!({})))
    }

    fn ask(pods: &[JobPod], condition: &str, options: Value) -> Result<Source, Refusal> {
        let job = json!({"completedIndexes": "7", "conditions": [{"type": condition, "status": "True"}]});
        choose(pods, &serde_json::from_value(job).unwrap(), &serde_json::from_value(options).unwrap())
    }

    #[test]
    fn a_running_pod_comes_first_and_in_a_failed_job_the_last_failure() {
        let chosen = |pods: &[JobPod], job| ask(pods, job, json!({})).unwrap().pod.to_string();
        let running = pods([("0-1", "Succeeded"), ("2-2", "Running"), ("1-1", "Running"), ("3-3", "Pending")]);
        assert_eq!(chosen(&running, ""), "1-1");
        assert_eq!(chosen(&pods([("0-1", "Failed"), ("0-2", "Pending")]), ""), "0-1");
        assert_eq!(chosen(&pods([("0-1", "Failed"), ("0-2", "Succeeded")]), "Complete"), "0-2");
        assert_eq!(chosen(&pods([("0-1", "Succeeded"), ("1-1", "Failed"), ("1-2", "Failed")]), "Failed"), "1-2");
    }

    #[test]
    fn previous_means_the_containers_last_run_or_else_the_pod_that_failed_before() {
        let previous = |pods: &[JobPod]| ask(pods, "", json!({"previous": true})).map(|it| (it.pod, it.previous));
        let crashing = json!({"name": "main", "state": {"waiting": {}}, "lastState": {"terminated": {}}});
        let crashing = pod("0-1", "Running", json!({"status": {"containerStatuses": [crashing]}}));
        assert_eq!(previous(&[crashing]), Ok(("0-1".into(), true)));
        let retried = pods([("0-1", "Failed"), ("0-2", "Failed"), ("1-3", "Failed"), ("0-4", "Running")]);
        assert_eq!(previous(&retried), Ok(("0-2".into(), false)));
        assert!(previous(&retried[2..]).unwrap_err().message.contains("has not restarted"));
    }

    #[test]
    fn the_default_container_is_kubectls() {
        let chosen = |default: &str| {
            let states = ["side", "main"].map(|name| json!({"name": name, "state": {"running": {}}}));
            let more = json!({
                "metadata": {"annotations": {DEFAULT_CONTAINER: default}},
                "spec": {"containers": [{"name": "main"}, {"name": "side"}]},
                "status": {"containerStatuses": states},
            });
            ask(&[pod("0-1", "Running", more)], "", json!({})).unwrap().choice.unwrap()
        };
        assert_eq!(chosen("side"), "Showing container side of pod 0-1.");
        assert_eq!(chosen("absent"), "Showing container main of pod 0-1.");
    }

    #[test]
    fn only_a_log_that_can_still_come_is_worth_waiting_for() {
        let init = json!([{"name": "fetch", "state": {"terminated": {}}}]);
        let more = json!({"spec": {"initContainers": [{"name": "fetch"}]}, "status": {"initContainerStatuses": init}});
        let stuck = [pod("0-1", "Pending", more)];
        let refusal = ask(&stuck, "", json!({})).unwrap_err();
        assert_eq!(refusal.reason, NOT_STARTED);
        assert!(refusal.message.ends_with("(ErrImagePull); these containers have a log: fetch"), "{refusal:?}");
        assert_eq!(ask(&stuck, "", json!({"container": "fetch"})).unwrap().container, "fetch");
        assert_eq!(ask(&stuck, "", json!({"container": "typo"})).unwrap_err().reason, "BadRequest");
        assert_eq!(ask(&stuck, "Failed", json!({})).unwrap_err().reason, "BadRequest");
        assert_eq!(ask(&[], "", json!({"index": 6})).unwrap_err().reason, NOT_STARTED);
        assert_eq!(ask(&[], "", json!({"index": 7})).unwrap_err().reason, "BadRequest");
    }
}
