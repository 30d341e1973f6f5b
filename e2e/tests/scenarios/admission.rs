//! Fit counts what a worker's admission and scheduler add to a pod, or refuse.

use jobferry::client::paths::{LIMIT_RANGES, PRIORITY_CLASSES, RESOURCE_QUOTAS, RUNTIME_CLASSES};

use crate::prelude::*;

/// Only east has nodes, and the scenario's namespace.
fn stage(nodes: &[u32]) -> Stage {
    let stage = Stage::with_gpus(nodes, &[]);
    stage.make_namespace(&stage.east, json!({names::ACCEPT_JOBS: "true"}));
    stage
}

#[test]
fn anti_affinity_and_host_ports_allow_one_pod_on_a_node() {
    let stage = stage(&[0, 0]);
    let port = container(json!({"ports": [{"containerPort": 80, "hostPort": 8080}]}));
    let cases = [
        ("apart", apart("apart-a", "kubernetes.io/hostname"), "pod anti-affinity"),
        ("port", port, "a host port is in use"),
    ];
    for (name, spec, reason) in cases {
        let pair = stage.submit(&format!("{name}-a"), merged(indexed(2, 2), spec.clone()));
        pair.await_running(&stage.east, 2);
        let third = stage.submit(&format!("{name}-b"), spec);
        third.await_state(&format!("east: no node fits ({reason})"));
        pair.exit_first(&stage.east, 2, 0);
        third.await_running(&stage.east, 1);
    }
}

#[test]
fn limit_range_defaults_and_runtime_overhead_count() {
    let stage = stage(&[0]);
    let job = stage.submit("sandboxed", pod(json!({"runtimeClassName": "heavy"})));
    job.await_state("east, west: it has no RuntimeClass heavy");
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "5"}}]);
    stage
        .east
        .create(&LIMIT_RANGES.within(&stage.namespace), json!({"metadata": {"name": "a"}, "spec": {"limits": limits}}));
    // The watches of the two kinds are in no order, so this shows that the first has arrived.
    let [first, second] = ["first", "second"].map(|name| stage.submit(name, json!({})));
    let (running, waiting) = until("one of two pods with the default fits", || {
        [(&first, &second), (&second, &first)]
            .into_iter()
            .find(|(_, job)| state(&job.get()).contains("not enough free cpu"))
    });
    [running, waiting].iter().for_each(|job| job.delete());

    let class = json!({"metadata": {"name": "heavy"}, "handler": "heavy", "overhead": {"podFixed": {"cpu": "4"}}});
    stage.east.create(&RUNTIME_CLASSES.all(), class);
    job.await_state("east: no node fits (less cpu than one pod asks for)");
    stage.east.add_node("large", json!({"cpu": "9"}));
    job.await_running(&stage.east, 1);
}

#[test]
fn a_workers_resource_quota_counts() {
    let stage = stage(&[8]);
    let hard = json!({"requests.nvidia.com/gpu": "3", "limits.cpu": "8"});
    let quotas = RESOURCE_QUOTAS.within(&stage.namespace);
    stage.east.create(&quotas, json!({"metadata": {"name": "team"}, "spec": {"hard": hard}}));
    stage.east.await_object(&format!("{quotas}/team"), "is counted", |quota| quota["status"]["used"].is_object());
    stage.submit("vague", asking(1)).await_state("east: its ResourceQuota team needs limits.cpu on each container");

    let [first, second] = ["first", "second"].map(|name| stage.submit(name, limits(json!({GPU: "2", "cpu": "1"}))));
    second.await_state("east: its ResourceQuota team leaves too little nvidia.com/gpu");
    first.finish(&stage.east, 1);
    second.await_running(&stage.east, 1);
}

#[test]
fn a_priority_class_that_the_worker_has_is_kept() {
    let stage = stage(&[0]);
    stage.east.create(&PRIORITY_CLASSES.all(), json!({"metadata": {"name": "local"}, "value": 7}));
    stage.settle();
    // The worker would refuse a pod whose policy differs from its class's.
    let job = stage.submit("job", merged(class("local"), pod(json!({"preemptionPolicy": "Never"}))));
    assert_eq!(job.await_running(&stage.east, 1)[0]["spec"]["priority"], 7);
}
