//! Where Jobs go, and why they wait.

use crate::prelude::*;

#[test]
fn room_is_counted_per_node_and_a_waiting_job_starts_when_it_appears() {
    let stage = Stage::empty();
    (1..=4).for_each(|n| stage.east.add_node(&format!("east-{n}"), gpus(4)));
    stage.open(json!({}));
    let job = stage.submit("large", limits(gpus(8)));
    let reasons = job.await_state("Waiting: No worker can take the Job.");
    assert_contains(&reasons, "east: no node fits (less nvidia.com/gpu than one pod asks for)");
    assert_contains(&reasons, "west: it has no nodes");
    assert!(stage.east.get(&job.path).is_null());

    stage.west.add_node("west-1", gpus(8));
    job.await_running(&stage.west, 1);
}

#[test]
fn pods_of_others_take_room_and_a_pod_without_requests_takes_a_slot() {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({"pods": "2"}));
    stage.open(json!({}));
    let spec = merged(job_spec(json!({}))["template"]["spec"].take(), json!({"nodeName": "east-1"}));
    let foreign = stage.east.create(&PODS.within("default"), json!({"metadata": {"name": "foreign"}, "spec": spec}));
    stage.start_on_east("first", json!({}));
    let second = stage.submit("second", json!({}));
    second.await_state("east: no node fits (not enough free pods)");

    stage.east.kubelet.exit(&foreign, 0);
    second.await_running(&stage.east, 1);
}

#[test]
fn a_burst_fills_the_tightest_worker_first_and_overbooks_nothing() {
    let stage = Stage::with_gpus(&[2], &[5]);
    let jobs: Vec<_> = (0..9).map(|n| stage.submit(&format!("job-{n}"), asking(1))).collect();
    jobs[7..].iter().for_each(|job| drop(job.await_state("Waiting")));
    let workers: Vec<_> = jobs[..7].iter().map(|job| worker(&job.await_count("ready", 1)).to_owned()).collect();
    assert_eq!(workers, ["east", "east", "west", "west", "west", "west", "west"]);

    jobs[2].finish(&stage.west, 1);
    jobs[7].await_running(&stage.west, 1);
    assert_eq!(worker(&jobs[8].get()), "");
}

#[test]
fn readiness_cordons_taints_and_selectors_steer_jobs() {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({}));
    stage.open(json!({}));
    let node = NODES.at(&Key::new("", "east-1"));
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    let taint = json!({"key": "example.com/driver", "effect": "NoSchedule"});
    stage.east.patch(&format!("{node}/status"), ready("False"));
    stage.east.patch(&node, json!({"spec": {"unschedulable": true, "taints": [taint]}}));
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let job = stage.submit("picky", pod(json!({"nodeSelector": {"disk": "ssd"}, "affinity": affinity})));

    job.await_state("no match for the nodeSelector or node affinity");
    stage.east.patch(&node, json!({"metadata": {"labels": {"disk": "ssd", "zone": "a"}}}));
    job.await_state("east: no node fits (not Ready)");
    stage.east.patch(&format!("{node}/status"), ready("True"));
    job.await_state("east: no node fits (cordoned)");
    stage.east.patch(&node, json!({"spec": {"unschedulable": false}}));
    job.await_state("east: no node fits (untolerated taint example.com/driver)");
    stage.start_on_east("tolerant", pod(json!({"tolerations": [{"key": "example.com/driver", "operator": "Exists"}]})));
    stage.east.patch(&node, json!({"spec": {"taints": null}}));
    job.await_running(&stage.east, 1);
}

#[test]
fn a_job_keeps_its_pod_level_resources_or_waits() {
    let stage = Stage::new();
    stage.set_worker(&stage.west, json!({"cordon": true}));
    stage.await_reason("west", "Cordoned");
    let job = stage.submit("whole", pod(json!({"resources": {"requests": {"cpu": "2"}}})));
    if keeps_pod_resources(&stage.hub) && !keeps_pod_resources(&stage.east) {
        job.await_state("east: its Kubernetes is older than 1.34, and would drop the pod-level resources");
    } else {
        let pod = job.await_running(&stage.east, 1).remove(0);
        assert_eq!(pod["spec"]["resources"], job.get()["spec"]["template"]["spec"]["resources"]);
    }
}
