//! The StatefulSet or LeaderWorkerSet that makes a group of pods.

use crate::api::replicated::{LeaderWorkerSet, Role, SET_NAME, StatefulSet, group_key, ordinal};
use crate::api::{Key, Object, keys};
use crate::reconcile::owners::shared::Owner;
use crate::state::pods::count;
use crate::state::{Cache, IndexKey, PodRef};

#[derive(Clone, Copy)]
pub enum Maker<'a> {
    Stateful(&'a Object<StatefulSet>),
    /// With the index of the group.
    Leading(&'a Object<LeaderWorkerSet>, u32),
}

impl<'a> Maker<'a> {
    /// The name of a group tells its maker, and proves it. Pods that outlive that are a plain group.
    pub fn of(cache: &'a Cache, group: &Key) -> Option<Self> {
        let (kind, name) = group.name.rsplit_once('-')?.0.split_once('-')?;
        let (maker, meta, index) = match kind {
            "statefulset" => {
                let set = cache.stateful_sets.get(&group.sibling(name))?;
                (Self::Stateful(set), &set.meta, None)
            }
            "leaderworkerset" => {
                let (name, index) = name.rsplit_once('-').zip(ordinal(name)).map(|((name, _), index)| (name, index))?;
                let set = cache.leader_worker_sets.get(&group.sibling(name))?;
                (Self::Leading(set, index), &set.meta, Some(index))
            }
            _ => return None,
        };
        (group_key(meta, index) == *group && !meta.is_deleting()).then_some(maker)
    }

    pub fn owner(self) -> Owner<'a> {
        match self {
            Self::Stateful(set) if set.meta.labels.get(keys::PRIORITY_CLASS).is_none() => {
                Owner { labels: &set.body.pod_labels, ..Owner::new(set) }
            }
            Self::Stateful(set) => Owner::new(set),
            Self::Leading(set, _) => Owner::new(set),
        }
    }

    pub fn roles(self) -> &'a [Role] {
        match self {
            Self::Stateful(set) => std::slice::from_ref(&set.body.pods),
            Self::Leading(set, _) => &set.body.roles,
        }
    }

    /// Whether it will make the group's pods again once they are gone. It does not for the surge of a rollout.
    pub fn keeps_group(self) -> bool {
        match self {
            Self::Stateful(set) => set.body.pods.count > 0,
            Self::Leading(set, index) => index < set.body.replicas,
        }
    }

    /// How many pods of a role the group needs. Those that were made before its maker was queued whole are left out,
    /// since they run on a Workload each, or on none. The group grows as they are replaced.
    pub fn wanted(self, cache: &Cache, group: &Key, role: &Role) -> u32 {
        let own = IndexKey::PlainGroup(group.clone());
        let is_outside = |pod: &&PodRef| pod.body.is_live() && IndexKey::group_of(pod).as_ref() != Some(&own);
        let outside = match self {
            Self::Stateful(set) => {
                let places = set.body.first..set.body.first.saturating_add(role.count);
                let pods = cache.pod_index.get(&IndexKey::Work(group.sibling(&set.meta.uid)));
                count(
                    pods.filter(is_outside)
                        .filter(|pod| ordinal(&pod.meta.name).is_some_and(|it| places.contains(&it))),
                )
            }
            Self::Leading(set, index) => {
                let pods = cache.pods.beginning_with(group.sibling(&format!("{}-{index}", set.meta.name)));
                count(pods.filter(is_outside).filter(|pod| {
                    let label = |key: &str| pod.body.occupant.labels.get(key).map(String::as_str);
                    label(SET_NAME) == Some(&set.meta.name)
                        && set.body.place_of(&pod.meta.name, label) == Some((index, role.name))
                }))
            }
        };
        role.count.saturating_sub(outside)
    }
}
