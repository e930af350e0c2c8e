//! A ResourceSlice: some of the devices that a driver offers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::GROUP;
use crate::api::quantity::Quantity;
use crate::api::{kind, scheduling, shared};
use crate::engine::placement::Taint;
use crate::engine::units::{Amount, NodeName, Tally};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireSlice")]
pub struct ResourceSlice {
    pub driver: Arc<str>,
    pub pool: Arc<str>,
    /// Only the slices of a pool's latest generation count, and only once there are `siblings` of them.
    pub generation: i64,
    pub siblings: usize,
    pub devices: Vec<Arc<Device>>,
    pub counters: Tally<Counter>,
}

kind!(ResourceSlice, GROUP, "v1", "resourceslices");

/// What the partitions of one piece of hardware draw on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pub set: Arc<str>,
    pub name: Arc<str>,
}

#[derive(Debug, Default)]
pub struct Device {
    pub name: Arc<str>,
    pub driver: Arc<str>,
    /// `None` if several nodes can reach it.
    pub node: Option<NodeName>,
    pub(super) attributes: Vec<Arc<(String, Attribute)>>,
    pub(super) capacity: Vec<Arc<(String, Amount)>>,
    pub taints: Vec<Taint>,
    pub consumes: Tally<Counter>,
    /// Whether several claims can have it at once.
    pub is_shareable: bool,
}

#[derive(Clone, Debug, Default, Hash, Deserialize)]
pub(super) struct Attribute {
    pub int: Option<i64>,
    pub bool: Option<bool>,
    pub string: Option<String>,
    pub version: Option<String>,
}

#[derive(Deserialize)]
struct WireSlice {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    driver: Arc<str>,
    pool: Pool,
    node_name: Option<String>,
    devices: Option<Vec<WireDevice>>,
    shared_counters: Option<Vec<CounterSet>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pool {
    name: Arc<str>,
    #[serde(default)]
    generation: i64,
    resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WireDevice {
    name: Arc<str>,
    node_name: Option<String>,
    attributes: BTreeMap<String, Attribute>,
    capacity: BTreeMap<String, Valued>,
    taints: Vec<scheduling::Taint>,
    consumes_counters: Vec<CounterSet>,
    allow_multiple_allocations: bool,
}

#[derive(Deserialize)]
struct CounterSet {
    #[serde(alias = "counterSet")]
    name: Arc<str>,
    counters: BTreeMap<Arc<str>, Valued>,
}

#[derive(Deserialize)]
struct Valued {
    value: Quantity,
}

impl Valued {
    fn amount(&self) -> Amount {
        self.value.limit().unwrap_or_default()
    }
}

fn counters(sets: &[CounterSet]) -> Tally<Counter> {
    let each = sets.iter().flat_map(|set| {
        set.counters.iter().map(|(name, it)| (Counter { set: set.name.clone(), name: name.clone() }, it.amount()))
    });
    each.collect()
}

impl From<WireSlice> for ResourceSlice {
    fn from(WireSlice { spec }: WireSlice) -> Self {
        let own_node = spec.node_name.as_deref().map(NodeName::from);
        let device = |wire: WireDevice| {
            let taints = wire.taints.iter().filter(|taint| matches!(&*taint.effect, "NoSchedule" | "NoExecute"));
            Arc::new(Device {
                name: wire.name,
                driver: spec.driver.clone(),
                node: own_node.clone().or(wire.node_name.as_deref().map(NodeName::from)),
                attributes: wire.attributes.into_iter().map(|attribute| shared::one(&attribute)).collect(),
                capacity: wire.capacity.into_iter().map(|(name, it)| shared::one(&(name, it.amount()))).collect(),
                taints: taints.map(Into::into).collect(),
                consumes: counters(&wire.consumes_counters),
                is_shareable: wire.allow_multiple_allocations,
            })
        };
        Self {
            devices: spec.devices.into_iter().flatten().map(device).collect(),
            counters: counters(&spec.shared_counters.unwrap_or_default()),
            driver: spec.driver,
            pool: spec.pool.name,
            generation: spec.pool.generation,
            siblings: spec.pool.resource_slice_count,
        }
    }
}
