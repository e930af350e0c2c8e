//! Which object is looked at next, and which write goes out next.
//!
//! The work queue holds tasks, never writes. A write is worked out at the moment it can be sent, so it
//! is never outdated by waiting, and any number of changes to one object make one write. A task has
//! one write under way at most, and is not looked at again until the cache shows that write.

mod lanes;

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::time::Duration;

use super::client::{Failure, Outcome};
pub use super::pace::Urgency;
use super::pace::{Pace, TRICKLE};
use crate::api::Kind;
use crate::api::meta::Version;
use crate::engine::units::Time;
use TaskState::{AwaitingWatch, Idle, Pausing, Ready, Writing};
pub use lanes::{Lane, Purpose};
use lanes::{Lanes, Place};

/// The least time between two writes of one task that are not urgent. It doubles while the task keeps changing.
const COOLDOWN: Duration = Duration::from_millis(250);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(4);
/// An object can be created and deleted inside a gap in the watch, and then its write never shows.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum TaskState {
    #[default]
    Idle,
    Ready(Place),
    /// With the number of its writes that go side by side, and the time at which it began.
    Writing(Place, u8, Time),
    /// Waits for its last write to show in the cache.
    AwaitingWatch,
    /// Serves a pause after a failure.
    Pausing(Urgency),
}

#[derive(Debug, Default)]
struct TaskProgress {
    state: TaskState,
    /// Whether it was enqueued while it was writing.
    is_enqueued: bool,
    failures: u8,
    /// How many writes that are not urgent it has made without a rest.
    streak: u8,
    cool_at: Time,
    timer: Option<Time>,
}

pub struct WorkQueue<T> {
    entries: HashMap<T, TaskProgress>,
    enqueued: Vec<T>,
    ready: Lanes<T>,
    timers: BTreeSet<(Time, T)>,
    awaited: HashMap<&'static Kind, BTreeSet<(Version, T)>>,
    seen: HashMap<&'static Kind, Version>,
    pace: Pace,
    /// Since when writes that are not urgent have waited without one going out, and the urgency of the last.
    trickled: (Time, Urgency),
    sequence: u64,
}

impl<T> Default for WorkQueue<T> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            enqueued: Vec::new(),
            ready: Lanes::default(),
            timers: BTreeSet::new(),
            awaited: HashMap::new(),
            seen: HashMap::new(),
            pace: Pace::default(),
            trickled: (Time::default(), Urgency::Urgent),
            sequence: 0,
        }
    }
}

impl<T: Clone + Ord + Hash> WorkQueue<T> {
    /// Says that something which the task depends on has changed.
    pub fn enqueue(&mut self, task: T) {
        let entry = self.entries.entry(task.clone()).or_default();
        if !std::mem::replace(&mut entry.is_enqueued, true) && matches!(entry.state, Idle | Ready(..)) {
            self.enqueued.push(task);
        }
    }

    /// Like `enqueue`, for a change that is not urgent. A task that will be looked at anyway is left until then.
    pub fn enqueue_lazily(&mut self, task: T) {
        let is_due = |entry: &TaskProgress| match entry.state {
            Idle => entry.timer.is_some_and(|at| at <= entry.cool_at),
            state => matches!(state, Ready(..)),
        };
        if !self.entries.get(&task).is_some_and(is_due) {
            self.enqueue(task);
        }
    }

    /// Whether a task is in line for a write, which is worked out afresh when its turn comes.
    pub fn is_scheduled(&self, task: &T) -> bool {
        matches!(self.state(task), Ready(..))
    }

    pub fn enqueued(&self) -> &[T] {
        &self.enqueued
    }

    /// The tasks to look at, in the order in which they were enqueued. Each must be given to `schedule`.
    pub fn take_enqueued(&mut self) -> Vec<T> {
        std::mem::take(&mut self.enqueued)
    }

    /// Records whether a task has something to write, and when to look at it again in any case.
    pub fn schedule(&mut self, task: T, write: Option<(Urgency, Lane)>, mut wake_at: Option<Time>, now: Time) {
        let entry = self.entries.entry(task.clone()).or_default();
        entry.is_enqueued = false;
        let mut kept = None;
        if let Ready(place) = std::mem::take(&mut entry.state) {
            self.ready.remove(place);
            kept = Some(place.sequence);
        }
        match write {
            Some((urgency, lane)) if urgency == Urgency::Urgent || entry.cool_at <= now => {
                if urgency != Urgency::Urgent && kept.is_none() && self.ready.below(Urgency::Urgent).is_none() {
                    self.trickled.0 = now;
                }
                self.sequence += 1;
                let place = Place { urgency, lane, sequence: kept.unwrap_or(self.sequence) };
                entry.state = Ready(place);
                self.ready.insert(place, task.clone());
            }
            _ if entry.cool_at > now => wake_at = wake_at.into_iter().chain([entry.cool_at]).min(),
            _ => (entry.failures, entry.streak) = (0, 0),
        }
        let idle = entry.state == Idle;
        self.set_timer(&task, wake_at);
        if idle && wake_at.is_none() {
            self.entries.remove(&task);
        }
    }

    /// The task whose write should go out now. It must be given to `start` or to `schedule`.
    pub fn next(&self, now: Time) -> Option<T> {
        self.candidates(now).find(|(at, _)| *at <= now).map(|(_, task)| task.clone())
    }

    /// The writes that could be next, and from when: one whose turn it is to trickle out, and the most urgent.
    fn candidates(&self, now: Time) -> impl Iterator<Item = (Time, &T)> {
        let turn = |urgency: Option<Urgency>, opens_at: Option<Time>| {
            let (opens_at, (at, task)) = (opens_at?, self.ready.next(urgency?, now)?);
            Some((at.max(opens_at), task))
        };
        let (trickled_at, last) = self.trickled;
        let trickle = turn(
            self.ready.below(last).or_else(|| self.ready.below(Urgency::Urgent)),
            self.pace.opens_at(Urgency::Urgent).map(|at| at.max(trickled_at + TRICKLE)),
        );
        let first = self.ready.most_urgent();
        trickle.into_iter().chain(turn(first, first.and_then(|urgency| self.pace.opens_at(urgency))))
    }

    /// From when an Event may go out, unless something that matters more is waiting.
    pub fn lull_at(&self) -> Option<Time> {
        let is_free = self.ready.most_urgent().is_none_or(|urgency| urgency == Urgency::Refresh);
        self.pace.opens_at(Urgency::Reason).filter(|_| is_free)
    }

    pub fn start(&mut self, task: &T, writes: u8, now: Time) {
        if let Some(entry) = self.entries.get_mut(task)
            && let Ready(place @ Place { urgency, .. }) = entry.state
        {
            self.ready.start(place, writes.into(), now);
            entry.state = Writing(place, writes, now);
            self.pace.start(urgency, now);
            if urgency != Urgency::Urgent {
                self.trickled = (now, urgency);
            }
            self.set_timer(task, None);
        }
    }

    pub fn finish(&mut self, task: T, outcome: &Outcome, now: Time) {
        let Some(entry) = self.entries.get_mut(&task) else { return };
        let Writing(place @ Place { urgency, .. }, writes, began) = std::mem::take(&mut entry.state) else { return };
        self.ready.finish(place, writes.into(), began);
        self.pace.finish(urgency, outcome, now);
        let enqueued = std::mem::take(&mut entry.is_enqueued);
        match outcome {
            Ok(written) => {
                entry.failures = 0;
                if urgency != Urgency::Urgent {
                    entry.cool_at = now + LONGEST_COOLDOWN.min(COOLDOWN * (1 << entry.streak.min(16)));
                    entry.streak = entry.streak.saturating_add(1);
                }
                match written.filter(|(kind, version)| self.seen.get(kind) < Some(version)) {
                    Some((kind, version)) => {
                        entry.state = AwaitingWatch;
                        self.awaited.entry(kind).or_default().insert((version, task.clone()));
                        self.set_timer(&task, Some(now + WATCH_TIMEOUT));
                    }
                    None => self.enqueue(task),
                }
            }
            Err(Failure::Stale(_)) if enqueued => self.enqueue(task),
            // The server has said when to come back, and a longer wait would count against the work.
            Err(Failure::Busy(pause)) => {
                (entry.state, entry.failures) = (Pausing(urgency), entry.failures.max(1));
                self.set_timer(&task, Some(now + *pause));
            }
            Err(failure) => {
                // The change that made a write stale is on its way, and ends the pause.
                if !matches!(failure, Failure::Stale(_)) {
                    entry.state = Pausing(urgency);
                }
                let pause = LONGEST_RETRY.min(FIRST_RETRY * (1 << entry.failures.min(16)));
                entry.failures = entry.failures.saturating_add(1);
                self.set_timer(&task, Some(now + pause));
            }
        }
    }

    /// Says that the cache of a kind has reached a version.
    pub fn saw(&mut self, kind: &'static Kind, version: Version) {
        self.seen.insert(kind, version);
        let has_shown = |all: &&mut BTreeSet<(Version, T)>| all.first().is_some_and(|(first, _)| *first <= version);
        while let Some(waiting) = self.awaited.get_mut(kind).filter(has_shown) {
            if let Some((_, task)) = waiting.pop_first().filter(|(_, task)| self.state(task) == AwaitingWatch) {
                self.resume(task);
            }
        }
    }

    /// Whether the cache may not yet show all that the task has written.
    pub fn is_unsettled(&self, task: &T) -> bool {
        matches!(self.state(task), Writing(..) | AwaitingWatch)
    }

    /// The tasks whose urgent write is due, under way, or to be tried again.
    pub fn urgent(&self) -> impl Iterator<Item = &T> {
        let is_urgent = |state| match state {
            Ready(Place { urgency, .. }) | Writing(Place { urgency, .. }, ..) | Pausing(urgency) => {
                urgency == Urgency::Urgent
            }
            Idle | AwaitingWatch => false,
        };
        self.entries.iter().filter(move |(_, entry)| is_urgent(entry.state)).map(|(task, _)| task)
    }

    /// Whether the task's last write failed.
    pub fn has_failed(&self, task: &T) -> bool {
        self.entries.get(task).is_some_and(|entry| entry.failures > 0)
    }

    /// Enqueues the tasks whose time has come, and returns them.
    pub fn enqueue_due(&mut self, now: Time) -> Vec<T> {
        let due: Vec<T> = self.timers.iter().take_while(|(at, _)| *at <= now).map(|(_, task)| task.clone()).collect();
        due.iter().for_each(|task| self.resume(task.clone()));
        due
    }

    /// After a step of the clock no pause or timer means what it did, so all end. Returns the tasks that had a timer.
    pub fn forget_times(&mut self) -> Vec<T> {
        self.entries.values_mut().for_each(|entry| entry.cool_at = Time::default());
        self.trickled.0 = Time::default();
        self.pace.forget_times();
        self.enqueue_due(Time::NEVER)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let writes = self.candidates(Time::default()).map(|(at, _)| at);
        self.timers.first().map(|(at, _)| *at).into_iter().chain(writes).min()
    }

    fn state(&self, task: &T) -> TaskState {
        self.entries.get(task).map(|entry| entry.state).unwrap_or_default()
    }

    fn resume(&mut self, task: T) {
        self.set_timer(&task, None);
        let entry = self.entries.get_mut(&task);
        if let Some(entry @ TaskProgress { state: AwaitingWatch | Pausing(_), .. }) = entry {
            (entry.state, entry.is_enqueued) = (Idle, false);
        }
        self.enqueue(task);
    }

    fn set_timer(&mut self, task: &T, at: Option<Time>) {
        let Some(entry) = self.entries.get_mut(task).filter(|entry| entry.timer != at) else { return };
        if let Some(old) = std::mem::replace(&mut entry.timer, at) {
            self.timers.remove(&(old, task.clone()));
        }
        self.timers.extend(at.map(|at| (at, task.clone())));
    }
}

#[cfg(test)]
mod tests;
