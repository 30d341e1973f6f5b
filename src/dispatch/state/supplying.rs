//! Knows which Jobs refer to which objects, and marks the tasks that read one when it changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Dispatcher, Found, Worker};
use crate::{
    dispatch::decide::supplies::Use,
    dispatch::model::{
        input::{Shelf, StockNews},
        job::HubJob,
        mirror::Mirror,
        reference::{Address, Kind, Scope},
        step::Task,
    },
    observe::{Key, Name, Uid},
    placement::is_reserved,
};

#[derive(Debug, Default)]
pub struct Demand {
    /// The unfinished Jobs that refer to each object, each after the cluster that it is on.
    users: BTreeMap<Address, BTreeSet<(Option<Uid>, Key)>>,
    /// On each cluster, how many unfinished and finished Jobs use each object.
    uses: BTreeMap<Uid, BTreeMap<Address, [usize; 2]>>,
    /// Where a Job has referred to a Secret. They stay, so that the next Job need not wait for a list.
    secret_namespaces: BTreeSet<Name>,
    watches: Vec<SecretWatch>,
}

/// Starts or ends the watch of a namespace's Secrets. On a worker, it also ends with the connection.
#[derive(Debug)]
pub struct SecretWatch {
    /// `None` for the hub.
    pub worker: Option<Name>,
    pub namespace: Name,
    pub is_wanted: bool,
}

impl Demand {
    /// A finished Job keeps its copies as it keeps its mirror: not on a worker that we are giving up.
    pub fn use_of(&self, worker: &Worker, address: &Address) -> Use {
        match self.uses_on(worker).and_then(|uses| uses.get(address)) {
            Some([unfinished, _]) if *unfinished > 0 => Use::Live,
            Some(_) if !worker.registration.is_deleting => Use::Dormant,
            _ if worker.has_unaccounted_mirror(&address.key.namespace) => Use::Dormant,
            _ => Use::None,
        }
    }

    fn uses_on(&self, worker: &Worker) -> Option<&BTreeMap<Address, [usize; 2]>> {
        self.uses.get(worker.cluster.as_ref()?)
    }

    fn used_on<'a>(&'a self, worker: &Worker, scope: Scope<'a>) -> impl Iterator<Item = &'a Address> + use<'a> {
        self.uses_on(worker).into_iter().flat_map(move |uses| scope.of(uses)).map(|(address, _)| address)
    }

    /// With `copySecrets`, each open namespace may hold copies of ours from before a restart. So may a closed one.
    fn wants_secrets(&self, worker: &Worker, namespace: &Name) -> bool {
        let Some(twin) = worker.namespaces.get(&Key::global(namespace)).filter(|_| worker.is_ready()) else {
            return false;
        };
        let is_needed = self.secret_namespaces.contains(namespace) || worker.spec().copy_secrets;
        let mut used = self.used_on(worker, Scope { kinds: &[Kind::Secret], namespace: Some(namespace) });
        worker.stock.has_secrets_of(namespace) || (twin.is_open() && is_needed) || used.next().is_some()
    }

    fn count(&mut self, job: &HubJob, is_added: bool) {
        let (cluster, is_finished) = footing(job);
        for address in job.references.iter().map(|reference| &reference.address) {
            let users = self.users.entry(address.clone()).or_default();
            let user = (cluster.cloned(), job.id.key.clone());
            _ = if is_added && !is_finished { users.insert(user) } else { users.remove(&user) };
            if users.is_empty() {
                self.users.remove(address);
            }
            let Some(uses) = cluster.map(|cluster| self.uses.entry(cluster.clone()).or_default()) else { continue };
            let counts = uses.entry(address.clone()).or_default();
            let count = &mut counts[usize::from(is_finished)];
            *count = if is_added { *count + 1 } else { *count - 1 };
            if *counts == [0, 0] {
                uses.remove(address);
            }
        }
    }
}

fn users_on<'a>(users: &'a BTreeSet<(Option<Uid>, Key)>, clusters: &[Option<Uid>]) -> impl Iterator<Item = &'a Key> {
    let first = Key::first_in(&Name::default());
    clusters.iter().flat_map(move |cluster| {
        users.range((cluster.clone(), first.clone())..).take_while(move |(on, _)| on == cluster).map(|(_, job)| job)
    })
}

/// The cluster on which a Job is or has finished, and whether it has.
fn footing(job: &HubJob) -> (Option<&Uid>, bool) {
    let place = job.record.as_ref().and_then(|record| record.place.as_ref());
    (place.map(|place| &place.cluster), job.status.is_finished())
}

impl Dispatcher {
    pub fn take_secret_watches(&mut self) -> Vec<SecretWatch> {
        std::mem::take(&mut self.demand.watches)
    }

    pub(super) fn update_demand(&mut self, old: Option<&HubJob>, new: Option<&HubJob>, now: Timestamp) {
        let [before, after] = [old, new].map(|job| job.map(|job| (footing(job), &job.references)));
        if before == after {
            return;
        }
        for (job, is_added) in [(old, false), (new, true)] {
            let Some(job) = job.filter(|job| !job.references.is_empty()) else { continue };
            self.demand.count(job, is_added);
            if let Some(worker) = footing(job).0.and_then(|cluster| self.fleet.find(cluster)) {
                let copies = job.references.iter().map(|each| Task::Copy(worker.name().clone(), each.address.clone()));
                copies.for_each(|task| self.agenda.touch(task));
            }
            let (namespace, mut kinds) = (&job.id.key.namespace, job.references.iter().map(|each| each.address.kind));
            if is_added
                && kinds.any(|kind| kind == Kind::Secret)
                && self.demand.secret_namespaces.insert(namespace.clone())
            {
                self.review_secret_watches(&self.fleet.names(), std::slice::from_ref(namespace), now);
            }
        }
    }

    pub(super) fn apply_stock(&mut self, worker: Option<&Name>, shelf: &Shelf, news: StockNews) {
        let stock = match worker {
            Some(name) => self.fleet.get_mut(name).map(|worker| &mut worker.stock),
            None => Some(&mut self.stock),
        };
        let Some(changed) = stock.map(|stock| stock.apply(shelf, news)) else { return };
        let workers = worker.map_or_else(|| self.fleet.names(), |name| vec![name.clone()]);
        match changed {
            None => self.touch_supplies(&workers, Scope { kinds: &[shelf.kind], namespace: shelf.namespace.as_ref() }),
            Some(changed) => {
                changed.iter().for_each(|(address, may_bar)| self.touch_supply(&workers, address, *may_bar));
            }
        }
    }

    /// The worker has refused a request about a copy, or there is no such refusal any more. Returns whether that is news.
    pub(super) fn note_refusal(&mut self, name: &Name, address: &Address, why: Option<String>) -> bool {
        let Some(stock) = self.fleet.get_mut(name).map(|worker| &mut worker.stock) else { return false };
        let is_change = match why {
            Some(why) => {
                stock.set_doomed(address, false);
                stock.refusals.insert(address.clone(), why).is_none()
            }
            None => stock.refusals.remove(address).is_some(),
        };
        if is_change {
            self.touch_users(address, std::slice::from_ref(name), true);
        }
        is_change
    }

    /// Marks all that reads some objects on these workers.
    pub(super) fn touch_supplies(&mut self, workers: &[Name], scope: Scope) {
        self.touch_copies(workers, scope);
        let clusters = self.audience(workers, true);
        let users = scope.of(&self.demand.users).flat_map(|(_, users)| users_on(users, &clusters));
        users.for_each(|job| self.agenda.touch(Task::Job(job.clone())));
    }

    pub(super) fn touch_copies(&mut self, workers: &[Name], scope: Scope) {
        for worker in workers.iter().filter_map(|name| self.fleet.get(name)) {
            let all = worker.stock.copies(scope).chain(self.demand.used_on(worker, scope).cloned());
            all.for_each(|address| self.agenda.touch(Task::Copy(worker.name().clone(), address)));
            if worker.registration.is_deleting {
                self.agenda.touch(Task::Worker(worker.name().clone()));
            }
        }
    }

    /// A copy of ours matters only to the Jobs that are placed. Any other object may bar a worker.
    fn touch_supply(&mut self, workers: &[Name], address: &Address, may_bar: bool) {
        for worker in workers.iter().filter_map(|name| self.fleet.get(name)) {
            let is_ours = matches!(worker.stock.find(address), Found::Present(copy) if copy.copy_of.is_some());
            if is_ours || self.demand.use_of(worker, address) == Use::Live {
                self.agenda.touch(Task::Copy(worker.name().clone(), address.clone()));
            }
            if worker.registration.is_deleting {
                self.agenda.touch(Task::Worker(worker.name().clone()));
            }
        }
        self.touch_users(address, workers, may_bar);
    }

    fn touch_users(&mut self, address: &Address, workers: &[Name], may_bar: bool) {
        let Some(users) = self.demand.users.get(address) else { return };
        users_on(users, &self.audience(workers, may_bar)).for_each(|job| self.agenda.touch(Task::Job(job.clone())));
    }

    /// The clusters whose Jobs read what these workers have. A bar also matters to the Jobs that wait, which are on
    /// no cluster or on a lost one.
    fn audience(&self, workers: &[Name], may_bar: bool) -> Vec<Option<Uid>> {
        let lost = self.fleet.all().take_while(|_| may_bar).filter(|worker| worker.is_lost);
        let hosts = workers.iter().filter_map(|name| self.fleet.get(name)).chain(lost);
        hosts.filter_map(|worker| worker.cluster.clone()).map(Some).chain(may_bar.then_some(None)).collect()
    }

    /// The worker's link or registration has changed.
    pub(super) fn review_secrets_of(&mut self, name: &Name, now: Timestamp) {
        let there = self.fleet.get(name).into_iter().flat_map(|worker| {
            worker.namespaces.values().map(|twin| twin.id.key.name.clone()).chain(worker.stock.secret_namespaces())
        });
        let namespaces: Vec<_> = there.chain(self.demand.secret_namespaces.clone()).collect();
        self.review_secret_watches(std::slice::from_ref(name), &namespaces, now);
    }

    pub(super) fn review_secret_watches(&mut self, workers: &[Name], namespaces: &[Name], now: Timestamp) {
        let is_any_copied = self.fleet.all().any(|worker| worker.spec().copy_secrets);
        for namespace in namespaces.iter().filter(|namespace| !is_reserved(namespace)) {
            let (key, is_needed) = (Key::global(namespace), self.demand.secret_namespaces.contains(namespace));
            let watch = |worker: Option<&Name>, is_wanted| SecretWatch {
                worker: worker.cloned(),
                namespace: namespace.clone(),
                is_wanted,
            };
            let is_wanted = is_needed && is_any_copied && self.namespaces.get(&key).is_some();
            self.demand
                .watches
                .extend(self.stock.watch_secrets(namespace, is_wanted, now).then(|| watch(None, is_wanted)));
            for name in workers {
                let Some(worker) = self.fleet.get_mut(name) else { continue };
                let is_wanted = self.demand.wants_secrets(worker, namespace);
                let is_change = worker.stock.watch_secrets(namespace, is_wanted, now);
                self.demand.watches.extend(is_change.then(|| watch(Some(name), is_wanted)));
            }
        }
    }

    /// Notes whether a mirror may be running without a record that we can read, as after a restore of the hub.
    pub(super) fn account_for(&mut self, name: &Name, key: &Key) {
        let Some(worker) = self.fleet.get_mut(name) else { return };
        let is_live =
            |mirror: &&Mirror| !mirror.is_finished() && !mirror.is_deleting && !worker.doomed.contains(&mirror.id.uid);
        let is_unaccounted =
            worker.jobs.get(key).and_then(|job| job.mirror.as_deref()).filter(is_live).is_some_and(|mirror| {
                let job = self.jobs.get(key).filter(|job| job.id.uid == mirror.job);
                // Without its pod templates, we cannot tell what it refers to.
                let is_known = |job: &&Arc<HubJob>| job.workload.as_ref().is_none_or(|workload| workload.pods > 0);
                let record = job.filter(is_known).and_then(|job| job.record.as_ref());
                record.is_none_or(|record| record.attempt < mirror.attempt)
            });
        if is_unaccounted {
            worker.unaccounted.insert(key.clone());
        } else if worker.unaccounted.remove(key) && !worker.has_unaccounted_mirror(&key.namespace) {
            self.touch_copies(std::slice::from_ref(name), Scope::within(&key.namespace));
        }
    }
}
