//! Plays a list of jobs through the engine in virtual time, as the operator and the kubelets would.
//!
//! A job runs from its admission, and one that is preempted stops after its grace and starts over,
//! or from its last checkpoint. So does one that is moved, at once and on its new nodes.
//! The time taken grows with the number of jobs, times the number of waiting shapes that are worth a plan.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::nodes::{NodeWaits, Nodes, names_hosts};
use crate::engine::units::{Priority, QueueName, Time, WorkloadId};
use crate::engine::workload::{Assignment, Charged, Past, Rank, Run, Shape, Stage, Usage, Waiter};
use crate::engine::{Decision, Engine, Stop};

/// A job that needs more hours than a period has would otherwise start over for ever.
const MOST_DRAINS: usize = 10;

#[derive(Clone, Debug)]
pub struct Job {
    pub queue: QueueName,
    pub priority: Priority,
    pub submit: Time,
    /// How long it must run.
    pub duration: Duration,
    /// The longest that it may run after each start.
    pub limit: Option<Duration>,
    /// How long it takes to stop when it is made to.
    pub grace: Duration,
    /// If it saves its work and says so, how often. Zero is never.
    pub checkpoint_every: Duration,
    pub shape: Arc<Shape>,
}

impl Job {
    fn longest_stay(&self) -> Option<Duration> {
        self.limit.map(|limit| limit.saturating_add(self.grace))
    }

    fn saved_after(&self, ran: Duration) -> Duration {
        let unsaved = ran.as_millis().checked_rem(self.checkpoint_every.as_millis());
        unsaved.map_or(Duration::ZERO, |millis| ran - Duration::from_millis(millis as u64))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    /// It still waited when nothing more could happen. The engine has the reason.
    #[default]
    Waiting,
    Finished,
    OutOfTime,
    /// It was preempted in a queue that does not requeue, or its Budget has drained it too often.
    Terminated,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub fate: Fate,
    /// From when to when it had room, each time.
    pub runs: Vec<(Time, Time)>,
    /// One for each of those.
    pub holdings: Vec<Holding>,
    /// The index of each job that it was preempted for.
    pub preempted_for: Vec<usize>,
    /// The running time that preemptions and moves threw away.
    pub lost: Duration,
    /// The running time that checkpoints kept from being thrown away.
    pub saved: Duration,
    /// When it was stopped in order to move, each time.
    pub moves: Vec<Time>,
    /// How often it was stopped for nobody's sake, and how often of that by its Budget.
    pub stops: usize,
    pub drains: usize,
    /// The part of its waits in which only nodes were lacking.
    pub lacked_nodes: Duration,
    /// Whether its last run was in several domains of the level that it asks for.
    pub is_scattered: bool,
}

/// The quota that one run had.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub usage: Arc<Usage>,
    /// The running time of it that was thrown away.
    pub lost: Duration,
    pub was_preempted: bool,
}

/// What the engine is told of a job whose pods are on nodes.
struct Stay {
    assignment: Assignment,
    since: Time,
    stops_for: Option<WorkloadId>,
    moves_to: Option<Assignment>,
}

struct Replay<'a, 'b> {
    engine: &'a mut Engine,
    nodes: Option<&'a mut Nodes<'b>>,
    stays: BTreeMap<usize, Stay>,
    node_waits: NodeWaits,
    jobs: &'a [Job],
    outcomes: Vec<Outcome>,
    /// Most runs hold the same as many others.
    usages: HashSet<Arc<Usage>>,
    /// When each job that has room lets go of it.
    ends: BTreeSet<(Time, usize)>,
    /// Those that have been told to stop.
    stopping: BTreeSet<usize>,
    /// When to look at each job's checkpoint again.
    checkpoints: BTreeSet<(Time, usize)>,
}

/// The engine has its queues and no work. Each job has its index as its id, and as the index of its outcome.
/// `progress` hears how many jobs are gone for good.
pub fn replay(engine: &mut Engine, jobs: &[Job], progress: impl FnMut(usize)) -> Vec<Outcome> {
    replay_on(engine, None, jobs, progress)
}

/// With `nodes`, which the engine knows too, the pods of each job are bound there.
pub(super) fn replay_on(
    engine: &mut Engine,
    nodes: Option<&mut Nodes>,
    jobs: &[Job],
    mut progress: impl FnMut(usize),
) -> Vec<Outcome> {
    let mut arrivals: BTreeSet<(Time, usize)> = jobs.iter().map(|job| job.submit).zip(0..).collect();
    engine.set_reasons_read(false);
    let (outcomes, ([ends, checkpoints], stays, node_waits, usages)) =
        (vec![Outcome::default(); jobs.len()], Default::default());
    let mut play = Replay {
        engine,
        nodes,
        stays,
        node_waits,
        jobs,
        outcomes,
        usages,
        ends,
        stopping: BTreeSet::new(),
        checkpoints,
    };
    let (mut now, mut last_event, mut gone) = (Time::default(), Time::default(), 0);
    let mut rest_at = None;
    loop {
        let outage = play.nodes.as_ref().and_then(|nodes| nodes.next_outage());
        let event = arrivals.first().into_iter().chain(play.ends.first()).map(|(at, _)| *at).chain(outage).min();
        // With nothing running or to come, decay and refills set alarms, and would do so for ever.
        let opening = || play.engine.last_opening().filter(|_| play.engine.has_waiting_work());
        let mut rest = || {
            let decayed = last_event + play.engine.rules().usage_half_life.saturating_mul(64);
            *rest_at.get_or_insert_with(|| opening().map_or(decayed, |at| at.max(decayed)))
        };
        let alarm = play.engine.next_decision().filter(|at| event.is_some() || *at <= rest());
        let Some(next) = event.into_iter().chain(alarm).min() else { break };
        now = next;
        if event.is_some() {
            (last_event, rest_at) = (now, None);
        }
        play.node_waits.advance(now);
        for index in play.nodes.as_mut().map(|nodes| nodes.play_outages(play.engine, now)).unwrap_or_default() {
            play.stop(index, now, Duration::ZERO, false);
        }
        let mut movers = Vec::new();
        while let Some(index) = pop_due(&mut play.ends, now) {
            play.stopping.remove(&index);
            play.nodes.iter_mut().for_each(|nodes| nodes.unbind(play.engine, index));
            match (play.outcomes[index].fate, play.stays.remove(&index).and_then(|stay| stay.moves_to)) {
                (_, Some(to)) => movers.push((index, to)),
                (Fate::Waiting, None) => play.submit(index, now),
                _ => {
                    play.engine.remove(WorkloadId(index as u64));
                    gone += 1;
                    progress(gone);
                }
            }
        }
        movers.into_iter().for_each(|(index, to)| play.move_in(index, to, now));
        while let Some(index) = pop_due(&mut arrivals, now) {
            play.submit(index, now);
        }
        while let Some(index) = pop_due(&mut play.checkpoints, now) {
            play.report(index, now);
        }
        while play.decide(now) {}
        if let Some(nodes) = &mut play.nodes {
            nodes.measure(now);
            play.node_waits.measure(play.engine);
        }
    }
    play.engine.set_reasons_read(true);
    play.engine.decide(now);
    play.outcomes
}

pub(super) fn pop_due<T: Ord>(events: &mut BTreeSet<(Time, T)>, now: Time) -> Option<T> {
    events.first().filter(|(at, _)| *at <= now)?;
    events.pop_first().map(|(_, index)| index)
}

impl Replay<'_, '_> {
    /// Says whether pods have come to nodes, which need not be where the engine expected them.
    fn decide(&mut self, now: Time) -> bool {
        let (mut decisions, mut bound) = (self.engine.decide(now), Vec::new());
        // Pods that have a choice must leave room for those that have none.
        decisions.sort_by_key(
            |it| !matches!(it, Decision::Admit { assignment, .. } if assignment.0.iter().any(names_hosts)),
        );
        for decision in decisions {
            match decision {
                Decision::Admit { id, assignment, .. } => {
                    let (index, job) = (id.0 as usize, &self.jobs[id.0 as usize]);
                    let lacked = self.node_waits.leave(&job.shape, self.rank(index));
                    self.outcomes[index].lacked_nodes += lacked.unwrap_or_default();
                    if self.nodes.is_none() || assignment.0.iter().all(|grant| grant.nodes.is_empty()) {
                        self.start(index, &assignment, now);
                    } else if self.bind(index, assignment, now, bound.is_empty()) {
                        bound.push(index);
                    }
                }
                Decision::Move { id, to } => {
                    _ = self.stays.entry(id.0 as usize).and_modify(|it| it.moves_to = Some(to))
                }
                Decision::Preempt { id, victims, .. } => {
                    victims.iter().for_each(|it| self.evict(it.id.0 as usize, id.0 as usize, now))
                }
                Decision::Stop { id } => {
                    let is_drained = matches!(self.engine.stop(id), Some(Stop::BudgetSpent(_)));
                    self.stop(id.0 as usize, now, self.jobs[id.0 as usize].grace, is_drained);
                }
                _ => {}
            }
        }
        bound.iter().for_each(|index| self.restate(*index, now));
        !bound.is_empty()
    }

    /// Starts a job on nodes. If the pods of one just before it have been spread over its room, it goes back in line, as
    /// a gang does whose pods are not scheduled. The first of an instant never does, so that the play goes on.
    fn bind(&mut self, index: usize, assignment: Assignment, now: Time, is_first: bool) -> bool {
        let Some(nodes) = self.nodes.as_mut() else { return false };
        let (sets, is_pinned) =
            (&self.jobs[index].shape.pod_sets, !self.engine.pins(WorkloadId(index as u64)).is_empty());
        let named = |nodes: &Nodes| assignment.0.iter().map(|grant| nodes.named(grant)).collect();
        let Some(chosen) = nodes.choose(sets, &assignment, is_pinned).or_else(|| is_first.then(|| named(nodes))) else {
            self.submit(index, now);
            return false;
        };
        nodes.bind(self.engine, index, sets, chosen);
        self.outcomes[index].is_scattered = nodes.is_scattered(index);
        self.start(index, &assignment, now);
        self.stays.insert(index, Stay { assignment, since: now, stops_for: None, moves_to: None });
        true
    }

    fn move_in(&mut self, index: usize, to: Assignment, now: Time) {
        if self.bind(index, to, now, false) {
            self.restate(index, now);
        }
    }

    /// Tells the engine that none of a job's pods are to come any more.
    fn restate(&mut self, index: usize, now: Time) {
        let (job, stay, shape) = (&self.jobs[index], &self.stays[&index], self.shape(index));
        let mut to_come = stay.assignment.clone();
        for grant in &mut to_come.0 {
            (grant.count, grant.nodes) = (0, Vec::new());
            grant.domains.iter_mut().flat_map(|domains| &mut domains.entries).for_each(|entry| entry.vacant = 0);
        }
        let usage = stay.assignment.usage(&shape);
        let running =
            Charged::new(self.rank(index), Some(job.queue.clone()), shape.namespace.clone(), stay.since, usage);
        self.engine.charge(Charged {
            promised: shape.footprint(stay.assignment.counts()),
            bound: self.nodes.as_ref().map(|nodes| nodes.bound(index)).unwrap_or_default(),
            stage: stay.stops_for.map_or(Stage::Running, |_| Stage::Draining { overdue_at: Time::NEVER }),
            evicted_for: stay.stops_for,
            moves_to: stay.moves_to.clone(),
            run: Run {
                survives_eviction: true,
                longest_drain: self.engine.has_windows().then_some(job.grace),
                moved_at: self.outcomes[index].moves.last().copied(),
                ..Run::beginning(&shape, stay.since)
            },
            unbound: Some((shape, to_come)),
            ..running
        });
        self.report(index, now);
    }

    fn rank(&self, index: usize) -> Rank {
        Rank::new(self.jobs[index].priority, self.jobs[index].submit, WorkloadId(index as u64))
    }

    fn shape(&self, index: usize) -> Arc<Shape> {
        let job = &self.jobs[index];
        let was_preempted = !self.outcomes[index].preempted_for.is_empty();
        let limit = job.longest_stay().filter(|_| self.engine.tuning(&job.queue).backfill);
        let lasts = job.longest_stay().filter(|_| self.engine.has_windows());
        let funded_for = job.limit.filter(|_| self.engine.has_budgets());
        match &job.shape {
            it if (it.was_preempted, it.limit, it.lasts, it.funded_for)
                == (was_preempted, limit, lasts, funded_for) =>
            {
                it.clone()
            }
            shape => Shape { was_preempted, limit, lasts, funded_for, ..Shape::clone(shape) }.into(),
        }
    }

    fn submit(&mut self, index: usize, now: Time) {
        let (job, rank, shape) = (&self.jobs[index], self.rank(index), self.shape(index));
        if self.nodes.is_some() {
            self.node_waits.join(&job.shape, rank);
        }
        let past = Past {
            since: now,
            evicted_for: self.outcomes[index].preempted_for.last().map(|other| WorkloadId(*other as u64)),
        };
        self.engine.submit_with(Waiter { rank, queue: Some(job.queue.clone()), shape }, past);
    }

    fn start(&mut self, index: usize, assignment: &Assignment, now: Time) {
        let (job, outcome) = (&self.jobs[index], &mut self.outcomes[index]);
        let left = job.duration.saturating_sub(outcome.saved);
        let (fate, end) = match job.limit.filter(|limit| *limit < left) {
            Some(limit) => (Fate::OutOfTime, now + limit + job.grace),
            None => (Fate::Finished, now + left),
        };
        outcome.fate = fate;
        outcome.runs.push((now, end));
        let usage = assignment.usage(&job.shape);
        let usage = self.usages.get(&usage).cloned().unwrap_or_else(|| usage.into());
        self.usages.insert(usage.clone());
        // Most jobs run once, and a vector would make room for four.
        outcome.holdings.reserve_exact(usize::from(outcome.holdings.is_empty()));
        outcome.holdings.push(Holding { usage, lost: Duration::ZERO, was_preempted: false });
        self.ends.insert((end, index));
        self.report(index, now);
    }

    /// Tells the engine when running work is gone at the latest, and when it last saved its work.
    fn report(&mut self, index: usize, now: Time) {
        let job = &self.jobs[index];
        let Some((start, _)) = self.outcomes[index].runs.last().filter(|(_, end)| *end > now) else { return };
        let saved = (job.checkpoint_every.as_millis() > 0).then(|| *start + job.saved_after(now.since(*start)));
        self.engine.set_progress(WorkloadId(index as u64), job.longest_stay().map(|stay| *start + stay), saved);
        self.checkpoints.extend(saved.map(|at| (at + job.checkpoint_every, index)));
    }

    /// Ends its run within some time, and says whether it has one. What it has not saved by now is lost.
    fn cut_short(&mut self, index: usize, now: Time, grace: Duration) -> bool {
        let (job, outcome) = (&self.jobs[index], &mut self.outcomes[index]);
        // It may have gone back in line in the instant of its admission.
        let Some((start, end)) = outcome.runs.last_mut().filter(|(_, end)| self.ends.remove(&(*end, index))) else {
            return false;
        };
        *end = (now + grace).min(*end);
        self.ends.insert((*end, index));
        if self.stopping.insert(index) {
            let saved = job.saved_after(now.since(*start));
            outcome.saved += saved;
            let lost = now.since(*start) - saved;
            outcome.lost += lost;
            outcome.holdings.last_mut().into_iter().for_each(|holding| holding.lost = lost);
        }
        true
    }

    /// A job that ends in this very instant is left to do so.
    fn stop(&mut self, index: usize, now: Time, grace: Duration, is_drained: bool) {
        let is_news = !self.stopping.contains(&index);
        if !self.ends.contains(&(now, index)) && self.cut_short(index, now, grace) && is_news {
            let outcome = &mut self.outcomes[index];
            (outcome.stops, outcome.drains) = (outcome.stops + 1, outcome.drains + usize::from(is_drained));
            outcome.fate = if outcome.drains < MOST_DRAINS { Fate::Waiting } else { Fate::Terminated };
        }
    }

    fn evict(&mut self, index: usize, preemptor: usize, now: Time) {
        if !self.cut_short(index, now, self.jobs[index].grace) {
            return;
        }
        let (job, outcome) = (&self.jobs[index], &mut self.outcomes[index]);
        outcome.fate = if self.engine.tuning(&job.queue).terminate { Fate::Terminated } else { Fate::Waiting };
        self.stays.entry(index).and_modify(|stay| stay.stops_for = Some(WorkloadId(preemptor as u64)));
        match self.stays.get(&index).is_some_and(|stay| stay.moves_to.is_some()) {
            true => outcome.moves.push(now),
            false => {
                outcome.preempted_for.push(preemptor);
                outcome.holdings.last_mut().into_iter().for_each(|holding| holding.was_preempted = true);
            }
        }
    }
}
