//! Our image and chart on real kubelets, from nothing to a finished Job and back.

use std::{path::Path, sync::Arc};

use sandbox::{
    Image, Lab, Ledger,
    containers::{API_SERVER_FLAGS, Machine, isolated},
    helm,
};

use crate::{prelude::*, rules::*};

const OURS: &str = "--namespace=jobferry-system";

#[test]
#[ignore = "run by make test-containers"]
fn the_installed_pods_run_a_real_job_and_leave_nothing_stuck() {
    isolated(|| {
        let lab = Arc::new(Lab::start().unwrap());
        let start = |name| Cluster::start(&lab, name, API_SERVER_FLAGS, &Ledger::default()).unwrap();
        let (hub, east) = (start("hub"), start("east"));
        let hub_machine = Machine::start(&hub, json!([])).unwrap();
        let east_machine = Machine::start(&east, json!([{"key": TAINT, "effect": "NoExecute"}])).unwrap();
        let image = Image::jobferry(Path::new(JOBFERRY)).unwrap();
        [&hub_machine, &east_machine].iter().for_each(|machine| machine.load(&image).unwrap());
        hub_machine.add_network_plugin().unwrap();

        install(&hub, "hub.hostNetwork=true,hub.replicas=1");
        install(&east, "hub.enabled=false,agent.enabled=true");
        hold_node_until_its_network_works(&east, &east_machine);
        join(&hub, &east);
        run_job(&hub, &east, &east_machine);
        check_resolver_and_roots(&hub, &east);
        roll_agent(&east);
        uninstall(&hub, &east);
    });
}

/// No kube-proxy runs, so the pods need the API server's own address.
fn install(cluster: &Cluster, values: &str) {
    let server = format!("apiServer.host=127.0.0.1,apiServer.port={}", cluster.relay.port);
    helm::install(cluster, &["--set", values, "--set", &server]).unwrap();
}

fn hold_node_until_its_network_works(east: &Cluster, machine: &Machine) {
    let spec = json!({
        "conditions": [{"type": "Ready", "requiredStatus": "True"}],
        "nodeSelector": {"matchLabels": null},
        "taint": {"effect": "NoExecute"},
    });
    until("the rule is accepted", || east.apply(&rule("network", spec.clone()).to_string()).ok());
    east.await_object(&rule_path("network"), "holds the node", |rule| rule["status"]["heldNodes"] == 1);
    let node = east.get(&node_path(&machine.name));
    assert_contains(text(&condition(&node, "Ready")["message"]), "NetworkPluginNotReady");
}

fn join(hub: &Cluster, east: &Cluster) {
    east.install("worker").unwrap();
    east.kubectl(&["label", "namespace", "default", "jobferry.io/accept-jobs=true"]).unwrap();
    register(hub, "east", east.kubeconfig(json!({"token": east.token("jobferry-worker")})));
    hub.await_object(&worker_cluster("east"), "is Ready", |worker| holds(worker, "Ready"));
}

fn register(hub: &Cluster, name: &str, kubeconfig: Value) {
    let secret = json!({"metadata": {"name": name}, "stringData": {"kubeconfig": kubeconfig.to_string()}});
    hub.create(&SECRETS.within(names::NAMESPACE), secret);
    hub.add_worker_cluster(name, json!({}));
}

fn run_job(hub: &Cluster, east: &Cluster, machine: &Machine) {
    let main = container(json!({"image": "busybox:sandbox", "command": ["sh", "-c", "echo $((6 * 7))"]}));
    let spec = job_spec(merged(main, pod(json!({"hostNetwork": true}))));
    let job = JOBS.at(&key(&hub.create(&JOBS.within("default"), json!({"metadata": {"name": "real"}, "spec": spec}))));
    hub.await_object(&job, "waits", |job| state(job).starts_with("Waiting"));

    machine.add_network_plugin().unwrap();
    assert_eq!(worker(&hub.await_object(&job, "is complete", |job| holds(job, "Complete"))), "east");
    assert_eq!(east.kubectl(&["logs", "job/real"]).unwrap(), "42\n");
}

/// To find a certificate's issuer unknown, the hub has to look up the name and load the system's roots.
fn check_resolver_and_roots(hub: &Cluster, east: &Cluster) {
    let mut kubeconfig = east.kubeconfig(json!({"token": "none"}));
    kubeconfig["clusters"][0]["cluster"] = json!({"server": format!("https://localhost:{}", east.relay.port)});
    register(hub, "public", kubeconfig);
    let public = hub.await_object(&worker_cluster("public"), "is judged", |worker| worker["status"].is_object());
    assert_contains(text(&condition(&public, "Ready")["message"]), "UnknownIssuer");
}

/// The new pod needs the port of the old one, on the only node.
fn roll_agent(east: &Cluster) {
    east.kubectl(&["rollout", "restart", "deployment/jobferry-agent", OURS]).unwrap();
    east.kubectl(&["rollout", "status", "deployment/jobferry-agent", OURS, "--timeout=1m"]).unwrap();
}

fn uninstall(hub: &Cluster, east: &Cluster) {
    hub.kubectl(&["rollout", "status", "deployment/jobferry-hub", OURS, "--timeout=1m"]).unwrap();
    for (cluster, object) in [(hub, worker_cluster("public")), (east, rule_path("network"))] {
        assert_eq!(items(&cluster.get(&object)["metadata"]["finalizers"]).len(), 1);
        helm::uninstall(cluster).unwrap();
        until("our pods are gone", || cluster.list(&PODS.within(names::NAMESPACE)).is_empty().then_some(()));
        assert!(cluster.get(&object).is_object());
        cluster.delete(&object);
        cluster.await_gone(&object);
    }
}
