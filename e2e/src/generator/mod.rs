//! Stand-ins for the API servers of a hub and its workers, for fleets that no one machine could run.
//!
//! They serve paged lists, watches and the hub's writes over TLS, and validate nothing. A worker gives each
//! runnable mirror a running pod at once.

mod http;
mod journal;
mod merge;
mod pods;
pub mod samples;
mod server;
mod store;

use std::sync::Arc;

use anyhow::Result;
use jobferry::api::names;
use sandbox::{Lab, kubeconfig_for, objects::kubeconfig_secret};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

use self::samples::{ACCOUNT, NODES_PER_WORKER, OTHER_PODS_PER_NODE, TEAMS};
pub use self::{http::Faults, journal::Journal, server::Server};

/// The Jobs whose names start so end as soon as they run, and are then deleted.
pub const BRIEF: &str = "brief";

pub struct Generator {
    pub hub: Arc<Server>,
    pub workers: Vec<Arc<Server>>,
    pub journal: Journal,
}

impl Generator {
    pub fn start(lab: &Lab, workers: usize) -> Result<Self> {
        let tls = TlsAcceptor::from(lab.tls()?);
        let journal = Journal::default();
        let hub = Server::start(None, &tls, &journal)?;
        let workers =
            (0..workers).map(|number| Server::start(Some(number), &tls, &journal)).collect::<Result<Vec<_>>>()?;
        for server in workers.iter().chain([&hub]) {
            server.add("namespaces", "", json!({"metadata": {"name": "kube-system"}}));
            for team in (0..TEAMS).map(samples::team) {
                server.add(
                    "namespaces",
                    "",
                    json!({"metadata": {"name": team, "labels": {names::ACCEPT_JOBS: "true"}}}),
                );
                server.add("serviceaccounts", &team, json!({"metadata": {"name": ACCOUNT}}));
            }
        }
        for (number, worker) in workers.iter().enumerate() {
            worker.fill("nodes", NODES_PER_WORKER, move |node, out| samples::node(number, node, out));
            let pods = NODES_PER_WORKER * OTHER_PODS_PER_NODE;
            worker.fill("pods", pods, move |pod, out| samples::other_pod(number, pod, out));
            let name = samples::worker(number);
            hub.add("secrets", names::NAMESPACE, kubeconfig_secret(&name, &worker.kubeconfig(lab)));
            let metadata = json!({"name": name, "labels": {"name": name, "region": samples::region(number)}});
            hub.add(
                "workerclusters",
                "",
                json!({"metadata": metadata, "spec": {"kubeconfigSecretRef": {"name": name}}}),
            );
        }
        Ok(Self { hub, workers, journal })
    }
}

impl Server {
    pub fn kubeconfig(&self, lab: &Lab) -> String {
        kubeconfig_for(lab, "generator", self.port, json!({"token": "not-checked"})).to_string()
    }
}
