//! Finds a workload's pod templates, and how many pods each has.

use serde::Deserialize;
use serde_json::Value;

use super::{Check, Field, Pattern, WorkloadKind, components, runtime};

/// One pod set, or one for each item of a list.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PodSets {
    /// The other paths start at each item.
    each: Option<Pattern>,
    template: Field,
    /// They are multiplied.
    #[serde(default)]
    count: Vec<Factor>,
    when: Option<Check>,
    /// The template that the operator uses if there is none. A mirror gets it, to carry our labels.
    default: Option<Value>,
}

/// For the kinds whose templates are in no fixed field.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Reader {
    TrainingRuntime,
    Components,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Factor {
    /// It counts as 1 if it is missing.
    field: Field,
    at_least: Option<Field>,
    at_most: Option<Field>,
}

pub struct Pods {
    pub template: Value,
    pub count: u32,
    /// Where the template is in the workload.
    pub field: Field,
}

impl WorkloadKind {
    /// The set whose log matters most comes first. `runtime` is the object that a TrainJob names.
    pub fn pods(&self, object: &Value, runtime: &Value) -> Result<Vec<Pods>, String> {
        match self.pod_sets_from {
            None => Ok(self.pod_sets.iter().flat_map(|sets| sets.find(object)).collect()),
            Some(Reader::TrainingRuntime) => runtime::pods(object, runtime),
            Some(Reader::Components) => components::pods(object),
        }
    }

    /// Lets `edit` change each template of a mirror. It is told the template's position among [`Self::pods`].
    pub fn edit_templates(&self, mirror: &mut Value, runtime: &Value, edit: impl Fn(usize, &mut Value)) {
        if self.needs_runtime() {
            return runtime::patch(mirror, runtime, edit);
        }
        for (position, mut pods) in self.pods(mirror, runtime).into_iter().flatten().enumerate() {
            edit(position, &mut pods.template);
            pods.field.set(mirror, pods.template);
        }
    }

    /// Whether the workload itself makes the object of this kind and name.
    pub fn brings(&self, object: &Value, kind: &str, name: &str) -> bool {
        self.pod_sets_from == Some(Reader::Components) && components::has(object, kind, name)
    }
}

impl PodSets {
    fn find(&self, object: &Value) -> Vec<Pods> {
        let items = self.each.as_ref().map_or(vec![(Field::ROOT, object)], |each| each.find(object));
        let pods = |(item, value): (Field, &Value)| {
            let is_wanted = self.when.as_ref().is_none_or(|when| when.holds(value));
            let template = match (self.template.of(value), &self.default) {
                (Value::Null, Some(default)) if is_wanted => filled(default.clone(), object),
                (Value::Null, _) => return None,
                (template, _) => template.clone(),
            };
            let count = self.count.iter().map(|factor| factor.of(value)).fold(is_wanted.into(), u32::saturating_mul);
            Some(Pods { template, count, field: item.join(&self.template) })
        };
        items.into_iter().filter_map(pods).collect()
    }

    pub(super) fn is_in_spec(&self) -> bool {
        self.each.as_ref().map_or(self.template.is_under("spec"), |each| each.is_under("spec"))
    }
}

impl Factor {
    fn of(&self, item: &Value) -> u32 {
        let [least, most] = [&self.at_least, &self.at_most].map(|field| number(field.as_ref()?.of(item)));
        number(self.field.of(item)).unwrap_or(1).max(least.unwrap_or(0)).min(most.unwrap_or(u32::MAX))
    }
}

pub fn number(field: &Value) -> Option<u32> {
    field.as_i64().map(|number| number.clamp(0, u32::MAX.into()) as u32)
}

/// A text that starts with `$` stands for that field of the workload.
fn filled(default: Value, object: &Value) -> Value {
    match default {
        Value::String(text) if text.starts_with("$spec.") => Field::new(&text[1..]).of(object).clone(),
        Value::Array(items) => items.into_iter().map(|item| filled(item, object)).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, filled(value, object))).collect(),
        plain => plain,
    }
}
