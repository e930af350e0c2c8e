//! How Budgets stand, and what they, shares of nodes and maintenance mean for the whole cluster or one piece of work.

use super::answers::{Budget, LimitBalance};
use super::view::View;
use crate::api::budget::{self, VALID};
use crate::api::condition::Truth;
use crate::api::{Stamp, keys};
use crate::engine::budget::Balance;
use crate::engine::explain::counted;
use crate::engine::units::{Amount, Hours, Time, WorkloadId};
use crate::reconcile::queues::status::following;
use crate::state::maintenance;

/// Without the whole picture, they are as their status has them.
pub fn budgets(view: &View) -> Vec<Budget> {
    let (state, now) = (&view.state, view.now());
    let each = state.cache.budgets.all().map(|object| {
        let budget::Budget { spec, status } = &object.body;
        let live = state.engine.balances(&(*object.meta.name).into(), now).filter(|_| view.access.is_whole());
        let (period, balances) = live.unwrap_or_else(|| {
            let (spent, limits) = (budget::to_engine(&status.spent), spec.limits().unwrap_or_default().into_iter());
            let each = limits.map(|limit| Balance {
                spent: limit.spent_of(&spent),
                promised: Hours::ZERO,
                rate: Amount::ZERO,
                limit,
            });
            let start = status.period_start.map_or(Time(i64::MIN), Stamp::time);
            (start..status.period_end.map_or(Time::NEVER, Stamp::time), each.collect())
        });
        let limits = balances.into_iter().map(|it| LimitBalance {
            resource: it.limit.resource.to_string(),
            flavor: it.limit.flavor.as_ref().map(ToString::to_string),
            hours: it.limit.hours.as_units(),
            spent: it.spent.as_units(),
            promised: it.promised.as_units(),
            rate: it.rate.as_units(),
            runs_out: it.spent_at(now).filter(|at| !it.is_spent() && *at < period.end).map(Into::into),
            message: format!("{} of {}", it.spent.spell(&it.limit.resource), it.limit),
        });
        let refill = (period.end != Time::NEVER).then(|| period.end.into());
        Budget {
            name: object.meta.name.to_string(),
            subject: format!("{} {}", spec.subject.kind, spec.subject.key()),
            when_spent: spec.when_spent.into(),
            period_start: refill.map_or(object.meta.creation_timestamp, |_| period.start.into()),
            created: object.meta.creation_timestamp,
            limits: limits.collect(),
            refill,
            fault: status.conditions.get(VALID).filter(|it| it.status == Truth::False).map(|it| it.message.clone()),
        }
    });
    each.collect()
}

/// Annotations that have no effect, and the maintenance to come.
pub fn notes(view: &View) -> Vec<String> {
    let (cache, engine) = (&view.state.cache, &view.state.engine);
    let followers = cache.flavors.all().filter(|it| it.meta.annotations.get(keys::FOLLOW_NODES).is_some());
    let mut notes = Vec::from_iter(followers.filter_map(|flavor| match engine.supply(&(*flavor.meta.name).into()) {
        Some(Ok(_)) => None,
        Some(Err(why)) => Some(format!("{} of flavor {} is refused: {why}", keys::FOLLOW_NODES, flavor.meta.name)),
        None => Some(format!(
            "The quotas of flavor {} are shares; muster.dev/FollowsNodes on each ClusterQueue has the amounts",
            flavor.meta.name
        )),
    }));
    let mut idle = cache.nodes.all().filter_map(|node| Some((&node.meta.name, maintenance::fault(cache, node)?.1)));
    if let Some((node, why)) = idle.next() {
        let more = Some(idle.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
        notes.push(format!("On node {node}{}, {why}", more.unwrap_or_default()));
    }
    if let Some((first, window)) = engine.windows().min_by_key(|(_, window)| window.start) {
        let all = counted(engine.windows().count(), "node");
        notes.push(format!("Maintenance is set for {all}, the first of them {first} at {}", window.start));
    }
    notes
}

pub fn notes_on(view: &View, id: WorkloadId, queue: Option<&str>, lacks_quota: bool) -> Vec<String> {
    let (state, engine) = (&view.state, &view.state.engine);
    let scavenges = engine
        .scavenges_under(id)
        .map(|name| format!("Budget {name} is spent, so any work that has hours may preempt it"));
    let stop = engine.stop(id).map(|why| format!("It is about to be evicted: {why}"));
    let due = engine.outstays(id).filter(|_| stop.is_none()).map(|(node, window)| {
        format!(
            "It will be evicted in time for the maintenance of node {node} at {}, unless it ends first",
            window.start
        )
    });
    let queue = queue.filter(|_| lacks_quota).and_then(|name| state.cache.cluster_queues.named(name));
    let shares = queue.and_then(|queue| following(state, &(*queue.meta.name).into(), &queue.body));
    let shares =
        shares.map(|(_, words)| format!("Its ClusterQueue follows the nodes, so a nominalQuota is a share. {words}"));
    [scavenges, stop, due, shares].into_iter().flatten().collect()
}
