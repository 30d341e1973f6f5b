//! What all watched objects share: their identity, and a cache that merges watches with replies.

mod by_kind;
mod cache;
mod meta;
mod names;

use std::{collections::BTreeMap, fmt, sync::Arc};

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};

pub use self::{
    by_kind::ByKind,
    cache::{Cache, Change},
    meta::{Custom, Meta, finalizers_due},
    names::{read_shared, shared},
};
use crate::kinds::KindRef;

/// Its pointer is half the size of an `Arc<str>`, and each object holds several.
pub type Name = ArcStr;
pub type Uid = ArcStr;
pub type Labels = BTreeMap<String, String>;
pub type Decoded<T> = serde_json::Result<T>;

/// Labels in one string, for objects that are many. Labels hold no `,` or `=`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PackedLabels(Box<str>);

impl PackedLabels {
    pub fn new(labels: &Labels, is_kept: impl Fn(&str) -> bool) -> Self {
        let pairs = labels.iter().filter(|(key, _)| is_kept(key));
        Self(pairs.flat_map(|(key, value)| [key, "=", value, ","]).collect::<Vec<_>>().concat().into())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}

/// An object's address. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
    /// Set for a workload that is no Job, since it may have a Job's name.
    pub kind: Option<KindRef>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self::of(namespace.into(), name.into())
    }

    pub fn of(namespace: Name, name: Name) -> Self {
        Self { namespace, name, kind: None }
    }

    /// Sorts before every object of the namespace.
    pub fn first_in(namespace: &Name) -> Self {
        Self::of(namespace.clone(), Name::default())
    }

    pub fn global(name: &Name) -> Self {
        Self::of(Name::default(), name.clone())
    }

    /// For a workload: its kind, such as `Job`.
    pub fn kind_name(&self) -> &'static str {
        self.kind.map_or("Job", |kind| &kind.kind)
    }

    /// As commands take it: `train`, or `jobset/train`.
    pub fn argument(&self) -> String {
        self.kind.map_or_else(|| self.name.to_string(), |kind| format!("{}/{}", kind.name, self.name))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            None => write!(f, "{}/{}", self.namespace, self.name),
            Some(_) => write!(f, "{}/{}", self.namespace, self.argument()),
        }
    }
}

/// A `resourceVersion`. Within one resource of one cluster, a larger number is newer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(D::Error::custom)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// One version of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id {
    pub key: Key,
    pub uid: Uid,
    pub version: Version,
}

impl Id {
    pub fn of_kind(self, kind: Option<KindRef>) -> Self {
        Self { key: Key { kind, ..self.key }, ..self }
    }

    /// Makes a merge patch fail unless the object is still this one, at this version.
    pub fn fence(&self, mut patch: Value) -> Value {
        patch["metadata"]["uid"] = json!(self.uid);
        patch["metadata"]["resourceVersion"] = json!(self.version);
        patch
    }
}

pub trait Object {
    fn id(&self) -> &Id;
}

impl<T: Object> Object for Arc<T> {
    fn id(&self) -> &Id {
        T::id(self)
    }
}

impl<T: Object> Object for Box<T> {
    fn id(&self) -> &Id {
        T::id(self)
    }
}

/// Implements [`Object`] for structs that have an `id` field.
macro_rules! objects {
    ($($kind:ty),+) => {$(
        impl $crate::observe::Object for $kind {
            fn id(&self) -> &$crate::observe::Id {
                &self.id
            }
        }
    )+};
}
pub(crate) use objects;
