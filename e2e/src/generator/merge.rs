//! JSON merge patches on text. Only what a patch names is taken apart, which keeps the generator cheap.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Empty for anything but an object.
pub fn fields(json: &str) -> BTreeMap<&str, &str> {
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    fields.into_iter().map(|(name, value)| (name, value.get())).collect()
}

pub fn merged(target: &str, patch: &str) -> String {
    let mut out = String::with_capacity(target.len() + patch.len());
    merge(target, patch, &mut out);
    out
}

fn merge(target: &str, patch: &str, out: &mut String) {
    if !patch.starts_with('{') {
        return out.push_str(patch);
    }
    let (mut all, changes) = (fields(target), fields(patch));
    changes.keys().for_each(|name| _ = all.entry(name).or_insert("{}"));
    all.retain(|name, _| changes.get(name) != Some(&"null"));
    out.push('{');
    for (index, (name, value)) in all.into_iter().enumerate() {
        out.extend([if index == 0 { "\"" } else { ",\"" }, name, "\":"]);
        match changes.get(name) {
            Some(change) => merge(value, change, out),
            None => out.push_str(value),
        }
    }
    out.push('}');
}

/// The text between the first `start` and the next quote.
pub fn text_after<'a>(json: &'a str, start: &str) -> Option<&'a str> {
    json.split_once(start)?.1.split('"').next()
}
