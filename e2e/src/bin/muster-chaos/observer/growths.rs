//! The first promise for elastic work: it runs more pods only on quota that a growth has won.
//!
//! Each growth is a piece of its own, and is charged for as long as the work that it is for stays as it was.

use muster_e2e::{Change, View, kinds::*};
use serde_json::{Value, json};

use super::{
    Observer, Step, Verdict, Work,
    books::{annotation, grants},
    quota::{Usage, add, amount},
    require,
};

const GROWS_FROM: &str = "muster.dev/grows-from";

/// A Job's growths all have one name.
pub(super) fn piece_of(object: &Change) -> Option<String> {
    (!annotation(object, GROWS_FROM).is_empty()).then(|| format!("{}-growth-{}", job_of(object), object.revision()))
}

fn job_of(growth: &Change) -> &str {
    growth.text("/metadata/ownerReferences/0/name")
}

fn admitted(workload: &Change) -> i64 {
    workload.number("/status/admission/podSetAssignments/0/count")
}

impl Work {
    pub(super) fn is_growth(&self) -> bool {
        self.workload.iter().any(|workload| !annotation(workload, GROWS_FROM).is_empty())
    }
}

impl Observer {
    /// Whether it is a growth that has been added to its Job's Workload, or never can be.
    pub(super) fn is_spent(&self, work: &Work) -> bool {
        let Some(growth) = work.workload.as_ref().filter(|_| work.is_growth()) else { return false };
        let running = self.works.get(job_of(growth)).filter(|job| job.may_run()).and_then(|job| job.workload.as_ref());
        running.is_none_or(|workload| {
            let now = json!({
                "reservedAt": workload.condition("QuotaReserved")["lastTransitionTime"],
                "admitted": [admitted(workload)],
                "reserved": Value::from_iter(grants(workload).map(|(_, count, _)| count)),
            });
            serde_json::from_str::<Value>(annotation(growth, GROWS_FROM)).ok() != Some(now)
        })
    }

    pub(super) fn judge_growth(&mut self, Step { change, before, after }: &Step) -> Verdict {
        let Some(old) = before.workload.as_ref().filter(|old| change.kind == WORKLOAD && old.has_admission()) else {
            return Ok(());
        };
        let more = admitted(change) - admitted(old);
        if more <= 0 || !after.is_job() {
            return Ok(());
        }
        let stem = format!("{}-growth-", after.name);
        let growths = self.works.iter().chain(&self.gone).filter(|(name, it)| name.starts_with(&stem) && it.turns > 0);
        let won =
            growths.map(|(_, it)| it).filter(|it| it.reserved_at > after.reserved_at).map(|it| it.undecided_at).max();
        require(won.is_some(), 1, || format!("its admission gains {more} pods, and no growth was admitted"))?;
        let mut gained = Usage::new();
        after
            .reserved
            .iter()
            .for_each(|(slot, all)| add(&mut gained, slot.clone(), all - amount(&before.reserved, slot)));
        self.seen.growths += 1;
        self.quota_is_real(after, "its growth", &gained, won.unwrap_or_default())
    }
}
