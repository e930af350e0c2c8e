//! All that reconcilers may read: the cache, its indexes, the engine, and decisions that are not written yet.
//!
//! The API is the only state that lasts. What lives here alone is worked out again after a restart.

pub mod admission;
pub mod answers;
pub mod cache;
pub mod children;
pub mod claims;
pub mod costs;
pub mod devices;
pub mod family;
pub mod filed;
pub mod growth;
pub mod intake;
pub mod maintenance;
pub mod memo;
pub mod naming;
pub mod parked;
pub mod pod_index;
pub mod pods;
pub mod records;
pub mod requeue;
pub mod runs;
pub mod slices;
pub mod store;
pub mod stranded;
pub mod suspension;
pub mod task;
pub mod totals;
pub mod unmanaged;

use crate::api::condition::Moment;
use crate::api::kueue::conditions::{ADMITTED, PENDING_DOMAINS, UNSATISFIED_CHECKS};
use crate::api::{Body, Job, Key, Meta, Object, Pod, PodGroup, PodPhase, Stamp, Workload};
use crate::engine::Engine;
use crate::engine::units::Time;
use crate::engine::workload::Stage;
use crate::settings::Settings;
use answers::Answers;
pub use cache::Cache;
use intake::Intake;
pub use memo::Memo;
use naming::workload_key;
pub use parked::Parked;
pub use pod_index::IndexKey;
pub use pods::PodRef;
pub use records::Record;
use records::Records;
use runs::Runs;
pub use store::{Edit, Store};
pub use stranded::Stranded;
pub use task::Task;
use totals::Totals;

pub struct State {
    pub now: Time,
    /// When this process first decided anything.
    pub began: Stamp,
    pub settings: Settings,
    pub cache: Cache,
    pub engine: Engine,
    pub intake: Intake,
    pub records: Records,
    pub runs: Runs,
    pub totals: Totals,
    pub answers: Answers,
}

/// Why work waits, as it is written on objects.
pub struct Why {
    pub code: &'static str,
    pub message: String,
    /// For a gang, how many pods of each pod set fit now.
    pub fits: Option<Vec<u32>>,
}

impl Why {
    pub fn of(parked: &Parked) -> Option<Self> {
        Some(Self { code: parked.code()?, message: parked.to_string(), fits: None })
    }
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self {
            now: Time::default(),
            began: Stamp::default(),
            settings,
            cache: Cache {
                kinds: settings.kinds,
                charges: settings.charges,
                devices: devices::Devices::new(settings.charges),
                managed_namespaces: settings.namespaces,
                copied_labels: settings.copied_labels,
                ..Cache::default()
            },
            engine: Engine::new(settings.rules),
            intake: Intake::default(),
            records: Records::default(),
            runs: Runs::default(),
            totals: Totals::default(),
            answers: Answers::default(),
        }
    }

    pub fn moment(&self, meta: &Meta) -> Moment {
        Moment { now: self.now, generation: meta.generation }
    }

    /// Where the Workload of an owner is, or would be.
    pub fn workload_of(&self, task: &Task) -> Option<Key> {
        match task {
            Task::Job(key) => self.cache.jobs.get(key).map(|job| slices::current(&self.cache, Job::KIND, &job.meta)),
            Task::PodGroup(key) => {
                self.cache.pod_groups.get(key).map(|group| workload_key(PodGroup::KIND, &group.meta))
            }
            Task::Pod(key) => self.cache.pods.get(key).map(|pod| workload_key(Pod::KIND, &pod.meta)),
            Task::Described(kind, key) => {
                self.cache.described(kind, key).map(|object| slices::current(&self.cache, kind, &object.meta))
            }
            Task::PlainGroup(key) => Some(key.clone()),
            _ => None,
        }
    }

    /// Whether the end of a run is recorded, so that a later process must be able to learn of it.
    pub fn counts_runs(&self) -> bool {
        self.runs.log.is_kept || self.engine.has_budgets()
    }

    /// Whether it may run and is not about to be evicted.
    pub fn may_start(&self, workload: &Object<Workload>) -> bool {
        admission::may_run(workload)
            && workload.body.spec.is_active()
            && self.records.of_workload(&workload.meta).is_some_and(|record| self.engine.eviction(record.id).is_none())
    }

    /// Whether it is overdue, if it drains.
    pub fn is_overdue(&self, record: &Record) -> Option<bool> {
        self.engine.stage(record.id).filter(|stage| *stage != Stage::Running).map(|stage| stage == Stage::Overdue)
    }

    /// `None` if the work does not wait, or only for a moment.
    pub fn explain(&self, task: &Task) -> Option<Why> {
        let record = self.records.get(task)?;
        if let Task::Workload(key) = task
            && let Some(admitted) = self.cache.workloads.get(key)?.body.status.conditions.get(ADMITTED)
            && let Some(code) = [UNSATISFIED_CHECKS, PENDING_DOMAINS].into_iter().find(|code| admitted.reason == *code)
            && record.line.is_none()
            && record.parked.is_none()
        {
            return Some(Why { code, message: admitted.message.clone(), fits: None });
        }
        match &record.parked {
            Some(parked) => Why::of(parked),
            None => self.engine.wait(record.id).map(|wait| Why {
                code: wait.reason.code(),
                message: wait.to_string(),
                fits: wait.partial.map(|partial| partial.fits),
            }),
        }
    }

    /// From when a pod that was deleted and has not ended is given up on. Its node may be dead, and then it never ends.
    pub fn stuck_at(&self, pod: &PodRef) -> Option<Time> {
        Some(pod.meta.deletion_timestamp.filter(|_| pod.body.is_live())?.time() + self.settings.drain_margin)
    }

    /// Whether a pod counts towards `PodsReady`. It is enough that it runs, unless the timeout is for readiness.
    pub fn is_up(&self, pod: &Object<Pod>) -> bool {
        pod.body.phase == PodPhase::Running && (pod.body.is_ready || self.settings.readiness.is_none())
    }

    pub fn is_stuck(&self, pod: &PodRef) -> bool {
        self.stuck_at(pod).is_some_and(|at| at <= self.now)
    }
}
