//! What the steps that take more than one request need to know.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::marks::Marks;
use crate::api::kueue::ProvisioningConfigSpec;
use crate::api::meta::Version;
use crate::api::rendezvous::Roster;
use crate::api::{Key, Kind, Meta, Object, Uid, Workload};
use crate::cluster::{Patch, Target};
use crate::engine::requests::Container;
use crate::engine::units::Time;
use crate::state::intake::Newcomer;

/// The annotation that says which reservation and config a request or template was made for.
pub const FINGERPRINT: &str = "muster.dev/filed-for";

#[derive(Debug)]
pub struct Stop {
    pub pod: Target,
    pub before: Vec<Patch>,
    /// Whether any change to the pod calls this off.
    pub is_tentative: bool,
}

#[derive(Debug)]
pub struct PodOrder {
    pub group: Target,
    pub generation: i64,
    pub attempt: u32,
    pub rollbacks: u32,
    pub replacements: u32,
    pub pods: Vec<OrderedPod>,
    /// Set if it has a rendezvous.
    pub roster: Option<Box<Roster>>,
    /// Live pods that have lost their places.
    pub stuck: HashSet<Uid>,
    /// If set, the pods are only tried in a dry run, and this is written if they pass.
    pub after_dry_run: Option<Patch>,
}

#[derive(Debug)]
pub struct OrderedPod {
    /// Where its subset stands in the spec.
    pub subset: usize,
    pub index: u32,
    pub marks: Marks,
    /// Whether a pod that never stops is still charged in its place, so that it waits behind a gate for room for both.
    pub awaits_room: bool,
}

#[derive(Debug)]
pub struct RequestOrder {
    pub workload: Arc<Object<Workload>>,
    /// The check's place in the Workload's status.
    pub check: usize,
    /// The kind of the Workload's owner, if that is a described one.
    pub described_owner: Option<&'static Kind>,
    pub plan: RequestPlan,
    pub config: ProvisioningConfigSpec,
    pub now: Time,
}

#[derive(Debug)]
pub struct RequestPlan {
    pub request: String,
    /// A preempted Workload asks again under the same name, perhaps for other nodes. This tells the two apart.
    pub fingerprint: String,
    /// Empty if no request is needed.
    pub sets: Vec<PlannedSet>,
}

impl RequestPlan {
    /// Whether a request or template was made for this plan. One that Kueue made cannot say, and is trusted.
    pub fn made(&self, object: &Meta) -> bool {
        object.annotations.get(FINGERPRINT).is_none_or(|fingerprint| fingerprint == self.fingerprint)
    }
}

#[derive(Debug)]
pub struct PlannedSet {
    /// Its place in the Workload's spec.
    pub index: usize,
    pub name: String,
    pub template: String,
    pub count: u32,
    pub marks: Marks,
    /// With the defaults that pods get and a PodTemplate does not.
    pub containers: Vec<Container>,
}

/// That an owner has no live pods and will make none. Watches of different kinds run apart, so the cache cannot tell.
#[derive(Clone, Debug)]
pub struct Fence {
    pub kind: &'static Kind,
    /// `None` if nothing refers to the owner by name any more.
    pub owner: Option<Key>,
    pub uid: Uid,
    /// The version in which the owner is at rest, or `None` if it must be gone or on its way.
    pub version: Option<Version>,
    pub namespace: String,
    /// `None` for pods that were in the cache before they were admitted.
    pub pod_selector: Option<String>,
    /// The pods that may stay, since they are charged apart.
    pub stranded: Vec<Uid>,
    /// Those that may stay if they are still gated, since they will never start.
    pub shut_out: Vec<Uid>,
}

/// A Workload to create or rewrite. Its templates are read from the owner, since the cache keeps none whole.
#[derive(Debug)]
pub struct WorkloadOrder {
    pub owner: Target,
    pub generation: i64,
    /// Set if it is new, and its LocalQueue exists.
    pub newcomer: Option<Newcomer>,
    pub existing: Option<Target>,
    /// The labels that a new one takes from its owner.
    pub copied_labels: &'static [String],
    /// Each pod set's `template` says where it is to be read from.
    pub workload: Value,
}
