//! Stands in for the kubelets of a cluster. It runs nothing: it reads `sleep N` and `exit N` from a
//! pod's first container, and writes the statuses that a kubelet would.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use jobferry::{
    client::{Api, Watch, paths::PODS},
    observe::{Change, Key},
    time::whole_seconds,
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};

use crate::{
    Ledger,
    objects::{items, key, text},
};

/// Annotation on a pod: when it is deleted, it goes on running until [`Kubelet::exit`].
pub const SLOW_EXIT: &str = "sandbox.jobferry.io/slow-exit";
/// Annotation on a pod: its image never arrives.
pub const SLOW_IMAGE: &str = "sandbox.jobferry.io/slow-image";
const TERMINATED: u8 = 143;

enum Signal {
    Terminate,
    Exit(u8),
}

type Pods = Arc<Mutex<HashMap<Key, mpsc::UnboundedSender<Signal>>>>;

pub struct Kubelet {
    pods: Pods,
    task: Mutex<JoinSet<()>>,
}

#[derive(Clone)]
struct Node {
    cluster: String,
    api: Api,
    ledger: Ledger,
}

impl Kubelet {
    pub(crate) fn start(cluster: &str, api: &Api, ledger: &Ledger) -> Self {
        let (pods, mut task) = (Pods::default(), JoinSet::new());
        task.spawn(Node { cluster: cluster.into(), api: api.clone(), ledger: ledger.clone() }.follow(pods.clone()));
        Self { pods, task: task.into() }
    }

    /// Leaves all further pods to a real kubelet.
    pub(crate) fn retire(&self) {
        self.task.lock().expect("the task").abort_all();
    }

    /// Ends a running pod's container.
    pub fn exit(&self, pod: &Value, code: u8) {
        _ = self.pods.lock().expect("the pods").get(&key(pod)).expect("a started pod").send(Signal::Exit(code));
    }
}

impl Node {
    async fn follow(self, pods: Pods) {
        let mut watch = Watch::new(&self.api, PODS.all(), |json| serde_json::from_str::<Value>(json).map(Some));
        loop {
            let Ok(change) = watch.next().await else { continue };
            let mut pods = pods.lock().expect("the pods");
            let changed = match change {
                Change::Listed(all, _) => all,
                Change::Applied(pod) | Change::Replied(pod) => vec![pod],
                Change::Deleted(key, _) => {
                    pods.remove(&key);
                    continue;
                }
            };
            for pod in changed.into_iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
                let is_deleted = pod["metadata"]["deletionTimestamp"].is_string();
                let signals = pods.entry(key(&pod)).or_insert_with(|| {
                    let (sender, signals) = mpsc::unbounded_channel();
                    tokio::spawn(self.clone().host(pod, signals));
                    sender
                });
                if is_deleted {
                    _ = signals.send(Signal::Terminate);
                }
            }
        }
    }

    /// A pod's whole life. `signals` closes when the pod is gone from the API server.
    async fn host(self, pod: Value, signals: mpsc::UnboundedReceiver<Signal>) {
        let is_deleted = pod["metadata"]["deletionTimestamp"].is_string();
        let mut container = Container { pod, signals, is_deleted, restarts: 0 };
        let code = if is_deleted || container.has(SLOW_IMAGE) {
            container.await_deletion().await;
            TERMINATED
        } else {
            self.run(&mut container).await
        };
        self.report(&container, Some(code)).await;
        container.await_deletion().await;
        _ = self.api.delete(&PODS.at(&key(&container.pod)), &json!({"gracePeriodSeconds": 0})).await;
    }

    async fn run(&self, container: &mut Container) -> u8 {
        loop {
            let entry = self.ledger.start(&self.cluster, &container.pod);
            self.report(container, None).await;
            let code = container.await_exit().await;
            self.ledger.end(entry, code);
            if code == 0 || container.is_deleted || container.pod["spec"]["restartPolicy"] == "Never" {
                return code;
            }
            container.restarts += 1;
            sleep(Duration::from_millis(100 * u64::from(container.restarts))).await;
        }
    }

    async fn report(&self, Container { pod, restarts, .. }: &Container, code: Option<u8>) {
        let now = whole_seconds(Timestamp::now());
        let (phase, is_ready, state) = match code {
            None => ("Running", "True", json!({"running": {"startedAt": now}})),
            Some(code) => {
                let phase = if code == 0 { "Succeeded" } else { "Failed" };
                (phase, "False", json!({"terminated": {"exitCode": code, "finishedAt": now}}))
            }
        };
        let status = |container: &Value| {
            let (name, image) = (&container["name"], &container["image"]);
            json!({"name": name, "image": image, "ready": code.is_none(), "restartCount": restarts, "state": state})
        };
        let statuses: Vec<_> = items(&pod["spec"]["containers"]).iter().map(status).collect();
        let conditions = json!([{"type": "Ready", "status": is_ready}]);
        let patch = json!({"status": {"phase": phase, "conditions": conditions, "containerStatuses": statuses}});
        // Like a kubelet, it tries again if the server was too busy to answer.
        for _ in 0..10 {
            match self.api.patch(&PODS.status_at(&key(pod)), &patch).await {
                Err(error) if error.code().is_none_or(|code| code >= 429) => sleep(Duration::from_secs(1)).await,
                _ => break,
            }
        }
    }
}

struct Container {
    pod: Value,
    signals: mpsc::UnboundedReceiver<Signal>,
    is_deleted: bool,
    restarts: u32,
}

impl Container {
    fn has(&self, annotation: &str) -> bool {
        self.pod["metadata"]["annotations"][annotation].is_string()
    }

    /// The number that follows a word in the command.
    fn argument(&self, word: &str) -> Option<f64> {
        let container = &self.pod["spec"]["containers"][0];
        let parts = items(&container["command"]).iter().chain(items(&container["args"]));
        let mut words = parts.flat_map(|part| text(part).split([' ', ';', '\n']));
        words.find(|each| *each == word).and(words.next())?.parse().ok()
    }

    async fn await_exit(&mut self) -> u8 {
        let time = Duration::try_from_secs_f64(self.argument("sleep").unwrap_or(0.0)).unwrap_or(Duration::MAX);
        let mut end = std::pin::pin!(sleep(time));
        loop {
            let signal = tokio::select! {
                () = &mut end => return self.argument("exit").unwrap_or(0.0) as u8,
                signal = self.signals.recv() => signal,
            };
            match signal {
                Some(Signal::Exit(code)) => return code,
                Some(Signal::Terminate) if self.has(SLOW_EXIT) => self.is_deleted = true,
                Some(Signal::Terminate) | None => {
                    self.is_deleted = true;
                    return TERMINATED;
                }
            }
        }
    }

    async fn await_deletion(&mut self) {
        while !self.is_deleted {
            self.is_deleted = !matches!(self.signals.recv().await, Some(Signal::Exit(_)));
        }
    }
}
