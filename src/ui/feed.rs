//! Keeps what the page shows up to date, so that a view costs the hub nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use crate::{
    api::views::{self, WorkerList},
    client::{Api, Error, workloads::Changes},
    observe::{Change, Key},
};

const PAUSE: Duration = Duration::from_secs(1);
/// Rights seldom change, and each refusal goes into the hub's audit log.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// A page that quotes the aggregated API waits this long for it, at most.
pub const VIEW_DEADLINE: Duration = Duration::from_secs(4);

pub type Objects<T> = BTreeMap<Key, T>;
pub type Feed<T> = watch::Receiver<Known<T>>;

pub struct Known<T> {
    /// `None` before the first answer, and after a refusal.
    pub value: Option<T>,
    /// Why the last request failed.
    pub error: Option<Error>,
}

impl<T> Default for Known<T> {
    fn default() -> Self {
        Self { value: None, error: None }
    }
}

impl<T> Known<T> {
    /// What to tell the reader about `what`, unless all is well.
    pub fn note(&self, what: &str) -> Option<String> {
        match (&self.value, &self.error) {
            (Some(_), None) => None,
            (None, None) => Some(format!("Loading {what} …")),
            (None, Some(error)) => Some(explain(error, what)),
            (Some(_), Some(error)) => Some(format!("This may be out of date. {}", explain(error, what))),
        }
    }
}

pub fn explain(error: &Error, what: &str) -> String {
    match error.code() {
        Some(401) => "The hub no longer accepts your credentials. Log in, and start `jobferry ui` again.".into(),
        _ if error.is_lack_of_permission() => format!("Your rights on the hub do not cover {what}."),
        Some(404) if !error.is_not_found() => {
            format!("This hub does not serve {what}: the API for that is not installed.")
        }
        _ => format!("Cannot read {what}: {error}"),
    }
}

pub fn follow<T: Send + Sync + 'static>(mut changes: Changes<T>, key: fn(&T) -> &Key) -> Feed<Objects<T>> {
    let (known, feed) = watch::channel(Known::default());
    tokio::spawn(async move {
        while let Some(change) = changes.next().await.filter(|_| !known.is_closed()) {
            match change {
                Ok(change) => known.send_modify(|known| {
                    known.error = None;
                    apply(known.value.get_or_insert_default(), change, key);
                }),
                Err(error) => fail(&known, error).await,
            }
        }
    });
    feed
}

fn apply<T>(objects: &mut Objects<T>, change: Change<T>, key: fn(&T) -> &Key) {
    match change {
        Change::Listed(all, _) => *objects = all.into_iter().map(|object| (key(&object).clone(), object)).collect(),
        Change::Applied(object) | Change::Replied(object) => _ = objects.insert(key(&object).clone(), object),
        Change::Deleted(key, _) => _ = objects.remove(&key),
    }
}

/// The workers' room cannot be watched. It is asked for again only when somebody has looked.
pub fn poll_room(api: Api, looked: Arc<Notify>) -> Feed<WorkerList> {
    let (known, feed) = watch::channel(Known::default());
    tokio::spawn(async move {
        loop {
            match view(&api, &views::WORKERS.all()).await {
                Ok(list) => _ = known.send_replace(Known { value: Some(list), error: None }),
                Err(error) => fail(&known, error).await,
            }
            sleep(PAUSE).await;
            looked.notified().await;
        }
    });
    feed
}

pub async fn view<T: DeserializeOwned>(api: &Api, path: &str) -> Result<T, Error> {
    Ok(serde_json::from_str(&api.within(VIEW_DEADLINE).get(path).await?)?)
}

async fn fail<T>(known: &watch::Sender<Known<T>>, error: Error) {
    let is_refusal = matches!(error.code(), Some(401 | 403 | 404));
    known.send_modify(|known| {
        known.value.take_if(|_| is_refusal);
        known.error = Some(error);
    });
    sleep(if is_refusal { PAUSE_AFTER_REFUSAL } else { PAUSE }).await;
}
