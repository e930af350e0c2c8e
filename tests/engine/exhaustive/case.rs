//! Draws nodes and gangs, and puts them to an engine.

use std::sync::Arc;

use fastrand::Rng;
use muster::engine::placement::{Bound, Domains, Flavor, HOSTNAME, HostPort, NodeSpec, Occupant};
use muster::engine::placement::{Placeable, Placement, Request, Slice, Taint, Toleration};
use muster::engine::units::{Priority, Time, WorkloadId};
use muster::engine::workload::{Assignment, Charged, PodSet, Rank, Shape, Start, Usage, Waiter};
use muster::engine::{Decision, Engine};

use super::judge::*;
use crate::support::{amounts, labels, queue_of};

const LEVELS: [&str; 3] = ["block", "rack", HOSTNAME];
pub const FLAVORS: [&str; 2] = ["one", "two"];
pub const GANG: Rank = Rank::new(Priority(3), Time(0), WorkloadId(1000));

#[derive(Debug)]
pub struct Case {
    /// How many of the levels its topology has.
    pub depth: usize,
    pub nodes: Vec<Node>,
    pub free: Vec<Room>,
    pub sets: Vec<Set>,
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

fn occupant([gpus, cpus, port]: Room) -> Arc<Occupant> {
    let ports = Vec::from_iter((port > 0).then(|| HostPort { port: 80, protocol: "TCP".into(), address: None }));
    let requests = amounts(&format!("example.com/gpu={gpus} cpu={cpus} pods=1"));
    Arc::new(Occupant { requests, ports, ..Occupant::default() })
}

pub fn bound(node: usize, each: Room) -> Bound {
    Bound { node: format!("n{node}").as_str().into(), occupant: occupant(each) }
}

impl Case {
    /// Empty nodes of 8 GPUs in both flavors, in racks of these sizes, two to a block.
    pub fn of_racks(depth: usize, racks: &[usize]) -> Self {
        let each = racks.iter().enumerate().flat_map(|(rack, nodes)| std::iter::repeat_n(rack, *nodes));
        let node =
            |(host, rack): (usize, usize)| Node { path: [rack / 2, rack, host], size: [8, 16, 1], flavors: [true; 2] };
        let nodes = Vec::from_iter(each.enumerate().map(node));
        Self { depth, free: nodes.iter().map(|node| node.size).collect(), nodes, sets: Vec::new() }
    }

    /// Nodes that are partly taken and partly in two flavors, and a gang of up to three pod sizes.
    pub fn draw(rng: &mut Rng, depth: usize) -> Self {
        let mut case = Self::of_racks(depth, &Vec::from_iter((0..rng.usize(2..=3)).map(|_| rng.usize(1..=3))));
        for (node, free) in case.nodes.iter_mut().zip(&mut case.free) {
            node.flavors = pick(rng, [[true; 2], [true; 2], [true; 2], [true, false], [false, true]]);
            take(free, [pick(rng, [0, 0, 0, 1, 2, 4]), pick(rng, [0, 0, 4, 8]), pick(rng, [0, 0, 0, 0, 1])], 1);
        }
        case.draw_gang(rng);
        case
    }

    pub fn draw_gang(&mut self, rng: &mut Rng) {
        for _ in 0..pick(rng, [1, 2, 2, 3, 3]) {
            let each = [rng.i64(1..=5), pick(rng, [1, 1, 3, 6]), pick(rng, [0, 0, 0, 0, 0, 1])];
            let mut set = Set { count: rng.usize(1..=4), each, flavor: pick(rng, [0, 0, 1]), ..Set::default() };
            let level = pick(rng, [BLOCK, RACK, RACK, RACK, HOST]).min(self.depth - 1);
            (set.required, set.preferred) =
                pick(rng, [(Some(level), None), (Some(level), None), (None, Some(level)), (None, None)]);
            let (mut level, mut size) = (set.required.or(set.preferred).unwrap_or(BLOCK), set.count);
            while set.slices.len() < 2 && size > 1 && rng.u8(..3) == 0 {
                (level, size) = (rng.usize(level..self.depth), if size % 2 == 0 && rng.u8(..4) > 0 { 2 } else { size });
                set.slices.push((level, size));
            }
            let leader = self.sets.iter_mut().find(|it| it.required.or(it.preferred).is_some());
            if let Some(leader) = leader.filter(|_| set.slices.is_empty() && rng.u8(..3) == 0) {
                (set.required, set.preferred, set.flavor) = (leader.required, leader.preferred, leader.flavor);
                (set.is_grouped, leader.is_grouped) = (true, true);
            }
            self.sets.push(set);
        }
    }

    pub fn judge(&self) -> Judge<'_> {
        Judge { nodes: &self.nodes, sets: &self.sets, free: self.free.clone(), seats: no_seats(&self.sets) }
    }

    /// A rack has the name of one in each other block, and a node has not that of its host.
    fn values(&self, node: usize) -> [String; 3] {
        let [block, rack, host] = self.nodes[node].path;
        [format!("b{block}"), format!("r{}", rack % 2), format!("h{host}")]
    }

    /// With quota to spare. What is not free on a node is taken by a pod of no workload.
    pub fn engine(&self) -> Engine {
        let (mut engine, plenty) = (Engine::default(), "cpu=9999 example.com/gpu=9999");
        engine.set_namespace(&"team".into(), Some(labels("")));
        engine.set_topology("site", Some(LEVELS[..self.depth].iter().map(|level| (*level).into()).collect()));
        for name in FLAVORS {
            let taints = vec![Taint { key: name.into(), value: String::new(), effect: "NoSchedule".into() }];
            let (node_labels, topology) = (labels(&format!("{name}=true")), Some("site".into()));
            engine.set_flavor(&name.into(), Some(Flavor { node_labels, topology, taints, ..Flavor::default() }));
        }
        engine.set_queue(&"q".into(), Some(queue_of("q", &FLAVORS.map(|name| (name, plenty))).preempting().spec));
        for (at, (Node { size, flavors: [one, two], .. }, free)) in self.nodes.iter().zip(&self.free).enumerate() {
            let mut labels = labels(&format!("one={one} two={two}"));
            labels.extend(LEVELS.map(String::from).into_iter().zip(self.values(at)));
            let allocatable = amounts(&format!("example.com/gpu={} cpu={} pods=110", size[0], size[1]));
            let pod = bound(at, [0, 1, 2].map(|it| size[it] - free[it]));
            engine.set_node(&pod.node, Some(NodeSpec { labels: labels.into(), allocatable, ..NodeSpec::default() }));
            engine.replace_bound(None, Some(&pod).filter(|_| size != free));
        }
        engine
    }

    /// Each set tolerates the taint of its own flavor alone.
    pub fn shape(&self) -> Arc<Shape> {
        let pod_set = |(at, set): (usize, &Set)| {
            let slice = |(level, size): &(usize, usize)| Slice { level: LEVELS[*level].into(), size: *size as u32 };
            let request = Request {
                is_stated: true,
                level: set.required.or(set.preferred).map(|level| LEVELS[level].into()),
                is_required: set.required.is_some(),
                slices: set.slices.iter().map(slice).collect(),
                group: set.is_grouped.then(|| "group".into()),
            };
            let tolerations = vec![Toleration { key: FLAVORS[set.flavor].into(), value: None, effect: String::new() }];
            PodSet {
                name: format!("set{at}"),
                count: set.count as u32,
                min_count: set.count as u32,
                requests: amounts(&format!("example.com/gpu={} cpu={}", set.each[0], set.each[1])),
                placement: Placement { tolerations, ..Placement::default() },
                topology: Some(Placeable { request, occupant: occupant(set.each), is_marked: false }.into()),
                ..PodSet::default()
            }
        };
        let pod_sets = self.sets.iter().enumerate().map(pod_set).collect();
        Shape { namespace: "team".into(), pod_sets, start: Start::Gang, ..Shape::default() }.into()
    }

    pub fn submit(&self, engine: &mut Engine) -> Option<Decision> {
        engine.submit(Waiter { rank: GANG, queue: Some("q".into()), shape: self.shape() });
        let mut decisions = engine.decide(Time(0));
        assert!(decisions.len() <= 1, "{decisions:?}");
        decisions.pop()
    }

    /// The nodes that an assignment expects its pods on, which must be in its domains rank by rank.
    #[track_caller]
    pub fn seats(&self, assignment: &Assignment) -> Seats {
        let each = assignment.0.iter().map(|grant| {
            let node = |name: &str| name[1..].parse::<usize>().unwrap();
            let nodes =
                Vec::from_iter(grant.nodes.iter().flat_map(|(name, pods)| vec![node(name.as_str()); *pods as usize]));
            let named = if self.depth == 3 { HOST..3 } else { 0..self.depth };
            let Domains { levels, entries } = grant.domains.as_ref().unwrap();
            assert_eq!(levels[..], LEVELS[named.clone()]);
            let by_rank = entries.iter().flat_map(|entry| vec![entry.values.clone(); entry.count as usize]);
            assert!(by_rank.eq(nodes.iter().map(|node| self.values(*node)[named.clone()].to_vec())), "{grant:?}");
            nodes.into_iter().map(Some).collect()
        });
        each.collect()
    }
}

pub fn running(rank: Rank, usage: Usage, bound: Vec<Bound>) -> Charged {
    Charged { bound, ..Charged::new(rank, Some("q".into()), "team".into(), Time(0), usage) }
}
