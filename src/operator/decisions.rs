//! Asks the engine for its decisions, and has the reconcilers look at the work that they name.

use super::model::Model;
use super::replacements::grant_replacements;
use super::restate::restate_changed;
use super::runs;
use crate::engine::Decision;
use crate::engine::units::WorkloadId;
use crate::state::Record;
use crate::state::records::Admit;

/// One turn of the engine, which lasts until it has no more to propose.
pub fn run_engine(model: &mut Model) {
    loop {
        restate_changed(model);
        runs::count_past(model);
        // Running work goes before waiting work. The engine knows of new limits only once it has decided.
        grant_replacements(model);
        let decisions = model.state.engine.propose(model.state.now);
        if decisions.is_empty() && !grant_replacements(model) {
            break;
        }
        decisions.into_iter().for_each(|decision| note(model, decision));
    }
    model.queues_outdated |= model.state.engine.take_shifted();
    for victim in model.state.engine.end_turn() {
        model.state.records.task(victim).inspect(|task| model.work_queue.enqueue((*task).clone()));
    }
}

fn note(model: &mut Model, decision: Decision) {
    let at = model.state.now;
    match decision {
        Decision::Admit { id, assignment, in_waves } => amend(model, id, |record| {
            let admit =
                |(queue, shape)| Admit { queue, shape, assignment, in_waves, generation: record.generation, at };
            record.admit = record.line.take().map(admit).map(Box::new);
        }),
        Decision::Withdraw { id } => amend(model, id, |record| record.admit = None),
        Decision::Preempt { id, victims, .. } => {
            victims.iter().map(|it| it.id).chain([id]).for_each(|id| mark(model, id))
        }
        Decision::Reassign { id, assignment, victims } => {
            amend(model, id, |record| record.reassigned = Some(assignment.into()));
            victims.iter().for_each(|victim| mark(model, victim.id));
        }
        Decision::Move { id, .. } => mark(model, id),
        Decision::TakeOver { id, from, .. } => [from, id].into_iter().for_each(|id| mark(model, id)),
        Decision::Unclaim { id } | Decision::Overdue { id } | Decision::Spare { id } | Decision::Stop { id } => {
            mark(model, id)
        }
    }
}

fn mark(model: &mut Model, id: WorkloadId) {
    amend(model, id, |_| {});
}

fn amend(model: &mut Model, id: WorkloadId, change: impl FnOnce(&mut Record)) {
    if let Some(task) = model.state.records.task(id).cloned()
        && let Some(record) = model.state.records.get_mut(&task)
    {
        change(record);
        model.mark_changed(task);
    }
}
