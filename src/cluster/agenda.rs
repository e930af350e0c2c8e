//! Which object is looked at next, and which write goes out next.
//!
//! The agenda holds tasks, never writes. A write is worked out at the moment it can be sent, so it
//! is never outdated by waiting, and any number of changes to one object make one write. A task has
//! one write under way at most, and is not looked at again until the cache shows that write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::time::Duration;

use super::client::{Echo, Failure};
use crate::api::Kind;
use crate::api::meta::Version;
use crate::engine::units::Time;

const MOST_WRITES: usize = 32;
/// Anything but an urgent write waits until fewer than this are under way.
const MOST_WRITES_AT_LEISURE: usize = 4;
/// The least time between two writes of one task that are not urgent.
const COOLDOWN: Duration = Duration::from_millis(500);
/// The least time between any two writes that only bring numbers up to date.
const REFRESH_GAP: Duration = Duration::from_millis(20);
/// An object can be created and deleted inside a gap in the watch, and then no echo comes.
const ECHO_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Starts or stops work, or frees quota.
    Urgent,
    /// The status of a queue or of a running group.
    Status,
    /// A new reason for waiting.
    Reason,
    /// New numbers for the same reason.
    Refresh,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    Ready(Urgency, u64),
    Writing(Urgency),
    /// Waits for its last write to show in the cache.
    Echoing,
    /// Serves a pause after a failure.
    Pausing,
}

#[derive(Debug, Default)]
struct Lane {
    state: State,
    /// Whether it was touched while it was writing.
    touched: bool,
    failures: u32,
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
    writing: usize,
    refresh_at: Time,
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
            writing: 0,
            refresh_at: Time::default(),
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
                self.sequence += 1;
                let sequence = place.unwrap_or(self.sequence);
                lane.state = State::Ready(urgency, sequence);
                self.ready.insert((urgency, sequence), task.clone());
            }
            Some(_) => wake_at = wake_at.into_iter().chain([lane.cool_at]).min(),
            None if lane.cool_at > now => wake_at = wake_at.into_iter().chain([lane.cool_at]).min(),
            None => lane.failures = 0,
        }
        let idle = lane.state == State::Idle;
        self.set_timer(&task, wake_at);
        if idle && wake_at.is_none() {
            self.lanes.remove(&task);
        }
    }

    /// The task whose write should go out now. It must be given to `start` or to `file`.
    pub fn next(&self, now: Time) -> Option<T> {
        let ((urgency, _), task) = self.ready.first_key_value()?;
        let may_go = match urgency {
            Urgency::Urgent => self.writing < MOST_WRITES,
            Urgency::Status | Urgency::Reason => self.writing < MOST_WRITES_AT_LEISURE,
            Urgency::Refresh => self.writing < MOST_WRITES_AT_LEISURE && self.refresh_at <= now,
        };
        may_go.then(|| task.clone())
    }

    /// Whether nothing that matters more than an Event is waiting.
    pub fn has_leisure(&self) -> bool {
        self.writing < MOST_WRITES_AT_LEISURE
            && self.ready.keys().next().is_none_or(|(urgency, _)| *urgency == Urgency::Refresh)
    }

    pub fn start(&mut self, task: &T, now: Time) {
        if let Some(lane) = self.lanes.get_mut(task)
            && let State::Ready(urgency, sequence) = lane.state
        {
            self.ready.remove(&(urgency, sequence));
            lane.state = State::Writing(urgency);
            self.writing += 1;
            if urgency == Urgency::Refresh {
                self.refresh_at = now + REFRESH_GAP;
            }
            self.set_timer(task, None);
        }
    }

    pub fn finish(&mut self, task: T, outcome: &Result<Echo, Failure>, now: Time) {
        let Some(lane) = self.lanes.get_mut(&task) else { return };
        let State::Writing(urgency) = std::mem::take(&mut lane.state) else { return };
        self.writing -= 1;
        let touched = std::mem::take(&mut lane.touched);
        match outcome {
            Ok(echo) => {
                lane.failures = 0;
                if urgency != Urgency::Urgent {
                    lane.cool_at = now + COOLDOWN;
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
            Err(failure) => {
                // The change that made a write stale is on its way, and ends the pause.
                if !matches!(failure, Failure::Stale(_)) {
                    lane.state = State::Pausing;
                }
                let pause = LONGEST_RETRY.min(FIRST_RETRY * (1 << lane.failures.min(16)));
                lane.failures += 1;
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

    /// Touches the tasks whose time has come, and returns them.
    pub fn ring(&mut self, now: Time) -> Vec<T> {
        let due: Vec<T> = self.timers.iter().take_while(|(at, _)| *at <= now).map(|(_, task)| task.clone()).collect();
        due.iter().for_each(|task| self.release(task.clone()));
        due
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let paced =
            self.ready.keys().next().is_some_and(|(urgency, _)| *urgency == Urgency::Refresh) && self.has_leisure();
        self.timers.first().map(|(at, _)| *at).into_iter().chain(paced.then_some(self.refresh_at)).min()
    }

    fn state(&self, task: &T) -> State {
        self.lanes.get(task).map(|lane| lane.state).unwrap_or_default()
    }

    fn release(&mut self, task: T) {
        self.set_timer(&task, None);
        if let Some(lane) =
            self.lanes.get_mut(&task).filter(|lane| matches!(lane.state, State::Echoing | State::Pausing))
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
