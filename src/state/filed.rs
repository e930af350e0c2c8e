//! Finds the ProvisioningRequests and PodTemplates of a Workload.

use std::collections::hash_map::{Entry, HashMap};

use crate::api::{Body, Key, Meta, Object, Workload, keys};
use crate::cluster::Target;

/// The requests and templates that were made for each Workload.
#[derive(Clone, Default)]
pub struct Filed(HashMap<Key, Vec<(Target, Meta)>>);

impl Filed {
    pub fn of<'a>(&'a self, workload: &Key) -> impl Iterator<Item = &'a (Target, Meta)> + use<'a> {
        self.0.get(workload).into_iter().flatten()
    }

    /// Most Workloads have no check, and must cost nothing here.
    pub fn concerns(&self, workload: &Object<Workload>) -> bool {
        !workload.body.status.admission_checks.is_empty() || self.0.contains_key(&workload.meta.key())
    }

    pub fn insert<T: Body>(&mut self, object: &Object<T>) {
        if let Some(workload) = workload_of(&object.meta).filter(|_| object.meta.labels.get(keys::MANAGED).is_some()) {
            self.0.entry(workload).or_default().push((Target::of(object), object.meta.clone()));
        }
    }

    pub fn remove(&mut self, object: &Meta) {
        let Some(Entry::Occupied(mut all)) = workload_of(object).map(|workload| self.0.entry(workload)) else { return };
        all.get_mut().retain(|(target, _)| target.uid != object.uid);
        if all.get().is_empty() {
            all.remove();
        }
    }
}

pub fn workload_of(object: &Meta) -> Option<Key> {
    object.controller.as_ref().filter(|owner| owner.is(Workload::KIND)).map(|owner| object.key().sibling(&owner.name))
}
