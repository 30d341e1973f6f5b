//! Counts and times the requests to one API server.

use std::{sync::Arc, time::Instant};

use http::Method;
use prometheus::{HistogramVec, IntCounterVec};

use super::Error;

/// The cluster that the server runs on. No worker can have this name.
pub const LOCAL: &str = "(local)";

#[derive(Clone)]
pub struct Meter {
    /// By target, verb and outcome.
    pub requests: IntCounterVec,
    /// By target and verb.
    pub durations: HistogramVec,
    pub target: Arc<str>,
}

/// A request under way. It is counted when it is dropped, so one that we abandon counts too.
pub(super) struct Reading<'a> {
    meter: &'a Meter,
    verb: &'static str,
    outcome: &'static str,
    start: Instant,
}

impl Meter {
    pub fn of(&self, target: &str) -> Self {
        Self { target: target.into(), ..self.clone() }
    }

    pub(super) fn start(&self, method: &Method, path: &str) -> Reading<'_> {
        Reading { meter: self, verb: verb(method, path), outcome: "cancelled", start: Instant::now() }
    }
}

impl Reading<'_> {
    pub fn end(mut self, error: Option<&Error>) {
        self.outcome = error.map_or("ok", outcome);
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let Meter { requests, durations, target } = self.meter;
        requests.with_label_values(&[target, self.verb, self.outcome]).inc();
        durations.with_label_values(&[target, self.verb]).observe(self.start.elapsed().as_secs_f64());
    }
}

/// As RBAC names it. Names and values in a path are escaped, so they hold no `=`.
fn verb(method: &Method, path: &str) -> &'static str {
    match *method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ if path.contains("watch=") => "watch",
        _ if path.contains("limit=") => "list",
        _ => "get",
    }
}

/// Not the code itself, since a worker can answer with hundreds of those.
fn outcome(error: &Error) -> &'static str {
    match error {
        Error::Status { code: 401 | 403, .. } => "denied",
        Error::Status { code: 404, .. } => "not_found",
        Error::Status { code: 409 | 410, .. } => "conflict",
        Error::Status { code: 429, .. } => "throttled",
        Error::Status { code: 400..500, .. } => "invalid",
        Error::Status { .. } | Error::TooLarge | Error::TooMany | Error::Undecodable => "server_error",
        Error::Tls(_) | Error::NoAnswer(_) => "no_answer",
    }
}
