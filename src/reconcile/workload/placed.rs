//! The writes for running work in a topology: new domains, the gates of its pods, and the end of a wait for nodes.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::Case;
use super::eviction::EvictionCause;
use super::slices::Slices;
use super::topology::{places_needed, stored};
use super::transitions::StatusEdit;
use crate::api::condition::Truth;
use crate::api::kueue::conditions::ADMITTED;
use crate::api::kueue::{PodSet, TopologyAssignment, UnhealthyNode};
use crate::api::pod_group::SCHEDULED;
use crate::api::{Body, Pod, PodGroup, Stamp};
use crate::cluster::{Event, Patch, Target};
use crate::engine::Lacking;
use crate::engine::units::Time;
use crate::engine::workload::Start;
use crate::reconcile::Step;
use crate::reconcile::owners::job::schedule_timeout;
use crate::reconcile::owners::shared::Owner;
use crate::reconcile::owners::shared::domains::{OpenDomains, domain_of, rank_of};
use crate::reconcile::owners::shared::gates::{BATCH, release_all};
use crate::reconcile::owners::shared::stop::recall;
use crate::state::PodRef;
use crate::state::pods::is_alive;

const MOST_UNHEALTHY_NODES: usize = 8;

fn lacking<'a>(case: &Case<'a>) -> Option<&'a Lacking> {
    case.state.engine.lacking(case.record.id)
}

/// What its pods that have no domain wait for.
pub fn shortage(case: &Case) -> Option<String> {
    let Lacking { failed, reason, .. } = lacking(case)?;
    let lost = failed.first().map(|first| match failed.len() - 1 {
        0 => format!("It has lost {}", first.join("/")),
        more => format!("It has lost {} and {more} more", first.join("/")),
    });
    Some(Vec::from_iter(lost.into_iter().chain(reason.as_ref().map(ToString::to_string))).join(". "))
        .filter(|it| !it.is_empty())
}

/// Stores new domains, and lists the hosts for which there are none.
pub fn follow_domains(edit: &mut StatusEdit, case: &Case) {
    if let Some(new) = &case.record.reassigned {
        edit.assign(&case.object().body, stored(new));
    }
    let hosts = lacking(case).filter(|_| assignments(case).any(TopologyAssignment::ends_in_hosts));
    let hosts = hosts.into_iter().flat_map(|it| &it.failed);
    let mut names = Vec::from_iter(hosts.filter_map(|values| values.last()));
    names.sort();
    names.dedup();
    let listed = names.into_iter().take(MOST_UNHEALTHY_NODES);
    edit.status.unhealthy_nodes = listed.map(|name| UnhealthyNode { name: name.clone() }).collect();
}

fn assignments<'a>(case: &'a Case) -> impl Iterator<Item = &'a TopologyAssignment> {
    let sets = case.object().body.status.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
    sets.filter_map(|set| set.topology_assignment.as_ref())
}

pub fn reassigned_event(case: &Case) -> Option<Event> {
    let has_run = case.record.reassigned.is_some() && case.object().body.status.conditions.is_true(ADMITTED);
    has_run.then(|| Event::normal(case.target(), "Reassigned", "Pods that could not use their nodes have others now"))
}

/// When work is given up on whose failed nodes have not been replaced.
///
/// With no pod on a node it has nothing to lose. A gang idles all its others, and so waits only for its schedule timeout.
/// Other work goes on with the places that it has, as it would without a queue, even if all are between two pods.
pub fn gives_up_at(case: &Case) -> Option<Time> {
    let lacking = lacking(case).filter(|it| !it.failed.is_empty())?;
    let after = |(since, timeout): (Time, Duration)| since + timeout.min(case.state.settings.max_schedule_timeout);
    let sets = 0..case.object().body.spec.pod_sets.len();
    let mut pods = sets.flat_map(|index| case.observed.placed_pods(case.state, index));
    if let Some(pod) = bare_pod(case) {
        pod.body.node.is_none().then(|| after((lacking.since, schedule_timeout(&pod.meta))))
    } else if !pods.any(|pod| is_alive(pod) && pod.body.node.is_some()) && !goes_on_in_waves(case, lacking) {
        Some(lacking.since)
    } else {
        idles(case, lacking.since).map(after)
    }
}

fn goes_on_in_waves(case: &Case, lacking: &Lacking) -> bool {
    let mut places = assignments(case).filter_map(|stored| stored.to_engine().ok()).flat_map(|it| it.entries);
    case.observed.owner.as_ref().is_some_and(|owner| owner.start == Start::Waves)
        && places.any(|place| !lacking.failed.contains(&place.values))
}

/// Its only pod, if that has been released and nobody would make it again. Its node is given time to come back.
fn bare_pod<'a>(case: &Case<'a>) -> Option<&'a PodRef> {
    let is_bare = |it: &&Owner| it.target.kind == Pod::KIND && !it.is_plain_group && it.meta.controller.is_none();
    case.observed.owner.as_ref().filter(is_bare).and(case.observed.live.first().copied())
}

fn gives_up(case: &Case) -> bool {
    gives_up_at(case).is_some_and(|at| at <= case.state.now)
}

/// Since when a gang has been short of its minimum, and its schedule timeout.
fn idles(case: &Case, lacks_since: Time) -> Option<(Time, Duration)> {
    let Some(owner) = &case.observed.owner else { return Some((lacks_since, schedule_timeout(&case.object().meta))) };
    if owner.target.kind != PodGroup::KIND {
        return (owner.start == Start::Gang && owner.is_seated).then(|| (lacks_since, schedule_timeout(owner.meta)));
    }
    let PodGroup { spec, status } = &case.state.cache.pod_groups.get(&owner.meta.key())?.body;
    let short = status.conditions.get(SCHEDULED).filter(|it| it.status != Truth::True)?;
    Some((
        lacks_since.max(short.last_transition_time.time()),
        Duration::from_secs(spec.schedule_timeout_seconds.into()),
    ))
}

pub fn node_failures(case: &Case) -> Option<EvictionCause> {
    let message = (gives_up(case) && bare_pod(case).is_none()).then(|| shortage(case))??;
    Some(EvictionCause::NodeFailures { message })
}

/// Gives gated pods their domains, and ends those that wait for one which is no longer theirs.
pub fn tend_pods(case: &Case) -> Option<Step> {
    let (state, workload) = (case.state, case.object());
    let admission = workload.body.status.reservation().filter(|_| state.may_start(workload))?;
    let (mut patches, mut strays) = (Vec::new(), Vec::new());
    for (index, set) in workload.body.spec.pod_sets.iter().enumerate() {
        let pods = case.observed.placed_pods(state, index);
        let gated = pods.iter().copied().filter(|pod| is_alive(pod) && pod.body.awaits_room.is_none());
        let mut gated = Vec::from_iter(gated.filter(|pod| other_gates(pod).is_some()));
        let Some(stored) = admission.pod_set(&set.name).and_then(|it| it.topology_assignment.as_ref()) else {
            // A template can keep the gate from an earlier start.
            patches.extend(gated.into_iter().filter_map(|pod| ungate(pod, Value::Null)));
            continue;
        };
        if pods.iter().all(|pod| pod.body.unbound.is_none()) {
            continue;
        }
        let most = places_needed(state, &case.observed, index, &pods);
        let mut open = OpenDomains::new(state, workload, stored, most, pods.iter().copied());
        let first = first_index(case, index, set);
        gated.sort_by_key(|pod| (pod.meta.creation_timestamp, pod.arrival));
        let sent = pods.iter().filter(|pod| is_alive(pod) && !gated.is_empty());
        let sent = sent.filter_map(|pod| rank_of(pod, set, first).zip(domain_of(state, open.levels(), pod)));
        let mut slices = Slices::new(set, &open, sent);
        let mut place = |rank| slices.as_mut().map_or(rank, |slices| slices.place(&open, rank));
        let mut gated = Vec::from_iter(gated.into_iter().map(|pod| (pod, rank_of(pod, set, first).map(&mut place))));
        gated.retain(|(pod, place)| {
            let own = place.and_then(|place| open.take_own(place));
            own.map(|selector| patches.extend(ungate(pod, json!(selector)))).is_none()
        });
        let others = gated.into_iter().take(BATCH).filter_map(|(pod, place)| Some((pod, open.take(place)?)));
        patches.extend(others.filter_map(|(pod, selector)| ungate(pod, json!(selector))));
        strays.append(&mut open.strays);
    }
    strays.extend(bare_pod(case).filter(|_| gives_up(case)).cloned());
    patches.truncate(BATCH);
    let (made_again, bare): (Vec<&PodRef>, Vec<&PodRef>) = strays.iter().partition(|pod| pod.meta.controller.is_some());
    let fail = || release_all(bare.into_iter().take(BATCH).map(|pod| failure(pod, state.now)).collect());
    recall(made_again.into_iter()).or_else(fail).or_else(|| release_all(patches))
}

/// In a group that another controller runs, the workers' indexes follow those of their leader.
fn first_index(case: &Case, index: usize, set: &PodSet) -> u32 {
    if let Some(owner) = &case.observed.owner {
        return owner.described_sets.get(index).map_or(0, |set| set.first_index);
    }
    let group = |set: &PodSet| set.topology_request.as_ref()?.pod_set_group_name.clone();
    let partners =
        case.object().body.spec.pod_sets.iter().filter(|other| group(set).is_some() && group(other) == group(set));
    partners.filter(|other| other.count < set.count).map(|leader| leader.count).sum()
}

fn other_gates(pod: &PodRef) -> Option<&[String]> {
    pod.body.unbound.as_ref()?.awaits_domain.as_deref()
}

fn ungate(pod: &PodRef, selector: Value) -> Option<Patch> {
    let mut spec =
        json!({"schedulingGates": Value::from_iter(other_gates(pod)?.iter().map(|name| json!({"name": name})))});
    if !selector.is_null() {
        spec["nodeSelector"] = selector;
    }
    Some(Patch::merge(Target::of(pod), json!({"spec": spec})))
}

/// Nobody would make it again if it were deleted, so it is left for its author to see.
fn failure(pod: &PodRef, now: Time) -> Patch {
    let condition = json!({
        "type": "TerminatedByKueue",
        "status": "True",
        "reason": "UnschedulableOnAssignedNode",
        "message": "The node that it was sent to has failed, and it cannot be sent to another",
        "lastTransitionTime": Stamp::from(now),
    });
    Patch::merge(Target::of(pod), json!({"status": {"phase": "Failed", "conditions": [condition]}}))
}
