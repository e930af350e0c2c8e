//! Puts pods on nodes by their CPU, in plain integers and without the engine.

use std::sync::Arc;

use muster::engine::placement::Bound;
use muster::engine::units::{NodeName, Resources, WorkloadId};
use muster::engine::workload::{Assignment, Grant, PodSet};

use super::{Work, World};

/// A pod's CPU, and the indexes of the nodes that it may use.
type Pod = (i128, Vec<usize>);

fn cpu(amounts: &Resources) -> i128 {
    amounts.get(&"cpu".into()).millis()
}

impl World {
    /// Beside the pods of the work that stays.
    fn free_cpu(&self, stays: impl Fn(&Work) -> bool) -> Vec<i128> {
        let pods = || self.work.values().filter(|work| stays(work)).flat_map(Work::bound);
        let used = |name: &str| {
            pods().filter(|pod| pod.node.as_str() == name).map(|pod| cpu(&pod.occupant.requests)).sum::<i128>()
        };
        self.nodes.iter().map(|(name, node)| cpu(&node.allocatable) - used(name)).collect()
    }

    fn pod(&self, set: &PodSet, grant: &Grant) -> Pod {
        let flavors = || grant.flavors.iter().filter_map(|(_, name)| self.flavors.get(name.as_str()));
        let wanted = || flavors().flat_map(|flavor| &flavor.node_labels);
        let open = self.nodes.values().enumerate().filter(|(_, node)| {
            node.taints.is_empty() && wanted().all(|(key, value)| node.labels.get(key) == Some(value))
        });
        (cpu(&set.requests), open.map(|(at, _)| at).collect())
    }

    /// Each pod goes to its pin or else to the first node with room. One that finds none stays pending for good.
    pub(super) fn schedule(&self, id: WorkloadId, pins: &[(&str, &NodeName)]) -> Vec<Bound> {
        let (Work { job, holding, .. }, mut free, mut bound) = (&self.work[&id], self.free_cpu(|_| true), Vec::new());
        let names: Vec<&str> = self.nodes.keys().map(String::as_str).collect();
        for (set, grant) in job.shape.pod_sets.iter().zip(&holding.as_ref().unwrap().assignment.0) {
            let ((need, open), mut pins) = (self.pod(set, grant), pins.iter().filter(|(name, _)| *name == set.name));
            let occupant = set.occupant.clone().unwrap_or_else(|| Arc::new(job.occupant(set)));
            for _ in 0..grant.count {
                let pin = pins.next().map(|(_, node)| node.as_str());
                if let Some(at) = open.iter().find(|at| free[**at] >= need && pin.is_none_or(|pin| pin == names[**at]))
                {
                    free[*at] -= need;
                    bound.push(Bound { node: names[*at].into(), occupant: occupant.clone() });
                }
            }
        }
        bound
    }

    /// Whether the nodes have a place for every pod of these gangs at once, beside the work that stays.
    pub fn can_seat(&self, gangs: &[(&Work, &Assignment)], stays: impl Fn(&Work) -> bool) -> bool {
        let sets = gangs.iter().flat_map(|(work, assignment)| work.job.shape.pod_sets.iter().zip(&assignment.0));
        let is_autoscaled = |grant: &Grant| {
            grant.flavors.iter().any(|(_, name)| self.flavors.get(name.as_str()).is_some_and(|it| it.autoscaled))
        };
        let seated = sets.filter(|(set, grant)| set.occupant.is_some() && !is_autoscaled(grant));
        let mut pods: Vec<Pod> =
            seated.flat_map(|(set, grant)| vec![self.pod(set, grant); grant.count as usize]).collect();
        pods.sort_unstable_by(|a, b| b.cmp(a));
        pods.is_empty() || try_every_node(&mut self.free_cpu(stays), &pods, 0)
    }
}

/// Equal pods take nodes in order, since their own order makes no difference.
fn try_every_node(free: &mut [i128], pods: &[Pod], first: usize) -> bool {
    let Some((pod @ (need, open), rest)) = pods.split_first() else { return true };
    open.iter().filter(|at| **at >= first).any(|&at| {
        free[at] -= need;
        let seated = free[at] >= 0 && try_every_node(free, rest, if rest.first() == Some(pod) { at } else { 0 });
        free[at] += need;
        seated
    })
}
