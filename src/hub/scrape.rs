//! Answers a scrape with a fresh census, so that labelled gauges cost the loop nothing in between.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use prometheus::proto::MetricFamily;
use tokio::{
    sync::{Mutex, oneshot},
    time::{Interval, MissedTickBehavior, interval},
};

use super::{Message, Shared, gauges::gauges};

/// Anyone who reaches the port can scrape, and must not be able to keep the loop busy.
const CENSUS_INTERVAL: Duration = Duration::from_millis(200);

pub fn serve(shared: &Arc<Shared>) {
    let mut turns = interval(CENSUS_INTERVAL);
    turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (turns, ours) = (Arc::new(Mutex::new(turns)), shared.clone());
    shared.context.telemetry.on_scrape(move || scrape(ours.clone(), turns.clone()).boxed());
}

async fn scrape(shared: Arc<Shared>, turns: Arc<Mutex<Interval>>) -> Option<Vec<MetricFamily>> {
    turns.lock().await.tick().await;
    let (answer, census) = oneshot::channel();
    shared.context.tell(Message::Census(answer)).await;
    let census = census.await.ok()?;
    shared.metrics.forget_departed(&census);
    gauges(&census).ok()
}
