//! A hub on a generated fleet, and the loads that it can be put under.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use sandbox::{Lab, Replica};

use super::cpu_seconds;
use crate::generator::{Generator, samples};

/// A burst submits no further ahead of the hub than this.
const AHEAD: usize = 2000;
const TICK: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_mins(10);
/// Longer than the pause between two writes of a worker's counts.
pub const CALM: Duration = Duration::from_secs(4);

/// The Jobs whose names start so fit nowhere.
pub const WAITING: &str = "extra-waiting";

pub struct Rig {
    pub fleet: Generator,
    pub hub: Replica,
    pub lab: Arc<Lab>,
    binary: PathBuf,
    submitted: AtomicUsize,
    waiting: AtomicUsize,
}

/// Jobs that are submitted together.
#[derive(Clone, Copy, Default)]
pub struct Batch<'a> {
    /// Of their names.
    pub prefix: &'a str,
    pub jobs: usize,
    /// `None` is all in turn.
    pub team: Option<usize>,
    pub selector: Option<&'a str>,
    pub is_timed: bool,
}

/// What some work took.
pub struct Cost {
    pub seconds: f64,
    /// The hub's.
    pub cpu_seconds: f64,
    /// Those of Leases aside.
    pub writes: usize,
}

impl Rig {
    pub fn start(binary: &Path, workers: usize) -> Result<Self> {
        let lab = Arc::new(Lab::start()?);
        let fleet = Generator::start(&lab, workers)?;
        let hub = start_hub(&lab, binary, &fleet)?;
        let rig = Self { fleet, hub, lab, binary: binary.into(), submitted: 0.into(), waiting: 0.into() };
        rig.await_ready()?;
        rig.await_calm(CALM)?;
        Ok(rig)
    }

    pub fn start_hub(&mut self) -> Result<()> {
        self.hub = start_hub(&self.lab, &self.binary, &self.fleet)?;
        Ok(())
    }

    pub fn await_ready(&self) -> Result<()> {
        self.wait("the hub is ready", || {
            sleep(10 * TICK);
            self.hub.has_listed(self.fleet.workers.len())
        })
    }

    /// Until the hub has written nothing for so long.
    pub fn await_calm(&self, pause: Duration) -> Result<()> {
        self.wait("the hub is calm", || self.rest(pause).is_ok_and(|cost| cost.writes == 0))
    }

    pub fn wait(&self, what: &str, mut is_done: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_done() {
            let last_words = || self.hub.log().lines().last().unwrap_or_default().to_owned();
            ensure!(
                start.elapsed() < PATIENCE,
                "not within {PATIENCE:?}: {what}. The hub's log ends: {}",
                last_words()
            );
            sleep(TICK);
        }
        Ok(())
    }

    pub fn cost(&self, work: impl FnOnce() -> Result<()>) -> Result<Cost> {
        let writes = || self.fleet.journal.open().writes;
        let (start, cpu, written) = (Instant::now(), cpu_seconds(self.hub.pid())?, writes());
        work()?;
        let (seconds, cpu_seconds) = (start.elapsed().as_secs_f64(), cpu_seconds(self.hub.pid())? - cpu);
        Ok(Cost { seconds, cpu_seconds, writes: writes() - written })
    }

    pub fn rest(&self, pause: Duration) -> Result<Cost> {
        self.cost(|| {
            sleep(pause);
            Ok(())
        })
    }

    /// Until there are as many mirrors as Jobs that fit.
    pub fn await_mirrors(&self) -> Result<()> {
        let waiting = self.waiting.load(Ordering::Relaxed);
        self.wait("each Job has one mirror", || {
            self.fleet.hub.count("jobs") == self.fleet.journal.open().mirrors + waiting
        })
    }

    pub fn dispatches(&self) -> usize {
        self.fleet.journal.open().dispatches
    }

    /// Submits the Jobs as fast as the hub takes them, until all are dispatched.
    pub fn burst(&self, batch: Batch) -> Result<Cost> {
        let before = self.dispatches();
        self.cost(|| {
            self.submit(batch, || self.dispatches() - before + AHEAD.min(batch.jobs / 4 + 1))?;
            self.await_dispatches(before + batch.jobs)
        })
    }

    pub fn await_dispatches(&self, total: usize) -> Result<()> {
        self.wait("the Jobs are dispatched", || self.dispatches() >= total)
    }

    /// Submits so many Jobs a second, whatever the hub does.
    pub fn stream(&self, batch: Batch, rate: usize) -> Result<()> {
        let start = Instant::now();
        self.submit(batch, || (start.elapsed().as_secs_f64() * rate as f64) as usize)
    }

    /// `due` is how many should have been submitted by now.
    pub fn submit(&self, batch: Batch, due: impl Fn() -> usize) -> Result<()> {
        let mut count = 0;
        self.wait("the Jobs are submitted", || {
            let due = due().clamp(count, batch.jobs);
            (std::mem::replace(&mut count, due)..due).for_each(|_| self.submit_one(batch));
            count == batch.jobs
        })
    }

    fn submit_one(&self, Batch { prefix, team, selector, is_timed, .. }: Batch) {
        let number = self.submitted.fetch_add(1, Ordering::Relaxed);
        let (team, name) = (samples::team(team.unwrap_or(number)), format!("{prefix}-experiment-{number}"));
        let (key, job) = (format!("{team}/{name}"), samples::job(&team, &name, number, selector));
        self.waiting.fetch_add(usize::from(prefix == WAITING), Ordering::Relaxed);
        if is_timed {
            let mut records = self.fleet.journal.open();
            records.to_write.follow(&key);
            records.to_mirror.follow(&key);
        }
        self.fleet.hub.submit(&key, job);
    }

    /// Deletes the Jobs of this prefix, and waits until each of the others has one mirror.
    pub fn clear(&self, prefix: &str) -> Result<()> {
        let hub = &self.fleet.hub;
        self.await_calm(100 * TICK)?;
        let mut keys = hub.keys("jobs");
        keys.retain(|key| key.contains(prefix));
        for keys in keys.chunks(AHEAD) {
            keys.iter().for_each(|key| hub.remove("jobs", key));
            self.waiting.fetch_sub(keys.iter().filter(|key| key.contains(WAITING)).count(), Ordering::Relaxed);
            self.await_mirrors()?;
        }
        self.await_calm(100 * TICK)
    }
}

fn start_hub(lab: &Arc<Lab>, binary: &Path, fleet: &Generator) -> Result<Replica> {
    Replica::start(lab, lab.command(binary).arg("hub"), &fleet.hub.kubeconfig(lab))
}
