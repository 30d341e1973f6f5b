//! Waits for a worker's Jobs, and then removes what its join made.

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use serde_json::json;

use super::{
    Hub, Target, agent, credential, namespaces,
    objects::{self, Account, in_our_namespace, text},
    rights,
    side::{Side, is_made_by_join, poll},
};
use crate::{
    api::{WorkerStatus, names},
    cli::output::say,
    client::paths::{CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, DEPLOYMENTS, SECRETS, SERVICE_ACCOUNTS, with, workload},
    kinds::Kinds,
    observe::Key,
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
    let hint = || {
        format!(
            "nothing was changed (name the worker with --context; if {} is gone for good, pass --out-of-service)",
            hub.name
        )
    };
    let worker = match args.out_of_service {
        true => None,
        false => Some(hub.open_worker(&args.target).await.with_context(hint)?),
    };
    match hub.own {
        Some(_) => deregister(&hub, &args).await?,
        None => say(format!("The hub has no worker {}. Anything that is left of its join is removed.", hub.name)),
    }
    if let Some(worker) = worker {
        let account = Account::new(&hub.side.uid, None, hub.side.kinds().await?);
        check_mirrors(&worker, &hub.side.uid, &account.kinds).await?;
        rights::end_copying(&worker, &account, &hub.side.uid).await?;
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

/// Without its finalizer, as after an uninstall, the `WorkerCluster` has not waited for them.
async fn check_mirrors(worker: &Side, hub: &str, others: &Kinds) -> Result<()> {
    let selector = format!("{}={hub}", names::OWNER);
    let (mut left, mut kinds) = (0, "jobs,configmaps,services,serviceaccounts".to_owned());
    for kind in others.iter().map(Some).chain([None]) {
        let mirrors = worker.list(&with(&workload(kind).all(), "labelSelector", &selector)).await?;
        left += mirrors.iter().filter(|mirror| mirror["metadata"]["deletionTimestamp"].is_null()).count();
        kinds.extend(kind.filter(|_| !mirrors.is_empty()).map(|kind| format!(",{}", kind.definition())));
    }
    let command = format!("kubectl --context {} delete {kinds} -A -l {selector}", worker.context);
    ensure!(
        left == 0,
        "no hub looks after {left} of its Jobs there. Once they may go, run this and leave again: {command}"
    );
    Ok(())
}

async fn clean(worker: &Side, account: &Account) -> Result<()> {
    credential::revoke_others(worker, account, None).await?;
    rights::unbind_namespaces(worker, account).await?;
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
    match occupant(worker).await? {
        Some(object) => say(format!("The namespace {} stays, since it holds {object}.", names::NAMESPACE)),
        None => worker.withdraw(&namespaces::path(names::NAMESPACE)).await?,
    }
    Ok(())
}

/// Something in our namespace that Kubernetes does not put into each. Any other install has one of these kinds.
async fn occupant(worker: &Side) -> Result<Option<String>> {
    for kind in [SERVICE_ACCOUNTS, SECRETS, CONFIG_MAPS, DEPLOYMENTS] {
        let objects = worker.list(&in_our_namespace(kind)).await?;
        let mut names = objects.iter().map(|object| text(&object["metadata"]["name"]));
        if let Some(name) = names.find(|name| !["default", "kube-root-ca.crt"].contains(name)) {
            return Ok(Some(format!("{}/{name}", kind.plural)));
        }
    }
    Ok(None)
}
