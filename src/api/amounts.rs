//! Amounts of resources, as our CRDs take them.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Whatever passes this can be parsed. An object that could not be decoded would be ignored, with its limits.
const QUANTITY: &str = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$";
/// A ResourceQuota's `requests.cpu` would match nothing here, and so limit nothing.
const NAMES: &str = "self.all(name, name in ['cpu', 'memory', 'pods', 'ephemeral-storage'] \
    || name.startsWith('hugepages-') \
    || (name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.') && !name.startsWith('count/')))";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Amounts(BTreeMap<String, Amount>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged)]
enum Amount {
    Number(serde_json::Number),
    Text(String),
}

impl Amounts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, amount)| match amount {
            Amount::Number(number) => (name.as_str(), number.to_string()),
            Amount::Text(text) => (name.as_str(), text.clone()),
        })
    }
}

impl JsonSchema for Amounts {
    fn schema_name() -> Cow<'static, str> {
        "Amounts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "maxProperties": 32,
            "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": QUANTITY, "minimum": 0},
            "x-kubernetes-validations": [{
                "rule": NAMES,
                "message": "name each resource as a container does, such as cpu, memory, pods or nvidia.com/gpu",
            }],
        })
    }
}
