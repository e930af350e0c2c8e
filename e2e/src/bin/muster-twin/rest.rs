//! Whether the kubelets and the Job controller are done with one side, judged from its objects alone.
//!
//! The next step waits for this and for no clock, so it meets the same state on both sides however slow either is.

use std::collections::BTreeSet;

use muster_e2e::{Change, View, kubelet};

use crate::{
    case::JOB_CONTROLLER,
    side::{Member, Side},
};

/// What is still to happen, if anything. A pod may stay behind a gate only while `has_room` is false.
pub fn unrest(side: &Side, has_room: bool) -> Option<&'static str> {
    let job = &side.job;
    if job.uid().is_empty() {
        return Some("the Job is to be created");
    }
    if is_managed_elsewhere(side) {
        return None;
    }
    if let Some(unrest) = side.live().find_map(|pod| unrest_of_pod(pod, has_room)) {
        return Some(unrest);
    }
    if side.is_over() {
        let expires = !job.removed && job.at("/spec/ttlSecondsAfterFinished") == 0;
        return (expires || side.active().next().is_some()).then_some("the Job or its pods are to be deleted");
    }
    if let Some(unrest) = unrest_of_counts(side) {
        return Some(unrest);
    }
    if side.is_ending() {
        let waits = side.active().next().is_none() && side.terminating().next().is_some();
        return (!waits).then_some("the Job is to finish");
    }
    if must_end(side) {
        return Some("the Job is to end");
    }
    if job.shows("Suspended=True") != side.is_suspended() {
        return Some("the Job is to report its suspension or resumption");
    }
    unrest_of_size(side)
}

pub fn is_managed_elsewhere(side: &Side) -> bool {
    !["", JOB_CONTROLLER].contains(&side.job.text("/spec/managedBy"))
}

fn unrest_of_pod(pod: &Change, has_room: bool) -> Option<&'static str> {
    if pod.is_terminating() {
        let stays = pod.disrupted_at().is_some() && pod.annotation(kubelet::EXIT_SECONDS) == Some("never");
        return (!stays).then_some("a pod is to exit");
    }
    if pod.is_gated() {
        return has_room.then_some("a pod that has room is to lose its gate");
    }
    let obeys = pod.phase() == "Running"
        && pod.disrupted_at().is_none()
        && pod.annotation(kubelet::RUN_SECONDS).is_none()
        && pod.annotation(kubelet::RESTARTS).unwrap_or("0") == pod.restarts().to_string()
        && pod.annotation(kubelet::STATE).is_none() == pod.shows("Ready=True");
    (!obeys).then_some("a pod is to start, or to do as it was told")
}

fn waits_for_failure(side: &Side) -> bool {
    side.job.text("/spec/podReplacementPolicy") == "Failed"
}

fn unrest_of_counts(side: &Side) -> Option<&'static str> {
    let job = &side.job;
    // The failures of an index are handed from pod to pod, so the last is kept until it has a successor.
    let awaits_successor = |pod: &Change| {
        !job.at("/spec/backoffLimitPerIndex").is_null()
            && !side.is_ending()
            && pod.phase() != "Succeeded"
            && side.active().all(|other| other.index() != pod.index())
            && pod.index().is_some_and(|index| open_indexes(side).contains(&index))
    };
    let is_due = |pod: &Change| pod.has_ended() || side.is_ending() || pod.is_terminating() && !waits_for_failure(side);
    let is_uncounted = |pod: &Change| !pod.removed && pod.is_tracked() && is_due(pod) && !awaits_successor(pod);
    let in_hand = ["succeeded", "failed"].map(|list| job.at("/status/uncountedTerminatedPods")[list].is_array());
    if in_hand.contains(&true) || side.pods.values().any(is_uncounted) {
        return Some("a pod is to be counted");
    }
    let ready = side.active().filter(|pod| pod.shows("Ready=True"));
    let counts = [side.active().count(), ready.count(), side.terminating().count()].map(|count| count as i64);
    let shown = ["/status/active", "/status/ready", "/status/terminating"].map(|count| job.number(count));
    let completions = job.number("/spec/completions");
    let is_stale = |list| indexes(job.text(list)).any(|index| index >= completions);
    (counts != shown || is_stale("/status/completedIndexes") || is_stale("/status/failedIndexes"))
        .then_some("the Job's status is to catch up")
}

fn must_end(side: &Side) -> bool {
    let (job, limit) = (&side.job, side.job.number("/spec/backoffLimit"));
    let is_done = match job.at("/spec/completions").as_i64() {
        Some(_) if is_indexed(side) => open_indexes(side).is_empty(),
        completions => job.number("/status/succeeded") >= completions.unwrap_or(1),
    };
    is_done && side.active().next().is_none()
        || job.number("/status/failed") > limit
        || side.live().map(Member::restarts).sum::<i64>() >= limit.max(1)
        || job.at("/spec/activeDeadlineSeconds") == 1 && !side.is_suspended()
}

fn unrest_of_size(side: &Side) -> Option<&'static str> {
    let (job, active) = (&side.job, side.active().count() as i64);
    let (parallelism, succeeded) = (job.number("/spec/parallelism"), job.number("/status/succeeded"));
    let wanted = match job.at("/spec/completions").as_i64() {
        _ if side.is_suspended() => 0,
        Some(completions) => parallelism.min(completions - succeeded),
        None if succeeded > 0 => active,
        None => parallelism,
    };
    if active > wanted || side.active().filter_map(Member::index).any(|index| index >= job.number("/spec/completions"))
    {
        return Some("a pod is to be stopped");
    }
    let holders: Vec<_> = side.live().filter(|pod| !pod.is_terminating() || waits_for_failure(side)).collect();
    let is_free = |index: i64| holders.iter().all(|pod| pod.index() != Some(index));
    let has_work = !is_indexed(side) || open_indexes(side).into_iter().any(is_free);
    (has_work && (holders.len() as i64) < wanted).then_some("a pod is to be created")
}

fn is_indexed(side: &Side) -> bool {
    side.job.text("/spec/completionMode") == "Indexed"
}

/// Those that have neither succeeded nor failed for good.
fn open_indexes(side: &Side) -> BTreeSet<i64> {
    let closed = ["/status/completedIndexes", "/status/failedIndexes"].map(|list| indexes(side.job.text(list)));
    let closed: BTreeSet<_> = closed.into_iter().flatten().collect();
    (0..side.job.number("/spec/completions")).filter(|index| !closed.contains(index)).collect()
}

/// Reads a list such as `0,2-4`.
fn indexes(list: &str) -> impl Iterator<Item = i64> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten()
}
