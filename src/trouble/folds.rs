//! Folds the repeats of a trouble into one Event, and paces the writes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Sign, Source};
use crate::{
    observe::{Id, Name, Uid},
    text::clean,
    time::{after, between, doubled, whole_seconds},
};

/// Further causes share one Event for each reason.
const MAX_CAUSES: usize = 8;
const MAX_OCCURRENCES: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 768;
/// Between any two writes.
const GAP: Duration = Duration::from_millis(100);
/// Between the writes of one Event.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// Half of the hour for which a hub keeps Events by default. Older trouble is no news after a restart, and
/// trouble that lasts is written again after this long.
const FRESH: Duration = Duration::from_mins(30);
const SWEEP_EVERY: Duration = Duration::from_mins(1);

/// One attempt of a hub Job.
#[derive(Clone, Debug)]
pub struct Run {
    pub job: Id,
    pub attempt: u32,
    pub worker: Name,
}

/// An Event as it should be.
#[derive(Clone, Debug)]
pub struct Warning {
    pub run: Run,
    pub reason: &'static str,
    variant: u64,
    pub shown: Shown,
}

/// The fields of an Event that change.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Shown {
    pub message: String,
    pub count: u32,
    pub last_timestamp: Timestamp,
}

type RunKey = (Uid, u32);
type Cause = (&'static str, u64);

#[derive(Default)]
pub struct Folds {
    /// A standby counts too, and writes nothing.
    pub is_leading: bool,
    runs: HashMap<RunKey, BTreeMap<Cause, Fold>>,
    /// What has to be written, and from when. The workers take turns, so that none can crowd out another.
    lines: BTreeMap<Name, BTreeSet<(Timestamp, RunKey, Cause)>>,
    last_served: Name,
    is_writing: bool,
    next_write: Timestamp,
    next_sweep: Timestamp,
}

struct Fold {
    warning: Warning,
    occurrences: HashSet<u64>,
    /// An earlier leader's count, which we took over, holds all occurrences up to this time.
    counted_until: Timestamp,
    /// The pod last seen with this trouble, if it is of a kind that lasts.
    stuck: Option<Id>,
    is_in_line: bool,
    writes: u32,
    not_before: Timestamp,
}

impl Folds {
    pub fn note(&mut self, run: Run, sign: Sign, now: Timestamp) {
        let (key, time) = ((run.job.uid.clone(), run.attempt), whole_seconds(sign.time.unwrap_or(now).min(now)));
        if between(time, now) >= FRESH {
            return;
        }
        let (folds, mut cause) = (self.runs.entry(key.clone()).or_default(), (sign.reason, sign.variant));
        if folds.len() >= MAX_CAUSES && !folds.contains_key(&cause) {
            cause.1 = 0;
        }
        let fold = folds.entry(cause).or_insert_with(|| Fold::new(run, cause));
        if fold.add(sign, time) {
            self.line_up(key, cause, now);
        }
    }

    /// The next Event to write. It must be answered with [`Folds::reply`].
    pub fn next(&mut self, now: Timestamp) -> Option<Warning> {
        while self.is_leading && !self.is_writing && self.next_write <= now {
            let due = self.lines.iter_mut().filter(|(_, line)| line.first().is_some_and(|(due, ..)| *due <= now));
            let (worker, line) = due.min_by_key(|(worker, _)| **worker <= self.last_served)?;
            let (worker, (_, key, cause)) = (worker.clone(), line.pop_first()?);
            let Some(fold) = self.runs.get_mut(&key).and_then(|folds| folds.get_mut(&cause)) else { continue };
            fold.is_in_line = false;
            if fold.is_fresh(now) {
                fold.writes += 1;
                fold.not_before = after(now, doubled(FIRST_PAUSE, fold.writes, LONGEST_PAUSE));
                (self.last_served, self.is_writing, self.next_write) = (worker, true, after(now, GAP));
                return Some(fold.warning.clone());
            }
        }
        None
    }

    /// `stored` is what the Event shows now; `None` if the write failed.
    pub fn reply(&mut self, sent: &Warning, stored: Option<Shown>, now: Timestamp) {
        self.is_writing = false;
        let (key, cause) = ((sent.run.job.uid.clone(), sent.run.attempt), (sent.reason, sent.variant));
        let Some(stored) = stored else { return self.line_up(key, cause, now) };
        if let Some(fold) = self.runs.get_mut(&key).and_then(|folds| folds.get_mut(&cause))
            && stored.count > fold.warning.shown.count
        {
            (fold.warning.shown.count, fold.counted_until) = (stored.count, stored.last_timestamp);
        }
    }

    /// Renews trouble that lasts, and forgets what is over. `is_unchanged` says so of a pod on a worker.
    pub fn sweep(&mut self, now: Timestamp, exists: impl Fn(&Id) -> bool, is_unchanged: impl Fn(&Name, &Id) -> bool) {
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = after(now, SWEEP_EVERY);
        let mut renewed = Vec::new();
        self.runs.retain(|key, folds| {
            for (cause, fold) in folds.iter_mut().filter(|(_, fold)| !fold.is_fresh(now)) {
                if fold.stuck.as_ref().is_some_and(|pod| is_unchanged(&fold.warning.run.worker, pod)) {
                    fold.warning.shown.last_timestamp = whole_seconds(now);
                    renewed.push((key.clone(), *cause));
                }
            }
            folds.values().any(|fold| fold.is_fresh(now) && exists(&fold.warning.run.job))
        });
        // A standby never empties its lines by writing.
        self.lines.values_mut().for_each(|line| line.retain(|(_, key, _)| self.runs.contains_key(key)));
        self.lines.retain(|_, line| !line.is_empty());
        renewed.into_iter().for_each(|(key, cause)| self.line_up(key, cause, now));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        let due = self.lines.values().filter_map(|line| Some(line.first()?.0)).min();
        let write = due.filter(|_| self.is_leading && !self.is_writing).map(|due| due.max(self.next_write));
        write.into_iter().chain((!self.runs.is_empty()).then_some(self.next_sweep)).min()
    }

    fn line_up(&mut self, key: RunKey, cause: Cause, now: Timestamp) {
        let Some(fold) = self.runs.get_mut(&key).and_then(|folds| folds.get_mut(&cause)) else { return };
        if !std::mem::replace(&mut fold.is_in_line, true) {
            let line = self.lines.entry(fold.warning.run.worker.clone()).or_default();
            line.insert((fold.not_before.max(now), key, cause));
        }
    }
}

impl Fold {
    fn new(run: Run, (reason, variant): Cause) -> Self {
        let warning = Warning { run, reason, variant, shown: Shown::default() };
        let (not_before, counted_until) = (Timestamp::MIN, Timestamp::MIN);
        Self {
            warning,
            occurrences: HashSet::new(),
            counted_until,
            stuck: None,
            is_in_line: false,
            writes: 0,
            not_before,
        }
    }

    /// Returns whether the Event has to change.
    fn add(&mut self, sign: Sign, time: Timestamp) -> bool {
        if let (Source::Pod { pod, .. }, None) = (sign.source, sign.time) {
            self.stuck = Some(pod);
        }
        let Warning { run, shown, .. } = &mut self.warning;
        let is_new = !self.occurrences.contains(&sign.occurrence);
        if is_new && self.occurrences.len() < MAX_OCCURRENCES {
            self.occurrences.insert(sign.occurrence);
            let is_uncounted = sign.time.is_some() && time > self.counted_until;
            shown.count = shown.count.saturating_add(is_uncounted.into()).max(self.occurrences.len() as u32);
        }
        let message = clean(&format!("On worker {}, {}", run.worker, sign.text), MAX_MESSAGE_BYTES);
        let is_news = is_new || sign.time.is_none() && message != shown.message;
        if is_news && time >= shown.last_timestamp {
            (shown.message, shown.last_timestamp) = (message, time);
        }
        is_news
    }

    fn is_fresh(&self, now: Timestamp) -> bool {
        between(self.warning.shown.last_timestamp, now) < FRESH
    }
}

impl Warning {
    /// Names the Event among its Job's, the same for every replica.
    pub fn occasion(&self) -> String {
        format!("{}.{}.{:x}", self.run.attempt, self.reason, self.variant)
    }
}

impl Shown {
    /// What to write over a stored Event, which an earlier leader may have taken further.
    pub fn over(&self, stored: &Self) -> Option<Self> {
        let is_later = self.last_timestamp > stored.last_timestamp;
        (is_later || self.count > stored.count).then(|| Self {
            message: self.message.clone(),
            count: self.count.max(stored.count),
            last_timestamp: self.last_timestamp.max(stored.last_timestamp),
        })
    }
}
