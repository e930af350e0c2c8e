//! An exhaustive search for a placement. It shares no code with Muster's.
//!
//! Nodes are independent, so it is enough to go through them once and keep one way to reach each
//! tally of placed pods.

use std::collections::BTreeMap;

use super::scenario::{Host, Scenario, Shape, Subset};

/// A number of pods for each subset.
type Tally = Vec<usize>;

/// A host for each of [`Scenario::pods`], if there is any way to place them all.
pub fn placement(scenario: &Scenario) -> Option<Vec<usize>> {
    let wanted: Tally = scenario.subsets.iter().map(|subset| subset.replicas).collect();
    let mut reached: BTreeMap<Tally, Vec<Tally>> = BTreeMap::from([(vec![0; wanted.len()], Vec::new())]);
    for host in &scenario.hosts {
        let loads = loads(host, &scenario.subsets);
        let mut next = BTreeMap::new();
        for (tally, way) in &reached {
            for load in &loads {
                let sum: Tally = tally.iter().zip(load).map(|(placed, more)| placed + more).collect();
                if sum.iter().zip(&wanted).all(|(placed, wanted)| placed <= wanted) {
                    next.entry(sum).or_insert_with(|| way.iter().chain([load]).cloned().collect());
                }
            }
        }
        reached = next;
    }
    let way = reached.get(&wanted)?;
    let hosts_of = |subset: usize| way.iter().enumerate().flat_map(move |(host, load)| vec![host; load[subset]]);
    Some((0..wanted.len()).flat_map(hosts_of).collect())
}

/// Every tally that one host can take, the empty one included.
fn loads(host: &Host, subsets: &[Subset]) -> Vec<Tally> {
    let mut loads: Vec<(Tally, Vec<Shape>)> = vec![Default::default()];
    for subset in subsets {
        let most = if host.welcomes(&subset.shape) { subset.replicas } else { 0 };
        let extend = |(tally, pods): &(Tally, Vec<Shape>)| -> Vec<_> {
            (0..=most)
                .map(|count| ([&tally[..], &[count]].concat(), [pods.clone(), vec![subset.shape; count]].concat()))
                .take_while(|(_, pods)| host.holds(pods))
                .collect()
        };
        loads = loads.iter().flat_map(extend).collect();
    }
    loads.into_iter().map(|(tally, _)| tally).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scenario(hosts: &[u32], subsets: &[(usize, u32)]) -> Scenario {
        let subset = |&(replicas, cpus)| Subset { replicas, shape: Shape { cpus, ..Shape::default() } };
        Scenario {
            hosts: hosts.iter().map(|&cpus| Host { cpus, slots: 9, ..Host::default() }).collect(),
            subsets: subsets.iter().map(subset).collect(),
        }
    }

    #[test]
    fn room_that_only_adds_up_is_not_enough() {
        assert_eq!(placement(&scenario(&[4, 4, 4], &[(4, 3)])), None);
    }

    #[test]
    fn finds_what_largest_first_misses() {
        assert_eq!(placement(&scenario(&[4, 3], &[(1, 3), (2, 2)])), Some(vec![1, 0, 0]));
    }
}
