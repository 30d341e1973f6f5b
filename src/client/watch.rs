//! Lists a resource in pages and then follows it.
//!
//! kube's watcher fails a whole list for one bad object, logs that object, and drops the fields
//! that it does not know.

use std::time::Duration;

use futures::{
    StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Api, Error, paths::with};
use crate::observe::{Change, Decoded, Key, Meta, Version};

/// A page of real nodes or pods is a few MiB.
const PAGE_SIZE: usize = 200;
/// For a person who waits. Before Kubernetes 1.34, each further page is read from etcd and not from the cache.
const BULK_PAGE_SIZE: usize = 20_000;
/// Far more than a cluster holds of one kind, so that a server cannot fill our memory without end.
const MAX_OBJECTS: usize = 500_000;
const PAGE_DEADLINE: Duration = Duration::from_mins(1);
/// The server ends each watch after this long, which also makes it check our rights anew.
const WATCH_SECONDS: u64 = 60;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS + 5);
/// A server that ends every watch at once must not make us spin.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// Turns an object's JSON into a value, or into `None` if it is of no interest.
type Decode<T> = Box<dyn Fn(&str) -> Decoded<Option<T>> + Send + Sync>;

pub struct Watch<T> {
    api: Api,
    path: String,
    decode: Decode<T>,
    /// Where to resume; `None` if a list is due.
    version: Option<Version>,
    lines: BoxStream<'static, Result<String, Error>>,
    next_connect: Instant,
    /// Objects added since the last list, less those deleted.
    growth: usize,
    page_size: usize,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    resource_version: Version,
    #[serde(default)]
    r#continue: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

impl<T: Send + 'static> Watch<T> {
    pub fn new(api: &Api, path: String, decode: impl Fn(&str) -> Decoded<Option<T>> + Send + Sync + 'static) -> Self {
        let (api, lines) = (api.clone(), stream::empty().boxed());
        let (decode, next_connect) = (Box::new(decode), Instant::now());
        Self { api, path, decode, version: None, lines, next_connect, growth: 0, page_size: PAGE_SIZE }
    }

    /// Lists sooner, and with more memory.
    pub fn in_bulk(self) -> Self {
        Self { page_size: BULK_PAGE_SIZE, ..self }
    }

    /// The next change. The first is a list, and so is the first after an error.
    pub async fn next(&mut self) -> Result<Change<T>, Error> {
        let change = self.advance().await;
        if change.is_err() {
            self.version = None;
        }
        change
    }

    /// It never ends.
    pub fn into_stream(self) -> BoxStream<'static, Result<Change<T>, Error>> {
        stream::unfold(self, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    /// Like [`Watch::next`] after an error whose cause is gone, so without its pause.
    pub async fn restart(&mut self) -> Result<Change<T>, Error> {
        self.next_connect = Instant::now();
        self.next().await
    }

    /// A small request that needs the same right as its list.
    pub fn probe(&self) -> impl Fn() -> BoxFuture<'static, Result<(), Error>> + use<T> {
        let (api, path) = (self.api.clone(), with(&self.path, "limit", 1));
        move || {
            let (api, path) = (api.clone(), path.clone());
            Box::pin(async move { api.get(&path).await.map(drop) })
        }
    }

    async fn advance(&mut self) -> Result<Change<T>, Error> {
        loop {
            let Some(version) = self.version else {
                sleep_until(self.next_connect).await;
                self.next_connect = Instant::now() + SHORTEST_WATCH;
                let (objects, version) = list_pages(&self.api, &self.path, &self.decode, self.page_size).await?;
                self.connect(version).await?;
                self.growth = 0;
                return Ok(Change::Listed(objects, version));
            };
            match self.lines.next().await {
                Some(Ok(line)) => {
                    if let Some(change) = self.read(&line)? {
                        return Ok(change);
                    }
                }
                Some(Err(Error::TooLarge)) => return Err(Error::TooLarge),
                Some(Err(_)) | None => {
                    sleep_until(self.next_connect).await;
                    self.connect(version).await?;
                }
            }
        }
    }

    async fn connect(&mut self, version: Version) -> Result<(), Error> {
        self.next_connect = Instant::now() + SHORTEST_WATCH;
        let path = with(&self.path, "resourceVersion", version.0);
        let path = format!("{path}&watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}");
        self.lines = self.api.lines(&path).await?.take_until(sleep(WATCH_DEADLINE)).boxed();
        self.version = Some(version);
        Ok(())
    }

    fn read(&mut self, line: &str) -> Result<Option<Change<T>>, Error> {
        let Event { r#type: kind, object } = serde_json::from_str(line)?;
        // Most often 410 Gone: the server no longer has the changes since our version.
        if kind == "ERROR" {
            tracing::info!(path = self.path, "a watch expired, so its objects are listed anew");
            self.version = None;
            return Ok(None);
        }
        let (key, version) = Meta::locate(object.get())?;
        self.version = Some(version);
        self.growth = (self.growth + usize::from(kind == "ADDED")).saturating_sub(usize::from(kind == "DELETED"));
        if self.growth > MAX_OBJECTS {
            return Err(Error::TooLarge);
        }
        Ok(match kind {
            "ADDED" | "MODIFIED" => decode_or_skip(&self.api, &self.path, &self.decode, object).map(Change::Applied),
            "DELETED" => Some(Change::Deleted(key, version)),
            _ => None,
        })
    }
}

/// A consistent read of all objects.
pub async fn list<T>(
    api: &Api,
    path: &str,
    decode: &(impl Fn(&str) -> Decoded<Option<T>> + Sync),
) -> Result<(Vec<T>, Version), Error> {
    list_pages(api, path, decode, PAGE_SIZE).await
}

/// The same, sooner and with more memory.
pub async fn list_in_bulk<T>(
    api: &Api,
    path: &str,
    decode: &(impl Fn(&str) -> Decoded<Option<T>> + Sync),
) -> Result<(Vec<T>, Version), Error> {
    list_pages(api, path, decode, BULK_PAGE_SIZE).await
}

async fn list_pages<T>(
    api: &Api,
    path: &str,
    decode: &(impl Fn(&str) -> Decoded<Option<T>> + Sync),
    mut size: usize,
) -> Result<(Vec<T>, Version), Error> {
    let (mut objects, mut next, mut asked) = (Vec::new(), String::new(), 0);
    while asked.max(objects.len()) < MAX_OBJECTS {
        asked += size;
        let text = match api.within(PAGE_DEADLINE).get(&with(&with(path, "limit", size), "continue", &next)).await {
            Err(Error::TooLarge) if size > 1 => {
                size = size.div_ceil(8);
                continue;
            }
            text => text?,
        };
        let Page { metadata, items } = serde_json::from_str(&text)?;
        objects.extend(items.into_iter().flatten().filter_map(|item| decode_or_skip(api, path, decode, item)));
        if metadata.r#continue.is_empty() {
            return Ok((objects, metadata.resource_version));
        }
        next = metadata.r#continue;
    }
    Err(Error::TooLarge)
}

fn decode_or_skip<T>(api: &Api, path: &str, decode: impl Fn(&str) -> Decoded<Option<T>>, json: &RawValue) -> Option<T> {
    decode(json.get()).unwrap_or_else(|_| {
        let key = Meta::locate(json.get()).map_or(Key::new("?", "?"), |(key, _)| key);
        tracing::warn!(path, object = api.scrub(&key.to_string()), "skipped an object that cannot be decoded");
        None
    })
}
