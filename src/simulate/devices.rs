//! Devices in a simulation. A row asks for them by the resource that has their quota, so nodes offer them by that too.

use super::manifests::Manifests;
use crate::api::devices::Want;
use crate::engine::units::{Amount, ResourceName, Resources};
use crate::settings::charges::Charges;
use crate::state::devices::{Inventory, Stock, prices};

pub fn inventory(all: &Manifests, charges: &'static Charges) -> Result<Inventory, String> {
    let mut inventory = Inventory::new(charges);
    all.device_classes.iter().for_each(|(key, class)| inventory.set_class(&key.name, Some(class)));
    all.slices.iter().for_each(|(key, slice)| inventory.replace_slice(&key.name, None, Some(&slice.body)));
    inventory.refresh(Vec::new());
    let mut faults =
        all.device_classes.keys().filter_map(|key| prices::unknown(&inventory, &Want::any_of(&key.name), 0));
    faults.next().map_or(Ok(inventory), Err)
}

pub fn add_to_nodes(inventory: &Inventory, charges: &Charges, all: &mut Manifests) {
    for (key, node) in all.nodes.iter_mut().filter(|_| inventory.has_classes()) {
        let own = &node.body.0.allocatable;
        let mut offered = by_quota(inventory, own);
        if let Some(stock) = Stock::of(inventory, &(*key.name).into(), own) {
            // A driver and a device plugin can offer the same devices.
            offered.raise_to(&stock.left_as_quota());
            let is_unmapped = |name: &ResourceName| {
                inventory.class_behind(name).is_some_and(|class| charges.devices.of(class).next().is_none())
            };
            offered.raise_to(&stock.left().filter(is_unmapped));
        }
        node.body.0.allocatable = offered;
    }
}

/// With each extended resource of a mapped class under the name of its quota.
pub fn by_quota(inventory: &Inventory, amounts: &Resources) -> Resources {
    let renamed = amounts.iter().map(|(name, amount)| {
        let each = inventory.class_behind(name).map(|class| prices::of_want(inventory, &Want::any_of(class)));
        let mapped = each.iter().flat_map(Resources::iter).find(|(_, each)| *each == Amount::units(1));
        (mapped.map_or(name, |(mapped, _)| mapped).clone(), amount)
    });
    renamed.collect()
}
