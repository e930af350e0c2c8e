//! The devices of one pool, each with the selections that it meets.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::devices::{Counter, Device, Judge, ResourceSlice};
use crate::engine::units::{Amount, NodeName, ResourceName};
use crate::settings::devices::Source;

/// The driver, and the pool's name.
pub type PoolKey = (Arc<str>, Arc<str>);
pub type SelectionId = u64;

#[derive(Clone, Default)]
pub struct Pool {
    pub slices: BTreeMap<Arc<str>, ResourceSlice>,
    /// The smallest partitions first.
    pub devices: Vec<Offered>,
    /// The resource that each counter is part of on a node, and its capacity.
    pub counters: Vec<(ResourceName, Amount)>,
    /// The selections that could not be tried on one of its devices.
    pub faults: BTreeMap<SelectionId, String>,
}

#[derive(Clone)]
pub struct Offered {
    pub device: Arc<Device>,
    /// In ascending order.
    pub meets: Vec<SelectionId>,
    /// By place among the pool's counters.
    pub consumes: Vec<(usize, Amount)>,
    /// For each source of the settings, what it is charged if that source is for it.
    pub charges: Vec<Result<Option<Amount>, String>>,
}

impl Pool {
    /// Lists its devices anew, with no selections. While a driver is still publishing a pool, the scheduler uses none of it.
    pub fn rebuild(&mut self, sources: &[Source], judge: &mut Judge) {
        let latest = self.slices.values().map(|slice| slice.generation).max();
        let mut current = Vec::from_iter(self.slices.values().filter(|slice| Some(slice.generation) == latest));
        if current.first().is_some_and(|first| first.siblings != current.len()) {
            current.clear();
        }
        let (mut places, mut counters): (BTreeMap<&Counter, usize>, _) = (BTreeMap::new(), Vec::new());
        for slice in &current {
            for (counter, capacity) in slice.counters.iter() {
                places.insert(counter, counters.len());
                counters.push((counter_resource(&counter.name, &slice.driver), capacity));
            }
        }
        let offered = |device: &Arc<Device>| Offered {
            device: device.clone(),
            meets: Vec::new(),
            consumes: device.consumes.iter().filter_map(|(it, amount)| Some((*places.get(it)?, amount))).collect(),
            charges: sources.iter().map(|source| charge(source, device, judge)).collect(),
        };
        self.devices = current.iter().flat_map(|slice| &slice.devices).map(offered).collect();
        self.devices.sort_by_key(|it| it.consumes.iter().map(|(_, amount)| *amount).sum::<Amount>());
        (self.counters, self.faults) = (counters, BTreeMap::new());
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.devices.iter().filter_map(|it| it.device.node.as_ref())
    }

    pub fn place_of(&self, device: &str) -> Option<usize> {
        self.devices.iter().position(|it| *it.device.name == *device)
    }
}

pub fn counter_resource(counter: &str, driver: &str) -> ResourceName {
    format!("counter {counter} of {driver}").as_str().into()
}

fn charge(source: &Source, device: &Device, judge: &mut Judge) -> Result<Option<Amount>, String> {
    let is_its = *device.driver == *source.driver && judge.selects(&source.selector, device)?;
    let consumed = device.consumes.iter().filter(|(counter, _)| is_its && *counter.name == *source.counter);
    Ok(consumed.map(|(_, amount)| amount.ceil_to_unit()).max())
}
