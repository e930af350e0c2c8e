//! What the engine costs as the cluster grows.
//!
//! It prints the tables of docs/scaling.md, in the CPU time of its thread as Linux counts it. An argument chooses
//! `shapes`, `gangs`, `queues` or `nested`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use muster::engine::placement::{Bound, Flavor, HOSTNAME, Labels, NodeSpec, Occupant, Placeable, Request};
use muster::engine::policy::{
    CohortSpec, FairStrategies, Preemption, QueueSpec, Quota, ResourceGroup, Rules, Strategy, Victims, Weight,
};
use muster::engine::units::{Amount, Priority, QueueName, Resources, Time, WorkloadId};
use muster::engine::workload::{PodSet, Rank, Shape, Start, Waiter};
use muster::engine::{Decision, Engine};
use muster::simulate::replay::{Job, replay};

const EVENTS: u32 = 200;
/// The virtual time from one event to the next.
const GAP: Duration = Duration::from_millis(100);
const PREEMPTS: Preemption =
    Preemption { within_queue: Victims::LowerPriority, reclaim: Victims::Any, while_borrowing: None };

fn cpu_time() -> Duration {
    // The kernel brings the figure up to date only when it schedules.
    std::thread::yield_now();
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").expect("this is Linux");
    Duration::from_nanos(figures.split(' ').next().and_then(|it| it.parse().ok()).expect("it begins with a number"))
}

fn millis(span: Duration) -> String {
    format!("{:.2} ms", span.as_secs_f64() * 1000.0)
}

fn resources(cpus: i64, memory: i64) -> Resources {
    [("cpu".into(), Amount::units(cpus)), ("memory".into(), Amount::units(memory))].into_iter().collect()
}

fn pods(name: &str, count: u32, requests: Resources) -> PodSet {
    PodSet { name: name.into(), count, min_count: count, requests, ..PodSet::default() }
}

fn occupant(requests: Resources) -> Arc<Occupant> {
    Occupant { requests, ..Occupant::default() }.into()
}

struct Cluster {
    engine: Engine,
    now: Time,
    work: BTreeMap<WorkloadId, Waiter>,
    running: Vec<WorkloadId>,
    arrivals: u64,
    /// The time of all looks that only caught up on reasons and searches, and of the longest.
    refreshing: [Duration; 2],
    /// Whether it asks as the operator does, which lets the engine put searches off. Nothing is evicted then.
    takes_turns: bool,
}

impl Cluster {
    fn new(rules: Rules) -> Self {
        let mut engine = Engine::new(rules);
        engine.set_namespace(&Default::default(), Some(Labels::new()));
        engine.set_flavor(&"default".into(), Some(Flavor::default()));
        let (now, work, running, arrivals, refreshing, takes_turns) = Default::default();
        Self { engine, now, work, running, arrivals, refreshing, takes_turns }
    }

    fn add_queue(&mut self, name: &str, cpus: i64, spec: QueueSpec) -> QueueName {
        let quotas = [cpus, cpus << 20].map(|it| Quota { nominal: Amount::units(it), ..Quota::default() });
        let flavors = vec![("default".into(), quotas.into())];
        let groups = vec![ResourceGroup { resources: vec!["cpu".into(), "memory".into()], flavors }];
        self.engine.set_queue(&name.into(), Some(QueueSpec { groups, namespaces: Some(Default::default()), ..spec }));
        name.into()
    }

    fn submit(&mut self, queue: Option<QueueName>, shape: Arc<Shape>) -> WorkloadId {
        self.submit_at(Priority(0), queue, shape)
    }

    fn submit_at(&mut self, priority: Priority, queue: Option<QueueName>, shape: Arc<Shape>) -> WorkloadId {
        self.arrivals += 1;
        let id = WorkloadId(self.arrivals);
        self.work.insert(id, Waiter { rank: Rank::new(priority, self.now, id), queue, shape });
        self.engine.submit(self.work[&id].clone());
        id
    }

    fn finish(&mut self, id: WorkloadId) -> Waiter {
        self.running.retain(|other| *other != id);
        self.engine.remove(id);
        self.work.remove(&id).expect("it was submitted")
    }

    /// Carries out decisions until there are none. Victims stop at once, and wait again.
    fn settle(&mut self) {
        let mut decisions = self.decide();
        while !decisions.is_empty() {
            for decision in decisions {
                match decision {
                    Decision::Admit { id, .. } => self.running.push(id),
                    Decision::Preempt { victims, .. } => victims.iter().for_each(|victim| self.evict(victim.id)),
                    _ => {}
                }
            }
            decisions = self.decide();
        }
        self.engine.end_turn();
    }

    fn decide(&mut self) -> Vec<Decision> {
        if self.takes_turns { self.engine.propose(self.now) } else { self.engine.decide(self.now) }
    }

    fn evict(&mut self, id: WorkloadId) {
        let waiter = self.finish(id);
        let waiter = Waiter { shape: Shape { was_preempted: true, ..Shape::clone(&waiter.shape) }.into(), ..waiter };
        self.engine.submit(waiter.clone());
        self.work.insert(id, waiter);
    }

    /// The time that an event takes with all that follows from it.
    fn time(&mut self, event: impl FnOnce(&mut Self)) -> Duration {
        let began = cpu_time();
        event(self);
        self.settle();
        cpu_time() - began
    }

    /// Meets each deadline up to the next event.
    fn wait(&mut self) {
        let end = self.now + GAP;
        while let Some(at) = self.engine.next_deadline().filter(|at| *at <= end) {
            let spent = self.time(|cluster| cluster.now = at.max(cluster.now));
            self.refreshing = [self.refreshing[0] + spent, self.refreshing[1].max(spent)];
        }
        self.engine.take_reworded();
        self.now = end;
    }

    /// The cells for the time of reasons: for each second, and at one go.
    fn refreshes(&self) -> String {
        let [all, longest] = self.refreshing;
        format!("{} | {}", millis(all.div_f64((GAP * EVENTS).as_secs_f64())), millis(longest))
    }
}

/// A full cohort under fair sharing, where each job has a shape of its own. What ends is submitted again.
fn shapes(queues: usize, waiting: usize) -> (Duration, String) {
    let mut cluster = Cluster::new(Rules { fair_sharing: Some(FairStrategies::Both), ..Rules::default() });
    let spec = QueueSpec { cohort: Some("all".into()), preemption: PREEMPTS, ..QueueSpec::default() };
    let names = Vec::from_iter((0..queues).map(|at| cluster.add_queue(&format!("q{at}"), 16, spec.clone())));
    // A quarter of the queues are idle, so that the others have something to share.
    let (busy, mut rng) = (&names[queues / 4..], fastrand::Rng::with_seed(1));
    while cluster.work.len() < cluster.running.len() + waiting {
        for queue in busy {
            let requests = resources([1, 1, 2, 4][rng.usize(..4)], cluster.arrivals as i64);
            let shape = Shape { pod_sets: vec![pods("main", 1, requests)], ..Shape::default() };
            cluster.submit(Some(queue.clone()), shape.into());
        }
        cluster.settle();
    }
    let (mut all, mut longest) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..EVENTS {
        let id = cluster.running[rng.usize(..cluster.running.len())];
        let Waiter { queue, shape, .. } = cluster.work[&id].clone();
        let spent = cluster.time(|cluster| _ = cluster.finish(id));
        (all, longest) = (all + spent, longest.max(spent));
        cluster.submit(queue, Shape { was_preempted: false, ..Shape::clone(&shape) }.into());
        cluster.settle();
        cluster.wait();
    }
    let refreshes = cluster.refreshes();
    cluster.takes_turns = true;
    let edit = cluster.time(|cluster| _ = cluster.add_queue("q0", 16, QueueSpec { weight: Weight(2.0), ..spec }));
    (all / EVENTS, format!("{} | {refreshes} | {}", millis(longest), millis(edit)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Gangs {
    Plain,
    InRacks,
    /// In racks, beside work that they may evict and that is not enough.
    Preempting,
    /// Each in a StrictFIFO queue of its own.
    Strict,
}

/// 5,000 nodes that are too full for so many gangs. In each gap a pod ends and another starts, and a job of another
/// queue is admitted. Returns the time of all that.
fn gangs(waiting: u32, kind: Gangs) -> (Duration, String) {
    const NODES: usize = 5_000;
    let in_racks = matches!(kind, Gangs::InRacks | Gangs::Preempting);
    let mut cluster = Cluster::new(Rules::default());
    cluster.engine.set_topology("racks", Some(vec!["rack".into(), HOSTNAME.into()]));
    let flavor = Flavor { topology: in_racks.then(|| "racks".into()), ..Flavor::default() };
    cluster.engine.set_flavor(&"default".into(), Some(flavor));
    let pod =
        |node: usize, cpus| Bound { node: format!("n{node}").as_str().into(), occupant: occupant(resources(cpus, 1)) };
    for node in 0..NODES {
        let labels = Labels::from([("rack".into(), format!("r{}", node / 20)), (HOSTNAME.into(), format!("n{node}"))]);
        let spec = NodeSpec { labels: labels.into(), allocatable: resources(16, 64), ..NodeSpec::default() };
        cluster.engine.set_node(&pod(node, 0).node, Some(spec));
        // One node in a thousand has room for a worker, and one in ten has once its small pod is gone.
        let large = if node % 1000 == 0 { 4 } else { 8 + i64::from(node % 10 > 0) };
        [large, 2].into_iter().for_each(|cpus| cluster.engine.replace_bound(None, Some(&pod(node, cpus))));
    }
    let training = cluster.add_queue("training", 100_000, QueueSpec { preemption: PREEMPTS, ..QueueSpec::default() });
    let calm = cluster.add_queue("calm", 16, QueueSpec::default());
    let set = |name: &str, count, cpus| {
        let occupant = occupant(resources(cpus, 1));
        let request = Request { is_stated: true, level: Some("rack".into()), ..Request::default() };
        let topology = in_racks.then(|| Placeable { request, occupant: occupant.clone(), is_marked: false }.into());
        PodSet { occupant: Some(occupant), topology, ..pods(name, count, resources(cpus, 1)) }
    };
    let gang = |pod_sets| Arc::new(Shape { pod_sets, start: Start::Gang, ..Shape::default() });
    for _ in 0..if kind == Gangs::Preempting { 500 } else { 0 } {
        cluster.submit_at(Priority(-1), Some(training.clone()), gang(vec![set("main", 1, 1)]));
    }
    cluster.settle();
    cluster.running.clear();
    for at in 0..waiting {
        let strict = QueueSpec { strategy: Strategy::Strict, ..QueueSpec::default() };
        let own = (kind == Gangs::Strict).then(|| cluster.add_queue(&format!("strict{at}"), 1_000, strict));
        cluster.submit(own.or(Some(training.clone())), gang(vec![set("launcher", 1, 1), set("workers", 16 + at, 8)]));
    }
    cluster.settle();
    cluster.takes_turns = true;
    let job = Arc::new(Shape { pod_sets: vec![pods("main", 1, resources(1, 1))], ..Shape::default() });
    let (mut all, mut rng) = (Duration::ZERO, fastrand::Rng::with_seed(1));
    for _ in 0..EVENTS {
        let pod = pod(rng.usize(..NODES), 2);
        all += cluster.time(|cluster| {
            cluster.engine.replace_bound(Some(&pod), None);
            let id = cluster.submit(Some(calm.clone()), job.clone());
            cluster.settle();
            assert_eq!(cluster.running, [id], "only the calm queue admits");
            cluster.engine.replace_bound(None, Some(&pod));
            cluster.finish(id);
        });
        cluster.wait();
    }
    (all / EVENTS, cluster.refreshes())
}

/// A hundred jobs for each queue of a cohort under fair sharing, made up as in simulate.sh.
/// If it `is_nested`, every five queues have a cohort of their own, and all have one of three weights.
fn queues(count: usize, is_nested: bool, seed: u64) -> Duration {
    let mut cluster = Cluster::new(Rules { fair_sharing: Some(FairStrategies::Both), ..Rules::default() });
    let spec = QueueSpec { cohort: Some("all".into()), preemption: PREEMPTS, ..QueueSpec::default() };
    let mut weights = fastrand::Rng::with_seed(7);
    let names = Vec::from_iter((0..count).map(|at| {
        let mut spec = spec.clone();
        if is_nested {
            let [own, weight] = [(); 2].map(|()| Weight([0.5, 1.0, 2.0][weights.usize(..3)]));
            let name = format!("c{}", at % (count / 5)).as_str().into();
            cluster.engine.set_cohort(&name, &CohortSpec { parent: spec.cohort, weight: own, ..CohortSpec::default() });
            (spec.cohort, spec.weight) = (Some(name), weight);
        }
        cluster.add_queue(&format!("q{at}"), 64, spec)
    }));
    let (mut rng, mut seconds) = (fastrand::Rng::with_seed(seed), 0.0);
    let jobs = Vec::from_iter((0..100 * count).map(|_| {
        seconds -= (1.0 - rng.f64()).ln() * 2.3 * 3600.0 / (2 * 64 * count) as f64;
        let requests = resources([1, 1, 1, 1, 1, 2, 2, 2, 4, 8][rng.usize(..10)], rng.i64(1..=4));
        let among = if rng.u8(..3) == 0 { count / 5 } else { count };
        Job {
            queue: names[rng.usize(..among)].clone(),
            priority: Priority(if rng.u8(..10) == 0 { 100 } else { 0 }),
            submit: Time(seconds as i64 * 1000),
            duration: Duration::from_secs(rng.u64(1..=7200)),
            limit: None,
            grace: Duration::ZERO,
            checkpoint_every: Duration::ZERO,
            shape: Shape { pod_sets: vec![pods("main", 1, requests)], ..Shape::default() }.into(),
        }
    }));
    let began = cpu_time();
    replay(&mut cluster.engine, &jobs, |_| {});
    cpu_time() - began
}

fn main() {
    let chosen = std::env::args().skip(1).find(|it| !it.starts_with('-'));
    let runs = |name: &str| chosen.as_ref().is_none_or(|chosen| chosen == name);
    let print = |rows: &mut dyn Iterator<Item = (String, (Duration, String))>| {
        let mut first = None;
        for (case, (mean, rest)) in rows {
            println!(
                "| {case} | {} | {:.1} | {rest} |",
                millis(mean),
                mean.div_duration_f64(*first.get_or_insert(mean))
            );
        }
        println!();
    };
    if runs("shapes") {
        println!(
            "| Queues | Waiting shapes | A finish | Times the first row | The longest | Reasons, each second | At one go | An edit |"
        );
        println!("|---|---|---|---|---|---|---|---|");
        let sizes = [(10, 100), (100, 1_000), (100, 10_000), (1_000, 10_000)].into_iter();
        print(&mut sizes.map(|(queues, waiting)| (format!("{queues} | {waiting}"), shapes(queues, waiting))));
    }
    if runs("gangs") {
        println!(
            "| Waiting gangs | Kind | An admission and two pod changes | Times the first row | Catching up, each second | At one go |"
        );
        println!("|---|---|---|---|---|---|");
        let kinds = [Gangs::Plain, Gangs::InRacks, Gangs::Preempting, Gangs::Strict];
        let cases = [(0, Gangs::Plain)].into_iter().chain(kinds.map(|kind| (50, kind)));
        print(&mut cases.map(|(count, kind)| (format!("{count} | {kind:?}"), gangs(count, kind))));
    }
    let sizes = [("queues", &[(10, 30), (100, 3), (1_000, 1)][..]), ("nested", &[(10, 30), (100, 1)])];
    for (name, sizes) in sizes.into_iter().filter(|(name, _)| runs(name)) {
        println!("| Queues | Jobs | CPU | Times the row above |\n|---|---|---|---|");
        let mut above = None;
        for &(count, traces) in sizes {
            let mean = (0..traces).map(|seed| queues(count, name == "nested", seed.into())).sum::<Duration>() / traces;
            let times = above.replace(mean).map(|above| format!("{:.0}", mean.div_duration_f64(above)));
            println!("| {count} | {} | {:.3} s | {} |", 100 * count, mean.as_secs_f64(), times.unwrap_or_default());
        }
        println!();
    }
}
