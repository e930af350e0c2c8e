//! What an admission adds to the pods of one pod set.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::keys::topology::UNCONSTRAINED;
use crate::api::kueue::{PodSet, PodSetAssignment, PodSetUpdate};
use crate::api::scheduling::{Scheduling, Toleration};
use crate::api::{Object, PodTemplate, Workload, keys};
use crate::cluster::patch::difference;
use crate::engine::placement::Labels;
use crate::state::Cache;

const LONGEST_LABEL_VALUE: usize = 63;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub labels: Labels,
    pub annotations: Labels,
    /// The template's own, with what the flavors add.
    pub scheduling: Scheduling,
}

impl Marks {
    /// The keys that a started template may carry, so that a patch can take them off.
    fn on_started(scheduling: Scheduling, workload: Option<&Workload>) -> Self {
        let blank = |keys: &[&str]| keys.iter().map(|key| ((*key).to_owned(), String::new())).collect();
        let (labels, annotations) =
            (blank(&[keys::POD_SET, keys::LOCAL_QUEUE, keys::CLUSTER_QUEUE, keys::WORK_UID]), blank(&[keys::WORKLOAD]));
        let mut marks = Self { labels, annotations, ..Self::default() };
        workload.into_iter().flat_map(updates).for_each(|update| marks.add(update));
        Self { scheduling, ..marks }
    }

    fn add(&mut self, update: &PodSetUpdate) {
        self.labels.extend(update.labels.clone());
        self.annotations.extend(update.annotations.clone());
        self.add_scheduling(&update.node_selector, &update.tolerations);
    }

    fn add_scheduling(&mut self, node_selector: &Labels, tolerations: &[Toleration]) {
        self.scheduling.node_selector.extend(node_selector.clone());
        for toleration in tolerations {
            if !self.scheduling.tolerations.contains(toleration) {
                self.scheduling.tolerations.push(toleration.clone());
            }
        }
    }

    fn add_flavors(&mut self, cache: &Cache, admitted: &PodSetAssignment) {
        let flavors: BTreeSet<&String> = admitted.flavors.values().collect();
        for flavor in flavors.into_iter().filter_map(|name| cache.flavors.named(name)) {
            self.add_scheduling(&flavor.body.spec.node_labels, &flavor.body.spec.tolerations);
        }
    }

    pub fn only(scheduling: Scheduling) -> Self {
        Self { scheduling, ..Self::default() }
    }

    /// For pods that others make from a template. In a topology, each is held until it is given its domain,
    /// and one of elastic work until there is quota for it. A set that starts empty may get domains as it grows.
    pub fn gated(mut self, workload: &Object<Workload>, pod_set: &str) -> Self {
        let admitted = workload.body.status.reservation().and_then(|admission| admission.pod_set(pod_set));
        // A pod that names its node can have no gate.
        let own = stored(Some(workload), pod_set).and_then(|set| set.template.get());
        let is_elastic = workload.meta.is_elastic();
        let is_placed = admitted.is_some_and(|set| set.is_placed() || (is_elastic && set.count == Some(0)));
        for (gate, is_needed) in [(keys::ELASTIC_GATE, is_elastic), (keys::TOPOLOGY_GATE, is_placed)] {
            if is_needed && own.is_some_and(|own| own.needs.node_name.is_none()) && !self.scheduling.has_gate(gate) {
                self.scheduling.gates.push(gate.into());
            }
        }
        self
    }

    pub fn to_template(&self) -> Value {
        let tolerations = Some(&self.scheduling.tolerations).filter(|all| !all.is_empty());
        let mut spec = json!({"nodeSelector": self.scheduling.node_selector, "tolerations": tolerations});
        if !self.scheduling.gates.is_empty() {
            spec["schedulingGates"] = self.scheduling.gates.iter().map(|name| json!({"name": name})).collect();
        }
        json!({"metadata": {"labels": self.labels, "annotations": self.annotations}, "spec": spec})
    }

    /// The merge patch for a pod template that has these marks and should have the others.
    pub fn change_to(&self, other: &Self) -> Value {
        difference(&self.to_template(), &other.to_template())
    }

    /// A whole pod template with these marks, and without its own labels and annotations of the `dropped` keys.
    pub fn put_on(&self, own: &Value, dropped: &[&str]) -> Value {
        let mut template = json!({"spec": own["spec"]});
        for (field, added) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            let mut all = own["metadata"][field].as_object().cloned().unwrap_or_default();
            all.retain(|key, _| !dropped.contains(&key.as_str()));
            all.extend(added.iter().map(|(key, value)| (key.clone(), json!(value))));
            template["metadata"][field] = all.into();
        }
        if let Some(spec) = template["spec"].as_object_mut() {
            spec.insert("nodeSelector".into(), json!(self.scheduling.node_selector));
            spec.insert("tolerations".into(), json!(self.scheduling.tolerations));
        }
        template
    }
}

fn updates(workload: &Workload) -> impl Iterator<Item = &PodSetUpdate> {
    workload.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates)
}

/// Whether this is the `Scheduling` of a pod set once its admission is added. An old Kueue left no other sign of a start.
pub fn has_flavors_scheduling(
    cache: &Cache,
    workload: &Object<Workload>,
    set: &PodSet,
    scheduling: &Scheduling,
) -> bool {
    let marks = set.template.get().and_then(|own| of_admission(cache, workload, &set.name, &own.scheduling));
    marks.is_some_and(|marks| marks.scheduling == *scheduling)
}

fn stored<'a>(workload: Option<&'a Object<Workload>>, pod_set: &str) -> Option<&'a PodSet> {
    workload?.body.spec.pod_sets.iter().find(|set| set.name == pod_set)
}

/// Whether an owner's template carries an admission.
pub fn has_marks(
    cache: &Cache,
    workload: Option<&Object<Workload>>,
    pod_set: &str,
    template: &PodTemplate,
    is_held: bool,
) -> bool {
    let is_unmarked = |(workload, set): (&Object<Workload>, &PodSet)| {
        let differs = || set.template.get().is_some_and(|own| own.scheduling != template.scheduling);
        (!is_held || differs()) && has_flavors_scheduling(cache, workload, set, &template.scheduling)
    };
    template.is_marked || workload.zip(stored(workload, pod_set)).is_some_and(is_unmarked)
}

/// The merge patch that takes an admission off a template. The Workload has that as it was before the start.
pub fn unmark(workload: Option<&Object<Workload>>, pod_set: &str, template: &PodTemplate) -> Value {
    let original = stored(workload, pod_set).and_then(|set| set.template.get()).unwrap_or(template);
    let mut started = Marks::on_started(template.scheduling.clone(), workload.map(|workload| &workload.body));
    started.annotations.extend(original.topology.is_none().then(|| (UNCONSTRAINED.into(), String::new())));
    // A check may have named a key that the template had already.
    let kept = |all: &Labels, marks: &Labels| -> Labels {
        let own = all.iter().filter(|(key, _)| marks.contains_key(*key) && !original.is_marked);
        own.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let (labels, annotations) =
        (kept(&original.labels, &started.labels), kept(&original.annotations, &started.annotations));
    let mut scheduling = original.scheduling.clone();
    scheduling.gates.retain(|gate| gate != keys::TOPOLOGY_GATE);
    started.change_to(&Marks { labels, annotations, scheduling })
}

/// Where what its checks add to a pod set contradicts the template, the flavors or another check.
pub fn conflict(cache: &Cache, workload: &Workload, set: &PodSet) -> Option<String> {
    let own = set.template.get().filter(|_| updates(workload).next().is_some())?;
    let (labels, annotations) = (own.labels.clone(), own.annotations.clone());
    let mut marks = Marks { labels, annotations, scheduling: own.scheduling.clone() };
    marks.add_flavors(cache, workload.status.reservation()?.pod_set(&set.name)?);
    updates(workload).filter(|update| update.name == set.name).find_map(|update| {
        let maps = [
            ("label", &marks.labels, &update.labels),
            ("annotation", &marks.annotations, &update.annotations),
            ("node selector", &marks.scheduling.node_selector, &update.node_selector),
        ];
        let found = maps.into_iter().find_map(|(what, has, wanted)| {
            let (key, value) = wanted.iter().find(|(key, value)| has.get(*key).is_some_and(|own| own != *value))?;
            Some(format!("An admission check sets the {what} {key} to {value:?}, and {} has {:?}", set.name, has[key]))
        });
        marks.add(update);
        found
    })
}

/// `None` if the pod set has no admission.
pub fn of_admission(cache: &Cache, workload: &Object<Workload>, pod_set: &str, own: &Scheduling) -> Option<Marks> {
    let admission = workload.body.status.reservation()?;
    let mut marks = Marks::only(own.clone());
    marks.add_flavors(cache, admission.pod_set(pod_set)?);
    updates(&workload.body).filter(|update| update.name == pod_set).for_each(|update| marks.add(update));
    let labels = [
        (keys::POD_SET, pod_set),
        (keys::LOCAL_QUEUE, &workload.body.spec.queue_name),
        (keys::CLUSTER_QUEUE, &admission.cluster_queue),
    ];
    let labels = labels.into_iter().filter(|(_, value)| value.len() <= LONGEST_LABEL_VALUE);
    marks.labels.extend(labels.map(|(key, value)| (key.into(), value.into())));
    marks.annotations.insert(keys::WORKLOAD.into(), workload.meta.name.to_string());
    // Kueue knows the pods of a topology by their annotations alone.
    let asks_for_nothing = stored(Some(workload), pod_set)?.template.get().is_some_and(|own| own.topology.is_none());
    if asks_for_nothing && admission.pod_set(pod_set)?.is_placed() {
        marks.annotations.insert(UNCONSTRAINED.into(), "true".into());
    }
    Some(marks)
}
