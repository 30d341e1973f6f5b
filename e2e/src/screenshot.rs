//! The manual's picture of the page, from a sandbox fleet that looks like a small real one.

use std::{fs, path::Path};

use anyhow::Result;
use jobferry::{
    api::names,
    client::paths::{JOBS, NAMESPACES, NODES, QUEUES},
};
use sandbox::{
    Browser, Cluster, Fleet, Terminal,
    objects::{GPU, merged, node},
};
use serde_json::{Value, json};

const WIDTH: u32 = 1280;

/// Namespace, name, pods, GPUs for each, what they run, and the state to wait for.
const WORK: [(&str, &str, u32, u32, &str, &str); 7] = [
    ("speech", "prepare-corpus", 6, 0, "true", "Complete"),
    ("vision", "export-model", 1, 0, "exit 1", "Failed"),
    ("vision", "train-detector", 2, 8, "sleep inf", "Running"),
    ("vision", "resize-images", 5, 0, "sleep inf", "Running"),
    ("speech", "sweep-decoder", 5, 1, "sleep inf", "Running"),
    ("speech", "finetune-large", 1, 8, "sleep inf", "Waiting"),
    ("vision", "pretrain-backbone", 1, 8, "sleep inf", "Waiting"),
];

pub fn write(binary: &Path, file: &Path) -> Result<()> {
    let fleet = Fleet::start(binary, |_| &[])?;
    let north = Cluster::start(&fleet.hub.lab, "north", &[], &fleet.ledger)?;
    north.install("worker")?;
    let _hub = fleet.start_hub_with_views()?;
    let size = |cpus: u32, gpus: u32| json!({"cpu": cpus.to_string(), "memory": format!("{}Gi", cpus * 8), GPU: gpus.to_string()});
    for (worker, name, size) in
        [(&fleet.east, "h100", size(96, 8)), (&fleet.west, "l4", size(48, 4)), (&north, "cpu", size(64, 0))]
    {
        (1..=2).for_each(|n| worker.add_node(&format!("{name}-{n}"), size.clone()));
        fleet.register(worker, json!({}));
        fleet.await_ready(&worker.name);
    }
    let taint = json!({"key": "readiness.k8s.io/gpu-driver", "effect": "NoSchedule"});
    fleet.east.create(&NODES.all(), merged(node("h100-3", size(96, 8)), json!({"spec": {"taints": [taint]}})));
    add_team(&fleet.hub, "vision", json!({"guaranteed": {GPU: 16}, "limit": {GPU: 20}}));
    add_team(&fleet.hub, "speech", json!({"guaranteed": {GPU: 4}, "limit": {GPU: 16}}));

    let terminal = Terminal::admin(binary, &[&fleet.hub])?;
    let ((_ui, address), browser) = (terminal.serve_page()?, Browser::start(&fleet.hub.lab)?);
    browser.open(&address);
    for (namespace, name, pods, gpus, script, state) in WORK {
        fleet.hub.create(&JOBS.within(namespace), job(name, pods, gpus, script));
        browser.await_text("#jobs", &format!("{name}\t{state}"));
    }
    terminal.run("cordon north")?;
    browser.await_text("#workers", "it is cordoned");
    browser.await_text("#queues article:last-child", "1 waiting");
    Ok(fs::write(file, browser.screenshot(WIDTH)?)?)
}

fn add_team(hub: &Cluster, name: &str, share: Value) {
    hub.create(&NAMESPACES.all(), json!({"metadata": {"name": name}}));
    let spec = merged(share, json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}));
    let queue =
        json!({"apiVersion": "jobferry.io/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": spec});
    hub.create(&QUEUES.all(), queue);
}

fn job(name: &str, pods: u32, gpus: u32, script: &str) -> Value {
    let cpus = 8 + 4 * gpus;
    let limits = json!({"cpu": cpus, "memory": format!("{}Gi", cpus * 10), GPU: gpus});
    let main =
        json!({"name": "main", "image": "busybox", "command": ["sh", "-c", script], "resources": {"limits": limits}});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [main]}});
    let counts = json!({"completions": pods, "parallelism": pods, "backoffLimit": 0});
    json!({"metadata": {"name": name}, "spec": merged(counts, json!({"managedBy": names::DISPATCHER, "template": template}))})
}
