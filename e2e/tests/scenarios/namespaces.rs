//! The hub grants no extra rights.

use crate::prelude::*;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const WARN: &str = "pod-security.kubernetes.io/warn";

fn label(cluster: &Cluster, path: &str, labels: Value) {
    cluster.patch(path, json!({"metadata": {"labels": labels}}));
}

#[test]
fn a_namespace_that_we_make_is_baseline_and_then_follows_the_hub() {
    let stage = Stage::new();
    let path = stage.namespace_path();
    let privileged = stage.submit("privileged", container(json!({"securityContext": {"privileged": true}})));
    let refusals = paths::with(&paths::EVENTS.within(&stage.namespace), "fieldSelector", "reason=FailedCreate");
    assert_contains(text(&until("its pod is refused", || stage.east.list(&refusals).pop())["message"]), "baseline");
    assert_eq!(privileged.runs().len(), 0);
    privileged.delete();

    label(&stage.hub, &path, json!({ENFORCE: "restricted", WARN: "restricted"}));
    let labels = |twin: &Value| json!([twin["metadata"]["labels"][ENFORCE], twin["metadata"]["labels"][WARN]]);
    stage.east.await_object(&path, "is restricted", |twin| labels(twin) == json!(["restricted", "restricted"]));
    stage.set_worker(&stage.east, json!({"cordon": true}));
    stage.submit("next", json!({}));
    assert_eq!(labels(&stage.west.await_object(&path, "exists", |_| true)), json!(["restricted", "restricted"]));

    label(&stage.hub, &path, json!({ENFORCE: null, WARN: null}));
    stage.east.await_object(&path, "is baseline", |twin| labels(twin) == json!(["baseline", null]));
}

#[test]
fn an_existing_namespace_is_used_once_its_operator_runs_the_given_command() {
    let stage = Stage::new();
    stage.workers().iter().for_each(|worker| stage.make_namespace(worker, json!({})));
    let job = stage.submit("guest", json!({}));
    let message = job.await_state("east, west: namespace");
    let command = message.split_once("kubectl ").unwrap().1.trim_end_matches(").");
    stage.west.kubectl(&command.split(' ').collect::<Vec<_>>()).unwrap();
    job.await_running(&stage.west, 1);
    assert!(stage.west.get(&stage.namespace_path())["metadata"]["labels"][ENFORCE].is_null());
}

#[test]
fn default_is_closed_like_any_other_namespace() {
    let stage = Stage::new();
    let default = NAMESPACES.at(&Key::new("", "default"));
    label(&stage.east, &default, json!({names::ACCEPT_JOBS: null}));
    stage.submit_with(json!({"name": "guest", "namespace": "default"}), json!({})).await_running(&stage.west, 1);
    label(&stage.east, &default, json!({names::ACCEPT_JOBS: "true"}));
}

#[test]
fn looser_and_system_namespaces_are_never_used() {
    let stage = Stage::new();
    label(&stage.hub, &stage.namespace_path(), json!({ENFORCE: "baseline"}));
    stage.make_namespace(&stage.east, json!({names::ACCEPT_JOBS: "true"}));
    stage.make_namespace(&stage.west, json!({names::ACCEPT_JOBS: "true", ENFORCE: "privileged"}));
    let job = stage.submit("guarded", json!({}));
    job.await_state("enforces Pod Security privileged:latest, looser than the hub's baseline:latest");
    label(&stage.west, &stage.namespace_path(), json!({ENFORCE: "baseline"}));
    job.await_running(&stage.west, 1);

    for namespace in ["kube-system", "kube-public", names::NAMESPACE] {
        label(&stage.east, &NAMESPACES.at(&Key::new("", namespace)), json!({names::ACCEPT_JOBS: "true"}));
        stage
            .submit_with(json!({"name": "intruder", "namespace": namespace}), json!({}))
            .await_state("reserved for the system");
    }
    assert_eq!(stage.east.list(&JOBS.all()).len(), 0);
}
