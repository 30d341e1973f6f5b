//! Lends a scenario a whole fleet. Control planes are slow to start, so they are emptied and used again.

use std::{
    cell::{Cell, RefCell},
    ops::Deref,
    path::Path,
    process::Command,
    rc::Rc,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::Instant,
};

use jobferry::client::paths::{
    LEASES, PRIORITY_CLASSES, QUEUES, READINESS_RULES, RUNTIME_CLASSES, Resource, WORKER_CLUSTERS,
};
use sandbox::{Fleet, Replica, Terminal};

use crate::prelude::*;

pub const JOBFERRY: &str = env!("CARGO_BIN_EXE_sandbox-jobferry");
pub const WEBHOOKS: Resource = Resource::v1("admissionregistration.k8s.io", "validatingwebhookconfigurations");
/// Every service account token starts so.
const TOKEN_START: &str = "eyJhbGciOi";

static IDLE: Mutex<Vec<Fleet>> = Mutex::new(Vec::new());

pub struct Stage {
    fleet: Option<Fleet>,
    /// It exists on the hub only, and is this scenario's own.
    pub namespace: String,
    pub start: Instant,
    replicas: RefCell<Vec<Rc<Replica>>>,
    allows_overlap: Cell<bool>,
    allows_invalid_status: Cell<bool>,
}

fn flags(cluster: &str) -> &'static [&'static str] {
    match cluster {
        // So that a scenario can edit a Job in etcd.
        "hub" => &["--storage-media-type=application/json"],
        // So that compacting etcd makes a watch expire.
        "west" => &["--watch-cache-sizes=jobs.batch#0"],
        _ => &[],
    }
}

impl Stage {
    /// Two Ready workers with a node each. East has more pod slots, so Jobs go there first.
    pub fn new() -> Self {
        Self::with(json!({}))
    }

    /// Like [`Stage::new`], with these fields in both `WorkerCluster`s.
    pub fn with(spec: Value) -> Self {
        let stage = Self::empty();
        stage.east.add_node("east-1", json!({"pods": "200"}));
        stage.west.add_node("west-1", json!({}));
        stage.open(spec);
        stage
    }

    /// Two Ready workers, with a node for each number of GPUs.
    pub fn with_gpus(east: &[u32], west: &[u32]) -> Self {
        let stage = Self::empty();
        for (worker, nodes) in stage.workers().into_iter().zip([east, west]) {
            (1..).zip(nodes).for_each(|(n, count)| worker.add_node(&format!("{}-{n}", worker.name), gpus(*count)));
        }
        stage.open(json!({}));
        stage
    }

    /// No node, no `WorkerCluster` and no jobferry.
    pub fn empty() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let idle = IDLE.lock().unwrap().pop();
        let fleet = idle.unwrap_or_else(|| {
            let fleet = Fleet::start(Path::new(JOBFERRY), flags).unwrap();
            fleet.workers().into_iter().for_each(crate::kinds::define_early);
            fleet
        });
        let namespace = format!("team-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        fleet.hub.create(&NAMESPACES.all(), json!({"metadata": {"name": namespace}}));
        Self {
            fleet: Some(fleet),
            namespace,
            start: Instant::now(),
            replicas: RefCell::default(),
            allows_overlap: false.into(),
            allows_invalid_status: false.into(),
        }
    }

    /// Registers both workers, starts jobferry and waits until they are Ready.
    pub fn open(&self, spec: Value) {
        self.workers().iter().for_each(|worker| self.register(worker, spec.clone()));
        self.add_replica(&[]);
        self.workers().iter().for_each(|worker| self.await_ready(&worker.name));
    }

    pub fn add_replica(&self, flags: &[&str]) -> Rc<Replica> {
        self.keep(self.start_server(&self.hub, "hub", self.jobferry().arg("hub").args(flags)).unwrap())
    }

    /// Replaces the replicas with one that serves the aggregated API.
    pub fn serve_views(&self) -> Rc<Replica> {
        self.crash();
        let replica = self.keep(self.start_hub_with_views().unwrap());
        until("it leads, and has connected to the workers", || {
            let is_connected = replica.metric("jobferry_ready_workers ") == replica.metric("jobferry_workers ");
            (replica.is_leading() && is_connected).then_some(())
        });
        replica
    }

    /// Ends the server with the scenario, and checks its log.
    pub fn keep(&self, server: Replica) -> Rc<Replica> {
        let replica = Rc::new(server);
        self.replicas.borrow_mut().push(replica.clone());
        replica
    }

    /// An administrator's, with the contexts `hub`, `east` and `west`.
    pub fn terminal(&self) -> Terminal {
        Terminal::admin(Path::new(JOBFERRY), &[&self.hub, &self.east, &self.west]).unwrap()
    }

    /// The one started last.
    pub fn replica(&self) -> Rc<Replica> {
        self.replicas.borrow().last().unwrap().clone()
    }

    /// Kills jobferry, and frees its Lease so that the next one need not wait.
    pub fn crash(&self) {
        self.replicas.borrow().iter().for_each(|replica| replica.kill());
        [&self.hub, &self.east].iter().for_each(|cluster| cluster.delete(&LEASES.within(names::NAMESPACE)));
    }

    pub fn restart(&self) {
        self.crash();
        let replica = self.add_replica(&[]);
        until("the new replica leads", || replica.is_leading().then_some(()));
    }

    /// Runs a Job to its end. By then jobferry has acted on all that happened before.
    pub fn settle(&self) {
        let job = self.submit_with(json!({"generateName": "settle-"}), command("true"));
        job.await_condition("Complete");
        job.delete();
    }

    pub fn set_worker(&self, worker: &Cluster, spec: Value) {
        self.hub.patch(&worker_cluster(&worker.name), json!({"spec": spec}));
    }

    /// Waits for a reason of the Ready condition, and returns its message.
    #[track_caller]
    pub fn await_reason(&self, worker: &str, reason: &str) -> String {
        let has_reason = |object: &Value| condition(object, "Ready")["reason"] == reason;
        text(&condition(&self.hub.await_object(&worker_cluster(worker), reason, has_reason), "Ready")["message"]).into()
    }

    /// A further namespace on the hub. Returns its name.
    pub fn add_namespace(&self, suffix: &str) -> String {
        let name = format!("{}-{suffix}", self.namespace);
        self.hub.create(&NAMESPACES.all(), json!({"metadata": {"name": name}}));
        name
    }

    /// On the hub only.
    pub fn add_priority_class(&self, name: &str, fields: Value) {
        self.hub.create(&PRIORITY_CLASSES.all(), merged(json!({"metadata": {"name": name}}), fields));
    }

    pub fn namespace_path(&self) -> String {
        NAMESPACES.at(&Key::new("", &self.namespace))
    }

    /// Makes the scenario's namespace on a worker as its operator would, with these labels.
    pub fn make_namespace(&self, worker: &Cluster, labels: Value) {
        worker.create(&NAMESPACES.all(), json!({"metadata": {"name": self.namespace, "labels": labels}}));
    }

    /// The scenario loses a worker on purpose.
    pub fn allow_overlap(&self) {
        self.allows_overlap.set(true);
    }

    /// A worker reports a status that the hub's CRD refuses.
    pub fn allow_invalid_status(&self) {
        self.allows_invalid_status.set(true);
    }

    /// What must hold at the end of every scenario.
    fn broken_promise(&self, logs: &str) -> Option<String> {
        let shown = [WORKER_CLUSTERS.all(), JOBS.all(), paths::EVENTS.within(&self.namespace)];
        let shown = shown.map(|path| self.hub.get(&path).to_string()).concat();
        let overlap = self.ledger.overlaps(self.start).pop().filter(|_| !self.allows_overlap.get());
        let invalid = logs.lines().find(|line| line.contains("write_") && line.contains("is invalid"));
        let invalid = invalid.filter(|_| !self.allows_invalid_status.get());
        (overlap.map(|runs| format!("two copies ran at once: {runs:?}")))
            .or(invalid.map(|line| format!("the hub refused a status: {line}")))
            .or((logs.contains(TOKEN_START) || shown.contains(TOKEN_START)).then(|| "a token leaked".into()))
    }

    fn clear(&self) {
        self.crash();
        self.remove_views();
        for (cluster, kind) in [(&self.hub, WORKER_CLUSTERS), (&self.east, READINESS_RULES)] {
            for object in cluster.list(&kind.all()) {
                cluster.patch(&kind.at(&key(&object)), json!({"metadata": {"finalizers": null}}));
            }
            cluster.delete(&kind.all());
        }
        self.hub.delete(&QUEUES.all());
        self.east.delete(&RUNTIME_CLASSES.all());
        self.hub.delete(&SECRETS.within(names::NAMESPACE));
        self.hub.delete(&Resource::v1("batch", "cronjobs").within(&self.namespace));
        for cluster in [&self.hub, &self.east, &self.west] {
            cluster.relay.sever();
            cluster.delete(&WEBHOOKS.all());
            cluster.delete(&NODES.all());
            let classes = cluster.list(&PRIORITY_CLASSES.all());
            let classes = classes.iter().map(key).filter(|class| !class.name.starts_with("system-"));
            classes.for_each(|class| cluster.delete(&PRIORITY_CLASSES.at(&class)));
            until("all Jobs and pods are gone", || {
                let left = [JOBS, PODS]
                    .map(|kind| cluster.list(&kind.all()).iter().map(|o| kind.at(&key(o))).collect::<Vec<_>>());
                let at_once = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
                left.iter().flatten().for_each(|path| cluster.delete_with(path, at_once.clone()));
                left.iter().all(Vec::is_empty).then_some(())
            });
        }
    }
}

impl Deref for Stage {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        self.fleet.as_ref().unwrap()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let logs: String = self.replicas.borrow().iter().map(|replica| replica.log()).collect();
        if std::thread::panicking() {
            let states = self.hub.kubectl(&[
                "get",
                "jobs,workerclusters",
                "-A",
                "-o=jsonpath={range .items[*]}{.metadata.name} {.status}{'\\n'}{end}",
            ]);
            return println!("{logs}\n{}", states.unwrap_or_default());
        }
        if let Some(broken) = self.broken_promise(&logs) {
            panic!("{broken}\n{logs}");
        }
        self.clear();
        IDLE.lock().unwrap().extend(self.fleet.take());
    }
}

/// Whether its API server stores a pod's own `resources`, which older ones drop.
pub fn keeps_pod_resources(cluster: &Cluster) -> bool {
    let spec = job_spec(pod(json!({"resources": {"requests": {"cpu": "1"}}})));
    let path = paths::with(&JOBS.within("default"), "dryRun", "All");
    let job = cluster.create(&path, json!({"metadata": {"name": "probe"}, "spec": spec}));
    job["spec"]["template"]["spec"]["resources"].is_object()
}

pub fn worker_cluster(name: &str) -> String {
    WORKER_CLUSTERS.at(&Key::new("", name))
}

/// What jobferry says when it refuses to start with these arguments.
pub fn complaint(arguments: &[&str]) -> String {
    let output = Command::new(JOBFERRY).args(arguments).env_clear().output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in {:?}", text.as_ref());
}
