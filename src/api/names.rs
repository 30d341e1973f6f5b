//! Names that are stored in clusters. A change here needs a migration.

pub const NAMESPACE: &str = "jobferry-system";
pub const DISPATCHER: &str = "jobferry.io/dispatcher";
/// The `managedBy` of Kubernetes' own Job controller.
pub const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";
pub const PREFIX: &str = "jobferry.io/";
pub const KUEUE: &str = "kueue.x-k8s.io";
/// The one foreign `managedBy` that most operators accept.
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
/// The ConfigMap in which the hub lists the kinds that are switched on, for commands, and its one key.
pub const KINDS: (&str, &str) = ("jobferry-kinds", "kinds.json");

/// Condition on a hub Job: its state and the reason, for people.
pub const DISPATCHED: &str = "jobferry.io/Dispatched";
/// Condition on a hub Job: the placement record.
pub const PLACEMENT: &str = "jobferry.io/Placement";
/// Label on a hub Job. Tenants can edit it, so nothing is decided from it.
pub const CLUSTER: &str = "jobferry.io/cluster";
/// Annotation on a hub Job: it may move although it mounts a claim.
pub const PORTABLE: &str = "jobferry.io/portable";
/// Annotation on a hub Job: a label selector for its workers.
pub const CLUSTER_SELECTOR: &str = "jobferry.io/cluster-selector";
/// Annotation on a hub Job: how far it may shrink.
pub const MIN_RESOURCES: &str = "jobferry.io/min-resources";
/// Annotation on a hub Job: whether it waits until all its parallel pods fit.
pub const ALL_AT_ONCE: &str = "jobferry.io/all-at-once";

/// Annotation on a workload that is no Job: it may restart elsewhere while its lost worker may still run it.
pub const MAY_OVERLAP: &str = "jobferry.io/may-overlap";

/// Label on a worker namespace, set by its operator.
pub const ACCEPT_JOBS: &str = "jobferry.io/accept-jobs";

/// Annotation on a namespace that we made: the Pod Security labels that we last gave it, as JSON.
pub const POD_SECURITY: &str = "jobferry.io/pod-security";

/// Label on all that we make on a worker: the UID of the hub's `kube-system` namespace.
pub const OWNER: &str = "jobferry.io/owner";
/// Label on a mirror and its pods: the hub Job's UID.
pub const JOB_UID: &str = "jobferry.io/job-uid";
/// Label on a mirror and its pods.
pub const ATTEMPT: &str = "jobferry.io/attempt";
/// Annotation on a mirror or a copy: `namespace/name`, or `namespace/kind/name` for a workload that is no Job.
/// Someone's copy under another name is not ours.
pub const MIRROR_OF: &str = "jobferry.io/mirror-of";
/// Annotation on a mirror: the generation of the hub Job whose mutable fields it has.
pub const GENERATION: &str = "jobferry.io/generation";
/// Annotation on a mirror that we created suspended and have not released.
pub const HELD: &str = "jobferry.io/held";
/// Annotation on a mirror: the seconds of `activeDeadlineSeconds` that earlier attempts used.
pub const SECONDS_SPENT: &str = "jobferry.io/seconds-spent";
/// Annotation on a mirror: its `parallelism`, while we keep that below the hub Job's.
pub const NARROWED_TO: &str = "jobferry.io/narrowed-to";

/// Label on the pods of such a mirror: the position of their pod set.
pub const POD_SET: &str = "jobferry.io/pod-set";

/// Annotation on a copy: the stamp that its source had.
pub const COPY_OF: &str = "jobferry.io/copy-of";
/// The type of a Secret that holds a service account's token.
pub const ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";

/// The hub's account on a worker in `manifests/worker.yaml`. The names of all objects there start so.
pub const WORKER_ACCOUNT: &str = "jobferry-worker";
/// Label on the objects that `join` made, and `leave` deletes.
pub const MADE_BY: &str = "jobferry.io/made-by";
/// Annotation on a WorkerCluster: the kubeconfig context that it was joined with.
pub const JOINED_CONTEXT: &str = "jobferry.io/joined-context";
/// Annotation on a WorkerCluster: the user of its credential plugin.
pub const JOINED_USER: &str = "jobferry.io/joined-user";

/// Finalizer that keeps a WorkerCluster until its Jobs have ended.
pub const FINALIZER: &str = "jobferry.io/wait-for-jobs";

/// A NodeReadinessRule's taint key starts with one of these. The second is the Cluster Autoscaler's.
const READINESS_TAINT_PREFIXES: [&str; 2] = ["readiness.k8s.io/", "startup-taint.cluster-autoscaler.kubernetes.io/"];
/// Annotation on a node: the taints that the agent holds there, and for which rules.
pub const HELD_TAINTS: &str = "jobferry.io/held-taints";
/// With a rule's UID, or in an older form its name: the annotation on a node that has passed the rule once.
pub const BOOTSTRAP_COMPLETED: &str = "readiness.k8s.io/bootstrap-completed-";
/// Finalizer that keeps a NodeReadinessRule until its nodes are released.
pub const CLEANUP_TAINTS: &str = "readiness.node.x-k8s.io/cleanup-taints";

pub fn is_readiness_taint(key: &str) -> bool {
    READINESS_TAINT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

pub fn is_dns_label(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    is_plain && (1..=63).contains(&name.len()) && name.trim_matches('-') == name
}

/// Selects one Job's pods. A tenant cannot set these labels, and another Job of the same name has another UID.
pub fn pods_of(owner: &str, job_uid: &str) -> String {
    format!("{OWNER}={owner},{JOB_UID}={job_uid}")
}

/// The account that `join` makes. Each hub has its own, so that one can leave a worker that another still uses.
pub fn joined_account(hub: &str) -> String {
    format!("{WORKER_ACCOUNT}-{}", &hub[..hub.len().min(8)])
}

/// The ClusterRole that an account binds in open namespaces, and those bindings.
pub fn namespace_role(account: &str) -> String {
    format!("{account}-namespaces")
}
