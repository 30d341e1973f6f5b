//! What the stand-ins have seen the hub do.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Records>>);

#[derive(Default)]
pub struct Records {
    /// Those of Leases aside. Refused ones count too, unless they were throttled.
    pub writes: usize,
    /// Mirrors that have become runnable.
    pub dispatches: usize,
    /// Mirrors that exist.
    pub mirrors: usize,
    /// From a Job's submission, or a change of its mirror's status, to the next write of it on the hub.
    pub to_write: Stopwatch,
    /// From a Job's submission until its mirror is runnable.
    pub to_mirror: Stopwatch,
    /// Requests that were answered with 429.
    pub throttled: usize,
}

/// It times only the Jobs that it has been told to follow.
#[derive(Default)]
pub struct Stopwatch {
    followed: HashMap<String, Option<Instant>>,
    pub laps_in_ms: Vec<f64>,
}

impl Journal {
    pub fn open(&self) -> MutexGuard<'_, Records> {
        self.0.lock().expect("the journal")
    }
}

impl Stopwatch {
    pub fn follow(&mut self, job: &str) {
        self.followed.insert(job.into(), Some(Instant::now()));
    }

    pub(super) fn start(&mut self, job: &str) {
        self.followed.get_mut(job).map(|start| start.get_or_insert_with(Instant::now));
    }

    pub(super) fn stop(&mut self, job: &str) {
        let start = self.followed.get_mut(job).and_then(Option::take);
        self.laps_in_ms.extend(start.map(|start| start.elapsed().as_secs_f64() * 1e3));
    }
}
