//! What a worker has, can get or lacks of the objects that a Job refers to; and the upkeep of the copies.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use jiff::Timestamp;

use crate::{
    agenda::Failure,
    dispatch::{
        model::{
            job::HubJob,
            reference::{Address, Kind, Reference},
            step::{Step, WorkerStep},
            supply::{Stamp, bare_stamp},
        },
        state::{Fleet, Found, Stock, Worker},
    },
    observe::{Key, Name},
    placement::Namespace,
    text::clean,
    time::after,
};

/// A Job waits this long for the first list of a namespace's Secrets, so that the quickest worker does not win it.
const LIST_GRACE: Duration = Duration::from_secs(2);
const MAX_NAMED: usize = 3;

/// The same for all Jobs, so that those that differ only in the names of their objects share a need.
pub const LACKING: &str = "it lacks something that the Job refers to";
const MAX_DETAIL_BYTES: usize = 8 * 1024;

/// What the Jobs on a worker want of one object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Live,
    /// Its copy is kept, and none is written.
    Dormant,
    None,
}

/// How a worker gets one object.
enum Way {
    /// It has one that is not ours.
    Own,
    Copy(Stamp),
    /// Pods can start only if it is optional.
    Missing(&'static str),
    Barred(String),
    /// The hub's operator does not share this namespace's Secrets.
    Withheld,
    Pending(Timestamp),
}

/// All of a Job's references, on one worker.
#[derive(Default)]
pub struct Readiness {
    /// Why the Job cannot run there.
    lacks: Vec<String>,
    /// A list that decides this is late.
    is_unknown: bool,
    /// A list that decides this is due by then.
    pub known_by: Option<Timestamp>,
    awaits_copies: bool,
}

impl Readiness {
    pub fn of(job: &HubJob, worker: &Worker, hub: &Stock, now: Timestamp) -> Self {
        let mut all = Self::default();
        for reference in &job.references {
            let address = &reference.address;
            match way(address, worker, hub) {
                Way::Own => {}
                Way::Missing(_) | Way::Withheld if reference.is_optional => {}
                Way::Missing(why) => all.lacks.push(format!("{address} {why}")),
                Way::Withheld => all.lacks.push(format!("the hub may not read its own Secrets to copy {address}")),
                Way::Barred(why) => all.lacks.push(why),
                Way::Pending(since) if now < after(since, LIST_GRACE) => {
                    all.known_by = all.known_by.max(Some(after(since, LIST_GRACE)));
                }
                Way::Pending(_) => all.is_unknown = true,
                Way::Copy(stamp) if is_current(worker.stock.find(address), stamp) => {}
                Way::Copy(_) => match worker.stock.refusals.get(address) {
                    Some(why) => all.lacks.push(format!("the copy of {address} was refused: {why}")),
                    None => all.awaits_copies = true,
                },
            }
            if all.lacks.len() > MAX_NAMED {
                all.lacks[MAX_NAMED] = "more".into();
                break;
            }
        }
        all
    }

    pub fn lack(&self) -> Option<String> {
        (!self.lacks.is_empty()).then(|| self.lacks.join(", and "))
    }

    /// Why a waiting Job must not go there.
    pub fn bar(&self) -> Option<String> {
        self.lack().or(self.is_unknown.then(|| "it is not known yet what it has".into()))
    }

    pub fn is_complete(&self) -> bool {
        self.bar().is_none() && self.known_by.is_none() && !self.awaits_copies
    }
}

/// The workers that lack something of a Job's. A worker that is away counts as it was last seen, so its
/// coming and going changes no Job's need.
#[derive(Clone, Debug, Default)]
pub struct Lacking {
    pub workers: Vec<Name>,
    pub known_by: Option<Timestamp>,
}

/// Spares the Jobs that refer to the same objects a look at every worker. It is good until the state changes.
#[derive(Debug, Default)]
pub struct Lacks(RefCell<HashMap<Box<[Reference]>, Lacking>>);

impl Lacks {
    pub fn of(&self, job: &HubJob, fleet: &Fleet, hub: &Stock, now: Timestamp) -> Lacking {
        let look = || {
            let mut all = Lacking::default();
            for worker in fleet.all().take_while(|_| !job.references.is_empty()) {
                let readiness = Readiness::of(job, worker, hub, now);
                all.known_by = all.known_by.max(readiness.known_by);
                all.workers.extend(readiness.bar().map(|_| worker.name().clone()));
            }
            all
        };
        self.0.borrow_mut().entry(job.references.clone()).or_insert_with(look).clone()
    }
}

/// Sentences that name what the Ready workers lack, or nothing.
pub fn describe_lacks(job: &HubJob, fleet: &Fleet, hub: &Stock, now: Timestamp) -> String {
    let mut lacks = BTreeMap::<_, Vec<&str>>::new();
    for worker in fleet.ready() {
        Readiness::of(job, worker, hub, now)
            .bar()
            .into_iter()
            .for_each(|lack| lacks.entry(lack).or_default().push(worker.name()));
    }
    let sentences: String =
        lacks.iter().map(|(lack, workers)| format!(" On {}: {lack}.", workers.join(", "))).collect();
    format!(" {}", clean(&sentences, MAX_DETAIL_BYTES)).trim_end().into()
}

/// Makes, updates or deletes a copy.
pub fn upkeep(address: &Address, worker: &Worker, hub: &Stock, used: Use) -> Option<Step> {
    let copy = match worker.stock.find(address) {
        Found::Present(copy) if copy.copy_of.is_some() && !copy.is_deleting => Some(copy),
        Found::Absent => None,
        Found::Present(_) | Found::Pending(_) | Found::Unreadable(_) => return None,
    };
    let id = copy.map(|copy| copy.id.clone());
    let step = match (used != Use::None && copy.is_none_or(|copy| !copy.is_doomed)).then(|| way(address, worker, hub)) {
        Some(Way::Copy(stamp)) if used == Use::Live && copy.is_none_or(|copy| copy.copy_of != Some(stamp)) => {
            // A Job's own task makes the namespace, and a closed one takes nothing new.
            let is_open = worker.namespaces.get(&namespace_of(address)).is_some_and(Namespace::is_open);
            (is_open || copy.is_some()).then_some(())?;
            WorkerStep::WriteCopy { address: address.clone(), stamp, old: id }
        }
        Some(Way::Own | Way::Copy(_) | Way::Barred(_) | Way::Withheld | Way::Pending(_)) => return None,
        Some(Way::Missing(_)) | None => WorkerStep::DeleteCopy(address.kind, id?),
    };
    Some(Step::On(worker.name().clone(), step))
}

fn way(address: &Address, worker: &Worker, hub: &Stock) -> Way {
    let (kind, twin) = (address.kind, worker.namespaces.get(&namespace_of(address)));
    let own = match twin.map_or(Found::Absent, |_| worker.stock.find(address)) {
        Found::Present(own) if own.is_deleting => return Way::Missing("is being deleted there"),
        Found::Present(own) => Some(own).filter(|own| own.copy_of.is_none()),
        Found::Absent => None,
        Found::Pending(since) => return Way::Pending(since),
        Found::Unreadable(failure) => return Way::Barred(format!("its {kind:?}s cannot be listed{}", cause(failure))),
    };
    match kind {
        Kind::ConfigMap => {}
        _ if own.is_some() => return Way::Own,
        Kind::PersistentVolumeClaim => return Way::Missing("does not exist there"),
        Kind::Secret if !worker.spec().copy_secrets => {
            return Way::Missing("does not exist there, and its WorkerCluster has no copySecrets");
        }
        // In the operator's namespace, a binding may wait for an account of that name.
        Kind::ServiceAccount if twin.is_some_and(|twin| !twin.is_ours) => {
            return Way::Missing("does not exist there, and is made only in namespaces that jobferry made");
        }
        Kind::ServiceAccount => return Way::Copy(bare_stamp()),
        Kind::Secret | Kind::Service => {}
    }
    match (hub.find(address), own) {
        (Found::Pending(since), _) => Way::Pending(since),
        (Found::Unreadable(Failure::Refused(_)), _) if kind == Kind::Secret => Way::Withheld,
        (Found::Unreadable(failure), _) => {
            Way::Barred(format!("the hub cannot list its own {kind:?}s{}", cause(failure)))
        }
        (Found::Present(source), Some(own)) if source.stamp != own.stamp => {
            Way::Barred(format!("its own {address} differs from the hub's"))
        }
        (_, Some(_)) => Way::Own,
        (Found::Present(source), None) => source.stamp.map_or(Way::Missing("cannot be copied"), Way::Copy),
        (Found::Absent, None) => Way::Missing("exists neither there nor on the hub"),
    }
}

fn cause(failure: &Failure) -> String {
    match failure {
        Failure::Refused(why) | Failure::Unknown(why) => format!(": {why}"),
        Failure::Outdated | Failure::Deferred(_) => String::new(),
    }
}

fn is_current(found: Found, stamp: Stamp) -> bool {
    matches!(found, Found::Present(copy) if copy.copy_of == Some(stamp) && !copy.is_doomed)
}

fn namespace_of(address: &Address) -> Key {
    Key::global(&address.key.namespace)
}
