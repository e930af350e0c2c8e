//! The partial view: what can be told from the status that Muster wrote, when the books cannot be rebuilt.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::answers::{Explanation, State};
use super::work::UNJUDGED;
use super::{Look, detail};
use crate::api::Body;
use crate::api::kueue::conditions::EVICTED;
use crate::api::kueue::{ClusterQueue, Cohort, LocalQueue, QueueStatus, ResourceFlavor, Workload};
use crate::api::meta::{Key, Object, Stamp};
use crate::api::queue_policy::START_RESERVED;
use crate::controller::cache::Cache;
use crate::controller::demand::{self, Pods};
use crate::controller::hold::Hold;
use crate::controller::step::Task;
use crate::controller::workload;
use crate::controller::world::World;
use crate::engine::explain::Shield;
use crate::engine::units::{Priority, Time, WorkloadId};
use crate::engine::workload::{Holder, Rank, Shape, Stage, Usage, Waiter};

pub(super) fn reserved(status: &QueueStatus) -> Usage {
    let lines =
        status.flavors_reservation.iter().flat_map(|flavor| flavor.resources.iter().map(move |it| (flavor, it)));
    let amounts = lines.filter_map(|(flavor, line)| {
        Some(((flavor.name.as_str().into(), line.name.as_str().into()), line.total.as_ref()?.limit().ok()?))
    });
    amounts.collect()
}

/// How many are admitted, and how many wait for quota or for admission checks.
pub(super) fn counts(status: &QueueStatus) -> (u32, u32) {
    let [admitted, reserving, pending] =
        [status.admitted_workloads, status.reserving_workloads, status.pending_workloads]
            .map(Option::unwrap_or_default);
    (admitted, pending.saturating_add(reserving.saturating_sub(admitted)))
}

/// Why a queue admits nothing.
pub(super) fn inactive(status: &QueueStatus) -> Option<String> {
    status.conditions.get("Active").filter(|_| !status.conditions.holds("Active")).map(|it| it.message.clone())
}

/// Has one holder stand for all that each ClusterQueue says is reserved in it.
pub(super) fn charge_queues(world: &mut World) {
    for (id, queue) in (1..).zip(world.cache.cluster_queues.all()) {
        world.engine.hold(Holder {
            rank: Rank::new(Priority::default(), Time::default(), WorkloadId(id)),
            queue: Some((*queue.meta.name).into()),
            namespace: Default::default(),
            reserved_at: Time::default(),
            usage: reserved(&queue.body.status),
            pods: Default::default(),
            promised: Default::default(),
            bound: Vec::new(),
            unbound: None,
            stage: Stage::Running,
            evicted_for: None,
            run: Default::default(),
        });
    }
}

/// Places among the work that can be seen.
pub(super) fn places(cache: &Cache) -> HashMap<Task, (usize, usize)> {
    let mut lines: HashMap<&str, Vec<&Object<Workload>>> = HashMap::new();
    for object in cache.workloads.all() {
        let Workload { spec, status } = &object.body;
        let door = cache.local_queues.get(&object.meta.key().sibling(&spec.queue_name));
        if let Some(door) = door.filter(|_| spec.is_active() && status.reservation().is_none() && !status.is_finished())
        {
            lines.entry(&door.body.spec.cluster_queue).or_default().push(object);
        }
    }
    let mut places = HashMap::new();
    for mut line in lines.into_values() {
        line.sort_by_key(|it| (Reverse(it.body.spec.priority.unwrap_or(0)), it.meta.creation_timestamp, it.arrival));
        places.extend(line.iter().enumerate().map(|(at, it)| (Task::Workload(it.meta.key()), (at + 1, line.len()))));
    }
    places
}

impl Look {
    /// A class that cannot be seen would count as missing, so it is asked again without the owner, which needs none.
    pub(super) fn demand(&self, object: &Object<Workload>) -> Result<Shape, Hold> {
        workload::demand(&self.world, object).or_else(|_| {
            let sets = object.body.spec.pod_sets.iter().map(|set| Pods {
                name: set.name.as_str().into(),
                template: &set.template,
                count: set.count,
                min_count: set.min_count.unwrap_or(set.count),
                exist: false,
            });
            demand::shape(&self.world.cache, &object.meta.namespace, None, sets)
        })
    }

    pub(super) fn sees_the_tree(&self) -> bool {
        [ClusterQueue::KIND, Cohort::KIND, ResourceFlavor::KIND].iter().all(|kind| self.sight.sees(kind, ""))
    }

    pub(super) fn withhold_verdict(&self, answer: &mut Explanation) {
        answer.work.say(State::Unknown, "PartialView", "Whether it would start depends on what you cannot see");
        answer.work.place = answer.work.place.filter(|_| answer.work.priority.is_some());
    }

    pub(super) fn add_what_is_visible(&mut self, object: &Object<Workload>, answer: &mut Explanation) {
        if !answer.work.state.is_pending() || answer.work.state == State::Checking {
            return;
        }
        let reserved = object.body.status.conditions.holding(START_RESERVED);
        answer.work.estimated_start =
            reserved.and_then(|it| serde_json::from_value::<Stamp>(it.message.clone().into()).ok());
        let is_unjudged = answer.work.message == UNJUDGED;
        if is_unjudged && !answer.submitted {
            self.withhold_verdict(answer);
        }
        let door_key = object.meta.key().sibling(&object.body.spec.queue_name);
        let Some(door) = self.world.cache.local_queues.get(&door_key).cloned() else {
            if is_unjudged && self.sight.sees(LocalQueue::KIND, &door_key.namespace) {
                answer.work.hold(&Hold::LocalQueueMissing(door_key.name.to_string()));
            }
            return;
        };
        let (queue, status) = (&door.body.spec.cluster_queue, &door.body.status);
        if let Some(why) = inactive(status).filter(|_| is_unjudged) {
            answer.work.say(
                State::Waiting,
                "Suspended",
                &format!("LocalQueue {} admits nothing: {why}", door_key.name),
            );
        }
        if !self.sight.is_whole() {
            let (name, (running, waiting)) = match self.world.cache.cluster_queues.named(queue) {
                Some(whole) => (format!("ClusterQueue {queue}"), counts(&whole.body.status)),
                None => (format!("LocalQueue {}", door_key.name), counts(status)),
            };
            answer.notes.push(format!("{name} has {running} running and {waiting} waiting"));
        }

        let is_about_quota = matches!(&*answer.work.reason, "WaitingForQuota" | "ExceedsMaxQuota" | "NoMatchingFlavor");
        if let Some(shape) = self.demand(object).ok().filter(|_| is_unjudged || is_about_quota) {
            let full = self.world.engine.full_quota(&shape.namespace, &shape.footprint(shape.min_counts()));
            answer.notes.extend(full.map(|quota| format!("ResourceQuota {quota} has no room for all its pods now")));
            if self.sees_the_tree() {
                let (engine, id) = (&mut self.world.engine, WorkloadId(0));
                let rank = Rank::new(Priority(answer.work.priority.unwrap_or(0)), self.world.now, id);
                engine.submit(Waiter { rank, queue: Some(queue.as_str().into()), shape: shape.into() });
                let rows = engine.shortfalls(id);
                answer.shortfalls = rows.iter().map(detail::shortfall).collect();
                let is_too_big = rows.iter().all(|row| row.lack.as_ref().is_ok_and(|lack| lack.need > lack.most));
                let must_wait = !rows.is_empty() && (is_too_big || !engine.may_preempt(id));
                engine.remove(id);
                if answer.work.state == State::Unknown && must_wait {
                    let reason = if is_too_big { "ExceedsMaxQuota" } else { "WaitingForQuota" };
                    answer.work.say(State::Waiting, reason, "No flavor has the quota that it needs");
                } else if answer.work.state == State::Unknown && !rows.is_empty() {
                    answer.work.message =
                        "It lacks quota, and whom it could preempt depends on what you cannot see".into();
                }
                answer.is_itemised =
                    answer.work.state != State::Unknown && (is_about_quota || must_wait) && !rows.is_empty();
            }
        }
        let is_clear =
            is_unjudged && !answer.work.needs.is_empty() && self.sees_the_tree() && answer.shortfalls.is_empty();
        if is_clear && answer.work.state == State::Unknown {
            answer.notes.insert(0, "By the status of the queues, the quota that it needs is not taken".into());
        }
        self.add_neighbours(&object.meta.key(), queue, is_about_quota || (is_unjudged && !is_clear), answer);
    }

    fn add_neighbours(&self, key: &Key, queue: &str, lacks_quota: bool, answer: &mut Explanation) {
        for other in self.world.cache.workloads.all().filter(|other| !other.body.status.is_finished()) {
            let Some(admission) = other.body.status.reservation() else { continue };
            let evicted = other.body.status.conditions.holding(EVICTED);
            let task = Task::Workload(other.meta.key());
            let shares_limit =
                answer.work.reason == "WaitingForResourceQuota" && other.meta.key().namespace == key.namespace;
            let preemptor =
                evicted.and_then(|it| self.world.cache.workload_with(workload::parse_preemptor(&it.message)?));
            if preemptor.is_some_and(|by| by.meta.key() == *key) {
                answer.victims.extend(self.other(&task, "still terminating".into()));
            } else if (lacks_quota && admission.cluster_queue == queue) || shares_limit {
                let shield =
                    match (evicted, answer.work.priority.map(|own| other.body.spec.priority.unwrap_or(0) > own)) {
                        (Some(_), _) => Some(Shield::Stopping),
                        _ if shares_limit => Some(Shield::ResourceQuota),
                        (None, Some(true)) => Some(Shield::Priority),
                        _ => None,
                    };
                answer.holders.extend(self.other(&task, shield.map(|it| it.to_string()).unwrap_or_default()));
            }
        }
    }
}
