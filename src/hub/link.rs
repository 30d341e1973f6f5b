//! The task that connects to one worker, watches it, and notices when it stops answering.

use std::{sync::Arc, time::Duration};

use backon::BackoffBuilder;
use futures::{
    StreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use tokio::{sync::oneshot, time::sleep};

use super::{
    Message, Shared,
    handshake::{Connection, PROBE_DEADLINE, outage},
    kinds,
    links::Source,
    login::{Access, Login},
    supplies,
    troubles::Lookout,
};
use crate::{
    client::{
        Error, Watch, cluster_uid,
        paths::{JOBS, LIMIT_RANGES, NAMESPACES, NODES, PRIORITY_CLASSES, RESOURCE_QUOTAS, RUNTIME_CLASSES},
    },
    dispatch::{Kind, Outage, Shelf, WorkerInput, WorkerJob},
    observe::{Change, Decoded, Name},
    placement::{Namespace, Node, Policy, PolicyKind},
    server::RETRIES,
    trouble::Sign,
};

/// With two tries per probe, a silent worker is noticed within 2 + 4 + 4 s.
const PROBE_EVERY: Duration = Duration::from_secs(2);
/// A worker whose lists take longer is not Ready meanwhile, since its Jobs' status stands still.
const LISTS_GRACE: Duration = Duration::from_secs(15);
/// Lists that run together, as at a start, wait for our own CPU. Two writes for each Job would make that worse.
const GRACE_PER_OTHER: Duration = Duration::from_secs(1);
const LONGEST_EXTRA_GRACE: Duration = Duration::from_mins(1);

/// One link's lifetime, which is that of one kubeconfig.
#[derive(Clone)]
pub struct Session {
    pub worker: Name,
    pub number: u64,
}

pub enum Report {
    Input(WorkerInput),
    Signs(Vec<Sign>),
    /// The verdict says whether the dispatcher holds the worker to be Ready, or why it refuses it.
    Answered {
        connection: Arc<Connection>,
        asked: Timestamp,
        verdict: oneshot::Sender<Result<bool, Outage>>,
    },
}

pub struct Link {
    session: Session,
    shared: Arc<Shared>,
    last_reason: Option<&'static str>,
}

/// Why a connection ended.
enum End {
    Failed(Outage),
    /// A watch broke on a worker that was Ready. A new connection will show whether it still is.
    Interrupted,
}

impl From<Outage> for End {
    fn from(outage: Outage) -> Self {
        Self::Failed(outage)
    }
}

/// A watch, as the dispatcher takes it. It never ends.
pub type Feed = BoxStream<'static, Result<WorkerInput, Error>>;

impl Link {
    pub fn new(session: Session, shared: &Arc<Shared>) -> Self {
        Self { session, shared: shared.clone(), last_reason: None }
    }

    pub async fn run(mut self, source: Source) {
        let (mut login, mut pauses) = (Login::new(source, &self.shared.plugins), RETRIES.build());
        loop {
            let Err(end) = self.connect(&mut login).await;
            if self.last_reason.is_none() {
                pauses = RETRIES.build();
            }
            match end {
                End::Interrupted => self.tell(WorkerInput::Connecting).await,
                End::Failed(outage) => {
                    if outage.reason == "Unauthorized" {
                        login.distrust();
                    }
                    if self.last_reason.replace(outage.reason) != Some(outage.reason) {
                        tracing::warn!(worker = %self.session.worker, "worker is not Ready: {}", outage.message);
                    }
                    self.tell(WorkerInput::Failed(outage)).await;
                }
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    /// Each try has new TCP connections, since the old ones may hang for good.
    async fn connect(&mut self, login: &mut Login) -> Result<!, End> {
        let mut access = login.access().await?;
        access.api = access.api.metered(self.shared.context.telemetry.meter.of(&self.session.worker));
        let api = access.api.clone();
        tokio::select! {
            end = self.serve(access) => end,
            ended = login.renew(&api) => Err(ended.map_or_else(End::Failed, |()| End::Interrupted)),
        }
    }

    async fn serve(&mut self, access: Access) -> Result<!, End> {
        let (server, asked) = (access.server.clone(), Timestamp::now());
        let connection = Arc::new(
            Connection::open(access, self.shared.owner.clone()).await.map_err(|error| outage(error, &server, asked))?,
        );
        let _closer = connection.closed.drop_guard_ref();
        connection.check_rights().await?;
        self.present(&connection, asked).await?;

        let mut feeds = self.feeds(&connection);
        let lists = try_join_all(feeds.iter_mut().map(|feed| self.pass(feed)));
        tokio::select! {
            listed = lists => listed.map_err(|error| failed_list(error, &connection))?,
            Err(end) = self.probe(&connection, false) => return Err(end),
            never = self.admit_slowness() => match never {},
        };
        self.tell(WorkerInput::Synced).await;
        self.last_reason = None;
        tracing::info!(worker = %self.session.worker, version = connection.identity.version, "worker is Ready");

        tokio::select! {
            end = self.follow(stream::select_all(feeds).boxed()) => end,
            end = self.probe(&connection, true) => end,
            never = self.lookout(&connection).run() => match never {},
        }
    }

    fn lookout(&self, connection: &Connection) -> Lookout {
        Lookout { api: connection.api.clone(), session: self.session.clone(), shared: self.shared.clone() }
    }

    async fn admit_slowness(&self) -> ! {
        let listing = self.shared.listings.token();
        sleep(LISTS_GRACE).await;
        sleep(LONGEST_EXTRA_GRACE.min(GRACE_PER_OTHER * (self.shared.listings.len() as u32 - 1))).await;
        drop(listing);
        self.tell(WorkerInput::Failed(Outage::new(
            "Listing",
            "The worker answers, and its objects are still being listed.",
        )))
        .await;
        std::future::pending().await
    }

    fn feeds(&self, connection: &Connection) -> Vec<Feed> {
        let policies = [
            (PolicyKind::LimitRange, LIMIT_RANGES),
            (PolicyKind::ResourceQuota, RESOURCE_QUOTAS),
            (PolicyKind::RuntimeClass, RUNTIME_CLASSES),
            (PolicyKind::PriorityClass, PRIORITY_CLASSES),
        ];
        let policies = policies.map(|(kind, resource)| {
            let wrap = move |change| WorkerInput::Policies(kind, change);
            self.feed(connection, resource.all(), move |json, _| Policy::decode(kind, json), wrap)
        });
        let objects = [
            self.feed(connection, NAMESPACES.all(), Namespace::decode, WorkerInput::Namespaces),
            self.feed(connection, NODES.all(), |json, _| Node::decode(json), WorkerInput::Nodes),
            self.feed(connection, JOBS.all(), WorkerJob::decode, WorkerInput::Jobs),
            self.lookout(connection).pods(),
        ];
        let stock = [Kind::ConfigMap, Kind::Service, Kind::ServiceAccount, Kind::PersistentVolumeClaim].map(|kind| {
            let watch = supplies::watch(&connection.api, &Shelf::all(kind), &self.shared.owner, "");
            feed_of(watch, move |change| WorkerInput::Stock(Shelf::all(kind), Ok(change)))
        });
        let kinds = kinds::on_worker(&self.shared, &self.session.worker, &connection.api);
        objects.into_iter().chain(policies).chain(stock).chain(kinds).collect()
    }

    fn feed<T: Send + 'static>(
        &self,
        connection: &Connection,
        path: String,
        decode: impl Fn(&str, &str) -> Decoded<T> + Send + Sync + 'static,
        wrap: impl Fn(Change<T>) -> WorkerInput + Send + 'static,
    ) -> Feed {
        let owner = self.shared.owner.clone();
        feed_of(Watch::new(&connection.api, path, move |json| decode(json, &owner).map(Some)), wrap)
    }

    async fn pass(&self, feed: &mut Feed) -> Result<(), Error> {
        if let Some(input) = feed.next().await {
            self.tell(input?).await;
        }
        Ok(())
    }

    async fn follow(&self, mut feed: Feed) -> Result<!, End> {
        loop {
            if let Err(error) = self.pass(&mut feed).await {
                tracing::info!(worker = %self.session.worker, "a watch broke, so the worker is connected anew: {error}");
                return Err(End::Interrupted);
            }
        }
    }

    /// A quiet watch and a dead one look alike, so only a request can tell.
    async fn probe(&self, connection: &Arc<Connection>, is_synced: bool) -> Result<!, End> {
        let api = connection.api.within(PROBE_DEADLINE);
        loop {
            // All workers are probed together, which wakes an idle hub once and not a hundred times.
            let phase = Timestamp::now().as_millisecond().rem_euclid(PROBE_EVERY.as_millis() as i64);
            sleep(PROBE_EVERY - Duration::from_millis(phase as u64)).await;
            let asked = Timestamp::now();
            // The first request is cheap and never throttled. The second has the last word, as it has in a handshake.
            if api.get("/livez").await.is_err() {
                cluster_uid(&api).await.map_err(|error| connection.outage(error, asked))?;
            }
            connection.check_rights().await?;
            if !self.present(connection, asked).await? && is_synced {
                return Err(End::Interrupted);
            }
        }
    }

    async fn present(&self, connection: &Arc<Connection>, asked: Timestamp) -> Result<bool, Outage> {
        let (verdict, answer) = oneshot::channel();
        self.report(Report::Answered { connection: connection.clone(), asked, verdict }).await;
        // Without an answer this link has been replaced, and is about to be stopped.
        answer.await.unwrap_or(Ok(false))
    }

    async fn tell(&self, input: WorkerInput) {
        self.report(Report::Input(input)).await;
    }

    async fn report(&self, report: Report) {
        self.shared.context.tell(Message::Link(self.session.clone(), report)).await;
    }
}

fn feed_of<T: Send + 'static>(watch: Watch<T>, wrap: impl Fn(Change<T>) -> WorkerInput + Send + 'static) -> Feed {
    watch.into_stream().map(move |change| change.map(&wrap)).boxed()
}

/// The worker has just answered, so this is no silence, whatever the error.
fn failed_list(error: Error, connection: &Connection) -> Outage {
    let message = format!("{} answers, but its objects cannot be listed: {error}.", connection.identity.server);
    Some(connection.outage(error, Timestamp::now()))
        .filter(|outage| outage.silence.is_none())
        .unwrap_or_else(|| Outage::new("ListFailed", message))
}
