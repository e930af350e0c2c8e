//! Work that runs already and has no Workload, as after a new install. It is charged, and not stopped.
//!
//! Its Workload is created with a mark, and the Workload reconciler reserves for it what it uses, whatever the quota.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use super::{Owner, sync};
use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::meta::{Key, Object};
use crate::cluster::patch::{Patch, Target};
use crate::controller::cache::Cache;
use crate::controller::step::{Action, Step};
use crate::engine::units::Time;

/// The longest that admissions wait for the Workloads of running work to be stored.
const PATIENCE: Duration = Duration::from_secs(60);

/// Creates the Workload of an owner that runs.
pub fn adopt(cache: &Cache, owner: &Owner) -> Option<Step> {
    let mut step = sync(cache, owner, None)?;
    if let Action::PutWorkload(order) = &mut step.action {
        order.workload["metadata"]["annotations"][keys::ADOPTED] = "0".into();
        order.newcomer = None;
    }
    Some(step)
}

/// Marks the waiting Workload of an owner that was released while there was no Muster.
pub(super) fn adopt_waiting(workload: &Object<Workload>) -> Step {
    let mark = json!({"metadata": {"annotations": {keys::ADOPTED: evictions(workload)}}});
    Step::urgent(Patch::merge(Target::of(workload), mark))
}

/// The mark holds this number, and so lapses with the next eviction.
fn evictions(workload: &Object<Workload>) -> String {
    let counts = workload.body.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
    counts.map(|evictions| u64::from(evictions.count)).sum::<u64>().to_string()
}

/// Whether its owner has run ever since it was adopted.
pub fn is_adopted(workload: &Object<Workload>) -> bool {
    let Workload { spec, status } = &workload.body;
    let is_marked = workload.meta.annotations.get(keys::ADOPTED).is_some_and(|mark| mark == evictions(workload));
    is_marked && spec.is_active() && !status.is_finished() && !workload.meta.is_deleting()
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
