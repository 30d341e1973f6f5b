//! Queues: limits, guarantees, weights, boundaries and figures.

use jobferry::client::paths::QUEUES;

use crate::prelude::*;

fn queue_path(name: &str) -> String {
    QUEUES.at(&Key::new("", name))
}

impl Stage {
    /// A Queue for one namespace. Waits until jobferry has counted it.
    pub fn add_queue(&self, name: &str, namespace: &str, spec: Value) {
        let spec =
            merged(json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}), spec);
        let queue =
            json!({"apiVersion": "jobferry.io/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": spec});
        self.hub.create(&QUEUES.all(), queue);
        self.await_queue(name, json!({}));
    }

    /// Waits until the Queue's status has these fields.
    #[track_caller]
    pub fn await_queue(&self, name: &str, fields: Value) -> Value {
        let has = |queue: &Value| {
            queue["status"].is_object() && merged(queue["status"].clone(), fields.clone()) == queue["status"]
        };
        self.hub.await_object(&queue_path(name), &format!("has {fields}"), has)
    }
}

#[test]
fn a_limit_holds_across_workers_and_its_figures_are_right_after_a_restart() {
    let stage = Stage::with_gpus(&[2], &[2]);
    stage.add_queue("team", &stage.namespace, json!({"limit": {GPU: 3, "memory": "1Ti"}}));
    let jobs: Vec<_> = (0..5).map(|n| stage.submit(&format!("job-{n}"), asking(1))).collect();
    jobs[4].await_state("to stay within the limit of Queue team (nvidia.com/gpu: 3)");
    stage.await_queue("team", json!({"running": 3, "waiting": 2, "used": {GPU: "3", "pods": "3"}}));
    let table = stage.hub.kubectl(&["get", "queues"]).unwrap();
    let row: Vec<_> = table.split_whitespace().collect();
    assert_eq!(row[..4], ["NAME", "USE", "RUNNING", "WAITING"]);
    assert_eq!(row[7..11], ["team", "memory=0/1Ti,nvidia.com/gpu=3/3", "3", "2"]);

    let before = stage.hub.get(&queue_path("team"));
    stage.west.relay.set(Traffic::Cut);
    stage.restart();
    stage.await_reason("west", "Unreachable");
    assert_eq!(stage.hub.get(&queue_path("team")), before, "no wrong figure was ever written");
    assert_eq!(worker(&jobs[3].get()), "");

    stage.crash();
    stage.west.relay.set(Traffic::Flowing);
    [0, 4].iter().for_each(|n| jobs[*n].delete());
    stage.restart();
    stage.await_queue("team", json!({"running": 3, "waiting": 0}));
}

#[test]
fn parallelism_never_passes_a_limit_and_follows_it_up() {
    let stage = Stage::with_gpus(&[8], &[]);
    stage.add_queue("team", &stage.namespace, json!({"limit": {GPU: 2}}));
    let gang = stage.submit_annotated("gang", names::ALL_AT_ONCE, "true", merged(indexed(3, 3), asking(1)));
    gang.await_state("The Job asks for more than the limit of Queue team");
    gang.delete();

    let job = stage.start_on_east("job", merged(indexed(9, 1), asking(1)));
    job.edit(json!({"parallelism": 5}));
    job.await_state("Its parallelism is 2, until there is room for more.");
    job.await_running(&stage.east, 2);
    assert_eq!(job.indexes_run(&stage.east), [0, 1]);

    stage.hub.patch(&queue_path("team"), json!({"spec": {"limit": {GPU: 6}}}));
    job.await_running(&stage.east, 5);
    assert_eq!(state(&job.get()), "Dispatched: Dispatched to worker east.");
}

#[test]
fn an_elastic_job_grows_in_place_as_far_as_its_limit() {
    let stage = Stage::with_gpus(&[3], &[]);
    let job = stage.submit("job", merged(indexed(2, 2), asking(1)));
    job.await_running(&stage.east, 2);
    stage.add_queue("team", &stage.namespace, json!({"limit": {GPU: 3}}));
    stage.crash();
    job.edit(json!({"completions": 5, "parallelism": 5}));
    stage.restart();
    let is_narrowed = |mirror: &Value| mirror["spec"]["completions"] == 5 && mirror["spec"]["parallelism"] == 3;
    stage.east.await_object(&job.path, "is scaled and narrowed", is_narrowed);
    job.await_running(&stage.east, 3).iter().for_each(|pod| stage.east.kubelet.exit(pod, 0));
    job.await_count("succeeded", 3);
    job.finish(&stage.east, 2);
    assert_eq!(job.indexes_run(&stage.east), [0, 1, 2, 3, 4]);
}

#[test]
fn idle_room_is_lent_by_weight_and_a_namespace_without_a_queue_weighs_one() {
    let stage = Stage::with_gpus(&[4], &[]);
    let alone = stage.add_namespace("alone");
    stage.add_queue("heavy", &stage.namespace, json!({"weight": 3}));
    let blocker = stage.start_on_east("blocker", asking(4));
    let jobs = [&alone, &stage.namespace].map(|namespace| {
        [0, 1, 2, 3].map(|n| stage.submit_with(json!({"name": format!("job-{n}"), "namespace": namespace}), asking(1)))
    });
    jobs.iter().flatten().for_each(|job| drop(job.await_state("Waiting")));
    blocker.finish(&stage.east, 1);
    jobs[0][..1].iter().chain(&jobs[1][..3]).for_each(|job| drop(job.await_running(&stage.east, 1)));
}

#[test]
fn no_annotation_crosses_a_cluster_selector() {
    let stage = Stage::new();
    stage.hub.patch(&worker_cluster("west"), json!({"metadata": {"labels": {"region": "eu"}}}));
    stage.add_queue("eu", &stage.namespace, json!({"clusterSelector": {"matchLabels": {"region": "eu"}}}));
    stage.submit("plain", json!({})).await_running(&stage.west, 1);
    let job = stage.submit_annotated("crossing", names::CLUSTER_SELECTOR, "!region", json!({}));
    job.await_state("east: outside the clusterSelector of Queue eu; west: no match for the Job's cluster-selector");
    stage.hub.delete(&queue_path("eu"));
    job.await_running(&stage.east, 1);
}

#[test]
fn of_two_queues_the_first_by_name_gets_a_namespace_and_both_say_so() {
    let stage = Stage::new();
    stage.add_queue("b", &stage.namespace, json!({}));
    stage.start_on_east("job", json!({}));
    stage.await_queue("b", json!({"running": 1}));
    stage.add_queue("a", &stage.namespace, json!({}));
    for (name, owned) in [("a", 1), ("b", 0)] {
        let queue = stage
            .await_queue(name, json!({"running": owned, "namespaces": owned, "used": {"pods": owned.to_string()}}));
        let message = format!("Namespace {} is selected by a and b, and belongs to a.", stage.namespace);
        assert_eq!(condition(&queue, "Overlap")["message"], message);
    }
    stage.hub.delete(&queue_path("a"));
    assert!(!holds(&stage.await_queue("b", json!({"running": 1})), "Overlap"));
}

#[test]
fn a_queue_that_would_limit_nothing_is_refused_and_the_example_is_accepted() {
    let stage = Stage::empty();
    let apply = |spec: &str| {
        stage.hub.apply(&format!("apiVersion: jobferry.io/v1alpha1\nkind: Queue\nmetadata: {{name: a}}\nspec: {spec}"))
    };
    let mistakes = [
        ("{limit: {cpu: 4}}", "spec.namespaceSelector: Required"),
        ("{namespaceSelector: {}, limit: {requests.cpu: 4}}", "name each resource as a container does"),
        ("{namespaceSelector: {}, limit: {gpu: 4}}", "name each resource as a container does"),
        ("{namespaceSelector: {}, limit: {memory: 4GB}}", "spec.limit.memory"),
        ("{namespaceSelector: {}, guaranteed: {cpu: -1}}", "spec.guaranteed.cpu"),
        ("{namespaceSelector: {}, weight: 0}", "spec.weight"),
    ];
    mistakes.iter().for_each(|(spec, cause)| assert_contains(apply(spec).unwrap_err().to_string(), cause));
    apply("{namespaceSelector: {}, limit: {cpu: 500m, memory: 68719476736}}").unwrap();
    for example in ["config/queue.yaml", "config/worker-with-pools.yaml"] {
        stage.hub.apply(&std::fs::read_to_string(sandbox::repository(example)).unwrap()).unwrap();
    }
    stage.add_replica(&[]);
    stage.await_queue("a", json!({"summary": "cpu=0/500m,memory=0/64Gi"}));
}
