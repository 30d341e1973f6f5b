//! What the dispatch benchmark submits. All that depends on the kind of object is here.

use std::fs;

use anyhow::Result;
use jiff::Timestamp;
use jobferry::{
    api::names,
    client::paths::{JOBS, Resource},
    time::whole_seconds,
};
use sandbox::{
    objects::{count, holds, text},
    repository,
};
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workload {
    Job,
    /// The example in config/kinds, whose record is a PlacementRecord
    Simulation,
    /// The same with its record in its conditions
    SimulationWithConditions,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    Running,
    Complete,
}

impl Stage {
    /// Of a Simulation.
    fn phase(self) -> &'static str {
        match self {
            Self::Running => "Running",
            Self::Complete => "Succeeded",
        }
    }
}

impl Workload {
    pub fn resource(self) -> Resource {
        match self {
            Self::Job => JOBS,
            Self::Simulation | Self::SimulationWithConditions => Resource::v1("example.com", "simulations"),
        }
    }

    /// For a kind that is not built in: its CRD, and its description for the hub.
    pub fn definition(self) -> Result<Option<[Value; 2]>> {
        let read =
            |name| anyhow::Ok(serde_saphyr::from_str(&fs::read_to_string(repository("config/kinds").join(name))?)?);
        let [mut crd, mut description]: [Value; 2] = [read("simulation-crd.yaml")?, read("simulation-kind.yaml")?];
        match self {
            Self::Job => return Ok(None),
            Self::Simulation => {}
            Self::SimulationWithConditions => {
                let status = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
                let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
                status["properties"]["conditions"] = json!({"type": "array", "items": any});
                description["record"] = "Conditions".into();
            }
        }
        Ok(Some([crd, description]))
    }

    /// Without `is_claimed`, jobferry would leave it alone.
    pub fn manifest(self, name: &str, is_claimed: bool) -> Value {
        let main = json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [main]}});
        let manager = is_claimed.then_some(names::DISPATCHER);
        match self {
            Self::Job => json!({"metadata": {"name": name}, "spec": {"managedBy": manager, "template": template}}),
            Self::Simulation | Self::SimulationWithConditions => {
                let spec = json!({"managedBy": manager, "coordinator": template, "solvers": [{"replicas": 2, "template": template}]});
                json!({"apiVersion": "example.com/v1", "kind": "Simulation", "metadata": {"name": name}, "spec": spec})
            }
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
            (Self::Simulation | Self::SimulationWithConditions, _) => json!({"phase": stage.phase()}),
        };
        json!({"status": status})
    }

    pub fn stage(self, object: &Value) -> Option<Stage> {
        match self {
            Self::Job if holds(object, "Complete") => Some(Stage::Complete),
            Self::Job => (count(&object["status"]["active"]) > 0).then_some(Stage::Running),
            Self::Simulation | Self::SimulationWithConditions => [Stage::Running, Stage::Complete]
                .into_iter()
                .find(|stage| stage.phase() == text(&object["status"]["phase"])),
        }
    }
}
