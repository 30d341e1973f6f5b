//! What a worker's Job controller, scheduler and kubelets would do.

use std::{sync::Arc, time::Duration};

use hyper::Method;
use jiff::Timestamp;
use jobferry::time::whole_seconds;
use serde_json::json;
use tokio::time::sleep;

use super::{
    BRIEF, Server,
    samples::{self, NODES_PER_WORKER},
};

/// How often a kubelet writes the status of a node on which nothing changes.
const HEARTBEAT: Duration = Duration::from_mins(5);
const BRIEF_RUN: Duration = Duration::from_millis(500);

impl Server {
    /// After a write to a mirror. Its one pod has its key.
    pub(super) fn reconcile(self: &Arc<Self>, method: &Method, key: String, mirror: Arc<str>) {
        let has_pod = self.shows("pods", &key, "");
        match *method {
            Method::POST => self.journal.open().mirrors += 1,
            Method::DELETE => {
                self.journal.open().mirrors -= 1;
                return self.remove("pods", &key);
            }
            _ => {}
        }
        match (has_pod, mirror.contains(r#""suspend":true"#)) {
            (false, false) => self.run(key, &mirror),
            (true, true) => self.stop(&key, &["Suspended"], 0),
            (false, true) | (true, false) => {}
        }
    }

    fn run(self: &Arc<Self>, key: String, mirror: &str) {
        let pod = samples::pod_of(self.worker.unwrap_or(0), &key, mirror);
        _ = self.with("pods", |all| all.create(&key, pod));
        let now = whole_seconds(Timestamp::now());
        self.report(&key, json!({"active": 1, "ready": 1, "terminating": 0, "startTime": now}));
        let mut records = self.journal.open();
        records.dispatches += 1;
        records.to_mirror.stop(&key);
        if key.contains(BRIEF) {
            let server = self.clone();
            tokio::spawn(async move {
                sleep(BRIEF_RUN).await;
                server.stop(&key, &["SuccessCriteriaMet", "Complete"], 1);
            });
        }
    }

    fn stop(&self, key: &str, conditions: &[&str], succeeded: u32) {
        self.remove("pods", key);
        let now = whole_seconds(Timestamp::now());
        let met = |kind| json!({"type": kind, "status": "True", "lastProbeTime": now, "lastTransitionTime": now});
        let conditions: Vec<_> = conditions.iter().map(met).collect();
        self.report(key, json!({"active": null, "ready": 0, "succeeded": succeeded, "conditions": conditions}));
    }

    pub(super) async fn send_heartbeats(self: Arc<Self>) {
        let pause = HEARTBEAT / NODES_PER_WORKER as u32;
        sleep(pause.mul_f64(fastrand::f64())).await;
        for number in (0..NODES_PER_WORKER).cycle() {
            let mut node = String::new();
            samples::node(self.worker.unwrap_or(0), number, &mut node);
            _ = self.with("nodes", |all| all.announce("MODIFIED", node));
            sleep(pause).await;
        }
    }
}
