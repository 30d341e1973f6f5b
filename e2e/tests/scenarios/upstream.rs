//! The Node Readiness Controller's own CRD and example rules, which this repository does not hold.

use std::{fs, path::PathBuf, process::Command};

use jobferry::client::paths::READINESS_RULES;

use crate::{prelude::*, rules::*};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodereadinessrules.readiness.node.x-k8s.io";

fn folder() -> PathBuf {
    std::env::var_os("JOBFERRY_UPSTREAM").expect("JOBFERRY_UPSTREAM names no folder").into()
}

pub fn upstream_crd(name: &str) -> String {
    let packed = folder().join(format!("crds/{name}.yaml.gz"));
    sandbox::output(Command::new("gzip").arg("-dc").arg(packed)).unwrap()
}

#[test]
#[ignore = "run by make test-upstream"]
fn its_example_rules_work_under_its_crd_and_under_ours() {
    let theirs = upstream_crd("readiness.node.x-k8s.io_nodereadinessrules");
    let examples: Vec<_> =
        fs::read_dir(folder().join("readiness-rules")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!examples.is_empty());

    let east = Guarded(Stage::empty());
    east.delete(CRD);
    east.await_gone(CRD);
    east.apply(&theirs).unwrap();
    east.await_object(CRD, "is established", |crd| holds(crd, "Established"));
    east.start_agent();
    east.add_node("n", json!({}));
    east.patch(&node_path("n"), json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}}));
    examples.iter().for_each(|example| check(&east, &fs::read_to_string(example).unwrap()));

    // Ours goes over theirs while a rule is in force.
    east.add_rule("kept", json!({"nodeSelector": {"matchLabels": null}}));
    east.await_taints("n", &[TAINT]);
    east.0.install_crds(&east).unwrap();
    east.await_status("kept", json!({"heldNodes": 1}));
    east.delete(&rule_path("kept"));
    east.await_gone(&rule_path("kept"));
    examples.iter().for_each(|example| check(&east, &fs::read_to_string(example).unwrap()));
}

fn check(east: &Guarded, example: &str) {
    east.apply(example).unwrap();
    let rule = east.list(&READINESS_RULES.all()).remove(0);
    let (path, spec) = (READINESS_RULES.at(&key(&rule)), &rule["spec"]);
    let (kind, required) = (text(&spec["conditions"][0]["type"]), text(&spec["conditions"][0]["requiredStatus"]));
    let await_listed = |count| {
        east.await_object(&path, "lists", |rule| {
            rule["status"].is_object() && items(&rule["status"]["nodeEvaluations"]).len() == count
        })
    };

    east.set_condition("n", kind, if required == "True" { "False" } else { "True" });
    await_listed(1);
    if spec["dryRun"] == true {
        east.await_status(&key(&rule).name, json!({"dryRunResults": {"taintsToAdd": 1}}));
        east.assert_taints("n", &[]);
    } else {
        assert_eq!(east.await_taints("n", &[text(&spec["taint"]["key"])])["spec"]["taints"][0], spec["taint"]);
    }
    east.set_condition("n", kind, required);
    await_listed(0);
    east.await_taints("n", &[]);
    east.delete(&path);
    east.await_gone(&path);
}
