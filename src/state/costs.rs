//! What a pod that exists is charged in its queue.

use std::borrow::Cow;

use super::cache::Cache;
use crate::api::{Object, Pod};
use crate::engine::units::{Amount, Resources};

/// With one of `pods`, for a queue that counts those.
pub fn of_pod<'a>(cache: &Cache, pod: &'a Object<Pod>) -> Cow<'a, Resources> {
    let requests = &pod.body.occupant.requests;
    if !cache.charges.changes_requests() {
        return Cow::Borrowed(requests);
    }
    let mut charge = cache.charges.of(requests);
    charge.set(&"pods".into(), Amount::units(1));
    Cow::Owned(charge)
}
