//! The hub on a fleet from the generator: one function for each load.

use std::{
    mem::take,
    path::PathBuf,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use jobferry::client::paths::JOBS;
use sandbox::{median, quantile};
use serde_json::json;

use super::{
    cpu_seconds, lists, load_average, memory,
    rig::{Batch, CALM, Cost, Rig, WAITING},
};
use crate::generator::{BRIEF, Faults, Server, samples};

const JOBS_PER_WORKER: usize = 1000;
/// The Jobs of one row, which are deleted after it.
const EXTRA: &str = "extra";
const IDLE: Duration = Duration::from_secs(30);
const DISTANCE: Duration = Duration::from_millis(100);
const THROTTLED: Duration = Duration::from_secs(3);
/// Each a second: the changes of a churning Job, the Jobs of a flood, and those of a bystander.
const CHURN: u32 = 2000;
const FLOOD: usize = 5000;
const TRICKLE: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    binary: PathBuf,
    /// Each has 500 nodes, and brings 10,000 pods and 1,000 Jobs
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(8..))]
    workers: u16,
    /// What to measure once the Jobs are dispatched [default: all]
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    rows: Option<Vec<Row>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    Latency,
    Idle,
    Restart,
    Distance,
    Hang,
    Churn,
    Flood,
    Throttle,
    Drain,
    Turnover,
    Backlog,
}

pub fn report(Options { binary, workers, rows }: &Options) -> Result<()> {
    let workers = usize::from(*workers);
    let (nodes, jobs) = (workers * samples::NODES_PER_WORKER, workers * JOBS_PER_WORKER);
    let pods = nodes * samples::OTHER_PODS_PER_NODE + jobs;
    println!(
        "Generated: {workers} workers, {nodes} nodes, {pods} pods, {jobs} Jobs. Load average: {}",
        load_average()?
    );
    let mut rig = Rig::start(&binary.canonicalize()?, workers)?;
    println!("start: {:.1} s of the hub's CPU; {}", cpu_seconds(rig.hub.pid())?, resident(&rig)?);
    let cost = rig.burst(Batch { prefix: "lasting", jobs, ..Batch::default() })?;
    rig.await_calm(CALM)?;
    println!("dispatch: {}; {}", speed(jobs, &cost), resident(&rig)?);
    for row in rows.as_deref().unwrap_or(Row::value_variants()) {
        let extra = Batch { prefix: EXTRA, jobs: jobs / 10, ..Batch::default() };
        let figures = match row {
            Row::Latency => [500, 1000].map(|rate| latency(&rig, extra, rate)).into_iter().collect::<Result<_>>()?,
            Row::Idle => idle(&rig)?,
            Row::Restart => restart(&mut rig)?,
            Row::Distance => distance(&rig, extra)?,
            Row::Hang => hang(&rig, extra)?,
            Row::Churn => churn(&rig)?,
            Row::Flood => beside(&rig, None, || rig.stream(Batch { team: Some(1), jobs: jobs / 5, ..extra }, FLOOD))?,
            Row::Throttle => throttle(&rig, Batch { jobs: jobs / 50, ..extra })?,
            Row::Drain => drain(&rig, 1)? + &drain(&rig, 4)?,
            Row::Backlog => backlog(&rig, Batch { jobs, ..extra })?,
            Row::Turnover => turnover(&rig, 2 * jobs)?,
        };
        println!("{}: {}", row.to_possible_value().context("a row's name")?.get_name(), figures.trim_end());
        rig.clear(EXTRA)?;
    }
    println!("end: {}. Load average: {}", resident(&rig)?, load_average()?);
    Ok(())
}

fn resident(rig: &Rig) -> Result<String> {
    let pid = rig.hub.pid();
    Ok(format!("{:.0} MiB resident, {:.0} MiB at the peak", memory(pid, "VmRSS")?, memory(pid, "VmHWM")?))
}

fn speed(jobs: usize, cost: &Cost) -> String {
    let (rate, cpu) = (jobs as f64 / cost.seconds, cost.cpu_seconds * 1e3 / jobs as f64);
    format!("{rate:.0} Jobs a second, each with {cpu:.2} ms of the hub's CPU")
}

/// From a submission or a mirror's new status to the write on the hub.
fn latency(rig: &Rig, extra: Batch, rate: usize) -> Result<String> {
    let (before, jobs) = (rig.dispatches(), extra.jobs.min(5 * rate));
    rig.stream(Batch { jobs, is_timed: true, ..extra }, rate)?;
    rig.await_dispatches(before + jobs)?;
    rig.clear(EXTRA)?;
    let laps = take(&mut rig.fleet.journal.open().to_write).laps_in_ms;
    let (median, p99) = (median(laps.clone()), quantile(laps, 0.99));
    Ok(format!("At {rate} Jobs a second, event to write takes {median:.1} ms, and {p99:.1} ms at p99. "))
}

fn idle(rig: &Rig) -> Result<String> {
    rig.await_calm(CALM)?;
    let Cost { seconds, cpu_seconds, writes } = rig.rest(IDLE)?;
    Ok(format!("{:.1}% of a core, and {writes} writes but the Lease's", 100.0 * cpu_seconds / seconds))
}

fn restart(rig: &mut Rig) -> Result<String> {
    rig.await_calm(CALM)?;
    rig.hub.terminate();
    rig.hub.await_exit();
    let workers = rig.fleet.workers.iter().map(|worker| worker.kubeconfig(&rig.lab));
    let ((listed, bytes), start) = (lists::time(JOBS, rig.fleet.hub.kubeconfig(&rig.lab), workers)?, Instant::now());
    let written = rig.fleet.journal.open().writes;
    rig.start_hub()?;
    rig.await_ready()?;
    let (ready, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds(rig.hub.pid())?);
    rig.wait("the hub leads", || rig.hub.log().contains("became the leader"))?;
    rig.await_calm(CALM)?;
    let writes = rig.fleet.journal.open().writes - written;
    Ok(format!(
        "ready in {ready:.1} s with {cpu:.1} s of CPU, {:.2} times the {listed:.1} s that it takes to download the lists' \
         {} MiB unread; {writes} writes; {}",
        ready / listed,
        bytes >> 20,
        resident(rig)?
    ))
}

fn set_faults<'a>(servers: impl IntoIterator<Item = &'a std::sync::Arc<Server>>, faults: Faults) {
    servers.into_iter().for_each(|server| _ = server.faults.send_replace(faults));
}

fn distance(rig: &Rig, extra: Batch) -> Result<String> {
    let near = rig.burst(extra)?;
    rig.clear(EXTRA)?;
    set_faults(&rig.fleet.workers, Faults { distance: DISTANCE, ..Faults::default() });
    let far = rig.burst(extra)?;
    set_faults(&rig.fleet.workers, Faults::default());
    Ok(format!("{:.2} of the speed at no distance: {}", near.seconds / far.seconds, speed(extra.jobs, &far)))
}

/// The worker that hangs is sent Jobs too. The others' speed is taken before the hub notices, and after.
fn hang(rig: &Rig, extra: Batch) -> Result<String> {
    let (hung, name) = (&rig.fleet.workers[..1], samples::worker(0));
    let (there, elsewhere) = (format!("name={name}"), format!("name!={name}"));
    let others = Batch { selector: Some(&elsewhere), ..extra };
    let healthy = rig.burst(others)?;
    rig.clear(EXTRA)?;
    set_faults(hung, Faults { hangs: true, ..Faults::default() });
    rig.submit(Batch { jobs: extra.jobs / 50, selector: Some(&there), ..extra }, || usize::MAX)?;
    let unnoticed = healthy.seconds / rig.burst(others)?.seconds;
    rig.wait("the worker is not Ready", || rig.fleet.hub.shows("workerclusters", &format!("/{name}"), "Unreachable"))?;
    let noticed = healthy.seconds / rig.burst(others)?.seconds;
    set_faults(hung, Faults::default());
    rig.await_mirrors()?;
    Ok(format!("the others keep {unnoticed:.2} of their speed at first, and {noticed:.2} once it is not Ready"))
}

/// So many more Jobs wait, and a worker goes away and comes back.
fn backlog(rig: &Rig, extra: Batch) -> Result<String> {
    let (worker, key) = (&rig.fleet.workers[..1], format!("/{}", samples::worker(0)));
    let shows = |reason| rig.wait(reason, || rig.fleet.hub.shows("workerclusters", &key, reason));
    rig.stream(Batch { prefix: WAITING, selector: Some("name=none"), ..extra }, FLOOD)?;
    rig.await_calm(CALM)?;
    let (size, others) = (resident(rig)?, format!("name!={}", samples::worker(0)));
    let delay = beside(rig, Some(&others), || {
        set_faults(worker, Faults { hangs: true, ..Faults::default() });
        shows("Unreachable")?;
        set_faults(worker, Faults::default());
        shows("Connected")?;
        rig.rest(CALM).map(drop)
    })?;
    Ok(format!("with {} more Jobs that wait, {size}. While a worker goes and comes, {delay}", extra.jobs))
}

fn churn(rig: &Rig) -> Result<String> {
    let worker = rig.fleet.workers.iter().max_by_key(|worker| worker.count("jobs")).context("a worker")?;
    let mirror = worker.keys("jobs").pop().context("a mirror")?;
    beside(rig, None, || {
        let start = Instant::now();
        for change in 0..3 * CHURN {
            worker.edit("jobs", &mirror, &json!({"status": {"ready": change % 2}}));
            sleep((Duration::from_secs(1) * change / CHURN).saturating_sub(start.elapsed()));
        }
        Ok(())
    })
}

/// Times the Jobs that another namespace submits until the hub has dealt with the nuisance.
fn beside(rig: &Rig, selector: Option<&str>, nuisance: impl FnOnce() -> Result<()> + Send) -> Result<String> {
    take(&mut rig.fleet.journal.open().to_mirror);
    let few = Batch { prefix: EXTRA, jobs: TRICKLE / 4, team: Some(0), selector, is_timed: true };
    thread::scope(|scope| {
        let nuisance = scope.spawn(|| nuisance().and_then(|()| rig.await_mirrors()));
        while !nuisance.is_finished() {
            rig.stream(few, TRICKLE)?;
        }
        nuisance.join().map_err(|_| anyhow!("the load has failed"))?
    })?;
    rig.await_mirrors()?;
    let laps = take(&mut rig.fleet.journal.open().to_mirror).laps_in_ms;
    let (count, median, longest) = (laps.len(), median(laps.clone()), quantile(laps, 1.0));
    Ok(format!("{count} other Jobs have their mirrors after {median:.1} ms, and at most {longest:.0} ms"))
}

/// All API servers turn requests away for a while, in the middle of a burst.
fn throttle(rig: &Rig, extra: Batch) -> Result<String> {
    let servers = || rig.fleet.workers.iter().chain([&rig.fleet.hub]);
    let (before, events) = (rig.dispatches(), rig.fleet.hub.count("events"));
    rig.submit(extra, || usize::MAX)?;
    rig.await_dispatches(before + extra.jobs / 4)?;
    set_faults(servers(), Faults { throttles: true, ..Faults::default() });
    sleep(THROTTLED);
    set_faults(servers(), Faults::default());
    rig.await_mirrors()?;
    rig.await_calm(CALM)?;
    let (dispatches, events) = (rig.dispatches() - before, rig.fleet.hub.count("events") - events);
    let (jobs, refused) = (extra.jobs, take(&mut rig.fleet.journal.open().throttled));
    Ok(format!(
        "{refused} requests in {THROTTLED:?} of 429; then {jobs} Jobs have {dispatches} mirrors and {events} Events"
    ))
}

/// Of the workers with the most Jobs.
fn drain(rig: &Rig, workers: usize) -> Result<String> {
    let mut drained: Vec<_> = rig.fleet.workers.iter().map(|worker| worker.count("jobs")).zip(0..).collect();
    drained.sort_unstable_by(|one, other| other.cmp(one));
    drained.truncate(workers);
    let set = |drain: bool| {
        let keys = drained.iter().map(|(_, number)| format!("/{}", samples::worker(*number)));
        keys.for_each(|key| rig.fleet.hub.edit("workerclusters", &key, &json!({"spec": {"drain": drain}})));
    };
    let (before, jobs) = (rig.dispatches(), drained.iter().map(|(jobs, _)| jobs).sum::<usize>());
    let cost = rig.cost(|| {
        set(true);
        rig.await_dispatches(before + jobs)?;
        rig.await_calm(CALM / 4)
    })?;
    set(false);
    Ok(format!("{jobs} Jobs move with {:.1} writes each. ", cost.writes as f64 / jobs as f64))
}

fn turnover(rig: &Rig, jobs: usize) -> Result<String> {
    const PARTS: usize = 5;
    let (lasting, mut sizes) = (rig.fleet.hub.count("jobs"), Vec::new());
    let cost = rig.cost(|| {
        (0..PARTS).try_for_each(|_| {
            rig.burst(Batch { prefix: BRIEF, jobs: jobs / PARTS, ..Batch::default() })?;
            rig.wait("the Jobs are gone", || rig.fleet.journal.open().mirrors == lasting)?;
            memory(rig.hub.pid(), "VmRSS").map(|size| sizes.push(format!("{size:.0}")))
        })
    })?;
    Ok(format!("{jobs} Jobs come and go, {}; after each fifth {} MiB", speed(jobs, &cost), sizes.join(", ")))
}
