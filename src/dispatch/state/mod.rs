//! The dispatcher's state, and the round that turns it into orders.

mod census;
mod fleet;
mod hub_inputs;
mod memory;
mod placing;
mod queues;
mod replies;
mod runs;
mod stock;
mod supplying;
#[cfg(test)]
mod tests;
mod views;
mod worker;
mod worker_inputs;
mod workloads;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

pub use self::{
    census::{Census, QueueCensus, Timing, WorkerCensus},
    fleet::Fleet,
    memory::{Memory, RefusedStatus, Trouble},
    queues::Queues,
    stock::{Found, Stock},
    supplying::SecretWatch,
    worker::{Link, PodCount, Worker},
};
use self::{
    supplying::Demand,
    workloads::{AnnexCaches, known_change},
};
use super::{
    decide::{
        Decision, collect, life, queue_status, roster,
        supplies::{self, Lacks},
    },
    model::{
        input::Input,
        job::HubJob,
        registration::Registration,
        step::{Notice, Order, Purpose, Step, Task, WorkerStep},
    },
};
use crate::{
    agenda::Agenda,
    observe::{ByKind, Cache, Key, Name, Uid},
    placement::{Namespace, Payer, Scheduler, Totals},
};

#[derive(Debug)]
pub struct Dispatcher {
    jobs: ByKind<Arc<HubJob>>,
    annexes: AnnexCaches,
    /// Why MultiKueue's value of `managedBy` cannot be claimed, if so.
    rivalry: Option<String>,
    namespaces: Cache<Namespace>,
    registrations: Cache<Box<Registration>>,
    /// For each unfinished Job. Boxed, since up to half of a table is empty.
    memories: HashMap<Key, Box<Memory>>,
    keys: HashMap<Uid, Key>,
    /// The unfinished Jobs on each cluster.
    placed: HashMap<Uid, BTreeSet<Key>>,
    stock: Stock,
    demand: Demand,
    fleet: Fleet,
    queues: Queues,
    scheduler: Scheduler,
    /// Placed Jobs that were edited to want more pods. The scheduler has to say how many they get.
    growing: BTreeSet<Key>,
    agenda: Agenda<Task>,
    notices: Vec<Notice>,
    timings: Vec<Timing>,
    arrivals: u64,
    is_leading: bool,
    /// When the hub's caches were first complete.
    synced: Option<Timestamp>,
}

impl Dispatcher {
    /// `hub` is the UID of the hub's `kube-system` namespace.
    pub fn new(hub: Uid) -> Self {
        Self {
            jobs: ByKind::default(),
            annexes: AnnexCaches::default(),
            rivalry: None,
            namespaces: Cache::default(),
            registrations: Cache::default(),
            memories: HashMap::new(),
            keys: HashMap::new(),
            placed: HashMap::new(),
            stock: Stock::default(),
            demand: Demand::default(),
            fleet: Fleet::new(hub),
            queues: Queues::default(),
            scheduler: Scheduler::default(),
            growing: BTreeSet::new(),
            agenda: Agenda::default(),
            notices: Vec::new(),
            timings: Vec::new(),
            arrivals: 0,
            is_leading: false,
            synced: None,
        }
    }

    pub fn observe(&mut self, input: Input, now: Timestamp) {
        self.stock.since.get_or_insert(now);
        match input {
            Input::Jobs(change) => self.apply_jobs(None, change, now),
            Input::Workloads(kind, news) => {
                known_change(news).into_iter().for_each(|it| self.apply_jobs(Some(kind), it, now))
            }
            // Without their CRD no record can be written, and those that were have been deleted with it.
            Input::Records(news) => known_change(news).into_iter().for_each(|it| self.apply_records(it, now)),
            Input::Runtimes(cache, news) => {
                known_change(news).into_iter().for_each(|it| self.apply_runtimes(cache, it, now))
            }
            Input::Rivalry(rivalry) => self.apply_rivalry(rivalry),
            Input::Namespaces(change) => self.apply_namespaces(change, now),
            Input::Stock(shelf, news) => self.apply_stock(None, &shelf, news),
            Input::Registrations(change) => self.apply_registrations(change, now),
            Input::Queues(change) => self.apply_queues(change),
            Input::PriorityClasses(change) => self.apply_priority_classes(change),
            Input::Worker(name, input) => self.apply_worker(&name, input, now),
        }
        if self.jobs.is_synced()
            && self.namespaces.is_synced()
            && self.registrations.is_synced()
            && self.queues.is_synced()
        {
            self.synced.get_or_insert(now);
        }
    }

    /// A standby keeps its caches and its room current, and orders nothing.
    pub fn set_leading(&mut self, is_leading: bool) {
        if std::mem::replace(&mut self.is_leading, is_leading) != is_leading {
            // Another leader may have acted in between.
            for Memory { attempt, chosen, .. } in self.memories.values_mut().map(Box::as_mut) {
                *chosen = None;
                (attempt.is_unsent, attempt.width, attempt.preempted_by) = (false, None, None);
            }
            self.fleet.distrust_silences();
            self.touch_all();
        }
    }

    /// Decides all that has changed. Each order must be answered with [`Dispatcher::reply`].
    pub fn orders(&mut self, now: Timestamp) -> Vec<Order> {
        let (mut orders, mut lacks) = (Vec::new(), Lacks::default());
        while self.is_synced() {
            while let Some(task) = self.agenda.next(now) {
                orders.extend(self.visit(task, &mut lacks, now));
            }
            if !self.schedule(now) {
                break;
            }
        }
        orders
    }

    /// When [`Dispatcher::orders`] has to be called, even if nothing happens until then.
    pub fn next_wake(&self, now: Timestamp) -> Option<Timestamp> {
        self.agenda.next_wake().into_iter().chain(self.next_schedule(now)).min()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn is_synced(&self) -> bool {
        self.synced.is_some()
    }

    pub fn is_ready(&self, worker: &str) -> bool {
        self.fleet.get(worker).is_some_and(Worker::is_ready)
    }

    pub fn registrations(&self) -> impl Iterator<Item = &Registration> {
        self.registrations.values().map(|registration| &**registration)
    }

    fn visit(&mut self, task: Task, lacks: &mut Lacks, now: Timestamp) -> Option<Order> {
        if self.agenda.is_in_flight(&task) || matches!(&task, Task::Job(key) if self.growing.contains(key)) {
            self.follow_up(&task);
            return None;
        }
        if let Task::Job(key) = &task
            && let Some(memory) = self.memories.get_mut(key)
            && std::mem::take(&mut memory.has_new_terms)
        {
            memory.assigned = None;
        }
        let is_shut_out = self.agenda.is_shut_out(&task, now);
        let mut decision = if self.is_leading { self.decide(&task, lacks, now) } else { Decision::default() };
        let wants_worker = decision.need.is_some();
        if let Task::Job(key) = &task {
            // A Job whose record we cannot write must not hold room that others could use.
            self.update_line(key, &mut decision, is_shut_out);
        }
        self.follow_up(&task);
        let Some(step) = decision.step else {
            self.take_news(&task);
            if let Task::Copy(worker, address) = &task
                && self.note_refusal(worker, address, None)
            {
                *lacks = Lacks::default();
            }
            if is_shut_out {
                self.agenda.resume_later(&task);
            } else if wants_worker {
                self.agenda.wait(&task, decision.wake);
            } else {
                self.agenda.rest(&task, decision.wake);
            }
            return None;
        };
        if !self.agenda.admit(&task, step.route(), decision.wake, now) {
            return None;
        }
        if let Step::On(_, WorkerStep::CreateMirror { job, .. }) = &step {
            self.memories.entry(job.id.key.clone()).and_modify(|memory| memory.attempt.is_unsent = false);
        }
        if let (Task::Copy(worker, address), Step::On(_, WorkerStep::DeleteCopy(..))) = (&task, &step) {
            self.fleet.get_mut(worker).into_iter().for_each(|worker| worker.stock.set_doomed(address, true));
        }
        let news = if matches!(step, Step::WriteStatus { .. }) { self.take_news(&task) } else { None };
        Some(Order { task, step, news })
    }

    fn take_news(&mut self, task: &Task) -> Option<Timestamp> {
        let Task::Job(key) = task else { return None };
        self.memories.get_mut(key)?.attempt.news.take()
    }

    fn decide(&self, task: &Task, lacks: &Lacks, now: Timestamp) -> Decision {
        let ready = |name: &str| self.fleet.get(name).filter(|worker| worker.is_ready());
        match task {
            Task::Job(key) => self.view(key, lacks, now).map(|view| life::decide(&view)).unwrap_or_default(),
            Task::Worker(name) => {
                self.fleet.get(name).map(|worker| self.decide_worker(worker, now)).unwrap_or_default()
            }
            Task::Queue(name) => self.decide_queue(name, now).unwrap_or_default(),
            Task::Record(key) => self.annexes.collect(key).into(),
            Task::Stray(_, key) if !self.annexes.know_record_of(key) => Decision::default(),
            Task::Stray(name, key) => {
                let job = self.jobs.get(key).map(|job| &**job);
                ready(name).map(|worker| collect::mirror(worker, key, job, now)).unwrap_or_default()
            }
            Task::Orphan(name, key) => ready(name).and_then(|worker| collect::orphan(worker, key)).into(),
            Task::Copy(name, address) => ready(name)
                .and_then(|worker| supplies::upkeep(address, worker, &self.stock, self.demand.use_of(worker, address)))
                .into(),
            Task::Namespace(name, key) => ready(name)
                .zip(self.namespaces.get(key))
                .and_then(|(worker, hub)| collect::namespace(worker, hub))
                .into(),
        }
    }

    fn view<'a>(&'a self, key: &Key, lacks: &'a Lacks, now: Timestamp) -> Option<life::View<'a>> {
        Some(life::View {
            job: self.jobs.get(key).filter(|job| self.annexes.know_record_of(key) && !self.is_rivals(job))?,
            namespace: self.namespaces.get(&Key::global(&key.namespace)),
            memory: self.memories.get(key)?,
            stock: &self.stock,
            lacks,
            fleet: &self.fleet,
            scheduler: &self.scheduler,
            now,
        })
    }

    fn decide_worker(&self, worker: &Worker, now: Timestamp) -> Decision {
        let keys = worker.cluster.as_ref().and_then(|cluster| self.placed.get(cluster));
        let jobs = keys.into_iter().flatten().filter_map(|key| self.jobs.get(key)).map(|job| &**job);
        roster::decide(worker, keys.map_or(0, BTreeSet::len), jobs, now)
    }

    fn decide_queue(&self, name: &Name, now: Timestamp) -> Option<Decision> {
        let (queue, none) = (self.queues.all.get(&Key::global(name))?, Totals::default());
        let used = self.scheduler.usage(&Payer::Queue(queue.rules.clone())).unwrap_or(&none);
        Some(queue_status::decide(queue, &self.queues, used, now))
    }

    fn update_line(&mut self, key: &Key, decision: &mut Decision, is_shut_out: bool) {
        let (Some(job), Some(memory)) = (self.jobs.get(key), self.memories.get_mut(key)) else { return };
        if !matches!(decision.step, Some(Step::WriteStatus { purpose: Purpose::Place(_), .. })) {
            memory.assigned = None;
        }
        memory.attempt.is_editing = matches!(decision.step, Some(Step::On(_, WorkerStep::Edit { .. })));
        match decision.need.take().filter(|_| !is_shut_out) {
            Some(need) => self.scheduler.wait(&job.id.uid, memory.ticket, need),
            None => self.scheduler.stop_waiting(&job.id.uid),
        }
    }

    fn follow_up(&mut self, task: &Task) {
        if let Task::Job(key) = task {
            self.update_holding(key);
        }
    }
}
