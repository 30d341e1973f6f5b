//! The command line.

mod remove_finalizers;
mod serve;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand};

use self::serve::ServerArgs;
use crate::{
    agent,
    api::{self, ManagedBy, names},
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
    /// Print jobferry's CustomResourceDefinitions
    Crds,
    /// After an uninstall, take a server's finalizer off its objects, so that they can be deleted
    RemoveFinalizers(remove_finalizers::Args),
}

pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Hub { server, managed_by } => {
            server.run(None, |api, telemetry, stop| hub::run(api, managed_by, telemetry, stop))
        }
        Command::Agent(server) => server.run(None, agent::run),
        Command::Report { server, settings } => {
            server.run(settings.user(), |api, telemetry, stop| reporter::run(api, settings, telemetry, stop))
        }
        Command::Crds => Ok(std::io::stdout().write_all(api::crds()?.as_bytes())?),
        Command::RemoveFinalizers(args) => remove_finalizers::run(args),
    }
}
