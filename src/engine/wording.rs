//! The one place where the reasons for waiting are put into words.

use std::fmt;

use super::reason::{Obstacle, PartialFit, Reason, Wait};
use super::units::Amount;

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
