//! Plays a list of jobs through the engine in virtual time, as the operator and the kubelets would.
//!
//! A job runs from its admission, and one that is preempted stops after its grace and starts over,
//! or from its last checkpoint.
//! The time taken grows with the number of jobs, times the number of waiting shapes that the sieve lets through.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::policy::Tuning;
use super::units::{Priority, QueueName, Time, WorkloadId};
use super::workload::{Past, Rank, Shape, Waiter};
use super::{Decision, Engine};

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
    fn longest_hold(&self) -> Option<Duration> {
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
    /// It was preempted in a queue that does not requeue.
    Terminated,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub fate: Fate,
    /// From when to when it held room, each time.
    pub runs: Vec<(Time, Time)>,
    /// The index of each job that it was preempted for.
    pub preempted_for: Vec<usize>,
    /// The running time that preemptions threw away.
    pub lost: Duration,
    /// The running time that checkpoints kept from being thrown away.
    pub saved: Duration,
}

struct Replay<'a> {
    engine: &'a mut Engine,
    jobs: &'a [Job],
    outcomes: Vec<Outcome>,
    /// When each job that holds room lets go of it.
    ends: BTreeSet<(Time, usize)>,
    /// When to look at each job's checkpoint again.
    checkpoints: BTreeSet<(Time, usize)>,
}

/// The engine has its queues and no work. Each job has its index as its id, and as the index of its outcome.
pub fn replay(engine: &mut Engine, jobs: &[Job]) -> Vec<Outcome> {
    replay_with(engine, jobs, |_| {})
}

/// The same, and tells `progress` how many jobs are gone for good.
pub fn replay_with(engine: &mut Engine, jobs: &[Job], mut progress: impl FnMut(usize)) -> Vec<Outcome> {
    let mut arrivals: BTreeSet<(Time, usize)> = jobs.iter().map(|job| job.submit).zip(0..).collect();
    // Takes in the configuration, before any shape is made to suit it.
    engine.decide(arrivals.first().map_or(Time::default(), |(at, _)| *at));
    engine.wakes.unread = true;
    let mut play = Replay {
        engine,
        jobs,
        outcomes: vec![Outcome::default(); jobs.len()],
        ends: BTreeSet::new(),
        checkpoints: BTreeSet::new(),
    };
    let (mut last_event, mut gone) = (Time::default(), 0);
    loop {
        let event = arrivals.first().into_iter().chain(play.ends.first()).map(|(at, _)| *at).min();
        // With nothing running or to come, only decay sets alarms, and it would do so for ever.
        let rest = last_event + play.engine.rules.usage_half_life.saturating_mul(64);
        let alarm = play.engine.next_decision().filter(|at| event.is_some() || *at <= rest);
        let Some(now) = event.into_iter().chain(alarm).min() else { break };
        last_event = if event.is_some() { now } else { last_event };
        while let Some(index) = pop_due(&mut play.ends, now) {
            match play.outcomes[index].fate {
                Fate::Waiting => play.submit(index, now),
                _ => {
                    play.engine.remove(WorkloadId(index as u64));
                    gone += 1;
                    progress(gone);
                }
            }
        }
        while let Some(index) = pop_due(&mut arrivals, now) {
            play.submit(index, now);
        }
        while let Some(index) = pop_due(&mut play.checkpoints, now) {
            play.checkpoint(index, now);
        }
        for decision in play.engine.decide(now) {
            match decision {
                Decision::Admit { id, .. } => play.start(id.0 as usize, now),
                Decision::Preempt { id, victims, .. } => {
                    victims.iter().for_each(|it| play.evict(it.id.0 as usize, id.0 as usize, now))
                }
                Decision::TakeOver { .. } | Decision::Unclaim { .. } | Decision::Overdue { .. } => {}
            }
        }
    }
    // No pass so far has had to bring the reasons of those that are left up to date.
    (play.engine.wakes.config, play.engine.wakes.unread) = (true, false);
    play.engine.decide(play.engine.now);
    play.outcomes
}

fn pop_due(events: &mut BTreeSet<(Time, usize)>, now: Time) -> Option<usize> {
    events.first().filter(|(at, _)| *at <= now)?;
    events.pop_first().map(|(_, index)| index)
}

impl Replay<'_> {
    fn submit(&mut self, index: usize, now: Time) {
        let job = &self.jobs[index];
        let was_preempted = !self.outcomes[index].preempted_for.is_empty();
        let limit = job.longest_hold().filter(|_| self.engine.backfills && self.tuning(job).backfill);
        let shape = match &job.shape {
            shape if (shape.was_preempted, shape.limit) == (was_preempted, limit) => shape.clone(),
            shape => Shape { was_preempted, limit, ..Shape::clone(shape) }.into(),
        };
        let rank = Rank::new(job.priority, job.submit, WorkloadId(index as u64));
        let past = Past {
            since: now,
            evicted_for: self.outcomes[index].preempted_for.last().map(|other| WorkloadId(*other as u64)),
        };
        self.engine.submit_with(Waiter { rank, queue: Some(job.queue.clone()), shape }, past);
    }

    fn tuning(&self, job: &Job) -> Tuning {
        let queue = self.engine.books.ledger.tree.find_queue(&job.queue).and_then(|id| self.engine.queues.get(&id));
        queue.map(|queue| queue.spec.tuning).unwrap_or_default()
    }

    fn start(&mut self, index: usize, now: Time) {
        let (job, outcome) = (&self.jobs[index], &mut self.outcomes[index]);
        let left = job.duration.saturating_sub(outcome.saved);
        let (fate, end) = match job.limit.filter(|limit| *limit < left) {
            Some(limit) => (Fate::OutOfTime, now + limit + job.grace),
            None => (Fate::Finished, now + left),
        };
        outcome.fate = fate;
        outcome.runs.push((now, end));
        self.ends.insert((end, index));
        // Backfill in one queue counts on the limits of all running work in its tree.
        if let Some(run) = self.engine.books.run_mut(WorkloadId(index as u64)).filter(|_| self.engine.backfills) {
            run.ends_by = job.longest_hold().map(|hold| now + hold);
        }
        self.checkpoint(index, now);
    }

    fn checkpoint(&mut self, index: usize, now: Time) {
        let job = Some(&self.jobs[index]).filter(|job| job.checkpoint_every.as_millis() > 0);
        if let Some((job, run)) = job.zip(self.engine.books.run_mut(WorkloadId(index as u64)))
            && let Some(start) = run.started
        {
            let last = start + job.saved_after(now.since(start));
            run.checkpoint = Some(last);
            self.checkpoints.insert((last + job.checkpoint_every, index));
        }
    }

    fn evict(&mut self, index: usize, preemptor: usize, now: Time) {
        let (job, outcome) = (&self.jobs[index], &mut self.outcomes[index]);
        let Some((start, end)) = outcome.runs.last_mut() else { return };
        self.ends.remove(&(*end, index));
        *end = (now + job.grace).min(*end);
        self.ends.insert((*end, index));
        let saved = job.saved_after(now.since(*start));
        outcome.saved += saved;
        outcome.lost += now.since(*start) - saved;
        outcome.preempted_for.push(preemptor);
        self.outcomes[index].fate = if self.tuning(job).terminate { Fate::Terminated } else { Fate::Waiting };
    }
}
