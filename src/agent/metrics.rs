//! The agent's metrics, under the names and labels of the Node Readiness Controller's.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use prometheus::{
    DEFAULT_BUCKETS, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Result,
    core::{MetricVec, MetricVecBuilder},
};

use crate::{
    agenda::Failure,
    observe::Name,
    readiness::{Act, Counts, Deed, Rule, Write},
    server::{Telemetry, forget_series},
    time::between,
};

const BOOTSTRAP_BUCKETS: &[f64] = &[1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0];
const LATENCY_BUCKETS: &[f64] = &[0.01, 0.05, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

pub struct Metrics {
    /// The rules that have series, with the generation and counts that those show.
    shown: BTreeMap<Name, (i64, Counts)>,
    rules: IntGauge,
    rule_nodes: IntGaugeVec,
    nodes_by_state: IntGaugeVec,
    last_change: IntGaugeVec,
    operations: IntCounterVec,
    failures: IntCounterVec,
    condition_failures: IntCounterVec,
    bootstraps: IntCounterVec,
    bootstrap_duration: HistogramVec,
    write_duration: HistogramVec,
    latency: HistogramVec,
}

impl Metrics {
    pub fn new(telemetry: &Telemetry) -> Result<Self> {
        let full = |name: &str| format!("node_readiness_{name}");
        let gauges = |name, help, labels| telemetry.gauges(&full(name), help, labels);
        let counters = |name, help, labels| telemetry.counters(&full(name), help, labels);
        let histograms = |name, help, labels, buckets| telemetry.histograms(&full(name), help, labels, buckets);
        telemetry.build_info(&full("build_info"))?;
        Ok(Self {
            shown: BTreeMap::new(),
            rules: telemetry.gauge(&full("rules_total"), "NodeReadinessRules.")?,
            rule_nodes: gauges("rule_nodes", "Nodes that a rule holds, and the rest.", &["rule", "state"])?,
            nodes_by_state: gauges("nodes_by_state", "A rule's nodes, by readiness.", &["rule", "state"])?,
            last_change: gauges(
                "rule_last_reconciliation_timestamp_seconds",
                "When a rule or its counts last changed.",
                &["rule"],
            )?,
            operations: counters("taint_operations_total", "Taints added and removed.", &["rule", "operation"])?,
            failures: counters("failures_total", "Node writes that failed.", &["rule", "reason"])?,
            condition_failures: counters(
                "condition_failures_total",
                "Times that a condition made a rule hold a node.",
                &["rule", "condition"],
            )?,
            bootstraps: counters("bootstrap_completed_total", "Nodes that passed a bootstrap rule.", &["rule"])?,
            bootstrap_duration: histograms(
                "bootstrap_duration_seconds",
                "From a node's creation until it passed.",
                &["rule"],
                BOOTSTRAP_BUCKETS,
            )?,
            write_duration: histograms(
                "evaluation_duration_seconds",
                "The time to write a decision to a node.",
                &["rule"],
                &DEFAULT_BUCKETS[..],
            )?,
            latency: histograms(
                "reconciliation_latency_seconds",
                "From a condition's change to the taint's.",
                &["rule", "operation"],
                LATENCY_BUCKETS,
            )?,
        })
    }

    pub fn update<'a>(&mut self, census: impl Iterator<Item = (&'a Rule, Counts)>, now: Timestamp) {
        let mut before = std::mem::take(&mut self.shown);
        for (rule, counts) in census {
            if before.remove(rule.name()) != Some((rule.generation, counts)) {
                self.show(rule, counts, now);
            }
            self.shown.insert(rule.name().clone(), (rule.generation, counts));
        }
        self.rules.set(self.shown.len() as i64);
        for rule in before.keys() {
            [&self.rule_nodes, &self.nodes_by_state, &self.last_change].into_iter().for_each(|all| forget(all, rule));
            [&self.operations, &self.failures, &self.condition_failures, &self.bootstraps]
                .into_iter()
                .for_each(|all| forget(all, rule));
            [&self.bootstrap_duration, &self.write_duration, &self.latency]
                .into_iter()
                .for_each(|all| forget(all, rule));
        }
    }

    fn show(&self, rule: &Rule, Counts { matched, unready, held, .. }: Counts, now: Timestamp) {
        let name = &**rule.name();
        self.last_change.with_label_values(&[name]).set(now.as_second());
        let (bootstrapping, not_ready) = if rule.is_bootstrap() { (unready, 0) } else { (0, unready) };
        for (state, count) in [("ready", matched - unready), ("not_ready", not_ready), ("bootstrapping", bootstrapping)]
        {
            self.nodes_by_state.with_label_values(&[name, state]).set(count);
        }
        for (state, count) in [("held", held), ("released", matched - held)] {
            self.rule_nodes.with_label_values(&[name, state]).set(count);
        }
        if rule.is_dry_run() {
            forget(&self.rule_nodes, name);
        }
    }

    pub fn count(&self, write: &Write, outcome: &std::result::Result<(), Failure>, sent: Timestamp, now: Timestamp) {
        // A rule that is gone must not get new series.
        let deeds = || write.deeds.iter().filter(|deed| self.shown.contains_key(&deed.rule));
        for rule in deeds().map(|deed| &*deed.rule).collect::<BTreeSet<_>>() {
            self.write_duration.with_label_values(&[rule]).observe(seconds(sent, now));
            if matches!(outcome, Err(Failure::Refused(_) | Failure::Unknown(_))) {
                self.failures.with_label_values(&[rule, write.failure_reason(rule)]).inc();
            }
        }
        deeds().filter(|_| outcome.is_ok()).for_each(|deed| self.count_deed(deed, now));
    }

    fn count_deed(&self, Deed { act, rule, unmet, cause_time, .. }: &Deed, now: Timestamp) {
        let rule = &**rule;
        let operation = |short, long| {
            self.operations.with_label_values(&[rule, short]).inc();
            cause_time.inspect(|time| self.latency.with_label_values(&[rule, long]).observe(seconds(*time, now)));
        };
        match act {
            Act::Add => operation("add", "add_taint"),
            Act::Remove => operation("remove", "remove_taint"),
            Act::Pass(created) => {
                self.bootstraps.with_label_values(&[rule]).inc();
                let duration = created.zip(*cause_time).map(|(created, passed)| seconds(created, passed));
                duration.inspect(|duration| self.bootstrap_duration.with_label_values(&[rule]).observe(*duration));
            }
            Act::Adopt | Act::Note => {}
        }
        for condition in unmet.iter().filter(|_| matches!(act, Act::Add | Act::Adopt)) {
            self.condition_failures.with_label_values(&[rule, condition]).inc();
        }
    }
}

/// The times may be from different clocks.
fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    between(from, to).as_secs_f64()
}

fn forget<T: MetricVecBuilder>(all: &MetricVec<T>, rule: &str) {
    forget_series(all, "rule", |each| each == rule);
}
