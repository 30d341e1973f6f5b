//! The HTTP endpoints for probes and Prometheus.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use futures::future::BoxFuture;
use http::header;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TEXT_FORMAT,
    TextEncoder,
    core::{Collector, MetricVec, MetricVecBuilder},
    proto::MetricFamily,
};
use tokio::{net::TcpListener, sync::SetOnce};

use crate::client::{LOCAL, Meter};

/// Few, since each worker has them for each verb.
const REQUEST_BUCKETS: [f64; 7] = [0.005, 0.025, 0.1, 0.25, 1.0, 4.0, 15.0];

/// Metrics that are worked out for each scrape; `None` if that failed.
type Scraped = BoxFuture<'static, Option<Vec<MetricFamily>>>;

#[derive(Clone)]
pub struct Telemetry {
    /// For the cluster that the server runs on.
    pub meter: Meter,
    registry: Registry,
    source: Arc<OnceLock<Box<dyn Fn() -> Scraped + Send + Sync>>>,
    ready: Arc<SetOnce<()>>,
}

impl Telemetry {
    pub fn new() -> prometheus::Result<Self> {
        let requests = Opts::new("jobferry_api_requests_total", "Requests to API servers.");
        let durations = HistogramOpts::new("jobferry_api_request_duration_seconds", "The time until their answers.");
        let meter = Meter {
            requests: IntCounterVec::new(requests, &["target", "verb", "outcome"])?,
            durations: HistogramVec::new(durations.buckets(REQUEST_BUCKETS.into()), &["target", "verb"])?,
            target: LOCAL.into(),
        };
        let telemetry = Self { meter, registry: Registry::new(), source: Arc::default(), ready: Arc::default() };
        telemetry.register(telemetry.meter.requests.clone())?;
        telemetry.register(telemetry.meter.durations.clone())?;
        telemetry.build_info("jobferry_build_info")?;
        Ok(telemetry)
    }

    /// Only the first call counts.
    pub fn on_scrape(&self, source: impl Fn() -> Scraped + Send + Sync + 'static) {
        _ = self.source.set(Box::new(source));
    }

    /// The caches have been filled.
    pub fn set_ready(&self) {
        _ = self.ready.set(());
    }

    pub async fn ready(&self) {
        self.ready.wait().await;
    }

    pub fn gauge(&self, name: &str, help: &str) -> prometheus::Result<IntGauge> {
        self.register(IntGauge::new(name, help)?)
    }

    pub fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> prometheus::Result<IntGaugeVec> {
        self.register(IntGaugeVec::new(Opts::new(name, help), labels)?)
    }

    pub fn counter(&self, name: &str, help: &str) -> prometheus::Result<IntCounter> {
        self.register(IntCounter::new(name, help)?)
    }

    pub fn counters(&self, name: &str, help: &str, labels: &[&str]) -> prometheus::Result<IntCounterVec> {
        self.register(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    pub fn histograms(
        &self,
        name: &str,
        help: &str,
        labels: &[&str],
        buckets: &[f64],
    ) -> prometheus::Result<HistogramVec> {
        self.register(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels)?)
    }

    /// A constant 1, labelled with our version.
    pub fn build_info(&self, name: &str) -> prometheus::Result<()> {
        let info = self.gauges(name, "The version of jobferry.", &["version"])?;
        info.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        Ok(())
    }

    fn register<M: Collector + Clone + 'static>(&self, metric: M) -> prometheus::Result<M> {
        self.registry.register(Box::new(metric.clone())).map(|()| metric)
    }

    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        axum::serve(listener, routes.with_state(self)).await
    }
}

/// Removes each series whose value for `label` is gone.
pub fn forget_series<T: MetricVecBuilder>(all: &MetricVec<T>, label: &str, is_gone: impl Fn(&str) -> bool) {
    for series in all.collect().iter().flat_map(|family| family.get_metric()) {
        let labels: HashMap<_, _> = series.get_label().iter().map(|label| (label.name(), label.value())).collect();
        if labels.get(label).is_some_and(|value| is_gone(value)) {
            _ = all.remove(&labels);
        }
    }
}

async fn readiness(State(telemetry): State<Telemetry>) -> impl IntoResponse {
    if telemetry.ready.initialized() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the caches are not filled yet; the log says why\n")
    }
}

async fn metrics(State(telemetry): State<Telemetry>) -> Result<impl IntoResponse, StatusCode> {
    let mut families = match telemetry.source.get() {
        Some(source) => source().await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?,
        None => Vec::new(),
    };
    families.extend(telemetry.registry.gather());
    let text = TextEncoder::new().encode_to_string(&families);
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}
