//! The alerts and the dashboard that we ship, on a real Prometheus.

use std::collections::BTreeSet;

use regex_lite::Regex;
use sandbox::{Prometheus, repository};

use crate::{prelude::*, rules::*};

/// An alert or a line of a panel.
struct Query {
    title: String,
    expression: String,
    /// Its summary or legend, which may name labels.
    caption: String,
}

fn read(path: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(repository(path)).unwrap()).unwrap()
}

fn query(title: &Value, expression: &Value, caption: &Value) -> Query {
    let variables = [("$__rate_interval", "5m"), ("$cluster", ".*"), ("$resource", "cpu")];
    let expression = variables.iter().fold(text(expression).to_owned(), |all, (name, value)| all.replace(name, value));
    Query { title: text(title).into(), expression, caption: text(caption).into() }
}

fn alerts() -> Vec<Query> {
    let file = read("manifests/chart/files/alerts.yaml");
    let rules = items(&file["groups"]).iter().flat_map(|group| items(&group["rules"]));
    rules.map(|rule| query(&rule["alert"], &rule["expr"], &rule["annotations"]["summary"])).collect()
}

fn panels() -> Vec<Query> {
    let file = read("manifests/chart/files/dashboard.json");
    let lines =
        items(&file["panels"]).iter().flat_map(|panel| items(&panel["targets"]).iter().map(move |l| (panel, l)));
    lines.map(|(panel, line)| query(&panel["title"], &line["expr"], &line["legendFormat"])).collect()
}

/// What the pattern's first group matches.
fn find<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

impl Query {
    /// Metrics, with the labels that they are chosen by. A function is followed by `(`.
    fn selectors(&self) -> Vec<&str> {
        find(r"\w+\(|([a-z]+_\w+(?:\{[^}]*\})?)", &self.expression)
    }

    fn labels(&self) -> Vec<&str> {
        let grouped = find(r"\b(?:by|on) \(([^)]*)\)", &self.expression).into_iter().flat_map(|list| list.split(", "));
        grouped.chain(find(r"(?:\{\{|\$labels\.)(\w+)", &self.caption)).collect()
    }

    #[track_caller]
    fn assert_names_exist(&self, prometheus: &Prometheus) {
        let (title, mut labels) = (&self.title, BTreeSet::new());
        for selector in self.selectors() {
            let series = await_series(prometheus, selector);
            labels.extend(series.iter().flat_map(|one| one["metric"].as_object().unwrap().keys().cloned()));
        }
        assert!(prometheus.query(&self.expression).is_some() && !labels.is_empty(), "{title} is invalid");
        self.labels().iter().for_each(|label| assert!(labels.contains(*label), "{title}: no label {label}"));
    }
}

#[track_caller]
fn await_series(prometheus: &Prometheus, expression: &str) -> Vec<Value> {
    until(&format!("{expression} has a series"), || prometheus.query(expression).filter(|all| !all.is_empty()))
}

#[test]
fn alerts_and_panels_name_what_exists_and_count_two_replicas_once() {
    let east = Guarded(Stage::with_gpus(&[2], &[0]));
    let stage = &east.0;
    let (leader, standby, agents) = (stage.replica(), stage.add_replica(&[]), [east.start_agent(), east.start_agent()]);
    let servers = [("hub", &*leader), ("hub", &standby), ("east", &agents[0]), ("east", &agents[1])];
    let prometheus = Prometheus::start(&stage.hub.lab, &servers).unwrap();

    // Some series exist only after a fault.
    east.set_verbs("jobferry-agent", "nodes", &["list", "watch"]);
    east.add_gpu_node("gpu", json!({}));
    east.add_rule("driver", json!({}));
    east.await_object(&rule_path("driver"), "shows the failure", |rule| rule["status"]["failedNodes"].is_array());
    east.install("agent").unwrap();
    stage.west.relay.set(Traffic::Cut);
    stage.await_reason("west", "Unreachable");
    stage.submit("waiting", asking(3));
    stage.start_on_east("running", asking(1));
    // A rate shows only what happens after the first scrape.
    await_series(&prometheus, "jobferry_dispatches_total > 0");
    stage.start_on_east("moved", asking(1)).edit(json!({"suspend": true}));

    let panels = panels();
    alerts().iter().chain(&panels).for_each(|query| query.assert_names_exist(&prometheus));
    panels.iter().for_each(|panel| _ = await_series(&prometheus, &panel.expression));
    await_series(&prometheus, "count(jobferry_placed_jobs == 1) == 2 and count(node_readiness_rule_nodes == 1) == 2");
    let figures = [
        ("Hub leaders", 1),
        ("Ready workers", 1),
        ("Workers not Ready", 1),
        ("Running Jobs", 1),
        ("Waiting Jobs", 1),
        ("Running, by worker", 1),
        ("Held nodes, by rule", 1),
        ("Free $resource, by worker", 8),
    ];
    for (title, figure) in figures {
        let panel = panels.iter().find(|panel| panel.title == title).unwrap();
        await_series(&prometheus, &format!("sum({}) == {figure}", panel.expression));
    }
    let firing = alerts().into_iter().filter(|alert| !prometheus.query(&alert.expression).unwrap().is_empty());
    let firing: Vec<_> = firing.map(|alert| alert.title).collect();
    assert!(firing.iter().all(|alert| !alert.contains("Leader") && !alert.contains("NoWorker")), "{firing:?}");
    ["JobferryWorkerNotReady", "JobferryNodesHeld"].iter().for_each(|alert| assert_contains(firing.concat(), alert));
    stage.west.relay.set(Traffic::Flowing);
}

#[test]
fn the_manual_has_every_alert_and_the_metrics_that_they_and_the_panels_use() {
    let (manual, alerts) = (std::fs::read_to_string(repository("docs/monitoring.md")).unwrap(), alerts());
    let titles: Vec<_> = alerts.iter().map(|alert| &alert.title).collect();
    assert_eq!(find(r"\| `(Jobferry\w+)`", &manual), titles);
    for query in alerts.iter().chain(&panels()) {
        for name in find(r"(jobferry_\w+)", &query.expression) {
            assert_contains(&manual, &format!("`{}", name.trim_end_matches("_bucket")));
        }
    }
}
