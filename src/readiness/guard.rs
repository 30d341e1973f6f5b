//! The agent's state, and the round that turns it into orders.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    node::Node,
    plan::{Write, plan},
    rule::Rule,
    status,
    tally::{Counts, Tally, include},
};
use crate::{
    agenda::{Agenda, Failure, Route, Tenanted, Urgency},
    api::readiness_status::{NodeFailure, RuleStatus},
    observe::{Cache, Change, Id, Key, Name},
    time::{after, whole_seconds},
};

/// Taints come first. A status or an Event waits until no node has been written for this long.
const LULL: Duration = Duration::from_millis(250);
/// How long a status waits for a lull at most.
const LONGEST_STATUS_WAIT: Duration = Duration::from_secs(5);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A list, or the cache of a new leader, may lack the latest taints. A cap waits for the watch to bring them.
const CATCH_UP: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Node(Name),
    Rule(Name),
}

#[derive(Clone, Debug)]
pub struct Order {
    pub task: Task,
    pub step: Step,
}

/// Each must fail unless its object still has the same UID and version.
#[derive(Clone, Debug)]
pub enum Step {
    WriteNode(Write),
    WriteStatus(Id, Box<RuleStatus>),
    SetFinalizers(Id, Vec<String>),
}

#[derive(Debug)]
pub enum Reply {
    Node(Node),
    Rule(Box<Rule>),
}

impl Tenanted for Task {}

impl Step {
    fn route(&self) -> Route {
        // Rules have slots of their own, or nodes that hang would hide their failures for ever.
        let (target, kind) = match self {
            Self::WriteNode(_) => (None, "write_node"),
            Self::SetFinalizers(..) => (Some("rules".into()), "set_finalizers"),
            Self::WriteStatus(..) => (Some("rules".into()), "write_status"),
        };
        Route { target, kind, urgency: Urgency::Normal }
    }
}

#[derive(Debug, Default)]
pub struct Guard {
    nodes: Cache<Node>,
    rules: Cache<Rule>,
    /// One for each rule, and so in the same order.
    tallies: BTreeMap<Name, Tally>,
    agenda: Agenda<Task>,
    last_node_write: Timestamp,
    /// When we last listed the nodes or began to lead. The API server may have been down before.
    awake_since: Timestamp,
    is_leading: bool,
}

impl Guard {
    pub fn is_synced(&self) -> bool {
        self.nodes.is_synced() && self.rules.is_synced()
    }

    pub fn set_leading(&mut self, is_leading: bool, now: Timestamp) {
        (self.is_leading, self.awake_since) = (is_leading, now);
        self.tallies.values_mut().for_each(|tally| revoke_grants(tally, &self.agenda));
        self.touch_all();
    }

    pub fn observe_nodes(&mut self, change: Change<Node>, now: Timestamp) {
        if matches!(change, Change::Listed(..)) {
            self.awake_since = now;
        }
        for (key, _) in self.nodes.apply(change) {
            self.assess(&key.name, now);
            self.agenda.touch(Task::Node(key.name));
        }
    }

    pub fn observe_rules(&mut self, change: Change<Rule>, now: Timestamp) {
        // A list can also prove that a rule which we never saw is gone.
        let mut concerns_nodes = matches!(change, Change::Listed(..));
        if concerns_nodes {
            // Replacing the CRD ends the watch, and the new one may keep what the old one dropped.
            self.tallies.values_mut().for_each(|tally| tally.sent = None);
        }
        for (key, old) in self.rules.apply(change) {
            let new = self.rules.get(&key);
            if old.as_ref().map(|old| &old.id.uid) != new.map(|new| &new.id.uid) {
                self.tallies.remove(&key.name);
                self.tallies.extend(new.map(|_| (key.name.clone(), Tally::default())));
            }
            let essence = |rule: &Rule| (rule.id.uid.clone(), rule.generation, rule.is_deleting);
            if old.as_ref().map(essence) != new.map(essence) {
                self.tallies.get_mut(&key.name).into_iter().for_each(|tally| revoke_grants(tally, &self.agenda));
                if new.is_some_and(|rule| !rule.spec.node_selector.is_well_formed()) {
                    tracing::warn!(rule = %key.name, "the rule's nodeSelector is malformed, so it matches no node");
                }
                concerns_nodes = true;
            }
            self.agenda.touch(Task::Rule(key.name));
        }
        if concerns_nodes {
            let nodes: Vec<_> = self.nodes.values().map(|node| node.id.key.name.clone()).collect();
            nodes.iter().for_each(|node| self.assess(node, now));
            self.touch_all();
        }
    }

    /// Decides all that has changed. Each order must be answered with [`Guard::reply`].
    pub fn orders(&mut self, now: Timestamp) -> Vec<Order> {
        let (mut orders, mut rules) = (Vec::new(), BTreeSet::new());
        while self.is_synced()
            && let Some(task) = self.agenda.next(now).or_else(|| self.grant(now))
        {
            match task {
                Task::Node(name) => orders.extend(self.visit_node(name, now)),
                // A rule is judged only when all its nodes have been.
                Task::Rule(name) => _ = rules.insert(name),
            }
        }
        orders.extend(rules.into_iter().filter_map(|name| self.visit_rule(name, now)));
        orders
    }

    /// Returns whether the order took effect.
    pub fn reply(
        &mut self,
        Order { task, step }: &Order,
        answer: Result<Reply, Failure>,
        now: Timestamp,
    ) -> Result<(), Failure> {
        // If a webhook undoes our write, the same one is decided again, and must not be sent at once.
        let is_undone =
            matches!((step, &answer), (Step::WriteNode(write), Ok(Reply::Node(node))) if node.id == write.node);
        let answer =
            if is_undone { Err(Failure::Refused("the write was accepted and changed nothing".into())) } else { answer };
        self.agenda.land(task, step.route(), answer.as_ref().err(), now);
        if let (Step::WriteNode(write), Err(Failure::Refused(why) | Failure::Unknown(why))) = (step, &answer) {
            self.note_failure(write, why, now);
        }
        match answer? {
            Reply::Node(node) => {
                self.last_node_write = now;
                self.observe_nodes(Change::Replied(node), now);
            }
            Reply::Rule(rule) => {
                if let (Step::WriteStatus(_, status), Some(tally)) = (step, self.tallies.get_mut(rule.name())) {
                    (tally.sent, tally.written, tally.changed) =
                        (Some((*status.clone(), rule.id.clone())), Some(now), None);
                }
                self.observe_rules(Change::Replied(*rule), now);
            }
        }
        Ok(())
    }

    pub fn next_wake(&self, now: Timestamp) -> Option<Timestamp> {
        let caught_up = Some(after(self.awake_since, CATCH_UP)).filter(|time| *time > now);
        self.agenda.next_wake().into_iter().chain(caught_up).min()
    }

    /// From when on less urgent writes are welcome, unless a node is written before.
    pub fn next_lull(&self) -> Timestamp {
        after(self.last_node_write, LULL)
    }

    pub fn census(&self) -> impl Iterator<Item = (&Rule, Counts)> {
        self.rules.values().filter_map(|rule| Some((rule, self.tallies.get(rule.name())?.counts)))
    }

    fn touch_all(&mut self) {
        self.nodes.values().for_each(|node| self.agenda.touch(Task::Node(node.id.key.name.clone())));
        self.tallies.keys().for_each(|rule| self.agenda.touch(Task::Rule(rule.clone())));
    }

    /// Keeps the tallies current. It is not put off, since a cap must know all nodes before it grants one.
    fn assess(&mut self, name: &Name, now: Timestamp) {
        let node = self.nodes.get(&Key::global(name));
        for (rule, tally) in self.rules.values().zip(self.tallies.values_mut()) {
            if tally.set(name, node.and_then(|node| rule.assess(node, now))) {
                self.agenda.touch(Task::Rule(rule.name().clone()));
            }
        }
    }

    fn grant(&mut self, now: Timestamp) -> Option<Task> {
        let may_grant = self.is_leading && now >= after(self.awake_since, CATCH_UP);
        let mut tallies = self.rules.values().zip(self.tallies.values_mut()).filter(|_| may_grant);
        tallies.find_map(|(rule, tally)| tally.grant(rule.spec.max_tainted_nodes?)).map(Task::Node)
    }

    fn visit_node(&mut self, name: Name, now: Timestamp) -> Option<Order> {
        // A heartbeat may have grown too old since the node last changed.
        self.assess(&name, now);
        let node = self.nodes.get(&Key::global(&name));
        // Heartbeats that an outage of the API server held up say nothing about their nodes.
        let grace =
            |rule: &Rule| rule.heartbeat_grace().map(|grace| after(self.awake_since, grace)).filter(|end| *end > now);
        let is_excused =
            |rule: &Rule| grace(rule).is_some() && node.is_some_and(|node| rule.lacks_only_heartbeats(node));
        let is_granted = |rule: &Rule| self.tallies.get(rule.name()).is_some_and(|tally| tally.is_granted(&name));
        let may_add = |rule: &Rule| !is_excused(rule) && (rule.spec.max_tainted_nodes.is_none() || is_granted(rule));
        let write = node.and_then(|node| plan(node, &self.rules, may_add, now));
        let wakes =
            |node| self.rules.values().flat_map(move |rule| [rule.next_expiry(node, now), grace(rule)]).flatten();
        let wake = node.into_iter().flat_map(wakes).min();
        self.note_pending(&name, write.as_ref());
        let order = self.order(Task::Node(name), write.map(Step::WriteNode), wake, now)?;
        self.last_node_write = now;
        Some(order)
    }

    fn note_pending(&mut self, node: &Name, write: Option<&Write>) {
        for (rule, tally) in &mut self.tallies {
            let is_pending = write.is_some_and(|write| write.deeds.iter().any(|deed| deed.rule == *rule));
            if include(&mut tally.pending, node, is_pending) && !is_pending {
                tally.failures.remove(node);
                self.agenda.touch(Task::Rule(rule.clone()));
            }
        }
    }

    fn note_failure(&mut self, write: &Write, why: &str, now: Timestamp) {
        let node = &write.node.key.name;
        for deed in &write.deeds {
            let Some(tally) = self.tallies.get_mut(&deed.rule).filter(|tally| tally.pending.contains(node)) else {
                continue;
            };
            let known = tally.failures.get(node).filter(|known| known.message.as_deref() == Some(why));
            let failure = NodeFailure {
                node_name: node.to_string(),
                reason: Some(write.failure_reason(&deed.rule).into()),
                message: Some(why.into()),
                last_evaluation_time: known.map_or(whole_seconds(now), |known| known.last_evaluation_time),
            };
            tally.failures.insert(node.clone(), failure);
            self.agenda.touch(Task::Rule(deed.rule.clone()));
        }
    }

    fn visit_rule(&mut self, name: Name, now: Timestamp) -> Option<Order> {
        let lull = self.next_lull();
        let (mut step, mut wake) = (None, None);
        if let Some((rule, tally)) = self.rules.get(&Key::global(&name)).zip(self.tallies.get_mut(&name)) {
            if let Some(finalizers) = status::finalizers(rule, tally) {
                step = Some(Step::SetFinalizers(rule.id.clone(), finalizers));
            } else {
                let latest = after(*tally.changed.get_or_insert(now), LONGEST_STATUS_WAIT);
                let due = lull.min(latest).max(tally.written.map_or(now, |written| after(written, STATUS_INTERVAL)));
                if now < due {
                    wake = Some(due);
                } else if let Some(status) = status::status(rule, tally, &self.nodes, now) {
                    step = Some(Step::WriteStatus(rule.id.clone(), status.into()));
                } else {
                    tally.changed = None;
                }
            }
        }
        self.order(Task::Rule(name), step, wake, now)
    }

    fn order(&mut self, task: Task, step: Option<Step>, wake: Option<Timestamp>, now: Timestamp) -> Option<Order> {
        if self.agenda.is_in_flight(&task) {
            return None;
        }
        let Some(step) = step.filter(|_| self.is_leading) else {
            self.agenda.rest(&task, wake);
            return None;
        };
        self.agenda.admit(&task, step.route(), wake, now).then_some(Order { task, step })
    }
}

/// A write that is under way may still land, so it keeps its room.
fn revoke_grants(tally: &mut Tally, agenda: &Agenda<Task>) {
    tally.revoke_grants(|node| !agenda.is_in_flight(&Task::Node(node.clone())));
}
