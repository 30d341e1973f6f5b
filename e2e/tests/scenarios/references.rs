//! What a Job refers to goes with it, or keeps it from workers that lack it.

use base64::{Engine, prelude::BASE64_STANDARD};
use jobferry::client::paths::{CONFIG_MAPS, ROLE_BINDINGS, Resource, SERVICE_ACCOUNTS, SERVICES};

use crate::prelude::*;

impl Stage {
    fn path_of(&self, kind: Resource, name: &str) -> String {
        kind.at(&Key::new(&self.namespace, name))
    }

    fn add_object(&self, cluster: &Cluster, kind: Resource, name: &str, fields: Value) {
        cluster.create(&kind.within(&self.namespace), merged(json!({"metadata": {"name": name}}), fields));
    }

    /// Lets the hub read the Secrets of the scenario's namespace only.
    fn share_secrets(&self) {
        let subject = json!({"kind": "ServiceAccount", "name": "jobferry-hub", "namespace": names::NAMESPACE});
        let binding =
            json!({"roleRef": {"kind": "ClusterRole", "name": "jobferry-hub-secrets"}, "subjects": [subject]});
        self.add_object(&self.hub, ROLE_BINDINGS, "jobferry", binding);
    }
}

fn using(source: &str, name: &str) -> Value {
    container(json!({"envFrom": [{source: {"name": name}}]}))
}

fn data(value: &str) -> Value {
    json!({"data": {"key": value}})
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap()
}

#[test]
fn a_config_map_is_there_before_the_mirror_follows_edits_and_goes_with_its_last_job() {
    let stage = Stage::new();
    let (path, spec) = (stage.path_of(CONFIG_MAPS, "settings"), using("configMapRef", "settings"));
    let first = stage.submit("first", spec.clone());
    first.await_state("east, west: ConfigMap settings exists neither there nor on the hub");
    stage.add_object(&stage.hub, CONFIG_MAPS, "settings", merged(data("1"), json!({"binaryData": {"raw": "AP8="}})));
    first.await_running(&stage.east, 1);
    let copy = stage.east.get(&path);
    assert_eq!((&copy["data"]["key"], &copy["binaryData"]["raw"]), (&json!("1"), &json!("AP8=")));
    // All of a cluster's objects share one counter.
    assert!(version(&copy) < version(&stage.east.get(&first.path)) && stage.west.get(&path).is_null());

    let second = stage.start_on_east("second", spec);
    stage.hub.patch(&path, json!({"data": {"key": "2"}, "binaryData": null}));
    stage.east.await_object(&path, "is edited", |copy| copy["data"]["key"] == "2" && copy["binaryData"].is_null());
    stage.east.delete(&path);
    let again = stage.east.await_object(&path, "is back", |_| true);
    second.finish(&stage.east, 1);

    stage.set_worker(&stage.east, json!({"drain": true}));
    first.await_running(&stage.west, 1);
    stage.restart();
    stage.settle();
    assert_eq!(stage.east.get(&path), again, "the finished Job keeps it, and a restart writes nothing");
    assert_eq!(stage.west.get(&path)["data"]["key"], "2");
    first.delete();
    stage.west.await_gone(&path);
    stage.crash();
    second.delete();
    stage.restart();
    stage.east.await_gone(&path);
}

#[test]
fn a_workers_own_config_map_is_never_overwritten_and_rules_it_out_if_it_differs() {
    let stage = Stage::new();
    let path = stage.path_of(CONFIG_MAPS, "settings");
    stage.add_object(&stage.hub, CONFIG_MAPS, "settings", data("hub's"));
    for worker in stage.workers() {
        stage.make_namespace(worker, json!({names::ACCEPT_JOBS: "true"}));
        stage.add_object(worker, CONFIG_MAPS, "settings", data("own"));
    }
    stage.settle();
    let job = stage.submit("picky", using("configMapRef", "settings"));
    job.await_state("east, west: its own ConfigMap settings differs from the hub's");
    let own = stage.west.patch(&path, data("hub's"));
    job.await_running(&stage.west, 1);
    stage.hub.patch(&path, data("edited"));
    job.delete();
    job.await_left(&stage.west);
    stage.settle();
    assert_eq!((stage.west.get(&path), stage.east.get(&path)["data"]["key"].take()), (own, json!("own")));
}

#[test]
fn optional_references_and_the_workers_own_hold_nothing_up() {
    let stage = Stage::new();
    let volumes = json!([
        {"name": "a", "configMap": {"name": "later", "optional": true}},
        {"name": "b", "secret": {"secretName": "never", "optional": true}},
        {"name": "c", "configMap": {"name": "kube-root-ca.crt"}},
    ]);
    let job = stage.start_on_east("easy", pod(json!({"volumes": volumes, "serviceAccountName": "default"})));
    let path = stage.path_of(CONFIG_MAPS, "later");
    stage.add_object(&stage.hub, CONFIG_MAPS, "later", data("1"));
    stage.east.await_object(&path, "is copied", |_| true);
    stage.hub.delete(&path);
    stage.east.await_gone(&path);
    job.assert_undisturbed();
}

#[test]
fn a_secret_stays_on_the_hub_unless_the_worker_has_copy_secrets() {
    let stage = Stage::new();
    let (path, terminal) = (stage.path_of(SECRETS, "login"), stage.terminal());
    let secret = |value: &str| data(&BASE64_STANDARD.encode(value));
    stage.add_object(&stage.hub, SECRETS, "login", secret("first"));
    let job = stage.submit("needy", using("secretRef", "login"));
    job.await_state("east, west: Secret login does not exist there, and its WorkerCluster has no copySecrets");

    terminal.run("join west --copy-secrets").unwrap();
    job.await_state("west: the hub may not read its own Secrets");
    stage.share_secrets();
    job.await_running(&stage.west, 1);
    assert!(stage.west.get(&path)["data"] == secret("first")["data"] && stage.east.get(&path).is_null());
    stage.hub.patch(&path, secret("second"));
    stage.west.await_object(&path, "is edited", |copy| copy["data"] == secret("second")["data"]);
    stage.crash();
    stage.hub.delete(&path);
    stage.add_object(&stage.hub, SECRETS, "login", merged(secret("third"), json!({"type": "example.com/other"})));
    stage.restart();
    stage.west.await_object(&path, "has the new type", |copy| copy["type"] == "example.com/other");

    let token = json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}}, "type": names::ACCOUNT_TOKEN});
    stage.add_object(&stage.hub, SECRETS, "token", token);
    stage.submit("greedy", using("secretRef", "token")).await_state("west: Secret token exists neither there nor");

    let close = |value: Value| {
        stage.west.patch(&stage.namespace_path(), json!({"metadata": {"labels": {names::ACCEPT_JOBS: value}}}))
    };
    close("false".into());
    stage.restart();
    stage.hub.patch(&path, secret("fourth"));
    stage.west.await_object(&path, "follows in a closed namespace", |copy| copy["data"] == secret("fourth")["data"]);
    close(Value::Null);

    assert_contains(terminal.run("join west --copy-secrets=false").unwrap(), "Took back the rights");
    assert!(stage.west.get(&path).is_null());
    terminal.run("join west --copy-secrets").unwrap();
    stage.west.await_object(&path, "is back", |_| true);
    job.finish(&stage.west, 1);
    terminal.run("leave west").unwrap();
    assert!(stage.west.get(&path).is_null() && stage.west.list(&ROLE_BINDINGS.within(&stage.namespace)).is_empty());
}

#[test]
fn a_job_goes_where_its_secret_account_claim_and_runtime_class_are() {
    let stage = Stage::new();
    stage.workers().iter().for_each(|worker| stage.make_namespace(worker, json!({names::ACCEPT_JOBS: "true"})));
    let fields = json!({"serviceAccountName": "robot", "imagePullSecrets": [{"name": "registry"}]});
    let job = stage.submit("homely", merged(mounting_a_claim(), pod(fields)));
    let reason = job.await_state("east, west: PersistentVolumeClaim data does not exist there, and Secret registry");
    assert_contains(
        reason,
        "ServiceAccount robot does not exist there, and is made only in namespaces that jobferry made",
    );
    stage.provide_claim(&stage.west);
    stage.add_object(&stage.west, SERVICE_ACCOUNTS, "robot", json!({}));
    job.await_state("west: Secret registry does not exist there");
    stage.add_object(&stage.west, SECRETS, "registry", json!({}));
    job.await_running(&stage.west, 1);
    assert_eq!(job.events("Moving").len(), 0);
    stage.submit("sandboxed", pod(json!({"runtimeClassName": "gvisor"}))).await_state("RuntimeClass gvisor");
}

#[test]
fn a_headless_service_is_copied_and_an_account_is_made_bare() {
    let stage = Stage::new();
    let (service, account) = (stage.path_of(SERVICES, "peers"), stage.path_of(SERVICE_ACCOUNTS, "robot"));
    let spec = json!({"clusterIP": "None", "selector": {"job-name": "ring"}, "ports": [{"port": 80}]});
    stage.add_object(&stage.hub, SERVICES, "peers", json!({"spec": spec}));
    stage.add_object(&stage.hub, SERVICE_ACCOUNTS, "robot", json!({"metadata": {"annotations": {"role": "admin"}}}));
    let job = stage.start_on_east("ring", pod(json!({"subdomain": "peers", "serviceAccountName": "robot"})));
    assert!(stage.east.get(&account)["metadata"]["annotations"]["role"].is_null());
    stage.hub.patch(&service, json!({"spec": {"ports": [{"port": 81}], "publishNotReadyAddresses": true}}));
    let copy = stage.east.await_object(&service, "is edited", |copy| copy["spec"]["ports"][0]["port"] == 81);
    assert_eq!(merged(copy["spec"].clone(), json!({"ports": null})), {
        merged(stage.hub.get(&service)["spec"].take(), json!({"ports": null}))
    });
    job.delete();
    [service, account].iter().for_each(|path| stage.east.await_gone(path));
}

#[test]
fn a_mirror_whose_record_cannot_be_read_keeps_its_copies() {
    let stage = Stage::new();
    let job = stage.start_on_east("frozen", pod(json!({"serviceAccountName": "robot"})));
    let (path, status) = (stage.path_of(SERVICE_ACCOUNTS, "robot"), format!("{}/status", job.path));
    let account = stage.east.get(&path);
    let later = json!([{"type": names::PLACEMENT, "status": "True", "message": "{\"v\":99}"}]);
    stage.hub.patch(&status, json!({"status": {"conditions": later}}));
    job.await_state("StatusStale");
    stage.restart();
    stage.settle();
    assert_eq!(stage.east.get(&path), account);
    job.delete();
    stage.east.await_gone(&path);
}

#[test]
fn a_job_whose_copy_is_refused_says_so_and_goes_elsewhere() {
    let stage = Stage::new();
    stage.make_namespace(&stage.east, json!({names::ACCEPT_JOBS: "true"}));
    stage.add_object(&stage.east, paths::RESOURCE_QUOTAS, "none", json!({"spec": {"hard": {"configmaps": "0"}}}));
    let quota = stage.path_of(paths::RESOURCE_QUOTAS, "none");
    stage.east.await_object(&quota, "is counted", |quota| quota["status"]["used"].is_object());
    stage.add_object(&stage.hub, CONFIG_MAPS, "settings", data("1"));
    let job = stage.submit("moved", using("configMapRef", "settings"));
    job.await_running(&stage.west, 1);
    assert_contains(state(&job.get()), "the copy of ConfigMap settings was refused");

    stage.east.delete(&quota);
    stage.start_on_east("next", using("configMapRef", "settings"));
}
