//! The workers together: which cluster each one is, and which are lost.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use smallvec::SmallVec;

use super::worker::{Link, Worker};
use crate::{
    dispatch::model::{
        input::{Identity, Outage},
        registration::Registration,
    },
    observe::{Key, Name, Uid},
    time::after,
};

#[derive(Debug)]
pub struct Fleet {
    /// The UID of the hub's `kube-system` namespace.
    hub: Uid,
    workers: BTreeMap<Name, Worker>,
    /// For each cluster, the first worker that is it.
    by_cluster: HashMap<Uid, Name>,
    /// For each key, the workers that have a Job of it, ours or not. They are sorted.
    hosts: HashMap<Key, SmallVec<Name, 1>>,
    /// When we last asked any worker and got an answer.
    last_answer: Timestamp,
}

impl Fleet {
    pub fn new(hub: Uid) -> Self {
        Self {
            hub,
            workers: BTreeMap::new(),
            by_cluster: <_>::default(),
            hosts: <_>::default(),
            last_answer: Timestamp::MIN,
        }
    }

    pub fn get(&self, name: &str) -> Option<&Worker> {
        self.workers.get(name)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Worker> {
        self.workers.get_mut(name)
    }

    pub fn find(&self, cluster: &Uid) -> Option<&Worker> {
        self.get(self.by_cluster.get(cluster)?)
    }

    fn index_clusters(&mut self) {
        let pairs =
            self.workers.iter().rev().filter_map(|(name, worker)| Some((worker.cluster.clone()?, name.clone())));
        self.by_cluster = pairs.collect();
    }

    /// The workers that have a Job of this key.
    pub fn hosts(&self, key: &Key) -> impl Iterator<Item = &Worker> {
        self.hosts.get(key).into_iter().flatten().filter_map(|name| self.get(name))
    }

    /// To be called when a worker's Job of this key may have come or gone.
    pub fn index_job(&mut self, name: &Name, key: &Key) {
        let hosts = self.hosts.entry(key.clone()).or_default();
        match (hosts.binary_search(name), self.workers.get(name).and_then(|worker| worker.jobs.get(key))) {
            (Err(place), Some(_)) => hosts.insert(place, name.clone()),
            (Ok(place), None) => _ = hosts.remove(place),
            (Ok(_), Some(_)) | (Err(_), None) => {}
        }
        if hosts.is_empty() {
            self.hosts.remove(key);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values()
    }

    pub fn names(&self) -> Vec<Name> {
        self.workers.keys().cloned().collect()
    }

    pub fn ready(&self) -> impl Iterator<Item = &Worker> {
        self.all().filter(|worker| worker.is_ready())
    }

    pub fn remove(&mut self, name: &str) {
        let Some(worker) = self.workers.remove(name) else { return };
        worker.jobs.values().for_each(|job| self.index_job(worker.name(), &job.id.key));
        self.index_clusters();
    }

    pub fn register(&mut self, registration: Box<Registration>, now: Timestamp) {
        let name = registration.id.key.name.clone();
        let stored = registration.status.cluster_uid.as_deref().map(Uid::from);
        match self.workers.get_mut(&name).filter(|known| known.registration.id.uid == registration.id.uid) {
            Some(known) => known.registration = registration,
            None => {
                self.remove(&name);
                self.workers.insert(name.clone(), Worker::new(registration, now));
            }
        }
        // Replicas may have met two names for one cluster in different orders. What is stored wins.
        for worker in self.workers.values_mut().filter(|_| stored.is_some()) {
            let is_named = *worker.name() == name;
            if is_named && worker.cluster != stored {
                (worker.cluster, worker.link) = (stored.clone(), Link::Connecting(now));
            } else if !is_named && worker.cluster == stored && worker.registration.status.cluster_uid.is_none() {
                (worker.cluster, worker.link) = (None, Link::Down(duplicate_of(&name)));
            }
        }
        self.index_clusters();
    }

    /// Checks who answered for a worker, to a request sent at `asked`.
    pub fn admit(&mut self, name: &str, identity: &Identity, asked: Timestamp) -> Result<(), Outage> {
        self.check(name, identity)?;
        self.last_answer = self.last_answer.max(asked);
        let was_silent = self.get(name).is_some_and(|worker| worker.silent_since.is_some());
        if was_silent && self.ready().next().is_none() {
            // Nobody was answering, so the fault may have been ours. The others get their full time anew.
            for worker in self.workers.values_mut().filter(|worker| worker.silent_since.is_some()) {
                (worker.silent_since, worker.is_lost) = (Some(asked), false);
            }
        }
        if let Some(worker) = self.workers.get_mut(name) {
            worker.cluster = Some(identity.cluster.clone());
            self.by_cluster.entry(identity.cluster.clone()).or_insert_with(|| worker.name().clone());
            worker.version = Some(identity.version.clone());
            worker.server = Some(identity.server.clone());
            worker.credential = Some(identity.credential.clone());
            (worker.silent_since, worker.is_lost) = (None, false);
        }
        Ok(())
    }

    fn check(&self, name: &str, Identity { cluster, .. }: &Identity) -> Result<(), Outage> {
        if *cluster == self.hub {
            return Err(Outage::new(
                "ClusterIsHub",
                format!("The kubeconfig points at the hub itself (cluster {cluster})."),
            ));
        }
        if let Some(other) = self.find(cluster).filter(|other| &**other.name() != name) {
            return Err(duplicate_of(other.name()));
        }
        match self.get(name).and_then(|worker| worker.cluster.as_ref()).filter(|known| *known != cluster) {
            None => Ok(()),
            Some(known) => Err(Outage::new(
                "ClusterChanged",
                format!(
                    "The kubeconfig points at another cluster: its UID is {cluster}, not {known}. \
                     To use that cluster, give it a new WorkerCluster."
                ),
            )),
        }
    }

    /// A standby may be alone in not reaching a worker. Only a silence that a leader stored counts on.
    pub fn distrust_silences(&mut self) {
        for worker in self.workers.values_mut() {
            let both = worker.silent_since.zip(worker.registration.status.silent_since);
            (worker.silent_since, worker.is_lost) = (both.map(|(ours, stored)| ours.max(stored)), false);
        }
    }

    /// Notes a failed attempt to reach a worker. Returns whether that changes anything for its Jobs.
    pub fn fail(&mut self, name: &str, outage: Outage) -> bool {
        let Some(worker) = self.workers.get_mut(name) else { return false };
        // Silence at a new address may only be a typo in the Secret.
        let silence = outage.silence.as_ref().filter(|silence| worker.server.as_ref() == Some(&silence.server));
        worker.silent_since = silence.map(|silence| worker.silent_since.unwrap_or(silence.asked));
        let due = worker.silent_since.map(|since| after(since, worker.spec().lost_after.duration()));
        let is_lost = silence.zip(due).is_some_and(|(silence, due)| silence.asked >= due && self.last_answer >= due);
        let is_known = matches!(&worker.link, Link::Down(known) if known.reason == outage.reason);
        let is_changed = !is_known || is_lost != worker.is_lost;
        // One silence shows as time-outs, resets and refusals in turn. Its first message is kept.
        if !is_known || outage.silence.is_none() || silence.is_none() {
            worker.link = Link::Down(outage);
        }
        worker.is_lost = is_lost;
        is_changed
    }
}

fn duplicate_of(name: &str) -> Outage {
    Outage::new("DuplicateCluster", format!("The kubeconfig points at a cluster that is already registered as {name}."))
}
