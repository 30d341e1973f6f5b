//! Answers for the aggregated API. They read only what a standby has too.

use jiff::Timestamp;

use super::{Dispatcher, Worker};
use crate::{
    api::{
        names,
        views::{HeldNode, MAX_HELD_NODES, Named, Room, Why, WorkerList, WorkerReason, WorkerView},
    },
    dispatch::{
        decide::{
            bars::bar,
            life, remedy,
            supplies::{LACKING, Lacks, Readiness},
        },
        model::job::HubJob,
    },
    observe::{Key, Name, Uid},
    placement::{Diagnosis, Hindrance, NO_WORKER, Need, NodeFacts, in_whole_units},
    text::clean,
};

const MAX_REASON_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 320;
const MAX_TAINTS: usize = 8;

impl Dispatcher {
    /// Adds the workers' reasons to what the Job's status shows, if the Job wants a worker.
    pub fn explain(&mut self, job: &HubJob, mut why: Why, now: Timestamp) -> Why {
        if let Some(rivalry) = self.rivalry.as_ref().filter(|_| self.is_rivals(job) && !job.status.is_finished()) {
            why.summary.push(format!("jobferry does not claim {} now: {rivalry}.", names::MULTIKUEUE));
            return Why { remedy: Some("The operator can end MultiKueue's use on the hub.".into()), ..why };
        }
        self.scheduler.settle();
        let Some((need, Diagnosis { limit, workers })) = self.diagnose(job, now) else { return why };
        // The status has the workers' reasons in one line, and may be behind.
        if let Some(line) = why.summary.iter_mut().find(|line| line.starts_with(NO_WORKER)) {
            let has_room = workers.iter().any(|(_, hindrance)| hindrance.is_none());
            let verdict = if has_room { "The room that is free goes to the Jobs ahead in line." } else { NO_WORKER };
            *line = verdict.to_owned() + &job.record.as_ref().map(life::history).unwrap_or_default();
        }
        why.remedy = remedy::for_job(&need, limit.is_some(), workers.is_empty()).or(why.remedy);
        why.summary.extend(limit.filter(|limit| !why.summary.iter().any(|line| line.contains(limit))));
        why.summary.extend(describe_request(job, &need));
        why.workers = workers.iter().map(|(name, hindrance)| worker_reason(name, hindrance.as_ref())).collect();
        for setback in job.record.iter().flat_map(|record| &record.setbacks) {
            let barred =
                why.workers.iter_mut().find(|each| *each.name == *setback.worker && each.reason == setback.parts().0);
            barred.into_iter().for_each(|worker| worker.reason = clean(&setback.why, MAX_REASON_BYTES));
        }
        why
    }

    fn diagnose(&self, job: &HubJob, now: Timestamp) -> Option<(Need, Diagnosis)> {
        let lacks = Lacks::default();
        let view = self.view(&job.id.key, &lacks, now).filter(|view| view.job.id.uid == job.id.uid)?;
        // Our cache may still show a Job as waiting that has just been placed.
        let need = life::decide(&view).need.filter(|_| job.attempt() == view.job.attempt())?;
        let namespace = self.namespaces.get(&Key::global(&job.id.key.namespace))?;
        let bars = |worker: &Name, need: &Need| {
            let worker = self.fleet.get(worker)?;
            let bar = bar(worker, need, namespace)?;
            let lack = (bar == LACKING).then(|| Readiness::of(view.job, worker, view.stock, now).bar());
            lack.flatten().or(Some(bar))
        };
        let diagnosis = self.scheduler.diagnose(&job.id.uid, &need, &bars);
        Some((need, diagnosis))
    }

    /// The name under which a cluster is registered now.
    pub fn worker_of(&self, cluster: &Uid) -> Option<&Name> {
        self.fleet.find(cluster).map(Worker::name)
    }

    pub fn worker_views(&self) -> WorkerList {
        let resources = self.shown_resources();
        let view = |worker: &Worker| {
            let held =
                worker.nodes.values().map(|node| &*node.facts).filter(|node| worker.is_ready() && node.is_held());
            WorkerView {
                metadata: Named { name: worker.name().to_string() },
                ready: worker.is_ready(),
                room: self.usable_room(worker, &resources).into_iter().map(room).collect(),
                held_nodes: held.take(MAX_HELD_NODES).map(held_node).collect(),
                held_node_count: if worker.is_ready() { worker.held_nodes as usize } else { 0 },
            }
        };
        WorkerList { items: self.fleet.all().map(view).collect() }
    }
}

fn worker_reason(worker: &str, hindrance: Option<&Hindrance>) -> WorkerReason {
    WorkerReason {
        name: worker.into(),
        reason: hindrance.map_or("it has room".into(), |hindrance| clean(hindrance.reason(), MAX_REASON_BYTES)),
        remedy: hindrance.and_then(|hindrance| remedy::for_worker(worker, hindrance)),
    }
}

fn describe_request(job: &HubJob, need: &Need) -> Option<String> {
    let (subject, amounts) = match &job.workload {
        Some(workload) => ("Together, its pods ask", workload.requests.spelled()),
        None => ("Each pod asks", need.terms.template.request().spelled()),
    };
    (!amounts.is_empty()).then(|| format!("{subject} for {}.", clean(&amounts.join(", "), MAX_REASON_BYTES)))
}

fn room((resource, allocatable, free): (Name, i128, i128)) -> Room {
    let [allocatable, free] = [allocatable, free].map(|amount| in_whole_units(&resource, amount));
    Room { resource: resource.to_string(), allocatable, free }
}

fn held_node(node: &NodeFacts) -> HeldNode {
    let keys = node.taints.iter().map(|taint| &taint.key).filter(|key| names::is_readiness_taint(key));
    let taints = keys.take(MAX_TAINTS).map(|key| clean(key, MAX_NAME_BYTES)).collect();
    HeldNode { name: clean(&node.name, MAX_NAME_BYTES), taints }
}
