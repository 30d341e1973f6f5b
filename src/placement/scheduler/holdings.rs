//! Jobs that are on a worker: what they are charged, and how many pods they may run.

use std::cmp::Reverse;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    Grant, Scheduler, Verdict,
    account::{AccountId, Entry, Narrowed, Rank, Turn},
    rights::amount,
};
use crate::{
    observe::Uid,
    placement::{
        ResourceName, Resources, Site, Template, Terms, Ticket,
        site::{Promise, PromisedSet, Role, Sketch, Tier, include},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub terms: Terms,
    pub ticket: Ticket,
    pub grant: Grant,
    /// The pods of its template that it would keep running, if its width allowed. With none, it wants no
    /// companions either.
    pub wanted: u32,
    /// The pods that it has. With companions, it only matters whether there are any.
    pub active: u32,
    /// What the pods that it has ask for together, if its operator may make more than its terms say.
    pub actual: Resources,
    pub since: Timestamp,
    pub tenure: Tenure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    Movable,
    /// It cannot move, or not yet.
    Fixed,
    Leaving,
}

#[derive(Clone, Debug)]
pub struct Held {
    pub holding: Holding,
    /// Its [`Terms::unit`] at the granted size.
    pub template: ArcIntern<Template>,
    pub account: AccountId,
}

impl Holding {
    fn running(&self) -> u32 {
        self.wanted.min(self.grant.width)
    }

    /// How many of its [`Terms::unit`] count against its Queue.
    pub(super) fn charged(&self) -> u32 {
        if self.terms.has_companions() { self.wanted.max(self.active).min(1) } else { self.running().max(self.active) }
    }

    fn unit(&self) -> ArcIntern<Template> {
        // One that is stopping wants no pods, and is charged as it was placed.
        self.terms.unit(&self.grant.size, if self.wanted > 0 { self.wanted } else { self.grant.width })
    }

    fn has_width(&self) -> bool {
        self.tenure != Tenure::Leaving && !self.terms.has_companions()
    }

    fn is_narrowed(&self) -> bool {
        self.grant.width < self.wanted && self.has_width()
    }

    pub fn turn(&self) -> Turn {
        (Reverse(self.terms.priority), self.ticket)
    }
}

impl Held {
    /// What its pods ask for beyond its charge.
    fn surplus(&self) -> impl Iterator<Item = (&ResourceName, i128)> {
        let beyond = |(name, actual)| (name, i128::from(actual) - amount(&self.template, self.holding.charged(), name));
        self.holding.actual.iter().map(beyond).filter(|(_, surplus)| *surplus > 0)
    }

    fn narrowed(&self, job: &Uid, needs_cover: bool) -> Narrowed {
        Narrowed { job: job.clone(), template: self.template.clone(), needs_cover }
    }

    fn promise(&self, site: &Site) -> Promise {
        let (holding, Terms { template, wishes, .. }) = (&self.holding, &self.holding.terms);
        let role = match holding.tenure {
            Tenure::Movable => Role::Movable,
            Tenure::Fixed => Role::Fixed,
            Tenure::Leaving => Role::Leaving,
        };
        let set = |(template, pods)| PromisedSet {
            shape: site.expected_shape(template),
            pods: if role == Role::Leaving || holding.wanted == 0 { 0 } else { pods },
            claim: <_>::default(),
        };
        let (sets, least) = if holding.terms.has_companions() {
            (holding.terms.sets(holding.wanted).map(set).collect(), (self.template.clone(), 1))
        } else {
            let least = (Template::resized(template, &wishes.least), if wishes.is_gang { holding.wanted } else { 1 });
            ([set((&self.template, holding.running()))].into(), least)
        };
        Promise {
            sets,
            role,
            priority: holding.terms.priority,
            ticket: holding.ticket,
            since: holding.since,
            account: self.account,
            charge: (self.template.clone(), holding.charged()),
            least,
        }
    }
}

impl Scheduler {
    /// The Job is on a worker, and waits no longer.
    pub fn hold(&mut self, job: &Uid, holding: Holding) {
        if self.holdings.get(job).is_some_and(|held| held.holding == holding) {
            return;
        }
        let new = Held { account: self.accounts.open(&holding.terms.payer), template: holding.unit(), holding };
        // A claim on this worker turns into the promise in one step, which keeps its room guarded.
        self.end_claim(job, Some(&new.holding.grant.worker));
        self.line.leave(job, &mut self.accounts);
        let old = self.holdings.insert(job.clone(), new.clone().into());
        self.exchange(job, old, Some(&new));
    }

    /// How much of a resource a placed Job adds to its Queue's use.
    pub fn charge(&self, job: &Uid, resource: &ResourceName) -> i128 {
        let Some(Held { template, holding, .. }) = self.holdings.get(job).map(Box::as_ref) else { return 0 };
        amount(template, holding.charged(), resource).max(holding.actual.get(resource).into())
    }

    /// The Job is on no worker.
    pub fn release(&mut self, job: &Uid) {
        let old = self.holdings.remove(job);
        self.exchange(job, old, None);
    }

    fn exchange(&mut self, job: &Uid, old: Option<Box<Held>>, new: Option<&Held>) {
        old.iter().for_each(|old| self.book(job, old, -1));
        new.iter().for_each(|new| self.book(job, new, 1));
        let [from, to] = [old.as_deref(), new].map(|held| held.map(|held| &held.holding.grant.worker));
        if let Some(site) = from.filter(|_| from != to).and_then(|worker| self.site_mut(worker)) {
            site.room.promise(job, None);
        }
        if let Some((new, index)) = new.zip(to.and_then(|worker| self.position(worker).ok())) {
            self.renew_promise(index, job, new);
        }
        let standing = |held: &Held| (held.account, held.holding.tenure, held.holding.terms.priority);
        let charge = |held: &Held| (held.template.clone(), held.holding.charged());
        let is_same = |old: &Held| {
            new.is_some_and(|new| {
                (standing(old), charge(old)) == (standing(new), charge(new)) && old.surplus().eq(new.surplus())
            })
        };
        if new.is_some_and(|new| self.may_expose(new)) && !old.as_deref().is_some_and(is_same) {
            self.line.doubted.union_with(&self.line.blocked);
        }
        if let Some(old) = old {
            self.accounts.relieved.extend((!is_same(&old)).then_some(old.account));
            self.accounts.close(old.account);
        }
    }

    /// Whether with this Job, the guarantee may protect fewer of its Queue's other Jobs or reservations.
    fn may_expose(&self, held: &Held) -> bool {
        let account = &self.accounts[held.account];
        let is_over = |name: &_| {
            account
                .guarantee()
                .and_then(|all| all.get(name))
                .is_some_and(|owned| account.used.get(name) + account.claimed.get(name) > owned.into())
        };
        held.template.request().iter().any(|(name, _)| is_over(name))
    }

    /// Adds a Job to its account, or takes it off.
    fn book(&mut self, job: &Uid, held: &Held, sign: i64) {
        let (holding, account) = (&held.holding, &mut self.accounts[held.account]);
        let pods = sign * i64::from(holding.charged());
        account.used.add(held.template.request(), pods);
        held.surplus().for_each(|(name, surplus)| account.used.add_one(name, i128::from(sign) * surplus));
        if holding.tenure == Tenure::Leaving {
            account.leaving.add(held.template.request(), pods);
        }
        if account.is_limited_in(held.template.request()) && holding.tenure == Tenure::Movable {
            include(&mut account.movable, (Reverse(holding.turn()), job.clone()), sign > 0);
        }
        self.accounts.recount(held.account);
        if sign < 0 {
            self.accounts.lull(held.account, &holding.turn());
            self.accounts[held.account].narrowed.remove(&holding.turn());
            self.site_mut(&holding.grant.worker).map(|site| site.narrowed.remove(job));
        } else if holding.is_narrowed() {
            self.accounts[held.account].narrowed.insert(holding.turn(), held.narrowed(job, false));
            self.refit_later(job);
        }
    }

    fn renew_promise(&mut self, index: usize, job: &Uid, held: &Held) {
        let site = self.unsettle(index);
        site.room.promise(job, Some(held.promise(site)));
        site.narrowed
            .extend(held.holding.is_narrowed().then(|| (job.clone(), Sketch::of([&held.template].into_iter()))));
    }

    /// The worker is new, or its policies give pods other shapes.
    pub(super) fn renew_promises(&mut self, index: usize) {
        let there = self.holdings.iter().filter(|(_, held)| held.holding.grant.worker == self.sites[index].name);
        let mut there: Vec<_> = there.map(|(job, held)| (job.clone(), held.clone())).collect();
        there.sort_by_key(|(_, held)| held.holding.ticket);
        there.iter().for_each(|(job, held)| self.renew_promise(index, job, held));
    }

    pub(super) fn refit_later(&mut self, job: &Uid) {
        if let Some(held) = self.holdings.get(job) {
            self.accounts.wake(held.account, held.holding.turn(), Entry::Placed(job.clone()));
        }
    }

    /// Its place in line for one more pod.
    pub(super) fn rank_of_placed(&self, held: &Held) -> Rank {
        self.accounts[held.account].rank(held.holding.turn(), self.entitled(held.account, &held.template, None) > 0)
    }

    /// Lets a placed Job run more pods if there is room and allowance, or fewer if it has no room for them.
    pub(super) fn refit(&mut self, job: &Uid) {
        let Some(held) = self.holdings.get(job).filter(|held| held.holding.has_width()) else { return };
        let Ok(site) = self.position(&held.holding.grant.worker) else { return };
        let (holding, account) = (&held.holding, held.account);
        let allowed = self.allowed_width(held, &self.sites[site]);
        let width = due_width(job, holding, &self.sites[site], allowed);
        let awaits_allowance = allowed < holding.wanted && (width >= allowed || holding.terms.wishes.is_gang);
        let needs_cover = !holding.terms.wishes.is_gang && self.has_displaced(account, &self.sites[site]);
        let narrowed = &mut self.accounts[account].narrowed;
        _ = match awaits_allowance {
            true => narrowed.insert(holding.turn(), held.narrowed(job, needs_cover)),
            false => narrowed.remove(&holding.turn()),
        };
        if width == holding.running() {
            return;
        }
        let (is_growing, mut holding) = (width > holding.running(), holding.clone());
        if is_growing && self.yield_to_earlier(self.rank_of_placed(held), account, site) {
            return self.refit_later(job);
        }
        holding.grant.width = width;
        self.hold(job, holding);
        self.verdicts.push(Verdict::Resized(job.clone(), width));
    }

    /// Whether Jobs that are leaving a worker may be doing so for an account's guarantee.
    fn has_displaced(&self, account: AccountId, site: &Site) -> bool {
        self.accounts[account].guarantee().is_some() && site.room.leaving > 0
    }

    /// How many pods its Queue lets it run.
    fn allowed_width(&self, Held { holding, template, account }: &Held, site: &Site) -> u32 {
        let (mut more, entitled) = (self.allowance(*account, template, None), self.entitled(*account, template, None));
        // What the guarantee covers comes first. The rest has to wait its turn, behind the Jobs that it displaced.
        if !holding.terms.wishes.is_gang && (entitled > 0 || self.has_displaced(*account, site)) {
            more = more.min(entitled);
        }
        holding.charged().saturating_add(more).min(holding.wanted)
    }
}

fn due_width(job: &Uid, holding: &Holding, site: &Site, allowed: u32) -> u32 {
    let is_seated = site.room.tenant(job).is_some_and(|tenant| !tenant.lacks_seat());
    if allowed <= holding.running() && is_seated {
        return holding.running();
    }
    let width = if is_strict(&holding.terms, site) { allowed.min(housable(job, holding, site)) } else { allowed };
    match holding.terms.wishes.is_gang {
        true if width < holding.wanted => holding.running(),
        _ if site.is_guarded() => width,
        _ => width.max(holding.running()),
    }
}

/// Whether the Job gets only as many pods as have room. Pods that wait on the worker would take any room that
/// comes free there, out of turn, and would count against a Queue. Those that a quota refuses would hold room for nothing.
pub fn is_strict(terms: &Terms, site: &Site) -> bool {
    terms.payer.queue().is_some() || site.is_guarded() || site.has_quota(terms.template.namespace())
}

/// How many pods of a placed Job have room or can get it. Room that it has used stays its own.
fn housable(job: &Uid, holding: &Holding, site: &Site) -> u32 {
    let Some((tenant, promise)) = site.room.tenant(job).and_then(|t| Some((t, t.promise.as_ref()?))) else {
        return holding.running();
    };
    let missing = holding.wanted.saturating_sub(tenant.housed());
    let free = [Tier::Nodes, Tier::Pools].map(|tier| site.probe(tier, promise.shape().clone(), None).count(missing));
    let quota = site.quota(promise.shape(), None, promise.priority).map_or(u32::MAX, |(pods, _)| pods);
    let with_room = tenant.housed().saturating_add(free[0].saturating_add(free[1]));
    with_room.min(holding.running().saturating_add(quota)).max(tenant.peak.min(holding.running())).max(1)
}
