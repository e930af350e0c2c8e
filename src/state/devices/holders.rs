//! The live pods that have claims, by node and by claim.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::api::{Key, Object, Pod, Uid};
use crate::engine::placement::{Bound, Occupant};
use crate::engine::units::{NodeName, Resources};

#[derive(Clone, Default)]
pub struct Holders {
    by_node: BTreeSet<(NodeName, Key)>,
    by_claim: BTreeSet<(Key, Key)>,
    /// What the engine was last told that each takes of its node's devices.
    taken: HashMap<Uid, Resources>,
}

impl Holders {
    /// Enters a pod or takes it out. Returns its node, if it has one and claims.
    pub fn list(&mut self, pod: &Object<Pod>, is_there: bool) -> Option<NodeName> {
        let key = (!pod.body.claims.is_empty() && pod.body.is_live()).then(|| pod.meta.key())?;
        for claim in pod.body.claims.iter().filter_map(|it| it.claim.as_ref()) {
            let entry = (key.sibling(claim), key.clone());
            _ = if is_there { self.by_claim.insert(entry) } else { self.by_claim.remove(&entry) };
        }
        let entry = (NodeName::from(pod.body.node.as_deref()?), key);
        _ = if is_there { self.by_node.insert(entry.clone()) } else { self.by_node.remove(&entry) };
        Some(entry.0)
    }

    pub fn on<'a>(&'a self, node: &'a NodeName) -> impl Iterator<Item = &'a Key> {
        let onward = self.by_node.range((node.clone(), Key::default())..);
        onward.take_while(move |(own, _)| own == node).map(|(_, pod)| pod)
    }

    pub fn of<'a>(&'a self, claim: &'a Key) -> impl Iterator<Item = &'a Key> {
        let onward = self.by_claim.range((claim.clone(), Key::default())..);
        onward.take_while(move |(own, _)| own == claim).map(|(_, pod)| pod)
    }

    pub fn set_taken(&mut self, pod: &Uid, taken: Resources) {
        _ = if taken.is_empty() { self.taken.remove(pod) } else { self.taken.insert(pod.clone(), taken) };
    }

    /// A pod on its node, with its devices. Those that it requests as an extended resource count once.
    pub fn bound(&self, pod: &Object<Pod>) -> Option<Bound> {
        let mut bound = pod.body.bound()?;
        if let Some(taken) = (!pod.body.claims.is_empty()).then(|| self.taken.get(&pod.meta.uid)).flatten() {
            Arc::<Occupant>::make_mut(&mut bound.occupant).requests.raise_to(taken);
        }
        Some(bound)
    }
}
