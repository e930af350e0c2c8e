//! Which states of one kind of object Muster could have had in mind when it decided.
//!
//! A watch lags by any amount, but keeps order. So Muster knows some state between the present one and the last that
//! it has shown itself to know: by taking the Lease, after which it lists everything, or by what it has written.

use std::collections::BTreeMap;

/// All objects of the kind, by name.
pub type State<T> = BTreeMap<String, T>;

/// How far a watch is proven to have come, over time.
#[derive(Default)]
pub struct Progress(Vec<(u64, u64)>);

impl Progress {
    /// By revision `at`, it had come to `seen`.
    pub fn prove(&mut self, at: u64, seen: u64) {
        if seen > self.by(at) {
            self.0.push((at, seen));
        }
    }

    pub fn by(&self, revision: u64) -> u64 {
        self.0[..self.0.partition_point(|(at, _)| *at <= revision)].last().map_or(0, |(_, seen)| *seen)
    }
}

pub struct Known<T> {
    /// Each with the revision that brought it about.
    states: Vec<(u64, State<T>)>,
    changed_at: BTreeMap<String, u64>,
    pub progress: Progress,
}

impl<T> Default for Known<T> {
    fn default() -> Self {
        Self { states: vec![(0, State::new())], changed_at: BTreeMap::new(), progress: Progress::default() }
    }
}

impl<T: Clone + PartialEq> Known<T> {
    pub fn set(&mut self, revision: u64, name: &str, value: Option<T>) {
        if self.now().get(name) == value.as_ref() {
            return;
        }
        let mut state = self.now().clone();
        state.remove(name);
        state.extend(value.map(|value| (name.into(), value)));
        self.states.push((revision, state));
        self.changed_at.insert(name.into(), revision);
    }

    /// Muster has written that it knows this object as it is.
    pub fn acknowledge(&mut self, revision: u64, name: &str) {
        self.progress.prove(revision, self.changed_at.get(name).copied().unwrap_or_default());
    }

    pub fn now(&self) -> &State<T> {
        &self.states[self.states.len() - 1].1
    }

    /// The states from that of a revision on, newest first.
    pub fn stored_since(&self, revision: u64) -> impl Iterator<Item = &State<T>> {
        let first = self.states.partition_point(|(at, _)| *at <= revision) - 1;
        self.states[first..].iter().rev().map(|(_, state)| state)
    }

    /// The states in which a decision could have been made that came after a revision, newest first.
    pub fn knowable(&self, decided_after: u64) -> impl Iterator<Item = &State<T>> {
        self.stored_since(self.progress.by(decided_after))
    }
}
