//! The order and pace of writes.

use super::*;
use crate::api::Body;
use crate::api::kueue::Workload;

const NOW: Time = Time(1_000_000);

fn version(number: u32) -> Version {
    number.to_string().try_into().unwrap()
}

fn start_all(agenda: &mut Agenda<u32>, now: Time) -> Vec<u32> {
    std::iter::from_fn(|| agenda.next(now).inspect(|task| agenda.start(task, now))).collect()
}

fn writing(urgency: Urgency) -> Agenda<u32> {
    let mut agenda = Agenda::default();
    agenda.file(1, Some(urgency), None, NOW);
    assert_eq!(start_all(&mut agenda, NOW), [1]);
    agenda
}

fn after(millis: u64) -> Time {
    NOW + Duration::from_millis(millis)
}

#[test]
fn the_most_urgent_goes_first_and_the_rest_waits_for_a_lull() {
    let mut agenda = Agenda::default();
    agenda.file(100, Some(Urgency::Reason), None, NOW);
    agenda.file(101, Some(Urgency::Status), None, NOW);
    (0..40).for_each(|task| agenda.file(task, Some(Urgency::Urgent), None, NOW));
    assert_eq!(start_all(&mut agenda, NOW), Vec::from_iter(0..32));
    (0..32).for_each(|task| agenda.finish(task, &Ok(None), NOW));
    assert_eq!(start_all(&mut agenda, NOW), Vec::from_iter(32..40));
    (32..40).for_each(|task| agenda.finish(task, &Ok(None), NOW));
    assert_eq!((agenda.next(NOW), agenda.next_deadline()), (None, Some(after(50))));
    assert_eq!(start_all(&mut agenda, after(50)), [101, 100]);
}

#[test]
fn without_any_lull_statuses_and_reasons_trickle_out_in_turn() {
    let mut agenda = Agenda::default();
    (1000..1010).for_each(|task| agenda.file(task, Some(Urgency::Status), None, NOW));
    (2000..2010).for_each(|task| agenda.file(task, Some(Urgency::Reason), None, NOW));
    let mut others = Vec::new();
    for task in 0..=100 {
        let now = after(u64::from(task) * 10);
        agenda.file(task, Some(Urgency::Urgent), None, now);
        let started = start_all(&mut agenda, now);
        assert!(started.contains(&task));
        started.iter().for_each(|task| agenda.finish(*task, &Ok(None), now));
        others.extend(started.into_iter().filter(|other| *other != task));
    }
    assert_eq!(others, [1000, 2000, 1001, 2001]);
}

#[test]
fn a_429_pauses_all_writes() {
    let mut agenda = Agenda::default();
    (0..100).for_each(|task| agenda.file(task, Some(Urgency::Urgent), None, NOW));
    let busy = Err(Failure::Busy(Duration::from_secs(2)));
    start_all(&mut agenda, NOW).into_iter().for_each(|task| agenda.finish(task, &busy, NOW));
    assert_eq!(agenda.next(after(1999)), None);
    assert_eq!(start_all(&mut agenda, after(2000)), Vec::from_iter(32..64));
}

#[test]
fn a_task_is_not_looked_at_until_the_cache_shows_its_write() {
    let mut agenda = writing(Urgency::Urgent);
    agenda.touch(1);
    agenda.finish(1, &Ok(Some((Workload::KIND, version(7)))), NOW);
    agenda.saw(Workload::KIND, version(6));
    agenda.touch(1);
    assert!(agenda.take_touched().is_empty() && agenda.is_unsettled(&1));
    agenda.saw(Workload::KIND, version(7));
    assert_eq!(agenda.take_touched(), [1]);
}

#[test]
fn a_failure_is_waited_out_but_a_conflict_ends_with_the_next_change() {
    for (failure, at_once) in [(Failure::Unknown(String::new()), vec![]), (Failure::Stale(String::new()), vec![1])] {
        let mut agenda = writing(Urgency::Urgent);
        agenda.finish(1, &Err(failure), NOW);
        agenda.touch(1);
        assert_eq!(agenda.take_touched(), at_once);
        assert_eq!(agenda.ring(NOW + FIRST_RETRY), [1]);
    }
}

#[test]
fn statuses_are_coalesced_but_never_delay_an_urgent_write() {
    let mut agenda = writing(Urgency::Status);
    agenda.finish(1, &Ok(None), NOW);
    agenda.file(1, Some(Urgency::Status), None, NOW);
    assert_eq!((agenda.next(NOW), agenda.next_deadline()), (None, Some(NOW + COOLDOWN)));
    agenda.file(1, Some(Urgency::Urgent), None, NOW);
    assert_eq!(agenda.next(NOW), Some(1));
}
