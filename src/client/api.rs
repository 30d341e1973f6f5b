//! Requests to one API server, as JSON text. Each has a deadline, and a server never repeats one.

use std::{
    error::Error as StdError,
    io,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use futures::{Stream, TryStreamExt};
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};
use tower::{BoxError, ServiceBuilder};

use super::{Error, Meter, paths};
use crate::text::clean;

/// Longer than the 10 s that an admission webhook gets by default, so that its failure reaches us.
const DEADLINE: Duration = Duration::from_secs(15);
const MAX_PAGE_BYTES: usize = 64 << 20;
/// etcd stores at most 1.5 MiB of protobuf per object by default, and JSON is longer.
const MAX_OBJECT_BYTES: usize = 16 << 20;
/// A connection keeps its buffer, which would grow to 400 KiB with one list.
const READ_BYTES: usize = 32 << 10;
const MAX_MESSAGE_BYTES: usize = 1024;
const JSON: &str = "application/json";
const USER_AGENT: &str = concat!("jobferry/", env!("CARGO_PKG_VERSION"));

/// A request's content type and body.
type Payload<'a> = Option<(&'static str, &'a Value)>;

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// It can be replaced while connections stay open.
    token: Arc<RwLock<Option<SecretString>>>,
    deadline: Duration,
    meter: Option<Arc<Meter>>,
    wants_metadata: bool,
    /// How long it waits in all for a server that turns a request away as one too many.
    patience: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    reason: String,
    message: String,
}

impl Api {
    /// kube's default stack repeats a POST after a 5xx, which could create a mirror long after we
    /// withdrew it, and has no `TCP_NODELAY` or keep-alive.
    pub fn new(config: &Config) -> kube::Result<Self> {
        let connector = config.rustls_https_connector_with_connector(tcp())?;
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_buf_size(READ_BYTES)
            .build(connector);
        let mut config = config.clone();
        let token = Arc::new(config.auth_info.token.take().into());
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(pool);

        Ok(Self {
            client: kube::Client::new(service, ""),
            token,
            deadline: DEADLINE,
            meter: None,
            wants_metadata: false,
            patience: Duration::ZERO,
        })
    }

    /// For a person's kubeconfig, with all that kubectl would honour in it.
    pub fn for_command(mut config: Config) -> kube::Result<Self> {
        // Logs and watches may be quiet for long.
        config.read_timeout = None;
        // kube would repeat each 503 for minutes, which is how an aggregated API says that it is down.
        config.default_retry = false;
        Ok(Self {
            client: config.try_into()?,
            token: Arc::default(),
            deadline: DEADLINE,
            meter: None,
            wants_metadata: false,
            patience: Duration::from_secs(10),
        })
    }

    pub fn set_token(&self, token: Option<SecretString>) {
        *self.token.write().unwrap_or_else(PoisonError::into_inner) = token;
    }

    fn with_token<T>(&self, read: impl FnOnce(&str) -> T) -> Option<T> {
        self.token.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(|token| read(token.expose_secret()))
    }

    pub fn metered(self, meter: Meter) -> Self {
        Self { meter: Some(meter.into()), ..self }
    }

    /// The same connections, for lists and watches that bring only the objects' metadata.
    pub fn for_metadata(&self) -> Self {
        Self { wants_metadata: true, ..self.clone() }
    }

    /// The same connections, with another deadline.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub async fn get(&self, path: &str) -> Result<String, Error> {
        self.call(Method::GET, path, None).await
    }

    /// `None` if the object does not exist.
    pub async fn find(&self, path: &str) -> Result<Option<String>, Error> {
        self.get(path).await.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<String, Error> {
        self.call(Method::POST, path, Some((JSON, object))).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<String, Error> {
        self.call(Method::PUT, path, Some((JSON, object))).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<String, Error> {
        self.call(Method::PATCH, path, Some(("application/merge-patch+json", patch))).await
    }

    /// A server-side apply, which takes these fields from other managers.
    pub async fn apply(&self, path: &str, manager: &str, object: &Value) -> Result<String, Error> {
        let path = paths::with(&paths::with(path, "fieldManager", manager), "force", true);
        self.call(Method::PATCH, &path, Some(("application/apply-patch+yaml", object))).await
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<String, Error> {
        self.call(Method::DELETE, path, Some((JSON, options))).await
    }

    /// A streamed answer. The deadline covers only its start.
    pub async fn open(&self, path: &str) -> Result<Response<Body>, Error> {
        self.timed(&Method::GET, path, self.send(Method::GET, path, None)).await
    }

    /// The lines of a streamed answer. The deadline covers only its start.
    pub async fn lines(&self, path: &str) -> Result<impl Stream<Item = Result<String, Error>> + use<>, Error> {
        let body = self.open(path).await?.into_body();
        let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        Ok(FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_OBJECT_BYTES)).map_err(|error| match error {
            LinesCodecError::MaxLineLengthExceeded => Error::TooLarge,
            LinesCodecError::Io(_) => Error::NoAnswer("the stream was cut".into()),
        }))
    }

    /// Makes text from the server safe to show.
    pub fn scrub(&self, text: &str) -> String {
        clean(self.with_token(|token| text.replace(token, "[token]")).as_deref().unwrap_or(text), MAX_MESSAGE_BYTES)
    }

    /// Hands over the answer in pieces, as it arrives.
    pub(super) async fn get_in_pieces(&self, path: &str, take: impl FnMut(&[u8])) -> Result<(), Error> {
        self.exchange(Method::GET, path, None, MAX_PAGE_BYTES, take).await
    }

    async fn call(&self, method: Method, path: &str, body: Payload<'_>) -> Result<String, Error> {
        let mut bytes = Vec::new();
        self.exchange(method, path, body, MAX_OBJECT_BYTES, |piece| bytes.extend_from_slice(piece)).await?;
        String::from_utf8(bytes).map_err(|_| Error::Undecodable)
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Payload<'_>,
        limit: usize,
        take: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        // The server gives up when we do, so that a write cannot land much later.
        let path = paths::with(path, "timeout", format_args!("{}ms", self.deadline.as_millis()));
        let sending = patiently(self.patience, || self.send(method.clone(), &path, body));
        self.timed(&method, &path, async { self.read(sending.await?.into_body(), limit, take).await }).await
    }

    async fn timed<T>(
        &self,
        method: &Method,
        path: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = |_| Error::NoAnswer(format!("no answer within {:?}", self.deadline));
        let reading = self.meter.as_ref().map(|meter| meter.start(method, path));
        let answer = tokio::time::timeout(self.deadline, work).await.map_err(late).flatten();
        reading.into_iter().for_each(|reading| reading.end(answer.as_ref().err()));
        answer
    }

    async fn send(&self, method: Method, path: &str, body: Payload<'_>) -> Result<Response<Body>, Error> {
        let (kind, body) = body.unzip();
        let mut request = Request::builder();
        if let Some(bearer) = self.with_token(|token| HeaderValue::try_from(format!("Bearer {token}"))) {
            let mut bearer = bearer.map_err(|error| self.broken(&error))?;
            bearer.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, bearer);
        }
        if self.wants_metadata {
            let list = if path.contains("&watch=") { "" } else { "List" };
            request =
                request.header(header::ACCEPT, format!("{JSON};as=PartialObjectMetadata{list};g=meta.k8s.io;v=v1"));
        }
        let request = request
            .method(method)
            .uri(path)
            .header(header::USER_AGENT, HeaderValue::from_static(USER_AGENT))
            .header(header::CONTENT_TYPE, HeaderValue::from_static(kind.unwrap_or(JSON)))
            .body(body.map(serde_json::to_vec).transpose()?.map_or_else(Body::empty, Body::from))
            .map_err(|error| self.broken(&error))?;
        let response = self.client.send(request).await.map_err(|error| self.broken(&error))?;
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    async fn read(&self, body: Body, limit: usize, mut take: impl FnMut(&[u8])) -> Result<(), Error> {
        let mut pieces = Limited::new(body, limit).into_data_stream();
        let explain =
            |error: BoxError| if error.is::<LengthLimitError>() { Error::TooLarge } else { self.broken(&*error) };
        while let Some(piece) = pieces.try_next().await.map_err(explain)? {
            take(&piece);
        }
        Ok(())
    }

    async fn refusal(&self, response: Response<Body>) -> Error {
        let (head, body) = response.into_parts();
        let mut bytes = Vec::new();
        let read = self.read(body, MAX_OBJECT_BYTES, |piece| bytes.extend_from_slice(piece)).await;
        let text = read.ok().and_then(|()| String::from_utf8(bytes).ok()).unwrap_or_default();
        let status = serde_json::from_str(&text).unwrap_or(WireStatus { reason: String::new(), message: text });
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Error::Status {
            code: head.status.as_u16(),
            reason: self.scrub(&status.reason),
            message: self.scrub(&status.message),
            retry_after: seconds.map(Duration::from_secs),
        }
    }

    fn broken(&self, error: &(dyn StdError + 'static)) -> Error {
        let root = root_cause(error);
        let text = self.scrub(&root.to_string());
        if root.is::<rustls::Error>() { Error::Tls(text) } else { Error::NoAnswer(text) }
    }
}

/// Repeats a request that was turned away as one too many, when the server says, but not after `patience`.
pub async fn patiently<T, F>(patience: Duration, mut request: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let start = Instant::now();
    loop {
        match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => sleep(error.pause().filter(|pause| start.elapsed() + *pause <= patience).ok_or(error)?).await,
        }
    }
}

/// The outer errors of an HTTP client say only "client error".
pub fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    std::iter::successors(Some(error), |error| cause(*error)).last().unwrap_or(error)
}

/// `io::Error::source` skips the error that it wraps.
fn cause<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a (dyn StdError + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}

/// A connection whose peer has vanished breaks within 20 s, even if it only carries a quiet watch.
fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(5)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    tcp
}
