//! A hub process: the real dispatcher, with watches that lag and links that break.

use jiff::Timestamp;
use jobferry::{
    dispatch::{
        Dispatcher, Identity, Input, Kind, Outage, Pod, Queue, Registration, Shelf, Silence, StockNews, Supply,
        WorkerInput, WorkerJob,
    },
    placement::{Namespace, Node, Policy, PolicyKind},
};

use super::{site::Site, store::Store, world::Hub};
use crate::objects::decode_job;

pub const OWNER: &str = "the-hub";
pub const HUB_FEEDS: usize = 6;
pub const WORKER_FEEDS: usize = 6;

pub struct Replica {
    /// A restarted replica has a new one, and gets no replies to the old one's requests.
    pub number: usize,
    pub dispatcher: Dispatcher,
    pub is_leading: bool,
    hub_positions: [Option<usize>; HUB_FEEDS],
    pub links: Vec<Link>,
}

#[derive(Clone, Default)]
pub struct Link {
    /// `None` while there is no connection.
    positions: Option<[Option<usize>; WORKER_FEEDS]>,
    pub last_answer: Option<Timestamp>,
}

impl Replica {
    pub fn new(number: usize, workers: usize) -> Self {
        let (dispatcher, links) = (Dispatcher::new(OWNER.into()), vec![Link::default(); workers]);
        Self { number, dispatcher, is_leading: false, hub_positions: [None; HUB_FEEDS], links }
    }

    pub fn lead(&mut self, is_leading: bool) {
        self.is_leading = is_leading;
        self.dispatcher.set_leading(is_leading);
    }

    pub fn expire_hub_watch(&mut self, feed: usize) {
        self.hub_positions[feed] = None;
    }

    /// Takes one event, and returns whether there was one.
    pub fn read_hub(&mut self, hub: &Hub, feed: usize, now: Timestamp) -> bool {
        let position = &mut self.hub_positions[feed];
        let input = match feed {
            0 => hub.jobs.watch(position, decode_job).map(Input::Jobs),
            1 => hub
                .workers
                .watch(position, |json| Ok(Some(Registration::decode(json)?.into())))
                .map(Input::Registrations),
            2 => hub.queues.watch(position, |json| Queue::decode(json).map(Some)).map(Input::Queues),
            3 => hub
                .classes
                .watch(position, |json| Policy::decode(PolicyKind::PriorityClass, json).map(Some))
                .map(Input::PriorityClasses),
            4 => stock(&hub.config_maps, Kind::ConfigMap, position, Input::Stock),
            _ => hub.namespaces.watch(position, |json| Namespace::decode(json, OWNER).map(Some)).map(Input::Namespaces),
        };
        input.map(|input| self.dispatcher.observe(input, now)).is_some()
    }

    /// Takes one event, and returns whether there was one.
    pub fn read_worker(&mut self, worker: usize, site: &Site, feed: usize, now: Timestamp) -> bool {
        let Some(positions) = self.links[worker].positions.as_mut().filter(|_| !site.is_cut) else { return false };
        let unfinished = |json: &str| Ok(Some(Pod::decode(json, OWNER)?).filter(|pod| !pod.is_finished));
        let position = &mut positions[feed];
        let input = match feed {
            0 => site.jobs.watch(position, |json| WorkerJob::decode(json, OWNER).map(Some)).map(WorkerInput::Jobs),
            1 => site.pods.watch(position, unfinished).map(WorkerInput::Pods),
            2 => site.nodes.watch(position, |json| Node::decode(json).map(Some)).map(WorkerInput::Nodes),
            3 => stock(&site.config_maps, Kind::ConfigMap, position, WorkerInput::Stock),
            4 => stock(&site.claims, Kind::PersistentVolumeClaim, position, WorkerInput::Stock),
            _ => site
                .namespaces
                .watch(position, |json| Namespace::decode(json, OWNER).map(Some))
                .map(WorkerInput::Namespaces),
        };
        input.map(|input| self.tell(site, input, now)).is_some()
    }

    pub fn break_watches(&mut self, worker: usize, site: &Site, now: Timestamp) {
        if self.links[worker].positions.take().is_some() {
            self.tell(site, WorkerInput::Connecting, now);
        }
    }

    /// What a link does on its timer: probe the worker, and connect if need be.
    pub fn probe(&mut self, worker: usize, site: &Site, now: Timestamp) {
        if !self.dispatcher.registrations().any(|known| &*known.id.key.name == site.name) {
            return;
        }
        let server = format!("https://{}", site.name);
        if site.is_cut {
            self.links[worker].positions = None;
            let outage = Outage { silence: Some(Silence { server, asked: now }), ..Outage::new("Unreachable", "") };
            return self.tell(site, WorkerInput::Failed(outage), now);
        }
        let identity = Identity {
            cluster: format!("uid-{}", site.name).into(),
            version: "v1".into(),
            server,
            credential: <_>::default(),
        };
        self.dispatcher.admit(&site.name.into(), &identity, now).expect("the worker is who it was");
        self.links[worker].last_answer = Some(now);
        if !self.dispatcher.is_ready(site.name) {
            self.links[worker].positions = Some([None; WORKER_FEEDS]);
            (0..WORKER_FEEDS).for_each(|feed| _ = self.read_worker(worker, site, feed, now));
            self.tell(site, WorkerInput::Synced, now);
        }
    }

    fn tell(&mut self, site: &Site, input: WorkerInput, now: Timestamp) {
        self.dispatcher.observe(Input::Worker(site.name.into(), input), now);
    }
}

fn stock<T>(store: &Store, kind: Kind, position: &mut Option<usize>, wrap: fn(Shelf, StockNews) -> T) -> Option<T> {
    store
        .watch(position, |json| Supply::decode(kind, json, OWNER).map(Some))
        .map(|change| wrap(Shelf::all(kind), Ok(change)))
}
