//! Keeps a Workload in step with its owner.
//!
//! While it waits it follows every edit. While it holds quota it may only shrink: an owner that
//! needs more is stopped and queues again, unless it is elastic. A prebuilt one is never edited.

use serde_json::{Value, json};

use super::owner::{OwnedSet, Owner};
use super::prebuilt;
use crate::api::kueue::PodSet;
use crate::api::kueue::conditions::FINISHED;
use crate::api::{Body, Object, PodTemplate, Workload, keys};
use crate::cluster::{Event, Patch, Target};
use crate::engine::units::Priority;
use crate::reconcile::marks::has_flavors_scheduling;
use crate::reconcile::orders::WorkloadOrder;
use crate::reconcile::{Action, Step};
use crate::state::admission::reserved_count;
use crate::state::intake::Newcomer;
use crate::state::naming::qualified;
use crate::state::{Cache, Parked};

/// The reason of `Finished` for work that could not be started as it was admitted.
pub const FAILED_TO_START: &str = "FailedToStart";

#[derive(Debug, PartialEq)]
enum Drift {
    /// It cannot serve its owner any more, for this reason.
    Obsolete(&'static str),
    /// Its reservation cannot, for this reason. It is evicted, and rewritten once it waits.
    Outgrown(&'static str),
    /// It is prebuilt, and for other pods.
    Unlike,
    Rewrite,
    Shrink,
    Priority,
}

pub fn sync(cache: &Cache, owner: &Owner, workload: Option<&Object<Workload>>) -> Option<Step> {
    let Some(workload) = workload else { return create(cache, owner).filter(|_| !owner.is_prebuilt) };
    let target = Target::of(workload);
    Some(match drift(cache, owner, workload)? {
        Drift::Obsolete(why) => Step::urgent(Action::Delete(vec![target])).with_event(Event::normal(
            owner.target.clone(),
            "DeletedWorkload",
            why,
        )),
        Drift::Outgrown(_) | Drift::Unlike => return None,
        Drift::Rewrite => put(cache, owner, Some(workload)),
        Drift::Shrink => {
            let counts =
                owner.sets.iter().zip(&workload.body.spec.pod_sets).enumerate().flat_map(|(at, (set, old))| {
                    let count = if owner.is_elastic { set.pods.count.min(old.count) } else { set.pods.count };
                    [("count", json!(count)), ("minCount", json!(min_count(set)))]
                        .map(|(field, value)| (format!("/spec/podSets/{at}/{field}"), value))
                });
            Step::urgent(Patch::replace(target, counts))
        }
        Drift::Priority => {
            let (class, value) = owner.priority(cache);
            let metadata = json!({"annotations": {keys::CLASS_VALUE: class_value(cache, owner)}});
            let spec = json!({"priorityClassRef": class, "priority": value});
            Step::urgent(Patch::merge(target, json!({"metadata": metadata, "spec": spec})))
        }
    })
}

pub fn create(cache: &Cache, owner: &Owner) -> Option<Step> {
    let key = &owner.workload;
    let event = Event::normal(owner.target.clone(), "CreatedWorkload", format!("It queues as Workload {}", key.name));
    (owner.queue.is_some() && owner.unready().is_none() && cache.workloads.get(key).is_none())
        .then(|| put(cache, owner, None).with_event(event))
}

pub fn is_out_of_step(cache: &Cache, owner: &Owner, workload: &Object<Workload>) -> bool {
    drift(cache, owner, workload).is_some()
}

/// Why a Workload must be evicted to go on serving its owner.
pub fn outgrown(cache: &Cache, owner: &Owner, workload: &Object<Workload>) -> Option<&'static str> {
    let Drift::Outgrown(why) = drift(cache, owner, workload)? else { return None };
    Some(why)
}

/// Tells a priority that was edited by hand from one whose class changed while Muster was down.
fn class_value(cache: &Cache, owner: &Owner) -> Option<String> {
    let (class, value) = owner.priority(cache);
    value.filter(|_| class.is_some_and(|class| class.group == keys::KUEUE_GROUP)).map(|value| value.to_string())
}

fn drift(cache: &Cache, owner: &Owner, workload: &Object<Workload>) -> Option<Drift> {
    let Workload { spec, status } = &workload.body;
    if workload.meta.is_deleting() {
        return None;
    }
    if owner.is_prebuilt {
        return prebuilt::mismatch(owner, workload).map(|_| Drift::Unlike);
    }
    if let Some(finished) = status.conditions.if_true(FINISHED) {
        let is_early = finished.reason != FAILED_TO_START;
        return is_early.then_some(Drift::Obsolete("Its Workload was marked finished before its time"));
    }
    match owner.unready() {
        Some(Parked::Syncing) => return Some(Drift::Obsolete("It is not admitted by itself")),
        Some(_) if status.reservation().is_none() => return None,
        _ => {}
    }
    let pairs = || owner.sets.iter().zip(&spec.pod_sets);
    let same_pods =
        owner.sets.len() == spec.pod_sets.len() && pairs().all(|(owned, set)| same_pods(cache, workload, owned, set));
    let (class, value) = owner.priority(cache);
    let new_class = value.is_some() && class != spec.priority_class_ref;
    if status.reservation().is_none() {
        let same_counts =
            pairs().all(|(owned, set)| (owned.pods.count, min_count(owned)) == (set.count, set.min_count));
        let same_limit = owner.max_execution_seconds().unwrap_or_default() == spec.maximum_execution_time_seconds;
        return match owner.queue {
            None => Some(Drift::Obsolete("It names no queue any more")),
            Some(queue) if !same_pods || !same_counts || !same_limit || queue != spec.queue_name => {
                Some(Drift::Rewrite)
            }
            Some(_) => new_class.then_some(Drift::Priority),
        };
    }
    // A Workload that is deleted stays until its pods are gone, and a new one cannot have its name until then.
    let outgrown = if owner.outruns_old_pods { Drift::Outgrown } else { Drift::Obsolete };
    if status.is_evicted() || !spec.is_active() || owner.backoff.is_some() {
        None
    } else if owner.unready().is_some() {
        Some(Drift::Obsolete("It has lost members since it was admitted"))
    } else if !same_pods {
        Some(outgrown("Its pod template has changed since it was admitted"))
    } else if !owner.is_elastic && owner.shortfall(&workload.body).iter().any(|more| *more > 0) {
        Some(outgrown("It needs more pods than it was admitted with"))
    } else if status.reclaimable_pods.is_empty()
        && pairs().any(|(owned, set)| owned.pods.count < reserved_count(&workload.body, set))
    {
        Some(Drift::Shrink)
    } else {
        // A change of the cluster's default PriorityClass does not reach pods that exist.
        let relabelled = class.iter().chain(&spec.priority_class_ref).any(|class| class.group == keys::KUEUE_GROUP);
        (new_class && relabelled).then_some(Drift::Priority)
    }
}

/// The node selector and tolerations of a started owner differ by design.
fn same_pods(cache: &Cache, workload: &Object<Workload>, owned: &OwnedSet, set: &PodSet) -> bool {
    let started =
        |owned: &PodTemplate| owned.is_marked || has_flavors_scheduling(cache, workload, set, &owned.scheduling);
    let same_template = match (&owned.pods.template.0, &set.template.0) {
        (Ok(owned), Ok(stored)) => {
            let is_implied =
                stored.topology.is_none() && owned.topology.as_ref().is_some_and(|it| it.unconstrained == Some(true));
            owned.needs == stored.needs
                && (owned.scheduling == stored.scheduling || started(owned))
                && (owned.topology == stored.topology || (is_implied && started(owned)))
        }
        (owned, stored) => owned == stored,
    };
    same_template && owned.pods.name == set.name.as_str()
}

/// The API has no `minCount` of 0. Muster reads the true minimum from the owner.
fn min_count(set: &OwnedSet) -> Option<u32> {
    Some(set.pods.min_count.max(1)).filter(|min| *min < set.pods.count)
}

fn put(cache: &Cache, owner: &Owner, existing: Option<&Object<Workload>>) -> Step {
    Step::urgent(Action::PutWorkload(order(cache, owner, existing)))
}

/// The Workload that an owner calls for.
pub fn order(cache: &Cache, owner: &Owner, existing: Option<&Object<Workload>>) -> WorkloadOrder {
    let pod_sets = owner.sets.iter().enumerate().map(|(index, set)| {
        let mut stored =
            json!({"name": set.pods.name, "count": set.pods.count, "minCount": min_count(set), "template": set.source});
        if let Value::Object(mut request) = json!(owner.topology_request(index)) {
            request.retain(|_, value| !value.is_null());
            stored["topologyRequest"] = request.into();
        }
        stored
    });
    let limit = owner.max_execution_seconds().unwrap_or_default();
    let mut spec =
        json!({"podSets": pod_sets.collect::<Value>(), "queueName": owner.queue, "maximumExecutionTimeSeconds": limit});
    let (class, priority) = owner.priority(cache);
    if let (None, Some(value)) = (existing, priority) {
        (spec["priorityClassRef"], spec["priority"]) = (json!(class), json!(value));
    }
    let mut metadata = json!({"name": owner.workload.name, "finalizers": [keys::IN_USE]});
    if owner.is_plain_group {
        metadata["annotations"] = json!({keys::IS_GROUP_WORKLOAD: "true"});
    } else {
        (metadata["labels"], metadata["ownerReferences"]) =
            (json!({keys::OWNER_UID: owner.meta.uid}), json!([owner.target.owner_reference()]));
    }
    if owner.is_prebuilt && !owner.is_plain_group {
        metadata["annotations"][keys::TAKEN_FOR] = qualified(owner.target.kind).into();
    }
    if owner.meta.is_elastic() && !owner.is_plain_group {
        metadata["annotations"][keys::ELASTIC] = "true".into();
    }
    if owner.target.kind.is_described {
        metadata["labels"][keys::DESCRIBED] = "true".into();
    }
    if let Some(value) = class_value(cache, owner) {
        metadata["annotations"][keys::CLASS_VALUE] = value.into();
    }
    let workload = json!({"apiVersion": Workload::KIND.api_version(), "kind": Workload::KIND.name, "metadata": metadata, "spec": spec});
    let local = owner.queue.and_then(|queue| cache.local_queues.get(&owner.workload.sibling(queue)));
    let newcomer = local.filter(|_| existing.is_none()).map(|local| Newcomer {
        workload: owner.workload.clone(),
        queue: local.body.spec.cluster_queue.as_str().into(),
        priority: Priority(priority.unwrap_or(0)),
        seniority: (owner.meta.creation_timestamp, owner.arrival),
    });
    WorkloadOrder {
        owner: owner.target.clone(),
        generation: owner.meta.generation,
        newcomer,
        existing: existing.map(Target::of),
        copied_labels: cache.copied_labels,
        workload,
    }
}
