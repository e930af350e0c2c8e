//! Builders for the objects that tests submit. Whatever they lack is merged in as JSON.

use muster_e2e::kubelet;

use super::*;

pub const GPU: &str = "example.com/gpu";

#[derive(Clone)]
pub struct Manifest {
    pub kind: Kind,
    pub body: Value,
}

pub fn manifest(kind: Kind, name: &str) -> Manifest {
    Manifest { kind, body: json!({"metadata": {"name": name}}) }
}

/// A suspended Job in the queue `main`, whose pods all run at once.
pub fn job(name: &str, pods: u32, template: Template) -> Manifest {
    manifest(JOB, name)
        .spec(json!({"suspend": true, "parallelism": pods, "completions": pods, "template": template.0}))
        .queue("main")
}

/// A PodGroup in the queue `main`, with one subset that needs all of its pods.
pub fn gang(name: &str, pods: u32, template: Template) -> Manifest {
    manifest(POD_GROUP, name)
        .spec(json!({"subsets": [{"name": "worker", "replicas": pods, "template": template.0}]}))
        .queue("main")
}

/// A PodGroup in the queue `main` that gathers so many pods that others create.
pub fn gathering(name: &str, pods: u32) -> Manifest {
    manifest(POD_GROUP, name).spec(json!({"minMember": pods})).queue("main")
}

/// A pod that no controller owns, in no queue.
pub fn bare(name: &str, template: Template) -> Manifest {
    manifest(POD, name).with(template.0)
}

/// A Deployment or a StatefulSet, in no queue.
pub fn replicated(kind: Kind, name: &str, replicas: u32, template: Template) -> Manifest {
    let template = template.labelled("app", name).spec(json!({"restartPolicy": "Always"}));
    let selector = json!({"matchLabels": {"app": name}});
    manifest(kind, name).spec(json!({"replicas": replicas, "selector": selector, "template": template.0}))
}

/// A Workload in the queue `main` that someone other than Muster runs.
pub fn workload(name: &str, pods: u32, template: Template) -> Manifest {
    let pod_set = json!({"name": "main", "count": pods, "template": template.0});
    manifest(WORKLOAD, name).spec(json!({"queueName": "main", "podSets": [pod_set]}))
}

impl Manifest {
    /// Applies a JSON merge patch.
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.body, &patch);
        self
    }

    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    /// Sets one field, which may be inside a list. Its parent must exist.
    pub fn set(mut self, pointer: &str, value: Value) -> Self {
        let (parent, field) = pointer.rsplit_once('/').expect(pointer);
        self.body.pointer_mut(parent).expect(pointer)[field] = value;
        self
    }

    /// Sets a label under `kueue.x-k8s.io/`.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {format!("kueue.x-k8s.io/{key}"): value}}}))
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Makes a Job a gang.
    pub fn whole(self) -> Self {
        self.annotated("muster.dev/gang", "true")
    }

    pub fn queue(self, name: &str) -> Self {
        self.label("queue-name", name)
    }

    pub fn unlabelled(self) -> Self {
        self.with(json!({"metadata": {"labels": null}}))
    }

    /// `low`, `medium` or `high`.
    pub fn priority(self, class: &str) -> Self {
        self.label("priority-class", class)
    }

    /// Lets a gang start with fewer pods than it has replicas.
    pub fn needing(self, pods: u32) -> Self {
        self.set("/spec/subsets/0/minMember", pods.into())
    }

    /// Gives a gang a backoff that outlasts any test, so that only an event can wake it.
    pub fn never_retrying(self) -> Self {
        self.spec(json!({"backoff": {"initialSeconds": 3600, "maxSeconds": 3600}}))
    }
}

#[derive(Clone)]
pub struct Template(pub Value);

/// A pod of so many CPUs that runs until it is told to end, and has a second of grace.
pub fn pod(cpus: u32) -> Template {
    Template(json!({"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}}))
        .requesting(json!({"cpu": cpus.to_string()}))
}

pub fn container(name: &str, resources: Value) -> Value {
    json!({"name": name, "image": "simulated", "resources": resources})
}

impl Template {
    pub fn spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0["spec"], &patch);
        self
    }

    pub fn resources(self, resources: Value) -> Self {
        self.spec(json!({"containers": [container("main", resources)]}))
    }

    pub fn requesting(self, requests: Value) -> Self {
        self.resources(json!({"requests": requests}))
    }

    /// Asks for GPUs in place of CPUs.
    pub fn gpus(self, count: u32) -> Self {
        self.resources(json!({"limits": {GPU: count.to_string()}}))
    }

    pub fn grace(self, seconds: u32) -> Self {
        self.spec(json!({"terminationGracePeriodSeconds": seconds}))
    }

    /// Once deleted, it stays within its grace period until the test lets it exit.
    pub fn lingering(self) -> Self {
        self.grace(500)
    }

    /// Once deleted, it outlives its grace period until the test lets it exit.
    pub fn stuck(self) -> Self {
        self.annotated(kubelet::EXIT_SECONDS, "never")
    }

    pub fn running_for(self, seconds: u32) -> Self {
        self.annotated(kubelet::RUN_SECONDS, &seconds.to_string())
    }

    /// It names a scheduler that nobody runs, so it is never bound, whatever room there is.
    pub fn never_scheduled(self) -> Self {
        self.spec(json!({"schedulerName": "absent"}))
    }

    pub fn member_of(self, group: &str) -> Self {
        self.labelled("muster.dev/pod-group", group)
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }
}
