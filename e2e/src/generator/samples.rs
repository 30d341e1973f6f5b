//! Nodes, pods and Jobs with the fields, and so the size, that they have in a managed cluster.

use std::{
    fmt::{Display, Write},
    sync::LazyLock,
};

use jiff::Timestamp;
use jobferry::{api::names, time::whole_seconds};
use sandbox::objects::{GPU, merged};
use serde_json::{Value, json};

use super::{merge::text_after, store::FIRST_VERSION};

pub const NODES_PER_WORKER: usize = 500;
/// With the two of Jobs on an average node, that makes a million pods on 100 workers.
pub const OTHER_PODS_PER_NODE: usize = 18;
pub const TEAMS: usize = 20;
pub const ACCOUNT: &str = "runner";
/// The first pods of each node are those of DaemonSets. The others belong to Deployments of this size.
const DAEMONS: usize = 6;
const REPLICAS: usize = 20;
/// One node in so many has GPUs, and one Job in so many wants one.
const GPU_SHARE: usize = 5;
const PAST: &str = "2026-01-01T00:00:00Z";

/// JSON that is cut at its blanks, which look like `$name$`.
struct Form(Vec<String>);

impl Form {
    fn new(kind: &str, metadata: Value, spec: Value, status: Value) -> Self {
        let known = json!({"name": "$name$", "uid": "$uid$", "creationTimestamp": PAST});
        let mut object = json!({"kind": kind, "metadata": merged(known, metadata), "spec": spec, "status": status});
        let entry =
            |part| json!({"manager": part, "operation": "Update", "time": PAST, "fieldsV1": owned(&object[part])});
        object["metadata"]["managedFields"] = json!(["metadata", "spec", "status"].map(entry));
        object["metadata"]["resourceVersion"] = json!(FIRST_VERSION.to_string());
        Self(object.to_string().split('$').map(String::from).collect())
    }

    fn fill(&self, values: &[(&str, &dyn Display)], out: &mut String) {
        for pair in self.0.chunks(2) {
            out.push_str(&pair[0]);
            let value = pair.get(1).and_then(|blank| values.iter().find(|(name, _)| name == blank));
            value.into_iter().for_each(|(_, value)| _ = write!(out, "{value}"));
        }
    }
}

/// The entry in `managedFields` for this value. Only lists of named or typed things are taken apart.
fn owned(value: &Value) -> Value {
    let item = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), owned(item)))
    };
    Value::Object(match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (format!("f:{name}"), owned(field))).collect(),
        Value::Array(items) => items.iter().filter_map(item).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => <_>::default(),
    })
}

static NODE: LazyLock<Form> = LazyLock::new(|| {
    let labels = json!({
        "kubernetes.io/hostname": "$name$", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/instance-type": "$pool$-64",
        "node.kubernetes.io/instance-type": "$pool$-64", "topology.kubernetes.io/region": "$region$",
        "topology.kubernetes.io/zone": "$region$-$zone$", "failure-domain.beta.kubernetes.io/region": "$region$",
        "failure-domain.beta.kubernetes.io/zone": "$region$-$zone$", "cloud.example.com/node-pool": "$pool$",
        "cloud.example.com/boot-disk": "balanced", "cloud.example.com/container-runtime": "containerd",
        "cloud.example.com/machine-family": "$pool$", "cloud.example.com/os-distribution": "minimal",
        "cloud.example.com/provisioning": "standard", "topology.disk.csi.example.com/zone": "$region$-$zone$",
    });
    let annotations = json!({
        "node.alpha.kubernetes.io/ttl": "30", "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        "csi.volume.kubernetes.io/nodeid": r#"{"disk.csi.example.com":"zones/$region$-$zone$/instances/$name$"}"#,
    });
    let room = json!({"cpu": "63770m", "memory": "250654320Ki", "pods": "110", "ephemeral-storage": "47060071478",
        "hugepages-1Gi": "0", "hugepages-2Mi": "0", GPU: "$gpus$"});
    let condition = |(kind, status)| {
        json!({"type": kind, "status": status, "reason": format!("KubeletReports{kind}"), "lastHeartbeatTime": PAST,
            "lastTransitionTime": PAST, "message": "kubelet is posting its status"})
    };
    let troubles = ["NetworkUnavailable", "MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| (kind, "False"));
    let conditions: Vec<_> = troubles.into_iter().chain([("Ready", "True")]).map(condition).collect();
    let image =
        |n| json!({"names": [image(n), format!("registry.example.com/apps/image-{n}:v1.{n}")], "sizeBytes": n << 24});
    let info = json!({"machineID": "$uid$", "systemUUID": "$uid$", "bootID": "$uid$", "kernelVersion": "6.6.87",
        "containerRuntimeVersion": "containerd://2.0.4", "kubeletVersion": "v1.34.3", "operatingSystem": "linux"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": conditions, "nodeInfo": info,
        "addresses": [{"type": "Hostname", "address": "$name$"}], "images": (0..20).map(image).collect::<Vec<_>>()});
    let spec = json!({"podCIDR": "10.4.0.0/24", "providerID": "cloud://$region$-$zone$/$name$"});
    Form::new("Node", json!({"labels": labels, "annotations": annotations}), spec, status)
});

static OTHER_POD: LazyLock<Form> = LazyLock::new(|| {
    let labels = json!({"app.kubernetes.io/name": "$owner$", "app.kubernetes.io/part-of": "$team$", "pod-template-hash": "7d9f8b6c5d"});
    pod("ReplicaSet", labels, json!({"cpu": "$cpu$m", "memory": "$memory$Mi"}))
});

static JOB_POD: LazyLock<Form> = LazyLock::new(|| {
    let ours = json!({names::OWNER: "$hub$", names::JOB_UID: "$job$", names::ATTEMPT: "$attempt$"});
    pod("Job", merged(generated_labels("$owner$"), ours), job_requests())
});

static JOB: LazyLock<Form> = LazyLock::new(|| {
    let labels = generated_labels("$name$");
    let pod = merged(pod_spec(job_requests()), json!({"serviceAccountName": "$account$"}));
    let spec = json!({"managedBy": names::DISPATCHER, "parallelism": 1, "completions": 1, "backoffLimit": 6,
        "completionMode": "NonIndexed", "suspend": false, "manualSelector": false, "podReplacementPolicy": "TerminatingOrFailed",
        "selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": "$uid$"}},
        "template": {"metadata": {"labels": labels}, "spec": pod}});
    let metadata = json!({"namespace": "$team$", "generation": 1, "creationTimestamp": "$now$", "labels": labels,
        "annotations": {names::CLUSTER_SELECTOR: "$selector$"}});
    Form::new("Job", metadata, spec, json!({}))
});

fn generated_labels(job: &str) -> Value {
    json!({"job-name": job, "batch.kubernetes.io/job-name": job, "controller-uid": "$uid$", "batch.kubernetes.io/controller-uid": "$uid$"})
}

fn job_requests() -> Value {
    json!({"cpu": "$cpu$", "memory": "$memory$", GPU: "$gpus$"})
}

fn image(number: u64) -> String {
    format!("registry.example.com/apps/image-{number}@sha256:{}", format!("{:016x}", scrambled(number)).repeat(4))
}

fn pod_spec(requests: Value) -> Value {
    let env =
        ["OUTPUT", "CHECKPOINTS", "RUN_NAME"].map(|name| json!({"name": name, "value": "store://runs/$team$/$name$"}));
    let main = json!({"name": "main", "image": image(1), "command": ["python", "-m", "main", "--seed=$uid$"], "env": env,
        "resources": {"requests": requests, "limits": requests}, "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"});
    json!({"containers": [main], "restartPolicy": "Never", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
        "securityContext": {"runAsNonRoot": true}, "schedulerName": "default-scheduler"})
}

fn pod(owner: &str, labels: Value, requests: Value) -> Form {
    let tolerate = |what| json!({"key": format!("node.kubernetes.io/{what}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let sources = json!([{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}}]);
    let admitted = json!({"nodeName": "$node$", "serviceAccountName": "default", "priority": 0, "enableServiceLinks": true,
        "preemptionPolicy": "PreemptLowerPriority", "tolerations": (["not-ready", "unreachable"].map(tolerate)),
        "volumes": [{"name": "kube-api-access", "projected": {"sources": sources, "defaultMode": 420}}]});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": PAST}));
    let container = json!({"name": "main", "state": {"running": {"startedAt": PAST}}, "lastState": {}, "ready": true,
        "restartCount": 0, "image": image(1), "imageID": image(1), "containerID": "containerd://$uid$$uid$", "started": true});
    let status = json!({"phase": "Running", "conditions": conditions, "hostIP": "10.0.0.1", "podIP": "10.4.0.1",
        "startTime": PAST, "containerStatuses": [container], "qosClass": "Guaranteed"});
    let owners =
        json!([{"kind": owner, "name": "$owner$", "uid": "$uid$", "controller": true, "blockOwnerDeletion": true}]);
    let metadata =
        json!({"namespace": "$team$", "generateName": "$owner$-", "labels": labels, "ownerReferences": owners});
    Form::new("Pod", metadata, merged(pod_spec(requests), admitted), status)
}

pub fn team(number: usize) -> String {
    format!("team-{}", number % TEAMS)
}

pub fn worker(number: usize) -> String {
    format!("worker-{number}")
}

pub fn region(worker: usize) -> &'static str {
    ["north", "south"][worker % 2]
}

fn scrambled(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

pub fn uid(seed: u64) -> String {
    let text = format!("{:016x}{seed:016x}", scrambled(seed));
    [&text[..8], &text[8..12], &text[12..16], &text[16..20], &text[20..]].join("-")
}

fn node_name(worker: usize, number: usize) -> String {
    format!("cloud-worker-{worker}-pool-5f3c9d1e-{number:04}")
}

pub fn node(worker: usize, number: usize, out: &mut String) {
    let (pool, gpus) = if number.is_multiple_of(GPU_SHARE) { ("accelerated", 8) } else { ("general", 0) };
    let (name, uid) = (node_name(worker, number), uid((worker << 32 | number) as u64));
    let (region, zone) = (region(worker), number % 3);
    NODE.fill(
        &[("name", &name), ("uid", &uid), ("pool", &pool), ("gpus", &gpus), ("region", &region), ("zone", &zone)],
        out,
    );
}

/// A pod that is none of the hub's.
pub fn other_pod(worker: usize, number: usize, out: &mut String) {
    let layer = number / NODES_PER_WORKER;
    let app = if layer < DAEMONS { layer } else { worker * 1000 + number / REPLICAS };
    let (owner, team, uid) = (format!("service-{app}"), team(app), uid((worker << 32 | number) as u64));
    let (name, node) = (format!("{owner}-7d9f8b6c5d-{number:05}"), node_name(worker, number % NODES_PER_WORKER));
    let (cpu, memory) = (100 * (1 + app % 10), 128 << (app % 5));
    OTHER_POD.fill(
        &[
            ("name", &name),
            ("uid", &uid),
            ("team", &team),
            ("owner", &owner),
            ("node", &node),
            ("cpu", &cpu),
            ("memory", &memory),
        ],
        out,
    );
}

/// It is bound to the node that the mirror prefers, or else to any of the right kind.
pub fn pod_of(worker: usize, key: &str, mirror: &str) -> String {
    let field = |name: &str| text_after(mirror, &format!(r#""{name}":""#)).unwrap_or_default();
    let ((team, owner), gpus) = (key.split_once('/').unwrap_or_default(), field(GPU));
    let step = if gpus == "0" { 1 } else { GPU_SHARE };
    let any = node_name(worker, fastrand::usize(..NODES_PER_WORKER / step) * step);
    let (node, mut pod) = (text_after(mirror, r#""values":[""#).unwrap_or(&any), String::new());
    let (name, uid) = (format!("{owner}-{:05x}", fastrand::u32(..1 << 20)), uid(fastrand::u64(..)));
    let [hub, job, attempt, cpu, memory] = [names::OWNER, names::JOB_UID, names::ATTEMPT, "cpu", "memory"].map(field);
    JOB_POD.fill(
        &[
            ("name", &name),
            ("uid", &uid),
            ("team", &team),
            ("owner", &owner),
            ("node", &node),
            ("cpu", &cpu),
            ("memory", &memory),
            ("gpus", &gpus),
            ("hub", &hub),
            ("job", &job),
            ("attempt", &attempt),
        ],
        &mut pod,
    );
    pod
}

/// Of a few dozen sizes. A third have a service account. Without a `selector`, some want a region or a GPU.
pub fn job(team: &str, name: &str, number: usize, selector: Option<&str>) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let (cpu, memory) = (1 << random.u8(..3), format!("{}Gi", 2 << random.u8(..4)));
    let (gpus, account) = (
        u8::from(random.usize(..GPU_SHARE) == 0 && selector.is_none()),
        if random.u8(..3) == 0 { ACCOUNT } else { "default" },
    );
    let wish = if random.u8(..4) == 0 { format!("region={}", region(random.usize(..))) } else { "region".into() };
    let (uid, now, mut job) = (uid(number as u64), whole_seconds(Timestamp::now()), String::new());
    JOB.fill(
        &[
            ("name", &name),
            ("uid", &uid),
            ("team", &team),
            ("cpu", &cpu),
            ("memory", &memory),
            ("gpus", &gpus),
            ("account", &account),
            ("selector", &selector.unwrap_or(&wish)),
            ("now", &now),
        ],
        &mut job,
    );
    job
}

/// For a Job that the hub creates.
pub fn job_managed_fields() -> &'static str {
    static FIELDS: LazyLock<String> = LazyLock::new(|| {
        let job: Value = serde_json::from_str(&job("", "", 0, None)).unwrap_or_default();
        job["metadata"]["managedFields"].to_string()
    });
    &FIELDS
}
