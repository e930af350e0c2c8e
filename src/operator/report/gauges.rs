//! A family of gauges that lasts for one scrape.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::registries::Labels;
use crate::metrics::add;

pub struct Gauges(Family<Labels, Gauge<f64, AtomicU64>>);

impl Gauges {
    pub fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        Self(add(registry, name, help, Family::default()))
    }

    pub fn set(&self, labels: &Labels, value: impl Into<f64>) {
        self.0.get_or_create(labels).set(value.into());
    }
}
