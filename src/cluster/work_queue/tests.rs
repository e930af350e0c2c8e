//! The order and pace of writes.

use super::*;
use crate::api::Body;
use crate::api::kueue::Workload;

const NOW: Time = Time(1_000_000);

fn version(number: u32) -> Version {
    number.to_string().try_into().unwrap()
}

fn start_all(work_queue: &mut WorkQueue<u32>, now: Time) -> Vec<u32> {
    std::iter::from_fn(|| work_queue.next(now).inspect(|task| work_queue.start(task, 1, now))).collect()
}

fn in_lane(urgency: Urgency) -> Option<(Urgency, Lane)> {
    Some((urgency, Lane::default()))
}

fn of_queue(queue: u32, starts_work: bool) -> Option<(Urgency, Lane)> {
    Some((Urgency::Urgent, Lane::new(queue, if starts_work { Purpose::Starts } else { Purpose::Other })))
}

fn writing(urgency: Urgency) -> WorkQueue<u32> {
    let mut work_queue = WorkQueue::default();
    work_queue.schedule(1, in_lane(urgency), None, NOW);
    assert_eq!(start_all(&mut work_queue, NOW), [1]);
    work_queue
}

fn after(millis: u64) -> Time {
    NOW + Duration::from_millis(millis)
}

#[test]
fn the_most_urgent_goes_first_and_the_rest_waits_for_a_lull() {
    let mut work_queue = WorkQueue::default();
    work_queue.schedule(100, in_lane(Urgency::Reason), None, NOW);
    work_queue.schedule(101, in_lane(Urgency::Status), None, NOW);
    (0..40).for_each(|task| work_queue.schedule(task, of_queue(task, false), None, NOW));
    for expected in [32, 8] {
        let started = start_all(&mut work_queue, NOW);
        assert!(started.len() == expected && started.iter().all(|task| *task < 40), "{started:?}");
        started.into_iter().for_each(|task| work_queue.finish(task, &Ok(None), NOW));
    }
    assert_eq!((work_queue.next(NOW), work_queue.next_deadline()), (None, Some(after(50))));
    assert_eq!(start_all(&mut work_queue, after(50)), [101, 100]);
}

#[test]
fn without_any_lull_statuses_and_reasons_trickle_out_in_turn() {
    let mut work_queue = WorkQueue::default();
    (1000..1010).for_each(|task| work_queue.schedule(task, in_lane(Urgency::Status), None, NOW));
    (2000..2010).for_each(|task| work_queue.schedule(task, in_lane(Urgency::Reason), None, NOW));
    let mut others = Vec::new();
    for task in 0..=100 {
        let now = after(u64::from(task) * 10);
        work_queue.schedule(task, in_lane(Urgency::Urgent), None, now);
        let started = start_all(&mut work_queue, now);
        assert!(started.contains(&task));
        started.iter().for_each(|task| work_queue.finish(*task, &Ok(None), now));
        others.extend(started.into_iter().filter(|other| *other != task));
    }
    assert_eq!(others, [1000, 2000, 1001, 2001]);
}

#[test]
fn a_429_pauses_all_writes() {
    let mut work_queue = WorkQueue::default();
    (0..100).for_each(|task| work_queue.schedule(task, of_queue(task, false), None, NOW));
    let busy = Err(Failure::Busy(Duration::from_secs(2)));
    start_all(&mut work_queue, NOW).into_iter().for_each(|task| work_queue.finish(task, &busy, NOW));
    assert_eq!(work_queue.next(after(1999)), None);
    assert_eq!(start_all(&mut work_queue, after(2000)).len(), 32);
}

#[test]
fn a_task_is_not_looked_at_until_the_cache_shows_its_write() {
    let mut work_queue = writing(Urgency::Urgent);
    work_queue.enqueue(1);
    work_queue.finish(1, &Ok(Some((Workload::KIND, version(7)))), NOW);
    work_queue.saw(Workload::KIND, version(6));
    work_queue.enqueue(1);
    assert!(work_queue.take_enqueued().is_empty() && work_queue.is_unsettled(&1));
    work_queue.saw(Workload::KIND, version(7));
    assert_eq!(work_queue.take_enqueued(), [1]);
}

#[test]
fn a_failure_is_waited_out_but_a_conflict_ends_with_the_next_change() {
    for (failure, at_once) in [(Failure::Unknown(String::new()), vec![]), (Failure::Stale(String::new()), vec![1])] {
        let mut work_queue = writing(Urgency::Urgent);
        work_queue.finish(1, &Err(failure), NOW);
        work_queue.enqueue(1);
        assert_eq!(work_queue.take_enqueued(), at_once);
        assert_eq!(work_queue.enqueue_due(NOW + FIRST_RETRY), [1]);
    }
}

#[test]
fn statuses_are_coalesced_but_never_delay_an_urgent_write() {
    let mut work_queue = writing(Urgency::Status);
    work_queue.finish(1, &Ok(None), NOW);
    work_queue.schedule(1, in_lane(Urgency::Status), None, NOW);
    assert_eq!((work_queue.next(NOW), work_queue.next_deadline()), (None, Some(NOW + COOLDOWN)));
    work_queue.schedule(1, in_lane(Urgency::Urgent), None, NOW);
    assert_eq!(work_queue.next(NOW), Some(1));
}

/// 5,000 writes of one queue are ready, and the first are under way.
fn burst(starts_work: bool) -> WorkQueue<u32> {
    let mut work_queue = WorkQueue::default();
    (0..5000).for_each(|task| work_queue.schedule(task, of_queue(0, starts_work), None, NOW));
    assert_eq!(start_all(&mut work_queue, NOW), [0, 1, 2, 3]);
    work_queue
}

#[test]
fn a_burst_holds_up_neither_another_queue_nor_its_own_admissions() {
    for write in [of_queue(1, false), of_queue(1, true), of_queue(0, true)] {
        let mut work_queue = burst(false);
        work_queue.schedule(9000, write, None, NOW);
        assert_eq!(start_all(&mut work_queue, NOW), [9000]);
    }
}

#[test]
fn a_burst_of_admissions_leaves_its_queue_one_other_write() {
    let mut work_queue = burst(true);
    (9000..9010).for_each(|task| work_queue.schedule(task, of_queue(0, false), None, NOW));
    assert_eq!(start_all(&mut work_queue, NOW), [9000]);
    work_queue.finish(0, &Ok(None), NOW);
    assert_eq!(start_all(&mut work_queue, NOW), [4]);
}

#[test]
fn writes_that_hang_take_half_of_all_at_most() {
    let mut work_queue = burst(false);
    for round in 1..4 {
        assert_eq!(work_queue.next_deadline(), Some(after(50 * round)));
        assert_eq!(start_all(&mut work_queue, after(50 * round)).len(), 4);
    }
    assert_eq!(work_queue.next_deadline(), None);
    work_queue.schedule(9000, of_queue(0, true), None, after(1000));
    work_queue.schedule(9001, of_queue(1, false), None, after(1000));
    assert_eq!(start_all(&mut work_queue, after(1000)).len(), 2);
}

#[test]
fn queues_take_turns_at_every_urgency() {
    for urgency in [Urgency::Urgent, Urgency::Status, Urgency::Reason] {
        let mut work_queue = WorkQueue::default();
        (0..3000).for_each(|task| {
            work_queue.schedule(task, Some((urgency, Lane::new(task / 1000, Purpose::Other))), None, NOW)
        });
        let mut served = [0; 3];
        for _ in 0..30 {
            let task = work_queue.next(NOW).unwrap();
            work_queue.start(&task, 1, NOW);
            work_queue.finish(task, &Ok(None), NOW);
            served[task as usize / 1000] += 1;
        }
        assert_eq!(served, [10; 3]);
    }
}

#[test]
fn a_step_of_many_writes_counts_for_as_many_as_it_sends_at_once() {
    let mut work_queue = WorkQueue::default();
    (0..20).for_each(|task| work_queue.schedule(task, of_queue(1, true), None, NOW));
    let mut start = |now| work_queue.next(now).inspect(|task| work_queue.start(task, 8, now));
    assert_eq!([0, 0, 50, 100, 9000].map(|millis| start(after(millis))), [Some(0), None, Some(1), None, None]);
    work_queue.finish(0, &Ok(None), after(9000));
    assert_eq!(work_queue.next(after(9000)), Some(2));
}

#[test]
fn evicted_work_is_stopped_before_more_is_evicted() {
    let (mut work_queue, lane) = (WorkQueue::default(), |purpose| Some((Urgency::Urgent, Lane::new(1, purpose))));
    (0..1000).for_each(|task| work_queue.schedule(task, lane(Purpose::Evicts), None, NOW));
    (1000..1004).for_each(|task| work_queue.schedule(task, lane(Purpose::Stops), None, NOW));
    assert_eq!(start_all(&mut work_queue, NOW).iter().filter(|task| **task >= 1000).count(), 4);
}
