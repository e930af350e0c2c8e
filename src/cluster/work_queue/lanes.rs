//! The writes that are ready, and whose turn it is.
//!
//! Each queue has a lane for each `Purpose`, and lanes take turns. That alone
//! would not spare a calm queue: its write would wait inside the API server, behind all that a busy one has under way.
//! So a lane is narrow.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::fast::FixedState;

use super::Urgency;
use crate::engine::units::Time;

/// How many urgent writes of a queue are under way at once.
const WIDTH: usize = 4;
/// A write that takes longer no longer counts, so that neither a distant server nor a hanging write stalls its queue.
const PATIENCE: Duration = Duration::from_millis(50);
/// However long they take. The rest is for other queues.
const MOST_WRITES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    #[default]
    Starts,
    /// Work whose eviction is stored. It goes before further evictions, since its time to drain is running.
    Stops,
    Evicts,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    queue: u64,
    purpose: Purpose,
}

impl Lane {
    pub fn new(queue: impl Hash, purpose: Purpose) -> Self {
        Self { queue: FixedState::default().hash_one(queue), purpose }
    }

    /// Whether it has only what the others leave of the queue's width, or else one write.
    fn yields(self) -> bool {
        self.purpose > Purpose::Stops
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub urgency: Urgency,
    pub lane: Lane,
    pub sequence: u64,
}

pub struct Lanes<T> {
    ready: BTreeMap<Place, T>,
    /// By urgency, the lane that had the last turn.
    served: [Lane; 4],
    /// By queue, when each urgent write that is under way began, and its purpose. Oldest first.
    under_way: HashMap<u64, Vec<(Time, Purpose)>>,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self { ready: BTreeMap::new(), served: Default::default(), under_way: HashMap::new() }
    }
}

impl<T> Lanes<T> {
    pub fn insert(&mut self, place: Place, task: T) {
        self.ready.insert(place, task);
    }

    pub fn remove(&mut self, place: Place) {
        self.ready.remove(&place);
    }

    pub fn most_urgent(&self) -> Option<Urgency> {
        self.ready.keys().next().map(|place| place.urgency)
    }

    /// The most urgent among those that are less so than this.
    pub fn below(&self, urgency: Urgency) -> Option<Urgency> {
        let last = Place { urgency, lane: Lane { queue: u64::MAX, purpose: Purpose::Other }, sequence: u64::MAX };
        self.ready.range(last..).next().map(|(place, _)| place.urgency)
    }

    /// The write whose turn it is and that its lane has room for by `now`, or else the one that will have room first.
    pub fn next(&self, urgency: Urgency, now: Time) -> Option<(Time, &T)> {
        let mut soonest: Option<(Time, &T)> = None;
        for (place, task) in self.heads(urgency) {
            match self.opens_at(*place) {
                Some(at) if at <= now => return Some((at, task)),
                Some(at) if soonest.is_none_or(|(first, _)| at < first) => soonest = Some((at, task)),
                _ => {}
            }
        }
        soonest
    }

    /// The first of each lane, once round.
    fn heads(&self, urgency: Urgency) -> impl Iterator<Item = (&Place, &T)> {
        let after = move |lane| {
            let from = |lane, sequence| self.ready.range(Place { urgency, lane, sequence }..).next();
            let is_ours = |(place, _): &(&Place, &T)| place.urgency == urgency;
            from(lane, u64::MAX).filter(is_ours).or_else(|| from(Lane::default(), 0).filter(is_ours))
        };
        let first = after(self.served[urgency as usize]);
        std::iter::successors(first, move |(place, _)| {
            after(place.lane).filter(|(next, _)| first.is_some_and(|(first, _)| first != *next))
        })
    }

    /// `None` until another write of its queue has ended.
    fn opens_at(&self, Place { urgency, lane, .. }: Place) -> Option<Time> {
        let writes = self.under_way.get(&lane.queue).filter(|_| urgency == Urgency::Urgent).map_or(&[][..], |it| it);
        let newest = || writes.iter().rev();
        let own = || newest().filter(|(_, purpose)| *purpose == lane.purpose);
        let forgotten_at =
            |write: Option<&(Time, Purpose)>| write.map_or(Time::default(), |(began, _)| *began + PATIENCE);
        let at = match lane.yields() {
            true => forgotten_at(own().next()).min(forgotten_at(newest().nth(WIDTH - 1))),
            false => forgotten_at(own().nth(WIDTH - 1)),
        };
        (writes.len() < MOST_WRITES || own().next().is_none()).then_some(at)
    }

    /// For a step that has so many `writes` under way at once.
    pub fn start(&mut self, place: Place, writes: usize, now: Time) {
        self.remove(place);
        self.served[place.urgency as usize] = place.lane;
        if place.urgency == Urgency::Urgent {
            self.under_way
                .entry(place.lane.queue)
                .or_default()
                .extend(std::iter::repeat_n((now, place.lane.purpose), writes));
        }
    }

    pub fn finish(&mut self, place: Place, count: usize, began: Time) {
        let Some(writes) = self.under_way.get_mut(&place.lane.queue).filter(|_| place.urgency == Urgency::Urgent)
        else {
            return;
        };
        writes.extract_if(.., |write| *write == (began, place.lane.purpose)).take(count).for_each(drop);
        if writes.is_empty() {
            self.under_way.remove(&place.lane.queue);
        }
    }
}
