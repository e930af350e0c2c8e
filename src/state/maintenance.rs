//! Why a Node's maintenance window has no effect.

use super::cache::Cache;
use crate::api::Object;
use crate::api::builtin::{Node, window};
use crate::api::keys::{HOSTNAME, MAINTENANCE};

/// The reason and the message of an Event.
pub fn fault(cache: &Cache, node: &Object<Node>) -> Option<(&'static str, String)> {
    if let Err(why) = window(node.meta.annotations.get(MAINTENANCE)?) {
        return Some(("InvalidMaintenance", format!("{MAINTENANCE} has no effect: {why}")));
    }
    let mut own = cache.flavors.all().map(|it| &it.body.spec).filter(|it| node.body.0.labels.include(&it.node_labels));
    let is_steered = own.any(|flavor| {
        let topology = flavor.topology_name.as_ref().and_then(|name| cache.topologies.named(name));
        topology.is_some_and(|it| it.body.spec.to_engine().last().is_some_and(|level| level == HOSTNAME))
    });
    let why = "the node is in no flavor whose topology ends in hostnames, so Muster does not choose its pods. Drain it instead";
    (!is_steered).then(|| ("MaintenanceNotEnforced", format!("{MAINTENANCE} has no effect: {why}")))
}
