//! Victims that break no PodDisruptionBudget go first.

use muster::engine::DisruptionBudget;
use muster::engine::placement::{Requirement, Selector, Test};
use muster::engine::policy::{FairStrategies, Rules, Victims};

use crate::support::*;

/// Four replicas, of which three must stay, run beside two pods of a higher priority. The lender has one of its own.
fn serving(rules: Rules, least_work_lost: bool, namespace: &str) -> Cluster {
    let owner = queue("owner", 7).preempting().reclaiming(Victims::Any);
    let owner = owner.with(|spec| spec.tuning.least_work_lost = least_work_lost);
    let mut cluster = Cluster::under(rules, [owner, queue("guest", 0)].map(|queue| queue.under("all")));
    cluster.set_node("node", Some(node(100)));
    cluster.run([job("own", "owner", 1), job("batch0", "guest", 1).priority(1), job("batch1", "guest", 1).priority(1)]);
    cluster.run((0..4).map(|index| job(&format!("web{index}"), "guest", 1).labelled("app=web")));
    let selector = Selector(vec![Requirement { key: "app".into(), test: Test::Exists }]);
    cluster
        .engine
        .set_disruption_budgets(&namespace.into(), vec![DisruptionBudget { selector, allowed: 1, desired: 3 }]);
    cluster
}

fn in_every_order(check: impl Fn(&dyn Fn(&str) -> Cluster)) {
    for fair_sharing in [None, Some(FairStrategies::Both)] {
        for least_work_lost in [false, true] {
            check(&|namespace| serving(Rules { fair_sharing, ..Rules::default() }, least_work_lost, namespace));
        }
    }
}

#[test]
fn one_victim_uses_up_the_budget_that_the_next_shares() {
    in_every_order(|serving| {
        assert_eq!(serving("team").submit(job("back", "owner", 3).priority(9)), ["back evicts batch0, batch1, web3"]);
    });
}

#[test]
fn so_does_the_victim_of_an_earlier_preemptor_before_the_status_shows_it() {
    in_every_order(|serving| {
        let mut cluster = serving("team");
        assert_eq!(cluster.submit(job("first", "owner", 1)), ["first evicts web3"]);
        assert_eq!(cluster.submit(job("second", "owner", 1)), ["second evicts batch1"]);
    });
}

#[test]
fn a_budget_is_broken_before_a_lender_waits_or_evicts_its_own_work() {
    in_every_order(|serving| {
        let lines = serving("team").submit(job("back", "owner", 4).priority(9));
        assert_eq!(lines, ["back evicts batch0, batch1, web2, web3"]);
    });
}

#[test]
fn a_budget_in_another_namespace_changes_nothing() {
    in_every_order(|serving| {
        assert_eq!(serving("other").submit(job("back", "owner", 3).priority(9)), ["back evicts web1, web2, web3"]);
    });
}
