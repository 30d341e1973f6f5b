//! The control loop: take what has arrived, decide, and sleep. It owns all state and never waits for a request.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::mpsc::{self, Receiver},
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Context, Telemetry, events::Events};
use crate::{
    api::names,
    client::{Api, Error, lease::Candidate},
    observe::Key,
    time::{between, sleep_until},
};

/// Senders queue in turn when it is full, so a busy one cannot crowd out a quiet one.
const INBOX_SIZE: usize = 128;
/// For requests under way and Events, and again for the Lease to be released.
const STOP_GRACE: Duration = Duration::from_secs(1);

pub trait Controller: Send + 'static {
    type Message: Send + 'static;
    /// The name of its Lease in our namespace.
    const LEASE: &str;

    fn receive(&mut self, message: Self::Message, now: Timestamp);
    fn set_leading(&mut self, is_leading: bool);
    /// Sends what is due, and returns when to decide again even if nothing arrives.
    fn decide(&mut self, now: Timestamp) -> Option<Timestamp>;
    /// Its caches have been filled.
    fn is_synced(&self) -> bool;
    /// Hands over the Events that it still holds.
    fn flush(&mut self);
}

/// Runs a controller as one of several replicas, until `stop`.
pub async fn run<C: Controller>(
    api: Api,
    telemetry: Telemetry,
    stop: CancellationToken,
    start: impl FnOnce(Arc<Context<C::Message>>) -> anyhow::Result<C>,
) -> anyhow::Result<()> {
    let (outbox, inbox) = mpsc::channel(INBOX_SIZE);
    let (mut candidate, tenure) = Candidate::new(&api, Key::new(names::NAMESPACE, C::LEASE));
    let events = Events::start(&api, &telemetry)?;
    let context = Arc::new(Context { api, telemetry, events, tenure, outbox, requests: TaskTracker::new() });
    let warn = |error: &Error| {
        let hint = if error.is_not_found() { "; run: kubectl create namespace jobferry-system" } else { "" };
        tracing::warn!("cannot use the Lease {}/{}: {error}{hint}", names::NAMESPACE, C::LEASE);
    };
    let campaign = async {
        // Until its caches are full, a replica could only keep the Lease from others.
        context.telemetry.ready().await;
        candidate.campaign(warn).await
    };
    let leader = context.telemetry.gauge("jobferry_leader", "1 while this replica leads.")?;
    let terms = context.telemetry.counter("jobferry_leader_terms_total", "Times that it became the leader.")?;
    let control = Loop { controller: start(context.clone())?, context: context.clone(), inbox, leader, terms };
    tokio::select! {
        done = tokio::spawn(control.run(stop)) => done?,
        never = campaign => match never {},
    }
    if let Ok(Err(error)) = timeout(STOP_GRACE, candidate.resign()).await {
        warn(&error);
    }
    Ok(())
}

struct Loop<C: Controller> {
    controller: C,
    context: Arc<Context<C::Message>>,
    inbox: Receiver<C::Message>,
    leader: prometheus::IntGauge,
    terms: prometheus::IntCounter,
}

impl<C: Controller> Loop<C> {
    async fn run(mut self, stop: CancellationToken) {
        let (mut tenure, mut messages, mut is_leading) = (self.context.tenure.clone(), Vec::new(), false);
        while !stop.is_cancelled() {
            if tenure.is_held() != is_leading {
                is_leading = !is_leading;
                tracing::info!("{}", if is_leading { "became the leader" } else { "stopped being the leader" });
                self.leader.set(is_leading.into());
                self.terms.inc_by(is_leading.into());
                self.controller.set_leading(is_leading);
            }
            let wake = self.decide();
            tokio::select! {
                () = stop.cancelled() => {}
                _ = self.inbox.recv_many(&mut messages, INBOX_SIZE) => {}
                () = tenure.changed(is_leading) => {}
                () = sleep_until(wake) => {}
            }
            let now = Timestamp::now();
            messages.drain(..).for_each(|message| self.controller.receive(message, now));
        }
        _ = timeout(STOP_GRACE, self.finish()).await;
    }

    fn decide(&mut self) -> Option<Instant> {
        if self.controller.is_synced() {
            self.context.telemetry.set_ready();
        }
        let now = Timestamp::now();
        let wait = between(now, self.controller.decide(now)?);
        Instant::now().checked_add(wait)
    }

    /// Lets the requests under way end, so that the next leader finds their effects.
    async fn finish(&mut self) {
        self.context.requests.close();
        loop {
            tokio::select! {
                biased;
                Some(message) = self.inbox.recv() => self.controller.receive(message, Timestamp::now()),
                () = self.context.requests.wait() => break,
            }
        }
        self.controller.flush();
        self.context.events.flush().await;
    }
}
