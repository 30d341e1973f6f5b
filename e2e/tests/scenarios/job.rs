//! A hub Job, as a scenario submits and follows it.

use sandbox::Run;

use crate::prelude::*;

pub struct Job<'a> {
    stage: &'a Stage,
    pub name: String,
    pub uid: String,
    /// The same on every cluster.
    pub path: String,
}

/// A spec with these fields in the pod's spec.
pub fn pod(fields: Value) -> Value {
    json!({"template": {"spec": fields}})
}

/// A spec whose one container has these fields. It runs until it is told to exit.
pub fn container(fields: Value) -> Value {
    pod(
        json!({"containers": [merged(json!({"name": "main", "image": "busybox", "command": ["sleep", "inf"]}), fields)]}),
    )
}

pub fn command(line: &str) -> Value {
    container(json!({"command": ["sh", "-c", line]}))
}

pub fn limits(limits: Value) -> Value {
    container(json!({"resources": {"limits": limits}}))
}

pub fn gpus(count: u32) -> Value {
    json!({GPU: count.to_string()})
}

pub fn asking(count: u32) -> Value {
    limits(gpus(count))
}

pub fn class(name: &str) -> Value {
    pod(json!({"priorityClassName": name}))
}

/// Its pods keep away from those of a Job.
pub fn apart(job: &str, topology: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"job-name": job}}, "topologyKey": topology});
    pod(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
}

pub fn indexed(completions: u32, parallelism: u32) -> Value {
    json!({"completionMode": "Indexed", "completions": completions, "parallelism": parallelism})
}

pub fn pod_annotation(key: &str) -> Value {
    json!({"template": {"metadata": {"annotations": {key: "true"}}}})
}

pub fn mounting_a_claim() -> Value {
    pod(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}))
}

/// Our defaults, with `spec` merged over them.
pub fn job_spec(spec: Value) -> Value {
    let defaults = merged(container(json!({})), pod(json!({"restartPolicy": "Never"})));
    merged(merged(defaults, json!({"managedBy": names::DISPATCHER})), spec)
}

impl Stage {
    pub fn submit(&self, name: &str, spec: Value) -> Job<'_> {
        self.submit_with(json!({"name": name}), spec)
    }

    pub fn submit_annotated(&self, name: &str, key: &str, value: &str, spec: Value) -> Job<'_> {
        self.submit_with(json!({"name": name, "annotations": {key: value}}), spec)
    }

    pub fn submit_with(&self, metadata: Value, spec: Value) -> Job<'_> {
        let namespace = metadata["namespace"].as_str().unwrap_or(&self.namespace);
        self.follow(&self.hub.create(&JOBS.within(namespace), json!({"metadata": metadata, "spec": job_spec(spec)})))
    }

    pub fn follow(&self, job: &Value) -> Job<'_> {
        Job {
            stage: self,
            name: key(job).name.to_string(),
            uid: text(&job["metadata"]["uid"]).into(),
            path: JOBS.at(&key(job)),
        }
    }

    /// Submits a Job, and waits until one pod of it runs on east.
    #[track_caller]
    pub fn start_on_east(&self, name: &str, spec: Value) -> Job<'_> {
        let job = self.submit(name, spec);
        job.await_running(&self.east, 1);
        job
    }

    /// Gives a worker the claim of [`mounting_a_claim`], bound so that the scheduler accepts it.
    pub fn provide_claim(&self, worker: &Cluster) {
        if worker.get(&self.namespace_path()).is_null() {
            self.make_namespace(worker, json!({names::ACCEPT_JOBS: "true"}));
        }
        let size = json!({"storage": "1Gi"});
        let volume =
            json!({"capacity": size, "accessModes": ["ReadWriteMany"], "nfs": {"server": "nfs.invalid", "path": "/"}});
        worker.create("/api/v1/persistentvolumes", json!({"metadata": {"name": self.namespace}, "spec": volume}));
        let claim = json!({
            "metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": self.namespace, "accessModes": ["ReadWriteMany"], "resources": {"requests": size}},
        });
        worker.create(&format!("{}/persistentvolumeclaims", self.namespace_path()), claim);
    }
}

impl Job<'_> {
    pub fn get(&self) -> Value {
        self.stage.hub.get(&self.path)
    }

    pub fn edit(&self, spec: Value) {
        self.stage.hub.patch(&self.path, json!({"spec": spec}));
    }

    pub fn annotate(&self, key: &str, value: &str) {
        self.stage.hub.patch(&self.path, json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn delete(&self) {
        self.stage.hub.delete(&self.path);
    }

    #[track_caller]
    pub fn await_that(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        self.stage.hub.await_object(&self.path, what, check)
    }

    #[track_caller]
    pub fn await_condition(&self, kind: &str) -> Value {
        self.await_that(&format!("is {kind}"), |job| holds(job, kind))
    }

    /// Waits until the reason and message of the `Dispatched` condition contain this.
    #[track_caller]
    pub fn await_state(&self, part: &str) -> String {
        state(&self.await_that(&format!("says {part:?}"), |job| state(job).contains(part)))
    }

    #[track_caller]
    pub fn await_count(&self, counter: &str, expected: u64) -> Value {
        self.await_that(&format!("has {counter} {expected}"), |job| count(&job["status"][counter]) == expected)
    }

    /// Waits until the hub shows so many ready pods on the worker, and returns them by index.
    #[track_caller]
    pub fn await_running(&self, on: &Cluster, pods: usize) -> Vec<Value> {
        until(&format!("{} runs {pods} pods on {}", self.name, on.name), || {
            let job = self.get();
            let is_shown = worker(&job) == on.name && count(&job["status"]["ready"]) == pods as u64;
            Some(self.running(on)).filter(|running| is_shown && running.len() == pods)
        })
    }

    /// Ends the first of so many running pods.
    #[track_caller]
    pub fn exit_first(&self, on: &Cluster, running: usize, code: u8) {
        let pod = self.await_running(on, running).remove(0);
        on.kubelet.exit(&pod, code);
        until("the pod ends", || (on.get(&PODS.at(&key(&pod)))["status"]["phase"] != "Running").then_some(()));
    }

    /// Lets so many running pods succeed, and waits until the Job is complete.
    #[track_caller]
    pub fn finish(&self, on: &Cluster, running: usize) -> Value {
        self.await_running(on, running).iter().for_each(|pod| on.kubelet.exit(pod, 0));
        self.await_condition("Complete")
    }

    pub fn pods(&self, on: &Cluster) -> Vec<Value> {
        on.list(&paths::with(&PODS.all(), "labelSelector", format!("{}={}", names::JOB_UID, self.uid)))
    }

    pub fn running(&self, on: &Cluster) -> Vec<Value> {
        self.pods(on).into_iter().filter(|pod| pod["status"]["phase"] == "Running").collect()
    }

    /// Waits until the worker has neither a mirror nor a pod of this Job.
    #[track_caller]
    pub fn await_left(&self, on: &Cluster) {
        until(&format!("nothing of {} is on {}", self.name, on.name), || self.has_left(on).then_some(()));
    }

    pub fn has_left(&self, on: &Cluster) -> bool {
        on.get(&self.path)["metadata"]["labels"][names::JOB_UID] != *self.uid && self.pods(on).is_empty()
    }

    pub fn runs(&self) -> Vec<Run> {
        self.stage.ledger.since(self.stage.start).into_iter().filter(|run| run.hub_job == self.uid).collect()
    }

    /// The indexes that were ever started on a worker.
    pub fn indexes_run(&self, on: &Cluster) -> Vec<u32> {
        let mut indexes: Vec<_> =
            self.runs().iter().filter(|run| run.cluster == on.name).filter_map(|run| run.index).collect();
        indexes.sort_unstable();
        indexes
    }

    /// Its one pod has been running all along, and the hub shows so.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        self.await_state("Dispatched:");
        let runs = self.runs();
        assert!(runs.len() == 1 && runs[0].end.is_none() && runs[0].attempt == 1, "{}: {runs:?}", self.name);
        assert_eq!(worker(&self.get()), runs[0].cluster);
    }

    /// The messages of its Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let selector = format!("involvedObject.uid={},reason={reason}", self.uid);
        let events = self.stage.hub.list(&paths::with(&paths::EVENTS.all(), "fieldSelector", selector));
        events.iter().map(|event| text(&event["message"]).into()).collect()
    }
}
