//! Work that runs already and has no Workload, as after a new install. It is charged, and not stopped.
//!
//! Its Workload is created with a mark, and the Workload reconciler reserves for it what it uses, whatever the quota.

use std::collections::HashSet;
use std::time::Duration;

use super::{Owner, sync};
use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::EVICTED;
use crate::api::meta::{Key, Object};
use crate::controller::cache::Cache;
use crate::controller::step::{Action, Step};
use crate::engine::units::Time;

/// The longest that admissions wait for the Workloads of running work to be stored.
const PATIENCE: Duration = Duration::from_secs(60);

/// Creates the Workload of an owner that runs.
pub fn adopt(cache: &Cache, owner: &Owner) -> Option<Step> {
    let mut step = sync(cache, owner, None)?;
    if let Action::PutWorkload(order) = &mut step.action {
        order.workload["metadata"]["annotations"][keys::ADOPTED] = "true".into();
        order.newcomer = None;
    }
    Some(step)
}

/// Whether its owner has run ever since before the Workload was made.
pub fn is_adopted(workload: &Object<Workload>) -> bool {
    let Workload { spec, status } = &workload.body;
    let has_stopped = status.conditions.get(EVICTED).is_some() || status.is_finished() || workload.meta.is_deleting();
    workload.meta.annotations.get(keys::ADOPTED).is_some() && !has_stopped && spec.is_active()
}

/// The same, while its reservation has yet to be written.
pub fn is_adopting(workload: &Object<Workload>) -> bool {
    workload.body.status.admission.is_none() && is_adopted(workload)
}

/// The running work that a new leader found uncharged. Nothing is admitted until it is on the books.
#[derive(Default)]
pub struct Adoptions {
    awaited: HashSet<Key>,
    until: Time,
}

impl Adoptions {
    pub fn among(steps: impl Iterator<Item = Step>, now: Time) -> Self {
        Self { awaited: steps.filter_map(|step| adopted_by(&step)).collect(), until: now + PATIENCE }
    }

    /// For a step that will not store its Workload.
    pub fn give_up(&mut self, step: &Step) {
        adopted_by(step).map(|workload| self.awaited.remove(&workload));
    }

    pub fn are_done(&mut self, cache: &Cache, now: Time) -> bool {
        self.awaited.retain(|workload| now < self.until && cache.workloads.get(workload).is_none());
        self.awaited.is_empty()
    }

    pub fn deadline(&self) -> Option<Time> {
        (!self.awaited.is_empty()).then_some(self.until)
    }
}

fn adopted_by(step: &Step) -> Option<Key> {
    let Action::PutWorkload(order) = &step.action else { return None };
    let metadata = &order.workload["metadata"];
    let name = metadata["name"].as_str().filter(|_| metadata["annotations"][keys::ADOPTED].is_string())?;
    Some(order.owner.key.sibling(name))
}
