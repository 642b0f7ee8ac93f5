//! What Prometheus reads.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Histogram,
    batch_requests: Histogram,
    documents: Counter,
    waiting: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("spanwise"),
            requests: Family::default(),
            seconds: Histogram::new(exponential_buckets(0.001, 2.0, 16)),
            batch_requests: Histogram::new(exponential_buckets(1.0, 2.0, 9)),
            documents: Counter::default(),
            waiting: Gauge::default(),
        };
        let Self { registry, requests, seconds, batch_requests, documents, waiting } = &mut metrics;
        registry.register("requests", "Requests answered, by route and status", requests.clone());
        registry.register(
            "tagging_seconds",
            "From the headers of a request that is tagged to its answer",
            seconds.clone(),
        );
        registry.register("batch_requests", "Requests that were tagged together", batch_requests.clone());
        registry.register("documents", "Documents given to the model", documents.clone());
        registry.register("waiting_requests", "Requests in the queue", waiting.clone());
        metrics
    }

    pub fn count_request(&self, route: &str, status: u16, tagging_time: Option<Duration>) {
        self.requests.get_or_create(&[("route", route.to_owned()), ("status", status.to_string())]).inc();
        tagging_time.inspect(|time| self.seconds.observe(time.as_secs_f64()));
    }

    pub fn count_batch(&self, requests: usize, documents: usize) {
        self.batch_requests.observe(requests as f64);
        self.documents.inc_by(documents as u64);
    }

    pub fn text(&self, waiting: usize) -> String {
        self.waiting.set(waiting as i64);
        std::fmt::from_fn(|f| prometheus_client::encoding::text::encode(f, &self.registry)).to_string()
    }
}
