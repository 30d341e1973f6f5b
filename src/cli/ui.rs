//! `jobferry ui`.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::{
    cluster::ClusterArgs,
    jobs::ClaimsArg,
    output::{say, warn},
    target::NamespaceArg,
};
use crate::ui::{Scope, Site};

#[derive(clap::Args)]
#[command(mut_arg("namespace", |it| it.help("Only this namespace's Jobs [default: all, or else the context's]")))]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    namespace: NamespaceArg,
    #[command(flatten)]
    claims: ClaimsArg,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<()> {
    let (api, config) = args.cluster.connect()?;
    let port = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
    let namespace = args.namespace.or_default(&config);
    let scope = if args.namespace.is_given() { Scope::Only(namespace) } else { Scope::AllOr(namespace) };
    let server = config.cluster_url.host().unwrap_or_default().into();
    let (address, serving) = Site::open(api, server, scope, args.claims.claims()).await?.serve(listener)?;
    // No browser is started: other users could read the address from its arguments.
    say(address);
    warn("Open this address, and keep it to yourself: it shows what your credentials can read. Ctrl-C stops it.");
    Ok(serving.await?)
}
