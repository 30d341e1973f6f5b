//! The dispatcher under requests that keep failing. The simulation covers the promises; these cover pace and reasons.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    agenda::Failure,
    api::names,
    dispatch::*,
    observe::{Change, Key, Version},
    placement::{Namespace, Node},
};

/// A leader, and a hub that takes each status write unless a test says otherwise.
struct Bench {
    dispatcher: Dispatcher,
    now: Timestamp,
    jobs: Vec<Value>,
    version: u64,
}

fn listed<T>(objects: impl IntoIterator<Item = T>) -> Change<T> {
    Change::Listed(objects.into_iter().collect(), Version(1))
}

fn namespace() -> Change<Namespace> {
    let metadata = json!({"name": "team", "labels": {names::ACCEPT_JOBS: "true"}});
    listed(Namespace::decode(&json!({"metadata": metadata}).to_string(), "hub"))
}

/// A worker that has been Ready for long, with these further fields.
fn worker(name: &str, fields: Value) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "observedGeneration": 1,
                       "lastTransitionTime": Timestamp::UNIX_EPOCH});
    let mut worker = json!({
        "metadata": {"name": name, "uid": name, "finalizers": [names::FINALIZER]},
        "spec": {"kubeconfigSecretRef": {"name": name}, "lostAfter": "10s", "startTimeout": "20s"},
        "status": {"clusterUid": name, "server": name, "conditions": [ready]},
    });
    json_patch::merge(&mut worker, &fields);
    worker
}

impl Bench {
    fn new(workers: &[Value]) -> Self {
        let (mut dispatcher, now) = (Dispatcher::new("hub".into()), Timestamp::UNIX_EPOCH);
        let workers = workers.iter().map(|worker| Registration::decode(&worker.to_string()).unwrap().into());
        for input in [
            Input::Registrations(listed(workers)),
            Input::Namespaces(namespace()),
            Input::Jobs(listed([])),
            Input::Queues(listed([])),
            Input::PriorityClasses(listed([])),
        ] {
            dispatcher.observe(input, now);
        }
        dispatcher.set_leading(true);
        Self { dispatcher, now, jobs: Vec::new(), version: 1 }
    }

    fn hear_from(&mut self, name: &str) {
        let identity =
            Identity { cluster: name.into(), version: "v1".into(), server: name.into(), credential: <_>::default() };
        self.dispatcher.admit(&name.into(), &identity, self.now).unwrap();
    }

    fn connect(&mut self, name: &str) {
        self.hear_from(name);
        let status = json!({"allocatable": {"pods": "100"}, "conditions": [{"type": "Ready", "status": "True"}]});
        let nodes = WorkerInput::Nodes(listed(Node::decode(&json!({"status": status}).to_string())));
        for input in [nodes, WorkerInput::Namespaces(namespace()), WorkerInput::Jobs(listed([])), WorkerInput::Synced] {
            self.dispatcher.observe(Input::Worker(name.into(), input), self.now);
        }
    }

    fn miss(&mut self, name: &str) {
        let silence = Some(Silence { server: name.into(), asked: self.now });
        let outage = Outage { silence, ..Outage::new("Unreachable", "") };
        self.dispatcher.observe(Input::Worker(name.into(), WorkerInput::Failed(outage)), self.now);
    }

    /// Its name is its position in `jobs`.
    fn submit(&mut self) {
        let (name, spec) = (self.jobs.len().to_string(), json!({"managedBy": names::DISPATCHER, "parallelism": 1}));
        let mut job = json!({"metadata": {"namespace": "team", "name": name, "uid": name}, "spec": spec});
        job["spec"]["podReplacementPolicy"] = "TerminatingOrFailed".into();
        self.jobs.push(job);
        let job = self.store(&name, json!({}));
        self.dispatcher.observe(Input::Jobs(Change::Applied(job)), self.now);
    }

    /// One Queue for all namespaces, instead of the last.
    fn add_queue(&mut self, mut spec: Value) {
        self.version += 1;
        spec["namespaceSelector"] = json!({});
        let queue = json!({"metadata": {"name": "all", "resourceVersion": Version(self.version)}, "spec": spec});
        self.dispatcher.observe(Input::Queues(Change::Applied(Queue::decode(&queue.to_string()).unwrap())), self.now);
    }

    fn store(&mut self, name: &str, status: Value) -> std::sync::Arc<HubJob> {
        let job = &mut self.jobs[name.parse::<usize>().unwrap()];
        self.version += 1;
        json_patch::merge(job, &json!({"metadata": {"resourceVersion": Version(self.version)}, "status": status}));
        HubJob::decode(&job.to_string(), &[names::DISPATCHER.parse().unwrap()]).unwrap().unwrap()
    }

    /// Returns all steps. Those that `fail` lets pass and that are no status write get no answer.
    fn run(&mut self, seconds: u32, fail: impl Fn(&Order) -> Option<Failure>) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..seconds * 20 {
            for order in self.dispatcher.orders(self.now) {
                steps.push(order.step.clone());
                let answer = match (fail(&order), &order.step) {
                    (Some(failure), _) => Err(failure),
                    (None, Step::WriteStatus { job, status, .. }) => {
                        Ok(Reply::Job(Some(self.store(&job.key.name, json!(status)))))
                    }
                    (None, _) => continue,
                };
                self.dispatcher.reply(order, answer, self.now);
            }
            self.now += Duration::from_millis(50);
        }
        steps
    }
}

fn count(steps: &[Step], name: &str) -> usize {
    steps.iter().filter(|step| step.name() == name).count()
}

#[test]
fn a_record_that_the_hub_does_not_take_is_tried_ever_more_slowly() {
    for failure in [Failure::Outdated, Failure::Refused("no".into()), Failure::Unknown("500".into())] {
        let mut bench = Bench::new(&[worker("east", json!({}))]);
        bench.connect("east");
        bench.submit();
        let writes = count(&bench.run(30, |_| Some(failure.clone())), "write_status");
        assert!((5..12).contains(&writes), "{writes} writes under {failure:?}");
    }
}

#[test]
fn a_job_that_gets_no_mirror_moves_after_the_start_timeout() {
    for failure in [Failure::Outdated, Failure::Deferred(Duration::from_secs(1))] {
        let mut bench = Bench::new(&[worker("east", json!({})), worker("west", json!({}))]);
        ["east", "west"].iter().for_each(|name| bench.connect(name));
        bench.submit();
        let steps = bench.run(25, |order| order.step.worker().map(|_| failure.clone()));
        let is_move =
            |step: &Step| matches!(step, Step::WriteStatus { purpose: Purpose::Move(_, Cause::StartTimeout), .. });
        assert!(steps.iter().any(is_move), "under {failure:?}");
    }
}

#[test]
fn refused_jobs_wait_in_one_group_and_each_shows_its_own_refusal() {
    let mut bench = Bench::new(&[worker("east", json!({}))]);
    bench.connect("east");
    (0..2).for_each(|_| bench.submit());
    bench.run(2, |order| order.step.worker().map(|_| Failure::Refused(format!("{} is forbidden", order.task))));
    let reasons = ["0", "1"].map(|name| bench.dispatcher.scheduler.reason(&name.into()));
    assert_eq!(reasons, [Some("No worker can take the Job. east: refused the Job."); 2]);
    assert!(bench.jobs[1].to_string().contains("east answered: Job team/1 is forbidden"));
}

#[test]
fn a_worker_that_this_process_has_never_seen_is_not_given_up_without_out_of_service() {
    for is_out in [false, true] {
        let fields = json!({"metadata": {"deletionTimestamp": "now"}, "spec": {"outOfService": is_out}});
        let mut bench = Bench::new(&[worker("east", fields)]);
        bench.miss("east");
        assert_eq!(count(&bench.run(1, |_| None), "set_finalizers"), usize::from(is_out));
    }
}

#[test]
fn a_silence_that_only_a_standby_noticed_loses_no_worker() {
    let mut bench = Bench::new(&[worker("east", json!({})), worker("west", json!({}))]);
    ["east", "west"].iter().for_each(|name| bench.connect(name));
    bench.submit();
    let time_out = |order: &Order| order.step.worker().map(|_| Failure::Unknown("timeout".into()));
    let silence = |bench: &mut Bench, seconds| {
        for _ in 0..seconds {
            bench.hear_from("west");
            bench.miss("east");
            bench.run(1, time_out);
        }
        bench.jobs[0].to_string().contains("worker west")
    };
    bench.run(1, time_out);
    bench.dispatcher.set_leading(false);
    silence(&mut bench, 15);
    bench.dispatcher.set_leading(true);
    assert!(!silence(&mut bench, 8));
    assert!(silence(&mut bench, 4));
}

#[test]
fn a_record_without_a_width_gets_one_once_its_job_is_in_a_queue() {
    let mut bench = Bench::new(&[worker("east", json!({}))]);
    bench.connect("east");
    bench.submit();
    bench.run(1, |order| order.step.worker().map(|_| Failure::Outdated));
    let older = bench.jobs[0]["status"].to_string().replace(r#",\"width\":1"#, "");
    let job = bench.store("0", serde_json::from_str(&older).unwrap());
    bench.dispatcher.observe(Input::Jobs(Change::Applied(job)), bench.now);
    [false, true].into_iter().for_each(|is_leading| bench.dispatcher.set_leading(is_leading));
    let has_width = |bench: &mut Bench| {
        bench.run(1, |order| order.step.worker().map(|_| Failure::Outdated));
        bench.jobs[0].to_string().contains("width")
    };
    assert!(!has_width(&mut bench));
    bench.add_queue(json!({}));
    assert!(has_width(&mut bench));
}

#[test]
fn a_job_stays_charged_while_its_record_may_still_land() {
    for failure in [None, Some(Failure::Unknown("timeout".into()))] {
        let mut bench = Bench::new(&[worker("east", json!({}))]);
        bench.connect("east");
        bench.add_queue(json!({"limit": {"pods": 1}}));
        (0..2).for_each(|_| bench.submit());
        let is_placing = |step: &Step| matches!(step, Step::WriteStatus { purpose: Purpose::Place(_), .. });
        let first = bench.dispatcher.orders(bench.now).into_iter().find(|order| is_placing(&order.step)).unwrap();
        match failure {
            Some(failure) => bench.dispatcher.reply(first, Err(failure), bench.now),
            None => bench.add_queue(json!({"limit": {"pods": 1}, "weight": 2})),
        }
        bench.dispatcher.orders(bench.now);
        let second = &bench.dispatcher.memories[&Key::new("team", "1")];
        assert!(second.assigned.is_none());
    }
}

#[test]
fn waits_dispatches_and_statuses_are_timed_across_failed_requests() {
    let mut bench = Bench::new(&[worker("east", json!({}))]);
    let show_mirror = |bench: &mut Bench, active: u64| {
        let metadata = json!({
            "namespace": "team", "name": "0", "uid": "mirror", "resourceVersion": Version(active + 2),
            "labels": {names::OWNER: "hub", names::JOB_UID: "0", names::ATTEMPT: "1"},
            "annotations": {names::MIRROR_OF: "team/0"},
        });
        let mirror = json!({"metadata": metadata, "spec": {}, "status": {"active": active}}).to_string();
        let change = WorkerInput::Jobs(Change::Applied(WorkerJob::decode(&mirror, "hub").unwrap()));
        bench.dispatcher.observe(Input::Worker("east".into(), change), bench.now);
    };
    let (seconds, time_out) = (Duration::from_secs, || Failure::Unknown("timeout".into()));
    bench.submit();
    bench.run(5, |_| None);
    assert_eq!(bench.dispatcher.census(bench.now).queues[&None].longest_wait, seconds(5));
    bench.connect("east");
    bench.run(2, |order| order.step.worker().map(|_| time_out()));
    show_mirror(&mut bench, 0);
    bench.run(5, |_| None);
    assert_eq!(bench.dispatcher.take_timings(), [Timing::Wait(None, seconds(5)), Timing::Dispatch(seconds(2))]);

    for active in [1, 2] {
        show_mirror(&mut bench, active);
        bench.run(1, |_| Some(time_out()));
    }
    bench.run(5, |_| None);
    let timings = bench.dispatcher.take_timings();
    std::assert_matches!(timings[..], [Timing::Status(time)] if (seconds(2)..seconds(7)).contains(&time));
}

#[test]
fn pod_level_resources_keep_a_job_from_a_worker_that_would_drop_them() {
    for (version, is_kept) in [("v1.33.4-eks-1", false), ("v1.34.0", true), ("v1.100.2+k3s1", true), ("odd", true)] {
        let mut bench = Bench::new(&[worker("east", json!({}))]);
        bench.connect("east");
        bench.dispatcher.fleet.get_mut("east").unwrap().version = Some(version.into());
        (0..2).for_each(|_| bench.submit());
        bench.jobs[1]["spec"]["template"]["spec"]["resources"] = json!({"limits": {"cpu": "0"}});
        let job = bench.store("1", json!({}));
        bench.dispatcher.observe(Input::Jobs(Change::Applied(job)), bench.now);
        assert_eq!(count(&bench.run(2, |_| None), "create_mirror"), 1 + usize::from(is_kept), "{version}");
        assert_eq!(bench.jobs[1].to_string().contains("would drop the pod-level resources"), !is_kept);
    }
}

#[test]
fn a_wait_counts_from_the_last_resume_or_move() {
    let mut bench = Bench::new(&[]);
    bench.submit();
    let at = |second| Timestamp::from_second(second).unwrap();
    let condition = |kind, status, since| json!({"type": kind, "status": status, "lastTransitionTime": at(since)});
    for (conditions, seconds) in [
        (json!([]), 100),
        (json!([condition(names::PLACEMENT, "False", 30), condition("Suspended", "False", 10)]), 70),
        (json!([condition(names::PLACEMENT, "False", 30), condition("Suspended", "False", 60)]), 40),
        (json!([condition("Suspended", "True", 10)]), 0),
        (json!([condition("Suspended", "False", 101)]), 0),
    ] {
        assert_eq!(bench.store("0", json!({"conditions": conditions})).waited(at(100)).as_secs(), seconds);
    }
}
