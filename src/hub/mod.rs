//! The dispatcher's I/O: it feeds the dispatcher from watches and links, and carries out its orders.

mod access;
mod execute;
mod gauges;
mod handshake;
mod kinds;
mod link;
mod links;
mod login;
mod metrics;
mod notices;
mod preflight;
mod scrape;
mod supplies;
mod troubles;
mod views;

use std::sync::Arc;

use backon::Retryable;
use jiff::Timestamp;
use tokio::{net::TcpListener, sync::oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    execute::execute,
    link::{Report, Session},
    links::{Links, Secret},
    metrics::Metrics,
    supplies::SecretWatches,
};
use crate::{
    agenda::Failure,
    api::{ManagedBy, names},
    client::{
        Api, Error, Watch, cluster_uid,
        paths::{JOBS, NAMESPACES, PRIORITY_CLASSES, QUEUES, SECRETS, WORKER_CLUSTERS, with},
        plugin::Plugins,
    },
    dispatch::{Census, Dispatcher, HubJob, Input, Kind, Order, Queue, Registration, Reply, Shelf, WorkerInput},
    kinds::Kinds,
    observe::{Change, Decoded, Key, Uid},
    placement::{Namespace, Policy, PolicyKind},
    server::{self, Context, Controller, RETRIES, Telemetry},
    trouble::{Folds, Shown, Warning},
};

enum Message {
    Input(Input),
    Secrets(Change<Secret>),
    Link(Session, Report),
    Reply(Box<Order>, Result<Reply, Failure>),
    Warned(Box<Warning>, Option<Shown>),
    Census(oneshot::Sender<Census>),
    Question(views::Question),
}

/// What the loop and its tasks have in common.
struct Shared {
    context: Arc<Context<Message>>,
    /// The UID of the hub's `kube-system` namespace, which marks all that we make.
    owner: Uid,
    claimed: Vec<ManagedBy>,
    kinds: Kinds,
    plugins: Arc<Plugins>,
    metrics: Metrics,
    /// Has a token for each worker that is being listed.
    listings: TaskTracker,
}

impl Shared {
    /// `None` if it is another controller's.
    fn decode_job(&self, key: &Key, json: &str) -> Decoded<Option<Arc<HubJob>>> {
        match key.kind {
            None => HubJob::decode(json, &self.claimed),
            Some(kind) => HubJob::decode_workload(kind, json, &self.claimed),
        }
    }
}

struct Hub {
    shared: Arc<Shared>,
    dispatcher: Dispatcher,
    troubles: Folds,
    links: Links,
    secret_watches: SecretWatches,
}

pub async fn run(
    api: Api,
    claimed: Vec<ManagedBy>,
    kinds: Kinds,
    plugins: Arc<Plugins>,
    views: Option<TcpListener>,
    telemetry: Telemetry,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let warn = |error: &Error, _| tracing::warn!("cannot read the hub's kube-system namespace: {error}");
    let owner = (|| cluster_uid(&api)).retry(RETRIES).notify(warn);
    let Some(owner) = stop.run_until_cancelled(owner).await.transpose()? else { return Ok(()) };
    let Some(()) = stop.run_until_cancelled(preflight::check_managed_by(&api)).await.transpose()? else {
        return Ok(());
    };
    server::run(api, telemetry, stop, |context| {
        let shared = Arc::new(Shared {
            listings: TaskTracker::new(),
            metrics: Metrics::new(&context.telemetry)?,
            context,
            owner,
            claimed,
            kinds,
            plugins,
        });
        watch(&shared);
        tokio::spawn(watch_workloads(shared.clone()));
        for kind in [Kind::ConfigMap, Kind::Service] {
            tokio::spawn(supplies::follow_hub(shared.clone(), Shelf::all(kind)));
        }
        scrape::serve(&shared);
        views.map(|listener| views::serve(&shared, listener)).transpose()?;
        Ok(Hub {
            dispatcher: Dispatcher::new(shared.owner.clone()),
            troubles: Folds::default(),
            links: Links::default(),
            secret_watches: <_>::default(),
            shared,
        })
    })
    .await
}

/// The dispatcher begins once it has the Jobs.
async fn watch_workloads(shared: Arc<Shared>) {
    kinds::start(&shared).await;
    let claimed = shared.claimed.clone();
    let jobs = Watch::new(&shared.context.api, JOBS.all(), move |json| HubJob::decode(json, &claimed));
    shared.context.follow("Jobs", jobs, |change| Message::Input(Input::Jobs(change)));
}

fn watch(Shared { context, owner, .. }: &Shared) {
    let (api, owner) = (&context.api, owner.clone());
    let namespaces = Watch::new(api, NAMESPACES.all(), move |json| Namespace::decode(json, &owner).map(Some));
    context.follow("Namespaces", namespaces, |change| Message::Input(Input::Namespaces(change)));
    let workers = Watch::new(api, WORKER_CLUSTERS.all(), |json| Ok(Some(Box::new(Registration::decode(json)?))));
    context.follow("WorkerClusters", workers, |change| Message::Input(Input::Registrations(change)));
    let queues = Watch::new(api, QUEUES.all(), |json| Queue::decode(json).map(Some));
    context.follow("Queues", queues, |change| Message::Input(Input::Queues(change)));
    let classes =
        Watch::new(api, PRIORITY_CLASSES.all(), |json| Policy::decode(PolicyKind::PriorityClass, json).map(Some));
    context.follow("PriorityClasses", classes, |change| Message::Input(Input::PriorityClasses(change)));
    // Helm keeps large release records beside the release.
    let secrets = with(&SECRETS.within(names::NAMESPACE), "fieldSelector", "type!=helm.sh/release.v1");
    context.follow("Secrets", Watch::new(api, secrets, |json| Secret::decode(json).map(Some)), Message::Secrets);
}

impl Controller for Hub {
    type Message = Message;
    const LEASE: &str = "jobferry-hub";

    fn receive(&mut self, message: Message, now: Timestamp) {
        match message {
            Message::Input(input @ Input::Registrations(_)) => {
                self.dispatcher.observe(input, now);
                self.update_links(now);
            }
            Message::Input(input) => self.dispatcher.observe(input, now),
            Message::Secrets(change) => {
                self.links.secrets.apply(change);
                self.update_links(now);
            }
            Message::Link(session, report) if self.links.is_current(&session) => self.hear(session, report, now),
            Message::Link(..) => {}
            Message::Reply(order, answer) => self.dispatcher.reply(*order, answer, now),
            Message::Warned(sent, stored) => self.troubles.reply(&sent, stored, now),
            Message::Census(answer) => _ = answer.send(self.dispatcher.census(now)),
            Message::Question(question) => question(self, now),
        }
    }

    fn set_leading(&mut self, is_leading: bool) {
        self.dispatcher.set_leading(is_leading);
        self.troubles.is_leading = is_leading;
    }

    fn decide(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.secret_watches.update(self.dispatcher.take_secret_watches(), &self.links, &self.shared);
        for order in self.dispatcher.orders(now) {
            let worker = order.step.worker().and_then(|worker| self.links.connection(worker));
            let request = execute(self.shared.clone(), worker, order.clone());
            self.shared.context.send(request, |answer| Message::Reply(order.into(), answer));
        }
        self.flush();
        self.dispatcher.take_timings().into_iter().for_each(|timing| self.shared.metrics.time(timing));
        troubles::advance(&mut self.troubles, &self.dispatcher, &self.shared, now);
        self.dispatcher.next_wake(now).into_iter().chain(self.troubles.next_wake()).min()
    }

    fn is_synced(&self) -> bool {
        self.dispatcher.is_synced() && self.links.secrets.is_synced()
    }

    fn flush(&mut self) {
        self.dispatcher.take_notices().into_iter().for_each(|notice| notices::announce(notice, &self.shared));
    }
}

impl Hub {
    fn update_links(&mut self, now: Timestamp) {
        for name in self.links.update(self.dispatcher.registrations(), &self.shared) {
            self.dispatcher.observe(Input::Worker(name, WorkerInput::Connecting), now);
        }
    }

    fn hear(&mut self, Session { worker, .. }: Session, report: Report, now: Timestamp) {
        match report {
            Report::Input(input) => self.dispatcher.observe(Input::Worker(worker, input), now),
            Report::Signs(signs) => {
                let known =
                    signs.into_iter().filter_map(|sign| Some((self.dispatcher.run_of(&worker, &sign.source)?, sign)));
                known.for_each(|(run, sign)| self.troubles.note(run, sign, now));
            }
            Report::Answered { connection, asked, verdict } => {
                let admitted = self.dispatcher.admit(&worker, &connection.identity, asked);
                if admitted.is_ok() {
                    self.links.adopt(&worker, connection);
                }
                _ = verdict.send(admitted.map(|()| self.dispatcher.is_ready(&worker)));
            }
        }
    }
}
