//! A growth: the Workload in which the further pods of running work wait for quota.
//!
//! It stands in line, preempts and passes admission checks like any other. Once it is admitted, what it holds is added
//! to its parent, the Workload that runs, and it is deleted.

use serde::{Deserialize, Serialize};

use super::admission::{may_run, reserved_count};
use super::cache::Cache;
use super::naming::origin;
use super::stranded::reserved_at;
use crate::api::{Key, Object, Stamp, Workload, keys};

const LONGEST_STEM: usize = 240;

/// What the parent held when a growth was made. The growth counts only while that is so, and so is never added twice.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Base {
    reserved_at: Stamp,
    /// By pod set, the count in its admission.
    admitted: Vec<u32>,
    /// The same without reclaimable pods.
    pub reserved: Vec<u32>,
}

impl Base {
    /// `None` unless it holds quota and may run.
    pub fn now(parent: &Object<Workload>) -> Option<Self> {
        let (workload, sets) = (&parent.body, &parent.body.spec.pod_sets);
        let admission = workload.status.reservation().filter(|_| may_run(parent))?;
        let admitted = sets.iter().map(|set| Some(admission.pod_set(&set.name)?.count.unwrap_or(set.count)));
        Some(Self {
            reserved_at: reserved_at(workload)?,
            admitted: admitted.collect::<Option<_>>()?,
            reserved: sets.iter().map(|set| reserved_count(workload, set)).collect(),
        })
    }

    pub fn of(growth: &Object<Workload>) -> Option<Self> {
        serde_json::from_str(growth.meta.annotations.get(keys::GROWS_FROM)?).ok()
    }

    fn holds_for(&self, parent: &Object<Workload>) -> bool {
        Self::now(parent).is_some_and(|now| {
            (now.reserved_at, &now.admitted) == (self.reserved_at, &self.admitted)
                && now.reserved.iter().zip(&self.reserved).all(|(is, was)| is >= was)
        })
    }
}

/// Where a Workload's growth is, or would be. The end of a name is what tells it from others.
pub fn key_for(parent: &Key) -> Key {
    let (name, half) = (&*parent.name, LONGEST_STEM / 2);
    match name.len() > LONGEST_STEM {
        true => {
            parent.sibling(&format!("{}0{}-growth", &name[..half], &name[name.len() - half..].replace(['.', '-'], "0")))
        }
        false => parent.sibling(&format!("{name}-growth")),
    }
}

pub fn is_growth(workload: &Object<Workload>) -> bool {
    workload.meta.annotations.get(keys::GROWS_FROM).is_some()
}

pub fn of<'a>(cache: &'a Cache, parent: &Key) -> Option<&'a Object<Workload>> {
    cache.workloads.get(&key_for(parent)).map(|found| &**found).filter(|found| is_growth(found))
}

/// `None` unless this is a growth, and Muster runs the Workload that it is for.
pub fn parent<'a>(cache: &'a Cache, growth: &Object<Workload>) -> Option<&'a Object<Workload>> {
    let (_, name) = growth.meta.annotations.get(keys::GROWS).filter(|_| is_growth(growth))?.split_once('/')?;
    let found = cache.workloads.get(&growth.meta.key().sibling(name))?;
    origin(cache.kinds, found).map(|_| &**found)
}

/// Whether it is a growth that has been added to its parent, or never can be. It holds nothing from then on.
pub fn is_spent(cache: &Cache, workload: &Object<Workload>) -> bool {
    parent(cache, workload).is_some_and(|parent| !Base::of(workload).is_some_and(|base| base.holds_for(parent)))
}
