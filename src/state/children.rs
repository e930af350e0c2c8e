//! Finds the Jobs and described objects that are part of a described object.

use std::collections::{BTreeMap, HashMap};

use super::task::Task;
use crate::api::described::Kinds;
use crate::api::{Key, Meta, Uid};

/// By the namespace and UID of their controller, if that is of a described kind.
#[derive(Clone, Default)]
pub struct Children(HashMap<Key, BTreeMap<Uid, Task>>);

impl Children {
    pub fn replace(&mut self, kinds: &Kinds, task: &Task, old: Option<&Meta>, new: Option<&Meta>) {
        let parent = |child: &Meta| {
            let owner = child.controller.as_ref().filter(|owner| kinds.of_owner(owner).is_some())?;
            Some((child.key().sibling(&owner.uid), child.uid.clone()))
        };
        if let Some((parent, uid)) = old.and_then(parent)
            && self.0.get_mut(&parent).is_some_and(|children| children.remove(&uid).is_some() && children.is_empty())
        {
            self.0.remove(&parent);
        }
        if let Some((parent, uid)) = new.and_then(parent) {
            self.0.entry(parent).or_default().insert(uid, task.clone());
        }
    }

    /// Children, their children and so on, of the UID that `parent` has for a name.
    pub fn below(&self, parent: &Key) -> Vec<(&Uid, &Task)> {
        let mut all = Vec::from_iter(self.0.get(parent).into_iter().flatten());
        let mut next = 0;
        // Each has one parent, so a cycle can only lead back to the start.
        while let Some((uid, _)) = all.get(next) {
            let key = parent.sibling(uid);
            all.extend(self.0.get(&key).into_iter().flatten().filter(|_| key != *parent));
            next += 1;
        }
        all
    }
}
