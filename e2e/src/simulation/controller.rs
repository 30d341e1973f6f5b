//! A model of a worker's Job controller.

use jiff::Timestamp;
use jobferry::{
    dispatch::{Indexes, Outcome, Status},
    observe::Key,
    time::whole_seconds,
};
use serde_json::{Value, json};

use super::{
    site::{Site, is_running, is_unfinished},
    store::{is_deleting, uid},
};
use crate::objects::{count, key};

pub fn status_of(job: &Value) -> Status {
    serde_json::from_str(&job["status"].to_string()).expect("a Job's status")
}

fn index(pod: &Value) -> Option<u32> {
    pod["model"]["index"].as_u64().map(|index| index as u32)
}

impl Site {
    pub fn sync_job(&mut self, job: &Key, now: Timestamp) {
        let Some(job) = self.jobs.get(job).cloned() else { return };
        let (mut status, spec) = (status_of(&job), &job["spec"]);
        if status.is_finished() {
            return;
        }
        let is_suspended = spec["suspend"] == true;
        if !is_suspended {
            status.start_time.get_or_insert(whole_seconds(now));
        }
        self.count_pods(&job, &mut status);
        if let Some((outcome, reason)) = self.outcome(&job, &status, now).filter(|_| status.outcome().is_none()) {
            status.set(outcome.conditions()[0], "True", reason, "", now);
        }
        if !is_deleting(&job) {
            self.manage_pods(&job, &status);
        }
        if status.outcome().is_none() {
            status.show_suspended(is_suspended, now);
        }
        let pods = |check: fn(&Value) -> bool| {
            self.pods_of(&job).filter(|pod| is_unfinished(pod) && check(pod)).count() as u32
        };
        status.active = pods(|pod| !is_deleting(pod));
        status.ready = Some(pods(|pod| !is_deleting(pod) && is_running(pod)));
        status.terminating = Some(pods(is_deleting));
        if status.is_idle() {
            status.finish(now);
        }
        self.jobs.patch(&key(&job), json!({"status": status}));
    }

    fn count_pods(&mut self, job: &Value, status: &mut Status) {
        let progress = &mut status.progress;
        let ended = self.pods_of(job).filter(|pod| !is_unfinished(pod) && pod["model"]["isTracked"] == true);
        for pod in ended.cloned().collect::<Vec<_>>() {
            if pod["status"]["phase"] == "Failed" {
                progress.failed += 1;
            } else {
                progress.succeeded += 1;
                let done: Indexes = index(&pod).into_iter().map(|index| index..index + 1).collect();
                progress.completed_indexes = progress.completed_indexes.union(&done);
            }
            self.pods.patch(&key(&pod), json!({"model": {"isTracked": false}}));
        }
        if job["spec"]["completionMode"] == "Indexed" {
            progress.completed_indexes = progress.completed_indexes.below(count(&job["spec"]["completions"]) as u32);
            progress.succeeded = progress.completed_indexes.count();
        }
    }

    fn outcome(&self, job: &Value, status: &Status, now: Timestamp) -> Option<(Outcome, &'static str)> {
        let (spec, succeeded) = (&job["spec"], u64::from(status.progress.succeeded));
        let is_idle = !self.pods_of(job).any(|pod| is_unfinished(pod) && !is_deleting(pod));
        let age =
            status.start_time.filter(|_| spec["suspend"] != true).map(|start| now.duration_since(start).as_secs());
        if u64::from(status.progress.failed) > count(&spec["backoffLimit"]) {
            Some((Outcome::Failure, "BackoffLimitExceeded"))
        } else if age.zip(spec["activeDeadlineSeconds"].as_i64()).is_some_and(|(age, limit)| age >= limit) {
            Some((Outcome::Failure, "DeadlineExceeded"))
        } else {
            let is_done = is_idle && succeeded >= spec["completions"].as_u64().unwrap_or(1);
            is_done.then_some((Outcome::Success, "CompletionsReached"))
        }
    }

    fn manage_pods(&mut self, job: &Value, status: &Status) {
        let (spec, succeeded) = (&job["spec"], u64::from(status.progress.succeeded));
        let completions = spec["completions"].as_u64();
        let live: Vec<_> = self.pods_of(job).filter(|pod| is_unfinished(pod)).cloned().collect();
        let mut active: Vec<_> = live.iter().filter(|pod| !is_deleting(pod)).collect();
        active.sort_by_key(|pod| index(pod));
        let wanted = match completions {
            _ if spec["suspend"] == true || status.outcome().is_some() => 0,
            Some(all) => count(&spec["parallelism"]).min(all.saturating_sub(succeeded)) as usize,
            None if succeeded > 0 => active.len(),
            None => count(&spec["parallelism"]) as usize,
        };
        // Pods that the controller stops itself are never counted.
        for pod in active.iter().skip(wanted) {
            self.pods.patch(&key(pod), json!({"model": {"isTracked": false}}));
            self.pods.mark_deleting(&key(pod));
        }
        let holding = if spec["podReplacementPolicy"] == "Failed" { live.iter().collect() } else { active };
        let is_open = |i: &u32| {
            !status.progress.completed_indexes.contains(*i) && holding.iter().all(|pod| index(pod) != Some(*i))
        };
        let mut open = (0..completions.unwrap_or(0) as u32).filter(is_open);
        for _ in holding.len()..wanted {
            match spec["completionMode"] == "Indexed" {
                true => open.next().into_iter().for_each(|index| self.add_pod(job, Some(index))),
                false => self.add_pod(job, None),
            }
        }
    }

    fn add_pod(&mut self, job: &Value, index: Option<u32>) {
        let (Key { namespace, name, .. }, template) = (key(job), &job["spec"]["template"]);
        _ = self.pods.create(json!({
            "metadata": {
                "namespace": namespace,
                "name": format!("{name}-{}", self.pods.version()),
                "labels": template["metadata"]["labels"],
                "ownerReferences": [{"uid": uid(job), "controller": true}],
            },
            "spec": template["spec"],
            "status": {"phase": "Pending"},
            "model": {"mirror": uid(job), "index": index, "isTracked": true},
        }));
    }
}
