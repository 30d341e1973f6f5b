//! The JSON that makes and edits the mirror of a workload that is no Job.

use serde_json::{Value, json};

use super::{Stamps, drop_priority};
use crate::{api::names, dispatch::model::job::HubJob, kinds::KindRef, observe::Decoded};

/// It is always held, so that a create that lands late starts nothing.
pub fn mirror(kind: KindRef, job: &HubJob, stamps: &Stamps, is_classless: bool) -> Decoded<Value> {
    let mut mirror =
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": stamps.metadata(job, |_| false)?});
    mirror["spec"] = serde_json::from_str(job.source.spec.get())?;
    strip(kind, &mut mirror);
    kind.suspend.set(&mut mirror, true.into());
    let workload = job.workload.as_deref();
    let runtime = workload.and_then(|workload| workload.runtime.as_ref()).map_or(&Value::Null, |it| &it.object);
    kind.edit_templates(&mut mirror, runtime, |position, template| {
        stamps.mark_pods(template, |_| false, "");
        template["metadata"]["labels"][names::POD_SET] = position.to_string().into();
        template.get_mut("spec").into_iter().for_each(|pod| drop_priority(pod, is_classless));
    });
    mirror["metadata"]["annotations"][names::HELD] = "true".into();
    Ok(mirror)
}

/// A merge patch that gives the `current` mirror the spec of a `new` one. What a mirror loses is the worker's to set.
pub fn edit(kind: KindRef, mut current: Value, mut new: Value) -> Value {
    for mirror in [&mut current, &mut new] {
        strip(kind, mirror);
        kind.suspend.remove(mirror);
    }
    let annotations = json!({names::GENERATION: new["metadata"]["annotations"][names::GENERATION]});
    json!({"metadata": {"annotations": annotations}, "spec": difference(&current["spec"], &new["spec"])})
}

fn strip(kind: KindRef, mirror: &mut Value) {
    kind.managed_by.remove(mirror);
    kind.strip.iter().for_each(|field| field.remove(mirror));
}

/// The merge patch from one value to another.
fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (old, new) else { return new.clone() };
    let changed = before.keys().chain(after.keys()).filter(|name| old[name] != new[name]);
    changed.map(|name| (name.clone(), difference(&old[name], &new[name]))).collect()
}
