//! Turns a census into gauges. They are made anew for each scrape, so none outlives its worker or Queue.

use prometheus::{GaugeVec, Opts, Registry, Result, proto::MetricFamily};

use crate::{
    dispatch::{Census, QueueCensus, WorkerCensus},
    observe::Name,
    placement::in_whole_units,
};

/// No Queue can have this name.
pub const NO_QUEUE: &str = "(none)";

struct Gauges(Registry);

pub fn gauges(census: &Census) -> Result<Vec<MetricFamily>> {
    let gauges = Gauges(Registry::new());
    gauges.add_totals(census)?;
    // With a standby's figures beside them, every sum would be too high.
    if census.is_leading {
        gauges.add_queues(census)?;
        gauges.add_health(census)?;
        gauges.add_room(census)?;
    }
    Ok(gauges.0.gather())
}

pub fn queue_label(queue: &Option<Name>) -> &str {
    queue.as_deref().unwrap_or(NO_QUEUE)
}

impl Gauges {
    fn add_totals(&self, Census { waiting_jobs, placed_jobs, workers, .. }: &Census) -> Result<()> {
        let ready = workers.values().filter(|worker| worker.is_ready).count();
        for (name, help, count) in [
            ("waiting_jobs", "Jobs that wait for a worker, as the leader counts them.", *waiting_jobs),
            ("placed_jobs", "Unfinished Jobs that are on a worker.", *placed_jobs),
            ("workers", "WorkerClusters.", workers.len()),
            ("ready_workers", "WorkerClusters that are Ready.", ready),
        ] {
            self.add(name, help, [])?([], count as f64);
        }
        Ok(())
    }

    fn add_queues(&self, census: &Census) -> Result<()> {
        let jobs = self.add("queue_jobs", "A Queue's unfinished Jobs.", ["queue", "state"])?;
        let wait = self.add("queue_longest_wait_seconds", "The longest wait among its waiting Jobs.", ["queue"])?;
        for (queue, QueueCensus { waiting, running, suspended, longest_wait }) in &census.queues {
            for (state, count) in [("waiting", waiting), ("running", running), ("suspended", suspended)] {
                jobs([queue_label(queue), state], *count as f64);
            }
            wait([queue_label(queue)], longest_wait.as_secs_f64());
        }
        Ok(())
    }

    fn add_health(&self, census: &Census) -> Result<()> {
        let ready = self.add("worker_ready", "1 while the worker is Ready.", ["worker"])?;
        let state = self.add("worker_state", "1, with the reason of its Ready condition.", ["worker", "reason"])?;
        let nodes = self.add("worker_nodes", "A Ready worker's nodes.", ["worker", "state"])?;
        let help = "When the credential in the worker's Secret expires.";
        let expiry = self.add("worker_credential_expiry_timestamp_seconds", help, ["worker"])?;
        for (name, worker) in &census.workers {
            worker.credential_expires.iter().for_each(|end| expiry([name], end.as_second() as f64));
            ready([name], worker.is_ready.into());
            state([name, worker.reason], 1.0);
            worker.nodes.iter().for_each(|(state, count)| nodes([name, state], *count as f64));
        }
        Ok(())
    }

    fn add_room(&self, census: &Census) -> Result<()> {
        let running = self.add("worker_jobs", "Unfinished Jobs on the worker.", ["worker", "queue"])?;
        let all = self.add("worker_allocatable", "What the worker's usable nodes have.", ["worker", "resource"])?;
        let free = self.add("worker_free", "What is neither in use nor set aside there.", ["worker", "resource"])?;
        for (name, WorkerCensus { jobs, room, .. }) in &census.workers {
            jobs.iter().for_each(|(queue, count)| running([name, queue_label(queue)], *count as f64));
            for (resource, size, left) in room {
                all([name, resource], in_whole_units(resource, *size));
                free([name, resource], in_whole_units(resource, *left));
            }
        }
        Ok(())
    }

    /// Returns the function that sets one of its series.
    fn add<const N: usize>(&self, name: &str, help: &str, labels: [&str; N]) -> Result<impl Fn([&str; N], f64)> {
        let gauge = GaugeVec::new(Opts::new(name, help).namespace("jobferry"), &labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(move |values: [&str; N], figure| gauge.with_label_values(&values).set(figure))
    }
}
