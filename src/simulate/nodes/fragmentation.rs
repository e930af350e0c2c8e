//! How many domains of each level have no pod, against how many the same free capacity could make up.

use std::collections::BTreeMap;

use crate::engine::placement::{Labels, NodeSpec};
use crate::engine::units::{Amount, FlavorName, ResourceName, Resources, Time};

pub struct Fragmentation(Vec<Pool>);

/// The usable nodes of one flavor.
struct Pool {
    /// By node, its domain at each level.
    paths: BTreeMap<usize, Vec<usize>>,
    free: Resources,
    levels: Vec<Level>,
}

struct Level {
    /// By domain.
    pods: Vec<i32>,
    empty: usize,
    /// For each resource, what the smallest domain offers, the smallest two together, and so on.
    sums: Vec<(ResourceName, Vec<Amount>)>,
    course: Course,
}

/// How one level of one flavor fared.
pub struct Course {
    pub flavor: FlavorName,
    pub level: String,
    pub domains: usize,
    /// From when on so many were free, and so many could have been.
    pub steps: Vec<(Time, [usize; 2])>,
}

impl Fragmentation {
    pub fn new<'a>(
        nodes: &[&NodeSpec],
        flavors: impl Iterator<Item = (&'a FlavorName, &'a Labels, &'a [String])>,
    ) -> Self {
        let pools = flavors.map(|(name, labels, levels)| Pool::new(nodes, name, labels, levels));
        Self(pools.filter(|pool| !pool.paths.is_empty()).collect())
    }

    /// One pod comes, or with -1 goes.
    pub fn post(&mut self, node: usize, requests: &Resources, pods: i32) {
        for pool in self.0.iter_mut().filter(|pool| pool.paths.contains_key(&node)) {
            if pods > 0 {
                pool.free.subtract(requests)
            } else {
                pool.free.add(requests)
            }
            for (level, domain) in pool.levels.iter_mut().zip(&pool.paths[&node]) {
                level.empty -= usize::from(level.pods[*domain] == 0);
                level.pods[*domain] += pods;
                level.empty += usize::from(level.pods[*domain] == 0);
            }
        }
    }

    pub fn measure(&mut self, now: Time) {
        for Pool { free, levels, .. } in &mut self.0 {
            for Level { empty, sums, course, .. } in levels {
                let most = sums.iter().map(|(name, sums)| sums.partition_point(|sum| *sum <= free.get(name))).min();
                let counts = [*empty, most.unwrap_or(*empty)];
                if course.steps.last().is_none_or(|(_, last)| *last != counts) {
                    course.steps.push((now, counts));
                }
            }
        }
    }

    pub fn into_courses(self) -> Vec<Course> {
        self.0.into_iter().flat_map(|pool| pool.levels).map(|level| level.course).collect()
    }
}

impl Pool {
    fn new(nodes: &[&NodeSpec], flavor: &FlavorName, labels: &Labels, names: &[String]) -> Self {
        let own = nodes.iter().enumerate().filter_map(|(at, node)| {
            let values: Option<Vec<&String>> = names.iter().map(|level| node.labels.get(level)).collect();
            let is_in = node.is_usable() && node.labels.include(labels);
            Some((at, values.filter(|_| is_in)?))
        });
        let (own, mut paths, mut free) = (Vec::from_iter(own), BTreeMap::<_, Vec<_>>::new(), Resources::default());
        own.iter().for_each(|(at, _)| free.add(&nodes[*at].allocatable));
        let level = |(depth, name): (usize, &String)| {
            let mut domains: BTreeMap<&[&String], (usize, Resources)> = BTreeMap::new();
            for (at, values) in &own {
                let next = domains.len();
                let (domain, offered) = domains.entry(&values[..=depth]).or_insert((next, Resources::default()));
                offered.add(&nodes[*at].allocatable);
                paths.entry(*at).or_default().push(*domain);
            }
            let sums = |resource: &ResourceName| {
                let mut sums = Vec::from_iter(domains.values().map(|(_, offered)| offered.get(resource)));
                sums.sort_unstable();
                (1..sums.len()).for_each(|at| sums[at] = sums[at] + sums[at - 1]);
                (resource.clone(), sums)
            };
            let (count, sums) = (domains.len(), free.iter().map(|(name, _)| sums(name)).collect());
            let course = Course { flavor: flavor.clone(), level: name.clone(), domains: count, steps: Vec::new() };
            Level { pods: vec![0; count], empty: count, sums, course }
        };
        let levels = names.iter().enumerate().map(level).collect();
        Self { paths, free, levels }
    }
}
