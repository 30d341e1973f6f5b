//! Decides which waiting Job goes next, where, at what size, and at whose cost.
//!
//! Work per event does not grow with the number of waiting Jobs. They wait in groups of equal need,
//! and each group remembers how many of its pods each worker can take at most. Freed room raises
//! those bounds, and wakes only the groups that it can serve.

mod account;
mod claims;
mod explain;
mod hindrance;
mod holdings;
mod line;
mod offers;
mod pass;
mod preempt;
mod review;
mod rights;
mod sets;
mod victims;
mod wake;

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::Timestamp;

use self::{
    account::Accounts,
    claims::Claim,
    holdings::Held,
    line::{GroupId, Line},
    review::Pace,
};
pub use self::{
    explain::NO_WORKER,
    hindrance::{Diagnosis, Hindrance},
    holdings::{Holding, Tenure},
};
use super::{Need, Payer, Policy, PolicyKind, Site, Size, Ticket, Totals};
use crate::{
    api::Pool,
    observe::{Change, Labels, Name, Uid},
};

/// Why a worker of this name takes no Job with this need, whatever room it has.
pub type Bars<'a> = &'a dyn Fn(&Name, &Need) -> Option<String>;

#[derive(Debug, Default)]
pub struct Scheduler {
    /// Sorted by name. Groups know them by their positions.
    sites: Vec<Site>,
    unsettled: BTreeSet<usize>,
    line: Line,
    accounts: Accounts,
    holdings: HashMap<Uid, Box<Held>>,
    claims: HashMap<Uid, Claim>,
    claims_made: u64,
    /// How often each Job has displaced others by its Queue's guarantee.
    reclaims: HashMap<Uid, u32>,
    /// When Jobs that wait for their victims look for other room.
    rechecks: BTreeSet<(Timestamp, Uid)>,
    explaining: Pace,
    searching: Pace,
    /// The doubted group that is looking for victims, and the next worker for that.
    sweep: Option<(GroupId, usize)>,
    verdicts: Vec<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The Job holds this room from now on.
    Placed(Uid, Grant),
    /// A placed Job may run this many pods at once.
    Resized(Uid, u32),
    Preempted {
        victim: Uid,
        by: Uid,
    },
    /// The Job waits, for a reason that it has not been given yet.
    Told(Uid),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub worker: Name,
    pub size: Size,
    /// How many pods it may run at once.
    pub width: u32,
}

impl Scheduler {
    /// Adds or changes a worker.
    pub fn set_site(&mut self, name: &Name, labels: &Labels, preference: i32, pools: &[Pool]) {
        let index = self.position(name).unwrap_or_else(|index| {
            self.sites.insert(index, Site::new(name));
            self.renumber();
            self.renew_promises(index);
            index
        });
        let site = &mut self.sites[index];
        site.preference = preference;
        if site.set_pools(pools) || site.labels != *labels {
            site.labels.clone_from(labels);
            self.reconsider(name);
        }
    }

    pub fn remove_site(&mut self, name: &str) {
        let Ok(index) = self.position(name) else { return };
        let is_there = |claim: &Claim| claim.worker.as_deref() == Some(name);
        let mut claimants: Vec<_> = self.claims.iter().filter(|each| is_there(each.1)).map(|e| e.0.clone()).collect();
        claimants.sort();
        claimants.iter().for_each(|job| self.drop_claim(job));
        self.sites.remove(index);
        self.renumber();
    }

    pub fn site(&self, name: &str) -> Option<&Site> {
        self.sites.get(self.position(name).ok()?)
    }

    pub fn site_mut(&mut self, name: &str) -> Option<&mut Site> {
        self.position(name).ok().map(|index| self.unsettle(index))
    }

    pub fn apply_policies(&mut self, worker: &Name, kind: PolicyKind, change: Change<Policy>) {
        if let Ok(index) = self.position(worker)
            && self.sites[index].policies.apply(kind, change)
        {
            self.renew_promises(index);
            self.sites[index].narrowed.clone().keys().for_each(|job| self.refit_later(job));
            self.reconsider(worker);
        }
    }

    /// The Job wants a worker. Room that it held is free.
    pub fn wait(&mut self, job: &Uid, ticket: Ticket, need: Need) {
        if self.line.has(job, &need) {
            return;
        }
        self.stop_waiting(job);
        self.release(job);
        // It has fewer rights than others with its need.
        let owner = (!self.may_reclaim(job)).then(|| job.clone());
        let group = self.line.join(job, ticket, (need.into(), owner), &mut self.accounts, self.sites.len());
        if self.line.groups[group].hold_up.is_none() {
            self.sites.iter_mut().for_each(|site| line::unset(&mut site.hopeless, group));
        }
    }

    pub fn stop_waiting(&mut self, job: &Uid) {
        self.drop_claim(job);
        self.line.leave(job, &mut self.accounts);
    }

    /// The Job has ended.
    pub fn forget(&mut self, job: &Uid) {
        self.stop_waiting(job);
        self.release(job);
        self.reclaims.remove(job);
    }

    pub fn is_waiting(&self, job: &Uid) -> bool {
        self.line.group_of(job).is_some()
    }

    pub fn waiting(&self) -> usize {
        self.line.count()
    }

    /// Why the Job waits; `None` until it has been tried.
    pub fn reason(&self, job: &Uid) -> Option<&str> {
        self.line.groups[self.line.group_of(job)?].telling.reason_for(job)
    }

    /// What the payer's placed Jobs ask for.
    pub fn usage(&self, payer: &Payer) -> Option<&Totals> {
        self.accounts.find(payer).map(|account| &account.used)
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.sites.binary_search_by(|site| (*site.name).cmp(name))
    }

    fn unsettle(&mut self, index: usize) -> &mut Site {
        self.unsettled.insert(index);
        &mut self.sites[index]
    }

    /// A worker came or went, so positions have changed.
    fn renumber(&mut self) {
        self.unsettled = (0..self.sites.len()).collect();
        self.line.forget_sites(self.sites.len(), &mut self.accounts);
        self.measure_fleet();
    }
}
