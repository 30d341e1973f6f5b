//! Installs the readiness agent on a worker, and removes it.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    Hub, objects,
    side::{Side, is_made_by_join},
};
use crate::{
    api::names,
    cli::output::{say, warn},
    client::paths::{DEPLOYMENTS, LEASES, READINESS_RULES},
    observe::Key,
};

const MANIFESTS: [&str; 2] = [
    include_str!("../../../manifests/kustomize/agent/crds.yaml"),
    include_str!("../../../manifests/kustomize/agent/agent.yaml"),
];
const AGENT: &str = "jobferry-agent";
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// The agent's objects; none if the worker has an agent from elsewhere.
pub async fn plan(image: Option<&str>, hub: &Hub, worker: &Side) -> Result<Vec<Value>> {
    if worker.find(&deployment(AGENT)).await?.is_some_and(|found| !is_made_by_join(&found)) {
        warn("The worker has an agent that is not from a join. It stays as it is.");
        return Ok(Vec::new());
    }
    let on_hub = hub.side.find(&deployment("jobferry-hub")).await?.unwrap_or_default();
    let image = image.or(on_hub.pointer(CONTAINER).and_then(|container| container["image"].as_str()));
    let image = image.context("the hub has no Deployment to take the agent's image from; pass --image")?;
    let mut objects = all()?;
    objects.iter_mut().filter_map(|object| object.pointer_mut(CONTAINER)).for_each(|each| each["image"] = image.into());
    Ok(objects)
}

pub async fn install(objects: &[Value], worker: &Side) -> Result<()> {
    for object in objects {
        if !worker.provide(object, AGENT).await? {
            say(format!("Left {} as it is: it is not from a join.", objects::path(object)));
        }
    }
    if !objects.is_empty() {
        say(format!(
            "Installed the agent. To follow it: kubectl -n {} rollout status deploy/{AGENT}",
            names::NAMESPACE
        ));
    }
    Ok(())
}

/// Without the agent, a rule's new nodes would keep their taints for good.
pub async fn remove(worker: &Side) -> Result<()> {
    if !worker.find(&deployment(AGENT)).await?.is_some_and(|found| is_made_by_join(&found)) {
        return Ok(());
    }
    if !worker.list(&READINESS_RULES.all()).await?.is_empty() {
        say("The agent stays, since the worker has NodeReadinessRules. To remove it, delete those and leave again.");
        return Ok(());
    }
    // The Deployment goes last, so that a second try finds it.
    for object in all()?.iter().filter(|object| object["kind"] != "Namespace") {
        worker.withdraw(&objects::path(object)).await?;
    }
    worker.delete(&LEASES.at(&Key::new(names::NAMESPACE, AGENT))).await?;
    say("Removed the agent.");
    Ok(())
}

fn all() -> Result<Vec<Value>> {
    objects::parse(&MANIFESTS.join("\n---\n"))
}

fn deployment(name: &str) -> String {
    DEPLOYMENTS.at(&Key::new(names::NAMESPACE, name))
}
