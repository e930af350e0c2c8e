//! How long each job waits for nodes while there is quota for it. Jobs that ask for the same share one clock.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::engine::Engine;
use crate::engine::units::Time;
use crate::engine::workload::{Rank, Shape};

#[derive(Default)]
pub struct NodeWaits {
    /// By the address of the shape that they share.
    lines: HashMap<*const Shape, Line>,
    since: Time,
}

#[derive(Default)]
struct Line {
    clock: Duration,
    /// Each with the clock as it joined, and its time as the only one that lacked nodes.
    jobs: BTreeMap<Rank, (Duration, Duration)>,
    all_lack: bool,
    /// Under StrictFIFO, the others wait for this one.
    first_lacks: Option<Rank>,
}

impl NodeWaits {
    pub fn advance(&mut self, now: Time) {
        let span = now.since(std::mem::replace(&mut self.since, now));
        for line in self.lines.values_mut() {
            if line.all_lack {
                line.clock += span;
            } else if let Some((_, alone)) = line.first_lacks.and_then(|first| line.jobs.get_mut(&first)) {
                *alone += span;
            }
        }
    }

    pub fn join(&mut self, shape: &Arc<Shape>, rank: Rank) {
        let line = self.lines.entry(Arc::as_ptr(shape)).or_default();
        line.jobs.insert(rank, (line.clock, Duration::ZERO));
    }

    /// Returns how long it has lacked nodes.
    pub fn leave(&mut self, shape: &Arc<Shape>, rank: Rank) -> Option<Duration> {
        let line = self.lines.get_mut(&Arc::as_ptr(shape))?;
        let waited = line.jobs.remove(&rank).map(|(joined, alone)| line.clock - joined + alone);
        if line.jobs.is_empty() {
            self.lines.remove(&Arc::as_ptr(shape));
        }
        waited
    }

    /// For an engine that has decided.
    pub fn measure(&mut self, engine: &mut Engine) {
        let mut lacks = |rank: &Rank| engine.lacks_only_nodes(rank.id);
        for line in self.lines.values_mut() {
            let mut ranks = line.jobs.keys();
            line.all_lack = ranks.next_back().is_some_and(&mut lacks);
            line.first_lacks = ranks.next().copied().filter(|first| !line.all_lack && lacks(first));
        }
    }
}
