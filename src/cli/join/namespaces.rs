//! Opens a worker's namespaces to Jobs, and closes them again.
//!
//! The label is set by server-side apply, so the API server knows who else wants it. It goes with the last of them.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Hub,
    objects::{Account, text},
    side::Side,
};
use crate::{
    api::names,
    cli::output::say,
    client::paths::{NAMESPACES, with},
    observe::Key,
    placement::{Namespace, is_reserved},
};

pub fn parse(name: &str) -> Result<String, &'static str> {
    match name {
        _ if !names::is_dns_label(name) => Err("use at most 63 lower-case letters, digits and '-'"),
        _ if is_reserved(name) => Err("it is reserved for the system and never takes Jobs"),
        _ => Ok(name.into()),
    }
}

/// The objects that open the `named` namespaces. A later join opens nothing unasked.
pub async fn plan(named: &[String], hub: &Hub, worker: &Side) -> Result<Vec<Value>> {
    if named.is_empty() && hub.own.is_none() {
        let default = worker.find(&path("default")).await?.unwrap_or_default();
        let is_closed = default["metadata"]["labels"][names::ACCEPT_JOBS].as_str().is_some_and(|value| value != "true");
        let outcome = if is_closed { "stays closed, as its label says" } else { "is opened to Jobs" };
        eprintln!("No --namespace was given, so the namespace default {outcome}.");
        return Ok(Vec::from_iter((!is_closed).then(|| labelled("default", json!({names::ACCEPT_JOBS: "true"})))));
    }
    let mut objects = Vec::new();
    for name in named {
        let mut labels = json!({});
        // A new one enforces what it would if the hub had made it.
        if worker.find(&path(name)).await?.is_none() {
            let on_hub = hub.side.find(&path(name)).await?.unwrap_or(labelled(name, json!({})));
            labels = json!(Namespace::decode(&on_hub.to_string(), "")?.labels_for_twin());
        }
        labels[names::ACCEPT_JOBS] = "true".into();
        objects.push(labelled(name, labels));
    }
    Ok(objects)
}

pub async fn open(objects: &[Value], worker: &Side, account: &Account) -> Result<()> {
    for object in objects {
        let name = text(&object["metadata"]["name"]);
        // Pod Security has a manager of its own, so that it outlasts the opening.
        let mut security = object["metadata"]["labels"].clone();
        if security.as_object_mut().is_some_and(|all| all.remove(names::ACCEPT_JOBS).is_some() && !all.is_empty()) {
            worker.apply(&labelled(name, security), "jobferry-pod-security").await?;
        }
        worker.apply(&labelled(name, json!({names::ACCEPT_JOBS: "true"})), &account.name).await?;
        say(format!("Opened the namespace {name} to Jobs."));
    }
    Ok(())
}

pub async fn close(worker: &Side, account: &Account) -> Result<()> {
    for namespace in worker.list(&with(&NAMESPACES.all(), "labelSelector", names::ACCEPT_JOBS)).await? {
        let (name, managers) = (text(&namespace["metadata"]["name"]), &namespace["metadata"]["managedFields"]);
        if managers.as_array().into_iter().flatten().any(|each| each["manager"] == account.name) {
            worker.apply(&labelled(name, json!({})), &account.name).await?;
            say(format!("Took back the opening of the namespace {name}."));
        }
    }
    Ok(())
}

pub fn path(name: &str) -> String {
    NAMESPACES.at(&Key::new("", name))
}

fn labelled(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}
