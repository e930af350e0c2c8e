//! Devices, turned into amounts of resources, which is all that the engine knows.
//!
//! The `inventory` has each `pool` of devices, and a `selection` for each set of them that some claim can ask for. Each
//! selection is a resource, of which a node has what is in its `stock`. The `holders` are the pods that take of that,
//! and `prices` says what a queue is charged. All of it is empty in a cluster without a DeviceClass.

mod holders;
mod inventory;
mod pool;
pub mod prices;
mod selection;
mod stock;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::devices::{ClaimSpec, Want};
use crate::engine::units::{NodeName, ResourceName};
use crate::settings::charges::Charges;
use holders::Holders;
pub use inventory::{Changes, Inventory};
pub use stock::Stock;

/// Each selection of some claims and templates, and how many of them have it.
type Wanted = BTreeMap<ResourceName, (Arc<Want>, usize)>;

#[derive(Clone, Default)]
pub struct Devices {
    pub inventory: Inventory,
    pub holders: Holders,
    /// The nodes whose devices, or whose pods with claims, the engine must be told of again.
    pub stale_nodes: BTreeSet<NodeName>,
    /// By namespace.
    wanted: BTreeMap<Arc<str>, Wanted>,
    has_new_wants: bool,
}

impl Devices {
    pub fn new(charges: &'static Charges) -> Self {
        Self { inventory: Inventory::new(charges), ..Self::default() }
    }

    /// Follows a claim or a template.
    pub fn replace_spec(&mut self, namespace: &Arc<str>, old: Option<&Arc<ClaimSpec>>, new: Option<&Arc<ClaimSpec>>) {
        if old == new {
            return;
        }
        let wanted = self.wanted.entry(namespace.clone()).or_default();
        for (spec, step) in new.map(|it| (it, 1)).into_iter().chain(old.map(|it| (it, -1))) {
            for want in spec.requests.iter().map(|request| &request.want).filter(|want| !want.is_whole_class()) {
                let (_, users) = wanted.entry(selection::resource_of(want)).or_insert_with(|| (want.clone(), 0));
                let before = std::mem::replace(users, users.saturating_add_signed(step));
                self.has_new_wants |= before == 0 || *users == 0;
            }
        }
        wanted.retain(|_, (_, users)| *users > 0);
        if wanted.is_empty() {
            self.wanted.remove(namespace);
        }
    }

    /// Brings the inventory up to date, and hands over the stale nodes.
    pub fn refresh(&mut self) -> Changes {
        let mut changes = Changes::default();
        if std::mem::take(&mut self.has_new_wants) || self.inventory.is_stale() {
            let wanted = self.wanted.values().flat_map(|own| own.values().take(inventory::MOST_SELECTIONS));
            changes = self.inventory.refresh(wanted.map(|(want, _)| want.clone()).collect());
        }
        changes.nodes.append(&mut self.stale_nodes);
        changes
    }
}
