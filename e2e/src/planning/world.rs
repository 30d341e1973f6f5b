//! The model as a whole. It tells the scheduler of each change as the hub would, and times each such event.

use std::{
    collections::{BTreeMap, VecDeque},
    iter::repeat_n,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use jobferry::{
    observe::{Labels, Uid},
    placement::{Grant, Holding, Need, Occupant, Scheduler, Template, Tenure, Ticket, Verdict},
};

use super::{
    cluster::{Cluster, Habit},
    jobs::Spec,
};
use crate::objects::GPU;

/// How long a preempted Job takes to stop.
pub const GRACE: Duration = Duration::from_secs(30);

/// The kind of timing for the work that the scheduler does between events.
pub const REVIEW: &str = "work between events";

pub type JobId = usize;

pub struct World {
    pub scheduler: Scheduler,
    pub now: Timestamp,
    pub clusters: Vec<Cluster>,
    pub jobs: Vec<Job>,
    pub habit: Habit,
    /// Every verdict but the reasons.
    pub verdicts: Vec<Verdict>,
    /// How long the scheduler took for each event, by the event's kind.
    pub timings: BTreeMap<&'static str, Vec<Duration>>,
    /// Jobs that a baseline has yet to send to a cluster. The scheduler never hears of them.
    pub unsent: Option<Vec<JobId>>,
    pub busy_gpus: i64,
    timers: BTreeMap<(Timestamp, usize), Timer>,
    timers_set: usize,
    pub(super) unheeded: VecDeque<Verdict>,
}

pub struct Job {
    pub spec: Spec,
    pub ticket: Ticket,
    /// The pods of its leading set that have yet to succeed.
    pub left: u32,
    pub place: Option<Place>,
    pub last_start: Option<Timestamp>,
}

pub struct Place {
    pub cluster: usize,
    pub grant: Grant,
    pub tenure: Tenure,
    since: Timestamp,
    preferred: Vec<String>,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Copy)]
pub struct Pod {
    pub node: usize,
    /// 0 leads.
    set: usize,
    timer: usize,
}

#[derive(Clone, Copy)]
enum Timer {
    PodEnds(JobId),
    Stopped(JobId),
}

pub fn uid(job: JobId) -> Uid {
    job.to_string().into()
}

pub fn id(job: &Uid) -> JobId {
    job.parse().expect("a Job of the model")
}

impl World {
    pub fn new(habit: Habit) -> Self {
        Self {
            scheduler: Scheduler::default(),
            now: Timestamp::UNIX_EPOCH,
            clusters: Vec::new(),
            jobs: Vec::new(),
            habit,
            verdicts: Vec::new(),
            timings: BTreeMap::new(),
            unsent: None,
            busy_gpus: 0,
            timers: BTreeMap::new(),
            timers_set: 0,
            unheeded: VecDeque::new(),
        }
    }

    pub fn add_cluster(&mut self, cluster: Cluster) {
        self.scheduler.set_site(&cluster.name, &Labels::new(), 0, &[]);
        let site = self.scheduler.site_mut(&cluster.name).expect("its site");
        cluster.machines.iter().for_each(|each| site.set_node(&each.node.facts.name, Some(each.node.facts.clone())));
        self.clusters.push(cluster);
    }

    /// Adds a Job to the line without deciding anything yet.
    pub fn enqueue(&mut self, spec: Spec) -> JobId {
        let (job, ticket) = (self.jobs.len(), Ticket { created: self.now, arrival: self.jobs.len() as u64 });
        self.jobs.push(Job { left: spec.pods, spec, ticket, place: None, last_start: None });
        match &mut self.unsent {
            Some(unsent) => unsent.push(job),
            None => self.scheduler.wait(&uid(job), ticket, self.jobs[job].need()),
        }
        job
    }

    pub fn submit(&mut self, spec: Spec) -> JobId {
        let start = Instant::now();
        let job = self.enqueue(spec);
        self.decide("submit", start);
        self.heed();
        job
    }

    /// Tells the scheduler something, and lets all that follows at once happen.
    pub fn happen(&mut self, kind: &'static str, tell: impl FnOnce(&mut Scheduler)) {
        self.event(kind, tell);
        self.heed();
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.keys().next().map(|(due, _)| *due).into_iter().chain(self.scheduler.next_review()).min()
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.next_timer().is_some_and(|due| due <= end) {
            self.step();
        }
        self.now = end;
    }

    /// Goes on to the next thing that is due.
    pub fn step(&mut self) {
        self.now = self.next_timer().unwrap_or(self.now).max(self.now);
        match self.timers.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove_entry()) {
            Some(((_, number), Timer::PodEnds(job))) => self.end_pod(job, number),
            Some((_, Timer::Stopped(job))) => self.requeue(job),
            None => self.decide(REVIEW, Instant::now()),
        }
        self.heed();
    }

    /// Lets a Job's running pods succeed now.
    pub fn finish(&mut self, job: JobId) {
        let pods = self.jobs[job].place.as_ref().map(|place| place.pods.clone()).unwrap_or_default();
        pods.into_iter().for_each(|pod| self.end_pod(job, pod.timer));
        self.heed();
    }

    /// Any pods of the Job never stop.
    #[cfg(test)]
    pub fn delete(&mut self, job: JobId) {
        (self.jobs[job].left, self.jobs[job].place) = (0, None);
        self.happen("deletion", |scheduler| scheduler.forget(&uid(job)));
    }

    pub fn set_cordon(&mut self, (cluster, node): (usize, usize), is_cordoned: bool) {
        let Cluster { name: worker, machines, .. } = &mut self.clusters[cluster];
        Arc::make_mut(&mut machines[node].node.facts).is_cordoned = is_cordoned;
        let (worker, facts) = (worker.clone(), machines[node].node.facts.clone());
        self.happen("node changes", |scheduler| {
            scheduler.site_mut(&worker).expect("a site").set_node(&facts.name.clone(), Some(facts))
        });
        self.start_pending(cluster);
        self.heed();
    }

    pub fn running(&self, job: JobId) -> usize {
        self.jobs[job].place.as_ref().map_or(0, |place| place.pods.len())
    }

    pub fn occupant(&self, job: JobId, Pod { node, set, .. }: Pod) -> Occupant {
        let (job_uid, job) = (uid(job), &self.jobs[job]);
        let node = &self.clusters[job.place.as_ref().expect("a place").cluster].machines[node].node;
        Occupant {
            node: Some(node.facts.name.clone()),
            job: Some(job_uid),
            footprint: job.template(set).shape.pod.clone(),
        }
    }

    fn event(&mut self, kind: &'static str, tell: impl FnOnce(&mut Scheduler)) {
        if self.unsent.is_none() {
            let start = Instant::now();
            tell(&mut self.scheduler);
            self.decide(kind, start);
        }
    }

    fn decide(&mut self, kind: &'static str, start: Instant) {
        let (scheduler, bars) = (&mut self.scheduler, &|_: &_, _: &_| None);
        let verdicts =
            if kind == REVIEW { scheduler.review(self.now, bars) } else { scheduler.run(self.now, false, bars) };
        let time = start.elapsed();
        let has_preempted = verdicts.iter().any(|verdict| matches!(verdict, Verdict::Preempted { .. }));
        self.timings.entry(if has_preempted { "preemption" } else { kind }).or_default().push(time);
        for verdict in verdicts.into_iter().filter(|verdict| !matches!(verdict, Verdict::Told(_))) {
            self.note(&verdict);
            self.verdicts.push(verdict.clone());
            self.unheeded.push_back(verdict);
        }
    }

    /// What the hub remembers of a verdict at once. The workers follow later.
    fn note(&mut self, verdict: &Verdict) {
        match verdict {
            Verdict::Placed(job, grant) => {
                let cluster = self.clusters.iter().position(|each| each.name == grant.worker).expect("a cluster");
                self.assign(id(job), cluster, grant.clone());
                let preferred = self.scheduler.site(&grant.worker).expect("a site").steering(job);
                self.place(id(job)).preferred = preferred;
            }
            Verdict::Resized(job, width) => self.place(id(job)).grant.width = *width,
            Verdict::Preempted { victim, .. } => {
                self.place(id(victim)).tenure = Tenure::Leaving;
                self.set_timer(GRACE, Timer::Stopped(id(victim)));
            }
            Verdict::Told(_) => {}
        }
    }

    fn heed(&mut self) {
        self.send_to_first_with_quota();
        while let Some(verdict) = self.unheeded.pop_front() {
            if let Verdict::Placed(job, _) | Verdict::Resized(job, _) = verdict {
                self.jobs[id(&job)].place.iter_mut().for_each(Place::record);
                self.report(id(&job), "Job update");
                self.start_pods(id(&job));
            }
        }
    }

    pub(super) fn assign(&mut self, job: JobId, cluster: usize, grant: Grant) {
        let (tenure, since) = (Tenure::Fixed, self.now);
        self.jobs[job].place = Some(Place { cluster, grant, tenure, since, preferred: Vec::new(), pods: Vec::new() });
    }

    fn place(&mut self, job: JobId) -> &mut Place {
        self.jobs[job].place.as_mut().expect("a placed Job")
    }

    fn report(&mut self, job: JobId, kind: &'static str) {
        if let Some(holding) = self.jobs[job].holding() {
            self.event(kind, |scheduler| scheduler.hold(&uid(job), holding));
        }
    }

    /// The worker binds what it can of a Job. Where its habit leaves a set without room, it takes the promised
    /// seats, since the model has no `startTimeout`.
    fn start_pods(&mut self, job: JobId) {
        let Some(cluster) = self.jobs[job].place.as_ref().map(|place| place.cluster) else { return };
        let mut bound = self.bind(job, cluster, self.habit);
        if bound.is_empty() && self.jobs[job].spec.terms.has_companions() {
            bound = self.bind(job, cluster, Habit::Obey);
        }
        for (set, node) in bound {
            let pod = Pod { node, set, timer: self.set_timer(self.jobs[job].spec.duration, Timer::PodEnds(job)) };
            let occupant = self.occupant(job, pod);
            self.place(job).pods.push(pod);
            self.jobs[job].last_start = Some(self.now);
            self.busy_gpus += occupant.footprint.request.get(GPU);
            self.tell_of_pod(job, occupant, true);
        }
    }

    /// Takes room for a Job's missing pods, and returns the set and node of each. It starts a gang only whole,
    /// which flatters the baseline.
    fn bind(&mut self, id: JobId, cluster: usize, habit: Habit) -> Vec<(usize, usize)> {
        let (job, cluster, mut bound) = (&self.jobs[id], &mut self.clusters[cluster], Vec::new());
        let (site, missing) = (self.scheduler.site(&cluster.name).expect("a site"), job.missing());
        for (set, pods) in missing.iter().enumerate() {
            let (template, uid) = (job.template(set), uid(id));
            let mut seats = site.seats(&uid, set).flat_map(|(node, pods)| repeat_n(&node.name, pods as usize));
            for _ in 0..*pods {
                let node = match habit {
                    Habit::Obey => seats.next().map(|name| cluster.positions[name]),
                    Habit::Spread | Habit::Pack => cluster.choose(&template, job.preferred(), habit),
                };
                let Some(node) = node else { break };
                assert!(cluster.machines[node].admits(&template), "a seat on a node that its pod may not use");
                cluster.machines[node].take(template.request(), 1);
                bound.push((set, node));
            }
        }
        let is_whole = bound.len() as u32 == missing.iter().sum::<u32>();
        _ = if is_whole { cluster.pending.remove(&id) } else { cluster.pending.insert(id) };
        if !is_whole && job.spec.terms.wishes.is_gang {
            bound.drain(..).for_each(|(set, node)| cluster.machines[node].take(job.template(set).request(), -1));
        }
        bound
    }

    fn start_pending(&mut self, cluster: usize) {
        self.clusters[cluster].pending.clone().into_iter().for_each(|job| self.start_pods(job));
    }

    fn end_pod(&mut self, job: JobId, number: usize) {
        let place = self.jobs[job].place.as_ref().filter(|place| place.tenure != Tenure::Leaving);
        let Some(position) = place.and_then(|place| place.pods.iter().position(|pod| pod.timer == number)) else {
            return;
        };
        let cluster = self.remove_pod(job, position);
        self.jobs[job].left -= 1;
        if self.jobs[job].spec.terms.has_companions() {
            (0..self.running(job)).for_each(|_| _ = self.remove_pod(job, 0));
            self.jobs[job].left = 0;
        }
        if self.jobs[job].left == 0 {
            self.jobs[job].place = None;
            self.event("Job ends", |scheduler| scheduler.forget(&uid(job)));
        } else {
            self.report(job, "Job update");
        }
        self.start_pods(job);
        self.start_pending(cluster);
    }

    /// A preempted Job's pods have stopped. Their work is lost.
    fn requeue(&mut self, job: JobId) {
        let Some(cluster) = self.jobs[job].place.as_ref().map(|place| place.cluster) else { return };
        (0..self.running(job)).for_each(|_| _ = self.remove_pod(job, 0));
        self.clusters[cluster].pending.remove(&job);
        self.jobs[job].place = None;
        let (ticket, need) = (self.jobs[job].ticket, self.jobs[job].need());
        self.start_pending(cluster);
        self.event("Job ends", |scheduler| scheduler.wait(&uid(job), ticket, need));
    }

    /// Returns its cluster.
    fn remove_pod(&mut self, job: JobId, position: usize) -> usize {
        let (pod, cluster) = (self.place(job).pods.swap_remove(position), self.place(job).cluster);
        let (node, pod) = (pod.node, self.occupant(job, pod));
        self.clusters[cluster].machines[node].take(&pod.footprint.request, -1);
        self.busy_gpus -= pod.footprint.request.get(GPU);
        self.tell_of_pod(job, pod, false);
        cluster
    }

    fn tell_of_pod(&mut self, job: JobId, pod: Occupant, is_new: bool) {
        let cluster = self.place(job).cluster;
        let worker = self.clusters[cluster].name.clone();
        self.event(if is_new { "pod is bound" } else { "pod ends" }, |scheduler| {
            let site = scheduler.site_mut(&worker).expect("a site");
            if is_new { site.add_pod(&pod) } else { site.remove_pod(&pod) }
        });
    }

    fn set_timer(&mut self, wait: Duration, timer: Timer) -> usize {
        self.timers_set += 1;
        self.timers.insert((self.now + wait, self.timers_set), timer);
        self.timers_set
    }
}

impl Place {
    /// Once the hub Job has its record, it can move.
    fn record(&mut self) {
        if self.tenure == Tenure::Fixed {
            self.tenure = Tenure::Movable;
        }
    }
}

impl Job {
    pub fn need(&self) -> Need {
        Need::new(self.spec.terms.clone(), self.left)
    }

    pub fn holding(&self) -> Option<Holding> {
        let (place, terms, ticket) = (self.place.as_ref()?, self.spec.terms.clone(), self.ticket);
        let (grant, active) = (place.grant.clone(), place.pods.len() as u32);
        Some(Holding {
            terms,
            ticket,
            grant,
            wanted: self.left,
            active,
            actual: <_>::default(),
            since: place.since,
            tenure: place.tenure,
        })
    }

    pub fn template(&self, set: usize) -> Template {
        let size = self.place.as_ref().map(|place| place.grant.size.clone()).unwrap_or_default();
        let companions = self.spec.terms.companions.iter().map(|set| &set.template);
        let template = [&self.spec.terms.template].into_iter().chain(companions).nth(set).expect("a set");
        Template::clone(&Template::resized(template, &size))
    }

    fn preferred(&self) -> &[String] {
        self.place.as_ref().map_or(&[], |place| &place.preferred)
    }

    /// For each set, the pods that its mirror has made and that have no node.
    fn missing(&self) -> Vec<u32> {
        let Some(place) = self.place.as_ref().filter(|place| place.tenure != Tenure::Leaving) else { return vec![] };
        let companions = self.spec.terms.companions.iter().map(|set| set.pods);
        let made = [self.left.min(place.grant.width)].into_iter().chain(companions);
        let bound = |set| place.pods.iter().filter(|pod| pod.set == set).count() as u32;
        made.enumerate().map(|(set, pods)| pods.saturating_sub(bound(set))).collect()
    }
}
