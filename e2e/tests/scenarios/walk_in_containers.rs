//! `docs/running-jobs.md`, command by command, against the chart's default hub and real containers.

use std::{
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use regex_lite::Regex;
use sandbox::{
    API_SERVICE, Image, Lab, Ledger, Relay, Terminal,
    containers::{ADDRESS, API_SERVER_FLAGS, Machine, isolated},
    helm, repository,
};

use crate::prelude::*;

const NAMESPACE: &str = "team-a";
const OURS: &str = "--namespace=jobferry-system";
const PATIENCE: Duration = Duration::from_secs(45);

#[test]
#[ignore = "run by make test-containers"]
fn a_tenant_runs_diagnoses_and_fixes_a_job_as_the_docs_say() {
    isolated(|| {
        let lab = Arc::new(Lab::start().unwrap());
        let start = |name| Cluster::start(&lab, name, API_SERVER_FLAGS, &Ledger::default()).unwrap();
        let (hub, east) = (start("hub"), start("east"));
        let machines = [&hub, &east].map(|cluster| Machine::start(cluster, json!([])).unwrap());
        machines.iter().for_each(|machine| machine.add_network_plugin().unwrap());
        machines[0].load(&Image::jobferry(Path::new(JOBFERRY)).unwrap()).unwrap();
        let _service = machines[0].serve_kubernetes_service().unwrap();
        install_under_pod_security(&hub);
        hub.kubectl(&["create", "namespace", NAMESPACE]).unwrap();
        let for_pods = Relay::start_at((ADDRESS, 0), east.relay.port).unwrap();
        let server = format!("--server https://{ADDRESS}:{}", for_pods.port);
        let operator = Terminal::admin(Path::new(JOBFERRY), &[&hub, &east]).unwrap();
        operator.run(&format!("join east --context east {server} --copy-secrets --namespace {NAMESPACE}")).unwrap();
        evict_leader(&hub);
        hub.await_object(API_SERVICE, "is available", |service| holds(service, "Available"));

        let page = fs::read_to_string(repository("docs/running-jobs.md")).unwrap();
        let job = blocks(&page, "yaml").next().unwrap();
        lab.write("report.yaml", &job.replace("busybox:1.37", "busybox:sandbox")).unwrap();
        let tenant = Terminal::tenant(Path::new(JOBFERRY), &hub, NAMESPACE, "edit").unwrap();
        let steps: Vec<_> = blocks(&page, "console").flat_map(|block| block.split("$ ").skip(1)).collect();
        assert!(steps.len() > 10);
        steps.iter().for_each(|step| take(&tenant, step));
        let left = || east.kubectl(&["get", "pods,jobs,configmaps,secrets", "-A", "-l", names::OWNER, "-o=name"]);
        until("the worker keeps nothing", || left().unwrap().is_empty().then_some(()));

        operator.run("leave east --context east --timeout 1m").unwrap();
        helm::uninstall(&hub).unwrap();
        hub.await_gone(API_SERVICE);
        hub.kubectl(&["delete", "crd", "workerclusters.jobferry.io", "queues.jobferry.io", "--timeout=1m"]).unwrap();
        hub.kubectl(&["delete", "namespace", NAMESPACE, names::NAMESPACE, "--timeout=1m"]).unwrap();
    });
}

fn install_under_pod_security(hub: &Cluster) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    hub.create(&NAMESPACES.all(), json!({"metadata": {"name": names::NAMESPACE, "labels": labels}}));
    helm::install(hub, &["--set=hub.copySecrets=true"]).unwrap();
    hub.kubectl(&["rollout", "status", "deployment/jobferry-hub", OURS, "--timeout=1m"]).unwrap();
}

/// As a node's drain does. The budget then protects the other replica, which takes over.
fn evict_leader(hub: &Cluster) {
    let lease = paths::LEASES.at(&Key::new(names::NAMESPACE, "jobferry-hub"));
    let leads = |lease: &Value, pod: &Value| text(&lease["spec"]["holderIdentity"]).contains(&key(pod).name[..]);
    let (held, pods) = (hub.get(&lease), hub.list(&PODS.within(names::NAMESPACE)));
    let [leader, standby] = [true, false].map(|wanted| pods.iter().find(|pod| leads(&held, pod) == wanted).unwrap());
    let evict = |pod: &Value| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}});
        sandbox::RUNTIME.block_on(hub.api.create(&format!("{}/eviction", PODS.at(&key(pod))), &eviction))
    };
    // Until it is uncordoned, no new replica can make up for the evicted one.
    hub.kubectl(&["cordon", text(&leader["spec"]["nodeName"])]).unwrap();
    until("the budget allows an eviction", || evict(leader).ok());
    assert_contains(evict(standby).unwrap_err().to_string(), "disruption budget");
    hub.await_object(&lease, "is the standby's", |lease| leads(lease, standby));
    hub.kubectl(&["uncordon", text(&leader["spec"]["nodeName"])]).unwrap();
    hub.kubectl(&["rollout", "status", "deployment/jobferry-hub", OURS, "--timeout=1m"]).unwrap();
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// A command, and the lines that it prints. One that only looks is repeated until it does.
fn take(tenant: &Terminal, step: &str) {
    let (line, shown) = step.split_once('\n').unwrap();
    let expected: Vec<_> = shown.lines().filter(|line| *line != "...").map(pattern).collect();
    let run = || match line.replace('\'', "").split_once(' ').unwrap() {
        ("kubectl", arguments) => tenant.kubectl(arguments),
        (_, arguments) => tenant.run(arguments),
    };
    let only_looks = line.contains(" why ") || line.contains(" describe ");
    let start = Instant::now();
    until(line, || {
        let printed = run().unwrap();
        let is_as_shown = expected.iter().all(|line| line.is_match(&printed));
        let may_change = only_looks && start.elapsed() < PATIENCE;
        assert!(is_as_shown || may_change, "{line} prints:\n{printed}\nThe page shows:\n{shown}");
        is_as_shown.then_some(())
    });
}

/// Ages, the pod's name and the widths of columns vary.
fn pattern(line: &str) -> Regex {
    let words: Vec<_> = line.split_whitespace().map(regex_lite::escape).collect();
    let pattern = words.join(" +").replace("x7k2p", r"\w{5}");
    Regex::new(&format!("(?m)^ *{}$", Regex::new(r"\b\d+s\b").unwrap().replace_all(&pattern, r"\d+s"))).unwrap()
}
