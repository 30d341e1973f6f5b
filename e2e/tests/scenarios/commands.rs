//! `jobs`, `clusters`, `cordon`, `uncordon` and `drain`.

use std::{path::Path, process::Stdio};

use sandbox::Terminal;

use crate::prelude::*;

/// It would clear a terminal, turn the line around, and run in a browser.
pub const HOSTILE: &str = "\u{1b}[2J\u{9b}2J\u{202e}\"'><img src=x onerror=alert(1)><script>alert(1)</script>";
pub const CONTROLS: [char; 3] = ['\u{1b}', '\u{9b}', '\u{202e}'];

impl Stage {
    /// Somebody who may only read the Jobs of the scenario's namespace, which is the context's.
    pub fn reader(&self) -> Terminal {
        let (user, namespace) = (format!("reader-of-{}", self.namespace), format!("--namespace={}", self.namespace));
        self.hub
            .kubectl(&["create", "role", "reader", "--verb=get,list,watch", "--resource=jobs", &namespace])
            .unwrap();
        self.hub.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--user", &user, &namespace]).unwrap();
        let mut kubeconfig = self.hub.kubeconfig(self.hub.certified(&user, "readers"));
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(self.namespace);
        let terminal = Terminal::new(Path::new(JOBFERRY), &self.hub.lab, [kubeconfig]).unwrap();
        until("the role is in force", || terminal.run("jobs").ok());
        terminal
    }

    /// A Job that no hub serves, so that its status can say anything.
    pub fn submit_saying(&self, name: &str, message: &str) -> Job<'_> {
        let job = self.submit(name, json!({"managedBy": "example.com/other-hub"}));
        let condition = json!({"type": names::DISPATCHED, "status": "False", "reason": "Waiting", "message": message});
        self.hub.patch(&format!("{}/status", job.path), json!({"status": {"conditions": [condition]}}));
        job
    }
}

/// The first cells of each line.
fn cells(table: &str, count: usize) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().take(count).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_user_of_one_namespace_lists_and_watches_jobs_as_with_kubectl() {
    let stage = Stage::new();
    let reader = stage.reader();
    let none = reader.command("jobs").output().unwrap();
    assert!(none.status.success() && none.stdout.is_empty());
    assert_contains(String::from_utf8(none.stderr).unwrap(), &format!("No resources found in {}", stage.namespace));

    let watch = reader.start("jobs --watch").unwrap();
    let train = stage.submit_with(json!({"name": "train", "labels": {"tier": "gold"}}), json!({}));
    stage.submit("big", asking(8)).await_state("Waiting");
    stage.submit_saying("hostile", HOSTILE);
    stage.submit("new", json!({"managedBy": "example.com/other-hub"}));
    stage.submit("foreign", json!({"managedBy": "example.com/foreign"}));
    stage.submit("local", json!({"managedBy": null, "suspend": true}));
    train.await_running(&stage.east, 1);

    let run = |line: &str| reader.run(line).unwrap();
    let table = run("jobs");
    let rows =
        ["NAME STATE WORKER", "big Waiting <none>", "hostile Waiting <none>", "new New <none>", "train Running east"];
    assert_eq!(cells(&table, 3), rows, "{table}");
    assert_contains(&table, GPU);
    assert!(table.contains("<script>") && !table.contains(CONTROLS), "{table:?}");
    assert_eq!(run("jobs -l tier=gold -o name"), "job.batch/train\n");
    assert_eq!(cells(&run("jobs foreign --managed-by example.com/foreign --no-headers"), 2), ["foreign New"]);
    assert_contains(run("jobs job.batch/train -o wide"), "ATTEMPT");
    let kubectl = stage.hub.kubectl(&["get", "job/hostile", "-n", &stage.namespace, "-o=json"]).unwrap();
    let object: Value = serde_json::from_str(&kubectl).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&run("jobs -o json")).unwrap()["items"][1], object);
    assert_eq!(serde_saphyr::from_str::<Value>(&run("jobs job/hostile -o yaml")).unwrap(), object);
    let all = stage.terminal().run("jobs -A -l tier --no-headers").unwrap();
    assert_eq!(cells(&all, 2), [format!("{} train", stage.namespace)]);

    for (line, complaint) in [
        ("jobs train nothing", "\"nothing\" not found"),
        ("jobs local", "does not manage the Job local"),
        ("jobs -A", "cannot list resource \"jobs\""),
        ("jobs -l a==(", "cannot list Jobs"),
        ("jobs --context nowhere", "no context \"nowhere\""),
        ("clusters", "cannot list resource \"workerclusters\""),
    ] {
        assert_contains(reader.complaint(line), complaint);
    }
    let (closed, pipe) = std::io::pipe().unwrap();
    drop(closed);
    let cut = reader.command("jobs --watch").stdout(pipe).stderr(Stdio::piped()).output().unwrap();
    assert!(cut.status.success() && cut.stderr.is_empty(), "{cut:?}");

    watch.await_line(&["train", "Running", "east"]);
    stage.hub.relay.sever();
    train.delete();
    watch.await_line(&["train", "Deleted"]);
    assert!(!watch.printed().contains("foreign") && watch.printed().matches("STATE").count() == 1);
}

#[test]
fn a_drain_says_what_it_waits_for_and_uncordon_undoes_it() {
    let stage = Stage::new();
    let terminal = stage.terminal();
    let run = |line: &str| terminal.run(line).unwrap();
    let states = || cells(&run("clusters --no-headers"), 2);
    stage.provide_claim(&stage.east);
    let (free, bound) = (stage.start_on_east("free", json!({})), stage.start_on_east("bound", mounting_a_claim()));

    assert_contains(terminal.complaint("cordon east wset"), "\"wset\" not found");
    assert_contains(terminal.complaint("drain -l region=eu"), "no worker has the labels");
    assert_contains(terminal.complaint("drain --selector="), "it would select every worker");
    assert_eq!(states(), ["east Ready", "west Ready"]);
    stage.hub.patch(&worker_cluster("east"), json!({"metadata": {"labels": {"region": "eu"}}}));
    let name = run("clusters -l region=eu -o name");
    assert_eq!(run("cordon -l region=eu"), "workercluster.jobferry.io/east cordoned\n");
    assert_contains(run(&format!("cordon {name}")), "already cordoned");
    assert_eq!(states(), ["east Ready,Cordoned", "west Ready"]);

    let mut drain = terminal.start("drain east").unwrap();
    drain.await_line(&["east: 2 Jobs left"]);
    drain.await_line(&["/bound: it mounts a PersistentVolumeClaim"]);
    free.await_running(&stage.west, 1);
    assert_contains(terminal.complaint("drain east --timeout 1ms"), "has not ended in time");
    bound.finish(&stage.east, 1);
    assert!(drain.await_exit().success() && drain.printed().ends_with("/east drained\n"), "{}", drain.printed());
    assert_eq!(states(), ["east Ready,Drained", "west Ready"]);

    run("uncordon east");
    stage.await_reason("east", "Connected");
    stage.start_on_east("next", json!({}));
}
