//! Notes the engine's decisions on the records, from where the reconcilers write them out.

use std::collections::{HashMap, HashSet};

use super::model::Model;
use super::replacements::grant_replacements;
use super::restate::restate_changed;
use crate::api::kueue::conditions::QUOTA_CLAIMED;
use crate::engine::units::WorkloadId;
use crate::engine::{Decision, Grounds, Victim};
use crate::state::records::{Admit, Drain, Evict, Record};
use crate::state::task::Task;

/// The decisions of this turn, which cannot have been sent yet. Each is taken back once at most, so that the turn ends.
#[derive(Default)]
pub struct Turn {
    /// Whether each may still be taken back. That of a preemptor may not, since it is owed what its victims gave up.
    admissions: HashMap<WorkloadId, bool>,
    /// Those whose evictions were held back.
    preemptors: HashSet<WorkloadId>,
}

pub fn note_decision(model: &mut Model, decision: Decision, turn: &mut Turn) {
    let at = model.state.now;
    match decision {
        Decision::Admit { id, assignment, in_waves } => {
            turn.admissions.entry(id).or_insert(!has_claimed(model, id));
            amend(model, id, |record| {
                let admit =
                    |(queue, shape)| Admit { queue, shape, assignment, in_waves, generation: record.generation, at };
                record.admit = record.line.take().map(admit).map(Box::new);
            });
        }
        Decision::Preempt { id, victims, .. } => {
            let held_back = model.state.engine.counts_on_other_evictions(id);
            model.state.engine.set_tentative(id, held_back && turn.preemptors.insert(id));
            let mark = |victim: Victim| {
                if turn.admissions.get_mut(&victim.id).is_some_and(std::mem::take) {
                    amend(model, victim.id, |record| record.admit = None);
                    return None;
                }
                amend(model, victim.id, |record| {
                    record.evict = Some(Box::new(Evict { preemptor: id, grounds: victim.grounds, held_back }))
                })
            };
            let victims: Vec<Task> = victims.into_iter().filter_map(mark).collect();
            model.evicting.retain(|earlier| !victims.contains(earlier));
            model.evicting.extend(victims.iter().cloned());
            amend(model, id, |record| record.victims.extend(victims));
        }
        Decision::TakeOver { id, from, .. } => {
            // The evictions that are not written yet go on, in the new name.
            let mut victims = Vec::new();
            amend(model, from, |record| victims = std::mem::take(&mut record.victims));
            for victim in &victims {
                let evict = model.state.records.get_mut(victim).and_then(|record| record.evict.as_mut());
                if let Some(evict) = evict.filter(|evict| evict.preemptor == from) {
                    (evict.preemptor, evict.grounds) = (id, Grounds::InCohortFairSharing);
                }
                model.mark_changed(victim.clone());
            }
            amend(model, id, |record| record.victims.extend(victims));
        }
        Decision::Unclaim { id } => {
            // At once, since it may make a new claim in this very pass, which is no reason to keep these.
            let mut victims = Vec::new();
            amend(model, id, |record| victims = std::mem::take(&mut record.victims));
            for victim in victims {
                if let Some(record) = model.state.records.get_mut(&victim) {
                    record.evict.take_if(|evict| evict.preemptor == id);
                }
                model.mark_changed(victim);
            }
        }
        Decision::Overdue { id } => {
            amend(model, id, |record| record.drain = record.drain.map(|drain| Drain { overdue: true, ..drain }));
        }
    }
}

/// Lets evictions be written once those that were decided before them, for others, are stored or called off.
/// One that cannot be written holds up the rest only until it is overdue.
pub fn free_evictions(model: &mut Model) {
    let (records, mut earlier) = (&mut model.state.records, HashSet::new());
    model.evicting.retain(|victim| {
        let Some(Record { evict: Some(evict), drain, .. }) = records.get_mut(victim) else { return false };
        if earlier.iter().all(|other| *other == evict.preemptor) && std::mem::take(&mut evict.held_back) {
            model.state.engine.set_tentative(evict.preemptor, false);
            model.work_queue.enqueue(victim.clone());
        }
        if drain.is_none_or(|drain| !drain.overdue) {
            earlier.insert(evict.preemptor);
        }
        true
    });
}

fn has_claimed(model: &Model, id: WorkloadId) -> bool {
    let Some(Task::Workload(key)) = model.state.records.task(id) else { return false };
    let stored = model.state.cache.workloads.get(key);
    stored.is_some_and(|workload| workload.body.status.conditions.holds(QUOTA_CLAIMED))
}

fn amend(model: &mut Model, id: WorkloadId, change: impl FnOnce(&mut Record)) -> Option<Task> {
    let task = model.state.records.task(id)?.clone();
    change(model.state.records.get_mut(&task)?);
    model.mark_changed(task.clone());
    Some(task)
}

/// Notes the engine's decisions until it has no more.
pub fn deliberate(model: &mut Model) {
    let mut turn = Turn::default();
    loop {
        restate_changed(model);
        // Running work goes before waiting work. The engine knows of new limits only once it has decided.
        grant_replacements(model);
        let decisions = model.state.engine.decide(model.state.now);
        if decisions.is_empty() && !grant_replacements(model) {
            break;
        }
        decisions.into_iter().for_each(|decision| note_decision(model, decision, &mut turn));
    }
}
