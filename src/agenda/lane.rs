//! The slots for requests to one target, and the tasks that wait for one.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Failure, Tenanted, Urgency};
use crate::{observe::Name, time::after};

const HOME_SLOTS: usize = 32;
pub const WORKER_SLOTS: usize = 16;
pub const MOST_SLOTS: usize = 128;
/// A distant worker gets a slot for each such part of its quickest answer, which is mostly the way there and back.
const TIME_PER_SLOT: Duration = Duration::from_micros(500);

#[derive(Debug)]
pub struct Lane<Task> {
    slots: RangeInclusive<usize>,
    in_flight: usize,
    /// Since the lane was last idle, closed or left without an answer.
    quickest_answer: Option<Duration>,
    /// By urgency.
    lines: [Line<Task>; 3],
    pub closed_until: Option<Timestamp>,
}

/// Tenants take turns, and each one's tasks keep their order.
#[derive(Debug)]
struct Line<Task> {
    turns: VecDeque<Option<Name>>,
    tasks: HashMap<Option<Name>, VecDeque<Task>>,
}

impl<Task: Tenanted> Lane<Task> {
    pub fn new(is_home: bool) -> Self {
        let lines = [(); 3].map(|()| Line { turns: VecDeque::new(), tasks: HashMap::default() });
        let slots = if is_home { HOME_SLOTS..=HOME_SLOTS } else { WORKER_SLOTS..=MOST_SLOTS };
        Self { slots, in_flight: 0, quickest_answer: None, lines, closed_until: None }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.lines.iter().all(|line| line.turns.is_empty())
    }

    fn has_slot(&mut self, now: Timestamp) -> bool {
        self.closed_until.take_if(|until| *until <= now);
        let slots = self.quickest_answer.unwrap_or_default().div_duration_f32(TIME_PER_SLOT) as usize;
        self.closed_until.is_none() && self.in_flight < slots.clamp(*self.slots.start(), *self.slots.end())
    }

    /// Returns whether there was one.
    pub fn take_slot(&mut self, now: Timestamp) -> bool {
        let is_free = self.has_slot(now);
        self.in_flight += usize::from(is_free);
        is_free
    }

    pub fn free_slot(&mut self, took: Duration, failure: Option<&Failure>, now: Timestamp) {
        self.in_flight -= 1;
        match failure {
            None => self.quickest_answer = Some(took.min(self.quickest_answer.unwrap_or(took))),
            Some(Failure::Deferred(wait)) => {
                self.closed_until = self.closed_until.max(Some(after(now, *wait)));
                self.quickest_answer = None;
            }
            Some(Failure::Unknown(_)) => self.quickest_answer = None,
            Some(Failure::Outdated | Failure::Refused(_)) => {}
        }
    }

    pub fn join(&mut self, task: Task, urgency: Urgency) {
        let Line { turns, tasks } = &mut self.lines[urgency as usize];
        let own = tasks.entry(task.tenant().cloned()).or_default();
        turns.extend(own.is_empty().then(|| task.tenant().cloned()));
        own.push_back(task);
    }

    /// If a slot is free, the first task that still waits.
    pub fn call(&mut self, is_waiting: impl Fn(&Task, Urgency) -> bool, now: Timestamp) -> Option<Task> {
        self.has_slot(now).then_some(())?;
        [Urgency::High, Urgency::Normal, Urgency::Low].into_iter().find_map(|urgency| {
            std::iter::from_fn(|| self.lines[urgency as usize].pop()).find(|task| is_waiting(task, urgency))
        })
    }
}

impl<Task> Line<Task> {
    fn pop(&mut self) -> Option<Task> {
        let tenant = self.turns.pop_front()?;
        let own = self.tasks.get_mut(&tenant)?;
        let task = own.pop_front();
        if own.is_empty() {
            self.tasks.remove(&tenant);
        } else {
            self.turns.push_back(tenant);
        }
        task
    }
}
