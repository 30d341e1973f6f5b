//! What would change the reasons for which a Job waits.

use crate::{
    api::names,
    placement::{Hindrance, Need, Obstacle},
};

/// By a phrase of the bar. `WORKER` stands for the worker's name.
const FOR_BARS: &[(&str, &str)] = &[
    // These come first, since they quote names that users chose.
    ("exists neither there nor on the hub", "Create it in the Job's namespace on the hub."),
    ("has no copySecrets", "The operator can create it there, or run: jobferry join WORKER --copy-secrets"),
    ("may not read its own Secrets", "The operator can set the chart's hub.copySecrets, or share this namespace's."),
    ("differs from the hub's", "Use another name for it, or have the worker's own changed."),
    ("does not exist there", "The worker's operator can create it."),
    ("cannot be copied", "The worker's operator can create it."),
    ("is being deleted there", "That ends once the deletion has."),
    ("cannot be listed", "The operator can give the hub its rights anew with: jobferry join WORKER"),
    ("cannot list its own", "The operator finds the cause in the hub's log."),
    ("out of service", "The operator can clear outOfService in the WorkerCluster."),
    ("not Ready (", "The operator finds the cause with: kubectl describe workercluster WORKER"),
    ("clusterSelector of Queue", "The operator can widen that selector, or label the WorkerCluster."),
    ("the Job's cluster-selector", "Change the Job's annotation jobferry.io/cluster-selector."),
    ("is on another worker", "If the data is on both, annotate the Job with jobferry.io/portable=true."),
    ("pod-level resources", "Set the resources on the containers instead."),
    ("enforces Pod Security", "The worker's operator can make that namespace as strict as the hub's."),
    ("reserved for the system", "Submit the Job in another namespace."),
    ("exists there and is not ours", "Submit the Job under another name."),
    ("is still being removed", "That ends once its pods have stopped."),
    ("has no CRD for", "The worker's operator can install the operator of that kind."),
    ("has no RuntimeClass", "The worker's operator can add it."),
    ("its LimitRange", "Give the containers limits of their own."),
    ("on each container", "Set that on each container of the Job."),
];

pub fn for_job(need: &Need, is_at_limit: bool, is_fleet_empty: bool) -> Option<String> {
    match need.terms.payer.queue().filter(|_| is_at_limit) {
        Some(queue) => Some(format!("Ask for less, end other Jobs of Queue {}, or have its limit raised.", queue.name)),
        None => is_fleet_empty.then(|| "There is no worker. The operator can add one with: jobferry join".into()),
    }
}

pub fn for_worker(worker: &str, hindrance: &Hindrance) -> Option<String> {
    match hindrance {
        Hindrance::Bar(bar) if bar == "cordoned" || bar == "draining" => {
            Some(format!("The operator can run: jobferry uncordon {worker}"))
        }
        Hindrance::Bar(bar) if bar == "connecting" => Some("It takes Jobs once the hub has listed its objects.".into()),
        Hindrance::Bar(bar) => {
            FOR_BARS.iter().find(|(phrase, _)| bar.contains(phrase)).map(|(_, remedy)| remedy.replace("WORKER", worker))
        }
        Hindrance::Quota(_) => {
            Some("Other pods of the namespace must end, or the worker's operator can raise it.".into())
        }
        Hindrance::Gang(_) => Some("Other pods must end, or the Job can ask for fewer at once.".into()),
        Hindrance::Room(_, obstacles) => Some(obstacles.first().map_or("It needs nodes.".into(), for_obstacle)),
    }
}

/// Obstacles are ordered from the one that passes soonest.
fn for_obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Full(resource) => {
            format!("Other pods must free {resource}. A smaller request or a higher priority helps.")
        }
        Obstacle::Reserved => "The Job ahead must start first. A higher priority passes it.".into(),
        Obstacle::TooSmall(resource) => format!("Ask for less {resource}, or have larger nodes added."),
        Obstacle::HostPort => "The pod that has the port must end, or the Job can do without a hostPort.".into(),
        Obstacle::AntiAffinity => "The pods that it keeps away from must end.".into(),
        Obstacle::Taint(key) if names::is_readiness_taint(key) => "The nodes must pass their readiness checks.".into(),
        Obstacle::Taint(_) => "Tolerate the taint, if those nodes are meant for the Job.".into(),
        Obstacle::Cordoned => "The worker's operator can uncordon the nodes.".into(),
        Obstacle::NotReady => "The nodes must become Ready.".into(),
        Obstacle::NotSelected => "Change the Job's nodeSelector or node affinity, or have nodes labelled.".into(),
    }
}
