//! Which checks and Workloads must be looked at again after a watch event.

use crate::api::kueue::{AdmissionCheck, ProvisioningRequestConfig};
use crate::api::{Body, Workload};
use crate::operator::model::Model;
use crate::reconcile::checks::activity::{asks_for_a_manager, is_ours};
use crate::state::filed::workload_of;
use crate::state::{Edit, Task};

pub fn provisioning_sees_workload(model: &mut Model, edit: &Edit<Workload>) {
    if edit.new.iter().any(|workload| model.state.cache.filed.concerns(workload)) {
        model.work_queue.enqueue(Task::Provisioning(edit.key.clone()));
    }
}

pub fn provisioning_sees_check(model: &mut Model, edit: &Edit<AdmissionCheck>) {
    if edit.new.as_ref().is_some_and(|check| asks_for_a_manager(&check.body)) {
        model.work_queue.enqueue(Task::ProvisioningCheck(edit.key.clone()));
    }
    if edit.both().any(|check| is_ours(&check.body)) {
        reconsider_provisioning(model);
    }
}

pub fn provisioning_sees_config(model: &mut Model, _: &Edit<ProvisioningRequestConfig>) {
    reconsider_provisioning(model);
}

pub fn provisioning_sees_filed<T: Body>(model: &mut Model, edit: &Edit<T>) {
    let filed = &mut model.state.cache.filed;
    edit.old.iter().for_each(|old| filed.remove(&old.meta));
    edit.new.iter().for_each(|new| filed.insert(new));
    for workload in edit.both().filter_map(|object| workload_of(&object.meta)) {
        model.work_queue.enqueue(Task::Provisioning(workload));
    }
}

pub fn reconsider_provisioning(model: &mut Model) {
    let cache = &model.state.cache;
    let checks = cache.admission_checks.all().filter(|check| is_ours(&check.body));
    let workloads = cache.workloads.all().filter(|workload| cache.filed.concerns(workload));
    checks.for_each(|check| model.work_queue.enqueue(Task::ProvisioningCheck(check.meta.key())));
    workloads.for_each(|workload| model.work_queue.enqueue(Task::Provisioning(workload.meta.key())));
}
