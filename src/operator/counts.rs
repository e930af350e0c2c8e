//! Keeps the totals of queues in step with the work that they count.

use super::model::Model;
use super::runs;
use crate::api::Key;
use crate::state::Task;
use crate::state::naming::account_name;
use crate::state::totals::QueueCount;

pub fn forget_work(model: &mut Model, task: &Task) {
    if let Some(record) = model.state.records.close(task) {
        [record.id, record.stranded_id(), record.excess_id()].into_iter().for_each(|id| model.state.engine.remove(id));
        recount(model, record.count, None);
        recount(model, record.stranded.map(|count| *count), None);
    }
}

pub fn recount(model: &mut Model, before: Option<QueueCount>, after: Option<QueueCount>) {
    if before != after {
        model.state.totals.replace(before.as_ref(), after.as_ref());
        before
            .iter()
            .chain(&after)
            .flat_map(QueueCount::queues)
            .for_each(|queue| model.work_queue.enqueue_lazily(queue));
        for count in before.iter().chain(&after).filter(|count| count.admitted) {
            follow_hours(model, count);
        }
        if before.as_ref().is_some_and(|count| count.usage.is_some()) {
            for flavor in model.state.cache.flavors.all().filter(|flavor| flavor.meta.is_deleting()) {
                model.work_queue.enqueue_lazily(Task::Flavor(flavor.meta.key()));
            }
        }
        let shared = |count: &&QueueCount| count.usage.is_some() && model.state.settings.rules.fair_sharing.is_some();
        for queue in before.iter().chain(&after).filter(shared).filter_map(|count| count.cluster_queue.as_ref()) {
            for cohort in model.state.engine.cohorts_above(&(*queue.name).into()) {
                model.work_queue.enqueue(Task::Cohort(Key::cluster(cohort.as_str())));
            }
        }
    }
}

/// A Budget under which work runs looks at itself again in time, so only the first work needs to wake it.
fn follow_hours(model: &mut Model, QueueCount { local_queue, cluster_queue, .. }: &QueueCount) {
    let (state, Some(queue)) = (&mut model.state, cluster_queue) else { return };
    runs::restate_borrowing(state, queue);
    if state.engine.has_budgets() && state.totals.of(&Task::LocalQueue(local_queue.clone())).admitted.workloads == 1 {
        for name in state.engine.budgets_above(&(*queue.name).into(), &account_name(local_queue)) {
            model.work_queue.enqueue_lazily(Task::Budget(Key::cluster(name.as_str())));
        }
    }
}
