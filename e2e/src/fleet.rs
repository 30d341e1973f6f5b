//! A hub and its workers, set up as an operator would: with our CRDs and the RBAC in `manifests/`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
};

use anyhow::Result;
use jobferry::{
    api::names,
    client::paths::{NAMESPACES, SECRETS, WORKER_CLUSTERS},
    observe::Key,
};
use serde_json::{Value, json};

use crate::{
    Cluster, Lab, Ledger, Replica,
    lab::output,
    objects::{holds, kubeconfig_secret},
};

pub const CLUSTERS: [&str; 3] = ["hub", "east", "west"];

pub struct Fleet {
    pub hub: Cluster,
    pub east: Cluster,
    pub west: Cluster,
    pub ledger: Ledger,
    binary: PathBuf,
}

impl Fleet {
    /// `flags` gives a cluster's extra API server flags, by its name.
    pub fn start(binary: &Path, flags: fn(&str) -> &'static [&'static str]) -> Result<Self> {
        let (lab, ledger) = (Arc::new(Lab::start()?), Ledger::default());
        let [hub, east, west] = thread::scope(|scope| {
            let (lab, ledger) = (&lab, &ledger);
            let start = |name| scope.spawn(move || Cluster::start(lab, name, flags(name), ledger));
            CLUSTERS.map(start).map(|thread| thread.join().expect("a cluster"))
        });
        let fleet = Self { hub: hub?, east: east?, west: west?, ledger, binary: binary.into() };
        fleet.hub.install("hub")?;
        fleet.install_crds(&fleet.hub)?;
        for worker in fleet.workers() {
            ["worker", "agent", "reporter"].iter().try_for_each(|manifest| worker.install(manifest).map(drop))?;
            fleet.install_crds(worker)?;
            worker.patch(
                &NAMESPACES.at(&Key::new("", "default")),
                json!({"metadata": {"labels": {names::ACCEPT_JOBS: "true"}}}),
            );
        }
        Ok(fleet)
    }

    pub fn workers(&self) -> [&Cluster; 2] {
        [&self.east, &self.west]
    }

    pub fn jobferry(&self) -> Command {
        self.hub.lab.command(&self.binary)
    }

    pub fn install_crds(&self, cluster: &Cluster) -> Result<()> {
        cluster.install_crds(&output(self.jobferry().arg("crds"))?)
    }

    /// Starts one of jobferry's servers for a cluster, under the account `jobferry-ROLE`.
    pub fn start_server(&self, cluster: &Cluster, role: &str, command: &mut Command) -> Result<Replica> {
        let kubeconfig = cluster.kubeconfig(json!({"token": cluster.token(&format!("jobferry-{role}"))}));
        Replica::start(&cluster.lab, command, &kubeconfig.to_string())
    }

    pub fn start_agent(&self, worker: &Cluster) -> Result<Replica> {
        self.start_server(worker, "agent", self.jobferry().arg("agent"))
    }

    /// A kubeconfig for the worker's `jobferry-worker` account.
    pub fn kubeconfig_of(&self, worker: &Cluster) -> Value {
        worker.kubeconfig(json!({"token": worker.token("jobferry-worker")}))
    }

    /// Creates a worker's Secret and its `WorkerCluster`.
    pub fn register(&self, worker: &Cluster, spec: Value) {
        self.set_kubeconfig(&worker.name, self.kubeconfig_of(worker));
        self.add_worker_cluster(&worker.name, spec);
    }

    pub fn add_worker_cluster(&self, name: &str, spec: Value) {
        self.hub.add_worker_cluster(name, spec);
    }

    /// Creates or replaces a Secret.
    pub fn set_kubeconfig(&self, name: &str, kubeconfig: impl ToString) {
        let secret = kubeconfig_secret(name, &kubeconfig.to_string());
        let path = SECRETS.at(&Key::new(names::NAMESPACE, name));
        match self.hub.get(&path) {
            Value::Null => self.hub.create(&SECRETS.within(names::NAMESPACE), secret),
            _ => self.hub.patch(&path, secret),
        };
    }

    #[track_caller]
    pub fn await_ready(&self, worker: &str) {
        self.hub.await_object(&WORKER_CLUSTERS.at(&Key::new("", worker)), "is Ready", |object| holds(object, "Ready"));
    }
}
