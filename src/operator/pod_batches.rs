//! Takes in the changes to the pods of large work in batches.
//!
//! Work is restated from all its pods, so doing that for each of their changes would cost by the square of their number.
//! Changes keep their order, so holding some back is no more than a watch that lags, which every decision allows for.
//! A change to a pod of small work is never held back, and so takes those before it along.

use std::time::Duration;

use super::model::Model;
use super::watched::{Seen, Watched};
use crate::api::{Object, Pod, keys};
use crate::cluster::watch::Change;
use crate::engine::units::Time;
use crate::state::pods::is_gathered;
use crate::state::{IndexKey, State};

/// Work with so many pods is large.
const LARGE: usize = 100;
/// The pause after a batch, for each pod of its largest work. That is some thirty times what restating takes.
const PAUSE_FOR_A_POD: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PodBatches {
    held: Vec<Seen<Pod>>,
    /// The pods of the largest work that they concern.
    largest: usize,
    paused_until: Time,
}

impl PodBatches {
    pub fn take(&mut self, model: &mut Model, seen: Seen<Pod>) {
        let state = &model.state;
        let size = match &seen {
            Ok(Change::Apply(pod)) => pod.clone().into_object().ok().and_then(|pod| size_of_work(state, &pod)),
            Ok(Change::Delete(pod)) => state.cache.pods.get(&pod.key()).and_then(|pod| size_of_work(state, pod)),
            Ok(Change::List(_)) | Err(_) => Some(0),
        };
        let may_wait = size.map_or(!self.held.is_empty(), |size| size >= LARGE);
        self.largest = self.largest.max(size.filter(|_| may_wait).unwrap_or(0));
        self.held.push(seen);
        if !may_wait {
            self.release(model);
        }
    }

    pub fn release_if_due(&mut self, model: &mut Model) {
        // The clock can be set back.
        if !(1..=LONGEST_PAUSE.as_millis()).contains(&self.paused_until.since(model.state.now).as_millis()) {
            self.release(model);
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        (!self.held.is_empty()).then_some(self.paused_until)
    }

    fn release(&mut self, model: &mut Model) {
        let pause = PAUSE_FOR_A_POD.saturating_mul(std::mem::take(&mut self.largest).try_into().unwrap_or(u32::MAX));
        if !pause.is_zero() {
            self.paused_until = model.state.now + pause.min(LONGEST_PAUSE);
        }
        std::mem::take(&mut self.held).into_iter().for_each(|seen| Watched::Pod(seen).apply(model));
    }
}

/// How many pods the work has that a pod counts for. `None` if it is none of Muster's.
fn size_of_work(state: &State, pod: &Object<Pod>) -> Option<usize> {
    let is_ours = |index_key: &&IndexKey| match index_key {
        IndexKey::Work(key) => {
            state.records.of_pods(index_key).is_some() || pod.meta.labels.get(keys::POD_GROUP_UID) == Some(&key.name)
        }
        IndexKey::Group(_) | IndexKey::PlainGroup(_) | IndexKey::Placed(_) => true,
    };
    let sizes = IndexKey::all_of(pod).iter().filter(is_ours).map(|it| state.cache.pod_index.count(it)).max();
    sizes.or(is_gathered(pod).then_some(1))
}
