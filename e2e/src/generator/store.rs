//! The objects of one resource as JSON text, and their recent changes.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::merge::{merged, text_after};

/// All versions have as many digits, so a new one can be written over the old.
pub const FIRST_VERSION: u64 = 1_000_000_000;
const VERSION: &str = r#""resourceVersion":""#;
/// A watch that falls further behind has to list again.
const HISTORY: Duration = Duration::from_secs(30);
const EVENTS_PER_CHUNK: usize = 16;

/// Objects that never change are not stored. This writes the one with a given number.
pub type Filler = Box<dyn Fn(usize, &mut String) + Send>;

pub struct Collection {
    /// By `namespace/name`.
    pub objects: BTreeMap<String, Arc<str>>,
    pub filler: Option<(usize, Filler)>,
    pub version: watch::Sender<u64>,
    /// One for each version up to the newest.
    changes: VecDeque<(Instant, &'static str, Arc<str>)>,
}

/// The code and reason of a `Status`.
#[derive(Debug)]
pub struct Refusal(pub u16, pub &'static str);

pub const NOT_FOUND: Refusal = Refusal(404, "NotFound");

/// Which objects a page of a list is to hold.
pub struct Page<'a> {
    /// Of their keys.
    pub prefix: &'a str,
    /// Pieces of JSON that each must hold.
    pub labels: Vec<String>,
    pub limit: usize,
    pub token: &'a str,
}

impl Default for Collection {
    fn default() -> Self {
        let version = watch::Sender::new(FIRST_VERSION);
        Self { objects: BTreeMap::new(), filler: None, version, changes: VecDeque::new() }
    }
}

impl Collection {
    pub fn get(&self, key: &str) -> Result<Arc<str>, Refusal> {
        self.objects.get(key).cloned().ok_or(NOT_FOUND)
    }

    /// The object must have a `resourceVersion`, which is replaced.
    pub fn create(&mut self, key: &str, object: String) -> Result<Arc<str>, Refusal> {
        if self.objects.contains_key(key) {
            return Err(Refusal(409, "AlreadyExists"));
        }
        Ok(self.store("ADDED", key, object))
    }

    pub fn patch(&mut self, key: &str, patch: &str) -> Result<Arc<str>, Refusal> {
        let object = merged(&self.fenced(key, patch)?, patch);
        Ok(self.store("MODIFIED", key, object))
    }

    pub fn delete(&mut self, key: &str, options: &str) -> Result<Arc<str>, Refusal> {
        let object = self.fenced(key, options)?;
        self.objects.remove(key);
        Ok(self.announce("DELETED", object.to_string()))
    }

    /// The object, unless the request names another version of it.
    fn fenced(&self, key: &str, request: &str) -> Result<Arc<str>, Refusal> {
        let object = self.get(key)?;
        let is_current = text_after(request, VERSION).is_none_or(|named| Some(named) == text_after(&object, VERSION));
        if is_current { Ok(object) } else { Err(Refusal(409, "Conflict")) }
    }

    fn store(&mut self, kind: &'static str, key: &str, object: String) -> Arc<str> {
        let object = self.announce(kind, object);
        self.objects.insert(key.into(), object.clone());
        object
    }

    /// Gives the object the next version, and tells the watches.
    pub fn announce(&mut self, kind: &'static str, mut object: String) -> Arc<str> {
        self.version.send_modify(|version| *version += 1);
        let (version, now) = (self.version.borrow().to_string(), Instant::now());
        let at = object.find(VERSION).expect("a version") + VERSION.len();
        object.replace_range(at..at + version.len(), &version);
        while self.changes.pop_front_if(|(time, ..)| now - *time > HISTORY).is_some() {}
        let object = Arc::<str>::from(object);
        self.changes.push_back((now, kind, object.clone()));
        object
    }

    /// The next watch events after `seen`, which it advances, and the time of the last. `None` if they are forgotten.
    pub fn events(&self, seen: &mut u64) -> Option<(Instant, String)> {
        let first = self.changes.len().checked_sub(self.version.borrow().checked_sub(*seen)? as usize)?;
        let (mut last, mut lines) = (None, String::new());
        for (time, kind, object) in self.changes.range(first..).take(EVENTS_PER_CHUNK) {
            lines.extend([r#"{"type":""#, kind, r#"","object":"#, object, "}\n"]);
            (last, *seen) = (Some(*time), *seen + 1);
        }
        Some((last?, lines))
    }

    /// The filler comes first. A token holds the first page's version, the filler's next number and the last key.
    pub fn list(&self, Page { prefix, labels, limit, token }: &Page) -> String {
        let mut parts = token.splitn(3, '_');
        let version = parts.next().and_then(|text| text.parse().ok()).unwrap_or(*self.version.borrow());
        let first = parts.next().and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut last_key = parts.next().unwrap_or(prefix);
        let filler = self.filler.as_ref().filter(|_| labels.is_empty());
        let filled = first..filler.map_or(0, |(count, _)| (first + limit).min(*count));
        let stored = (self.objects.range::<str, _>((Bound::Excluded(last_key), Bound::Unbounded)))
            .take_while(|(key, _)| key.starts_with(prefix))
            .filter(|(_, object)| labels.iter().all(|label| object.contains(label)));
        let stored: Vec<_> = stored.take(limit - filled.len()).collect();
        last_key = stored.last().map_or(last_key, |(key, _)| key);

        let (count, next) = (filled.len() + stored.len(), format!("{version}_{}_{last_key}", filled.end));
        let next = if count == *limit { &next } else { "" };
        let mut page = String::with_capacity(count * 8192);
        page += &format!(r#"{{"kind":"List","metadata":{{{VERSION}{version}","continue":"{next}"}},"items":["#);
        for (number, (_, write)) in filled.zip(filler.into_iter().cycle()) {
            write(number, &mut page);
            page.push(',');
        }
        stored.iter().for_each(|(_, object)| page.extend([object, ","]));
        page.truncate(page.trim_end_matches(',').len());
        page + "]}\n"
    }
}
