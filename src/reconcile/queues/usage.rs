//! The lists of flavors and resources in the status of a queue.

use std::collections::BTreeSet;

use crate::api::kueue::{ClusterQueue, FlavorUsage, ResourceUsage};
use crate::api::quantity::Quantity;
use crate::engine::units::{Amount, FlavorName, ResourceName};
use crate::engine::workload::Usage;

pub type Slot = (FlavorName, ResourceName);

/// The status has two such lists, and shares with the spec what etcd stores of one object.
const MOST_LINES: usize = 1024;

/// Whether its status has room only for the quotas that are in use.
pub fn is_abridged(queue: &ClusterQueue) -> bool {
    queue.spec.flavors().map(|flavor| flavor.resources.len()).sum::<usize>() > MOST_LINES
}

/// Every quota of the queue in the order of its spec, then whatever running work holds beyond those.
/// With `nominal`, each says what is borrowed.
pub fn list(queue: Option<&ClusterQueue>, used: &Usage, nominal: Option<&dyn Fn(&Slot) -> Amount>) -> Vec<FlavorUsage> {
    let offers = queue.into_iter().filter(|queue| !is_abridged(queue)).flat_map(|queue| queue.spec.flavors());
    let quotas = offers.flat_map(|flavor| {
        flavor.resources.iter().map(|quota| (flavor.name.as_str().into(), quota.name.as_str().into()))
    });
    let mut flavors: Vec<FlavorUsage> = Vec::new();
    let mut listed = BTreeSet::new();
    let slots = quotas.chain(used.iter().map(|(slot, _)| slot.clone())).filter(|slot| listed.insert(slot.clone()));
    for slot in slots.take(MOST_LINES) {
        let (total, (flavor, resource)) = (used.get(&slot), &slot);
        let line = ResourceUsage {
            name: resource.to_string(),
            total: Some(Quantity::of(resource, total)),
            borrowed: nominal.map(|nominal| {
                let in_cohort = queue.is_some_and(|queue| queue.spec.cohort_name.is_some());
                Quantity::of(resource, if in_cohort { (total - nominal(&slot)).or_zero() } else { Default::default() })
            }),
        };
        match flavors.iter_mut().find(|known| known.name == flavor.as_str()) {
            Some(known) => known.resources.push(line),
            None => flavors.push(FlavorUsage { name: flavor.to_string(), resources: vec![line] }),
        }
    }
    flavors
}
