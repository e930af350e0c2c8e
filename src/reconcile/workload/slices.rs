//! Keeps the pods of a slice together where their ranks are not those of the assignment.
//!
//! That is so for work that returns after some of its slices have finished, and for the later waves of an indexed Job.

use std::collections::{HashMap, HashSet};

use crate::api::kueue::PodSet;
use crate::reconcile::owners::shared::domains::OpenDomains;

/// Which slice of an assignment each slice of ranks has.
pub struct Slices {
    size: u32,
    seats: HashMap<u32, u32>,
    taken: HashSet<u32>,
}

impl Slices {
    /// `sent` has the rank and the domain of each pod that has one. `None` if the pod set asks for no slices.
    pub fn new<'a>(set: &PodSet, open: &OpenDomains, sent: impl Iterator<Item = (u32, Vec<&'a str>)>) -> Option<Self> {
        let size = set.topology_request.as_ref()?.to_engine().ok()?.slices.first()?.size;
        let mut slices = Self { size, seats: HashMap::new(), taken: HashSet::new() };
        // Those that are in the place of their own rank choose first.
        let is_at = |place: u32, values: &[&str]| open.of_rank(place).is_some_and(|entry| entry.values == values);
        let (own, others): (Vec<_>, Vec<_>) = sent.partition(|(rank, values)| is_at(*rank, values));
        for (rank, values) in own.into_iter().chain(others) {
            slices.seat(open, rank, |first| (first..first.saturating_add(size)).any(|place| is_at(place, &values)));
        }
        Some(slices)
    }

    /// The place in the assignment for a pod of this rank.
    pub fn place(&mut self, open: &OpenDomains, rank: u32) -> u32 {
        let within = rank % self.size;
        let is_vacant = |first: u32| open.of_rank(first + within).is_some_and(|entry| entry.vacant > 0);
        self.seat(open, rank, is_vacant).map_or(rank, |first| first + within)
    }

    /// The first place of its slice's seat. A slice without one gets its own if that suits, and else the first that does.
    fn seat(&mut self, open: &OpenDomains, rank: u32, suits: impl Fn(u32) -> bool) -> Option<u32> {
        let own = rank - rank % self.size;
        if !self.seats.contains_key(&own) {
            let mut all = std::iter::once(own).chain((0..open.places()).step_by(self.size as usize));
            let seat = all.find(|first| !self.taken.contains(first) && suits(*first))?;
            self.taken.insert(seat);
            self.seats.insert(own, seat);
        }
        self.seats.get(&own).copied()
    }
}
