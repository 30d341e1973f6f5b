//! Replays a seeded GPU workload on unlike clusters: under our scheduler, and under one that sends each Job to
//! the first cluster with quota.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::{
    cluster::{Cluster, Habit},
    jobs::{Spec, gpu_node},
    world::World,
};

/// Nodes, and GPUs on each.
const CLUSTERS: [(u32, u32); 4] = [(16, 8), (24, 4), (32, 2), (32, 1)];
/// Of 100 Jobs so many have these pods, with these GPUs each, and are a gang or not.
const MIX: [(usize, u32, u32, bool); 7] = [
    (56, 1, 1, false),
    (18, 1, 2, false),
    (11, 1, 4, false),
    (6, 1, 8, false),
    (2, 2, 8, true),
    (2, 4, 4, true),
    (5, 8, 1, false),
];
/// Durations are spread evenly on a log scale between these.
const SECONDS: (f64, f64) = (300.0, 4.0 * 3600.0);
const JOBS: usize = 10_000;
const SEEDS: u64 = 5;

#[derive(Clone, Copy, Debug)]
pub enum Dispatch {
    Jobferry,
    /// With the habit of the workers' own schedulers.
    FirstWithQuota(Habit),
}

/// The orders in which the baseline tries the clusters.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    LargestNodesFirst,
    SmallestNodesFirst,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// In minutes, until a Job's last pod has started.
    pub mean_wait: f64,
    /// The same for Jobs with 8 GPUs or more in one pod or gang.
    pub large_wait: f64,
    /// While Jobs arrive.
    pub gpu_use: f64,
}

pub fn report() {
    println!("| Load | Dispatch | Mean wait | Of large Jobs | GPU use |\n|---|---|---|---|---|");
    let baselines = [Habit::Spread, Habit::Pack].map(Dispatch::FirstWithQuota);
    let baselines =
        [Order::LargestNodesFirst, Order::SmallestNodesFirst].map(|order| baselines.map(|each| (each, order)));
    for load in [0.7, 0.8, 0.9] {
        for (dispatch, order) in [(Dispatch::Jobferry, Order::LargestNodesFirst)].into_iter().chain(baselines.concat())
        {
            let runs: Vec<_> = (0..SEEDS).map(|seed| replay(seed, JOBS, load, dispatch, order)).collect();
            let mean = |figure: fn(&Outcome) -> f64| runs.iter().map(figure).sum::<f64>() / SEEDS as f64;
            let (wait, large, used) = (mean(|run| run.mean_wait), mean(|run| run.large_wait), mean(|run| run.gpu_use));
            let name = match dispatch {
                Dispatch::Jobferry => "jobferry".into(),
                Dispatch::FirstWithQuota(habit) => format!("First with quota: {order:?}, {habit:?}"),
            };
            println!("| {load} | {name} | {wait:.1} min | {large:.1} min | {:.1}% |", 100.0 * used);
        }
    }
}

/// `load` is the part of all GPUs that the Jobs ask for on average.
pub fn replay(seed: u64, jobs: usize, load: f64, dispatch: Dispatch, order: Order) -> Outcome {
    let mut world = fleet(dispatch, order);
    let gpus = world.clusters.iter().flat_map(Cluster::gpus).sum::<i64>() as f64;
    let (mut random, mut busy) = (Rng::with_seed(seed), 0.0);
    let specs = workload(&mut random, jobs);
    let work = |spec: &Spec| spec.gpus_each() as f64 * f64::from(spec.pods) * spec.duration.as_secs_f64();
    let mean_gap = specs.iter().map(work).sum::<f64>() / (load * gpus) / jobs as f64;
    for spec in specs {
        let arrival = world.now + Duration::from_secs_f64(-mean_gap * (1.0 - random.f64()).ln());
        while world.now < arrival {
            let time =
                world.next_timer().map_or(arrival, |due| due.clamp(world.now, arrival)).duration_since(world.now);
            busy += world.busy_gpus as f64 * time.as_secs_f64();
            world.run_for(time.unsigned_abs());
        }
        world.submit(spec);
    }
    let gpu_use = busy / (gpus * world.now.duration_since(Timestamp::UNIX_EPOCH).as_secs_f64());
    while world.next_timer().is_some() {
        world.step();
    }
    let is_large = |spec: &Spec| spec.gpus_each() >= 8 || spec.terms.wishes.is_gang;
    Outcome { mean_wait: mean_wait(&world, |_| true), large_wait: mean_wait(&world, is_large), gpu_use }
}

fn fleet(dispatch: Dispatch, order: Order) -> World {
    let mut world = match dispatch {
        Dispatch::Jobferry => World::new(Habit::Spread),
        Dispatch::FirstWithQuota(habit) => World::new(habit),
    };
    world.unsent = matches!(dispatch, Dispatch::FirstWithQuota(_)).then(Vec::new);
    let mut clusters = CLUSTERS;
    if matches!(order, Order::SmallestNodesFirst) {
        clusters.reverse();
    }
    for (nodes, gpus) in clusters {
        world.add_cluster(Cluster::new(&format!("with-{gpus}"), (0..nodes).map(|n| gpu_node(&format!("n{n}"), gpus))));
    }
    world
}

fn workload(random: &mut Rng, jobs: usize) -> Vec<Spec> {
    let kind = |(share, pods, gpus, is_gang)| {
        std::iter::repeat_n(if is_gang { Spec::gang(pods, gpus) } else { Spec::gpus(gpus).times(pods) }, share)
    };
    let kinds: Vec<_> = MIX.into_iter().flat_map(kind).collect();
    let mut job = || {
        let seconds = SECONDS.0 * (SECONDS.1 / SECONDS.0).powf(random.f64());
        kinds[random.usize(..kinds.len())].clone().lasting(seconds as u64)
    };
    (0..jobs).map(|_| job()).collect()
}

fn mean_wait(world: &World, counts: impl Fn(&Spec) -> bool) -> f64 {
    let jobs = world.jobs.iter().filter(|job| counts(&job.spec));
    let waits: Vec<_> = jobs.map(|job| job.last_start.expect("a start").duration_since(job.ticket.created)).collect();
    waits.iter().map(|wait| wait.as_secs_f64() / 60.0).sum::<f64>() / waits.len() as f64
}
