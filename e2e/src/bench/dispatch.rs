//! Dispatching on real API servers, against the floor: a driver that makes only the writes that any solution needs.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jobferry::{
    api::names,
    client::paths::{NAMESPACES, NODES, SECRETS, WORKER_CLUSTERS},
    observe::Key,
};
use sandbox::{
    Cluster, Lab, Ledger, RUNTIME, Replica, median,
    objects::{holds, kubeconfig_secret, node},
    output, until,
};
use serde_json::json;

use super::{cpu_seconds, driver::Driver, lists, load_average, memory, workload::Workload};

const USER: &str = "jobferry";
const WARM_UPS: usize = 2;
const SINGLES: usize = 15;
const READS: [&str; 2] = ["get", "list"];
const WRITES: [&str; 4] = ["create", "update", "patch", "delete"];
/// The hub has made its last write when it makes none for this long.
const CALM: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    binary: PathBuf,
    #[arg(long, default_value_t = 1000)]
    jobs: usize,
    #[arg(long, default_value_t = 3)]
    workers: usize,
    /// Of all workers together
    #[arg(long, default_value_t = 60)]
    nodes: usize,
    /// Each has new clusters for the floor and for jobferry. The figures are medians.
    #[arg(long, default_value_t = 3)]
    runs: usize,
    #[arg(long, value_enum, default_value = "job")]
    kind: Workload,
}

/// Times are in ms. Requests and CPU are for one Job.
struct Figures {
    rate: f64,
    to_mirror: f64,
    to_hub: f64,
    writes: f64,
    reads: f64,
    plane_cpu: f64,
    hub_cpu: f64,
    hub_memory: f64,
    restart: Restart,
}

#[derive(Default)]
struct Restart {
    ready_ms: f64,
    lists_ms: f64,
    writes: f64,
}

/// A hub and its workers, which have API servers and nothing else.
struct Clusters {
    lab: Arc<Lab>,
    hub: Cluster,
    workers: Vec<Cluster>,
    /// The hub's flag for the kind, if it needs one.
    kind_flag: Option<String>,
}

pub fn report(options: &Options) -> Result<()> {
    let Options { binary, jobs, workers, nodes, .. } = options;
    println!("{jobs} Jobs, {workers} workers, {nodes} nodes. Load average: {}", load_average()?);
    let mut runs = Vec::new();
    for run in 1..=options.runs {
        let [floor, ours] = [measure(options, None)?, measure(options, Some(&binary.canonicalize()?))?];
        println!("Run {run}: {:.1} Jobs a second; the floor has {:.1}", ours.rate, floor.rate);
        runs.push([floor, ours]);
    }
    type Read = fn(&Figures) -> f64;
    let compare = |name: &str, of_floor: Read, of_ours: Read| {
        let pairs = || runs.iter().map(|[floor, ours]| (of_floor(floor), of_ours(ours)));
        let (floor, ours) = (median(pairs().map(|pair| pair.0)), median(pairs().map(|pair| pair.1)));
        println!("{name:<42} {ours:>9.2} {floor:>9.2} {:>7.2}", median(pairs().map(|(floor, ours)| ours / floor)));
    };
    let show = |name: &str, read: Read| println!("{name:<42} {:>9.2}", median(runs.iter().map(|[_, ours]| read(ours))));
    println!("\n{:<42} {:>9} {:>9} {:>7}", "", "jobferry", "floor", "ratio");
    compare("Jobs a second", |it| it.rate, |it| it.rate);
    compare("Submit to mirror, ms", |it| it.to_mirror, |it| it.to_mirror);
    compare("Worker status to hub, ms", |it| it.to_hub, |it| it.to_hub);
    compare("Control planes' CPU per Job, ms", |it| it.plane_cpu, |it| it.plane_cpu);
    compare("jobferry's CPU per Job against theirs, ms", |it| it.plane_cpu, |it| it.hub_cpu);
    let restarts = || runs.iter().map(|[_, ours]| &ours.restart);
    let (ready, lists) = (median(restarts().map(|it| it.ready_ms)), median(restarts().map(|it| it.lists_ms)));
    println!("{:<42} {ready:>9.0} {lists:>9.0} {:>7.2}", "A restart against the lists alone, ms", ready / lists);
    show("Writes after a restart", |it| it.restart.writes);
    show("Writes per Job", |it| it.writes);
    show("Reads per Job", |it| it.reads);
    show("Peak memory, MiB", |it| it.hub_memory);
    Ok(())
}

/// Without a binary, the floor.
fn measure(options: &Options, binary: Option<&Path>) -> Result<Figures> {
    let clusters = Clusters::start(options)?;
    let replica = binary.map(|binary| clusters.start_jobferry(binary)).transpose()?;
    let apis = clusters.workers.iter().map(|worker| worker.api.clone()).collect();
    let driver =
        RUNTIME.block_on(async { Driver::new(options.kind, clusters.hub.api.clone(), apis, binary.is_none()) });
    let singles = (0..WARM_UPS + SINGLES).map(|number| RUNTIME.block_on(driver.single(number)));
    let singles = singles.collect::<Result<Vec<_>>>()?;
    let [to_mirror, to_hub] =
        [0, 1].map(|leg| median(singles[WARM_UPS..].iter().map(|it| it[leg].as_secs_f64() * 1e3)));

    let pid = replica.as_ref().map(Replica::pid);
    let spent = || {
        let [writes, reads] = clusters.requests()?.map(|count| count as f64);
        anyhow::Ok([writes, reads, clusters.cpu_seconds()? * 1e3, pid.map_or(Ok(0.0), cpu_seconds)? * 1e3])
    };
    let before = spent()?;
    let time = RUNTIME.block_on(driver.burst(options.jobs))?;
    clusters.await_calm()?;
    let (after, jobs) = (spent()?, options.jobs as f64);
    let [writes, reads, plane_cpu, hub_cpu] = std::array::from_fn(|index| (after[index] - before[index]) / jobs);
    let hub_memory = pid.map_or(Ok(0.0), |pid| memory(pid, "VmHWM"))?;
    drop(driver);
    let restart = binary.zip(replica).map(|(binary, old)| clusters.restart(binary, &old, options.kind)).transpose()?;
    let (rate, restart) = (jobs / time.as_secs_f64(), restart.unwrap_or_default());
    Ok(Figures { rate, to_mirror, to_hub, writes, reads, plane_cpu, hub_cpu, hub_memory, restart })
}

impl Clusters {
    fn start(options: &Options) -> Result<Self> {
        let lab = Arc::new(Lab::start()?);
        let verbs = [&READS[..], &WRITES].concat();
        // A check of rights is sent as a create, and stores nothing.
        let rules = json!([
            {"level": "None", "resources": [{"group": "coordination.k8s.io"}, {"group": "authorization.k8s.io"}]},
            {"level": "None", "nonResourceURLs": ["*"]},
            {"level": "Metadata", "users": [USER], "verbs": verbs, "omitStages": ["RequestReceived"]},
        ]);
        lab.write(
            "audit.json",
            &json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string(),
        )?;
        let start = |name: &str| {
            let log = format!("--audit-log-path={name}.audit");
            let flags = ["--audit-policy-file=audit.json", "--audit-log-maxsize=100000", &log];
            Cluster::without_controllers(&lab, name, &flags, &Ledger::default())
        };
        let workers = (0..options.workers).map(|number| start(&format!("worker-{number}")));
        let (hub, workers) = (start("hub")?, workers.collect::<Result<Vec<_>>>()?);
        let add_node = async |number: usize| {
            let node = node(&format!("node-{number}"), json!({"cpu": "1000", "memory": "4Ti", "pods": "1000"}));
            workers[number % workers.len()].api.create(&NODES.all(), &node).await.map(drop)
        };
        RUNTIME.block_on(stream::iter(0..options.nodes).map(Ok).try_for_each_concurrent(8, add_node))?;
        let mut clusters = Self { lab, hub, workers, kind_flag: None };
        if let Some([crd, description]) = options.kind.definition()? {
            clusters.all().try_for_each(|cluster| cluster.install_crds(&crd.to_string()))?;
            let file = clusters.lab.write("kind.json", &description.to_string())?;
            clusters.kind_flag = Some(format!("--kind-file={}", file.display()));
        }
        Ok(clusters)
    }

    fn start_jobferry(&self, binary: &Path) -> Result<Replica> {
        self.hub.install_crds(&output(self.lab.command(binary).arg("crds"))?)?;
        self.hub.create(&NAMESPACES.all(), json!({"metadata": {"name": names::NAMESPACE}}));
        for worker in &self.workers {
            let opening = json!({"metadata": {"labels": {names::ACCEPT_JOBS: "true"}}});
            worker.patch(&NAMESPACES.at(&Key::new("", "default")), opening);
            self.hub.create(&SECRETS.within(names::NAMESPACE), kubeconfig_secret(&worker.name, &kubeconfig(worker)));
            self.hub.add_worker_cluster(&worker.name, json!({}));
        }
        let replica = self.start_hub(binary)?;
        for worker in &self.workers {
            self.hub
                .await_object(&WORKER_CLUSTERS.at(&Key::new("", &worker.name)), "is Ready", |it| holds(it, "Ready"));
        }
        Ok(replica)
    }

    fn start_hub(&self, binary: &Path) -> Result<Replica> {
        Replica::start(&self.lab, self.lab.command(binary).arg("hub").args(&self.kind_flag), &kubeconfig(&self.hub))
    }

    fn restart(&self, binary: &Path, old: &Replica, kind: Workload) -> Result<Restart> {
        old.terminate();
        old.await_exit();
        let (lists, _) = lists::time(kind.resource(), kubeconfig(&self.hub), self.workers.iter().map(kubeconfig))?;
        let ([before, _], start, new) = (self.requests()?, Instant::now(), self.start_hub(binary)?);
        while !new.has_listed(self.workers.len()) {
            ensure!(start.elapsed() < Duration::from_mins(5), "the hub is not ready: {}", new.log());
            thread::sleep(Duration::from_millis(5));
        }
        let ready_ms = start.elapsed().as_secs_f64() * 1e3;
        until("it leads", || new.is_leading().then_some(()));
        self.await_calm()?;
        Ok(Restart { ready_ms, lists_ms: lists * 1e3, writes: (self.requests()?[0] - before) as f64 })
    }

    fn all(&self) -> impl Iterator<Item = &Cluster> {
        self.workers.iter().chain([&self.hub])
    }

    fn cpu_seconds(&self) -> Result<f64> {
        self.all().flat_map(Cluster::pids).chain(self.lab.etcd_pid()).map(cpu_seconds).sum()
    }

    /// jobferry's writes and reads so far.
    fn requests(&self) -> Result<[usize; 2]> {
        let logs =
            self.all().map(|cluster| fs::read_to_string(self.lab.folder.join(format!("{}.audit", cluster.name))));
        let log: String = logs.collect::<Result<_, _>>()?;
        let count = |verb: &&str| log.matches(&format!(r#""verb":"{verb}""#)).count();
        Ok([&WRITES[..], &READS].map(|verbs| verbs.iter().map(count).sum()))
    }

    /// Events trail the Jobs, and count too.
    fn await_calm(&self) -> Result<()> {
        let mut last = None;
        while last.replace(self.requests()?) != last {
            thread::sleep(CALM);
        }
        Ok(())
    }
}

/// jobferry is an administrator, as the driver is, so that both cost the API servers the same.
fn kubeconfig(to: &Cluster) -> String {
    to.direct_kubeconfig(to.certified(USER, "system:masters")).to_string()
}
