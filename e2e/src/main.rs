//! The make targets that are programs: the demo, the sandbox, benchmarks and packaging.

mod bench;
mod demo;
mod generator;
mod screenshot;

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use sandbox::{
    Fleet, Image, Replica, manifests,
    planning::{benchmark, replay},
};
use serde_json::json;

/// Runs jobferry on a hub and two workers: real control planes, simulated pods.
#[derive(Parser)]
enum Command {
    /// Submit the example Jobs, and exit when they are complete
    Demo,
    /// Keep the fleet running until Ctrl-C
    Up,
    /// Time a build's dispatching on real API servers, against a driver with no controller
    Bench(bench::dispatch::Options),
    /// Measure a build's hub on a large fleet, whose API servers are stand-ins
    BenchScale(bench::scale::Options),
    /// Time the scheduler on a model of a large fleet, and of a tenth of it
    BenchPlacement {
        #[arg(long, default_value_t = 100)]
        workers: usize,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Time a build's commands and its page on a hub with many Jobs
    BenchCommands {
        binary: PathBuf,
        #[arg(long, default_value_t = 10_000)]
        jobs: usize,
    },
    /// Time a build's `why` and `logs` on a hub with many Jobs
    BenchViews {
        binary: PathBuf,
        #[arg(long, default_value_t = 10_000)]
        jobs: usize,
    },
    /// Write a picture of the page
    Screenshot { file: PathBuf },
    /// Replay a GPU workload on a model, against a baseline
    Replay,
    /// Write the files in manifests/ that are made from the chart and from the code
    Manifests,
    /// Pack a build of jobferry into an OCI archive
    Image { binary: PathBuf, archive: PathBuf },
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Demo => demo::run(&start()?.0)?,
        Command::Up => {
            let (fleet, _servers) = start()?;
            println!("{}", fleet.hub.kubectl(&["get", "workerclusters"])?);
            explain(&fleet);
            loop {
                std::thread::park();
            }
        }
        Command::Bench(options) => bench::dispatch::report(&options)?,
        Command::BenchScale(options) => bench::scale::report(&options)?,
        Command::BenchPlacement { workers, seed } => {
            [workers.div_ceil(10), workers].into_iter().for_each(|workers| benchmark::report(workers, seed));
        }
        Command::BenchCommands { binary, jobs } => bench::commands::report(&binary.canonicalize()?, jobs)?,
        Command::BenchViews { binary, jobs } => bench::views::report(&binary.canonicalize()?, jobs)?,
        Command::Screenshot { file } => screenshot::write(&debug_build()?, &file)?,
        Command::Replay => replay::report(),
        Command::Manifests => manifests::write()?,
        Command::Image { binary, archive } => {
            fs::write(&archive, Image::jobferry(&binary)?.archive()?)?;
            println!("Wrote {}.", archive.display());
        }
    }
    Ok(())
}

fn debug_build() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("sandbox-jobferry"))
}

fn start() -> Result<(Fleet, [Replica; 2])> {
    println!("The control planes are real. The pods are simulated: no container runs.");
    println!("Starting three clusters: hub, east and west ...");
    let fleet = Fleet::start(&debug_build()?, |_| &[])?;
    println!("Giving east two nodes with 32 CPUs, and west one node with 8 CPUs and 4 GPUs ...");
    fleet.east.add_node("cpu-1", json!({"cpu": "32"}));
    fleet.east.add_node("cpu-2", json!({"cpu": "32"}));
    fleet.west.add_node("gpu-1", json!({"nvidia.com/gpu": "4"}));
    fleet.west.kubectl(&["label", "node", "gpu-1", "nvidia.com/gpu.present=true"])?;
    println!("Starting jobferry on the hub and its agent on west, and registering the workers ...");
    let servers = [fleet.start_hub_with_views()?, fleet.start_agent(&fleet.west)?];
    for worker in fleet.workers() {
        fleet.register(worker, json!({}));
        fleet.await_ready(&worker.name);
    }
    println!();
    Ok((fleet, servers))
}

fn explain(fleet: &Fleet) {
    println!("The fleet runs until Ctrl-C. In another terminal:\n");
    println!("  export KUBECONFIG={:?}", fleet.hub.kubeconfig_file);
    println!("  export PATH=\"$PATH\":{:?}", fleet.hub.lab.programs);
    println!("  kubectl apply -f config/jobs/");
    println!("  kubectl get jobs -L jobferry.io/cluster\n");
    for worker in fleet.workers() {
        println!("To look at {}: kubectl --kubeconfig {:?} get jobs,pods", worker.name, worker.kubeconfig_file);
    }
    println!("The logs are in {}.", fleet.hub.lab.folder.display());
}
