//! How long the engine takes to decide on a 1,000-pod gang, on 500 and on 5,000 nodes with 20 pods each.
//! `racks` does the same for work in a topology.

mod racks;

use std::time::{Duration, Instant};

use muster::engine::Engine;
use muster::engine::placement::{AntiAffinity, Bound, Namespaces, NodeSpec, Occupant};
use muster::engine::placement::{Labels, Placement, Requirement, Selector, Test};
use muster::engine::units::{Amount, Priority, Resources, Time, WorkloadId};
use muster::engine::workload::{PodSet, Rank, Shape, Start, Waiter};

const RUNS: usize = 31;

fn resources(cpu: i64, pods: i64) -> Resources {
    [("cpu", cpu), ("memory", cpu << 30), ("pods", pods)]
        .into_iter()
        .map(|(name, units)| (name.into(), Amount::units(units)))
        .collect()
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

/// Every node has 12 CPUs free, and the last 250 have 44, so that a gang of large pods must look at all of them.
fn cluster(nodes: usize) -> Engine {
    let mut engine = Engine::default();
    for index in 0..nodes {
        let name = format!("node-{index}");
        let allocatable = resources(if index + 250 < nodes { 32 } else { 64 }, 110);
        let spec = NodeSpec {
            labels: labels(&[("kubernetes.io/hostname", &name), ("pool", "gpu")]).into(),
            taints: Vec::new(),
            maintenance: None,
            allocatable,
        };
        engine.set_node(&name.as_str().into(), Some(spec));
        for pod in 0..20 {
            let occupant = Occupant {
                requests: resources(1, 1),
                labels: labels(&[("app", &format!("other-{pod}"))]),
                ..Occupant::default()
            };
            engine.replace_bound(None, Some(&Bound { node: name.as_str().into(), occupant: occupant.into() }));
        }
    }
    engine
}

fn pods(name: &str, count: u32, cpu: i64, one_per_node: bool) -> PodSet {
    let selector = Selector(vec![Requirement { key: "app".into(), test: Test::In(vec![name.into()]) }]);
    let anti_affinity =
        one_per_node.then_some(AntiAffinity { selector, namespaces: Namespaces::Own }).into_iter().collect();
    let occupant = Occupant {
        requests: resources(cpu, 1),
        labels: labels(&[("app", name)]),
        anti_affinity,
        ..Occupant::default()
    };
    let placement = Placement { node_selector: labels(&[("pool", "gpu")]), ..Placement::default() };
    PodSet {
        name: name.into(),
        count,
        min_count: count,
        placement,
        occupant: Some(occupant.into()),
        ..PodSet::default()
    }
}

/// The median time from submitting the gang to its verdict, and that verdict.
fn measure(engine: &mut Engine, pod_sets: &[PodSet]) -> (Duration, &'static str) {
    let shape = Shape { pod_sets: pod_sets.to_vec(), start: Start::Gang, ..Shape::default() };
    let waiter = Waiter { rank: Rank::new(Priority(0), Time(0), WorkloadId(0)), queue: None, shape: shape.into() };
    let mut runs: Vec<(Duration, &str)> = Vec::new();
    for _ in 0..RUNS {
        let began = Instant::now();
        engine.submit(waiter.clone());
        let verdict = if engine.decide(Time(0)).is_empty() { "held" } else { "starts" };
        runs.push((began.elapsed(), verdict));
        engine.remove(WorkloadId(0));
    }
    runs.sort();
    runs[RUNS / 2]
}

fn main() {
    let gangs = [
        ("one size", vec![pods("a", 1000, 11, false)]),
        ("one size, too large", vec![pods("a", 1000, 13, false)]),
        ("three sizes", vec![pods("a", 700, 2, false), pods("b", 200, 13, false), pods("c", 100, 30, false)]),
        (
            "three sizes, too large",
            vec![pods("a", 500, 2, false), pods("b", 300, 16, false), pods("c", 200, 30, false)],
        ),
        ("one per node", vec![pods("a", 1000, 1, true)]),
        ("one per node, too large", vec![pods("a", 1000, 13, true)]),
    ];
    let [mut small, mut large] = [500, 5000].map(cluster);
    println!("{:<26}{:>20}{:>20}{:>8}", "gang of 1,000 pods", "500 nodes", "5,000 nodes", "ratio");
    for (name, pod_sets) in gangs {
        let [few, many] = [&mut small, &mut large].map(|engine| measure(engine, &pod_sets));
        let cell = |(time, verdict): (Duration, &str)| format!("{:.2} ms, {verdict}", time.as_secs_f64() * 1000.0);
        println!("{name:<26}{:>20}{:>20}{:>8.1}", cell(few), cell(many), many.0.div_duration_f64(few.0));
    }
    racks::report();
}
