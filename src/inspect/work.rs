//! Where one piece of work stands, in a row.

use super::answers::{Gang, LastEviction, Name, Other, Work, WorkState};
use super::pods::Pods;
use super::sites::distinct;
use super::view::{UNBORN, View};
use super::{makers, recent};
use crate::api::kueue::conditions::{
    ADMITTED, DRAIN_OVERDUE, EVICTED, FINISHED, MOVED, PREEMPTED, QUOTA_CLAIMED, QUOTA_RESERVED, REQUEUED,
};
use crate::api::pod_group::{Phase, SCHEDULED, SubsetStatus};
use crate::api::quantity::checked;
use crate::api::{Body, Object, PodGroup, Workload, keys};
use crate::engine::Grounds;
use crate::engine::reason::{Obstacle, Reason};
use crate::engine::units::Resources;
use crate::engine::workload::Assignment;
use crate::reconcile::owners::plain_group::group;
use crate::reconcile::owners::pod::unexplained;
use crate::reconcile::owners::pod_group::standing;
use crate::reconcile::owners::shared::owner;
use crate::reconcile::workload::facts::facts;
use crate::state::admission::reserved_count;
use crate::state::{IndexKey, Memo, Parked, Task};

pub fn row(view: &View, task: &Task) -> Option<Work> {
    let (state, cache) = (&view.state, &view.state.cache);
    let mut work = match task {
        Task::Workload(key) => as_written(view, cache.workloads.get(key)?),
        Task::PodGroup(key) => group_as_written(view, cache.pod_groups.get(key)?),
        Task::Pod(key) => {
            let pod = cache.pods.get(key)?;
            let mut work = Work::of(&pod.meta, format!("pod/{}", key.name));
            let written = || pod.meta.annotations.get(keys::WAITING).map(String::from);
            match unexplained::cause(state, pod).or_else(written) {
                Some(cause) => work.say(WorkState::Waiting, "PendingEvaluation", &cause),
                None => work.leave_unjudged(WorkState::Waiting),
            }
            if let Some(IndexKey::PlainGroup(key)) = IndexKey::group_of(pod) {
                group::owner(state, &key).and_then(|owner| owner.unready()).inspect(|parked| work.parked(parked));
            }
            work
        }
        _ => return None,
    };
    if !view.is_undescribed(task) {
        judge(view, task, &mut work);
    }
    work.place = view.places.get(task).copied();
    work.estimated_start.take_if(|_| view.outage.is_some());
    Some(work)
}

fn as_written(view: &View, object: &Object<Workload>) -> Work {
    let (Workload { spec, status }, facts) = (&object.body, facts(&view.state, object));
    let local = view.state.cache.local_queue_of(object);
    let reserved_in = status.reservation().map(|admission| admission.cluster_queue.clone());
    let is_gang = facts.is_gang || object.meta.controller.as_ref().is_some_and(|owner| owner.is(PodGroup::KIND));
    // One that is not stored yet has a stand-in for the value of a class that was not found.
    let is_guessed = facts.missing_class.is_some() && object.meta.uid.starts_with(UNBORN);
    let mut work = Work {
        workload: Some(object.meta.name.to_string()),
        local_queue: Some(spec.queue_name.clone()).filter(|name| !name.is_empty()),
        cluster_queue: reserved_in.or(local.map(|local| local.body.spec.cluster_queue.clone())),
        priority: (!is_guessed).then(|| spec.priority.unwrap_or(0)),
        gang: is_gang.then_some(Gang { fit: None, running: facts.running_pods }),
        flavors: distinct(
            status
                .reservation()
                .iter()
                .flat_map(|it| &it.pod_set_assignments)
                .flat_map(|it| it.flavors.values().cloned()),
        ),
        made_by: makers::of(&view.state.cache, &object.meta).as_ref().map(makers::name),
        ..Work::of(&object.meta, Workload::work_name(&object.meta))
    };
    let count = |set| if status.reservation().is_some() { reserved_count(&object.body, set) } else { set.count };
    work.pods = spec.pod_sets.iter().map(count).fold(0, u32::saturating_add);
    match status.reservation() {
        Some(admission) => {
            admission.pod_set_assignments.iter().for_each(|set| work.needs.add(&checked(&set.resource_usage)))
        }
        None => status.resource_requests.iter().for_each(|set| work.needs.add(&checked(&set.resources))),
    }
    if work.needs == Resources::default()
        && let Ok(shape) = view.demand(object)
    {
        work.size(&shape, shape.counts());
    }

    let (conditions, holds) = (&status.conditions, status.reservation().is_some());
    let ending = conditions.if_true(FINISHED).or(conditions.if_true(EVICTED).filter(|_| holds));
    work.leave_unjudged(WorkState::Waiting);
    match (ending, conditions.get(ADMITTED).filter(|_| holds), conditions.get(QUOTA_RESERVED)) {
        (Some(finished), ..) if status.is_finished() && facts.live.is_empty() => {
            work.quote(WorkState::Finished, finished)
        }
        (Some(ending), ..) if ending.reason == MOVED && !conditions.is_true(DRAIN_OVERDUE) => {
            work.quote(WorkState::Moving, ending)
        }
        (Some(ending), ..) => work.quote(WorkState::Stopping, conditions.if_true(DRAIN_OVERDUE).unwrap_or(ending)),
        (None, Some(admitted), _) if conditions.is_true(ADMITTED) => work.quote(WorkState::Running, admitted),
        (None, Some(reserved), _) | (None, None, Some(reserved)) if holds => work.quote(WorkState::Checking, reserved),
        (None, _, Some(waiting)) => {
            let is_claimed = conditions.is_true(QUOTA_CLAIMED);
            work.quote(if is_claimed { WorkState::Preempting } else { WorkState::Waiting }, waiting);
            if status.is_evicted() {
                work.since = waiting.last_transition_time;
            }
        }
        (None, _, None) => {}
    }
    if holds && work.state != WorkState::Finished {
        let named = matches!(&*work.reason, PREEMPTED | MOVED).then(|| last_eviction(view, object)).flatten();
        work.message = named.map_or(work.message, |eviction| eviction.message);
        work.ends_by = facts.lifetime.ends_by.map(|at| at.ceil_second().into());
        Pods::of_workload(view, object, &facts).tell(view, &mut work);
    }
    work
}

fn group_as_written(view: &View, group: &Object<PodGroup>) -> Work {
    let (PodGroup { spec, status }, owner) = (&group.body, standing::owner(&view.state, group));
    let state = match status.phase() {
        Phase::Pending => WorkState::Waiting,
        Phase::Scheduling | Phase::Running => WorkState::Running,
        Phase::Succeeded | Phase::Failed => WorkState::Finished,
    };
    let sum = |part: fn(&SubsetStatus) -> u32| status.subsets.iter().map(part).sum();
    let mut work = Work {
        local_queue: owner.queue.map(String::from),
        priority: owner.priority(&view.state.cache).1,
        pods: spec.minimum(),
        gang: Some(Gang {
            fit: (state == WorkState::Waiting).then(|| sum(|it| it.fits)),
            running: sum(|it| it.running),
        }),
        since: status.waiting_since.unwrap_or(group.meta.creation_timestamp),
        ..Work::of(&group.meta, format!("podgroup/{}", group.meta.name))
    };
    work.leave_unjudged(state);
    status.conditions.get(SCHEDULED).inspect(|scheduled| work.quote(state, scheduled));
    if state == WorkState::Running {
        Pods::of_group(view, group).tell(view, &mut work);
    }
    if state == WorkState::Waiting && view.access.is_whole() {
        let fault = owner.sets.iter().find_map(|set| set.pods.template.0.clone().err()).map(Parked::Invalid);
        let is_unborn = owner::workload_of(&view.state.cache, &owner).is_none();
        fault.or(owner.unready()).filter(|_| is_unborn).inspect(|parked| work.parked(parked));
    }
    work
}

/// Puts this look's verdict in the place of the written one. A partial view has no records, and so no verdict.
fn judge(view: &View, task: &Task, work: &mut Work) {
    let record = view.state.records.get(task).filter(|_| work.state != WorkState::Finished);
    let (engine, Some(record)) = (&view.state.engine, record) else { return };
    if let Some(admit) = &record.admit {
        work.size(&admit.shape, admit.assignment.counts());
        work.flavors = flavors_of(&admit.assignment);
        let on =
            if work.flavors.is_empty() { String::new() } else { format!(" in flavor {}", work.flavors.join(" and ")) };
        let waves = admit.in_waves.as_ref().map(|why| format!(". {why}, so its pods will not all run at once"));
        work.say(WorkState::Starting, "Fits", &format!("There is room for it{on}{}", waves.unwrap_or_default()));
    } else if let Some(parked) = &record.parked {
        work.parked(parked);
    } else if let Some(((_, shape), wait)) = record.line.as_ref().zip(engine.wait_in_full(record.id)) {
        work.size(shape, shape.min_counts());
        let state = if engine.claim_of(record.id).is_some() { WorkState::Preempting } else { WorkState::Waiting };
        work.say(state, wait.reason.code(), &wait.to_string());
        work.flavors = match (&wait.reason, engine.claim_of(record.id)) {
            (_, Some(claim)) => flavors_of(claim),
            (Reason::Nodes { flavors, .. }, _) => flavors.iter().map(ToString::to_string).collect(),
            (Reason::Quota { flavors, .. }, _) => {
                let is_open = |why: &Obstacle| {
                    matches!(why, Obstacle::Short { .. } | Obstacle::TooBig { .. } | Obstacle::Budget(_))
                };
                flavors.iter().filter(|(_, why)| is_open(why)).map(|(flavor, _)| flavor.to_string()).collect()
            }
            _ => Vec::new(),
        };
        let fit = wait.partial.map(|partial| partial.fits.into_iter().fold(0, u32::saturating_add));
        work.gang = work.gang.map(|gang| Gang { fit, ..gang });
        let start = view.forecast.starts.get(&record.id).copied().or(engine.reserved_start(record.id));
        work.estimated_start = start.map(|at| at.ceil_second().into());
    } else if record.drain.is_some() && !matches!(work.state, WorkState::Stopping | WorkState::Moving) {
        work.say(
            WorkState::Stopping,
            "Draining",
            "Its owner has ended or is gone, and it is charged until its pods are",
        );
    } else if matches!(task, Task::Workload(_)) && work.state == WorkState::Waiting && record.line.is_none() {
        work.say(WorkState::Finished, "OwnerNotFound", "Its owner has ended or is gone");
    }
}

fn flavors_of(assignment: &Assignment) -> Vec<String> {
    let mut flavors = distinct(assignment.0.iter().flat_map(|grant| &grant.flavors).map(|(_, it)| it.to_string()));
    flavors.sort_unstable();
    flavors
}

pub fn evicted_for(by: impl std::fmt::Display, grounds: Grounds) -> String {
    format!("{} {by}, {grounds}", if grounds == Grounds::Moved { "Moved for" } else { "Preempted by" })
}

/// Its present eviction, or else the preemption, move or loss of nodes that it last came back from.
pub fn last_eviction(view: &View, object: &Object<Workload>) -> Option<LastEviction> {
    let status = &object.body.status;
    let past = status.conditions.get(REQUEUED).filter(|it| matches!(&*it.reason, PREEMPTED | "NodeFailures"));
    let written = status.conditions.if_true(EVICTED).or(past).map(|it| LastEviction {
        time: it.last_transition_time,
        reason: it.reason.clone(),
        message: it.message.clone(),
        by: None,
    });
    let has_moved = status.evictions().any(|count| count.reason == MOVED);
    let memo = (written.is_some() || has_moved).then(|| Memo::of(object))?;
    // Work that has moved was never requeued, so only the memo tells of that.
    let moved = memo.moved_at.filter(|at| !status.is_evicted() && written.as_ref().is_none_or(|it| it.time < *at));
    let message = "Moved for other work, which needed its nodes".into();
    let mut last = moved.map(|time| LastEviction { time, reason: MOVED.into(), message, by: None }).or(written)?;
    let preemptor =
        memo.preemptor.filter(|by| last.reason == if by.grounds == Grounds::Moved { MOVED } else { PREEMPTED });
    let Some(preemptor) = preemptor else { return Some(last) };
    last.time = preemptor.at.filter(|_| !status.is_evicted()).unwrap_or(last.time);
    let by = match (view.state.cache.workload_with(&preemptor.uid), preemptor.name) {
        (Some(by), _) if view.may_name(&by.meta) => Some(view.name_of(&by.meta)),
        (_, Some(name)) => Some(Name { namespace: object.meta.namespace.to_string(), name }),
        _ => {
            let mut own = view.recorded.iter().rev().filter(|it| it.run.preemptor_uid.as_ref() == Some(&preemptor.uid));
            own.find_map(|record| recent::preemption(record)?.by)
        }
    };
    if let Some(by) = by {
        (last.message, last.by) = (evicted_for(&by, preemptor.grounds), Some(by));
    }
    Some(last)
}

pub fn as_other(view: &View, task: &Task, message: String) -> Option<Other> {
    let (work, object) = (row(view, task)?, view.workload(task)?);
    let (ends_by, Name { namespace, name }) = (facts(&view.state, object).lifetime.ends_by, view.name_of(&object.meta));
    let Work { cluster_queue, priority, needs: holds, state, .. } = work;
    let cluster_queue = cluster_queue.filter(|_| view.may_name(&object.meta));
    let ends_by = ends_by.map(|at| at.ceil_second().into());
    Some(Other {
        namespace,
        name,
        cluster_queue,
        priority,
        holds,
        ends_by,
        nodes: Vec::new(),
        moves: state == WorkState::Moving,
        message,
    })
}
