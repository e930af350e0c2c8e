//! Gives room to the pods that replace terminating ones.

use super::model::Model;
use super::restate::restate;
use crate::state::Task;

/// Gives room to the replacements that fit, and returns whether there were any.
pub fn grant_replacements(model: &mut Model) -> bool {
    let mut any = false;
    for task in std::mem::take(&mut model.replacing) {
        while let Some(pod) = grant_next(model, &task) {
            restate(model, task.clone());
            model.work_queue.enqueue(pod);
            any = true;
        }
    }
    any
}

fn grant_next(model: &mut Model, task: &Task) -> Option<Task> {
    let record = model.state.records.get_mut(task)?;
    let queue = record.count.as_ref()?.cluster_queue.as_ref()?;
    let replacements = record.replacements.as_mut()?;
    let (.., extra) = replacements.next.as_ref()?;
    if !extra.is_empty() && !model.state.engine.fits_extra(&(*queue.name).into(), extra) {
        model.replacing.insert(task.clone());
        return None;
    }
    let (pod, uid, _) = replacements.next.take()?;
    replacements.granted.insert(uid);
    Some(Task::Pod(pod))
}
