//! The order and pace of writes.

use super::*;
use crate::api::Body;
use crate::api::kueue::Workload;

const NOW: Time = Time(1_000_000);

fn version(number: u32) -> Version {
    number.to_string().try_into().unwrap()
}

fn start_all(work_queue: &mut WorkQueue<u32>, now: Time) -> Vec<u32> {
    std::iter::from_fn(|| work_queue.next(now).inspect(|task| work_queue.start(task, now))).collect()
}

fn writing(urgency: Urgency) -> WorkQueue<u32> {
    let mut work_queue = WorkQueue::default();
    work_queue.schedule(1, Some(urgency), None, NOW);
    assert_eq!(start_all(&mut work_queue, NOW), [1]);
    work_queue
}

fn after(millis: u64) -> Time {
    NOW + Duration::from_millis(millis)
}

#[test]
fn the_most_urgent_goes_first_and_the_rest_waits_for_a_lull() {
    let mut work_queue = WorkQueue::default();
    work_queue.schedule(100, Some(Urgency::Reason), None, NOW);
    work_queue.schedule(101, Some(Urgency::Status), None, NOW);
    (0..40).for_each(|task| work_queue.schedule(task, Some(Urgency::Urgent), None, NOW));
    assert_eq!(start_all(&mut work_queue, NOW), Vec::from_iter(0..32));
    (0..32).for_each(|task| work_queue.finish(task, &Ok(None), NOW));
    assert_eq!(start_all(&mut work_queue, NOW), Vec::from_iter(32..40));
    (32..40).for_each(|task| work_queue.finish(task, &Ok(None), NOW));
    assert_eq!((work_queue.next(NOW), work_queue.next_deadline()), (None, Some(after(50))));
    assert_eq!(start_all(&mut work_queue, after(50)), [101, 100]);
}

#[test]
fn without_any_lull_statuses_and_reasons_trickle_out_in_turn() {
    let mut work_queue = WorkQueue::default();
    (1000..1010).for_each(|task| work_queue.schedule(task, Some(Urgency::Status), None, NOW));
    (2000..2010).for_each(|task| work_queue.schedule(task, Some(Urgency::Reason), None, NOW));
    let mut others = Vec::new();
    for task in 0..=100 {
        let now = after(u64::from(task) * 10);
        work_queue.schedule(task, Some(Urgency::Urgent), None, now);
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
    (0..100).for_each(|task| work_queue.schedule(task, Some(Urgency::Urgent), None, NOW));
    let busy = Err(Failure::Busy(Duration::from_secs(2)));
    start_all(&mut work_queue, NOW).into_iter().for_each(|task| work_queue.finish(task, &busy, NOW));
    assert_eq!(work_queue.next(after(1999)), None);
    assert_eq!(start_all(&mut work_queue, after(2000)), Vec::from_iter(32..64));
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
    work_queue.schedule(1, Some(Urgency::Status), None, NOW);
    assert_eq!((work_queue.next(NOW), work_queue.next_deadline()), (None, Some(NOW + COOLDOWN)));
    work_queue.schedule(1, Some(Urgency::Urgent), None, NOW);
    assert_eq!(work_queue.next(NOW), Some(1));
}
