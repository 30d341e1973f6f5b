//! What the model's API servers do with the dispatcher's steps.

use anyhow::{Result, ensure};
use jobferry::{
    agenda::Failure,
    api::names,
    dispatch::{
        Pod, Purpose, Queue, Registration, Reply, Status, Step, Supply, WorkerJob, WorkerStep, manifest, supply,
    },
    observe::{Id, Key},
    placement::Namespace,
};
use serde_json::{Value, json};

use super::{
    Edit, Sabotage,
    promises::Promises,
    replica::OWNER,
    site::Site,
    store::{Store, uid},
    world::Hub,
    world::World,
};
use crate::objects::{decode_job, merged};

pub type Answer = Result<Reply, Failure>;

fn hub_job(job: Option<&Value>) -> Reply {
    Reply::Job(job.and_then(|job| decode_job(&job.to_string()).expect("a Job")))
}

fn worker_job(job: &Value) -> WorkerJob {
    WorkerJob::decode(&job.to_string(), OWNER).expect("a Job")
}

impl World {
    /// The outer error is a broken promise.
    pub fn serve(&mut self, step: &Step) -> Result<Answer> {
        let registration =
            |object: &Value| Reply::Registration(Registration::decode(&object.to_string()).expect("a worker").into());
        Ok(match step {
            Step::WriteStatus { job, status, purpose, .. } => self.write_status(job, status, purpose)?,
            Step::ReadJob { mirror, .. } => Ok(hub_job(self.hub.jobs.get(&mirror.key))),
            Step::DeleteRecord(_) => unreachable!("only Jobs are simulated"),
            Step::WriteWorkerStatus(id, status) => {
                self.hub.workers.patch_if(id, json!({"status": status})).map(registration)
            }
            Step::SetFinalizers(id, all) => {
                self.hub.workers.patch_if(id, json!({"metadata": {"finalizers": all}})).map(registration)
            }
            Step::WriteQueueStatus(id, status) => {
                let written = self.hub.queues.patch_if(id, json!({"status": status}));
                written.map(|queue| Reply::Queue(Queue::decode(&queue.to_string()).expect("a Queue")))
            }
            Step::On(name, step) => {
                let worker = self.worker_named(name);
                let foreign =
                    |site: &Site| site.jobs.all().filter(|job| job["foreign"] == true).cloned().collect::<Vec<_>>();
                if let WorkerStep::Retire(id) = step
                    && let Some(mirror) =
                        self.sites[worker].jobs.get(&id.key).filter(|_| self.sites[worker].jobs.check(id).is_ok())
                {
                    Promises::retires(mirror, &self.hub.jobs)?;
                }
                let before = foreign(&self.sites[worker]);
                let answer = on_worker(&mut self.sites[worker], &self.hub, step, self.plan.sabotage);
                ensure!(foreign(&self.sites[worker]) == before, "a foreign Job was changed");
                if let (WorkerStep::CreateMirror { is_held: false, job, .. }, Ok(Reply::Mirror(made))) = (step, &answer)
                {
                    self.promises.created_runnable(made, job, &self.hub.jobs);
                }
                answer
            }
        })
    }

    fn write_status(&mut self, job: &Id, status: &Status, purpose: &Purpose) -> Result<Answer> {
        let is_forced =
            self.plan.sabotage == Some(Sabotage::UnconditionalRecord) && matches!(purpose, Purpose::Place(_));
        let is_current = |old: &&Value| self.hub.jobs.check(job).is_ok() || (is_forced && uid(old) == &*job.uid);
        let Some(old) = self.hub.jobs.get(&job.key).filter(is_current).cloned() else {
            return Ok(Err(Failure::Outdated));
        };
        let new = self.hub.jobs.patch(&job.key, json!({"status": status}));
        self.report.histories.entry(job.uid.to_string()).or_default().push(Edit::Status(json!(status)));
        if let Purpose::Move(_, cause) | Purpose::Place(Some((_, cause))) = purpose {
            *self.report.seen.entry(format!("{cause:?}")).or_default() += 1;
        }
        self.promises.status_written(&old, new, &self.sites, self.now)?;
        Ok(Ok(hub_job(Some(new))))
    }

    /// The sabotage: the mirror is made as soon as its worker is chosen.
    pub fn create_early(&mut self, step: &Step) {
        if let Step::WriteStatus { job, worker: Some(worker), purpose: Purpose::Place(None), .. } = step
            && let Reply::Job(Some(job)) = hub_job(self.hub.jobs.get(&job.key))
            && job.attempt() == 0
            && job.place().is_none()
        {
            let worker = self.worker_named(worker);
            let step = WorkerStep::CreateMirror { job, attempt: 1, is_held: false, fitting: Box::default() };
            _ = on_worker(&mut self.sites[worker], &self.hub, &step, None);
        }
    }
}

fn on_worker(site: &mut Site, hub: &Hub, step: &WorkerStep, sabotage: Option<Sabotage>) -> Answer {
    let mirror = |job: &Value| Reply::Mirror(worker_job(job));
    let namespace = |made: &Value| Reply::Namespace(Namespace::decode(&made.to_string(), OWNER).expect("a namespace"));
    match step {
        WorkerStep::CreateMirror { job, attempt, is_held, fitting } => {
            site.namespaces.get(&Key::global(&job.id.key.namespace)).ok_or(Failure::Outdated)?;
            site.jobs.create(manifest::mirror(job, OWNER, *attempt, *is_held, fitting).expect("a manifest")).map(mirror)
        }
        WorkerStep::Seed(id, progress) => site.jobs.patch_if(id, json!({"status": progress})).map(mirror),
        WorkerStep::Update { mirror: id, job, seconds_spent, narrowed_to, release } => {
            let mut patch = manifest::update(job, *seconds_spent, *narrowed_to, *release);
            if *release && sabotage == Some(Sabotage::NoSeed) {
                patch["status"] = json!({"succeeded": null, "completedIndexes": null});
            }
            site.jobs.patch_if(id, patch).map(mirror)
        }
        WorkerStep::Edit { .. } => unreachable!("only Jobs are simulated"),
        WorkerStep::Scale(id, size) => {
            site.jobs.patch_if(id, json!({"spec": {"completions": size, "parallelism": size}})).map(mirror)
        }
        WorkerStep::Suspend(id) => site.jobs.patch_if(id, json!({"spec": {"suspend": true}})).map(mirror),
        WorkerStep::Retire(id) => site.jobs.check(id).and_then(|()| delete(&mut site.jobs, id)),
        WorkerStep::DeleteMirror(id) => delete(&mut site.jobs, id),
        WorkerStep::DeletePod(id) => delete(&mut site.pods, id),
        WorkerStep::WriteCopy { address, old, .. } => {
            let source = hub.config_maps.get(&address.key).map(Value::to_string);
            let copy = supply::copy(address, source.as_deref(), OWNER).expect("a ConfigMap").expect("a copy");
            let copy = merged(copy, json!({"metadata": {"namespace": address.key.namespace}}));
            let made = match old {
                Some(old) => site.config_maps.patch_if(old, copy),
                None => site.config_maps.create(copy),
            };
            made.map(|made| Reply::Copy(Supply::decode(address.kind, &made.to_string(), OWNER).expect("a copy")))
        }
        WorkerStep::DeleteCopy(_, id) => {
            site.config_maps.check(id)?;
            site.config_maps.remove(&id.key);
            Ok(Reply::Done)
        }
        WorkerStep::Inspect { job, .. } => {
            let pods = site.pods.all().filter(|pod| pod["metadata"]["labels"][names::JOB_UID] == *job.uid);
            let pods = pods.map(|pod| Pod::decode(&pod.to_string(), OWNER).expect("a pod")).collect();
            Ok(Reply::Inspected(site.jobs.get(&job.key).map(worker_job), pods))
        }
        WorkerStep::CreateNamespace(name, labels) => {
            let metadata = merged(Namespace::metadata(labels, OWNER, None), json!({"name": name}));
            site.namespaces.create(json!({"metadata": metadata})).map(namespace)
        }
        WorkerStep::Relabel(twin, labels) => site
            .namespaces
            .patch_if(&twin.id, json!({"metadata": Namespace::metadata(labels, OWNER, Some(twin))}))
            .map(namespace),
    }
}

fn delete(store: &mut Store, id: &Id) -> Answer {
    store.get(&id.key).filter(|object| uid(object) == &*id.uid).ok_or(Failure::Outdated)?;
    store.mark_deleting(&id.key);
    Ok(Reply::Done)
}
