//! Why a workload waits, and the one place where that is put into words.

use std::fmt;
use std::time::Duration;

use super::budget::Overdraft;
use super::placement::{Misfit, Mismatch, Shortage, Taint};
use super::policy::Inactive;
use super::resource_quota::Meter;
use super::units::{Amount, FlavorName, Namespace, QueueName, ResourceName, Resources, Time};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    /// No flavor of a resource group has room for the pod set.
    #[error("ClusterQueue {queue} has no room for pod set {pod_set}: {}", by_flavor(flavors))]
    Quota { queue: QueueName, pod_set: String, flavors: Vec<(FlavorName, Obstacle)> },
    #[error("It needs {} {resource}, and ClusterQueue {queue} has no quota for {resource}", need.spell(resource))]
    Uncovered { queue: QueueName, resource: ResourceName, need: Amount },
    #[error("It needs {} {meter}, and ResourceQuota {quota} has {} of {} free",
        meter.spell(*need), meter.spell(*free), meter.spell(*hard))]
    ResourceQuota { quota: String, meter: Meter, need: Amount, free: Amount, hard: Amount },
    #[error("It needs {} {meter} at once, and ResourceQuota {quota} allows {} in all",
        meter.spell(*need), meter.spell(*hard))]
    ExceedsResourceQuota { quota: String, meter: Meter, need: Amount, hard: Amount },
    /// A ResourceQuota demands a figure that a container does not state.
    #[error(
        "ResourceQuota {quota} limits {meter}, and container {container} states none; set it there or in a LimitRange"
    )]
    Unstated { quota: String, meter: Meter, container: String },
    /// The nodes cannot take a whole gang. This pod set is the one that found no room, and `at_most` bounds how many of it fit.
    #[error("{}", NoRoom { pod_set, count: *count, at_most: *at_most, each, flavors, misfit })]
    Nodes { pod_set: String, count: u32, at_most: u32, each: Resources, flavors: Vec<FlavorName>, misfit: Misfit },
    #[error("Pod set {pod_set} asks for a topology, and {}", match queue.as_str() {
        "" => "names no queue, whose flavor could have one".into(),
        queue => format!("requests nothing for which ClusterQueue {queue} has a flavor with one"),
    })]
    NoTopology { queue: QueueName, pod_set: String },
    #[error("Its minResources has {} {resource}, and the working nodes of its flavor have {} free together",
        need.spell(resource), free.spell(resource))]
    MinResources { resource: ResourceName, need: Amount, free: Amount },
    /// Its pods could land on nodes that are being cleared for a gang.
    #[error("It has quota for {need}, and starts once a gang has the nodes that are being cleared for it")]
    NodesClaimed { need: Resources },
    /// It would evict for a gang, but pods of work that was preempted could still land on the nodes that it would clear.
    #[error("It needs {need}, and chooses its victims once work that has just started is on its nodes")]
    PodsLanding { need: Resources, until: Time },
    /// It has a claim, and its victims are stopping.
    #[error("Quota for {need} is held for it until {}",
        if *victims == 0 { "work that is stopping has gone".into() } else { format!("{victims} preempted workload(s) have stopped") })]
    Preempting { need: Resources, victims: usize },
    /// It will evict at this time, once it has waited or else once its victims are no longer `protected`.
    #[error("It needs {need}, and will preempt {victims} workload(s) at {at}, when {}",
        if *protected { "they have had their minRuntimeSeconds" } else { "its queue's waitSeconds are over" })]
    Deferred { need: Resources, victims: usize, at: Time, protected: bool },
    #[error("It needs {need}, and what is free is kept for work that will preempt at {until}")]
    Kept { need: Resources, until: Time },
    /// It fits, but could delay the start that backfill has reserved for earlier work.
    #[error("It needs {need} {}, and could delay earlier work that {}",
        limit.map_or("with no time limit".into(), |limit| format!("for up to {} s", limit.as_secs())),
        until.map_or("has no reserved start time yet".into(), |at| format!("is to start by {at}")))]
    Yields { need: Resources, limit: Option<Duration>, until: Option<Time> },
    #[error("It needs {need}, and waits behind earlier work in the StrictFIFO ClusterQueue {queue}")]
    Behind { queue: QueueName, need: Resources },
    /// Much earlier work of the same shape lacks room. `code` is that of its reason.
    #[error("It needs {need}, and waits far behind earlier work of the same size that lacks {} too",
        if *code == "WaitingForBudget" { "hours" } else { "room" })]
    FarBack { code: &'static str, need: Resources },
    #[error("The namespaceSelector of ClusterQueue {queue} does not match namespace {namespace}")]
    NamespaceNotSelected { queue: QueueName, namespace: Namespace },
    #[error("ClusterQueue {queue} {why}")]
    QueueInactive { queue: QueueName, why: Inactive },
}

/// What stands between a pod set and one flavor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// `draining` is how much more will be free once stopping pods are gone.
    #[error("it needs {} {resource} and {} is free, {} short{}",
        need.spell(resource), free.spell(resource), (*need - *free).spell(resource), once_drained(*draining, resource))]
    Short { resource: ResourceName, need: Amount, free: Amount, draining: Amount },
    #[error("it needs {} {resource} and the queue can never have more than {}",
        need.spell(resource), most.spell(resource))]
    TooBig { resource: ResourceName, need: Amount, most: Amount },
    #[error("it does not tolerate the taint {0}")]
    Taint(Taint),
    #[error("the node labels conflict with its node selector, affinity or other flavors")]
    Labels,
    #[error("it must stay with its running pods, which have the flavor {0}")]
    Kept(FlavorName),
    #[error("{0}")]
    Topology(Mismatch),
    #[error("{0}")]
    Budget(Box<Overdraft>),
}

/// How far a workload is from starting, from near to far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    Short,
    Budget,
    TooBig,
    Mismatch,
}

impl Obstacle {
    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::Short { .. } => Severity::Short,
            Self::Budget(_) => Severity::Budget,
            Self::TooBig { .. } => Severity::TooBig,
            Self::Taint(_) | Self::Labels | Self::Kept(_) | Self::Topology(_) => Severity::Mismatch,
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

    /// Whether it waits for hours that it will not get without an edit.
    pub fn is_unfundable(&self) -> bool {
        let Self::Quota { flavors, .. } = self else { return false };
        self.severity() == Severity::Budget
            && flavors.iter().all(|(_, why)| !matches!(why, Obstacle::Budget(it) if !it.is_for_good()))
    }

    pub(super) fn is_about_nodes(&self) -> bool {
        matches!(
            self,
            Self::Nodes { .. } | Self::MinResources { .. } | Self::NodesClaimed { .. } | Self::PodsLanding { .. }
        )
    }

    /// Whether the fault lies in the workload's own namespace or Budget, so that it must not hold up a StrictFIFO queue.
    pub(super) fn steps_aside(&self) -> bool {
        matches!(self, Self::NamespaceNotSelected { .. } | Self::Unstated { .. } | Self::ExceedsResourceQuota { .. })
            || self.severity() == Severity::Budget
    }

    /// Whether no end of other work can cure it, so that it takes no turn from any.
    pub(super) fn needs_an_edit(&self) -> bool {
        match self {
            Self::Quota { .. } => self.severity() != Severity::Short,
            Self::Uncovered { .. } | Self::NoTopology { .. } | Self::QueueInactive { .. } => true,
            _ => self.steps_aside(),
        }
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

    pub(super) fn after_search(mut self, gave_up: bool) -> Self {
        if let Self::Nodes { misfit, .. } = &mut self {
            misfit.gave_up |= gave_up;
        }
        self
    }

    pub(super) fn counts_on_draining(&self) -> bool {
        let Self::Quota { flavors, .. } = self else { return false };
        flavors.iter().any(|(_, why)| matches!(why, Obstacle::Short { draining, .. } if *draining > Amount::ZERO))
    }

    /// For room that is only kept for other work, and that no pod will free.
    pub(super) fn forget_draining(&mut self) {
        let Self::Quota { flavors, .. } = self else { return };
        for (_, why) in flavors {
            if let Obstacle::Short { draining, .. } = why {
                *draining = Amount::ZERO;
            }
        }
    }

    /// The same reason without the figures that change with every admission.
    pub(super) fn seen_from_afar(&self, need: Resources) -> Self {
        match self {
            Self::Quota { .. } if self.severity() > Severity::Budget => self.clone(),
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
            Self::Quota { .. } | Self::Uncovered { .. } | Self::NoTopology { .. } => match self.severity() {
                Severity::Short => "WaitingForQuota",
                Severity::Budget => "WaitingForBudget",
                Severity::TooBig => "ExceedsMaxQuota",
                Severity::Mismatch => "NoMatchingFlavor",
            },
            Self::ResourceQuota { .. } | Self::ExceedsResourceQuota { .. } | Self::Unstated { .. } => {
                "WaitingForResourceQuota"
            }
            Self::Nodes { count, misfit, .. }
                if misfit.due.is_none() && misfit.topology.as_ref().is_some_and(|it| it.when_empty < *count) =>
            {
                "TopologyPlacementFailed"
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

fn by_flavor(obstacles: &[(FlavorName, Obstacle)]) -> String {
    Vec::from_iter(obstacles.iter().map(|(flavor, why)| format!("in flavor {flavor} {why}"))).join("; ")
}

fn once_drained(more: Amount, resource: &ResourceName) -> String {
    if more > Amount::ZERO {
        format!(" ({} more once stopping pods are gone)", more.spell(resource))
    } else {
        String::new()
    }
}

struct NoRoom<'a> {
    pod_set: &'a str,
    count: u32,
    at_most: u32,
    each: &'a Resources,
    flavors: &'a [FlavorName],
    misfit: &'a Misfit,
}

impl fmt::Display for NoRoom<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pod_set, count, at_most, misfit, .. } = *self;
        let flavors = String::from_iter(self.flavors.iter().map(|flavor| format!(" of flavor {flavor}")));
        let each = if self.each.is_empty() { String::new() } else { format!(", with {} each", self.each) };
        if let Some(Shortage { level, slices, best, is_tied, when_empty, twins, unlabelled, is_barred }) =
            misfit.topology.as_deref()
        {
            let place = level.as_ref().map_or("on the nodes".into(), |level| format!("in one {level}"));
            write!(
                f,
                "Pod set {pod_set} needs room {place}{flavors} for {count} pod{}{each}",
                if count == 1 { "" } else { "s" }
            )?;
            slices.iter().try_for_each(|slice| write!(f, ", and {slice}"))?;
            match level {
                _ if at_most >= count => f.write_str(". There is that, but not beside its other pod sets")?,
                Some(_) if best.is_empty() => {
                    f.write_str(". No node has the labels of that flavor and its topology")?
                }
                Some(_) if *is_tied => write!(f, ". That of its other pods, {best}, has room for {at_most}")?,
                Some(_) => write!(f, ". The best, {best}, has room for {at_most}")?,
                None => write!(f, ". They have room for {at_most}")?,
            }
            if *when_empty < count {
                write!(f, ". At most {when_empty} would fit if nothing else ran")?;
            }
            if let Some(level) = unlabelled {
                write!(f, ". No node of that flavor has the label {level}, which is a level of its topology")?;
            } else if *is_barred && misfit.due.is_none() {
                f.write_str(". Every node is cordoned, not ready, or ruled out by its selectors or by a taint")?;
            }
            if let Some([one, other, hostname]) = twins {
                write!(f, ". The nodes {one} and {other} are left out, because both have the hostname {hostname}")?;
            }
        } else {
            write!(
                f,
                "The nodes{flavors} that pod set {pod_set} may use have no room for all of its {count} pods{each}"
            )?;
        }
        if let Some((nodes, from)) = misfit.due {
            write!(
                f,
                ". {nodes} node(s) are left out, which are due for maintenance from {from} on, when it could still be running"
            )?;
        }
        f.write_str(if misfit.gave_up {
            ". The search gave up at its limit of steps, so there may be a way"
        } else {
            ""
        })
    }
}
