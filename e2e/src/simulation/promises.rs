//! The promises, checked against what really ran in the model.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jobferry::{
    api::names,
    dispatch::{Cause, HubJob, Outcome, Purpose, Record, Status, Step, WorkerJob},
};
use serde_json::Value;

use super::{
    controller::status_of,
    replica::Replica,
    site::{Site, is_running, is_unfinished},
    store::{Store, uid},
    world::{Hub, SETTINGS},
};
use crate::objects::{count, key, text};

pub const LOST_AFTER: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Promises {
    /// By the hub Job's UID.
    work: BTreeMap<String, Work>,
    /// Attempts that may still run on a worker that was lost or declared out of service.
    given_up: BTreeSet<(String, String)>,
    /// Mirrors whose runnable create landed after their attempt was over.
    late: BTreeSet<String>,
    /// The UIDs of Jobs that lost a mirror to a person.
    pub bereft: BTreeSet<String>,
    /// Elastic Jobs that were scaled down. Kubernetes runs a dropped index again if it comes back.
    pub shrunk: BTreeSet<String>,
}

/// How the pods of a Job ended by themselves.
#[derive(Default)]
struct Work {
    succeeded: u32,
    failed: u32,
    indexes: BTreeSet<u64>,
}

fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

/// Worked out here, and not by the code under test.
fn allows_overlap(job: &Value) -> bool {
    let spec = &job["spec"];
    spec["podReplacementPolicy"] != "Failed"
        && spec["backoffLimit"] != 0
        && spec["template"]["spec"]["volumes"].is_null()
}

fn record(job: &Value) -> Record {
    Record::read(&status_of(job)).expect("a readable record")
}

impl Promises {
    /// A Job leaves its worker only for a true cause.
    pub fn ordered(&mut self, step: &Step, by: &Replica, jobs: &Store, sites: &[Site], now: Timestamp) -> Result<()> {
        let Step::WriteStatus {
            job: id,
            purpose: Purpose::Move(from, cause) | Purpose::Place(Some((from, cause))),
            ..
        } = step
        else {
            return Ok(());
        };
        let Some(job) = jobs.get(&id.key).filter(|_| jobs.check(id).is_ok()) else { return Ok(()) };
        ensure!(
            *cause != Cause::MirrorDeleted || self.bereft.contains(&*id.uid),
            "nobody deleted the mirror of {}",
            id.key
        );
        let is_urgent = job["spec"]["template"]["spec"]["priorityClassName"].is_string();
        ensure!(*cause != Cause::Preempted || !is_urgent, "{} was preempted, though none outranks it", id.key);
        if *cause == Cause::WorkerLost {
            let (link, site) = by.links.iter().zip(sites).find(|(_, site)| site.name == &**from).expect("its worker");
            let is_long_ago = |time: Timestamp| time + LOST_AFTER <= now;
            ensure!(allows_overlap(job), "{} left a lost worker, though it must not overlap", id.key);
            ensure!(
                site.first_cut.is_some_and(is_long_ago) && link.last_answer.is_none_or(is_long_ago),
                "{from} is not lost"
            );
        }
        if matches!(cause, Cause::WorkerLost | Cause::OutOfService) {
            self.given_up.insert((id.uid.to_string(), record(job).attempt.to_string()));
        }
        Ok(())
    }

    pub fn created_runnable(&mut self, made: &WorkerJob, of: &HubJob, jobs: &Store) {
        let Some(job) = jobs.get(&of.id.key).filter(|job| uid(job) == &*of.id.uid && allows_overlap(job)) else {
            return;
        };
        let record = record(job);
        let is_open =
            record.attempt == 1 && record.place.is_some_and(|place| place.mirror.is_none() && place.leaving.is_none());
        if record.attempt > 0 && !is_open {
            self.late.insert(made.id.uid.to_string());
        }
    }

    fn is_excused(&self, pod: &Value) -> bool {
        self.late.contains(text(&pod["model"]["mirror"]))
            || self.given_up.contains(&(label(pod, names::JOB_UID).into(), label(pod, names::ATTEMPT).into()))
    }

    fn live_pods<'a>(&'a self, job: &'a str, sites: &'a [Site]) -> impl Iterator<Item = &'a Value> {
        let pods = sites.iter().flat_map(|site| site.pods.all());
        pods.filter(move |pod| is_running(pod) && label(pod, names::JOB_UID) == job && !self.is_excused(pod))
    }

    /// One live copy, and finished work stays finished.
    pub fn pod_starts(&self, pod: &Value, jobs: &Store, sites: &[Site]) -> Result<()> {
        let (name, job) = (key(pod), label(pod, names::JOB_UID));
        if self.is_excused(pod) {
            return Ok(());
        }
        let other = self.live_pods(job, sites).find(|other| other["model"]["mirror"] != pod["model"]["mirror"]);
        ensure!(other.is_none(), "two live copies: {name} starts while {:?} runs", other.map(uid));
        let Some(status) = jobs.all().find(|each| uid(each) == job).map(status_of) else { return Ok(()) };
        ensure!(!status.is_finished(), "work redone: {name} starts after its Job has finished");
        let mirror = sites.iter().flat_map(|site| site.jobs.all()).find(|job| pod["model"]["mirror"] == uid(job));
        let is_counted = |mirror: &&Value| mirror["spec"]["completionMode"] != "Indexed";
        let is_behind = |mirror: &Value| count(&mirror["status"]["succeeded"]) < status.progress.succeeded.into();
        ensure!(!mirror.filter(is_counted).is_some_and(is_behind), "work redone: the mirror of {name} lacks successes");
        let is_shown =
            |index: u64| status.progress.completed_indexes.contains(index as u32) && !self.shrunk.contains(job);
        ensure!(
            !pod["model"]["index"].as_u64().is_some_and(is_shown),
            "work redone: the index of {name} is shown complete"
        );
        Ok(())
    }

    /// A move loses nothing that the worker has counted.
    pub fn retires(mirror: &Value, jobs: &Store) -> Result<()> {
        let job = jobs.get(&key(mirror)).filter(|job| uid(job) == label(mirror, names::JOB_UID));
        let is_current =
            |job: &&Value| record(job).place.is_some_and(|place| place.mirror.as_deref() == Some(uid(mirror)));
        let Some(job) = job.filter(is_current).filter(|job| job["spec"]["completions"] != job["spec"]["parallelism"])
        else {
            return Ok(());
        };
        let is_lost = |counter| count(&job["status"][counter]) < count(&mirror["status"][counter]);
        ensure!(!is_lost("succeeded") && !is_lost("failed"), "{} moves without its last counters", key(job));
        Ok(())
    }

    pub fn pod_ended(&mut self, pod: &Value, has_succeeded: bool) {
        let work = self.work.entry(label(pod, names::JOB_UID).into()).or_default();
        work.failed += u32::from(!has_succeeded);
        work.succeeded += u32::from(has_succeeded);
        work.indexes.extend(pod["model"]["index"].as_u64().filter(|_| has_succeeded));
    }

    /// The hub tells the truth.
    pub fn status_written(&self, old: &Value, new: &Value, sites: &[Site], now: Timestamp) -> Result<()> {
        let (name, spec, status, none) = (key(new), &new["spec"], status_of(new), Work::default());
        let (work, shown) = (self.work.get(uid(new)).unwrap_or(&none), &status.progress);
        ensure!(record(new).attempt >= record(old).attempt, "the attempt of {name} went back");
        ensure!(shown.succeeded <= work.succeeded, "{name} shows a success that never was");
        ensure!(shown.failed <= work.failed, "{name} shows a failure that never was");
        ensure!(
            (0..8).all(|i| !shown.completed_indexes.contains(i) || work.indexes.contains(&i.into())),
            "{name} shows a false index"
        );
        match status.outcome().filter(|_| status_of(old).outcome().is_none()) {
            // An elastic Job may have grown just after its mirror completed.
            Some(Outcome::Success) if spec["completions"] == spec["parallelism"] => {}
            Some(Outcome::Success) => ensure!(
                u64::from(shown.succeeded) >= count(&spec["completions"]).max(1),
                "{name} is complete too early"
            ),
            Some(Outcome::Failure) => {
                let age = new["metadata"]["creationTimestamp"]
                    .as_str()
                    .map(|time| now.duration_since(time.parse().expect("a time")));
                let is_late =
                    age.zip(spec["activeDeadlineSeconds"].as_i64()).is_some_and(|(age, limit)| age.as_secs() >= limit);
                ensure!(
                    is_late || u64::from(shown.failed) > count(&spec["backoffLimit"]),
                    "{name} failed without cause"
                );
            }
            None => {}
        }
        ensure!(
            !status.is_finished() || self.live_pods(uid(new), sites).next().is_none(),
            "{name} is finished while it runs"
        );
        validate(spec, &status_of(old), &status).map_err(|error| error.context(format!("{name} has an invalid status")))
    }
}

/// The API server's rules for a change of status. A scenario replays these writes against the real ones.
fn validate(spec: &Value, old: &Status, new: &Status) -> Result<()> {
    let is_elastic = spec["completionMode"] == "Indexed" && spec["completions"] == spec["parallelism"];
    ensure!(is_elastic || new.progress.succeeded >= old.progress.succeeded, "succeeded decreased");
    ensure!(new.progress.failed >= old.progress.failed, "failed decreased");
    ensure!(old.outcome().is_none() || old.outcome() == new.outcome(), "the outcome changed");
    ensure!(
        old.start_time.is_none() || old.start_time == new.start_time || spec["suspend"] == true,
        "startTime changed"
    );
    ensure!(
        !new.is_finished() || (new.is_idle() && new.start_time.is_some()),
        "it is finished with pods, or without a start"
    );
    Ok(())
}

/// What keeps the world from being at rest: an unfinished Job, or something left on a worker.
pub fn unrest(Hub { jobs, config_maps, .. }: &Hub, sites: &[Site]) -> Option<String> {
    let unfinished = jobs.all().find(|job| !status_of(job).is_finished());
    let is_kept = |mirror: &Value| {
        let job = jobs.get(&key(mirror)).filter(|job| uid(job) == label(mirror, names::JOB_UID));
        job.and_then(|job| record(job).place?.mirror).is_some_and(|current| *current == *uid(mirror))
    };
    let mirror = sites.iter().flat_map(|site| site.jobs.all()).find(|job| job["foreign"] != true && !is_kept(job));
    let pod = sites.iter().flat_map(|site| site.pods.all()).find(|pod| is_unfinished(pod));
    let has_wrong_copies = |site: &&Site| {
        let is_used = site.jobs.all().any(|job| job["spec"]["template"].to_string().contains(SETTINGS));
        let data = |map: &Value| map["data"]["key"].clone();
        !site.config_maps.all().map(data).eq(config_maps.all().filter(|_| is_used).map(data))
    };
    let copies = sites.iter().find(has_wrong_copies).map(|site| format!("the copies on {}", site.name));
    unfinished.or(mirror).or(pod).map(Value::to_string).or(copies)
}
