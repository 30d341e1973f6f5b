//! Leader election. Every write is a compare-and-swap, and no two clocks are ever compared.

use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{Api, Error, Watch, paths::LEASES};
use crate::observe::{Cache, Change, Decoded, Id, Key, Meta, objects};

/// A standby takes over once it has seen no renewal for this long.
const DURATION: Duration = Duration::from_secs(10);
/// The leader stops writing this long after it sent its last successful renewal.
const TENURE: Duration = Duration::from_secs(7);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(500);
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);

/// Until when this replica may write.
#[derive(Clone)]
pub struct Tenure(watch::Receiver<Option<Instant>>);

impl Tenure {
    /// It reads the monotonic clock, so it is false as soon as a paused process wakes.
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// Returns when [`Tenure::is_held`] may no longer equal `was_held`.
    pub async fn changed(&mut self, was_held: bool) {
        let until = self.0.borrow().filter(|_| was_held);
        tokio::select! {
            Ok(()) = self.0.changed() => {}
            () = crate::time::sleep_until(until) => {}
        }
    }
}

struct Lease {
    id: Id,
    holder: String,
}
objects!(Lease);

impl Lease {
    fn decode(json: &str) -> Decoded<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: Meta,
            spec: Spec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            holder_identity: Option<String>,
        }
        let Wire { metadata, spec } = serde_json::from_str(json)?;
        Ok(Self { id: metadata.id(), holder: spec.holder_identity.unwrap_or_default() })
    }
}

pub struct Candidate {
    api: Api,
    key: Key,
    name: String,
    known: Cache<Lease>,
    /// When we first saw the Lease's current version.
    seen: Instant,
    tenure: watch::Sender<Option<Instant>>,
}

impl Candidate {
    pub fn new(api: &Api, key: Key) -> (Self, Tenure) {
        // A restarted container keeps its host name, and two processes may share one.
        let name = format!("{}_{:016x}", gethostname::gethostname().to_string_lossy(), fastrand::u64(..));
        let (tenure, receiver) = watch::channel(None);
        let api = api.within(REQUEST_DEADLINE);
        (Self { api, key, name, known: Cache::default(), seen: Instant::now(), tenure }, Tenure(receiver))
    }

    /// Takes the Lease whenever it is free, and keeps it.
    pub async fn campaign(&mut self, on_error: impl Fn(&Error)) -> ! {
        let watch = Watch::new(&self.api, LEASES.only(&self.key), |json| Lease::decode(json).map(Some));
        let mut changes = watch.into_stream();
        let mut not_before = Instant::now();
        loop {
            let outcome = tokio::select! {
                Some(change) = changes.next() => change.map(|change| self.observe(change)),
                () = sleep_until(self.turn().max(not_before)), if self.known.is_synced() => {
                    let outcome = self.claim().await;
                    not_before = Instant::now() + RETRY_EVERY;
                    outcome
                }
            };
            outcome.unwrap_or_else(|error| on_error(&error));
        }
    }

    /// Stops leading, and lets a standby take over at once.
    pub async fn resign(mut self) -> Result<(), Error> {
        self.tenure.send_replace(None);
        // A renewal may have been under way.
        self.refresh().await?;
        let Some(lease) = self.known.get(&self.key).filter(|lease| lease.holder == self.name) else { return Ok(()) };
        let patch = lease.id.fence(json!({"spec": {"holderIdentity": null}}));
        self.api.patch(&LEASES.at(&self.key), &patch).await.map(drop)
    }

    fn holder(&self) -> &str {
        self.known.get(&self.key).map_or("", |lease| &lease.holder)
    }

    /// When to write next.
    fn turn(&self) -> Instant {
        match self.holder() {
            "" => self.seen,
            holder if holder == self.name => self.seen + RENEW_EVERY,
            _ => self.seen + DURATION,
        }
    }

    fn observe(&mut self, change: Change<Lease>) {
        if !self.known.apply(change).is_empty() {
            self.seen = Instant::now();
        }
        if self.holder() != self.name {
            self.tenure.send_replace(None);
        }
    }

    async fn claim(&mut self) -> Result<(), Error> {
        let sent = Instant::now();
        let spec = self.spec();
        let answer = match self.known.get(&self.key) {
            Some(lease) => self.api.patch(&LEASES.at(&self.key), &lease.id.fence(json!({"spec": spec}))).await,
            None => {
                let lease = json!({"metadata": {"name": self.key.name}, "spec": spec});
                self.api.create(&LEASES.within(&self.key.namespace), &lease).await
            }
        };
        match answer {
            // The watch may be the part that is broken.
            Err(error) if error.code() == Some(409) => self.refresh().await,
            answer => {
                self.observe(Change::Replied(Lease::decode(&answer?)?));
                self.tenure.send_replace((self.holder() == self.name).then_some(sent + TENURE));
                Ok(())
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), Error> {
        if let Some(json) = self.api.find(&LEASES.at(&self.key)).await? {
            self.observe(Change::Replied(Lease::decode(&json)?));
        }
        Ok(())
    }

    fn spec(&self) -> Value {
        let now = format!("{:.6}", Timestamp::now());
        let mut spec =
            json!({"holderIdentity": self.name, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        if self.holder() != self.name {
            spec["acquireTime"] = now.into();
        }
        spec
    }
}
