//! The view of one Job: its state, why it is so, and its log.

use askama::Template;
use futures::{TryStreamExt, future::ready};
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::timeout;

use super::{
    Site,
    feed::{VIEW_DEADLINE, explain, view},
};
use crate::{
    api::views::{self, LogOptions, Why},
    client::Error,
    observe::Key,
    summary::{JobSummary, age},
};

const LOG_LINES: u32 = 500;
const MAX_LOG_BYTES: usize = 256 << 10;

/// A form sends its empty fields too, so all are text.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    namespace: String,
    name: String,
    /// Empty for a Job.
    kind: String,
    pod: String,
    container: String,
    index: String,
    previous: String,
}

#[derive(Template)]
#[template(path = "job.html", config = "src/ui/askama.toml")]
pub struct Page<'a> {
    site: &'a Site,
    choice: Choice,
    note: Option<String>,
    /// `None` if there is no such Job.
    details: Option<Details>,
}

struct Details {
    job: JobSummary,
    age: String,
    why: Result<Why, String>,
    log: Result<Log, String>,
}

struct Log {
    /// Which pod and container it is from, if there was a choice.
    source: Option<String>,
    text: String,
}

impl<'a> Page<'a> {
    pub async fn load(site: &'a Site, choice: Choice) -> Self {
        let other = site.others.iter().find(|(kind, _)| kind.name == choice.kind);
        let key = Key { kind: other.map(|(kind, _)| *kind), ..Key::new(&choice.namespace, &choice.name) };
        let feed = other.map_or(&site.jobs, |(_, feed)| feed);
        let note = feed.borrow().note(&format!("{}s", key.kind_name()));
        let job = feed.borrow().value.as_ref().and_then(|jobs| jobs.get(&key).cloned());
        let Some(job) = job else { return Self { site, choice, note, details: None } };
        let why = async { view(&site.api, &views::why(&key)).await.map_err(|error| explain(&error, "explanations")) };
        let (why, log) = tokio::join!(why, log(site, &key, &choice));
        Self { site, choice, note, details: Some(Details { age: age(job.created, Timestamp::now()), job, why, log }) }
    }
}

async fn log(site: &Site, job: &Key, choice: &Choice) -> Result<Log, String> {
    let given = |text: &String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let index = given(&choice.index).map(|index| index.parse()).transpose();
    let options = LogOptions {
        follow: false,
        container: given(&choice.container),
        pod: given(&choice.pod),
        tail_lines: Some(LOG_LINES),
        previous: !choice.previous.is_empty(),
        index: index.map_err(|_| "The index must be a whole number from 0 up.")?,
    };
    let answer = site.api.within(VIEW_DEADLINE).open(&views::log(job, &options)).await;
    let (head, body) = answer.map_err(no_log)?.into_parts();
    let source = head.headers.get(views::CHOICE_HEADER).and_then(|source| source.to_str().ok()).map(Into::into);
    let body = body.into_data_stream();
    let end = timeout(VIEW_DEADLINE, body.try_fold(Vec::new(), |end, more| ready(Ok(keep_end(end, &more))))).await;
    let end = end.ok().and_then(Result::ok).ok_or("The log was cut off on its way here.")?;
    Ok(Log { source, text: readable(&end) })
}

fn no_log(error: Error) -> String {
    match error {
        Error::Status { code: 400, message, .. } => format!("The hub says: {message}."),
        error => explain(&error, "logs"),
    }
}

fn keep_end(mut end: Vec<u8>, more: &[u8]) -> Vec<u8> {
    end.extend(more);
    end.drain(..end.len().saturating_sub(MAX_LOG_BYTES));
    end
}

/// Without the codes that would colour a terminal.
fn readable(log: &[u8]) -> String {
    anstream::adapter::strip_str(&String::from_utf8_lossy(log)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_end_and_its_lines_but_not_its_colours() {
        assert_eq!(readable(b"\x1b[31merror\x1b[0m\n\tat \xff\n"), "error\n\tat \u{fffd}\n");
        let end = keep_end(vec![b'a'; MAX_LOG_BYTES], b"end");
        assert!(end.len() == MAX_LOG_BYTES && end.ends_with(b"end"));
    }
}
