//! What keeps a waiting Job from a worker, whatever room that has.

use crate::{
    dispatch::state::Worker,
    placement::{Gate, Namespace, Need, gate},
};

pub fn bar(worker: &Worker, need: &Need, namespace: &Namespace) -> Option<String> {
    if let Some(closure) = worker.closure() {
        return Some(closure);
    }
    if need.home.is_some() && need.home != worker.cluster {
        return Some("the Job's PersistentVolumeClaim is on another worker".into());
    }
    match gate(namespace, worker.namespaces.get(&namespace.id.key)) {
        Gate::Closed(why) => Some(why),
        Gate::Outdated => Some("the namespace does not have the hub's Pod Security labels yet".into()),
        Gate::Open | Gate::Missing(_) => need.marks.get(worker.name()).and_then(|mark| mark.bar.clone()),
    }
}
