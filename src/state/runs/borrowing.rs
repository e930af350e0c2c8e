//! How much of each queue's usage was borrowed over time. All that runs in a queue shares that in proportion.

use std::collections::{BTreeMap, HashMap};

use crate::engine::units::{Amount, FlavorName, ResourceName, Time};
use crate::engine::workload::Usage;

type Slot = (FlavorName, ResourceName);

/// By ClusterQueue. One that has never borrowed has no entry.
#[derive(Default)]
pub struct Borrowing(HashMap<String, BTreeMap<Slot, Share>>);

#[derive(Clone, Copy, Default)]
struct Share {
    part: f64,
    since: Time,
    /// The sum of that part over the seconds before.
    seconds: f64,
}

impl Share {
    fn at(self, now: Time) -> f64 {
        self.seconds + self.part * now.since(self.since).as_secs_f64()
    }
}

impl Borrowing {
    /// States a queue's usage from now on. `nominal` is `None` where nothing can be borrowed.
    pub fn set(&mut self, queue: &str, usage: &Usage, nominal: impl Fn(&Slot) -> Option<Amount>, now: Time) {
        for share in self.0.get_mut(queue).into_iter().flat_map(BTreeMap::values_mut) {
            *share = Share { part: 0.0, since: now, seconds: share.at(now) };
        }
        for (slot, used) in usage.iter() {
            if let Some(own) = nominal(slot).filter(|own| *own < used) {
                let share = self.0.entry(queue.into()).or_default().entry(slot.clone()).or_default();
                (share.part, share.since) = ((used - own).as_units() / used.as_units(), now);
            }
        }
    }

    /// A figure that grows by one for each second in which all was borrowed.
    pub fn reading(&self, queue: &str, slot: &Slot, now: Time) -> f64 {
        self.0.get(queue).and_then(|all| all.get(slot)).map_or(0.0, |share| share.at(now))
    }

    pub fn step(&mut self, millis: i64) {
        self.0.values_mut().flat_map(BTreeMap::values_mut).for_each(|share| share.since = share.since.shifted(millis));
    }
}
