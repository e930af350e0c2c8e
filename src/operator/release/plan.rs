//! The next write to each object that Muster holds.
//!
//! Work that is let go loses its Workload, whose lack of an admission would have a later Muster stop it. It keeps
//! its queue label, so that it is adopted and charged instead.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::managers::Managed;
use crate::api::described::{Described, HoldState, Kinds, PodMarks};
use crate::api::pod_group::Phase;
use crate::api::{Body, Job, Key, Kind, Meta, Object, Pod, PodGroup, Template, Typed, Workload, keys};
use crate::cluster::{Patch, Target};
use crate::reconcile::Action;
use crate::reconcile::owners::shared::cycle::Holdable;
use crate::reconcile::owners::shared::owner::queue_label;
use crate::reconcile::owners::{described, job};
use crate::state::Cache;
use crate::state::naming::{is_plain_group, origin, workload_key};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Lifts the gates of running work, and hands the status of Workloads over.
    LeaveToKueue,
    /// Also removes the finalizers.
    CleanUp,
    /// Also starts all waiting work.
    Release,
}

/// Marks work that was started without quota, with the name of its queue.
const RELEASED_FROM: &str = "muster.dev/released-from";

/// The gates of pods whose work runs.
const LATER_GATES: [&str; 2] = [keys::TOPOLOGY_GATE, keys::ELASTIC_GATE];

/// A pod's gates and its phase, so that no other field can make it unreadable.
#[derive(Clone, Deserialize)]
pub struct Gated {
    spec: Gates,
    #[serde(default)]
    status: Progress,
}

#[derive(Clone, Default, Deserialize)]
struct Progress {
    phase: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gates {
    #[serde(default)]
    scheduling_gates: Vec<Value>,
}

impl Body for Gated {
    const KIND: &'static Kind = Pod::KIND;
}

#[derive(Default)]
pub struct Objects {
    pub kinds: &'static Kinds,
    /// The queues, flavors and checks that have the finalizer.
    pub guarded: Vec<(Target, Meta)>,
    pub managed: Vec<Object<Managed>>,
    pub workloads: BTreeMap<Key, Object<Workload>>,
    pub groups: BTreeMap<Key, Object<PodGroup>>,
    pub jobs: Vec<Object<Job>>,
    pub described: Vec<Object<Described>>,
    pub pods: Vec<Object<Gated>>,
    pub unreadable: Vec<String>,
}

#[derive(Default)]
pub struct Moves {
    pub moves: Vec<Move>,
    /// What goes on waiting, and why.
    pub left: Vec<String>,
}

pub struct Move {
    pub subject: String,
    /// What its last move achieves.
    pub effect: &'static str,
    pub action: Action,
    pub is_last: bool,
}

impl Moves {
    fn push(&mut self, target: &Target, effect: &'static str, preparation: Option<Action>, last: Value) {
        let (subject, is_last) = (format!("{} {}", target.kind.name, target.key), preparation.is_none());
        let action = preparation.unwrap_or_else(|| Patch::merge(target.clone(), last).into());
        self.moves.push(Move { subject, effect, action, is_last });
    }
}

fn gates_but<'a>(pod: &'a Object<Gated>, names: &[&str]) -> Vec<&'a Value> {
    pod.body.spec.scheduling_gates.iter().filter(|gate| names.iter().all(|name| gate["name"] != *name)).collect()
}

fn has_gate(pod: &Object<Gated>, name: &str) -> bool {
    pod.body.spec.scheduling_gates.iter().any(|gate| gate["name"] == name)
}

fn delete(workload: &Object<Workload>) -> Action {
    Action::Delete(vec![Target::of(workload)])
}

/// Kueue would take it for the next slice, and so charge the whole work for the difference alone.
fn drop_growth(growth: &Object<Managed>, plan: &mut Moves) {
    let (target, is_guarded) = (Target::of(growth), growth.meta.is_guarded());
    let others = Vec::from_iter(growth.meta.finalizers.iter().filter(|finalizer| *finalizer != keys::IN_USE));
    let action = match (growth.meta.is_deleting(), is_guarded) {
        (false, _) => Action::Delete(vec![target]),
        (true, true) => Patch::merge(target, json!({"metadata": {"finalizers": others}})).into(),
        (true, false) => return,
    };
    let (subject, is_last) = (format!("Workload {}", growth.meta.key()), growth.meta.is_deleting() || !is_guarded);
    plan.moves.push(Move { subject, effect: "deleted, since only Muster can add a growth", action, is_last });
}

/// Takes the gate of elastic work off the templates at these pointers, since nobody would lift it.
fn ungated<'a>(target: Target, templates: impl IntoIterator<Item = (&'a str, &'a Template)>) -> Option<Action> {
    let merges = Vec::from_iter(templates.into_iter().filter_map(|(pointer, template)| {
        let own = Some(&template.get()?.scheduling).filter(|own| own.has_gate(keys::ELASTIC_GATE))?;
        let others = own.gates.iter().filter(|gate| *gate != keys::ELASTIC_GATE).map(|name| json!({"name": name}));
        Some((pointer.to_owned(), json!({"spec": {"schedulingGates": Value::from_iter(others)}})))
    }));
    (!merges.is_empty()).then_some(Action::Amend(target, merges))
}

impl Objects {
    pub fn plan(&self, goal: Goal) -> Moves {
        let mut plan = Moves { left: self.unreadable.clone(), ..Moves::default() };
        let unguarded = |meta: &Meta, name: &str| {
            let others: Vec<_> = meta.finalizers.iter().filter(|finalizer| *finalizer != name).cloned().collect();
            (goal != Goal::LeaveToKueue && others.len() < meta.finalizers.len()).then_some(others)
        };
        for (target, meta) in &self.guarded {
            if let Some(others) = unguarded(meta, keys::IN_USE) {
                plan.push(target, "finalizer removed", None, json!({"metadata": {"finalizers": others}}));
            }
        }
        let is_growth = |it: &&Object<Managed>| it.meta.annotations.get(keys::GROWS_FROM).is_some();
        self.managed.iter().filter(is_growth).for_each(|growth| drop_growth(growth, &mut plan));
        for workload in self.managed.iter().filter(|it| !is_growth(it)) {
            let (others, managers) = (unguarded(&workload.meta, keys::IN_USE), workload.body.handed_over());
            let effect = if others.is_some() { "finalizer removed" } else { "status handed over" };
            let changes = [others.map(|it| ("finalizers", json!(it))), managers.map(|it| ("managedFields", json!(it)))];
            if changes.iter().any(Option::is_some) {
                let metadata = Value::from_iter(changes.into_iter().flatten());
                plan.push(&Target::of(workload), effect, None, json!({"metadata": metadata}));
            }
        }
        for pod in &self.pods {
            // Kueue's finalizer on pods, which Muster would have taken off.
            if let Some(others) = unguarded(&pod.meta, keys::MANAGED) {
                plan.push(&Target::of(pod), "finalizer removed", None, json!({"metadata": {"finalizers": others}}));
            } else if has_gate(pod, keys::REPLACEMENT_GATE) {
                let last = json!({"spec": {"schedulingGates": gates_but(pod, &[keys::REPLACEMENT_GATE])}});
                plan.push(&Target::of(pod), "let through, since its work runs", None, last);
            } else if goal == Goal::Release && has_gate(pod, keys::GATE) {
                self.ungate(pod, &mut plan);
            } else if goal == Goal::Release && LATER_GATES.iter().any(|gate| has_gate(pod, gate)) {
                let last = json!({"spec": {"schedulingGates": gates_but(pod, &LATER_GATES)}});
                plan.push(&Target::of(pod), "left to the scheduler, since its work runs", None, last);
            }
        }
        if goal != Goal::LeaveToKueue {
            let makers = BTreeSet::from_iter(self.pods.iter().filter_map(|pod| self.gated_maker(pod)));
            let warning =
                "its template has the topology gate, so its new pods wait for Muster, Kueue or `muster release`";
            plan.left.extend(makers.into_iter().map(|maker| format!("{maker}: {warning}")));
            let warning = "it is elastic, so its new pods wait for Muster, Kueue or `muster release`";
            plan.left.extend(self.running_elastic().map(|work| format!("{work}: {warning}")));
        }
        self.jobs.iter().for_each(|job| self.unsuspend(job, &mut plan));
        self.described.iter().for_each(|object| self.let_go(object, &mut plan));
        for (key, Object { body: group, .. }) in &self.groups {
            if group.status.phase() == Phase::Pending && group.spec.subsets.iter().any(|set| set.template.is_some()) {
                plan.left.push(format!("PodGroup {key}: left pending, because only Muster creates its pods"));
            }
        }
        plan
    }

    /// What made a live pod from a template with the topology gate. That cannot be edited without stopping its pods.
    fn gated_maker(&self, pod: &Object<Gated>) -> Option<String> {
        let (meta, maker) = (&pod.meta, pod.meta.controller.as_ref()?);
        let is_live = !meta.is_deleting() && !matches!(pod.body.status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let is_placed = meta.annotations.get(keys::WORKLOAD).is_some()
            && keys::topology::REQUESTS.iter().any(|key| meta.annotations.get(key).is_some());
        let has_no_template = meta.labels.get(keys::MANAGED).is_some()
            || maker.is(PodGroup::KIND)
            || self.kinds.of_owner(maker).is_some_and(|it| it.rules.pod_marks == PodMarks::Inherited);
        (is_live && is_placed && !has_no_template)
            .then(|| format!("{} {}", maker.kind, meta.key().sibling(&maker.name)))
    }

    fn workload(&self, key: &Key) -> Option<&Object<Workload>> {
        self.workloads
            .get(key)
            .filter(|workload| origin(self.kinds, workload).is_some() && !workload.meta.is_deleting())
    }

    /// That of a Job or a described object, under whatever name.
    fn workload_of(&self, kind: &Kind, owner: &Meta) -> Option<&Object<Workload>> {
        let is_own = |it: &&Object<Workload>| origin(self.kinds, it) == Some((kind, &*owner.uid));
        let slice = owner.is_elastic().then(|| self.workloads.values().find(is_own)).flatten();
        self.workload(&slice.map_or_else(|| workload_key(kind, owner), |slice| slice.meta.key())).filter(is_own)
    }

    fn running_elastic(&self) -> impl Iterator<Item = String> {
        let is_running = |pod: &&Object<Gated>| pod.body.status.phase.as_deref() == Some("Running");
        let elastic = self.managed.iter().filter(|it| it.meta.is_elastic() && !it.meta.is_deleting());
        let owners = BTreeMap::from_iter(elastic.filter_map(|it| Some((it.meta.key(), it.meta.controller.as_ref()?))));
        let names = self.pods.iter().filter(is_running).filter_map(|pod| {
            let owner = owners.get(&pod.meta.key().sibling(pod.meta.annotations.get(keys::WORKLOAD)?))?;
            Some(format!("{} {}", owner.kind, pod.meta.key().sibling(&owner.name)))
        });
        BTreeSet::from_iter(names).into_iter()
    }

    fn unsuspend(&self, job: &Object<Job>, plan: &mut Moves) {
        let waits = job.body.spec.suspend && !job.meta.is_deleting() && job.body.outcome().is_none();
        let Some(queue) = queue_label(&job.meta).filter(|_| waits) else { return };
        let workload = self.workload_of(Job::KIND, &job.meta);
        // A part of a described object can carry that one's label, and starts when that does.
        if workload.is_none() && job.meta.controller.as_ref().is_some_and(|owner| self.kinds.of_owner(owner).is_some())
        {
            return;
        }
        if workload.is_some_and(|workload| !workload.body.spec.is_active()) {
            return plan.left.push(format!("Job {}: left suspended, because it is deactivated", job.meta.key()));
        }
        // An eviction is finished first, or the Job would keep the nodes and the size of an admission that is over.
        let writes = job::Writes { cache: &Cache { kinds: self.kinds, ..Cache::default() }, job, workload };
        let preparation = writes.restore().filter(|_| writes.has_marks()).or(workload.map(delete));
        let preparation =
            preparation.or_else(|| ungated(Target::of(job), [("/spec/template", &job.body.spec.template)]));
        let last = json!({"metadata": {"labels": {RELEASED_FROM: queue}}, "spec": {"suspend": false}});
        plan.push(&Target::of(job), "unsuspended", preparation, last);
    }

    fn let_go(&self, object: &Object<Described>, plan: &mut Moves) {
        let Object { meta, body, .. } = object;
        let waits = body.is_queued && body.state == HoldState::Held && !meta.is_deleting() && body.outcome.is_none();
        let Some(queue) = queue_label(meta).filter(|_| waits) else { return };
        let workload = self.workload_of(body.kind(), meta);
        if workload.is_some_and(|workload| !workload.body.spec.is_active()) {
            let (kind, key) = (body.kind().name, meta.key());
            return plan.left.push(format!("{kind} {key}: left held, because it is deactivated"));
        }
        let cache = Cache { kinds: self.kinds, ..Cache::default() };
        let writes = described::writes::Writes::new(&cache, object, workload);
        let marks = json!({"metadata": {"labels": {RELEASED_FROM: queue}, "annotations": {keys::HELD: null}}});
        let last = writes.set_hold(&body.described.rules.hold.released, [marks]);
        let templates = writes.sets.iter().map(|set| (&*set.pointer, &set.template));
        let preparation = writes.restore().or(workload.map(delete)).or_else(|| ungated(Target::of(object), templates));
        plan.push(&Target::of(object), "released", preparation, last);
    }

    fn ungate(&self, pod: &Object<Gated>, plan: &mut Moves) {
        let (meta, others) = (&pod.meta, gates_but(pod, &[keys::GATE, keys::TOPOLOGY_GATE]));
        let named = |name: &str| meta.key().sibling(name);
        let own = self.workload(&workload_key(Pod::KIND, meta));
        let plain = meta.annotations.get(keys::POD_GROUP_NAME).or(meta.labels.get(keys::POD_GROUP_NAME));
        let plain = plain.and_then(|name| self.workload(&named(name))).filter(|workload| is_plain_group(workload));
        let group = meta.labels.get(keys::POD_GROUP).or(meta.labels.get(keys::COSCHEDULING_GROUP));
        let group = group.and_then(|name| self.groups.get(&named(name)));
        let group = group.and_then(|group| self.workload(&workload_key(PodGroup::KIND, &group.meta)));
        if [own, plain, group].into_iter().flatten().any(|workload| !workload.body.spec.is_active()) {
            return plan.left.push(format!("Pod {}: left gated, because it is deactivated", meta.key()));
        }
        // A plain group that holds quota has other pods, which run.
        let unneeded = own.or(plain.filter(|workload| workload.body.status.reservation().is_none()));
        let metadata = json!({"annotations": {keys::WAITING: null}});
        let last = json!({"metadata": metadata, "spec": {"schedulingGates": others}});
        plan.push(&Target::of(pod), "gate lifted", unneeded.map(delete), last);
    }
}
