//! Which object is looked at next, and which write goes out next.
//!
//! The agenda holds tasks, never writes. A write is worked out at the moment it can be sent, so it
//! is never outdated by waiting, and any number of changes to one object make one write. A task has
//! one write under way at most, and is not looked at again until the cache shows that write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::time::Duration;

use super::client::{Echo, Failure};
pub use super::pace::Urgency;
use super::pace::{Pace, TRICKLE};
use crate::api::Kind;
use crate::api::meta::Version;
use crate::engine::units::Time;

/// The least time between two writes of one task that are not urgent. It doubles while the task keeps changing.
const COOLDOWN: Duration = Duration::from_millis(250);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(4);
/// An object can be created and deleted inside a gap in the watch, and then no echo comes.
const ECHO_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    Ready(Urgency, u64),
    Writing(Urgency),
    /// Waits for its last write to show in the cache.
    Echoing,
    /// Serves a pause after a failure.
    Pausing(Urgency),
}

#[derive(Debug, Default)]
struct Lane {
    state: State,
    /// Whether it was touched while it was writing.
    touched: bool,
    failures: u8,
    /// How many writes that are not urgent it has made without a rest.
    streak: u8,
    cool_at: Time,
    timer: Option<Time>,
}

pub struct Agenda<T> {
    lanes: HashMap<T, Lane>,
    touched: Vec<T>,
    ready: BTreeMap<(Urgency, u64), T>,
    timers: BTreeSet<(Time, T)>,
    echoes: HashMap<&'static Kind, BTreeSet<(Version, T)>>,
    seen: HashMap<&'static Kind, Version>,
    pace: Pace,
    /// Since when writes that are not urgent have waited without one going out, and the urgency of the last.
    trickled: (Time, Urgency),
    sequence: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self {
            lanes: HashMap::new(),
            touched: Vec::new(),
            ready: BTreeMap::new(),
            timers: BTreeSet::new(),
            echoes: HashMap::new(),
            seen: HashMap::new(),
            pace: Pace::default(),
            trickled: (Time::default(), Urgency::Urgent),
            sequence: 0,
        }
    }
}

impl<T: Clone + Ord + Hash> Agenda<T> {
    /// Says that something which the task depends on has changed.
    pub fn touch(&mut self, task: T) {
        let lane = self.lanes.entry(task.clone()).or_default();
        if !std::mem::replace(&mut lane.touched, true) && matches!(lane.state, State::Idle | State::Ready(..)) {
            self.touched.push(task);
        }
    }

    /// Like `touch`, for a change that is not urgent. A task that will be looked at anyway is left until then.
    pub fn nudge(&mut self, task: T) {
        let is_due = |lane: &Lane| match lane.state {
            State::Idle => lane.timer.is_some_and(|at| at <= lane.cool_at),
            state => matches!(state, State::Ready(..)),
        };
        if !self.lanes.get(&task).is_some_and(is_due) {
            self.touch(task);
        }
    }

    /// Whether a task is in line for a write, which is worked out afresh when its turn comes.
    pub fn is_in_line(&self, task: &T) -> bool {
        matches!(self.state(task), State::Ready(..))
    }

    pub fn touched(&self) -> &[T] {
        &self.touched
    }

    /// The tasks to look at, in the order in which they were touched. Each must be given to `file`.
    pub fn take_touched(&mut self) -> Vec<T> {
        std::mem::take(&mut self.touched)
    }

    /// Records whether a task has something to write, and when to look at it again in any case.
    pub fn file(&mut self, task: T, write: Option<Urgency>, mut wake_at: Option<Time>, now: Time) {
        let lane = self.lanes.entry(task.clone()).or_default();
        lane.touched = false;
        let mut place = None;
        if let State::Ready(urgency, sequence) = std::mem::take(&mut lane.state) {
            self.ready.remove(&(urgency, sequence));
            place = Some(sequence);
        }
        match write {
            Some(urgency) if urgency == Urgency::Urgent || lane.cool_at <= now => {
                if urgency != Urgency::Urgent
                    && self.ready.range((Urgency::Status, 0)..).next().is_none()
                    && place.is_none()
                {
                    self.trickled.0 = now;
                }
                self.sequence += 1;
                let sequence = place.unwrap_or(self.sequence);
                lane.state = State::Ready(urgency, sequence);
                self.ready.insert((urgency, sequence), task.clone());
            }
            Some(_) => wake_at = wake_at.into_iter().chain([lane.cool_at]).min(),
            None if lane.cool_at > now => wake_at = wake_at.into_iter().chain([lane.cool_at]).min(),
            None => (lane.failures, lane.streak) = (0, 0),
        }
        let idle = lane.state == State::Idle;
        self.set_timer(&task, wake_at);
        if idle && wake_at.is_none() {
            self.lanes.remove(&task);
        }
    }

    /// The task whose write should go out now. It must be given to `start` or to `file`.
    pub fn next(&self, now: Time) -> Option<T> {
        self.candidates().find(|(at, _)| *at <= now).map(|(_, task)| task.clone())
    }

    /// The writes that could be next, and from when: one whose turn it is to trickle out, and the most urgent.
    fn candidates(&self) -> impl Iterator<Item = (Time, &T)> {
        let after = |urgency: Urgency| self.ready.range((urgency, u64::MAX)..).next();
        let (trickled_at, last) = self.trickled;
        let trickle = after(last).or_else(|| after(Urgency::Urgent)).zip(self.pace.opens_at(Urgency::Urgent));
        let first =
            self.ready.first_key_value().and_then(|((urgency, _), task)| Some((self.pace.opens_at(*urgency)?, task)));
        trickle.map(|((_, task), at)| (at.max(trickled_at + TRICKLE), task)).into_iter().chain(first)
    }

    /// From when an Event may go out, unless something that matters more is waiting.
    pub fn leisure_at(&self) -> Option<Time> {
        let is_free = self.ready.keys().next().is_none_or(|(urgency, _)| *urgency == Urgency::Refresh);
        self.pace.opens_at(Urgency::Reason).filter(|_| is_free)
    }

    pub fn start(&mut self, task: &T, now: Time) {
        if let Some(lane) = self.lanes.get_mut(task)
            && let State::Ready(urgency, sequence) = lane.state
        {
            self.ready.remove(&(urgency, sequence));
            lane.state = State::Writing(urgency);
            self.pace.start(urgency, now);
            if urgency != Urgency::Urgent {
                self.trickled = (now, urgency);
            }
            self.set_timer(task, None);
        }
    }

    pub fn finish(&mut self, task: T, outcome: &Result<Echo, Failure>, now: Time) {
        let Some(lane) = self.lanes.get_mut(&task) else { return };
        let State::Writing(urgency) = std::mem::take(&mut lane.state) else { return };
        self.pace.finish(urgency, outcome, now);
        let touched = std::mem::take(&mut lane.touched);
        match outcome {
            Ok(echo) => {
                lane.failures = 0;
                if urgency != Urgency::Urgent {
                    lane.cool_at = now + LONGEST_COOLDOWN.min(COOLDOWN * (1 << lane.streak.min(16)));
                    lane.streak = lane.streak.saturating_add(1);
                }
                match echo.filter(|(kind, version)| self.seen.get(kind) < Some(version)) {
                    Some((kind, version)) => {
                        lane.state = State::Echoing;
                        self.echoes.entry(kind).or_default().insert((version, task.clone()));
                        self.set_timer(&task, Some(now + ECHO_TIMEOUT));
                    }
                    None => self.touch(task),
                }
            }
            Err(Failure::Stale(_)) if touched => self.touch(task),
            // The server has said when to come back, and a longer wait would count against the work.
            Err(Failure::Busy(pause)) => {
                (lane.state, lane.failures) = (State::Pausing(urgency), lane.failures.max(1));
                self.set_timer(&task, Some(now + *pause));
            }
            Err(failure) => {
                // The change that made a write stale is on its way, and ends the pause.
                if !matches!(failure, Failure::Stale(_)) {
                    lane.state = State::Pausing(urgency);
                }
                let pause = LONGEST_RETRY.min(FIRST_RETRY * (1 << lane.failures.min(16)));
                lane.failures = lane.failures.saturating_add(1);
                self.set_timer(&task, Some(now + pause));
            }
        }
    }

    /// Says that the cache of a kind has reached a version.
    pub fn saw(&mut self, kind: &'static Kind, version: Version) {
        self.seen.insert(kind, version);
        while let Some(waiting) =
            self.echoes.get_mut(kind).filter(|all| all.first().is_some_and(|(awaited, _)| *awaited <= version))
        {
            if let Some((_, task)) = waiting.pop_first().filter(|(_, task)| self.state(task) == State::Echoing) {
                self.release(task);
            }
        }
    }

    /// Whether the cache may not yet show all that the task has written.
    pub fn is_unsettled(&self, task: &T) -> bool {
        matches!(self.state(task), State::Writing(_) | State::Echoing)
    }

    /// The tasks whose urgent write is due, under way, or to be tried again.
    pub fn urgent(&self) -> impl Iterator<Item = &T> {
        let is_urgent = |lane: &Lane| {
            matches!(
                lane.state,
                State::Ready(Urgency::Urgent, _) | State::Writing(Urgency::Urgent) | State::Pausing(Urgency::Urgent)
            )
        };
        self.lanes.iter().filter(move |(_, lane)| is_urgent(lane)).map(|(task, _)| task)
    }

    /// Whether the task's last write failed.
    pub fn has_failed(&self, task: &T) -> bool {
        self.lanes.get(task).is_some_and(|lane| lane.failures > 0)
    }

    /// Touches the tasks whose time has come, and returns them.
    pub fn ring(&mut self, now: Time) -> Vec<T> {
        let due: Vec<T> = self.timers.iter().take_while(|(at, _)| *at <= now).map(|(_, task)| task.clone()).collect();
        due.iter().for_each(|task| self.release(task.clone()));
        due
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.candidates().map(|(at, _)| at)).min()
    }

    fn state(&self, task: &T) -> State {
        self.lanes.get(task).map(|lane| lane.state).unwrap_or_default()
    }

    fn release(&mut self, task: T) {
        self.set_timer(&task, None);
        if let Some(lane) =
            self.lanes.get_mut(&task).filter(|lane| matches!(lane.state, State::Echoing | State::Pausing(_)))
        {
            (lane.state, lane.touched) = (State::Idle, false);
        }
        self.touch(task);
    }

    fn set_timer(&mut self, task: &T, at: Option<Time>) {
        let Some(lane) = self.lanes.get_mut(task).filter(|lane| lane.timer != at) else { return };
        if let Some(old) = std::mem::replace(&mut lane.timer, at) {
            self.timers.remove(&(old, task.clone()));
        }
        self.timers.extend(at.map(|at| (at, task.clone())));
    }
}

#[cfg(test)]
mod tests;
