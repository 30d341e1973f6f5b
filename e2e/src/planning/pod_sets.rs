//! What the scheduler chooses for workloads with several pod sets.

use jobferry::{
    observe::Labels,
    placement::{HOSTNAME, Occupant, PodSpec, PolicyKind},
};
use serde_json::{Value, json};

use super::{
    choices::{fleet, guaranteed, limited, pool},
    cluster::Habit,
    jobs::*,
    world::{GRACE, JobId, World, uid},
};
use crate::objects::{GPU, merged};

fn cpus(count: u32) -> Spec {
    Spec::new(asking(json!({"cpu": count.to_string()})), json!({}))
}

fn pinned(pod: Value, node: &str) -> Spec {
    Spec::new(merged(pod, json!({"nodeSelector": {HOSTNAME: node}})), json!({}))
}

impl World {
    /// Places a workload whose pods are not bound.
    fn promise(&mut self, spec: Spec) -> JobId {
        let job = self.enqueue(spec);
        assert_eq!(self.scheduler.run(self.now, false, &|_, _| None).len(), 1);
        job
    }

    /// For each of two sets, its pods that have a seat on worker `a`.
    fn seated(&self, job: JobId) -> [u32; 2] {
        [0, 1].map(|set| self.scheduler.site("a").unwrap().seats(&uid(job), set).map(|(_, pods)| pods).sum())
    }

    fn diagnosis(&self, job: JobId) -> String {
        let diagnosis = self.scheduler.diagnose(&uid(job), &self.jobs[job].need(), &|_, _| None);
        diagnosis.workers[0].1.as_ref().map_or("", |hindrance| hindrance.reason()).into()
    }
}

#[test]
fn all_sets_fit_on_one_worker_and_count_on_no_room_twice() {
    let spec = Spec::sets([Spec::gpus(4).times(2), Spec::gpus(2)]);
    let mut world = fleet(&[&[8], &[2], &[8, 2]]);
    let [first, second] = world.submit_all([spec.clone(), spec]);
    assert_eq!((world.worker(first), world.running(first), world.worker(second)), ("c", 3, ""));
    assert!(world.reason(second).contains("a: room for each of its pod sets, but not for all at once"));
    assert_eq!(world.diagnosis(second), "room for each of its pod sets, but not for all at once");
    assert_eq!(world.scheduler.site("c").unwrap().steering(&uid(first)), [] as [String; 0]);
}

#[test]
fn the_lead_leaves_a_companion_its_only_node() {
    for node in ["n0", "n1"] {
        let mut world = fleet(&[&[4, 4]]);
        world.habit = Habit::Obey;
        let job = world.submit(Spec::sets([Spec::gpus(4), pinned(gpu_pod(1), node)]));
        assert_eq!(world.running(job), 2);
    }
}

#[test]
fn room_that_only_a_companion_needs_is_named_and_wakes_the_workload() {
    let mut world = fleet(&[&[4, 0]]);
    let head = || pinned(asking(json!({"cpu": "6"})), "n1");
    let [blocker, job] = world.submit_all([head(), Spec::sets([head(), Spec::gpus(2).times(2)])]);
    let reason = "for its pod with cpu=6, no node fits (not enough free cpu)";
    assert!(world.reason(job).contains(reason) && world.diagnosis(job) == reason, "{}", world.reason(job));
    world.finish(blocker);
    assert_eq!(world.running(job), 3);
}

#[test]
fn sets_that_use_one_host_port_get_a_node_each() {
    let port = json!({"initContainers": [{"restartPolicy": "Always", "ports": [{"hostPort": 80}]}]});
    let spec = Spec::sets([1, 2].map(|gpus| Spec::new(merged(gpu_pod(gpus), port.clone()), json!({}))));
    let mut world = fleet(&[&[8], &[8, 8]]);
    let job = world.submit(spec);
    assert_eq!(world.worker(job), "b");
}

#[test]
fn a_pool_takes_the_set_that_no_node_does() {
    let mut world = fleet(&[&[0]]);
    world.configure("a", json!({}), 0, pool(2));
    let jobs = world.submit_all([3, 2, 1].map(|pods| Spec::sets([cpus(2), Spec::gpus(4).times(pods)])));
    assert_eq!((jobs.map(|job| world.worker(job)), world.seated(jobs[1])), (["", "a", ""], [0, 1]));
}

#[test]
fn a_workers_policies_count_for_each_set_and_its_quota_for_their_sum() {
    let mut world = fleet(&[&[8]]);
    world.set_policy(PolicyKind::ResourceQuota, Some(json!({"hard": {"requests.nvidia.com/gpu": "4"}})));
    let job = world.submit(Spec::sets([Spec::gpus(3), Spec::gpus(1).times(2)]));
    assert!(world.reason(job).contains("its ResourceQuota only leaves too little nvidia.com/gpu"));
    world.set_policy(PolicyKind::ResourceQuota, None);
    assert_eq!(world.running(job), 3);
    world.finish(job);
    world.set_policy(PolicyKind::ResourceQuota, Some(json!({"hard": {"requests.nvidia.com/gpu": "5"}})));
    let job = world.submit(Spec::sets([Spec::gpus(3), Spec::gpus(1).times(2)]));
    assert_eq!(world.running(job), 3);

    let sandboxed = Spec::new(merged(asking(json!({})), json!({"runtimeClassName": "kata"})), json!({}));
    let job = world.submit(Spec::sets([cpus(1), sandboxed]));
    assert!(world.reason(job).contains("a: it has no RuntimeClass kata"));
}

#[test]
fn a_queue_is_charged_for_all_sets_and_for_a_set_that_is_scaled() {
    let (mut world, payer) = (fleet(&[&[8, 8]]), limited(6));
    let spec = |small| Spec::sets([Spec::gpus(4), Spec::gpus(1).times(small)]).paid_by(&payer);
    let [large, job, one] = world.submit_all([spec(3), spec(2), Spec::gpus(1).paid_by(&payer)]);
    assert_eq!(([large, job, one].map(|job| world.running(job)), world.gpus_of(&payer)), ([0, 3, 0], 6));
    assert_eq!(world.reason(large), "The Job asks for more than the limit of Queue limited (nvidia.com/gpu: 6).");

    world.jobs[job].spec = spec(5);
    let holding = world.jobs[job].holding().unwrap();
    world.happen("edit", |scheduler| scheduler.hold(&uid(job), holding));
    assert_eq!((world.gpus_of(&payer), world.seated(job)), (9, [0, 3]));
}

#[test]
fn a_bound_pod_takes_the_seat_of_its_own_set_despite_sidecars_and_strangers() {
    let mut world = fleet(&[&[8]]);
    let job = world.promise(Spec::sets([cpus(4), Spec::gpus(1).times(2)]));
    let mut bind = |limits: Value| {
        let pod: PodSpec = serde_json::from_value(asking(limits)).unwrap();
        let footprint = pod.footprint(&"team".into(), &Labels::new());
        let pod = Occupant { node: Some("n0".into()), job: Some(uid(job)), footprint };
        world.scheduler.site_mut("a").unwrap().add_pod(&pod);
        world.seated(job)
    };
    assert_eq!(bind(json!({"cpu": "500m"})), [2, 1]);
    assert_eq!(bind(json!({GPU: "1", "cpu": "6100m", "memory": "49Gi"})), [1, 1]);
    assert_eq!(bind(json!({"cpu": "4100m", "memory": "1Gi"})), [1, 0]);
    assert_eq!(bind(json!({"cpu": "5"})), [1, 0]);
}

#[test]
fn it_is_one_victim_that_frees_the_room_and_the_guarantee_of_all_sets() {
    let mut world = fleet(&[&[4, 4]]);
    let victim = world.submit(Spec::sets([Spec::gpus(4), Spec::gpus(2).times(2)]).paid_by(&guaranteed("some", 7)));
    let owner = world.submit(Spec::gang(2, 4).paid_by(&guaranteed("owner", 8)));
    world.run_for(GRACE);
    assert_eq!((world.victims(), world.running(owner)), (vec![victim], 2));
}

#[test]
fn it_preempts_only_if_all_sets_then_fit() {
    let victims = |priority_on_n1| {
        let mut world = fleet(&[&[4, 2]]);
        world.submit_all([Spec::gpus(4), Spec::gpus(2).priority(priority_on_n1)]);
        let job = world.submit(Spec::sets([Spec::gpus(4), Spec::gpus(1)]).priority(5));
        world.run_for(GRACE);
        (world.victims(), world.running(job))
    };
    assert_eq!(victims(0), (vec![0, 1], 2));
    assert_eq!(victims(9), (vec![], 0));
}

#[test]
fn a_victim_is_spared_if_that_of_a_later_set_leaves_enough() {
    let mut world = fleet(&[&[2, 8]]);
    let [_, large] = world.submit_all([Spec::gpus(2), Spec::gpus(8).priority(1)]);
    let job = world.submit(Spec::sets([Spec::gpus(2), pinned(gpu_pod(1), "n1")]).priority(5));
    world.run_for(GRACE);
    assert_eq!((world.victims(), world.running(job)), (vec![large], 2));
}

#[test]
fn the_first_in_line_reserves_room_for_all_sets() {
    let mut world = fleet(&[&[4, 2]]);
    let blockers = world.submit_all([Spec::gpus(3), pinned(gpu_pod(1), "n1")]);
    let [job, late] = world.submit_all([Spec::sets([Spec::gpus(4), Spec::gpus(2)]), Spec::gpus(1)]);
    assert!(world.reason(job).contains("Room on worker a is reserved for it"));
    blockers.into_iter().for_each(|blocker| world.finish(blocker));
    assert_eq!([job, late].map(|job| world.running(job)), [2, 0]);
}
