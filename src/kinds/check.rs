//! A test of an object's fields.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Field;

const CONDITION: &str = "condition";

/// All its parts must hold.
#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Check {
    /// The type of a condition that must be True.
    condition: Option<String>,
    /// Each with the values that it may have. `Null` stands for a missing field.
    fields: Vec<(Field, Vec<Value>)>,
}

impl Check {
    pub fn holds(&self, object: &Value) -> bool {
        (self.condition.is_none() || self.condition_in(object).is_some())
            && self.fields.iter().all(|(field, values)| values.contains(field.of(object)))
    }

    pub fn condition_in<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let (kind, conditions) = (self.condition.as_deref()?, object["status"]["conditions"].as_array()?);
        conditions.iter().find(|each| each["type"] == kind && each["status"] == "True")
    }

    /// The least status for which it holds.
    pub fn example(&self, now: Timestamp) -> Value {
        let mut object = json!({"status": {}});
        if let Some(kind) = &self.condition {
            let message = "It is on no worker.";
            object["status"]["conditions"] = json!([
                {"type": kind, "status": "True", "reason": "Suspended", "message": message, "lastTransitionTime": now}
            ]);
        }
        self.fields.iter().for_each(|(field, values)| field.set(&mut object, values[0].clone()));
        object["status"].take()
    }

    pub(super) fn reads_only_status(&self) -> bool {
        self.fields.iter().all(|(field, _)| field.is_under("status"))
    }
}

impl TryFrom<Map<String, Value>> for Check {
    type Error = String;

    fn try_from(mut parts: Map<String, Value>) -> Result<Self, String> {
        if parts.is_empty() {
            return Err("it needs a `condition`, or a field and its value".into());
        }
        let condition = parts.remove(CONDITION).map(serde_json::from_value).transpose();
        let field = |(path, value): (String, Value)| {
            let values = value.as_array().cloned().unwrap_or(vec![value]);
            if values.is_empty() || values.iter().any(|value| value.is_object() || value.is_array()) {
                return Err(format!("{path} needs a plain value, or a list of them"));
            }
            Ok((path.try_into()?, values))
        };
        Ok(Self {
            condition: condition.map_err(|_| "its `condition` must be the type of one condition")?,
            fields: parts.into_iter().map(field).collect::<Result<_, _>>()?,
        })
    }
}
