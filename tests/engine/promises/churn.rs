//! One cohort of Kueue's scalability test, in virtual time: every eviction is needed, and its preemptor starts at once.
//!
//! `--nocapture` shows who evicts how many.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use muster::engine::policy::Victims;
use muster::engine::units::{Time, WorkloadId};
use muster::engine::workload::{Past, Shape, Start, Waiter};
use muster::engine::{Decision, Engine};

use super::checker;
use crate::support::*;

/// For each queue: the name, how many, CPUs, priority, and the milliseconds between arrivals and of a run.
const CLASSES: [(&str, i64, i64, i32, i64, u64); 3] =
    [("small", 350, 1, 50, 100, 200), ("medium", 100, 5, 100, 500, 500), ("large", 50, 20, 200, 1200, 1000)];

struct Churn {
    engine: Engine,
    /// It has only the work that has room, and a preemptor has its room from the eviction on. So the checker sees
    /// nothing in flux, and can judge every victim. Its own engine decides nothing.
    judged: Cluster,
    waiting: BTreeMap<WorkloadId, Work>,
    /// Arrivals and ends.
    events: BTreeSet<(Time, WorkloadId)>,
    /// By the classes of the preemptor and the victim.
    evictions: BTreeMap<(String, String), usize>,
}

impl Churn {
    fn new() -> Self {
        let names = ["a", "b", "c", "d", "e", "f"];
        let each = |name| queue(name, 20).under("all").borrows_at_most(100).preempting().reclaiming(Victims::Any);
        let (mut judged, mut events) = (Cluster::new(names.map(each)), BTreeSet::new());
        judged.set_cohort("all", Default::default());
        let (engine, mut arrivals) = (judged.world.load(), Vec::new());
        for (class, count, cpu, priority, gap, _) in CLASSES {
            arrivals
                .extend((1..=count).flat_map(|at| names.map(|queue| (Time(at * gap), queue, class, cpu, priority))));
        }
        arrivals.sort_unstable();
        for (at, queue, class, cpu, priority) in arrivals {
            judged.arrive(job(class, queue, cpu).priority(priority).starting(Start::Elsewhere));
            events.extend(judged.world.work.keys().next_back().map(|id| (at, *id)));
        }
        Self { engine, waiting: std::mem::take(&mut judged.world.work), judged, events, evictions: BTreeMap::new() }
    }

    fn play(&mut self) {
        while let Some(now) =
            self.events.first().map(|(at, _)| *at).into_iter().chain(self.engine.next_deadline()).min()
        {
            self.judged.now = now;
            // The operator hears of one at a time.
            match self.events.first().copied().filter(|(at, _)| *at <= now) {
                Some(event @ (_, id)) if self.events.remove(&event) && self.waiting.contains_key(&id) => {
                    self.submit(id)
                }
                Some((_, id)) => {
                    self.judged.world.work.remove(&id);
                    self.engine.remove(id);
                }
                None => {}
            }
            let mut preemptors = BTreeSet::new();
            while let decisions @ [_, ..] = &self.engine.decide(now)[..] {
                decisions.iter().for_each(|decision| self.judge(decision, &mut preemptors));
            }
            assert_eq!(preemptors, BTreeSet::new(), "they have evicted, and not started");
        }
    }

    fn submit(&mut self, id: WorkloadId) {
        let Work { job, rank, past, preemptions, .. } = &self.waiting[&id];
        let shape = Shape { was_preempted: *preemptions > 0, ..job.shape.clone() }.into();
        self.engine.submit_with(Waiter { rank: *rank, queue: job.queue.as_deref().map(Into::into), shape }, *past);
    }

    fn judge(&mut self, decision: &Decision, preemptors: &mut BTreeSet<WorkloadId>) {
        let (Decision::Admit { id, assignment, .. } | Decision::Preempt { id, claim: assignment, .. }) = decision
        else {
            panic!("{decision:?}")
        };
        if matches!(decision, Decision::Admit { .. }) && preemptors.remove(id) {
            return;
        }
        let (work, now) = (self.waiting.remove(id).unwrap(), self.judged.now);
        let class = work.job.name.clone();
        self.judged.world.work.insert(*id, work);
        if let Decision::Preempt { victims, .. } = decision {
            assert!(checker::victims_are_needed(&self.judged.world, decision), "it could not be judged");
            preemptors.insert(*id);
            for victim in victims {
                let mut work = self.judged.world.work.remove(&victim.id).unwrap();
                *self.evictions.entry((class.clone(), work.job.name.clone())).or_default() += 1;
                self.events.remove(&(end_of(&work), victim.id));
                (work.holding, work.preemptions) = (None, work.preemptions + 1);
                work.past = Past { since: now, evicted_for: Some(*id) };
                self.waiting.insert(victim.id, work);
                self.submit(victim.id);
            }
        }
        let start = Decision::Admit { id: *id, assignment: assignment.clone(), in_waves: None };
        checker::quota_is_real(&self.judged.world, &start);
        self.judged.carry_out(start);
        self.events.insert((end_of(&self.judged.world.work[id]), *id));
    }
}

fn end_of(Work { job, holding, .. }: &Work) -> Time {
    let (.., runs_for) = CLASSES.into_iter().find(|(class, ..)| *class == job.name).unwrap();
    holding.as_ref().unwrap().reserved_at + Duration::from_millis(runs_for)
}

#[test]
fn no_victim_could_be_spared_and_every_preemptor_starts() {
    let mut churn = Churn::new();
    churn.play();
    println!("all was over at {}, after these evictions: {:?}", churn.judged.now, churn.evictions);
    assert_eq!((churn.waiting.len(), churn.judged.world.work.len()), (0, 0));
    assert!(churn.evictions.values().sum::<usize>() >= 50, "{:?}", churn.evictions);
}
