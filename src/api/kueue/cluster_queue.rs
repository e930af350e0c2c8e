//! ClusterQueue: a pool of quota and the policy for handing it out.

use schemars::JsonSchema;
use serde::Deserialize;

use super::FairSharing;
use super::quota::{self, FlavorQuotas, QueueStatus, ResourceGroup, StopPolicy};
use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::scheduling::LabelSelector;
use crate::api::schema::{Column, CustomResource, DNS_SUBDOMAIN, Unsupported, clamped};
use crate::engine::placement::Selector;
use crate::engine::policy::{self, Fungibility, Inactive, QueueSpec, Strategy, Victims};
use crate::engine::units::Priority;

/// A pool of quota, and the policy by which workloads get it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClusterQueue {
    pub spec: ClusterQueueSpec,
    pub status: QueueStatus,
}

kind!(ClusterQueue, KUEUE_GROUP, "v1beta2", "clusterqueues");

impl CustomResource for ClusterQueue {
    const SHORT_NAMES: &[&str] = &["cq"];
    const COLUMNS: &[Column] = &[
        Column::text("Cohort", ".spec.cohortName"),
        Column::text("Strategy", ".spec.queueingStrategy").wide(),
        Column::number("Pending Workloads", ".status.pendingWorkloads"),
        Column::number("Admitted Workloads", ".status.admittedWorkloads"),
        Column::text("State", ".status.conditions[?(@.type=='Active')].reason"),
    ];
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-rules" = [
    [
        "has(self.cohortName) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))",
        "a borrowingLimit or lendingLimit needs cohortName",
    ],
    ["!has(self.concurrentAdmissionPolicy)", "concurrentAdmissionPolicy: Muster does not support concurrent admission"],
]))]
pub struct ClusterQueueSpec {
    /// The quota. A resource or a flavor may stand in one group only.
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
    /// The cohort with whose other members this queue shares unused quota.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub cohort_name: Option<String>,
    pub queueing_strategy: QueueingStrategy,
    /// The namespaces whose work is admitted. Absent means none, and {} means all.
    pub namespace_selector: Option<LabelSelector>,
    pub flavor_fungibility: FlavorFungibility,
    pub preemption: Preemption,
    pub stop_policy: StopPolicy,
    pub fair_sharing: Option<FairSharing>,
    pub admission_scope: Option<AdmissionScope>,
    pub admission_checks_strategy: Option<ChecksStrategy>,
    /// Refused: Muster does not support concurrent admission.
    pub concurrent_admission_policy: Option<Unsupported>,
}

/// Both order by priority, then age. Under StrictFIFO, work that cannot start holds up all behind it.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "BestEffortFIFO"))]
pub enum QueueingStrategy {
    StrictFIFO,
    #[default]
    BestEffortFIFO,
}

/// Whether a flavor that takes borrowing or preemption ends the search for one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-default" = {}, "x-rules" = [[
    "!has(self.preference) || (self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor')",
    "preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor",
]]))]
pub struct FlavorFungibility {
    /// What to do at a flavor that fits by borrowing.
    #[schemars(extend("x-default" = "MayStopSearch"))]
    pub when_can_borrow: Option<Search>,
    /// What to do at a flavor that fits by preempting.
    #[schemars(extend("x-default" = "TryNextFlavor"))]
    pub when_can_preempt: Option<Search>,
    /// Which to choose when no flavor fits without either. Absent means BorrowingOverPreemption.
    pub preference: Option<Preference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Search {
    MayStopSearch,
    TryNextFlavor,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Preference {
    BorrowingOverPreemption,
    PreemptionOverBorrowing,
}

/// Whom this queue's waiting work may evict.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-default" = {}, "x-rules" = [[
    "!has(self.borrowWithinCohort) || self.borrowWithinCohort.policy == 'Never' || self.reclaimWithinCohort != 'Never'",
    "borrowWithinCohort needs a reclaimWithinCohort other than Never",
]]))]
pub struct Preemption {
    /// Victims in this queue.
    #[schemars(extend("x-default" = "Never", "enum" = ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]))]
    pub within_cluster_queue: PreemptionPolicy,
    /// Victims in queues of the cohort that borrow.
    #[schemars(extend("x-default" = "Never", "enum" = ["Never", "LowerPriority", "Any"]))]
    pub reclaim_within_cohort: PreemptionPolicy,
    pub borrow_within_cohort: BorrowWithinCohort,
}

/// Victims in other queues, for work that itself has to borrow.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-default" = {}))]
pub struct BorrowWithinCohort {
    #[schemars(extend("x-default" = "Never", "enum" = ["Never", "LowerPriority"]))]
    pub policy: PreemptionPolicy,
    /// Work with a priority above this is safe.
    #[serde(deserialize_with = "clamped")]
    pub max_priority_threshold: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum PreemptionPolicy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

/// Checks that must all pass after quota is reserved, before the work starts.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChecksStrategy {
    #[schemars(length(min = 1, max = 64), extend("x-list-key" = "name"))]
    pub admission_checks: Vec<CheckRule>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckRule {
    /// The name of an AdmissionCheck.
    #[schemars(length(min = 1, max = 316))]
    pub name: String,
    /// It applies to work that gets one of these flavors. Absent means to all work.
    #[serde(default)]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub on_flavors: Vec<String>,
}

impl CheckRule {
    pub fn covers(&self, flavor: &str) -> bool {
        self.on_flavors.is_empty() || self.on_flavors.iter().any(|name| name == flavor)
    }
}

/// Under UsageBasedAdmissionFairSharing, the LocalQueue that has used least of late goes first.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionScope {
    pub admission_mode: AdmissionMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum AdmissionMode {
    UsageBasedAdmissionFairSharing,
    NoAdmissionFairSharing,
}

impl From<PreemptionPolicy> for Victims {
    fn from(policy: PreemptionPolicy) -> Self {
        match policy {
            PreemptionPolicy::Never => Self::None,
            PreemptionPolicy::LowerPriority => Self::LowerPriority,
            PreemptionPolicy::LowerOrNewerEqualPriority => Self::LowerOrNewerEqualPriority,
            PreemptionPolicy::Any => Self::Any,
        }
    }
}

impl ClusterQueueSpec {
    pub fn checks(&self) -> impl Iterator<Item = &CheckRule> {
        self.admission_checks_strategy.iter().flat_map(|strategy| &strategy.admission_checks)
    }

    /// A queue with a fault is closed. It keeps what can be read of it, so that its work stays counted in its cohort.
    pub fn to_engine(&self) -> QueueSpec {
        let FlavorFungibility { when_can_borrow, when_can_preempt, preference } = self.flavor_fungibility;
        let borrowing = &self.preemption.borrow_within_cohort;
        QueueSpec {
            cohort: self.cohort_name.as_deref().map(Into::into),
            groups: self.groups().unwrap_or_default(),
            strategy: match self.queueing_strategy {
                QueueingStrategy::StrictFIFO => Strategy::Strict,
                QueueingStrategy::BestEffortFIFO => Strategy::BestEffort,
            },
            namespaces: self.namespaces().unwrap_or_default(),
            fungibility: Fungibility {
                stop_at_borrowing: when_can_borrow != Some(Search::TryNextFlavor),
                stop_at_preempting: when_can_preempt == Some(Search::MayStopSearch),
                rather_preempt_than_borrow: preference == Some(Preference::PreemptionOverBorrowing),
            },
            preemption: policy::Preemption {
                within_queue: self.preemption.within_cluster_queue.into(),
                reclaim: self.preemption.reclaim_within_cohort.into(),
                while_borrowing: (borrowing.policy != PreemptionPolicy::Never)
                    .then(|| Priority(borrowing.max_priority_threshold.unwrap_or(i32::MAX))),
            },
            weight: FairSharing::weight(self.fair_sharing.as_ref()),
            tuning: Default::default(),
            provisioned: Vec::new(),
            closed: (self.stop_policy != StopPolicy::None)
                .then_some(Inactive::Stopped)
                .or_else(|| self.fault().map(Inactive::Misconfigured)),
        }
    }

    /// What keeps it from admitting anything.
    pub fn fault(&self) -> Option<String> {
        let in_quota = self.groups().map_or_else(Some, |groups| lends_more_than_it_has(&groups));
        // Our schema refuses this field, but the cluster may have another's.
        let unsupported = || "Muster does not support spec.concurrentAdmissionPolicy".into();
        in_quota.or_else(|| self.namespaces().err()).or(self.concurrent_admission_policy.is_some().then(unsupported))
    }

    fn groups(&self) -> Result<Vec<policy::ResourceGroup>, String> {
        quota::convert(&self.resource_groups, self.cohort_name.is_some())
    }

    fn namespaces(&self) -> Result<Option<Selector>, String> {
        let selector = self.namespace_selector.as_ref().map(LabelSelector::to_selector).transpose();
        selector.map_err(|error| format!("spec.namespaceSelector: {error}"))
    }

    pub fn is_usage_based(&self) -> bool {
        self.admission_scope
            .as_ref()
            .is_some_and(|it| it.admission_mode == AdmissionMode::UsageBasedAdmissionFairSharing)
    }

    pub fn has_checks(&self) -> bool {
        self.checks().next().is_some()
    }

    pub fn flavors(&self) -> impl Iterator<Item = &FlavorQuotas> {
        self.resource_groups.iter().flat_map(|group| &group.flavors)
    }
}

fn lends_more_than_it_has(groups: &[policy::ResourceGroup]) -> Option<String> {
    groups.iter().find_map(|group| {
        group.flavors.iter().find_map(|(flavor, quotas)| {
            let (resource, _) =
                group.resources.iter().zip(quotas).find(|(_, quota)| quota.lending_limit > Some(quota.nominal))?;
            Some(format!("the lendingLimit of {resource} in flavor {flavor} is above its nominalQuota"))
        })
    })
}
