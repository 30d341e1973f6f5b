//! What holds for any fleet and any Jobs. The model itself fails if a node is overbooked.

use std::time::Duration;

use fastrand::Rng;
use jobferry::{
    api::names,
    observe::Labels,
    placement::{HOSTNAME, Payer, Scheduler, Verdict},
};
use serde_json::json;

use super::{
    cluster::{Cluster, Habit},
    jobs::*,
    replay::{Dispatch, Order, replay},
    world::{GRACE, JobId, World, uid},
};
use crate::objects::{GPU, merged};

const LIMIT: i64 = 12;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(60, |count| count.parse().expect("a number"))
}

struct Case {
    seed: u64,
    random: Rng,
    world: World,
    payers: [Payer; 4],
}

impl Case {
    /// The first worker always has two nodes with 8 GPUs.
    fn new(seed: u64, habit: Habit) -> Self {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new(habit));
        for worker in 0..random.usize(1..4) {
            let mut gpus: Vec<_> = (0..random.usize(..4)).map(|_| 1 << random.u32(..4)).collect();
            gpus.extend(if worker == 0 { &[8, 8][..] } else { &[] });
            let nodes = gpus.iter().enumerate().map(|(n, gpus)| gpu_node(&format!("n{n}"), *gpus));
            world.add_cluster(Cluster::new(&format!("w{worker}"), nodes));
        }
        let mut spec =
            || json!({"guaranteed": {GPU: random.u32(..10)}, "limit": {GPU: LIMIT}, "weight": random.u32(1..4)});
        let payers = [queue("a", spec()), queue("b", spec()), queue("c", json!({})), Payer::Namespace("d".into())];
        Self { seed, random, world, payers }
    }

    fn any_payer(&mut self) -> Payer {
        self.payers[self.random.usize(..self.payers.len())].clone()
    }

    /// With odd seeds, a third have several pod sets.
    fn any_job(&mut self) -> Spec {
        let (payer, random) = (self.any_payer(), &mut self.random);
        let kinds = if self.seed.is_multiple_of(2) { 8 } else { 12 };
        let mut spec = match random.u32(..kinds) {
            0 => Spec::gang(random.u32(2..4), 1 << random.u32(..3)),
            1 => Spec::gpus(random.u32(1..3)).times(random.u32(2..12)),
            2 => Spec::new(gpu_pod(4), json!({names::MIN_RESOURCES: "nvidia.com/gpu=2,cpu=4"})),
            3 => Spec::new(asking(json!({"cpu": random.u32(1..40).to_string()})), json!({})),
            4..8 => Spec::gpus(1 << random.u32(..4)),
            _ => any_sets(random),
        };
        spec.terms.may_preempt = random.u32(..6) > 0;
        spec.priority(random.i32(0..3)).paid_by(&payer)
    }

    /// Submits Jobs faster than they end, and looks at the world after each change.
    fn load(&mut self, jobs: usize, mut check: impl FnMut(&mut Self)) {
        for _ in 0..jobs {
            let spec = self.any_job().lasting(self.random.u64(20..400));
            let job = self.world.submit(spec);
            check(self);
            self.disturb(job);
            check(self);
            let end = self.world.now + Duration::from_secs(self.random.u64(..40));
            while self.world.next_timer().is_some_and(|due| due <= end) {
                self.world.step();
                check(self);
            }
            self.world.now = end;
        }
        self.nodes().into_iter().for_each(|node| self.world.set_cordon(node, false));
    }

    fn nodes(&self) -> Vec<(usize, usize)> {
        let clusters = self.world.clusters.iter().enumerate();
        clusters.flat_map(|(at, cluster)| (0..cluster.machines.len()).map(move |node| (at, node))).collect()
    }

    /// Sometimes cordons or opens a node, or deletes a waiting Job with whatever it has claimed.
    fn disturb(&mut self, newest: JobId) {
        let (node, job) = (self.random.choice(self.nodes()).unwrap(), self.random.usize(..=newest));
        match self.random.u32(..8) {
            0..2 => self.world.set_cordon(node, self.random.u32(..3) == 0),
            2 if self.world.jobs[job].place.is_none() => self.world.delete(job),
            _ => {}
        }
    }

    /// A scheduler that learns the world as it is now, as after a restart, in one order or the other.
    fn restarted(&self, is_reversed: bool) -> Scheduler {
        let order = |count: usize| (0..count).map(move |at| if is_reversed { count - 1 - at } else { at });
        let (world, mut scheduler) = (&self.world, Scheduler::default());
        for cluster in order(world.clusters.len()).map(|at| &world.clusters[at]) {
            scheduler.set_site(&cluster.name, &Labels::new(), 0, &[]);
            for facts in order(cluster.machines.len()).map(|at| &cluster.machines[at].node.facts) {
                scheduler.site_mut(&cluster.name).unwrap().set_node(&facts.name, Some(facts.clone()));
            }
        }
        let jobs = || order(world.jobs.len()).map(|at| (at, &world.jobs[at])).filter(|(_, job)| job.left > 0);
        for (at, place) in jobs().filter_map(|(at, job)| Some((at, job.place.as_ref()?))) {
            let site = scheduler.site_mut(&place.grant.worker).unwrap();
            place.pods.iter().for_each(|pod| site.add_pod(&world.occupant(at, *pod)));
        }
        for (at, job) in jobs() {
            match job.holding() {
                Some(holding) => scheduler.hold(&uid(at), holding),
                None => scheduler.wait(&uid(at), job.ticket, job.need()),
            }
        }
        scheduler
    }
}

/// They fit on the first worker and within the limit.
fn any_sets(random: &mut Rng) -> Spec {
    let workers = Spec::gpus(1 << random.u32(..3)).times(random.u32(1..3));
    let head = Spec::new(asking(json!({"cpu": random.u32(1..30).to_string()})), json!({}));
    let on_one_node = json!({"nodeSelector": {HOSTNAME: format!("n{}", random.u32(..2))}});
    let pinned = Spec::new(merged(asking(json!({"cpu": "2"})), on_one_node), json!({}));
    let others = [Spec::gpus(random.u32(1..4)), pinned].into_iter().filter(|_| random.bool());
    Spec::sets([head, workers].into_iter().chain(others))
}

#[test]
fn no_node_is_overbooked_no_limit_is_passed_and_every_job_ends() {
    let mut victims = 0;
    for seed in seeds() {
        let mut case = Case::new(seed, if seed % 3 == 0 { Habit::Spread } else { Habit::Obey });
        case.load(80, |case| {
            for payer in &case.payers[..2] {
                let jobs = case.world.jobs.iter().enumerate().filter(|(_, job)| job.spec.terms.payer == *payer);
                let places = jobs.filter_map(|(at, job)| Some((at, job.place.as_ref()?)));
                let pods = places.flat_map(|(at, place)| place.pods.iter().map(move |pod| (at, *pod)));
                let gpus = pods.map(|(at, pod)| case.world.occupant(at, pod).footprint.request.get(GPU));
                assert!(gpus.sum::<i64>() <= LIMIT, "seed {}", case.seed);
            }
        });
        case.world.run_for(Duration::from_hours(24));
        assert_eq!(case.world.jobs.iter().position(|job| job.left > 0), None, "seed {seed}");
        assert!(case.payers.iter().all(|payer| case.world.scheduler.usage(payer).is_none()), "seed {seed}");
        victims += case.world.victims().len();
    }
    assert!(victims > 100);
}

#[test]
fn a_fresh_look_finds_nothing_that_the_bounds_have_hidden() {
    for seed in seeds() {
        let mut last_look = None;
        Case::new(seed, Habit::Obey).load(50, |Case { world, .. }| {
            let second = Some(world.now.as_second());
            if world.scheduler.next_review().is_none() && std::mem::replace(&mut last_look, second) != second {
                let (before, workers) = (world.verdicts.len(), world.clusters.iter().map(|each| each.name.clone()));
                let workers: Vec<_> = workers.collect();
                world.happen("fresh look", |scheduler| scheduler.forget_outlooks(&workers, |_| true));
                assert_eq!(world.verdicts[before..], [], "seed {seed}");
            }
        });
    }
}

#[test]
fn nothing_stays_charged_after_pools_that_come_and_go_and_pods_that_never_stop() {
    for seed in seeds() {
        let mut case = Case::new(seed, Habit::Obey);
        let pool = json!([{"name": "a", "allocatable": {GPU: 8, "cpu": 64, "memory": "1Ti"}, "labels": {"pool": "a"}, "maxNodes": 2}]);
        let pools: Vec<_> = serde_json::from_value(pool).unwrap();
        for _ in 0..40 {
            let (spec, has_pools) = (case.any_job(), case.random.u32(..8) > 0);
            case.world
                .happen("edit", |s| s.set_site(&"w0".into(), &Labels::new(), 0, if has_pools { &pools } else { &[] }));
            let newest = case.world.submit(spec);
            let job = case.random.usize(..=newest);
            if case.random.bool() {
                case.world.delete(job);
            }
            case.world.run_for(Duration::from_secs(case.random.u64(..60)));
        }
        (0..case.world.jobs.len()).for_each(|job| case.world.delete(job));
        assert!(case.payers.iter().all(|payer| case.world.scheduler.usage(payer).is_none()), "seed {seed}");
    }
}

#[test]
fn no_job_starves_under_an_endless_stream_of_small_ones() {
    for seed in seeds() {
        let mut case = Case::new(seed, Habit::Spread);
        // Guarantees come first, so they have to leave room for the large Jobs.
        case.payers[..2].clone_from_slice(
            &["a", "b"].map(|name| queue(name, json!({"guaranteed": {GPU: 2}, "limit": {GPU: LIMIT}}))),
        );
        let mut large = Vec::new();
        for tick in 0..1200 {
            while case.world.scheduler.waiting() < 12 {
                let spec = Spec::gpus(1).lasting(case.random.u64(50..100)).paid_by(&case.any_payer());
                case.world.submit(spec);
            }
            if (10..13).contains(&tick) {
                let spec = match case.random.u32(..4) {
                    0 => Spec::gpus(8),
                    1 => Spec::gang(3, 4),
                    2 => Spec::sets([Spec::gpus(8), Spec::gpus(2).times(2)]),
                    _ => Spec::sets([Spec::gpus(4).times(2), Spec::gpus(3), Spec::gpus(1)]),
                };
                let spec = spec.lasting(100).paid_by(&case.any_payer());
                large.push(case.world.submit(spec));
            }
            case.world.run_for(Duration::from_secs(1));
            if tick > 13 && large.iter().all(|job| case.world.jobs[*job].last_start.is_some()) {
                break;
            }
        }
        assert!(large.iter().all(|job: &JobId| case.world.jobs[*job].last_start.is_some()), "seed {seed}");
    }
}

#[test]
fn preemption_among_endless_jobs_comes_to_rest() {
    const JOBS: usize = 30;
    for seed in seeds().flat_map(|seed| [2 * seed, 2 * seed + 1]) {
        let mut case = Case::new(seed, Habit::Obey);
        for _ in 0..JOBS {
            let spec = case.any_job();
            case.world.submit(spec);
            case.world.run_for(Duration::from_secs(case.random.u64(..20)));
        }
        case.world.run_for(30 * GRACE);
        let victims = case.world.victims().len();
        case.world.run_for(1000 * GRACE);
        assert!(case.world.victims().len() == victims && victims < 3 * JOBS, "seed {seed}: {victims} victims");
    }
}

#[test]
fn the_same_state_gives_the_same_decisions() {
    let mut decisions = 0;
    for seed in seeds() {
        let [mut case, twin] = [(); 2].map(|()| {
            let mut case = Case::new(seed, Habit::Obey);
            case.load(30, |_| {});
            case
        });
        assert_eq!(case.world.verdicts, twin.world.verdicts, "seed {seed}");
        for _ in 0..10 {
            let spec = case.any_job();
            case.world.enqueue(spec);
        }
        let [forwards, backwards] = [false, true].map(|is_reversed| {
            let verdicts = case.restarted(is_reversed).run(case.world.now, false, &|_, _| None);
            verdicts.into_iter().filter(|verdict| !matches!(verdict, Verdict::Told(_))).collect::<Vec<_>>()
        });
        assert_eq!(forwards, backwards, "seed {seed}");
        decisions += forwards.len();
    }
    assert!(decisions > 100);
}

#[test]
fn the_replay_waits_at_most_half_as_long_as_its_baseline() {
    let wait = |dispatch| replay(0, 1500, 0.8, dispatch, Order::LargestNodesFirst).mean_wait;
    assert!(wait(Dispatch::Jobferry) < wait(Dispatch::FirstWithQuota(Habit::Spread)) / 2.0);
}
