//! The admission policy that sets `managedBy`.

use sandbox::{helm, repository};

use crate::prelude::*;

/// The policy is alpha in Kubernetes 1.32 and 1.33, and beta in 1.34.
const FLAGS: [&str; 2] = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1alpha1=true,admissionregistration.k8s.io/v1beta1=true",
];
const LABEL: &str = "jobferry.io/dispatch=true";

fn job(metadata: Value, managed_by: Value) -> Value {
    let spec = job_spec(json!({"managedBy": managed_by}));
    json!({"metadata": merged(json!({"generateName": "job-"}), metadata), "spec": spec})
}

fn owned(api_version: &str, kind: &str, is_controller: Option<bool>) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "o", "uid": "1", "controller": is_controller});
    job(json!({"ownerReferences": [owner]}), Value::Null)
}

#[test]
fn the_policy_claims_only_new_unclaimed_jobs_of_labelled_namespaces() {
    let hub = Cluster::bare(&FLAGS).unwrap();
    let plain = job(json!({}), Value::Null);
    let earlier = JOBS.at(&key(&hub.create(&JOBS.within("default"), plain.clone())));
    let managed_by = |namespace, job: &Value| {
        let created = hub.create(&paths::with(&JOBS.within(namespace), "dryRun", "All"), job.clone());
        text(&created["spec"]["managedBy"]).to_owned()
    };
    helm::install(&hub, &["--set=admissionPolicy.enabled=true"]).unwrap();
    hub.create(&NAMESPACES.all(), json!({"metadata": {"name": "unlabelled"}}));
    hub.kubectl(&["label", "namespace", "kube-system", names::NAMESPACE, "default", LABEL]).unwrap();
    until("the policy is in force", || (managed_by("default", &plain) == names::DISPATCHER).then_some(()));

    let cases = [
        (owned("batch/v1", "CronJob", Some(true)), names::DISPATCHER),
        (owned("v1", "ConfigMap", None), names::DISPATCHER),
        (owned("v1", "ConfigMap", Some(false)), names::DISPATCHER),
        (job(json!({"labels": {"team": "a"}}), Value::Null), names::DISPATCHER),
        (owned("jobset.x-k8s.io/v1alpha2", "JobSet", Some(true)), ""),
        (owned("example.com/v1", "CronJob", Some(true)), ""),
        (job(json!({"labels": {names::JOB_UID: "1"}}), Value::Null), ""),
        (job(json!({}), "kubernetes.io/job-controller".into()), "kubernetes.io/job-controller"),
        (job(json!({}), "example.com/other".into()), "example.com/other"),
    ];
    for (job, expected) in cases {
        assert_eq!(managed_by("default", &job), expected, "{job}");
    }
    assert_eq!(["unlabelled", "kube-system", names::NAMESPACE].map(|namespace| managed_by(namespace, &plain)), [""; 3]);
    assert_eq!(hub.patch(&earlier, json!({"spec": {"parallelism": 2}}))["spec"]["managedBy"], Value::Null);

    // The kustomize folder holds the same policy, in the version that 1.34 serves.
    if text(&hub.get("/version")["minor"]) >= "34" {
        let folder = repository("manifests/kustomize/admission-policy");
        hub.kubectl(&["delete", "--kustomize", folder.to_str().unwrap()]).unwrap();
        until("the policy is gone", || managed_by("default", &plain).is_empty().then_some(()));
        hub.kubectl(&["apply", "--kustomize", folder.to_str().unwrap()]).unwrap();
        until("the policy is back", || (managed_by("default", &plain) == names::DISPATCHER).then_some(()));
    }
}
