//! A pod, reduced to its phase and its cost. Every pod of the cluster is kept in this form.

use std::sync::Arc;

use serde::Deserialize;

use super::trouble::{Source, Trouble, Words};
use crate::api::meta::Stamp;
use crate::api::pod_template::{ClaimSource, PodClaim, PodSpec, Template, WireClaim, WireMeta, WireRequirements};
use crate::api::quantity::{ResourceList, checked};
use crate::api::{keys, kind, shared};
use crate::engine::placement::{Bound, Labels, Occupant};
use crate::engine::requests::Role;
use crate::engine::resource_quota::{Footprint, PodUsage};
use crate::engine::units::Resources;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    pub phase: PodPhase,
    pub is_ready: bool,
    pub node: Option<Arc<str>>,
    pub occupant: Arc<Occupant>,
    pub claims: Box<[PodClaim]>,
    /// While it has Muster's scheduling gate, the other gates that it has.
    pub gated: Option<Box<[String]>>,
    /// The same for the gates of a replacement pod and of elastic work.
    pub awaits_room: Option<Box<[String]>>,
    /// Whether it has the second of those.
    pub awaits_place: bool,
    /// Kept while it has no node, if it is part of admitted work.
    pub unbound: Option<Box<Unbound>>,
    /// Set while it is pending with no init container at work: when the last of them ended, or else the epoch.
    pub stalled_since: Option<Stamp>,
    /// Kept only for a pod that Muster gates, until it has ended. It names no node.
    pub template: Option<Template>,
    /// What it counts for in ResourceQuotas, in its present phase.
    pub footprint: Footprint,
    /// Of its first container that failed.
    pub exit_code: Option<i32>,
    /// When the last of the containers that have ended did so.
    pub ended_at: Option<Stamp>,
    /// Kept only if it is part of admitted work.
    pub trouble: Option<Box<Trouble>>,
}

kind!(Pod, "", "v1", "pods");

/// What decides where a pod is going.
#[derive(Clone, Debug, PartialEq)]
pub struct Unbound {
    pub node_selector: Labels,
    /// While it has the topology gate, the other gates that it has.
    pub awaits_domain: Option<Box<[String]>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PodPhase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

impl Pod {
    pub fn bound(&self) -> Option<Bound> {
        let node = self.node.as_deref().filter(|_| self.is_live())?;
        Some(Bound { node: node.into(), occupant: self.occupant.clone() })
    }

    /// A pod that is being deleted is live until it has ended or is gone.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, PodPhase::Pending | PodPhase::Running)
    }

    pub fn lacks_domain(&self) -> bool {
        self.unbound.as_ref().is_some_and(|it| it.awaits_domain.is_some())
    }
}

#[derive(Deserialize)]
struct WirePod {
    #[serde(default)]
    metadata: WireMeta,
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    phase: PodPhase,
    container_statuses: Vec<ContainerStatus>,
    reason: String,
    message: String,
    init_container_statuses: Vec<ContainerStatus>,
    conditions: Vec<PodCondition>,
    resources: Option<WireRequirements>,
    allocated_resources: Option<ResourceList>,
    resource_claim_statuses: Vec<WireClaim>,
    extended_resource_claim_status: Option<WireClaim>,
}

#[derive(Deserialize)]
struct PodCondition {
    r#type: Option<Word>,
    status: Option<Word>,
    reason: Option<Word>,
    message: Option<String>,
}

/// The words of a condition that mean something here.
#[derive(PartialEq, Deserialize)]
enum Word {
    Ready,
    True,
    /// The kubelet will never carry out the resize that the spec asks for.
    Infeasible,
    Unschedulable,
    SchedulerError,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    #[serde(default)]
    state: Activity,
    #[serde(default)]
    last_state: Activity,
    #[serde(default, rename = "restartCount")]
    restarts: i32,
    resources: Option<WireRequirements>,
    allocated_resources: Option<ResourceList>,
}

/// The larger of what the kubelet has applied and what it has set aside, if it reports either.
fn held(applied: Option<&WireRequirements>, allocated: Option<&ResourceList>) -> Option<Resources> {
    let lists = applied.and_then(|applied| applied.requests.as_ref()).into_iter().chain(allocated);
    lists.map(checked).reduce(|mut larger, other| {
        larger.raise_to(&other);
        larger
    })
}

#[derive(Default, Deserialize)]
struct Activity {
    running: Option<serde::de::IgnoredAny>,
    waiting: Option<Words>,
    terminated: Option<Ended>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ended {
    finished_at: Option<Stamp>,
    #[serde(default)]
    exit_code: i32,
    reason: Option<String>,
    message: Option<String>,
}

impl ContainerStatus {
    fn trouble(&self) -> Option<Trouble> {
        let source =
            |end: Option<&Ended>| Source::Container { name: self.name.clone(), exit_code: end.map(|it| it.exit_code) };
        if let Some(end) = self.state.terminated.as_ref().filter(|end| end.exit_code != 0) {
            let (reason, message) = (end.reason.as_deref().unwrap_or("Error"), end.message.as_deref());
            return Some(Trouble::new(source(Some(end)), reason, message.unwrap_or_default()));
        }
        let is_usual = |reason: &str| matches!(reason, "" | "ContainerCreating" | "PodInitializing");
        let waiting = self.state.waiting.as_ref().filter(|words| !is_usual(&words.reason))?;
        // Why it last exited says more than how long it backs off.
        let last = self.last_state.terminated.as_ref();
        let words = last.and_then(|end| end.message.as_ref().or(end.reason.as_ref().filter(|it| *it != "Error")));
        Some(Trouble::new(source(last), &waiting.reason, words.unwrap_or(&waiting.message)))
    }
}

impl PodStatus {
    fn trouble(&self) -> Option<Trouble> {
        let unscheduled = self.conditions.iter().find_map(|it| {
            let reason = match it.reason.as_ref()? {
                Word::Unschedulable => "Unschedulable",
                Word::SchedulerError => "SchedulerError",
                _ => return None,
            };
            Some(Trouble::new(Source::Scheduler, reason, it.message.as_deref().unwrap_or_default()))
        });
        let whole = (!self.reason.is_empty()).then(|| Trouble::new(Source::Kubelet, &self.reason, &self.message));
        let mut containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        whole.or_else(|| containers.find_map(ContainerStatus::trouble)).or(unscheduled)
    }

    /// Those of the spec with the claims that were made for them, and then that of the scheduler.
    fn claims(&self, stated: Box<[PodClaim]>) -> Box<[PodClaim]> {
        let made =
            |name: &str| self.resource_claim_statuses.iter().find(|it| it.name == name)?.resource_claim_name.clone();
        let extended = self.extended_resource_claim_status.iter().map(|it| PodClaim {
            name: String::new(),
            source: ClaimSource::Extended,
            claim: it.resource_claim_name.clone(),
        });
        let stated = stated.into_iter().map(|it| PodClaim { claim: it.claim.or_else(|| made(&it.name)), ..it });
        stated.chain(extended).collect()
    }

    /// An init container that is restarted has started, and its failures are for the pod's owner to count.
    fn stalled_since(&self, is_sidecar: impl Fn(&str) -> bool) -> Option<Stamp> {
        let inits = || self.init_container_statuses.iter().filter(|init| !is_sidecar(&init.name));
        let is_at_work = |init: &ContainerStatus| {
            init.state.running.is_some() || (init.restarts > 0 && init.state.terminated.is_none())
        };
        let ends = inits().filter_map(|init| init.state.terminated.as_ref()?.finished_at);
        (self.phase == PodPhase::Pending && !inits().any(is_at_work)).then(|| ends.max().unwrap_or_default())
    }
}

/// No pod that the API server stores is unreadable, since it would then run without being counted.
impl From<WirePod> for Pod {
    fn from(WirePod { mut metadata, mut spec, status }: WirePod) -> Self {
        let gates = spec.scheduling_gates.take().into_iter().flatten().map(|gate| gate.name);
        let gates: Vec<String> = gates.collect();
        let others = |ours: &[&str]| {
            let others = || gates.iter().filter(|name| !ours.contains(&name.as_str())).cloned().collect();
            gates.iter().any(|name| name == ours[0]).then(others)
        };
        let gated = others(&[keys::GATE, keys::TOPOLOGY_GATE]);
        let awaits_place = others(&[keys::ELASTIC_GATE, keys::REPLACEMENT_GATE]);
        let (awaits_place, awaits_room) =
            (awaits_place.is_some(), awaits_place.or_else(|| others(&[keys::REPLACEMENT_GATE])));
        let namespace = metadata.namespace.take().unwrap_or_default();
        let (mut read, fault) = spec.read(metadata);
        let node = read.needs.node_name.take();
        let managed = gated.is_some() || read.labels.contains_key(keys::MANAGED);
        let is_queued = managed || read.is_marked || read.labels.contains_key(keys::POD_GROUP_UID);
        let trouble = is_queued.then(|| status.trouble()).flatten().filter(|_| status.phase != PodPhase::Succeeded);
        let has_ended = matches!(status.phase, PodPhase::Succeeded | PodPhase::Failed);
        let template = (managed && !has_ended).then(|| Template(fault.map_or_else(|| Ok(Arc::new(read.clone())), Err)));
        let unbound = (node.is_none() && read.is_marked && gated.is_none() && !has_ended).then(|| {
            Box::new(Unbound {
                node_selector: read.scheduling.node_selector,
                awaits_domain: others(&[keys::TOPOLOGY_GATE]),
            })
        });
        let mut needs = read.needs;
        let refused = status.conditions.iter().any(|condition| condition.reason == Some(Word::Infeasible));
        // What is being resized downwards holds its old size until the kubelet has acted.
        let resize = |requests: &mut Resources, held| if refused { *requests = held } else { requests.raise_to(&held) };
        for actual in status.container_statuses.iter().chain(&status.init_container_statuses) {
            let container = needs.resources.containers.iter_mut().find(|container| container.name == actual.name);
            if let Some((container, held)) =
                container.zip(held(actual.resources.as_ref(), actual.allocated_resources.as_ref()))
            {
                resize(&mut container.resources.requests, held);
            }
        }
        let shared = &mut needs.resources.pod_level.requests;
        if let Some(held) = held(status.resources.as_ref(), status.allocated_resources.as_ref()) {
            let mut stated = held.filter(|name| shared.stated(name).is_some());
            stated.fill_from(shared);
            resize(shared, stated);
        }
        let usage = PodUsage::new(&needs.resources, needs.class(&needs.resources));
        let occupant = shared::one(&needs.occupant(&namespace, read.labels, needs.resources.requests()));
        let containers = &needs.resources.containers;
        let stalled_since =
            status.stalled_since(|name| containers.iter().any(|it| it.name == name && it.role == Role::Sidecar));
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let ends = containers.filter_map(|one| one.state.terminated.as_ref());
        let exit_code = ends.clone().map(|end| end.exit_code).find(|code| *code != 0);
        let ended_at = ends.filter_map(|end| end.finished_at).max();
        let (phase, footprint) = (status.phase, usage.after_end());
        let mut pod = Self {
            phase,
            is_ready: status
                .conditions
                .iter()
                .any(|it| it.r#type == Some(Word::Ready) && it.status == Some(Word::True)),
            node,
            occupant,
            claims: status.claims(needs.claims),
            gated,
            awaits_room,
            awaits_place,
            unbound,
            stalled_since,
            template,
            footprint,
            exit_code,
            ended_at,
            trouble: trouble.map(Box::new),
        };
        if pod.is_live() {
            pod.footprint = usage.footprint;
        }
        pod
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::engine::units::Amount;

    fn cpus(spec: &Value, status: Value) -> Amount {
        let pod: Pod = serde_json::from_value(json!({"spec": spec, "status": status})).unwrap();
        pod.occupant.requests.get(&"cpu".into())
    }

    #[test]
    fn a_pod_that_is_being_resized_costs_the_most_that_is_asked_applied_or_set_aside() {
        let asks = json!({"requests": {"cpu": "2"}});
        let of_container = json!({"containers": [{"name": "main", "resources": asks}]});
        let of_pod = json!({"containers": [{"name": "main"}], "resources": asks});
        for (applied, allocated, reason, cost) in
            [(1, 1, "Deferred", 2), (3, 1, "", 3), (1, 4, "", 4), (1, 1, "Infeasible", 1), (1, 4, "Infeasible", 4)]
        {
            let conditions = json!([{"type": "PodResizePending", "reason": reason}]);
            let held = json!({
                "name": "main",
                "resources": {"requests": {"cpu": applied}},
                "allocatedResources": {"cpu": allocated},
                "conditions": conditions,
            });
            let in_container = json!({"containerStatuses": [held], "conditions": conditions});
            assert_eq!([cpus(&of_container, in_container), cpus(&of_pod, held)], [Amount::units(cost); 2]);
        }
    }
}
