use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::names,
    observe::{Id, Key, Version},
};

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap()
}

fn signs(name: &str, patch: Value) -> Vec<Sign> {
    let labels = json!({"batch.kubernetes.io/job-name": "job", names::JOB_UID: "job", names::ATTEMPT: "1"});
    let mut pod = json!({"metadata": {"name": name, "uid": name, "labels": labels}});
    json_patch::merge(&mut pod, &patch);
    Sign::in_pod(&pod.to_string()).unwrap()
}

fn said(pod: Value) -> Vec<String> {
    signs("p", pod).iter().map(|sign| format!("{}: {}", sign.reason, sign.text)).collect()
}

fn ended(code: i32, reason: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": at(0)}})
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": "why"}})
}

fn main_is(state: Value) -> Value {
    json!({"status": {"containerStatuses": [{"name": "main", "state": state}]}})
}

fn run(worker: &str, job: &str) -> Run {
    Run {
        job: Id { key: Key::new("ns", job), uid: job.into(), version: Version(1) },
        attempt: 1,
        worker: worker.into(),
    }
}

fn leader() -> Folds {
    let mut folds = Folds::default();
    folds.is_leading = true;
    folds
}

fn note(folds: &mut Folds, run: Run, pod: &str, state: Value, now: Timestamp) {
    folds.note(run, signs(pod, main_is(state)).remove(0), now);
}

fn write(folds: &mut Folds, now: Timestamp) -> Option<Warning> {
    folds.next(now).inspect(|sent| folds.reply(sent, Some(sent.shown.clone()), now))
}

#[test]
fn a_containers_state_names_its_cause() {
    let cases = [
        (waiting("ErrImagePull"), "ImagePullFailed: pod p: container main cannot get its image: why"),
        (waiting("ImagePullBackOff"), "ImagePullFailed: pod p: container main cannot get its image: why"),
        (waiting("CreateContainerConfigError"), "CannotStart: pod p: container main cannot start: why"),
        (ended(128, "StartError"), "CannotStart: pod p: container main cannot start"),
        (ended(137, "OOMKilled"), "OOMKilled: pod p: container main ran out of memory (exit code 137)"),
        (ended(3, "Error"), "ContainerFailed: pod p: container main exited with code 3"),
    ];
    cases.into_iter().for_each(|(state, expected)| assert_eq!(said(main_is(state)), [expected]));
    for healthy in [waiting("ContainerCreating"), waiting("PodInitializing"), ended(0, "Completed")] {
        assert_eq!(said(main_is(healthy)), [""; 0]);
    }
}

#[test]
fn a_restart_shows_the_same_exit_and_a_stopped_sidecar_none() {
    let init = |status: Value, policy: &str| {
        let spec = json!({"initContainers": [{"name": "i", "restartPolicy": policy}]});
        json!({"spec": spec, "status": {"initContainerStatuses": [status]}})
    };
    let exited = json!({"name": "i", "state": ended(1, "Error")});
    let looping = json!({"name": "i", "state": waiting("CrashLoopBackOff"), "lastState": ended(1, "Error")});
    assert_eq!(said(init(looping.clone(), "Always")), ["ContainerFailed: pod p: init container i exited with code 1"]);
    assert_eq!(said(init(exited.clone(), "Always")), [""; 0]);
    assert_eq!(signs("p", init(exited, ""))[0].occurrence, signs("p", init(looping, ""))[0].occurrence);
}

#[test]
fn a_deleted_pod_is_trouble_only_if_it_was_evicted() {
    let mut pod = main_is(ended(143, "Error"));
    pod["metadata"] = json!({"deletionTimestamp": at(0)});
    assert_eq!(said(pod.clone()), [""; 0]);
    pod["status"]["conditions"] =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "why"}]);
    assert_eq!(said(pod), ["Evicted: pod p was evicted (PreemptionByScheduler): why"]);
    let failed = |reason| said(json!({"status": {"phase": "Failed", "reason": reason, "message": "why"}}));
    assert_eq!(failed("Evicted"), ["Evicted: pod p was evicted: why"]);
    assert_eq!(failed("OutOfcpu"), ["PodFailed: pod p was failed by its node (OutOfcpu): why"]);
}

#[test]
fn only_events_that_no_status_shows_and_that_do_not_pass_count() {
    let read = |reason: &str, message: &str| {
        let event = json!({"involvedObject": {"kind": "Pod", "name": "p"}, "reason": reason, "message": message});
        Sign::in_event(&event.to_string()).unwrap()
    };
    let mount = |name| read("FailedMount", &format!("failed for volume \"{name}\" : configmap \"{name}\" not found"));
    assert_ne!(mount("a").unwrap().variant, mount("b").unwrap().variant);
    assert!(mount("kube-root-ca.crt").is_none());
    assert!(read("BackOff", "Back-off pulling image").is_none());
}

#[test]
fn a_thousand_failing_pods_cause_few_writes_and_count_once_each() {
    let (mut folds, mut writes) = (leader(), Vec::new());
    for step in 0..3000 {
        note(&mut folds, run("east", "job"), &format!("p{}", step % 1000), ended(3, "Error"), at(step * 50));
        writes.extend(write(&mut folds, at(step * 50)));
    }
    assert_eq!(writes.len(), 7);
    assert_eq!((writes[0].shown.count, writes[6].shown.count), (1, 1000));
    assert_eq!(writes[0].occasion(), writes[6].occasion());
}

#[test]
fn a_flood_is_bounded_and_hides_no_other_reason_or_worker() {
    let mut folds = leader();
    (1..=255).for_each(|code| note(&mut folds, run("east", "job"), "p", ended(code, "Error"), at(0)));
    note(&mut folds, run("east", "job"), "p", ended(137, "OOMKilled"), at(0));
    note(&mut folds, run("west", "other"), "p", ended(1, "Error"), at(0));
    let writes: Vec<_> = (0..5000).filter_map(|now| Some((now, write(&mut folds, at(now))?))).collect();
    assert_eq!((writes.len(), writes[10].0, writes[10].1.reason), (11, 1000, "OOMKilled"));
    assert_eq!(&*writes[1].1.run.worker, "west");
}

#[test]
fn a_new_leader_repeats_nothing_and_counts_on() {
    let mut folds = leader();
    note(&mut folds, run("east", "old"), "p", ended(3, "Error"), at(1_800_000));
    assert!(folds.next(at(1_800_000)).is_none());

    note(&mut folds, run("east", "job"), "a", ended(3, "Error"), at(0));
    let sent = folds.next(at(0)).unwrap();
    let stored = Shown { count: 40, ..sent.shown.clone() };
    assert_eq!(sent.shown.over(&stored), None);
    folds.reply(&sent, Some(stored.clone()), at(0));
    note(&mut folds, run("east", "job"), "listed-late", ended(3, "Error"), at(0));
    let later = json!({"terminated": {"exitCode": 3, "finishedAt": at(1000)}});
    note(&mut folds, run("east", "job"), "new", later, at(1000));
    assert_eq!(write(&mut folds, at(1000)).unwrap().shown.over(&stored).unwrap().count, 41);
}

#[test]
fn a_failed_write_is_tried_again_after_a_pause_and_only_by_the_leader() {
    let mut folds = leader();
    note(&mut folds, run("east", "job"), "p", ended(3, "Error"), at(0));
    let sent = folds.next(at(0)).unwrap();
    folds.reply(&sent, None, at(0));
    folds.sweep(at(0), |_| true, |_, _| true);
    assert!(folds.next(at(999)).is_none() && folds.next_wake() == Some(at(1000)));
    folds.is_leading = false;
    assert!(folds.next(at(1000)).is_none() && folds.next_wake() == Some(at(60_000)));
    folds.is_leading = true;
    assert!(folds.next(at(1000)).is_some());
}

#[test]
fn lasting_trouble_is_renewed_until_its_pod_changes_or_its_job_goes() {
    for (exists, is_unchanged) in [(true, true), (true, false), (false, true)] {
        let mut folds = leader();
        note(&mut folds, run("east", "job"), "p", waiting("CreateContainerConfigError"), at(0));
        write(&mut folds, at(0)).unwrap();
        folds.sweep(at(1_800_000), |_| exists, |_, _| is_unchanged);
        let count = write(&mut folds, at(1_800_000)).map(|sent| sent.shown.count);
        assert_eq!(count, (exists && is_unchanged).then_some(1));
        assert_eq!(folds.next_wake().is_some(), count.is_some());
    }
}

#[test]
fn a_termination_message_is_cleaned_and_cut() {
    let mut folds = leader();
    let state = json!({"terminated": {"exitCode": 1, "message": "\u{1b}[2J\n".repeat(1000)}});
    note(&mut folds, run("east", "job"), "p", state, at(0));
    let message = write(&mut folds, at(0)).unwrap().shown.message;
    assert!(message.starts_with("On worker east, pod p: container main exited with code 1:  [2J "), "{message}");
    assert!(message.len() == 768 && !message.contains(char::is_control));
}
