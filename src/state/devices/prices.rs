//! What devices are charged in a queue. What cannot be priced costs nothing here, and `unpriced` keeps it from starting.

use super::inventory::{Inventory, MOST_SELECTIONS};
use super::selection::MOST_COUNTED;
use crate::api::devices::{Allocated, Want};
use crate::engine::units::{Amount, Resources};

fn price(inventory: &Inventory, class: &str, of_source: impl Fn(usize) -> Option<Amount>) -> Resources {
    let each = inventory.charges.devices.of(class).map(|mapping| match mapping.sources.is_empty() {
        true => (mapping.resource.clone(), Amount::units(1)),
        false => (mapping.resource.clone(), mapping.sources.clone().filter_map(&of_source).sum()),
    });
    each.collect()
}

/// The most that one such device can cost.
pub fn of_want(inventory: &Inventory, want: &Want) -> Resources {
    price(inventory, &want.class, |source| *inventory.selection(want)?.summary.charges.get(source)?)
}

/// That of the very device, for as long as its driver lists it.
pub fn of_allocated(inventory: &Inventory, want: &Want, allocated: &Allocated) -> Resources {
    let pool = inventory.pools.get(&(allocated.driver.clone(), allocated.pool.clone()));
    match pool.and_then(|pool| Some(&pool.devices[pool.place_of(&allocated.device)?])) {
        Some(offered) => price(inventory, &want.class, |source| *offered.charges[source].as_ref().ok()?),
        None => of_want(inventory, want),
    }
}

/// The charge for the requests of one pod. An extended resource that stands for devices is charged as its class is,
/// after exclusions and transformations.
pub fn of_requests(inventory: &Inventory, requests: &Resources) -> Resources {
    let charge = inventory.charges.of(requests);
    if !inventory.has_classes() {
        return charge;
    }
    let mut devices = Resources::default();
    for (name, amount) in requests.iter().filter(|(_, amount)| *amount > Amount::ZERO) {
        let Some(class) = inventory.class_behind(name) else { continue };
        match of_want(inventory, &Want::any_of(class)) {
            each if each.is_empty() => devices.add_to(name, amount),
            each => devices.add(&each.times((amount.millis() / 1000).try_into().unwrap_or(u32::MAX))),
        }
    }
    devices.add(&charge.filter(|name| requests.stated(name).is_none() || inventory.class_behind(name).is_none()));
    devices
}

/// Why so many such devices are unknown, or could never be allocated.
pub fn unknown(inventory: &Inventory, want: &Want, count: u32) -> Option<String> {
    let class = &want.class;
    if !inventory.has_class(class) {
        return Some(format!("DeviceClass {class} does not exist"));
    }
    let Some(summary) = inventory.selection(want).map(|selection| &selection.summary) else {
        return Some(format!("its namespace has more than {MOST_SELECTIONS} different selections of devices"));
    };
    let fault =
        summary.fault.as_ref().map(|fault| format!("a selector for DeviceClass {class} cannot be judged: {fault}"));
    // An autoscaler may yet bring devices of a class, but selectors that none meets are more likely a slip.
    let is_short = !want.selectors.is_empty() && summary.count < count.min(MOST_COUNTED);
    fault.or_else(|| {
        is_short
            .then(|| format!("it asks for {count} of DeviceClass {class}, and {} meet its selectors", summary.count))
    })
}

/// Why a queue cannot be charged for such devices.
pub fn unpriced(inventory: &Inventory, want: &Want) -> Option<String> {
    let (class, mappings) = (&want.class, &inventory.charges.devices);
    if mappings.of(class).next().is_none() {
        return Some(format!(
            "DeviceClass {class} has no quota, as it is not in the Configuration's deviceClassMappings"
        ));
    }
    let charges = &inventory.selection(want)?.summary.charges;
    let source =
        &mappings.sources[mappings.sources_of(class).find(|at| charges.get(*at).is_none_or(Option::is_none))?];
    Some(format!(
        "DeviceClass {class} is charged by the counter {} of {}, which no device that would do consumes",
        source.counter, source.driver
    ))
}
