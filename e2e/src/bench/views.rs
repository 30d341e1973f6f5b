//! Times `why` and `logs` on a hub with many Jobs.

use std::{
    fs,
    io::{self, Read},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jobferry::client::paths::JOBS;
use sandbox::{
    Cluster, Fleet, KubeletLogs, Terminal,
    objects::{holds, job, state},
    quantile, within,
};
use serde_json::json;

use super::{direct, load_average, memory};

const SUBMITTERS: usize = 8;
const QUESTIONS: usize = 41;
const DOWNLOADS: usize = 5;
const MIB: usize = 1 << 20;
const LOG_MIB: usize = 512;

pub fn report(binary: &Path, jobs: usize) -> Result<()> {
    let fleet = Fleet::start(binary, |_| &[])?;
    let replica = fleet.start_hub_with_views()?;
    for worker in fleet.workers() {
        (0..20).for_each(|number| worker.add_node(&format!("node-{number}"), json!({})));
        let mut kubeconfig = fleet.kubeconfig_of(worker);
        kubeconfig["clusters"] = direct(worker)?["clusters"].take();
        fleet.set_kubeconfig(&worker.name, kubeconfig);
        fleet.add_worker_cluster(&worker.name, json!({"cordon": worker.name == "west"}));
        fleet.await_ready(&worker.name);
    }
    fill(&fleet.hub, jobs);
    let user = Terminal::new(binary, &fleet.hub.lab, [direct(&fleet.hub)?])?;
    let worker = Terminal::new(binary, &fleet.hub.lab, [direct(&fleet.east)?])?;
    println!("{jobs} Jobs wait. Load average: {}", load_average()?);

    let times = (0..QUESTIONS).map(|number| time_why(&user, &format!("waits-{}", number * jobs / QUESTIONS)));
    let times = times.collect::<Result<Vec<_>>>()?;
    let [median, slowest] = [0.5, 1.0].map(|share| quantile(times.iter().map(|time| time.as_secs_f64() * 1e3), share));
    println!("why: median {median:.0} ms, slowest {slowest:.0} ms");

    let piece = format!("{:x>127}\n", "").repeat(256);
    let write = move |_: &str, log: &mut dyn io::Write| {
        (0..LOG_MIB * MIB / piece.len()).try_for_each(|_| log.write_all(piece.as_bytes()))
    };
    let (_kubelet, before) = (KubeletLogs::start(&fleet.east, write)?, memory(replica.pid(), "VmRSS")?);
    let mut kubectl = fleet.hub.lab.command("kubectl");
    kubectl.arg("--kubeconfig").arg(&worker.kubeconfig_file).args(["logs", "job/talks"]);
    for _ in 0..DOWNLOADS {
        let ((theirs, _), (ours, peak)) = (download(&mut kubectl)?, download(&mut user.command("logs talks"))?);
        let ratio = ours / theirs;
        println!("logs: {ours:.0} MiB/s in {peak:.1} MiB; kubectl on the worker: {theirs:.0} MiB/s; ratio {ratio:.2}");
    }
    println!("The hub's memory: {before:.1} MiB before the logs, {:.1} MiB after", memory(replica.pid(), "VmRSS")?);
    Ok(())
}

/// One Job that has ended, and so many that fit nowhere.
fn fill(hub: &Cluster, jobs: usize) {
    let submit = |name: &str, cpu: &str| {
        hub.create(&JOBS.within("default"), job(name, json!({"resources": {"limits": {"cpu": cpu}}})));
    };
    submit("talks", "1");
    hub.await_object(&format!("{}/talks", JOBS.within("default")), "is complete", |job| holds(job, "Complete"));
    std::thread::scope(|scope| {
        for first in 0..SUBMITTERS {
            scope.spawn(move || (first..jobs).step_by(SUBMITTERS).for_each(|n| submit(&format!("waits-{n}"), "64")));
        }
    });
    for name in (jobs.saturating_sub(SUBMITTERS)..jobs).map(|number| format!("waits-{number}")) {
        let is_told = || state(&hub.get(&format!("{}/{name}", JOBS.within("default")))).starts_with("Waiting");
        within(600, "the last Jobs have their reason", || is_told().then_some(()));
    }
}

fn time_why(user: &Terminal, job: &str) -> Result<Duration> {
    let start = Instant::now();
    let answer = user.run(&format!("why {job}"))?;
    ensure!(answer.contains("\neast: no node fits"), "not the API's answer: {answer}");
    Ok(start.elapsed())
}

/// MiB a second, and the command's peak memory until shortly before the end.
fn download(command: &mut Command) -> Result<(f64, f64)> {
    let (start, mut process) = (Instant::now(), command.stdout(Stdio::piped()).spawn()?);
    let mut log = process.stdout.take().context("its output")?;
    let most = io::copy(&mut (&mut log).take(((LOG_MIB - 1) * MIB) as u64), &mut fs::File::create("/dev/null")?)?;
    let peak = memory(process.id(), "VmHWM")?;
    let all = most + io::copy(&mut log, &mut io::sink())?;
    ensure!(process.wait()?.success() && all == (LOG_MIB * MIB) as u64, "the log had {all} bytes");
    Ok((LOG_MIB as f64 / start.elapsed().as_secs_f64(), peak))
}
