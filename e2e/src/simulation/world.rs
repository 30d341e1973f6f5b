//! The model as a whole, and what may happen in it next.

use std::time::Duration;

use anyhow::{Result, bail};
use fastrand::Rng;
use jiff::Timestamp;
use jobferry::{
    agenda::Failure,
    dispatch::{Order, Step, WorkerStep},
    observe::Key,
};
use serde_json::json;

use super::{
    Plan, Report, Sabotage,
    controller::status_of,
    promises::{LOST_AFTER, Promises, unrest},
    replica::{HUB_FEEDS, Replica, WORKER_FEEDS},
    requests::Answer,
    site::{Site, is_running, is_unfinished},
    store::{Store, is_deleting},
};
use crate::objects::key;

pub const NAMESPACE: &str = "team";
pub const URGENT: &str = "urgent";
const WORKERS: [&str; 3] = ["w0", "w1", "w2"];
/// In rounds of one second: longer than the longest pause after start time-outs.
const PATIENCE: usize = 2400;

#[derive(Clone, Copy)]
enum Action {
    ReadHub,
    ReadWorker,
    Probe,
    Decide,
    Advance,
    SyncJob,
    StepPod,
    Collect,
    Person,
    BreakRequest,
    BreakSomething,
}

/// Each action as often as its weight. Each seed stretches the weights its own way, so that in one
/// run a watch lags far behind, and in another the garbage collector.
fn actions(random: &mut Rng) -> Vec<Action> {
    let weights = [
        (Action::ReadHub, 30),
        (Action::ReadWorker, 60),
        (Action::Probe, 20),
        (Action::Decide, 60),
        (Action::Advance, 80),
        (Action::SyncJob, 30),
        (Action::StepPod, 15),
        (Action::Collect, 10),
        (Action::Person, 6),
        (Action::BreakRequest, 5),
        (Action::BreakSomething, 2),
    ];
    weights.into_iter().flat_map(|(action, weight)| std::iter::repeat_n(action, weight << random.u32(..4))).collect()
}

/// The one ConfigMap.
pub const SETTINGS: &str = "settings";

pub struct Hub {
    pub jobs: Store,
    pub workers: Store,
    pub namespaces: Store,
    pub queues: Store,
    pub classes: Store,
    pub config_maps: Store,
}

/// A request, on its way there or back.
struct Flight {
    /// `None` once its sender has given up. It can still take effect.
    sender: Option<usize>,
    order: Order,
    answer: Option<Answer>,
}

pub struct World {
    pub plan: Plan,
    pub random: Rng,
    pub now: Timestamp,
    pub hub: Hub,
    pub sites: Vec<Site>,
    pub promises: Promises,
    pub report: Report,
    pub trace: Vec<String>,
    actions: Vec<Action>,
    replicas: [Replica; 2],
    flights: Vec<Flight>,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        let [jobs, mut workers, mut namespaces, queues, mut classes, mut config_maps] =
            ["job", "worker", "ns", "queue", "class", "map"].map(|kind| Store::new(kind.into()));
        _ = classes.create(json!({"metadata": {"name": URGENT}, "value": 10}));
        _ = config_maps.create(json!({"metadata": {"name": SETTINGS, "namespace": NAMESPACE}}));
        _ = namespaces.create(json!({"metadata": {"name": NAMESPACE}}));
        for name in WORKERS {
            let spec = json!({"kubeconfigSecretRef": {"name": name}, "lostAfter": format!("{LOST_AFTER:?}"), "startTimeout": "30s"});
            _ = workers.create(json!({"metadata": {"name": name}, "spec": spec}));
        }
        let mut replicas = [0, 1].map(|number| Replica::new(number, WORKERS.len()));
        let mut random = Rng::with_seed(plan.seed);
        replicas[0].lead(true);
        replicas[1].lead(plan.has_faults && random.bool());
        Self {
            plan,
            actions: actions(&mut random),
            random,
            now: Timestamp::constant(1_800_000_000, 0),
            hub: Hub { jobs, workers, namespaces, queues, classes, config_maps },
            sites: WORKERS.map(Site::new).into(),
            promises: Promises::default(),
            report: Report { writes: 0, seen: [].into(), histories: [].into() },
            trace: Vec::new(),
            replicas,
            flights: Vec::new(),
        }
    }

    pub fn note(&mut self, event: String) {
        self.trace.push(format!("{:.3} {event}", self.now));
    }

    pub fn worker_named(&self, name: &str) -> usize {
        WORKERS.iter().position(|worker| *worker == name).expect("a known worker")
    }

    pub fn wild_step(&mut self) -> Result<()> {
        self.now += Duration::from_millis(self.random.u64(..30));
        let (replica, worker) = (usize::from(self.random.u32(..3) == 0), self.random.usize(..WORKERS.len()));
        let flight = self.random.choice(0..self.flights.len());
        match (self.actions[self.random.usize(..self.actions.len())], flight) {
            (Action::ReadHub, _) => self.read_hub(replica),
            (Action::ReadWorker, _) => self.read_worker(replica, worker),
            (Action::Probe, _) => self.replicas[replica].probe(worker, &self.sites[worker], self.now),
            (Action::Decide, _) => self.take_orders(replica)?,
            // A request that its sender gave up on stays under way for longer.
            (Action::Advance, Some(flight)) if self.flights[flight].sender.is_some() || self.random.u32(..100) == 0 => {
                self.advance(flight)?;
            }
            (Action::SyncJob, _) => {
                self.random.choice(self.sites[worker].jobs.keys()).iter().for_each(|job| self.sync_job(worker, job))
            }
            (Action::StepPod, _) => {
                let pods = self.sites[worker].pods.all().filter(|pod| is_unfinished(pod)).map(key).collect::<Vec<_>>();
                self.random.choice(pods).iter().try_for_each(|pod| self.step_pod(worker, pod))?;
            }
            (Action::Collect, _) => self.sites[worker].collect(),
            (Action::Person, _) => self.act_as_person(),
            (Action::BreakRequest, Some(flight)) if self.plan.has_faults => self.break_request(flight),
            (Action::BreakSomething, _) if self.plan.has_faults => self.break_something(replica, worker),
            (Action::Advance | Action::BreakRequest | Action::BreakSomething, _) => {}
        }
        Ok(())
    }

    fn read_hub(&mut self, replica: usize) {
        let feed = self.random.usize(..2 * HUB_FEEDS).saturating_sub(HUB_FEEDS);
        (0..self.random.u32(1..8)).for_each(|_| _ = self.replicas[replica].read_hub(&self.hub, feed, self.now));
    }

    fn read_worker(&mut self, replica: usize, worker: usize) {
        let feed = self.random.usize(..WORKER_FEEDS + 2) % WORKER_FEEDS;
        (0..self.random.u32(1..8))
            .for_each(|_| _ = self.replicas[replica].read_worker(worker, &self.sites[worker], feed, self.now));
    }

    fn sync_job(&mut self, worker: usize, job: &Key) {
        if self.sites[worker].jobs.get(job).is_some_and(|job| job["foreign"] != true) {
            self.sites[worker].sync_job(job, self.now);
        }
    }

    fn step_pod(&mut self, worker: usize, key: &Key) -> Result<()> {
        let Some(pod) = self.sites[worker].pods.get(key).filter(|pod| is_unfinished(pod)).cloned() else {
            return Ok(());
        };
        if is_deleting(&pod) {
            self.sites[worker].end_pod(key, false);
        } else if is_running(&pod) && self.random.u32(..3) == 0 {
            let has_succeeded = self.random.u32(..8) > 0;
            self.note(format!("pod {key} of {} ends, success {has_succeeded}", pod["model"]));
            self.promises.pod_ended(&pod, has_succeeded);
            self.sites[worker].end_pod(key, has_succeeded);
        } else if !is_running(&pod) && self.sites[worker].has_room_for(&pod) {
            self.note(format!("pod {key} of {} starts", pod["model"]));
            self.promises.pod_starts(&pod, &self.hub.jobs, &self.sites)?;
            self.sites[worker].start_pod(key);
        }
        Ok(())
    }

    fn take_orders(&mut self, replica: usize) -> Result<()> {
        for order in self.replicas[replica].dispatcher.orders(self.now) {
            self.promises.ordered(&order.step, &self.replicas[replica], &self.hub.jobs, &self.sites, self.now)?;
            if self.plan.sabotage == Some(Sabotage::MirrorBeforeRecord) {
                self.create_early(&order.step);
            }
            self.flights.push(Flight { sender: Some(self.replicas[replica].number), order, answer: None });
        }
        self.replicas[replica].dispatcher.take_notices();
        self.replicas[replica].dispatcher.take_timings();
        Ok(())
    }

    /// Lets a request take effect, or brings its answer back. Returns whether it could.
    fn advance(&mut self, index: usize) -> Result<bool> {
        if self.flights[index].order.step.worker().is_some_and(|name| self.sites[self.worker_named(name)].is_cut) {
            return Ok(false);
        }
        let Flight { sender, order, answer } = self.flights.remove(index);
        if let Some(answer) = answer {
            self.deliver(sender, order, answer);
            return Ok(true);
        }
        let answer = self.serve(&order.step)?;
        self.note(format!(
            "{sender:?}: {} for {}{}: {:?}",
            order.step.name(),
            order.task,
            detail(&order.step),
            answer.as_ref().err()
        ));
        if answer.is_ok() {
            *self.report.seen.entry(order.step.name().into()).or_default() += 1;
            self.report.writes += 1;
            if self.plan.crash_after_write == Some(self.report.writes) {
                self.crash(0);
            }
        }
        self.flights.push(Flight { sender, order, answer: Some(answer) });
        Ok(true)
    }

    fn deliver(&mut self, sender: Option<usize>, order: Order, answer: Answer) {
        if let Some(replica) = self.replicas.iter_mut().find(|replica| Some(replica.number) == sender) {
            replica.dispatcher.reply(order, answer, self.now);
        }
    }

    fn break_request(&mut self, index: usize) {
        let flight = &mut self.flights[index];
        let (sender, order) = (flight.sender.take(), flight.order.clone());
        let has_no_effect = flight.answer.is_none() && sender.is_some();
        let failure = match self.random.u32(..6) {
            0 if has_no_effect => Failure::Refused("quota".into()),
            1 if has_no_effect => Failure::Deferred(Duration::from_secs(1)),
            _ => Failure::Unknown("timeout".into()),
        };
        if !matches!(failure, Failure::Unknown(_)) || self.random.bool() {
            self.flights.remove(index);
        }
        self.note(format!("{sender:?}: {} for {} gets {failure:?}", order.step.name(), order.task));
        self.deliver(sender, order, Err(failure));
    }

    fn break_something(&mut self, replica: usize, worker: usize) {
        let choice = self.random.u32(..16);
        self.note(format!("fault {choice} for replica {replica} or worker {worker}"));
        match choice {
            0..2 => self.crash(replica),
            2 => self.replicas[replica].expire_hub_watch(self.random.usize(..HUB_FEEDS)),
            3 => self.replicas[replica].break_watches(worker, &self.sites[worker], self.now),
            // Each replica decides for itself, so there may be two leaders or none.
            4..7 => self.replicas[replica].lead(self.random.u32(..4) > 0),
            7..9 => {
                self.sites[worker].is_cut = true;
                self.sites[worker].first_cut.get_or_insert(self.now);
            }
            9..14 => self.sites[worker].is_cut = false,
            _ => self.now += Duration::from_secs(self.random.u64(5..40)),
        }
    }

    fn crash(&mut self, replica: usize) {
        let Replica { number, is_leading, .. } = self.replicas[replica];
        self.flights.iter_mut().for_each(|flight| _ = flight.sender.take_if(|sender| *sender == number));
        self.replicas[replica] = Replica::new(number + self.replicas.len(), WORKERS.len());
        self.replicas[replica].lead(is_leading);
    }

    /// Ends the faults. First one worker hangs on, which must not hold up a new Job.
    pub fn calm_down(&mut self) -> Result<()> {
        self.note("calm".into());
        self.replicas[0].lead(true);
        self.replicas[1].lead(false);
        // Jobs on the worker that hangs stay charged.
        self.set_limit(100);
        for worker in 0..WORKERS.len() {
            self.set_worker(worker, json!({"drain": false, "cordon": false, "outOfService": false}));
            let site = &mut self.sites[worker];
            site.is_cut = worker == 0;
            site.first_cut.get_or_insert(self.now);
            let foreign: Vec<_> = site
                .jobs
                .keys()
                .into_iter()
                .filter(|job| site.jobs.get(job).is_some_and(|job| job["foreign"] == true))
                .collect();
            foreign.iter().for_each(|job| site.jobs.remove(job));
        }
        self.hub.jobs.keys().iter().for_each(|job| self.edit(job, json!({"suspend": false})));
        self.fair_round()?;
        let witness = Key::new(NAMESPACE, "witness");
        self.submit(&witness, json!({"completions": 1, "parallelism": 1}));
        self.run_until(|world| {
            world.hub.jobs.get(&witness).filter(|job| !status_of(job).is_finished()).map(|job| job.to_string())
        })?;
        self.sites[0].is_cut = false;
        self.set_limit(2);
        self.run_until(|world| {
            unrest(&world.hub, &world.sites).or(world.flights.first().map(|flight| flight.order.task.to_string()))
        })
    }

    fn run_until(&mut self, obstacle: impl Fn(&Self) -> Option<String>) -> Result<()> {
        for _ in 0..PATIENCE {
            self.fair_round()?;
            if obstacle(self).is_none() {
                return Ok(());
            }
        }
        bail!("no end: {}", obstacle(self).unwrap_or_default())
    }

    /// Everything that can happen does, once.
    fn fair_round(&mut self) -> Result<()> {
        self.now += Duration::from_secs(1);
        let (replica, now) = (&mut self.replicas[0], self.now);
        (0..HUB_FEEDS).for_each(|feed| while replica.read_hub(&self.hub, feed, now) {});
        for (worker, site) in self.sites.iter().enumerate() {
            replica.probe(worker, site, now);
            (0..WORKER_FEEDS).for_each(|feed| while replica.read_worker(worker, site, feed, now) {});
        }
        self.take_orders(0)?;
        let mut hanging = 0;
        while hanging < self.flights.len() {
            hanging += usize::from(!self.advance(hanging)?);
        }
        for worker in 0..WORKERS.len() {
            self.sites[worker].jobs.keys().iter().for_each(|job| self.sync_job(worker, job));
            self.sites[worker].pods.keys().iter().try_for_each(|pod| self.step_pod(worker, pod))?;
            self.sites[worker].collect();
        }
        Ok(())
    }
}

/// For the trace.
fn detail(step: &Step) -> String {
    match step {
        Step::WriteStatus { status, purpose, .. } => {
            let said: Vec<_> = status.conditions.iter().map(|each| format!("{} {}", each.kind, each.message)).collect();
            format!(
                " {purpose:?} {} succeeded, {} failed, {}",
                status.progress.succeeded,
                status.progress.failed,
                said.join(" | ")
            )
        }
        Step::On(worker, WorkerStep::CreateMirror { attempt, is_held, .. }) => {
            format!(" on {worker}, attempt {attempt}, held {is_held}")
        }
        _ => step.worker().map(|worker| format!(" on {worker}")).unwrap_or_default(),
    }
}
