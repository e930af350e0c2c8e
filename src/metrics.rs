//! The metrics of the process as a whole. Those of queues belong to the leader, in `operator::report`.
//!
//! No label may hold text that a tenant chose.

use std::sync::LazyLock;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub static PROCESS: LazyLock<Process> = LazyLock::new(Process::new);

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Process {
    pub leader: Gauge,
    pub turn_seconds: Histogram,
    pub writes: Family<Labels<3>, Counter>,
    pub write_seconds: Histogram,
    pub writes_in_flight: Gauge,
    pub throttled: Counter,
    pub watch_errors: Family<Labels<1>, Counter>,
    pub reviews: Family<Labels<2>, Counter>,
    /// A family, so that it has no value until a certificate is served.
    pub certificate_expiry: Family<Labels<0>, Gauge>,
    registry: Registry,
}

/// Returns the handle of a metric that is now in the registry. A counter's name gains `_total`.
pub fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Process {
    fn new() -> Self {
        let mut registry = Registry::default();
        let to = registry.sub_registry_with_prefix("muster");
        let build: Family<Labels<1>, Gauge> = add(to, "build_info", "The version that runs", Family::default());
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        Self {
            leader: add(to, "leader", "Whether this replica decides", Gauge::default()),
            turn_seconds: add(
                to,
                "turn_duration_seconds",
                "How long one turn of the leader's loop took, and so held up the next decision",
                Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            ),
            writes: add(to, "api_writes", "Writes sent to the API server", Family::default()),
            write_seconds: add(
                to,
                "api_write_duration_seconds",
                "How long the API server took to answer a write",
                Histogram::new(exponential_buckets(0.005, 2.0, 13)),
            ),
            writes_in_flight: add(to, "api_writes_in_flight", "Writes that await their answer", Gauge::default()),
            throttled: add(to, "api_throttled_requests", "Requests of the leader that got a 429", Counter::default()),
            watch_errors: add(to, "watch_errors", "Lists and watches that broke", Family::default()),
            reviews: add(to, "webhook_reviews", "Admission reviews answered", Family::default()),
            certificate_expiry: add(
                to,
                "webhook_certificate_expiry_timestamp_seconds",
                "When the certificate that Muster made for its webhook expires",
                Family::default(),
            ),
            registry,
        }
    }
}

pub fn render(of_queues: Option<&Registry>) -> String {
    let mut page = String::new();
    let mut registries = [&PROCESS.registry].into_iter().chain(of_queues);
    let written = registries.try_for_each(|registry| text::encode_registry(&mut page, registry));
    written.and_then(|()| text::encode_eof(&mut page)).expect("a String takes any text");
    page
}
