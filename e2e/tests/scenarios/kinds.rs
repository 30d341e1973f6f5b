//! Other kinds of workload, with the small CRD in `config/kinds`.

use std::fs;

use jobferry::client::paths::{DEFINITIONS, Resource};
use sandbox::{KubeletLogs, RUNTIME, http, repository};

use crate::{prelude::*, workload::*};

fn example(name: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(repository(&format!("config/kinds/{name}.yaml"))).unwrap()).unwrap()
}

/// One coordinator with 1 CPU, and two solvers with 2 each.
fn simulation() -> Sample {
    let [running, suspended, succeeded, failed] =
        ["Running", "Suspended", "Succeeded", "Failed"].map(|it| json!({"phase": it}));
    Sample {
        resource: Resource::v1("example.com", "simulations"),
        object: example("simulation"),
        policy: "/spec",
        pods: |mirror| {
            let solvers =
                items(&mirror["spec"]["solvers"]).iter().map(|set| (set["template"].clone(), count(&set["replicas"])));
            [(mirror["spec"]["coordinator"].clone(), 1)].into_iter().chain(solvers).collect()
        },
        running: merged(running, json!({"message": "step 1"})),
        suspended,
        succeeded,
        failed,
    }
}

/// The same under another name, with conditions in its status. Returns its CRD and description too.
fn variant(kind: &str, plural: &'static str) -> (Sample, Value, Value) {
    let (mut crd, sample) = (example("simulation-crd"), simulation());
    let conditions =
        json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    schema(&mut crd)["status"]["properties"]["conditions"] = conditions;
    let names = json!({"metadata": {"name": format!("{plural}.example.com")}, "spec": {"names": {"kind": kind, "plural": plural}}});
    let description =
        merged(example("simulation-kind"), json!({"kind": kind, "plural": plural, "record": "Conditions"}));
    let (resource, object) =
        (Resource { plural, ..sample.resource }, merged(sample.object.clone(), json!({"kind": kind})));
    (Sample { resource, object, ..sample }, merged(crd, names), description)
}

fn schema(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
}

/// For a new fleet. A garbage collector takes up to 30 s to notice a CRD, which passes during other scenarios.
pub fn define_early(cluster: &Cluster) {
    [example("simulation-crd"), variant("Forecast", "forecasts").1].iter().for_each(|crd| define(cluster, crd));
}

fn stage_with(description: Value) -> KindStage {
    let values = json!({"customKinds": [merged(example("simulation-kind"), description)]});
    KindStage::new(values, &[&simulation()], |cluster| define(cluster, &example("simulation-crd")))
}

fn stage() -> KindStage {
    stage_with(json!({}))
}

/// A patch for so many solvers, each with these further fields in its pod.
fn solvers(replicas: u32, fields: Value) -> Value {
    let template = merged(simulation().object["spec"]["solvers"][0]["template"].take(), json!({"spec": fields}));
    json!({"spec": {"solvers": [{"replicas": replicas, "template": template}]}})
}

#[test]
fn a_kind_of_ones_own_lives_a_whole_life_with_its_record_in_an_object() {
    live_a_whole_life(&stage(), &simulation());
}

#[test]
fn a_kind_with_conditions_keeps_its_record_there_and_no_worker_can_forge_it() {
    let (sample, crd, description) = variant("Forecast", "forecasts");
    let stage = KindStage::new(json!({"customKinds": [description]}), &[&sample], |cluster| define(cluster, &crd));
    let forecast = stage.dispatch(&sample, "forged", json!({}));
    forecast.start(&stage.east);
    assert!(stage.hub.get(&forecast.record_path()).is_null());
    let forged = json!({"type": names::PLACEMENT, "status": "False", "message": r#"{"v":1,"attempt":9}"#});
    let own = json!({"type": "Warm", "status": "True", "message": "a\u{1b}[2Jb", "observedGeneration": 7});
    forecast.report(&stage.east, &json!({"phase": "Running", "conditions": [forged, own]}));
    let shown = forecast.await_condition("Warm");
    assert_eq!(*condition(&shown, "Warm"), merged(own, json!({"message": "a [2Jb", "observedGeneration": 1})));
    assert_contains(text(&condition(&shown, names::PLACEMENT)["message"]), r#""attempt":1,"#);
    forecast.delete();
    forecast.await_left(&stage.east);

    let waiting = stage.dispatch(&sample, "held", json!({"spec": {"suspend": true}}));
    waiting.await_shown(&sample.suspended);
    live_a_whole_life(&stage, &sample);
}

#[test]
fn all_pod_sets_must_fit_on_one_worker_and_count_against_the_queue() {
    let stage = stage();
    // Four solvers fit on a node of 8 CPUs, but not beside their coordinator.
    let large = stage.dispatch(&simulation(), "large", solvers(4, json!({})));
    large.await_state("room for each of its pod sets, but not for all at once");
    stage.west.add_node("west-2", json!({"cpu": "2"}));
    large.start(&stage.west);
    stage.add_queue("team", &stage.namespace, json!({"limit": {"cpu": "14"}}));
    stage.await_queue("team", json!({"running": 1, "used": {"cpu": "9", "pods": "5"}}));

    let small = stage.dispatch(&simulation(), "small", json!({}));
    small.start(&stage.east);
    stage.submit("over", limits(json!({"cpu": "1"}))).await_state("limit of Queue team");
    stage.hub.patch(&small.path, solvers(3, json!({})));
    small.await_state("Its last edit waits: it would pass the cpu limit of Queue team");
    assert_eq!(stage.east.get(&small.path)["spec"]["solvers"][0]["replicas"], 2);
    stage.await_queue("team", json!({"used": {"cpu": "14", "pods": "8"}}));
    large.delete();
    stage.east.await_object(&small.path, "is edited", |mirror| mirror["spec"]["solvers"][0]["replicas"] == 3);
    assert_eq!(small.running(&stage.east).len(), 3, "an edit restarts nothing");
}

#[test]
fn a_queue_is_charged_for_pods_that_outlast_an_edit_and_an_edit_waits_for_what_it_needs() {
    let stage = stage();
    stage.add_queue("team", &stage.namespace, json!({}));
    let storm = stage.dispatch(&simulation(), "storm", json!({}));
    storm.start(&stage.east);
    let settings = json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    stage.hub.patch(&storm.path, solvers(1, settings));
    storm.await_state("Its last edit waits: ");
    assert_eq!(stage.east.get(&storm.path)["spec"]["solvers"][0]["replicas"], 2);

    stage.hub.create(&paths::CONFIG_MAPS.within(&stage.namespace), json!({"metadata": {"name": "settings"}}));
    stage.east.await_object(&storm.path, "is edited", |mirror| mirror["spec"]["solvers"][0]["replicas"] == 1);
    stage.start(&[]);
    stage.settle();
    stage.await_queue("team", json!({"used": {"cpu": "5", "pods": "3"}}));
    stage.east.delete(&PODS.at(&Key::new(&stage.namespace, "storm-1-1")));
    stage.await_queue("team", json!({"used": {"cpu": "3", "pods": "2"}}));
}

#[test]
fn no_mirror_runs_on_for_a_workload_that_is_no_longer_ours_or_has_ended() {
    let stage = stage();
    let few = solvers(0, json!({}));
    let [given, forged] = ["given", "forged"].map(|it| stage.dispatch(&simulation(), it, few.clone()));
    [&given, &forged].iter().for_each(|workload| drop(workload.start(&stage.east)));
    stage.hub.patch(&given.path, json!({"spec": {"managedBy": "example.com/other"}}));
    given.await_left(&stage.east);
    forged.report(&stage.hub, &simulation().succeeded);
    forged.await_left(&stage.east);
}

#[test]
#[ignore = "waits a minute; run by make soak"]
fn a_drain_stops_the_pods_that_an_ended_workload_leaves_running_and_spares_other_mirrors() {
    let stage = stage();
    let [tidy, untidy] = ["tidy", "untidy"].map(|it| stage.dispatch(&simulation(), it, solvers(0, json!({}))));
    for workload in [&tidy, &untidy] {
        workload.start(&stage.east);
        workload.report(&stage.east, &simulation().succeeded);
        workload.await_shown(&simulation().succeeded);
    }
    stage.set_worker(&stage.east, json!({"drain": true}));
    stage.await_reason("east", "Draining");
    stage.east.delete(&PODS.at(&key(&tidy.pods(&stage.east)[0])));
    sandbox::within(90, "its pod has stopped", || untidy.running(&stage.east).is_empty().then_some(()));
    assert!(stage.east.get(&tidy.path)["metadata"]["uid"].is_string());
}

#[test]
fn a_workload_whose_record_is_deleted_while_its_worker_is_away_does_not_start_again() {
    let stage = stage();
    let storm = stage.dispatch(&simulation(), "storm", json!({}));
    storm.start(&stage.east);
    stage.east.relay.set(Traffic::Cut);
    storm.await_state("StatusStale: ");
    stage.hub.delete(&storm.record_path());
    storm.await_state("it has a status but no record of ours");
    stage.east.relay.sever();
    storm.await_state("Dispatched to worker east");
    assert!(stage.west.get(&storm.path).is_null() && storm.runs().len() == 3);
}

#[test]
fn a_workload_preempts_and_is_preempted() {
    let stage = stage();
    stage.set_worker(&stage.west, json!({"cordon": true}));
    stage.await_reason("west", "Cordoned");
    [("high", 10), ("top", 20)]
        .iter()
        .for_each(|(name, value)| stage.add_priority_class(name, json!({"value": value})));
    let low = stage.start_on_east("low", limits(json!({"cpu": "4"})));
    let urgent = stage.dispatch(&simulation(), "urgent", solvers(2, json!({"priorityClassName": "high"})));
    urgent.start(&stage.east);
    low.await_state(&format!("preempted by Job {}/simulation/urgent", stage.namespace));

    let top = stage.submit("top", merged(limits(json!({"cpu": "8"})), class("top")));
    urgent.stop(&stage.east);
    top.await_running(&stage.east, 1);
    urgent.await_state("Waiting: ");
    // Not even an empty status, which a schema with required fields would refuse.
    urgent.await_shown(&Value::Null);
}

#[test]
fn a_crd_may_come_and_go_and_affects_no_other_kind() {
    let (sample, crd, description) = variant("Visitor", "visitors");
    let values = json!({"customKinds": [description, example("simulation-kind")]});
    let stage = KindStage::new(values, &[&simulation()], |cluster| define(cluster, &example("simulation-crd")));
    let steady = stage.dispatch(&simulation(), "steady", solvers(0, json!({})));
    steady.start(&stage.east);

    define(&stage.hub, &crd);
    let visitor = stage.dispatch(&sample, "steady", json!({}));
    visitor.await_state("it has no CRD for Visitor");
    define(&stage.west, &crd);
    visitor.await_mirror(&stage.west);
    define(&stage.east, &crd);
    stage.west.delete(&DEFINITIONS.at(&key(&crd)));
    visitor.await_mirror(&stage.east);

    // A version that is no longer served says nothing of its objects.
    let mut unserved = crd.clone();
    unserved["spec"]["versions"][0]["served"] = false.into();
    define(&stage.hub, &unserved);
    let replica = stage.start(&[]);
    until("it says why", || replica.log().contains("its CRD does not serve the version v1").then_some(()));
    stage.settle();
    visitor.await_mirror(&stage.east);

    stage.crash();
    define(&stage.hub, &crd);
    stage.hub.delete(&DEFINITIONS.at(&key(&crd)));
    stage.hub.await_gone(&DEFINITIONS.at(&key(&crd)));
    stage.start(&[]);
    stage.east.await_object(&sample.resource.all(), "has no mirror that stays", |list| {
        items(&list["items"]).iter().all(|mirror| mirror["metadata"]["deletionTimestamp"].is_string())
    });
    assert!(steady.runs().len() == 1 && steady.running(&stage.east).len() == 1);
}

#[test]
fn join_gives_rights_only_for_the_kinds_that_are_switched_on() {
    let stage = stage();
    let hub = text(&stage.hub.get(&NAMESPACES.at(&Key::new("", "kube-system")))["metadata"]["uid"]).to_owned();
    let user = format!("--as=system:serviceaccount:jobferry-system:{}", names::joined_account(&hub));
    let may = |resource: &str| stage.east.kubectl(&["auth", "can-i", "create", resource, &user]).is_ok();
    assert!(may("simulations.example.com"));
    let own = stage.east.create(&simulation().resource.within(&stage.namespace), simulation().object);
    let delete = ["delete", "simulation", "storm", "--dry-run=server", "-n", &stage.namespace, &user];
    let refusal = until("the policy is in force", || stage.east.kubectl(&delete).err());
    assert_contains(refusal.to_string(), "only objects that it made");
    stage.east.delete(&simulation().resource.at(&key(&own)));

    assert_contains(stage.join(&stage.east, "--kind jobset"), "and: jobsets.jobset.x-k8s.io, simulations.example.com.");

    // The hub's list is no order to give rights.
    let (name, field) = names::KINDS;
    let other = merged(example("simulation-kind"), json!({"plural": "vaults"})).to_string();
    stage.hub.patch(&paths::CONFIG_MAPS.at(&Key::new(names::NAMESPACE, name)), json!({"data": {field: other}}));
    for worker in stage.workers() {
        assert_contains(stage.join(worker, ""), "join again with: --kind vaults.example.com");
    }
    until("the right is gone", || (!may("simulations.example.com")).then_some(()));
    let role = stage.east.kubectl(&["get", "clusterrole", &names::joined_account(&hub), "--output=json"]).unwrap();
    assert!(role.contains("\"jobs\"") && !role.contains("vaults"), "{role}");
    stage.start(&[]);
    let barred = stage.dispatch(&simulation(), "barred", json!({}));
    barred.await_state("its Simulations cannot be listed");
    stage.settle();
    stage.join(&stage.west, "--kind simulations.example.com");
    barred.await_mirror(&stage.west);
}

#[test]
fn on_a_lost_worker_a_workload_waits_unless_its_user_allows_overlap() {
    let stage = stage();
    stage.allow_overlap();
    stage.set_worker(&stage.east, json!({"lostAfter": "1s"}));
    let few = solvers(0, json!({}));
    let strict = stage.dispatch(&simulation(), "strict", few.clone());
    strict.start(&stage.east);
    let free = stage.dispatch(
        &simulation(),
        "free",
        merged(few, json!({"metadata": {"annotations": {names::MAY_OVERLAP: "true"}}})),
    );
    free.start(&stage.east);

    stage.east.relay.set(Traffic::Cut);
    free.start(&stage.west);
    strict.await_state("must not run twice");
    assert!(stage.west.get(&strict.path).is_null());
    stage.east.relay.sever();
    free.await_left(&stage.east);
    strict.await_state("Dispatched to worker east");
}

#[test]
fn without_an_operator_it_moves_on_and_what_the_hub_refuses_is_said() {
    let (sample, mut crd, description) = variant("Forecast", "forecasts");
    let stage = KindStage::new(json!({"customKinds": [description]}), &[&sample], |cluster| define(cluster, &crd));
    schema(&mut crd)["status"]["properties"]["phase"] = json!({"type": "string"});
    define(&stage.west, &crd);
    stage.set_worker(&stage.east, json!({"startTimeout": "1s"}));
    let draft = stage.dispatch(&sample, "draft", json!({}));
    draft.start(&stage.west);
    draft.await_state("Earlier, east: no pod reached a node within startTimeout");

    draft.report(&stage.west, &json!({"phase": "Dreaming"}));
    assert_contains(draft.await_state("StatusStale: "), "Unsupported value: \"Dreaming\"");
    draft.report(&stage.west, &sample.succeeded);
    draft.await_shown(&sample.succeeded);
    stage.allow_invalid_status();
}

#[test]
#[ignore = "waits 30 s; run by make soak"]
fn a_suspension_ends_though_the_operator_ignores_it_and_the_schema_refuses_our_status() {
    let (sample, mut crd, description) = variant("Strict", "stricts");
    schema(&mut crd)["status"]["required"] = json!(["message"]);
    let values = json!({"customKinds": [merged(description, json!({"record": "PlacementRecord"}))]});
    let stage = KindStage::new(values, &[&sample], |cluster| define(cluster, &crd));
    stage.allow_invalid_status();
    let strict = stage.dispatch(&sample, "strict", json!({}));
    strict.start(&stage.east);
    strict.set_suspend(true);
    strict.await_state("Moving: ");
    stage.settle();
    assert_eq!(strict.running(&stage.east).len(), 3);
    strict.await_left(&stage.east);
    strict.await_state("Suspended: ");
    strict.set_suspend(false);
    strict.start(&stage.east);
}

#[test]
fn multikueues_value_is_claimed_only_while_multikueue_is_not_in_use() {
    let stage = stage_with(json!({"claim": names::MULTIKUEUE}));
    let checks = Resource { group: names::KUEUE, version: "v1beta2", plural: "admissionchecks" };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": checks.group, "scope": "Cluster", "names": {"kind": "AdmissionCheck", "plural": checks.plural},
        "versions": [{"name": checks.version, "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": "admissionchecks.kueue.x-k8s.io"});
    define(&stage.hub, &merged(example("simulation-crd"), json!({"metadata": metadata, "spec": spec})));
    let add_check = |name: &str, controller: &str| {
        let check =
            json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "AdmissionCheck", "metadata": {"name": name}});
        stage.hub.create(&checks.all(), merged(check, json!({"spec": {"controllerName": controller}})));
    };
    let theirs = merged(solvers(0, json!({})), json!({"spec": {"managedBy": names::MULTIKUEUE}}));
    add_check("other", "example.com/provisioner");
    let ours = stage.dispatch(&simulation(), "ours", theirs.clone());
    ours.start(&stage.east);

    add_check("fleet", names::MULTIKUEUE);
    let user = stage.serve_viewer();
    let [new, running] = ["new", "running"].map(|name| stage.dispatch(&simulation(), name, theirs.clone()));
    running.report(&stage.hub, &simulation().running);
    stage.settle();
    assert_contains(
        user.run("why simulation/new").unwrap(),
        "MultiKueue is in use on the hub, by AdmissionCheck fleet",
    );
    assert!(new.get()["status"].is_null() && stage.hub.get(&new.record_path()).is_null());
    ours.report(&stage.east, &simulation().succeeded);
    ours.await_shown(&simulation().succeeded);

    stage.hub.delete(&checks.all());
    new.await_mirror(&stage.east);
    running.await_state("it has a status but no record of ours");
    running.set_suspend(true);
    running.await_state("Suspended: ");
    running.set_suspend(false);
    running.await_mirror(&stage.east);
}

#[test]
fn commands_and_the_page_show_a_workload_beside_a_job_of_its_name() {
    let stage = stage();
    let (user, east) = (stage.serve_viewer(), &stage.east);
    let _kubelet = KubeletLogs::start(east, |target, log| writeln!(log, "{target}")).unwrap();
    let watching = user.start("jobs --watch").unwrap();
    stage.start_on_east("storm", json!({}));
    let settings = json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    let storm = stage.dispatch(&simulation(), "storm", solvers(2, settings));
    watching.await_line(&["simulation/storm", "Waiting"]);
    assert_contains(
        user.run("why simulation/storm").unwrap(),
        "ConfigMap settings exists neither there nor on the hub",
    );
    let all = paths::CONFIG_MAPS.within(&stage.namespace);
    stage.hub.create(&all, json!({"metadata": {"name": "settings"}, "data": {"grid": "fine"}}));
    storm.start(east);
    assert_eq!(east.get(&format!("{all}/settings"))["data"]["grid"], "fine");
    watching.await_line(&["simulation/storm", "Running", "east"]);

    assert_eq!(user.run("jobs -o name").unwrap(), "job.batch/storm\nsimulation.example.com/storm\n");
    assert_contains(user.run("why simulation.example.com/storm").unwrap(), "Simulation storm is running.");
    assert_contains(user.run("logs simulation/storm").unwrap(), "/storm-0-0/main");
    assert_contains(user.run("logs simulations/storm --pod 1-1").unwrap(), "/storm-1-1/main");
    assert_contains(user.complaint("logs simulation/storm --pod head"), "only: storm-0-0, storm-1-0, storm-1-1");
    assert_contains(user.complaint("why jobset/storm"), "no kind \"jobset\" switched on, only: job, simulation");

    let (_ui, address) = user.serve_page().unwrap();
    let page = |path: &str| http().get(format!("{address}{path}")).call().unwrap().body_mut().read_to_string().unwrap();
    until("the page lists it", || page("").contains("kind=simulation").then_some(()));
    let details = page(&format!("job?namespace={}&name=storm&kind=simulation", stage.namespace));
    assert!(details.contains("Simulation storm is running.") && details.contains("storm-0-0/main"), "{details}");

    let editor = sandbox::Terminal::tenant(JOBFERRY.as_ref(), &stage.hub, &stage.namespace, "admin").unwrap();
    for verb in ["create", "patch", "update", "delete"] {
        assert!(editor.kubectl(&format!("auth can-i {verb} placementrecords")).is_err(), "{verb}");
    }
    // Deleted without its dependents, it would leave its record behind.
    RUNTIME.block_on(stage.hub.api.delete(&storm.path, &json!({"propagationPolicy": "Orphan"}))).unwrap();
    watching.await_line(&["simulation/storm", "Deleted"]);
    stage.hub.await_gone(&storm.record_path());
    storm.await_left(east);
    east.await_gone(&format!("{all}/settings"));
}

#[test]
fn a_bad_description_keeps_the_hub_from_starting_and_names_its_field() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, merged(example("simulation-kind"), json!({"suspend": "status.paused"})).to_string()).unwrap();
    let said = complaint(&["hub", "--kind-file", file.path().to_str().unwrap()]);
    assert_contains(said, "Simulation: suspend: it must be under spec");
    assert_contains(complaint(&["hub", "--kind", "sparkjob"]), "is not built in; these are: jobset, rayjob");
}
