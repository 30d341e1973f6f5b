//! The hub's counters and histograms. Their labels are words of ours, and names that its operator chose.

use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, Result};

use super::gauges::{NO_QUEUE, queue_label};
use crate::{
    agenda::Failure,
    client::{LOCAL, Meter},
    dispatch::{Cause, Census, Step, Timing},
    server::{Telemetry, forget_series},
};

const LATENCY_BUCKETS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const WAIT_BUCKETS: &[f64] = &[2.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0, 3.0 * 3600.0, 6.0 * 3600.0, 24.0 * 3600.0];

pub struct Metrics {
    dispatches: IntCounter,
    moves: IntCounterVec,
    requests: IntCounterVec,
    waits: HistogramVec,
    dispatch_latency: Histogram,
    status_latency: Histogram,
    meter: Meter,
}

impl Metrics {
    pub fn new(telemetry: &Telemetry) -> Result<Self> {
        let moves = telemetry.counters("jobferry_moves_total", "Jobs that began to leave a worker.", &["cause"])?;
        // `increase` misses the first move of a series that starts at 1.
        Cause::ALL.iter().for_each(|cause| _ = moves.with_label_values(&[format!("{cause:?}")]));
        let latency = |name, help| {
            telemetry.histograms(name, help, &[], LATENCY_BUCKETS)?.get_metric_with_label_values::<&str>(&[])
        };
        Ok(Self {
            dispatches: telemetry.counter("jobferry_dispatches_total", "Mirrors that became runnable.")?,
            moves,
            requests: telemetry.counters(
                "jobferry_requests_total",
                "Steps sent to API servers.",
                &["step", "outcome"],
            )?,
            waits: telemetry.histograms(
                "jobferry_queue_wait_seconds",
                "How long placed Jobs had waited for a worker.",
                &["queue"],
                WAIT_BUCKETS,
            )?,
            dispatch_latency: latency("jobferry_dispatch_latency_seconds", "From a placement to a runnable mirror.")?,
            status_latency: latency("jobferry_status_latency_seconds", "From a mirror's new status to the hub's.")?,
            meter: telemetry.meter.clone(),
        })
    }

    /// Drops the series of workers and Queues that were deleted.
    pub fn forget_departed(&self, Census { workers, queues, .. }: &Census) {
        let is_gone = |target: &str| target != LOCAL && !workers.contains_key(target);
        forget_series(&self.meter.requests, "target", is_gone);
        forget_series(&self.meter.durations, "target", is_gone);
        forget_series(&self.waits, "queue", |queue| queue != NO_QUEUE && !queues.contains_key(&Some(queue.into())));
    }

    pub fn time(&self, timing: Timing) {
        match timing {
            Timing::Wait(queue, time) => {
                self.waits.with_label_values(&[queue_label(&queue)]).observe(time.as_secs_f64())
            }
            Timing::Dispatch(time) => self.dispatch_latency.observe(time.as_secs_f64()),
            Timing::Status(time) => self.status_latency.observe(time.as_secs_f64()),
        }
    }

    pub fn count_notice(&self, cause: Option<Cause>) {
        match cause {
            None => self.dispatches.inc(),
            Some(cause) => self.moves.with_label_values(&[format!("{cause:?}")]).inc(),
        }
    }

    pub fn count_request(&self, step: &Step, failure: Option<&Failure>) {
        let outcome = match failure {
            None => "ok",
            Some(Failure::Outdated) => "outdated",
            Some(Failure::Refused(_)) => "refused",
            Some(Failure::Deferred(_)) => "deferred",
            Some(Failure::Unknown(_)) => "unknown",
        };
        self.requests.with_label_values(&[step.name(), outcome]).inc();
    }
}
