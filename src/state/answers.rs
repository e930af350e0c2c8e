//! What a group tells each of its pods. That takes a look at all of them, so it is worked out once in a turn.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use crate::api::{Key, Stamp, Uid};

/// An answer may depend on the cache and the time, but not on the engine. The default keeps none.
#[derive(Default)]
pub struct Answers {
    /// By plain group, when its newest pod was made and why its pods wait.
    pub causes: Kept<Key, (Stamp, Option<String>)>,
    /// By PodGroup and subset, each waiting member and whether it is admitted by itself.
    pub extras: Kept<(Key, usize), Extras>,
}

pub struct Extras {
    pub waiting: HashSet<Uid>,
    pub alone: HashSet<Uid>,
}

impl Answers {
    /// For as long as neither the cache nor the time changes.
    pub fn kept() -> Self {
        Self { causes: Kept(Some(Mutex::default())), extras: Kept(Some(Mutex::default())) }
    }
}

pub struct Kept<K, V>(Option<Mutex<HashMap<K, Arc<V>>>>);

impl<K, V> Default for Kept<K, V> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: Eq + Hash, V> Kept<K, V> {
    pub fn get_or(&self, key: K, work_out: impl FnOnce() -> V) -> Arc<V> {
        let Some(kept) = &self.0 else { return work_out().into() };
        let known = kept.lock().unwrap().get(&key).cloned();
        let answer = known.unwrap_or_else(|| work_out().into());
        kept.lock().unwrap().insert(key, answer.clone());
        answer
    }
}
