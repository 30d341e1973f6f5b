//! The view of the whole fleet.

use askama::Template;
use jiff::Timestamp;

use super::{
    Site,
    feed::Objects,
    gauge::Gauge,
    search::{Found, Search},
};
use crate::{
    api::views::{WorkerList, WorkerView},
    summary::{QueueSummary, WorkerSummary, age},
};

#[derive(Template)]
#[template(path = "overview.html", config = "src/ui/askama.toml")]
pub struct Page<'a> {
    site: &'a Site,
    now: Timestamp,
    workers: Section<(WorkerSummary, WorkerView)>,
    room_note: Option<String>,
    queues: Section<QueueSummary>,
    search: Search,
    found: Found,
    jobs_note: Option<String>,
}

struct Section<T> {
    items: Vec<T>,
    note: Option<String>,
}

impl<'a> Page<'a> {
    pub fn new(site: &'a Site, search: Search) -> Self {
        let (jobs, workers) = (site.jobs.borrow(), site.workers.borrow());
        let (queues, room) = (site.queues.borrow(), site.room.borrow());
        let others: Vec<_> = site.others.iter().map(|(kind, feed)| (kind, feed.borrow())).collect();
        // A kind that the hub does not serve, or not to this user, is left out without a word.
        let outdated = others.iter().filter(|(_, known)| known.value.is_some());
        let others_note = outdated.filter_map(|(kind, known)| known.note(&format!("{}s", kind.kind))).next();
        // Room that is no longer kept up would mislead.
        let views = room.value.as_ref().filter(|_| room.error.is_none());
        let items = all(&workers.value).map(|worker| (worker.clone(), view_of(worker, views))).collect();
        Self {
            site,
            now: Timestamp::now(),
            workers: Section { items, note: workers.note("workers") },
            room_note: room.note("room and held nodes").filter(|_| all(&workers.value).next().is_some()),
            queues: Section { items: all(&queues.value).cloned().collect(), note: queues.note("Queues") },
            found: search.find(
                all(&jobs.value).chain(others.iter().flat_map(|(_, known)| all(&known.value))),
                site.claims.clone(),
            ),
            search,
            jobs_note: jobs.note("Jobs").or(others_note),
        }
    }

    fn age(&self, created: &Timestamp) -> String {
        age(*created, self.now)
    }
}

fn all<T>(objects: &Option<Objects<T>>) -> impl Iterator<Item = &T> + Clone {
    objects.iter().flat_map(Objects::values)
}

fn view_of(worker: &WorkerSummary, views: Option<&WorkerList>) -> WorkerView {
    let found = views.and_then(|views| views.items.iter().find(|view| *view.metadata.name == *worker.key.name));
    let mut view = found.cloned().unwrap_or_default();
    view.room.retain(|room| room.allocatable > 0.0);
    view
}
