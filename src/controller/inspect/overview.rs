//! The whole picture: the tree with its usage, the waiting work, gangs and preemptions.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::answers::{Name, Node, Overview, Preemption, Quota, State, Work};
use super::{Look, stored};
use crate::api::Body;
use crate::api::kueue::LocalQueue;
use crate::api::meta::Object;
use crate::api::pod_group::PodGroup;
use crate::controller::owner;
use crate::controller::step::Task;
use crate::engine::explain::{Branch, Gauge, Pool};

/// By ClusterQueue, how many are admitted and how many wait.
type Counts = HashMap<String, (u32, u32)>;

/// Sums of binary fractions are a little off, and no quantity is finer than this.
fn rounded(units: f64) -> f64 {
    (units * 1000.0).round() / 1000.0
}

impl Look {
    /// The empty namespace stands for all. The tree is always the whole of it.
    pub fn overview(&self, namespace: &str) -> Overview {
        let cache = &self.world.cache;
        let mut overview = Overview { notes: self.caveats.clone(), unseen: self.sight.unseen(), ..Overview::default() };
        let (mut counts, is_wanted) =
            (Counts::new(), |work: &Work| namespace.is_empty() || work.namespace == namespace);
        for work in self.rows("").filter_map(|task| self.work(&task)) {
            if let Some((running, waiting)) = work.cluster_queue.clone().map(|queue| counts.entry(queue).or_default()) {
                *running += u32::from(matches!(work.state, State::Running | State::Stopping));
                *waiting += u32::from(work.state.is_pending());
            }
            if is_wanted(&work) && work.gang.is_some() && work.state != State::Finished {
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
            (depth, work.place.is_none() && work.state == State::Waiting)
        });
        overview
            .gangs
            .sort_by_key(|work| (work.state.is_pending(), work.place.map(|place| place.position), work.since));
        for object in cache.workloads.within(namespace) {
            let victim =
                || Name { namespace: object.meta.namespace.to_string(), name: super::work::name_of(&object.meta) };
            let preempted = self.eviction(object).filter(|eviction| eviction.by.is_some());
            overview.preemptions.extend(preempted.map(|eviction| Preemption { victim: victim(), eviction }));
        }
        overview.preemptions.sort_by_key(|preemption| Reverse(preemption.eviction.time));
        overview.tree = match self.sees_the_tree() {
            true => self.branches.iter().map(|branch| self.node(branch, &counts)).collect(),
            false => cache.local_queues.within(namespace).map(|door| local_queue(door)).collect(),
        };
        overview
    }

    /// Each Workload, and each PodGroup that has none.
    pub(super) fn rows<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Task> + 'a {
        let cache = &self.world.cache;
        let groups = cache.pod_groups.within(namespace);
        let alone =
            groups.filter(|group| cache.workloads.get(&owner::workload_key(PodGroup::KIND, &group.meta)).is_none());
        let workloads = cache.workloads.within(namespace).map(|object| Task::Workload(object.meta.key()));
        workloads.chain(alone.map(|group| Task::PodGroup(group.meta.key())))
    }

    fn node(&self, branch: &Branch, counts: &Counts) -> Node {
        let is_whole = self.sight.is_whole();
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
        let children: Vec<Node> = branch.children.iter().map(|child| self.node(child, counts)).collect();
        let (kind, name, inactive, (running, waiting)) = match &branch.pool {
            Pool::Cohort(name) => {
                let sums = children.iter().fold((0, 0), |sum, child| (sum.0 + child.running, sum.1 + child.waiting));
                ("Cohort", name.to_string(), None, sums)
            }
            Pool::Queue(name) if is_whole => {
                let inactive = self.world.engine.inactive(name).map(|why| format!("It {why}"));
                ("ClusterQueue", name.to_string(), inactive, counts.get(name.as_str()).copied().unwrap_or_default())
            }
            Pool::Queue(name) => {
                let status = self.world.cache.cluster_queues.named(name.as_str()).map(|it| it.body.status.clone());
                let status = status.unwrap_or_default();
                let counts = stored::counts(&status);
                ("ClusterQueue", name.to_string(), stored::inactive(&status), counts)
            }
        };
        Node { kind, name, inactive, running, waiting, quotas: branch.gauges.iter().map(quota).collect(), children }
    }
}

fn local_queue(door: &Object<LocalQueue>) -> Node {
    let (status, reserved) = (&door.body.status, stored::reserved(&door.body.status));
    let (running, waiting) = stored::counts(status);
    let quotas = reserved.iter().map(|((flavor, resource), amount)| Quota {
        flavor: flavor.to_string(),
        resource: resource.to_string(),
        used: amount.millis() as f64 / 1000.0,
        ..Quota::default()
    });
    Node {
        kind: "LocalQueue",
        name: door.meta.key().to_string(),
        inactive: stored::inactive(status),
        running,
        waiting,
        quotas: quotas.collect(),
        children: Vec::new(),
    }
}
