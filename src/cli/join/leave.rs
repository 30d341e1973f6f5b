//! Waits for a worker's Jobs, and then removes what its join made.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    Hub, Target, agent, copies, credential, namespaces,
    objects::{self, Account, in_our_namespace, text},
    side::{Side, is_made_by_join, poll},
};
use crate::{
    api::{WorkerStatus, names},
    cli::output::say,
    client::paths::{CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, DEPLOYMENTS, ROLE_BINDINGS, SECRETS, SERVICE_ACCOUNTS, with},
    observe::{Key, Meta},
};

#[derive(clap::Args)]
pub struct LeaveArgs {
    #[command(flatten)]
    target: Target,
    /// Move its Jobs to other workers, instead of waiting until they end
    #[arg(long)]
    drain: bool,
    /// Declare that the cluster is gone and runs nothing: its Jobs restart elsewhere, and only the hub is cleaned up
    #[arg(long, conflicts_with_all = ["context", "drain"])]
    out_of_service: bool,
    /// How long to wait for its Jobs [default: without end]
    #[arg(long, value_name = "TIME")]
    timeout: Option<SignedDuration>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn leave(args: LeaveArgs) -> Result<()> {
    let hub = Hub::open(&args.target).await?;
    let hint = || format!("nothing was changed (if {} is gone for good, pass --out-of-service)", hub.name);
    let worker = match args.out_of_service {
        true => None,
        false => Some(hub.open_worker(&args.target).await.with_context(hint)?),
    };
    match hub.own {
        Some(_) => deregister(&hub, &args).await?,
        None => say(format!("The hub has no worker {}. Anything that is left of its join is removed.", hub.name)),
    }
    if let Some(worker) = worker {
        let account = Account::new(&hub.side.uid, None);
        copies::end(&worker, &account, &hub.side.uid).await?;
        clean(&worker, &account).await?;
    }
    let selector = format!("{}={},{}={}", names::MADE_BY, objects::JOIN, names::CLUSTER, hub.name);
    for secret in hub.side.list(&with(&in_our_namespace(SECRETS), "labelSelector", selector)).await? {
        let name = text(&secret["metadata"]["name"]);
        if hub.others.iter().all(|other| other.spec.kubeconfig_secret_ref.name != name) {
            hub.side.delete(&SECRETS.at(&Key::new(names::NAMESPACE, name))).await?;
        }
    }
    say(format!("{} has left.", hub.name));
    Ok(())
}

/// The hub's finalizer keeps the `WorkerCluster` until its Jobs have gone.
async fn deregister(hub: &Hub, args: &LeaveArgs) -> Result<()> {
    for (field, _) in [("drain", args.drain), ("outOfService", args.out_of_service)].iter().filter(|each| each.1) {
        hub.side.patch(&hub.path(), &json!({"spec": {*field: true}})).await?;
    }
    hub.side.delete(&hub.path()).await?;
    say(format!("{} takes no new Jobs. If you stop this command, run it again to finish.", hub.name));
    let mut shown = None;
    let gone = poll(async || {
        let Some(registration) = hub.registration().await? else { return Ok(Some(())) };
        let now = progress(&registration.status);
        now.iter().filter(|_| now != shown).for_each(say);
        shown = now;
        Ok(None)
    });
    let timeout = args.timeout.unwrap_or(SignedDuration::MAX).unsigned_abs();
    let late = "it still has Jobs, or `jobferry hub` is not running; --drain moves Jobs away";
    tokio::time::timeout(timeout, gone).await.ok().context(late)?
}

fn progress(status: &WorkerStatus) -> Option<String> {
    let first = status.waiting_for.as_ref()?.first()?;
    Some(format!("Jobs left: {}. Waiting for {}: {}.", status.jobs.unwrap_or(0), first.job, first.reason))
}

async fn clean(worker: &Side, account: &Account) -> Result<()> {
    credential::revoke_others(worker, account, None).await?;
    let bound = format!("metadata.name={}", names::namespace_role(&account.name));
    for binding in worker.list(&with(&ROLE_BINDINGS.all(), "fieldSelector", bound)).await? {
        worker.delete(&ROLE_BINDINGS.at(&Meta::of(&binding.to_string())?.id().key)).await?;
    }
    for object in account.objects()?.iter().rev().filter(|object| object["kind"] != "Namespace") {
        worker.withdraw(&objects::path(object)).await?;
    }
    say(format!("Removed the hub's rights from {}. Namespaces that Jobs ran in stay.", worker.context));
    namespaces::close(worker, account).await?;
    let bindings = worker.list(&CLUSTER_ROLE_BINDINGS.all()).await?;
    if bindings.iter().any(|each| is_made_by_join(each) && objects::is_account(text(&each["metadata"]["name"]))) {
        say("Another hub has joined this cluster, so what both use stays.");
        return Ok(());
    }
    agent::remove(worker).await?;
    if is_unused(worker).await? {
        worker.withdraw(&namespaces::path(names::NAMESPACE)).await?;
    }
    Ok(())
}

/// Whether our namespace holds only what Kubernetes puts into each. Any other install has one of these kinds.
async fn is_unused(worker: &Side) -> Result<bool> {
    let is_standard = |object: &Value| ["default", "kube-root-ca.crt"].contains(&text(&object["metadata"]["name"]));
    for kind in [SERVICE_ACCOUNTS, SECRETS, CONFIG_MAPS, DEPLOYMENTS] {
        if !worker.list(&in_our_namespace(kind)).await?.iter().all(is_standard) {
            return Ok(false);
        }
    }
    Ok(true)
}
