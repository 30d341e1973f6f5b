//! The aggregated API behind `logs` and `why`, through the hub's real API server.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
    process::{Child, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use jobferry::{
    api::views::{self, LogOptions},
    client::{Api, Error, kubeconfig},
};
use sandbox::{API_SERVICE, KubeletLogs, RUNTIME, SLOW_IMAGE, Terminal, user_with};

use crate::prelude::*;

/// Two Ready workers with a node each, and one replica that serves the API. Jobs go to east first.
fn stage() -> Stage {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({"pods": "200"}));
    stage.west.add_node("west-1", json!({}));
    stage.workers().iter().for_each(|worker| stage.register(worker, json!({})));
    stage.serve_views();
    stage.workers().iter().for_each(|worker| stage.await_ready(&worker.name));
    stage
}

fn tenant(stage: &Stage) -> Terminal {
    Terminal::tenant(Path::new(JOBFERRY), &stage.hub, &stage.namespace, "view").unwrap()
}

/// Each log is what the kubelet was asked for.
fn echo_requests(worker: &Cluster) -> KubeletLogs {
    KubeletLogs::start(worker, |target, log| writeln!(log, "{target}")).unwrap()
}

fn spawn(terminal: &Terminal, line: &str) -> Child {
    terminal.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn first_line(pipe: &mut Option<impl Read>) -> String {
    BufReader::new(pipe.as_mut().unwrap()).lines().next().expect("a line").unwrap()
}

/// Whether it succeeded, and what it said on standard error.
fn ending(mut child: Child) -> (bool, String) {
    let status = until("the command ends", || child.try_wait().unwrap());
    (status.success(), std::io::read_to_string(child.stderr.unwrap()).unwrap())
}

#[test]
fn logs_come_from_the_right_pod_and_container_also_after_the_job_has_ended() {
    let stage = stage();
    let (_kubelet, user, east) = (echo_requests(&stage.east), tenant(&stage), &stage.east);
    let containers =
        ["main", "side"].map(|name| json!({"name": name, "image": "busybox", "command": ["sleep", "inf"]}));
    let job = stage.submit("sweep", merged(indexed(2, 2), pod(json!({"containers": containers}))));
    let pods: Vec<_> = job.await_running(east, 2).iter().map(key).collect();
    let log = |line: &str| user.run(line).unwrap();

    let choice = format!("Showing container main of pod {}.", pods[0].name);
    assert_eq!(log("logs job/sweep"), format!("{}/main\n{choice}\n", pods[0]));
    assert_contains(
        log("logs sweep --index 1 -c side --tail 5 -f"),
        &format!("{}/side?follow=true&tailLines=5\n", pods[1]),
    );
    for (line, complaint) in [
        ("logs sweep -c a&b", r#"no container "a&b", only: main, side"#),
        ("logs sweep --index 2", "no index 2"),
        ("logs sweep --previous", "has not restarted"),
        ("logs sweep --tail -2", "invalid value"),
        ("logs absent -f", "there is no Job"),
    ] {
        assert_contains(user.complaint(line), complaint);
    }
    let raw = views::log(&Key::new(&stage.namespace, "sweep"), &LogOptions::default());
    assert_contains(user.kubectl(&format!("get --raw {raw}?tailLines=x")).unwrap_err().to_string(), "tailLines");

    job.finish(east, 2);
    assert_contains(log("logs sweep"), &format!("{}/main\n", pods[0]));
    assert_contains(log("why sweep"), "Job sweep has succeeded on worker east.");

    // A finalizer keeps a pod of the first Job, which the second of that name must not show.
    east.patch(&PODS.at(&pods[0]), json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    job.delete();
    east.await_object(&job.path, "is being deleted", |mirror| mirror["metadata"]["deletionTimestamp"].is_string());
    east.patch(&job.path, json!({"metadata": {"finalizers": null}}));
    let second = stage.submit("sweep", pod_annotation(SLOW_IMAGE));
    second.await_count("active", 1);
    assert_contains(user.complaint("logs sweep"), "has not started");
    east.patch(&PODS.at(&pods[0]), json!({"metadata": {"finalizers": null}}));
}

#[test]
fn following_waits_for_the_pod_and_a_slow_reader_or_a_lost_worker_delays_nothing_else() {
    let stage = stage();
    let (user, written) = (tenant(&stage), Arc::new(AtomicU64::new(0)));
    let counter = written.clone();
    let endless = move |_: &str, log: &mut dyn std::io::Write| loop {
        log.write_all("\u{1b}[1mbold\n".repeat(1000).as_bytes())?;
        counter.fetch_add(1, Ordering::Relaxed);
    };
    let _kubelets = [KubeletLogs::start(&stage.east, endless).unwrap(), echo_requests(&stage.west)];
    let job = stage.submit("chatty", json!({"suspend": true}));
    assert_contains(user.complaint("logs chatty"), "there is no log yet: the Job is on no worker");
    let mut slow = spawn(&user, "logs -f chatty");
    assert_contains(first_line(&mut slow.stderr), "Waiting, since there is no log yet");
    job.edit(json!({"suspend": false}));
    assert_eq!(first_line(&mut slow.stdout), "\u{1b}[1mbold");

    // Nobody reads on, so the kubelet must come to a halt rather than fill the hub.
    until("the kubelet is held back", || {
        let before = written.load(Ordering::Relaxed);
        assert_contains(user.run("why chatty").unwrap(), "worker east");
        (written.load(Ordering::Relaxed) == before).then_some(())
    });
    let mut head = spawn(&user, "logs chatty");
    first_line(&mut head.stdout);
    head.stdout = None;
    assert_eq!(ending(head), (true, String::new()));

    stage.set_worker(&stage.east, json!({"cordon": true}));
    stage.await_reason("east", "Cordoned");
    stage.submit("quiet", json!({})).await_running(&stage.west, 1);
    stage.east.relay.set(Traffic::Stalled);
    let hung = spawn(&user, "logs chatty");
    assert_contains(user.run("logs quiet").unwrap(), "/quiet-");
    stage.east.relay.set(Traffic::Cut);
    std::io::copy(slow.stdout.as_mut().unwrap(), &mut File::create("/dev/null").unwrap()).unwrap();
    for (command, complaint) in [(hung, "worker east"), (slow, "the log broke off")] {
        let (has_succeeded, said) = ending(command);
        assert!(!has_succeeded && said.contains(complaint), "{said}");
    }
}

#[test]
fn a_tenant_reads_no_other_namespaces_logs_or_reasons() {
    let stage = stage();
    let (_kubelet, user, other) = (echo_requests(&stage.east), tenant(&stage), stage.add_namespace("other"));
    stage.start_on_east("job", json!({}));
    stage.submit_with(json!({"name": "job", "namespace": other}), json!({})).await_running(&stage.east, 1);
    assert_contains(stage.terminal().run(&format!("logs job -n {other}")).unwrap(), &format!("{other}/job-"));
    assert_contains(user.run("logs job").unwrap(), &format!("{}/job-", stage.namespace));
    assert_contains(user.complaint(&format!("logs job -n {other}")), r#"cannot get resource "jobs/log""#);
    assert_contains(user.complaint(&format!("why job -n {other}")), "forbidden");

    let config = kubeconfig::vet(&std::fs::read(&user.kubeconfig_file).unwrap()).unwrap();
    let api = RUNTIME.block_on(async { Api::new(&config) }).unwrap();
    let code = |path: &str| RUNTIME.block_on(api.get(path)).err().and_then(|error| error.code());
    let own = views::why(&Key::new(&stage.namespace, "job"));
    assert_eq!(code(&own), None);
    assert_eq!(code(&views::why(&Key::new(&other, "job"))), Some(403));
    assert_eq!(code(&views::WORKERS.all()), Some(403));
    assert!(code(&format!("{own}/../../../../{other}/jobs/job/why")).is_some());
}

#[test]
fn only_the_front_proxy_can_name_a_user_and_the_hubs_rbac_still_decides() {
    let stage = Stage::empty();
    stage.serve_views();
    let (lab, registered) = (&stage.hub.lab, stage.hub.get(API_SERVICE)["spec"].take());
    let ask = |credentials: Value, group: &str| {
        let mut file = stage.hub.kubeconfig(credentials);
        file["clusters"][0]["cluster"] = json!({
            "server": format!("https://127.0.0.1:{}", registered["service"]["port"]),
            "tls-server-name": "jobferry-views.jobferry-system.svc",
            "certificate-authority-data": registered["caBundle"],
        });
        let mut config = kubeconfig::vet(file.to_string().as_bytes()).unwrap();
        let headers = [("x-remote-user", "somebody"), ("x-remote-group", group)];
        config.headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).into();
        RUNTIME.block_on(async { Api::new(&config).unwrap().get(&views::WORKERS.all()).await })
    };
    let front_proxy = || user_with(lab.certify("front-proxy", "").unwrap());
    assert_contains(ask(front_proxy(), "system:masters").unwrap(), "WorkerList");
    assert_eq!(ask(front_proxy(), "tenants").unwrap_err().code(), Some(403));

    let (mut params, secret) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.distinguished_name.push(rcgen::DnType::CommonName, "front-proxy");
    let self_made = user_with((params.self_signed(&secret).unwrap().pem(), secret.serialize_pem()));
    for credentials in [json!({"token": "any"}), self_made, stage.hub.certified("tenant", "tenants")] {
        let refusal = ask(credentials, "system:masters").unwrap_err();
        std::assert_matches!(refusal, Error::Tls(_) | Error::NoAnswer(_));
    }
}

#[test]
fn why_names_each_workers_reason_and_its_remedy_on_the_leader_and_on_a_standby() {
    let stage = stage();
    let (user, admin) = (tenant(&stage), stage.terminal());
    stage.start_on_east("runs", limits(json!({"cpu": "1500m"})));
    stage.west.add_node("west-2", gpus(2));
    let taints = json!([{"key": "readiness.k8s.io/driver", "effect": "NoSchedule"}]);
    stage.west.patch(&NODES.at(&Key::new("", "west-2")), json!({"spec": {"taints": taints}}));
    stage.set_worker(&stage.east, json!({"cordon": true}));
    stage.await_reason("east", "Cordoned");
    stage.submit("waits", asking(4)).await_state("untolerated taint");
    let failed = stage.submit("fails", merged(command("exit 3"), json!({"backoffLimit": 0})));
    let mount = pod(json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]}));
    stage.submit("lacks", mount).await_state("ConfigMap");
    failed.await_condition("Failed");
    let expected = "\
No worker can take the Job.
Each pod asks for nvidia.com/gpu=4.

east: cordoned.
  -> The operator can run: jobferry uncordon east

west: no node fits (less nvidia.com/gpu than one pod asks for, untolerated taint readiness.k8s.io/driver).
  -> Ask for less nvidia.com/gpu, or have larger nodes added.
";
    let check = || {
        until("why names both workers", || user.run("why waits").ok().filter(|why| why.ends_with(expected)));
        assert_eq!(
            user.run("why job/runs").unwrap(),
            "Job runs is running.\nDispatched to worker east.\nPods: 1 ready.\n"
        );
        assert_contains(user.run("why fails").unwrap(), "container main exited with code 3");
        assert_contains(
            user.run("why lacks").unwrap(),
            "west: ConfigMap settings exists neither there nor on the hub.\n  -> Create",
        );
        let workers = stage.hub.list(&views::WORKERS.all());
        assert_eq!(workers[0]["room"][0], json!({"resource": "cpu", "allocatable": 8.0, "free": 6.5}));
        assert_eq!(workers[1]["heldNodes"], json!([{"name": "west-2", "taints": ["readiness.k8s.io/driver"]}]));
    };
    check();
    let standby = stage.keep(stage.start_hub_with_views().unwrap());
    check();
    assert!(!standby.is_leading() && standby.metric(r#"target="(local)",verb="create""#) > 0);
    assert_contains(admin.kubectl("get workers").unwrap(), "west");

    stage.crash();
    assert_contains(user.run("why waits").unwrap(), "east: cordoned; west: no node fits");
    assert_contains(user.complaint("logs runs"), "no replica of jobferry answers");
}

#[test]
fn the_api_is_registered_only_with_its_rights_and_goes_with_them() {
    let stage = Stage::empty();
    let (hub, admin, role) = (&stage.hub, stage.terminal(), "clusterrole/jobferry-views");
    stage.allow_views().unwrap();
    hub.kubectl(&["delete", role]).unwrap();
    let port = sandbox::free_port();
    let replica = stage.add_replica(&[&format!("--views-listen=127.0.0.1:{port}")]);
    stage.submit("job", json!({})).await_state("Waiting");
    until("it complains", || replica.log().contains("cannot set up the aggregated API").then_some(()));
    let why = admin.run(&format!("why job -n {}", stage.namespace)).unwrap();
    assert!(why.contains("there is no WorkerCluster") && why.contains("from the Job's conditions"), "{why}");
    assert_contains(admin.complaint("logs job"), "the hub does not serve views.jobferry.io");
    assert_contains(admin.complaint("why absent"), "there is no Job default/absent");

    stage.allow_views().unwrap();
    stage.await_views(port);
    until("discovery is whole", || admin.kubectl("api-resources").ok().filter(|all| all.contains(views::GROUP)));
    let may = |line: &str| {
        admin.kubectl(&format!("auth can-i {line} --as system:serviceaccount:jobferry-system:jobferry-hub"))
    };
    may("patch apiservices/v1alpha1.views.jobferry.io").unwrap();
    for line in ["create apiservices", "patch apiservices/v1.apps", "get clusterroles/admin"] {
        may(line).expect_err(line);
    }

    hub.kubectl(&["delete", role]).unwrap();
    hub.await_gone(API_SERVICE);
}

#[test]
#[ignore = "it takes over a minute; run by make soak"]
fn an_api_that_the_server_cannot_reach_is_withdrawn() {
    let stage = Stage::empty();
    stage.allow_views().unwrap();
    // The Service leads to 127.0.0.1.
    let flag = format!("--views-listen=127.0.0.2:{}", sandbox::free_port());
    let replicas = [stage.add_replica(&[&flag]), stage.add_replica(&[&flag.replace(".2:", ".3:")])];
    stage
        .hub
        .await_object(API_SERVICE, "is unavailable", |service| condition(service, "Available")["status"] == "False");
    let doomed = NAMESPACES.at(&Key::new("", &stage.add_namespace("doomed")));
    stage.hub.delete(&doomed);
    let is_gone = |path: &str| stage.hub.get(path).is_null().then_some(());
    within(180, "the namespace can be deleted", || is_gone(API_SERVICE).and(is_gone(&doomed)));
    replicas.iter().for_each(|replica| assert_contains(replica.log(), "cannot reach the aggregated API"));
}
