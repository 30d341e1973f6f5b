//! An object's metadata, as it comes from an API server.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Decoded, Id, Key, Labels, Name, Uid, Version, shared};

/// The part of `metadata` that we read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Name,
    pub namespace: Name,
    pub uid: Uid,
    pub resource_version: Version,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<String>,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
}

#[derive(Debug, Deserialize)]
pub struct Owner {
    #[serde(default)]
    pub controller: bool,
}

/// A whole custom resource, which has no status until one is written.
#[derive(Deserialize)]
pub struct Custom<Spec, Status: Default> {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
struct Wire<M> {
    metadata: M,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Address {
    namespace: Name,
    name: Name,
    resource_version: Version,
}

impl Meta {
    /// The metadata of a whole object.
    pub fn of(json: &str) -> Decoded<Self> {
        serde_json::from_str(json).map(|wire: Wire<Self>| wire.metadata)
    }

    /// Where a whole object is and how new, even if the rest of it cannot be decoded.
    pub fn locate(json: &str) -> Decoded<(Key, Version)> {
        let Wire::<Address> { metadata: Address { namespace, name, resource_version } } = serde_json::from_str(json)?;
        Ok((Key::of(namespace, name), resource_version))
    }

    pub fn id(&self) -> Id {
        let key = Key::of(shared(&self.namespace), self.name.clone());
        Id { key, uid: self.uid.clone(), version: self.resource_version }
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

/// The finalizers that an object should have: with ours until it is being deleted and `is_done`.
/// `None` if they are right as they are.
pub fn finalizers_due(
    all: &[String],
    ours: &str,
    is_deleting: bool,
    is_done: impl FnOnce() -> bool,
) -> Option<Vec<String>> {
    match (is_deleting, all.iter().any(|name| name == ours)) {
        (false, false) => Some([all, &[ours.into()]].concat()),
        (true, true) if is_done() => Some(all.iter().filter(|name| *name != ours).cloned().collect()),
        _ => None,
    }
}
