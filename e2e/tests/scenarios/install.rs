//! Installing, upgrading and uninstalling on a real API server. No pod runs here; `containers` has those.

use std::{fs, thread};

use jobferry::client::paths::{DEFINITIONS, DEPLOYMENTS, READINESS_RULES};
use sandbox::{helm, repository};

use crate::{prelude::*, rules::*};

const OURS: &str = "--selector=app.kubernetes.io/name=jobferry";
const OTHER_FINALIZER: &str = "example.com/other";

fn crd_path(name: &str) -> String {
    DEFINITIONS.at(&Key::new("", name))
}

fn kustomize(cluster: &Cluster, verb: &str, server: &str, flags: &[&str]) {
    let folder = repository(&format!("manifests/kustomize/{server}"));
    cluster.kubectl(&[&[verb, "--kustomize", folder.to_str().unwrap()], flags].concat()).unwrap();
}

/// A worker and a rule, with the finalizers that the servers would give them.
fn add_objects(cluster: &Cluster) {
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).unwrap();
    cluster.add_worker_cluster("east", json!({}));
    cluster.patch(&worker_cluster("east"), json!({"metadata": {"finalizers": [names::FINALIZER]}}));
    let finalizers = json!({"metadata": {"finalizers": [names::CLEANUP_TAINTS, OTHER_FINALIZER]}});
    cluster.create(&READINESS_RULES.all(), merged(rule("driver", json!({})), finalizers));
}

#[track_caller]
fn assert_only_the_objects_remain(cluster: &Cluster) {
    let kinds =
        "deployments,jobs,poddisruptionbudgets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    assert_eq!(cluster.kubectl(&["get", kinds, OURS, "--all-namespaces", "--output=name"]).unwrap(), "");
    let (worker, rule) = (cluster.get(&worker_cluster("east")), cluster.get(&rule_path("driver")));
    assert!(worker.is_object() && worker["metadata"]["finalizers"].is_null(), "{worker}");
    assert_eq!(rule["metadata"]["finalizers"], json!([OTHER_FINALIZER]));
}

fn run_jobferry(cluster: &Cluster, kubeconfig: Value, arguments: &[&str]) {
    let file = cluster.lab.write("uninstall.kubeconfig", &kubeconfig.to_string()).unwrap();
    let output = cluster.lab.command(JOBFERRY).args(arguments).env("KUBECONFIG", file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Does what the hook's container would, under its account, and then lets its pod succeed.
fn run_hook(cluster: &Cluster, server: &str) {
    let pods = paths::with(&PODS.all(), "labelSelector", format!("job-name=jobferry-{server}-uninstall"));
    let pod = until("the hook has a pod", || cluster.list(&pods).pop());
    let token = cluster.token(text(&pod["spec"]["serviceAccountName"]));
    let arguments: Vec<_> = items(&pod["spec"]["containers"][0]["args"]).iter().map(text).collect();
    run_jobferry(cluster, cluster.kubeconfig(json!({"token": token})), &arguments);
    cluster.patch(&PODS.status_at(&key(&pod)), json!({"status": {"phase": "Succeeded"}}));
}

/// Whether Pod Security lets a server's pod into our namespace.
fn admit(cluster: &Cluster, server: &str) -> Result<String, jobferry::client::Error> {
    let deployment = cluster.get(&DEPLOYMENTS.at(&Key::new(names::NAMESPACE, &format!("jobferry-{server}"))));
    let pod = merged(deployment["spec"]["template"].clone(), json!({"metadata": {"name": server}}));
    sandbox::RUNTIME.block_on(cluster.api.create(&paths::with(&PODS.within(names::NAMESPACE), "dryRun", "All"), &pod))
}

#[test]
fn helm_takes_over_a_manual_install_upgrades_its_crds_and_leaves_the_users_objects() {
    let cluster = Cluster::bare(&[]).unwrap();
    let (queues, both) = (crd_path("queues.jobferry.io"), "--set=agent.enabled=true");
    let is_current = || cluster.get(&queues)["spec"]["versions"][0].to_string().contains("guaranteed");
    // As of an older release, with another right and another field.
    let rights = fs::read_to_string(repository("manifests/hub.yaml")).unwrap();
    cluster.apply(&rights.replace("[priorityclasses]", "[older]")).unwrap();
    cluster.apply(&jobferry::api::crds().unwrap().replace("guaranteed", "older")).unwrap();
    add_objects(&cluster);
    assert_contains(helm::install(&cluster, &[both]).unwrap_err().to_string(), "cannot be imported");
    helm::install(&cluster, &[both, "--take-ownership", "--force-conflicts"]).unwrap();
    assert!(is_current());
    assert_contains(cluster.kubectl(&["get", "clusterrole/jobferry-hub", "-o=yaml"]).unwrap(), "priorityclasses");

    let older = cluster.get(&queues)["spec"].to_string().replace("guaranteed", "older");
    cluster.patch(&queues, json!({"spec": serde_json::from_str::<Value>(&older).unwrap()}));
    assert!(!is_current());
    helm::install(&cluster, &[both, "--force-conflicts"]).unwrap();
    assert!(is_current());

    thread::scope(|scope| {
        scope.spawn(|| helm::uninstall(&cluster).unwrap());
        ["agent", "hub"].iter().for_each(|server| run_hook(&cluster, server));
    });
    assert_only_the_objects_remain(&cluster);

    // The next install takes the kept CRDs back, but not one that is the Node Readiness Controller's.
    let rules = crd_path("nodereadinessrules.readiness.node.x-k8s.io");
    let mut versions = cluster.get(&rules)["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    versions[0]["selectableFields"] = json!([]);
    let theirs = json!({"metadata": {"labels": null, "annotations": null}, "spec": {"versions": versions}});
    let theirs = cluster.patch(&rules, theirs);
    helm::install(&cluster, &[both]).unwrap();
    assert_eq!(cluster.get(&rules)["spec"], theirs["spec"]);
}

#[test]
fn kustomize_installs_under_pod_security_and_leaves_the_users_objects() {
    let cluster = Cluster::bare(&[]).unwrap();
    let remove_finalizers = || {
        let kubeconfig = cluster.kubeconfig(cluster.certified("admin", "system:masters"));
        ["hub", "agent"].map(|server| run_jobferry(&cluster, kubeconfig.clone(), &["remove-finalizers", server]))
    };
    kustomize(&cluster, "apply", "agent", &[]);
    kustomize(&cluster, "apply", "hub", &[]);
    until("`restricted` is in force", || {
        admit(&cluster, "agent").err().filter(|e| e.to_string().contains("restricted"))
    });
    admit(&cluster, "hub").unwrap();
    kustomize(&cluster, "apply", "agent", &[]);
    until("the agent's manifests let its pod in", || admit(&cluster, "agent").ok());

    add_objects(&cluster);
    ["hub", "agent"].iter().for_each(|server| kustomize(&cluster, "delete", server, &[OURS]));
    remove_finalizers();
    assert_only_the_objects_remain(&cluster);

    // The command also ends a delete without the label, and does not mind a CRD that is gone.
    for (server, object, finalizer) in
        [("hub", worker_cluster("east"), names::FINALIZER), ("agent", rule_path("driver"), names::CLEANUP_TAINTS)]
    {
        kustomize(&cluster, "apply", server, &[]);
        cluster.patch(&object, json!({"metadata": {"finalizers": [finalizer]}}));
        thread::scope(|scope| {
            scope.spawn(|| kustomize(&cluster, "delete", server, &["--ignore-not-found", "--timeout=1m"]));
            cluster.await_object(&object, "is stuck", |object| object["metadata"]["deletionTimestamp"].is_string());
            remove_finalizers();
        });
    }
    assert_eq!(cluster.kubectl(&["get", "crd", "--output=name"]).unwrap(), "");
    remove_finalizers();
}
