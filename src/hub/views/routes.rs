//! The paths of the aggregated API, and its answers in JSON.

use std::sync::Arc;

use axum::{
    Router,
    extract::{FromRequestParts, Path, Query, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header, request::Parts};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Views, access::User, logs, refusal::Refusal};
use crate::{
    api::{
        names::is_dns_label,
        views::{self, GROUP, VERSION},
    },
    observe::Key,
};

const API_VERSION: &str = "views.jobferry.io/v1alpha1";

pub fn all(views: Arc<Views>) -> Router {
    let root = views::root();
    Router::new()
        .route(&format!("/apis/{GROUP}"), get(group))
        .route(&root, get(resources))
        .route(&views::WORKERS.all(), get(workers))
        .route(&format!("{root}/namespaces/{{namespace}}/jobs/{{name}}/why"), get(why))
        .route(&format!("{root}/namespaces/{{namespace}}/jobs/{{name}}/log"), get(logs::stream))
        // For `/apis` and the OpenAPI documents, a 404 makes the API server do without.
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "the server could not find the requested resource"))
        .with_state(views)
}

/// The Job that a path names, or with `?kind=jobset` the workload.
pub struct NamedJob(pub Key);

#[derive(Deserialize)]
struct NamedKind {
    kind: Option<String>,
}

impl FromRequestParts<Arc<Views>> for NamedJob {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, state: &Arc<Views>) -> Result<Self, Refusal> {
        let Query(NamedKind { kind }) =
            Query::try_from_uri(&request.uri).map_err(|it| Refusal::bad_request(it.body_text()))?;
        let unknown = || Refusal::bad_request("the hub has no such kind switched on");
        let kind = kind.map(|name| state.shared.kinds.find(&name).ok_or_else(unknown)).transpose()?;
        let named = Path::<(String, String)>::from_request_parts(request, state).await.ok().map(|path| path.0);
        let named = named.filter(|(namespace, name)| is_dns_label(namespace) && name.split('.').all(is_dns_label));
        let (namespace, name) = named.ok_or_else(|| Refusal::bad_request("no Job can have this name"))?;
        Ok(Self(Key { kind, ..Key::new(&namespace, &name) }))
    }
}

pub fn reply(api_version: &str, kind: &str, fields: impl Serialize) -> Response {
    let mut object = json!(fields);
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    ([(header::CONTENT_TYPE, "application/json")], object.to_string()).into_response()
}

async fn group() -> Response {
    let version = json!({"groupVersion": API_VERSION, "version": VERSION});
    reply("v1", "APIGroup", json!({"name": GROUP, "versions": [version], "preferredVersion": version}))
}

/// Without `delete` or `watch`, the namespace controller and the garbage collector leave them alone.
async fn resources() -> Response {
    let resources = json!([
        {"name": "jobs/log", "singularName": "", "namespaced": true, "kind": "Log", "verbs": ["get"]},
        {"name": "jobs/why", "singularName": "", "namespaced": true, "kind": "Why", "verbs": ["get"]},
        {"name": "workers", "singularName": "worker", "namespaced": false, "kind": "Worker", "verbs": ["list"]},
    ]);
    reply("v1", "APIResourceList", json!({"groupVersion": API_VERSION, "resources": resources}))
}

async fn workers(State(views): State<Arc<Views>>, user: User) -> Result<Response, Refusal> {
    user.may_list_workers(&views.shared.context.api).await?;
    Ok(reply(API_VERSION, "WorkerList", views.ask(|hub, _| hub.dispatcher.worker_views()).await?))
}

async fn why(State(views): State<Arc<Views>>, user: User, NamedJob(key): NamedJob) -> Result<Response, Refusal> {
    user.may_get(&views.shared.context.api, &key, "why").await?;
    Ok(reply(API_VERSION, "Why", super::why::explain(&views, &user, &key).await?))
}
