//! Turns a manifest into work in a snapshot, by the reconciler of its kind.

use std::sync::Arc;

use serde_json::{Value, json};

use super::view::{Snapshot, UNBORN};
use crate::api::budget::Budget;
use crate::api::described::{Described, HoldState, Kinds};
use crate::api::devices::{ResourceClaim, ResourceClaimTemplate};
use crate::api::kueue::{ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass};
use crate::api::queue_policy::QueuePolicy;
use crate::api::rendezvous::service_name;
use crate::api::{Body, Job, Kind, Object, Pod, PodGroup, Stamp, Workload, keys};
use crate::cluster::decoded::Decoded;
use crate::cluster::watch::Change;
use crate::operator::act::workloads::{self, template_of};
use crate::operator::model::Model;
use crate::operator::restate::restate_changed;
use crate::operator::watched::{Tracked, Watched};
use crate::reconcile::Action;
use crate::reconcile::orders::WorkloadOrder;
use crate::reconcile::owners::shared::owner::workload_priority_class;
use crate::reconcile::workload::facts::facts;
use crate::state::State;

/// Shows an object to the operator as it is once the webhook has held it back.
pub type Show = fn(&mut Model, Value) -> Result<(), String>;

/// The kinds that can be asked about before they are submitted, besides those that have a description. The reconciler of each makes its Workload.
const KINDS: &[(&Kind, Show)] = &[
    (Job::KIND, |model, mut job| {
        job["spec"]["suspend"] = true.into();
        show::<Job>(model, job)
    }),
    (Pod::KIND, |model, mut pod| {
        let labels = &pod["metadata"]["labels"];
        let is_held = [keys::QUEUE_NAME, keys::POD_GROUP].iter().any(|key| labels[key].is_string());
        if is_held && pod["spec"]["schedulingGates"].is_null() {
            pod["spec"]["schedulingGates"] = json!([{"name": keys::GATE}]);
        }
        show::<Pod>(model, pod)
    }),
    (PodGroup::KIND, show::<PodGroup>),
    (Workload::KIND, show::<Workload>),
];

/// The kinds whose edits can be asked about.
const SETTINGS: &[(&Kind, Show)] = &[
    (ClusterQueue::KIND, show::<ClusterQueue>),
    (Cohort::KIND, show::<Cohort>),
    (ResourceFlavor::KIND, show::<ResourceFlavor>),
    (QueuePolicy::KIND, show::<QueuePolicy>),
    (Budget::KIND, show::<Budget>),
    (LocalQueue::KIND, show::<LocalQueue>),
    (Topology::KIND, show::<Topology>),
    (WorkloadPriorityClass::KIND, show::<WorkloadPriorityClass>),
];

pub fn setting_of(object: &Value) -> Option<&'static (&'static Kind, Show)> {
    SETTINGS.iter().find(|(kind, _)| kind.is_kind_of(object))
}

/// Puts objects of those kinds, as the server would store them, in the place of any that have their names.
pub fn edit(snapshot: &mut Snapshot, objects: &[Value]) -> Result<(), String> {
    let cache = std::mem::take(&mut snapshot.cache);
    let mut model = snapshot.model(cache);
    for (mut object, (_, show)) in objects.iter().filter_map(|object| Some((object.clone(), setting_of(object)?))) {
        object["metadata"]["resourceVersion"] = "0".into();
        if WorkloadPriorityClass::KIND.is_kind_of(&object) {
            hand_down(&mut model.state, &object);
        }
        show(&mut model, object)?;
    }
    (snapshot.cache, snapshot.arrivals) = (model.state.cache, model.arrivals);
    Ok(())
}

/// The operator writes the value of a class that is made or changed into each Workload that has it, or waits for it.
fn hand_down(state: &mut State, class: &Value) -> Option<()> {
    let (name, value) = (class["metadata"]["name"].as_str()?, i32::try_from(class["value"].as_i64()?).ok()?);
    let old = state.cache.workload_priorities.named(name).map(|old| old.body.value);
    let class = (old != Some(value)).then(|| Some(workload_priority_class(name)))?;
    let is_of_it = |it: &&Arc<Object<Workload>>| {
        it.body.spec.priority_class_ref == class || (old.is_none() && facts(state, it).missing_class == class)
    };
    for mut object in Vec::from_iter(state.cache.workloads.all().filter(is_of_it).map(|it| (**it).clone())) {
        (object.body.spec.priority_class_ref, object.body.spec.priority) = (class.clone(), Some(value));
        state.cache.workloads.insert(object.into());
    }
    Some(())
}

fn show<T: Tracked>(model: &mut Model, object: Value) -> Result<(), String> {
    let decoded: Decoded<T> = serde_json::from_str(&object.to_string()).map_err(|error| error.to_string())?;
    decoded.clone().into_object()?;
    T::watched(Ok(Change::Apply(decoded))).apply(model);
    Ok(())
}

fn show_described(model: &mut Model, mut object: Value) -> Result<(), String> {
    let Some(described) = model.state.cache.kinds.of_object(&object) else { return Ok(()) };
    let (hold, is_once_only) = (&described.rules.hold, described.rules.stop.is_some());
    // A run is queued only if the webhook holds it, and an object that has been through the server shows whether it does.
    let is_unchecked = object["metadata"]["generation"].is_null() && described.state(&object) == HoldState::Released;
    if is_once_only && is_unchecked {
        object["metadata"]["annotations"][keys::HELD] = "true".into();
    }
    if !is_once_only || is_unchecked {
        json_patch::merge(&mut object, &hold.field.set(hold.held.clone()));
    }
    let decoded: Decoded<Value> = serde_json::from_str(&object.to_string()).map_err(|error| error.to_string())?;
    let decoded = decoded.and_then(|object| Described::read(described, &object));
    Watched::Described(&described.kind, Ok(Change::Apply(decoded))).apply(model);
    Ok(())
}

/// `None` unless Muster queues objects of this kind.
pub fn show_for(kinds: &Kinds, object: &Value) -> Option<Show> {
    let is_it = |kind: &Kind| kind.is_kind_of(object);
    let built_in = KINDS.iter().find(|(kind, _)| is_it(kind)).map(|(_, show)| *show);
    built_in.or(kinds.of_object(object).map(|_| show_described as Show))
}

pub fn is_claim(object: &Value) -> bool {
    [ResourceClaim::KIND, ResourceClaimTemplate::KIND].iter().any(|kind| kind.is_kind_of(object))
}

/// Adds ResourceClaims and their templates, in place of any that have their names.
pub fn add_claims(snapshot: &mut Snapshot, claims: &[Value], home: &str) -> Result<(), String> {
    let cache = std::mem::take(&mut snapshot.cache);
    let mut model = snapshot.model(cache);
    for mut claim in claims.iter().cloned() {
        let namespace = claim["metadata"]["namespace"].as_str().unwrap_or(home);
        claim["metadata"] = json!({"namespace": namespace, "name": claim["metadata"]["name"], "uid": UNBORN});
        match claim["kind"] == ResourceClaim::KIND.name {
            true => show::<ResourceClaim>(&mut model, claim)?,
            false => show::<ResourceClaimTemplate>(&mut model, claim)?,
        }
    }
    (snapshot.cache, snapshot.arrivals) = (model.state.cache, model.arrivals);
    Ok(())
}

/// Adds objects that have a namespace, a name and a UID, with the Workloads that the operator would make for them.
pub fn submit(snapshot: &mut Snapshot, objects: &[&Value]) -> Result<(), String> {
    let cache = std::mem::take(&mut snapshot.cache);
    let (mut model, now) = (snapshot.model(cache), json!(Stamp::from(snapshot.now)));
    for (object, show) in
        objects.iter().filter_map(|object| Some((*object, show_for(snapshot.settings.kinds, object)?)))
    {
        if !object["spec"].is_object() {
            return Err(format!("{} {} has no spec", object["kind"], object["metadata"]["name"]).replace('"', ""));
        }
        let mut object = object.clone();
        object["metadata"]["resourceVersion"] = "0".into();
        if object["metadata"]["creationTimestamp"].is_null() {
            object["metadata"]["creationTimestamp"] = now.clone();
        }
        // The Service of a new group is made before its Workload.
        let is_new = PodGroup::KIND.is_kind_of(&object) && object["status"]["conditions"].is_null();
        if is_new && object["spec"]["rendezvous"].is_object() {
            object["status"]["serviceName"] = json!(object["metadata"]["name"].as_str().map(service_name));
        }
        show(&mut model, object)?;
    }
    restate_changed(&mut model);
    for task in model.work_queue.take_enqueued() {
        if let Some(Action::PutWorkload(order)) =
            crate::reconcile::decide(&model.state, &model.work_queue, &task).step.map(|step| step.action)
            && let Some(mut workload) = fill(order, objects)
        {
            workload["metadata"]["creationTimestamp"] = now.clone();
            show::<Workload>(&mut model, workload)?;
        }
    }
    (snapshot.cache, snapshot.arrivals) = (model.state.cache, model.arrivals);
    Ok(())
}

/// Reads a new Workload's templates from these objects, as `act` reads them from the server.
fn fill(order: WorkloadOrder, objects: &[&Value]) -> Option<Value> {
    let WorkloadOrder { owner, mut workload, existing: None, .. } = order else { return None };
    let find = |kind: &Kind, name: &str| {
        let is_named = |meta: &Value| meta["name"] == name && meta["namespace"] == *owner.key.namespace;
        objects.iter().find(|object| object["kind"] == kind.name && is_named(&object["metadata"]))
    };
    for set in workload["spec"]["podSets"].as_array_mut()? {
        set["template"] = match set["template"]["pod"].as_str() {
            Some(name) => template_of((*find(Pod::KIND, name)?).clone()),
            None => workloads::own_template(find(owner.kind, &owner.key.name)?, &set["template"]),
        };
    }
    let meta = &mut workload["metadata"];
    (meta["namespace"], meta["uid"]) = (json!(owner.key.namespace), json!(format!("{UNBORN}{}", owner.uid)));
    Some(workload)
}
