//! Which policies apply to a queue, and who must hear when they change.

use super::cache::{Cache, Store};
use super::changes::workloads;
use super::input::{Edit, Tracked};
use super::operator::Operator;
use crate::api::builtin::PodDisruptionBudget;
use crate::api::kueue::{FairSharing, Workload};
use crate::api::meta::Key;
use crate::api::queue_policy::{QueuePolicy, QueuePolicySpec};
use crate::engine::units::LocalQueueName;

/// The name under which the engine keeps a LocalQueue's usage.
pub fn account_name(local_queue: &Key) -> LocalQueueName {
    local_queue.to_string().as_str().into()
}

impl Cache {
    pub fn policy(&self, cluster_queue: &str) -> QueuePolicySpec {
        let policies = Some(&self.optional.queue_policies).filter(|policies| policies.len() > 0);
        policies.and_then(|all| all.named(cluster_queue)).map(|policy| policy.body.spec).unwrap_or_default()
    }

    pub fn policy_behind(&self, namespace: &str, local_queue: Option<&str>) -> QueuePolicySpec {
        let named = local_queue.filter(|_| self.optional.queue_policies.len() > 0);
        let door = named.and_then(|name| self.local_queues.get(&Key::new(namespace, name)));
        door.map(|door| self.policy(&door.body.spec.cluster_queue)).unwrap_or_default()
    }

    pub fn is_usage_based(&self, cluster_queue: &str) -> bool {
        self.cluster_queues.named(cluster_queue).is_some_and(|queue| queue.body.spec.is_usage_based())
    }
}

impl Tracked for PodDisruptionBudget {
    fn store(cache: &mut Cache) -> &mut Store<Self> {
        &mut cache.disruption_budgets
    }

    fn changed(operator: &mut Operator, edit: Edit<Self>) {
        let (world, namespace) = (&mut operator.world, &*edit.key.namespace);
        let budgets = world.cache.disruption_budgets.within(namespace).filter_map(|budget| budget.body.to_engine());
        world.engine.set_disruption_budgets(&namespace.into(), budgets.collect());
    }
}

impl Operator {
    pub(super) fn queue_policy_changed(&mut self, edit: &Edit<QueuePolicy>) {
        let [old, new] = [&edit.old, &edit.new].map(|it| it.as_ref().map(|it| it.body.spec).unwrap_or_default());
        if old != new {
            self.restate_queue(&edit.key);
            self.reconsider_work_in(&edit.key.name);
        }
    }

    /// Restates all that runs in a ClusterQueue or waits for it.
    pub(super) fn reconsider_work_in(&mut self, cluster_queue: &str) {
        self.reconsider(|cache| {
            let mut tasks = workloads(cache, "", |workload: &Workload| {
                workload.status.reservation().is_some_and(|admission| admission.cluster_queue == cluster_queue)
            });
            for door in cache.local_queues.all().filter(|door| door.body.spec.cluster_queue == cluster_queue) {
                let is_here = |workload: &Workload| workload.spec.queue_name == *door.meta.name;
                tasks.extend(workloads(cache, &door.meta.namespace, is_here));
            }
            tasks
        });
    }

    pub(super) fn restate_accounts(&mut self, cluster_queue: &str) {
        let doors = self.world.cache.local_queues.all().filter(|door| door.body.spec.cluster_queue == cluster_queue);
        for key in doors.map(|door| door.meta.key()).collect::<Vec<_>>() {
            self.restate_account(&key);
        }
    }

    pub(super) fn restate_account(&mut self, local_queue: &Key) {
        let (cache, engine, name) = (&self.world.cache, &mut self.world.engine, account_name(local_queue));
        match cache.local_queues.get(local_queue).filter(|door| cache.is_usage_based(&door.body.spec.cluster_queue)) {
            Some(door) => {
                let stored = door.body.status.fair_sharing.as_ref().and_then(|status| status.usage.as_ref());
                let weight = FairSharing::weight(door.body.spec.fair_sharing.as_ref());
                engine.open_account(&name, weight, stored.map(|usage| usage.to_engine()));
            }
            None => engine.close_account(&name),
        }
    }
}
