//! Hides the queue label of work outside the managed namespaces, so that no reconciler needs to know of them.

use super::cache::Cache;
use crate::api::replicated::{LeaderWorkerSet, StatefulSet};
use crate::api::{Body, Job, Kind, Meta, keys};

/// No label can have this key.
const HIDDEN: &str = "hidden queue name";

/// A pod counts only if the webhook has gated it, and a PodGroup is queued anywhere.
fn is_concerned(kind: &Kind) -> bool {
    kind.is_described || [Job::KIND, StatefulSet::KIND, LeaderWorkerSet::KIND].contains(&kind)
}

/// A namespace that is not seen yet is not managed. Whoever sees no namespace at all cannot tell, and hides nothing.
fn is_managed(cache: &Cache, namespace: &str) -> bool {
    let (all, selector) = (&cache.namespaces, cache.managed_namespaces);
    let selector = selector.filter(|_| all.len() > 0);
    selector.is_none_or(|selector| all.named(namespace).is_some_and(|it| selector.include(&it.body.metadata.labels)))
}

/// Hides or shows the label, as its namespace is now. Says whether that changed anything.
pub fn align(cache: &Cache, kind: &Kind, meta: &mut Meta) -> bool {
    if cache.managed_namespaces.is_none() || !is_concerned(kind) {
        return false;
    }
    match is_managed(cache, &meta.namespace) {
        true => meta.labels.rename(HIDDEN, keys::QUEUE_NAME),
        false => meta.labels.rename(keys::QUEUE_NAME, HIDDEN),
    }
}
