//! The objects that give one hub its rights on a worker. They come from the manifest that users can apply by hand.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    api::names,
    client::paths::{self, DEFINITIONS, Resource},
    kinds::{KindRef, Kinds},
    observe::Key,
};

const MANIFEST: &str = include_str!("../../../manifests/worker.yaml");
pub const JOIN: &str = "join";
const SECRETS_MANIFEST: &str = include_str!("../../../manifests/worker-copy-secrets.yaml");

pub struct Account {
    pub name: String,
    /// It has the rights, instead of a service account.
    pub plugin_user: Option<String>,
    hub: String,
    pub kinds: Kinds,
}

impl Account {
    pub fn new(hub: &str, plugin_user: Option<String>, kinds: Kinds) -> Self {
        Self { name: names::joined_account(hub), plugin_user, hub: hub.into(), kinds }
    }

    pub fn user(&self) -> String {
        self.plugin_user.clone().unwrap_or(format!("system:serviceaccount:{}:{}", names::NAMESPACE, self.name))
    }

    /// All but the token, in an order in which the rights never lack their bounds.
    pub fn objects(&self) -> Result<Vec<Value>> {
        let mut objects = self.manifest(MANIFEST)?;
        let is_needless = |object: &Value| self.plugin_user.is_some() && object["kind"] == "ServiceAccount";
        objects.retain(|object| object["kind"] != "Secret" && !is_needless(object));
        Ok(objects)
    }

    /// The further ones for `copySecrets`.
    pub fn secret_rights(&self) -> Result<Vec<Value>> {
        self.manifest(SECRETS_MANIFEST)
    }

    pub fn token_secret(&self) -> Result<Value> {
        self.manifest(MANIFEST)?.into_iter().find(|object| object["kind"] == "Secret").context("no token is defined")
    }

    fn manifest(&self, yaml: &str) -> Result<Vec<Value>> {
        let mut objects = parse(&yaml.replace(names::WORKER_ACCOUNT, &self.name))?;
        objects.iter_mut().for_each(|object| self.personalise(object));
        Ok(objects)
    }

    fn personalise(&self, object: &mut Value) {
        // A JSON string is also one in CEL.
        if object["kind"] == "ValidatingAdmissionPolicy" {
            let spec = &mut object["spec"];
            spec["matchConditions"][0]["expression"] =
                format!("request.userInfo.username == {}", json!(self.user())).into();
            spec["variables"][0]["expression"] = json!(self.hub).to_string().into();
            extend(&mut spec["matchConstraints"]["resourceRules"], self.kinds.iter().map(bound));
        }
        if object["kind"] == "ClusterRole" && object["metadata"]["name"] == self.name {
            extend(&mut object["rules"], self.kinds.iter().flat_map(rights));
        }
        if let Some(user) = self.plugin_user.as_ref().filter(|_| object["kind"] == "ClusterRoleBinding") {
            object["subjects"] = json!([{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}]);
        }
    }
}

fn extend(list: &mut Value, more: impl Iterator<Item = Value>) {
    if let Some(list) = list.as_array_mut() {
        list.extend(more);
    }
}

/// The same as for Jobs. The CRD tells a kind that is gone from a version that is not served.
pub fn rights(kind: KindRef) -> [Value; 2] {
    let Resource { group, plural, .. } = kind.resource();
    let verbs = ["get", "list", "watch", "create", "patch", "delete"];
    let crd = json!({
        "apiGroups": [DEFINITIONS.group],
        "resources": [DEFINITIONS.plural],
        "resourceNames": [kind.definition()],
        "verbs": ["get"],
    });
    [json!({"apiGroups": [group], "resources": [plural], "verbs": verbs}), crd]
}

fn bound(kind: KindRef) -> Value {
    let Resource { group, plural, .. } = kind.resource();
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": ["CREATE", "UPDATE", "DELETE"]})
}

pub fn is_account(name: &str) -> bool {
    name.starts_with(names::WORKER_ACCOUNT)
}

/// A manifest's objects, marked as those of a join.
pub fn parse(yaml: &str) -> Result<Vec<Value>> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    objects.iter_mut().for_each(|object| object["metadata"]["labels"][names::MADE_BY] = JOIN.into());
    Ok(objects)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The URL of an object of one of the kinds that we make.
pub fn path(object: &Value) -> String {
    let (metadata, version) = (&object["metadata"], text(&object["apiVersion"]));
    let (group, version) = version.rsplit_once('/').unwrap_or(("", version));
    let kind = text(&object["kind"]).to_lowercase();
    let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    paths::object(group, version, &plural, &Key::new(text(&metadata["namespace"]), text(&metadata["name"])))
}

pub fn in_our_namespace(resource: Resource) -> String {
    resource.within(names::NAMESPACE)
}
