//! Plays a list of jobs through the engine in virtual time, as the operator and the kubelets would.
//!
//! A job runs from its admission, and one that is preempted stops after its grace and starts over,
//! or from its last checkpoint.
//! The time taken grows with the number of jobs, times the number of waiting shapes that are worth a plan.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::units::{Priority, QueueName, Time, WorkloadId};
use crate::engine::workload::{Past, Rank, Shape, Waiter};
use crate::engine::{Decision, Engine};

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
    /// It was preempted in a queue that does not requeue.
    Terminated,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub fate: Fate,
    /// From when to when it had room, each time.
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
    /// When each job that has room lets go of it.
    ends: BTreeSet<(Time, usize)>,
    /// When to look at each job's checkpoint again.
    checkpoints: BTreeSet<(Time, usize)>,
}

/// The engine has its queues and no work. Each job has its index as its id, and as the index of its outcome.
/// `progress` hears how many jobs are gone for good.
pub fn replay(engine: &mut Engine, jobs: &[Job], mut progress: impl FnMut(usize)) -> Vec<Outcome> {
    let mut arrivals: BTreeSet<(Time, usize)> = jobs.iter().map(|job| job.submit).zip(0..).collect();
    engine.set_reasons_read(false);
    let (outcomes, [ends, checkpoints]) = (vec![Outcome::default(); jobs.len()], Default::default());
    let mut play = Replay { engine, jobs, outcomes, ends, checkpoints };
    let (mut now, mut last_event, mut gone) = (Time::default(), Time::default(), 0);
    loop {
        let event = arrivals.first().into_iter().chain(play.ends.first()).map(|(at, _)| *at).min();
        // With nothing running or to come, only decay sets alarms, and it would do so for ever.
        let rest = last_event + play.engine.rules().usage_half_life.saturating_mul(64);
        let alarm = play.engine.next_decision().filter(|at| event.is_some() || *at <= rest);
        let Some(next) = event.into_iter().chain(alarm).min() else { break };
        now = next;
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
            play.report(index, now);
        }
        for decision in play.engine.decide(now) {
            match decision {
                Decision::Admit { id, .. } => play.start(id.0 as usize, now),
                Decision::Preempt { id, victims, .. } => {
                    victims.iter().for_each(|it| play.evict(it.id.0 as usize, id.0 as usize, now))
                }
                _ => {}
            }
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

impl Replay<'_> {
    fn submit(&mut self, index: usize, now: Time) {
        let job = &self.jobs[index];
        let was_preempted = !self.outcomes[index].preempted_for.is_empty();
        let limit = job.longest_stay().filter(|_| self.engine.tuning(&job.queue).backfill);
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
        self.outcomes[index].fate =
            if self.engine.tuning(&job.queue).terminate { Fate::Terminated } else { Fate::Waiting };
    }
}
