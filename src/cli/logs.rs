//! `jobferry logs`.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use futures::TryStreamExt;
use http_body_util::BodyExt;

use super::{
    cluster::ClusterArgs,
    output::warn,
    target::{JobName, NamespaceArg, job_name},
};
use crate::{
    api::views::{self, CHOICE_HEADER, GROUP, LogOptions, NOT_STARTED},
    client::{Api, Error},
};

/// Longer than the hub waits for a worker, so that its answer arrives.
const DEADLINE: Duration = Duration::from_secs(90);
const WAITS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

#[derive(clap::Args)]
pub struct Args {
    /// NAME, job/NAME, or KIND/NAME such as jobset/train
    #[arg(value_parser = job_name)]
    job: JobName,
    /// Wait until the container has started, and go on until it ends
    #[arg(short, long)]
    follow: bool,
    /// The container [default: as kubectl chooses it]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Only so many of the last lines; -1 is all
    #[arg(long, value_name = "LINES", default_value_t = -1, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-1..))]
    tail: i32,
    /// The run before: of the container if it has restarted, or else the pod that failed before
    #[arg(short, long)]
    previous: bool,
    /// The pod with this completion index, in an Indexed Job
    #[arg(long, value_name = "N")]
    index: Option<u32>,
    /// The pod whose name has this part, such as worker-2
    #[arg(long, value_name = "TEXT")]
    pod: Option<String>,
    #[command(flatten)]
    namespace: NamespaceArg,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Args { job, follow, container, tail, previous, index, pod, namespace, cluster }: Args) -> Result<()> {
    let (api, config) = cluster.connect()?;
    let options = LogOptions { follow, container, tail_lines: tail.try_into().ok(), previous, index, pod };
    let path = views::log(&job.resolve(&api, &namespace.or_default(&config)).await?, &options);
    let (patient, mut told) = (api.within(DEADLINE), String::new());
    let opening = (|| patient.open(&path)).retry(WAITS).when(|error| follow && is_too_early(error));
    let response = match opening.notify(|error, _| tell_once(error, &mut told)).await {
        Ok(response) => response,
        Err(error) => return Err(explain(&api, error).await),
    };
    response.headers().get(CHOICE_HEADER).and_then(|choice| choice.to_str().ok()).into_iter().for_each(warn);
    copy(response.into_body()).await
}

fn is_too_early(error: &Error) -> bool {
    matches!(error, Error::Status { reason, .. } if reason == NOT_STARTED)
}

fn tell_once(error: &Error, told: &mut String) {
    let message = words(error);
    if *told != message {
        warn(format!("Waiting, since {message}."));
        *told = message;
    }
}

fn words(error: &Error) -> String {
    if let Error::Status { message, .. } = error { message.clone() } else { error.to_string() }
}

/// A hub without the API refuses its paths like any others, so only discovery can tell.
async fn explain(api: &Api, error: Error) -> anyhow::Error {
    let is_in_doubt = matches!(error.code(), Some(403 | 404 | 503));
    let discovery = if is_in_doubt { api.get(&views::root()).await.err() } else { None };
    match discovery.and_then(|error| error.code()) {
        Some(404) => anyhow!("the hub does not serve {GROUP}; its operator can turn on the chart's hub.views.enabled"),
        Some(503) => anyhow!("no replica of jobferry answers for {GROUP}: {}", words(&error)),
        _ if is_too_early(&error) => anyhow!("{} (-f waits for it, and `jobferry why` says more)", words(&error)),
        _ => anyhow!(words(&error)),
    }
}

/// A blocked write stops the reading, which holds back the hub and the worker in turn.
async fn copy(log: kube::client::Body) -> Result<()> {
    let (mut chunks, mut output) = (log.into_data_stream(), io::stdout().lock());
    let broken = "the log broke off, since the connection to the hub or the worker ended";
    while let Some(chunk) = chunks.try_next().await.ok().context(broken)? {
        output.write_all(&chunk)?;
        output.flush()?;
    }
    Ok(())
}
