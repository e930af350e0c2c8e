//! What is remembered about each Workload and PodGroup beyond what the API says.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::parked::Parked;
use super::pod_index::IndexKey;
use super::task::Task;
use super::totals::QueueCount;
use crate::api::{Key, Meta, Uid};
use crate::engine::reason::Reason;
use crate::engine::units::{QueueName, Time, WorkloadId};
use crate::engine::workload::{Assignment, Shape, Usage};

#[derive(Debug, Default)]
pub struct Departed {
    /// For a PodGroup, the attempt, subset and index of each.
    pub places: BTreeSet<(u32, String, u32)>,
    /// For a group without an object, how many there are in each pod set, with those that its Workload records.
    pub counts: BTreeMap<String, u32>,
}

/// Set in the id under which the engine holds the stranded pods of a Workload.
const STRANDED: u64 = 1 << 62;
/// The same for what its terminating pods hold beyond its reservation.
const EXCESS: u64 = 1 << 61;

#[derive(Debug, Default)]
pub struct Record {
    pub id: WorkloadId,
    /// Whether the engine has been told of it by this process.
    pub known: bool,
    /// Where and as what it waits in the engine.
    pub line: Option<(Option<QueueName>, Arc<Shape>)>,
    pub parked: Option<Parked>,
    /// The generation that `line` was read from.
    pub generation: i64,
    pub admit: Option<Box<Admit>>,
    /// New domains that the API does not show yet. No pod is released meanwhile.
    pub reassigned: Option<Box<Assignment>>,
    pub drain: Option<Drain>,
    pub refusal: Option<Refusal>,
    /// Until when the API server's throttling has held up Muster's writes for it. Its timeouts count from no earlier.
    pub held_up_until: Time,
    /// The value that its WorkloadPriorityClass was changed to.
    pub new_priority: Option<i32>,
    /// What it adds to the status of its queues.
    pub count: Option<QueueCount>,
    /// The same for its stranded pods.
    pub stranded: Option<Box<QueueCount>>,
    /// Whether the engine holds anything under its `excess_id`.
    pub has_excess: bool,
    /// Since when it has had pods that should exist and have not started.
    pub short_since: Option<Time>,
    pub replacements: Option<Box<Replacements>>,
    pub departed: Departed,
    pub index_keys: Vec<IndexKey>,
}

/// Its gated pods that are to replace others.
#[derive(Debug, Default)]
pub struct Replacements {
    /// Those that have been given room. They are charged from then on.
    pub granted: HashSet<Uid>,
    /// The oldest of the others, and what it would add to the charge.
    pub next: Option<(Key, Uid, Usage)>,
}

/// An admission that the API does not show yet. Its room is reserved all the same.
///
/// It is dropped only on seeing a later version of the object, because until then a write of it
/// whose answer was lost may still have landed.
#[derive(Debug)]
pub struct Admit {
    pub queue: Option<QueueName>,
    pub shape: Arc<Shape>,
    pub assignment: Assignment,
    pub in_waves: Option<Reason>,
    pub generation: i64,
    pub at: Time,
}

/// The progress of work that the API shows to be stopping.
#[derive(Clone, Copy, Debug)]
pub struct Drain {
    /// When this process first saw it stopping.
    pub since: Time,
    pub live: usize,
    /// When one of its pods last went.
    pub progress: Time,
}

#[derive(Debug)]
pub enum Refusal {
    Admission {
        until: Time,
        why: String,
    },
    /// That of a rendezvous.
    Service {
        until: Time,
        why: String,
    },
    Pods {
        attempt: u32,
        rollbacks: u32,
        at: Time,
        why: String,
    },
    /// The patch that would have started its owner.
    Start {
        why: String,
    },
}

/// What has become of a record, by the latest versions of its Workload and its pods.
pub struct Revision {
    pub keeps_admit: bool,
    pub keeps_reassigned: bool,
    pub keeps_refused_start: bool,
    pub new_priority: Option<i32>,
    pub short_since: Option<Time>,
    pub has_replacements: bool,
    pub next_replacement: Option<(Key, Uid, Usage)>,
    pub drain: Option<Drain>,
}

#[derive(Default)]
pub struct Records {
    records: HashMap<Task, Box<Record>>,
    tasks: HashMap<WorkloadId, Task>,
    by_index_key: HashMap<IndexKey, Task>,
}

impl Records {
    pub fn get(&self, task: &Task) -> Option<&Record> {
        self.records.get(task).map(Box::as_ref)
    }

    pub fn of_workload(&self, workload: &Meta) -> Option<&Record> {
        self.get(&Task::Workload(workload.key()))
    }

    pub fn get_mut(&mut self, task: &Task) -> Option<&mut Record> {
        self.records.get_mut(task).map(Box::as_mut)
    }

    pub fn ids(&self) -> impl Iterator<Item = WorkloadId> {
        self.tasks.keys().copied()
    }

    pub fn task(&self, id: WorkloadId) -> Option<&Task> {
        self.tasks.get(&WorkloadId(id.0 & !(STRANDED | EXCESS)))
    }

    /// The Workload that pods with this key in the `PodIndex` are charged to.
    pub fn of_pods(&self, index_key: &IndexKey) -> Option<&Task> {
        self.by_index_key.get(index_key)
    }

    /// `arrival` breaks ties in the queue. An owner and its Workloads share one, so ids leave gaps.
    pub fn open(&mut self, task: &Task, arrival: u64, index_keys: &[IndexKey]) -> &mut Record {
        self.records.entry(task.clone()).or_insert_with(|| {
            let id =
                (arrival * 4..).map(WorkloadId).find(|id| !self.tasks.contains_key(id)).unwrap_or(WorkloadId(u64::MAX));
            self.tasks.insert(id, task.clone());
            self.by_index_key.extend(index_keys.iter().map(|index_key| (index_key.clone(), task.clone())));
            Box::new(Record { id, index_keys: index_keys.to_vec(), ..Record::default() })
        })
    }

    pub fn close(&mut self, task: &Task) -> Option<Record> {
        let record = self.records.remove(task)?;
        self.tasks.remove(&record.id);
        for index_key in &record.index_keys {
            self.by_index_key.remove(index_key);
        }
        Some(*record)
    }
}

impl Record {
    pub fn revise(&mut self, revision: Revision) {
        self.admit.take_if(|_| !revision.keeps_admit);
        self.reassigned.take_if(|_| !revision.keeps_reassigned);
        self.refusal.take_if(|refusal| matches!(refusal, Refusal::Start { .. }) && !revision.keeps_refused_start);
        (self.new_priority, self.short_since, self.drain) =
            (revision.new_priority, revision.short_since, revision.drain);
        let granted = self.replacements.take().map(|old| old.granted).unwrap_or_default();
        let replacements = Replacements { granted, next: revision.next_replacement };
        self.replacements = revision.has_replacements.then(|| replacements.into());
    }

    /// Whether a replacement pod has been given room.
    pub fn has_granted(&self, pod: &Uid) -> bool {
        self.replacements.as_ref().is_some_and(|replacements| replacements.granted.contains(pod))
    }

    pub fn excess_id(&self) -> WorkloadId {
        WorkloadId(self.id.0 | EXCESS)
    }

    pub fn stranded_id(&self) -> WorkloadId {
        WorkloadId(self.id.0 | STRANDED)
    }

    /// Until when a refused admission keeps it out of line.
    pub fn parked_by_refusal(&self, now: Time) -> Option<(Time, Parked)> {
        match &self.refusal {
            Some(Refusal::Admission { until, why }) if *until > now => Some((*until, Parked::Refused(why.clone()))),
            Some(Refusal::Service { until, why }) if *until > now => Some((*until, Parked::Invalid(why.clone()))),
            _ => None,
        }
    }
}
