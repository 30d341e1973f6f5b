//! What the dispatch benchmark submits. All that depends on the kind of object is here.

use jiff::Timestamp;
use jobferry::{
    api::names,
    client::paths::{JOBS, Resource},
    time::whole_seconds,
};
use sandbox::objects::{count, holds};
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workload {
    Job,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    Running,
    Complete,
}

impl Workload {
    pub fn resource(self) -> Resource {
        match self {
            Self::Job => JOBS,
        }
    }

    /// Without `is_claimed`, jobferry would leave it alone.
    pub fn manifest(self, name: &str, is_claimed: bool) -> Value {
        let main = json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [main]}});
        let manager = is_claimed.then_some(names::DISPATCHER);
        match self {
            Self::Job => json!({"metadata": {"name": name}, "spec": {"managedBy": manager, "template": template}}),
        }
    }

    pub fn is_runnable(self, mirror: &Value) -> bool {
        match self {
            Self::Job => mirror["spec"]["suspend"] != true,
        }
    }

    /// The merge patch with which a worker's controller would report the stage.
    pub fn status(self, stage: Stage) -> Value {
        let now = whole_seconds(Timestamp::now());
        let met = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
        let status = match (self, stage) {
            (Self::Job, Stage::Running) => json!({"active": 1, "ready": 1, "startTime": now}),
            (Self::Job, Stage::Complete) => {
                let conditions = ["SuccessCriteriaMet", "Complete"].map(met);
                json!({"active": 0, "ready": 0, "succeeded": 1, "completionTime": now, "conditions": conditions})
            }
        };
        json!({"status": status})
    }

    pub fn stage(self, object: &Value) -> Option<Stage> {
        match self {
            Self::Job if holds(object, "Complete") => Some(Stage::Complete),
            Self::Job => (count(&object["status"]["active"]) > 0).then_some(Stage::Running),
        }
    }
}
