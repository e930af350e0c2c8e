//! Holds Muster to its promises, from the stored history alone, after every change.
//!
//! It keeps [`books`] of its own, and every state of the [`settings`] that Muster [could have known](known). The rules
//! that must hold at each change are in [`admissions`], [`stops`], [`claims`], [`placement`], [`moves`], [`growths`], [`ranks`] and [`manners`], and
//! those that must come to hold in [`rest`], [`stuck`] and [`hours`].

mod admissions;
mod books;
mod claims;
mod growths;
mod hours;
mod known;
mod manners;
mod moves;
mod placement;
mod places;
mod quota;
mod ranks;
mod rest;
mod settings;
mod stops;
mod stories;
mod stuck;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, anyhow};
pub use books::Work;
use claims::Claim;
use hours::Hours;
use muster_e2e::{Change, View, kinds::*};
use placement::Placed;
use settings::Settings;
use stories::Stories;

use crate::stage::QUEUE_POLICY;

pub const KINDS: &[Kind] = &[
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    RESOURCE_FLAVOR,
    QUEUE_POLICY,
    BUDGET,
    ADMISSION_CHECK,
    WORKLOAD_PRIORITY_CLASS,
    RESOURCE_QUOTA,
    NODE,
    LEASE,
    WORKLOAD,
    JOB,
    POD_GROUP,
    STATEFUL_SET,
    POD,
];

/// How often each rule had something to judge.
#[derive(Debug, Default)]
pub struct Seen {
    changes: usize,
    admissions: usize,
    borrowing_admissions: usize,
    /// Those for which Muster could have known only one state of their cohort tree.
    admissions_under_one_limit: usize,
    /// Those of work that claims devices.
    admissions_of_claims: usize,
    /// Growths that were added to the work that they are for.
    growths: usize,
    passed_checks: usize,
    waits_for_nodes: usize,
    pods: usize,
    /// Pods that the Job controller made for a Job that was deleted already, or twice. Nobody can charge those.
    stragglers: usize,
    /// Pods beyond their reservation, beside one that terminates: those that Muster let in, and those that had no gate.
    replacements: usize,
    unheld_replacements: usize,
    stranded_pods: usize,
    /// Members of a rendezvous.
    ranked_pods: usize,
    deleted_pods: usize,
    completed_jobs: usize,
    evictions: BTreeMap<String, usize>,
    /// Those of which it could tell whether they could have been spared.
    weighed_victims: usize,
    /// Claims that were lost after evictions, when their ground had shifted.
    excused_claims: usize,
    reasons: usize,
    leaders: usize,
    pub placed: Placed,
}

#[derive(Default)]
pub struct Observer {
    pub seen: Seen,
    pub stories: Stories,
    pub hours: Hours,
    settings: Settings,
    /// By the name of the piece, for as long as it has an object.
    works: BTreeMap<String, Work>,
    gone: HashMap<String, Work>,
    /// The piece that each object belongs to, by UID. An orphan no longer says so itself.
    pieces: HashMap<String, String>,
    /// The pieces that their tenants have set out to delete.
    withdrawn: HashSet<String>,
    /// By the UID of the preemptor.
    claims: HashMap<String, Claim>,
    /// When each Workload was last moved, by UID.
    moved: HashMap<String, Duration>,
    /// Since when each piece has been stuck.
    stuck: HashMap<String, Duration>,
    /// No work counts as stuck meanwhile.
    pub is_server_down: bool,
    leader: String,
    /// The revision at which the present leader took the Lease.
    term: u64,
    revision: u64,
    /// When the latest change was seen. It only ever excuses what Muster does after a timeout.
    now: Duration,
}

/// One change to one piece.
struct Step<'a> {
    change: &'a Change,
    before: &'a Work,
    after: &'a Work,
}

impl Step<'_> {
    fn reserves(&self) -> bool {
        self.after.has_admission() && !self.before.has_admission()
    }

    fn moves_in(&self) -> bool {
        self.before.is_moving() && self.after.has_admission() && !self.after.is_evicted()
    }

    fn evicts(&self) -> bool {
        self.after.is_evicted() && !self.before.is_evicted()
    }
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
    pub fn see(&mut self, change: &Change, now: Duration) -> Result<()> {
        self.seen.changes += 1;
        (self.revision, self.now) = (change.revision(), now);
        self.stories.advance(self.revision, now);
        match change.kind {
            LEASE if change.name() == "muster" => self.follow_lease(change.text("/spec/holderIdentity")),
            LEASE => {}
            WORKLOAD | JOB | POD_GROUP | STATEFUL_SET | POD => {
                let piece = self
                    .pieces
                    .entry(change.uid().into())
                    .or_insert_with(|| growths::piece_of(change).unwrap_or_else(|| books::piece_of(change).into()));
                let piece = piece.clone();
                self.stories.tell(&piece, change);
                self.follow_work(&piece, change)?;
                if books::is_extra(change, &piece) {
                    self.follow_work(change.name(), change)?;
                } else if let Some(own) = self.works.get_mut(change.name()).filter(|_| change.name() != piece) {
                    own.forget(change);
                    if own.objects().next().is_none() {
                        self.works.remove(change.name());
                    }
                }
            }
            _ => {
                self.settings.follow(change);
                self.follow_debt(matches!(change.kind, CLUSTER_QUEUE | COHORT));
            }
        }
        Ok(())
    }

    pub fn work(&self, piece: &str) -> Option<&Work> {
        self.works.get(piece).or(self.gone.get(piece))
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Change> {
        self.works.values().flat_map(|work| &work.workload)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Change> {
        self.works.values().flat_map(Work::pods)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Change> {
        self.settings.all(NODE)
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// An object that is no part of any work.
    pub fn setting(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Change> {
        self.settings.get(kind, namespace, name)
    }

    /// A tenant says so before it deletes a piece, since the history does not show who deleted an object.
    pub fn withdraw(&mut self, piece: &str) {
        self.withdrawn.insert(piece.into());
        self.stories.add(piece, "its tenant deletes it".into());
    }

    fn follow_lease(&mut self, holder: &str) {
        if holder != self.leader {
            (self.leader, self.term) = (holder.into(), self.revision);
            self.seen.leaders += usize::from(!holder.is_empty());
            self.settings.list_all(self.revision);
            self.stories.note(format!("the Lease is held by {holder:?}"));
        }
    }

    fn follow_work(&mut self, piece: &str, change: &Change) -> Result<()> {
        let before = self.works.remove(piece).or_else(|| self.gone.remove(piece)).unwrap_or_else(|| Work::new(piece));
        let after = before.after(change, self.now);
        self.hours.follow(&before, &after, self.now);
        match after.objects().next() {
            Some(_) => self.works.insert(piece.into(), after.clone()),
            None => self.gone.insert(piece.into(), after.clone()),
        };
        self.judge(&Step { change, before: &before, after: &after }).map_err(|Breach { promise, what, other }| {
            let stories: String = [piece].into_iter().chain(other.as_deref()).map(|it| self.stories.of(it)).collect();
            anyhow!("promise {promise} is broken at revision {} by {piece}: {what}{stories}", self.revision)
        })
    }

    fn judge(&mut self, step: &Step) -> Verdict {
        self.judge_manners(step)?;
        if manners::is_bystander(step.after) {
            return Ok(());
        }
        self.follow_debt(step.reserves());
        self.judge_admission(step)?;
        self.judge_growth(step)?;
        self.judge_rank(step)?;
        self.judge_placement(step)?;
        self.judge_move(step)?;
        self.judge_stop(step)?;
        self.judge_claims(step)?;
        self.settings.follow_pod_watch(step);
        Ok(())
    }
}
