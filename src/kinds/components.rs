//! The pod sets of an AppWrapper, which holds whole objects of other kinds.

use serde_json::Value;

use super::{Field, Pattern, Pods, built_in, pod_sets::number};

const COMPONENTS: &str = "spec.components.*";

pub fn pods(wrapper: &Value) -> Result<Vec<Pods>, String> {
    let mut all = Vec::new();
    for (at, component) in Pattern::new(COMPONENTS).find(wrapper) {
        let declared = Pattern::new("podSets.*").find(component);
        let sets = match declared.is_empty() {
            true => inferred(&component["template"]),
            false => declared.iter().map(|(_, set)| read_declared(component, set)).collect::<Result<_, _>>()?,
        };
        all.extend(sets.into_iter().map(|pods| Pods { field: at.join(&pods.field), ..pods }));
    }
    Ok(all)
}

pub fn has(wrapper: &Value, kind: &str, name: &str) -> bool {
    let mut objects = Pattern::new(COMPONENTS).find(wrapper).into_iter().map(|(_, component)| &component["template"]);
    objects.any(|object| object["kind"] == kind && object["metadata"]["name"] == name)
}

fn read_declared(component: &Value, set: &Value) -> Result<Pods, String> {
    let field = Field::try_from(set["path"].as_str().unwrap_or_default().to_owned())?;
    match field.of(component) {
        Value::Null => Err(format!("a component has no pod template at {field}")),
        template => Ok(Pods { template: template.clone(), count: number(&set["replicas"]).unwrap_or(1), field }),
    }
}

/// The AppWrapper controller works these out too, but only on the cluster where it runs the wrapper.
fn inferred(object: &Value) -> Vec<Pods> {
    let (kind, spec) = (object["kind"].as_str().unwrap_or_default(), &object["spec"]);
    let one = |field: Field, count| vec![Pods { template: field.of(object).clone(), count, field }];
    let count = |field: &str| number(&spec[field]);
    let sets = match kind {
        "Pod" => one(Field::ROOT, 1),
        "Deployment" | "StatefulSet" => one(Field::new("spec.template"), count("replicas").unwrap_or(1)),
        "Job" => {
            let pods = count("parallelism").unwrap_or(1).min(count("completions").unwrap_or(u32::MAX));
            one(Field::new("spec.template"), pods)
        }
        _ => {
            let known = built_in().iter().find(|known| known.kind == kind && known.pod_sets_from.is_none());
            known.and_then(|known| known.pods(object, &Value::Null).ok()).unwrap_or_default()
        }
    };
    sets.into_iter().map(|pods| Pods { field: Field::new("template").join(&pods.field), ..pods }).collect()
}
