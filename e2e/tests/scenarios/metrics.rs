//! What the hub's metrics say.

use std::collections::BTreeMap;

use jobferry::client::paths::QUEUES;
use sandbox::Replica;

use crate::{prelude::*, rules::*};

/// Each series without `jobferry_`, and with no quotes around its labels' values.
fn scrape(replica: &Replica) -> BTreeMap<String, f64> {
    let text = replica.fetch("/metrics").unwrap_or_default().replace('"', "");
    let series = text.lines().filter_map(|line| line.strip_prefix("jobferry_")?.rsplit_once(' '));
    series.map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
}

/// Waits for these values, and returns all.
#[track_caller]
fn await_metrics(replica: &Replica, expected: &[(&str, f64)]) -> BTreeMap<String, f64> {
    until(&format!("the metrics have {expected:?}"), || {
        let all = scrape(replica);
        let wrong = expected.iter().find(|(name, value)| all.get(*name) != Some(value));
        wrong.inspect(|(name, _)| println!("{name} is {:?}", all.get(*name))).is_none().then_some(all)
    })
}

#[track_caller]
fn await_no_series(replica: &Replica, part: &str) {
    until(&format!("no series has {part}"), || (!replica.fetch("/metrics")?.contains(part)).then_some(()));
}

#[test]
fn jobs_are_counted_by_queue_and_worker_and_only_by_the_leader() {
    let stage = Stage::with_gpus(&[2], &[1]);
    let (leader, standby) = (stage.replica(), stage.add_replica(&[]));
    stage.add_queue("team", &stage.namespace, json!({}));
    let running = stage.start_on_east("running", asking(2));
    stage.submit("waiting", asking(3)).await_state("Waiting");
    stage.submit("suspended", json!({"suspend": true}));
    for suffix in ["a", "b"] {
        stage.submit_with(json!({"name": "other", "namespace": stage.add_namespace(suffix)}), asking(1));
    }
    let all = await_metrics(
        &leader,
        &[
            ("queue_jobs{queue=team,state=running}", 1.0),
            ("queue_jobs{queue=team,state=waiting}", 1.0),
            ("queue_jobs{queue=team,state=suspended}", 1.0),
            ("queue_jobs{queue=(none),state=running}", 1.0),
            ("queue_jobs{queue=(none),state=waiting}", 1.0),
            ("worker_jobs{queue=team,worker=east}", 1.0),
            ("worker_jobs{queue=(none),worker=east}", 0.0),
            ("worker_jobs{queue=(none),worker=west}", 1.0),
            ("waiting_jobs", 2.0),
            ("placed_jobs", 2.0),
            ("queue_wait_seconds_count{queue=team}", 1.0),
            ("queue_wait_seconds_count{queue=(none)}", 1.0),
            ("dispatch_latency_seconds_count", 2.0),
            ("moves_total{cause=Suspend}", 0.0),
            ("leader_terms_total", 1.0),
        ],
    );
    let times =
        ["queue_longest_wait_seconds{queue=team}", "dispatch_latency_seconds_sum", "status_latency_seconds_sum"];
    for name in times {
        assert!(all[name] > 0.0 && all[name] < 2.0 * stage.start.elapsed().as_secs_f64(), "{name} is {}", all[name]);
    }
    assert!(all.keys().all(|series| !series.contains(&stage.namespace)));
    let spare = await_metrics(&standby, &[("leader", 0.0), ("ready_workers", 2.0), ("placed_jobs", 2.0)]);
    assert!(spare.keys().all(|series| !series.starts_with("queue_") && !series.starts_with("worker_")));

    running.edit(json!({"suspend": true}));
    await_metrics(&leader, &[("moves_total{cause=Suspend}", 1.0), ("queue_jobs{queue=team,state=suspended}", 2.0)]);
    stage.hub.delete(&QUEUES.all());
    await_no_series(&leader, "\"team\"");
    leader.terminate();
    await_metrics(&standby, &[("leader_terms_total", 1.0), ("queue_jobs{queue=(none),state=suspended}", 2.0)]);
}

#[test]
fn a_worker_shows_its_health_room_and_requests_until_it_is_deleted() {
    let stage = Stage::with_gpus(&[4], &[0]);
    let (hub, east) = (stage.replica(), &stage.east);
    east.add_node("odd", (0..50).map(|n| (format!("example.com/thing-{n}"), "1")).collect());
    east.create(&NODES.all(), merged(node("held", gpus(4)), tainted(&[TAINT])));
    east.create(&NODES.all(), merged(node("cordoned", gpus(4)), json!({"spec": {"unschedulable": true}})));
    east.create(&NODES.all(), merged(node("broken", gpus(4)), json!({"status": {"conditions": []}})));
    stage.add_queue("team", &stage.namespace, json!({"limit": {"example.com/thing-7": 1}}));
    stage.start_on_east("job", limits(json!({GPU: "3", "cpu": "1500m", "memory": "1Gi"})));
    let all = await_metrics(
        &hub,
        &[
            ("worker_ready{worker=east}", 1.0),
            ("worker_state{reason=Connected,worker=east}", 1.0),
            ("worker_nodes{state=usable,worker=east}", 2.0),
            ("worker_nodes{state=held,worker=east}", 1.0),
            ("worker_nodes{state=cordoned,worker=east}", 1.0),
            ("worker_nodes{state=not_ready,worker=east}", 1.0),
            ("worker_allocatable{resource=nvidia.com/gpu,worker=east}", 4.0),
            ("worker_free{resource=nvidia.com/gpu,worker=east}", 1.0),
            ("worker_free{resource=cpu,worker=east}", 14.5),
            ("worker_free{resource=memory,worker=east}", (63u64 << 30) as f64),
            ("worker_free{resource=pods,worker=east}", 219.0),
            ("worker_free{resource=example.com/thing-7,worker=east}", 1.0),
            ("api_requests_total{outcome=ok,target=west,verb=list}", 14.0),
            ("api_request_duration_seconds_count{target=west,verb=list}", 14.0),
        ],
    );
    assert_eq!(all.keys().filter(|series| series.contains("thing")).count(), 2, "only the one that a Queue names");
    for request in ["(local),verb=patch", "(local),verb=watch", "east,verb=create", "west,verb=watch"] {
        assert!(all[&format!("api_requests_total{{outcome=ok,target={request}}}")] >= 1.0);
    }

    stage.west.relay.set(Traffic::Cut);
    let all = await_metrics(
        &hub,
        &[("worker_ready{worker=west}", 0.0), ("worker_state{reason=Unreachable,worker=west}", 1.0)],
    );
    assert!(all["api_requests_total{outcome=no_answer,target=west,verb=get}"] >= 1.0);
    assert!(!all.contains_key("worker_free{resource=cpu,worker=west}"), "its room is unknown");
    stage.hub.delete(&worker_cluster("west"));
    await_no_series(&hub, "\"west\"");
    stage.west.relay.set(Traffic::Flowing);
}
