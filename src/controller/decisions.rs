//! Notes the engine's decisions on the records, from where the reconcilers write them out.

use std::collections::{HashMap, HashSet};

use super::operator::Operator;
use super::records::{Admit, Drain, Evict, Record};
use super::step::Task;
use crate::api::kueue::conditions::QUOTA_CLAIMED;
use crate::engine::units::WorkloadId;
use crate::engine::{Decision, Grounds, Victim};

/// The decisions of this turn, which cannot have been sent yet. Each is taken back once at most, so that the turn ends.
#[derive(Default)]
pub(super) struct Turn {
    /// Whether each may still be taken back. That of a preemptor may not, since it is owed what its victims gave up.
    admissions: HashMap<WorkloadId, bool>,
    /// Those whose evictions were held back.
    preemptors: HashSet<WorkloadId>,
}

impl Operator {
    pub(super) fn note(&mut self, decision: Decision, turn: &mut Turn) {
        let at = self.world.now;
        match decision {
            Decision::Admit { id, assignment, in_waves } => {
                turn.admissions.entry(id).or_insert(!self.has_claimed(id));
                self.amend(id, |record| {
                    let admit = |(queue, shape)| Admit {
                        queue,
                        shape,
                        assignment,
                        in_waves,
                        generation: record.generation,
                        at,
                    };
                    record.admit = record.line.take().map(admit).map(Box::new);
                });
            }
            Decision::Preempt { id, victims } => {
                let held_back = self.world.engine.counts_on_other_evictions(id);
                self.world.engine.set_tentative(id, held_back && turn.preemptors.insert(id));
                let mark = |victim: Victim| {
                    if turn.admissions.get_mut(&victim.id).is_some_and(std::mem::take) {
                        self.amend(victim.id, |record| record.admit = None);
                        return None;
                    }
                    self.amend(victim.id, |record| {
                        record.evict = Some(Box::new(Evict { preemptor: id, grounds: victim.grounds, held_back }))
                    })
                };
                let victims: Vec<Task> = victims.into_iter().filter_map(mark).collect();
                self.evicting.retain(|earlier| !victims.contains(earlier));
                self.evicting.extend(victims.iter().cloned());
                self.amend(id, |record| record.victims.extend(victims));
            }
            Decision::TakeOver { id, from } => {
                // The evictions that are not written yet go on, in the new name.
                let mut victims = Vec::new();
                self.amend(from, |record| victims = std::mem::take(&mut record.victims));
                for victim in &victims {
                    let evict = self.world.records.get_mut(victim).and_then(|record| record.evict.as_mut());
                    if let Some(evict) = evict.filter(|evict| evict.preemptor == from) {
                        (evict.preemptor, evict.grounds) = (id, Grounds::InCohortFairSharing);
                    }
                    self.stir(victim.clone());
                }
                self.amend(id, |record| record.victims.extend(victims));
            }
            Decision::Unclaim { id } => {
                // At once, since it may make a new claim in this very pass, which is no reason to keep these.
                let mut victims = Vec::new();
                self.amend(id, |record| victims = std::mem::take(&mut record.victims));
                for victim in victims {
                    if let Some(record) = self.world.records.get_mut(&victim) {
                        record.evict.take_if(|evict| evict.preemptor == id);
                    }
                    self.stir(victim);
                }
            }
            Decision::Overdue { id } => {
                self.amend(id, |record| record.drain = record.drain.map(|drain| Drain { overdue: true, ..drain }));
            }
        }
    }

    /// Lets evictions be written once those that were decided before them, for others, are stored or called off.
    /// One that cannot be written holds up the rest only until it is overdue.
    pub(super) fn free_evictions(&mut self) {
        let (records, mut earlier) = (&mut self.world.records, HashSet::new());
        self.evicting.retain(|victim| {
            let Some(Record { evict: Some(evict), drain, .. }) = records.get_mut(victim) else { return false };
            if earlier.iter().all(|other| *other == evict.preemptor) && std::mem::take(&mut evict.held_back) {
                self.world.engine.set_tentative(evict.preemptor, false);
                self.agenda.touch(victim.clone());
            }
            if drain.is_none_or(|drain| !drain.overdue) {
                earlier.insert(evict.preemptor);
            }
            true
        });
    }

    fn has_claimed(&self, id: WorkloadId) -> bool {
        let Some(Task::Workload(key)) = self.world.records.task(id) else { return false };
        let stored = self.world.cache.workloads.get(key);
        stored.is_some_and(|workload| workload.body.status.conditions.holds(QUOTA_CLAIMED))
    }

    fn amend(&mut self, id: WorkloadId, change: impl FnOnce(&mut Record)) -> Option<Task> {
        let task = self.world.records.task(id)?.clone();
        change(self.world.records.get_mut(&task)?);
        self.stir(task.clone());
        Some(task)
    }
}
