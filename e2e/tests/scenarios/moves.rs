//! Cordons, drains and start time-outs.

use sandbox::{SLOW_EXIT, SLOW_IMAGE};

use crate::prelude::*;

#[test]
fn a_cordon_keeps_running_jobs_and_a_drain_moves_them_with_their_progress() {
    let stage = Stage::new();
    let job = stage.submit("counted", json!({"completions": 3, "parallelism": 2, "backoffLimit": 0}));
    job.exit_first(&stage.east, 2, 0);
    job.await_count("succeeded", 1);
    stage.set_worker(&stage.east, json!({"cordon": true}));
    stage.await_reason("east", "Cordoned");
    stage.submit("next", json!({})).await_running(&stage.west, 1);
    job.await_running(&stage.east, 2);

    stage.set_worker(&stage.east, json!({"drain": true}));
    let done = job.finish(&stage.west, 2);
    assert_eq!((count(&done["status"]["succeeded"]), count(&done["status"]["failed"])), (3, 0));
    assert_eq!(condition(&done, "Suspended"), &Value::Null, "a move is no suspension");
    assert_eq!(job.runs().iter().filter(|run| run.cluster == "west").count(), 2);
    assert_eq!(job.events("Moving"), ["Leaving worker east: the worker is draining"]);
    job.await_left(&stage.east);
}

#[test]
fn failed_indexes_survive_a_move() {
    let stage = Stage::new();
    let job = stage.submit("partial", merged(indexed(2, 2), json!({"backoffLimitPerIndex": 0})));
    job.exit_first(&stage.east, 2, 1);
    job.await_that("gave up index 0", |job| job["status"]["failedIndexes"] == "0");
    stage.set_worker(&stage.east, json!({"drain": true}));
    job.exit_first(&stage.west, 1, 0);
    let status = job.await_condition("Failed")["status"].take();
    assert_eq!([&status["failedIndexes"], &status["completedIndexes"]], ["0", "1"]);
    assert_eq!(job.indexes_run(&stage.west), [1]);
}

#[test]
fn no_new_pod_starts_until_the_old_one_has_ended() {
    let stage = Stage::new();
    let job =
        stage.start_on_east("single", merged(pod_annotation(SLOW_EXIT), json!({"podReplacementPolicy": "Failed"})));
    let pod = job.running(&stage.east).remove(0);
    stage.set_worker(&stage.east, json!({"drain": true}));
    job.await_count("terminating", 1);
    stage.restart();
    stage.settle();
    assert_eq!(state(&job.get()), "Moving: The Job is leaving worker east: the worker is draining.");
    assert!(job.has_left(&stage.west));

    stage.east.kubelet.exit(&pod, 143);
    assert_eq!(count(&job.finish(&stage.west, 1)["status"]["failed"]), 0);
}

#[test]
fn a_drain_waits_for_jobs_that_must_stay_and_says_why() {
    let stage = Stage::new();
    stage.workers().iter().for_each(|worker| stage.provide_claim(worker));
    let claim = stage.start_on_east("claim", mounting_a_claim());
    let portable =
        stage.submit_with(json!({"name": "portable", "annotations": {names::PORTABLE: "true"}}), mounting_a_claim());
    let queue = stage.submit("queue", json!({"parallelism": 2}));
    portable.await_running(&stage.east, 1);
    queue.exit_first(&stage.east, 2, 0);
    queue.await_count("succeeded", 1);

    stage.set_worker(&stage.east, json!({"drain": true}));
    portable.await_running(&stage.west, 1);
    let east = stage
        .hub
        .await_object(&worker_cluster("east"), "waits for two", |east| items(&east["status"]["waitingFor"]).len() == 2);
    assert_contains(east["status"]["waitingFor"][0].to_string(), "PersistentVolumeClaim");
    assert_contains(east["status"]["waitingFor"][1].to_string(), "work-queue");
    claim.assert_undisturbed();
    assert!(!holds(&queue.get(), "Complete"));
    queue.finish(&stage.east, 1);

    claim.edit(json!({"suspend": true}));
    claim.await_state("Suspended:");
    claim.edit(json!({"suspend": false}));
    claim.await_state("west: the Job's PersistentVolumeClaim is on another worker");
}

#[test]
fn a_job_that_cannot_start_moves_and_does_not_bounce() {
    let stage = Stage::with(json!({"startTimeout": "4s"}));
    stage.make_namespace(&stage.west, json!({names::ACCEPT_JOBS: "true"}));
    let slow = stage.submit_with(json!({"name": "slow-image", "namespace": "default"}), pod_annotation(SLOW_IMAGE));
    // East's namespace is made `baseline`.
    let refused = stage.submit("refused", pod(json!({"hostPID": true})));
    let nowhere = stage.submit("unschedulable", pod(json!({"schedulerName": "absent"})));

    refused.await_running(&stage.west, 1);
    assert_contains(state(&refused.get()), "east: no pod reached a node within startTimeout (4s)");
    nowhere.await_state("No worker can take the Job. east, west: no pod reached a node within startTimeout");
    stage.settle();
    assert_eq!(nowhere.events("Dispatched").len(), 2);
    assert_eq!((worker(&slow.get()), slow.events("Moving").len()), ("east", 0), "a bound pod has started");
}

#[test]
fn a_mirror_that_something_else_holds_suspended_moves() {
    let stage = Stage::new();
    let job = stage.start_on_east("held", json!({}));
    stage.east.patch(&job.path, json!({"spec": {"suspend": true}}));
    job.await_condition("Suspended");
    stage.set_worker(&stage.east, json!({"startTimeout": "1s"}));
    assert!(!holds(&job.finish(&stage.west, 1), "Suspended"));
}
