//! A Deployment whose next version waits for the room that its last one holds.

use serde_json::{Value, json};

use crate::api::builtin::kinds::DEPLOYMENT;
use crate::api::manifests::title;
use crate::engine::explain::counted;
use crate::engine::units::WorkloadId;
use crate::inspect::answers::Explanation;
use crate::inspect::makers;
use crate::inspect::view::View;
use crate::state::Task;

fn opening(name: &str) -> String {
    format!("The rollout of {name} waits for room")
}

/// The change stops a replica that serves, so it is offered only if a new one then takes each such place.
pub fn add(view: &mut View, task: &Task, answer: &mut Explanation) -> Option<()> {
    matches!(&*answer.work.reason, "WaitingForQuota" | "WaitingForNodes").then_some(())?;
    let (state, meta) = (&view.state, &view.workload(task)?.meta);
    let older = makers::siblings(&state.cache, meta, answer.work.cluster_queue.as_deref())?.older;
    let maker = makers::of(&state.cache, meta)?;
    let id_of = |task: &Task| Some(state.records.get(task)?.id);
    let old = Vec::from_iter(older.into_iter().filter_map(|key| id_of(&Task::Workload(key))));
    let id = id_of(task).filter(|_| !old.is_empty())?;
    let peers: Vec<WorkloadId> =
        makers::work_of(&state.cache, DEPLOYMENT, &maker.key).iter().filter_map(id_of).collect();
    let words = format!(
        "{} that its last version holds with {}",
        opening(&makers::name(&maker)),
        counted(old.len(), "replica")
    );
    if view.state.engine.can_replace(id, &old, &peers) {
        let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
        let command = view.reader.shell.patch(&maker, json!({"spec": {"strategy": strategy}}));
        answer.offer(format!("{words}. With maxSurge: 0 it stops one before it starts the next"), command);
    } else {
        answer.notes.push(format!("{words}. If it stopped one first, a new one might not get that place"));
    }
    Some(())
}

/// Withdraws the offer where this object is a Deployment that has taken it up. The operator does not read Deployments.
pub fn heed_strategy(object: &Value, answers: &mut [Explanation]) {
    let surge = &object["spec"]["strategy"]["rollingUpdate"]["maxSurge"];
    if DEPLOYMENT.is_kind_of(object) && (*surge == 0 || *surge == "0%") {
        let opening = opening(&title(object));
        for answer in answers {
            if let Some(at) = answer.remedies.iter().position(|words| words.starts_with(&opening)) {
                answer.remedies.remove(at);
                answer.commands.remove(at);
            }
        }
    }
}
