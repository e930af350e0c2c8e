//! The course of an eviction, for a caller that must store each decision before it counts.

use std::time::Duration;

use muster::engine::Decision;
use muster::engine::EvictionWrite::{Begun, Failed, Landed, Lost};
use muster::engine::units::{Time, WorkloadId};
use muster::engine::workload::{Charged, Run, Shape, Stage, Waiter};

use crate::support::*;

/// States running work as the API shows it. If it is evicted, it has a minute to go.
fn state(cluster: &mut Cluster, name: &str, stage: Stage) {
    let Work { job, rank, .. } = &cluster.world.work[&cluster.id(name)];
    let (queue, usage) = (job.queue.as_deref().map(Into::into), cluster.holding(name).assignment.usage(&job.shape));
    let run = Run { longest_drain: Some(Duration::from_secs(60)), ..Run::default() };
    cluster.engine.charge(Charged { stage, run, ..Charged::new(*rank, queue, "team".into(), Time(0), usage) });
}

/// The decisions of one turn at this second, and the evictions that have become due.
fn turn(cluster: &mut Cluster, second: i64) -> (Vec<Decision>, Vec<WorkloadId>) {
    (cluster.engine.propose(Time(second * 1000)), cluster.engine.end_turn())
}

/// `high` has just chosen `low`, whose id is returned.
fn planned() -> (Cluster, WorkloadId) {
    let mut cluster = Cluster::new([queue("q", 4).preempting()]);
    cluster.run([job("low", "q", 4)]);
    state(&mut cluster, "low", Stage::Running);
    cluster.arrive(job("high", "q", 4).priority(1));
    let (decisions, due) = turn(&mut cluster, 0);
    assert!(matches!((&decisions[..], &due[..]), ([Decision::Preempt { .. }], [])), "{decisions:?} {due:?}");
    let low = cluster.id("low");
    (cluster, low)
}

#[test]
fn it_is_due_once_the_claim_is_stored_and_over_once_it_is_stored_itself() {
    let (mut cluster, low) = planned();
    state(&mut cluster, "low", Stage::Running);
    assert_eq!(cluster.engine.stage(low), Some(Stage::Draining { overdue_at: Time(60_000) }));
    cluster.engine.set_claim_stored(cluster.id("high"), true);
    assert_eq!(turn(&mut cluster, 1), (vec![], vec![low]));
    assert_eq!(turn(&mut cluster, 2), (vec![], vec![]));
    assert!(cluster.engine.eviction(low).is_some_and(|it| it.is_due && it.preemptor == cluster.id("high")));

    let stored = Stage::Draining { overdue_at: Time(90_000) };
    state(&mut cluster, "low", stored);
    cluster.engine.remove(cluster.id("high"));
    assert_eq!(turn(&mut cluster, 3), (vec![], vec![]));
    assert!(cluster.engine.eviction(low).is_none());
    assert_eq!(cluster.engine.stage(low), Some(stored));
}

#[test]
fn it_is_called_off_if_its_preemptor_goes_away_or_starts_elsewhere() {
    for goes_away in [true, false] {
        let (mut cluster, low) = planned();
        if goes_away {
            cluster.engine.remove(cluster.id("high"));
        } else {
            cluster.set_queue(queue("q", 8).preempting());
            assert!(matches!(cluster.engine.propose(Time(1000))[..], [Decision::Admit { .. }]));
        }
        assert_eq!(turn(&mut cluster, 1), (vec![Decision::Spare { id: low }], vec![]));
        assert_eq!(cluster.engine.stage(low), Some(Stage::Running));
    }
}

#[test]
fn it_is_not_called_off_while_a_write_of_it_may_show() {
    let ended =
        [(&[Begun, Failed][..], 1), (&[Begun, Landed], 31), (&[Begun, Lost], 31), (&[Begun, Lost, Begun, Failed], 31)];
    for (writes, spared_at) in ended.map(|(writes, at)| (writes, Some(at))).into_iter().chain([(&[Begun][..], None)]) {
        let (mut cluster, low) = planned();
        writes.iter().for_each(|write| cluster.engine.note_eviction_write(low, *write, Time(1000)));
        cluster.engine.remove(cluster.id("high"));
        let (mut at, mut spared) = (Some(1), None);
        while let Some(second) = at {
            spared = spared.or(turn(&mut cluster, second).0.contains(&Decision::Spare { id: low }).then_some(second));
            at = cluster.engine.next_alarm().map(|at| at.0 / 1000);
        }
        assert_eq!(spared, spared_at, "{writes:?}");
    }
}

#[test]
fn one_whose_answer_was_lost_is_not_sent_again_for_a_later_claim_of_its_preemptor() {
    let (mut cluster, low) = planned();
    let high = cluster.id("high");
    cluster.set_queue(queue("apart", 4).preempting());
    cluster.arrive(job("other", "apart", 4));
    cluster.engine.set_claim_stored(high, true);
    assert_eq!(turn(&mut cluster, 1).1, [low]);
    [Begun, Lost].into_iter().for_each(|write| cluster.engine.note_eviction_write(low, write, Time(1000)));

    let Work { job, rank, .. } = &cluster.world.work[&high];
    cluster.engine.submit(Waiter { rank: *rank, queue: Some("apart".into()), shape: job.shape.clone().into() });
    assert!(matches!(turn(&mut cluster, 2).0[..], [Decision::Preempt { .. }]));
    cluster.engine.set_claim_stored(high, true);
    assert_eq!(turn(&mut cluster, 3).1, [cluster.id("other")]);
    assert!(cluster.engine.eviction(low).is_some_and(|it| !it.is_due));
}

#[test]
fn one_that_cannot_be_stored_is_given_up_when_it_is_overdue() {
    let (mut cluster, low) = planned();
    let (decisions, _) = turn(&mut cluster, 60);
    let given_up =
        [Decision::Overdue { id: low }, Decision::Unclaim { id: cluster.id("high") }, Decision::Spare { id: low }];
    assert_eq!(decisions[..3], given_up);
}

#[test]
fn its_time_begins_anew_when_it_is_due_and_when_it_is_written() {
    let (mut cluster, low) = planned();
    cluster.engine.set_claim_stored(cluster.id("high"), true);
    assert_eq!(turn(&mut cluster, 59), (vec![], vec![low]));
    assert_eq!(turn(&mut cluster, 118), (vec![], vec![]));
    cluster.engine.note_eviction_write(low, Landed, Time(118_000));
    assert_eq!(turn(&mut cluster, 177), (vec![], vec![]));
    assert_eq!(turn(&mut cluster, 178).0[0], Decision::Overdue { id: low });
}

#[test]
fn those_that_wait_for_their_turn_to_be_stored_are_not_overdue_while_others_get_through() {
    let (mut cluster, names) = (Cluster::new([queue("q", 3).preempting()]), ["a", "b", "c"]);
    cluster.run(names.map(|name| job(name, "q", 1)));
    names.iter().for_each(|name| state(&mut cluster, name, Stage::Running));
    cluster.arrive(job("high", "q", 3).priority(1));
    turn(&mut cluster, 0);
    cluster.engine.set_claim_stored(cluster.id("high"), true);
    assert_eq!(turn(&mut cluster, 1).1.len(), 3);

    state(&mut cluster, "a", Stage::Draining { overdue_at: Time::NEVER });
    assert_eq!(turn(&mut cluster, 61), (vec![], vec![]));
    cluster.engine.remove(cluster.id("b"));
    assert_eq!(turn(&mut cluster, 121), (vec![], vec![]));
    assert_eq!(turn(&mut cluster, 181).0[0], Decision::Overdue { id: cluster.id("c") });
}

#[test]
fn they_wait_for_earlier_ones_only_where_those_make_room_for_the_same_limit() {
    for (namespace, is_due) in [("team", false), ("other", true)] {
        let mut cluster = Cluster::new([queue("q", 4).preempting(), queue("apart", 4).preempting()]);
        cluster.limit("team", [resource_quota("pods=100")]);
        cluster.run([job("early", "apart", 4).namespace(namespace), job("low", "q", 4)]);
        cluster.arrive(job("first", "apart", 4).namespace(namespace).priority(1));
        turn(&mut cluster, 0);
        cluster.arrive(job("high", "q", 4).priority(1));
        turn(&mut cluster, 1);
        cluster.engine.set_claim_stored(cluster.id("high"), true);
        assert_eq!(turn(&mut cluster, 2).1 == [cluster.id("low")], is_due, "{namespace}");
    }
}

#[test]
fn a_victim_stays_overdue_although_its_deadline_moves() {
    let (mut cluster, low) = planned();
    state(&mut cluster, "low", Stage::Draining { overdue_at: Time(10_000) });
    assert_eq!(turn(&mut cluster, 10).0[0], Decision::Overdue { id: low });
    state(&mut cluster, "low", Stage::Draining { overdue_at: Time(99_000) });
    assert_eq!(cluster.engine.stage(low), Some(Stage::Overdue));
}

#[test]
fn an_admission_is_withdrawn_only_in_its_own_turn() {
    for is_sent in [false, true] {
        let mut cluster = Cluster::new([queue("q", 4).preempting()]);
        cluster.arrive(job("low", "q", 4));
        assert_eq!(cluster.engine.propose(Time(0)).len(), 1);
        if is_sent {
            cluster.engine.end_turn();
        }
        cluster.arrive(job("high", "q", 4).priority(1));
        let ((decisions, _), low) = (turn(&mut cluster, 0), cluster.id("low"));
        assert_eq!(decisions.contains(&Decision::Withdraw { id: low }), !is_sent);
        assert_eq!(cluster.engine.eviction(low).is_some(), is_sent);
    }
}

#[test]
fn a_claim_outlasts_a_change_of_terms_that_leaves_its_pods_as_they_are() {
    let (mut cluster, low) = planned();
    let high = cluster.id("high");
    state(&mut cluster, "low", Stage::Draining { overdue_at: Time::NEVER });
    cluster.arrive(job("higher", "q", 4).priority(2));
    assert_eq!(turn(&mut cluster, 1).0, []);

    let Work { job, rank, .. } = &cluster.world.work[&high];
    let shape = Shape { lasts: Some(Duration::from_secs(600)), ..Shape::clone(&job.shape) };
    cluster.engine.submit(Waiter { rank: *rank, queue: Some("q".into()), shape: shape.into() });
    assert_eq!(turn(&mut cluster, 2).0, []);
    cluster.engine.remove(low);
    let (decisions, _) = turn(&mut cluster, 3);
    assert!(matches!(decisions[0], Decision::Admit { id, .. } if id == high), "{decisions:?}");
}
