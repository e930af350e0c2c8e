//! A builder for a ClusterQueue and the LocalQueue that leads to it.

use super::*;

pub struct Queue {
    pub(super) name: &'static str,
    cohort: Option<&'static str>,
    cluster_queue: Manifest,
}

/// A queue with so many CPUs of the flavor `default`, open to all namespaces.
pub fn queue(name: &'static str, cpus: u32) -> Queue {
    let cluster_queue = manifest(CLUSTER_QUEUE, name).spec(json!({"namespaceSelector": {}}));
    Queue { name, cohort: None, cluster_queue }.quotas(&[("cpu", &cpus.to_string())])
}

impl Queue {
    pub fn spec(mut self, patch: Value) -> Self {
        self.cluster_queue = self.cluster_queue.spec(patch);
        self
    }

    /// Replaces its quota with these amounts of these resources.
    pub fn quotas(self, quotas: &[(&str, &str)]) -> Self {
        self.flavors(&["default"], quotas)
    }

    /// Replaces its quota with these amounts in each of these flavors.
    pub fn flavors(self, flavors: &[&str], quotas: &[(&str, &str)]) -> Self {
        let covered: Vec<_> = quotas.iter().map(|(name, _)| name).collect();
        let resources: Vec<_> =
            quotas.iter().map(|(name, quota)| json!({"name": name, "nominalQuota": quota})).collect();
        let flavors: Vec<_> = flavors.iter().map(|name| json!({"name": name, "resources": resources})).collect();
        self.spec(json!({"resourceGroups": [{"coveredResources": covered, "flavors": flavors}]}))
    }

    /// Sets the `borrowingLimit` or `lendingLimit` of its first resource.
    pub fn limit(mut self, field: &str, amount: u32) -> Self {
        let pointer = format!("/spec/resourceGroups/0/flavors/0/resources/0/{field}");
        self.cluster_queue = self.cluster_queue.set(&pointer, amount.into());
        self
    }

    pub fn cohort(self, name: &'static str) -> Self {
        Self { cohort: Some(name), ..self }
    }

    /// Higher priority preempts lower within the queue.
    pub fn preempting(self) -> Self {
        self.spec(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))
    }

    /// It takes back whatever it has lent.
    pub fn reclaiming(self) -> Self {
        self.spec(json!({"preemption": {"reclaimWithinCohort": "Any"}}))
    }

    /// The ClusterQueue and the LocalQueue, under the story's own names.
    pub fn manifests(self, story: &Story) -> [Manifest; 2] {
        let name = story.global(self.name);
        let cohort = self.cohort.map(|cohort| story.global(cohort));
        [
            self.cluster_queue.with(json!({"metadata": {"name": name}, "spec": {"cohortName": cohort}})),
            manifest(LOCAL_QUEUE, self.name).spec(json!({"clusterQueue": name})),
        ]
    }
}

impl Story {
    /// So many hours of CPU for one of the story's ClusterQueues, under the same name.
    pub fn budget(&self, queue: &str, hours: &str) -> Manifest {
        let (name, limits) = (self.global(queue), json!([{"resource": "cpu", "hours": hours}]));
        manifest(BUDGET, &name).spec(json!({"subject": {"kind": "ClusterQueue", "name": name}, "limits": limits}))
    }
}
