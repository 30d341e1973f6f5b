//! A Job on the hub that we claim. A workload of another kind is decoded into the same values.

use std::{sync::Arc, time::Duration};

use internment::ArcIntern;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    manifest::Source,
    record::{Place, Record},
    reference::{Kind, Reference, Referrer},
    status::{SUSPENDED, Status},
    workload::Workload,
};
use crate::{
    api::{ManagedBy, names},
    observe::{Decoded, Id, Labels, Meta, Name, objects},
    placement::{PodSpec, Template, Wishes},
    time::{after, between},
};

#[derive(Debug)]
pub struct HubJob {
    pub id: Id,
    pub generation: i64,
    pub created: Timestamp,
    pub is_deleting: bool,
    /// Its `managedBy` is the value that MultiKueue takes for its own.
    pub is_contested: bool,
    pub spec: Spec,
    pub template: ArcIntern<Template>,
    pub wishes: ArcIntern<Wishes>,
    pub references: Box<[Reference]>,
    /// It mounts a PersistentVolumeClaim, and is not marked portable.
    pub has_local_data: bool,
    pub status: Status,
    /// `None` if it is damaged or of a later format. Such a Job may be running anywhere.
    pub record: Option<Record>,
    /// What a mirror is made from. Empty for a Job that has finished or has its mirror.
    pub(super) source: Source,
    /// `None` for a Job.
    pub workload: Option<Box<Workload>>,
}
objects!(HubJob);

/// The fields of a Job's spec that decisions read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub suspend: bool,
    pub parallelism: u32,
    pub completions: Option<u32>,
    pub completion_mode: String,
    pub active_deadline_seconds: Option<u64>,
    pub backoff_limit: Option<u32>,
    pub backoff_limit_per_index: Option<u32>,
    pub max_failed_indexes: Option<u32>,
    pub pod_replacement_policy: Option<String>,
    template: Option<Box<WireTemplate>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct WireTemplate {
    pub metadata: TemplateMeta,
    pub spec: PodSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TemplateMeta {
    pub labels: Labels,
}

#[derive(Deserialize)]
struct Wire<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
    spec: &'a RawValue,
    status: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manager {
    managed_by: Option<String>,
}

impl Spec {
    /// Its leading pod set runs like a work queue that never has a success.
    pub(super) fn of_workload(suspend: bool, pods: u32) -> Self {
        Self { suspend, parallelism: pods, ..Self::default() }
    }

    pub fn is_indexed(&self) -> bool {
        self.completion_mode == "Indexed"
    }

    /// It can be scaled down, which forgets completions.
    pub fn is_elastic(&self) -> bool {
        self.is_indexed() && self.completions == Some(self.parallelism)
    }
}

impl HubJob {
    /// `None` for the Jobs of other controllers.
    pub fn decode(json: &str, claimed: &[ManagedBy]) -> Decoded<Option<Arc<Self>>> {
        let wire: Wire = serde_json::from_str(json)?;
        let Manager { managed_by } = serde_json::from_str(wire.spec.get())?;
        if !claimed.iter().any(|value| Some(value.as_str()) == managed_by.as_deref()) {
            return Ok(None);
        }
        let meta: Meta = serde_json::from_str(wire.metadata.get())?;
        let mut spec: Spec = serde_json::from_str(wire.spec.get())?;
        let mut status: Status = serde_json::from_str(wire.status.get())?;
        let record = Record::read(&status);
        status.condense();
        let WireTemplate { metadata: pod_meta, spec: pod } = *spec.template.take().unwrap_or_default();
        // Such pods find each other by name, and do nothing until they have.
        let is_gang = spec.is_indexed() && !pod.subdomain.is_empty();
        let references = serde_json::from_str::<Referrer>(wire.spec.get())?.references(&meta.namespace);
        let mounts_claim = references.iter().any(|each| each.address.kind == Kind::PersistentVolumeClaim);
        let has_local_data = mounts_claim && meta.annotation(names::PORTABLE) != Some("true");
        let template = pod.into_template(&meta.namespace, &pod_meta.labels);
        // An attempt has one mirror. Another needs a new record first, and the Job is decoded anew with that.
        let has_mirror = record.as_ref().and_then(|record| record.place.as_ref()?.mirror.as_ref()).is_some();
        Ok(Some(Arc::new(Self {
            id: meta.id(),
            generation: meta.generation,
            created: meta.creation_timestamp.unwrap_or_default(),
            is_deleting: meta.is_deleting(),
            is_contested: managed_by.as_deref() == Some(names::MULTIKUEUE),
            has_local_data,
            references,
            wishes: Wishes::read(&meta, &template, is_gang),
            template,
            record,
            source: if status.is_finished() || has_mirror { Source::default() } else { Source::new(meta, wire.spec) },
            spec,
            status,
            workload: None,
        })))
    }

    /// Where the Job is, unless it has finished.
    pub fn place(&self) -> Option<&Place> {
        self.record.as_ref()?.place.as_ref().filter(|_| !self.status.is_finished())
    }

    /// For an unfinished Job: whether it wants a worker.
    pub fn is_waiting(&self) -> bool {
        self.place().is_none() && !self.spec.suspend && !self.is_deleting
    }

    /// For a waiting Job: the time since it was created, was resumed or left its last worker.
    pub fn waited(&self, now: Timestamp) -> Duration {
        let changed = |kind| self.status.condition(kind).and_then(|condition| condition.last_transition_time);
        // A resume that the status does not show yet has only just happened.
        let resumed = if self.status.is_suspended() { Some(now) } else { changed(SUSPENDED) };
        between(resumed.into_iter().chain(changed(names::PLACEMENT)).fold(self.created, Timestamp::max), now)
    }

    pub fn attempt(&self) -> u32 {
        self.record.as_ref().map_or(0, |record| record.attempt)
    }

    /// Whether two copies of it may run for a while, as Kubernetes allows when a node is lost.
    pub fn may_overlap(&self) -> bool {
        let replaces = self.spec.pod_replacement_policy.as_deref() == Some("TerminatingOrFailed");
        let is_allowed = self.workload.as_ref().map_or(replaces, |workload| workload.may_overlap);
        is_allowed && self.spec.backoff_limit != Some(0) && !self.has_local_data
    }

    /// Stored in placement records, to notice pods that were edited while we were away.
    pub fn shape(&self) -> u32 {
        self.workload.as_ref().map_or_else(|| self.template.digest(), |workload| self.digest_of_sets(workload))
    }

    /// The PriorityClasses of its pods.
    pub fn priority_classes(&self) -> impl Iterator<Item = &Name> {
        let companions = self.workload.iter().flat_map(|workload| workload.companions.iter());
        companions.map(|set| &set.template).chain([&self.template]).filter_map(|template| template.priority_class())
    }

    /// Why a Job with this status has to stay on its worker, if it does.
    pub fn anchor(&self, status: &Status, has_started: bool) -> Option<&'static str> {
        // Until a pod has run, the claim may well be on another worker.
        let has_home = has_started || self.record.as_ref().is_some_and(|record| record.home.is_some());
        if status.outcome().is_some() {
            Some("its outcome is decided, and its pods are ending")
        } else if self.has_local_data && has_home {
            Some("it mounts a PersistentVolumeClaim and is not marked jobferry.io/portable")
        } else if self.spec.completions.is_none() && status.progress.succeeded > 0 {
            Some("it is a work-queue Job with a success, which would count as complete anywhere else")
        } else {
            None
        }
    }

    /// How many pods the Job controller keeps running for a Job with this status.
    pub fn wanted_pods(&self, status: &Status) -> u32 {
        let progress = &status.progress;
        let given_up = progress.failed_indexes.as_ref().map_or(0, |indexes| indexes.count());
        match self.spec.completions {
            _ if status.outcome().is_some() => 0,
            Some(all) => self.spec.parallelism.min(all.saturating_sub(progress.succeeded).saturating_sub(given_up)),
            None if progress.succeeded > 0 => 0,
            None => self.spec.parallelism,
        }
    }

    /// When `activeDeadlineSeconds` runs out.
    pub fn deadline(&self) -> Option<Timestamp> {
        let seconds = self.spec.active_deadline_seconds.filter(|_| !self.spec.suspend)?;
        Some(after(self.status.start_time?, Duration::from_secs(seconds)))
    }
}
