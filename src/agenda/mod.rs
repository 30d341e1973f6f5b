//! Which task to decide next, and whether its step may be sent now.
//!
//! A task that has to wait keeps no step. It is decided again when its turn comes, so updates that
//! pile up collapse into the newest.

mod lane;

use std::{
    collections::{BTreeSet, VecDeque},
    hash::Hash,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use self::lane::Lane;
use crate::{
    observe::Name,
    time::{after, between, doubled},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// Requests with one target share its slots. `None` is the cluster that we run on; most others are workers.
type Target = Option<Name>;

pub trait Tenanted {
    /// The namespace that the task works for. Namespaces take turns at a target's slots.
    fn tenant(&self) -> Option<&Name> {
        None
    }
}

/// What the agenda needs to know of a step.
pub struct Route {
    pub target: Target,
    /// The step's name.
    pub kind: &'static str,
    pub urgency: Urgency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    High,
    Normal,
    Low,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The object is not as we knew it. A watch will tell us more.
    Outdated,
    /// The request had no effect, and will have none if it is repeated now.
    Refused(String),
    /// The request had no effect, and the server wants none for this long.
    Deferred(Duration),
    /// The request may have taken effect, or may still do so.
    Unknown(String),
}

#[derive(Debug)]
pub struct Agenda<Task> {
    dirty: VecDeque<Task>,
    is_dirty: HashSet<Task>,
    flights: HashMap<Task, Flight>,
    lanes: HashMap<Target, Lane<Task>>,
    /// The lanes that have had a slot freed, or are closed. In no other can a waiting task's turn come.
    stirred: BTreeSet<Target>,
    /// The line that a task waits in. Entries of other lines are leftovers.
    parked: HashMap<Task, (Target, Urgency)>,
    pauses: HashMap<Task, Pause>,
    timers: BTreeSet<(Timestamp, Task)>,
    timer_of: HashMap<Task, Timestamp>,
}

/// A step that has been sent.
#[derive(Debug)]
struct Flight {
    since: Timestamp,
    /// Its task has been touched since.
    is_touched: bool,
}

/// Holds back one kind of step, so that a failing request delays nothing else of its task.
#[derive(Debug)]
struct Pause {
    kind: &'static str,
    target: Target,
    failures: u32,
    until: Timestamp,
    /// It only waits for a watch to catch up.
    ends_with_news: bool,
}

impl<Task> Default for Agenda<Task> {
    fn default() -> Self {
        Self {
            dirty: VecDeque::new(),
            is_dirty: HashSet::default(),
            flights: HashMap::default(),
            lanes: HashMap::default(),
            stirred: BTreeSet::new(),
            parked: HashMap::default(),
            pauses: HashMap::default(),
            timers: BTreeSet::new(),
            timer_of: HashMap::default(),
        }
    }
}

impl<Task: Clone + Hash + Ord + Tenanted> Agenda<Task> {
    /// Something that the task reads has changed.
    pub fn touch(&mut self, task: Task) {
        self.flights.get_mut(&task).into_iter().for_each(|flight| flight.is_touched = true);
        if let Some(pause) = self.pauses.get_mut(&task).filter(|pause| pause.ends_with_news) {
            pause.until = Timestamp::MIN;
        }
        self.schedule(task);
    }

    fn schedule(&mut self, task: Task) {
        if self.is_dirty.insert(task.clone()) {
            self.dirty.push_back(task);
        }
    }

    /// Tasks that waited for a slot come first, so that new ones cannot overtake them.
    pub fn next(&mut self, now: Timestamp) -> Option<Task> {
        while let Some((_, task)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.set_timer(&task, None);
            self.schedule(task);
        }
        self.unpark(now).or_else(|| self.dirty.pop_front().inspect(|task| _ = self.is_dirty.remove(task)))
    }

    fn unpark(&mut self, now: Timestamp) -> Option<Task> {
        let mut found = None;
        self.stirred.retain(|target| {
            let Some(lane) = self.lanes.get_mut(target).filter(|_| found.is_none()) else { return found.is_some() };
            let is_here =
                |task: &Task, urgency| self.parked.get(task).is_some_and(|(t, u)| t == target && *u == urgency);
            found = lane.call(is_here, now);
            let stays = found.is_some() || lane.closed_until.is_some();
            if !stays && lane.is_idle() {
                self.lanes.remove(target);
            }
            stays
        });
        found.inspect(|task| _ = self.parked.remove(task))
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        let reopenings = self.stirred.iter().filter_map(|target| self.lanes.get(target)?.closed_until);
        self.timers.first().map(|(due, _)| *due).into_iter().chain(reopenings).min()
    }

    pub fn is_in_flight(&self, task: &Task) -> bool {
        self.flights.contains_key(task)
    }

    /// Our own cluster did not take the task's last request, and it is too early to repeat it.
    pub fn is_shut_out(&self, task: &Task, now: Timestamp) -> bool {
        self.pauses.get(task).is_some_and(|pause| pause.target.is_none() && !pause.ends_with_news && pause.until > now)
    }

    /// The task has nothing to do before `wake`.
    pub fn rest(&mut self, task: &Task, wake: Option<Timestamp>) {
        self.pauses.remove(task);
        self.wait(task, wake);
    }

    /// The task is between two tries of a step, so its failures still count.
    pub fn wait(&mut self, task: &Task, wake: Option<Timestamp>) {
        self.parked.remove(task);
        self.set_timer(task, wake);
    }

    /// The task comes up again when its pause is over.
    pub fn resume_later(&mut self, task: &Task) {
        self.set_timer(task, self.pauses.get(task).map(|pause| pause.until));
    }

    /// Returns whether the step may be sent now. If not, the task comes up again when it may.
    pub fn admit(&mut self, task: &Task, route: Route, wake: Option<Timestamp>, now: Timestamp) -> bool {
        let Route { target, kind, urgency } = route;
        let pause = self.pauses.get(task).filter(|pause| pause.kind == kind && pause.target == target);
        let paused_until = pause.map(|pause| pause.until).filter(|until| *until > now);
        self.set_timer(task, wake.into_iter().chain(paused_until).min());
        if paused_until.is_some() {
            return false;
        }
        let lane = self.lanes.entry(target.clone()).or_insert_with(|| Lane::new(target.is_none()));
        if lane.take_slot(now) {
            self.parked.remove(task);
            self.flights.insert(task.clone(), Flight { since: now, is_touched: false });
            return true;
        }
        let line = (target, urgency);
        if self.parked.insert(task.clone(), line.clone()) != Some(line) {
            lane.join(task.clone(), urgency);
        }
        false
    }

    /// The step's answer has come.
    pub fn land(&mut self, task: &Task, route: Route, failure: Option<&Failure>, now: Timestamp) {
        let Route { target, kind, .. } = route;
        let Flight { since, is_touched } =
            self.flights.remove(task).unwrap_or(Flight { since: now, is_touched: false });
        if let Some(lane) = self.lanes.get_mut(&target) {
            lane.free_slot(between(since, now), failure, now);
            self.stirred.insert(target.clone());
        }
        self.schedule(task.clone());
        let earlier = self.pauses.get(task).filter(|pause| pause.kind == kind).map(|pause| pause.failures);
        let longest = match failure {
            None if earlier.is_some() => return drop(self.pauses.remove(task)),
            None => return,
            Some(Failure::Outdated) if is_touched => Duration::ZERO,
            Some(Failure::Refused(_)) => LONGEST_PAUSE_AFTER_REFUSAL,
            Some(Failure::Outdated | Failure::Deferred(_) | Failure::Unknown(_)) => LONGEST_PAUSE,
        };
        let failures = earlier.unwrap_or(0).saturating_add(1);
        let until = after(now, doubled(FIRST_PAUSE, failures, longest));
        let ends_with_news = failure == Some(&Failure::Outdated);
        self.pauses.insert(task.clone(), Pause { kind, target, failures, until, ends_with_news });
    }

    /// The worker is back, so its failures say nothing any more.
    pub fn forgive(&mut self, worker: &Name) {
        self.pauses.retain(|_, pause| pause.target.as_ref() != Some(worker));
    }

    fn set_timer(&mut self, task: &Task, due: Option<Timestamp>) {
        if let Some(old) = self.timer_of.remove(task) {
            self.timers.remove(&(old, task.clone()));
        }
        if let Some(due) = due {
            self.timer_of.insert(task.clone(), due);
            self.timers.insert((due, task.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        lane::{MOST_SLOTS, WORKER_SLOTS},
        *,
    };
    use crate::observe::Key;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    impl Tenanted for usize {}

    impl Tenanted for Key {
        fn tenant(&self) -> Option<&Name> {
            Some(&self.namespace)
        }
    }

    fn on(worker: &str) -> Route {
        Route { target: Some(worker.into()), kind: "any", urgency: Urgency::Normal }
    }

    #[test]
    fn a_hung_worker_fills_only_its_own_slots() {
        let mut agenda = Agenda::default();
        let sent = (0..100).filter(|&n| agenda.admit(&n, on("hung"), None, NOW)).count();
        assert_eq!(sent, WORKER_SLOTS);
        assert!(agenda.admit(&100, on("healthy"), None, NOW));
        assert_eq!(agenda.next(NOW), None);
        agenda.land(&0, on("hung"), None, NOW);
        assert_eq!(agenda.next(NOW), Some(WORKER_SLOTS));
    }

    #[test]
    fn a_flood_from_one_namespace_does_not_hold_up_another() {
        let mut agenda = Agenda::default();
        let (flood, late) = (|n: usize| Key::new("flood", &n.to_string()), Key::new("quiet", "late"));
        (0..1000).for_each(|n| _ = agenda.admit(&flood(n), on("w"), None, NOW));
        assert!(!agenda.admit(&late, on("w"), None, NOW));
        agenda.land(&flood(0), on("w"), None, NOW);
        let called = [(); 3].map(|()| agenda.next(NOW).unwrap());
        assert_eq!(called, [flood(WORKER_SLOTS), late, flood(WORKER_SLOTS + 1)]);
    }

    #[test]
    fn only_a_worker_whose_quickest_answer_is_slow_gets_more_slots() {
        let slots = |answers: &[(u64, Option<Failure>)]| {
            let mut agenda = Agenda::default();
            (0..answers.len()).for_each(|n| _ = agenda.admit(&n, on("w"), None, NOW));
            for (n, (millis, failure)) in answers.iter().enumerate() {
                agenda.land(&n, on("w"), failure.as_ref(), after(NOW, Duration::from_millis(*millis)));
            }
            (100..1000).filter(|n| agenda.admit(n, on("w"), None, Timestamp::MAX)).count()
        };
        assert_eq!(slots(&[(100, None), (150, None)]), MOST_SLOTS);
        assert_eq!(slots(&[(5, None), (150, None)]), WORKER_SLOTS);
        assert_eq!(slots(&[(100, None), (15_000, Some(Failure::Unknown(String::new())))]), WORKER_SLOTS);
        assert_eq!(slots(&[(100, None), (150, Some(Failure::Deferred(Duration::from_secs(1))))]), WORKER_SLOTS);
    }

    #[test]
    fn a_server_that_asks_for_a_pause_gets_no_request_until_then() {
        let mut agenda = Agenda::default();
        let wait = Duration::from_secs(7);
        agenda.admit(&0, on("busy"), None, NOW);
        agenda.land(&0, on("busy"), Some(&Failure::Deferred(wait)), NOW);
        assert!(!agenda.admit(&1, on("busy"), None, NOW));
        assert_eq!(agenda.next_wake(), Some(after(NOW, wait)));
        assert_eq!(agenda.next(after(NOW, wait)), Some(1));
    }

    #[test]
    fn news_ends_the_pause_after_a_conflict_but_not_after_an_error() {
        for (failure, is_sent) in [(Failure::Outdated, true), (Failure::Unknown(String::new()), false)] {
            let mut agenda = Agenda::default();
            agenda.admit(&0, on("w"), None, NOW);
            agenda.land(&0, on("w"), Some(&failure), NOW);
            assert!(!agenda.admit(&0, on("w"), None, NOW));
            agenda.touch(0);
            assert_eq!(agenda.admit(&0, on("w"), None, NOW), is_sent);
        }
    }
}
