//! A Job that is placed on a worker: make its mirror, let it run, and follow it.
//!
//! One live copy rests on one rule. A mirror becomes runnable in only two ways: it is created right
//! after our own write of the record, or it is released after the record names its UID.

use super::{
    Decision,
    draft::{Draft, Shown},
    life::{View, history, mistake},
    moves,
    supplies::Readiness,
    workloads,
};
use crate::{
    dispatch::{
        model::{
            input::Lack,
            manifest::Fitting,
            mirror::{Mirror, WorkerJob},
            record::{Cause, Place},
            step::{Step, WorkerStep},
        },
        state::{Link, PodCount, Trouble, Worker},
    },
    placement::{Gate, gate},
};

/// An attempt, with what we know of it on its worker.
pub struct Attempt<'a> {
    pub view: &'a View<'a>,
    pub place: &'a Place,
    pub worker: &'a Worker,
    pub number: u32,
    /// The Job that has our name there.
    pub occupant: Option<&'a WorkerJob>,
    /// The occupant, if it is this attempt's mirror.
    pub mirror: Option<&'a Mirror>,
    pub pods: PodCount,
}

pub fn decide(view: &View, place: &Place, mut draft: Draft) -> Decision {
    let Some(worker) = view.fleet.find(&place.cluster) else { return moves::unregistered(view, place, draft) };
    let attempt = Attempt::new(view, place, worker, draft.record.attempt);
    if matches!(worker.link, Link::Connecting(_)) && !worker.spec().out_of_service {
        return Decision::default();
    }
    attempt.follow(&mut draft);
    // Without a width, a Job could grow past its Queue's limit.
    let is_unbounded = place.width.is_none() && view.memory.terms.payer.queue().is_some();
    draft.record_width(view.memory.attempt.width.or(is_unbounded.then_some(u32::MAX)));
    if draft.status.is_finished() {
        draft.record.place.iter_mut().for_each(|place| place.leaving = None);
        say_dispatched(&mut draft, worker.name(), None);
        return draft.write().into();
    }
    if worker.spec().out_of_service {
        return moves::release(view, place, Cause::OutOfService, draft);
    }
    if let Link::Down(outage) = &worker.link {
        return moves::out_of_touch(&attempt, outage, draft);
    }
    if let Some(lack @ Lack::Unreadable(_)) = attempt.lack() {
        return moves::out_of_sight(&attempt, &lack, draft);
    }
    if let Some(defect) = attempt.defect() {
        draft.say(Shown::Stale, &format!("This status may be stale: the mirror on worker {} {defect}.", place.worker));
        return draft.write().into();
    }
    match moves::cause(&attempt, &draft) {
        Some(cause) => moves::leave(&attempt, cause, draft),
        None => attempt.run(draft),
    }
}

pub fn say_dispatched(draft: &mut Draft, worker: &str, trouble: Option<&Trouble>) {
    let trouble = trouble.map_or_else(String::new, |trouble| format!(" The last request failed: {}.", trouble.message));
    let (fitting, mistake, history) = (describe_fitting(draft), mistake(draft.job), history(&draft.record));
    draft.say(Shown::Dispatched, &format!("Dispatched to worker {worker}.{fitting}{mistake}{trouble}{history}"));
}

/// Sentences about how the mirror differs from the Job, or nothing.
fn describe_fitting(draft: &Draft) -> String {
    let Some(place) = &draft.record.place else { return String::new() };
    let size = (!place.size.is_empty()).then(|| format!(" It was shrunk to fit: {}.", place.size));
    let width = draft.narrowed_to().map(|pods| format!(" Its parallelism is {pods}, until there is room for more."));
    let class = draft.job.priority_classes().next().filter(|_| place.classless);
    let class = class.map(|class| format!(" The worker has no PriorityClass {class}, so the pods there have none."));
    [size, width, class].into_iter().flatten().collect()
}

impl<'a> Attempt<'a> {
    fn new(view: &'a View, place: &'a Place, worker: &'a Worker, number: u32) -> Self {
        let occupant = worker.jobs.get(&view.job.id.key);
        let mirror = worker.mirror_of(view.job).filter(|mirror| place.has(mirror, number));
        Self { view, place, worker, number, occupant, mirror, pods: worker.pods_of(&view.job.id.uid) }
    }

    /// The mirror, or the last that we saw of it before it was deleted.
    pub fn last_seen(&self) -> Option<&'a Mirror> {
        let departed = self.view.memory.attempt.departed.as_deref();
        self.mirror.or(departed.filter(|mirror| self.place.has(mirror, self.number)))
    }

    fn follow(&self, draft: &mut Draft) {
        let (job, now) = (self.view.job, self.view.now);
        let Some(mirror) = self.last_seen() else { return };
        draft.seen = Some((mirror.id.uid.clone(), self.has_started()));
        let Some(status) = mirror.status.as_ref().filter(|_| !mirror.is_held) else { return };
        if workloads::refusal(self, status).is_some() {
            return;
        }
        draft.status.follow(status, &job.spec, now);
        workloads::copy_status(self, mirror, draft);
        if self.place.leaving == Some(Cause::Suspend) && !draft.status.is_finished() {
            // A resume counts its deadline anew, so this mirror's start must not come back.
            draft.status.start_time = job.status.start_time;
        }
        if !job.spec.suspend {
            draft.status.show_suspended(mirror.is_stopping() && self.place.leaving.is_none(), now);
        } else if mirror.is_stopping() {
            draft.suspend();
        }
    }

    pub fn has_started(&self) -> bool {
        let has_news = |mirror: &Mirror| {
            let shown = &self.view.job.status.progress;
            let status = mirror.status.as_ref();
            status.is_some_and(|s| {
                s.ready > Some(0) || s.progress.succeeded > shown.succeeded || s.progress.failed > shown.failed
            })
        };
        self.place.started || self.view.memory.attempt.had_bound_pod || self.mirror.is_some_and(has_news)
    }

    /// What keeps us from knowing the state of a mirror that exists.
    fn defect(&self) -> Option<&'static str> {
        match (self.mirror, self.occupant) {
            (Some(mirror), _) if mirror.status.is_none() && !mirror.is_deleting => {
                Some("has a status that cannot be decoded")
            }
            (None, Some(job)) if self.place.mirror.as_ref() == Some(&job.id.uid) => Some("lost its jobferry.io labels"),
            _ => None,
        }
    }

    /// Why the worker shows no objects of the workload's kind, if so.
    pub fn lack(&self) -> Option<Lack> {
        self.worker.lack_of(self.view.job.id.key.kind?)
    }

    pub fn gate(&self) -> Option<Gate> {
        self.view.namespace.map(|hub| gate(hub, self.worker.namespaces.get(&hub.id.key)))
    }

    pub fn readiness(&self) -> Readiness {
        Readiness::of(self.view.job, self.worker, self.view.stock, self.view.now)
    }

    /// The number of unfinished pods that a fresh read found, if it agrees with our cache on the occupant.
    pub fn inspected_pods(&self) -> Option<usize> {
        let inspection =
            self.view.memory.attempt.inspection.as_ref().filter(|read| read.recorded == self.place.mirror)?;
        (inspection.occupant.as_ref() == self.occupant.map(|job| &job.id.uid)).then_some(inspection.unfinished_pods)
    }

    /// A mirror existed or cannot be made, though our cache has none.
    pub fn is_mirror_missing(&self) -> bool {
        self.mirror.is_none() && (self.place.mirror.is_some() || self.last_seen().is_some() || self.occupant.is_some())
    }

    /// What to do until no pod of the Job is left on the worker. Caches lag, so a read has the last word.
    pub fn until_podless(&self) -> Option<Decision> {
        match (self.pods.unfinished, self.inspected_pods()) {
            (0, Some(0)) => None,
            (0, _) => Some(self.inspect().into()),
            _ => Some(Decision::default()),
        }
    }

    fn inspect(&self) -> Step {
        self.step(WorkerStep::Inspect {
            job: self.view.job.id.clone(),
            attempt: self.number,
            recorded: self.place.mirror.clone(),
        })
    }

    pub fn step(&self, step: WorkerStep) -> Step {
        Step::On(self.worker.name().clone(), step)
    }

    fn run(&self, mut draft: Draft) -> Decision {
        draft.record.place.iter_mut().for_each(|place| place.leaving = None);
        let retry = workloads::note_run(self, &mut draft);
        if retry.is_none() {
            say_dispatched(&mut draft, self.worker.name(), self.view.memory.attempt.trouble.as_ref());
        }
        if self.mirror.is_some_and(|mirror| mirror.is_held) {
            draft.record_mirror();
        }

        let decision = match (draft.write(), self.mirror) {
            (Some(write), _) => write.into(),
            (None, None) if self.is_mirror_missing() => self.inspect().into(),
            (None, None) => Decision::from(self.create(draft.narrowed_to())).wake_by(self.readiness().known_by),
            (None, Some(mirror)) if mirror.is_held => self.prepare(mirror, draft.narrowed_to()),
            (None, Some(mirror)) => self.pass_edits(mirror, draft.narrowed_to()).into(),
        };
        decision.wake_by(moves::next_timeout(self, &draft)).wake_by(retry)
    }

    fn create(&self, narrowed_to: Option<u32>) -> Option<Step> {
        let job = self.view.job;
        // After any create that may have landed, this one only fences the name.
        let is_held = !(self.place.direct && self.view.memory.attempt.is_unsent);
        let step = match self.gate()? {
            Gate::Open if !self.readiness().is_complete() => return None,
            Gate::Open => {
                let nodes = self.view.scheduler.site(self.worker.name())?.steering(&job.id.uid);
                let fitting =
                    Fitting { size: self.place.size.clone(), narrowed_to, is_classless: self.place.classless, nodes };
                WorkerStep::CreateMirror { job: job.clone(), attempt: self.number, is_held, fitting: fitting.into() }
            }
            Gate::Missing(labels) => WorkerStep::CreateNamespace(job.id.key.namespace.clone(), labels),
            Gate::Outdated | Gate::Closed(_) => return None,
        };
        Some(self.step(step))
    }

    /// Gives a held mirror the Job's progress, and then releases it.
    fn prepare(&self, mirror: &Mirror, narrowed_to: Option<u32>) -> Decision {
        let job = self.view.job;
        // A direct create may have made an earlier mirror, which was deleted before we saw it.
        if let Some(wait) = self.until_podless().filter(|_| self.place.direct || self.pods.unfinished > 0) {
            return wait;
        }
        let Some(status) =
            mirror.status.as_ref().filter(|_| self.gate() == Some(Gate::Open) && self.readiness().is_complete())
        else {
            return Decision::default();
        };
        let progress = status.progress.merged(&job.status.progress, &job.spec);
        if progress != status.progress.within(&job.spec) {
            return self.step(WorkerStep::Seed(mirror.id.clone(), progress)).into();
        }
        let spent = job.status.start_time.map_or(0, |start| self.view.now.duration_since(start).as_secs());
        self.update(mirror, spent.try_into().unwrap_or(0), narrowed_to, true).into()
    }

    /// Generations are compared, not specs, because a worker's webhooks may change those.
    fn pass_edits(&self, mirror: &Mirror, narrowed_to: Option<u32>) -> Option<Step> {
        let job = self.view.job;
        if job.workload.is_some() {
            return workloads::pass_edit(self, mirror);
        }
        let is_behind = job.generation > mirror.generation || narrowed_to != mirror.narrowed_to;
        (is_behind && job.status.outcome().is_none())
            .then(|| self.update(mirror, mirror.seconds_spent, narrowed_to, false))
    }

    fn update(&self, mirror: &Mirror, seconds_spent: u64, narrowed_to: Option<u32>, release: bool) -> Step {
        let (job, id) = (self.view.job, mirror.id.clone());
        // `completions` can only change together with `parallelism`, which may be narrowed or edited again.
        let are_equal = job.spec.is_elastic() && narrowed_to.is_none();
        let is_behind = job.spec.is_indexed() && !are_equal && job.spec.completions != mirror.completions;
        self.step(match job.spec.completions.filter(|_| is_behind) {
            Some(size) => WorkerStep::Scale(id, size),
            None => WorkerStep::Update { mirror: id, job: job.clone(), seconds_spent, narrowed_to, release },
        })
    }
}
