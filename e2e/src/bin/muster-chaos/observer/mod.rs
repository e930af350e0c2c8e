//! Holds Muster to its promises, from the stored history alone, after every change.
//!
//! It keeps [`books`] of its own. The rules that must hold at each change are in [`promises`] and [`claims`], and
//! those that must come to hold in [`rest`]. They know one resource, one flavor, one pod set and flat cohorts.

mod books;
mod claims;
mod promises;
mod rest;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, anyhow};
pub use books::Work;
use claims::Claim;
use muster_e2e::{Change, View, kinds::*};

pub const KINDS: &[Kind] = &[CLUSTER_QUEUE, LOCAL_QUEUE, RESOURCE_QUOTA, LEASE, WORKLOAD, JOB, POD_GROUP, POD];

/// How often each rule had something to judge.
#[derive(Debug, Default)]
pub struct Seen {
    changes: usize,
    admissions: usize,
    borrowing_admissions: usize,
    pods: usize,
    /// Pods that the Job controller made for a Job that was deleted already. Nobody can charge those.
    stragglers: usize,
    preemptions: usize,
    rollbacks: usize,
    reasons: usize,
    leaders: usize,
}

#[derive(Default)]
pub struct Observer {
    pub seen: Seen,
    /// ClusterQueues by name, and LocalQueues and ResourceQuotas by namespace.
    queues: BTreeMap<String, Change>,
    doors: BTreeMap<String, Change>,
    resource_quotas: BTreeMap<String, Change>,
    /// By the name of the piece, for as long as it has an object.
    works: BTreeMap<String, Work>,
    gone: HashMap<String, Work>,
    /// The piece that each object belongs to, by UID. An orphan no longer says so itself.
    pieces: HashMap<String, String>,
    /// By the UID of the preemptor.
    claims: HashMap<String, Claim>,
    leader: String,
    /// The revision at which the present leader took the Lease.
    term: u64,
    revision: u64,
    /// Lines of the story of each piece, and under the empty name those of the run.
    stories: HashMap<String, Vec<(u64, String)>>,
    told: HashMap<String, String>,
}

/// One change to one piece.
struct Step<'a> {
    piece: &'a str,
    change: &'a Change,
    before: &'a Work,
    after: &'a Work,
}

struct Breach {
    promise: u8,
    what: String,
    /// Another piece whose story matters.
    other: Option<String>,
}

type Verdict = Result<(), Breach>;

fn require(holds: bool, promise: u8, what: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Breach { promise, what: what(), other: None }) }
}

impl Observer {
    /// Takes in the next change, and fails if it breaks a promise.
    pub fn see(&mut self, change: &Change) -> Result<()> {
        self.seen.changes += 1;
        self.revision = change.revision();
        let namespace = change.text("/metadata/namespace").to_owned();
        match change.kind {
            CLUSTER_QUEUE => _ = self.queues.insert(change.name().into(), change.clone()),
            LOCAL_QUEUE => _ = self.doors.insert(namespace, change.clone()),
            RESOURCE_QUOTA => _ = self.resource_quotas.insert(namespace, change.clone()),
            LEASE if change.name() == "muster" => self.follow_lease(change.text("/spec/holderIdentity")),
            LEASE => {}
            _ => return self.follow_work(change),
        }
        Ok(())
    }

    pub fn work(&self, piece: &str) -> Option<&Work> {
        self.works.get(piece).or(self.gone.get(piece))
    }

    /// Puts a line into every story that spans this moment.
    pub fn note(&mut self, line: String) {
        self.stories.entry(String::new()).or_default().push((self.revision, format!("-- {line}")));
    }

    pub fn story(&self, piece: &str) -> String {
        let [own, run] = [piece, ""].map(|name| self.stories.get(name).map_or(&[][..], Vec::as_slice));
        // Faults linger, so the last few before it began may matter too.
        let first = run.partition_point(|line| Some(line) < own.first()).saturating_sub(3);
        let mut lines: Vec<_> = own.iter().chain(&run[first..]).collect();
        lines.sort_by_key(|(revision, _)| revision);
        let lines: String = lines.iter().map(|(revision, line)| format!("\n  {revision} {line}")).collect();
        format!("\nThe story of {piece}:{lines}")
    }

    fn follow_lease(&mut self, holder: &str) {
        if holder != self.leader {
            (self.leader, self.term) = (holder.into(), self.revision);
            self.seen.leaders += usize::from(!holder.is_empty());
            self.note(format!("the Lease is held by {holder:?}"));
        }
    }

    fn follow_work(&mut self, change: &Change) -> Result<()> {
        let piece = self.pieces.entry(change.uid().into()).or_insert_with(|| books::piece_of(change).into()).clone();
        let summary = change.summary();
        if self.told.insert(change.uid().into(), summary.clone()).as_ref() != Some(&summary) {
            let line = format!("{} {}: {summary}", change.kind.name, change.name());
            self.stories.entry(piece.clone()).or_default().push((self.revision, line));
        }

        let before = self.works.remove(&piece).or_else(|| self.gone.remove(&piece)).unwrap_or_default();
        let after = before.after(change);
        let shelf = after.clone();
        match after.objects().next() {
            Some(_) => self.works.insert(piece.clone(), shelf),
            None => self.gone.insert(piece.clone(), shelf),
        };
        let step = Step { piece: &piece, change, before: &before, after: &after };
        self.judge(&step).and_then(|()| self.judge_claims(&step)).map_err(|Breach { promise, what, other }| {
            let stories: String = [&piece].into_iter().chain(&other).map(|piece| self.story(piece)).collect();
            anyhow!("promise {promise} is broken at revision {} by {piece}: {what}{stories}", self.revision)
        })
    }
}
