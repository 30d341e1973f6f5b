//! Lists a resource in pages. One bad object does not fail the list.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Deserializer, value::RawValue};

use super::{Api, Error, error::MAX_OBJECTS, paths::with, patiently};
use crate::observe::{Decoded, Key, Meta, Version};

/// As for Kubernetes' own controllers.
pub const PAGE_SIZE: usize = 500;
/// For a person who waits. Before Kubernetes 1.34, each further page is read from etcd and not from the cache.
pub(super) const BULK_PAGE_SIZE: usize = 20_000;
const PAGE_DEADLINE: Duration = Duration::from_mins(1);
/// For a server that answers 429. Starting over would give it still more to do, but what we know grows stale meanwhile.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// A page is decoded while it arrives, whenever so much has come. Whole pages, from a hundred workers at once,
/// would take more memory than all that we keep of them.
const BATCH_BYTES: usize = 128 << 10;
/// No string can hold this, since its quotes would be escaped.
const ITEMS: &[u8] = br#""items":["#;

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

pub(super) async fn list_pages<T>(
    api: &Api,
    path: &str,
    decode: &(impl Fn(&str) -> Decoded<Option<T>> + Sync),
    mut size: usize,
) -> Result<(Vec<T>, Version), Error> {
    let (mut objects, mut next, mut asked) = (Vec::new(), String::new(), 0);
    while asked.max(objects.len()) < MAX_OBJECTS {
        asked += size;
        let page = with(&with(path, "limit", size), "continue", &next);
        let (items, metadata) = match patiently(PATIENCE, || list_page(api, path, &page, decode)).await {
            Err(Error::TooLarge) if size > 1 => {
                size = size.div_ceil(8);
                continue;
            }
            page => page?,
        };
        objects.extend(items);
        if metadata.r#continue.is_empty() {
            return Ok((objects, metadata.resource_version));
        }
        next = metadata.r#continue;
    }
    Err(Error::TooMany)
}

async fn list_page<T>(
    api: &Api,
    path: &str,
    page: &str,
    decode: &(impl Fn(&str) -> Decoded<Option<T>> + Sync),
) -> Result<(Vec<T>, PageMeta), Error> {
    let (mut rest, mut objects, mut due) = (Vec::new(), Vec::new(), BATCH_BYTES);
    let mut keep = |item: &RawValue| objects.extend(decode_or_skip(api, path, decode, item.get()).ok().flatten());
    let take = |piece: &[u8]| {
        rest.extend_from_slice(piece);
        if rest.len() >= due {
            drain_items(&mut rest, &mut keep);
            // An object that is larger than a batch must not be read again for each piece.
            due = BATCH_BYTES.max(2 * rest.len());
        }
    };
    api.within(PAGE_DEADLINE).get_in_pieces(page, take).await?;
    let Page { metadata, items } = serde_json::from_slice(&rest)?;
    items.into_iter().flatten().for_each(keep);
    Ok((objects, metadata))
}

/// Takes the items that have a successor out of a page's beginning. What is left still begins a page.
fn drain_items(page: &mut Vec<u8>, mut take: impl FnMut(&RawValue)) {
    let Some(start) = page.windows(ITEMS.len()).position(|part| part == ITEMS).map(|at| at + ITEMS.len()) else {
        return;
    };
    let mut end = start;
    loop {
        let mut values = Deserializer::from_slice(&page[end..]).into_iter();
        let (Some(Ok(item)), Some(b',')) = (values.next(), page.get(end + values.byte_offset())) else { break };
        take(item);
        end += values.byte_offset() + 1;
    }
    page.drain(start..end);
}

/// Only an object that is not even JSON is an error.
pub(super) fn decode_or_skip<T>(
    api: &Api,
    path: &str,
    decode: impl Fn(&str) -> Decoded<Option<T>>,
    json: &str,
) -> Result<Option<T>, Error> {
    decode(json).or_else(|_| {
        serde_json::from_str::<&RawValue>(json)?;
        let key = Meta::locate(json).map_or(Key::new("?", "?"), |(key, _)| key);
        tracing::warn!(path, object = api.scrub(&key.to_string()), "skipped an object that cannot be decoded");
        Ok(None)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::client::scripted::{TOO_MANY, name, server};

    #[test]
    fn a_page_that_is_cut_anywhere_gives_each_item_once() {
        let items = [json!({"a": "\"items\":[},"}), json!({"items": [{}, {}]}), json!({"é": "]"})];
        let page = json!({"apiVersion": "\"items\":[", "items": items, "metadata": {}}).to_string().into_bytes();
        for cut in 0..=page.len() {
            let (mut rest, mut found) = (page[..cut].to_vec(), Vec::<Value>::new());
            drain_items(&mut rest, |item| found.push(serde_json::from_str(item.get()).unwrap()));
            assert!(cut < page.len() || found.len() == 2);
            let rest: Value = serde_json::from_slice(&[&rest, &page[cut..]].concat()).unwrap();
            assert_eq!([&found[..], rest["items"].as_array().unwrap()].concat(), items);
        }
    }

    #[tokio::test]
    async fn a_throttled_list_goes_on_from_its_page_and_skips_only_the_bad_object() {
        let (api, asked) = server(&[
            (200, r#"{"metadata":{"resourceVersion":"1","continue":"more"},"items":[{"metadata":{"name":"a"}}]}"#),
            TOO_MANY,
            (200, r#"{"items":[{"metadata":7},{"metadata":{"name":"b"}}],"metadata":{"resourceVersion":"1"}}"#),
        ])
        .await;
        assert_eq!(list(&api, "/things", &name).await, Ok((vec!["a".into(), "b".into()], Version(1))));
        assert!(asked.lock().unwrap()[2].contains("continue=more"));
    }

    #[tokio::test]
    async fn a_list_that_is_cut_off_or_damaged_is_not_taken_for_a_shorter_one() {
        let (api, _) = server(&[
            (200, r#"{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a"}},{"meta"#),
            (200, r#"{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name" "a"}}]}"#),
        ])
        .await;
        for _ in 0..2 {
            assert_eq!(list(&api, "/things", &name).await, Err(Error::Undecodable));
        }
    }

    #[tokio::test]
    async fn a_list_without_end_is_refused_with_the_limit() {
        const ENDLESS: (u16, &str) = (200, r#"{"metadata":{"resourceVersion":"1","continue":"more"},"items":[]}"#);
        let (api, _) = server(&[ENDLESS; MAX_OBJECTS / BULK_PAGE_SIZE]).await;
        assert_eq!(list_in_bulk(&api, "/things", &name).await, Err(Error::TooMany));
    }
}
