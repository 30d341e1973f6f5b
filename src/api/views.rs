//! The aggregated API that the hub serves: its paths and its answers.
//!
//! All text in an answer may come from a user or a worker, and needs escaping where it is shown.

use serde::{Deserialize, Serialize};

use crate::{
    client::paths::{Resource, with},
    observe::Key,
};

pub const GROUP: &str = "views.jobferry.io";
pub const VERSION: &str = "v1alpha1";
/// The list of a [`WorkerList`]. It needs the right to `list workers`.
pub const WORKERS: Resource = Resource { group: GROUP, version: VERSION, plural: "workers" };
/// Only its subresources are served.
const JOBS: Resource = Resource { plural: "jobs", ..WORKERS };

/// The `reason` of the refusal of a log that may still come.
pub const NOT_STARTED: &str = "NotStarted";
/// On a log: which pod and container it is from, in words, if there was a choice.
pub const CHOICE_HEADER: &str = "jobferry-choice";

/// Its discovery document, which every user may read.
pub fn root() -> String {
    format!("/apis/{GROUP}/{VERSION}")
}

/// The path of a Job's [`Why`].
pub fn why(job: &Key) -> String {
    subresource(job, "why")
}

/// The path of the log of one of a Job's containers, as plain bytes.
pub fn log(job: &Key, options: &LogOptions) -> String {
    let path = options.index.iter().fold(subresource(job, "log"), |path, index| with(&path, "index", index));
    options.add_to(options.pod.iter().fold(path, |path, pod| with(&path, "pod", pod)))
}

fn subresource(job: &Key, name: &str) -> String {
    job.kind.iter().fold(format!("{}/{name}", JOBS.at(job)), |path, kind| with(&path, "kind", &kind.name))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogOptions {
    pub follow: bool,
    pub container: Option<String>,
    pub tail_lines: Option<u32>,
    pub previous: bool,
    /// The completion index, in an Indexed Job.
    pub index: Option<u32>,
    /// A part of the pod's name.
    pub pod: Option<String>,
}

impl LogOptions {
    /// Adds the parameters that a pod's log takes too.
    pub fn add_to(&self, path: String) -> String {
        let parameters = [
            ("follow", self.follow.then(|| "true".into())),
            ("container", self.container.clone()),
            ("tailLines", self.tail_lines.map(|lines| lines.to_string())),
            ("previous", self.previous.then(|| "true".into())),
        ];
        let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.fold(path, |path, (name, value)| with(&path, name, value))
    }
}

/// Where a Job is, or why it waits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Why {
    /// Whole sentences, the most important first.
    pub summary: Vec<String>,
    /// What would change that, if it is the same for all workers.
    pub remedy: Option<String>,
    /// Empty unless the Job wants a worker.
    pub workers: Vec<WorkerReason>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct WorkerReason {
    pub name: String,
    pub reason: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct WorkerList {
    pub items: Vec<WorkerView>,
}

/// One for each `WorkerCluster`. Its lists are empty unless it is Ready.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerView {
    pub metadata: Named,
    pub ready: bool,
    /// On the nodes that are Ready, not cordoned and not held.
    pub room: Vec<Room>,
    /// The first [`MAX_HELD_NODES`], by name.
    pub held_nodes: Vec<HeldNode>,
    pub held_node_count: usize,
}

pub const MAX_HELD_NODES: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Named {
    pub name: String,
}

/// In cores, bytes or pieces.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Room {
    pub resource: String,
    pub allocatable: f64,
    pub free: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct HeldNode {
    pub name: String,
    /// The keys of its readiness taints.
    pub taints: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logs_options_stay_text() {
        let options = LogOptions { follow: true, container: Some("a&b".into()), index: Some(0), ..Default::default() };
        let path = "/apis/views.jobferry.io/v1alpha1/namespaces/n/jobs/j/log?index=0&follow=true&container=a%26b";
        assert_eq!(log(&Key::new("n", "j"), &options), path);
    }
}
