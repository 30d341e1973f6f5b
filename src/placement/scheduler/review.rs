//! Work that can wait, done between events and paced to a small part of the time.

use std::{ops::Range, time::Duration};

use fixedbitset::FixedBitSet;
use jiff::Timestamp;

use super::{
    Bars, Scheduler, Verdict,
    line::{GroupId, HoldUp, Line, Outlook},
};
use crate::{observe::Uid, time::after};

/// How often a Job that waits for its victims looks for other room.
const RECHECK: Duration = Duration::from_secs(45);
/// After this long it no longer counts on them. A pod can be stuck for good, as on a volume that does not unmount.
const PATIENCE: Duration = Duration::from_mins(10);
/// A doubted group looks for victims on so many workers at a time.
const SWEPT_WORKERS: usize = 4;
const PAUSE_PER_SWEEP: Duration = Duration::from_micros(200);
/// Time that was not used can be made up for, up to this much.
const BURST: Duration = Duration::from_millis(5);

/// Spreads work that can wait over time, group by group.
#[derive(Debug, Default)]
pub struct Pace {
    pub ready: Timestamp,
    cursor: GroupId,
}

impl Pace {
    pub fn spend(&mut self, time: Duration, now: Timestamp) {
        self.ready = after(self.ready.max(now.checked_sub(BURST).unwrap_or(now)), time);
    }

    /// The next of these groups, in rotation, if there is time for one.
    pub fn next(&mut self, groups: &FixedBitSet, now: Timestamp) -> Option<GroupId> {
        (self.ready <= now).then_some(())?;
        self.cursor = groups.ones().find(|id| *id > self.cursor).or(groups.minimum())?;
        Some(self.cursor)
    }
}

impl Scheduler {
    /// When [`Scheduler::review`] has something to do.
    pub fn next_review(&self) -> Option<Timestamp> {
        let line = &self.line;
        let explain = (!line.unexplained.is_empty() || !line.stale.is_clear()).then_some(self.explaining.ready);
        let search = (self.sweep.is_some() || !line.doubted.is_clear()).then_some(self.searching.ready);
        let at_once = (!line.joined.is_empty() || self.accounts.is_any_awake()).then_some(Timestamp::MIN);
        let recheck = self.rechecks.first().map(|(due, _)| *due);
        [explain, search, at_once, recheck, line.postponed.first().map(|(due, _)| *due)].into_iter().flatten().min()
    }

    /// Does a little of the work that can wait: giving reasons, and looking again for victims.
    pub fn review(&mut self, now: Timestamp, bars: Bars) -> Vec<Verdict> {
        while let Some((_, job)) = self.rechecks.first().filter(|(due, _)| *due <= now).cloned() {
            self.rechecks.pop_first();
            self.look_around(&job, now);
        }
        let mut verdicts = self.run(now, false, bars);
        while self.dispel_doubt(now) {
            verdicts.extend(self.run(now, false, bars));
        }
        self.explain(now, bars);
        verdicts.append(&mut self.verdicts);
        verdicts
    }

    /// A Job whose victims are slow to stop takes room elsewhere, if there is some.
    fn look_around(&mut self, job: &Uid, now: Timestamp) {
        let Some(id) = self.line.group_of(job).filter(|id| self.line.groups[*id].hold_up == Some(HoldUp::Victims))
        else {
            return;
        };
        let overdue = self.claims.get(job).filter(|claim| after(claim.since, PATIENCE) <= now);
        if let Some(site) = overdue.and_then(|claim| claim.worker.clone()).and_then(|worker| self.site_mut(&worker)) {
            site.room.give_up_on_departures(job);
        }
        self.line.groups[id].outlooks.fill(Outlook::UNKNOWN);
        self.line.retry(id, &mut self.accounts);
        self.look_around_later(job, now);
    }

    /// Has a doubted group look for victims anew on a few workers, if there is time for that.
    fn dispel_doubt(&mut self, now: Timestamp) -> bool {
        let next = |line: &mut Line, pace: &mut Pace| {
            Some((pace.next(&line.doubted, now).inspect(|id| line.doubted.remove(*id))?, 0))
        };
        let ongoing =
            self.sweep.take_if(|_| self.searching.ready <= now).filter(|(id, _)| self.line.groups.contains(*id));
        let Some((id, first)) = ongoing.or_else(|| next(&mut self.line, &mut self.searching)) else { return false };
        let end = first + SWEPT_WORKERS;
        self.sweep = (end < self.sites.len()).then_some((id, end));
        self.forget_victims(id, first..end);
        self.line.retry(id, &mut self.accounts);
        self.searching.spend(PAUSE_PER_SWEEP, now);
        true
    }

    pub(super) fn forget_victims(&mut self, id: GroupId, sites: Range<usize>) {
        let outlooks = self.line.groups[id].outlooks.iter_mut().take(sites.end).skip(sites.start);
        outlooks.filter(|outlook| outlook.is_open != Some(false)).for_each(|outlook| outlook.by_preempting = u32::MAX);
    }

    pub(super) fn look_around_later(&mut self, job: &Uid, now: Timestamp) {
        self.rechecks.insert((after(now, RECHECK), job.clone()));
    }
}
