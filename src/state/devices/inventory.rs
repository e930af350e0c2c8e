//! All devices, and which of them each class and each selection in use stands for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::pool::{Pool, PoolKey, SelectionId};
use super::selection::{Selection, Survey};
use crate::api::Object;
use crate::api::devices::{CLASS_PREFIX, DeviceClass, Judge, ResourceSlice, Want};
use crate::engine::units::{NodeName, ResourceName};
use crate::settings::charges::Charges;

/// Of one namespace. Each is tried on every device, and takes memory on every node.
pub const MOST_SELECTIONS: usize = 64;

#[derive(Clone, Default)]
pub struct Inventory {
    pub(super) charges: &'static Charges,
    classes: BTreeMap<Arc<str>, Object<DeviceClass>>,
    /// The class behind each extended resource that has one.
    pub(super) backed: BTreeMap<ResourceName, Arc<str>>,
    pub(super) pools: BTreeMap<PoolKey, Pool>,
    pub(super) by_node: BTreeMap<NodeName, BTreeSet<PoolKey>>,
    selections: BTreeMap<SelectionId, Selection>,
    ids: HashMap<Arc<Want>, SelectionId>,
    next_id: SelectionId,
    /// What stands on nodes for each selection that is counted there: its own resource, and any extended one.
    pub(super) resources: BTreeMap<SelectionId, Vec<ResourceName>>,
    stale_pools: BTreeSet<PoolKey>,
    stale_classes: BTreeSet<Arc<str>>,
}

/// What a refresh has changed.
#[derive(Default)]
pub struct Changes {
    pub nodes: BTreeSet<NodeName>,
    /// What some claim costs, or takes of a node.
    pub claims: bool,
    /// Which extended resources stand for devices.
    pub classes: bool,
}

impl Inventory {
    pub fn new(charges: &'static Charges) -> Self {
        Self { charges, ..Self::default() }
    }

    pub fn has_classes(&self) -> bool {
        !self.classes.is_empty()
    }

    pub fn has_class(&self, name: &str) -> bool {
        self.classes.contains_key(name)
    }

    /// The class whose devices a container gets by requesting this.
    pub fn class_behind(&self, resource: &ResourceName) -> Option<&Arc<str>> {
        let implied = || Some(self.classes.get_key_value(resource.as_str().strip_prefix(CLASS_PREFIX)?)?.0);
        self.backed.get(resource).or_else(implied)
    }

    pub fn selection(&self, want: &Want) -> Option<&Selection> {
        self.selections.get(self.ids.get(want)?)
    }

    pub(super) fn id_of(&self, want: &Want) -> Option<SelectionId> {
        self.ids.get(want).copied()
    }

    pub fn set_class(&mut self, name: &Arc<str>, class: Option<&Object<DeviceClass>>) {
        let old = match class {
            Some(class) => self.classes.insert(name.clone(), class.clone()),
            None => self.classes.remove(name),
        };
        if old.as_ref().map(|it| &it.body.spec) != class.map(|it| &it.body.spec) {
            self.stale_classes.insert(name.clone());
        }
    }

    pub fn replace_slice(&mut self, name: &Arc<str>, old: Option<&ResourceSlice>, new: Option<&ResourceSlice>) {
        for (slice, stays) in old.map(|it| (it, false)).into_iter().chain(new.map(|it| (it, true))) {
            let key = (slice.driver.clone(), slice.pool.clone());
            let slices = &mut self.pools.entry(key.clone()).or_default().slices;
            if stays {
                slices.insert(name.clone(), slice.clone())
            } else {
                slices.remove(name)
            };
            self.stale_pools.insert(key);
        }
    }

    pub fn is_stale(&self) -> bool {
        !self.stale_pools.is_empty() || !self.stale_classes.is_empty()
    }

    /// Takes in all changes at once. `wanted` are the selections in use beside the whole classes.
    pub fn refresh(&mut self, wanted: Vec<Arc<Want>>) -> Changes {
        let mut changes = Changes { classes: !self.stale_classes.is_empty(), ..Changes::default() };
        let first_new = self.next_id;
        changes.claims = self.select(wanted);
        let stale = std::mem::take(&mut self.stale_pools);
        self.rebuild(&stale, &mut changes.nodes);
        for (id, selection) in &self.selections {
            let mut judge = Judge::default();
            if *id >= first_new {
                self.pools.values_mut().for_each(|pool| selection.try_on(*id, pool, &mut judge));
                continue;
            }
            for key in &stale {
                self.pools.get_mut(key).into_iter().for_each(|pool| selection.try_on(*id, pool, &mut judge));
            }
        }
        let before = std::mem::take(&mut self.resources);
        changes.claims |= self.summarise();
        if before != self.resources {
            changes.nodes.extend(self.by_node.keys().cloned());
        }
        changes
    }

    /// Says whether any selection has come or gone.
    fn select(&mut self, mut wanted: Vec<Arc<Want>>) -> bool {
        wanted.retain(|want| self.classes.contains_key(&want.class));
        wanted.extend(self.classes.keys().map(|class| Want::any_of(class).into()));
        let (kept, known) = (HashSet::<&Arc<Want>>::from_iter(&wanted), (self.ids.len(), self.next_id));
        let stale = std::mem::take(&mut self.stale_classes);
        self.ids.retain(|want, _| kept.contains(want) && !stale.contains(&want.class));
        if self.ids.len() < known.0 {
            self.selections.retain(|_, selection| self.ids.contains_key(&selection.want));
            for pool in self.pools.values_mut() {
                pool.faults.retain(|id, _| self.selections.contains_key(id));
                pool.devices.iter_mut().for_each(|it| it.meets.retain(|id| self.selections.contains_key(id)));
            }
        }
        for want in wanted {
            self.ids.entry(want.clone()).or_insert_with(|| {
                let of_class = &self.classes[&want.class].body.spec.selectors;
                self.selections.insert(self.next_id, Selection::new(want, of_class));
                self.next_id += 1;
                self.next_id - 1
            });
        }
        // Of classes with one extended resource, the scheduler takes the newest, and then the first by name.
        let mut rivals = Vec::from_iter(self.classes.values().rev());
        rivals.sort_by_key(|class| class.meta.creation_timestamp);
        let backing = |class: &Object<DeviceClass>| {
            Some((class.body.spec.extended_resource_name.as_deref()?.into(), class.meta.name.clone()))
        };
        self.backed.clear();
        self.backed.extend(rivals.into_iter().filter_map(backing));
        known != (self.ids.len(), self.next_id)
    }

    fn rebuild(&mut self, stale: &BTreeSet<PoolKey>, nodes: &mut BTreeSet<NodeName>) {
        let mut judge = Judge::default();
        for key in stale {
            let Some(mut pool) = self.pools.remove(key) else { continue };
            for node in pool.nodes() {
                nodes.insert(node.clone());
                if self.by_node.get_mut(node).is_some_and(|pools| pools.remove(key) && pools.is_empty()) {
                    self.by_node.remove(node);
                }
            }
            pool.rebuild(&self.charges.devices.sources, &mut judge);
            for node in pool.nodes() {
                nodes.insert(node.clone());
                self.by_node.entry(node.clone()).or_default().insert(key.clone());
            }
            self.pools.extend((!pool.slices.is_empty()).then(|| (key.clone(), pool)));
        }
    }

    /// Says whether any summary has changed.
    fn summarise(&mut self) -> bool {
        let mut surveys = BTreeMap::from_iter(self.selections.iter().map(|(id, selection)| {
            (*id, (Survey::default(), Vec::from_iter(self.charges.devices.sources_of(&selection.want.class))))
        }));
        for pool in self.pools.values() {
            for (id, fault) in &pool.faults {
                surveys.entry(*id).and_modify(|(survey, _)| survey.fail(fault));
            }
            for (offered, id) in pool.devices.iter().flat_map(|it| it.meets.iter().map(move |id| (it, id))) {
                surveys.entry(*id).and_modify(|(survey, sources)| survey.add(pool, offered, sources));
            }
        }
        for (id, Selection { want, resource, .. }) in &self.selections {
            let extended = self.backed.iter().filter(|(_, class)| want.is_whole_class() && **class == want.class);
            let all = [resource].into_iter().chain(extended.map(|(name, _)| name)).cloned().collect();
            self.resources.extend((!surveys[id].0.is_shared()).then_some((*id, all)));
        }
        let mut has_changed = false;
        for ((id, selection), (survey, _)) in self.selections.iter_mut().zip(surveys.into_values()) {
            let summary = survey.finish(*id, selection, &self.resources);
            has_changed |= summary != selection.summary;
            selection.summary = summary;
        }
        has_changed
    }
}
