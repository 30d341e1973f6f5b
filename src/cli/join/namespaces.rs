//! Opens a worker's namespaces to Jobs, and closes them again.
//!
//! The label is set by server-side apply, so the API server knows who else wants it. It goes with the last of them.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Hub,
    objects::{Account, text},
    side::Side,
};
use crate::{
    api::names,
    cli::output::{say, warn},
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

/// The open namespaces, each with its Pod Security labels, so that a printed manifest never takes those away.
/// A later join opens nothing unasked.
pub async fn plan(named: &[String], hub: &Hub, worker: &Side, account: &Account) -> Result<Vec<Value>> {
    let mut all: BTreeSet<_> = named.iter().cloned().chain(opened(worker, account).await?).collect();
    if named.is_empty() && hub.own.is_none() {
        let default = worker.find(&path("default")).await?.unwrap_or_default();
        let is_closed = default["metadata"]["labels"][names::ACCEPT_JOBS].as_str().is_some_and(|value| value != "true");
        let outcome = if is_closed { "stays closed, as its label says" } else { "is opened to Jobs" };
        warn(format!("No --namespace was given, so the namespace default {outcome}."));
        all.extend((!is_closed).then(|| "default".into()));
    }
    let (mut objects, decode) = (Vec::new(), |object: Value| Namespace::decode(&object.to_string(), ""));
    for name in &all {
        let mut labels = match worker.find(&path(name)).await? {
            Some(found) => decode(found)?.security,
            // A new one enforces what it would if the hub had made it.
            None => decode(hub.side.find(&path(name)).await?.unwrap_or(labelled(name, json!({}))))?.labels_for_twin(),
        };
        labels.insert(names::ACCEPT_JOBS.into(), "true".into());
        objects.push(labelled(name, json!(labels)));
    }
    Ok(objects)
}

pub async fn open(objects: &[Value], worker: &Side, account: &Account) -> Result<()> {
    for object in objects {
        let name = text(&object["metadata"]["name"]);
        if worker.find(&path(name)).await?.is_none() {
            // Pod Security has a manager of its own, so that it outlasts the opening.
            let mut security = object["metadata"]["labels"].clone();
            security.as_object_mut().map(|labels| labels.remove(names::ACCEPT_JOBS));
            worker.apply(&labelled(name, security), "jobferry-pod-security").await?;
        }
        worker.apply(&labelled(name, json!({names::ACCEPT_JOBS: "true"})), &account.name).await?;
        say(format!("The namespace {name} is open to Jobs."));
    }
    Ok(())
}

pub async fn close(worker: &Side, account: &Account) -> Result<()> {
    for name in opened(worker, account).await? {
        // Even an empty map of labels would keep us among its managers.
        let nothing = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        worker.apply(&nothing, &account.name).await?;
        say(format!("Took back the opening of the namespace {name}."));
    }
    Ok(())
}

async fn opened(worker: &Side, account: &Account) -> Result<Vec<String>> {
    let all = worker.list(&with(&NAMESPACES.all(), "labelSelector", format!("{}=true", names::ACCEPT_JOBS))).await?;
    let is_ours = |namespace: &&Value| {
        let managers = namespace["metadata"]["managedFields"].as_array().into_iter().flatten();
        managers.map(|each| &each["manager"]).any(|manager| *manager == account.name)
    };
    Ok(all.iter().filter(is_ours).map(|namespace| text(&namespace["metadata"]["name"]).into()).collect())
}

pub fn path(name: &str) -> String {
    NAMESPACES.at(&Key::new("", name))
}

fn labelled(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}
