//! Counts the pods of a group that have succeeded, whether or not they still exist.

use std::collections::BTreeMap;

use serde_json::json;

use crate::api::{Object, Workload};
use crate::cluster::{Patch, Target};
use crate::reconcile::owners::shared::gates::set_name;
use crate::state::pods::has_succeeded;
use crate::state::{PodRef, State};

/// On a group's Workload: in JSON, how many pods of each pod set succeeded and were then deleted.
const SUCCEEDED_PODS: &str = "muster.dev/succeeded-pods";

type Counts = BTreeMap<String, u32>;

/// By pod set.
#[derive(Default)]
pub struct Successes {
    all: Counts,
    pub gone: Counts,
}

pub fn recorded(workload: &Object<Workload>) -> Counts {
    workload.meta.annotations.get(SUCCEEDED_PODS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn add(counts: &mut Counts, set: &str, more: u32) {
    let count = counts.entry(set.into()).or_default();
    *count = count.saturating_add(more);
}

impl Successes {
    pub fn of(state: &State, workload: Option<&Object<Workload>>, pods: &[&PodRef]) -> Self {
        let (mut all, mut gone) = (Counts::new(), Counts::new());
        pods.iter().filter(|pod| has_succeeded(pod)).for_each(|pod| add(&mut all, set_name(pod), 1));
        if let Some(workload) = workload.filter(|workload| !workload.body.status.is_finished()) {
            gone = recorded(workload);
            let seen = state.records.of_workload(&workload.meta);
            let seen = seen.iter().flat_map(|record| &record.departed.counts).map(|(set, count)| (set, *count));
            // Those that went while Muster was down are reclaimable, and not there.
            let unseen = (workload.body.status.reclaimable_pods.iter())
                .map(|done| (&done.name, done.count.saturating_sub(all.get(&done.name).copied().unwrap_or(0))));
            for (set, count) in seen.chain(unseen).filter(|(_, count)| *count > 0) {
                gone.entry(set.clone()).and_modify(|known| *known = count.max(*known)).or_insert(count);
            }
        }
        gone.iter().for_each(|(set, count)| add(&mut all, set, *count));
        Self { all, gone }
    }

    pub fn of_set(&self, name: &str) -> u32 {
        self.all.get(name).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u32 {
        self.all.values().copied().fold(0, u32::saturating_add)
    }

    /// The pods of a Workload, and the successes that are of none of its pod sets.
    pub fn total_with(&self, workload: &Workload) -> u32 {
        let sets = &workload.spec.pod_sets;
        let others = self.all.iter().filter(|(name, _)| sets.iter().all(|set| set.name != **name));
        sets.iter().map(|set| set.count).chain(others.map(|(_, count)| *count)).fold(0, u32::saturating_add)
    }

    /// The write that makes them outlast this process.
    pub fn record(&self, workload: &Object<Workload>) -> Option<Patch> {
        let change = || json!({"metadata": {"annotations": {SUCCEEDED_PODS: json!(self.gone).to_string()}}});
        (!self.gone.is_empty() && self.gone != recorded(workload)).then(|| Patch::merge(Target::of(workload), change()))
    }
}
