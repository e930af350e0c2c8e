//! One turn of the operator's loop, apart from all I/O.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::decisions::Turn;
use super::owner::Adoptions;
use super::report::Tallies;
use super::step::{Step, Task, Verdict};
use super::world::World;
use super::{
    Settings, WATCHED, adapted, gathered, guard, job, owner, pod_group, queue_status, replacements, shares, terminate,
    workload,
};
use crate::api::Kind;
use crate::cluster::agenda::Agenda;
use crate::cluster::client::{Echo, Failure};
use crate::cluster::events::{Backlog, Notice};
use crate::engine::units::Time;

/// How often the backlog is searched for reasons that have changed, and all queues for their activity.
const REWORD_GAP: Duration = Duration::from_millis(250);
/// Each Workload that is looked at for new wording adds to the gap, since far fewer than that can be written.
const REWORD_COST: Duration = Duration::from_millis(1);
const LONGEST_REWORD_GAP: Duration = Duration::from_secs(2);
const EVENTS_AT_ONCE: usize = 2;

pub struct Operator {
    pub world: World,
    pub agenda: Agenda<Task>,
    pub tallies: Tallies,
    pub events: Backlog,
    /// How many Events are on their way.
    pub publishing: usize,
    pub listed: HashSet<&'static Kind>,
    pub arrivals: u64,
    /// Whether any queue may have become active or inactive.
    pub queues_outdated: bool,
    /// The work that the engine must be told about again.
    pub(super) stirred: BTreeSet<Task>,
    /// The victims whose eviction the API does not show yet, in the order of their choice.
    pub(super) evicting: Vec<Task>,
    /// The Workloads with replacement pods that wait for room.
    pub(super) replacing: BTreeSet<Task>,
    /// `None` before the first turn.
    adoptions: Option<Adoptions>,
    reword_at: Time,
    reword_owed: bool,
}

impl Operator {
    pub fn new(settings: Settings) -> Self {
        Self {
            world: World::new(settings),
            agenda: Agenda::default(),
            tallies: Tallies::default(),
            events: Backlog::default(),
            publishing: 0,
            listed: HashSet::new(),
            arrivals: 0,
            queues_outdated: false,
            stirred: BTreeSet::new(),
            evicting: Vec::new(),
            replacing: BTreeSet::new(),
            adoptions: None,
            reword_at: Time::default(),
            reword_owed: false,
        }
    }

    pub fn has_read_everything(&self) -> bool {
        self.listed.len() == WATCHED.len() && self.world.cache.optional.is_read()
    }

    /// Has an object restated to the engine and looked at by its reconciler.
    pub fn stir(&mut self, task: Task) {
        if matches!(task, Task::Workload(_) | Task::PodGroup(_)) {
            self.stirred.insert(task.clone());
        }
        self.agenda.touch(task);
    }

    /// Stirs an object and, if it is an owner, its Workload, whose standing follows from it.
    pub(super) fn stir_with_workload(&mut self, task: Task) {
        if let Some(workload) = self.world.workload_of(&task) {
            self.stir(Task::Workload(workload));
        }
        self.stir(task);
    }

    /// Touches a Workload and whatever owns it, which acts on what becomes of the Workload.
    pub(super) fn touch_with_owner(&mut self, task: Task) {
        if let Task::Workload(key) = &task
            && let Some(owner) = self.world.cache.workloads.get(key).and_then(|workload| owner::task_of(workload))
        {
            self.agenda.touch(owner);
        }
        self.agenda.touch(task);
    }

    pub(super) fn restate_stirred(&mut self) {
        while let Some(task) = self.stirred.pop_first() {
            self.restate(task);
        }
    }

    /// Notes the engine's decisions until it has no more.
    pub(super) fn deliberate(&mut self) {
        let mut turn = Turn::default();
        loop {
            self.restate_stirred();
            // Running work goes before waiting work. The engine knows of new limits only once it has decided.
            self.grant_replacements();
            let decisions = self.world.engine.decide(self.world.now);
            if decisions.is_empty() && !self.grant_replacements() {
                break;
            }
            decisions.into_iter().for_each(|decision| self.note(decision, &mut turn));
        }
    }

    /// Brings the engine up to date, lets it decide, and files what there is to write.
    pub fn think(&mut self) {
        let now = self.world.now;
        for task in self.agenda.ring(now) {
            self.stir_with_workload(task);
        }
        for workload in self.world.intake.release(&self.world.cache, now) {
            self.stir(Task::Workload(workload));
        }
        if !self.has_charged_all_that_runs() {
            return self.file_touched();
        }
        self.deliberate();
        self.free_evictions();
        self.reword_owed = now < self.reword_at;
        if !self.reword_owed {
            let reworded = self.world.engine.take_reworded();
            let cost = REWORD_COST.saturating_mul(reworded.len().try_into().unwrap_or(u32::MAX));
            self.reword_at = now + cost.clamp(REWORD_GAP, LONGEST_REWORD_GAP);
            for id in reworded {
                // On a busy server a reason waits for minutes, and its numbers change all the while.
                let is_news = |task: &&Task| !self.agenda.is_in_line(task) || self.world.engine.claim_of(id).is_some();
                if let Some(task) = self.world.records.task(id).filter(is_news) {
                    self.touch_with_owner(task.clone());
                }
            }
        }
        if !self.reword_owed && std::mem::take(&mut self.queues_outdated) {
            let cache = &self.world.cache;
            let queues = cache.cluster_queues.all().map(|queue| Task::ClusterQueue(queue.meta.key()));
            let doors = cache.local_queues.all().map(|queue| Task::LocalQueue(queue.meta.key()));
            let flavors = cache.flavors.all().map(|flavor| Task::Flavor(flavor.meta.key()));
            let checks = cache.admission_checks.all().map(|check| Task::AdmissionCheck(check.meta.key()));
            let cohorts = cache.cohorts.all().map(|cohort| Task::Cohort(cohort.meta.key()));
            queues.chain(cohorts).chain(doors).chain(flavors).chain(checks).for_each(|task| self.agenda.touch(task));
        }
        self.file_touched();
    }

    fn has_charged_all_that_runs(&mut self) -> bool {
        let now = self.world.now;
        self.restate_stirred();
        if self.adoptions.is_none() {
            self.world.began = now.into();
            let owners = self.agenda.touched().iter().filter(|task| self.world.workload_of(task).is_some());
            self.adoptions = Some(Adoptions::among(owners.filter_map(|task| self.decide(task).step), now));
        }
        self.adoptions.as_mut().is_some_and(|adoptions| adoptions.are_done(&self.world.cache, now))
    }

    /// Owners that need a Workload get it in the order of their age, whatever order they were touched in.
    fn file_touched(&mut self) {
        let (now, mut owners) = (self.world.now, BTreeSet::new());
        for task in self.agenda.take_touched() {
            let Verdict { step, wake_at } = self.decide(&task);
            let urgency = step.as_ref().map(|step| step.urgency);
            match step.as_ref().and_then(Step::newcomer) {
                Some(newcomer) => _ = owners.insert((newcomer.seniority, task, urgency, wake_at)),
                None => self.agenda.file(task, urgency, wake_at, now),
            }
        }
        for (_, task, urgency, wake_at) in owners {
            self.agenda.file(task, urgency, wake_at, now);
        }
    }

    /// The most urgent write that may go out now.
    pub fn next_step(&mut self) -> Option<(Task, Step)> {
        let now = self.world.now;
        loop {
            let task = self.agenda.next(now)?;
            match self.decide(&task) {
                Verdict { step: Some(step), .. } => {
                    // On its first try only, or a create that keeps hanging would hold up its queue again and again.
                    if let Some(newcomer) = step.newcomer().filter(|_| !self.agenda.has_failed(&task)) {
                        self.world.intake.expect(newcomer.clone(), now);
                    }
                    self.agenda.start(&task, now);
                    return Some((task, step));
                }
                Verdict { step: None, wake_at } => self.agenda.file(task, None, wake_at, now),
            }
        }
    }

    pub(super) fn decide(&self, task: &Task) -> Verdict {
        let (world, cache) = (&self.world, &self.world.cache);
        let verdict = match task {
            Task::Workload(key) => cache.workloads.get(key).map(|object| workload::decide(world, &self.agenda, object)),
            Task::Job(key) => cache.jobs.get(key).map(|object| job::decide(world, object).into()),
            Task::Adapted(kind, key) => adapted::find(cache, kind, key).map(|object| adapted::decide(world, object)),
            Task::PodGroup(key) => cache.pod_groups.get(key).map(|object| {
                terminate::pod_group(world, object).map_or_else(|| pod_group::decide(world, object), Verdict::from)
            }),
            Task::Pod(key) => cache.pods.get(key).map(|object| {
                replacements::decide(world, object).unwrap_or_else(|| gathered::single::decide(world, object))
            }),
            Task::Batch(key) => Some(gathered::batch::decide(world, key)),
            Task::ClusterQueue(key) => {
                cache.cluster_queues.get(key).map(|object| queue_status::cluster_queue(world, object).into())
            }
            Task::LocalQueue(key) => cache.local_queues.get(key).map(|object| queue_status::local_queue(world, object)),
            Task::Cohort(key) => cache.cohorts.get(key).map(|object| shares::cohort(world, object).into()),
            Task::Flavor(key) => cache.flavors.get(key).map(|object| guard::flavor(world, object).into()),
            Task::AdmissionCheck(key) => {
                cache.admission_checks.get(key).map(|object| guard::admission_check(cache, object).into())
            }
            Task::ProvisioningCheck(key) => Some(super::provisioning::activity(world, key).into()),
            Task::Provisioning(key) => Some(super::provisioning::decide(world, key).into()),
            Task::Mirror(key) => Some(super::coscheduling::decide(cache, key).into()),
        };
        verdict.unwrap_or_default()
    }

    pub fn finish(&mut self, task: Task, step: Step, mut outcome: Result<Echo, Failure>) {
        let now = self.world.now;
        if let Some(newcomer) = step.newcomer().filter(|_| !matches!(outcome, Ok(_) | Err(Failure::Busy(_)))) {
            self.world.intake.forget(&newcomer.workload);
            self.stir(Task::Workload(newcomer.workload.clone()));
        }
        if matches!(outcome, Err(Failure::Refused(_))) {
            self.adoptions.iter_mut().for_each(|adoptions| adoptions.give_up(&step));
        }
        match &outcome {
            Ok(_) => step.notices.into_iter().for_each(|notice| self.announce(notice)),
            Err(Failure::Stale(why)) => tracing::debug!(?task, why, "a write came too late"),
            Err(Failure::Busy(pause)) => tracing::debug!(?task, ?pause, "the API server asks for a pause"),
            Err(Failure::Unknown(why)) => tracing::warn!(?task, why, "a write failed, and will be tried again"),
            Err(Failure::Refused(why)) => {
                tracing::warn!(?task, why, "the API server refused a write");
                if self.refused(&task, &step.action, why) {
                    outcome = Err(Failure::Stale(why.clone()));
                }
            }
        }
        self.agenda.finish(task.clone(), &outcome, now);
        // Quota is not given up while its owner has a write under way, so the Workload may be waiting for this.
        if let Some(workload) = self.world.workload_of(&task) {
            self.agenda.touch(Task::Workload(workload));
        }
    }

    fn announce(&mut self, notice: Notice) {
        tracing::info!(kind = notice.about.kind.name, object = %notice.about.key, reason = notice.reason, "{}", notice.message);
        self.events.push(notice, self.world.now);
    }

    /// From when the next Event may go out.
    pub fn event_at(&self) -> Option<Time> {
        self.agenda.leisure_at().filter(|_| self.publishing < EVENTS_AT_ONCE && !self.events.is_empty())
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.agenda.next_deadline(),
            self.event_at(),
            self.adoptions.as_ref().and_then(Adoptions::deadline).or_else(|| self.world.engine.next_deadline()),
            self.world.intake.next_deadline(),
            self.reword_owed.then_some(self.reword_at),
        ];
        deadlines.into_iter().flatten().min().filter(|_| self.has_read_everything())
    }
}
