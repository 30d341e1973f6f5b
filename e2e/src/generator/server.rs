//! One cluster's objects, and the writes to them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use hyper::Method;
use jiff::Timestamp;
use jobferry::time::whole_seconds;
use sandbox::RUNTIME;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_rustls::TlsAcceptor;

use super::{
    BRIEF, Faults, Journal, http,
    merge::{fields, merged},
    samples,
    store::{Collection, FIRST_VERSION, NOT_FOUND, Refusal},
};

const RESOURCES: &str = "configmaps events failedpods jobs leases limitranges namespaces nodes persistentvolumeclaims \
    pods priorityclasses queues resourcequotas runtimeclasses secrets serviceaccounts services workerclusters";

pub struct Server {
    /// Its number; `None` for the hub.
    pub(super) worker: Option<usize>,
    pub(super) port: u16,
    pub faults: watch::Sender<Faults>,
    pub(super) journal: Journal,
    collections: HashMap<&'static str, Mutex<Collection>>,
}

impl Server {
    pub(super) fn start(worker: Option<usize>, tls: &TlsAcceptor, journal: &Journal) -> Result<Arc<Self>> {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let collections = RESOURCES.split(' ').map(|plural| (plural, Mutex::default())).collect();
        let (port, faults) = (listener.local_addr()?.port(), watch::Sender::default());
        let server = Arc::new(Self { worker, port, faults, journal: journal.clone(), collections });
        RUNTIME.spawn(http::serve(server.clone(), listener, tls.clone()));
        if worker.is_some() {
            RUNTIME.spawn(server.clone().send_heartbeats());
        }
        Ok(server)
    }

    pub(super) fn with<T>(&self, plural: &str, work: impl FnOnce(&mut Collection) -> T) -> Result<T, Refusal> {
        Ok(work(&mut self.collections.get(plural).ok_or(NOT_FOUND)?.lock().expect("a collection")))
    }

    pub(super) fn fill(&self, plural: &str, count: usize, write: impl Fn(usize, &mut String) + Send + 'static) {
        self.with(plural, |all| all.filler = Some((count, Box::new(write)))).expect("a known resource");
    }

    pub(super) fn add(&self, plural: &str, namespace: &str, object: Value) {
        self.create(plural, namespace, &object.to_string()).expect("a new object");
    }

    /// Stores a Job that is complete as it is.
    pub fn submit(&self, key: &str, job: String) {
        self.with("jobs", |all| all.create(key, job)).flatten().expect("a new Job");
    }

    pub fn edit(&self, plural: &str, key: &str, patch: &Value) {
        self.with(plural, |all| all.patch(key, &patch.to_string())).flatten().expect("an object to edit");
    }

    pub fn remove(&self, plural: &str, key: &str) {
        _ = self.with(plural, |all| all.delete(key, ""));
    }

    pub fn keys(&self, plural: &str) -> Vec<String> {
        self.with(plural, |all| all.objects.keys().cloned().collect()).unwrap_or_default()
    }

    pub fn count(&self, plural: &str) -> usize {
        self.with(plural, |all| all.objects.len()).unwrap_or(0)
    }

    /// Whether the object's JSON holds this text.
    pub fn shows(&self, plural: &str, key: &str, text: &str) -> bool {
        self.with(plural, |all| all.get(key)).flatten().is_ok_and(|object| object.contains(text))
    }

    /// A write of the hub's, with all that follows from it.
    pub(super) fn write(
        self: &Arc<Self>,
        method: &Method,
        plural: &str,
        namespace: &str,
        name: Option<&str>,
        body: &str,
    ) -> Result<Arc<str>, Refusal> {
        self.journal.open().writes += usize::from(plural != "leases");
        let key = format!("{namespace}/{}", name.unwrap_or_default());
        let (key, object) = match *method {
            Method::POST => self.create(plural, namespace, body)?,
            Method::PATCH => self.with(plural, |all| all.patch(&key, body))?.map(|object| (key, object))?,
            Method::DELETE => self.with(plural, |all| all.delete(&key, body))?.map(|object| (key, object))?,
            _ => return Err(Refusal(405, "MethodNotAllowed")),
        };
        match (plural, self.worker) {
            ("jobs", Some(_)) => self.reconcile(method, key, object.clone()),
            ("jobs", None) if key.contains(BRIEF) && body.contains(r#""Complete""#) => self.remove(plural, &key),
            ("jobs", None) => self.journal.open().to_write.stop(&key),
            _ => {}
        }
        Ok(object)
    }

    fn create(&self, plural: &str, namespace: &str, body: &str) -> Result<(String, Arc<str>), Refusal> {
        let name = fields(body).get("metadata").and_then(|metadata| fields(metadata).remove("name"));
        let key = format!("{namespace}/{}", name.ok_or(Refusal(422, "Invalid"))?.trim_matches('"'));
        let (uid, now) = (samples::uid(fastrand::u64(..)), whole_seconds(Timestamp::now()));
        let managed = if plural == "jobs" { samples::job_managed_fields() } else { "null" };
        let additions = format!(
            r#"{{"metadata":{{"namespace":"{namespace}","uid":"{uid}","resourceVersion":"{FIRST_VERSION}","generation":1,
            "creationTimestamp":"{now}","managedFields":{managed}}},"status":{{}}}}"#
        );
        let object = merged(body, &additions);
        self.with(plural, |all| all.create(&key, object))?.map(|object| (key, object))
    }

    pub(super) fn report(&self, mirror: &str, status: Value) {
        self.journal.open().to_write.start(mirror);
        _ = self.with("jobs", |all| all.patch(mirror, &json!({"status": status}).to_string()));
    }
}
