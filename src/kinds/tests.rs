use serde_json::{Value, json};

use super::*;
use crate::{api::names, dispatch::HubJob};

fn kind(name: &str) -> KindRef {
    built_in().iter().find(|kind| kind.name == name).unwrap()
}

fn counts(name: &str, spec: Value, runtime: &Value) -> Vec<u32> {
    kind(name).pods(&json!({"spec": spec}), runtime).unwrap().iter().map(|pods| pods.count).collect()
}

fn refusal(patch: Value) -> String {
    let mut description: Value =
        serde_saphyr::from_str(include_str!("../../config/kinds/simulation-kind.yaml")).unwrap();
    json_patch::merge(&mut description, &patch);
    Kinds::default().add_yaml(&description.to_string()).expect_err(&patch.to_string())
}

#[test]
fn a_bad_description_is_refused_with_the_name_of_its_field() {
    let cases = [
        (json!({"plural": null}), "missing field `plural`"),
        (json!({"suspended": "spec.suspend"}), "suspended: unknown field"),
        (json!({"kind": "Job"}), "kind: commands"),
        (json!({"apiVersion": "v1"}), "apiVersion: "),
        (json!({"apiVersion": "rbac.authorization.k8s.io/v1"}), "apiVersion: "),
        (json!({"plural": "../nodes"}), "plural: "),
        (json!({"managedBy": "jobferry.io/dispatcher"}), "managedBy: \"jobferry.io/dispatcher\" is not a path"),
        (json!({"claim": "mine"}), "claim: it must be a lower-case domain"),
        (json!({"suspend": "spec.*.suspend"}), "suspend: \"spec.*.suspend\" must name one field"),
        (json!({"record": "status"}), "record: unknown variant"),
        (json!({"podSets": []}), "podSets: it needs these or podSetsFrom"),
        (json!({"podSets": [{"template": "status.template"}]}), "podSets: each template"),
        (json!({"podSets": [{"template": "spec.t", "count": [{"field": 3}]}]}), "podSets[0].count[0].field: "),
        (json!({"strip": ["metadata.labels"]}), "strip: "),
        (json!({"stopped": {"status.phase": null}}), "stopped: it needs a `condition`"),
        (json!({"stopped": {"spec.suspend": true}}), "stopped: it can read only fields under status"),
        (json!({"failed": {"status.phase": []}}), "failed: status.phase needs a plain value"),
        (json!({"succeeded": {"status.phase": ["Done", null]}}), "succeeded: it must not hold"),
    ];
    for (patch, expected) in cases {
        let said = refusal(patch);
        assert!(said.contains(expected), "{said:?} lacks {expected:?}");
    }
}

#[test]
fn what_the_hub_publishes_gives_commands_the_same_kinds() {
    let (mut hub, mut command) = (Kinds::default(), Kinds::default());
    ["RayJob", "mpijob=example.com/ours"].iter().for_each(|choice| hub.add_built_in(choice).unwrap());
    assert!(hub.add_built_in("rayjobs").unwrap_err().contains("switched on twice"));
    command.add_yaml(&hub.to_json()).unwrap();
    let claims: Vec<_> = command.iter().map(|kind| kind.claim.as_ref().unwrap().as_str()).collect();
    assert_eq!(claims, ["kueue.x-k8s.io/multikueue", "example.com/ours"]);
}

#[test]
fn the_status_that_we_make_up_for_a_suspended_workload_says_only_that() {
    for kind in built_in() {
        let object = json!({"status": kind.stopped.example(jiff::Timestamp::UNIX_EPOCH)});
        assert!(kind.stopped.holds(&object), "{kind:?}");
        assert!(!kind.succeeded.iter().chain(&kind.failed).any(|end| end.holds(&object)), "{kind:?}");
    }
}

#[test]
fn pods_are_counted_as_the_operators_count_them() {
    let job = |replicas: Value, spec: Value| {
        let mut job = json!({"replicas": replicas, "template": {"spec": spec}});
        job["template"]["spec"]["template"] = json!({});
        job
    };
    let jobs =
        [job(json!(null), json!({"completions": 5})), job(json!(3), json!({"parallelism": 4, "completions": 2}))];
    assert_eq!(counts("jobset", json!({"replicatedJobs": jobs}), &Value::Null), [1, 6]);

    let groups = json!([
        {"template": {}, "replicas": 0, "minReplicas": 2, "numOfHosts": 4},
        {"template": {}, "replicas": 9, "maxReplicas": 3},
        {"template": {}, "replicas": 9, "suspend": true},
        {"template": {}, "replicas": i32::MAX, "numOfHosts": i32::MAX},
    ]);
    let cluster = json!({"headGroupSpec": {"template": {}}, "workerGroupSpecs": groups});
    assert_eq!(counts("raycluster", cluster.clone(), &Value::Null), [1, 8, 3, 0, u32::MAX]);
    let rayjob =
        |mode: &str| counts("rayjob", json!({"submissionMode": mode, "rayClusterSpec": cluster}), &Value::Null);
    assert_eq!((rayjob("K8sJobMode").len(), rayjob("HTTPMode").len()), (6, 5));

    let components = json!([
        {"template": {"kind": "ConfigMap"}},
        {"template": {"kind": "Deployment", "spec": {"replicas": 3, "template": {}}}},
        {"template": {"kind": "JobSet", "spec": {"replicatedJobs": jobs}}},
        {"template": {"spec": {"parts": [{}]}}, "podSets": [{"path": "template.spec.parts[0]", "replicas": 7}]},
    ]);
    assert_eq!(counts("appwrapper", json!({"components": components}), &Value::Null), [3, 1, 6, 7]);
}

#[test]
fn a_trainjob_gets_its_pods_from_its_runtime_and_its_patches() {
    let step = |name: &str, role: &str| {
        let pod =
            json!({"spec": {"containers": [{"name": "node", "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}]}});
        let metadata = json!({"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": role}});
        json!({"name": name, "template": {"metadata": metadata, "spec": {"template": pod}}})
    };
    let runtime = |policy, steps: [Value; 2]| json!({"spec": {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": steps}}}});
    let torch = runtime(json!({"numNodes": 2}), [step("data", "dataset-initializer"), step("node", "trainer")]);
    let mpi = runtime(json!({"mpi": {"runLauncherAsNode": true}}), [step("launcher", "trainer"), step("node", "")]);
    let patched =
        json!({"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"pool": "gpu"}}}}}});
    let spec = json!({
        "trainer": {"numNodes": 4, "resourcesPerNode": {"limits": {"cpu": 8}}},
        "runtimePatches": [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [patched]}}}}],
    });
    assert_eq!(counts("trainjob", json!({}), &torch), [2, 1]);
    assert_eq!(counts("trainjob", spec.clone(), &mpi), [1, 3]);

    let job = json!({"spec": spec});
    let pods = kind("trainjob").pods(&job, &torch).unwrap();
    let container = json!({"name": "node", "env": null, "resources": {"limits": {"cpu": 8, "memory": "1Gi"}}});
    assert_eq!(
        (pods[0].count, &pods[0].template["spec"]),
        (4, &json!({"nodeSelector": {"pool": "gpu"}, "containers": [container]}))
    );
    assert_eq!(pods[1].template, step("", "")["template"]["spec"]["template"]);
    assert!(kind("trainjob").pods(&job, &Value::Null).is_err());
}

#[test]
fn a_rayjob_that_could_not_be_stopped_is_refused() {
    let objection = |spec: Value| kind("rayjob").objection(&json!({"spec": spec})).unwrap_or_default();
    assert_eq!(objection(json!({"shutdownAfterJobFinishes": true})), "");
    assert!(objection(json!({})).contains("shutdownAfterJobFinishes"));
    assert!(
        objection(json!({"shutdownAfterJobFinishes": true, "clusterSelector": {"a": "b"}})).contains("clusterSelector")
    );
}

#[test]
fn a_list_where_a_map_belongs_is_a_mistake_of_that_workload() {
    for template in [json!([]), json!({"metadata": []}), json!({"metadata": {"annotations": 1}}), json!({"spec": []})] {
        let spec = json!({"managedBy": names::MULTIKUEUE, "headGroupSpec": {"template": template}});
        let object = json!({"metadata": {"name": "ray"}, "spec": spec}).to_string();
        let job = HubJob::decode_workload(kind("raycluster"), &object, &[]).unwrap().unwrap();
        assert!(job.wishes.mistake.as_ref().is_some_and(|why| why.contains("must be maps")), "{template}");
    }
}
