//! Puts pods on nodes by their CPU, in plain integers and without the engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster::engine::placement::Bound;
use muster::engine::units::{NodeName, Resources, WorkloadId};
use muster::engine::workload::{Assignment, Grant, PodSet};

use super::{Seat, Work, World};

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
        let wanted = || flavors().flat_map(|flavor| &flavor.node_labels).chain(&set.placement.node_selector);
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
            for _ in (0..grant.count).filter(|_| grant.domains.is_none()) {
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

    /// Each pod that has a domain and no node goes to the first there with room.
    pub(super) fn seat(&self, id: WorkloadId) -> Vec<Seat> {
        let (Work { job, holding, .. }, mut seats) = (&self.work[&id], Vec::new());
        let to_come = holding.as_ref().unwrap().to_come();
        let mut free = if to_come.counts().any(|count| count > 0) { self.free_cpu(|_| true) } else { return seats };
        for (pod_set, (set, grant)) in job.shape.pod_sets.iter().zip(&to_come.0).enumerate() {
            for (domain, (need, open)) in self.sent(set, grant) {
                if let Some(at) = open.into_iter().find(|at| free[*at] >= need) {
                    free[at] -= need;
                    let pod = Bound {
                        node: self.nodes.keys().nth(at).unwrap().as_str().into(),
                        occupant: job.occupant(set).into(),
                    };
                    seats.push(Seat { pod_set, domain, pod });
                }
            }
        }
        seats
    }

    fn label(&self, node: usize, level: &str) -> Option<&String> {
        self.nodes.values().nth(node)?.labels.get(level)
    }

    /// A pod for each vacant place, with its domain.
    fn sent(&self, set: &PodSet, grant: &Grant) -> Vec<(Vec<String>, Pod)> {
        let each = grant.domains.iter().flat_map(|it| it.entries.iter().map(move |entry| (&it.levels, entry)));
        let pods = each.flat_map(|(levels, entry)| {
            let (need, mut open) = self.pod(set, grant);
            open.retain(|node| {
                levels.iter().zip(&entry.values).all(|(level, it)| self.label(*node, level) == Some(it))
            });
            vec![(entry.values.clone(), (need, open)); entry.vacant as usize]
        });
        pods.collect()
    }

    /// The pods of a set that need nodes, once for each domain that they could share.
    fn ways(&self, set: &PodSet, grant: &Grant) -> Vec<Vec<Pod>> {
        let flavors = || grant.flavors.iter().filter_map(|(_, name)| self.flavors.get(name.as_str()));
        let request = set.topology.as_ref().map(|it| &it.request).filter(|_| flavors().any(|it| it.topology.is_some()));
        let ((need, open), count) = (self.pod(set, grant), grant.count as usize);
        if grant.domains.is_some() {
            vec![self.sent(set, grant).into_iter().map(|(_, pod)| pod).collect()]
        } else if let Some(level) = request.filter(|it| it.is_required).and_then(|it| it.level.as_ref()) {
            let within = |domain| open.iter().copied().filter(|node| self.label(*node, level) == domain).collect();
            let domains = BTreeSet::from_iter(open.iter().map(|node| self.label(*node, level)));
            domains.into_iter().map(|domain| vec![(need, within(domain)); count]).collect()
        } else {
            let is_checked = request.is_some() || (set.occupant.is_some() && !flavors().any(|it| it.autoscaled));
            vec![vec![(need, open); if is_checked { count } else { 0 }]]
        }
    }

    /// Whether the nodes have a place for every pod of these gangs at once, beside the work that stays.
    pub fn can_seat(&self, gangs: &[(&Work, &Assignment)], stays: impl Fn(&Work) -> bool) -> bool {
        let sets = gangs.iter().flat_map(|(work, assignment)| work.job.shape.pod_sets.iter().zip(&assignment.0));
        let ways = sets.fold(vec![Vec::new()], |ways, (set, grant)| {
            self.ways(set, grant).iter().flat_map(|own| ways.iter().map(move |way| [&way[..], own].concat())).collect()
        });
        ways.into_iter().any(|mut pods| {
            pods.sort_unstable_by(|a, b| b.cmp(a));
            pods.is_empty() || try_every_node(&mut self.free_cpu(&stays), &pods, 0)
        })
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
