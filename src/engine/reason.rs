//! Why a workload waits. `wording` puts that into words.

use std::time::Duration;

use super::placement::Taint;
use super::policy::Inactive;
use super::resource_quota::Meter;
use super::units::{Amount, FlavorName, Namespace, QueueName, ResourceName, Resources, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No flavor of a resource group has room for the pod set.
    Quota {
        queue: QueueName,
        pod_set: String,
        flavors: Vec<(FlavorName, Obstacle)>,
    },
    Uncovered {
        queue: QueueName,
        resource: ResourceName,
        need: Amount,
    },
    ResourceQuota {
        quota: String,
        meter: Meter,
        need: Amount,
        free: Amount,
        hard: Amount,
    },
    ExceedsResourceQuota {
        quota: String,
        meter: Meter,
        need: Amount,
        hard: Amount,
    },
    /// A ResourceQuota demands a figure that a container does not state.
    Unstated {
        quota: String,
        meter: Meter,
        container: String,
    },
    /// The nodes cannot take a whole gang. This pod set is the one that found no room, and `at_most` bounds how many of it fit.
    Nodes {
        pod_set: String,
        count: u32,
        at_most: u32,
        each: Resources,
        flavors: Vec<FlavorName>,
    },
    MinResources {
        resource: ResourceName,
        need: Amount,
        free: Amount,
    },
    /// It was preempted, and its pods could land on nodes that are being cleared for a gang.
    NodesClaimed {
        need: Resources,
    },
    /// It would evict for a gang, but pods of work that was preempted could still land on the nodes that it would clear.
    PodsLanding {
        need: Resources,
        until: Time,
    },
    /// It holds a claim, and its victims are stopping.
    Preempting {
        need: Resources,
        victims: usize,
    },
    /// It will evict at this time, once it has waited or else once its victims are no longer `protected`.
    Deferred {
        need: Resources,
        victims: usize,
        at: Time,
        protected: bool,
    },
    /// The room that it would take is kept for a preemption that is deferred.
    Kept {
        need: Resources,
        until: Time,
    },
    /// It fits, but could delay the start that backfill has reserved for earlier work.
    Yields {
        need: Resources,
        limit: Option<Duration>,
        until: Option<Time>,
    },
    /// Earlier work in a StrictFIFO queue has not started.
    Behind {
        queue: QueueName,
        need: Resources,
    },
    /// Much earlier work of the same shape lacks room. `code` is that of its reason.
    FarBack {
        code: &'static str,
        need: Resources,
    },
    NamespaceNotSelected {
        queue: QueueName,
        namespace: Namespace,
    },
    QueueInactive {
        queue: QueueName,
        why: Inactive,
    },
}

/// What stands between a pod set and one flavor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// `draining` is how much more will be free once stopping pods are gone.
    Short {
        resource: ResourceName,
        need: Amount,
        free: Amount,
        draining: Amount,
    },
    TooBig {
        resource: ResourceName,
        need: Amount,
        most: Amount,
    },
    Taint(Taint),
    Labels,
}

/// How far a workload is from starting, from near to far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    Short,
    TooBig,
    Mismatch,
}

impl Obstacle {
    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::Short { .. } => Severity::Short,
            Self::TooBig { .. } => Severity::TooBig,
            Self::Taint(_) | Self::Labels => Severity::Mismatch,
        }
    }
}

impl Reason {
    /// A resource group is as far away as its nearest flavor.
    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::Quota { flavors, .. } => {
                flavors.iter().map(|(_, obstacle)| obstacle.severity()).min().unwrap_or(Severity::Mismatch)
            }
            _ => Severity::Mismatch,
        }
    }

    pub(super) fn is_short_of_quota(&self) -> bool {
        matches!(self, Self::Quota { .. }) && self.severity() == Severity::Short
    }

    /// Whether the fault lies in the workload's own namespace, so that it must not hold up a StrictFIFO queue.
    pub(super) fn steps_aside(&self) -> bool {
        matches!(self, Self::NamespaceNotSelected { .. } | Self::Unstated { .. } | Self::ExceedsResourceQuota { .. })
    }

    /// Whether the end of other work can cure it. A tenant's own ResourceQuota must not hold up others.
    pub(super) fn may_reserve(&self) -> bool {
        self.severity() == Severity::Short
            || matches!(
                self,
                Self::Nodes { .. }
                    | Self::MinResources { .. }
                    | Self::PodsLanding { .. }
                    | Self::Deferred { .. }
                    | Self::Kept { .. }
            )
    }

    pub(super) fn counts_on_draining(&self) -> bool {
        let Self::Quota { flavors, .. } = self else { return false };
        flavors.iter().any(|(_, why)| matches!(why, Obstacle::Short { draining, .. } if *draining > Amount::ZERO))
    }

    /// The same reason without the figures that change with every admission.
    pub(super) fn seen_from_afar(&self, need: Resources) -> Self {
        match self {
            Self::Quota { .. } if self.severity() != Severity::Short => self.clone(),
            Self::Quota { .. }
            | Self::ResourceQuota { .. }
            | Self::Nodes { .. }
            | Self::MinResources { .. }
            | Self::PodsLanding { .. }
            | Self::Deferred { .. }
            | Self::Kept { .. }
            | Self::Yields { .. } => Self::FarBack { code: self.code(), need },
            _ => self.clone(),
        }
    }

    /// The reason of the `QuotaReserved=False` condition.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Quota { .. } | Self::Uncovered { .. } => match self.severity() {
                Severity::Short => "WaitingForQuota",
                Severity::TooBig => "ExceedsMaxQuota",
                Severity::Mismatch => "NoMatchingFlavor",
            },
            Self::ResourceQuota { .. } | Self::ExceedsResourceQuota { .. } | Self::Unstated { .. } => {
                "WaitingForResourceQuota"
            }
            Self::Nodes { .. } | Self::MinResources { .. } | Self::NodesClaimed { .. } | Self::PodsLanding { .. } => {
                "WaitingForNodes"
            }
            Self::Preempting { .. } => "WaitingForPreemptedWorkloads",
            Self::Deferred { .. } | Self::Kept { .. } | Self::Yields { .. } => "WaitingForQuota",
            Self::FarBack { code, .. } => code,
            Self::Behind { .. } => "PendingEvaluation",
            Self::QueueInactive { why: Inactive::Missing, .. } | Self::NamespaceNotSelected { .. } => "Misconfigured",
            Self::QueueInactive { .. } => "Suspended",
        }
    }
}

/// A reason, and for a gang how many pods of each pod set would fit now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub reason: Reason,
    pub partial: Option<PartialFit>,
    /// Set if backfill keeps room for it, with the time unless work without a limit is in its way.
    pub reserved: Option<Option<Time>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartialFit {
    pub fits: Vec<u32>,
    pub needed: u64,
}

impl From<Reason> for Wait {
    fn from(reason: Reason) -> Self {
        Self { reason, partial: None, reserved: None }
    }
}
