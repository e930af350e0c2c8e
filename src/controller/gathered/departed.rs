//! Remembers the members that succeeded and were deleted, which a cleaner can do sooner than any write can record it.

use std::collections::{BTreeMap, BTreeSet};

use super::{batch, set_name};
use crate::api::builtin::Pod;
use crate::api::keys;
use crate::controller::input::Edit;
use crate::controller::pod_group::place_of;
use crate::controller::pods::{Link, has_succeeded};
use crate::controller::step::Task;
use crate::controller::world::World;

#[derive(Debug, Default)]
pub struct Departed {
    /// For a PodGroup, the attempt, subset and index of each.
    pub places: BTreeSet<(u32, String, u32)>,
    /// For a group without an object, how many there are in each pod set, with those that its Workload records.
    pub counts: BTreeMap<String, u32>,
}

impl World {
    pub fn note_departure(&mut self, edit: &Edit<Pod>) -> Option<()> {
        let pod = edit.old.as_ref().filter(|old| has_succeeded(old) && !edit.new.iter().any(has_succeeded))?;
        if let Some(Link::Batch(key)) = Link::group_of(pod) {
            let (set, recorded) = (set_name(pod), batch::recorded(self.cache.workloads.get(&key)?));
            let counts = &mut self.records.get_mut(&Task::Workload(key))?.departed.counts;
            let before = counts.get(set).max(recorded.get(set)).copied().unwrap_or(0);
            counts.insert(set.into(), before.saturating_add(1));
            return Some(());
        }
        let (attempt, subset, index) = place_of(&pod.meta)?;
        let key = edit.key.sibling(pod.meta.labels.get(keys::POD_GROUP)?);
        self.cache
            .pod_groups
            .get(&key)
            .filter(|group| pod.meta.labels.get(keys::POD_GROUP_UID) == Some(&group.meta.uid))?;
        self.records.get_mut(&Task::PodGroup(key))?.departed.places.insert((attempt, subset.into(), index));
        Some(())
    }
}
