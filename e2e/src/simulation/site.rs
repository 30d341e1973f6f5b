//! A model of a worker: its objects, and what its scheduler, kubelet and garbage collector do.

use jiff::Timestamp;
use jobferry::observe::Key;
use serde_json::{Value, json};

use super::{
    store::{Store, is_deleting, uid},
    world::NAMESPACE,
};
use crate::objects::{key, node, text};

const CPUS: u64 = 4;

pub struct Site {
    pub name: &'static str,
    pub jobs: Store,
    /// Each has a field `model` with its mirror's UID, its index, and whether its end is yet to be counted.
    pub pods: Store,
    pub nodes: Store,
    pub namespaces: Store,
    pub config_maps: Store,
    pub claims: Store,
    pub is_cut: bool,
    pub first_cut: Option<Timestamp>,
}

pub fn is_unfinished(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Pending" | "Running")
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

fn cpus(pod: &Value) -> u64 {
    text(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]).parse().unwrap_or(0)
}

impl Site {
    pub fn new(name: &'static str) -> Self {
        let [jobs, pods, mut nodes, namespaces, config_maps, mut claims] =
            ["job", "pod", "node", "ns", "map", "claim"].map(|kind| Store::new(format!("{name}-{kind}")));
        _ = nodes.create(node("only", json!({"cpu": CPUS.to_string()})));
        _ = claims.create(json!({"metadata": {"name": "data", "namespace": NAMESPACE}}));
        Self { name, jobs, pods, nodes, namespaces, config_maps, claims, is_cut: false, first_cut: None }
    }

    pub fn pods_of(&self, mirror: &Value) -> impl Iterator<Item = &Value> {
        let owner = uid(mirror).to_owned();
        self.pods.all().filter(move |pod| pod["metadata"]["ownerReferences"][0]["uid"] == *owner)
    }

    pub fn has_room_for(&self, pod: &Value) -> bool {
        self.pods.all().filter(|pod| is_running(pod)).map(cpus).sum::<u64>() + cpus(pod) <= CPUS
    }

    pub fn start_pod(&mut self, pod: &Key) {
        self.pods.patch(pod, json!({"spec": {"nodeName": "only"}, "status": {"phase": "Running"}}));
    }

    pub fn end_pod(&mut self, pod: &Key, has_succeeded: bool) {
        self.pods.patch(pod, json!({"status": {"phase": if has_succeeded { "Succeeded" } else { "Failed" }}}));
    }

    /// One pass of the garbage collector.
    pub fn collect(&mut self) {
        let is_owned = |pod: &Value, jobs: &Store| {
            let owner = &pod["metadata"]["ownerReferences"][0]["uid"];
            (owner.is_null(), jobs.all().find(|job| *owner == uid(job)).map(is_deleting))
        };
        for pod in self.pods.all().cloned().collect::<Vec<_>>() {
            let (is_orphan, is_owner_deleting) = is_owned(&pod, &self.jobs);
            let is_awaited = pod["model"]["isTracked"] == true && is_owner_deleting.is_some();
            if is_deleting(&pod) && !is_unfinished(&pod) && !is_awaited {
                self.pods.remove(&key(&pod));
            } else if !is_orphan && is_owner_deleting != Some(false) {
                self.pods.mark_deleting(&key(&pod));
            }
        }
        let emptied = self.jobs.all().filter(|job| is_deleting(job) && self.pods_of(job).next().is_none());
        emptied.map(key).collect::<Vec<_>>().iter().for_each(|job| self.jobs.remove(job));
    }

    /// What `kubectl delete --cascade=orphan` does.
    pub fn orphan(&mut self, mirror: &Key) {
        let pods: Vec<_> = self.jobs.get(mirror).into_iter().flat_map(|mirror| self.pods_of(mirror)).map(key).collect();
        for pod in pods {
            self.pods.patch(&pod, json!({"metadata": {"ownerReferences": null}}));
        }
        self.jobs.remove(mirror);
    }
}
