//! One turn of the operator's loop: inputs go in and outputs come out, both as values. It has no I/O and no clock.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::act::requests::width;
use super::adoptions::Adoptions;
use super::changes::work::resource_taints_answered;
use super::complaints::Complaints;
use super::decisions::run_engine;
use super::lanes::lane_of;
use super::model::Model;
use super::pod_batches::PodBatches;
use super::refusals::{note_throttling, refused};
use super::reminders::Reminders;
use super::restate::restate_changed;
use super::runs;
use super::watched::Watched;
use super::watches::awaited;
use crate::api::Key;
use crate::cluster::{Event, Failure, Written};
use crate::engine::EvictionWrite;
use crate::engine::units::Time;
use crate::reconcile::owners::shared::resource_taints;
use crate::reconcile::{Next, Step, notices};
use crate::settings::Settings;
use crate::state::Task;
use crate::state::answers::Answers;

/// How often the backlog is searched for reasons that have changed, and all queues for their activity.
const REWORD_GAP: Duration = Duration::from_millis(250);
/// Each Workload that is looked at for new wording adds to the gap, since far fewer than that can be written.
const REWORD_COST: Duration = Duration::from_millis(1);
const LONGEST_REWORD_GAP: Duration = Duration::from_secs(2);
const EVENTS_AT_ONCE: usize = 2;
/// A server's flags can change, so it is asked again while there are taints that its answer bears on.
const PROBE_GAP: Duration = Duration::from_secs(60);

/// Something that has happened.
#[derive(Debug)]
pub enum Input {
    Watched(Box<Watched>),
    /// A step has been carried out, or has failed.
    Performed(Task, Box<Step>, Result<Written, Failure>),
    /// An Event has been sent. With the task, if it was a notice and is worth another try.
    Published(Option<Task>),
    /// Whether the API server lets pods past the taints of their extended resources, if it has said.
    Probed(Option<bool>),
    /// The clock has stepped by so many milliseconds, which are no time that has passed.
    Stepped(i64),
}

impl From<Watched> for Input {
    fn from(watched: Watched) -> Self {
        Self::Watched(watched.into())
    }
}

/// A request to make. Each is answered by one input.
#[derive(Debug)]
pub enum Output {
    Perform(Task, Box<Step>),
    /// With the task, if it is a notice.
    Publish(Event, Time, Option<Task>),
    Probe,
}

pub struct Operator {
    pub model: Model,
    pod_batches: PodBatches,
    complaints: Complaints,
    /// The Workload of each owner that has a write under way. The owner may be gone by the time of the answer.
    written_for: HashMap<Task, Key>,
    /// How many Events are on their way.
    publishing: usize,
    reminders: Reminders,
    /// `None` before the first decision.
    adoptions: Option<Adoptions>,
    reword_at: Time,
    reword_owed: bool,
    probe_at: Time,
    has_probed: bool,
}

impl Operator {
    pub fn new(settings: Settings, now: Time) -> Self {
        let mut model = Model::new(settings, awaited(settings.kinds));
        let log = &mut model.state.runs.log;
        (model.is_leading, log.term, log.is_kept) = (true, now, settings.keeps_history());
        Self {
            model,
            pod_batches: PodBatches::default(),
            complaints: Complaints::default(),
            written_for: HashMap::new(),
            publishing: 0,
            reminders: Reminders::default(),
            adoptions: None,
            reword_at: now,
            reword_owed: false,
            probe_at: now,
            has_probed: false,
        }
    }

    /// Nothing is decided before every watched kind has been listed, nor before a probe that would bear on it is answered.
    pub fn may_decide(&self) -> bool {
        self.model.has_read_everything() && (self.has_probed || !resource_taints::exist(&self.model.state.cache))
    }

    pub fn turn(&mut self, now: Time, inputs: impl IntoIterator<Item = Input>) -> Vec<Output> {
        self.model.state.now = now;
        inputs.into_iter().for_each(|input| self.take(input));
        self.pod_batches.release_if_due(&mut self.model);
        let mut outputs = Vec::new();
        if self.probe_at <= now {
            self.probe_at = now + PROBE_GAP;
            let matters = !self.has_probed || resource_taints::exist(&self.model.state.cache);
            outputs.extend(matters.then_some(Output::Probe));
        }
        if !self.may_decide() {
            return outputs;
        }
        self.model.state.answers = Answers::kept();
        self.think();
        let steps = std::iter::from_fn(|| self.next_step());
        outputs.extend(steps.map(|(task, step)| Output::Perform(task, step.into())));
        self.model.state.answers = Answers::default();
        while self.event_at().is_some_and(|at| at <= now) {
            let event = self.model.events.pop().map(|(event, at)| Output::Publish(event, at, None));
            let output = event.or_else(|| self.next_notice());
            self.publishing += usize::from(output.is_some());
            outputs.extend(output);
        }
        outputs
    }

    fn take(&mut self, input: Input) {
        tracing::trace!(?input, now = self.model.state.now.0);
        match input {
            Input::Watched(watched) => match *watched {
                Watched::Pod(seen) => self.pod_batches.take(&mut self.model, seen),
                watched => watched.apply(&mut self.model),
            },
            Input::Performed(task, step, outcome) => self.finish(task, *step, outcome),
            Input::Published(lost) => {
                self.publishing -= 1;
                lost.iter().for_each(|task| self.reminders.retry(task, self.model.state.now));
            }
            Input::Probed(answer) => {
                self.has_probed = true;
                answer.into_iter().for_each(|is_on| resource_taints_answered(&mut self.model, is_on));
            }
            Input::Stepped(millis) => self.follow_step(millis),
        }
    }

    fn follow_step(&mut self, millis: i64) {
        tracing::warn!(millis, "the clock has stepped");
        self.reminders.follow_step(millis);
        let (now, model) = (self.model.state.now, &mut self.model);
        model.state.engine.step_clock(now.shifted(-millis), now);
        model.state.runs.step(millis, now);
        let stepped = model.state.runs.open.iter().filter(|(_, stay)| stay.stepped_at == Some(now));
        let stepped = BTreeSet::from_iter(stepped.map(|(key, _)| key.clone()));
        stepped.into_iter().for_each(|key| model.work_queue.enqueue(Task::Workload(key)));
        (self.reword_at, self.probe_at, model.queues_outdated) = (now, now, true);
        model.work_queue.forget_times().into_iter().for_each(|task| model.mark_with_workload(task));
    }

    fn decide(&self, task: &Task) -> Next {
        crate::reconcile::decide(&self.model.state, &self.model.work_queue, task)
    }

    /// Brings the engine up to date, lets it decide, and files what there is to write.
    fn think(&mut self) {
        let now = self.model.state.now;
        for task in self.model.work_queue.enqueue_due(now) {
            self.model.mark_with_workload(task);
        }
        for workload in self.model.state.intake.release(&self.model.state.cache, now) {
            self.model.mark_changed(Task::Workload(workload));
        }
        if !self.has_charged_all_that_runs() {
            return self.schedule_enqueued();
        }
        run_engine(&mut self.model);
        runs::record_past(&mut self.model);
        self.reword_owed = now < self.reword_at;
        if !self.reword_owed {
            let reworded = self.model.state.engine.take_reworded();
            let cost = REWORD_COST.saturating_mul(reworded.len().try_into().unwrap_or(u32::MAX));
            self.reword_at = now + cost.clamp(REWORD_GAP, LONGEST_REWORD_GAP);
            for id in reworded {
                // On a busy server a reason waits for minutes, and its numbers change all the while.
                let is_news = |task: &&Task| {
                    !self.model.work_queue.is_scheduled(task) || self.model.state.engine.claim_of(id).is_some()
                };
                if let Some(task) = self.model.state.records.task(id).filter(is_news) {
                    self.model.enqueue_with_owner(task.clone());
                }
            }
        }
        if !self.reword_owed && std::mem::take(&mut self.model.queues_outdated) {
            for queue in Vec::from_iter(self.model.state.cache.cluster_queues.all().map(|queue| queue.meta.key())) {
                runs::restate_borrowing(&mut self.model.state, &queue);
            }
            let cache = &self.model.state.cache;
            let budgets = cache.budgets.all().map(|budget| Task::Budget(budget.meta.key()));
            let queues = cache.cluster_queues.all().map(|queue| Task::ClusterQueue(queue.meta.key()));
            let local_queues = cache.local_queues.all().map(|queue| Task::LocalQueue(queue.meta.key()));
            let flavors = cache.flavors.all().map(|flavor| Task::Flavor(flavor.meta.key()));
            let checks = cache.admission_checks.all().map(|check| Task::AdmissionCheck(check.meta.key()));
            let cohorts = cache.cohorts.all().map(|cohort| Task::Cohort(cohort.meta.key()));
            let policies = cache.queue_policies.all().map(|policy| Task::QueuePolicy(policy.meta.key()));
            queues
                .chain(policies)
                .chain(cohorts)
                .chain(local_queues)
                .chain(flavors)
                .chain(checks)
                .chain(budgets)
                .for_each(|task| self.model.work_queue.enqueue(task));
        }
        self.schedule_enqueued();
    }

    fn has_charged_all_that_runs(&mut self) -> bool {
        let now = self.model.state.now;
        restate_changed(&mut self.model);
        if self.adoptions.is_none() {
            self.model.state.began = now.into();
            let owners =
                self.model.work_queue.enqueued().iter().filter(|task| self.model.state.workload_of(task).is_some());
            self.adoptions = Some(Adoptions::among(owners.filter_map(|task| self.decide(task).step), now));
        }
        self.adoptions.as_mut().is_some_and(|adoptions| adoptions.are_done(&self.model.state.cache, now))
    }

    /// Owners that need a Workload get it in the order of their age, whatever order they were enqueued in.
    fn schedule_enqueued(&mut self) {
        let (now, mut owners) = (self.model.state.now, BTreeSet::new());
        for task in self.model.work_queue.take_enqueued() {
            self.reminders.note(&task, notices::gist(&self.model.state, &task), now);
            let Next { step, wake_at } = self.decide(&task);
            let write = step.as_ref().map(|step| (step.urgency, lane_of(&self.model.state, &task, step)));
            match step.as_ref().and_then(Step::newcomer) {
                Some(newcomer) => _ = owners.insert((newcomer.seniority, task, write, wake_at)),
                None => self.model.work_queue.schedule(task, write, wake_at, now),
            }
        }
        for (_, task, write, wake_at) in owners {
            self.model.work_queue.schedule(task, write, wake_at, now);
        }
    }

    /// The most urgent write that may go out now.
    fn next_step(&mut self) -> Option<(Task, Step)> {
        let now = self.model.state.now;
        loop {
            let task = self.model.work_queue.next(now)?;
            match self.decide(&task) {
                Next { step: Some(step), .. } => {
                    // On its first try only, or a create that keeps hanging would hold up its queue again and again.
                    if let Some(newcomer) = step.newcomer().filter(|_| !self.model.work_queue.has_failed(&task)) {
                        self.model.state.intake.expect(newcomer.clone(), now);
                    }
                    self.written_for.extend(self.model.state.workload_of(&task).map(|key| (task.clone(), key)));
                    self.note_eviction(&task, &step, EvictionWrite::Begun);
                    self.model.work_queue.start(&task, width(&step.action), now);
                    return Some((task, step));
                }
                Next { step: None, wake_at } => self.model.work_queue.schedule(task, None, wake_at, now),
            }
        }
    }

    fn finish(&mut self, task: Task, step: Step, mut outcome: Result<Written, Failure>) {
        let now = self.model.state.now;
        if let Err(Failure::Busy(pause)) = outcome {
            note_throttling(&mut self.model, &task, &step, pause);
        }
        if let Some(newcomer) = step.newcomer().filter(|_| !matches!(outcome, Ok(_) | Err(Failure::Busy(_)))) {
            self.model.state.intake.forget(&newcomer.workload);
            self.model.mark_changed(Task::Workload(newcomer.workload.clone()));
        }
        if matches!(outcome, Err(Failure::Refused(..))) {
            self.adoptions.iter_mut().for_each(|adoptions| adoptions.give_up(&step));
        }
        let write = match &outcome {
            Ok(_) => EvictionWrite::Landed,
            Err(Failure::Unknown(_)) => EvictionWrite::Lost,
            Err(_) => EvictionWrite::Failed,
        };
        self.note_eviction(&task, &step, write);
        match &outcome {
            Ok(_) => step.events.into_iter().for_each(|event| self.announce(event)),
            Err(Failure::Stale(why)) => tracing::debug!(?task, why, "a write came too late"),
            Err(Failure::Busy(pause)) => tracing::debug!(?task, ?pause, "the API server asks for a pause"),
            Err(Failure::Unknown(why)) => self.complain(&task, why, "a write failed, and will be tried again"),
            Err(Failure::Refused(grounds, why)) => {
                self.complain(&task, why, "the API server refused a write");
                if refused(&mut self.model, &task, &step.action, *grounds, why) {
                    outcome = Err(Failure::Stale(why.clone()));
                }
            }
        }
        self.model.work_queue.finish(task.clone(), &outcome, now);
        // Quota is not given up while its owner has a write under way, so the Workload may be waiting for this.
        for workload in self.written_for.remove(&task).into_iter().chain(self.model.state.workload_of(&task)) {
            self.model.work_queue.enqueue(Task::Workload(workload));
        }
    }

    fn note_eviction(&mut self, task: &Task, step: &Step, write: EvictionWrite) {
        let state = &mut self.model.state;
        if let Some(record) = state.records.get(task).filter(|_| step.evicts) {
            state.engine.note_eviction_write(record.id, write, state.now);
        }
    }

    fn complain(&mut self, task: &Task, why: &str, what: &str) {
        match self.complaints.admit(self.model.state.now) {
            Some(left_out) => tracing::warn!(?task, why, left_out = (left_out > 0).then_some(left_out), "{what}"),
            None => tracing::debug!(?task, why, "{what}"),
        }
    }

    fn announce(&mut self, event: Event) {
        tracing::info!(kind = event.about.kind.name, object = %event.about.key, reason = event.reason, "{}", event.message);
        self.model.events.push(event, self.model.state.now);
    }

    fn next_notice(&mut self) -> Option<Output> {
        let now = self.model.state.now;
        let task = self.reminders.take(now)?;
        let Some(notice) = notices::notice(&self.model.state, &task) else {
            self.reminders.forget(&task);
            return None;
        };
        if let Some(event) = notice.for_maker.filter(|event| self.reminders.takes_maker(&event.about.uid, now)) {
            self.model.events.push(event, now);
        }
        Some(Output::Publish(notice.event, now, Some(task)))
    }

    /// From when the next Event may go out.
    fn event_at(&self) -> Option<Time> {
        let ready_at = if self.model.events.is_empty() { self.reminders.next_at()? } else { Time::default() };
        self.model.work_queue.lull_at().filter(|_| self.publishing < EVENTS_AT_ONCE).map(|at| at.max(ready_at))
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.model.work_queue.next_deadline(),
            self.event_at(),
            self.pod_batches.next_deadline(),
            self.adoptions.as_ref().and_then(Adoptions::deadline).or_else(|| self.model.state.engine.next_deadline()),
            self.model.state.intake.next_deadline(),
            self.reword_owed.then_some(self.reword_at),
            Some(self.probe_at),
        ];
        deadlines.into_iter().flatten().min().filter(|_| self.may_decide())
    }
}
