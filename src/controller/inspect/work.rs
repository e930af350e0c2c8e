//! Where one piece of work stands, in a row.

use super::answers::{Eviction, Gang, Name, Place, State, Work};
use super::{Look, strangers, submit};
use crate::api::condition::Condition;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::{
    ADMITTED, DRAIN_OVERDUE, EVICTED, FINISHED, PREEMPTED, QUOTA_CLAIMED, QUOTA_RESERVED, REQUEUED,
};
use crate::api::meta::{Meta, Object};
use crate::api::pod_group::{Phase, PodGroup, SCHEDULED, SubsetStatus};
use crate::api::quantity::checked;
use crate::api::{Body, keys};
use crate::controller::gathered::{batch, unexplained};
use crate::controller::hold::Hold;
use crate::controller::pods::Link;
use crate::controller::step::Task;
use crate::controller::{owner, pod_group, workload};
use crate::engine::units::Resources;
use crate::engine::workload::Shape;

pub(super) const UNJUDGED: &str = "Muster has written nothing about it yet";

/// As kubectl names what a Workload was made for.
pub(super) fn name_of(workload: &Meta) -> String {
    match &workload.controller {
        Some(owner) => format!("{}/{}", owner.kind.to_lowercase(), owner.name),
        None => format!("workload/{}", workload.name),
    }
}

impl Work {
    fn of(meta: &Meta, name: String) -> Self {
        Self { namespace: meta.namespace.to_string(), name, since: meta.creation_timestamp, ..Self::default() }
    }

    pub(super) fn say(&mut self, state: State, reason: &str, message: &str) {
        (self.state, self.reason, self.message) = (state, reason.into(), message.into());
    }

    fn quote(&mut self, state: State, condition: &Condition) {
        self.say(state, &condition.reason, &condition.message);
        if state != State::Waiting && state != State::Preempting {
            self.since = condition.last_transition_time;
        }
    }

    pub(super) fn hold(&mut self, hold: &Hold) {
        self.say(State::Waiting, hold.code().unwrap_or("PendingEvaluation"), &hold.to_string());
    }

    fn size(&mut self, shape: &Shape, counts: impl IntoIterator<Item = u32>) {
        (self.pods, self.needs) = Default::default();
        for (set, count) in shape.pod_sets.iter().zip(counts) {
            self.pods = self.pods.saturating_add(count);
            self.needs.add(&set.requests.times(count));
        }
    }
}

impl Look {
    pub(super) fn work(&self, task: &Task) -> Option<Work> {
        let (world, cache) = (&self.world, &self.world.cache);
        let mut work = match task {
            Task::Workload(key) => self.as_written(cache.workloads.get(key)?),
            Task::PodGroup(key) => self.group_as_written(cache.pod_groups.get(key)?),
            Task::Pod(key) => {
                let pod = cache.pods.get(key)?;
                let mut work = Work::of(&pod.meta, format!("pod/{}", key.name));
                let written = || pod.meta.annotations.get(keys::WAITING).map(String::from);
                let cause = unexplained::cause(world, pod).or_else(written).unwrap_or(UNJUDGED.into());
                work.say(State::Waiting, "PendingEvaluation", &cause);
                if let Some(Link::Batch(key)) = Link::group_of(pod) {
                    batch::owner(world, &key).and_then(|owner| owner.unready()).inspect(|hold| work.hold(hold));
                }
                work
            }
            _ => return None,
        };
        if !self.is_undescribed(task) {
            self.judge(task, &mut work);
        }
        work.place = self.places.get(task).map(|&(position, of)| Place { position, of });
        Some(work)
    }

    pub(super) fn is_undescribed(&self, task: &Task) -> bool {
        let Task::Workload(key) = task else { return false };
        self.world.cache.workloads.get(key).is_some_and(|object| strangers::undescribed(object).is_some())
    }

    fn as_written(&self, object: &Object<Workload>) -> Work {
        let (Workload { spec, status }, facts) = (&object.body, workload::facts(&self.world, object));
        let door = self.world.cache.local_queues.get(&object.meta.key().sibling(&spec.queue_name));
        let reserved_in = status.reservation().map(|admission| admission.cluster_queue.clone());
        let is_gang = facts.is_gang || object.meta.controller.as_ref().is_some_and(|owner| owner.is(PodGroup::KIND));
        // One that is not stored yet has a stand-in for the value of a class that was not found.
        let is_guessed = facts.lacks_class && object.meta.uid.starts_with(submit::UNBORN);
        let mut work = Work {
            workload: Some(object.meta.name.to_string()),
            local_queue: Some(spec.queue_name.clone()).filter(|name| !name.is_empty()),
            cluster_queue: reserved_in.or(door.map(|door| door.body.spec.cluster_queue.clone())),
            priority: (!is_guessed).then(|| spec.priority.unwrap_or(0)),
            gang: is_gang.then_some(Gang { fit: None, running: facts.running_pods }),
            ..Work::of(&object.meta, name_of(&object.meta))
        };
        let (lists, counts): (Vec<_>, Vec<u32>) = match status.reservation() {
            Some(admission) => {
                let counts = spec.pod_sets.iter().map(|set| workload::reserved_count(&object.body, set));
                (admission.pod_set_assignments.iter().map(|set| &set.resource_usage).collect(), counts.collect())
            }
            None => {
                let counts = spec.pod_sets.iter().map(|set| set.count);
                (status.resource_requests.iter().map(|set| &set.resources).collect(), counts.collect())
            }
        };
        work.pods = counts.into_iter().fold(0, u32::saturating_add);
        lists.into_iter().for_each(|list| work.needs.add(&checked(list)));
        if work.needs == Resources::default()
            && let Ok(shape) = self.demand(object)
        {
            work.size(&shape, shape.counts());
        }

        let (conditions, holds) = (&status.conditions, status.reservation().is_some());
        let ending = conditions.holding(FINISHED).or(conditions.holding(EVICTED).filter(|_| holds));
        work.say(State::Waiting, "PendingEvaluation", UNJUDGED);
        match (ending, conditions.get(ADMITTED).filter(|_| holds), conditions.get(QUOTA_RESERVED)) {
            (Some(finished), ..) if status.is_finished() && facts.live_pods == 0 => {
                work.quote(State::Finished, finished)
            }
            (Some(ending), ..) => work.quote(State::Stopping, conditions.holding(DRAIN_OVERDUE).unwrap_or(ending)),
            (None, Some(admitted), _) if conditions.holds(ADMITTED) => work.quote(State::Running, admitted),
            (None, Some(reserved), _) | (None, None, Some(reserved)) if holds => work.quote(State::Checking, reserved),
            (None, _, Some(waiting)) => {
                work.quote(if conditions.holds(QUOTA_CLAIMED) { State::Preempting } else { State::Waiting }, waiting);
                if status.is_evicted() {
                    work.since = waiting.last_transition_time;
                }
            }
            (None, _, None) => {}
        }
        work
    }

    fn group_as_written(&self, group: &Object<PodGroup>) -> Work {
        let (PodGroup { spec, status }, owner) = (&group.body, pod_group::owner(&self.world, group));
        let state = match status.phase() {
            Phase::Pending => State::Waiting,
            Phase::Scheduling | Phase::Running => State::Running,
            Phase::Succeeded | Phase::Failed => State::Finished,
        };
        let sum = |part: fn(&SubsetStatus) -> u32| status.subsets.iter().map(part).sum();
        let mut work = Work {
            local_queue: owner.queue.map(String::from),
            priority: owner.priority(&self.world.cache).1,
            pods: spec.minimum(),
            gang: Some(Gang {
                fit: (state == State::Waiting).then(|| sum(|it| it.fits)),
                running: sum(|it| it.running),
            }),
            since: status.waiting_since.unwrap_or(group.meta.creation_timestamp),
            ..Work::of(&group.meta, format!("podgroup/{}", group.meta.name))
        };
        work.say(state, "PendingEvaluation", UNJUDGED);
        status.conditions.get(SCHEDULED).inspect(|scheduled| work.quote(state, scheduled));
        if state == State::Waiting && self.sight.is_whole() {
            let fault = owner.sets.iter().find_map(|set| set.pods.template.0.clone().err()).map(Hold::Invalid);
            let is_unborn = owner::workload_of(&self.world.cache, &owner).is_none();
            fault.or(owner.unready()).filter(|_| is_unborn).inspect(|hold| work.hold(hold));
        }
        work
    }

    /// Puts this look's verdict in the place of the written one. A partial view has no records, and so no verdict.
    fn judge(&self, task: &Task, work: &mut Work) {
        let record = self.world.records.get(task).filter(|_| work.state != State::Finished);
        let (engine, Some(record)) = (&self.world.engine, record) else { return };
        if let Some(admit) = &record.admit {
            work.size(&admit.shape, admit.assignment.counts());
            let mut flavors: Vec<&str> =
                admit.assignment.0.iter().flat_map(|it| &it.flavors).map(|it| it.1.as_str()).collect();
            flavors.sort_unstable();
            flavors.dedup();
            let on = if flavors.is_empty() { String::new() } else { format!(" in flavor {}", flavors.join(" and ")) };
            let waves = admit.in_waves.as_ref().map(|why| format!(". {why}, so its pods will not all run at once"));
            work.say(State::Starting, "Fits", &format!("There is room for it{on}{}", waves.unwrap_or_default()));
        } else if let Some(hold) = &record.hold {
            work.hold(hold);
        } else if let Some(((_, shape), wait)) = record.line.as_ref().zip(engine.wait_in_full(record.id)) {
            work.size(shape, shape.min_counts());
            let state = if engine.claim_of(record.id).is_some() { State::Preempting } else { State::Waiting };
            work.say(state, wait.reason.code(), &wait.to_string());
            let fit = wait.partial.map(|partial| partial.fits.into_iter().fold(0, u32::saturating_add));
            work.gang = work.gang.map(|gang| Gang { fit, ..gang });
            let start = self.forecast.starts.get(&record.id).copied().or(engine.reserved_start(record.id));
            work.estimated_start = start.map(|at| at.ceil_second().into());
        } else if record.drain.is_some() && record.evict.is_none() && work.state != State::Stopping {
            work.say(
                State::Stopping,
                "Draining",
                "Its owner has ended or is gone, and it is charged until its pods are",
            );
        } else if matches!(task, Task::Workload(_)) && work.state == State::Waiting && record.line.is_none() {
            work.say(State::Finished, "OwnerNotFound", "Its owner has ended or is gone");
        }
    }

    /// Its present eviction, or else the preemption that it last came back from.
    pub(super) fn eviction(&self, object: &Object<Workload>) -> Option<Eviction> {
        let conditions = &object.body.status.conditions;
        let past = conditions.get(REQUEUED).filter(|requeued| requeued.reason == PREEMPTED);
        let evicted = conditions.holding(EVICTED).or(past)?;
        let uid = workload::parse_preemptor(&evicted.message).filter(|_| evicted.reason == PREEMPTED);
        let known = uid.and_then(|uid| self.world.cache.workload_with(uid));
        let by = known.map(|by| Name { namespace: by.meta.namespace.to_string(), name: name_of(&by.meta) });
        // What follows the preemptor's name is the grounds.
        let message = match (&by, evicted.message.split_once("), ")) {
            (Some(by), Some((_, grounds))) => format!("Preempted by {} in {}, {grounds}", by.name, by.namespace),
            _ => evicted.message.clone(),
        };
        Some(Eviction { time: evicted.last_transition_time, reason: evicted.reason.clone(), message, by })
    }
}
