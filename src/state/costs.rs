//! What a pod that exists is charged in its queue.

use std::borrow::Cow;

use super::cache::Cache;
use super::claims;
use super::devices::prices;
use crate::api::{Object, Pod};
use crate::engine::units::{Amount, Resources};

/// With one of `pods`, for a queue that counts those, and without the claims that it shares.
pub fn of_pod<'a>(cache: &Cache, pod: &'a Object<Pod>) -> Cow<'a, Resources> {
    let (requests, inventory) = (&pod.body.occupant.requests, &cache.devices.inventory);
    let is_backed =
        || inventory.has_classes() && requests.iter().any(|(name, _)| inventory.class_behind(name).is_some());
    if !cache.charges.changes_requests() && pod.body.claims.is_empty() && !is_backed() {
        return Cow::Borrowed(requests);
    }
    let mut charge = prices::of_requests(inventory, requests);
    charge.add(&claims::cost(cache, &pod.meta.namespace, claims::own(&pod.body.claims)));
    charge.set(&"pods".into(), Amount::units(1));
    Cow::Owned(charge)
}
