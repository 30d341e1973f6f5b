//! Applies the answers to our own requests.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Dispatcher, Timing, Trouble,
    memory::{AttemptMemory, Inspection, RefusedStatus},
};
use crate::{
    agenda::Failure,
    dispatch::model::{
        annex::Annexes,
        input::{Input, Shelf, WorkerInput},
        job::HubJob,
        mirror::WorkerJob,
        pod::Pod,
        record::Record,
        status::Status,
        step::{Notice, Order, Purpose, Reply, Step, Task, WorkerStep},
    },
    observe::{Change, Id, Name},
    time::after,
};

const PAUSE_AFTER_INVALID_STATUS: Duration = Duration::from_secs(30);

impl Dispatcher {
    pub fn reply(&mut self, order: Order, answer: Result<Reply, Failure>, now: Timestamp) {
        let Order { task, step, news } = &order;
        let failure = match &answer {
            Ok(reply) => changes_nothing(step, reply).then_some(&Failure::Outdated),
            Err(failure) => Some(failure),
        };
        self.agenda.land(task, step.route(), failure, now);
        match (task, failure) {
            (_, None) => self.time(Timing::Status, *news, now),
            (Task::Job(key), Some(_)) => {
                self.memories
                    .entry(key.clone())
                    .and_modify(|memory| memory.attempt.news = news.or(memory.attempt.news));
            }
            (_, Some(_)) => {}
        }
        self.note_trouble(&order, answer.as_ref().err());
        if let (Task::Copy(worker, address), Err(Failure::Refused(why))) = (task, &answer) {
            self.note_refusal(worker, address, Some(why.clone()));
        }
        if let (Step::WriteStatus { job, status, .. }, Err(Failure::Refused(why))) = (step, &answer) {
            self.status_refused(job, status, why, now);
        }
        match (step, answer) {
            (Step::On(worker, step), Ok(reply)) => self.worker_replied(worker, step, reply, now),
            (_, Ok(reply)) => self.hub_replied(&order, reply, now),
            (Step::On(worker, WorkerStep::DeletePod(pod)), Err(Failure::Outdated)) => self.pod_is_gone(worker, pod),
            (
                Step::WriteStatus { job, purpose: Purpose::Place(_), .. },
                Err(Failure::Refused(_) | Failure::Deferred(_)),
            ) => {
                self.memories.entry(job.key.clone()).and_modify(|memory| memory.assigned = None);
            }
            (_, Err(_)) => {}
        }
    }

    fn status_refused(&mut self, job: &Id, status: &Status, why: &str, now: Timestamp) {
        let shown = self.jobs.get(&job.key).and_then(|job| job.record.as_ref()?.copied);
        let Some(memory) = self.memories.get_mut(&job.key) else { return };
        memory.is_refused = true;
        let copied = Record::read(status).and_then(|record| record.copied).filter(|copied| Some(*copied) != shown);
        if let Some(digest) = copied.filter(|_| why.contains("is invalid")) {
            let until = after(now, PAUSE_AFTER_INVALID_STATUS);
            memory.attempt.refused_status = Some(RefusedStatus { digest, why: why.into(), until }.into());
        }
    }

    fn hub_replied(&mut self, Order { task, step, .. }: &Order, reply: Reply, now: Timestamp) {
        match reply {
            Reply::Registration(registration) => {
                self.fleet.get_mut(&registration.id.key.name).into_iter().for_each(|w| w.status_written = now);
                self.observe(Input::Registrations(Change::Replied(registration)), now);
            }
            Reply::Queue(queue) => {
                self.queues.status_written.insert(queue.id.key.name.clone(), now);
                self.observe(Input::Queues(Change::Replied(queue)), now);
            }
            Reply::Recorded(job, record) => {
                let written = job.with_annexes(Annexes { record: Some(&record), runtime: None });
                self.apply_records(Change::Replied(*record), now);
                self.apply_jobs(job.id.key.kind, Change::Replied(job), now);
                if let (Step::WriteStatus { purpose, .. }, Some(written)) = (step, written) {
                    self.status_written(&written, purpose);
                }
            }
            Reply::Job(job) => {
                if let Some(job) = &job {
                    self.apply_jobs(job.id.key.kind, Change::Replied(job.clone()), now);
                }
                match (task, step, job) {
                    (_, Step::WriteStatus { purpose, .. }, Some(job)) => self.status_written(&job, purpose),
                    (Task::Stray(worker, _), Step::ReadJob { mirror, job: wanted }, found) => {
                        let is_gone = found.is_none_or(|job| job.id.uid != *wanted);
                        let worker = self.fleet.get_mut(worker).filter(|_| is_gone);
                        let is_there = |job: &WorkerJob| job.id.uid == mirror.uid;
                        if let Some(worker) = worker.filter(|worker| worker.jobs.get(&mirror.key).is_some_and(is_there))
                        {
                            worker.doomed.insert(mirror.uid.clone());
                        }
                    }
                    _ => {}
                }
            }
            Reply::Mirror(_) | Reply::Namespace(_) | Reply::Copy(_) | Reply::Inspected(..) | Reply::Done => {}
        }
    }

    fn status_written(&mut self, written: &HubJob, purpose: &Purpose) {
        let (job, attempt) = (&written.id, written.attempt());
        let mut left = |worker: &Name, attempt, cause| {
            let cause = written.record.as_ref().map(|record| (cause, record.explain(cause)));
            self.notices.push(Notice { job: job.clone(), attempt, worker: worker.clone(), cause });
        };
        match purpose {
            Purpose::Move(worker, cause) => left(worker, attempt, *cause),
            Purpose::Place(lost) => {
                lost.iter().for_each(|(worker, cause)| left(worker, attempt - 1, *cause));
                let is_leading = self.is_leading;
                self.attempt_memory(job, attempt).into_iter().for_each(|memory| memory.is_unsent = is_leading);
            }
            Purpose::Follow | Purpose::Explain => {}
        }
    }

    fn worker_replied(&mut self, worker: &Name, step: &WorkerStep, reply: Reply, now: Timestamp) {
        match (step, reply) {
            (_, Reply::Mirror(mirror)) => self.mirror_replied(worker, mirror, now),
            (_, Reply::Namespace(made)) => {
                self.apply_worker(worker, WorkerInput::Namespaces(Change::Replied(made)), now)
            }
            (WorkerStep::Inspect { job, attempt, recorded }, Reply::Inspected(occupant, pods)) => {
                let inspection = Inspection {
                    recorded: recorded.clone(),
                    occupant: occupant.as_ref().map(|job| job.id.uid.clone()),
                    unfinished_pods: pods.iter().filter(|pod| !pod.is_finished).count(),
                };
                occupant.into_iter().for_each(|job| self.mirror_replied(worker, job, now));
                self.attempt_memory(job, *attempt).map(|memory| memory.inspection.insert(inspection));
                pods.into_iter().filter(|pod| pod.is_orphan).for_each(|pod| self.found_orphan(worker, pod));
            }
            (WorkerStep::WriteCopy { address, .. }, Reply::Copy(copy)) => {
                self.apply_stock(Some(worker), &Shelf::of(address), Ok(Change::Replied(copy)));
            }
            (WorkerStep::DeletePod(pod), _) => self.pod_is_gone(worker, pod),
            _ => {}
        }
    }

    fn mirror_replied(&mut self, worker: &Name, mirror: WorkerJob, now: Timestamp) {
        self.apply_worker_jobs(worker, mirror.id.key.kind, Change::Replied(mirror), now);
    }

    /// Finished pods are not watched, so only a read finds those that were orphaned.
    fn found_orphan(&mut self, name: &Name, pod: Pod) {
        if let Some(worker) = self.fleet.get_mut(name) {
            self.agenda.touch(Task::Orphan(name.clone(), pod.id.key.clone()));
            worker.orphans.insert(pod.id.key.clone(), pod.id);
        }
    }

    fn pod_is_gone(&mut self, name: &Name, pod: &Id) {
        let is_listed = |known: &Id| known.uid == pod.uid;
        if let Some(worker) =
            self.fleet.get_mut(name).filter(|worker| worker.orphans.get(&pod.key).is_some_and(is_listed))
        {
            worker.orphans.remove(&pod.key);
            self.agenda.touch(Task::Worker(name.clone()));
        }
    }

    /// Keeps what a worker said against a Job's request, to show it and to act on it.
    fn note_trouble(&mut self, Order { task, step, .. }: &Order, failure: Option<&Failure>) {
        let (Task::Job(key), Step::On(worker, step)) = (task, step) else { return };
        let is_there = self.jobs.get(key).and_then(|job| job.place()).is_some_and(|place| place.worker == *worker);
        let Some(memory) = self.memories.get_mut(key).filter(|_| is_there) else { return };
        let is_create = matches!(step, WorkerStep::CreateMirror { .. } | WorkerStep::CreateNamespace(..));
        match failure {
            None if matches!(step, WorkerStep::Inspect { .. }) => {}
            None => memory.attempt.trouble = None,
            Some(Failure::Refused(message)) => memory.attempt.trouble = Some(Trouble::new(message, is_create)),
            Some(Failure::Unknown(message)) => memory.attempt.trouble = Some(Trouble::new(message, false)),
            Some(Failure::Deferred(wait)) if !wait.is_zero() => {
                memory.attempt.trouble = Some(Trouble::new("the worker turns requests away", false));
            }
            Some(Failure::Outdated | Failure::Deferred(_)) => {}
        }
        // A runnable create is only ever the first, so if it had no effect, none has.
        if let WorkerStep::CreateMirror { job, attempt, is_held: false, .. } = step
            && matches!(failure, Some(Failure::Refused(_) | Failure::Deferred(_)))
        {
            let is_leading = self.is_leading;
            self.attempt_memory(&job.id, *attempt).into_iter().for_each(|memory| memory.is_unsent = is_leading);
        }
    }

    /// `None` if the Job has gone on to another attempt since the request was sent.
    fn attempt_memory(&mut self, id: &Id, attempt: u32) -> Option<&mut AttemptMemory> {
        self.jobs.get(&id.key).filter(|job| job.id.uid == id.uid && job.attempt() == attempt)?;
        self.memories.get_mut(&id.key).map(|memory| &mut memory.attempt)
    }
}

/// After such an answer the same step may be decided again, so it must not be sent again at once.
fn changes_nothing(step: &Step, reply: &Reply) -> bool {
    match (step, reply) {
        (Step::WriteStatus { job: sent, .. }, Reply::Job(Some(job))) => job.id == *sent,
        (Step::WriteStatus { job: sent, kept_in, .. }, Reply::Recorded(job, record)) => {
            job.id == *sent && kept_in.as_deref() == Some(&record.id)
        }
        (Step::WriteQueueStatus(sent, _), Reply::Queue(got)) => got.id == *sent,
        (Step::WriteWorkerStatus(sent, _) | Step::SetFinalizers(sent, _), Reply::Registration(got)) => got.id == *sent,
        (
            Step::On(_, WorkerStep::Seed(sent, _) | WorkerStep::Scale(sent, _) | WorkerStep::Suspend(sent)),
            Reply::Mirror(got),
        ) => got.id == *sent,
        (
            Step::On(_, WorkerStep::Update { mirror: sent, .. } | WorkerStep::Edit { mirror: sent, .. }),
            Reply::Mirror(got),
        ) => got.id == *sent,
        (Step::On(_, WorkerStep::Relabel(sent, _)), Reply::Namespace(got)) => got.id == sent.id,
        // The source is newer than our cache of it.
        (Step::On(_, WorkerStep::WriteCopy { stamp, .. }), Reply::Copy(got)) => got.copy_of != Some(*stamp),
        (Step::ReadJob { .. }, _) | (_, Reply::Inspected(..) | Reply::Done) => true,
        _ => false,
    }
}
