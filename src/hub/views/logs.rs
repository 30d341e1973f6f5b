//! Passes a container's log from its worker to the user, as fast as the user reads it.

use std::{io, sync::Arc};

use axum::{
    body::Body,
    extract::{Query, State, rejection::QueryRejection},
    response::Response,
};
use futures::{StreamExt, TryStreamExt, future::ready, stream};
use http::{HeaderValue, header};
use http_body_util::BodyExt;

use super::{
    Views,
    access::User,
    pods::{self, JobPod, Source},
    refusal::Refusal,
    routes::NamedJob,
    slots::Slot,
    worker::JobsWorker,
};
use crate::{
    api::views::{CHOICE_HEADER, LogOptions},
    client::{Error, paths::PODS},
    hub::handshake::Connection,
    observe::Key,
};

pub async fn stream(
    State(views): State<Arc<Views>>,
    user: User,
    NamedJob(key): NamedJob,
    options: Result<Query<LogOptions>, QueryRejection>,
) -> Result<Response, Refusal> {
    user.may_get(&views.shared.context.api, &key, "log").await?;
    let Query(options) = options.map_err(|rejection| Refusal::bad_request(rejection.body_text()))?;
    let slot = views.slots.take(&user.name, &key.namespace)?;
    let (job, _) = views.read_job(&key).await?;
    pods::check_index(&job, options.index)?;
    let worker = JobsWorker::find(&views, &job).await?;
    let source = pods::choose(&worker.list_pods(options.index, JobPod::decode).await?, &job.status, &options)?;
    let log = worker.request(open(&worker.connection, &key.namespace, &source, &options)).await?;
    Ok(respond(log, &source, &worker.connection, slot))
}

async fn open(
    worker: &Connection,
    namespace: &str,
    source: &Source,
    options: &LogOptions,
) -> Result<kube::client::Body, Error> {
    let options =
        LogOptions { container: Some(source.container.clone()), previous: source.previous, pod: None, ..*options };
    let path = options.add_to(PODS.at(&Key::new(namespace, &source.pod)) + "/log");
    Ok(worker.admitted(namespace, || worker.api.open(&path)).await?.into_body())
}

/// If the worker is given up, the answer breaks off, so that nobody takes it for the whole log.
fn respond(log: kube::client::Body, source: &Source, worker: &Connection, slot: Slot) -> Response {
    let (closed, is_closed) = (worker.closed.clone(), worker.closed.clone());
    let bytes = log.into_data_stream().map_err(io::Error::other).take_until(closed.cancelled_owned());
    let end = stream::once(async move {
        drop(slot);
        is_closed.is_cancelled().then(|| Err(io::ErrorKind::ConnectionAborted.into()))
    });
    let mut response = Response::new(Body::from_stream(bytes.chain(end.filter_map(ready))));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if let Some(choice) = source.choice.as_deref().and_then(|choice| choice.parse().ok()) {
        headers.insert(CHOICE_HEADER, choice);
    }
    response
}
