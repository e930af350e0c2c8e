//! What a configuration ties to dates: Budgets, and the maintenance and outages of nodes. A trace gives time zero its date.

use super::manifests::Manifests;
use crate::api::budget::{SubjectKind, has_quota};
use crate::api::builtin::{Node, window};
use crate::api::keys::{MAINTENANCE, SIMULATED_OUTAGE};
use crate::api::kueue::ClusterQueue;
use crate::api::{Key, Object};
use crate::engine::Engine;
use crate::engine::budget::{Count, Limit};
use crate::engine::placement::{NodeSpec, Window};
use crate::engine::units::Time;

pub fn fault(all: &Manifests) -> Option<String> {
    let budgets = all
        .budgets
        .iter()
        .find_map(|(key, it)| Some(format!("Budget {key}: {}", it.body.spec.to_engine(|_| None).err()?)));
    let mut annotations = all.nodes.iter().flat_map(|node| [MAINTENANCE, SIMULATED_OUTAGE].map(|name| (node, name)));
    budgets.or_else(|| {
        annotations.find_map(|((key, node), name)| {
            Some(format!("Node {key}: in {name}, {}", window(node.meta.annotations.get(name)?).err()?))
        })
    })
}

pub fn notes(all: &Manifests) -> impl Iterator<Item = String> {
    all.budgets.iter().filter_map(|(name, budget)| {
        let (kind, key) = (budget.body.spec.subject.kind, budget.body.spec.subject.key());
        let is_member = |queue: &Object<ClusterQueue>| queue.body.spec.cohort_name.as_deref() == Some(&key.name);
        let exists = match kind {
            SubjectKind::ClusterQueue => all.cluster_queues.contains_key(&key),
            SubjectKind::LocalQueue => all.local_queues.contains_key(&key),
            SubjectKind::Cohort => {
                all.cluster_queues.values().any(is_member)
                    || all.cohorts.values().any(|it| it.body.spec.parent_name.as_deref() == Some(&key.name))
            }
        };
        if !exists {
            return Some(format!("Budget {name} has no effect, as no queue is under {kind} {key}"));
        }
        let is_covered = |limit: &Limit| all.cluster_queues.values().any(|queue| has_quota(&queue.body, limit));
        let idle = budget.body.spec.limits().ok()?.into_iter().find(|limit| !is_covered(limit))?;
        Some(format!("In Budget {name}, the limit of {idle} has no effect, as no queue has such quota"))
    })
}

/// Each begins with nothing spent.
pub fn set_budgets(engine: &mut Engine, all: &Manifests, origin: Time) {
    let behind = |local: &Key| Some(all.local_queues.get(local)?.body.spec.cluster_queue.as_str());
    for (key, budget) in &all.budgets {
        let mut spec = budget.body.spec.to_engine(behind).ok();
        spec.iter_mut().for_each(|spec| spec.calendar.origin = origin);
        engine.set_budget(&(*key.name).into(), spec, Count::default());
    }
}

fn since(origin: Time, Window { start, end }: Window) -> Window {
    Window { start: start.shifted(-origin.0), end: end.shifted(-origin.0) }
}

pub fn node(node: &Object<Node>, origin: Time) -> NodeSpec {
    NodeSpec { maintenance: node.body.0.maintenance.map(|window| since(origin, window)), ..node.body.0.clone() }
}

pub fn outage(node: &Object<Node>, origin: Time) -> Option<Window> {
    Some(since(origin, window(node.meta.annotations.get(SIMULATED_OUTAGE)?).ok()?))
}
