//! The last step of an uninstall. Without its server, an object with our finalizer could never be deleted.

use std::time::Duration;

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use serde::Deserialize;
use serde_json::json;

use super::{cluster::ClusterArgs, output::say};
use crate::{
    api::names,
    client::{
        Api, Error,
        paths::{READINESS_RULES, Resource, WORKER_CLUSTERS},
    },
    observe::{Meta, finalizers_due},
};

/// For conflicts, and for the rights of a hook that has only just been given them.
const RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(500)).with_max_times(6);

#[derive(clap::Args)]
pub struct Args {
    /// The server that has been uninstalled
    server: Server,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, clap::ValueEnum)]
enum Server {
    /// From WorkerClusters. Jobs on their workers keep running
    Hub,
    /// From NodeReadinessRules. The taints that they hold stay
    Agent,
}

#[derive(Deserialize)]
struct List {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Meta,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Args { server, cluster }: Args) -> anyhow::Result<()> {
    let (api, _) = cluster.connect()?;
    let (resource, finalizer) = match server {
        Server::Hub => (WORKER_CLUSTERS, names::FINALIZER),
        Server::Agent => (READINESS_RULES, names::CLEANUP_TAINTS),
    };
    let removal = (|| remove(&api, resource, finalizer)).retry(RETRIES);
    removal.await.with_context(|| format!("cannot remove the finalizers of {}", resource.plural))?;
    say(format!("No {} have the finalizer {finalizer} now.", resource.plural));
    Ok(())
}

async fn remove(api: &Api, resource: Resource, finalizer: &str) -> Result<(), Error> {
    let List { items } = match api.get(&resource.all()).await {
        // The CRD is gone, and so are its objects.
        Err(error) if error.code() == Some(404) => return Ok(()),
        list => serde_json::from_str(&list?)?,
    };
    for Item { metadata } in items {
        let Some(others) = finalizers_due(&metadata.finalizers, finalizer, true, || true) else { continue };
        let id = metadata.id();
        api.patch(&resource.at(&id.key), &id.fence(json!({"metadata": {"finalizers": others}}))).await?;
        say(format!("Removed the finalizer from {}/{}.", resource.plural, id.key.name));
    }
    Ok(())
}
