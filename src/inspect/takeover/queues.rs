//! What a takeover would change for queues, their checks and priority classes.

use std::collections::{BTreeSet, HashMap};

use super::finding::{Finding, Outcome};
use crate::api::kueue::{AdmissionCheck, ClusterQueue, LocalQueue, WorkloadPriorityClass};
use crate::api::{Body, Key, Object};
use crate::engine::workload::Usage;
use crate::inspect::stored;
use crate::reconcile::checks::activity;
use crate::state::State;
use crate::webhook::OPT_IN;

pub fn all(state: &State) -> Vec<Finding> {
    let (cache, charged) = (&state.cache, charged(state));
    let checks = cache.admission_checks.all().filter_map(|check| {
        Some(Outcome::Refused.of(AdmissionCheck::KIND, &check.meta.key(), check_fault(state, &check.body)?))
    });
    let queues =
        cache.cluster_queues.all().flat_map(|queue| cluster_queue(state, queue, charged.get(&queue.meta.key())));
    let class = cache.workload_priorities.named("default").map(|class| {
        Outcome::Differs.of(WorkloadPriorityClass::KIND, &class.meta.key(), "Work that names no class would not get it")
    });
    checks
        .chain(queues)
        .chain(class)
        .chain(cache.local_queues.all().filter_map(|queue| default_queue(state, queue)))
        .collect()
}

fn check_fault(state: &State, check: &AdmissionCheck) -> Option<String> {
    if activity::asks_for_a_manager(check) {
        return Some("Muster cannot be a MultiKueue manager, so no work would pass this check".into());
    }
    let works = activity::is_ours(check) && check.status.conditions.is_true("Active");
    works.then(|| activity::config(&state.cache, check).err())?.map(|fault| fault.to_string())
}

/// By ClusterQueue, for the reservations that are stored and not those that Muster would add.
fn charged(state: &State) -> HashMap<Key, Usage> {
    let mut all = HashMap::<Key, Usage>::new();
    let records = state.cache.workloads.all().filter_map(|object| state.records.of_workload(&object.meta));
    for count in records.filter(|record| record.admit.is_none()).filter_map(|record| record.count.as_ref()) {
        if let Some((queue, usage)) = count.cluster_queue.clone().zip(count.usage.as_ref()) {
            all.entry(queue).or_default().add(usage);
        }
    }
    all
}

fn cluster_queue(state: &State, queue: &Object<ClusterQueue>, charged: Option<&Usage>) -> Vec<Finding> {
    let (key, status) = (queue.meta.key(), &queue.body.status);
    let inactive = state.engine.inactive(&(*key.name).into());
    let mut found = Vec::from_iter(match (stored::inactive(status), inactive) {
        (None, Some(why)) => Some((Outcome::Refused, format!("It would admit nothing, since it {why}"))),
        (Some(why), None) => Some((Outcome::Differs, format!("It would admit work, where Kueue says: {why}"))),
        _ => None,
    });
    let (own, kueues) = (charged.cloned().unwrap_or_default(), stored::reserved(status));
    for slot @ (flavor, resource) in BTreeSet::from_iter(own.iter().chain(kueues.iter()).map(|(slot, _)| slot)) {
        let [own, kueues] = [&own, &kueues].map(|usage| usage.get(slot).spell(resource));
        if own != kueues {
            let message =
                format!("It would count {own} {resource} of flavor {flavor} as taken, and Kueue counts {kueues}");
            found.push((Outcome::Differs, message));
        }
    }
    found.into_iter().map(|(outcome, message)| outcome.of(ClusterQueue::KIND, &key, message)).collect()
}

fn default_queue(state: &State, queue: &Object<LocalQueue>) -> Option<Finding> {
    let key = Some(queue.meta.key()).filter(|key| *key.name == *"default")?;
    let labels = &state.cache.namespaces.named(&key.namespace)?.body.metadata.labels;
    let is_managed = state.settings.namespaces.is_none_or(|managed| managed.include(labels));
    let message =
        format!("Work that names no queue would run uncharged, unless the namespace is labelled {OPT_IN}=true");
    (is_managed && labels.get(OPT_IN).is_none_or(|value| value != "true"))
        .then(|| Outcome::Differs.of(LocalQueue::KIND, &key, message))
}
