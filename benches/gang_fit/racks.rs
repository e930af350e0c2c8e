//! How long the engine takes on 5,000 nodes of 8 GPUs in 250 racks: to admit, to clear a rack, and to say no.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use muster::engine::placement::{Bound, Flavor, HOSTNAME, NodeSpec, Occupant, Placeable, Request};
use muster::engine::policy::{QueueSpec, Quota, ResourceGroup, Victims};
use muster::engine::units::{Amount, NodeName, Priority, Resources, Time, WorkloadId};
use muster::engine::workload::{Assignment, Charged, PodSet, Rank, Shape, Start, Waiter};
use muster::engine::{Decision, Engine};

use super::labels;

const NODES: usize = 5000;
const GPU: &str = "example.com/gpu";

fn name(node: usize) -> NodeName {
    format!("node-{node}").as_str().into()
}

fn gpus(count: i64, pods: i64) -> Resources {
    let all = [(GPU, count), ("cpu", count * 4), ("pods", pods)];
    all.into_iter().filter(|(_, units)| *units > 0).map(|(name, units)| (name.into(), Amount::units(units))).collect()
}

fn empty() -> Engine {
    let mut engine = Engine::default();
    let quotas = vec![Quota { nominal: Amount::MAX, ..Quota::default() }; 2];
    let group = ResourceGroup { resources: vec!["cpu".into(), GPU.into()], flavors: vec![("gpu".into(), quotas)] };
    let mut spec = QueueSpec { groups: vec![group], namespaces: Some(Default::default()), ..QueueSpec::default() };
    spec.preemption.within_queue = Victims::LowerPriority;
    engine.set_queue(&"q".into(), Some(spec));
    engine.set_namespace(&Default::default(), Some(labels(&[])));
    engine.set_topology("site", Some(["block", "rack", HOSTNAME].map(String::from).into()));
    engine.set_flavor(&"gpu".into(), Some(Flavor { topology: Some("site".into()), ..Flavor::default() }));
    for node in 0..NODES {
        let [block, rack] = [node / 200, node / 20].map(|at| at.to_string());
        let labels = labels(&[("block", &block), ("rack", &rack), (HOSTNAME, name(node).as_str())]);
        engine.set_node(
            &name(node),
            Some(NodeSpec { labels: labels.into(), allocatable: gpus(8, 110), ..NodeSpec::default() }),
        );
    }
    engine.decide(Time(0));
    engine
}

/// The count of its pods, the GPUs of each, and the level that they must share.
type Set = (u32, i64, Option<&'static str>);

fn waiter(id: usize, priority: i32, sets: &[Set]) -> Waiter {
    let pod_set = |(at, &(count, each, level)): (usize, &Set)| {
        let request = Request {
            is_stated: true,
            level: level.map(Into::into),
            is_required: level.is_some(),
            ..Request::default()
        };
        let occupant =
            Occupant { requests: gpus(each, 1), labels: labels(&[("job", &id.to_string())]), ..Occupant::default() };
        let topology = Some(Arc::new(Placeable { request, occupant: occupant.into(), is_marked: false }));
        PodSet { name: at.to_string(), count, min_count: count, requests: gpus(each, 0), topology, ..PodSet::default() }
    };
    let shape =
        Shape { pod_sets: sets.iter().enumerate().map(pod_set).collect(), start: Start::Gang, ..Shape::default() };
    Waiter {
        rank: Rank::new(Priority(priority), Time(0), WorkloadId(id as u64)),
        queue: Some("q".into()),
        shape: shape.into(),
    }
}

fn charged(work: &Waiter, assignment: &Assignment) -> Charged {
    Charged::new(work.rank, work.queue.clone(), Default::default(), Time(0), assignment.usage(&work.shape))
}

fn mixed(rng: &mut Rng) -> Vec<Set> {
    match rng.u8(..4) {
        0 => vec![(rng.u32(2..=8), 8, Some("rack"))],
        1 => vec![(rng.u32(1..=8), rng.i64(1..=4), None)],
        2 => vec![(1, 1, Some("rack")), (rng.u32(2..=6), 8, Some("rack"))],
        _ => vec![(rng.u32(2..=12), 4, Some("block"))],
    }
}

/// Each is admitted in a pass of its own, and restated.
fn admit() -> (Duration, String) {
    let (mut engine, mut rng, mut started) = (empty(), Rng::with_seed(0), 0);
    let gangs = Vec::from_iter((0..1000).map(|id| waiter(id, 0, &mixed(&mut rng))));
    let began = Instant::now();
    for gang in gangs {
        engine.submit(gang.clone());
        if let Some(Decision::Admit { assignment, .. }) = engine.decide(Time(0)).pop() {
            let work = charged(&gang, &assignment);
            engine.charge(Charged { unbound: Some((gang.shape, assignment)), ..work });
            started += 1;
        }
    }
    (began.elapsed(), format!("{started} start"))
}

/// Every GPU is taken by work of one pod and of priority 0 or 1.
fn full() -> Engine {
    let (mut engine, mut rng, mut id) = (empty(), Rng::with_seed(0), 10_000);
    for node in 0..NODES {
        let mut free = 8;
        while free > 0 {
            let each = free.min(1 << rng.u8(..4));
            let pod = Bound {
                node: name(node),
                occupant: Occupant { requests: gpus(each, 1), ..Occupant::default() }.into(),
            };
            let usage = gpus(each, 0).iter().map(|(name, amount)| (("gpu".into(), name.clone()), amount)).collect();
            let rank = Rank::new(Priority(rng.i32(0..2)), Time(0), WorkloadId(id));
            engine.replace_bound(None, Some(&pod));
            engine.charge(Charged {
                bound: vec![pod],
                ..Charged::new(rank, Some("q".into()), Default::default(), Time(0), usage)
            });
            (free, id) = (free - each, id + 1);
        }
    }
    engine.decide(Time(0));
    engine
}

fn decide(mut engine: Engine, priority: i32, sets: &[Set]) -> (Duration, String) {
    let began = Instant::now();
    engine.submit(waiter(0, priority, sets));
    let verdict = match engine.decide(Time(0)).pop() {
        Some(Decision::Preempt { victims, .. }) => format!("{} victims", victims.len()),
        Some(_) => "starts".into(),
        None if engine.wait(WorkloadId(0)).is_some_and(|it| it.to_string().contains("gave up")) => "gives up".into(),
        None => "held".into(),
    };
    (began.elapsed(), verdict)
}

/// The pass after a pod has ended, whose room is of use to none.
fn backlog() -> (Duration, String) {
    let (mut engine, mut rng) = (full(), Rng::with_seed(0));
    (0..1000).for_each(|id| _ = engine.submit(waiter(id, 0, &mixed(&mut rng))));
    let occupant = Occupant { requests: gpus(0, 1), ..Occupant::default() }.into();
    let pod = Bound { node: name(0), occupant };
    engine.replace_bound(None, Some(&pod));
    engine.decide(Time(0));
    engine.replace_bound(Some(&pod), None);
    let began = Instant::now();
    let started = engine.decide(Time(0)).len();
    (began.elapsed(), format!("{started} start"))
}

pub fn report() {
    let row = |name: &str, (time, verdict): (Duration, String)| {
        println!("{name:<52}{:>9.1} ms, {verdict}", time.as_secs_f64() * 1000.0)
    };
    let (rack, most) = (Some("rack"), i32::MAX.cast_unsigned());
    println!("\n5,000 nodes in 250 racks");
    row("1,000 mixed gangs", admit());
    row("full: a rack is cleared", decide(full(), 2, &[(20, 8, rack)]));
    row("full: half a rack is cleared", decide(full(), 2, &[(10, 8, rack)]));
    row("full: two racks are cleared for two sizes", decide(full(), 2, &[(20, 8, rack), (30, 4, rack)]));
    row("full: 500 nodes are cleared anywhere", decide(full(), 2, &[(500, 8, None)]));
    row("full: the same for two sizes", decide(full(), 2, &[(250, 8, None), (500, 3, None)]));
    row("full: no rack may be cleared", decide(full(), 1, &[(20, 8, rack)]));
    row("full: 2^31 pods", decide(full(), 2, &[(most, 1, None)]));
    row("full: one more pass over 1,000 gangs that wait", backlog());
    row(
        "empty: three sizes that no search can fit",
        decide(empty(), 2, &[(2500, 5, None), (2400, 6, None), (300, 4, None)]),
    );
    row("full: the same", decide(full(), 2, &[(2500, 5, None), (2400, 6, None), (300, 4, None)]));
}
