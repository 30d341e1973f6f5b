//! The URLs of the resources that we use.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{kinds::KindRef, observe::Key};

#[derive(Clone, Copy, Debug)]
pub struct Resource {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

pub const ACCESS_REVIEWS: Resource = Resource::v1("authorization.k8s.io", "selfsubjectaccessreviews");
pub const API_SERVICES: Resource = Resource::v1("apiregistration.k8s.io", "apiservices");
pub const CLAIMS: Resource = Resource::v1("", "persistentvolumeclaims");
pub const CLUSTER_ROLE_BINDINGS: Resource = Resource::v1("rbac.authorization.k8s.io", "clusterrolebindings");
pub const CLUSTER_ROLES: Resource = Resource::v1("rbac.authorization.k8s.io", "clusterroles");
pub const CONFIG_MAPS: Resource = Resource::v1("", "configmaps");
pub const DEFINITIONS: Resource = Resource::v1("apiextensions.k8s.io", "customresourcedefinitions");
pub const DEPLOYMENTS: Resource = Resource::v1("apps", "deployments");
pub const EVENTS: Resource = Resource::v1("", "events");
pub const JOBS: Resource = Resource::v1("batch", "jobs");
pub const LEASES: Resource = Resource::v1("coordination.k8s.io", "leases");
pub const LIMIT_RANGES: Resource = Resource::v1("", "limitranges");
pub const NAMESPACES: Resource = Resource::v1("", "namespaces");
pub const NODES: Resource = Resource::v1("", "nodes");
pub const PLACEMENT_RECORDS: Resource = Resource { plural: "placementrecords", ..WORKER_CLUSTERS };
pub const PODS: Resource = Resource::v1("", "pods");
pub const PRIORITY_CLASSES: Resource = Resource::v1("scheduling.k8s.io", "priorityclasses");
pub const QUEUES: Resource = Resource { plural: "queues", ..WORKER_CLUSTERS };
pub const READINESS_RULES: Resource =
    Resource { group: "readiness.node.x-k8s.io", version: "v1alpha1", plural: "nodereadinessrules" };
pub const RESOURCE_QUOTAS: Resource = Resource::v1("", "resourcequotas");
pub const ROLE_BINDINGS: Resource = Resource::v1("rbac.authorization.k8s.io", "rolebindings");
pub const RUNTIME_CLASSES: Resource = Resource::v1("node.k8s.io", "runtimeclasses");
pub const SECRETS: Resource = Resource::v1("", "secrets");
pub const SELF_REVIEWS: Resource = Resource::v1("authentication.k8s.io", "selfsubjectreviews");
pub const SERVICES: Resource = Resource::v1("", "services");
pub const SERVICE_ACCOUNTS: Resource = Resource::v1("", "serviceaccounts");
pub const SUBJECT_REVIEWS: Resource = Resource::v1("authorization.k8s.io", "subjectaccessreviews");
pub const WORKER_CLUSTERS: Resource = Resource { group: "jobferry.io", version: "v1alpha1", plural: "workerclusters" };

impl Resource {
    pub const fn v1(group: &'static str, plural: &'static str) -> Self {
        Self { group, version: "v1", plural }
    }

    /// The collection in all namespaces.
    pub fn all(self) -> String {
        self.within("")
    }

    pub fn within(self, namespace: &str) -> String {
        collection(self.group, self.version, self.plural, namespace)
    }

    pub fn at(self, key: &Key) -> String {
        object(self.group, self.version, self.plural, key)
    }

    /// The collection, cut down to one name. A right to that name is enough to list and watch it.
    pub fn only(self, key: &Key) -> String {
        with(&self.within(&key.namespace), "fieldSelector", format!("metadata.name={}", key.name))
    }

    pub fn status_at(self, key: &Key) -> String {
        self.at(key) + "/status"
    }
}

pub fn workload(kind: Option<KindRef>) -> Resource {
    kind.map_or(JOBS, |kind| kind.resource())
}

pub fn object(group: &str, version: &str, plural: &str, key: &Key) -> String {
    format!("{}/{}", collection(group, version, plural, &key.namespace), escape(&key.name))
}

fn collection(group: &str, version: &str, plural: &str, namespace: &str) -> String {
    let root = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
    match namespace {
        "" => format!("{root}/{plural}"),
        _ => format!("{root}/namespaces/{}/{plural}", escape(namespace)),
    }
}

/// Adds a query parameter.
pub fn with(path: &str, parameter: &str, value: impl Display) -> String {
    format!("{path}{}{parameter}={}", if path.contains('?') { '&' } else { '?' }, escape(&value.to_string()))
}

/// Names come from workers too, and must not be able to change a URL's meaning.
fn escape(text: &str) -> impl Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_stay_text() {
        let path = with(&with(&JOBS.at(&Key::new("a", "../b?watch")), "x", "k=v&y"), "z", 1);
        assert_eq!(path, "/apis/batch/v1/namespaces/a/jobs/..%2Fb%3Fwatch?x=k%3Dv%26y&z=1");
    }
}
