//! Who is displaced, what it keeps, and who gets the room.

use sandbox::SLOW_EXIT;

use crate::prelude::*;

fn urgent(spec: Value) -> Value {
    merged(spec, class("urgent"))
}

fn stage(east: &[u32], west: &[u32]) -> Stage {
    let stage = Stage::with_gpus(east, west);
    stage.add_priority_class("urgent", json!({"value": 100}));
    stage
}

#[test]
fn a_victim_keeps_its_progress_spends_no_retry_and_says_who_displaced_it() {
    let stage = stage(&[4], &[]);
    let victim = stage.submit("victim", merged(merged(indexed(3, 2), json!({"backoffLimit": 0})), asking(2)));
    victim.exit_first(&stage.east, 2, 0);
    victim.await_count("succeeded", 1);
    victim.await_running(&stage.east, 2);

    let job = stage.start_on_east("job", urgent(asking(4)));
    let culprit = format!("preempted by Job {}/job", stage.namespace);
    assert_contains(victim.await_state("Waiting: No worker"), &culprit);
    assert_contains(until("the Event", || victim.events("Moving").pop()), &culprit);

    job.finish(&stage.east, 1);
    let status = victim.finish(&stage.east, 2)["status"].take();
    assert_eq!((count(&status["succeeded"]), count(&status["failed"])), (3, 0));
    assert_eq!(victim.indexes_run(&stage.east), [0, 1, 1, 2, 2]);
}

#[test]
fn only_those_go_whose_room_makes_the_pod_fit_and_that_can_move() {
    let stage = stage(&[4, 4, 4], &[]);
    stage.provide_claim(&stage.east);
    let halves = ["half-a", "half-b"].map(|name| stage.start_on_east(name, asking(2)));
    let whole = stage.start_on_east("whole", asking(4));
    let anchored = stage.start_on_east("anchored", merged(asking(4), mounting_a_claim()));
    stage.submit("too-large", urgent(asking(8))).await_state("Waiting");
    stage.submit("polite", merged(urgent(asking(4)), pod(json!({"preemptionPolicy": "Never"})))).await_state("Waiting");
    stage.submit("idle", merged(urgent(asking(4)), json!({"parallelism": 0}))).await_state("Waiting: No worker");
    whole.assert_undisturbed();

    stage.start_on_east("first", urgent(asking(4)));
    whole.await_state("It was preempted");
    halves.iter().for_each(Job::assert_undisturbed);
    stage.start_on_east("second", urgent(asking(4)));
    stage.submit("third", urgent(asking(4))).await_state("Waiting: No worker");
    anchored.assert_undisturbed();
}

#[test]
fn freed_room_goes_to_the_job_that_asked_even_across_a_restart() {
    let stage = stage(&[4, 4], &[]);
    let spared = stage.start_on_east("spared", asking(4));
    let victim = stage.start_on_east("victim", merged(asking(2), pod_annotation(SLOW_EXIT)));
    let job = stage.submit("job", urgent(asking(4)));
    job.await_state("The Job has room on worker east once the Jobs in its way have stopped.");
    victim.await_state("Moving");
    let small = stage.submit("small", asking(1));
    small.await_state("Waiting");

    stage.restart();
    stage.submit("tiny", command("true")).await_condition("Complete");
    stage.east.kubelet.exit(&victim.pods(&stage.east)[0], 143);
    job.await_running(&stage.east, 1);
    spared.assert_undisturbed();
    assert_eq!(worker(&small.get()), "");
}

#[test]
fn pods_that_wait_on_the_worker_do_not_take_the_freed_room() {
    let stage = stage(&[4], &[]);
    let victim = stage.start_on_east("victim", merged(asking(3), pod_annotation(SLOW_EXIT)));
    let wide = stage
        .submit("wide", merged(urgent(merged(indexed(4, 4), asking(1))), pod(json!({"preemptionPolicy": "Never"}))));
    until("three pods wait", || (wide.pods(&stage.east).len() == 4).then_some(()));

    let job = stage.submit("job", urgent(asking(3)));
    until("they are withdrawn", || (wide.pods(&stage.east).len() == 1).then_some(()));
    victim.await_count("terminating", 1);
    stage.east.kubelet.exit(&victim.pods(&stage.east)[0], 143);
    job.finish(&stage.east, 1);
    wide.await_running(&stage.east, 4);
    assert_eq!(wide.indexes_run(&stage.east), [0, 1, 2, 3]);
}

#[test]
fn a_queue_takes_back_its_guarantee_from_any_priority_and_no_more() {
    let stage = stage(&[4], &[]);
    let owner = stage.add_namespace("owner");
    stage.add_queue("owner", &owner, json!({"guaranteed": {GPU: 2}}));
    let borrowers = [0, 1, 2, 3].map(|n| stage.start_on_east(&format!("borrower-{n}"), urgent(asking(1))));
    let own = [0, 1, 2].map(|n| stage.submit_with(json!({"name": format!("own-{n}"), "namespace": owner}), asking(1)));
    own[..2].iter().for_each(|job| drop(job.await_running(&stage.east, 1)));
    borrowers[2..].iter().for_each(|job| drop(job.await_state("Waiting: No worker")));

    stage.settle();
    borrowers[..2].iter().chain(&own[..2]).for_each(Job::assert_undisturbed);
    stage.await_queue("owner", json!({"running": 2, "waiting": 1}));
}
