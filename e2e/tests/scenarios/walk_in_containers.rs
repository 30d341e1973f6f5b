//! `docs/running-jobs.md`, command by command, against the installed chart and real containers.

use std::{
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use regex_lite::Regex;
use sandbox::{
    API_SERVICE, Image, Lab, Ledger, Terminal,
    containers::{API_SERVER_FLAGS, Machine, isolated},
    helm, repository,
};

use crate::{containers::install_hub, prelude::*};

const NAMESPACE: &str = "team-a";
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
        install_hub(&hub, json!({"copySecrets": true}));
        // The pods are on the host's network, which a namespace that jobferry makes would refuse.
        [&hub, &east].iter().for_each(|cluster| _ = cluster.kubectl(&["create", "namespace", NAMESPACE]).unwrap());
        let operator = Terminal::admin(Path::new(JOBFERRY), &[&hub, &east]).unwrap();
        operator.run(&format!("join east --context east --copy-secrets --namespace {NAMESPACE}")).unwrap();
        hub.await_object(API_SERVICE, "is available", |service| holds(service, "Available"));

        let page = fs::read_to_string(repository("docs/running-jobs.md")).unwrap();
        let job = serde_saphyr::from_str(blocks(&page, "yaml").next().unwrap()).unwrap();
        let job = merged(job, json!({"spec": pod(json!({"hostNetwork": true}))}));
        lab.write("report.yaml", &job.to_string().replace("busybox:1.37", "busybox:sandbox")).unwrap();
        let tenant = Terminal::tenant(Path::new(JOBFERRY), &hub, NAMESPACE, "edit").unwrap();
        let steps: Vec<_> = blocks(&page, "console").flat_map(|block| block.split("$ ").skip(1)).collect();
        assert!(steps.len() > 10);
        steps.iter().for_each(|step| take(&tenant, step));
        let left = || east.kubectl(&["get", "pods,jobs,configmaps,secrets", "-A", "-l", names::OWNER, "-o=name"]);
        until("the worker keeps nothing", || left().unwrap().is_empty().then_some(()));

        helm::uninstall(&hub).unwrap();
        hub.await_gone(API_SERVICE);
        hub.kubectl(&["delete", "namespace", NAMESPACE, "--timeout=1m"]).unwrap();
    });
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
