//! The order of Jobs, gangs, shrinking, and the choice of a worker.

use crate::prelude::*;

#[test]
fn waiting_jobs_go_by_priority_and_then_age_and_moving_up_costs_no_write() {
    let stage = Stage::with_gpus(&[1], &[]);
    stage.add_priority_class("polite", json!({"value": 10, "preemptionPolicy": "Never"}));
    let running = stage.start_on_east("running", asking(1));
    let [old, young] = ["old", "young"].map(|name| stage.submit(name, asking(1)));
    let urgent = stage.submit("urgent", merged(asking(1), class("polite")));
    let before =
        [&old, &urgent, &young].map(|job| job.await_that("waits", |job| state(job).contains("not enough free")));

    running.assert_undisturbed();
    running.finish(&stage.east, 1);
    urgent.await_state("The worker has no PriorityClass polite");
    urgent.finish(&stage.east, 1);
    old.await_running(&stage.east, 1);
    assert_eq!(young.get()["metadata"]["resourceVersion"], before[2]["metadata"]["resourceVersion"]);
}

#[test]
fn a_small_job_fills_a_gap_while_room_is_reserved_for_a_large_one() {
    let stage = Stage::with_gpus(&[8, 8], &[]);
    // The worker's scheduler, left to itself, would put the small pod beside the smaller of these.
    let using = |gpus: u32| limits(json!({GPU: gpus.to_string(), "cpu": gpus.to_string()}));
    let [seven, five] = [7, 5].map(|gpus| stage.start_on_east(&format!("with-{gpus}"), using(gpus)));
    let large = stage.submit("large", asking(8));
    large.await_state("not enough free");
    let small = stage.start_on_east("small", using(1));
    assert_eq!(small.running(&stage.east)[0]["spec"]["nodeName"], seven.running(&stage.east)[0]["spec"]["nodeName"]);
    large.await_state("Room on worker east is reserved for it");

    let late = stage.submit("late", asking(1));
    late.await_state("Waiting");
    five.finish(&stage.east, 1);
    large.await_running(&stage.east, 1);
    assert_eq!(worker(&late.get()), "");
}

#[test]
fn a_gang_waits_for_all_its_pods_and_an_ordinary_job_starts_where_most_fit() {
    let stage = Stage::with_gpus(&[1, 1], &[1, 1, 1]);
    let by_name = stage.submit("by-name", merged(merged(indexed(4, 4), asking(1)), pod(json!({"subdomain": "peers"}))));
    by_name.await_state("east, west: room for only some of the 4 pods that must start at once");
    let marked =
        stage.submit_annotated("marked", names::ALL_AT_ONCE, "true", merged(json!({"parallelism": 4}), asking(1)));
    marked.await_state("room for only some");
    marked.delete();

    let ordinary = stage.submit("ordinary", merged(indexed(4, 4), asking(1)));
    ordinary.await_running(&stage.west, 3);
    stage.submit("pair", merged(indexed(2, 2), asking(1))).finish(&stage.east, 2);
    stage.east.add_node("east-3", gpus(2));
    by_name.await_running(&stage.east, 4);
}

#[test]
fn a_gang_that_starts_only_in_part_moves() {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({"pods": "200"}));
    (1..=2).for_each(|n| stage.west.add_node(&format!("west-{n}"), json!({"pods": "10"})));
    for (worker, node, zone) in
        [(&stage.east, "east-1", "a"), (&stage.west, "west-1", "a"), (&stage.west, "west-2", "b")]
    {
        worker.patch(&NODES.at(&Key::new("", node)), json!({"metadata": {"labels": {"zone": zone}}}));
    }
    stage.open(json!({}));
    stage.set_worker(&stage.east, json!({"startTimeout": "2s"}));
    // Placement knows anti-affinity only by hostname.
    let gang = stage.submit_annotated("gang", names::ALL_AT_ONCE, "true", merged(indexed(2, 2), apart("gang", "zone")));
    gang.await_running(&stage.west, 2);
    gang.await_state("Earlier, east: not all pods reached a node");
}

#[test]
fn selectors_and_preferences_choose_the_worker_and_large_nodes_stay_free() {
    let stage = Stage::with_gpus(&[8], &[2]);
    stage.submit("small", asking(1)).await_running(&stage.west, 1);

    let picky = stage.submit_annotated("picky", names::CLUSTER_SELECTOR, "region: eu", json!({}));
    picky.await_state(r#"The annotation jobferry.io/cluster-selector cannot be used: "region: eu" is not"#);
    picky.annotate(names::CLUSTER_SELECTOR, "region in (eu, uk)");
    picky.await_state("east, west: no match for the Job's cluster-selector");
    stage
        .hub
        .patch(&worker_cluster("east"), json!({"metadata": {"labels": {"region": "eu"}}, "spec": {"preference": 1}}));
    picky.await_running(&stage.east, 1);
    stage.start_on_east("preferring", asking(1));
}

#[test]
fn a_job_shrinks_to_the_largest_size_that_fits() {
    let stage = Stage::with_gpus(&[4], &[]);
    stage.start_on_east("other", asking(1));
    let job = stage.submit_annotated("flexible", names::MIN_RESOURCES, "gpu=2", limits(json!({GPU: "4", "cpu": "6"})));
    job.await_state("The annotation jobferry.io/min-resources cannot be used: no container asks for gpu.");

    job.annotate(names::MIN_RESOURCES, "nvidia.com/gpu=2, cpu=4");
    let resources = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"].clone();
    assert_eq!(resources(&job.await_running(&stage.east, 1)[0]), json!({GPU: "3", "cpu": "6"}));
    job.await_state("It was shrunk to fit: nvidia.com/gpu=3.");
    assert_eq!(resources(&job.get()["spec"]["template"]), json!({GPU: "4", "cpu": "6"}));

    stage.restart();
    job.edit(json!({"backoffLimit": 9}));
    stage.east.await_object(&job.path, "has the edit", |mirror| mirror["spec"]["backoffLimit"] == 9);
    job.assert_undisturbed();
}

#[test]
fn a_pool_gets_jobs_after_existing_room_and_up_to_its_maximum() {
    let stage = Stage::with_gpus(&[], &[4]);
    let tolerant = merged(asking(4), pod(json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})));
    stage.set_worker(&stage.east, json!({"preference": 1, "autoscaledPools": [pool(1)]}));
    stage.submit("first", tolerant.clone()).await_running(&stage.west, 1);
    let intolerant = stage.submit("intolerant", asking(4));
    let reason = intolerant.await_state("none that its autoscaledPools can add (untolerated taint gpu)");
    assert_contains(reason, "declare them in the autoscaledPools of its WorkerCluster");

    let [second, third] = ["second", "third"].map(|name| stage.submit(name, tolerant.clone()));
    until("a pod waits for the autoscaler", || second.pods(&stage.east).pop());
    third.await_state("none that its autoscaledPools can add (not enough free nvidia.com/gpu)");
    stage.east.create(&NODES.all(), merged(node("new", gpus(4)), json!({"metadata": {"labels": {"pool": "gpu"}}})));
    second.await_running(&stage.east, 1);
    third.await_state("its autoscaledPools are at their maxNodes");
}

#[test]
fn a_pool_that_does_not_deliver_loses_the_job() {
    let stage = Stage::with_gpus(&[], &[]);
    let job = stage.submit("job", merged(asking(4), pod(json!({"tolerations": [{"operator": "Exists"}]}))));
    job.await_state("it has no nodes. If an autoscaler can add nodes to a worker, declare them in the autoscaledPools");
    stage.set_worker(&stage.east, json!({"startTimeout": "2s", "autoscaledPools": [pool(9)]}));
    job.await_state("east: no pod reached a node within startTimeout");
    stage.west.add_node("west-1", gpus(4));
    job.await_running(&stage.west, 1);
}

fn pool(max_nodes: u32) -> Value {
    let taints = json!([{"key": "gpu", "effect": "NoSchedule"}]);
    json!({"name": "gpu", "allocatable": {GPU: 4}, "labels": {"pool": "gpu"}, "taints": taints, "maxNodes": max_nodes})
}
