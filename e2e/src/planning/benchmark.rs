//! Times the scheduler on a large fleet: filling it from a long line, and then each event while it is full.

use std::time::{Duration, Instant};

use fastrand::Rng;
use jobferry::{
    api::names,
    placement::{Payer, Verdict},
};
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Habit},
    jobs::{Spec, asking, gpu_node, queue},
    world::{REVIEW, World},
};
use crate::{
    objects::{GPU, merged, node},
    quantile,
};

const NODES_PER_WORKER: usize = 500;
const JOBS_PER_WORKER: usize = 1000;
const SHAPES_PER_WORKER: usize = 10;
const TEAMS: usize = 20;
const ZONES: usize = 3;
/// In each round one Job ends and one is submitted.
const ROUNDS: usize = 10_000;
const ROUND: Duration = Duration::from_millis(5);

pub fn report(workers: usize, seed: u64) {
    let (mut world, mut random) = (World::new(Habit::Obey), Rng::with_seed(seed));
    (0..workers).for_each(|worker| world.add_cluster(cluster(worker)));
    let teams = teams(world.clusters.iter().flat_map(Cluster::gpus).sum());
    let shapes: Vec<_> = (0..workers * SHAPES_PER_WORKER).map(|_| shape(&mut random, &teams)).collect();
    let (jobs, mut any) = (workers * JOBS_PER_WORKER, || shapes[random.usize(..shapes.len())].clone());
    println!("{workers} workers, {} nodes, {jobs} waiting Jobs of {} shapes", workers * NODES_PER_WORKER, shapes.len());

    let start = Instant::now();
    (0..jobs).for_each(|_| _ = world.enqueue(any()));
    let joining = start.elapsed();
    world.happen("fill", |_| {});
    let placed = world.verdicts.iter().filter(|verdict| matches!(verdict, Verdict::Placed(..))).count();
    let time = joining + world.timings["fill"][0];
    println!("{placed} placements in {time:.2?}: {:.0} a second\n", placed as f64 / time.as_secs_f64());

    while world.scheduler.waiting() < jobs {
        (0..jobs - world.scheduler.waiting()).for_each(|_| _ = world.enqueue(any()));
        world.happen("fill", |_| {});
        world.run_for(Duration::from_secs(40));
    }
    world.timings.clear();
    churn(&mut world, &shapes, &mut Rng::with_seed(seed));
    print_timings(&mut world);
}

/// Two thirds of the workers have GPUs on half their nodes, which are tainted.
fn cluster(worker: usize) -> Cluster {
    let gpus = [8, 4, 0][worker % 3];
    let machine = |number: usize| {
        let name = format!("node-{number}");
        let labels = json!({"metadata": {"labels": {"zone": (number % ZONES).to_string(), "instance": name}}});
        let taints = json!({"spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]}});
        match gpus > 0 && number.is_multiple_of(2) {
            true => merged(merged(gpu_node(&name, gpus), taints), labels),
            false => merged(node(&name, json!({"cpu": (32 << (worker % 2)).to_string(), "memory": "256Gi"})), labels),
        }
    };
    Cluster::new(&format!("worker-{worker}"), (0..NODES_PER_WORKER).map(machine))
}

/// Half of them have a Queue, and together those are guaranteed 40% of the GPUs.
fn teams(gpus: i64) -> Vec<Payer> {
    let spec = |team| json!({"guaranteed": {GPU: gpus / 25}, "limit": {GPU: gpus / 10}, "weight": 1 + team % 3});
    let team = |team: usize| match team % 2 {
        0 => queue(&format!("team-{team}"), spec(team)),
        _ => Payer::Namespace(format!("team-{team}").into()),
    };
    (0..TEAMS).map(team).collect()
}

fn shape(random: &mut Rng, teams: &[Payer]) -> Spec {
    let gpus = [0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 4, 8][random.usize(..13)];
    let cpus = if gpus == 0 { random.u32(2..=32) } else { gpus * random.u32(2..=8) };
    let limits = json!({"cpu": cpus.to_string(), "memory": format!("{}Mi", cpus * random.u32(1024..6144)), GPU: gpus.to_string()});
    let mut pod = asking(limits);
    if gpus > 0 {
        pod["tolerations"] = json!([{"key": GPU, "operator": "Exists"}]);
    }
    if random.u32(..4) == 0 {
        pod["nodeSelector"] = json!({"zone": random.usize(..ZONES).to_string()});
    }
    let (pods, annotations): (_, Value) = match random.u32(..20) {
        0 => (random.u32(2..=8), json!({names::ALL_AT_ONCE: "true"})),
        1 | 2 => (random.u32(2..=8), json!({})),
        3 if gpus > 1 => (1, json!({names::MIN_RESOURCES: format!("{GPU}=1")})),
        _ => (1, json!({})),
    };
    let priority = [-10, -10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 100][random.usize(..20)];
    Spec::new(pod, annotations).times(pods).priority(priority).paid_by(&teams[random.usize(..teams.len())])
}

/// Jobs end and come, and in every twentieth round a node is cordoned and the one before it opened again.
fn churn(world: &mut World, shapes: &[Spec], random: &mut Rng) {
    let mut cordoned = None;
    for round in 0..ROUNDS {
        let jobs = std::iter::repeat_with(|| random.usize(..world.jobs.len()));
        world.finish(jobs.take(1000).find(|job| world.running(*job) > 0).expect("a running Job"));
        world.submit(shapes[random.usize(..shapes.len())].clone());
        if round % 20 == 0 {
            let next = (random.usize(..world.clusters.len()), random.usize(..NODES_PER_WORKER));
            cordoned.replace(next).into_iter().for_each(|node| world.set_cordon(node, false));
            world.set_cordon(next, true);
        }
        world.run_for(ROUND);
    }
}

fn print_timings(world: &mut World) {
    println!("| Event | Count | Median | p99 | Longest |\n|---|---|---|---|---|");
    let all = world.timings.iter().filter(|(kind, _)| **kind != REVIEW).flat_map(|(_, times)| times).copied().collect();
    for (kind, times) in std::mem::take(&mut world.timings).into_iter().chain([("all events", all)]) {
        let micros = || times.iter().map(|time| time.as_micros() as f64);
        let [median, p99, longest] = [0.5, 0.99, 1.0].map(|share| quantile(micros(), share));
        println!("| {kind} | {} | {median} µs | {p99} µs | {longest} µs |", times.len());
    }
    println!("{} Jobs wait at the end.\n", world.scheduler.waiting());
}
