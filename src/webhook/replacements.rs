//! Gates the pods that a started Job makes while one of its others is terminating. The leader releases them.
//!
//! Every replica watches the metadata of such Jobs' pods, and keeps only which are terminating. To list them for each
//! new pod would take time by the square of a Job's size.

use std::collections::HashMap;
use std::sync::Mutex;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use serde_json::Value;

use super::denial::Denial;
use super::fields::{MetaKey, add_gate, has_gate, items};
use crate::api::keys;
use crate::cluster::Client;

pub const POD_SET: MetaKey = MetaKey::Label(keys::POD_SET);
pub const POD_BY_POD: MetaKey = MetaKey::Label(keys::POD_BY_POD);

/// The UID of each terminating pod, and that of its controller. `None` until they have been listed.
#[derive(Default)]
pub struct Terminating(Mutex<Option<HashMap<String, String>>>);

impl Terminating {
    /// Never returns.
    pub async fn follow(&self, client: &Client) {
        let config = watcher::Config::default().labels(keys::POD_SET);
        let mut events = watcher::watcher(client.metadata::<Pod>(), config).default_backoff().boxed();
        let mut listed = HashMap::new();
        while let Some(event) = events.next().await {
            let mut known = self.0.lock().expect("no holder panics");
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(pod)) => listed.extend(entry(pod)),
                Ok(Event::InitDone) => *known = Some(std::mem::take(&mut listed)),
                Ok(Event::Apply(pod)) => known.get_or_insert_default().extend(entry(pod)),
                Ok(Event::Delete(pod)) => {
                    _ = known.get_or_insert_default().remove(&pod.metadata.uid.unwrap_or_default())
                }
                Err(error) => tracing::debug!(%error, "the webhook's watch of pods broke, and will be resumed"),
            }
        }
    }

    pub fn gate(&self, pod: &mut Value) -> Result<(), Denial> {
        let owners = items(&pod["metadata"]["ownerReferences"]);
        let is_sibling = |controller: &String| owners.iter().any(|owner| owner["uid"] == **controller);
        let has_sibling =
            self.0.lock().expect("no holder panics").as_ref().is_none_or(|all| all.values().any(is_sibling));
        // A pod that names its node cannot have a gate, and one that is queued by itself waits already.
        let is_bound = pod["spec"]["nodeName"].is_string();
        if is_bound && has_sibling {
            return Err(Denial::BoundReplacement);
        }
        if (has_sibling || POD_BY_POD.of(pod).is_some()) && !is_bound && !has_gate(pod, keys::GATE) {
            add_gate(pod, keys::REPLACEMENT_GATE);
        }
        Ok(())
    }
}

fn entry(PartialObjectMeta { metadata, .. }: PartialObjectMeta<Pod>) -> Option<(String, String)> {
    let controller = metadata.owner_references?.into_iter().find(|owner| owner.controller == Some(true))?;
    metadata.deletion_timestamp.and(metadata.uid).zip(Some(controller.uid))
}

pub fn guard(old: &Value, new: &Value) -> Result<(), Denial> {
    let mut gates = [(keys::REPLACEMENT_GATE, Denial::Replaced), (keys::ELASTIC_GATE, Denial::Grown)].into_iter();
    gates.try_for_each(|(gate, lifted)| match has_gate(old, gate) {
        true if !has_gate(new, gate) => Err(lifted),
        true if POD_SET.of(old) != POD_SET.of(new) => Err(Denial::KeyChanged(POD_SET)),
        _ => Ok(()),
    })
}
