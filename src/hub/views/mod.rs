//! The aggregated API: logs, reasons and room, for users who can reach only the hub's API server.

mod access;
mod front_proxy;
mod listener;
mod logs;
mod pods;
mod refusal;
mod registration;
mod routes;
mod single;
mod slots;
mod why;
mod worker;

use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use tokio::{
    net::TcpListener,
    sync::{Mutex, oneshot, watch},
};

use self::{front_proxy::FrontProxy, refusal::Refusal, slots::Slots};
use super::{Hub, Message, Shared};
use crate::{client::workloads, dispatch::HubJob, observe::Key};

/// It reads the loop's state, and sends the answer itself.
pub type Question = Box<dyn FnOnce(&mut Hub, Timestamp) + Send>;

struct Views {
    shared: Arc<Shared>,
    slots: Slots,
    /// One question at a time is in the loop's inbox, so users cannot crowd out the watches.
    turn: Mutex<()>,
}

/// Whatever fails here is logged and tried again, and never stops the dispatcher.
pub fn serve(shared: &Arc<Shared>, listener: TcpListener) -> anyhow::Result<()> {
    let identity = registration::Identity::new(listener.local_addr()?.port())?;
    let (front_proxy, known) = watch::channel(None);
    let views = Views { shared: shared.clone(), slots: Slots::default(), turn: Mutex::default() };
    tokio::spawn(listener::serve(listener, known.clone(), routes::all(views.into())));
    tokio::spawn(front_proxy::follow(shared.context.api.clone(), identity.clone(), front_proxy));
    tokio::spawn(register_when_ready(shared.clone(), identity, known));
    Ok(())
}

/// An APIService that does not answer breaks discovery for the whole cluster.
async fn register_when_ready(
    shared: Arc<Shared>,
    identity: registration::Identity,
    mut front_proxy: watch::Receiver<Option<FrontProxy>>,
) {
    shared.context.telemetry.ready().await;
    if front_proxy.wait_for(Option::is_some).await.is_ok() {
        registration::keep(&shared.context.api, &identity).await;
    }
}

impl Views {
    async fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Hub, Timestamp) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (_turn, (sender, answer)) = (self.turn.lock().await, oneshot::channel());
        let question = |hub: &mut Hub, now| _ = sender.send(hub.dispatcher.is_synced().then(|| read(hub, now)));
        self.shared.context.tell(Message::Question(Box::new(question))).await;
        answer.await.ok().flatten().ok_or_else(|| Refusal::unavailable("this replica is starting or stopping"))
    }

    /// A fresh read, since the cache may lack a new Job, or hold an earlier one of its name.
    async fn read_job(&self, key: &Key) -> Result<(Arc<HubJob>, String), Refusal> {
        let (api, what) = (&self.shared.context.api, format!("{} {}/{}", key.kind_name(), key.namespace, key.name));
        let found = workloads::find(api, key).await.map_err(Refusal::from_hub)?;
        let json = found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, format!("there is no {what}")))?;
        let json = workloads::with_record(api, key.kind, json).await.map_err(Refusal::from_hub)?;
        let job = self.shared.decode_job(key, &json).map_err(|error| Refusal::from_hub(error.into()))?;
        let foreign = || Refusal::bad_request(format!("the spec.managedBy of {what} does not name jobferry"));
        Ok((job.ok_or_else(foreign)?, json))
    }
}
