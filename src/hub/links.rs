//! Keeps one link running for each `WorkerCluster`, with the kubeconfig that its Secret holds now.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::ByteString;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Shared,
    handshake::Connection,
    link::{Link, Session},
};
use crate::{
    api::{SecretRef, names},
    client::kubeconfig::digest,
    dispatch::{Outage, Registration},
    observe::{Cache, Decoded, Id, Key, Meta, Name, Uid, objects},
};

/// Each takes at least 15 connections, and is asked about each Job that refers to an object.
const MAX_WORKERS: usize = 500;

/// It has no `Debug`, so that it cannot reach a log.
pub struct Secret {
    id: Id,
    /// Each with its digest.
    data: BTreeMap<String, (Arc<[u8]>, String)>,
}
objects!(Secret);

impl Secret {
    pub fn decode(json: &str) -> Decoded<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: Meta,
            #[serde(default)]
            data: BTreeMap<String, ByteString>,
        }
        let Wire { metadata, data } = serde_json::from_str(json)?;
        let keep = |(key, ByteString(bytes)): (_, _)| (key, (Arc::from(&*bytes), digest(&metadata.uid, &bytes)));
        Ok(Self { id: metadata.id(), data: data.into_iter().map(keep).collect() })
    }
}

/// A worker's kubeconfig and its digest, or why it has none.
pub type Source = Result<(Arc<[u8]>, String), Outage>;

#[derive(Default)]
pub struct Links {
    pub secrets: Cache<Secret>,
    running: BTreeMap<Name, Running>,
    started: u64,
}

struct Running {
    registration: Uid,
    source: Source,
    number: u64,
    /// Set only once the cluster behind it has been admitted.
    connection: Option<Arc<Connection>>,
    _task: AbortOnDropHandle<()>,
}

impl Links {
    /// Returns the workers whose link was started anew.
    pub fn update<'a>(&mut self, all: impl Iterator<Item = &'a Registration>, shared: &Arc<Shared>) -> Vec<Name> {
        let (mut before, mut started) = (std::mem::take(&mut self.running), Vec::new());
        let is_synced = self.secrets.is_synced();
        for (Registration { id, spec, .. }, room) in with_room(all.filter(|_| is_synced)) {
            let source = room.and_then(|()| self.source(&spec.kubeconfig_secret_ref));
            let kept = before.remove(&id.key.name).filter(|link| link.registration == id.uid && link.source == source);
            let link = kept.unwrap_or_else(|| {
                started.push(id.key.name.clone());
                self.start(id, source, shared)
            });
            self.running.insert(id.key.name.clone(), link);
        }
        started
    }

    /// What a replaced link still reports is about another kubeconfig.
    pub fn is_current(&self, session: &Session) -> bool {
        self.running.get(&session.worker).is_some_and(|link| link.number == session.number)
    }

    pub fn adopt(&mut self, worker: &str, connection: Arc<Connection>) {
        if let Some(link) = self.running.get_mut(worker) {
            link.connection = Some(connection);
        }
    }

    pub fn connection(&self, worker: &str) -> Option<Arc<Connection>> {
        self.running.get(worker)?.connection.clone()
    }

    fn start(&mut self, registration: &Id, source: Source, shared: &Arc<Shared>) -> Running {
        self.started += 1;
        let session = Session { worker: registration.key.name.clone(), number: self.started };
        let task = AbortOnDropHandle::new(tokio::spawn(Link::new(session, shared).run(source.clone())));
        Running { registration: registration.uid.clone(), source, number: self.started, connection: None, _task: task }
    }

    fn source(&self, SecretRef { name, key }: &SecretRef) -> Source {
        let address = Key::new(names::NAMESPACE, name);
        let Some(secret) = self.secrets.get(&address) else {
            return Err(Outage::new("SecretMissing", format!("The Secret {address} does not exist.")));
        };
        secret.data.get(key).cloned().ok_or_else(|| {
            let keys: Vec<_> = secret.data.keys().take(8).map(String::as_str).collect();
            let keys = if keys.is_empty() { "none".into() } else { keys.join(", ") };
            Outage::new("KeyMissing", format!("The Secret {address} has no key {key}. Its keys: {keys}."))
        })
    }
}

/// Workers that have been in use come first, so that no new one displaces them.
fn with_room<'a>(
    all: impl Iterator<Item = &'a Registration>,
) -> impl Iterator<Item = (&'a Registration, Result<(), Outage>)> {
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|worker| worker.status.cluster_uid.is_none());
    let refusal =
        || Outage::new("TooManyWorkers", format!("A hub takes {MAX_WORKERS} workers. Give this one to another hub."));
    all.into_iter().enumerate().map(move |(rank, worker)| (worker, (rank < MAX_WORKERS).ok_or_else(refusal)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_worker_past_the_limit_is_a_new_one() {
        let worker = |number: usize| {
            let (name, cluster) = (number.to_string(), (number > 0).then_some("known"));
            let spec = json!({"kubeconfigSecretRef": {"name": name}});
            let object = json!({"metadata": {"name": name}, "spec": spec, "status": {"clusterUid": cluster}});
            Registration::decode(&object.to_string()).unwrap()
        };
        let all: Vec<_> = (0..=MAX_WORKERS).map(worker).collect();
        let refused =
            with_room(all.iter()).filter_map(|(worker, room)| Some((&*worker.id.key.name, room.err()?.reason)));
        assert_eq!(refused.collect::<Vec<_>>(), [("0", "TooManyWorkers")]);
    }
}
