//! Plays the users and the workers' controllers. For the floor it plays the dispatcher too.

use std::{
    collections::HashSet,
    hash::Hash,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use jobferry::{
    client::{Api, Watch},
    observe::{Change, Key},
};
use sandbox::objects::key;
use serde_json::Value;
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::workload::{Stage, Workload};

const NAMESPACE: &str = "default";
/// As many submit Jobs, and as many again report on them.
const CLIENTS: usize = 8;
/// Lets the writes that trail a step end before the next is timed.
const PAUSE: Duration = Duration::from_millis(150);
const PATIENCE: Duration = Duration::from_mins(10);

pub struct Driver {
    workload: Workload,
    hub: Api,
    workers: Vec<Api>,
    is_floor: bool,
    /// Runnable mirrors, each with the number of its worker.
    mirrors: Sightings<usize>,
    stages: Sightings<Stage>,
    _watches: JoinSet<()>,
}

type Sighting<T> = (Key, T, Instant);

struct Sightings<T>(Mutex<mpsc::UnboundedReceiver<Sighting<T>>>);

impl Driver {
    pub fn new(workload: Workload, hub: Api, workers: Vec<Api>, is_floor: bool) -> Self {
        let ((mirror_seen, mirrors), (stage_seen, stages)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut watches = JoinSet::new();
        watches.spawn(look_out(hub.clone(), workload, stage_seen, move |object| workload.stage(object)));
        for (number, worker) in workers.iter().enumerate() {
            let read = move |mirror: &Value| (mirror["spec"]["suspend"] != true).then_some(number);
            watches.spawn(look_out(worker.clone(), workload, mirror_seen.clone(), read));
        }
        let (mirrors, stages) = (Sightings(mirrors.into()), Sightings(stages.into()));
        Self { workload, hub, workers, is_floor, mirrors, stages, _watches: watches }
    }

    /// One Job on a quiet fleet: the time from its submission to its mirror, and from its end to the hub.
    pub async fn single(&self, number: usize) -> Result<[Duration; 2]> {
        sleep(PAUSE).await;
        let submitted = Instant::now();
        self.submit("single", number).await?;
        let (job, worker, mirrored) = self.mirrors.next().await?;
        sleep(PAUSE).await;
        self.report(worker, &job, Stage::Running).await?;
        self.reached(Stage::Running).await?;
        sleep(PAUSE).await;
        let ended = Instant::now();
        self.report(worker, &job, Stage::Complete).await?;
        Ok([mirrored - submitted, self.reached(Stage::Complete).await? - ended])
    }

    /// The time until the hub shows so many Jobs as complete.
    pub async fn burst(&self, jobs: usize) -> Result<Duration> {
        let (start, each) = (Instant::now(), || stream::iter(0..jobs).map(anyhow::Ok));
        let submitting = each().try_for_each_concurrent(CLIENTS, |number| self.submit("burst", number));
        let running = each().try_for_each_concurrent(CLIENTS, |_| async {
            let (job, worker, _) = self.mirrors.next().await?;
            self.report(worker, &job, Stage::Running).await?;
            self.report(worker, &job, Stage::Complete).await
        });
        let ending = each().try_fold(start, |_, _| self.reached(Stage::Complete));
        Ok(tokio::try_join!(submitting, running, ending)?.2 - start)
    }

    async fn submit(&self, prefix: &str, number: usize) -> Result<()> {
        let manifest = self.workload.manifest(&format!("{prefix}-{number}"), !self.is_floor);
        let path = self.workload.resource().within(NAMESPACE);
        self.hub.create(&path, &manifest).await?;
        if self.is_floor {
            self.workers[number % self.workers.len()].create(&path, &manifest).await?;
        }
        Ok(())
    }

    async fn report(&self, worker: usize, job: &Key, stage: Stage) -> Result<()> {
        let (path, status) = (self.workload.resource().status_at(job), self.workload.status(stage));
        self.workers[worker].patch(&path, &status).await?;
        if self.is_floor {
            self.hub.patch(&path, &status).await?;
        }
        Ok(())
    }

    /// When the next Job was seen at this stage on the hub.
    async fn reached(&self, wanted: Stage) -> Result<Instant> {
        loop {
            let (_, stage, time) = self.stages.next().await?;
            if stage == wanted {
                return Ok(time);
            }
        }
    }
}

impl<T> Sightings<T> {
    async fn next(&self) -> Result<Sighting<T>> {
        timeout(PATIENCE, self.0.lock().await.recv()).await.ok().flatten().context("the Jobs make no progress")
    }
}

/// Tells of each thing that `read` finds in an object, once.
async fn look_out<T: Copy + Eq + Hash>(
    api: Api,
    workload: Workload,
    seen: mpsc::UnboundedSender<Sighting<T>>,
    read: impl Fn(&Value) -> Option<T>,
) {
    let mut watch =
        Watch::new(&api, workload.resource().within(NAMESPACE), |json| serde_json::from_str(json).map(Some));
    let mut known = HashSet::new();
    loop {
        let objects: Vec<Value> = match watch.next().await {
            Ok(Change::Listed(all, _)) => all,
            Ok(Change::Applied(object) | Change::Replied(object)) => vec![object],
            Ok(Change::Deleted(..)) | Err(_) => continue,
        };
        let found = objects.iter().filter_map(|object| Some((key(object), read(object)?)));
        found.filter(|it| known.insert(it.clone())).for_each(|(job, it)| _ = seen.send((job, it, Instant::now())));
    }
}
