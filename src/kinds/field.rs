//! Paths into an object, written with dots.

use std::fmt;

use serde::Deserialize;
use serde_json::{Map, Value};

const EACH: &str = "*";

/// The path of one field.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Field(Vec<String>);

/// A path in which `*` stands for each item of a list or a map.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Vec<String>);

impl Field {
    pub const ROOT: Self = Self(Vec::new());

    /// For a path that the program itself holds.
    pub fn new(path: &str) -> Self {
        Self(path.split('.').map(String::from).collect())
    }

    pub fn join(&self, rest: &Self) -> Self {
        Self([&*self.0, &*rest.0].concat())
    }

    pub fn is_under(&self, part: &str) -> bool {
        self.0.len() > 1 && self.0[0] == part
    }

    /// `Null` if the object lacks it.
    pub fn of<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |value, step| child(value, step))
    }

    /// Makes the maps on the way. `None` if something else is in the way.
    pub fn make<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(object, |value, step| {
            if value.is_null() {
                *value = Map::new().into();
            }
            match value {
                Value::Object(fields) => Some(fields.entry(step).or_insert(Value::Null)),
                other => other.get_mut(step.parse::<usize>().ok()?),
            }
        })
    }

    pub fn set(&self, object: &mut Value, value: Value) {
        self.make(object).map(|field| std::mem::replace(field, value));
    }

    pub fn remove(&self, object: &mut Value) {
        let Some((last, parents)) = self.0.split_last().filter(|_| !self.of(object).is_null()) else { return };
        Self(parents.into()).make(object).and_then(Value::as_object_mut).map(|fields| fields.remove(last));
    }
}

impl Pattern {
    pub fn new(path: &str) -> Self {
        Self(Field::new(path).0)
    }

    /// The fields that it matches and the object has.
    pub fn find<'a>(&self, object: &'a Value) -> Vec<(Field, &'a Value)> {
        self.0.iter().fold(vec![(Field::ROOT, object)], |found, step| {
            let below = found.into_iter().flat_map(|(field, value)| {
                let steps = if step == EACH { children(value) } else { vec![step.clone()] };
                steps.into_iter().map(move |step| (field.join(&Field(vec![step.clone()])), child(value, &step)))
            });
            below.filter(|(_, value)| !value.is_null()).collect()
        })
    }

    pub fn remove(&self, object: &mut Value) {
        let fields: Vec<_> = self.find(object).into_iter().map(|(field, _)| field).collect();
        fields.iter().for_each(|field| field.remove(object));
    }

    pub fn is_under(&self, part: &str) -> bool {
        Field(self.0.clone()).is_under(part)
    }
}

fn child<'a>(value: &'a Value, step: &str) -> &'a Value {
    match step.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[step],
    }
}

fn children(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => fields.keys().cloned().collect(),
        Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    /// It also takes `.spec.groups[*]`, as kubectl writes paths.
    fn try_from(text: String) -> Result<Self, String> {
        let pattern = Self::new(&text.trim().trim_start_matches('.').replace('[', ".").replace(']', ""));
        let is_name = |step: &str| step.chars().all(|each| each.is_ascii_alphanumeric() || "-_".contains(each));
        match pattern.0.iter().all(|step| step == EACH || (!step.is_empty() && is_name(step))) {
            true => Ok(pattern),
            false => Err(format!("{text:?} is not a path such as spec.runPolicy.suspend")),
        }
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Pattern(steps) = text.clone().try_into()?;
        match steps.iter().any(|step| step == EACH) {
            true => Err(format!("{text:?} must name one field, and so cannot have a *")),
            false => Ok(Self(steps)),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}
