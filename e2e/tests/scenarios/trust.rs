//! What somebody can do with the accounts that we ship. `docs/security.md` names these tests.

use crate::prelude::*;

/// `Err` with the refusal. Nothing is stored.
fn attempt(cluster: &Cluster, user: &str, line: &str) -> Result<String, String> {
    let flags = ["--as", user, "--dry-run=server"];
    let flags = &flags[..if line.starts_with("get") { 2 } else { 3 }];
    cluster.kubectl(&[&line.split(' ').collect::<Vec<_>>(), flags].concat()).map_err(|error| error.to_string())
}

fn manifest(cluster: &Cluster, object: Value) -> String {
    let file = cluster.lab.write(&format!("attempt-{}", fastrand::u32(..)), &object.to_string()).unwrap();
    format!("create --filename {}", file.display())
}

#[test]
fn the_hubs_account_on_a_worker_reaches_only_its_own_objects_in_open_namespaces() {
    let stage = Stage::new();
    let (east, terminal, ours) = (&stage.east, stage.terminal(), stage.namespace.as_str());
    terminal.run("join east").unwrap();
    stage.start_on_east("mirror", json!({}));
    let hub = stage.hub.get("/api/v1/namespaces/kube-system")["metadata"]["uid"].take();
    let local = merged(job_spec(json!({})), json!({"managedBy": null}));
    east.create(&JOBS.within(ours), json!({"metadata": {"name": "local"}, "spec": local}));
    until("its pod exists", || (east.list(&PODS.within(ours)).len() == 2).then_some(()));
    let closed = format!("{ours}-closed");
    east.create(&NAMESPACES.all(), json!({"metadata": {"name": closed}}));

    let job = |namespace: &str, owner: &Value| {
        let metadata = json!({"name": "new", "namespace": namespace, "labels": {names::OWNER: owner}});
        manifest(east, json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": local}))
    };
    let namespace = |name: &str, level: Option<&str>| {
        let mut labels = json!({names::OWNER: hub});
        level.iter().for_each(|level| labels["pod-security.kubernetes.io/enforce"] = json!(level));
        manifest(east, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}))
    };
    let owned = |kind: &str, version: &str, namespace: &str, fields: Value| {
        let metadata = json!({"name": "new", "namespace": namespace, "labels": {names::OWNER: hub}});
        manifest(east, merged(json!({"apiVersion": version, "kind": kind, "metadata": metadata}), fields))
    };
    let binding = |namespace: &str, role: &str, user: &str| {
        let fields =
            json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]});
        owned("RoleBinding", "rbac.authorization.k8s.io/v1", namespace, fields)
    };
    east.create(&paths::CONFIG_MAPS.within(ours), json!({"metadata": {"name": "local"}}));
    let refused = [
        (job("kube-system", &hub), "system's namespaces"),
        (job(&closed, &hub), "not open"),
        (format!("delete job local -n {ours}"), "only objects that it made"),
        (format!("delete pods -l job-name=local -n {ours}"), "only objects that it made"),
        (format!("label job local {}={} -n {ours}", names::OWNER, text(&hub)), "only objects that it made"),
        (format!("label namespace {closed} {}={}", names::OWNER, text(&hub)), "only objects that it made"),
        (format!("label namespace {ours} {}=true", names::ACCEPT_JOBS), "opens and closes"),
        (format!("label namespace {ours} --overwrite pod-security.kubernetes.io/enforce=privileged"), "privileged"),
        (namespace("fresh", Some("privileged")), "privileged"),
        (namespace("fresh", None), "privileged"),
        (namespace("kube-fresh", Some("baseline")), "system's namespaces"),
        (format!("get secrets -n {closed}"), "cannot list"),
        ("get secrets -n kube-system".into(), "cannot list"),
        (owned("Secret", "v1", ours, json!({})), "cannot create"),
        (owned("ConfigMap", "v1", &closed, json!({})), "not open"),
        (format!("delete configmap local -n {ours}"), "only objects that it made"),
        (owned("Service", "v1", ours, json!({"spec": {"ports": [{"port": 80}]}})), "only headless"),
        ("label node east-1 a=b".into(), "cannot "),
        ("create clusterrolebinding more --clusterrole=admin --user=x".into(), "cannot create"),
    ];
    let by_hand = "system:serviceaccount:jobferry-system:jobferry-worker";
    let joined = format!("{by_hand}-{}", &text(&hub)[..8]);
    until("the policy is in force", || attempt(east, &joined, &refused[0].0).err());
    for user in [by_hand, &joined] {
        refused.iter().for_each(|(line, why)| assert_contains(attempt(east, user, line).expect_err(line), why));
        let allowed = [job(ours, &hub), job("default", &hub), namespace("fresh", Some("baseline"))];
        allowed.iter().for_each(|line| _ = attempt(east, user, line).unwrap());

        let account = user.rsplit(':').next().unwrap();
        let role = names::namespace_role(account);
        attempt(east, user, &binding(ours, &role, user)).unwrap();
        for line in [binding(&closed, &role, user), binding(ours, &role, "friend"), binding(ours, account, user)] {
            assert_contains(attempt(east, user, &line).unwrap_err(), "ValidatingAdmissionPolicy");
        }
    }
    assert_contains(attempt(east, &joined, &job("default", &json!("another-hub"))).unwrap_err(), "that it made");
    terminal.run("leave east --drain").unwrap();
}

#[test]
fn a_privileged_namespace_needs_the_workers_operator() {
    let stage = Stage::new();
    stage.set_worker(&stage.west, json!({"cordon": true}));
    let privileged = json!({"pod-security.kubernetes.io/enforce": "privileged"});
    stage.hub.patch(&stage.namespace_path(), json!({"metadata": {"labels": privileged}}));
    let job = stage.submit("root", container(json!({"securityContext": {"privileged": true}})));
    job.await_state("only the worker's operator can make a namespace privileged");
    stage.make_namespace(&stage.east, json!({names::ACCEPT_JOBS: "true"}));
    job.await_running(&stage.east, 1);
}

#[test]
fn the_servers_accounts_can_start_nothing_and_read_no_users_secrets() {
    let stage = Stage::empty();
    let accounts = [(&stage.hub, "hub"), (&stage.east, "agent"), (&stage.east, "reporter")];
    let rights =
        ["create pods", "create jobs", "patch jobs", "delete jobs", "create deployments", "create rolebindings"];
    for (cluster, account) in accounts {
        let user = format!("system:serviceaccount:jobferry-system:jobferry-{account}");
        let may = |right: &str, namespace: &str| {
            let (verb, resource) = right.split_once(' ').unwrap();
            let group = [("jobs", "batch"), ("deployments", "apps"), ("rolebindings", "rbac.authorization.k8s.io")];
            let group = group.iter().find(|(known, _)| *known == resource).map_or("", |(_, group)| group);
            let wish = json!({"verb": verb, "resource": resource, "group": group, "namespace": namespace});
            let review = json!({"spec": {"user": user, "resourceAttributes": wish}});
            cluster.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"] == true
        };
        rights
            .iter()
            .for_each(|right| assert!(!may(right, "default") && !may(right, names::NAMESPACE), "{user} {right}"));
        assert!(!may("get secrets", "default") && !may("list secrets", "default"), "{user}");
        assert_eq!(may("list secrets", names::NAMESPACE), account == "hub");
    }
}

#[test]
fn each_test_that_the_docs_name_exists() {
    let page = std::fs::read_to_string(sandbox::repository("docs/security.md")).unwrap();
    let tests: Vec<_> = page.split('`').skip(1).step_by(2).filter(|code| code.matches('_').count() > 3).collect();
    assert!(tests.len() > 15);
    for test in tests {
        let mut grep = std::process::Command::new("grep");
        grep.args(["-rqF", &format!("fn {test}()")]).args(["src", "e2e/tests"].map(sandbox::repository));
        assert!(grep.status().unwrap().success(), "{test}");
    }
}
