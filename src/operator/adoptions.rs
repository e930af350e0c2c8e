//! Holds back the first admissions of a leader until all that runs is charged.

use std::collections::HashSet;
use std::time::Duration;

use crate::api::{Key, keys};
use crate::engine::units::Time;
use crate::reconcile::{Action, Step};
use crate::state::Cache;
use crate::state::admission::is_adopted;

/// The longest that admissions wait for the Workloads of running work to be stored.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The running work that a new leader found uncharged. Nothing is admitted until it is on the books.
#[derive(Default)]
pub struct Adoptions {
    awaited: HashSet<Key>,
    until: Time,
}

impl Adoptions {
    pub fn among(steps: impl Iterator<Item = Step>, now: Time) -> Self {
        Self { awaited: steps.filter_map(|step| adopted_by(&step)).collect(), until: now + LONGEST_WAIT }
    }

    /// For a step that will not store its Workload.
    pub fn give_up(&mut self, step: &Step) {
        adopted_by(step).map(|workload| self.awaited.remove(&workload));
    }

    pub fn are_done(&mut self, cache: &Cache, now: Time) -> bool {
        let is_stored = |key: &Key| cache.workloads.get(key).is_some_and(|workload| is_adopted(workload));
        self.awaited.retain(|workload| now < self.until && !is_stored(workload));
        self.awaited.is_empty()
    }

    pub fn deadline(&self) -> Option<Time> {
        (!self.awaited.is_empty()).then_some(self.until)
    }
}

fn adopted_by(step: &Step) -> Option<Key> {
    let (key, written) = match &step.action {
        Action::PutWorkload(order) => {
            (order.owner.key.sibling(order.workload["metadata"]["name"].as_str()?), &order.workload)
        }
        Action::Patch(patch) => (patch.target.key.clone(), &patch.body),
        _ => return None,
    };
    written["metadata"]["annotations"][keys::ADOPTED].is_string().then_some(key)
}
