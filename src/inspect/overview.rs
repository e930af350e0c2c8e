//! The whole picture: the tree with its usage, the work in each state, gangs, preemptions and moves.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::answers::{Move, Name, Node, Overview, Preemption, Quota, Supply, Work, WorkState};
use super::budgets::{budgets, notes};
use super::filter::Filter;
use super::holdings::{Bound, rounded};
use super::sites::destination;
use super::view::View;
use super::work::{last_eviction, row};
use super::{recent, stored};
use crate::api::kueue::LocalQueue;
use crate::api::kueue::conditions::{MOVED, PREEMPTED};
use crate::api::{Body, Object, PodGroup, Uid};
use crate::engine::explain::{Branch, Gauge, Pool};
use crate::state::Task;
use crate::state::naming::workload_key;

/// By ClusterQueue, how many are admitted and how many wait.
type Counts = HashMap<String, (u32, u32)>;

/// Of the filter, it heeds the namespace, and all of it for pods outside queues. `Filter::apply` does the rest.
pub fn overview(view: &View, filter: &Filter) -> Overview {
    let (cache, namespace, mut counts) = (&view.state.cache, &*filter.namespace, Counts::new());
    let (notes, unseen, outage) =
        ([view.caveats.clone(), notes(view)].concat(), view.access.unseen(), view.outage.clone());
    let mut overview = Overview { notes, unseen, outage, budgets: budgets(view), ..Overview::default() };
    // A PodGroup has a row of its own only while it has no Workload.
    let alone = cache
        .pod_groups
        .within("")
        .filter(|group| cache.workloads.get(&workload_key(PodGroup::KIND, &group.meta)).is_none());
    let workloads = cache.workloads.within("").map(|object| Task::Workload(object.meta.key()));
    let tasks = workloads.chain(alone.map(|group| Task::PodGroup(group.meta.key())));
    for work in tasks.filter_map(|task| row(view, &task)) {
        if let Some((running, waiting)) = work.cluster_queue.clone().map(|queue| counts.entry(queue).or_default()) {
            *running += u32::from(work.state.has_started());
            *waiting += u32::from(work.state.is_pending());
        }
        if filter.has_namespace(&work.namespace) {
            overview.gangs.extend((work.gang.is_some() && work.state != WorkState::Finished).then(|| work.clone()));
            match work.state {
                WorkState::Finished => overview.ended.push(work),
                state if state.has_started() => overview.running.push(work),
                _ => overview.waiting.push(work),
            }
        }
    }
    sort_waiting(&mut overview);
    // What needs a look comes first, and then what began last.
    let is_well = |work: &Work| work.state == WorkState::Running && !work.is_short();
    overview.running.sort_by_key(|work| (is_well(work), Reverse(work.since)));
    add_past(view, filter, &mut overview);
    let bound = Bound::of(view);
    overview.unqueued = bound.unqueued(view, |pod, node, cost| filter.has_unqueued(view, pod, node, cost));
    overview.supplies = bound.supplies(view);
    let supplies = HashMap::from_iter(overview.supplies.iter().map(|it| ((&*it.flavor, &*it.resource), it)));
    overview.tree = match view.sees_the_tree() {
        true => view.branches.iter().map(|branch| tree_node(view, branch, &counts, &supplies)).collect(),
        false => cache.local_queues.within(namespace).map(|local| local_queue(local)).collect(),
    };
    overview
}

/// The heads of all queues come first, so that one long line does not hide the others.
pub fn sort_waiting(overview: &mut Overview) {
    overview.waiting.sort_by_key(|work| (Reverse(work.priority), work.since));
    // Work that has no place counts as one more line, behind those of the same depth unless it holds quota.
    let mut placeless = 1..;
    overview.waiting.sort_by_cached_key(|work| {
        let depth = work.place.map(|place| place.position).or_else(|| placeless.next());
        (depth, work.place.is_none() && work.state == WorkState::Waiting)
    });
    overview.gangs.sort_by_key(|work| (!work.state.is_pending(), work.place.map(|place| place.position), work.since));
}

/// Moves and preemptions, and from the record those of work that is deleted, with its end.
fn add_past(view: &View, filter: &Filter, overview: &mut Overview) {
    let (cache, mut told) = (&view.state.cache, HashSet::<&Uid>::new());
    for object in cache.workloads.within(&filter.namespace) {
        let Some(last) = last_eviction(view, object) else { continue };
        let (victim, status) = (view.name_of(&object.meta), &object.body.status);
        if status.is_moving() && !status.is_finished() {
            overview.moves.push(Move {
                work: victim.clone(),
                since: last.time,
                by: last.by.clone(),
                to: destination(view, object),
            });
        }
        if matches!(&*last.reason, PREEMPTED | MOVED) {
            told.insert(&object.meta.uid);
            let cluster_queue = cache.cluster_queue_of(object).map(String::from);
            overview.preemptions.push(Preemption { victim, cluster_queue, eviction: last });
        }
    }
    let mut ended = HashSet::new();
    for record in view.recorded.iter().rev().filter(|it| filter.has_namespace(&it.namespace)) {
        if let Some(eviction) = recent::preemption(record).filter(|_| told.insert(&record.uid)) {
            let victim = Name { namespace: record.namespace.clone(), name: record.name.clone() };
            overview.preemptions.push(Preemption {
                victim,
                cluster_queue: Some(record.run.cluster_queue.clone()),
                eviction,
            });
        }
        if cache.workload_with(&record.uid).is_none() && ended.insert(&record.uid) {
            overview.ended.push(recent::as_ended(record));
        }
    }
    overview.preemptions.sort_by_key(|preemption| Reverse(preemption.eviction.time));
    overview.ended.sort_by_key(|work| Reverse(work.since));
}

fn tree_node(view: &View, branch: &Branch, counts: &Counts, supplies: &HashMap<(&str, &str), &Supply>) -> Node {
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
        on_nodes: supplies
            .get(&(gauge.flavor.as_str(), gauge.resource.as_str()))
            .filter(|it| !it.autoscaled && it.for_queues < rounded(gauge.nominal))
            .map(|it| it.for_queues),
    };
    let children: Vec<Node> = branch.children.iter().map(|child| tree_node(view, child, counts, supplies)).collect();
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
