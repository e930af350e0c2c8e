//! A PodGroup with its members and its Workload, and the status edits that all its phases share.

use super::members::{Members, Places, attempt_labels};
use super::rollback::Rollback;
use crate::api::pod_group::{Phase, PodGroupStatus, SCHEDULED, SubsetStatus};
use crate::api::rendezvous::Roster;
use crate::api::scheduling::Scheduling;
use crate::api::{Object, PodGroup, Stamp, Workload, keys};
use crate::cluster::{Event, Patch, Target, Urgency};
use crate::engine::units::Time;
use crate::reconcile::orders::{OrderedPod, PodOrder};
use crate::reconcile::owners::shared::stop::delete;
use crate::reconcile::owners::shared::{Owner, Vacancies};
use crate::reconcile::{Action, Marks, Step, marks};
use crate::state::pods::{count, has_succeeded, is_alive, is_gathered, is_irreplaceable};
use crate::state::records::Refusal;
use crate::state::{PodRef, Record, State, Task};

pub struct Case<'a> {
    pub state: &'a State,
    pub group: &'a Object<PodGroup>,
    pub owner: Owner<'a>,
    pub workload: Option<&'a Object<Workload>>,
    pub record: &'a Record,
    pub members: Members<'a>,
}

/// A gathered pod that has ended is its owner's to count and to delete.
pub fn is_disposable(pod: &&PodRef) -> bool {
    pod.body.is_live() || !is_gathered(pod)
}

impl<'a> Case<'a> {
    pub fn status(&self) -> &PodGroupStatus {
        &self.group.body.status
    }

    /// What stands for it in the engine.
    pub fn task(&self) -> Task {
        self.workload.map_or(Task::PodGroup(self.group.meta.key()), |workload| Task::Workload(workload.meta.key()))
    }

    pub fn patch(&self, status: &PodGroupStatus) -> Option<Patch> {
        Patch::status(Target::of(self.group), self.status(), status)
    }

    pub fn write(&self, urgency: Urgency, status: &PodGroupStatus) -> Option<Step> {
        self.patch(status).map(|patch| Step::new(urgency, patch))
    }

    pub fn say(&self, status: &mut PodGroupStatus, scheduled: bool, reason: &str, message: &str) {
        status.conditions.set(self.state.moment(&self.group.meta), SCHEDULED, scheduled, reason, message);
    }

    /// The status with the counts as they are now.
    pub fn counted(&self) -> PodGroupStatus {
        let subsets = self.group.body.spec.subsets.iter().zip(&self.members.subsets);
        PodGroupStatus {
            subsets: subsets.map(|(subset, places)| places.status(&subset.name)).collect(),
            ..self.status().clone()
        }
    }

    /// Subsets in which nothing runs, and of which so many pods fit.
    pub fn blank(&self, fits: &[u32], started: bool) -> Vec<SubsetStatus> {
        let subsets = self.group.body.spec.subsets.iter().enumerate().map(|(index, subset)| {
            let (fits, total) = (fits.get(index).copied().unwrap_or(0), count(&self.members.subsets[index].waiting));
            SubsetStatus {
                name: subset.name.clone(),
                fits,
                total,
                size: if started { fits } else { 0 },
                ..Default::default()
            }
        });
        subsets.collect()
    }

    pub fn after_pause(&self, nth: u32) -> Option<Stamp> {
        Some((self.state.now + self.group.body.spec.backoff.pause(nth, &self.group.meta.uid)).ceil_second().into())
    }

    pub fn has_come(&self, at: Option<Time>) -> bool {
        at.is_some_and(|at| at <= self.state.now)
    }

    /// All that a pod gets for its place. `pod_set` is the one of the Workload that it counts in.
    pub fn marks(&self, subset: usize, index: u32, pod_set: &str, own: &Scheduling) -> Marks {
        let placed = self.workload.and_then(|workload| marks::of_admission(&self.state.cache, workload, pod_set, own));
        let mut marks = placed.unwrap_or_else(|| Marks::only(own.clone()));
        let place = [
            (keys::POD_GROUP, self.group.meta.name.to_string()),
            (keys::SUBSET, self.group.body.spec.subsets[subset].name.clone()),
            (keys::INDEX, index.to_string()),
        ];
        marks
            .labels
            .extend(place.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(attempt_labels(self.group)));
        marks
    }

    /// When and why the server last refused a pod of this attempt, unless it has rolled back since.
    pub fn refusal(&self) -> Option<(Time, String)> {
        match &self.record.refusal {
            Some(Refusal::Pods { attempt, rollbacks, at, why })
                if (*attempt, *rollbacks) == (self.status().attempts, self.status().rollbacks) =>
            {
                Some((*at, format!("The API server refused one of its pods: {why}")))
            }
            _ => None,
        }
    }

    pub fn after_refusal(&self) -> Option<Step> {
        self.roll_back(Rollback::CreateRefused, &self.refusal()?.1)
    }

    /// Goes back to waiting, which deletes its pods. If nobody would make one of those again, it fails instead.
    pub fn requeue(&self, reason: &str, message: &str, amend: impl FnOnce(&mut PodGroupStatus)) -> Option<Step> {
        let released = || self.members.all().filter(|pod| self.status().is_released() && !has_succeeded(pod));
        if let Some(pod) = released().find(|pod| is_irreplaceable(pod)) {
            return self.fail(
                "NoOwner",
                &format!(
                    "{message}. Its pods can only be deleted, and no controller would make {} again",
                    pod.meta.name
                ),
            );
        }
        let mut status = PodGroupStatus {
            phase: Some(Phase::Pending),
            next_attempt_time: None,
            start_time: None,
            waiting_since: Some(self.state.now.into()),
            subsets: self.blank(&[], false),
            kept_pods: Default::default(),
            ..self.status().clone()
        };
        amend(&mut status);
        self.say(&mut status, false, reason, message);
        let event = Event {
            warning: status.rollbacks > self.status().rollbacks,
            ..Event::normal(Target::of(self.group), reason, message)
        };
        Some(self.write(Urgency::Urgent, &status)?.with_event(event))
    }

    pub fn roll_back(&self, why: Rollback, message: &str) -> Option<Step> {
        let rollbacks = self.status().rollbacks.saturating_add(1);
        if self.group.body.spec.backoff.limit.is_some_and(|limit| rollbacks > limit) {
            return self.fail("BackoffLimitExceeded", &format!("Its start failed {rollbacks} times. {message}"));
        }
        self.requeue(why.into(), message, |status| {
            status.attempts = status.attempts.saturating_add(u32::from(!self.status().is_released()));
            (status.rollbacks, status.next_attempt_time) = (rollbacks, self.after_pause(rollbacks));
        })
    }

    pub fn fail(&self, reason: &str, message: &str) -> Option<Step> {
        let mut status = PodGroupStatus { phase: Some(Phase::Failed), next_attempt_time: None, ..self.counted() };
        self.say(&mut status, false, reason, message);
        Some(self.write(Urgency::Urgent, &status)?.with_event(Event::warning(Target::of(self.group), reason, message)))
    }

    /// A failed group loses its live pods, and the gated ones that no controller would make again. Ended pods stay, for their logs.
    pub fn ended(&self) -> Option<Step> {
        let ownerless = self.members.waiting().filter(|pod| pod.meta.controller.is_none());
        let unwanted = self.members.all().filter(|pod| pod.body.is_live()).chain(ownerless);
        delete(unwanted.filter(|_| self.status().phase() == Phase::Failed))
            .or_else(|| self.write(Urgency::Status, &self.counted()))
    }

    pub fn templated(&self) -> impl Iterator<Item = &Places<'a>> {
        let subsets = self.group.body.spec.subsets.iter().zip(&self.members.subsets);
        subsets.filter(|(subset, _)| subset.template.is_some()).map(|(_, places)| places)
    }

    pub fn has_work_to_lose(&self) -> bool {
        self.status().has_been_whole() && self.members.all().any(is_alive)
    }

    pub fn vacancies(&self) -> Option<Vacancies<'a>> {
        let placed = self.members.subsets.iter().flat_map(|places| places.placed());
        let charged: Vec<&PodRef> = placed.chain(self.members.stuck.iter().copied()).collect();
        Some(Vacancies::new(&self.workload?.body, &self.owner, &charged))
    }

    fn roster(&self) -> Roster {
        let subsets = self.group.body.spec.subsets.iter().zip(&self.members.subsets);
        let subsets = subsets.map(|(subset, places)| (subset.name.clone(), places.size)).collect();
        Roster { group: self.group.meta.key(), uid: self.group.meta.uid.to_string(), subsets }
    }

    pub fn order(&self, pods: Vec<OrderedPod>, after_dry_run: Option<Patch>) -> Step {
        let (group, generation, attempt) = (Target::of(self.group), self.group.meta.generation, self.status().attempts);
        Step::urgent(Action::CreatePods(PodOrder {
            group,
            generation,
            attempt,
            rollbacks: self.status().rollbacks,
            replacements: self.status().replacements,
            pods,
            roster: self.group.body.spec.rendezvous.as_ref().map(|_| self.roster().into()),
            stuck: self.members.stuck.iter().map(|pod| pod.meta.uid.clone()).collect(),
            after_dry_run,
        }))
    }

    pub fn scheduled(&self) -> PodGroupStatus {
        let mut status = self.counted();
        self.say(&mut status, true, "Scheduled", "Its minimum of pods was bound to nodes");
        status
    }

    pub fn succeed(&self) -> Option<Step> {
        self.write(
            Urgency::Urgent,
            &PodGroupStatus { phase: Some(Phase::Succeeded), next_attempt_time: None, ..self.scheduled() },
        )
    }
}
