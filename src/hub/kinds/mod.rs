//! The I/O for workloads that are no Jobs.

mod feeds;
mod rival;
pub mod writes;

use std::{sync::Arc, time::Duration};

use backon::Retryable;
use futures::{StreamExt, future::join_all, stream};
use serde_json::{Value, json};

pub use self::feeds::on_worker;
use super::{Message, Shared};
use crate::{
    api::{ManagedBy, names},
    client::{Error, paths::CONFIG_MAPS},
    observe::Key,
    server::RETRIES,
};

/// Starts to follow all kinds on the hub. Returns once each has been heard of, so that the dispatcher knows all
/// that holds room before it places a Job.
pub async fn start(shared: &Arc<Shared>) {
    tokio::spawn(publish(shared.clone()));
    let mut feeds = feeds::on_hub(shared);
    let claims = shared.kinds.iter().flat_map(|kind| kind.claims(&shared.claimed)).chain(&shared.claimed);
    if claims.map(ManagedBy::as_str).any(|value| value == names::MULTIKUEUE) {
        feeds.insert(0, rival::follow(shared.context.api.clone()));
    }
    for first in join_all(feeds.iter_mut().map(StreamExt::next)).await.into_iter().flatten() {
        shared.context.tell(Message::Input(first)).await;
    }
    let (shared, mut all) = (shared.clone(), stream::select_all(feeds));
    tokio::spawn(async move {
        while let Some(input) = all.next().await {
            shared.context.tell(Message::Input(input)).await;
        }
    });
}

/// Tells commands which kinds are switched on.
async fn publish(shared: Arc<Shared>) {
    let (api, (name, field)) = (&shared.context.api, names::KINDS);
    let path = CONFIG_MAPS.at(&Key::new(names::NAMESPACE, name));
    let list = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {field: shared.kinds.to_json()}, "metadata": {"name": name}});
    let write = || async {
        let known: Value = serde_json::from_str(api.find(&path).await?.as_deref().unwrap_or("null"))?;
        let is_due = known["data"][field].as_str().unwrap_or("[]") != list["data"][field];
        if is_due { api.apply(&path, "jobferry", &list).await.map(drop) } else { Ok(()) }
    };
    let warn = |error: &Error, _| tracing::warn!("cannot list the kinds in ConfigMap {name}, for commands: {error}");
    _ = write.retry(RETRIES.with_max_delay(Duration::from_mins(1))).notify(warn).await;
}
