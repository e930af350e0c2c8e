//! All that reconcilers may read.

use super::adapted;
use super::cache::Cache;
use super::hold::Hold;
use super::intake::Intake;
use super::queue_status::Totals;
use super::records::Records;
use super::step::Task;
use super::{Settings, owner};
use crate::api::Body;
use crate::api::builtin::{Job, Pod};
use crate::api::condition::Moment;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::{ADMITTED, UNSATISFIED_CHECKS};
use crate::api::meta::{Key, Meta, Object, Stamp};
use crate::api::pod_group::PodGroup;
use crate::engine::Engine;
use crate::engine::units::Time;

pub struct World {
    pub now: Time,
    /// When this process first decided anything.
    pub began: Stamp,
    pub settings: Settings,
    pub cache: Cache,
    pub engine: Engine,
    pub intake: Intake,
    pub records: Records,
    pub totals: Totals,
}

/// Why work waits, as it is written on objects.
pub struct Explanation {
    pub code: &'static str,
    pub message: String,
    /// For a gang, how many pods of each pod set fit now.
    pub fits: Option<Vec<u32>>,
}

impl Explanation {
    pub fn of(hold: &Hold) -> Option<Self> {
        Some(Self { code: hold.code()?, message: hold.to_string(), fits: None })
    }
}

impl World {
    pub fn new(settings: Settings) -> Self {
        Self {
            now: Time::default(),
            began: Stamp::default(),
            settings,
            cache: Cache::default(),
            engine: Engine::new(settings.rules),
            intake: Intake::default(),
            records: Records::default(),
            totals: Totals::default(),
        }
    }

    pub fn moment(&self, meta: &Meta) -> Moment {
        Moment { now: self.now, generation: meta.generation }
    }

    /// Where the Workload of an owner is, or would be.
    pub fn workload_of(&self, task: &Task) -> Option<Key> {
        match task {
            Task::Job(key) => self.cache.jobs.get(key).map(|job| owner::workload_key(Job::KIND, &job.meta)),
            Task::PodGroup(key) => {
                self.cache.pod_groups.get(key).map(|group| owner::workload_key(PodGroup::KIND, &group.meta))
            }
            Task::Pod(key) => self.cache.pods.get(key).map(|pod| owner::workload_key(Pod::KIND, &pod.meta)),
            Task::Adapted(kind, key) => {
                adapted::find(&self.cache, kind, key).map(|object| owner::workload_key(kind, &object.meta))
            }
            Task::Batch(key) => Some(key.clone()),
            _ => None,
        }
    }

    /// Whether the API says that a Workload's pods may run.
    pub fn may_run(workload: &Object<Workload>) -> bool {
        let status = &workload.body.status;
        let stopping = status.is_evicted() || status.is_finished() || workload.meta.is_deleting();
        (status.reservation().is_some() && status.conditions.holds(ADMITTED) && !stopping)
            || owner::is_adopting(workload)
    }

    /// Whether it may run and is not about to be evicted.
    pub fn may_start(&self, workload: &Object<Workload>) -> bool {
        Self::may_run(workload)
            && workload.body.spec.is_active()
            && self.records.get(&Task::Workload(workload.meta.key())).is_some_and(|record| record.evict.is_none())
    }

    /// `None` if the work does not wait, or only for a moment.
    pub fn explain(&self, task: &Task) -> Option<Explanation> {
        let record = self.records.get(task)?;
        if let Task::Workload(key) = task
            && let Some(admitted) = self.cache.workloads.get(key)?.body.status.conditions.get(ADMITTED)
            && admitted.reason == UNSATISFIED_CHECKS
            && record.line.is_none()
            && record.hold.is_none()
        {
            return Some(Explanation { code: UNSATISFIED_CHECKS, message: admitted.message.clone(), fits: None });
        }
        match &record.hold {
            Some(hold) => Explanation::of(hold),
            None => self.engine.wait(record.id).map(|wait| Explanation {
                code: wait.reason.code(),
                message: wait.to_string(),
                fits: wait.partial.map(|partial| partial.fits),
            }),
        }
    }
}
