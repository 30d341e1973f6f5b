//! Follows one object of the hub cluster.

use std::time::Duration;

use anyhow::Result;
use backon::BackoffBuilder;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    client::{Api, Watch, paths::Resource},
    observe::{Change, Key},
    server::RETRIES,
};

/// Missing rights stay missing for long, and each try is logged.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Calls `act` with each version of the object, and with `Null` while there is none. It never returns.
pub async fn follow<F: Future<Output = Result<()>>>(
    api: &Api,
    resource: Resource,
    key: &Key,
    act: impl Fn(Value) -> F,
) {
    let path = resource.only(key);
    let retries = RETRIES.with_max_delay(LONGEST_PAUSE);
    let mut pauses = retries.build();
    loop {
        let mut watch = Watch::new(api, path.clone(), |json| serde_json::from_str(json).map(Some));
        let Err(error): Result<!> = async {
            loop {
                act(current(watch.next().await?)).await?;
                pauses = retries.build();
            }
        }
        .await;
        tracing::warn!("cannot set up the aggregated API: {error:#}");
        sleep(pauses.next().unwrap_or_default()).await;
    }
}

fn current(change: Change<Value>) -> Value {
    match change {
        Change::Listed(mut all, _) => all.pop().unwrap_or_default(),
        Change::Applied(object) | Change::Replied(object) => object,
        Change::Deleted(..) => Value::Null,
    }
}
