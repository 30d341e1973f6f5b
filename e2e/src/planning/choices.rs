//! What the scheduler chooses in small, exact situations.

use std::time::Duration;

use jobferry::{
    api::names,
    observe::{Change, Labels, Version},
    placement::{Payer, Policy, PolicyKind, Verdict},
};
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Habit},
    jobs::*,
    world::{GRACE, JobId, World, id, uid},
};
use crate::objects::{GPU, merged};

/// Workers `a`, `b` and so on, with the GPUs of each node.
pub(super) fn fleet(workers: &[&[u32]]) -> World {
    let mut world = World::new(Habit::Spread);
    for (name, nodes) in ["a", "b", "c"].iter().zip(workers) {
        world.add_cluster(Cluster::new(
            name,
            nodes.iter().enumerate().map(|(n, gpus)| gpu_node(&format!("n{n}"), *gpus)),
        ));
    }
    world
}

pub(super) fn guaranteed(name: &str, gpus: u32) -> Payer {
    queue(name, json!({"guaranteed": {GPU: gpus}}))
}

pub(super) fn limited(gpus: u32) -> Payer {
    queue("limited", json!({"limit": {GPU: gpus}}))
}

pub(super) fn pool(nodes: u32) -> Value {
    let allocatable = json!({GPU: 4, "cpu": 32, "memory": "256Gi"});
    json!([{"name": "gpu", "allocatable": allocatable, "labels": {"pool": "gpu"}, "maxNodes": nodes}])
}

impl World {
    /// Gives worker `a` this one object of its kind, or none.
    pub(super) fn set_policy(&mut self, kind: PolicyKind, spec: Option<Value>) {
        let object = spec.map(|spec| json!({"metadata": {"namespace": "team", "name": "only"}, "spec": spec}));
        let policies = object.iter().map(|object| Policy::decode(kind, &object.to_string()).unwrap()).collect();
        self.happen("edit", |scheduler| {
            scheduler.apply_policies(&"a".into(), kind, Change::Listed(policies, Version(1)))
        });
    }
    pub(super) fn worker(&self, job: JobId) -> &str {
        self.jobs[job].place.as_ref().map_or("", |place| &place.grant.worker)
    }

    pub(super) fn reason(&mut self, job: JobId) -> String {
        self.run_for(Duration::from_secs(1));
        self.scheduler.reason(&uid(job)).unwrap_or_default().into()
    }

    pub(super) fn victims(&self) -> Vec<JobId> {
        let victim =
            |verdict: &Verdict| if let Verdict::Preempted { victim, .. } = verdict { Some(id(victim)) } else { None };
        self.verdicts.iter().filter_map(victim).collect()
    }

    pub(super) fn submit_all<const N: usize>(&mut self, specs: [Spec; N]) -> [JobId; N] {
        specs.map(|spec| self.submit(spec))
    }

    pub(super) fn gpus_of(&self, payer: &Payer) -> i128 {
        self.scheduler.usage(payer).map_or(0, |used| used.get(GPU))
    }

    pub(super) fn configure(&mut self, worker: &str, labels: Value, preference: i32, pools: Value) {
        let labels: Labels = serde_json::from_value(labels).unwrap();
        let pools: Vec<_> = serde_json::from_value(pools).unwrap();
        self.happen("edit", |scheduler| scheduler.set_site(&worker.into(), &labels, preference, &pools));
    }
}

#[test]
fn room_does_not_add_up_across_nodes() {
    let mut world = fleet(&[&[4, 4, 4, 4]]);
    let job = world.submit(Spec::gpus(8));
    assert!(world.reason(job).contains("a: no node fits (less cpu than one pod asks for)"), "{}", world.reason(job));
}

#[test]
fn priority_goes_before_age() {
    let mut world = fleet(&[&[1]]);
    let [running, old, young, urgent] = world.submit_all([9, 0, 0, 5].map(|level| Spec::gpus(1).priority(level)));
    for (ends, starts) in [(running, urgent), (urgent, old), (old, young)] {
        world.finish(ends);
        assert_eq!(world.running(starts), 1);
    }
}

#[test]
fn small_jobs_fill_gaps_but_not_the_room_of_the_first_in_line() {
    let mut world = fleet(&[&[8, 8]]);
    let [seven, five, large, small, late] = world.submit_all([7, 5, 8, 1, 1].map(Spec::gpus));
    assert_eq!([large, small, late].map(|job| world.running(job)), [0, 1, 0]);
    assert_eq!(
        world.jobs[small].place.as_ref().unwrap().pods[0].node,
        world.jobs[seven].place.as_ref().unwrap().pods[0].node
    );
    assert!(world.reason(large).contains("Room on worker a is reserved for it"));
    world.finish(five);
    assert_eq!([large, late].map(|job| world.running(job)), [1, 0]);
}

#[test]
fn a_job_that_can_never_fit_reserves_nothing() {
    let mut world = fleet(&[&[8]]);
    let payer = limited(16);
    let jobs = world.submit_all([Spec::gpus(1), Spec::gpus(16), Spec::gpus(7)].map(|spec| spec.paid_by(&payer)));
    assert_eq!(jobs.map(|job| world.running(job)), [1, 0, 1]);
}

#[test]
fn a_higher_priority_takes_reserved_room_without_preempting() {
    let mut world = fleet(&[&[8]]);
    let [_, _, small] = world.submit_all([5, 8, 1].map(Spec::gpus));
    let mut polite = Spec::gpus(2).priority(1);
    polite.terms.may_preempt = false;
    let polite = world.submit(polite);
    assert_eq!(([small, polite].map(|job| world.running(job)), world.victims()), ([0, 1], vec![]));
}

#[test]
fn all_pods_go_before_preference_and_else_the_most() {
    let mut world = fleet(&[&[2], &[3], &[1]]);
    world.configure("c", json!({}), 10, json!([]));
    let jobs = world.submit_all([Spec::gang(4, 1), Spec::gpus(1).times(9), Spec::gpus(1).times(2), Spec::gpus(1)]);
    assert_eq!(jobs.map(|job| world.worker(job)), ["", "b", "a", "c"]);
}

#[test]
fn large_nodes_are_kept_for_large_pods() {
    let mut world = fleet(&[&[8, 8], &[2]]);
    let jobs = world.submit_all([1, 1, 3, 4, 8].map(Spec::gpus));
    assert_eq!(
        jobs.map(|job| (world.worker(job), world.running(job))),
        [("b", 1), ("b", 1), ("a", 1), ("a", 1), ("a", 1)]
    );
    let mut world = fleet(&[&[8], &[0]]);
    let job = world.submit(Spec::new(asking(json!({"cpu": "1"})), json!({})));
    assert_eq!(world.worker(job), "b");
}

#[test]
fn no_annotation_crosses_a_queues_boundary() {
    let mut world = fleet(&[&[8], &[8]]);
    world.configure("a", json!({"region": "us"}), 0, json!([]));
    world.configure("b", json!({"region": "eu"}), 0, json!([]));
    let payer = queue("eu", json!({"clusterSelector": {"matchLabels": {"region": "eu"}}}));
    let wishing = |text| Spec::new(gpu_pod(1), json!({names::CLUSTER_SELECTOR: text}));
    let jobs =
        world.submit_all([wishing("region=eu"), wishing("").paid_by(&payer), wishing("region=us").paid_by(&payer)]);
    assert_eq!(jobs.map(|job| world.worker(job)), ["b", "b", ""]);
}

#[test]
fn idle_room_is_lent_by_weight() {
    let mut world = fleet(&[&[8, 4]]);
    let blocker = world.submit(Spec::gpus(4).times(3));
    let teams = [queue("one", json!({})), queue("two", json!({"weight": 2})), Payer::Namespace("alone".into())];
    teams.iter().for_each(|team| (0..12).for_each(|_| _ = world.submit(Spec::gpus(1).paid_by(team))));
    world.finish(blocker);
    assert_eq!(teams.each_ref().map(|team| world.gpus_of(team)), [3, 6, 3]);
}

#[test]
fn a_limit_narrows_an_ordinary_job_and_holds_a_gang_back() {
    let (mut world, payer) = (fleet(&[&[8, 8]]), limited(4));
    let [one, wide, gang] =
        world.submit_all([Spec::gpus(1), Spec::gpus(1).times(9), Spec::gang(5, 1)].map(|spec| spec.paid_by(&payer)));
    assert_eq!([one, wide, gang].map(|job| world.running(job)), [1, 3, 0]);
    assert_eq!(world.reason(gang), "The Job asks for more than the limit of Queue limited (nvidia.com/gpu: 4).");
    world.finish(one);
    assert_eq!(world.running(wide), 4);
}

#[test]
fn a_priority_preempts_within_its_queues_limit() {
    let (mut world, payer) = (fleet(&[&[8, 8]]), limited(4));
    let specs = [Spec::gpus(1), Spec::gpus(2), Spec::gpus(1), Spec::gpus(2).priority(1)];
    let [_, two, _, urgent] = world.submit_all(specs.map(|spec| spec.paid_by(&payer)));
    world.run_for(GRACE);
    assert_eq!((world.victims(), world.running(urgent)), (vec![two], 1));
}

#[test]
fn victims_are_the_fewest_then_the_lowest_then_the_youngest() {
    let victims = |running: &[(u32, i32)]| {
        let mut world = fleet(&[&[4], &[4], &[4]]);
        for &(gpus, priority) in running {
            world.submit(Spec::gpus(gpus).priority(priority));
            world.run_for(Duration::from_secs(60));
        }
        world.submit(Spec::gpus(4).priority(5));
        world.victims()
    };
    assert_eq!(victims(&[(2, 0), (2, 0), (4, 1), (4, 2)]), [2]);
    assert_eq!(victims(&[(4, 0), (4, 0), (4, 1)]), [1]);
    assert_eq!(victims(&[(2, 0), (2, 9), (2, 0), (2, 9), (4, 5)]), [] as [JobId; 0], "no node would come free");
}

#[test]
fn one_victim_on_many_nodes_is_fewer_than_one_on_each() {
    let mut world = fleet(&[&[4, 4, 4, 4]]);
    let [wide, ..] = world.submit_all([Spec::gang(2, 4).priority(1), Spec::gpus(4), Spec::gpus(4)]);
    world.submit(Spec::gang(2, 4).priority(2));
    assert_eq!(world.victims(), [wide]);
}

#[test]
fn freed_room_goes_to_the_job_that_asked_and_not_to_pods_that_wait_on_the_worker() {
    let mut world = fleet(&[&[8]]);
    let [victim, wide] = world.submit_all([Spec::gpus(6), Spec::gpus(1).times(8).priority(2)]);
    // It has preempted for its own pods.
    assert_eq!(world.victims(), [victim]);
    world.run_for(GRACE);
    assert_eq!(world.running(wide), 8);

    let mut world = fleet(&[&[8]]);
    let mut polite = Spec::gpus(1).times(8).priority(2);
    polite.terms.may_preempt = false;
    let [victim, wide, urgent] = world.submit_all([Spec::gpus(6), polite, Spec::gpus(6).priority(1)]);
    world.run_for(GRACE);
    assert_eq!([victim, wide, urgent].map(|job| world.running(job)), [0, 2, 1]);
}

#[test]
fn a_guarantee_is_taken_back_from_any_priority_and_protects_against_any() {
    let (mut world, owner) = (fleet(&[&[8]]), guaranteed("owner", 3));
    let borrowers = world.submit_all([(); 8].map(|()| Spec::gpus(1).priority(9)));
    (0..5).for_each(|_| _ = world.submit(Spec::gpus(1).paid_by(&owner)));
    world.run_for(10 * GRACE);
    assert_eq!((world.gpus_of(&owner), world.victims()), (3, vec![borrowers[7], borrowers[6], borrowers[5]]));
}

#[test]
fn two_wide_jobs_end_up_with_their_guarantees() {
    let mut world = fleet(&[&[4, 4]]);
    let jobs = world.submit_all(["one", "two"].map(|name| Spec::gpus(1).times(10).paid_by(&guaranteed(name, 4))));
    world.run_for(10 * GRACE);
    assert_eq!((jobs.map(|job| world.running(job)), world.victims().len()), ([4, 4], 1));
}

#[test]
fn a_job_shrinks_before_it_preempts() {
    let mut world = fleet(&[&[4], &[2]]);
    let blocker = Spec::new(gpu_pod(1), json!({names::CLUSTER_SELECTOR: "a"}));
    world.configure("a", json!({"a": ""}), 0, json!([]));
    let flexible = Spec::new(asking(json!({GPU: "4"})), json!({names::MIN_RESOURCES: "nvidia.com/gpu=2"})).priority(1);
    let [_, three, two] = world.submit_all([blocker, flexible.clone(), flexible]);
    let sizes = [three, two].map(|job| world.jobs[job].place.as_ref().unwrap().grant.size.to_string());
    assert_eq!((sizes, world.victims()), (["nvidia.com/gpu=3", "nvidia.com/gpu=2"].map(String::from), vec![]));
}

#[test]
fn pools_come_after_existing_room_and_before_preemption() {
    let mut world = fleet(&[&[], &[4]]);
    world.configure("a", json!({}), 10, pool(2));
    let jobs = world.submit_all([0, 1, 1, 0].map(|priority| Spec::gpus(4).priority(priority)));
    assert_eq!((jobs.map(|job| world.worker(job)), world.victims()), (["b", "a", "a", ""], vec![]));
}

#[test]
fn host_ports_and_anti_affinity_allow_one_pod_on_a_node() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let port =
        json!({"hostNetwork": true, "initContainers": [{"restartPolicy": "Always", "ports": [{"containerPort": 80}]}]});
    for (fields, reason) in [(apart, "pod anti-affinity"), (port, "a host port is in use")] {
        let (mut world, spec) = (fleet(&[&[8, 8]]), Spec::new(merged(gpu_pod(1), fields), json!({})));
        let jobs = world.submit_all([spec.clone().times(2), spec]);
        assert_eq!(jobs.map(|job| world.worker(job)), ["a", ""]);
        assert!(world.reason(jobs[1]).contains(reason));
    }
}

#[test]
fn a_gang_reserves_a_pool_and_a_higher_priority_still_gets_it() {
    let mut world = fleet(&[&[]]);
    world.configure("a", json!({}), 0, pool(2));
    let jobs = world.submit_all([Spec::gpus(4), Spec::gang(2, 4), Spec::gpus(4)]);
    assert_eq!(jobs.map(|job| world.worker(job)), ["a", "", ""]);
    let urgent = world.submit(Spec::gpus(4).priority(1));
    assert_eq!(world.worker(urgent), "a");
}

#[test]
fn a_higher_priority_that_does_not_fit_takes_a_pools_reservation_over() {
    let mut world = fleet(&[&[]]);
    world.configure("a", json!({}), 0, pool(2));
    world.submit_all([Spec::gpus(4), Spec::gang(2, 4), Spec::gpus(4)]);
    let urgent = world.submit(Spec::gang(2, 4).priority(1));
    assert!(world.reason(urgent).contains("reserved for it"));
}

#[test]
fn a_job_preempts_for_its_limit_and_then_uses_a_pool() {
    let (mut world, payer) = (fleet(&[&[2]]), limited(4));
    world.configure("a", json!({}), 0, pool(1));
    let [small, large] = world.submit_all([Spec::gpus(2), Spec::gpus(4).priority(1)].map(|spec| spec.paid_by(&payer)));
    world.run_for(GRACE);
    assert_eq!((world.victims(), world.worker(large)), (vec![small], "a"));
}

#[test]
fn room_that_is_coming_free_spares_a_victim_unless_it_never_comes() {
    for workers in [&[&[8, 8][..]][..], &[&[8], &[8]]] {
        let mut world = fleet(workers);
        let [spared, deleted] = world.submit_all([Spec::gpus(8), Spec::gpus(8).priority(5)]);
        world.delete(deleted);
        let again = world.submit(Spec::gpus(8).priority(5));
        assert!(world.reason(again).contains("once the Jobs in its way have stopped"));
        world.run_for(Duration::from_mins(9));
        assert!(world.victims().is_empty());
        world.run_for(Duration::from_mins(3));
        assert_eq!((world.victims(), world.running(again)), (vec![spared], 1));
    }
}

#[test]
fn a_guarantee_keeps_its_reservation_in_a_pool_from_a_higher_priority() {
    let (mut world, owner) = (fleet(&[&[4]]), guaranteed("owner", 16));
    world.configure("a", json!({}), 0, pool(2));
    let [_, gang, _] =
        world.submit_all([Spec::gpus(4), Spec::gang(3, 4), Spec::gpus(4)].map(|spec| spec.paid_by(&owner)));
    world.submit(Spec::gang(3, 4).priority(100));
    assert!(world.reason(gang).contains("reserved for it"));
}

#[test]
fn a_higher_priority_takes_over_a_reservation_whose_nodes_it_needs() {
    let mut world = fleet(&[&[8, 8]]);
    world.submit_all([5, 5, 8].map(Spec::gpus));
    world.submit(Spec::gpus(1));
    let mut gang = Spec::gang(2, 8).priority(1);
    gang.terms.may_preempt = false;
    let [gang, late] = world.submit_all([gang, Spec::gpus(1)]);
    assert!(world.reason(gang).contains("reserved for it") && world.running(late) == 0);
}

#[test]
fn a_borrower_does_not_displace_a_job_that_would_come_straight_back() {
    let mut world = fleet(&[&[8]]);
    world.submit_all([Spec::gpus(1).times(8).paid_by(&guaranteed("owner", 6)), Spec::gpus(4).priority(9)]);
    assert!(world.victims().is_empty());
}

#[test]
fn a_quota_narrows_a_job_until_it_is_lifted_and_a_low_default_limit_bars_one() {
    let mut world = fleet(&[&[8]]);
    world.set_policy(PolicyKind::ResourceQuota, Some(json!({"hard": {"requests.nvidia.com/gpu": "2"}})));
    let job = world.submit(Spec::gpus(1).times(6));
    assert_eq!(world.running(job), 2);
    world.set_policy(PolicyKind::ResourceQuota, None);
    assert_eq!(world.running(job), 6);

    world.set_policy(PolicyKind::LimitRange, Some(json!({"limits": [{"type": "Container", "default": {"cpu": "1"}}]})));
    let job = world.submit(Spec::new(json!({"containers": [{"resources": {"requests": {"cpu": "2"}}}]}), json!({})));
    assert!(world.reason(job).contains("a: its LimitRange sets a cpu limit below what a container requests"));
}

#[test]
fn a_reservation_leaves_a_quota_to_a_higher_priority() {
    let mut world = fleet(&[&[8]]);
    world.set_policy(PolicyKind::ResourceQuota, Some(json!({"hard": {"requests.nvidia.com/gpu": "4"}})));
    let mut polite = Spec::gpus(1).priority(1);
    polite.terms.may_preempt = false;
    let jobs = world.submit_all([Spec::gpus(1), Spec::gpus(4), Spec::gpus(1), polite]);
    assert_eq!(jobs.map(|job| world.running(job)), [1, 0, 0, 1]);
}
