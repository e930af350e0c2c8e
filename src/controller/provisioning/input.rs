//! Which checks and Workloads must be looked at again after a watch event.

use std::collections::HashMap;

use super::{MANAGED, is_ours};
use crate::api::Body;
use crate::api::kueue::{AdmissionCheck, ProvisioningRequestConfig, Workload};
use crate::api::meta::{Key, Meta, Object};
use crate::cluster::patch::Target;
use crate::controller::input::Edit;
use crate::controller::operator::Operator;
use crate::controller::step::Task;

/// The requests and templates that were made for each Workload.
#[derive(Clone, Default)]
pub struct Filed(HashMap<Key, Vec<(Target, Meta)>>);

impl Filed {
    pub(super) fn of<'a>(&'a self, workload: &Key) -> impl Iterator<Item = &'a (Target, Meta)> + use<'a> {
        self.0.get(workload).into_iter().flatten()
    }

    /// Most Workloads have no check, and must cost nothing here.
    fn concerns(&self, workload: &Object<Workload>) -> bool {
        !workload.body.status.admission_checks.is_empty() || self.0.contains_key(&workload.meta.key())
    }

    fn insert<T: Body>(&mut self, object: &Object<T>) {
        if let Some(workload) = workload_of(&object.meta).filter(|_| object.meta.labels.get(MANAGED).is_some()) {
            self.0.entry(workload).or_default().push((Target::of(object), object.meta.clone()));
        }
    }

    fn remove(&mut self, object: &Meta) {
        if let Some(workload) = workload_of(object)
            && let Some(all) = self.0.get_mut(&workload)
        {
            all.retain(|(target, _)| target.uid != object.uid);
            if all.is_empty() {
                self.0.remove(&workload);
            }
        }
    }
}

fn workload_of(object: &Meta) -> Option<Key> {
    object.controller.as_ref().filter(|owner| owner.is(Workload::KIND)).map(|owner| object.key().sibling(&owner.name))
}

impl Operator {
    pub fn provisioning_sees_workload(&mut self, edit: &Edit<Workload>) {
        if edit.new.iter().any(|workload| self.world.cache.optional.filed.concerns(workload)) {
            self.agenda.touch(Task::Provisioning(edit.key.clone()));
        }
    }

    pub fn provisioning_sees_check(&mut self, edit: &Edit<AdmissionCheck>) {
        if edit.both().any(|check| is_ours(&check.body)) {
            self.reconsider_provisioning();
        }
    }

    pub fn provisioning_sees_config(&mut self, _: &Edit<ProvisioningRequestConfig>) {
        self.reconsider_provisioning();
    }

    pub fn provisioning_sees_filed<T: Body>(&mut self, edit: &Edit<T>) {
        let filed = &mut self.world.cache.optional.filed;
        edit.old.iter().for_each(|old| filed.remove(&old.meta));
        edit.new.iter().for_each(|new| filed.insert(new));
        for workload in edit.both().filter_map(|object| workload_of(&object.meta)) {
            self.agenda.touch(Task::Provisioning(workload));
        }
    }

    pub fn reconsider_provisioning(&mut self) {
        let cache = &self.world.cache;
        let checks = cache.admission_checks.all().filter(|check| is_ours(&check.body));
        let workloads = cache.workloads.all().filter(|workload| cache.optional.filed.concerns(workload));
        checks
            .map(|check| Task::ProvisioningCheck(check.meta.key()))
            .chain(workloads.map(|workload| Task::Provisioning(workload.meta.key())))
            .for_each(|task| self.agenda.touch(task));
    }
}
