//! `join` and `leave`.

use std::{path::Path, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use jobferry::client::paths::{DEPLOYMENTS, READINESS_RULES};
use sandbox::{Ledger, Terminal, output};

use crate::{prelude::*, rules::*};

const KINDS: &str = "serviceaccounts,secrets,deployments,roles,rolebindings,clusterroles,clusterrolebindings,crds,\
                     validatingadmissionpolicies,validatingadmissionpolicybindings";

/// A hub that runs, and no worker.
fn hub_alone() -> (Stage, Terminal) {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({}));
    stage.add_replica(&[]);
    let terminal = stage.terminal();
    (stage, terminal)
}

fn inventory(cluster: &Cluster) -> String {
    let all = cluster.kubectl(&["get", KINDS, "--all-namespaces", "--output=name"]).unwrap();
    all.lines().filter(|line| *line != "serviceaccount/default").collect::<Vec<_>>().join("\n")
}

fn stored(stage: &Stage, worker: &str) -> Value {
    let secret = stage.hub.get(&SECRETS.at(&Key::new(names::NAMESPACE, worker)));
    serde_json::from_slice(&BASE64_STANDARD.decode(text(&secret["data"]["kubeconfig"])).unwrap()).unwrap()
}

fn labels(cluster: &Cluster, namespace: &str) -> Value {
    cluster.get(&NAMESPACES.at(&Key::new("", namespace)))["metadata"]["labels"].take()
}

#[test]
fn a_bare_cluster_joins_with_the_agent_runs_a_job_and_leaves_as_it_was() {
    let (stage, _) = hub_alone();
    let north = Cluster::start(&stage.hub.lab, "north", &[], &Ledger::default()).unwrap();
    north.add_node("north-1", json!({}));
    let (terminal, before) = (Terminal::admin(Path::new(JOBFERRY), &[&stage.hub, &north]).unwrap(), inventory(&north));

    let join = "join north --context north --agent";
    assert_contains(terminal.complaint(join), "pass --image");
    assert_eq!(inventory(&north), before);
    let said = terminal.run(&format!("{join} --image registry.example/jobferry:1")).unwrap();
    assert_contains(&said, "the namespace default is opened");
    assert_contains(&said, "north is Ready");
    let agent = DEPLOYMENTS.at(&Key::new(names::NAMESPACE, "jobferry-agent"));
    assert_eq!(north.get(&agent)["spec"]["template"]["spec"]["containers"][0]["image"], "registry.example/jobferry:1");

    let job = stage.submit_with(json!({"name": "first", "namespace": "default"}), json!({}));
    job.await_running(&north, 1);
    assert_contains(terminal.complaint("leave north --timeout 1ms"), "it still has Jobs");
    assert_contains(terminal.complaint(join), "north is leaving");
    until("the rule is accepted", || north.apply(&rule("driver", json!({})).to_string()).ok());
    let said = thread::scope(|scope| {
        let leave = scope.spawn(|| terminal.run("leave north").unwrap());
        job.finish(&north, 1);
        leave.join().unwrap()
    });
    assert_contains(said, "The agent stays");

    north.delete(&READINESS_RULES.all());
    terminal.run("leave north").unwrap();
    until("all is as it was", || (inventory(&north) == before).then_some(()));
    north.await_gone(&NAMESPACES.at(&Key::new("", names::NAMESPACE)));
    assert!(labels(&north, "default")[names::ACCEPT_JOBS].is_null());
    assert_eq!(stage.hub.list(&SECRETS.within(names::NAMESPACE)).len(), 0);
}

#[test]
fn a_repeated_join_changes_nothing_and_rotating_disturbs_no_job() {
    let (stage, terminal) = hub_alone();
    let (before, opened) = (inventory(&stage.east), format!("{}-open", stage.namespace));
    let server = format!("https://localhost:{}", stage.east.relay.port);
    let join = format!("join east -n {opened} --server {server}");
    terminal.run(&format!("{join} --tls-server-name 127.0.0.1")).unwrap();
    assert_eq!(labels(&stage.east, &opened)["pod-security.kubernetes.io/enforce"], "baseline");
    let (first, job) = (stored(&stage, "east"), stage.start_on_east("kept", json!({})));
    let user = |kubeconfig: &Value| kubeconfig["users"][0]["user"].clone();
    assert_eq!(user(&first).as_object().unwrap().keys().collect::<Vec<_>>(), ["token"]);

    stage.set_worker(&stage.east, json!({"preference": 7}));
    assert!(!terminal.run("join east").unwrap().contains("default"));
    assert_eq!(stored(&stage, "east"), first);
    assert_eq!(stage.hub.get(&worker_cluster("east"))["spec"]["preference"], 7);

    assert_contains(terminal.run("join east --rotate").unwrap(), "Revoked");
    let second = stored(&stage, "east");
    assert!(second["clusters"] == first["clusters"] && user(&second) != user(&first));
    let as_before = Terminal::new(&stage.hub.lab.programs.join("kubectl"), &stage.hub.lab, [first]).unwrap();
    until("the old token is refused", || as_before.run("get nodes").err());
    stage.settle();
    job.assert_undisturbed();

    assert_contains(terminal.complaint(&format!("{join} --timeout 3s")), "TLSFailed");
    terminal.run(&format!("{join} --tls-server-name 127.0.0.1")).unwrap();
    terminal.run("leave east --drain").unwrap();
    job.await_left(&stage.east);
    assert_eq!(inventory(&stage.east), before);
    let left = labels(&stage.east, &opened);
    assert!(left[names::ACCEPT_JOBS].is_null() && left["pod-security.kubernetes.io/enforce"] == "baseline");
}

#[test]
fn a_dry_run_changes_nothing_and_prints_what_a_join_would_make() {
    let (stage, terminal) = hub_alone();
    let before = inventory(&stage.east);
    let [on_worker, on_hub, both] = ["=worker", "=hub", ""]
        .map(|part| output(&mut terminal.command(&format!("join east --dry-run{part}"))).unwrap());
    assert_eq!(both, format!("{on_worker}{on_hub}"));
    assert!(inventory(&stage.east) == before && stage.hub.get(&worker_cluster("east")).is_null());

    let only_new: Vec<_> = on_worker.split("---\n").filter(|object| !object.contains("kind: Namespace")).collect();
    stage.east.apply(&only_new.join("---\n")).unwrap();
    stage.hub.apply(&on_hub).unwrap();
    let applied = inventory(&stage.east);
    terminal.run("join east").unwrap();
    let joined = inventory(&stage.east);
    let added: Vec<_> = joined.lines().filter(|line| !applied.contains(line)).collect();
    std::assert_matches!(added[..], [token] if token.starts_with("secret/"));

    let print = |flags: &str| output(&mut terminal.command(&format!("join east --dry-run=worker {flags}"))).unwrap();
    let opening = format!("-n {}-new", stage.namespace);
    let first = print(&opening);
    terminal.run(&format!("join east {opening}")).unwrap();
    assert!(first.contains("enforce: baseline") && print(&opening) == first && print("") == first);
    terminal.run("leave east").unwrap();
    assert_eq!(inventory(&stage.east), before);
}

#[test]
fn mistakes_are_named_before_anything_changes() {
    let (stage, terminal) = hub_alone();
    terminal.run("join east").unwrap();
    stage.set_kubeconfig("taken", "something else");
    let before = [&stage.hub, &stage.east, &stage.west].map(inventory);
    let mistakes = [
        ("join East", "lower-case"),
        ("join south", "no context \"south\", only [\"hub\", \"east\", \"west\"]"),
        ("join self --context hub", "the hub itself"),
        ("join twin --context east", "the cluster of the worker east"),
        ("join east --context west", "another cluster"),
        ("join taken --context west", "not from a join"),
        ("join west -n kube-system", "reserved"),
        ("join west --user admin", "is you"),
        ("join west --server http://west.example", "https://"),
        ("leave west --context east", "the cluster of the worker east"),
        ("leave east --context west", "another cluster"),
    ];
    mistakes.iter().for_each(|(line, cause)| assert_contains(terminal.complaint(line), cause));
    assert_eq!([&stage.hub, &stage.east, &stage.west].map(inventory), before);

    stage.east.relay.set(Traffic::Cut);
    assert_contains(terminal.complaint("leave east"), "nothing was changed");
    terminal.run("leave east --out-of-service").unwrap();
    stage.east.relay.sever();
    terminal.run("leave east").unwrap();
    assert_eq!(labels(&stage.east, "default")[names::ACCEPT_JOBS], "true", "its operator had opened it too");

    stage.crash();
    assert_contains(
        terminal.complaint("join west --timeout 1ms --server https://localhost:1"),
        "is `jobferry hub` running?",
    );
    terminal.complaint("join west --timeout 1ms");
    assert!(!stored(&stage, "west").to_string().contains("localhost"), "an address that never worked is not kept");
    stage.restart();
    terminal.run("leave west").unwrap();
}

#[test]
fn a_worker_that_was_added_by_hand_can_be_joined() {
    let stage = Stage::new();
    let (terminal, job) = (stage.terminal(), stage.start_on_east("kept", json!({})));
    terminal.run("join east").unwrap();
    stage.hub.await_object(&worker_cluster("east"), "has a lasting token", |east| {
        east["status"]["credentialExpires"].is_null()
    });
    job.assert_undisturbed();
    job.finish(&stage.east, 1);
    terminal.run("leave east").unwrap();
    assert!(stored(&stage, "east").is_object(), "the Secret is not from a join");
}

#[test]
fn a_new_identity_leaves_the_old_one_nothing_and_no_revoked_token_returns() {
    let (stage, terminal) = hub_alone();
    terminal.run("join e --context east --copy-secrets").unwrap();
    let first = stored(&stage, "e");
    terminal.complaint("join e --user robot --copy-secrets=false --timeout 1ms");
    let bindings = stage.east.kubectl(&["get", "clusterrolebindings,rolebindings", "-A", "-o=wide"]).unwrap();
    assert!(!bindings.contains("jobferry-system/jobferry-worker-") && bindings.contains("robot"), "{bindings}");
    terminal.run("join e --rotate").unwrap();
    let secrets = |cluster: &Cluster| cluster.list(&SECRETS.within(names::NAMESPACE)).len();
    assert!(stored(&stage, "e")["users"] != first["users"] && secrets(&stage.east) == 2);

    // As after an uninstall: nothing has waited for the Job, and the context is known only from the Secret.
    let job = stage.submit("kept", json!({}));
    job.await_count("ready", 1);
    stage.crash();
    stage.hub.patch(&worker_cluster("e"), json!({"metadata": {"finalizers": null}}));
    assert_contains(terminal.complaint("leave e"), "no hub looks after 1 of its Jobs");
    stage.east.delete(&job.path);
    terminal.run("leave e").unwrap();
    assert_eq!((secrets(&stage.east), secrets(&stage.hub)), (1, 0));
}

#[test]
fn completions_and_closed_pipes() {
    let run = |arguments: &[&str]| output(std::process::Command::new(JOBFERRY).args(arguments)).unwrap();
    ["bash", "zsh", "fish"].iter().for_each(|shell| assert_contains(run(&["completions", shell]), "rotate"));
    let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
    let ended = std::process::Command::new(JOBFERRY).arg("crds").stdout(closed).output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty());
}
