//! Lists a resource and then follows it.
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

use super::{
    Api, Error,
    error::MAX_OBJECTS,
    list::{BULK_PAGE_SIZE, PAGE_SIZE, PATIENCE, decode_or_skip, list_pages},
    paths::with,
    patiently,
};
use crate::observe::{Change, Decoded, Meta, Version};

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
    /// The newest event, if that is after `version`. Its own version is read only when we resume.
    last_line: Option<String>,
    lines: BoxStream<'static, Result<String, Error>>,
    next_connect: Instant,
    /// Objects added since the last list, less those deleted.
    growth: usize,
    page_size: usize,
    is_fickle: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

/// An event's type and object. As API servers write it, those can be had without a pass over the object.
fn split(line: &str) -> Decoded<(&str, &str)> {
    let usual = || line.strip_circumfix(r#"{"type":""#, '}')?.split_once(r#"","object":"#);
    let parsed = || serde_json::from_str(line).map(|event: Event| (event.r#type, event.object.get()));
    usual().filter(|(kind, _)| !kind.contains('"')).map_or_else(parsed, Ok)
}

impl<T: Send + 'static> Watch<T> {
    pub fn new(api: &Api, path: String, decode: impl Fn(&str) -> Decoded<Option<T>> + Send + Sync + 'static) -> Self {
        let (api, lines) = (api.clone(), stream::empty().boxed());
        let (decode, next_connect) = (Box::new(decode), Instant::now());
        Self {
            api,
            path,
            decode,
            version: None,
            last_line: None,
            lines,
            next_connect,
            growth: 0,
            page_size: PAGE_SIZE,
            is_fickle: false,
        }
    }

    /// For objects that `decode` may want now, and not after an edit. They then count as deleted.
    pub fn fickle(self) -> Self {
        Self { is_fickle: true, ..self }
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
                    if let Some(change) = self.read(line)? {
                        return Ok(change);
                    }
                }
                Some(Err(Error::TooLarge)) => return Err(Error::TooLarge),
                Some(Err(_)) | None => {
                    sleep_until(self.next_connect).await;
                    let last = self.last_line.as_deref().map(|line| Meta::locate(split(line)?.1)).transpose()?;
                    self.connect(last.map_or(version, |(_, version)| version)).await?;
                }
            }
        }
    }

    async fn connect(&mut self, version: Version) -> Result<(), Error> {
        self.next_connect = Instant::now() + SHORTEST_WATCH;
        let path = with(&self.path, "resourceVersion", version.0);
        let path = format!("{path}&watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}");
        self.lines = patiently(PATIENCE, || self.api.lines(&path)).await?.take_until(sleep(WATCH_DEADLINE)).boxed();
        (self.version, self.last_line) = (Some(version), None);
        Ok(())
    }

    fn read(&mut self, line: String) -> Result<Option<Change<T>>, Error> {
        let (kind, object) = split(self.last_line.insert(line))?;
        // Most often 410 Gone: the server no longer has the changes since our version.
        if kind == "ERROR" {
            tracing::info!(path = self.path, "a watch expired, so its objects are listed anew");
            self.version = None;
            return Ok(None);
        }
        self.growth = (self.growth + usize::from(kind == "ADDED")).saturating_sub(usize::from(kind == "DELETED"));
        if self.growth > MAX_OBJECTS {
            return Err(Error::TooMany);
        }
        let deleted = || Meta::locate(object).map(|(key, version)| Change::Deleted(key, version));
        Ok(match kind {
            "MODIFIED"
                if self.is_fickle
                    && let Ok(found) = (self.decode)(object) =>
            {
                Some(found.map(Change::Applied).map_or_else(deleted, Ok)?)
            }
            "ADDED" | "MODIFIED" => decode_or_skip(&self.api, &self.path, &self.decode, object)?.map(Change::Applied),
            "DELETED" => Some(deleted()?),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::scripted::{TOO_MANY, name, server};

    const EMPTY: (u16, &str) = (200, r#"{"metadata":{"resourceVersion":"1"},"items":null}"#);

    #[tokio::test]
    async fn a_throttled_watch_resumes_after_its_last_event_without_a_list() {
        let (api, asked) = server(&[
            EMPTY,
            (200, r#"{"type":"ADDED","object":{"metadata":{"name":"a","resourceVersion":"5"}}}"#),
            TOO_MANY,
            (200, r#"{"object": {"metadata": {"name": "a", "resourceVersion": "6"}}, "type": "DELETED"}"#),
        ])
        .await;
        let mut watch = Watch::new(&api, "/things".into(), name);
        std::assert_matches!(watch.next().await, Ok(Change::Listed(all, _)) if all.is_empty());
        std::assert_matches!(watch.next().await, Ok(Change::Applied(name)) if name == "a");
        std::assert_matches!(watch.next().await, Ok(Change::Deleted(_, Version(6))));
        assert!(asked.lock().unwrap()[3].contains("resourceVersion=5&watch"));
    }
}
