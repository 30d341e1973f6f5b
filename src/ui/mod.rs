//! The fleet's page: read-only, on loopback, with the user's own credentials.
//!
//! No part of a request becomes a path on the hub. The only requests that a view causes are about a listed Job.

mod feed;
mod gate;
mod gauge;
mod html;
mod job;
mod overview;
mod search;

use std::sync::Arc;

use anyhow::{Context, Result};
use askama::Template;
use axum::{
    Router,
    extract::{Query, Request, State},
    middleware::{self, Next},
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::{net::TcpListener, sync::Notify};

use self::{
    feed::{Feed, Objects},
    gate::Gate,
};
use crate::{
    api::views::WorkerList,
    client::{
        Api, Error, Watch,
        paths::{QUEUES, WORKER_CLUSTERS, workload},
        workloads,
    },
    kinds::KindRef,
    summary::{Claims, JobSummary, QueueSummary, WorkerSummary},
};

/// Each with its content type.
const FILES: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("web/page.css")),
    ("live.js", "text/javascript; charset=utf-8", include_str!("web/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("web/icon.svg")),
];

pub enum Scope {
    /// With the namespace for a user who may not list them all.
    AllOr(String),
    Only(String),
}

pub struct Site {
    api: Api,
    /// The hub's address.
    server: String,
    /// Empty for all.
    namespace: String,
    /// The user's rights chose the namespace.
    is_confined: bool,
    claims: Claims,
    jobs: Feed<Objects<JobSummary>>,
    /// The workloads of the other kinds.
    others: Vec<(KindRef, Feed<Objects<JobSummary>>)>,
    workers: Feed<Objects<WorkerSummary>>,
    queues: Feed<Objects<QueueSummary>>,
    room: Feed<WorkerList>,
    looked: Arc<Notify>,
}

impl Site {
    /// Returns once the Jobs are listed.
    pub async fn open(api: Api, server: String, scope: Scope, claims: Claims) -> Result<Self> {
        let workers = Watch::new(&api, WORKER_CLUSTERS.all(), |json| WorkerSummary::decode(json).map(Some));
        let queues = Watch::new(&api, QUEUES.all(), |json| QueueSummary::decode(json).map(Some));
        let (workers, queues) =
            (feed::follow(workers.into_stream(), |it| &it.key), feed::follow(queues.into_stream(), |it| &it.key));
        let looked = Arc::new(Notify::new());
        let room = feed::poll_room(api.clone(), looked.clone());
        let (jobs, namespace, is_confined) = match scope {
            Scope::Only(namespace) => (follow_jobs(&api, &namespace).await, namespace, false),
            Scope::AllOr(namespace) => match follow_jobs(&api, "").await {
                Err(error) if error.code() == Some(403) => (follow_jobs(&api, &namespace).await, namespace, true),
                jobs => (jobs, String::new(), false),
            },
        };
        let jobs = jobs.context("cannot list Jobs")?;
        let kinds = workloads::published_kinds(&api).await?;
        let others = kinds.iter().map(|kind| (kind, follow_kind(&api, Some(kind), &namespace))).collect();
        Ok(Self { api, server, namespace, is_confined, claims, jobs, others, workers, queues, room, looked })
    }

    /// Returns the page's address, and the work of serving it.
    pub fn serve(self, listener: TcpListener) -> Result<(String, impl IntoFuture<Output = std::io::Result<()>>)> {
        let gate = Gate::new()?;
        let root = format!("/{}/", gate.secret());
        let mut routes = Router::new()
            .route(root.trim_end_matches('/'), get(Redirect::temporary(&root)))
            .route(&root, get(overview))
            .route(&format!("{root}job"), get(job));
        for (name, kind, text) in FILES {
            routes = routes.route(&format!("{root}{name}"), get(([(CONTENT_TYPE, kind)], text)));
        }
        let routes = routes.layer(middleware::from_fn_with_state(gate, guard)).with_state(Arc::new(self));
        Ok((format!("http://{}{root}", listener.local_addr()?), axum::serve(listener, routes)))
    }
}

async fn follow_jobs(api: &Api, namespace: &str) -> Result<Feed<Objects<JobSummary>>, Error> {
    let mut jobs = follow_kind(api, None, namespace);
    _ = jobs.changed().await;
    let error = jobs.borrow().error.clone();
    error.map_or(Ok(jobs), Err)
}

fn follow_kind(api: &Api, kind: Option<KindRef>, namespace: &str) -> Feed<Objects<JobSummary>> {
    let path = workload(kind).within(namespace);
    feed::follow(workloads::watch(api, kind, (namespace, &path), move |json| JobSummary::decode(kind, json)), |job| {
        &job.key
    })
}

async fn guard(State(gate): State<Gate>, request: Request, next: Next) -> impl IntoResponse {
    let response = match gate.admit(request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (StatusCode::FORBIDDEN, refusal.to_string()).into_response(),
    };
    (gate::HEADERS, response)
}

async fn overview(State(site): State<Arc<Site>>, Query(search): Query<search::Search>) -> Response {
    site.looked.notify_one();
    render(&overview::Page::new(&site, search))
}

async fn job(State(site): State<Arc<Site>>, Query(choice): Query<job::Choice>) -> Response {
    render(&job::Page::load(&site, choice).await)
}

fn render(page: &impl Template) -> Response {
    page.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}
