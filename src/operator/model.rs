//! The state, and what is still to be done about its changes. It does no I/O, so `inspect` keeps one too.

use std::collections::{BTreeSet, HashSet};

use super::report::tallies::Tallies;
use crate::api::{Kind, Workload};
use crate::cluster::events::EventQueue;
use crate::cluster::work_queue::WorkQueue;
use crate::settings::Settings;
use crate::state::naming::task_of;
use crate::state::{Cache, State, Task};

pub struct Model {
    pub state: State,
    pub work_queue: WorkQueue<Task>,
    pub tallies: Tallies,
    pub events: EventQueue,
    /// The kinds that decisions depend on, and that the server has not answered for yet.
    pub unread: HashSet<&'static Kind>,
    pub arrivals: u64,
    /// Whether any queue may have become active or inactive.
    pub queues_outdated: bool,
    /// The work that the engine must be told about again.
    pub changed: BTreeSet<Task>,
    /// The Workloads with replacement pods that wait for room.
    pub replacing: BTreeSet<Task>,
    /// A copy that only looks records and logs no run.
    pub is_leading: bool,
}

impl Model {
    pub fn new(settings: Settings, unread: HashSet<&'static Kind>) -> Self {
        Self {
            state: State::new(settings),
            work_queue: WorkQueue::default(),
            tallies: Tallies::default(),
            events: EventQueue::default(),
            unread,
            arrivals: 0,
            queues_outdated: false,
            changed: BTreeSet::new(),
            replacing: BTreeSet::new(),
            is_leading: false,
        }
    }

    pub fn has_read_everything(&self) -> bool {
        self.unread.is_empty()
    }

    /// Has an object restated to the engine and looked at by its reconciler.
    pub fn mark_changed(&mut self, task: Task) {
        if matches!(task, Task::Workload(_) | Task::PodGroup(_)) {
            self.changed.insert(task.clone());
        }
        self.work_queue.enqueue(task);
    }

    /// Marks as changed an object and, if it is an owner, its Workload, whose standing follows from it.
    pub fn mark_with_workload(&mut self, task: Task) {
        if let Some(workload) = self.state.workload_of(&task) {
            self.mark_changed(Task::Workload(workload));
        }
        self.mark_changed(task);
    }

    /// Enqueues a Workload and whatever owns it, which acts on what becomes of the Workload.
    pub fn enqueue_with_owner(&mut self, task: Task) {
        if let Task::Workload(key) = &task
            && let Some(owner) =
                self.state.cache.workloads.get(key).and_then(|workload| task_of(self.state.cache.kinds, workload))
        {
            self.work_queue.enqueue(owner);
        }
        self.work_queue.enqueue(task);
    }

    /// Marks many objects as changed at once. While the cluster is still being read, all are marked anyway.
    pub fn reconsider(&mut self, select: impl FnOnce(&Cache) -> Vec<Task>) {
        if self.has_read_everything() {
            for task in select(&self.state.cache) {
                self.mark_with_workload(task);
            }
        }
    }
}

/// The Workloads in a namespace, or in all, that pass a test.
pub fn workloads(cache: &Cache, namespace: &str, test: impl Fn(&Workload) -> bool) -> Vec<Task> {
    let passing = cache.workloads.within(namespace).filter(|workload| test(&workload.body));
    passing.map(|workload| Task::Workload(workload.meta.key())).collect()
}
