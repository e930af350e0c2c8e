//! The two condition messages that a new process reads back: a preemptor's claim, and a victim's preemptor.
//!
//! Stored objects carry these texts, so every later version must go on reading them.

use crate::engine::Grounds;
use crate::engine::units::QueueName;
use crate::engine::workload::{Assignment, Grant, Shape};

/// For example `ClusterQueue team-a; main: 4 pods, cpu=spot, memory=spot`.
pub fn describe(queue: &QueueName, shape: &Shape, assignment: &Assignment) -> String {
    let sets = shape.pod_sets.iter().zip(&assignment.0).map(|(set, grant)| {
        let flavors: String = grant.flavors.iter().map(|(resource, flavor)| format!(", {resource}={flavor}")).collect();
        format!("; {}: {} pods{flavors}", set.name, grant.count)
    });
    format!("ClusterQueue {queue}{}", sets.collect::<String>())
}

/// `None` unless the claim is for this queue and gives this shape all that it needs.
pub fn parse(message: &str, queue: &QueueName, shape: &Shape) -> Option<Assignment> {
    let grants = message.split("; ").skip(1).map(|set| {
        let mut parts = set.split_once(": ")?.1.split(", ");
        let count = parts.next()?.strip_suffix(" pods")?.parse().ok()?;
        let flavors = parts.map(|part| part.split_once('=').map(|(resource, flavor)| (resource.into(), flavor.into())));
        Some(Grant { count, flavors: flavors.collect::<Option<_>>()? })
    });
    let assignment = Assignment(grants.collect::<Option<_>>()?);
    let whole =
        shape.pod_sets.iter().zip(&assignment.0).all(|(set, grant)| (set.min_count..=set.count).contains(&grant.count));
    (whole && assignment.0.len() == shape.pod_sets.len() && describe(queue, shape, &assignment) == message)
        .then_some(assignment)
}

/// The victim's tenant reads this, and so learns neither the preemptor's namespace nor its name.
pub fn describe_preemptor(queue: &QueueName, uid: &str, grounds: Grounds) -> String {
    format!("Preempted for a Workload of ClusterQueue {queue} (UID: {uid}), {grounds}")
}

/// The UID of the preemptor.
pub fn parse_preemptor(message: &str) -> Option<&str> {
    Some(message.strip_prefix("Preempted for ")?.split_once(" (UID: ")?.1.split_once(')')?.0)
}
