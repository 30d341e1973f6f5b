//! The requests that differ from a Job's.

use serde_json::{Value, json};

use crate::{
    api::names,
    client::{
        Api, Error,
        paths::{PLACEMENT_RECORDS, with},
        workloads::is_undefined,
    },
    dispatch::{HubJob, PlacementRecord, Reply, Status, manifest, put_ours},
    hub::Shared,
    kinds::{Keeping, KindRef},
    observe::Id,
};

/// The workload's own write comes first, even if it changes nothing: as for a Job, no record is written on the
/// strength of a version that has passed, and none says that it has ended before the workload does.
pub async fn status(
    shared: &Shared,
    kind: KindRef,
    job: &Id,
    status: &Status,
    kept_in: Option<&Id>,
) -> Result<Reply, Error> {
    let (api, mut own) = (&shared.context.api, status.own_fields());
    if kind.record == Keeping::Conditions {
        put_ours(&mut own, &status.our_conditions());
    }
    let written = replace_status(api, kind, job, own).await?;
    let Some(written) = HubJob::decode_workload(kind, &written, &shared.claimed)? else { return Ok(Reply::Job(None)) };
    if kind.record == Keeping::Conditions {
        let is_kept = written.status.is_finished() || written.status.condition(names::DISPATCHED).is_some();
        let lost = || unfit(kind, "drops status.conditions; describe it with record: PlacementRecord");
        return is_kept.then_some(Reply::Job(Some(written))).ok_or_else(lost);
    }
    let record = PlacementRecord::manifest(kind, job, status);
    let record = match kept_in {
        None => match api.create(&PLACEMENT_RECORDS.within(&job.key.namespace), &record).await {
            Err(error) if error.code() == Some(404) && is_undefined(api, PLACEMENT_RECORDS).await? => {
                return Err(unfit(kind, "needs that of PlacementRecord beside it; apply the output of jobferry crds"));
            }
            made => made?,
        },
        Some(old) => api.patch(&PLACEMENT_RECORDS.at(&old.key), &old.fence(record)).await?,
    };
    Ok(Reply::Recorded(written, PlacementRecord::decode(&record)?.into()))
}

/// A merge patch would keep the fields that the operator has dropped.
async fn replace_status(api: &Api, kind: KindRef, job: &Id, status: Value) -> Result<String, Error> {
    let metadata = json!({"name": job.key.name, "namespace": job.key.namespace});
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata});
    // An empty status would lack the fields that the schema requires.
    if status != json!({}) {
        object["status"] = status;
    }
    match api.replace(&kind.resource().status_at(&job.key), &job.fence(object)).await {
        Err(error) if error.is_not_found() && api.find(&kind.resource().at(&job.key)).await?.is_some() => {
            Err(unfit(kind, "has no status subresource"))
        }
        answer => answer,
    }
}

fn unfit(kind: KindRef, fault: &str) -> Error {
    let message = format!("the CRD {} {fault}", kind.definition());
    Error::Status { code: 422, reason: String::new(), message, retry_after: None }
}

/// Gives a mirror the spec of a `new` one.
pub async fn edit(api: &Api, kind: KindRef, mirror: &Id, new: Value) -> Result<String, Error> {
    let path = kind.resource().at(&mirror.key);
    let current = serde_json::from_str(&api.get(&path).await?)?;
    api.patch(&strictly(&path), &mirror.fence(manifest::edit(kind, current, new))).await
}

/// An older CRD must refuse a field that it does not know. It could be `suspend`, or the one that has our labels.
pub fn strictly(path: &str) -> String {
    with(path, "fieldValidation", "Strict")
}
