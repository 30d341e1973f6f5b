//! Records Events, behind all other work.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use prometheus::IntCounter;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::Telemetry;
use crate::{
    client::{Api, paths::EVENTS, patiently},
    observe::{Id, Key},
    time::whole_seconds,
};

/// Few, so that in a burst the Events trail the real work instead of slowing it.
const CONCURRENT_WRITES: usize = 2;
/// One more for so many that wait, so that a long burst loses none.
const QUEUED_PER_WRITE: usize = 1000;
const RECOUNT: Duration = Duration::from_millis(100);
const MAX_QUEUED: usize = 50_000;
/// For a server that answers 429.
const PATIENCE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy)]
pub enum Subject {
    Job,
    Node,
}

pub struct Event {
    pub subject: Subject,
    pub object: Id,
    /// Names the Event among its object's, so that the next leader cannot record it again.
    pub occasion: String,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    pub time: Timestamp,
}

pub struct Events {
    queue: mpsc::Sender<(Event, TaskTrackerToken)>,
    unwritten: TaskTracker,
    dropped: IntCounter,
}

impl Events {
    pub(super) fn start(api: &Api, telemetry: &Telemetry) -> prometheus::Result<Self> {
        let dropped = telemetry.counter("jobferry_dropped_events_total", "Events that could not be recorded.")?;
        let (queue, mut queued) = mpsc::channel(MAX_QUEUED);
        let events = Self { queue, unwritten: TaskTracker::new(), dropped: dropped.clone() };
        let api = api.clone();
        tokio::spawn(async move {
            let write = async |(event, _token): (Event, _)| {
                let (path, manifest) = (EVENTS.within(event.namespace()), event.manifest());
                let written = patiently(PATIENCE, || api.create(&path, &manifest)).await;
                if let Some(error) = written.err().filter(|error| error.code() != Some(409)) {
                    tracing::warn!(object = %event.object.key, "cannot record an Event: {error}");
                    dropped.inc();
                }
            };
            let mut writes = FuturesUnordered::new();
            loop {
                let has_slot = writes.len() < CONCURRENT_WRITES + queued.len() / QUEUED_PER_WRITE;
                tokio::select! {
                    Some(event) = queued.recv(), if has_slot => writes.push(write(event)),
                    Some(()) = writes.next() => {}
                    // The queue may grow while all writes hang.
                    () = sleep(RECOUNT), if !has_slot => {}
                    else => break,
                }
            }
        });
        Ok(events)
    }

    pub fn record(&self, event: Event) {
        if self.queue.try_send((event, self.unwritten.token())).is_err() {
            self.dropped.inc();
        }
    }

    pub(super) async fn flush(&self) {
        self.unwritten.close();
        self.unwritten.wait().await;
    }
}

impl Event {
    fn namespace(&self) -> &str {
        match self.subject {
            Subject::Job => &self.object.key.namespace,
            Subject::Node => "default",
        }
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace(), &format!("{}.{}", self.object.uid, self.occasion.to_lowercase()))
    }

    pub fn manifest(&self) -> Value {
        let Id { key, uid, .. } = &self.object;
        let (api_version, kind) = match self.subject {
            Subject::Job => (key.kind.map_or("batch/v1", |kind| &kind.api_version), key.kind_name()),
            Subject::Node => ("v1", "Node"),
        };
        json!({
            "metadata": {"name": self.key().name},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": key.namespace, "name": key.name, "uid": uid},
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "jobferry"},
            "firstTimestamp": whole_seconds(self.time),
            "lastTimestamp": whole_seconds(self.time),
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::scripted::{TOO_MANY, server};

    #[tokio::test]
    async fn an_event_that_is_turned_away_is_written_later() {
        let (api, asked) = server(&[TOO_MANY, (201, "{}")]).await;
        let events = Events::start(&api, &Telemetry::new().unwrap()).unwrap();
        let object = Id { key: Key::new("team", "train"), uid: "u".into(), version: <_>::default() };
        let (occasion, message, time) = ("1".into(), String::new(), Timestamp::UNIX_EPOCH);
        events.record(Event {
            subject: Subject::Job,
            object,
            occasion,
            is_warning: false,
            reason: "Any",
            message,
            time,
        });
        events.flush().await;
        assert_eq!((asked.lock().unwrap().len(), events.dropped.get()), (2, 0));
    }
}
