//! Why a workload waits, and the one place where that is put into words.

use std::fmt;
use std::time::Duration;

use super::placement::Taint;
use super::policy::Inactive;
use super::resource_quota::Meter;
use super::units::{Amount, FlavorName, Namespace, QueueName, ResourceName, Resources, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No flavor of a resource group has room for the pod set.
    Quota { queue: QueueName, pod_set: String, flavors: Vec<(FlavorName, Obstacle)> },
    /// No resource group of its queue has this resource.
    Uncovered { queue: QueueName, resource: ResourceName, need: Amount },
    /// A ResourceQuota of its namespace is too full now.
    ResourceQuota { quota: String, meter: Meter, need: Amount, free: Amount, hard: Amount },
    /// One would refuse its pods even in an empty namespace.
    ExceedsResourceQuota { quota: String, meter: Meter, need: Amount, hard: Amount },
    /// A ResourceQuota demands a figure that a container does not state.
    Unstated { quota: String, meter: Meter, container: String },
    /// The nodes cannot take a whole gang. This pod set is the one that found no room, and `at_most` bounds how many of it fit.
    Nodes { pod_set: String, count: u32, at_most: u32, each: Resources, flavors: Vec<FlavorName> },
    /// The nodes together have less free than the gang declares that it needs.
    MinResources { resource: ResourceName, need: Amount, free: Amount },
    /// It was preempted, and its pods could land on nodes that are being cleared for a gang.
    NodesClaimed { need: Resources },
    /// It would evict for a gang, but pods of work that was preempted could still land on the nodes that it would clear.
    PodsLanding { need: Resources, until: Time },
    /// It has a claim, and its victims are stopping.
    Preempting { need: Resources, victims: usize },
    /// It will evict at this time, once it has waited or else once its victims are no longer `protected`.
    Deferred { need: Resources, victims: usize, at: Time, protected: bool },
    /// The room that it would take is kept for a preemption that is deferred.
    Kept { need: Resources, until: Time },
    /// It fits, but could delay the start that backfill has reserved for earlier work.
    Yields { need: Resources, limit: Option<Duration>, until: Option<Time> },
    /// Earlier work in a StrictFIFO queue has not started.
    Behind { queue: QueueName, need: Resources },
    /// Much earlier work of the same shape lacks room. `code` is that of its reason.
    FarBack { code: &'static str, need: Resources },
    /// Its queue takes no work from its namespace.
    NamespaceNotSelected { queue: QueueName, namespace: Namespace },
    /// Its queue admits nothing at all.
    QueueInactive { queue: QueueName, why: Inactive },
}

/// What stands between a pod set and one flavor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// `draining` is how much more will be free once stopping pods are gone.
    Short { resource: ResourceName, need: Amount, free: Amount, draining: Amount },
    /// It would not fit even if nothing else ran.
    TooBig { resource: ResourceName, need: Amount, most: Amount },
    /// One of the flavor's that the pods do not tolerate.
    Taint(Taint),
    /// No node could have both the flavor's labels and those that the pods need.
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

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quota { queue, pod_set, flavors } => {
                let each: Vec<String> =
                    flavors.iter().map(|(flavor, why)| format!("in flavor {flavor} {why}")).collect();
                write!(f, "ClusterQueue {queue} has no room for pod set {pod_set}: {}", each.join("; "))
            }
            Self::Uncovered { queue, resource, need } => {
                write!(
                    f,
                    "It needs {} {resource}, and ClusterQueue {queue} has no quota for {resource}",
                    need.spell(resource)
                )
            }
            Self::ResourceQuota { quota, meter, need, free, hard } => {
                let [need, free, hard] = [need, free, hard].map(|amount| meter.spell(*amount));
                write!(f, "It needs {need} {meter}, and ResourceQuota {quota} has {free} of {hard} free")
            }
            Self::ExceedsResourceQuota { quota, meter, need, hard } => {
                let [need, hard] = [need, hard].map(|amount| meter.spell(*amount));
                write!(f, "It needs {need} {meter} at once, and ResourceQuota {quota} allows {hard} in all")
            }
            Self::Unstated { quota, meter, container } => write!(
                f,
                "ResourceQuota {quota} limits {meter}, and container {container} states none; \
                 set it there or in a LimitRange"
            ),
            Self::Nodes { pod_set, count, each, flavors, .. } => {
                let of: String = flavors.iter().map(|flavor| format!(" of flavor {flavor}")).collect();
                let size = if each.is_empty() { String::new() } else { format!(", with {each} each") };
                write!(f, "The nodes{of} that pod set {pod_set} may use have no room for all of its {count} pods{size}")
            }
            Self::MinResources { resource, need, free } => {
                write!(
                    f,
                    "Its minResources has {} {resource}, and the working nodes of its flavor have {} free together",
                    need.spell(resource),
                    free.spell(resource)
                )
            }
            Self::NodesClaimed { need } => {
                write!(f, "It has quota for {need}, and starts once a gang has the nodes that are being cleared for it")
            }
            Self::PodsLanding { need, .. } => {
                write!(f, "It needs {need}, and chooses its victims once work that has just started is on its nodes")
            }
            Self::Preempting { need, victims: 0 } => {
                write!(f, "Quota for {need} is held for it until work that is stopping has gone")
            }
            Self::Preempting { need, victims } => {
                write!(f, "Quota for {need} is held for it until {victims} preempted workload(s) have stopped")
            }
            Self::Deferred { need, victims, at, protected } => {
                let when = if *protected {
                    "they have had their minRuntimeSeconds"
                } else {
                    "its queue's waitSeconds are over"
                };
                write!(f, "It needs {need}, and will preempt {victims} workload(s) at {at}, when {when}")
            }
            Self::Kept { need, until } => {
                write!(f, "It needs {need}, and what is free is kept for work that will preempt at {until}")
            }
            Self::Yields { need, limit, until } => {
                let span =
                    limit.map_or("with no time limit".into(), |limit| format!("for up to {} s", limit.as_secs()));
                let start = until.map_or("has no reserved start time yet".into(), |at| format!("is to start by {at}"));
                write!(f, "It needs {need} {span}, and could delay earlier work that {start}")
            }
            Self::Behind { queue, need } => {
                write!(f, "It needs {need}, and waits behind earlier work in the StrictFIFO ClusterQueue {queue}")
            }
            Self::FarBack { need, .. } => {
                write!(f, "It needs {need}, and waits far behind earlier work of the same size that lacks room too")
            }
            Self::NamespaceNotSelected { queue, namespace } => {
                write!(f, "The namespaceSelector of ClusterQueue {queue} does not match namespace {namespace}")
            }
            Self::QueueInactive { queue, why } => write!(f, "ClusterQueue {queue} {why}"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Short { resource, need, free, draining } => {
                let [need, free, short] = [*need, *free, *need - *free].map(|amount| amount.spell(resource));
                write!(f, "it needs {need} {resource} and {free} is free, {short} short")?;
                if *draining > Amount::ZERO {
                    write!(f, " ({} more once stopping pods are gone)", draining.spell(resource))?;
                }
                Ok(())
            }
            Self::TooBig { resource, need, most } => {
                write!(
                    f,
                    "it needs {} {resource} and the queue can never have more than {}",
                    need.spell(resource),
                    most.spell(resource)
                )
            }
            Self::Taint(taint) => write!(f, "it does not tolerate the taint {taint}"),
            Self::Labels => f.write_str("the node labels conflict with its node selector, affinity or other flavors"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(PartialFit { fits, needed }) = &self.partial {
            write!(f, "{} of {needed} pods fit. ", fits.iter().copied().map(u64::from).sum::<u64>())?;
        }
        self.reason.fmt(f)?;
        match self.reserved {
            Some(Some(at)) => write!(f, ". Its start is reserved for {at} at the latest"),
            Some(None) => {
                f.write_str(". Room is kept for it, with no start time, since work without a time limit is in its way")
            }
            None => Ok(()),
        }
    }
}
