//! A pod group in Kueue's way: pods that name it and its size, with no object but their Workload.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{BATCH, Pins, Vacancies, admitted_set, delete, release, release_all, sets_of, template_of, waiting};
use crate::api::builtin::PodPhase;
use crate::api::keys;
use crate::api::meta::Key;
use crate::cluster::patch::Target;
use crate::controller::hold::Hold;
use crate::controller::owner::{self, OwnedSet, Owner, Progress};
use crate::controller::pods::{Link, PodRef, count, has_succeeded, is_alive};
use crate::controller::step::{Action, Step, Task};
use crate::controller::world::World;
use crate::engine::units::Time;
use crate::engine::workload::Start;

fn pods<'a>(world: &'a World, key: &Key) -> Vec<&'a PodRef> {
    world.cache.pod_index.get(&Link::Batch(key.clone())).filter(|pod| !pod.meta.is_deleting()).collect()
}

/// The size that all its pods agree on.
fn size(pods: &[&PodRef]) -> Result<u32, Hold> {
    let said = |key| {
        let mut values = pods.iter().map(|pod| pod.meta.label_or_annotation(key).unwrap_or_default());
        let first = values.next().unwrap_or_default();
        let other = values.find(|value| *value != first);
        other.map_or(Ok(first), |other| {
            Err(Hold::Invalid(format!("Its pods disagree on {key}: {first:?} and {other:?}")))
        })
    };
    said(keys::QUEUE_NAME)?;
    let text = said(keys::POD_GROUP_TOTAL)?;
    text.parse()
        .ok()
        .filter(|size| *size > 0)
        .ok_or_else(|| Hold::Invalid(format!("{} is {text:?}, and must be a number above 0", keys::POD_GROUP_TOTAL)))
}

/// Names and orders pod sets as Kueue would, if their pods' roles allow it, so that either can take over from the other.
fn named_by_role<'a>(mut sets: Vec<OwnedSet<'a>>, pods: &[&'a PodRef]) -> Vec<OwnedSet<'a>> {
    let is_name =
        |role: &&str| (1..=63).contains(&role.len()) && role.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'));
    let role = |set: &OwnedSet| {
        let pod: &'a PodRef = pods.iter().find(|pod| set.source["pod"] == *pod.meta.name)?;
        pod.meta.annotations.get(keys::ROLE).filter(is_name)
    };
    let roles: Vec<&str> = sets.iter().filter_map(role).collect();
    if BTreeSet::from_iter(&roles).len() == sets.len() {
        sets.iter_mut().zip(roles).for_each(|(set, role)| set.pods.name = role.into());
        sets.sort_by(|a, b| a.pods.name.cmp(&b.pods.name));
    }
    sets
}

/// The oldest pod speaks for the group. `None` once it has no pods.
pub fn owner<'a>(world: &'a World, key: &Key) -> Option<Owner<'a>> {
    let pods = pods(world, key);
    let mut owner = Owner::new(pods.iter().min_by_key(|pod| (pod.meta.creation_timestamp, pod.arrival))?);
    (owner.workload, owner.is_batch, owner.start, owner.rests_at) = (key.clone(), true, Start::Gang, Time::default());
    let (size, done) = (size(&pods), count(pods.iter().filter(|pod| has_succeeded(pod))));
    let total = *size.as_ref().unwrap_or(&u32::MAX);
    let released: Vec<&PodRef> = pods.iter().copied().filter(|pod| pod.body.gated.is_none() && is_alive(pod)).collect();
    let mut waiting = waiting(pods.iter().copied());
    waiting.truncate(total.saturating_sub(done) as usize);

    let reserved =
        owner::workload_of(&world.cache, &owner).filter(|workload| workload.body.status.reservation().is_some());
    match reserved.filter(|_| pods.iter().any(|pod| pod.body.gated.is_none())) {
        Some(workload) => {
            let sets = &workload.body.spec.pod_sets;
            // After a requeue the pod sets leave out the pods that had succeeded by then.
            let whole = sets.iter().map(|set| u64::from(set.count)).sum::<u64>() == u64::from(total);
            owner.sets.extend(sets.iter().map(|set| {
                let done = pods
                    .iter()
                    .filter(|pod| whole && has_succeeded(pod) && pod.meta.labels.get(keys::POD_SET) == Some(&set.name));
                admitted_set(set, set.count.saturating_sub(count(done)), true)
            }));
        }
        None => {
            owner.sets = named_by_role(sets_of(owner::MAIN, &waiting), &waiting);
            let have = count(&waiting) + done;
            owner.lacks = size.err().or((have < total).then_some(Hold::Members { have, need: total }));
        }
    }
    let is_final = |pod: &&PodRef| {
        !pod.body.is_live() && pod.meta.annotations.get(keys::RETRIABLE_IN_GROUP).and_then(keys::truth) == Some(false)
    };
    owner.outcome = match released.is_empty() {
        true if done >= total => Some((true, "All its pods have succeeded")),
        true if pods.iter().any(is_final) => Some((false, "A pod that is not retriable has ended, and no other runs")),
        _ => None,
    };
    let running = count(released.iter().filter(|pod| pod.body.phase == PodPhase::Running));
    owner.progress = Some(Progress {
        ready: running + done,
        of: total,
        absent: total.saturating_sub(done + count(&released)),
        bind_within: Some(Duration::from_secs(owner::SCHEDULE_TIMEOUT.into())),
    });
    Some(owner)
}

pub fn decide(world: &World, key: &Key) -> Option<Step> {
    let Some(owner) = owner(world, key) else {
        // Pods come and go, so none of them owns the Workload, and the garbage collector would leave it.
        let left = world
            .cache
            .workloads
            .get(key)
            .filter(|workload| owner::is_batch(workload) && !workload.meta.is_deleting())?;
        return Some(Step::urgent(Action::Delete(vec![Target::of(left)])));
    };
    let workload = owner::workload_of(&world.cache, &owner);
    let admitted: Vec<&PodRef> = world.cache.pod_index.get(&Link::Work(key.clone())).collect();
    // Pods that someone else's Workload admitted, such as a prebuilt one, are not Muster's to stop.
    if owner.outcome.is_some() || (workload.is_none() && world.cache.workloads.get(key).is_some()) {
        return None;
    }
    let unwelcome = admitted.iter().copied().filter(|pod| pod.body.is_live() && !workload.is_some_and(World::may_run));
    if let Some(step) = delete(unwelcome).or_else(|| owner::sync(&world.cache, &owner, workload)) {
        return Some(step);
    }
    let workload = workload.filter(|workload| world.may_start(workload) && owner.lacks.is_none())?;
    let (mut vacancies, mut pins) =
        (Vacancies::new(&workload.body, &admitted), Pins::of(world, &Task::Workload(key.clone()), &owner));
    if !pins.is_empty() && admitted.iter().any(|pod| pod.body.is_live() && pod.body.node.is_none()) {
        return None;
    }
    let waiting = waiting(pods(world, key).into_iter());
    // With no survivor, the replacements are a new start and go together.
    if !admitted.iter().any(|pod| is_alive(pod))
        && owner.progress.is_some_and(|progress| progress.ready + count(&waiting) < progress.of)
    {
        return None;
    }
    let patches = waiting.into_iter().filter_map(|pod| {
        let set = vacancies.take(pod)?;
        let mut marks = owner::placement(&world.cache, workload, set, &template_of(pod)?.steering)?;
        // Kueue finds a pod's pod set by this, and would stop a group in which it found none.
        marks.annotations.insert(keys::ROLE.into(), set.into());
        release(pod, pins.apply(set, marks))
    });
    release_all(patches.take(BATCH).collect())
}
