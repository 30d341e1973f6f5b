//! The pod sets of a TrainJob. Its templates are in a runtime, which it names and patches.

use serde_json::{Value, json};

use super::{Field, Pattern, Pods, pod_sets::number};
use crate::{api::names, client::paths::Resource, observe::Key};

const NAMESPACED: &str = "TrainingRuntime";
const CLUSTER_WIDE: Resource =
    Resource { group: "trainer.kubeflow.org", version: "v1alpha1", plural: "clustertrainingruntimes" };
/// The cluster-wide one comes first.
pub const RESOURCES: [Resource; 2] = [CLUSTER_WIDE, Resource { plural: "trainingruntimes", ..CLUSTER_WIDE }];

const STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
/// The name of the trainer's container, and with MPI that of the workers' job.
const NODE: &str = "node";

/// The runtime that a TrainJob names.
pub fn key(job: &Value) -> Key {
    let reference = &job["spec"]["runtimeRef"];
    let namespace = job["metadata"]["namespace"].as_str().filter(|_| reference["kind"] == NAMESPACED);
    Key::new(namespace.unwrap_or_default(), reference["name"].as_str().unwrap_or_default())
}

pub(super) fn pods(job: &Value, runtime: &Value) -> Result<Vec<Pods>, String> {
    if runtime.is_null() {
        return Err(format!("its runtime {} does not exist on the hub", key(job).name));
    }
    let pods =
        |step| Pods { template: template(job, runtime, step), count: count(job, runtime, step), field: Field::ROOT };
    Ok(steps(runtime).into_iter().map(pods).collect())
}

/// Adds a patch of ours, with the templates that `edit` makes from nothing.
pub(super) fn patch(mirror: &mut Value, runtime: &Value, edit: impl Fn(usize, &mut Value)) {
    let step = |(position, step): (usize, &Value)| {
        let mut template = json!({});
        edit(position, &mut template);
        json!({"name": step["name"], "template": {"spec": {"template": template}}})
    };
    let steps: Vec<_> = steps(runtime).into_iter().enumerate().map(step).collect();
    let ours = json!({
        "manager": names::DISPATCHER,
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": steps}}},
    });
    let own = mirror["spec"]["runtimePatches"].as_array().cloned().unwrap_or_default();
    let is_users = |patch: &Value| {
        patch["manager"].as_str().is_some_and(|name| name != names::DISPATCHER && !name.starts_with(names::KUEUE))
    };
    mirror["spec"]["runtimePatches"] = own.into_iter().filter(is_users).chain([ours]).collect();
}

/// The runtime's replicated jobs, the trainer's first.
fn steps(runtime: &Value) -> Vec<&Value> {
    let found = Pattern::new("spec.template.spec.replicatedJobs.*").find(runtime);
    let mut steps: Vec<_> = found.into_iter().map(|(_, step)| step).collect();
    steps.sort_by_key(|step| !is_trainer(step));
    steps
}

fn is_trainer(step: &Value) -> bool {
    step["template"]["metadata"]["labels"][STEP] == "trainer"
}

fn count(job: &Value, runtime: &Value, step: &Value) -> u32 {
    let policy = &runtime["spec"]["mlPolicy"];
    let (asked, parallel) = (number(&job["spec"]["trainer"]["numNodes"]), &step["template"]["spec"]["parallelism"]);
    let nodes = match (policy["mpi"].is_object(), is_trainer(step)) {
        (true, _) if step["name"] == NODE => {
            asked.map(|nodes| if launcher_is_node(runtime) { nodes.saturating_sub(1).max(1) } else { nodes })
        }
        (false, true) => asked.or(number(&policy["numNodes"])),
        _ => None,
    };
    nodes.unwrap_or(number(&step["replicas"]).unwrap_or(1).saturating_mul(number(parallel).unwrap_or(1)))
}

fn launcher_is_node(runtime: &Value) -> bool {
    runtime["spec"]["mlPolicy"]["mpi"]["runLauncherAsNode"] == true
}

fn template(job: &Value, runtime: &Value, step: &Value) -> Value {
    let field = Field::new("template.spec.template");
    let mut template = field.of(step).clone();
    let patches = Pattern::new("spec.runtimePatches.*.trainingRuntimeSpec.template.spec.replicatedJobs.*").find(job);
    for (_, patch) in patches.iter().filter(|(_, patch)| patch["name"] == step["name"]) {
        merge(&mut template, field.of(patch));
    }
    let trainer = &job["spec"]["trainer"];
    if is_trainer(step) || (launcher_is_node(runtime) && step["name"] == NODE) {
        let node = json!({"name": NODE, "resources": trainer["resourcesPerNode"], "env": trainer["env"]});
        merge(&mut template, &json!({"spec": {"containers": [node]}}));
    }
    template
}

/// A strategic merge, as far as a TrainJob can ask for one: lists of named items merge, and others are replaced.
fn merge(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(patch)) => {
            patch.iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(patch)) if patch.iter().all(|item| item["name"].is_string()) => {
            for item in patch {
                match base.iter_mut().find(|known| known["name"] == item["name"]) {
                    Some(known) => merge(known, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, patch) => *base = patch.clone(),
    }
}
