//! PodGroup: pods that start together or not at all.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Conditions;
use super::keys::{MUSTER_GROUP, QUEUE_NAME};
use super::kind;
use super::meta::Stamp;
use super::pod_template::Template;
use super::schema::{Column, CustomResource, DNS_LABEL};

pub const SCHEDULED: &str = "PodGroupScheduled";
/// The reason of that condition while a group that has been whole lacks members.
pub const REPLACING: &str = "Replacing";
/// The pod set that holds what a group's `min-resources` asks for beyond its first members.
pub const SPARE: &str = "muster-min-resources";

/// Pods that start only once enough of them fit their queue, their namespace's ResourceQuotas and the nodes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-rules" = [["size(self.metadata.name) <= 63", "metadata.name must have at most 63 characters"]]))]
pub struct PodGroup {
    pub spec: PodGroupSpec,
    #[serde(default)]
    pub status: PodGroupStatus,
}

kind!(PodGroup, MUSTER_GROUP, "v1alpha1", "podgroups");

impl CustomResource for PodGroup {
    const NAMESPACED: bool = true;
    const SHORT_NAMES: &[&str] = &["mpg"];
    const COLUMNS: &[Column] = &[
        Column::text("Queue", r".metadata.labels.kueue\.x-k8s\.io/queue-name"),
        Column::text("Phase", ".status.phase"),
        Column::text("Reason", ".status.conditions[?(@.type=='PodGroupScheduled')].reason"),
        Column::number("Attempts", ".status.attempts"),
        Column::text("Next attempt", ".status.nextAttemptTime").wide(),
        Column::text("Message", ".status.conditions[?(@.type=='PodGroupScheduled')].message").wide(),
    ];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [
    ["!has(self.minMember) || !has(self.subsets) || self.subsets.exists(s, !has(s.replicas) && !has(s.template)) || self.minMember <= self.subsets.map(s, has(s.replicas) ? s.replicas : has(s.minMember) && s.minMember > 0 ? s.minMember : 1).sum()", "minMember must not be above the sum of the subsets' replicas"],
    ["has(self.minMember) || (has(self.subsets) && self.subsets.exists(s, !has(s.minMember) || s.minMember > 0))", "minMember must be set unless a subset has a minimum above 0"],
    ["has(self.minMember) == has(oldSelf.minMember) && (!has(self.minMember) || self.minMember == oldSelf.minMember)", "minMember cannot be changed"],
    ["!has(self.rendezvous) || (has(self.subsets) && self.subsets.all(s, has(s.template)))", "rendezvous needs a template in every subset"],
    ["has(self.rendezvous) == has(oldSelf.rendezvous)", "rendezvous cannot be changed"],
    ["self.onMemberLoss == oldSelf.onMemberLoss", "onMemberLoss cannot be changed"],
    ["has(self.subsets) == has(oldSelf.subsets) && (!has(self.subsets) || (self.subsets == oldSelf.subsets && self.subsets.map(s, s.name) == oldSelf.subsets.map(s, s.name)))", "subsets cannot be changed"],
]))]
pub struct PodGroupSpec {
    /// The fewest pods that it starts with. Never fewer than the subsets' minimums together, which is the default.
    #[schemars(range(min = 1))]
    pub min_member: Option<u32>,
    /// How long the minimum may take to be bound to nodes before the start is rolled back.
    #[serde(default)]
    #[schemars(range(min = 1), extend("x-default" = 300))]
    pub schedule_timeout_seconds: u32,
    /// How long it may keep some members while it and an older group block each other on a ResourceQuota.
    #[serde(default)]
    #[schemars(range(min = 1), extend("x-default" = 60))]
    pub gather_timeout_seconds: u32,
    /// It fails after waiting this long at a stretch. Absent means that it waits for ever.
    #[schemars(range(min = 1))]
    pub queue_timeout_seconds: Option<u32>,
    #[serde(default)]
    pub backoff: Backoff,
    #[serde(default)]
    pub on_member_loss: OnMemberLoss,
    pub rendezvous: Option<Rendezvous>,
    /// Its pods, in sets. Room above the minimums goes to them in this order. Absent means any pods with its label.
    #[serde(default = "any_members")]
    #[schemars(length(min = 1, max = 18), extend("x-list-key" = "name"))]
    pub subsets: Vec<Subset>,
}

/// With {}, its pods get stable DNS names, and the variables MUSTER_RANK, MUSTER_WORLD_SIZE and MUSTER_LEADER.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Rendezvous {}

/// The pause between attempts, which doubles each time.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-default" = {}, "x-rules" = [["!has(self.maxSeconds) || self.initialSeconds <= self.maxSeconds", "initialSeconds must not be above maxSeconds"]]))]
pub struct Backoff {
    /// The first pause.
    #[schemars(range(min = 1), extend("x-default" = 1))]
    pub initial_seconds: u32,
    /// The longest pause.
    #[schemars(range(min = 1), extend("x-default" = 300))]
    pub max_seconds: u32,
    /// It fails at the first rollback beyond this many. Attempts that find no room do not count.
    pub limit: Option<u32>,
    /// It fails if members are lost again after so many rounds of replacing them in one start. Absent means no limit.
    pub replacement_limit: Option<u32>,
}

/// What happens when fewer than the minimum are alive or have succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "Replace"))]
pub enum OnMemberLoss {
    #[default]
    Replace,
    Requeue,
    Fail,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [["!has(self.minMember) || !has(self.replicas) || self.minMember <= self.replicas", "minMember must not be above replicas"]]))]
pub struct Subset {
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,
    /// The most pods that it runs. Absent means its minimum if it has a template, and any number if not.
    #[schemars(range(min = 1, max = 10_000))]
    pub replicas: Option<u32>,
    /// The fewest pods that it starts with. Absent means all replicas, or 1.
    #[schemars(range(max = 10_000))]
    pub min_member: Option<u32>,
    /// A pod template, whose restartPolicy defaults to Never. Without one it gathers pods that others create.
    pub template: Option<Template>,
}

fn any_members() -> Vec<Subset> {
    vec![Subset { name: "main".into(), replicas: None, min_member: Some(0), template: None }]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PodGroupStatus {
    pub phase: Option<Phase>,
    /// How often it has tried to start, with or without finding room.
    pub attempts: u32,
    /// How many starts were undone.
    pub rollbacks: u32,
    /// How often lost members were replaced since it started.
    pub replacements: u32,
    /// When it tries next. Unless it was rolled back, it starts sooner if room appears.
    pub next_attempt_time: Option<Stamp>,
    /// When it was released, while it holds room.
    pub start_time: Option<Stamp>,
    /// When it began to wait, while it does.
    pub waiting_since: Option<Stamp>,
    /// The headless Service of its rendezvous.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_name: Option<String>,
    #[schemars(extend("x-list-key" = "name"))]
    pub subsets: Vec<SubsetStatus>,
    /// For each pod set of its Workload whose quota it has given up in part, how many pods it keeps quota for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kept_pods: BTreeMap<String, u32>,
    pub conditions: Conditions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Scheduling,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubsetStatus {
    pub name: String,
    /// How many pods it was started with.
    #[serde(default)]
    pub size: u32,
    /// How many of its pods fit at the last attempt.
    #[serde(default)]
    pub fits: u32,
    /// How many of its pods exist.
    #[serde(default)]
    pub total: u32,
    /// How many of those are bound to a node.
    #[serde(default)]
    pub scheduled: u32,
    #[serde(default)]
    pub running: u32,
    #[serde(default)]
    pub succeeded: u32,
    #[serde(default)]
    pub failed: u32,
    /// The indexes that have succeeded, such as 0,3-5. They are not run again if their pods are deleted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub succeeded_indexes: String,
}

impl Subset {
    pub fn minimum(&self) -> u32 {
        self.min_member.or(self.replicas).unwrap_or(1)
    }

    pub fn most(&self) -> u32 {
        self.replicas.unwrap_or(if self.template.is_some() { self.minimum().max(1) } else { u32::MAX })
    }
}

impl PodGroupSpec {
    /// The fewest pods that it starts with in all.
    pub fn minimum(&self) -> u32 {
        self.min_member.unwrap_or(0).max(self.subsets.iter().map(Subset::minimum).sum())
    }

    /// The least that each subset starts with: its own minimum, and the rest of the group's in order, as far as each has pods.
    pub fn floors(&self, available: impl Iterator<Item = u32>) -> Vec<u32> {
        let mut rest = self.minimum() - self.subsets.iter().map(Subset::minimum).sum::<u32>();
        let floor = |(subset, available): (&Subset, u32)| {
            let extra = rest.min(available.saturating_sub(subset.minimum()));
            rest -= extra;
            subset.minimum().min(available) + extra
        };
        self.subsets.iter().zip(available).map(floor).collect()
    }

    /// The gathering subset that a pod with this subset label joins. If there is only one, the label may be left out.
    pub fn gatherer(&self, label: Option<&str>) -> Option<usize> {
        let gathering: Vec<_> =
            self.subsets.iter().enumerate().filter(|(_, subset)| subset.template.is_none()).collect();
        let any = |subset: &Subset| {
            label.is_none() || (self.subsets.len() == 1 && subset.replicas.is_none() && subset.minimum() == 0)
        };
        gathering
            .iter()
            .find(|(_, subset)| label == Some(&subset.name) || (gathering.len() == 1 && any(subset)))
            .map(|(index, _)| *index)
    }

    /// The first queue that a template names. A Job's pods would be held for it, so these must be too.
    pub fn template_queue(&self) -> Option<&str> {
        let templates = self.subsets.iter().filter_map(|subset| subset.template.as_ref()?.0.as_ref().ok());
        templates
            .filter_map(|template| template.labels.get(QUEUE_NAME))
            .map(String::as_str)
            .find(|name| !name.is_empty())
    }

    /// Whether so many pods of each subset meet every minimum.
    pub fn is_met_by(&self, counts: impl Iterator<Item = u32> + Clone) -> bool {
        counts.clone().sum::<u32>() >= self.minimum()
            && self.subsets.iter().zip(counts).all(|(subset, count)| count >= subset.minimum())
    }
}

impl PodGroupStatus {
    pub fn phase(&self) -> Phase {
        self.phase.unwrap_or(Phase::Pending)
    }

    pub fn is_released(&self) -> bool {
        matches!(self.phase(), Phase::Scheduling | Phase::Running)
    }

    pub fn is_replacing(&self) -> bool {
        self.is_released() && self.conditions.get(SCHEDULED).is_some_and(|why| why.reason == REPLACING)
    }

    /// Whether its minimum has been on nodes since it was released, so that a rollback would lose work.
    pub fn has_been_whole(&self) -> bool {
        self.conditions.is_true(SCHEDULED) || self.is_replacing()
    }
}

impl Backoff {
    /// The pause after the `nth` failure. The jitter comes from `seed`, so that deciding stays repeatable.
    pub fn pause(&self, nth: u32, seed: &str) -> Duration {
        let mut hasher = DefaultHasher::new();
        (seed, nth).hash(&mut hasher);
        let plain = u64::from(self.initial_seconds) << nth.saturating_sub(1).min(20);
        let millis = plain * (1000 + hasher.finish() % 200);
        Duration::from_millis(millis.min(u64::from(self.max_seconds) * 1000))
    }
}
