//! The writes that start, stop and restore a described object.

use serde_json::{Value, json};

use crate::api::described::train_job::Patches;
use crate::api::described::{
    Blueprint, Described, Description, HoldState, PodMarks, PodsFrom, Set, app_wrapper, nest, spark,
};
use crate::api::scheduling::Scheduling;
use crate::api::{Object, PodTemplate, Workload, keys};
use crate::cluster::{Patch, Target};
use crate::reconcile::owners::shared::cycle::Holdable;
use crate::reconcile::{Action, Marks, marks};
use crate::state::{Cache, family};

/// Tekton copies the message into a condition, beside words of its own.
const LONGEST_REASON: usize = 1024;

pub struct Writes<'a> {
    pub cache: &'a Cache,
    pub object: &'a Object<Described>,
    pub sets: &'a [Set],
    pub workload: Option<&'a Object<Workload>>,
    /// Whether a start has each pod made behind a gate, which Muster lifts.
    pub is_pod_by_pod: bool,
}

impl<'a> Writes<'a> {
    pub fn new(cache: &'a Cache, object: &'a Object<Described>, workload: Option<&'a Object<Workload>>) -> Self {
        Self { cache, object, sets: cache.pod_sets_of(object).unwrap_or_default(), workload, is_pod_by_pod: false }
    }

    fn rules(&self) -> &'static Description {
        &self.object.body.described.rules
    }

    /// The patch that sets the field of the hold, with other changes.
    pub fn set_hold(&self, value: &Value, others: impl IntoIterator<Item = Value>) -> Value {
        let mut patch = self.rules().hold.field.set(value.clone());
        others.into_iter().for_each(|other| overlay(&mut patch, other));
        patch
    }

    fn merge(&self, patch: Value) -> Action {
        Patch::merge(Target::of(self.object), patch).into()
    }

    /// Set if its templates are those of a part, which follow these with a delay.
    fn patches(&self) -> Option<&Patches> {
        if let Blueprint::Rendered(patches) = &*self.object.body.blueprint { Some(patches) } else { None }
    }

    /// The templates that carry an admission.
    fn marked(&self) -> impl Iterator<Item = (&Set, &PodTemplate)> {
        let readable = self.sets.iter().filter_map(|set| Some((set, set.template.get()?)));
        readable
            .filter(|(set, template)| marks::has_marks(self.cache, self.workload, &set.name, template, self.is_held()))
    }

    pub fn marks(&self, workload: &Object<Workload>, pod_set: &str, own: &Scheduling) -> Option<Marks> {
        let mut marks = marks::of_admission(self.cache, workload, pod_set, own)?.gated(workload, pod_set);
        marks.labels.insert(keys::WORK_UID.into(), self.object.meta.uid.to_string());
        marks.labels.extend(self.is_pod_by_pod.then(|| (keys::POD_BY_POD.into(), "true".into())));
        Some(marks)
    }

    /// The merge patch that takes the admission off a template.
    pub fn unmark(&self, pod_set: &str, template: &PodTemplate) -> Value {
        let mut change = marks::unmark(self.workload, pod_set, template);
        change["metadata"]["labels"][keys::POD_BY_POD] = Value::Null;
        change
    }

    /// Makes a controller that does not look at the hold remove the pods.
    pub fn force(&self) -> Option<Action> {
        let force = self.rules().hold.force.as_ref().filter(|_| self.object.body.ignores_hold)?;
        Some(self.merge(json!({"status": force.status})))
    }
}

/// Joins two merge patches. Unlike applying one to the other, this keeps its nulls.
fn overlay(patch: &mut Value, other: Value) {
    match other {
        Value::Object(fields) if patch.is_object() => {
            fields.into_iter().for_each(|(field, value)| overlay(&mut patch[field], value));
        }
        other => *patch = other,
    }
}

impl Holdable for Writes<'_> {
    fn is_held(&self) -> bool {
        self.object.body.state == HoldState::Held
    }

    fn has_marks(&self) -> bool {
        match self.rules().pod_marks {
            PodMarks::Templates => self.patches().is_some_and(Patches::are_marked) || self.marked().next().is_some(),
            PodMarks::Inherited => self.object.meta.labels.get(keys::WORK_UID) == Some(&self.object.meta.uid),
        }
    }

    fn stop(&self, why: &str) -> Action {
        let Some(stop) = &self.rules().stop else { return self.merge(self.set_hold(&self.rules().hold.held, [])) };
        let why = &why[..why.floor_char_boundary(LONGEST_REASON)];
        let note = json!({"metadata": {"annotations": {keys::STOPPED: why}}});
        let message = stop.message_field.as_ref().map(|field| field.set(why.into()));
        self.merge(self.set_hold(&stop.value, [note].into_iter().chain(message)))
    }

    fn restore(&self) -> Option<Action> {
        let unmark = json!({"metadata": {"labels": {keys::WORK_UID: null}, "annotations": {keys::PLACEMENT: null}}});
        if let Some(patches) = self.patches() {
            // Its webhook refuses the change while a Job has pods.
            let is_idle = family::jobs(self.cache, &self.object.meta).all(|job| job.body.status.active == 0);
            return patches.unmarking(self.sets).filter(|_| is_idle && self.has_marks()).map(|patch| self.merge(patch));
        }
        let undo = |(set, template): (&Set, _)| match self.rules().pods_from {
            Some(PodsFrom::AppWrapper) => app_wrapper::unmarking(set),
            Some(PodsFrom::SparkApplication) => spark::changing(set, &self.unmark(&set.name, template)),
            _ => (set.pointer.clone(), self.unmark(&set.name, template)),
        };
        self.has_marks().then(|| match self.rules().pod_marks {
            PodMarks::Templates => Action::Amend(Target::of(self.object), self.marked().map(undo).collect()),
            PodMarks::Inherited => self.merge(unmark),
        })
    }

    fn start(&self, workload: &Object<Workload>) -> Option<Action> {
        let released = &self.rules().hold.released;
        if self.rules().pod_marks == PodMarks::Inherited {
            let marks = self.marks(workload, &workload.body.spec.pod_sets.first()?.name, &Scheduling::default())?;
            let annotations = json!({keys::PLACEMENT: marks.to_template().to_string()});
            let metadata = json!({"labels": {keys::WORK_UID: self.object.meta.uid}, "annotations": annotations});
            return Some(self.merge(self.set_hold(released, [json!({"metadata": metadata})])));
        }
        let changes = self.sets.iter().map(|set| {
            let own = &set.template.get()?.scheduling;
            Some((set, Marks::only(own.clone()).change_to(&self.marks(workload, &set.name, own)?)))
        });
        let changes: Vec<(&Set, Value)> = changes.collect::<Option<_>>()?;
        if let Some(patches) = self.patches() {
            return (!self.has_marks()).then(|| self.merge(self.set_hold(released, [patches.marking(&changes)])));
        }
        let made = self.sets.iter().filter(|_| self.rules().pods_from.is_none());
        let made = made.filter_map(|set| Some(nest(&set.pointer, set.made.clone()?)));
        let mut merges = vec![(String::new(), self.set_hold(released, made))];
        match self.rules().pods_from {
            Some(PodsFrom::AppWrapper) => merges.extend(app_wrapper::marking(&changes)),
            Some(PodsFrom::SparkApplication) => merges.extend(changes.iter().map(|(set, it)| spark::changing(set, it))),
            _ => merges.extend(changes.into_iter().map(|(set, change)| (set.pointer.clone(), change))),
        }
        Some(Action::Amend(Target::of(self.object), merges))
    }
}
