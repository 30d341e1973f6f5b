//! Our image and chart on real kubelets, from nothing to a finished Job and back.

use std::{path::Path, sync::Arc};

use sandbox::{
    Image, Lab, Ledger, Terminal,
    containers::{API_SERVER_FLAGS, Machine, isolated},
    helm,
};

use crate::{prelude::*, rules::*};

const OURS: &str = "--namespace=jobferry-system";
/// Like a real one, it fails unless it can write its cache.
const PLUGIN: &str = r#"set -e; true > /tmp/lock; true > "$HOME/cache"; printf %s "$CREDENTIAL""#;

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

        install_hub(&hub, json!({}));
        install(&east, json!({"hub": {"enabled": false}, "agent": {"enabled": true}}));
        hold_node_until_its_network_works(&east, &east_machine);
        let terminal = Terminal::admin(Path::new(JOBFERRY), &[&hub, &east]).unwrap();
        terminal.run("join east --context east").unwrap();
        run_job(&hub, &east, &east_machine);
        terminal.run("leave east --context east --timeout 1m").unwrap();
        east.await_gone(&JOBS.at(&Key::new("default", "real")));

        add_plugin(&hub, &east);
        terminal.run("join east --context east --user robot").unwrap();
        terminal.run("leave east --context east --timeout 1m").unwrap();
        check_resolver_and_roots(&hub, &east);
        roll_agent(&east);
        uninstall(&hub, &east);
    });
}

/// On the host's network, with the API server's own address. `walk_in_containers` has the default hub.
fn install(cluster: &Cluster, mut values: Value) {
    values["apiServer"] = json!({"host": "127.0.0.1", "port": cluster.relay.port});
    helm::install(cluster, &["--set-json", &values.to_string()]).unwrap();
}

fn install_hub(hub: &Cluster, values: Value) {
    install(hub, json!({"hub": merged(json!({"hostNetwork": true, "replicas": 1}), values)}));
}

/// An upgrade, whose init container brings a shell to run [`PLUGIN`].
fn add_plugin(hub: &Cluster, east: &Cluster) {
    let (certificate, key) = east.lab.certify("robot", "none").unwrap();
    let credential = json!({"status": {"clientCertificateData": certificate, "clientKeyData": key}});
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/plugins/sh", "args": ["-c", PLUGIN]});
    let mounts = json!([{"name": "plugins", "mountPath": "/plugins"}]);
    let copy = ["sh", "-c", "cp /bin/sh /plugins"];
    let values = json!({
        "credentialPlugins": east.kubeconfig(json!({"exec": exec})),
        "env": [{"name": "CREDENTIAL", "value": credential.to_string()}],
        "initContainers": [{"name": "plugin", "image": "busybox:sandbox", "command": copy, "volumeMounts": mounts}],
        "extraVolumes": [{"name": "plugins", "emptyDir": {}}],
        "extraVolumeMounts": mounts,
    });
    install_hub(hub, values);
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

fn run_job(hub: &Cluster, east: &Cluster, machine: &Machine) {
    let main = container(json!({"image": "busybox:sandbox", "command": ["sh", "-c", "echo $((6 * 7))"]}));
    let spec = job_spec(main);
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
    let secret = json!({"metadata": {"name": "public"}, "stringData": {"kubeconfig": kubeconfig.to_string()}});
    hub.create(&SECRETS.within(names::NAMESPACE), secret);
    hub.add_worker_cluster("public", json!({}));
    let is_distrusted = |worker: &Value| text(&condition(worker, "Ready")["message"]).contains("UnknownIssuer");
    hub.await_object(&worker_cluster("public"), "has an unknown issuer", is_distrusted);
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
