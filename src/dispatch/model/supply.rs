//! An object that pods can refer to, and the copy that a worker gets of it. We keep none of its content.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reference::{Address, Kind};
use crate::{
    api::names,
    digest::fnv,
    observe::{Decoded, Id, Labels, Meta, objects},
};

/// The worker's Job controller gives pods its own UID under these.
const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

#[derive(Clone, Debug)]
pub struct Supply {
    pub id: Id,
    /// Changes with what a copy of it would hold. `None` if it cannot be copied.
    pub stamp: Option<Stamp>,
    /// If it is a copy of ours, the stamp that its source had.
    pub copy_of: Option<Stamp>,
    pub is_deleting: bool,
    /// We have asked for this version to be deleted, which may happen at any time. No new Job must count on it.
    pub is_doomed: bool,
}
objects!(Supply);

/// Copies store it, so the way in which it is made must not change.
pub type Stamp = u64;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    metadata: Meta,
    data: BTreeMap<String, String>,
    binary_data: BTreeMap<String, String>,
    r#type: String,
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceSpec {
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    selector: Labels,
    ports: Vec<Value>,
    publish_not_ready_addresses: bool,
}

impl Kind {
    /// Whether the metadata says all that we need to know, until we copy one.
    pub fn is_known_by_metadata(self) -> bool {
        match self {
            Self::Secret | Self::PersistentVolumeClaim | Self::ServiceAccount => true,
            Self::ConfigMap | Self::Service => false,
        }
    }
}

impl Supply {
    pub fn decode(kind: Kind, json: &str, owner: &str) -> Decoded<Self> {
        let wire: Wire = serde_json::from_str(json)?;
        let (meta, id) = (&wire.metadata, wire.metadata.id());
        // Tools that replicate objects to other namespaces take the labels along.
        let is_ours =
            meta.label(names::OWNER) == Some(owner) && meta.annotation(names::MIRROR_OF) == Some(&id.key.to_string());
        let copy_of = is_ours.then(|| meta.annotation(names::COPY_OF).and_then(|text| text.parse().ok()).unwrap_or(0));
        Ok(Self { stamp: wire.stamp(kind), copy_of, is_deleting: meta.is_deleting(), is_doomed: false, id })
    }
}

/// That of a service account, whose copy has no source.
pub fn bare_stamp() -> Stamp {
    Wire::default().stamp(Kind::ServiceAccount).unwrap_or_default()
}

/// The copy of the hub's object, if it can have one. A service account's has no `source`.
///
/// The source's labels and annotations stay behind, since tools on the worker would act on them.
pub fn copy(Address { kind, key }: &Address, source: Option<&str>, owner: &str) -> Decoded<Option<Value>> {
    let wire: Wire = source.map(serde_json::from_str).transpose()?.unwrap_or_default();
    Ok(wire.content(*kind).zip(wire.stamp(*kind)).map(|(mut copy, stamp)| {
        let annotations = json!({names::MIRROR_OF: key.to_string(), names::COPY_OF: stamp.to_string()});
        copy["metadata"] = json!({"name": key.name, "labels": {names::OWNER: owner}, "annotations": annotations});
        copy
    }))
}

impl Wire {
    fn content(&self, kind: Kind) -> Option<Value> {
        match kind {
            Kind::ConfigMap => Some(json!({"binaryData": self.binary_data, "data": self.data})),
            // It would be a credential for the hub.
            Kind::Secret if self.r#type == names::ACCOUNT_TOKEN => None,
            Kind::Secret => Some(json!({"data": self.data, "type": self.r#type})),
            Kind::Service => (self.spec.cluster_ip == "None").then(|| json!({"spec": self.spec.for_copy()})),
            Kind::ServiceAccount => Some(json!({})),
            Kind::PersistentVolumeClaim => None,
        }
    }

    fn stamp(&self, kind: Kind) -> Option<Stamp> {
        let essence = match kind {
            Kind::Secret => json!([self.metadata.uid, self.metadata.resource_version]),
            Kind::ConfigMap | Kind::Service | Kind::ServiceAccount | Kind::PersistentVolumeClaim => {
                self.content(kind)?
            }
        };
        Some(fnv(&[essence.to_string().as_bytes()]))
    }
}

impl ServiceSpec {
    fn for_copy(&self) -> Value {
        let key = |key: &String| if UID_LABELS.contains(&key.as_str()) { names::JOB_UID.into() } else { key.clone() };
        let selector: Map<_, _> = self.selector.iter().map(|(label, value)| (key(label), json!(value))).collect();
        let is_eager = self.publish_not_ready_addresses;
        json!({"clusterIP": "None", "ports": self.ports, "publishNotReadyAddresses": is_eager, "selector": selector})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::Key;

    fn copied(kind: Kind, source: Value) -> Option<Value> {
        copy(&Address { kind, key: Key::new("team", "a") }, Some(&source.to_string()), "hub").unwrap()
    }

    /// If it changed, an upgrade would write every copy again.
    #[test]
    fn the_stamp_is_stable_and_knows_only_the_content() {
        let source = json!({"metadata": {"labels": {"a": "b"}}, "immutable": true, "data": {"k": "v"}});
        let copy = copied(Kind::ConfigMap, source).unwrap();
        assert_eq!(copy["metadata"]["annotations"][names::COPY_OF], "11270529315486303797");
        assert_eq!((&copy["metadata"]["labels"], &copy["immutable"]), (&json!({names::OWNER: "hub"}), &Value::Null));
    }

    #[test]
    fn a_copy_is_ours_only_in_its_own_namespace() {
        let mut copy = copied(Kind::ConfigMap, json!({})).unwrap();
        let mut is_ours = |namespace: &str, owner| {
            copy["metadata"]["namespace"] = namespace.into();
            Supply::decode(Kind::ConfigMap, &copy.to_string(), owner).unwrap().copy_of.is_some()
        };
        assert_eq!([is_ours("team", "hub"), is_ours("other", "hub"), is_ours("team", "other")], [true, false, false]);
    }

    #[test]
    fn tokens_and_services_with_an_address_are_not_copied() {
        assert_eq!(copied(Kind::Secret, json!({"type": names::ACCOUNT_TOKEN})), None);
        assert_eq!(copied(Kind::Service, json!({"spec": {"clusterIP": "10.0.0.1"}})), None);
        let headless = json!({"spec": {"clusterIP": "None", "selector": {UID_LABELS[1]: "u"}}});
        assert_eq!(copied(Kind::Service, headless).unwrap()["spec"]["selector"], json!({names::JOB_UID: "u"}));
    }
}
