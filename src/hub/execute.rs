//! Turns a step into its request, and the answer into a reply.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Shared,
    handshake::Connection,
    kinds::writes,
    supplies::{delete_copy, write_copy},
};
use crate::{
    agenda::Failure,
    api::names,
    client::{
        Api, Error, list,
        paths::{JOBS, NAMESPACES, PLACEMENT_RECORDS, PODS, QUEUES, WORKER_CLUSTERS, with, workload},
        workloads,
    },
    dispatch::{HubJob, Order, Pod, Queue, Registration, Reply, Step, WorkerJob, WorkerStep, manifest},
    observe::{Decoded, Id, Key},
    placement::Namespace,
    text::clean,
};

pub async fn execute(shared: Arc<Shared>, worker: Option<Arc<Connection>>, order: Order) -> Result<Reply, Failure> {
    let answer = request(&shared, worker.as_deref(), &order.step).await;
    if let (Err(error), Some(worker)) = (&answer, worker)
        && error.is_lack_of_permission()
    {
        worker.doubt_rights();
    }
    let answer = answer.map_err(Failure::from);
    shared.metrics.count_request(&order.step, answer.as_ref().err());
    if let Err(Failure::Refused(why) | Failure::Unknown(why)) = &answer {
        tracing::warn!("{} failed for {}: {why}", order.step.name(), clean(&order.task.to_string(), 512));
    }
    answer
}

async fn request(shared: &Shared, worker: Option<&Connection>, step: &Step) -> Result<Reply, Error> {
    let (api, claimed) = (&shared.context.api, &shared.claimed);
    let registration = |json: String| Ok(Reply::Registration(Registration::decode(&json)?.into()));
    match step {
        Step::WriteStatus { job, status, worker, kept_in, .. } => {
            if let Some(kind) = job.key.kind {
                return writes::status(shared, kind, job, status, kept_in.as_deref()).await;
            }
            let patch = job.fence(json!({"metadata": {"labels": {names::CLUSTER: worker}}, "status": status}));
            Ok(Reply::Job(HubJob::decode(&api.patch(&JOBS.status_at(&job.key), &patch).await?, claimed)?))
        }
        Step::ReadJob { mirror, .. } => {
            let found = workloads::find(api, &mirror.key).await?;
            Ok(Reply::Job(found.map(|json| shared.decode_job(&mirror.key, &json)).transpose()?.flatten()))
        }
        Step::DeleteRecord(id) => api
            .delete(&PLACEMENT_RECORDS.at(&id.key), &json!({"preconditions": {"uid": id.uid}}))
            .await
            .map(|_| Reply::Done),
        Step::WriteWorkerStatus(id, status) => {
            registration(api.patch(&WORKER_CLUSTERS.status_at(&id.key), &id.fence(json!({"status": status}))).await?)
        }
        Step::SetFinalizers(id, finalizers) => {
            let patch = id.fence(json!({"metadata": {"finalizers": finalizers}}));
            registration(api.patch(&WORKER_CLUSTERS.at(&id.key), &patch).await?)
        }
        Step::WriteQueueStatus(id, status) => {
            let patch = id.fence(json!({"status": status}));
            Ok(Reply::Queue(Queue::decode(&api.patch(&QUEUES.status_at(&id.key), &patch).await?)?))
        }
        Step::On(_, step) => {
            let closed = || Error::NoAnswer("the connection to the worker was closed".into());
            let worker = worker.ok_or_else(closed)?;
            worker.closed.run_until_cancelled(on_worker(shared, &worker.api, step)).await.ok_or_else(closed)?
        }
    }
}

async fn on_worker(shared: &Shared, api: &Api, step: &WorkerStep) -> Result<Reply, Error> {
    let owner = &*shared.owner;
    let mirror = |key: &Key, json: String| Ok(Reply::Mirror(decode_mirror(key, &json, owner)?));
    let patch = async |id: &Id, patch| mirror(&id.key, api.patch(&path(&id.key), &id.fence(patch)).await?);
    let namespace = |json: String| Ok(Reply::Namespace(Namespace::decode(&json, owner)?));
    match step {
        WorkerStep::CreateMirror { job, attempt, is_held, fitting } => {
            let (key, manifest) = (&job.id.key, manifest::mirror(job, owner, *attempt, *is_held, fitting)?);
            let all = workload(key.kind).within(&key.namespace);
            mirror(key, api.create(&if key.kind.is_some() { writes::strictly(&all) } else { all }, &manifest).await?)
        }
        WorkerStep::Seed(id, progress) => {
            mirror(&id.key, api.patch(&JOBS.status_at(&id.key), &id.fence(json!({"status": progress}))).await?)
        }
        WorkerStep::Update { mirror: id, job, seconds_spent, narrowed_to, release } => {
            patch(id, manifest::update(job, *seconds_spent, *narrowed_to, *release)).await
        }
        WorkerStep::Edit { kind, mirror: id, job, attempt, is_classless } => {
            let fitting = manifest::Fitting { is_classless: *is_classless, ..<_>::default() };
            let new = manifest::mirror(job, owner, *attempt, true, &fitting)?;
            mirror(&id.key, writes::edit(api, kind, id, new).await?)
        }
        WorkerStep::Scale(id, size) => patch(id, json!({"spec": {"completions": size, "parallelism": size}})).await,
        WorkerStep::Suspend(id) => patch(id, manifest::suspension(id.key.kind, true)).await,
        WorkerStep::Retire(id) => delete_job(api, id, json!({"uid": id.uid, "resourceVersion": id.version})).await,
        WorkerStep::DeleteMirror(id) => delete_job(api, id, json!({"uid": id.uid})).await,
        WorkerStep::DeletePod(id) => {
            api.delete(&PODS.at(&id.key), &json!({"preconditions": {"uid": id.uid}})).await.map(|_| Reply::Done)
        }
        WorkerStep::WriteCopy { address, old, .. } => write_copy(shared, api, address, old.as_ref()).await,
        WorkerStep::DeleteCopy(kind, id) => delete_copy(api, *kind, id).await,
        WorkerStep::Inspect { job, .. } => inspect(api, owner, job).await,
        WorkerStep::CreateNamespace(name, labels) => {
            let mut metadata = Namespace::metadata(labels, owner, None);
            metadata["name"] = json!(name);
            namespace(api.create(&NAMESPACES.all(), &json!({"metadata": metadata})).await?)
        }
        WorkerStep::Relabel(twin, labels) => {
            let patch = twin.id.fence(json!({"metadata": Namespace::metadata(labels, owner, Some(twin))}));
            namespace(api.patch(&NAMESPACES.at(&twin.id.key), &patch).await?)
        }
    }
}

fn path(job: &Key) -> String {
    workload(job.kind).at(job)
}

fn decode_mirror(key: &Key, json: &str, owner: &str) -> Decoded<WorkerJob> {
    key.kind.map_or_else(|| WorkerJob::decode(json, owner), |kind| WorkerJob::decode_workload(kind, json, owner))
}

/// In the foreground, the Job keeps its name until its pods are gone.
async fn delete_job(api: &Api, job: &Id, preconditions: Value) -> Result<Reply, Error> {
    let options = json!({"propagationPolicy": "Foreground", "preconditions": preconditions});
    api.delete(&path(&job.key), &options).await.map(|_| Reply::Done)
}

/// The Job comes first: once it is gone, no new pod of it is made.
async fn inspect(api: &Api, owner: &str, job: &Id) -> Result<Reply, Error> {
    let occupant =
        workloads::find(api, &job.key).await?.map(|json| decode_mirror(&job.key, &json, owner)).transpose()?;
    let selector = names::pods_of(owner, &job.uid);
    let path = with(&PODS.within(&job.key.namespace), "labelSelector", selector);
    let (pods, _) = list(api, &path, &|json| Pod::decode(json, owner).map(Some)).await?;
    Ok(Reply::Inspected(occupant, pods))
}
