//! Seeded comparisons of our pure code with the real API server and scheduler.

use fastrand::Rng;
use jobferry::{
    dispatch::{HubJob, Status},
    placement::{Node, Quantity, Site},
};
use sandbox::simulation::{self, Edit, Plan};

use crate::prelude::*;

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn some(random: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng, usize) -> Value) -> Value {
    (0..random.usize(..=most)).map(|i| make(random, i)).collect()
}

fn decode(job: &Value) -> std::sync::Arc<HubJob> {
    decode_job(&job.to_string()).unwrap().unwrap()
}

#[test]
fn quantities_equal_the_api_servers_own_spelling_of_them() {
    let (stage, mut random) = (Stage::empty(), Rng::with_seed(1));
    let suffixes = ["", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "e3", "E-2", "e+1", "e-7"];
    let spell = |_| {
        let fraction = pick(&mut random, &["", ".", ".5", ".001", ".0625", ".123456789", ".9999"]);
        let most = pick(&mut random, &[10, 1000, 100_000]);
        format!(
            "{}{}{fraction}{}",
            pick(&mut random, &["", "+", "0"]),
            random.u32(..most),
            pick(&mut random, &suffixes)
        )
    };
    let spellings: Vec<_> = (0..500).map(spell).collect();
    let container = |(i, cpu)| json!({"name": format!("c{i}"), "image": "x", "resources": {"requests": {"cpu": cpu}}});
    let containers: Vec<_> = spellings.iter().enumerate().map(container).collect();
    let stored = stage.submit("quantities", pod(json!({"containers": containers}))).get();
    let stored = items(&stored["spec"]["template"]["spec"]["containers"]);
    assert_eq!(stored.len(), spellings.len());
    for (ours, container) in spellings.iter().zip(stored) {
        let theirs = text(&container["resources"]["requests"]["cpu"]);
        assert_eq!(ours.parse::<Quantity>().unwrap(), theirs.parse().unwrap(), "{ours} is stored as {theirs}");
    }
}

fn any_container(random: &mut Rng, name: String) -> Value {
    let mut resources = json!({});
    for (resource, amounts) in [("cpu", ["100m", "0.7", "1"]), ("memory", ["300Mi", "1G", "1.5Gi"])] {
        resources[pick(random, &["requests", "limits"])][resource] = pick(random, &amounts).into();
    }
    if random.u32(..5) == 0 {
        resources["limits"]["example.com/gpu"] = "1".into();
    }
    json!({"name": name, "image": "x", "command": ["sleep", "inf"], "resources": resources})
}

fn any_expression(random: &mut Rng, _: usize) -> Value {
    let operator = pick(random, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let values = (!operator.contains("Exist")).then(|| [pick(random, &["1", "2", "10"])]);
    json!({"key": pick(random, &["a", "b"]), "operator": operator, "values": values})
}

fn any_pod(random: &mut Rng, node: &str) -> Value {
    let init = |random: &mut Rng, i| {
        merged(any_container(random, format!("init-{i}")), json!({"restartPolicy": random.bool().then_some("Always")}))
    };
    let toleration = |random: &mut Rng, _| {
        let (key, effect) = (pick(random, &["a", "b"]), pick(random, &["", "NoSchedule", "NoExecute"]));
        let valued = json!({"key": key, "value": pick(random, &["1", "2"]), "effect": effect});
        pick(
            random,
            &[valued, json!({"key": key, "operator": "Exists", "effect": effect}), json!({"operator": "Exists"})],
        )
    };
    let mut spec = json!({
        "containers": (0..random.usize(1..3)).map(|i| any_container(random, format!("main-{i}"))).collect::<Value>(),
        "initContainers": some(random, 2, init),
        "tolerations": some(random, 3, toleration),
        "nodeSelector": {"kubernetes.io/hostname": node, "a": (random.u32(..8) == 0).then_some("1")},
    });
    if random.u32(..3) == 0 {
        let terms: Value =
            (0..random.usize(1..3)).map(|_| json!({"matchExpressions": some(random, 2, any_expression)})).collect();
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] = terms;
    }
    if random.u32(..4) == 0 {
        // As much as four containers can ask for, since it may not be less.
        spec["resources"][pick(random, &["requests", "limits"])] = json!({"cpu": "4"});
    }
    spec
}

fn any_node(random: &mut Rng, name: &str) -> Value {
    let resources = json!({
        "cpu": pick(random, &["2", "4100m", "9"]),
        "memory": pick(random, &["3G", "6Gi", "20Gi"]),
        "pods": pick(random, &["2", "110", "110"]),
        "example.com/gpu": pick(random, &["0", "2", "8"]),
    });
    let values = [None, Some("1"), Some("2"), Some("10"), Some("x")];
    let effects = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
    let taints = some(
        random,
        1,
        |random, _| json!({"key": pick(random, &["a", "b"]), "value": "1", "effect": pick(random, &effects)}),
    );
    let labels = json!({"a": pick(random, &values), "b": pick(random, &values)});
    merged(node(name, resources), json!({"metadata": {"labels": labels}, "spec": {"taints": taints}}))
}

#[test]
fn as_many_pods_fit_on_a_node_as_the_real_scheduler_binds() {
    const OFFERED: u64 = 4;
    let (stage, mut random) = (Stage::empty(), Rng::with_seed(1));
    let unknown = if keeps_pod_resources(&stage.east) { json!({}) } else { json!({"resources": null}) };
    let case = |n| {
        let name = format!("case-{n}");
        let node = Node::decode(&stage.east.create(&NODES.all(), any_node(&mut random, &name)).to_string()).unwrap();
        let job = stage.submit(&name, pod(merged(any_pod(&mut random, &name), unknown.clone()))).get();
        let mut site = Site::default();
        site.set_node(&node.id.key.name, Some(node.facts.clone()));
        (
            name,
            u64::from(site.capacity(&decode(&job).template)).min(OFFERED),
            job["spec"]["template"]["spec"].clone(),
            node,
        )
    };
    let cases: Vec<_> = (0..100).map(case).collect();
    // The scheduler learns of nodes in order, so once it binds to this one, it knows them all.
    stage.east.add_node("last", json!({}));
    let last = pod(json!({"nodeSelector": {"kubernetes.io/hostname": "last"}}));
    let offer = |name: &str, spec: &Value| {
        stage
            .east
            .create(&PODS.within("default"), json!({"metadata": {"generateName": format!("{name}-")}, "spec": spec}))
    };
    let last = offer("last", &job_spec(last)["template"]["spec"]);
    stage.east.await_object(&PODS.at(&key(&last)), "is bound", |pod| pod["spec"]["nodeName"].is_string());

    cases.iter().for_each(|(name, _, spec, _)| (0..OFFERED).for_each(|_| drop(offer(name, spec))));
    let is_judged =
        |pod: &Value| pod["spec"]["nodeName"].is_string() || condition(pod, "PodScheduled")["status"] == "False";
    let pods =
        until("all pods are judged", || Some(stage.east.list(&PODS.all())).filter(|pods| pods.iter().all(is_judged)));
    for (name, expected, spec, node) in &cases {
        let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"] == **name).count() as u64;
        assert_eq!(*expected, bound, "{spec}\n{node:?}");
    }
    assert!((0..=OFFERED).all(|count| cases.iter().any(|case| case.1 == count)), "the cases are too much alike");
}

#[test]
fn the_api_server_accepts_every_status_that_the_simulation_writes() {
    let (stage, mut written) = (Stage::empty(), 0);
    let histories = (0..5).flat_map(|seed| {
        simulation::run(Plan { seed, steps: 5000, has_faults: true, ..Plan::default() })
            .unwrap()
            .histories
            .into_values()
    });
    for history in histories {
        let mut path = String::new();
        for edit in history {
            match edit {
                Edit::Created(spec) => path = stage.submit_with(json!({"generateName": "replay-"}), spec).path,
                // It may refuse to scale a finished Job, which we never write to again.
                Edit::Spec(spec) => _ = sandbox::RUNTIME.block_on(stage.hub.api.patch(&path, &json!({"spec": spec}))),
                Edit::Status(status) => {
                    stage.hub.patch(&format!("{path}/status"), json!({"status": status}));
                    written += 1;
                }
            }
        }
    }
    assert!(written > 300, "only {written} statuses");
}

/// What a worker with a wrong clock, or a hostile one, might say.
fn any_status(random: &mut Rng) -> Status {
    let time = |random: &mut Rng| pick(random, &[None, Some("2020-01-01T00:00:00Z"), Some("2030-01-01T00:00:00Z")]);
    let kinds = [
        "Complete",
        "SuccessCriteriaMet",
        "Failed",
        "FailureTarget",
        "Suspended",
        "Custom",
        "Custom",
        names::PLACEMENT,
    ];
    let condition = |random: &mut Rng, _| json!({"type": pick(random, &kinds), "status": pick(random, &["True", "False"]), "lastTransitionTime": time(random)});
    let indexes = ["", "0", "1-3", "2,0", "0-99"];
    let status = json!({
        "active": random.u32(..3),
        "ready": random.u32(..4),
        "terminating": random.u32(..2),
        "succeeded": random.u32(..6),
        "failed": random.u32(..3),
        "completedIndexes": pick(random, &indexes),
        "failedIndexes": random.bool().then(|| pick(random, &indexes)),
        "uncountedTerminatedPods": {"succeeded": some(random, 2, |r, _| pick(r, &["a", "b", ""]).into()), "failed": some(random, 1, |_, _| "a".into())},
        "startTime": time(random),
        "completionTime": time(random),
        "conditions": some(random, 2, condition),
    });
    serde_json::from_str(&status.to_string()).unwrap()
}

#[test]
fn the_api_server_accepts_our_copy_of_any_status() {
    let (stage, mut random) = (Stage::empty(), Rng::with_seed(1));
    let specs = [
        json!({}),
        json!({"parallelism": 2}),
        indexed(4, 4),
        merged(indexed(4, 2), json!({"backoffLimitPerIndex": 1})),
    ];
    for n in 0..120 {
        let job = stage.submit(&format!("copy-{n}"), specs[n % specs.len()].clone());
        let (hub_job, mut stored) = (decode(&job.get()), Status::default());
        for _ in 0..6 {
            let mut status = stored;
            status.follow(&any_status(&mut random), &hub_job.spec, jiff::Timestamp::now());
            let answer = stage.hub.patch(&format!("{}/status", job.path), json!({"status": status}));
            stored = serde_json::from_str(&answer["status"].to_string()).unwrap();
            assert!(stored.says_the_same(&status), "it would be written again and again: {status:?}");
            assert!(stored.condition(names::PLACEMENT).is_none());
            if stored.is_finished() {
                break;
            }
        }
    }
}
