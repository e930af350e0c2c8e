//! A PodGroup that waits: for its members, for room, or for its backoff to end.

use std::time::Duration;

use super::case::{Case, is_disposable};
use super::members::{Members, place_of};
use super::rendezvous::serve;
use super::rollback::Rollback;
use super::standing::{self, rolled_back, subset_of};
use crate::api::pod_group::{Phase, PodGroupStatus, SCHEDULED};
use crate::api::{Object, PodGroup, Stamp};
use crate::cluster::{Event, Target, Urgency};
use crate::engine::units::Time;
use crate::reconcile::Step;
use crate::reconcile::orders::OrderedPod;
use crate::reconcile::owners::shared::stop::{delete, evict};
use crate::reconcile::owners::shared::sync::sync;
use crate::state::admission::reserved_count;
use crate::state::pods::{count, has_succeeded, is_gathered};
use crate::state::{Parked, PodRef, State, Stranded, Why};

/// Whether the gathered members of all its places had succeeded by the time that it was sent back to wait.
fn is_done(case: &Case) -> bool {
    let (spec, members) = (&case.group.body.spec, &case.members);
    let done = members.strays.iter().filter(|pod| is_gathered(pod) && has_succeeded(pod));
    let subsets = Vec::from_iter(done.filter_map(|pod| spec.gatherer(Some(place_of(&pod.meta)?.1))));
    !subsets.is_empty()
        && spec.is_met_by((0..spec.subsets.len()).map(|index| count(subsets.iter().filter(|it| **it == index))))
        && spec.subsets.iter().all(|subset| subset.template.is_none())
        && members.all().chain(members.waiting()).all(|pod| !pod.body.is_live())
}

pub fn pending(case: &Case) -> Option<Step> {
    if is_done(case) {
        return case.succeed();
    }
    let backoff = rolled_back(case.group).map(|(why, until)| (why, until > case.state.now));
    // Its owners make new members at once, which would take back the room that it has just given up.
    let unwelcome =
        case.members.waiting().filter(is_replaceable).filter(|_| backoff == Some((Rollback::GatherTimeout, true)));
    let paced = || delete(unwelcome).map(|step| Step { urgency: Urgency::Status, ..step });
    if let Some(step) = evict(case.state, case.members.all().filter(is_disposable), case.workload).or_else(paced) {
        return Some(step);
    }
    let refused = case.record.parked_by_refusal(case.state.now).filter(|_| case.workload.is_none());
    let sync = || sync(&case.state.cache, &case.owner, case.workload).filter(|_| refused.is_none());
    let serve = serve(case).filter(|_| case.owner.lacks.is_none() && !case.has_come(queue_deadline(case)));
    if let Some(step) = serve.or_else(sync).or_else(|| release(case, &granted(case)?)) {
        return Some(step);
    }
    let unborn = case.owner.unready().filter(|_| case.workload.is_none());
    let parked = unborn.or(refused.map(|(_, parked)| parked));
    let why = parked.map_or_else(|| case.state.explain(&case.task()), |parked| Why::of(&parked));
    if case.has_come(queue_deadline(case)) {
        let cause = why.map(|why| why.message).unwrap_or_default();
        return case.fail("QueueTimeout", &format!("It waited for longer than queueTimeoutSeconds. {cause}"));
    }
    match backoff {
        Some((_, true)) => None,
        Some((Rollback::CreateRefused, false)) => case.after_refusal().or_else(|| dry_run(case)),
        _ => give_way(case).or_else(|| wait(case, why?)),
    }
}

pub fn queue_deadline(case: &Case) -> Option<Time> {
    let since = case.status().waiting_since.unwrap_or(case.group.meta.creation_timestamp);
    Some(since.time() + Duration::from_secs(u64::from(case.group.body.spec.queue_timeout_seconds?) + 1))
}

pub fn gather_deadline(case: &Case) -> Option<Time> {
    let since =
        case.members.waiting().map(|pod| pod.meta.creation_timestamp).min().filter(|_| case.owner.lacks.is_some())?;
    Some(since.time() + Duration::from_secs(u64::from(case.group.body.spec.gather_timeout_seconds) + 1))
}

/// Gated pods count against ResourceQuotas, so two half-gathered groups can block each other for good.
/// The youngest of those that have pods to give up does so.
fn give_way(case: &Case) -> Option<Step> {
    gather_deadline(case).filter(|at| *at <= case.state.now)?;
    let (quota, _) = starved(case.state, case.group).filter(|(_, can_give_way)| *can_give_way)?;
    let age = |group: &Object<PodGroup>| (group.meta.creation_timestamp, group.arrival);
    let (groups, own) = (&case.state.cache.pod_groups, &case.group.meta);
    let others = groups.within(&own.namespace).filter(|other| other.meta.uid != own.uid);
    let rivals = others.filter_map(|other| Some(((starved(case.state, other)?.1, age(other)), other)));
    let (turn, rival) = rivals.max_by_key(|(turn, _)| *turn)?;
    let message =
        format!("It and PodGroup {} could not gather their members under ResourceQuota {quota}", rival.meta.name);
    case.roll_back(Rollback::GatherTimeout, &message).filter(|_| turn < (true, age(case.group)))
}

fn wait(case: &Case, why: Why) -> Option<Step> {
    let mut status = case.status().clone();
    if why.code == "Suspended" {
        status.next_attempt_time = None;
    } else if status.next_attempt_time.is_none() || case.has_come(status.next_attempt_time.map(Stamp::time)) {
        status.attempts = status.attempts.saturating_add(1);
        status.next_attempt_time = case.after_pause(status.attempts);
    }
    status.phase = Some(Phase::Pending);
    status.subsets = case.blank(&by_subset(case, why.fits.unwrap_or_default()), false);
    case.say(&mut status, false, why.code, &why.message);
    let same_reason = case.status().conditions.get(SCHEDULED).is_some_and(|old| old.reason == why.code);
    case.write(if same_reason { Urgency::Refresh } else { Urgency::Reason }, &status)
}

/// Tries one pod of each template without making it.
fn dry_run(case: &Case) -> Option<Step> {
    let pods = case.group.body.spec.subsets.iter().enumerate().filter_map(|(subset, spec)| {
        let own = &spec.template.as_ref()?.get()?.scheduling;
        Some(OrderedPod { subset, index: 0, marks: case.marks(subset, 0, &spec.name, own), awaits_room: false })
    });
    let mut status = case.status().clone();
    case.say(&mut status, false, "PendingEvaluation", "Its backoff is over");
    Some(case.order(pods.collect(), case.patch(&status)))
}

/// Adds up counts by pod set into counts by subset.
fn by_subset(case: &Case, counts: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut sums = vec![0; case.group.body.spec.subsets.len()];
    for (set, count) in case.owner.sets.iter().zip(counts) {
        if let Some(index) = subset_of(&case.group.body.spec, &set.pods.name, set.pods.template) {
            sums[index] += count;
        }
    }
    sums
}

/// How many pods of each subset it may start with now.
fn granted(case: &Case) -> Option<Vec<u32>> {
    let stranded = case.workload.map(Stranded::of).unwrap_or_default();
    let is_left = |pod: &PodRef| pod.body.is_live() && stranded.of_pod(pod).is_none();
    if case.owner.backoff.is_some() || case.owner.lacks.is_some() || case.members.all().any(is_left) {
        return None;
    }
    let Some(workload) = case.workload else {
        return Some(by_subset(case, case.record.admit.as_ref()?.assignment.counts()));
    };
    let sizes = workload.body.spec.pod_sets.iter().map(|set| reserved_count(&workload.body, set));
    case.state.may_start(workload).then(|| by_subset(case, sizes))
}

fn release(case: &Case, sizes: &[u32]) -> Option<Step> {
    let mut status = PodGroupStatus {
        phase: Some(Phase::Scheduling),
        attempts: case.status().attempts.saturating_add(1),
        replacements: 0,
        next_attempt_time: None,
        start_time: Some(case.state.now.into()),
        waiting_since: None,
        subsets: case.blank(sizes, true),
        ..case.status().clone()
    };
    let message = format!("It starts with {} pods", sizes.iter().sum::<u32>());
    case.say(&mut status, false, "Scheduling", &message);
    Some(case.write(Urgency::Urgent, &status)?.with_event(Event::normal(Target::of(case.group), "Started", message)))
}

/// Whether a controller would make it again.
fn is_replaceable(pod: &&PodRef) -> bool {
    pod.meta.controller.is_some()
}

/// The ResourceQuota that has no room for one more member of a half-gathered group, and whether the group can make room.
fn starved(state: &State, group: &Object<PodGroup>) -> Option<(String, bool)> {
    let members = (group.body.status.phase() == Phase::Pending).then(|| Members::of(state, group))?;
    let gathering = matches!(standing::owner_with(state, group, &members).lacks, Some(Parked::Members { .. }));
    let mut waiting = members.waiting().filter(|_| gathering);
    let quota =
        waiting.find_map(|pod| state.engine.full_quota(&(*group.meta.namespace).into(), &pod.body.footprint))?;
    Some((quota, members.waiting().any(|pod| is_replaceable(&pod))))
}
