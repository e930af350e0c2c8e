//! Hours: what they hold back, stop and lend, and that each is counted once.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::Decision;
use muster::engine::budget::{BudgetSpec, Calendar, Limit, Period, Subject, WhenSpent};
use muster::engine::policy::Victims;
use muster::engine::units::{Amount, Hours, Time};
use muster::engine::workload::Stage;

use crate::support::*;

const HOUR: u64 = 3600;

/// So many hours of CPU a day.
fn daily(queue: &str, hours: i64, when_spent: WhenSpent) -> BudgetSpec {
    let limits = vec![Limit { resource: "cpu".into(), flavor: None, hours: Hours::join(Amount::units(hours), 0) }];
    let calendar = Calendar { period: Period::Daily, origin: Time(0) };
    BudgetSpec { subject: Subject::Queue(queue.into()), limits, calendar, when_spent, default_limit: None }
}

fn limited(mut job: Job, hours: u64) -> Job {
    job.shape.funded_for = Some(Duration::from_secs(hours * HOUR));
    job
}

/// By period.
fn spent(cluster: &Cluster, budget: &str) -> Vec<Hours> {
    let count = cluster.engine.count(&budget.into(), cluster.now).unwrap();
    count.periods.values().map(|spent| spent.values().copied().sum()).collect()
}

#[test]
fn hold_lets_running_work_end_and_starts_the_rest_at_the_refill() {
    let mut cluster = Cluster::new([queue("a", 8)]);
    cluster.set_budget("a", daily("a", 4, WhenSpent::Hold));
    cluster.run([job("first", "a", 2)]);
    assert_eq!(cluster.pass(3 * HOUR), NOTHING);
    assert_eq!(cluster.submit(job("second", "a", 1)), NOTHING);
    assert_eq!(
        cluster.why("second"),
        "ClusterQueue a has no room for pod set set0: in flavor default Budget a has 0 left of its 4 hours of cpu, \
         until its refill at 1970-01-02T00:00:00Z"
    );
    assert_eq!(cluster.pass(22 * HOUR), ["86400s: start second"]);
    assert_eq!(Vec::from_iter(spent(&cluster, "a").iter().map(|it| it.as_units())), [48.0, 3.0]);
}

#[test]
fn hours_are_kept_for_a_time_limit_and_come_back_when_work_ends_early() {
    let mut cluster = Cluster::new([queue("a", 8)]);
    cluster.set_budget("a", daily("a", 10, WhenSpent::Hold));
    cluster.run([limited(job("first", "a", 2), 4)]);
    assert_eq!(cluster.submit(limited(job("second", "a", 1), 3)), NOTHING);
    assert!(cluster.why("second").contains("it needs 3 hours, and Budget a has 2 left"), "{}", cluster.why("second"));
    assert_eq!(cluster.submit(limited(job("huge", "a", 4), 3)), NOTHING);
    assert!(cluster.why("huge").ends_with("so no refill is enough"));
    cluster.pass(HOUR);
    assert_eq!(cluster.finish("first"), ["start second"]);
}

#[test]
fn drain_stops_work_in_the_instant_that_the_hours_end() {
    let mut cluster = Cluster::new([queue("a", 8).under("all"), queue("b", 8).under("all"), queue("c", 8)]);
    cluster.set_budget("all", BudgetSpec { subject: Subject::Cohort("all".into()), ..daily("", 3, WhenSpent::Drain) });
    cluster.run([job("x", "a", 2), job("y", "b", 1), job("other", "c", 8)]);
    assert_eq!(cluster.pass(2 * HOUR), ["3600s: stop x", "3600s: stop y"]);
    assert_eq!(cluster.pass(22 * HOUR), ["86400s: start x", "86400s: start y"]);
}

#[test]
fn a_scavenger_takes_idle_quota_and_gives_way_to_any_work_that_has_hours() {
    let mut cluster = Cluster::new([queue("a", 4).under("all"), queue("b", 0).under("all")]);
    cluster.set_budget("a", daily("a", 0, WhenSpent::Scavenge));
    cluster.run([job("idle", "a", 4).priority(9)]);
    assert_eq!(cluster.submit(job("funded", "b", 2)), ["funded evicts idle"]);
    assert_eq!(cluster.pass(60), ["10s: start funded"]);
    assert_eq!(cluster.finish("funded"), ["start idle"]);
}

#[test]
fn work_without_hours_evicts_nobody() {
    for when_spent in [WhenSpent::Hold, WhenSpent::Drain, WhenSpent::Scavenge] {
        let mut cluster =
            Cluster::new([queue("a", 4).under("all").reclaiming(Victims::Any), queue("b", 0).under("all")]);
        cluster.set_budget("a", daily("a", 0, when_spent));
        cluster.run([job("borrower", "b", 4)]);
        assert_eq!(cluster.submit(job("owner", "a", 4)), NOTHING);
        cluster.set_budget("a", daily("a", 1, when_spent));
        assert_eq!(cluster.decide(), ["owner evicts borrower"]);
    }
}

#[test]
fn a_preemptor_whose_hours_end_while_its_victim_drains_does_not_start() {
    let mut cluster = Cluster::new([queue("a", 4).preempting()]);
    cluster.set_budget("a", daily("a", 9, WhenSpent::Hold));
    cluster.run([job("low", "a", 4)]);
    assert_eq!(cluster.submit(job("high", "a", 4).priority(1)), ["high evicts low"]);
    cluster.set_budget("a", daily("a", 0, WhenSpent::Hold));
    assert_eq!([cluster.decide(), cluster.pass(60)].concat(), ["unclaim high"]);
}

#[test]
fn a_scavenger_does_not_cost_large_work_its_reserved_start() {
    let funded = queue("a", 8).under("all").with(|spec| spec.tuning.backfill = true);
    let mut cluster = Cluster::new([funded, queue("b", 0).under("all")]);
    cluster.set_budget("b", daily("b", 0, WhenSpent::Scavenge));
    cluster.run([job("small", "a", 6).within(100), job("idle", "b", 1)]);
    assert_eq!([cluster.submit(job("big", "a", 8)), cluster.submit(job("endless", "a", 1))].concat(), NOTHING);
    assert_eq!(cluster.finish("small"), ["big evicts idle"]);
}

#[test]
fn work_that_loses_a_node_takes_one_from_a_scavenger() {
    let mut cluster = Cluster::placing([queue("a", 8).under("all"), queue("b", 8).under("all")], "a1 a2 a3", 4);
    cluster.set_budget("b", daily("b", 0, WhenSpent::Scavenge));
    cluster.run([job("train", "a", 4).packed(), job("early", "b", 4).packed(), job("late", "b", 4).packed()]);
    cluster.set_node("a1", None);
    assert_eq!(cluster.decide(), ["train goes on in a3, and train evicts late"]);
}

#[test]
fn work_stays_under_the_budget_of_a_local_queue_that_is_deleted() {
    for (rule, outcome) in [(WhenSpent::Scavenge, "other evicts own"), (WhenSpent::Drain, "stop own")] {
        let mut cluster = Cluster::new([queue("a", 1)]);
        let mut own = job("own", "a", 1);
        own.shape.payer = Some("team/own".into());
        cluster.run([own]);
        cluster.set_budget(
            "own",
            BudgetSpec { subject: Subject::LocalQueue("team/own".into(), None), ..daily("", 0, rule) },
        );
        assert_eq!(cluster.submit(job("other", "a", 1)), [outcome]);
    }
}

#[test]
fn a_local_queue_pays_for_its_own_work_only() {
    let mut cluster = Cluster::new([queue("a", 8)]);
    let subject = Subject::LocalQueue("team/own".into(), Some("a".into()));
    cluster.set_budget("own", BudgetSpec { subject, ..daily("", 0, WhenSpent::Hold) });
    let mut own = job("own", "a", 1);
    own.shape.payer = Some("team/own".into());
    assert_eq!([cluster.submit(own), cluster.submit(job("other", "a", 1))].concat(), ["start other"]);
}

#[test]
fn periods_go_by_the_calendar() {
    let at = |text: &str| Time(text.parse::<jiff::Timestamp>().unwrap().as_millisecond());
    for (period, start, end) in [
        (Period::Daily, "2028-02-29", "2028-03-01"),
        (Period::Weekly, "2028-02-28", "2028-03-06"),
        (Period::Monthly, "2028-02-01", "2028-03-01"),
        (Period::Yearly, "2028-01-01", "2029-01-01"),
    ] {
        let [start, end] = [start, end].map(|day| at(&format!("{day}T00:00Z")));
        assert_eq!(Calendar { period, origin: Time(0) }.around(at("2028-02-29T23:59:59.999Z")), start..end);
    }
}

/// The test keeps its own count of each ten minutes in which no charge changes.
#[test]
fn every_hour_is_counted_once_and_no_work_starts_without_hours() {
    let (mut refusals, mut stops) = (0, 0);
    for seed in seeds(60) {
        let mut rng = Rng::with_seed(seed);
        let queues = ["a", "b"].map(|name| queue(name, 4).under("all").preempting().reclaiming(Victims::Any));
        let rules = [0, 1].map(|_| [WhenSpent::Hold, WhenSpent::Drain, WhenSpent::Scavenge][rng.usize(..3)]);
        let limits = [0, 1].map(|_| rng.i64(1..40));
        let mut cluster = Cluster::new(queues);
        for (at, name) in ["a", "b"].into_iter().enumerate() {
            cluster.set_budget(name, daily(name, limits[at], rules[at]));
        }
        // CPU-seconds, by queue and day.
        let mut own = [[0; 9]; 2];
        for step in 0..100 {
            cluster.history = Some(Vec::new());
            let name = rng.choice(cluster.world.work.values()).map(|work| work.job.name.clone());
            match (rng.u8(..10), name) {
                (0..4, _) => {
                    let job = job(&format!("w{step}"), ["a", "b"][rng.usize(..2)], rng.i64(1..5));
                    cluster.arrive(job.priority(rng.i32(0..3)).stops_in(600));
                }
                (4..7, Some(name)) => _ = cluster.finish(&name),
                (7, _) => cluster.restart(),
                _ => {}
            }
            cluster.decide();
            // Each CPU-second that passes is taken from the test's own books.
            for _ in 0..rng.u8(..12) {
                let (day, before) = (cluster.now.0 as usize / 86_400_000, cluster.world.clone());
                let (from, known) = (cluster.now, cluster.history.as_ref().unwrap().len());
                let lines = cluster.pass(600);
                let times = lines.iter().map(|line| line.split_once('s').unwrap().0.parse::<i64>().unwrap());
                let is_plain = times.clone().all(|at| at * 1000 == cluster.now.0);
                let drains = before.work.values().flat_map(|it| &it.holding).any(|it| it.stage != Stage::Running);
                for (at, queue) in ["a", "b"].into_iter().enumerate() {
                    let held = before
                        .work
                        .values()
                        .filter(|it| it.holding.is_some() && it.job.queue.as_deref() == Some(queue));
                    let cpus: Amount = held.map(|it| it.job.shape.pod_sets[0].requests.get(&"cpu".into())).sum();
                    let counted = spent(&cluster, queue).get(day).copied().unwrap_or_default();
                    let counted = (counted.as_units() * 3_600_000.0).round() as i64;
                    if is_plain && !drains {
                        let expected = own[at][day] + cpus.as_units() as i64 * (cluster.now.0 - from.0);
                        assert_eq!(counted, expected, "seed {seed}, step {step}");
                    }
                    own[at][day] = counted;
                }
                stops += cluster.history.as_ref().unwrap()[known..]
                    .iter()
                    .filter(|it| matches!(it.1, Decision::Stop { .. }))
                    .count();
            }
            for (world, decision) in cluster.history.take().unwrap() {
                let (Decision::Admit { id, .. } | Decision::Preempt { id, .. }) = decision else { continue };
                let at = usize::from(world.work[&id].job.queue.as_deref() == Some("b"));
                let (day, (_, count)) = (Time(world.now.0 / 86_400_000 * 86_400_000), &world.budgets[["a", "b"][at]]);
                let spent: Hours = count.periods.get(&day).into_iter().flat_map(|it| it.values().copied()).sum();
                let scavenges = rules[at] == WhenSpent::Scavenge && matches!(decision, Decision::Admit { .. });
                assert!(scavenges || spent.as_units() < limits[at] as f64, "seed {seed}, step {step}: {decision:?}");
            }
            let waiting = cluster.world.work.iter().filter(|(_, work)| work.holding.is_none());
            refusals +=
                waiting.filter(|(id, _)| cluster.engine.wait(**id).unwrap().to_string().contains("Budget")).count();
            assert_eq!(
                cluster.world.load().decide(cluster.now),
                [],
                "seed {seed}, step {step}: a new engine decides otherwise"
            );
        }
    }
    assert!(refusals > 1000 && stops > 20, "{refusals} refusals and {stops} stops");
}
