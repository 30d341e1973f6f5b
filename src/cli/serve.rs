//! What every server does first: logging, its cluster, its HTTP endpoints and signals.

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Context;
use futures::TryFutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::cluster::server_config;
use crate::{client::Api, server::Telemetry};

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The cluster to serve [default: the pod's own, then $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    listen: String,
}

impl ServerArgs {
    /// Runs `server` until it returns, which it must do soon after its token is cancelled.
    /// With a `user`, all requests impersonate it.
    pub fn run<F>(
        self,
        user: Option<String>,
        server: impl FnOnce(Api, Telemetry, CancellationToken) -> F,
    ) -> anyhow::Result<()>
    where
        F: Future<Output = anyhow::Result<()>>,
    {
        start_logging();
        allow_connections();
        let mut config = server_config(self.kubeconfig.as_deref())?;
        config.auth_info.impersonate = user.or(config.auth_info.impersonate);
        // The default is a thread for each of the node's cores, each with its own heap.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let outcome = runtime.block_on(async {
            let stop = on_signal()?;
            let telemetry = Telemetry::new()?;
            let api = Api::new(&config).context("cannot use the kubeconfig")?.metered(telemetry.meter.clone());
            let listener = bind(&self.listen).await?;
            tracing::info!(cluster = %config.cluster_url, listen = %listener.local_addr()?, "starting");
            tokio::spawn(telemetry.clone().serve(listener));
            server(api, telemetry, stop).await.inspect(|()| tracing::info!("stopped"))
        });
        // A hanging DNS lookup must not hold up the exit.
        runtime.shutdown_background();
        outcome
    }
}

pub async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    // Go programs take `:8080` for all addresses, so manifests are often written that way.
    // Linux takes IPv4 on `[::]` too, and a kernel without IPv6 refuses it.
    let listener = if address.starts_with(':') {
        TcpListener::bind(format!("[::]{address}")).or_else(|_| TcpListener::bind(format!("0.0.0.0{address}"))).await
    } else {
        TcpListener::bind(address).await
    };
    listener.with_context(|| format!("cannot listen on {address}"))
}

fn start_logging() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    logs.with_ansi(std::io::stderr().is_terminal()).init();
}

/// Each watch takes a connection, and the usual soft limit of 1,024 open files would end at some 40 workers.
fn allow_connections() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

fn on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signals.recv().await.map(|()| stop.cancel()) });
    }
    Ok(stop)
}
