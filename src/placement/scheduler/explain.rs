//! Says why Jobs wait, without letting that take much time or many writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Bars, Scheduler, Verdict,
    hindrance::Seeker,
    line::{Group, GroupId, HoldUp, unset},
};
use crate::{
    observe::Uid,
    placement::site::Tier,
    text::clean,
    time::{after, doubled},
};

/// How the reason starts that goes on to name each worker.
pub const NO_WORKER: &str = "No worker can take the Job.";
const MAX_REASON_BYTES: usize = 16 * 1024;
/// About twenty times what a reason takes for one node, and for one worker.
const PAUSE_PER_NODE: Duration = Duration::from_nanos(100);
const PAUSE_PER_WORKER: Duration = Duration::from_micros(40);
/// A new reason costs one write for each Job of its group. It is kept this long for each, and longer if it
/// keeps changing.
const PAUSE_PER_TOLD_JOB: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(5));
const POOLS_HINT: &str =
    " If an autoscaler can add nodes to a worker, declare them in the autoscaledPools of its WorkerCluster.";

#[derive(Debug, Default)]
pub struct Telling {
    reason: Option<String>,
    /// What the reason is about.
    pub hold_up: Option<HoldUp>,
    /// Members that have not been given the reason.
    pub untold: BTreeSet<Uid>,
    keep_until: Timestamp,
    /// How many reasons have followed each other closely.
    streak: u32,
    streak_ends: Timestamp,
}

impl Telling {
    pub fn reason_for(&self, job: &Uid) -> Option<&str> {
        self.reason.as_deref().filter(|_| !self.untold.contains(job))
    }

    /// Returns whether the reason is new; or when to try again, if the last one is too recent.
    fn update(&mut self, reason: String, members: usize, now: Timestamp) -> Result<bool, Timestamp> {
        if self.reason.as_ref() == Some(&reason) {
            return Ok(false);
        }
        if now < self.keep_until {
            return Err(self.keep_until);
        }
        self.streak = if now < self.streak_ends { self.streak + 1 } else { 1 };
        let pause = doubled(PAUSE_PER_TOLD_JOB.0, self.streak, PAUSE_PER_TOLD_JOB.1).saturating_mul(members as u32);
        (self.reason, self.keep_until, self.streak_ends) = (Some(reason), after(now, pause), after(now, pause * 2));
        Ok(true)
    }
}

impl Scheduler {
    pub(super) fn explain(&mut self, now: Timestamp, bars: Bars) {
        while let Some(&(_, id)) = self.line.postponed.first().filter(|(due, _)| *due <= now) {
            self.line.postponed.pop_first();
            self.line.stale.extend(self.line.blocked.contains(id).then_some(id));
        }
        while self.explaining.ready <= now
            && let Some(id) = self.line.unexplained.pop_first().or_else(|| self.explaining.next(&self.line.stale, now))
        {
            unset(&mut self.line.stale, id);
            self.retell(id, now, bars);
        }
        while let Some(id) = self.line.joined.pop_first() {
            let telling = &mut self.line.groups[id].telling;
            if telling.reason.is_some() {
                self.verdicts.extend(std::mem::take(&mut telling.untold).into_iter().map(Verdict::Told));
            }
        }
    }

    fn retell(&mut self, id: GroupId, now: Timestamp, bars: Bars) {
        let group = &self.line.groups[id];
        let reason = match group.hold_up {
            None => return,
            Some(HoldUp::Limit) => {
                let general = || "The Job waits for other Jobs to end, to stay within a limit.".into();
                self.about_limit(&Seeker::of(group)).unwrap_or_else(general)
            }
            Some(HoldUp::Victims) => self.about_claim(group).unwrap_or_default(),
            Some(HoldUp::Room) => {
                let reason = self.about_claim(group).unwrap_or_else(|| self.about_workers(group, bars));
                let nodes: usize = self.sites.iter().map(|site| site.room.grid(Tier::Nodes).count()).sum();
                self.explaining.spend(PAUSE_PER_NODE * nodes as u32 + PAUSE_PER_WORKER * self.sites.len() as u32, now);
                reason
            }
        };
        let group = &mut self.line.groups[id];
        group.telling.hold_up = group.hold_up;
        match group.telling.update(reason, group.members.len(), now) {
            Ok(true) => {
                group.telling.untold.clear();
                self.verdicts.extend(group.members.values().cloned().map(Verdict::Told));
            }
            Ok(false) => {}
            Err(due) => _ = self.line.postponed.insert((due, id)),
        }
    }

    fn about_claim(&self, group: &Group) -> Option<String> {
        let claim = self.claim_of(group)?;
        let worker = claim.worker.as_ref()?;
        Some(match claim.is_preempting {
            true => format!("The Job has room on worker {worker} once the Jobs in its way have stopped."),
            false => format!("The Job fits nowhere yet. Room on worker {worker} is reserved for it as it comes free."),
        })
    }

    /// A reason for each worker. Workers with the same reason are named together.
    fn about_workers(&self, group: &Group, bars: Bars) -> String {
        let (mut reasons, mut hint) = (BTreeMap::<String, Vec<&str>>::new(), "");
        for site in &self.sites {
            let seeker = Seeker::of(group);
            let hindrance = seeker.exclusion(site, bars).unwrap_or_else(|| {
                hint = if site.has_pools() { hint } else { POOLS_HINT };
                seeker.lack_of_room(site)
            });
            reasons.entry(hindrance.reason().into()).or_default().push(&site.name);
        }
        if reasons.is_empty() {
            return "No worker can take the Job: there is no WorkerCluster.".into();
        }
        let mut parts: Vec<_> =
            reasons.iter().map(|(reason, names)| format!("{}: {reason}", names.join(", "))).collect();
        parts.sort();
        clean(&format!("{NO_WORKER} {}", parts.join("; ")), MAX_REASON_BYTES) + "." + hint
    }
}
