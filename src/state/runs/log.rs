//! The runs of the batch that is being filled, and those that wait behind it.
//!
//! A batch is written again whole for each few runs, until it is full. Only the watch says how much of it is stored, so
//! a write whose answer is lost does no harm. Each leader begins a batch of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::api::history::{BatchSpec, RunBatch, RunRecord};
use crate::api::meta::Version;
use crate::api::{Key, Stamp};
use crate::engine::units::Time;
use crate::state::store::Edit;

const MOST_RUNS: usize = 500;
const MOST_BYTES: usize = 512 << 10;
/// A batch is deleted whole, so none spans much more than this.
const LONGEST_SPAN_MILLIS: i64 = 86_400_000;
/// What may wait in memory while no batch can be stored.
const MOST_WAITING_BYTES: usize = 64 << 20;
/// What etcd holds of a batch beside its runs.
const OVERHEAD: u64 = 1024;

struct Line {
    json: Arc<str>,
    started: Stamp,
    ended: Stamp,
}

#[derive(Default)]
pub struct Log {
    /// Whether the batches have been listed, or are known not to be served.
    pub is_read: bool,
    /// Until they are, this goes by the settings alone.
    pub is_kept: bool,
    /// When this process began to lead.
    pub term: Time,
    /// The latest that the watch of Workloads has shown, and that a stored batch is complete up to.
    pub seen_version: Version,
    pub stored_version: Version,
    /// Of all batches.
    pub bytes: u64,
    pub lost: u64,
    /// How many lines deleted Workloads wait for, and when some were last stored.
    pub wanted: u64,
    pub stored_at: Time,
    lines: VecDeque<Line>,
    line_bytes: usize,
    /// How many lines went into earlier batches, and how many of the rest are stored.
    closed: u64,
    stored: usize,
    /// The last end in an earlier batch.
    after: Option<Stamp>,
    lost_until: Option<Stamp>,
}

/// The batch as it is to be written. Its size in bytes is still to be filled in.
#[derive(Debug)]
pub struct Draft {
    pub key: Key,
    pub spec: BatchSpec,
    pub lines: Vec<Arc<str>>,
    pub is_full: bool,
}

impl Log {
    /// Names sort as the batches were begun.
    fn key(&self) -> Key {
        Key::cluster(&format!("{:013}-{:010}", self.term.0, self.closed))
    }

    pub fn added(&self) -> u64 {
        self.closed + self.lines.len() as u64
    }

    pub fn stored(&self) -> u64 {
        self.closed + self.stored as u64
    }

    pub fn add(&mut self, record: &RunRecord) {
        let (started, ended) = (record.run.started, record.run.ended);
        let is_old = |first: &Line| ended.time().0 - first.ended.time().0 > LONGEST_SPAN_MILLIS;
        if self.stored == self.lines.len() && self.lines.front().is_some_and(is_old) {
            self.close();
        }
        match serde_json::to_string(record) {
            Ok(json) if self.line_bytes < MOST_WAITING_BYTES => {
                self.line_bytes += json.len();
                self.lines.push_back(Line { json: json.into(), started, ended });
            }
            _ => (self.lost, self.lost_until) = (self.lost + 1, self.lost_until.max(Some(ended))),
        }
    }

    /// How many lines the open batch takes, if there are enough to fill it.
    fn capacity(&self) -> Option<usize> {
        let mut bytes = 0;
        let fills = |(at, line): &(usize, &Line)| {
            bytes += line.json.len();
            bytes >= MOST_BYTES || at + 1 == MOST_RUNS
        };
        self.lines.iter().enumerate().find(fills).map(|(at, _)| at + 1)
    }

    /// `None` if all is stored.
    pub fn draft(&self) -> Option<Draft> {
        (self.is_read && self.is_kept && self.stored < self.lines.len()).then_some(())?;
        let capacity = self.capacity();
        let lines = || self.lines.iter().take(capacity.unwrap_or(usize::MAX));
        let spec = BatchSpec {
            count: lines().len() as u32,
            bytes: 0,
            first_start: lines().map(|line| line.started).min()?,
            last_end: lines().map(|line| line.ended.max(line.started)).max()?,
            after: self.after.unwrap_or(self.term.into()),
            lost_until: self.lost_until,
            workload_version: if lines().len() == self.lines.len() { self.seen_version } else { self.stored_version },
        };
        let lines = lines().map(|line| line.json.clone()).collect();
        Some(Draft { key: self.key(), spec, lines, is_full: capacity.is_some() })
    }

    pub fn see(&mut self, edit: &Edit<RunBatch>) {
        let [old, new] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|batch| &batch.body.spec));
        let [before, after] = [old, new].map(|it| it.map_or(0, |spec| u64::from(spec.bytes) + OVERHEAD));
        self.bytes = self.bytes + after - before;
        self.stored_version = new.map(|spec| spec.workload_version).unwrap_or_default().max(self.stored_version);
        match new {
            Some(spec) if edit.key != self.key() => self.after = self.after.max(Some(spec.last_end.max(spec.after))),
            Some(spec) => {
                self.stored = (spec.count as usize).min(self.lines.len());
                if Some(self.stored) == self.capacity() {
                    self.close();
                }
            }
            None if edit.key == self.key() => self.close(),
            None => {}
        }
    }

    fn close(&mut self) {
        for line in self.lines.drain(..self.stored) {
            self.after = Some(self.after.unwrap_or(self.term.into()).max(line.ended));
            self.line_bytes -= line.json.len();
        }
        self.closed += std::mem::take(&mut self.stored) as u64;
    }
}
