//! The worker that a Job is on or has ended on, and the Job's pods there.

use std::sync::Arc;

use super::{Views, pods, refusal::Refusal};
use crate::{
    api::names,
    client::{
        Error, list,
        paths::{PODS, with},
    },
    dispatch::HubJob,
    hub::handshake::Connection,
    observe::{Decoded, Name},
};

pub struct JobsWorker {
    pub name: Name,
    pub connection: Arc<Connection>,
    /// The path of the Job's namespace's pods, and the selector of the Job's among them.
    pods: (String, String),
}

impl JobsWorker {
    /// A finished Job's record still names its last worker.
    pub async fn find(views: &Views, job: &HubJob) -> Result<Self, Refusal> {
        let Some(place) = job.record.as_ref().and_then(|record| record.place.as_ref()) else {
            return Err(pods::absence(&job.status, "the Job is on no worker"));
        };
        let (name, cluster) = (place.worker.clone(), place.cluster.clone());
        let found = views.ask(move |hub, _| hub.dispatcher.worker_of(&cluster).map(|name| hub.links.connection(name)));
        let gone = || Refusal::bad_request(format!("the Job's worker {name} is no longer registered"));
        let connection = found.await?.ok_or_else(gone)?.ok_or_else(|| not_ready(&name))?;
        let selector = names::pods_of(&views.shared.owner, &job.id.uid);
        Ok(Self { name, connection, pods: (PODS.within(&job.id.key.namespace), selector) })
    }

    pub async fn list_pods<T>(&self, index: Option<u32>, decode: fn(&str) -> Decoded<T>) -> Result<Vec<T>, Refusal> {
        let (path, selector) = &self.pods;
        let index = index.map_or_else(String::new, |index| format!(",{}={index}", pods::INDEX));
        let path = with(path, "labelSelector", format!("{selector}{index}"));
        Ok(self.request(list(&self.connection.api, &path, &|json| decode(json).map(Some))).await?.0)
    }

    /// It ends at once when the link gives the worker up.
    pub async fn request<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Refusal> {
        let answer = self.connection.closed.run_until_cancelled(request).await;
        answer.ok_or_else(|| not_ready(&self.name))?.map_err(|error| Refusal::from_worker(&self.name, error))
    }
}

fn not_ready(worker: &str) -> Refusal {
    Refusal::unavailable(format!("the Job's worker {worker} is not Ready"))
}
