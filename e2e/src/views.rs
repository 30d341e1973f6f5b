//! Serves the aggregated API from a replica that runs outside its cluster.

use anyhow::Result;
use jobferry::{
    api::{names, views},
    client::paths::SERVICES,
    observe::Key,
};
use serde_json::json;

use crate::{Fleet, RUNTIME, Replica, free_port, helm, objects::holds, until};

pub const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.views.jobferry.io";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/jobferry-views";

impl Fleet {
    /// Starts a replica of the hub, and waits until the API server passes the aggregated API to it and no other.
    pub fn start_hub_with_views(&self) -> Result<Replica> {
        self.allow_views()?;
        let port = free_port();
        let flag = format!("--views-listen=127.0.0.1:{port}");
        let replica = self.start_server(&self.hub, "hub", self.jobferry().args(["hub", &flag]))?;
        self.await_views(port);
        Ok(replica)
    }

    /// Applies the chart's rights, and a Service that leads to loopback.
    pub fn allow_views(&self) -> Result<()> {
        if self.hub.get(ROLE).is_null() {
            self.hub.apply(&helm::template(&["--show-only", "templates/views-rbac.yaml"])?)?;
            let spec = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
            let service =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "jobferry-views"}, "spec": spec});
            RUNTIME.block_on(self.hub.api.apply(
                &SERVICES.at(&Key::new(names::NAMESPACE, "jobferry-views")),
                "sandbox",
                &service,
            ))?;
        }
        Ok(())
    }

    pub fn await_views(&self, port: u16) {
        self.hub.await_object(API_SERVICE, "leads to the replica", |service| {
            service["spec"]["service"]["port"] == port && holds(service, "Available")
        });
        until("the aggregated API answers", || RUNTIME.block_on(self.hub.api.get(&views::WORKERS.all())).ok());
    }

    /// For after its replicas have ended.
    pub fn remove_views(&self) {
        self.hub.delete(API_SERVICE);
    }
}
