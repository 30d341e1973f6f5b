//! The objects in its namespace that a pod spec names.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::Value;

use super::workload::tidy;
use crate::observe::{Key, Name};

/// Each namespace of each cluster has its own.
const WORKERS_OWN: [(Kind, &str); 2] = [(Kind::ConfigMap, "kube-root-ca.crt"), (Kind::ServiceAccount, "default")];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    PersistentVolumeClaim,
    Secret,
    ConfigMap,
    ServiceAccount,
    Service,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub address: Address,
    /// The pods start without it.
    pub is_optional: bool,
}

/// The same on the hub and on each worker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub kind: Kind,
    pub key: Key,
}

/// All objects of some kinds, in one namespace or everywhere.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub kinds: &'a [Kind],
    pub namespace: Option<&'a Name>,
}

impl<'a> Scope<'a> {
    pub const ALL: Self = Self {
        kinds: &[Kind::PersistentVolumeClaim, Kind::Secret, Kind::ConfigMap, Kind::ServiceAccount, Kind::Service],
        namespace: None,
    };

    pub fn within(namespace: &'a Name) -> Self {
        Self { namespace: Some(namespace), ..Self::ALL }
    }

    /// Its part of a map, without a look at the rest.
    pub fn of<T>(self, all: &'a BTreeMap<Address, T>) -> impl Iterator<Item = (&'a Address, &'a T)> {
        self.kinds.iter().flat_map(move |&kind| {
            let key = Key::first_in(&self.namespace.cloned().unwrap_or_default());
            all.range(Address { kind, key }..).take_while(move |(address, _)| {
                address.kind == kind && self.namespace.is_none_or(|only| *only == address.key.namespace)
            })
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.key.name)
    }
}

/// A Job's spec, as far as it names objects.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Referrer {
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
    image_pull_secrets: Vec<Named>,
    service_account_name: String,
    subdomain: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    env: Vec<Variable>,
    env_from: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    value_from: Source,
}

/// Of a variable, of `envFrom`, or of a projection.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Named,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Named,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    config_map: Named,
    #[serde(alias = "azureFile")]
    secret: Named,
    persistent_volume_claim: Named,
    projected: Projection,
    /// A volume has only one of these.
    #[serde(alias = "cephfs", alias = "cinder", alias = "flexVolume", alias = "iscsi")]
    #[serde(alias = "rbd", alias = "scaleIO", alias = "storageos")]
    csi: Driver,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projection {
    sources: Option<Vec<Source>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Driver {
    #[serde(alias = "nodePublishSecretRef")]
    secret_ref: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "secretName", alias = "claimName")]
    name: String,
    optional: bool,
}

impl Referrer {
    pub fn references(self, namespace: &Name) -> Box<[Reference]> {
        gather(self.template.spec.uses(), namespace).into()
    }
}

/// For a workload with these pod templates, which names these Secrets elsewhere.
pub fn in_workload<'a>(
    templates: impl Iterator<Item = &'a Value>,
    secrets: impl Iterator<Item = &'a str>,
    namespace: &Name,
) -> Vec<Reference> {
    let pods = templates.filter_map(|template| Template::deserialize(tidy(template, false)).ok());
    let secrets = secrets.map(|name| (Kind::Secret, Named { name: name.into(), optional: false }));
    gather(pods.flat_map(|pod| pod.spec.uses()).chain(secrets), namespace)
}

/// Each object once. It is optional only if every use of it is.
fn gather(uses: impl Iterator<Item = (Kind, Named)>, namespace: &Name) -> Vec<Reference> {
    let mut all = BTreeMap::new();
    for (kind, Named { name, optional }) in uses.filter(|(_, used)| !used.name.is_empty()) {
        let address = Address { kind, key: Key::of(namespace.clone(), name.into()) };
        *all.entry(address).or_insert(true) &= optional;
    }
    all.retain(|address, _| !WORKERS_OWN.contains(&(address.kind, &address.key.name)));
    all.into_iter().map(|(address, is_optional)| Reference { address, is_optional }).collect()
}

impl PodSpec {
    fn uses(self) -> impl Iterator<Item = (Kind, Named)> {
        let containers = self.containers.into_iter().chain(self.init_containers);
        let sources = containers.flat_map(|each| each.env.into_iter().map(|env| env.value_from).chain(each.env_from));
        let own = [
            (Kind::ServiceAccount, Named { name: self.service_account_name, optional: false }),
            (Kind::Service, Named { name: self.subdomain, optional: true }),
        ];
        (sources.flat_map(Source::uses))
            .chain(self.volumes.into_iter().flat_map(Volume::uses))
            .chain(self.image_pull_secrets.into_iter().map(|secret| (Kind::Secret, secret)))
            .chain(own)
    }
}

impl Source {
    fn uses(self) -> [(Kind, Named); 2] {
        [(Kind::ConfigMap, self.config_map), (Kind::Secret, self.secret)]
    }
}

impl Volume {
    fn uses(self) -> impl Iterator<Item = (Kind, Named)> {
        let Self { config_map, secret, persistent_volume_claim: claim, projected, csi } = self;
        let sources = projected.sources.into_iter().flatten().chain([Source { config_map, secret }]);
        sources.flat_map(Source::uses).chain([(Kind::PersistentVolumeClaim, claim), (Kind::Secret, csi.secret_ref)])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn found(pod: Value) -> String {
        let referrer: Referrer = serde_json::from_value(json!({"template": {"spec": pod}})).unwrap();
        let show = |each: &Reference| format!("{}{}", each.address, if each.is_optional { "?" } else { "" });
        referrer.references(&"team".into()).iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn every_place_that_names_an_object_counts() {
        let named = |name| json!({"name": name});
        let pod = json!({
            "initContainers": [{"envFrom": [{"configMapRef": named("a")}, {"secretRef": named("a")}]}],
            "containers": [{"env": [
                {"name": "plain", "value": "x"},
                {"valueFrom": {"configMapKeyRef": named("b")}},
                {"valueFrom": {"secretKeyRef": named("b")}},
            ]}],
            "volumes": [
                {"name": "v", "configMap": named("c")},
                {"secret": {"secretName": "c"}},
                {"projected": {"sources": [{"configMap": named("d")}, {"secret": named("d")}]}},
                {"projected": {"sources": null}},
                {"csi": {"nodePublishSecretRef": named("e")}},
                {"rbd": {"secretRef": named("f")}},
                {"azureFile": {"secretName": "g"}},
                {"persistentVolumeClaim": {"claimName": "data"}},
                {"ephemeral": {"volumeClaimTemplate": {}}},
            ],
            "imagePullSecrets": [named("h"), {}],
            "serviceAccountName": "robot",
            "subdomain": "peers",
        });
        let secrets = "abcdefgh".chars().map(|name| format!("Secret {name}, ")).collect::<String>();
        let maps = "abcd".chars().map(|name| format!("ConfigMap {name}, ")).collect::<String>();
        assert_eq!(
            found(pod),
            format!("PersistentVolumeClaim data, {secrets}{maps}ServiceAccount robot, Service peers?")
        );
    }

    #[test]
    fn one_required_use_outweighs_optional_ones_and_the_workers_own_are_left_out() {
        let map = |name, optional| json!({"configMap": {"name": name, "optional": optional}});
        let volumes = [map("a", true), map("a", false), map("b", true), map("kube-root-ca.crt", false)];
        assert_eq!(found(json!({"volumes": volumes, "serviceAccountName": "default"})), "ConfigMap a, ConfigMap b?");
    }
}
