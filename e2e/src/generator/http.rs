//! The HTTP side of a stand-in: TLS, paths, watches, and the faults that it can be given.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Method, Request, Response,
    body::{Bytes, Frame, Incoming},
    header::RETRY_AFTER,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, timeout_at},
};
use tokio_rustls::TlsAcceptor;

use super::{
    Server,
    store::{NOT_FOUND, Page, Refusal},
};

type Body = UnsyncBoxBody<Bytes, !>;

const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410}}\n";

#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// The time of a round trip.
    pub distance: Duration,
    pub hangs: bool,
    /// It answers 429, and asks for a pause of a second. Leases and `/livez` are exempt.
    pub throttles: bool,
}

/// What a request's URL says.
struct Target {
    plural: String,
    namespace: String,
    name: Option<String>,
    query: HashMap<String, String>,
}

pub async fn serve(server: Arc<Server>, listener: TcpListener, tls: TlsAcceptor) {
    while let Ok((socket, _)) = listener.accept().await {
        let (server, tls) = (server.clone(), tls.clone());
        tokio::spawn(async move {
            socket.set_nodelay(true)?;
            // TCP and TLS take a round trip each.
            server.travel(2.0).await;
            let socket = TokioIo::new(tls.accept(socket).await?);
            http1::Builder::new().serve_connection(socket, service_fn(|request| answer(&server, request))).await?;
            anyhow::Ok(())
        });
    }
}

async fn answer(server: &Arc<Server>, request: Request<Incoming>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    server.travel(0.5).await;
    let outcome = match (head.uri.path(), Target::read(&head.uri)) {
        ("/livez" | "/metrics", _) => Ok(whole("ok")),
        ("/version", _) => Ok(whole(r#"{"gitVersion":"v1.34.3"}"#)),
        (_, Some(target)) => route(server, &head.method, &target, str::from_utf8(&body)?),
        (_, None) => Err(NOT_FOUND),
    };
    server.travel(0.5).await;
    outcome.map(Response::new).or_else(|Refusal(code, reason)| {
        let status = json!({"kind": "Status", "code": code, "reason": reason, "message": reason}).to_string();
        let response = Response::builder().status(code);
        Ok(if code == 429 { response.header(RETRY_AFTER, 1) } else { response }.body(whole(status))?)
    })
}

fn route(server: &Arc<Server>, method: &Method, target: &Target, body: &str) -> Result<Body, Refusal> {
    let Target { plural, namespace, name, .. } = target;
    if server.faults.borrow().throttles && plural != "leases" {
        server.journal.open().throttled += 1;
        return Err(Refusal(429, "TooManyRequests"));
    }
    let object = match (method, name) {
        _ if plural == "selfsubjectaccessreviews" => r#"{"status":{"allowed":true}}"#.into(),
        (&Method::GET, None) => return read(server, target),
        (&Method::GET, Some(name)) => server.with(plural, |all| all.get(&format!("{namespace}/{name}")))??,
        _ => server.write(method, plural, namespace, name.as_deref(), body)?,
    };
    Ok(whole(object.to_string()))
}

/// Of field selectors, only the one for failed pods counts: no pod fails, and none is kept once it has ended.
fn read(server: &Arc<Server>, target: &Target) -> Result<Body, Refusal> {
    let parameter = |name| target.query.get(name).map_or("", String::as_str);
    let plural = if parameter("fieldSelector") == "status.phase=Failed" { "failedpods" } else { &target.plural };
    if !parameter("watch").is_empty() {
        let [seen, seconds] = ["resourceVersion", "timeoutSeconds"].map(|name| parameter(name).parse().unwrap_or(0));
        return watch(server, plural, seen, Instant::now() + Duration::from_secs(seconds));
    }
    let labels = parameter("labelSelector").split(',').filter_map(|pair| pair.split_once('='));
    let page = Page {
        prefix: &if target.namespace.is_empty() { String::new() } else { format!("{}/", target.namespace) },
        labels: labels.map(|(key, value)| format!(r#""{key}":"{value}""#)).collect(),
        limit: parameter("limit").parse().unwrap_or(u32::MAX as usize),
        token: parameter("continue"),
    };
    server.with(plural, |all| all.list(&page)).map(whole)
}

/// It ends with a bookmark, as an API server's does.
fn watch(server: &Arc<Server>, plural: &str, seen: u64, end: Instant) -> Result<Body, Refusal> {
    let start = (server.clone(), plural.to_owned(), server.with(plural, |all| all.version.subscribe())?, seen);
    let chunks = stream::unfold(Some(start), move |state| async move {
        let (server, plural, mut newest, mut seen) = state?;
        if Instant::now() >= end || timeout_at(end, newest.wait_for(|newest| *newest > seen)).await.is_err() {
            let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": seen.to_string()}}});
            return Some((format!("{bookmark}\n"), None));
        }
        let Some((since, lines)) = server.with(&plural, |all| all.events(&mut seen)).ok()? else {
            return Some((EXPIRED.into(), None));
        };
        server.travel_from(since.into(), 0.5).await;
        Some((lines, Some((server, plural, newest, seen))))
    });
    Ok(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into())))).boxed_unsync())
}

fn whole(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).boxed_unsync()
}

impl Server {
    async fn travel(&self, round_trips: f64) {
        self.travel_from(Instant::now(), round_trips).await;
    }

    /// Waits until a message that left at `start` has crossed the network.
    async fn travel_from(&self, start: Instant, round_trips: f64) {
        let faults = self.faults.subscribe().wait_for(|faults| !faults.hangs).await.map(|faults| *faults);
        let left = faults.unwrap_or_default().distance.mul_f64(round_trips).saturating_sub(start.elapsed());
        if !left.is_zero() {
            sleep(left).await;
        }
    }
}

impl Target {
    fn read(url: &hyper::Uri) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let parts: Vec<_> = url.path().split('/').skip(if url.path().starts_with("/apis/") { 4 } else { 3 }).collect();
        let (namespace, plural, rest) = match parts[..] {
            ["namespaces", namespace, plural, ref rest @ ..] => (namespace, plural, rest),
            [plural, ref rest @ ..] => ("", plural, rest),
            [] => return None,
        };
        let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        Some(Self {
            plural: plural.into(),
            namespace: decode(namespace),
            name: rest.first().map(|name| decode(name)),
            query: pairs.map(|(name, value)| (name.into(), decode(value))).collect(),
        })
    }
}
