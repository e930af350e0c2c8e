//! The engine alone, with 2,000 queues in cohorts of ten: its rate of decisions, and the cost of one
//! event at three sizes of backlog.
//!
//! The backlog keeps its size and its mix, since each workload that starts is replaced by its like.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use muster::engine::policy::{Preemption, QueueSpec, Quota, ResourceGroup, Victims};
use muster::engine::units::{Amount, Priority, QueueName, Time, WorkloadId};
use muster::engine::workload::{Assignment, Charged, PodSet, Rank, Shape, Waiter};
use muster::engine::{Decision, Engine};

const QUEUES: u64 = 2_000;
const COHORT: u64 = 10;
const BACKLOGS: [u64; 3] = [10_000, 100_000, 1_000_000];
/// The CPUs and the priority of each class of work. Only the last may preempt.
const CLASSES: [(i64, i32); 4] = [(1, 0), (2, 0), (4, 0), (4, 1)];
const URGENT: u64 = 3;
/// A kind is a class in a queue. An id holds its workload's kind, so that nothing has to be looked up.
const KINDS: u64 = QUEUES * CLASSES.len() as u64;

struct Cluster {
    engine: Engine,
    queues: Vec<QueueName>,
    shapes: [Arc<Shape>; CLASSES.len()],
    running: BTreeSet<WorkloadId>,
    arrivals: u64,
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    *total += began.elapsed();
    result
}

impl Cluster {
    /// So many workloads wait, and nothing has been decided.
    fn new(backlog: u64, cpus_each: i64) -> Self {
        let mut engine = Engine::default();
        engine.set_namespace(&"team".into(), Some(Default::default()));
        engine.set_flavor(&"default".into(), Some(Default::default()));
        let queues: Vec<QueueName> = (0..QUEUES).map(|queue| format!("q{queue}").as_str().into()).collect();
        for (index, name) in (0..).zip(&queues) {
            let quota = Quota { nominal: Amount::units(cpus_each), ..Quota::default() };
            let victims = Victims::LowerPriority;
            let spec = QueueSpec {
                cohort: Some(format!("c{}", index / COHORT).as_str().into()),
                groups: vec![ResourceGroup {
                    resources: vec!["cpu".into()],
                    flavors: vec![("default".into(), vec![quota])],
                }],
                namespaces: Some(Default::default()),
                preemption: Preemption { within_queue: victims, reclaim: victims, ..Preemption::default() },
                ..QueueSpec::default()
            };
            engine.set_queue(name, Some(spec));
        }
        let shapes = CLASSES.map(|(cpus, _)| {
            let requests = [("cpu".into(), Amount::units(cpus))].into_iter().collect();
            let pods = PodSet { name: "main".into(), count: 1, min_count: 1, requests, ..PodSet::default() };
            Arc::new(Shape { namespace: "team".into(), pod_sets: vec![pods], ..Shape::default() })
        });
        let mut cluster = Self { engine, queues, shapes, running: BTreeSet::new(), arrivals: 0 };
        (0..backlog).for_each(|index| _ = cluster.submit(index % (URGENT * QUEUES)));
        cluster
    }

    /// So many workloads wait behind full cohorts.
    fn full(backlog: u64) -> Self {
        let mut cluster = Self::new(backlog, 16);
        let started = cluster.settle();
        cluster.replace(started);
        cluster
    }

    fn waiter(&self, id: WorkloadId) -> Waiter {
        let (class, queue) = ((id.0 % KINDS / QUEUES) as usize, (id.0 % QUEUES) as usize);
        Waiter {
            rank: Rank::new(Priority(CLASSES[class].1), Time((id.0 / KINDS) as i64), id),
            queue: Some(self.queues[queue].clone()),
            shape: self.shapes[class].clone(),
        }
    }

    fn submit(&mut self, kind: u64) -> WorkloadId {
        self.arrivals += 1;
        let id = WorkloadId(self.arrivals * KINDS + kind);
        self.engine.submit(self.waiter(id));
        id
    }

    fn remove(&mut self, id: WorkloadId) {
        self.running.remove(&id);
        self.engine.remove(id);
    }

    /// Restates an admitted workload, as the operator does once its admission is stored.
    fn restate(&mut self, id: WorkloadId, assignment: &Assignment) {
        let Waiter { rank, queue, shape } = self.waiter(id);
        self.running.insert(id);
        self.engine.charge(Charged::new(rank, queue, shape.namespace.clone(), Time(0), assignment.usage(&shape)));
    }

    /// Carries out decisions until there are none, and returns who started. Victims are gone at once.
    fn settle(&mut self) -> Vec<WorkloadId> {
        let mut started = Vec::new();
        loop {
            let decisions = self.engine.decide(Time(0));
            if decisions.is_empty() {
                return started;
            }
            for decision in decisions {
                match decision {
                    Decision::Admit { id, assignment, .. } => {
                        self.restate(id, &assignment);
                        started.push(id);
                    }
                    Decision::Preempt { victims, .. } => victims.iter().for_each(|victim| self.remove(victim.id)),
                    other => panic!("nothing here should lead to {other:?}"),
                }
            }
        }
    }

    /// Replaces those that started, and any replacement that starts too. Returns how many started in all.
    fn replace(&mut self, mut started: Vec<WorkloadId>) -> u64 {
        let mut count = 0;
        while !started.is_empty() {
            count += started.len() as u64;
            started.iter().for_each(|id| _ = self.submit(id.0 % KINDS));
            started = self.settle();
        }
        count
    }

    fn finish_oldest(&mut self) -> Vec<WorkloadId> {
        self.remove(*self.running.first().expect("something runs"));
        self.settle()
    }

    /// A workload joins its line and cannot start.
    fn arrival(&mut self, total: &mut Duration) {
        let (id, started) = timed(total, || (self.submit(self.arrivals % (URGENT * QUEUES)), self.settle()));
        assert_eq!(started, []);
        self.remove(id);
        self.settle();
    }

    /// A workload ends, and whatever then fits starts.
    fn finish(&mut self, total: &mut Duration) {
        let started = timed(total, || self.finish_oldest());
        self.replace(started);
    }

    /// An urgent workload arrives, evicts others and starts.
    fn preemption(&mut self, total: &mut Duration) {
        let kind = URGENT * QUEUES + fastrand::Rng::with_seed(self.arrivals).u64(..QUEUES);
        let before = self.running.len();
        let (id, mut started) = timed(total, || (self.submit(kind), self.settle()));
        assert!(started.contains(&id) && self.running.len() < before + started.len(), "it starts by evicting");
        started.retain(|other| *other != id);
        self.remove(id);
        started.extend(self.settle());
        self.replace(started);
    }
}

/// One iteration is one admission, with its share of the finishes and arrivals that keep the backlog level.
fn decisions(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("decisions");
    group.throughput(Throughput::Elements(1));
    for backlog in BACKLOGS {
        // Built only if the filter on the command line lets the benchmark run.
        let mut cluster = LazyCell::new(|| Cluster::full(backlog));
        group.bench_function(BenchmarkId::from_parameter(backlog), |bencher| {
            let cluster = &mut *cluster;
            bencher.iter_custom(|wanted| {
                let (began, mut made) = (Instant::now(), 0);
                while made < wanted {
                    let started = cluster.finish_oldest();
                    made += cluster.replace(started);
                }
                began.elapsed().mul_f64(wanted as f64 / made as f64)
            });
        });
    }
}

/// One pass that admits a whole backlog.
fn mass_admission(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("mass admission");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for backlog in BACKLOGS {
        group.throughput(Throughput::Elements(backlog));
        group.bench_function(BenchmarkId::from_parameter(backlog), |bencher| {
            let admit = |cluster: &mut Cluster| assert_eq!(cluster.engine.decide(Time(0)).len() as u64, backlog);
            bencher.iter_batched_ref(|| Cluster::new(backlog, 1_000_000), admit, BatchSize::PerIteration);
        });
    }
}

fn events(criterion: &mut Criterion) {
    let arrival: fn(&mut Cluster, &mut Duration) = Cluster::arrival;
    for (name, event) in [("arrival", arrival), ("finish", Cluster::finish), ("preemption", Cluster::preemption)] {
        let mut group = criterion.benchmark_group(name);
        for backlog in BACKLOGS {
            let mut cluster = LazyCell::new(|| Cluster::full(backlog));
            group.bench_function(BenchmarkId::from_parameter(backlog), |bencher| {
                let cluster = &mut *cluster;
                bencher.iter_custom(|count| {
                    let mut total = Duration::ZERO;
                    (0..count).for_each(|_| event(cluster, &mut total));
                    total
                });
            });
        }
    }
}

criterion_group!(benches, decisions, mass_admission, events);
criterion_main!(benches);
