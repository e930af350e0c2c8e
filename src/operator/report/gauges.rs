//! A family of gauges that lasts for one scrape. Its series share their labels with those of other families.

use std::sync::{Arc, Mutex};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::registries::Labels;
use crate::metrics::add;

#[derive(Clone, Debug, Default)]
pub struct Gauges(Arc<Mutex<Vec<Series>>>);

type Series = (Arc<Labels>, f64);

impl Gauges {
    pub fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        add(registry, name, help, Self::default())
    }

    /// Once for each series.
    pub fn set(&self, labels: impl Into<Arc<Labels>>, value: impl Into<f64>) {
        self.0.lock().unwrap().push((labels.into(), value.into()));
    }
}

impl EncodeMetric for Gauges {
    fn encode(&self, mut encoder: MetricEncoder) -> std::fmt::Result {
        let series = self.0.lock().unwrap();
        series.iter().try_for_each(|(labels, value)| encoder.encode_family(&**labels)?.encode_gauge(value))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }

    fn is_empty(&self) -> bool {
        self.0.lock().unwrap().is_empty()
    }
}
