//! Builds and reads Kubernetes objects as JSON.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use jobferry::{
    api::names,
    dispatch::HubJob,
    observe::{Decoded, Key},
};
use serde_json::{Value, json};

pub const GPU: &str = "nvidia.com/gpu";

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn node(name: &str, resources: Value) -> Value {
    let resources = merged(json!({"cpu": "8", "memory": "32Gi", "pods": "110"}), resources);
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A Job for the dispatcher, whose one container has these further fields.
pub fn job(name: &str, container: Value) -> Value {
    let main = merged(json!({"name": "main", "image": "busybox"}), container);
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [main]}});
    json!({"metadata": {"name": name}, "spec": {"managedBy": names::DISPATCHER, "template": template}})
}

pub fn kubeconfig_secret(name: &str, kubeconfig: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"kubeconfig": BASE64_STANDARD.encode(kubeconfig)}})
}

/// A string field; empty if it is absent.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// A counter; the API server leaves out zeros.
pub fn count(field: &Value) -> u64 {
    field.as_u64().unwrap_or(0)
}

pub fn items(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

pub fn key(object: &Value) -> Key {
    Key::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// `Null` if the object has no such condition.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

/// What a hub Job says of its state: the reason, a colon and the message.
pub fn state(job: &Value) -> String {
    let dispatched = condition(job, names::DISPATCHED);
    format!("{}: {}", text(&dispatched["reason"]), text(&dispatched["message"]))
}

/// The worker that a hub Job's label names.
pub fn worker(job: &Value) -> &str {
    text(&job["metadata"]["labels"][names::CLUSTER])
}

/// A hub Job, as a dispatcher with the default `--managed-by` sees it.
pub fn decode_job(json: &str) -> Decoded<Option<Arc<HubJob>>> {
    HubJob::decode(json, &[names::DISPATCHER.parse().expect("a valid name")])
}
