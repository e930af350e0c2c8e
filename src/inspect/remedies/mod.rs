//! The changes that would let work in, each with the command that makes it.
//!
//! A remedy gets a command only if that command alone is expected to start the work. The others are advice.

mod queues;
pub mod rollout;
mod work;

use serde_json::{Value, json};

use super::answers::{Explanation, WorkState};
use super::view::View;
use crate::api::Key;
use crate::engine::explain::Remedy;
use crate::state::Task;
use work::Handle;

/// For work that is in line.
pub fn add_engines(view: &View, task: &Task, remedies: impl Iterator<Item = Remedy>, answer: &mut Explanation) {
    let handle = Handle::of(view, task, answer.submitted);
    for remedy in remedies {
        match (handle.own_change(&remedy, answer), queues::change(view, &remedy, &answer.work.namespace)) {
            (Some(None), _) => {}
            (Some(Some((words, command))), _) => answer.offer(words, command),
            (None, command) if view.reader.knows.is_some() && command.is_some() => {
                answer.offer(format!("{remedy} (for an administrator)"), command)
            }
            (None, command) => answer.offer(remedy, command),
        }
    }
}

/// For work that something keeps out of line, or whose queue admits nothing.
pub fn add_others(view: &View, task: &Task, answer: &mut Explanation) {
    if answer.work.state == WorkState::Waiting {
        Handle::of(view, task, answer.submitted).add_ways_into_line(answer);
        queues::add_missing_flavor(view, answer);
    }
}

/// The command that changes annotations of a waiting Job's pod template.
pub fn annotate_template(view: &View, answer: &Explanation, annotations: Value) -> Option<String> {
    let task = Task::Workload(Key::new(&answer.work.namespace, answer.work.workload.as_ref()?));
    Handle::of(view, &task, answer.submitted).edit_template(json!({"metadata": {"annotations": annotations}}))
}
