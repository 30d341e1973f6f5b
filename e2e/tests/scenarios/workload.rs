//! Workloads of other kinds in scenarios. No operator runs: a scenario makes the pods and writes the status for it.

use std::{ops::Deref, path::Path, rc::Rc};

use jiff::Timestamp;
use jobferry::{
    client::paths::{DEFINITIONS, PLACEMENT_RECORDS, Resource},
    time::whole_seconds,
};
use sandbox::{RUNTIME, Replica, Terminal, free_port, helm};

use crate::prelude::*;

/// What a scenario knows of a kind, apart from its description.
#[derive(Clone)]
pub struct Sample {
    pub resource: Resource,
    pub object: Value,
    /// The JSON pointer of the part that has `managedBy` and `suspend`.
    pub policy: &'static str,
    /// The pod templates that the operator would find in a mirror, each with its number of pods.
    pub pods: fn(&Value) -> Vec<(Value, u64)>,
    pub running: Value,
    pub suspended: Value,
    /// `Null` if it never ends.
    pub succeeded: Value,
    pub failed: Value,
}

/// A hub with some kinds switched on, under the chart's rights, and two workers that have joined it.
pub struct KindStage {
    stage: Stage,
    flags: Vec<String>,
    rights: String,
    samples: Vec<Resource>,
}

pub struct Workload<'a> {
    stage: &'a KindStage,
    sample: Sample,
    job: Job<'a>,
}

pub fn true_condition(kind: &str) -> Value {
    let now = whole_seconds(Timestamp::now());
    json!({"conditions": [{"type": kind, "status": "True", "reason": kind, "message": "so it is", "lastTransitionTime": now}]})
}

/// A server-side apply, since some CRDs are too large for kubectl's annotation.
pub fn define(cluster: &Cluster, crd: &Value) {
    let path = DEFINITIONS.at(&key(crd));
    RUNTIME.block_on(cluster.api.apply(&path, "sandbox", crd)).unwrap();
    cluster.await_object(&path, "is established", |crd| holds(crd, "Established"));
}

impl KindStage {
    /// `values` are the chart's `hub.kinds` and `hub.customKinds`. East has more pod slots, so it is chosen first.
    pub fn new(values: Value, samples: &[&Sample], prepare: impl Fn(&Cluster)) -> Self {
        let stage = Stage::empty();
        [&stage.hub, &stage.east, &stage.west].into_iter().for_each(prepare);
        stage.east.add_node("east-1", json!({"pods": "200"}));
        stage.west.add_node("west-1", json!({}));
        let file = |name: &str, content: &Value| stage.hub.lab.write(name, &content.to_string()).unwrap();
        let chart = file("kinds-values.json", &json!({"hub": values}));
        let rights =
            helm::template(&["--values", chart.to_str().unwrap(), "--show-only", "templates/kinds.yaml"]).unwrap();
        stage.hub.apply(&rights).unwrap();
        let own = values.get("customKinds").map(|own| format!("--kind-file={}", file("kinds.json", own).display()));
        let flags = items(&values["kinds"]).iter().map(|name| format!("--kind={}", text(name))).chain(own).collect();
        let this = Self { stage, flags, rights, samples: samples.iter().map(|sample| sample.resource).collect() };
        this.start(&[]);
        let list = paths::CONFIG_MAPS.at(&Key::new(names::NAMESPACE, names::KINDS.0));
        this.hub.await_object(&list, "lists the kinds", |list| list["data"].is_object());
        let own = items(&values["customKinds"]).iter().map(|it| format!("--kind {}.example.com ", text(&it["plural"])));
        let own: String = own.collect();
        this.workers().iter().for_each(|worker| drop(this.join(worker, &own)));
        this
    }

    pub fn join(&self, worker: &Cluster, flags: &str) -> String {
        self.terminal().run(&format!("join {} --namespace {} {flags}", worker.name, self.namespace)).unwrap()
    }

    /// Kills jobferry, and starts it with the same kinds.
    pub fn start(&self, more: &[&str]) -> Rc<Replica> {
        self.crash();
        let replica =
            self.add_replica(&self.flags.iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>());
        until("it leads, and has connected to the workers", || {
            let is_connected = replica.metric("jobferry_ready_workers ") == replica.metric("jobferry_workers ");
            (replica.is_leading() && is_connected).then_some(())
        });
        replica
    }

    /// Serves the aggregated API, and returns a user who may only view the namespace and these samples.
    pub fn serve_viewer(&self) -> Terminal {
        self.allow_views().unwrap();
        let port = free_port();
        self.start(&[&format!("--views-listen=127.0.0.1:{port}")]);
        self.await_views(port);
        let rules = self
            .samples
            .iter()
            .map(|it| json!({"apiGroups": [it.group], "resources": [it.plural], "verbs": ["get", "list", "watch"]}));
        let metadata =
            json!({"name": "view-samples", "labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}});
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": Vec::from_iter(rules)});
        self.hub.apply(&role.to_string()).unwrap();
        let user = Terminal::tenant(Path::new(JOBFERRY), &self.hub, &self.namespace, "view").unwrap();
        for resource in self.samples.iter().chain([&PLACEMENT_RECORDS]) {
            until("the role is aggregated", || {
                user.kubectl(&format!("get {}.{}", resource.plural, resource.group)).ok()
            });
        }
        user
    }

    /// `patch` is merged over the sample's object.
    pub fn dispatch(&self, sample: &Sample, name: &str, patch: Value) -> Workload<'_> {
        let object = merged(merged(sample.object.clone(), json!({"metadata": {"name": name}})), patch);
        let made = self.hub.create(&sample.resource.within(&self.namespace), object);
        let mut job = self.follow(&made);
        job.path = sample.resource.at(&key(&made));
        Workload { stage: self, sample: sample.clone(), job }
    }
}

impl Deref for KindStage {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Drop for KindStage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let show = |resource: &Resource| RUNTIME.block_on(self.hub.api.get(&resource.within(&self.namespace)));
            return self.samples.iter().chain([&PLACEMENT_RECORDS]).for_each(|it| println!("{:?}", show(it)));
        }
        for resource in self.samples.iter().chain([&JOBS]) {
            _ = RUNTIME.block_on(
                self.hub.api.delete(&resource.within(&self.namespace), &json!({"propagationPolicy": "Background"})),
            );
        }
        self.workers()
            .iter()
            .for_each(|worker| drop(self.terminal().run(&format!("leave {} --timeout 1m", worker.name)).unwrap()));
        let rights = self.hub.lab.write("kinds-rights.yaml", &self.rights).unwrap();
        self.hub.kubectl(&["delete", "--filename", rights.to_str().unwrap()]).unwrap();
    }
}

impl<'a> Deref for Workload<'a> {
    type Target = Job<'a>;

    fn deref(&self) -> &Job<'a> {
        &self.job
    }
}

impl Workload<'_> {
    pub fn record_path(&self) -> String {
        PLACEMENT_RECORDS.at(&Key::new(&self.stage.namespace, &self.uid))
    }

    /// The reason and message of its `Dispatched` condition, wherever that is kept.
    pub fn state(&self) -> String {
        match self.stage.hub.get(&self.record_path()) {
            Value::Null => state(&self.get()),
            record => state(&json!({"status": record["spec"]})),
        }
    }

    #[track_caller]
    pub fn await_state(&self, part: &str) -> String {
        until(&format!("{} says {part:?}", self.path), || Some(self.state()).filter(|state| state.contains(part)))
    }

    fn is_suspended(&self, object: &Value) -> bool {
        object.pointer(self.sample.policy).unwrap()["suspend"] == true
    }

    pub fn set_suspend(&self, suspend: bool) {
        let parts = self.sample.policy.rsplit('/').filter(|part| !part.is_empty());
        self.stage.hub.patch(&self.path, parts.fold(json!({"suspend": suspend}), |inner, part| json!({part: inner})));
    }

    #[track_caller]
    pub fn await_mirror(&self, on: &Cluster) -> Value {
        let is_ours = |mirror: &Value| mirror["metadata"]["labels"][names::JOB_UID] == *self.uid;
        on.await_object(&self.path, "is released", |mirror| is_ours(mirror) && !self.is_suspended(mirror))
    }

    /// As its operator: makes the pods of a released mirror, and waits until they run and the hub shows that.
    #[track_caller]
    pub fn start(&self, on: &Cluster) -> Value {
        let mirror = self.await_mirror(on);
        let pods = self.make_pods(on, &mirror);
        until("all its pods run", || (self.running(on).len() == pods).then_some(()));
        self.report(on, &self.sample.running);
        self.await_shown(&self.sample.running);
        self.await_state(&format!("Dispatched: Dispatched to worker {}", on.name));
        mirror
    }

    pub fn make_pods(&self, on: &Cluster, mirror: &Value) -> usize {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| &mirror[field]);
        let owner = json!({
            "apiVersion": api_version, "kind": kind, "name": self.name, "uid": mirror["metadata"]["uid"],
            "controller": true, "blockOwnerDeletion": true,
        });
        on.await_object(&format!("{}/serviceaccounts/default", self.stage.namespace_path()), "exists", |_| true);
        let sets = (self.sample.pods)(mirror).into_iter().enumerate();
        let pods = sets.flat_map(|(set, (template, count))| (0..count).map(move |n| (set, n, template.clone())));
        let make = |(set, n, template): (usize, u64, Value)| {
            let metadata = json!({"name": format!("{}-{set}-{n}", self.name), "ownerReferences": [owner]});
            on.create(&PODS.within(&self.stage.namespace), merged(template, json!({"metadata": metadata})))
        };
        pods.map(make).collect::<Vec<_>>().len()
    }

    /// As its operator: waits until the mirror is suspended, and stops its pods.
    #[track_caller]
    pub fn stop(&self, on: &Cluster) {
        on.await_object(&self.path, "is suspended", |mirror| self.is_suspended(mirror));
        self.report(on, &self.sample.suspended);
        self.pods(on).iter().for_each(|pod| on.delete(&PODS.at(&key(pod))));
        self.await_left(on);
    }

    pub fn report(&self, on: &Cluster, status: &Value) {
        until("the mirror takes the status", || {
            let mut mirror = on.get(&self.path);
            mirror["status"] = status.clone();
            match RUNTIME.block_on(on.api.replace(&format!("{}/status", self.path), &mirror)) {
                Err(error) if error.code() == Some(409) => None,
                answer => Some(answer.unwrap()),
            }
        });
    }

    /// Waits until the hub's status is this one, but for our conditions and the CRD's defaults.
    #[track_caller]
    pub fn await_shown(&self, expected: &Value) -> Value {
        self.await_that(&format!("has the status {expected}"), |object| {
            let mut status = object["status"].clone();
            let is_own = |condition: &Value| !text(&condition["type"]).starts_with(names::PREFIX);
            status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().for_each(|all| all.retain(is_own));
            let is_default = |value: &Value| *value == 0 || *value == json!([]);
            status
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|name, value| !is_default(value) || expected.get(name).is_some()));
            status == *expected
        })
    }
}

/// The scenario that every kind passes.
pub fn live_a_whole_life(stage: &KindStage, sample: &Sample) {
    let (east, west) = (&stage.east, &stage.west);
    let workload = stage.dispatch(sample, "example", json!({}));
    let first = workload.start(east);
    let manager = &first.pointer(sample.policy).unwrap()["managedBy"];
    assert!(![names::DISPATCHER, names::MULTIKUEUE].contains(&text(manager)), "{first}");
    until("it has its Event", || (workload.events("Dispatched") == ["Dispatched to worker east"]).then_some(()));

    workload.set_suspend(true);
    workload.stop(east);
    workload.await_state("Suspended: ");
    workload.await_shown(&sample.suspended);
    workload.set_suspend(false);
    assert_ne!(workload.start(east)["metadata"]["uid"], first["metadata"]["uid"]);

    stage.set_worker(east, json!({"drain": true}));
    workload.await_state("Moving: The Job is leaving worker east");
    stage.start(&[]);
    assert!(west.get(&workload.path).is_null() && !workload.running(east).is_empty());
    workload.stop(east);
    let moved = workload.start(west);
    assert_eq!(moved["metadata"]["labels"][names::ATTEMPT], "3");

    workload.delete();
    workload.await_left(west);
    stage.hub.await_gone(&workload.record_path());

    for (name, end, state) in [("good", &sample.succeeded, "Complete"), ("bad", &sample.failed, "Failed")] {
        if !end.is_null() {
            end_and_stay_ended(stage, sample, name, end, state);
        }
    }
}

fn end_and_stay_ended(stage: &KindStage, sample: &Sample, name: &str, end: &Value, state: &str) {
    let (workload, west) = (stage.dispatch(sample, name, json!({})), &stage.west);
    workload.await_mirror(west);
    workload.report(west, end);
    workload.await_shown(end);
    let listed =
        stage.terminal().run(&format!("jobs -n {} {}/{name}", stage.namespace, sample.resource.plural)).unwrap();
    assert_contains(listed.split_whitespace().collect::<Vec<_>>().join(" "), &format!("/{name} {state} west"));
    west.delete(&workload.path);
    stage.settle();
    assert!(west.get(&workload.path).is_null(), "it does not run again");
    workload.await_shown(end);
}
