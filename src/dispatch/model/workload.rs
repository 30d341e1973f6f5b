//! Turns a workload of another kind into the [`HubJob`] that all decisions read.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, value::to_raw_value};

use super::{
    annex::{Annexes, Runtime},
    job::{HubJob, Spec, WireTemplate},
    manifest::Source,
    native::put_ours,
    record::Record,
    reference::{self, Kind},
    status::Status,
};
use crate::{
    api::{ManagedBy, names},
    digest::fnv,
    kinds::{Field, KindRef, Pods, runtime},
    observe::{Decoded, Id, Key, Meta, Name},
    placement::{Companions, PodSet, Resources, Size, Wishes},
    text::clean,
};

/// Fit is decided for all of them together.
const MAX_POD_SETS: usize = 32;

/// What a workload has beyond a Job's values.
#[derive(Debug)]
pub struct Workload {
    /// Its pod sets but the one that leads, which stands where a Job has its template.
    pub companions: Companions,
    pub pods: u32,
    /// What all its pods ask for together.
    pub requests: Resources,
    pub may_overlap: bool,
    /// The `PlacementRecord` that its record came from.
    pub kept_in: Option<Id>,
    pub runtime_key: Option<Key>,
    pub(super) runtime: Option<Arc<Runtime>>,
    /// The object, if it has to be decoded again when one of its annexes changes.
    json: Option<Box<str>>,
}

impl HubJob {
    /// `None` for the workloads of other controllers. `claimed` are the values that are claimed for Jobs.
    pub fn decode_workload(kind: KindRef, json: &str, claimed: &[ManagedBy]) -> Decoded<Option<Arc<Self>>> {
        let mut object: Value = serde_json::from_str(json)?;
        if !kind.claims(claimed).iter().any(|value| value.as_str() == kind.manager(&object)) {
            return Ok(None);
        }
        let managers = Field::new("metadata.managedFields");
        let is_written = managers.of(&object).as_array().into_iter().flatten().any(|it| it["subresource"] == "status");
        // All that is kept of them is whether anybody has written the status, which may also be the CRD's default.
        managers.set(&mut object, is_written.into());
        Self::of_workload(kind, &object, None, None).map(|job| Some(job.into()))
    }

    /// The same workload, with its record and its runtime as they are now. `None` if it needs neither.
    pub fn with_annexes(&self, annexes: Annexes) -> Option<Arc<Self>> {
        let kind = self.id.key.kind?;
        let mut object: Value = serde_json::from_str(self.workload.as_ref()?.json.as_ref()?).ok()?;
        if kind.has_record_object() {
            put_ours(&mut object["status"], annexes.record.map_or(&[], |record| &record.conditions));
        }
        let kept_in = annexes.record.map(|record| record.id.clone());
        Self::of_workload(kind, &object, kept_in, annexes.runtime.cloned()).ok().map(Arc::new)
    }

    fn of_workload(kind: KindRef, object: &Value, kept_in: Option<Id>, runtime: Option<Arc<Runtime>>) -> Decoded<Self> {
        let meta = Meta::deserialize(&object["metadata"])?;
        let mut status = Status::of_workload(kind, object);
        let record = Record::read(&status);
        status.condense();
        let is_contested = kind.manager(object) == names::MULTIKUEUE;
        let may_be_taken = object["metadata"]["managedFields"] == true && (is_contested || kind.has_record_object());
        let found = kind.pods(object, runtime.as_ref().map_or(&Value::Null, |runtime| &runtime.object));
        let read = found.and_then(|found| Ok((pod_sets(&found, &meta.namespace)?, found)));
        let objection = (read.as_ref().err().map(String::as_str))
            .or(kind.objection(object))
            .or((may_be_taken && is_taken(&status)).then_some(TAKEN))
            .map(|why| format!("This {} cannot be dispatched: {}.", kind.kind, clean(why, 512)));
        let (sets, found) = read.unwrap_or_default();
        let pods = sets.iter().map(|set| set.pods).fold(0, u32::saturating_add);
        let requests = Resources::sum(sets.iter().map(|set| (set.template.request(), set.pods)));
        let (lead, companions) = PodSet::lead(sets).unwrap_or_else(|| (no_pods(&meta.namespace), <_>::default()));

        let secrets = kind.secrets.iter().flat_map(|names| names.find(object)).filter_map(|(_, name)| name.as_str());
        let mut references = reference::in_workload(found.iter().map(|pods| &pods.template), secrets, &meta.namespace);
        references.retain(|each| !kind.brings(object, &format!("{:?}", each.address.kind), &each.address.key.name));
        let has_data = references.iter().any(|each| each.address.kind == Kind::PersistentVolumeClaim)
            || kind.local_data.iter().any(|volumes| !volumes.find(object).is_empty());

        let has_annexes = kind.has_record_object() || kind.needs_runtime();
        let workload = Workload {
            companions,
            pods,
            requests,
            may_overlap: meta.annotation(names::MAY_OVERLAP) == Some("true"),
            kept_in,
            runtime_key: kind.needs_runtime().then(|| runtime::key(object)),
            runtime,
            json: has_annexes.then(|| object.to_string().into()),
        };
        Ok(Self {
            id: meta.id().of_kind(Some(kind)),
            generation: meta.generation,
            created: meta.creation_timestamp.unwrap_or_default(),
            is_deleting: meta.is_deleting(),
            is_contested,
            spec: Spec::of_workload(*kind.suspend.of(object) == true, lead.pods),
            wishes: wishes(&meta, &lead, objection),
            template: lead.template,
            references: references.into(),
            has_local_data: has_data && meta.annotation(names::PORTABLE) != Some("true"),
            record,
            source: if status.is_finished() {
                <_>::default()
            } else {
                Source::new(meta, &to_raw_value(&object["spec"])?)
            },
            status,
            workload: Some(workload.into()),
        })
    }

    /// Tells pod sets apart, as [`crate::placement::Template::digest`] does templates.
    pub(super) fn digest_of_sets(&self, workload: &Workload) -> u32 {
        let companions = workload.companions.iter().map(|set| (set.template.digest(), set.pods));
        let sets = companions.chain([(self.template.digest(), self.spec.parallelism)]);
        let bytes: Vec<u8> = sets.flat_map(|(digest, pods)| [digest, pods]).flat_map(u32::to_le_bytes).collect();
        fnv(&[&bytes]) as u32
    }
}

const TAKEN: &str =
    "it has a status but no record of ours, so it may be running somewhere. Once it is not, suspend and resume it";

/// MultiKueue may have sent it to a worker, some operators ignore `managedBy`, and a `PlacementRecord` can be deleted.
fn is_taken(status: &Status) -> bool {
    let is_new = status.condition(names::PLACEMENT).is_none();
    is_new && status.native.as_ref().is_some_and(|native| native.digest.is_some() && !native.is_stopped)
}

pub(super) fn pod_sets(found: &[Pods], namespace: &Name) -> Result<Vec<PodSet>, String> {
    if !(1..=MAX_POD_SETS).contains(&found.len()) {
        return Err(format!("it has {} pod templates, and needs 1 to {MAX_POD_SETS}", found.len()));
    }
    let set = |pods: &Pods| {
        // Serde would take a list for a struct, but a mirror's labels need a map to go into.
        let metadata = &pods.template["metadata"];
        let maps = [metadata, &metadata["labels"], &metadata["annotations"], &pods.template["spec"], &pods.template];
        if !maps.iter().all(|part| part.is_object() || part.is_null()) {
            return Err("a pod template, its metadata and its spec must be maps".into());
        }
        let WireTemplate { metadata, spec } = serde_path_to_error::deserialize(tidy(&pods.template, false))
            .map_err(|error| format!("in a pod template, {error}"))?;
        Ok(PodSet { template: spec.into_template(namespace, &metadata.labels), pods: pods.count })
    };
    found.iter().map(set).collect()
}

fn no_pods(namespace: &Name) -> PodSet {
    let WireTemplate { metadata, spec } = WireTemplate::default();
    PodSet { template: spec.into_template(namespace, &metadata.labels), pods: 0 }
}

/// A custom resource is stored as it was typed: with nulls, and with quantities as numbers.
pub(super) fn tidy(value: &Value, is_amount: bool) -> Value {
    let has_amounts = |name: &str| is_amount || matches!(name, "requests" | "limits" | "overhead");
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, field)| !field.is_null());
            given.map(|(name, field)| (name.clone(), tidy(field, has_amounts(name)))).collect()
        }
        Value::Array(items) => items.iter().map(|item| tidy(item, false)).collect(),
        Value::Number(number) if is_amount => number.to_string().into(),
        plain => plain.clone(),
    }
}

/// Its operator decides how its pods run, so it starts whole and at full size.
fn wishes(meta: &Meta, lead: &PodSet, objection: Option<String>) -> internment::ArcIntern<Wishes> {
    let said = Wishes::read(meta, &lead.template, true);
    let shrinks = meta.annotation(names::MIN_RESOURCES).is_some() || !said.is_gang;
    let unfit = format!("Only a Job can have {}, or {} set to false.", names::MIN_RESOURCES, names::ALL_AT_ONCE);
    let mistake = objection.or(shrinks.then_some(unfit)).or(said.mistake.clone());
    Wishes { clusters: said.clusters.clone(), least: Size::default(), is_gang: true, mistake }.into()
}
