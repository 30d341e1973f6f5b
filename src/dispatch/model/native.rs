//! The status of a workload that is no Job: its own fields, and what they mean in a Job's terms.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::status::{Condition, Outcome, SUSPENDED, Status};
use crate::{
    api::names,
    digest::fnv,
    kinds::{Check, Field, KindRef},
    text::{clean, clean_lines},
    time::whole_seconds,
};

/// A worker cannot grow a hub's workload without bound.
const MAX_BYTES: usize = 256 << 10;
const MAX_MESSAGE_BYTES: usize = 2048;

/// A status as the kind's operator writes it, without our conditions.
#[derive(Debug, PartialEq, Eq)]
pub struct Native {
    /// `None` if it says nothing. The hub's CRD may prune or add fields, so the record has the digest of what was copied.
    pub digest: Option<u64>,
    pub is_stopped: bool,
    json: Box<str>,
}

impl Native {
    /// The digest of the status that we make up for a suspended workload. Its time must not count.
    pub const MADE_UP: u64 = 1;

    pub fn blank() -> Arc<Self> {
        Arc::new(Self { digest: None, is_stopped: false, json: "{}".into() })
    }

    pub fn stopped(kind: KindRef, now: Timestamp) -> Arc<Self> {
        let json = kind.stopped.example(whole_seconds(now)).to_string().into();
        Arc::new(Self { digest: Some(Self::MADE_UP), is_stopped: true, json })
    }
}

impl Status {
    /// `object` has our conditions in its status, wherever they are kept.
    pub fn of_workload(kind: KindRef, object: &Value) -> Self {
        let mut own = if object["status"].is_object() { object["status"].clone() } else { json!({}) };
        let ours = take_ours(&mut own).into_iter().filter_map(|each| serde_json::from_value(each).ok());
        let mut status = Self { conditions: ours.collect(), ..Self::default() };
        let is_stopped = kind.stopped.holds(object);
        status.conditions.extend(is_stopped.then(|| holding(SUSPENDED, &Value::Null)));
        let ends = [(Outcome::Success, &kind.succeeded), (Outcome::Failure, &kind.failed)];
        let mut ends = ends.into_iter().filter_map(|(outcome, check)| Some((outcome, check.as_ref()?)));
        if let Some((outcome, check)) = ends.find(|(_, check)| check.holds(object)) {
            status.conditions.extend(outcome.conditions().map(|name| holding(name, cause(check, object))));
        }
        let json = own.to_string();
        let digest = (!is_blank(&own)).then(|| fnv(&[json.as_bytes()]));
        Self { native: Some(Arc::new(Native { digest, is_stopped, json: json.into() })), ..status }
    }

    /// A mirror's status, as the hub may store it. `generation` is the hub's, as the mirror last got it.
    pub fn of_mirror(kind: KindRef, mut status: Value, generation: i64) -> Option<Self> {
        tame(&mut status);
        // The mirror counts its own generations, and tools compare these fields with the hub's.
        let restamp = |part: &mut Value| _ = part.get_mut("observedGeneration").map(|seen| *seen = generation.into());
        restamp(&mut status);
        status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten().for_each(restamp);
        let status = Self::of_workload(kind, &json!({"status": status}));
        status.native.as_ref().is_some_and(|native| native.json.len() <= MAX_BYTES).then_some(status)
    }

    /// The workload's own fields, to be written.
    pub fn own_fields(&self) -> Value {
        self.native.as_ref().and_then(|native| serde_json::from_str(&native.json).ok()).unwrap_or(json!({}))
    }

    /// In the form that every kind's schema takes.
    pub fn our_conditions(&self) -> Vec<Value> {
        let spell = |Condition { kind, status, reason, message, last_transition_time: time, .. }: &Condition| json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": time});
        self.conditions.iter().filter(|each| each.kind.starts_with(names::PREFIX)).map(spell).collect()
    }
}

/// Gives a status these conditions of ours, instead of any that it has.
pub fn put_ours(status: &mut Value, ours: &[Value]) {
    if !status.is_object() {
        *status = json!({});
    }
    take_ours(status);
    if !ours.is_empty() {
        let own = status["conditions"].as_array().cloned().unwrap_or_default();
        status["conditions"] = own.into_iter().chain(ours.iter().cloned()).collect();
    }
}

/// A list that held only ours goes too, since the workload may not have had one.
fn take_ours(status: &mut Value) -> Vec<Value> {
    let is_ours = |each: &mut Value| each["type"].as_str().is_some_and(|kind| kind.starts_with(names::PREFIX));
    let all = status.get_mut("conditions").and_then(Value::as_array_mut);
    let ours: Vec<_> = all.map(|all| all.extract_if(.., is_ours).collect()).unwrap_or_default();
    if !ours.is_empty() && status["conditions"] == json!([]) {
        Field::new("conditions").remove(status);
    }
    ours
}

/// What has the `reason` and the `message` of an outcome.
fn cause<'a>(check: &Check, object: &'a Value) -> &'a Value {
    check.condition_in(object).unwrap_or(&object["status"])
}

fn holding(kind: &str, cause: &Value) -> Condition {
    let text = |field: &str, otherwise| clean(cause[field].as_str().unwrap_or(otherwise), MAX_MESSAGE_BYTES);
    let (reason, message) = (text("reason", kind), text("message", "its status says so"));
    Condition { kind: kind.into(), status: "True".into(), reason, message, ..Condition::default() }
}

/// A CRD's defaults leave zeros in a status that nobody has written.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        plain => plain.is_null() || *plain == 0 || *plain == "" || *plain == false,
    }
}

/// A worker's text ends up in users' terminals.
fn tame(value: &mut Value) {
    match value {
        Value::String(text) => *text = clean_lines(text),
        Value::Array(items) => items.iter_mut().for_each(tame),
        Value::Object(fields) => {
            fields.retain(|name, _| clean_lines(name) == *name);
            fields.values_mut().for_each(tame);
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
