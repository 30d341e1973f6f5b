//! Watches of resources whose CRD may come and go. They never fail, so a missing one affects nothing else.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::time::{sleep, timeout};

use crate::{
    client::{
        Api, Error, Watch,
        paths::{PLACEMENT_RECORDS, Resource},
        workloads::is_undefined,
    },
    dispatch::{HubJob, Input, Lack, PlacementRecord, Runtime, WorkerInput, WorkerJob, WorkloadNews},
    hub::{Shared, link::Feed},
    kinds::{KindRef, runtime},
    observe::{Decoded, Name},
    time::doubled,
};

/// All else waits this long for a kind's first list.
const FIRST_ANSWER: Duration = Duration::from_secs(5);
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(8));

/// What completes a workload comes before it.
pub fn on_hub(shared: &Arc<Shared>) -> Vec<BoxStream<'static, Input>> {
    let (api, hub, mut feeds) = (&shared.context.api, Name::from("the hub"), Vec::new());
    if shared.kinds.iter().any(|kind| kind.has_record_object()) {
        let records = follow(api, &hub, PLACEMENT_RECORDS, |json| PlacementRecord::decode(json).map(Some));
        feeds.push(records.map(Input::Records).boxed());
    }
    if shared.kinds.iter().any(|kind| kind.needs_runtime()) {
        for (position, resource) in runtime::RESOURCES.into_iter().enumerate() {
            let runtimes = follow(api, &hub, resource, |json| Runtime::decode(json).map(Some));
            feeds.push(runtimes.map(move |news| Input::Runtimes(position, news)).boxed());
        }
    }
    for kind in shared.kinds.iter() {
        let claimed = shared.claimed.clone();
        let workloads = follow(api, &hub, kind.resource(), move |json| HubJob::decode_workload(kind, json, &claimed));
        feeds.push(workloads.map(move |news| Input::Workloads(kind, news)).boxed());
    }
    feeds
}

pub fn on_worker(shared: &Shared, worker: &Name, api: &Api) -> Vec<Feed> {
    let feed = |kind: KindRef| {
        let owner = shared.owner.clone();
        let decode = move |json: &str| WorkerJob::decode_workload(kind, json, &owner).map(Some);
        follow(api, worker, kind.resource(), decode).map(move |news| Ok(WorkerInput::Workloads(kind, news))).boxed()
    };
    shared.kinds.iter().map(feed).collect()
}

fn follow<T: Send + 'static>(
    api: &Api,
    cluster: &Name,
    resource: Resource,
    decode: impl Fn(&str) -> Decoded<Option<T>> + Send + Sync + 'static,
) -> BoxStream<'static, WorkloadNews<T>> {
    // Unlike a Job's, a workload's `managedBy` may be editable.
    let watch = Watch::new(api, resource.all(), decode).fickle();
    let follower = Follower { api: api.clone(), cluster: cluster.clone(), resource, watch, failures: 0, told: None };
    let mut news = stream::unfold(follower, |mut it| async { Some((it.next().await, it)) }).boxed();
    let with_first = async move {
        let late = || Err(Lack::Unreadable("their list is still on its way".into()));
        let first = timeout(FIRST_ANSWER, news.next()).await.ok().flatten().unwrap_or_else(late);
        stream::iter([first]).chain(news)
    };
    stream::once(with_first).flatten().boxed()
}

struct Follower<T> {
    api: Api,
    cluster: Name,
    resource: Resource,
    watch: Watch<T>,
    failures: u32,
    /// The last news, without its objects.
    told: Option<Result<(), Lack>>,
}

impl<T: Send + 'static> Follower<T> {
    async fn next(&mut self) -> WorkloadNews<T> {
        loop {
            if self.failures > 0 {
                sleep(doubled(PAUSES.0, self.failures, PAUSES.1)).await;
            }
            let lack = match self.watch.next().await {
                Ok(change) => {
                    (self.failures, self.told) = (0, Some(Ok(())));
                    return Ok(change);
                }
                Err(error) => lack(&self.api, self.resource, error).await,
            };
            self.failures += 1;
            // One failure is most often a restart of the API server.
            let is_lasting = self.failures > 1 || self.told.is_none() || lack == Lack::Undefined;
            if is_lasting && self.told.replace(Err(lack.clone())) != Some(Err(lack.clone())) {
                self.log(&lack);
                return Err(lack);
            }
        }
    }

    fn log(&self, lack: &Lack) {
        let (cluster, Resource { plural, group, .. }) = (&self.cluster, self.resource);
        match lack {
            Lack::Undefined => tracing::info!("{cluster} has no CRD {plural}.{group}; it is used once it is there"),
            Lack::Unreadable(why) => tracing::warn!("cannot watch {plural}.{group} on {cluster}: {why}"),
        }
    }
}

async fn lack(api: &Api, resource: Resource, error: Error) -> Lack {
    if error.code() != Some(404) {
        return Lack::Unreadable(error.to_string());
    }
    match is_undefined(api, resource).await {
        Ok(true) => Lack::Undefined,
        Ok(false) => Lack::Unreadable(format!("its CRD does not serve the version {}", resource.version)),
        Err(error) => Lack::Unreadable(error.to_string()),
    }
}
