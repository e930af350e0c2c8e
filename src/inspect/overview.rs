//! The whole picture: the tree with its usage, the waiting work, gangs, preemptions and moves.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::answers::{Move, Name, Node, Overview, Preemption, Quota, Work, WorkState};
use super::budgets::{budgets, notes};
use super::sites::destination;
use super::stored;
use super::view::View;
use super::work::{last_eviction, row};
use crate::api::kueue::LocalQueue;
use crate::api::{Body, Object, PodGroup, Uid, Workload};
use crate::engine::explain::{Branch, Gauge, Pool};
use crate::state::Task;
use crate::state::naming::workload_key;

/// By ClusterQueue, how many are admitted and how many wait.
type Counts = HashMap<String, (u32, u32)>;

/// Sums of binary fractions are a little off, and no quantity is finer than this.
fn rounded(units: f64) -> f64 {
    (units * 1000.0).round() / 1000.0
}

/// The empty namespace stands for all. The tree is always the whole of it.
pub fn overview(view: &View, namespace: &str) -> Overview {
    let cache = &view.state.cache;
    let mut overview = Overview { notes: view.caveats.clone(), unseen: view.access.unseen(), ..Overview::default() };
    let (mut counts, is_wanted) = (Counts::new(), |work: &Work| namespace.is_empty() || work.namespace == namespace);
    // A PodGroup has a row of its own only while it has no Workload.
    let alone = cache
        .pod_groups
        .within("")
        .filter(|group| cache.workloads.get(&workload_key(PodGroup::KIND, &group.meta)).is_none());
    let workloads = cache.workloads.within("").map(|object| Task::Workload(object.meta.key()));
    let tasks = workloads.chain(alone.map(|group| Task::PodGroup(group.meta.key())));
    for work in tasks.filter_map(|task| row(view, &task)) {
        if let Some((running, waiting)) = work.cluster_queue.clone().map(|queue| counts.entry(queue).or_default()) {
            *running += u32::from(matches!(work.state, WorkState::Running | WorkState::Stopping | WorkState::Moving));
            *waiting += u32::from(work.state.is_pending());
        }
        if is_wanted(&work) && work.gang.is_some() && work.state != WorkState::Finished {
            overview.gangs.push(work.clone());
        }
        if is_wanted(&work) && work.state.is_pending() {
            overview.waiting.push(work);
        }
    }
    // The heads of all queues come first, so that one long line does not hide the others.
    // Work that has no place counts as one more line, behind those of the same depth unless it holds quota.
    overview.waiting.sort_by_key(|work| work.since);
    let mut placeless = 1..;
    overview.waiting.sort_by_cached_key(|work| {
        let depth = work.place.map(|place| place.position).or_else(|| placeless.next());
        (depth, work.place.is_none() && work.state == WorkState::Waiting)
    });
    overview.gangs.sort_by_key(|work| (work.state.is_pending(), work.place.map(|place| place.position), work.since));
    let mut live = Vec::new();
    for object in cache.workloads.within(namespace) {
        let victim = || Name { namespace: object.meta.namespace.to_string(), name: Workload::work_name(&object.meta) };
        let last = last_eviction(view, object);
        if let Some(last) =
            last.as_ref().filter(|_| object.body.status.is_moving() && !object.body.status.is_finished())
        {
            overview.moves.push(Move {
                work: victim(),
                since: last.time,
                by: last.by.clone(),
                to: destination(view, object),
            });
        }
        let preempted = last.filter(|eviction| eviction.by.is_some());
        live.extend(preempted.as_ref().map(|_| &object.meta.uid));
        overview.preemptions.extend(preempted.map(|eviction| Preemption { victim: victim(), eviction }));
    }
    let mut told = HashSet::<&Uid>::from_iter(live);
    let recorded =
        view.recorded.iter().rev().filter(|(_, it)| namespace.is_empty() || it.victim.namespace == namespace);
    overview.preemptions.extend(recorded.filter(|(uid, _)| told.insert(uid)).map(|(_, it)| it.clone()));
    overview.budgets = budgets(view);
    overview.notes.extend(notes(view));
    overview.preemptions.sort_by_key(|preemption| Reverse(preemption.eviction.time));
    overview.tree = match view.sees_the_tree() {
        true => view.branches.iter().map(|branch| tree_node(view, branch, &counts)).collect(),
        false => cache.local_queues.within(namespace).map(|local| local_queue(local)).collect(),
    };
    overview
}

fn tree_node(view: &View, branch: &Branch, counts: &Counts) -> Node {
    let is_whole = view.access.is_whole();
    let quota = |gauge: &Gauge| Quota {
        flavor: gauge.flavor.to_string(),
        resource: gauge.resource.to_string(),
        nominal: Some(rounded(gauge.nominal)),
        used: rounded(gauge.used),
        borrowed: Some(rounded(gauge.borrowed)),
        lent: Some(rounded(gauge.lent)),
        draining: is_whole.then(|| rounded(gauge.draining)),
        claimed: is_whole.then(|| rounded(gauge.claimed)),
    };
    let children: Vec<Node> = branch.children.iter().map(|child| tree_node(view, child, counts)).collect();
    let (kind, name, inactive, (running, waiting)) = match &branch.pool {
        Pool::Cohort(name) => {
            let sums = children.iter().fold((0, 0), |sum, child| (sum.0 + child.running, sum.1 + child.waiting));
            ("Cohort", name.to_string(), None, sums)
        }
        Pool::Queue(name) if is_whole => {
            let inactive = view.state.engine.inactive(name).map(|why| format!("It {why}"));
            ("ClusterQueue", name.to_string(), inactive, counts.get(name.as_str()).copied().unwrap_or_default())
        }
        Pool::Queue(name) => {
            let status = view.state.cache.cluster_queues.named(name.as_str()).map(|it| it.body.status.clone());
            let status = status.unwrap_or_default();
            let counts = stored::counts(&status);
            ("ClusterQueue", name.to_string(), stored::inactive(&status), counts)
        }
    };
    Node { kind, name, inactive, running, waiting, quotas: branch.gauges.iter().map(quota).collect(), children }
}

fn local_queue(local: &Object<LocalQueue>) -> Node {
    let (status, reserved) = (&local.body.status, stored::reserved(&local.body.status));
    let (running, waiting) = stored::counts(status);
    let quotas = reserved.iter().map(|((flavor, resource), amount)| Quota {
        flavor: flavor.to_string(),
        resource: resource.to_string(),
        used: amount.millis() as f64 / 1000.0,
        ..Quota::default()
    });
    Node {
        kind: "LocalQueue",
        name: local.meta.key().to_string(),
        inactive: stored::inactive(status),
        running,
        waiting,
        quotas: quotas.collect(),
        children: Vec::new(),
    }
}
