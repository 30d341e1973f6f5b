//! What keeps a waiting Job from a worker, whatever room that has.

use crate::{
    dispatch::{model::input::Lack, state::Worker},
    kinds::KindRef,
    placement::{Gate, Namespace, Need, gate},
};

pub fn bar(worker: &Worker, need: &Need, namespace: &Namespace) -> Option<String> {
    if let Some(closure) = worker.closure() {
        return Some(closure);
    }
    if need.home.is_some() && need.home != worker.cluster {
        return Some("the Job's PersistentVolumeClaim is on another worker".into());
    }
    let mut templates = need.terms.companions.iter().map(|set| &set.template).chain([&need.terms.template]);
    let has_pod_resources = templates.any(|template| template.resources.pod_level != Default::default());
    if has_pod_resources && worker.version.as_deref().is_some_and(drops_pod_resources) {
        return Some("its Kubernetes is older than 1.34, and would drop the pod-level resources".into());
    }
    match gate(namespace, worker.namespaces.get(&namespace.id.key)) {
        Gate::Closed(why) => Some(why),
        Gate::Outdated => Some("the namespace does not have the hub's Pod Security labels yet".into()),
        Gate::Open | Gate::Missing(_) => need.marks.get(worker.name()).and_then(|mark| mark.bar.clone()),
    }
}

pub fn for_kind(kind: KindRef, lack: &Lack) -> String {
    match lack {
        Lack::Undefined => format!("it has no CRD for {}", kind.kind),
        Lack::Unreadable(why) => format!("its {}s cannot be listed: {why}", kind.kind),
    }
}

/// It does so without a word, and the pods would run without their requests and limits.
fn drops_pod_resources(version: &str) -> bool {
    let minor = version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < 34)
}
