//! Times the commands that people wait for, on a hub with many Jobs.

use std::{
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use jobferry::client::paths::{JOBS, NAMESPACES};
use sandbox::{
    Browser, Fleet, Replica, Terminal,
    objects::{GPU, job},
    output, quantile, within,
};
use serde_json::json;

use super::{direct, load_average};

const TEAMS: usize = 20;
const RUNS: usize = 7;

pub fn report(binary: &Path, jobs: usize) -> Result<()> {
    let fleet = Fleet::start(binary, |_| &[])?;
    let terminal = Terminal::new(binary, &fleet.hub.lab, [direct(&fleet.hub)?])?;
    let _hub = fill(&fleet, &terminal, jobs)?;
    let browser = Browser::start(&fleet.hub.lab)?;
    let mut kubectl = fleet.hub.lab.command("kubectl");
    kubectl.env("KUBECONFIG", &terminal.kubeconfig_file).args(["get", "jobs", "-A"]);
    let mut times = Vec::new();
    // They take turns, so that other load falls on all alike. The first round fills caches.
    for _ in 0..=RUNS {
        let [ours, theirs] = [list(&mut terminal.command("jobs -A"), jobs)?, list(&mut kubectl, jobs)?];
        let [start, view] = first_view(&terminal, &browser, jobs)?;
        times.push([ours, theirs, start, view, start + view]);
    }
    println!("With {jobs} Jobs, over {RUNS} runs. Load: {}", load_average()?);
    let names = ["jobferry jobs -A", "kubectl get jobs -A", "jobferry ui starts", "the first view", "start and view"];
    for (column, name) in names.into_iter().enumerate() {
        let runs = || times[1..].iter().map(|round| round[column].as_millis() as f64);
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(runs(), share));
        println!("{name:<22} median {median:>5} ms, from {least} to {most}");
    }
    Ok(())
}

/// Submits Jobs that fit on no worker, and waits until each says so.
fn fill(fleet: &Fleet, terminal: &Terminal, jobs: usize) -> Result<Replica> {
    println!("Submitting {jobs} Jobs ...");
    let hub = &fleet.hub;
    thread::scope(|scope| {
        for team in 0..TEAMS {
            scope.spawn(move || {
                let namespace = format!("team-{team}");
                hub.create(&NAMESPACES.all(), json!({"metadata": {"name": namespace}}));
                for n in (team..jobs).step_by(TEAMS) {
                    let resources = json!({"requests": {"cpu": "2", "memory": "8Gi"}, "limits": {GPU: "8"}});
                    let main = json!({"args": ["train"], "resources": resources});
                    hub.create(&JOBS.within(&namespace), job(&format!("job-{n}"), main));
                }
            });
        }
    });
    for worker in fleet.workers() {
        worker.add_node("gpu-1", json!({GPU: "4"}));
        fleet.register(worker, json!({}));
    }
    let replica = fleet.start_hub_with_views()?;
    println!("Waiting until each has its reason ...");
    within(1800, "each Job has its reason", || {
        thread::sleep(Duration::from_secs(10));
        let table = terminal.run("jobs -A").ok()?;
        (table.lines().filter(|line| line.contains(GPU)).count() == jobs).then_some(())
    });
    Ok(replica)
}

fn list(command: &mut Command, jobs: usize) -> Result<Duration> {
    let start = Instant::now();
    let table = output(command)?;
    let time = start.elapsed();
    ensure!(table.lines().count() == jobs + 1, "{command:?} has not listed each Job");
    Ok(time)
}

/// How long the command takes to print its address, and then the browser to show the Jobs.
fn first_view(terminal: &Terminal, browser: &Browser, jobs: usize) -> Result<[Duration; 2]> {
    browser.open("about:blank");
    let start = Instant::now();
    let (_ui, address) = terminal.serve_page()?;
    let started = start.elapsed();
    browser.open(&address);
    ensure!(browser.text("#jobs .pages").contains(&format!("of {jobs}")), "the first view lacks Jobs");
    Ok([started, start.elapsed() - started])
}
