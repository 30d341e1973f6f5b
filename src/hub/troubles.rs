//! Watches a worker for signs of trouble, and writes them as Events on hub Jobs.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::{
    Message, Shared,
    link::{Feed, Report, Session},
};
use crate::{
    agenda::Failure,
    api::names,
    client::{
        Api, Error, Watch,
        paths::{EVENTS, PODS, with},
    },
    dispatch::{Dispatcher, Pod, WorkerInput},
    observe::{Change, Decoded},
    server::{Event, Subject},
    time::doubled,
    trouble::{Folds, Shown, Sign, Warning},
};

/// The control loop takes no more at once, however long a list is.
const BATCH: usize = 256;

#[derive(Clone)]
pub struct Lookout {
    pub api: Api,
    pub session: Session,
    pub shared: Arc<Shared>,
}

impl Lookout {
    /// The dispatcher's watch of unfinished pods. The signs in ours are told on the way, and are not cached.
    pub fn pods(self) -> Feed {
        let (api, owner) = (self.api.clone(), self.shared.owner.clone());
        let watch = Watch::new(&self.api, with(&PODS.all(), "fieldSelector", Pod::UNFINISHED), move |json| {
            let pod = Pod::decode(json, &owner)?;
            let signs = pod.occupant.job.as_ref().and_then(|_| scrubbed(&api, Sign::in_pod(json)).ok().flatten());
            Ok(Some((pod, signs)))
        });
        let next = |(lookout, mut watch): (Self, Watch<_>)| async move {
            let mut all = Vec::new();
            let part = |(pod, signs): (_, Option<Box<[Sign]>>)| {
                all.extend(signs.into_iter().flatten());
                pod
            };
            let input = watch.next().await.map(|change| WorkerInput::Pods(change.map(part)));
            lookout.tell(all).await;
            Some((input, (lookout, watch)))
        };
        stream::unfold((self, watch), next).boxed()
    }

    /// Follows what [`Lookout::pods`] cannot show: a pod that fails leaves that watch with its previous state.
    /// Dispatching needs none of this, so a failure here leaves the worker Ready.
    pub async fn run(self) -> ! {
        let ours = with(&PODS.all(), "labelSelector", format!("{}={}", names::OWNER, self.shared.owner));
        let failed = self.follow(with(&ours, "fieldSelector", "status.phase=Failed"), Sign::in_pod);
        let warnings = with(&EVENTS.all(), "fieldSelector", "type=Warning");
        tokio::join!(failed, self.follow(warnings, |json| Sign::in_event(json).map(Vec::from_iter))).0
    }

    async fn follow(&self, path: String, read: fn(&str) -> Decoded<Vec<Sign>>) -> ! {
        let (api, mut failures) = (self.api.clone(), 0);
        let mut watch = Watch::new(&self.api, path.clone(), move |json| scrubbed(&api, read(json)));
        loop {
            match watch.next().await {
                Ok(Change::Listed(all, _)) => self.tell(all.into_iter().flatten().collect()).await,
                Ok(Change::Applied(signs) | Change::Replied(signs)) => {
                    failures = 0;
                    self.tell(signs.into()).await;
                }
                Ok(Change::Deleted(..)) => {}
                Err(error) => {
                    tracing::warn!(worker = %self.session.worker, path, "cannot watch for trouble with pods: {error}");
                    failures += 1;
                    tokio::time::sleep(doubled(Duration::from_secs(1), failures, Duration::from_mins(1))).await;
                }
            }
        }
    }

    async fn tell(&self, signs: Vec<Sign>) {
        for batch in signs.chunks(BATCH) {
            // Until the hub's Jobs are listed, no sign would find its Job.
            self.shared.context.telemetry.ready().await;
            self.shared.context.tell(Message::Link(self.session.clone(), Report::Signs(batch.into()))).await;
        }
    }
}

fn scrubbed(api: &Api, signs: Decoded<Vec<Sign>>) -> Decoded<Option<Box<[Sign]>>> {
    let signs: Box<[_]> = signs?.into_iter().map(|sign| Sign { text: api.scrub(&sign.text), ..sign }).collect();
    Ok((!signs.is_empty()).then_some(signs))
}

pub fn advance(folds: &mut Folds, dispatcher: &Dispatcher, shared: &Shared, now: Timestamp) {
    folds.sweep(now, |job| dispatcher.has_job(job), |worker, pod| dispatcher.has_pod(worker, pod));
    folds.next(now).into_iter().for_each(|warning| send(warning, shared));
}

fn send(warning: Warning, shared: &Shared) {
    let (api, sent) = (shared.context.api.clone(), Box::new(warning.clone()));
    let request = async move {
        let warn = |error: &Error| tracing::warn!(object = %warning.run.job.key, "cannot record an Event: {error}");
        write(&api, &warning).await.inspect_err(warn).map_err(Failure::from)
    };
    shared.context.send(request, |answer| Message::Warned(sent, answer.ok()));
}

/// Returns what the Event shows then. It reads first, since the Event may have expired, or be an earlier leader's.
async fn write(api: &Api, warning: &Warning) -> Result<Shown, Error> {
    let Warning { run, reason, shown, .. } = warning;
    let event = Event {
        subject: Subject::Job,
        object: run.job.clone(),
        occasion: warning.occasion(),
        is_warning: true,
        reason,
        message: shown.message.clone(),
        time: shown.last_timestamp,
    };
    let key = event.key();
    let Some(stored) = api.find(&EVENTS.at(&key)).await? else {
        let mut manifest = event.manifest();
        manifest["count"] = shown.count.into();
        return api.create(&EVENTS.within(&key.namespace), &manifest).await.map(|_| shown.clone());
    };
    let stored: Shown = serde_json::from_str(&stored)?;
    let Some(next) = shown.over(&stored) else { return Ok(stored) };
    api.patch(&EVENTS.at(&key), &json!(next)).await.map(|_| next)
}
