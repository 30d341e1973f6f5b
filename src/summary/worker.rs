//! A worker's state and reason.

use jiff::Timestamp;

use crate::{
    api::{ObjectCondition, WorkerSpec, WorkerStatus},
    dispatch::Registration,
    observe::{Decoded, Key, Meta},
    text::clean,
};

const MAX_TEXT_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct WorkerSummary {
    pub key: Key,
    pub created: Timestamp,
    /// Whether it is Ready, and then what keeps Jobs away, as in `Ready,Cordoned`.
    pub states: Vec<&'static str>,
    pub reason: String,
    pub version: String,
    pub labels: String,
    pub is_leaving: bool,
    /// The hub has written the status since the spec last changed.
    pub is_current: bool,
    pub spec: WorkerSpec,
    pub status: WorkerStatus,
}

impl WorkerSummary {
    pub fn decode(json: &str) -> Decoded<Self> {
        let Registration { id, generation, labels, is_deleting, spec, status, .. } = Registration::decode(json)?;
        let ready = status.conditions.iter().find(|condition| condition.kind == "Ready");
        let mut worker = Self {
            key: id.key,
            created: Meta::of(json)?.creation_timestamp.unwrap_or_default(),
            states: vec![ready.map_or("New", |ready| if ready.status == "True" { "Ready" } else { "NotReady" })],
            reason: clean(&reason(ready), MAX_TEXT_BYTES),
            version: clean(status.version.as_deref().unwrap_or_default(), MAX_TEXT_BYTES),
            labels: super::spell(&labels),
            is_leaving: is_deleting,
            is_current: ready.is_some_and(|ready| ready.observed_generation >= generation),
            spec,
            status,
        };
        worker.states.extend(worker.restriction());
        Ok(worker)
    }

    /// Until the hub has seen the drain, it may still place a Job there.
    pub fn is_drained(&self) -> bool {
        self.spec.drain && self.is_current && self.status.jobs == Some(0)
    }

    /// Whether its reason says more than that all is well.
    pub fn needs_attention(&self) -> bool {
        self.status.conditions.iter().all(|condition| condition.reason != "Connected")
    }

    /// A line for each of the first Jobs that a drain or a deletion waits for.
    pub fn awaited(&self) -> Vec<String> {
        let jobs = self.status.waiting_for.iter().flatten();
        jobs.map(|each| clean(&format!("{}: {}", each.job, each.reason), MAX_TEXT_BYTES)).collect()
    }

    fn restriction(&self) -> Option<&'static str> {
        let all = [
            (self.spec.out_of_service, "OutOfService"),
            (self.is_leaving, "Leaving"),
            (self.is_drained(), "Drained"),
            (self.spec.drain, "Draining"),
            (self.spec.cordon, "Cordoned"),
        ];
        all.into_iter().find_map(|(holds, name)| holds.then_some(name))
    }
}

fn reason(ready: Option<&ObjectCondition>) -> String {
    match ready {
        None => "The hub has not reached it yet.".into(),
        Some(ready) if ready.status == "True" => ready.message.clone(),
        Some(ready) => format!("{}: {}", ready.reason, ready.message),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn states(flag: &str, ready: &str, observed: i64, jobs: i64) -> String {
        let ready = json!({
            "type": "Ready", "status": ready, "reason": "", "message": "",
            "observedGeneration": observed, "lastTransitionTime": Timestamp::UNIX_EPOCH,
        });
        let worker = json!({
            "metadata": {"name": "east", "generation": 2},
            "spec": {"kubeconfigSecretRef": {"name": "east"}, flag: true},
            "status": {"conditions": [ready], "jobs": jobs},
        });
        WorkerSummary::decode(&worker.to_string()).unwrap().states.join(",")
    }

    #[test]
    fn a_worker_is_drained_only_once_the_hub_has_seen_the_drain_and_no_job_is_left() {
        assert_eq!(states("drain", "True", 1, 0), "Ready,Draining");
        assert_eq!(states("drain", "True", 2, 1), "Ready,Draining");
        assert_eq!(states("drain", "True", 2, 0), "Ready,Drained");
        assert_eq!(states("cordon", "False", 2, 0), "NotReady,Cordoned");
    }
}
