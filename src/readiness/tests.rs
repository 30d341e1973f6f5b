//! The guard against nodes and rules that are held in memory.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{
    agenda::Failure,
    api::names,
    observe::{Change, Key, Version},
};

/// Objects of kind `Node` or `Rule`, and a guard that hears of each change at once.
struct Cluster {
    objects: Vec<Value>,
    guard: Guard,
    version: u64,
    now: Timestamp,
}

fn node(name: &str, pool: &str, conditions: &[(&str, &str)], taints: &[&str]) -> Value {
    let conditions: Vec<_> = conditions.iter().map(|(kind, status)| json!({"type": kind, "status": status})).collect();
    let taints: Vec<_> = taints.iter().map(|key| json!({"key": key, "effect": "NoExecute"})).collect();
    let metadata = json!({"name": name, "labels": {"pool": pool}});
    json!({"kind": "Node", "metadata": metadata, "spec": {"taints": taints}, "status": {"conditions": conditions}})
}

/// It wants condition `X` to be true in pool `a`, unless `spec` says otherwise.
fn rule(name: &str, spec: Value) -> Value {
    let mut defaults = json!({
        "conditions": [{"type": "X", "requiredStatus": "True"}],
        "enforcementMode": "continuous",
        "nodeSelector": {"matchLabels": {"pool": "a"}},
        "taint": {"key": TAINTS[0], "effect": "NoExecute"},
    });
    json_patch::merge(&mut defaults, &spec);
    json!({"kind": "Rule", "metadata": {"name": name, "generation": 1}, "spec": defaults})
}

const TAINTS: [&str; 3] = ["readiness.k8s.io/one", "readiness.k8s.io/two", "example.com/foreign"];

impl Cluster {
    fn new(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut cluster = Self { objects: Vec::new(), guard: Guard::default(), version: 0, now: Timestamp::UNIX_EPOCH };
        objects.into_iter().for_each(|object| cluster.create(object));
        cluster.restart();
        cluster
    }

    fn restart(&mut self) {
        let of =
            |kind: &'static str| self.objects.iter().filter(move |object| object["kind"] == kind).map(Value::to_string);
        self.guard = Guard::default();
        self.guard.set_leading(true, self.now);
        self.guard.observe_nodes(
            Change::Listed(of("Node").map(|json| Node::decode(&json).unwrap()).collect(), Version(self.version)),
            self.now,
        );
        self.guard.observe_rules(
            Change::Listed(of("Rule").map(|json| Rule::decode(&json).unwrap()).collect(), Version(self.version)),
            self.now,
        );
    }

    fn get(&self, name: &str) -> &Value {
        self.objects.iter().find(|object| object["metadata"]["name"] == name).unwrap()
    }

    fn create(&mut self, mut object: Value) {
        object["metadata"]["uid"] = format!("uid-{}", self.version).into();
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        self.objects.push(object);
        self.patch(&name, json!({}));
    }

    fn patch(&mut self, name: &str, patch: Value) -> String {
        let object = self.objects.iter_mut().find(|object| object["metadata"]["name"] == name).unwrap();
        json_patch::merge(object, &patch);
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let json = object.to_string();
        match object["kind"] == "Node" {
            true => self.guard.observe_nodes(Change::Applied(Node::decode(&json).unwrap()), self.now),
            false => self.guard.observe_rules(Change::Applied(Rule::decode(&json).unwrap()), self.now),
        }
        json
    }

    fn remove_rule(&mut self, name: &str) {
        self.objects.retain(|object| object["metadata"]["name"] != name);
        self.version += 1;
        self.guard.observe_rules(Change::Deleted(Key::new("", name), Version(self.version)), self.now);
    }

    /// Carries out all orders of the next ten seconds, and returns them.
    fn settle(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..40 {
            for order in self.guard.orders(self.now) {
                let answer = self.serve(&order.step);
                _ = self.guard.reply(&order, answer, self.now);
                steps.push(order.step);
            }
            self.now += Duration::from_millis(250);
        }
        steps
    }

    fn serve(&mut self, step: &Step) -> Result<Reply, Failure> {
        let (id, patch) = match step {
            Step::WriteNode(write) => (&write.node, write.patch.clone()),
            Step::WriteStatus(id, status) => (id, json!({"status": status})),
            Step::SetFinalizers(id, finalizers) => (id, json!({"metadata": {"finalizers": finalizers}})),
        };
        if self.get(&id.key.name)["metadata"]["resourceVersion"] != json!(id.version) {
            return Err(Failure::Outdated);
        }
        let json = self.patch(&id.key.name, patch);
        Ok(Rule::decode(&json)
            .map_or_else(|_| Reply::Node(Node::decode(&json).unwrap()), |rule| Reply::Rule(rule.into())))
    }

    fn taints(&self, node: &str) -> BTreeSet<&str> {
        self.get(node)["spec"]["taints"]
            .as_array()
            .unwrap()
            .iter()
            .map(|taint| taint["key"].as_str().unwrap())
            .collect()
    }
}

fn node_writes(steps: &[Step]) -> usize {
    steps.iter().filter(|step| matches!(step, Step::WriteNode(_))).count()
}

#[test]
fn the_record_of_format_1_is_read_whole() {
    let record = r#"[{"effect":"NoExecute","key":"readiness.k8s.io/one","rule":"r","uid":"uid-1","version":"2"}]"#;
    let mut cluster = Cluster::new([node("n", "a", &[], &[]), rule("r", json!({}))]);
    cluster.settle();
    let stored = cluster.get("n")["metadata"]["annotations"][names::HELD_TAINTS].as_str().unwrap();
    assert_eq!(stored.parse::<Value>().unwrap(), record.parse::<Value>().unwrap());
    assert_eq!(json!(Node::decode(&cluster.get("n").to_string()).unwrap().holds), record.parse::<Value>().unwrap());
}

#[test]
fn a_record_releases_only_readiness_taints_of_rules_that_are_known_to_be_gone() {
    let hold = |key, version| json!({"key": key, "effect": "NoExecute", "rule": "r", "uid": "u", "version": version});
    let record = json!([hold(TAINTS[0], "1"), hold(TAINTS[1], "999"), hold(TAINTS[2], "1")]).to_string();
    let mut cluster = Cluster::new([node("n", "a", &[], &TAINTS)]);
    cluster.patch("n", json!({"metadata": {"annotations": {names::HELD_TAINTS: record}}}));
    cluster.settle();
    assert_eq!(cluster.taints("n"), [TAINTS[1], TAINTS[2]].into());
}

#[test]
fn a_rule_that_becomes_a_dry_run_leaves_its_taints_until_it_is_deleted() {
    let mut cluster = Cluster::new([node("n", "a", &[], &[]), rule("r", json!({}))]);
    cluster.settle();
    cluster.patch("r", json!({"metadata": {"generation": 2}, "spec": {"dryRun": true}}));
    cluster.patch("n", json!({"status": {"conditions": [{"type": "X", "status": "True"}]}}));
    assert_eq!(node_writes(&cluster.settle()), 0);
    cluster.remove_rule("r");
    cluster.settle();
    assert_eq!(cluster.taints("n"), [].into());
}

#[test]
fn a_dry_run_does_not_keep_its_successor_from_releasing_a_node() {
    let mut cluster = Cluster::new([node("n", "a", &[("Y", "True")], &[]), rule("old", json!({}))]);
    cluster.settle();
    cluster.patch("old", json!({"metadata": {"generation": 2}, "spec": {"dryRun": true}}));
    cluster.create(rule("new", json!({"conditions": [{"type": "Y", "requiredStatus": "True"}]})));
    cluster.settle();
    assert_eq!((cluster.taints("n"), &cluster.get("n")["metadata"]["annotations"]), ([].into(), &json!({})));
}

#[test]
fn deleting_a_bootstrap_rule_also_releases_nodes_that_had_passed_it() {
    let boot = rule("r", json!({"enforcementMode": "bootstrap-only"}));
    let mut cluster = Cluster::new([node("n", "a", &[("X", "True")], &[]), boot]);
    cluster.settle();
    cluster.patch("n", json!({"spec": node("n", "a", &[], &TAINTS[..1])["spec"]}));
    assert_eq!(node_writes(&cluster.settle()), 0);
    cluster.patch("r", json!({"metadata": {"deletionTimestamp": "now"}}));
    cluster.settle();
    assert_eq!((cluster.taints("n"), &cluster.get("r")["metadata"]["finalizers"]), ([].into(), &json!([])));
}

#[test]
fn odd_taints_that_an_older_crd_let_in_are_held_without_further_writes() {
    let odd = rule("r", json!({"taint": {"key": TAINTS[2], "value": "not ready"}}));
    let mut cluster = Cluster::new([node("n", "a", &[], &[]), odd]);
    assert_eq!(node_writes(&cluster.settle()), 1);
    assert_eq!(cluster.get("n")["spec"]["taints"], json!([{"key": TAINTS[2], "effect": "NoExecute"}]));
    cluster.patch("n", json!({"metadata": {"labels": {"pool": "b"}}}));
    cluster.settle();
    assert_eq!(cluster.taints("n"), [].into());
}

#[test]
fn reporters_get_time_to_catch_up_after_an_outage() {
    let aged = rule("r", json!({"conditions": [{"type": "X", "requiredStatus": "True", "maxHeartbeatAge": "15m"}]}));
    let mut cluster = Cluster::new([node("n", "a", &[], &[]), aged]);
    cluster.patch(
        "n",
        json!({"status": {"conditions": [{"type": "X", "status": "True", "lastHeartbeatTime": cluster.now}]}}),
    );
    cluster.now += Duration::from_hours(1);
    cluster.restart();
    assert_eq!([(); 7].map(|()| node_writes(&cluster.settle())), [0, 0, 0, 0, 0, 0, 1]);
}

#[test]
fn nodes_that_hang_do_not_hold_up_the_status() {
    let mut cluster = Cluster::new(
        (0..100).map(|n| node(&format!("n{n}"), "a", &[], &[])).chain([rule("r", json!({"dryRun": true}))]),
    );
    cluster.settle();
    cluster.patch("r", json!({"metadata": {"generation": 2}, "spec": {"dryRun": false}}));
    assert!(!cluster.guard.orders(cluster.now).is_empty());
    cluster.settle();
    assert_eq!(cluster.get("r")["status"]["observedGeneration"], 2);
}

#[test]
fn a_malformed_selector_matches_nothing() {
    let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "pool", "operator": "NotIn"}]});
    let mut cluster = Cluster::new([node("n", "a", &[], &[]), rule("r", json!({"nodeSelector": selector}))]);
    assert_eq!(node_writes(&cluster.settle()), 0);
}

#[test]
fn a_cap_counts_the_taints_of_all_nodes_before_it_adds_one() {
    let nodes = [node("a", "a", &[], &[]), node("b", "a", &[], &[]), node("z", "a", &[], &TAINTS[..1])];
    let mut cluster = Cluster::new(nodes.into_iter().chain([rule("r", json!({"maxTaintedNodes": 2}))]));
    cluster.settle();
    assert_eq!(["a", "b", "z"].map(|name| cluster.taints(name).len()), [1, 0, 1]);
}

#[test]
fn taints_are_written_before_the_status() {
    let mut cluster =
        Cluster::new((0..100).map(|n| node(&format!("n{n}"), "a", &[], &[])).chain([rule("r", json!({}))]));
    let steps = cluster.settle();
    assert_eq!((node_writes(&steps), steps.len()), (100, 102));
    std::assert_matches!(steps.last(), Some(Step::WriteStatus(..)));
}

fn any_rule() -> impl Strategy<Value = Value> {
    let requirement = (select(&["True", "False"][..]), select(&[None, Some("True")][..]));
    let conditions = vec(requirement, 1..3).prop_map(|all| {
        let each =
            |((required, default), kind)| json!({"type": kind, "requiredStatus": required, "defaultStatus": default});
        all.into_iter().zip(["X", "Y"]).map(each).collect::<Value>()
    });
    let (modes, policies) = (select(&["continuous", "bootstrap-only"][..]), select(&["allOf", "anyOf"][..]));
    (conditions, modes, policies, select(&TAINTS[..2]), select(&["a", "b"][..]), prop::bool::weighted(0.2)).prop_map(
        |(conditions, mode, policy, key, pool, is_dry)| {
            json!({"conditions": conditions, "enforcementMode": mode, "conditionPolicy": policy, "taint": {"key": key},
                   "nodeSelector": {"matchLabels": {"pool": pool}}, "dryRun": is_dry})
        },
    )
}

fn any_node() -> impl Strategy<Value = Value> {
    let statuses = vec(select(&["True", "False", "Unknown"][..]), 0..3);
    (select(&["a", "b"][..]), statuses, prop::sample::subsequence(&TAINTS[..], 0..=3)).prop_map(
        |(pool, statuses, taints)| node("", pool, &["X", "Y"].into_iter().zip(statuses).collect::<Vec<_>>(), &taints),
    )
}

/// The taints that a node must end with, worked out apart from the code under test.
fn expected<'a>(node: &'a Value, rules: &[Value]) -> BTreeSet<&'a str> {
    let is_met = |wanted: &Value| {
        let found = node["status"]["conditions"].as_array().unwrap().iter().find(|each| each["type"] == wanted["type"]);
        *found.map_or(&wanted["defaultStatus"], |found| &found["status"]) == wanted["requiredStatus"]
    };
    let is_unready = |rule: &Value| {
        let mut met = rule["conditions"].as_array().unwrap().iter().map(is_met);
        !(if rule["conditionPolicy"] == "anyOf" { met.any(|is| is) } else { met.all(|is| is) })
    };
    let is_tainted = |key: &&str| {
        let applies = |rule: &&Value| {
            rule["dryRun"] == false
                && rule["taint"]["key"] == *key
                && rule["nodeSelector"]["matchLabels"] == node["metadata"]["labels"]
        };
        let had = node["spec"]["taints"].as_array().unwrap().iter().any(|taint| taint["key"] == *key);
        rules.iter().filter(applies).map(is_unready).max().unwrap_or(had)
    };
    TAINTS.into_iter().filter(is_tainted).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn order_does_not_matter_and_deciding_twice_changes_nothing(
        rules in vec(any_rule(), 1..5),
        mut nodes in vec(any_node(), 1..4),
        seed: u64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        nodes.iter_mut().enumerate().for_each(|(n, node)| node["metadata"]["name"] = format!("node-{n}").into());
        // Rules are visited by name, so random names put them in a random order.
        let named = rules.iter().map(|spec| rule(&format!("rule-{}", random.u64(..)), spec.clone()));
        let mut events: Vec<_> = named.chain(nodes.clone()).collect();
        random.shuffle(&mut events);
        let mut cluster = Cluster::new([]);
        for event in events {
            cluster.create(event);
            match random.u8(..4) {
                0 => cluster.restart(),
                1 => drop(cluster.settle()),
                _ => {}
            }
        }
        cluster.settle();
        for node in &nodes {
            prop_assert_eq!(cluster.taints(node["metadata"]["name"].as_str().unwrap()), expected(node, &rules));
        }
        cluster.restart();
        prop_assert_eq!(cluster.settle().len(), 0);
    }

    #[test]
    fn a_cap_is_used_up_and_never_passed(cap in 1..4usize, flips in vec((0..6u8, any::<bool>(), any::<bool>()), 0..30)) {
        let names = ["0", "1", "2", "3", "4", "5"];
        let nodes = names.map(|name| node(name, "a", &[("X", "True")], &[]));
        let mut cluster = Cluster::new(nodes.into_iter().chain([rule("r", json!({"maxTaintedNodes": cap}))]));
        let tainted = |cluster: &Cluster| names.iter().filter(|name| !cluster.taints(name).is_empty()).count();
        let mut under_way = Vec::new();
        cluster.settle();
        for (n, is_ready, lands) in flips {
            if n == 0 {
                cluster.patch("r", json!({"metadata": {"generation": cluster.version}}));
            }
            let status = if is_ready { "True" } else { "False" };
            cluster.patch(&n.to_string(), json!({"status": {"conditions": [{"type": "X", "status": status}]}}));
            under_way.extend(cluster.guard.orders(cluster.now));
            while let Some(order) = under_way.pop_if(|_| lands) {
                let answer = cluster.serve(&order.step);
                _ = cluster.guard.reply(&order, answer, cluster.now);
                prop_assert!(tainted(&cluster) <= cap);
            }
        }
        under_way.iter().for_each(|order| _ = cluster.guard.reply(order, Err(Failure::Unknown("lost".into())), cluster.now));
        cluster.settle();
        let unready = names.iter().filter(|name| cluster.get(name)["status"]["conditions"][0]["status"] == "False");
        prop_assert_eq!(tainted(&cluster), unready.count().min(cap));
    }
}
