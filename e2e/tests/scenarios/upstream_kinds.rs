//! The built-in kinds, under their projects' own CRDs.

use jobferry::{client::paths::Resource, kinds::runtime};

use crate::{prelude::*, upstream::upstream_crd, workload::*};

fn template(name: &str) -> Value {
    let container =
        json!({"name": name, "image": "busybox", "command": ["sleep", "inf"], "resources": {"requests": {"cpu": 1}}});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

/// It ends by conditions, and has all else in its spec.
fn sample(kind: &str, (group, version, plural): (&'static str, &'static str, &'static str), spec: Value) -> Sample {
    let spec = merged(json!({"managedBy": names::MULTIKUEUE}), spec);
    Sample {
        resource: Resource { group, version, plural },
        object: json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "spec": spec}),
        policy: "/spec",
        pods: |_| Vec::new(),
        running: true_condition("Running"),
        suspended: true_condition("Suspended"),
        succeeded: true_condition("Succeeded"),
        failed: true_condition("Failed"),
    }
}

fn run_with(sample: &Sample, prepare: impl Fn(&Cluster)) {
    let kind = text(&sample.object["kind"]).to_lowercase();
    let stage = KindStage::new(json!({"kinds": [kind]}), &[sample], |cluster| {
        install(cluster, sample.resource);
        prepare(cluster);
    });
    live_a_whole_life(&stage, sample);
}

fn install(cluster: &Cluster, Resource { group, plural, .. }: Resource) {
    define(cluster, &serde_saphyr::from_str(&upstream_crd(&format!("{group}_{plural}"))).unwrap());
}

macro_rules! scenarios {
    ($($name:ident: $sample:expr,)+) => {$(
        #[test]
        #[ignore = "run by make test-upstream"]
        fn $name() {
            run_with(&$sample, |_| ());
        }
    )+};
}

scenarios! {
    jobset: jobset_sample(),
    rayjob: rayjob_sample(),
    raycluster: Sample {
        pods: |mirror| ray_pods(&mirror["spec"]),
        running: json!({"state": "ready", "readyWorkerReplicas": 2}),
        suspended: true_condition("RayClusterSuspended"),
        ..endless(sample("RayCluster", ("ray.io", "v1", "rayclusters"), ray_cluster()))
    },
    rayservice: Sample {
        pods: |mirror| ray_pods(&mirror["spec"]["rayClusterConfig"]),
        ..endless(sample("RayService", ("ray.io", "v1", "rayservices"), json!({"rayClusterConfig": ray_cluster()})))
    },
    mpijob: kubeflow("MPIJob", "v2beta1", "mpijobs", "mpi", "Launcher"),
    pytorchjob: kubeflow("PyTorchJob", "v1", "pytorchjobs", "pytorch", "Master"),
    tfjob: kubeflow("TFJob", "v1", "tfjobs", "tf", "Chief"),
    paddlejob: kubeflow("PaddleJob", "v1", "paddlejobs", "paddle", "Master"),
    xgboostjob: kubeflow("XGBoostJob", "v1", "xgboostjobs", "xgb", "Master"),
    jaxjob: kubeflow("JAXJob", "v1", "jaxjobs", "jax", "Worker"),
    appwrapper: appwrapper_sample(),
}

fn endless(sample: Sample) -> Sample {
    Sample { succeeded: Value::Null, failed: Value::Null, ..sample }
}

fn jobset_sample() -> Sample {
    let jobs = json!([
        {"name": "driver", "template": {"spec": {"template": template("main")}}},
        {"name": "workers", "replicas": 2, "template": {"spec": {"parallelism": 2, "template": template("main")}}},
    ]);
    let spec = json!({"managedBy": names::DISPATCHER, "ttlSecondsAfterFinished": 0, "replicatedJobs": jobs});
    let counts = json!({"name": "workers", "active": 2, "ready": 2, "succeeded": 0, "failed": 0, "suspended": 0});
    Sample {
        pods: |mirror| {
            assert_eq!(mirror["spec"]["ttlSecondsAfterFinished"], Value::Null);
            let jobs = items(&mirror["spec"]["replicatedJobs"]).iter();
            jobs.map(|job| job["template"]["spec"]["template"].clone()).zip([1, 4]).collect()
        },
        running: json!({"replicatedJobsStatus": [counts]}),
        succeeded: merged(true_condition("Completed"), json!({"terminalState": "Completed"})),
        ..sample("JobSet", ("jobset.x-k8s.io", "v1alpha2", "jobsets"), spec)
    }
}

fn ray_cluster() -> Value {
    let group =
        json!({"groupName": "gpu", "replicas": 2, "minReplicas": 0, "maxReplicas": 4, "template": template("ray")});
    json!({"headGroupSpec": {"template": template("head")}, "workerGroupSpecs": [group]})
}

fn ray_pods(cluster: &Value) -> Vec<(Value, u64)> {
    vec![(cluster["headGroupSpec"]["template"].clone(), 1), (cluster["workerGroupSpecs"][0]["template"].clone(), 2)]
}

fn rayjob_sample() -> Sample {
    let spec =
        json!({"entrypoint": "python train.py", "shutdownAfterJobFinishes": true, "rayClusterSpec": ray_cluster()});
    Sample {
        pods: |mirror| {
            // The operator gives the submitter its command.
            let mut submitter = mirror["spec"]["submitterPodTemplate"].clone();
            assert_eq!(submitter["spec"]["containers"][0]["image"], "busybox");
            submitter["spec"]["containers"][0]["command"] = json!(["sleep", "inf"]);
            [ray_pods(&mirror["spec"]["rayClusterSpec"]), vec![(submitter, 1)]].concat()
        },
        running: json!({"jobDeploymentStatus": "Running", "jobStatus": "RUNNING", "rayClusterName": "example-x"}),
        suspended: json!({"jobDeploymentStatus": "Suspended"}),
        succeeded: json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED", "succeeded": 1}),
        failed: json!({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}),
        ..sample("RayJob", ("ray.io", "v1", "rayjobs"), spec)
    }
}

fn kubeflow(kind: &str, version: &'static str, plural: &'static str, prefix: &str, first: &str) -> Sample {
    let sets = merged(
        json!({first: {"template": template("main")}}),
        json!({"Worker": {"replicas": 2, "template": template("main")}}),
    );
    let policy = json!({"managedBy": names::MULTIKUEUE, "ttlSecondsAfterFinished": 0});
    let spec = json!({"managedBy": null, "runPolicy": policy, format!("{prefix}ReplicaSpecs"): sets});
    Sample {
        policy: "/spec/runPolicy",
        pods: |mirror| {
            assert_eq!(mirror["spec"]["runPolicy"]["ttlSecondsAfterFinished"], Value::Null);
            let (_, sets) =
                mirror["spec"].as_object().unwrap().iter().find(|(name, _)| name.ends_with("Specs")).unwrap();
            sets.as_object()
                .unwrap()
                .values()
                .map(|set| (set["template"].clone(), count(&set["replicas"]).max(1)))
                .collect()
        },
        running: merged(true_condition("Running"), json!({"replicaStatuses": {"Worker": {"active": 2}}})),
        ..sample(kind, ("kubeflow.org", version, plural), spec)
    }
}

fn appwrapper_sample() -> Sample {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "inner"}, "spec": {"parallelism": 2, "template": template("main")}});
    let pod = merged(template("main"), json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "side"}}));
    let components = json!([{"template": job}, {"template": pod, "podSets": [{"path": "template"}]}]);
    let spec = json!({"managedBy": names::DISPATCHER, "components": components});
    let [running, suspended, succeeded, failed] =
        ["Running", "Suspended", "Succeeded", "Failed"].map(|it| json!({"phase": it}));
    Sample {
        pods: |mirror| {
            let parts = &mirror["spec"]["components"];
            vec![(parts[0]["template"]["spec"]["template"].clone(), 2), (parts[1]["template"].clone(), 1)]
        },
        running,
        suspended,
        succeeded,
        failed,
        ..sample("AppWrapper", ("workload.codeflare.dev", "v1beta2", "appwrappers"), spec)
    }
}

#[test]
#[ignore = "run by make test-upstream"]
fn trainjob() {
    let spec = json!({"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 2, "resourcesPerNode": {"requests": {"cpu": 2}}}});
    let counts = json!({"name": "node", "active": 1, "ready": 1, "succeeded": 0, "failed": 0, "suspended": 0});
    let sample = Sample {
        pods: |mirror| {
            let patch =
                &mirror["spec"]["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"][0];
            assert_eq!(patch["name"], "node");
            vec![(merged(template("node"), patch["template"]["spec"]["template"].clone()), 2)]
        },
        running: json!({"jobsStatus": [counts]}),
        succeeded: true_condition("Complete"),
        ..sample("TrainJob", ("trainer.kubeflow.org", "v1alpha1", "trainjobs"), spec)
    };
    let metadata = json!({"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}});
    let step = json!({"name": "node", "template": {"metadata": metadata, "spec": {"template": template("node")}}});
    let runtime = json!({
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "ClusterTrainingRuntime",
        "metadata": {"name": "torch"},
        "spec": {"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": [step]}}},
    });
    run_with(&sample, |cluster| {
        runtime::RESOURCES.into_iter().for_each(|resource| install(cluster, resource));
        until("the runtime is accepted", || cluster.apply(&runtime.to_string()).ok());
    });
}
