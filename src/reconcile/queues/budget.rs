//! The status of a Budget, and what a LocalQueue tells its tenants of it.

use std::time::Duration;

use crate::api::budget::{self, Budget, BudgetSpec, BudgetStatus, HAS_HOURS, SPENT, SubjectKind, VALID, WhenSpent};
use crate::api::condition::Conditions;
use crate::api::kueue::{ClusterQueue, LocalQueue};
use crate::api::{Key, Object};
use crate::cluster::Urgency;
use crate::engine::budget::{Balance, Limit};
use crate::engine::units::{BudgetName, Hours, Time};
use crate::reconcile::{Next, Step};
use crate::state::naming::account_name;
use crate::state::runs::URGENT_GAP;
use crate::state::{Cache, State};

/// How far a stored count may lag. A new leader works out the rest from the Workloads.
const LAG: Duration = Duration::from_secs(30);
/// With many Budgets it lags further, so that together they write ten times a second at most.
const LAG_FOR_EACH: Duration = Duration::from_millis(100);

pub fn decide(state: &State, object: &Object<Budget>) -> Next {
    let (Budget { spec, status: old }, name, now) = (&object.body, BudgetName::from(&*object.meta.name), state.now);
    let (mut status, at) = (old.clone(), state.moment(&object.meta));
    let fault = fault(&state.cache, spec);
    let (reason, message) = fault.clone().unwrap_or((VALID, "It counts the work of its subject".into()));
    status.conditions.set(at, VALID, fault.is_none(), reason, &message);
    let counted = state.engine.count(&name, now).zip(state.engine.balances(&name, now));
    let Some((count, (period, balances))) = counted else { return Step::status(object, old, &status).into() };
    if state.engine.is_uncounted(&name) {
        return Next::default();
    }
    let spent = balances.iter().find(|balance| balance.is_spent());
    let (reason, message) = match spent {
        Some(Balance { limit, .. }) => (spec.when_spent.into(), format!("Its {limit} are spent")),
        None if balances.is_empty() => ("NoLimits", "It only counts".into()),
        None => ("HoursLeft", "It has hours left".into()),
    };
    status.conditions.set(at, SPENT, spent.is_some(), reason, &message);
    status.store(count, period);
    let each = balances.iter().map(|it| format!("{} of {}", it.spent.spell(&it.limit.resource), it.limit));
    status.balance = each.reduce(|all, one| format!("{all}, {one}"));

    let (until, wanted) = (old.counted_until(), state.runs.wanted.get(&name).copied().unwrap_or_default());
    let is_news = (&status.conditions, status.period_start, status.period_end)
        != (&old.conditions, old.period_start, old.period_end)
        || until.is_none_or(|until| until > now);
    if let Some(due_at) = until.filter(|until| *until < wanted.at_once && !is_news).map(|until| until + URGENT_GAP) {
        let step = Step::status(object, old, &status).map(|step| Step { urgency: Urgency::Urgent, ..step });
        return Next::from(step.filter(|_| due_at <= now)).or_at(Some(due_at), now);
    }
    let is_behind = status.spent != old.spent || until < Some(wanted.until);
    let budgets = u32::try_from(state.cache.budgets.len()).unwrap_or(u32::MAX);
    let lag = LAG.max(LAG_FOR_EACH.saturating_mul(budgets));
    let due_at = until.unwrap_or(now) + lag;
    if is_news || (is_behind && due_at <= now) {
        return Step::status(object, old, &status).into();
    }
    let again_at = if due_at > now { due_at } else { now + lag };
    Next::default().or_at((is_behind || !state.engine.is_idle(&name)).then_some(again_at), now)
}

/// The reason and the message of `Valid=False`.
fn fault(cache: &Cache, spec: &BudgetSpec) -> Option<(&'static str, String)> {
    let limits = match spec.to_engine(|_| None) {
        Ok(spec) => spec.limits,
        Err(fault) => return Some(("Invalid", format!("It counts and limits nothing, because {fault}"))),
    };
    let (kind, key) = (spec.subject.kind, spec.subject.key());
    let Some(queues) = queues_of(cache, kind, &key) else {
        return Some(("SubjectNotFound", format!("There is no {kind} {key}")));
    };
    let idle = limits.iter().find(|limit| !queues.iter().any(|queue| budget::has_quota(queue, limit)))?;
    Some(("QuotaNotFound", format!("Its limit of {idle} has no effect, because {kind} {key} has no such quota")))
}

fn queues_of<'a>(cache: &'a Cache, kind: SubjectKind, key: &Key) -> Option<Vec<&'a ClusterQueue>> {
    let named = |name: &str| cache.cluster_queues.named(name).map(|queue| &queue.body);
    match kind {
        SubjectKind::ClusterQueue => Some(vec![named(&key.name)?]),
        SubjectKind::LocalQueue => Some(Vec::from_iter(named(&cache.local_queues.get(key)?.body.spec.cluster_queue))),
        SubjectKind::Cohort => {
            let parent = |name: &&str| cache.cohorts.named(name)?.body.spec.parent_name.as_deref();
            let is_below = |queue: &&'a ClusterQueue| {
                let above = std::iter::successors(queue.spec.cohort_name.as_deref(), parent);
                above.take(cache.cohorts.len() + 1).any(|name| *name == *key.name)
            };
            let below = Vec::from_iter(cache.cluster_queues.all().map(|queue| &queue.body).filter(is_below));
            (!below.is_empty() || cache.cohorts.get(key).is_some()).then_some(below)
        }
    }
}

/// What is left by its stored count, and whether that is anything. It goes by whole percent, since a cohort's Budget
/// has many LocalQueues to tell.
pub fn balance_for_tenants(object: &Object<Budget>) -> Option<(bool, String)> {
    let Budget { spec, status: BudgetStatus { spent, period_end, .. } } = &object.body;
    let (limits, spent) = (spec.limits().ok()?, budget::to_engine(spent));
    let left = |limit: &Limit| (limit.hours - limit.spent_of(&spent)).max(Hours::ZERO);
    let each = limits.iter().map(|limit| {
        let percent = (100.0 * left(limit).as_units() / limit.hours.as_units().max(f64::MIN_POSITIVE)).ceil();
        format!("{percent}% of its {limit}")
    });
    let all = each.reduce(|all, one| format!("{all} and {one}"))?;
    let has_hours = limits.iter().all(|limit| left(limit) > Hours::ZERO);
    let refill = period_end.map_or("and no refill".into(), |end| format!("until its refill at {end}"));
    let then =
        if spec.when_spent == WhenSpent::Scavenge && !has_hours { ", so work runs only on idle quota" } else { "" };
    Some((has_hours, format!("Budget {} has {all} left, {refill}{then}", object.meta.name)))
}

pub fn tell_tenants(state: &State, queue: &Object<LocalQueue>, conditions: &mut Conditions) {
    let (behind, own) = (queue.body.spec.cluster_queue.as_str().into(), account_name(&queue.meta.key()));
    let above = state.engine.budgets_above(&behind, &own).filter_map(|name| state.cache.budgets.named(name.as_str()));
    let mut all = Vec::from_iter(above.filter_map(|budget| balance_for_tenants(budget)));
    all.sort();
    let Some((has_hours, _)) = all.first().cloned() else { return conditions.remove(HAS_HOURS) };
    let message = Vec::from_iter(all.into_iter().map(|(_, words)| words)).join(". ");
    conditions.set(
        state.moment(&queue.meta),
        HAS_HOURS,
        has_hours,
        if has_hours { "HoursLeft" } else { SPENT },
        &message,
    );
}

/// Whether a Budget has stored its count up to some time, or has none to store.
pub fn has_counted(state: &State, name: &BudgetName, until: Time) -> bool {
    let stored = state.cache.budgets.named(name.as_str()).filter(|_| state.engine.balances(name, until).is_some());
    stored.is_none_or(|it| it.body.status.counted_until().is_some_and(|at| (until..=state.now).contains(&at)))
}
