//! `jobferry hub` and `jobferry crds` as programs.

use crate::prelude::*;

#[test]
fn bad_flags_are_refused_at_the_start() {
    assert_contains(complaint(&["hub", "--managed-by=kubernetes.io/job-controller"]), "reserved for the built-in");
    assert_contains(complaint(&["hub", "--managed-by=argo-workflows-controller"]), "a slash and a path");
    assert_contains(complaint(&["hub", "--kubeconfig=/no/such/file"]), "/no/such/file");

    let broken = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&broken, "users:\n- name: a\n  user: {token: s3cret\n").unwrap();
    let message = complaint(&["hub", "--kubeconfig", broken.path().to_str().unwrap()]);
    assert!(message.contains("not valid YAML") && !message.contains("s3cret"), "{message}");
}

#[test]
fn only_jobs_with_a_claimed_value_are_touched() {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({}));
    stage.hub.add_node("hub-1", json!({}));
    stage.register(&stage.east, json!({}));
    stage.add_replica(&["--managed-by=a.example/one", "--managed-by=a.example/two"]);
    let managed = |name, by: Value| stage.submit(name, merged(command("true"), json!({"managedBy": by})));
    let unclaimed = managed("unclaimed", names::DISPATCHER.into());
    let before = unclaimed.get();
    let local = managed("local", "kubernetes.io/job-controller".into());

    for claimed in [managed("one", "a.example/one".into()), managed("two", "a.example/two".into())] {
        assert_eq!(worker(&claimed.await_condition("Complete")), "east");
    }
    assert_eq!(condition(&local.await_condition("Complete"), names::DISPATCHED), &Value::Null);
    assert_eq!(unclaimed.get(), before);
    assert_eq!(stage.east.list(&JOBS.all()).len(), 2);
}

#[test]
fn a_dispatch_is_logged_counted_and_recorded_once() {
    let stage = Stage::new();
    let job = stage.submit("slow", pod_annotation(sandbox::SLOW_IMAGE));
    until("the Event", || job.events("Dispatched").pop());
    let replica = stage.replica();
    assert_eq!([replica.fetch("/healthz"), replica.fetch("/readyz")], [Some("ok\n".into()), Some("ok\n".into())]);
    assert_eq!([replica.metric("jobferry_dispatches_total"), replica.metric("jobferry_ready_workers")], [1, 2]);
    assert_contains(replica.log(), "Dispatched to worker east");
    replica.terminate();
    assert!(replica.await_exit().success());

    stage.restart();
    job.edit(json!({"activeDeadlineSeconds": 3600}));
    stage.east.await_object(&job.path, "changed", |mirror| mirror["spec"]["activeDeadlineSeconds"] == 3600);
    stage.settle();
    assert_eq!(job.events("Dispatched"), ["Dispatched to worker east"]);
}

#[test]
fn a_hub_that_cannot_reach_its_cluster_is_alive_but_not_ready() {
    let stage = Stage::empty();
    stage.hub.relay.set(Traffic::Cut);
    let [waiting, stopped] = [stage.add_replica(&[]), stage.add_replica(&[])];
    for replica in [&waiting, &stopped] {
        until("the cause is logged", || replica.log().contains("cannot read the hub's").then_some(()));
        assert_eq!([replica.fetch("/healthz"), replica.fetch("/readyz")], [Some("ok\n".into()), None]);
    }
    stopped.terminate();
    assert!(stopped.await_exit().success());
    stage.hub.relay.set(Traffic::Flowing);
    until("it is ready", || waiting.fetch("/readyz"));
}

#[test]
fn the_crd_fills_in_defaults_and_refuses_bad_values() {
    let stage = Stage::empty();
    let example = std::fs::read_to_string(sandbox::repository("config/worker.yaml")).unwrap();
    let refusals = [
        ("15m", "500ms", "at least 1s"),
        ("10m", "soon", "such as 90s"),
        ("10m", "-5m", "at least 1s"),
        ("    name: east", "    name: other/east", "without a namespace"),
        ("metadata:\n  name: east", &format!("metadata:\n  name: {}", "e".repeat(64)), "at most 63"),
    ];
    for (good, bad, message) in refusals {
        assert_contains(stage.hub.apply(&example.replace(good, bad)).unwrap_err().to_string(), message);
    }
    stage.hub.apply(&example).unwrap();
    stage.add_worker_cluster("bare", json!({}));
    let spec = stage.hub.get(&worker_cluster("bare"))["spec"].take();
    assert_eq!(
        [&spec["lostAfter"], &spec["startTimeout"], &spec["kubeconfigSecretRef"]["key"]],
        ["15m", "10m", "kubeconfig"]
    );

    stage.add_replica(&[]);
    for (i, span) in ["1s", "1h30m", "1.5h", "90m", "1500ms", "0h1m0s", "2000000h"].into_iter().enumerate() {
        stage.add_worker_cluster(&format!("span-{i}"), json!({"lostAfter": span}));
        stage.await_reason(&format!("span-{i}"), "SecretMissing");
    }
}

#[test]
fn a_hub_whose_server_drops_managed_by_exits_unless_it_may_not_ask() {
    let (stage, lab) = (Stage::empty(), sandbox::Lab::start().unwrap().into());
    let hub = Cluster::start(&lab, "hub", &["--feature-gates=JobManagedBy=false"], &stage.ledger).unwrap();
    hub.install("hub").unwrap();
    stage.install_crds(&hub).unwrap();
    let job = hub.create(&JOBS.within("default"), json!({"metadata": {"name": "job"}, "spec": job_spec(json!({}))}));
    assert_eq!(job["spec"]["managedBy"], Value::Null);
    let start = || stage.keep(stage.start_server(&hub, "hub", stage.jobferry().arg("hub")).unwrap());

    let refusing = start();
    assert_eq!(refusing.await_exit().code(), Some(1));
    assert_contains(refusing.log(), "turn on the feature gate JobManagedBy");

    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/jobferry-hub";
    let mut rules = items(&hub.get(role)["rules"]).to_vec();
    rules.retain(|rule| rule["nonResourceURLs"].is_null());
    hub.patch(role, json!({"rules": rules}));
    let user = "--as=system:serviceaccount:jobferry-system:jobferry-hub";
    until("the right is gone", || hub.kubectl(&["auth", "can-i", "get", "/metrics", user]).err());
    let unsure = start();
    until("it leads", || unsure.is_leading().then_some(()));
    assert_contains(unsure.log(), "cannot check that the hub's API server keeps spec.managedBy");
}
