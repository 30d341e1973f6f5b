//! Learns who a worker is and whether we may do our work there, and names the cause if not.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::login::Access;
use crate::{
    client::{
        Api, Error, cluster_uid,
        paths::{
            ACCESS_REVIEWS, CLAIMS, CONFIG_MAPS, EVENTS, JOBS, LIMIT_RANGES, NAMESPACES, NODES, PODS, PRIORITY_CLASSES,
            RESOURCE_QUOTAS, RUNTIME_CLASSES, Resource, SERVICE_ACCOUNTS, SERVICES,
        },
    },
    dispatch::{Identity, Outage, Silence},
    observe::Uid,
    text::clean,
};

/// A worker that takes longer for a trivial request counts as not answering.
pub const PROBE_DEADLINE: Duration = Duration::from_secs(4);

/// All that the hub must be able to do on any worker. `manifests/worker.yaml` grants it.
const RIGHTS: [(Resource, &str, &[&str]); 14] = [
    (JOBS, "", &["get", "list", "watch", "create", "patch", "delete"]),
    (JOBS, "status", &["patch"]),
    (NAMESPACES, "", &["get", "list", "watch", "create", "patch"]),
    (CONFIG_MAPS, "", &["list", "watch", "create", "update", "delete"]),
    (SERVICES, "", &["list", "watch", "create", "update", "delete"]),
    (SERVICE_ACCOUNTS, "", &["list", "watch", "create", "delete"]),
    (CLAIMS, "", &["list", "watch"]),
    (NODES, "", &["list", "watch"]),
    (PODS, "", &["list", "watch", "delete"]),
    (EVENTS, "", &["list", "watch"]),
    (LIMIT_RANGES, "", &["list", "watch"]),
    (RESOURCE_QUOTAS, "", &["list", "watch"]),
    (RUNTIME_CLASSES, "", &["list", "watch"]),
    (PRIORITY_CLASSES, "", &["list", "watch"]),
];

pub struct Connection {
    pub api: Api,
    pub identity: Identity,
    /// The UID of the hub.
    pub owner: Uid,
    /// Its link has given it up. Requests that hang on it must not hold up those on the next.
    pub closed: CancellationToken,
    /// A request was refused for lack of a permission since the last check.
    are_rights_in_doubt: AtomicBool,
}

impl Connection {
    pub async fn open(Access { api, server, credential }: Access, owner: Uid) -> Result<Self, Error> {
        let quick = api.within(PROBE_DEADLINE);
        let cluster = cluster_uid(&quick).await?;
        let about: Value = serde_json::from_str(&quick.get("/version").await?)?;
        let version = clean(&api.scrub(about["gitVersion"].as_str().unwrap_or_default()), 64);
        let identity = Identity { cluster, version, server, credential };
        Ok(Self { api, identity, owner, closed: CancellationToken::new(), are_rights_in_doubt: true.into() })
    }

    pub fn doubt_rights(&self) {
        self.are_rights_in_doubt.store(true, Ordering::Relaxed);
    }

    /// Asks the worker only if there is a doubt.
    pub async fn check_rights(&self) -> Result<(), Outage> {
        if !self.are_rights_in_doubt.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let asked = Timestamp::now();
        let lacks = try_join_all(RIGHTS.map(|(resource, part, verbs)| self.lack(resource, part, verbs))).await;
        let lacks: Vec<_> = lacks.map_err(|error| self.outage(error, asked))?.into_iter().flatten().collect();
        lacks.is_empty().ok_or_else(|| missing_permission(&format!("it may not {}", lacks.join("; "))))
    }

    pub fn outage(&self, error: Error, asked: Timestamp) -> Outage {
        outage(error, &self.identity.server, asked)
    }

    /// The verbs that are not allowed, and on what.
    async fn lack(&self, resource: Resource, part: &str, verbs: &[&str]) -> Result<Option<String>, Error> {
        let (api, mut refused) = (self.api.within(PROBE_DEADLINE), Vec::new());
        for &verb in verbs {
            let wish = json!({"group": resource.group, "resource": resource.plural, "subresource": part, "verb": verb});
            let review = api.create(&ACCESS_REVIEWS.all(), &json!({"spec": {"resourceAttributes": wish}})).await?;
            if serde_json::from_str::<Value>(&review)?["status"]["allowed"] != true {
                refused.push(verb);
            }
        }
        let target = format!("{}/{part}", resource.plural);
        Ok((!refused.is_empty()).then(|| format!("{} {}", refused.join(", "), target.trim_end_matches('/'))))
    }
}

/// `asked` is when the failed request was sent.
pub fn outage(error: Error, server: &str, asked: Timestamp) -> Outage {
    let (reason, message) = match &error {
        Error::NoAnswer(_) | Error::Status { code: 500.., .. } => {
            let silence = Some(Silence { server: server.into(), asked });
            return Outage { silence, ..Outage::new("Unreachable", format!("{server} is unreachable: {error}.")) };
        }
        Error::Status { code: 403, .. } => return missing_permission(&error.to_string()),
        Error::Status { code: 401, .. } => {
            ("Unauthorized", format!("{server} rejects the token or certificate: it has expired or was revoked."))
        }
        Error::Status { code: 429, .. } => ("Throttled", format!("{server} is turning requests away: {error}.")),
        Error::Tls(_) => ("TLSFailed", format!("{server} does not match the kubeconfig's certificates: {error}.")),
        Error::Status { .. } | Error::TooLarge | Error::TooMany | Error::Undecodable => {
            ("BadAnswer", format!("{server} does not answer as an API server does: {error}."))
        }
    };
    Outage::new(reason, message)
}

fn missing_permission(which: &str) -> Outage {
    Outage::new("PermissionMissing", format!("The kubeconfig's user lacks a permission: {which}."))
}
