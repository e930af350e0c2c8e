//! A StatefulSet, or one group of a LeaderWorkerSet.
//!
//! Its pods name their group as those of a plain group do. But the Workload is made from the templates of their `maker`,
//! so it does not wait for pods that are made only once others run, and it follows their number.

pub mod group;
pub mod maker;

use serde_json::json;

use super::shared::adoption::adopt;
use super::shared::domains::rank_of;
use super::shared::gates::{BATCH, may_adopt, release, release_all, set_name, started, template_of};
use super::shared::pins::{look_again_at, shut_out};
use super::shared::stop::{evict, recall};
use super::shared::sync::sync;
use super::shared::{Pins, growth, prebuilt};
use crate::api::replicated::WORKER;
use crate::api::{Key, keys};
use crate::reconcile::{Action, Next, Step, marks};
use crate::state::admission::{self, is_adopting};
use crate::state::naming::is_plain_group;
use crate::state::{IndexKey, PodRef, State, Task};
use group::Replicas;
use maker::Maker;

/// What a manager of several clusters finds a Workload's maker by.
const MAKER_KIND: &str = "kueue.x-k8s.io/job-owner-gvk";
const MAKER_NAME: &str = "kueue.x-k8s.io/job-owner-name";
const GROUP_INDEX: &str = "kueue.x-k8s.io/component-workload-index";

pub fn decide(state: &State, key: &Key, maker: Maker) -> Next {
    let admitted =
        Vec::from_iter(state.cache.pod_index.get(&IndexKey::Work(key.clone())).filter(|pod| pod.body.is_live()));
    let Some(group) = Replicas::of(state, key, maker) else {
        let left = state.cache.workloads.get(key).filter(|left| is_plain_group(left) && !left.meta.is_deleting());
        return left.filter(|_| admitted.is_empty()).map(|left| Step::delete(left)).into();
    };
    let times = [look_again_at(state, admitted.iter().copied()), prebuilt::look_again_at(state, &group.owner)];
    let step = step(state, &group, &admitted).map(|step| name_maker(step, maker));
    times.into_iter().fold(step.into(), |next: Next, at| next.or_at(at, state.now))
}

fn step(state: &State, group: &Replicas, admitted: &[&PodRef]) -> Option<Step> {
    let (cache, owner) = (&state.cache, &group.owner);
    let Some(workload) = group.workload else {
        return match cache.workloads.get(&owner.workload) {
            Some(_) => prebuilt::take(cache, owner),
            None if group.released.iter().any(|pod| may_adopt(state, pod, &owner.workload)) => adopt(cache, owner),
            // Released pods without a Workload are adopted once they have nodes.
            None => sync(cache, owner, None).filter(|_| group.released.is_empty() && !group.waiting.is_empty()),
        };
    };
    if is_adopting(workload) {
        return None;
    }
    let unwelcome = admitted.iter().copied().filter(|_| !admission::may_run(workload));
    (evict(state, unwelcome, group.workload))
        .or_else(|| growth::step(state, owner, group.workload))
        .or_else(|| sync(cache, owner, group.workload))
        .or_else(|| recall(shut_out(state, admitted.iter().copied())))
        .or_else(|| ungate(state, group, admitted))
}

/// Has a group's new Workload go with its maker. That is not its controller, since the pods may outlive it.
fn name_maker(mut step: Step, maker: Maker) -> Step {
    if let Action::PutWorkload(order) = &mut step.action
        && order.workload["metadata"]["annotations"][keys::IS_GROUP_WORKLOAD].is_string()
    {
        let (target, metadata) = (&order.owner, &mut order.workload["metadata"]);
        let (version, kind) = (target.kind.api_version(), target.kind.name);
        metadata["ownerReferences"] =
            json!([{"apiVersion": version, "kind": kind, "name": target.key.name, "uid": target.uid}]);
        metadata["labels"][keys::OWNER_UID] = json!(target.uid);
        metadata["annotations"][MAKER_KIND] = format!("{version}, Kind={kind}").into();
        metadata["annotations"][MAKER_NAME] = json!(target.key.name);
        if let Maker::Leading(_, index) = maker {
            metadata["annotations"][GROUP_INDEX] = index.to_string().into();
        }
    }
    step
}

fn ungate(state: &State, group: &Replicas, admitted: &[&PodRef]) -> Option<Step> {
    let workload = group.workload.filter(|it| !group.owner.replacements.is_empty() && state.may_start(it))?;
    let task = Task::Workload(workload.meta.key());
    let record = state.records.get(&task)?;
    // Its maker's webhook may have given a pod rules that a pin could contradict.
    let is_modelled = group.waiting.iter().all(|pod| template_of(pod).is_some_and(|it| !it.needs.unmodelled));
    let pins = if is_modelled { Pins::of(state, &task, &group.owner) } else { Pins::default() };
    if !pins.is_empty() && admitted.iter().any(|pod| pod.body.node.is_none()) {
        return None;
    }
    let mut pins = pins.in_domains(state, Some(workload), admitted);
    let patches = group.owner.replacements.iter().filter(|pod| record.has_granted(&pod.meta.uid)).filter_map(|pod| {
        let set = workload.body.spec.pod_sets.iter().find(|set| set.name == set_name(pod))?;
        let marks = marks::of_admission(&state.cache, workload, &set.name, &template_of(pod)?.scheduling)?;
        release(pod, pins.place(&set.name, rank_of(pod, set, (set.name == WORKER).into()), marks)?)
    });
    let patches = Vec::from_iter(patches.take(BATCH));
    let events = patches.iter().filter_map(|patch| started(&patch.target, &workload.body)).collect();
    Some(Step { events, ..release_all(patches)? })
}
