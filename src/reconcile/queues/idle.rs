//! Settings that are valid and do nothing, and why. Where a setting could have an effect after all, nothing is said.

use crate::api::budget::WhenSpent;
use crate::api::kueue::{ClusterQueueSpec, CohortSpec, FairSharing, LocalQueueSpec, PreemptionPolicy};
use crate::api::queue_policy::{AsPreemptor, OnPreempt, QueuePolicySpec};
use crate::api::{Meta, keys};
use crate::engine::policy::Weight;
use crate::state::State;

const NO_COHORT: &str = "it is in no cohort";

/// For each setting: whether it is set, its name, and why it would do nothing.
fn words<'a>(settings: impl IntoIterator<Item = (bool, &'a str, Option<&'a str>)>) -> Option<String> {
    let each = settings.into_iter().filter(|(is_set, ..)| *is_set);
    let each = each.filter_map(|(_, name, why)| Some(format!("{name} has no effect, because {}", why?)));
    each.reduce(|all, one| format!("{all}; {one}"))
}

fn weight<'a>(sharing: &Option<FairSharing>, why: Option<&'a str>) -> (bool, &'a str, Option<&'a str>) {
    (FairSharing::weight(sharing.as_ref()) != Weight::default(), "fairSharing.weight", why)
}

fn shares_nothing(state: &State, cohort: &Option<String>) -> Option<&'static str> {
    let is_off = state.settings.rules.fair_sharing.is_none();
    is_off.then_some("fair sharing is off").or(cohort.is_none().then_some(NO_COHORT))
}

pub fn cluster_queue(state: &State, spec: &ClusterQueueSpec) -> Option<String> {
    let (preemption, alone) = (&spec.preemption, spec.cohort_name.is_none().then_some(NO_COHORT));
    let borrowing = &preemption.borrow_within_cohort;
    let borrows = borrowing.policy != PreemptionPolicy::Never;
    let is_offered = |name: &String| spec.flavors().any(|flavor| flavor.name == *name);
    let unmet = spec.checks().filter(|rule| !rule.on_flavors.is_empty() && !rule.on_flavors.iter().any(is_offered));
    let unmet = Vec::from_iter(unmet.map(|rule| format!("the admission check {}", rule.name)));
    let settings = [
        weight(&spec.fair_sharing, shares_nothing(state, &spec.cohort_name)),
        (preemption.reclaim_within_cohort != PreemptionPolicy::Never, "reclaimWithinCohort", alone),
        (borrows, "borrowWithinCohort", alone.or(state.settings.rules.fair_sharing.map(|_| "fair sharing is on"))),
        (
            borrowing.max_priority_threshold.is_some(),
            "maxPriorityThreshold",
            (!borrows).then_some("the policy beside it is Never"),
        ),
    ];
    words(settings.into_iter().chain(unmet.iter().map(|check| (true, &**check, Some("it has none of its onFlavors")))))
}

pub fn local_queue(state: &State, spec: &LocalQueueSpec) -> Option<String> {
    let counts = state.cache.is_usage_based(&spec.cluster_queue);
    words([weight(&spec.fair_sharing, (!counts).then_some("its ClusterQueue has no usage-based admissionScope"))])
}

pub fn cohort(state: &State, spec: &CohortSpec) -> Option<String> {
    words([weight(&spec.fair_sharing, shares_nothing(state, &spec.parent_name))])
}

pub fn flavor(meta: &Meta) -> Option<String> {
    let is_unclear = meta.annotations.get(keys::AUTOSCALED).is_some_and(|value| keys::truth(value).is_none());
    words([(is_unclear, keys::AUTOSCALED, Some("it is neither true nor false"))])
}

pub fn policy(state: &State, name: &str, policy: &QueuePolicySpec, queue: &ClusterQueueSpec) -> Option<String> {
    let (cache, victim) = (&state.cache, &policy.as_victim);
    let is_on = |policy| policy != PreemptionPolicy::Never;
    let (within, has_cohort) = (is_on(queue.preemption.within_cluster_queue), queue.cohort_name.is_some());
    // Scavengers are evicted, and movable work is moved, whatever the preemption policies say.
    let evicts_anyway = || {
        cache.budgets.all().any(|budget| budget.body.spec.when_spent == WhenSpent::Scavenge)
            || cache.has_topology(name) && cache.queue_policies.all().any(|it| it.body.spec.as_victim.movable)
    };
    let preempts = within || has_cohort && is_on(queue.preemption.reclaim_within_cohort) || evicts_anyway();
    let is_safe = (!(preempts || has_cohort)).then_some("no work may preempt that of its ClusterQueue");
    let terminates = victim.on_preempt == OnPreempt::Terminate;
    let is_fixed = (!cache.has_topology(name)).then_some("no flavor of its ClusterQueue has a topology");
    words([
        (
            policy.as_preemptor != AsPreemptor::default(),
            "asPreemptor",
            (!preempts).then_some("its ClusterQueue may preempt nobody"),
        ),
        (victim.min_runtime_seconds > 0, "asVictim.minRuntimeSeconds", is_safe),
        (terminates, "asVictim.onPreempt", is_safe),
        (victim.movable, "asVictim.movable", is_fixed.or(terminates.then_some("onPreempt is Terminate"))),
    ])
}
