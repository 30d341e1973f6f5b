//! `jobferry cordon`, `uncordon` and `drain`.

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    cluster::ClusterArgs,
    clusters::Workers,
    listing::{Kind, full_name, patient},
    output::{say, warn},
    target::worker_name,
};
use crate::{
    client::{
        self, Api, Watch,
        paths::{WORKER_CLUSTERS, with},
    },
    observe::{Change, Key},
    summary::WorkerSummary,
};

#[derive(clap::Args)]
pub struct Args {
    /// The workers
    #[arg(value_name = "WORKER", value_parser = worker_name, required_unless_present = "selector")]
    names: Vec<String>,
    /// The workers with these labels, such as region=eu
    // An unset shell variable must not select the whole fleet.
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "names", value_parser = not_blank)]
    selector: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct DrainArgs {
    #[command(flatten)]
    workers: Args,
    /// Start the drain, and do not wait for it
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
    /// How long to wait, such as 10m; the drain itself goes on [default: without end]
    #[arg(long, value_name = "TIME")]
    timeout: Option<SignedDuration>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn cordon(args: Args) -> Result<()> {
    args.set(json!({"cordon": true}), "cordoned").await.map(drop)
}

#[tokio::main(flavor = "current_thread")]
pub async fn uncordon(args: Args) -> Result<()> {
    for worker in args.set(json!({"cordon": false, "drain": false}), "uncordoned").await?.1 {
        let bars = [(worker.spec.out_of_service, "its outOfService is set"), (worker.is_leaving, "it is leaving")];
        for (_, bar) in bars.iter().filter(|(holds, _)| *holds) {
            warn(format!("warning: {} still takes no Jobs, since {bar}", worker.key.name));
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
pub async fn drain(args: DrainArgs) -> Result<()> {
    // All are closed first, so that no Job moves to a worker that is next.
    if args.workers.names.len() != 1 {
        args.workers.set(json!({"cordon": true}), "cordoned").await?;
    }
    let (api, workers) = args.workers.set(json!({"cordon": true, "drain": true}), "draining").await?;
    if args.no_wait {
        return Ok(());
    }
    let drained = futures::future::try_join_all(workers.iter().map(|worker| follow(&api, &worker.key.name)));
    // As in kubectl, zero means without end.
    let timeout = args.timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(SignedDuration::MAX);
    let late = "the drain has not ended in time. It goes on until `jobferry uncordon`";
    tokio::time::timeout(timeout.unsigned_abs(), drained).await.ok().context(late)?.map(drop)
}

impl Args {
    /// Sets these fields in each worker's spec, and returns the workers as they were.
    async fn set(&self, fields: Value, outcome: &str) -> Result<(Api, Vec<WorkerSummary>)> {
        let api = self.cluster.connect()?.0;
        let workers = self.find(&api).await?;
        for worker in &workers {
            let (name, before) = (full_name::<Workers>(&worker.key), json!(worker.spec));
            if fields.as_object().into_iter().flatten().all(|(field, value)| before[field] == *value) {
                say(format!("{name} already {outcome}"));
                continue;
            }
            let patched = api.patch(&WORKER_CLUSTERS.at(&worker.key), &json!({"spec": fields})).await;
            patched.with_context(|| format!("cannot change {}", worker.key.name))?;
            say(format!("{name} {outcome}"));
        }
        Ok((api, workers))
    }

    /// All are looked up before any is changed, so that a mistyped name changes nothing.
    async fn find(&self, api: &Api) -> Result<Vec<WorkerSummary>> {
        let mut workers = Vec::new();
        for name in &self.names {
            workers.push(WorkerSummary::decode(&api.get(&WORKER_CLUSTERS.at(&Key::new("", name))).await?)?);
        }
        if let Some(selector) = &self.selector {
            let path = with(&WORKER_CLUSTERS.all(), "labelSelector", selector);
            workers = client::list(api, &path, &|json| Workers::decode(None, json)).await?.0;
            ensure!(!workers.is_empty(), "no worker has the labels {selector}");
        }
        Ok(workers)
    }
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it would select every worker") } else { Ok(text.into()) }
}

/// Tells what is new about a drain, until it has ended.
async fn follow(api: &Api, name: &str) -> Result<()> {
    let path = WORKER_CLUSTERS.only(&Key::new("", name));
    let watch = Watch::new(api, path, |json| Workers::decode(None, json));
    let (mut changes, mut told) = (patient(watch.into_stream()), Vec::new());
    while let Some(change) = changes.try_next().await? {
        let worker = match change {
            Change::Listed(mut workers, _) => workers.pop(),
            Change::Applied(worker) | Change::Replied(worker) => Some(worker),
            Change::Deleted(..) => None,
        };
        let Some(worker) = worker.filter(|worker| !worker.is_drained()) else { break };
        ensure!(worker.spec.drain, "somebody has ended the drain of {name}");
        let lines = progress(&worker);
        lines.iter().filter(|line| !told.contains(*line)).for_each(|line| say(format!("{name}: {line}")));
        told = lines;
    }
    say(format!("{} drained", full_name::<Workers>(&Key::new("", name))));
    Ok(())
}

fn progress(worker: &WorkerSummary) -> Vec<String> {
    let left = match worker.status.jobs.filter(|_| worker.is_current) {
        None => return vec!["waiting for the hub to start the drain".into()],
        Some(1) => "1 Job left".into(),
        Some(jobs) => format!("{jobs} Jobs left"),
    };
    [left].into_iter().chain(worker.awaited().iter().map(|job| format!("waiting for {job}"))).collect()
}
