//! The command line.

mod cluster;
mod clusters;
mod cordon;
mod jobs;
mod join;
mod kinds;
mod listing;
mod logs;
mod output;
mod remove_finalizers;
mod serve;
mod table;
mod target;
mod ui;
mod why;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::future::OptionFuture;

use self::serve::ServerArgs;
use crate::{
    agent,
    api::{self, ManagedBy, names},
    client::plugin::Plugins,
    hub, reporter,
};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Dispatch this cluster's Jobs to its workers
    Hub {
        #[command(flatten)]
        server: ServerArgs,
        /// Claim the Jobs with this spec.managedBy; may be repeated
        #[arg(long, value_name = "VALUE", default_value = names::DISPATCHER)]
        managed_by: Vec<ManagedBy>,
        #[command(flatten)]
        kinds: kinds::KindArgs,
        /// A kubeconfig with credential plugins, for workers whose Secret has the same server and no credentials
        #[arg(long, value_name = "FILE")]
        credential_plugins: Option<PathBuf>,
        /// Serve the aggregated API for logs and why here, in TLS, and register it [default: off]
        #[arg(long, value_name = "ADDR")]
        views_listen: Option<String>,
    },
    /// Keep taints on this cluster's unready nodes, as its NodeReadinessRules say
    Agent(ServerArgs),
    /// Probe an HTTP endpoint, and keep a node condition that says whether it answers
    // The address is that of the Node Readiness Controller's reporter.
    #[command(mut_arg("listen", |listen| listen.default_value(":9445").env("METRICS_BIND_ADDRESS")))]
    Report {
        #[command(flatten)]
        server: ServerArgs,
        #[command(flatten)]
        settings: reporter::Settings,
    },
    /// List the Jobs that jobferry manages, with their state, worker and reason
    #[command(alias = "job")]
    Jobs(jobs::Args),
    /// List the workers
    #[command(alias = "workers")]
    Clusters(clusters::Args),
    /// Send no new Jobs to a worker
    Cordon(cordon::Args),
    /// Let a worker take Jobs again, after cordon or drain
    Uncordon(cordon::Args),
    /// Cordon a worker, move its Jobs to others, and wait until none is left
    Drain(cordon::DrainArgs),
    /// Serve a live, read-only page of workers, Queues and Jobs on this machine
    Ui(ui::Args),
    /// Make a cluster a worker of this hub, or bring one up to date
    Join(join::JoinArgs),
    /// Wait for a worker's Jobs, and then remove what join made
    Leave(join::LeaveArgs),
    /// Say where a Job is, or why it waits and what would change that
    Why(why::Args),
    /// Print the log of a Job, from its worker
    Logs(logs::Args),
    /// Print the script that completes jobferry's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print jobferry's CustomResourceDefinitions
    Crds,
    /// After an uninstall, take a server's finalizer off its objects, so that they can be deleted
    RemoveFinalizers(remove_finalizers::Args),
}

pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(invoked_as()).get_matches();
    match run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command) {
        Err(error) if !output::is_closed_pipe(&error) => {
            output::warn(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// kubectl runs a program named `kubectl-jobferry` for `kubectl jobferry`.
fn invoked_as() -> &'static str {
    let program = std::env::args_os().next().unwrap_or_default();
    if Path::new(&program).ends_with("kubectl-jobferry") { "kubectl jobferry" } else { "jobferry" }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Hub { server, managed_by, kinds, credential_plugins, views_listen } => {
            let kinds = kinds.load()?;
            let plugins = credential_plugins.as_deref().map(read_plugins).transpose()?.unwrap_or_default();
            server.run(None, async |api, telemetry, stop| {
                let views = OptionFuture::from(views_listen.as_deref().map(serve::bind)).await.transpose()?;
                hub::run(api, managed_by, kinds, plugins.into(), views, telemetry, stop).await
            })
        }
        Command::Agent(server) => server.run(None, agent::run),
        Command::Report { server, settings } => {
            server.run(settings.user(), |api, telemetry, stop| reporter::run(api, settings, telemetry, stop))
        }
        Command::Jobs(args) => jobs::run(args),
        Command::Clusters(args) => clusters::run(args),
        Command::Cordon(args) => cordon::cordon(args),
        Command::Uncordon(args) => cordon::uncordon(args),
        Command::Drain(args) => cordon::drain(args),
        Command::Ui(args) => ui::run(args),
        Command::Join(args) => join::join(args),
        Command::Leave(args) => join::leave(args),
        Command::Why(args) => why::run(args),
        Command::Logs(args) => logs::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "jobferry", &mut script);
            Ok(output::print(&String::from_utf8(script)?)?)
        }
        Command::Crds => Ok(output::print(&api::crds()?)?),
        Command::RemoveFinalizers(args) => remove_finalizers::run(args),
    }
}

fn read_plugins(path: &Path) -> anyhow::Result<Plugins> {
    let plugins = cluster::read(Some(path)).and_then(|file| Plugins::new(&file));
    plugins.with_context(|| format!("cannot use --credential-plugins {}", path.display()))
}
