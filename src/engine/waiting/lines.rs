//! One queue's waiting workloads, in lines of one shape, and which of them are worth trying.
//!
//! Only the head of a line is ever tried: if it cannot start, neither can those behind it. So the
//! cost of an event grows with the number of shapes at most, and not with the backlog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::heads::{Heads, LineId, Threshold};
use crate::engine::quota::{Score, Slot};
use crate::engine::reason::Wait;
use crate::engine::units::{Amount, IdMap, LocalQueueName, Priority, Resources, Tally};
use crate::engine::workload::{Rank, Shape};

/// How many at the front of a line are told how much is free. Otherwise each admission would rewrite the whole backlog.
const FRONT: usize = 32;

#[derive(Debug)]
pub struct Line {
    pub shape: Arc<Shape>,
    pub members: BTreeSet<Rank>,
    /// The least quota that one of them takes, if the queue offers no choice of flavors.
    pub usage: Option<Tally<Slot>>,
    /// Why its head could not start when last tried.
    pub wait: Option<Wait>,
    /// The last `wait` that callers were told of.
    announced: Option<Wait>,
    pub crowding: Option<Crowding>,
    /// Whether the nodes have gained as much room as it lacked, so that its next search is not put off.
    pub has_prospects: bool,
}

/// What would have to change for a line that found no room on the nodes.
#[derive(Debug)]
pub struct Crowding {
    /// The mark of the nodes that lost pods, up to which they are counted.
    pub seen: u64,
    /// It needs room for so many more pods, of this set or else of any.
    pub missing: u32,
    pub set: Option<usize>,
    /// For each slot of its queue, what it needs and how much of that was free.
    pub quota: Vec<(Slot, Amount, Amount)>,
}

impl Line {
    pub fn is_at_front(&self, rank: Rank) -> bool {
        self.members.iter().nth(FRONT).is_none_or(|behind| rank < *behind)
    }
}

#[derive(Debug, Default)]
pub struct Lines {
    lines: IdMap<LineId, Line>,
    by_shape: IdMap<Arc<Shape>, LineId>,
    heads: Heads,
    /// Under usage-based fair sharing, the heads stand here instead, with the score of their LocalQueue.
    rivals: BTreeMap<LocalQueueName, (Score, Heads)>,
    reworded: BTreeSet<LineId>,
    next_id: u64,
    least: OnceLock<Option<Least>>,
}

/// No line of a queue takes less quota than this, or takes it for a shorter time.
#[derive(Debug)]
pub struct Least {
    pub usage: Tally<Slot>,
    pub limit: Option<Duration>,
}

impl Lines {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn get(&self, id: LineId) -> &Line {
        &self.lines[&id]
    }

    pub fn all(&self) -> impl Iterator<Item = &Line> {
        self.lines.values()
    }

    pub fn get_mut(&mut self, id: LineId) -> &mut Line {
        self.lines.get_mut(&id).expect("the line has members")
    }

    /// For one that may have lost its last member.
    pub fn find(&self, id: LineId) -> Option<&Line> {
        self.lines.get(&id)
    }

    /// After an edit, any node may have room.
    pub fn forget_crowding(&mut self) {
        self.lines.values_mut().for_each(|line| line.crowding = None);
    }

    pub fn insert(&mut self, rank: Rank, shape: &Arc<Shape>, usage: impl FnOnce() -> Option<Tally<Slot>>) -> LineId {
        let id = *self.by_shape.entry(shape.clone()).or_insert_with(|| {
            self.next_id += 1;
            self.least.take();
            LineId(self.next_id)
        });
        let empty = || Line {
            shape: shape.clone(),
            members: BTreeSet::new(),
            usage: usage(),
            wait: None,
            announced: None,
            crowding: None,
            has_prospects: false,
        };
        self.lines.entry(id).or_insert_with(empty);
        self.edit(id, |members| members.insert(rank));
        id
    }

    pub fn remove(&mut self, id: LineId, rank: Rank) {
        self.edit(id, |members| members.remove(&rank));
    }

    fn edit(&mut self, id: LineId, change: impl FnOnce(&mut BTreeSet<Rank>) -> bool) {
        let Some(line) = self.lines.get_mut(&id) else { return };
        let before = line.members.first().copied();
        change(&mut line.members);
        if line.members.len() >= FRONT {
            self.reworded.insert(id);
        }
        let after = line.members.first().copied();
        if before == after {
            return;
        }
        match &line.shape.local_queue {
            None => self.heads.replace(id, before, after),
            Some(name) => {
                let (_, heads) = self.rivals.entry(name.clone()).or_default();
                heads.replace(id, before, after);
                if heads.is_empty() {
                    self.rivals.remove(name);
                }
            }
        }
        if after.is_none() {
            self.by_shape.remove(&line.shape);
            self.lines.remove(&id);
            self.least.take();
            self.reworded.remove(&id);
        }
    }

    /// Makes every line worth trying again.
    pub fn wake(&mut self) {
        self.heads.wake();
        self.rivals.values_mut().for_each(|(_, heads)| heads.wake());
    }

    pub fn members(&self) -> impl Iterator<Item = Rank> {
        self.lines.values().flat_map(|line| line.members.iter().copied())
    }

    /// Has every member told its reason again, even if that of its line stays the same.
    pub fn retell(&mut self) {
        self.lines.values_mut().for_each(|line| line.announced = None);
        self.reworded.extend(self.lines.keys());
    }

    /// Makes no line worth trying.
    pub fn rest(&mut self) {
        self.heads.rest();
        self.rivals.values_mut().for_each(|(_, heads)| heads.rest());
    }

    /// Whether the work of several LocalQueues takes turns.
    pub fn has_rivals(&self) -> bool {
        self.rivals.len() > 1
    }

    /// Scores one LocalQueue afresh, or all.
    pub fn rescore(&mut self, only: Option<&LocalQueueName>, score: impl Fn(&LocalQueueName) -> Score) {
        let rivals = self.rivals.iter_mut().filter(|(name, _)| only.is_none_or(|only| only == *name));
        rivals.for_each(|(name, rival)| rival.0 = score(name));
    }

    /// The first head that is worth trying.
    pub fn peek(&self) -> Option<(Rank, LineId)> {
        let rivals = self.rivals.values().filter_map(|(score, heads)| Some((*score, heads.peek()?)));
        self.heads.peek().or_else(|| rivals.min().map(|(_, head)| head))
    }

    /// Moves on from the head that `peek` gave, and notes what stops it.
    pub fn pass_over(&mut self, rank: Rank, id: LineId, threshold: Threshold) {
        self.heads.set_threshold(rank, threshold);
        self.heads_of(id).pass_over(rank);
    }

    /// Moves on from all the next heads that are still stopped by the same. Returns whether there were any.
    ///
    /// Where LocalQueues take turns, the next head may be another's, so none is skipped.
    pub fn skip(&mut self, is_unmet: impl FnMut(&Tally<Slot>, Priority) -> bool) -> bool {
        self.heads.skip(is_unmet)
    }

    /// `None` if some line has a choice of flavors, or needs nodes.
    pub fn least(&self) -> Option<&Least> {
        let find = || {
            let each = self.lines.values().map(|line| {
                line.usage.as_ref().filter(|_| !line.shape.needs_nodes()).map(|usage| (usage, line.shape.limit))
            });
            let (mut usage, mut limit) = each.clone().next()?.map(|(usage, limit)| (usage.clone(), limit))?;
            for line in each {
                let (other, lasts) = line?;
                usage.cut_to(other);
                limit = limit.into_iter().chain(lasts).min();
            }
            Some(Least { usage, limit })
        };
        self.least.get_or_init(find).as_ref()
    }

    /// Whether some head has not been tried since it became one.
    pub fn has_fresh(&self) -> bool {
        self.heads.has_fresh() || self.rivals.values().any(|(_, heads)| heads.has_fresh())
    }

    /// Those that stand in the order of their ranks alone, if that is all of them.
    pub fn by_rank(&mut self) -> Option<&mut Heads> {
        self.rivals.is_empty().then_some(&mut self.heads)
    }

    /// Usages and thresholds apply only under the resource groups that they were found in.
    pub fn regroup(&mut self, usage: impl Fn(&Shape) -> Option<Tally<Slot>>) {
        self.least.take();
        self.lines.values_mut().for_each(|line| line.usage = usage(&line.shape));
        let heads = self.lines.values().filter_map(|line| line.members.first());
        heads.for_each(|head| self.heads.set_threshold(*head, None));
    }

    fn heads_of(&mut self, id: LineId) -> &mut Heads {
        let rival = self.lines[&id].shape.local_queue.as_ref().and_then(|name| self.rivals.get_mut(name));
        rival.map_or(&mut self.heads, |(_, heads)| heads)
    }

    /// Records why that head cannot start, and moves on.
    pub fn block(&mut self, rank: Rank, id: LineId, wait: Wait) {
        if !wait.reason.is_short_of_quota() {
            self.heads.set_threshold(rank, None);
        }
        self.heads_of(id).pass_over(rank);
        if let Some(line) = self.lines.get_mut(&id) {
            if line.announced.as_ref() != Some(&wait) {
                self.reworded.insert(id);
            }
            line.wait = Some(wait);
        }
    }

    /// The members whose reason may differ from the one that they last got from here.
    pub fn take_reworded(&mut self) -> Vec<Rank> {
        let gist = |wait: &Option<Wait>| wait.as_ref().map(|wait| wait.reason.seen_from_afar(Resources::default()));
        let mut members = Vec::new();
        for id in std::mem::take(&mut self.reworded) {
            let Some(line) = self.lines.get_mut(&id) else { continue };
            let before = std::mem::replace(&mut line.announced, line.wait.clone());
            let most = if gist(&before) == gist(&line.wait) { 2 * FRONT } else { usize::MAX };
            members.extend(line.members.iter().take(most));
        }
        members
    }
}
