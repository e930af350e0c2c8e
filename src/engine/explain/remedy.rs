//! Changes that would let a waiting workload in. Those to quota, priority and size are tried out on the books.

use std::collections::BTreeSet;
use std::time::Duration;

use super::counted;
use super::raise::{Raise, raise};
use super::shortfall::Shortfall;
use crate::engine::attempt::Attempt;
use crate::engine::budget::{Limit, Overdraft};
use crate::engine::placement::{Misfit, Taint};
use crate::engine::planning::{self, Plan};
use crate::engine::policy::Inactive;
use crate::engine::quota::Pool;
use crate::engine::reason::{Obstacle, Reason};
use crate::engine::resource_quota::Meter;
use crate::engine::trial::Trial;
use crate::engine::units::{
    Amount, Book, BudgetName, FlavorName, Hours, Namespace, Priority, QueueName, ResourceName, Resources,
};
use crate::engine::workload::{Rank, Start};

const MOST_RAISES: usize = 256;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Remedy {
    /// More nominal quota in its queue, and what would stop it even then.
    #[error("Raise the nominalQuota of ClusterQueue {queue} by {}{}{}",
        Vec::from_iter(more.iter().map(|(flavor, name, it)| format!("{} {name} in flavor {flavor}", it.spell(name)))).join(" and "),
        if *ahead == 0 { String::new() } else { format!(", which is enough for the {} ahead of it too", counted(*ahead, "workload")) },
        then.as_ref().map(|reason| format!(". That alone is not enough: {reason}")).unwrap_or_default())]
    Quota { queue: QueueName, more: Vec<(FlavorName, ResourceName, Amount)>, ahead: usize, then: Option<Reason> },
    #[error("Raise the borrowingLimit of {pool} to {} {resource} in flavor {flavor}", to.spell(resource))]
    BorrowingLimit { pool: Pool, flavor: FlavorName, resource: ResourceName, to: Amount },
    /// The lowest priority with which it starts, and how many it then evicts.
    #[error("Give it a priority of {} or more, to {}", least.0,
        if *victims == 0 { "go first".into() } else { format!("preempt {}", counted(*victims, "workload")) })]
    Priority { least: Priority, victims: usize },
    #[error("Ask for at most {}", counted(*most as usize, "pod"))]
    FewerPods { most: u32 },
    #[error("Tolerate the taint {taint}, to be considered for flavor {flavor}")]
    Tolerate { flavor: FlavorName, taint: Taint },
    /// By the name of the quota and the meter, the hard limit that it takes.
    #[error("Raise {}", Vec::from_iter(.0.iter().map(|((quota, meter), to)|
        format!("{meter} in ResourceQuota {quota} to at least {}", meter.spell(*to)))).join(" and "))]
    ResourceQuota(Vec<((String, Meter), Amount)>),
    #[error("Add nodes for at least {}{}", counted(*pods as usize, "more pod"),
        if each.is_empty() { String::new() } else { format!(" of {each}") })]
    Nodes { pods: u32, each: Resources },
    /// Quota for the resources that its queue has none of.
    #[error("Use a queue that has {}, or add {} to the resourceGroups of ClusterQueue {queue}",
        Vec::from_iter(need.iter().map(|(name, _)| name.as_str())).join(" and "),
        if need.iter().count() > 1 { "them" } else { "it" })]
    Cover { queue: QueueName, need: Resources },
    #[error("Set the stopPolicy of ClusterQueue {0} to None")]
    Resume(QueueName),
    #[error("Use another queue, or have the namespaceSelector of ClusterQueue {queue} match {namespace}")]
    Select { queue: QueueName, namespace: Namespace },
    /// A limit, with its grace period, that ends it before maintenance or the start that backfill has reserved.
    #[error("Declare a time limit that, with its grace period, is under {} s", most.as_secs())]
    TimeLimit { most: Duration },
    #[error("Raise the limit of Budget {budget} to {to}")]
    Budget { budget: BudgetName, to: Limit },
    /// A limit that the hours which are left cover.
    #[error("Declare a time limit of {} s at most", most.as_secs())]
    Shorter { most: Duration },
}

pub fn remedies(attempt: &Attempt, books: &mut Trial, reason: Reason, shortfalls: &[Shortfall]) -> Vec<Remedy> {
    let direct = match reason {
        Reason::ResourceQuota { .. } | Reason::ExceedsResourceQuota { .. } => higher_limits(attempt, books, reason),
        Reason::Nodes { misfit: Misfit { due: Some((_, from)), .. }, .. } if from > attempt.view.now => {
            Some(Remedy::TimeLimit { most: from.since(attempt.view.now) })
        }
        Reason::Nodes { count, at_most, each, .. } => {
            Some(Remedy::Nodes { pods: count.saturating_sub(at_most).max(1), each })
        }
        Reason::Yields { until: Some(until), .. } => Some(Remedy::TimeLimit { most: until.since(attempt.view.now) }),
        Reason::Uncovered { queue, .. } => Some(Remedy::Cover { queue, need: uncovered(attempt) }),
        Reason::QueueInactive { queue, why: Inactive::Stopped } => Some(Remedy::Resume(queue)),
        Reason::NamespaceNotSelected { queue, namespace } => Some(Remedy::Select { queue, namespace }),
        _ => None,
    };
    if planning::barred(attempt, books).is_some() {
        return direct.into_iter().collect();
    }
    let taints = shortfalls.iter().filter_map(|row| match &row.lack {
        Err(Obstacle::Taint(taint)) => Some(Remedy::Tolerate { flavor: row.flavor.clone(), taint: taint.clone() }),
        _ => None,
    });
    let own = [higher_priority(attempt, books), fewer_pods(attempt, books)];
    let overdraft =
        shortfalls.iter().find_map(|row| if let Err(Obstacle::Budget(it)) = &row.lack { Some(it) } else { None });
    let funds = overdraft.into_iter().flat_map(|overdraft| more_hours(attempt, overdraft));
    own.into_iter()
        .flatten()
        .chain(taints)
        .chain(funds)
        .chain(direct)
        .chain(more_quota(attempt, books.scope()))
        .collect()
}

/// A reason names the first limit that binds, so each is raised in turn until none does.
fn higher_limits(attempt: &Attempt, books: &Trial, first: Reason) -> Option<Remedy> {
    let (shape, mut limits) = (attempt.shape, books.ledger.limits(&attempt.shape.namespace)?.clone());
    let (pods, mut raises) = (shape.footprint(shape.min_counts()), Vec::new());
    let mut next = Some(first);
    for _ in 0..MOST_RAISES {
        let (key, more) = match next {
            Some(Reason::ResourceQuota { quota, meter, need, free, .. }) => ((quota, meter), need - free),
            Some(Reason::ExceedsResourceQuota { quota, meter, need, hard }) => ((quota, meter), need - hard),
            _ => break,
        };
        let hard = &mut limits.quotas.iter_mut().find(|quota| quota.name == key.0)?.hard;
        hard.add_to(&key.1, more);
        raises.retain(|(other, _)| *other != key);
        let to = hard.get(&key.1);
        raises.push((key, to));
        next = planning::refused(shape, &limits)
            .or_else(|| limits.shortage(Book::Settled, &pods, shape.start == Start::Waves));
    }
    Some(Remedy::ResourceQuota(raises))
}

fn uncovered(attempt: &Attempt) -> Resources {
    let (groups, need) = (&attempt.queue.spec.groups, attempt.shape.least_need());
    need.filter(|name| need.get(name) > Amount::ZERO && !groups.iter().any(|group| group.resources.contains(name)))
}

/// The hours are rounded up to a whole one, since running work goes on spending meanwhile.
fn more_hours(
    attempt: &Attempt,
    Overdraft { budget, limit, need, left, .. }: &Overdraft,
) -> impl Iterator<Item = Remedy> {
    let part = need
        .zip(attempt.shape.funded_for)
        .map(|(need, span)| span.mul_f64((left.as_units() / need.as_units()).clamp(0.0, 1.0)));
    let shorter = part.filter(|most| most.as_secs() > 0).map(|most| Remedy::Shorter { most });
    let least = (limit.hours + need.unwrap_or_default() - *left).parts().0;
    let to = Limit { hours: Hours::join(least.floor_to_unit() + Amount::units(1), 0), ..limit.clone() };
    shorter.into_iter().chain([Remedy::Budget { budget: budget.clone(), to }])
}

fn more_quota(attempt: &Attempt, books: Trial) -> Vec<Remedy> {
    let Some(Raise { more, lacks, ahead, is_contested, then }) = raise(attempt, books) else { return Vec::new() };
    let mut remedies = Vec::new();
    if let ([(flavor, lack)], 0, false, None) = (&lacks[..], ahead, is_contested, &then)
        && let [cap] = &lack.caps[..]
        && let Some(limit) = cap.borrowing_limit
    {
        let (pool, flavor, resource) = (cap.pool.clone(), flavor.clone(), lack.resource.clone());
        remedies.push(Remedy::BorrowingLimit { pool, flavor, resource, to: limit + cap.excess });
    }
    remedies.push(Remedy::Quota { queue: attempt.queue.label(), more, ahead, then });
    remedies
}

/// Only a priority just above that of other work can change anything, and a higher one never does less.
fn higher_priority(attempt: &Attempt, books: &mut Trial) -> Option<Remedy> {
    let (rank, blocker) = (attempt.rank, attempt.queue.blocker.filter(|it| *it < attempt.rank));
    let running = books.running_near(attempt.home);
    let floor = blocker.unwrap_or(rank).priority();
    let rivals = running.map(|work| work.rank).chain(blocker).map(Rank::priority).filter(|it| *it >= floor);
    let steps: BTreeSet<i32> = rivals.filter_map(|priority| priority.0.checked_add(1)).collect();
    let steps: Vec<Priority> = steps.into_iter().map(Priority).collect();
    let mut victims = |priority: Priority| match planning::plan(
        &Attempt { rank: Rank::new(priority, rank.since, rank.id), ..*attempt },
        books,
    ) {
        Plan::Preempt(_, victims) => Some(victims.len()),
        Plan::Admit(_) if blocker.is_some() => Some(0),
        _ => None,
    };
    // Work that could preempt as it is waits for something else.
    if blocker.is_none() && victims(rank.priority()).is_some() {
        return None;
    }
    let least = *steps.get(steps.partition_point(|priority| victims(*priority).is_none()))?;
    Some(Remedy::Priority { least, victims: victims(least)? })
}

fn fewer_pods(attempt: &Attempt, books: &mut Trial) -> Option<Remedy> {
    let is_held_up = attempt.queue.blocker.is_some_and(|blocker| blocker < attempt.rank);
    let [set] = &attempt.shape.pod_sets[..] else { return None };
    let (mut low, mut high, attempt) = (0, set.min_count, attempt.without_evicting());
    let mut fits = |count: u32| matches!(planning::plan_for(&attempt, books, &[count]), Plan::Admit(_));
    if is_held_up || fits(high) {
        return None;
    }
    while low + 1 < high {
        let next = low.midpoint(high);
        *(if fits(next) { &mut low } else { &mut high }) = next;
    }
    (low > 0).then_some(Remedy::FewerPods { most: low })
}
