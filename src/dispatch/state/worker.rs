//! All that we know of one worker.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::Stock;
use crate::{
    api::{Lifetime, WorkerSpec},
    dispatch::model::{
        input::{Credential, Lack, Outage},
        job::HubJob,
        mirror::{Mirror, WorkerJob},
        pod::Pod,
        record::Place,
        registration::Registration,
    },
    kinds::KindRef,
    observe::{ByKind, Cache, Change, Id, Key, Name, Uid},
    placement::{Namespace, Node, Resources, Site, Totals},
};

#[derive(Debug)]
pub struct Worker {
    pub registration: Box<Registration>,
    pub link: Link,
    /// The cluster that first answered. It never changes.
    pub cluster: Option<Uid>,
    pub version: Option<String>,
    pub server: Option<String>,
    /// `None` until the worker has answered this process.
    pub credential: Option<Credential>,
    pub silent_since: Option<Timestamp>,
    /// It has been silent for `lostAfter`, while other workers answered.
    pub is_lost: bool,
    pub status_written: Timestamp,
    pub nodes: Cache<Node>,
    /// The nodes that have a readiness taint.
    pub held_nodes: i64,
    pub jobs: ByKind<WorkerJob>,
    /// The other kinds that we have heard of, each with why it cannot be used there, if so.
    pub kinds: BTreeMap<KindRef, Option<Lack>>,
    pub namespaces: Cache<Namespace>,
    pub stock: Stock,
    /// Mirrors whose hub Job is known to be gone.
    pub doomed: HashSet<Uid>,
    /// Mirrors that may run, and of which we have no record. No copy in their namespaces is deleted.
    pub unaccounted: BTreeSet<Key>,
    /// Pods to delete. One that leaves the watch stays here, since it may only have finished.
    pub orphans: BTreeMap<Key, Id>,
    pods: Cache<Pod>,
    pod_counts: HashMap<Uid, PodCount>,
    /// What the unfinished pods of each workload ask for together. Jobs are not in it.
    pod_requests: HashMap<Uid, Totals>,
}

#[derive(Debug, PartialEq)]
pub enum Link {
    /// Since this time.
    Connecting(Timestamp),
    /// The caches are current.
    Up,
    Down(Outage),
}

/// The unfinished pods of one hub Job.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodCount {
    pub unfinished: u32,
    pub bound: u32,
}

/// A change among the pods of our mirrors.
pub struct PodNews {
    pub pod: Key,
    pub job: Uid,
    pub is_bound: bool,
}

impl Worker {
    pub fn new(registration: Box<Registration>, now: Timestamp) -> Self {
        let status = &registration.status;
        Self {
            link: Link::Connecting(now),
            cluster: status.cluster_uid.as_deref().map(Uid::from),
            version: status.version.clone(),
            server: status.server.clone(),
            credential: None,
            silent_since: status.silent_since,
            is_lost: false,
            status_written: Timestamp::MIN,
            nodes: Cache::default(),
            held_nodes: 0,
            jobs: ByKind::default(),
            kinds: BTreeMap::new(),
            namespaces: Cache::default(),
            stock: Stock::default(),
            doomed: HashSet::new(),
            unaccounted: BTreeSet::new(),
            orphans: BTreeMap::new(),
            pods: Cache::default(),
            pod_counts: HashMap::new(),
            pod_requests: HashMap::new(),
            registration,
        }
    }

    pub fn name(&self) -> &Name {
        &self.registration.id.key.name
    }

    pub fn spec(&self) -> &WorkerSpec {
        &self.registration.spec
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.link, Link::Up)
    }

    pub fn credential_expires(&self) -> Option<Timestamp> {
        let shown = self.registration.status.credential_expires;
        self.credential.as_ref().map_or(shown, |known| known.lifetime.map(|lifetime| lifetime.end))
    }

    /// Taken from the status, so that a restart does not reset it.
    pub fn ready_since(&self, now: Timestamp) -> Timestamp {
        let ready = self.registration.status.conditions.iter().find(|condition| condition.status == "True");
        ready.map_or(now, |condition| condition.last_transition_time)
    }

    /// What its operator has set against new Jobs: a condition's reason, and the state in words.
    pub fn restriction(&self) -> Option<(&'static str, &'static str)> {
        let spec = self.spec();
        let restrictions = [
            (spec.out_of_service, ("OutOfService", "out of service")),
            (spec.drain, ("Draining", "draining")),
            (self.registration.is_deleting, ("Deleting", "being deleted")),
            (spec.cordon, ("Cordoned", "cordoned")),
        ];
        restrictions.into_iter().find_map(|(is_set, restriction)| is_set.then_some(restriction))
    }

    /// The reason and message of its Ready condition; `None` while connecting. Each probe has this asked anew, so
    /// the credential's expiry needs no timer.
    pub fn readiness(&self, now: Timestamp) -> Option<(&'static str, String)> {
        let expiring =
            self.credential.as_ref().and_then(|known| known.lifetime).filter(|lifetime| lifetime.warn_from() <= now);
        Some(match (&self.link, self.restriction(), expiring) {
            (Link::Connecting(_), ..) => return None,
            (Link::Down(outage), ..) => (outage.reason, outage.message.clone()),
            (Link::Up, Some((reason, state)), _) => (reason, format!("The worker takes no new Jobs: it is {state}.")),
            (Link::Up, None, Some(Lifetime { end, .. })) => {
                let remedy = format!("jobferry join {} --rotate", self.name());
                ("CredentialExpiring", format!("Its credential expires at {end}. To replace it, run: {remedy}"))
            }
            (Link::Up, None, None) => ("Connected", "The worker takes Jobs.".into()),
        })
    }

    /// Why it takes no Jobs at all, if so.
    pub fn closure(&self) -> Option<String> {
        match (self.restriction(), &self.link) {
            (Some((_, state)), _) => Some(state.into()),
            (None, Link::Down(outage)) => Some(format!("not Ready ({})", outage.reason)),
            // Without the finalizer, the WorkerCluster could vanish under its Jobs.
            (None, Link::Up) if self.registration.has_finalizer() => None,
            (None, Link::Up | Link::Connecting(_)) => Some("connecting".into()),
        }
    }

    pub fn lack_of(&self, kind: KindRef) -> Option<Lack> {
        self.kinds.get(kind).cloned().unwrap_or_else(|| Some(Lack::Unreadable("it has not answered yet".into())))
    }

    pub fn holds(&self, place: &Place) -> bool {
        self.cluster.as_ref() == Some(&place.cluster)
    }

    pub fn mirrors(&self) -> impl Iterator<Item = &Mirror> {
        self.jobs.values().filter_map(|job| job.mirror.as_deref())
    }

    /// The Job's mirror here, of any attempt.
    pub fn mirror_of(&self, job: &HubJob) -> Option<&Mirror> {
        self.jobs.get(&job.id.key)?.mirror.as_deref().filter(|mirror| mirror.job == job.id.uid)
    }

    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        self.pods.get(key)
    }

    pub fn has_unaccounted_mirror(&self, namespace: &Name) -> bool {
        self.unaccounted.range(Key::first_in(namespace)..).next().is_some_and(|mirror| mirror.namespace == *namespace)
    }

    pub fn pods_of(&self, job: &Uid) -> PodCount {
        self.pod_counts.get(job).copied().unwrap_or_default()
    }

    pub fn requests_of(&self, workload: &Uid) -> Resources {
        self.pod_requests.get(workload).map(Resources::from).unwrap_or_default()
    }

    /// Returns whether anything changed that placement reads.
    pub fn apply_nodes(&mut self, change: Change<Node>, site: &mut Site) -> bool {
        let mut is_changed = false;
        for (key, old) in self.nodes.apply(change) {
            let (facts, old) = (self.nodes.get(&key).map(|node| node.facts.clone()), old.map(|node| node.facts));
            if facts != old {
                let [is_held, was_held] = [&facts, &old].map(|node| node.as_ref().is_some_and(|node| node.is_held()));
                self.held_nodes += i64::from(is_held) - i64::from(was_held);
                site.set_node(&key.name, facts);
                is_changed = true;
            }
        }
        is_changed
    }

    pub fn apply_pods(&mut self, change: Change<Pod>, site: &mut Site) -> Vec<PodNews> {
        let mut news = Vec::new();
        for (key, old) in self.pods.apply(change) {
            let new = self.pods.get(&key).cloned();
            let essence = |pod: &Pod| (pod.id.uid.clone(), pod.occupant.clone(), pod.is_orphan, pod.is_of_workload);
            if old.as_ref().map(essence) == new.as_ref().map(essence) {
                continue;
            }
            old.iter().for_each(|pod| self.remove_pod(pod, site));
            new.iter().for_each(|pod| self.add_pod(pod, site));
            let ours =
                old.into_iter().chain(new).filter_map(|pod| Some((pod.occupant.job?, pod.occupant.node.is_some())));
            news.extend(ours.map(|(job, is_bound)| PodNews { pod: key.clone(), job, is_bound }));
        }
        news
    }

    fn add_pod(&mut self, pod: &Pod, site: &mut Site) {
        site.add_pod(&pod.occupant);
        if pod.is_orphan {
            self.orphans.insert(pod.id.key.clone(), pod.id.clone());
        } else {
            self.orphans.remove(&pod.id.key);
        }
        self.count_pod(pod, 1);
    }

    fn remove_pod(&mut self, pod: &Pod, site: &mut Site) {
        site.remove_pod(&pod.occupant);
        self.count_pod(pod, -1);
    }

    fn count_pod(&mut self, Pod { occupant, is_of_workload, .. }: &Pod, sign: i32) {
        let Some(job) = &occupant.job else { return };
        if *is_of_workload {
            self.pod_requests.entry(job.clone()).or_default().add(&occupant.footprint.request, sign.into());
        }
        let count = self.pod_counts.entry(job.clone()).or_default();
        count.unfinished = count.unfinished.saturating_add_signed(sign);
        count.bound = count.bound.saturating_add_signed(sign * i32::from(occupant.node.is_some()));
        if count.unfinished == 0 {
            self.pod_counts.remove(job);
            self.pod_requests.remove(job);
        }
    }
}
