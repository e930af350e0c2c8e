//! One piece of work in depth: what it lacks, who is in its way, what would help and when it may start.

use super::Look;
use super::answers::{self, Check, Explanation, Name, Other, State};
use super::work::UNJUDGED;
use crate::api::builtin::Pod;
use crate::api::kueue::conditions::QUOTA_RESERVED;
use crate::api::kueue::{LocalQueue, Verdict, Workload};
use crate::api::meta::{Key, Object, Stamp};
use crate::api::pod_group::SCHEDULED;
use crate::api::{Body, adapter};
use crate::controller::hold::Hold;
use crate::controller::step::Task;
use crate::controller::{owner, workload};
use crate::engine::explain::{Cap, Lack, Pool, Remedy, Shortfall, counted};
use crate::engine::reason::{Obstacle, Reason};
use crate::engine::units::WorkloadId;

/// How many LocalQueues are offered in place of a missing one.
const MOST_DOORS: usize = 10;

impl Look {
    /// For a row of an overview.
    pub fn explain_row(&mut self, namespace: &str, workload: Option<&str>, name: &str) -> Option<Explanation> {
        let task = match workload {
            Some(workload) => Task::Workload(Key::new(namespace, workload)),
            None => Task::PodGroup(Key::new(namespace, name.strip_prefix("podgroup/")?)),
        };
        self.explain(&task, true)
    }

    pub(super) fn explain(&mut self, task: &Task, submitted: bool) -> Option<Explanation> {
        let (work, unseen) = (self.work(task)?, self.sight.unseen());
        let mut answer = Explanation { work, submitted, unseen, ..Explanation::default() };
        let object = if let Task::Workload(key) = task { self.world.cache.workloads.get(key).cloned() } else { None };
        object.as_ref().inspect(|object| self.add_status(object, &mut answer));
        let record = self.world.records.get(task).filter(|_| !self.is_undescribed(task));
        match (record.map(|record| record.id), object) {
            (Some(id), _) => self.add_verdict(task, id, &mut answer),
            (None, Some(object)) => self.add_what_is_visible(&object, &mut answer),
            (None, None) if !submitted && answer.work.message == UNJUDGED => self.withhold_verdict(&mut answer),
            (None, None) => {}
        }
        if let (State::Stopping, Task::Workload(key)) = (answer.work.state, task) {
            let facts = self.world.cache.workloads.get(key).map(|object| workload::facts(&self.world, object));
            let facts = facts.filter(|facts| facts.live_pods > 0);
            answer.notes.extend(facts.map(|facts| {
                let by = facts.term.ends_by.map(|at| format!(", which should be by {}", Stamp::from(at.ceil_second())));
                format!(
                    "It is charged until its {} gone{}",
                    if facts.live_pods > 1 { "pods are" } else { "pod is" },
                    by.unwrap_or_default()
                )
            }));
        }
        answer.remedies.extend(self.other_door(&answer.work));
        answer.start_note = answer.work.state.is_pending().then(|| self.start_note(task, &answer));
        answer.notes.extend(self.caveats.clone());
        if !submitted {
            answer.work.workload = None;
        }
        Some(answer)
    }

    /// The remedy for a LocalQueue that is missing or stopped.
    fn other_door(&self, work: &answers::Work) -> Option<String> {
        let (name, doors) = (work.local_queue.as_ref()?, &self.world.cache.local_queues);
        if work.state != State::Waiting || !self.sight.sees(LocalQueue::KIND, &work.namespace) {
            return None;
        }
        if doors.get(&Key::new(&work.namespace, name)).is_some() {
            let is_stopped = work.message == Hold::LocalQueueStopped(name.clone()).to_string();
            return is_stopped.then(|| format!("Set the stopPolicy of LocalQueue {name} to None"));
        }
        let others = Vec::from_iter(doors.within(&work.namespace).take(MOST_DOORS).map(|door| &*door.meta.name));
        Some(match others.is_empty() {
            true => format!("Have LocalQueue {name} created: the namespace has none"),
            false => format!("Name a LocalQueue that the namespace has: {}", others.join(", ")),
        })
    }

    fn add_status(&self, object: &Object<Workload>, answer: &mut Explanation) {
        let status = &object.body.status;
        answer.eviction = self.eviction(object);
        let facts = workload::facts(&self.world, object);
        for (pods, words) in [
            (facts.gated_pods, "waiting for a terminating pod to go, or for room beside it in the queue"),
            (facts.stranded_pods, "of an earlier admission still terminating, and charged apart"),
        ] {
            answer.notes.extend((pods > 0).then(|| format!("It has {} {words}", counted(pods as usize, "pod"))));
        }
        let open = status.admission_checks.iter().filter(|check| check.state != Verdict::Ready);
        answer.checks.extend(open.filter(|_| answer.work.state == State::Checking).map(|check| {
            Check {
                name: check.name.clone(),
                state: format!("{:?}", check.state),
                controller: self
                    .world
                    .cache
                    .admission_checks
                    .named(&check.name)
                    .and_then(|it| Some(it.body.spec.as_ref()?.controller_name.clone())),
                message: check.message.clone(),
            }
        }));
        let counts = status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
        let times = counts.map(|count| count.count).fold(0, u32::saturating_add);
        if times > u32::from(answer.eviction.is_some()) {
            answer.notes.push(format!("It has been evicted {} in all", counted(times as usize, "time")));
        }
    }

    fn add_verdict(&mut self, task: &Task, id: WorkloadId, answer: &mut Explanation) {
        let engine = &mut self.world.engine;
        let reason = engine.wait_in_full(id).map(|wait| wait.reason);
        let is_barred = matches!(reason, Some(Reason::QueueInactive { .. } | Reason::NamespaceNotSelected { .. }));
        let shortfalls = if is_barred { Vec::new() } else { engine.shortfalls(id) };
        let (obstructors, remedies) = (engine.obstructors(id, &shortfalls), engine.remedies(id, &shortfalls));
        let (victims, blocker) = (engine.victims_of(id), engine.blocker_of(id));
        answer.is_itemised = !shortfalls.is_empty()
            && matches!(reason, Some(Reason::Quota { .. }))
            && engine.reserved_start(id).is_none();
        answer.shortfalls = shortfalls.iter().map(shortfall).collect();
        answer.remedies = remedies.iter().map(|remedy| self.word(remedy)).collect();
        let holders = obstructors.into_iter().filter(|_| victims.is_empty()).filter_map(|it| {
            Some(Other { holds: it.holds, ..self.other(self.world.records.task(it.id)?, it.shield.to_string())? })
        });
        answer.holders = holders.collect();
        answer.victims = victims.into_iter().filter_map(|victim| self.victim(victim)).collect();
        let blocker = blocker.and_then(|blocker| self.work(self.world.records.task(blocker)?));
        answer.behind = blocker.map(|it| Name { namespace: it.namespace, name: it.name });

        let gains = remedies.iter().any(|it| matches!(it, Remedy::Quota { .. } | Remedy::BorrowingLimit { .. }));
        if gains && answer.work.place.is_some_and(|place| place.position > 1) {
            answer.notes.push("Quota that is added goes first to the work ahead of it in line".into());
        }
        let record = self.world.records.get(task);
        let preemptor = record.and_then(|record| self.work(self.world.records.task(record.evict.as_ref()?.preemptor)?));
        answer
            .notes
            .extend(preemptor.map(|it| format!("It is about to be preempted by {} in {}", it.name, it.namespace)));
        if answer.submitted {
            answer.notes.extend(self.disagreement(task, answer));
        }
    }

    /// The operator may lag, be down or have other flags, so its own word is given where it differs.
    fn disagreement(&self, task: &Task, answer: &Explanation) -> Option<String> {
        let written = match task {
            Task::Workload(key) => self.world.cache.workloads.get(key)?.body.status.conditions.get(QUOTA_RESERVED),
            Task::PodGroup(key) => self.world.cache.pod_groups.get(key)?.body.status.conditions.get(SCHEDULED),
            _ => None,
        };
        let is_due = answer.work.state == State::Starting;
        let differs = is_due || matches!(answer.work.state, State::Waiting | State::Preempting);
        let quote = written
            .filter(|it| differs && it.reason != answer.work.reason)
            .map(|it| format!("Muster last wrote: {}", it.message));
        let hint = is_due.then(|| "If it does not start within seconds, check that Muster runs".to_owned());
        quote.into_iter().chain(hint).reduce(|quote, hint| format!("{quote}. {hint}"))
    }

    pub(super) fn other(&self, task: &Task, message: String) -> Option<Other> {
        let (work, Task::Workload(key)) = (self.work(task)?, task) else { return None };
        let ends_by = workload::facts(&self.world, self.world.cache.workloads.get(key)?).term.ends_by;
        let answers::Work { namespace, name, cluster_queue, priority, needs: holds, .. } = work;
        let ends_by = ends_by.map(|at| at.ceil_second().into());
        Some(Other { namespace, name, cluster_queue, priority, holds, ends_by, message })
    }

    fn victim(&self, id: WorkloadId) -> Option<Other> {
        let task = self.world.records.task(id)?;
        let (record, Task::Workload(key)) = (self.world.records.get(task)?, task) else { return None };
        let live = workload::facts(&self.world, self.world.cache.workloads.get(key)?).live_pods;
        let live = counted(live as usize, "pod");
        let mut other = self.other(task, format!("{live} still terminating"))?;
        if record.evict.is_some() {
            let policy = self.world.cache.policy(other.cluster_queue.as_deref().unwrap_or_default());
            let is_final = policy.to_engine().terminate || self.cannot_come_back(key);
            other.message = if is_final { "it ends for good" } else { "it queues again" }.into();
        } else if record.drain.is_some_and(|drain| drain.overdue) {
            other.message = format!("{live} should have stopped by now");
        }
        Some(other)
    }

    /// Pods that others made are deleted, and a run can only be cancelled.
    fn cannot_come_back(&self, workload: &Key) -> bool {
        let origin = self.world.cache.workloads.get(workload).and_then(|object| owner::origin(object));
        origin.is_some_and(|(kind, _)| kind == Pod::KIND || adapter::of(kind).is_some_and(|it| it.rules.stop.is_some()))
    }

    /// People give priority by a class, so the lowest that will do is named.
    fn word(&self, remedy: &Remedy) -> String {
        let Remedy::Priority { least, .. } = remedy else { return remedy.to_string() };
        let classes = self.world.cache.workload_priorities.all().filter(|class| class.body.value >= least.0);
        match classes.min_by_key(|class| class.body.value) {
            Some(class) => format!("{remedy} (priority class {} has {})", class.meta.name, class.body.value),
            None => format!("{remedy} (no WorkloadPriorityClass is that high)"),
        }
    }

    fn start_note(&self, task: &Task, answer: &Explanation) -> String {
        let (work, record) = (&answer.work, self.world.records.get(task));
        let queue = work.cluster_queue.as_ref().and_then(|name| self.world.cache.cluster_queues.named(name));
        let checks: Vec<&str> =
            queue.iter().flat_map(|queue| queue.body.spec.checks()).map(|rule| &*rule.name).collect();
        let then = match checks.is_empty() {
            true => String::new(),
            false => {
                format!(", and then once those of the admission checks {} that apply have passed", checks.join(", "))
            }
        };
        let engine = &self.world.engine;
        let reason = record.and_then(|record| engine.wait(record.id)).map(|wait| wait.reason);
        let is_hopeless = matches!(reason, Some(Reason::ExceedsResourceQuota { .. } | Reason::Unstated { .. }))
            || matches!(&*work.reason, "ExceedsMaxQuota" | "NoMatchingFlavor" | "Misconfigured" | "Suspended");
        match (work.state, work.estimated_start, record.and_then(|record| record.hold.as_ref())) {
            (State::Starting, ..) => format!("now{then}"),
            (State::Checking, ..) => "unknown: it depends on its admission checks".into(),
            (State::Preempting, Some(_), _) => format!("if its victims use their whole grace period{then}"),
            (_, Some(_), _) => format!("if work runs to its declared limits and nothing new goes ahead{then}"),
            (.., Some(Hold::Backoff(until))) => format!("unknown, but not before {until}"),
            _ if is_hopeless => "unknown: waiting alone will not let it in".into(),
            (.., Some(_)) => "unknown: it is not in line".into(),
            _ if self.is_undescribed(task) => "unknown: it takes the description of its kind to work out".into(),
            _ if !self.sight.is_whole() => "unknown: it depends on work that you cannot see".into(),
            _ if record.is_none_or(|record| record.line.is_none()) => "unknown: it is not in line".into(),
            _ if self.forecast.is_cut_short => "unknown: it is too far back in line to work out".into(),
            _ if matches!(reason, Some(Reason::Nodes { .. } | Reason::MinResources { .. })) => {
                "unknown: it takes more nodes that match it, or the end of pods without a time limit".into()
            }
            _ => "unknown: work that declares no time limit runs in its way, or starts before it".into(),
        }
    }
}

pub(super) fn shortfall(row: &Shortfall) -> answers::Shortfall {
    let (limit, message) = match &row.lack {
        Ok(lack) => describe(lack),
        Err(taint @ Obstacle::Taint(_)) => ("Taint", taint.to_string()),
        Err(other) => ("NodeLabels", other.to_string()),
    };
    let lack = row.lack.as_ref().ok();
    answers::Shortfall {
        pod_set: row.pod_set.clone(),
        flavor: row.flavor.to_string(),
        limit,
        resource: lack.map(|lack| lack.resource.to_string()),
        short: lack.map(|lack| (lack.need - lack.free).spell(&lack.resource)),
        message,
    }
}

fn describe(lack: &Lack) -> (&'static str, String) {
    let resource = &lack.resource;
    let [need, free, short, most] =
        [lack.need, lack.free, lack.need - lack.free, lack.most].map(|it| it.spell(resource));
    let cause = |cap: &Cap| match (cap.borrowing_limit, &cap.pool) {
        (Some(limit), pool) => ("BorrowingLimit", format!("the borrowingLimit of {} on {pool}", limit.spell(resource))),
        (None, pool @ Pool::Queue(_)) => ("QueueQuota", format!("the quota of {pool}")),
        (None, pool) => ("CohortQuota", format!("the quota of {pool}")),
    };
    let (limits, causes): (Vec<&str>, Vec<String>) = lack.caps.iter().map(cause).unzip();
    let causes = causes.join(" and ");
    let message = match limits.is_empty() {
        true => format!("needs {need} {resource}, {short} short until stopping pods are gone"),
        false if lack.need > lack.most => {
            format!("needs {need} {resource}, and can never have more than {most} under {causes}")
        }
        false => format!("needs {need} {resource}, {free} free, {short} short under {causes}"),
    };
    (limits.first().unwrap_or(&"Draining"), message)
}
