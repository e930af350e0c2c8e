//! What one node has left of its devices, as amounts that the engine can count.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use super::pool::{Offered, Pool, PoolKey, SelectionId, counter_resource};
use crate::api::devices::{Allocated, Want};
use crate::engine::units::{Amount, NodeName, Resources};

pub struct Stock<'a> {
    inventory: &'a Inventory,
    /// What the node itself reports. An extended resource that a device plugin offers there is not taken from slices.
    allocatable: &'a Resources,
    shelves: Vec<Shelf<'a>>,
}

/// The node's part of one pool.
struct Shelf<'a> {
    key: &'a PoolKey,
    pool: &'a Pool,
    free: Vec<&'a Offered>,
    /// What is left of each counter, unless no device of the node consumes it.
    counters: Vec<Option<Amount>>,
}

fn consume(counters: &mut [Option<Amount>], offered: &Offered) {
    offered.consumes.iter().for_each(|(at, amount)| counters[*at] = counters[*at].map(|left| left + -*amount));
}

impl Shelf<'_> {
    /// How many devices that meet any of these could still be allocated together, the smallest first.
    fn room(&self, selections: &[SelectionId]) -> Amount {
        let (mut counters, mut room) = (self.counters.clone(), 0);
        for offered in self.free.iter().filter(|it| selections.iter().any(|id| it.meets.contains(id))) {
            if offered.consumes.iter().all(|(at, amount)| counters[*at] >= Some(*amount)) {
                consume(&mut counters, offered);
                room += 1;
            }
        }
        Amount::units(room)
    }
}

impl<'a> Stock<'a> {
    /// With nothing taken. `None` for a node without devices.
    pub fn of(inventory: &'a Inventory, node: &NodeName, allocatable: &'a Resources) -> Option<Self> {
        let shelf = |key| {
            let pool = &inventory.pools[key];
            let free = Vec::from_iter(pool.devices.iter().filter(|it| it.device.node.as_ref() == Some(node)));
            let mut counters = vec![None; pool.counters.len()];
            free.iter().flat_map(|it| &it.consumes).for_each(|(at, _)| counters[*at] = Some(pool.counters[*at].1));
            Shelf { key, pool, free, counters }
        };
        Some(Self { inventory, allocatable, shelves: inventory.by_node.get(node)?.iter().map(shelf).collect() })
    }

    pub fn take(&mut self, allocated: &Allocated) {
        for shelf in self.shelves.iter_mut().filter(|it| (&it.key.0, &it.key.1) == (&allocated.driver, &allocated.pool))
        {
            if let Some(at) = shelf.free.iter().position(|it| it.device.name == allocated.device) {
                consume(&mut shelf.counters, shelf.free.remove(at));
            }
        }
    }

    pub fn left(&self) -> Resources {
        let mut left = Resources::default();
        for shelf in &self.shelves {
            for id in BTreeSet::from_iter(shelf.free.iter().flat_map(|it| &it.meets)) {
                let (room, names) = (shelf.room(&[*id]), self.inventory.resources.get(id).into_iter().flatten());
                names.filter(|it| self.allocatable.get(it) == Amount::ZERO).for_each(|it| left.add_to(it, room));
            }
            for ((name, _), amount) in shelf.pool.counters.iter().zip(&shelf.counters) {
                amount.iter().for_each(|amount| left.add_to(name, amount.or_zero()));
            }
        }
        left
    }

    /// The same in the resources that have quota, for a simulation, whose jobs ask for those.
    pub fn left_as_quota(&self) -> Resources {
        let mut left = Resources::default();
        let mappings = &self.inventory.charges.devices;
        for (mapping, shelf) in mappings.all.iter().flat_map(|it| self.shelves.iter().map(move |shelf| (it, shelf))) {
            let ids = Vec::from_iter(mapping.classes.iter().filter_map(|it| self.inventory.id_of(&Want::any_of(it))));
            let own = || shelf.free.iter().filter(|it| ids.iter().any(|id| it.meets.contains(id)));
            let of_source = |source: usize| {
                let name = counter_resource(&mappings.sources[source].counter, &shelf.key.0);
                let charged = own().filter(|it| matches!(it.charges[source], Ok(Some(_))));
                let places = BTreeSet::from_iter(charged.flat_map(|it| &it.consumes).map(|(at, _)| *at));
                let places = places.into_iter().filter(|at| shelf.pool.counters[*at].0 == name);
                places.filter_map(|at| shelf.counters[at]).sum::<Amount>()
            };
            let amount = if mapping.sources.is_empty() {
                shelf.room(&ids)
            } else {
                mapping.sources.clone().map(of_source).sum()
            };
            left.add_to(&mapping.resource, amount);
        }
        left
    }
}
