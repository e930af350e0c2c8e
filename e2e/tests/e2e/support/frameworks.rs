//! Stand-ins for the controllers of the adapted kinds. Each makes the same children as the real one, and no more.

mod wrappers;

use std::time::Duration;

use anyhow::Result;
use kube::api::{Api, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use muster_e2e::{clock, wait};
use tokio::task::JoinSet;

use super::*;

const fn kind(api_version: &'static str, name: &'static str) -> Kind {
    Kind { api_version, name, namespaced: true }
}

pub const JOB_SET: Kind = kind("jobset.x-k8s.io/v1alpha2", "JobSet");
pub const RAY_JOB: Kind = kind("ray.io/v1", "RayJob");
pub const RAY_CLUSTER: Kind = kind("ray.io/v1", "RayCluster");
pub const PY_TORCH_JOB: Kind = kind("kubeflow.org/v1", "PyTorchJob");
pub const TF_JOB: Kind = kind("kubeflow.org/v1", "TFJob");
pub const XG_BOOST_JOB: Kind = kind("kubeflow.org/v1", "XGBoostJob");
pub const PADDLE_JOB: Kind = kind("kubeflow.org/v1", "PaddleJob");
pub const JAX_JOB: Kind = kind("kubeflow.org/v1", "JAXJob");
pub const LEADER_WORKER_SET: Kind = kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet");
pub const TRAIN_JOB: Kind = kind("trainer.kubeflow.org/v1alpha1", "TrainJob");
pub const APP_WRAPPER: Kind = kind("workload.codeflare.dev/v1beta2", "AppWrapper");
pub const SPARK_APPLICATION: Kind = kind("sparkoperator.k8s.io/v1beta2", "SparkApplication");
pub const MPI_JOB: Kind = kind("kubeflow.org/v2beta1", "MPIJob");
pub const TASK: Kind = kind("tekton.dev/v1", "Task");
pub const TASK_RUN: Kind = kind("tekton.dev/v1", "TaskRun");
pub const PIPELINE: Kind = kind("tekton.dev/v1", "Pipeline");
pub const PIPELINE_RUN: Kind = kind("tekton.dev/v1", "PipelineRun");
pub const WIDGET: Kind = kind("example.com/v1", "Widget");
pub const GADGET: Kind = kind("example.com/v1", "Gadget");

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";

/// It runs until it is dropped.
pub struct StandIn(JoinSet<()>);

impl Story {
    /// Runs the controllers of these kinds in the story's namespace.
    #[track_caller]
    pub fn stand_in_for(&self, kinds: &[Kind]) -> StandIn {
        wait::until("the kinds are served", || {
            Ok(kinds.iter().try_for_each(|kind| self.all(*kind).list("").map(drop)).ok())
        })
        .unwrap();
        let (client, namespace, kinds) = (self.client().kube(), self.namespace.clone(), kinds.to_vec());
        StandIn(clock::spawn(async move {
            let api = |kind: Kind| Api::namespaced_with(client.clone(), &namespace, &kind.resource());
            loop {
                tokio::time::sleep(Duration::from_millis(200)).await;
                // A write that fails is tried again, as a real controller would.
                let _ = reconcile(api, &kinds).await;
            }
        }))
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        assert!(self.0.try_join_next().is_none() || std::thread::panicking(), "a stand-in has panicked");
    }
}

type Child = (Kind, Value);

async fn reconcile(api: impl Fn(Kind) -> Api<DynamicObject>, kinds: &[Kind]) -> Result<()> {
    let params = PatchParams::default();
    let mut all: Vec<Child> = Vec::new();
    for kind in kinds.iter().chain(&[JOB, POD]) {
        all.extend(api(*kind).list(&ListParams::default()).await?.into_iter().map(|object| (*kind, json!(object))));
    }
    let owners = Vec::from_iter(all.iter().filter(|(kind, object)| kinds.contains(kind) && !object.is_terminating()));
    for (kind, object) in owners {
        let is_child = |(_, child): &&Child| child.text("/metadata/ownerReferences/0/uid") == object.uid();
        let children: Vec<&Child> = all.iter().filter(is_child).collect();
        let (mut wanted, status) = plan(*kind, object, &children);
        for (kind, child) in &children {
            match wanted.iter().find(|(_, wanted)| wanted.name() == child.name()) {
                None if !child.is_terminating() => {
                    api(*kind).delete(child.name(), &DeleteParams::background()).await?;
                }
                Some((JOB, job))
                    if object["kind"] != APP_WRAPPER.name
                        && job.at("/spec/suspend") != child.at("/spec/suspend")
                        && !is_done(child) =>
                {
                    let mut spec = json!({"suspend": job.at("/spec/suspend")});
                    // The MPI operator before 0.8 changes nothing else.
                    if spec["suspend"] == false && object["kind"] == JOB_SET.name {
                        api(JOB)
                            .patch_status(job.name(), &params, &Patch::Merge(json!({"status": {"startTime": null}})))
                            .await?;
                        spec["template"] = resumed(child.at("/spec/template"), job.at("/spec/template"));
                    }
                    api(JOB).patch(job.name(), &params, &Patch::Merge(json!({"spec": spec}))).await?;
                }
                Some((JOB_SET, set))
                    if set["spec"] != child["spec"] && [set, child].iter().any(|it| it["spec"]["suspend"] == true) =>
                {
                    let mut changed = child.clone();
                    changed["spec"] = set["spec"].clone();
                    api(JOB_SET)
                        .replace(child.name(), &PostParams::default(), &serde_json::from_value(changed)?)
                        .await?;
                }
                _ => {}
            }
        }
        let owner = json!({"apiVersion": kind.api_version, "kind": kind.name, "name": object.name(), "uid": object.uid(), "controller": true});
        wanted.retain(|(_, new)| children.iter().all(|(_, old)| old.name() != new.name()));
        for (kind, mut child) in wanted {
            child["metadata"]["ownerReferences"] = json!([owner]);
            (child["apiVersion"], child["kind"]) = (kind.api_version.into(), kind.name.into());
            api(kind).create(&PostParams::default(), &serde_json::from_value(child)?).await?;
        }
        if let Some(status) = status.filter(|status| status != &object["status"]) {
            api(*kind).patch_status(object.name(), &params, &Patch::Merge(json!({"status": status}))).await?;
        }
    }
    Ok(())
}

/// The merge patch with which JobSet resumes a Job. It adds to what the Job's template has, and removes nothing.
fn resumed(old: &Value, new: &Value) -> Value {
    let [tolerations, gates] = ["/spec/tolerations", "/spec/schedulingGates"].map(|list| {
        Vec::from_iter(old.items(list).iter().chain(new.items(list).iter().filter(|it| !old.items(list).contains(it))))
    });
    let selector = new["spec"]["nodeSelector"].as_object().cloned().unwrap_or_default();
    let spec = json!({"nodeSelector": selector, "tolerations": tolerations, "schedulingGates": gates});
    json!({"metadata": new["metadata"], "spec": spec})
}

fn is_done(child: &Value) -> bool {
    !child.is_terminating()
        && (child.phase() == "Succeeded" || child.shows("Complete=True") || child.shows("Succeeded=True"))
}

/// The children that an object should have, and its status once it has ended.
fn plan(kind: Kind, object: &Value, children: &[&Child]) -> (Vec<Child>, Option<Value>) {
    let name = |suffix: &str| format!("{}-{suffix}", object.name());
    let named = |suffix: &str, mut child: Value| {
        child["metadata"]["name"] = name(suffix).into();
        child
    };
    let heir = |suffix: &str, spec: &Value| {
        let metadata =
            json!({"labels": object.at("/metadata/labels"), "annotations": object.at("/metadata/annotations")});
        named(suffix, json!({"metadata": metadata, "spec": spec}))
    };
    let pods = |role: &str, group: &Value| {
        let count = if group.is_null() { 0 } else { group["replicas"].as_i64().unwrap_or(1) };
        let first = i64::from(object["spec"]["runLauncherAsWorker"] == true);
        let indexed = |n: i64| Template(group["template"].clone()).labelled(REPLICA_INDEX, &(first + n).to_string()).0;
        Vec::from_iter((0..count).map(|n| (POD, named(&format!("{role}-{n}"), indexed(n)))))
    };
    let job =
        |role: &str, template: &Value| (JOB, named(role, json!({"spec": {"suspend": false, "template": template}})));
    let done = |suffix: &str| children.iter().any(|(_, child)| child.name() == name(suffix) && is_done(child));
    let condition =
        |kind: &str, status: &str| json!({"conditions": [{"type": kind, "status": status, "message": "Over"}]});
    let spec = &object["spec"];
    let is_suspended = spec["suspend"] == true || spec["runPolicy"]["suspend"] == true || spec["mode"] == "Wait";

    let (wanted, end) = match (kind, spec.text("/status")) {
        (RAY_JOB, _) if spec["submissionMode"] == "InteractiveMode" => {
            let (cluster, next) =
                (heir("cluster", &spec["rayClusterSpec"]), |it| Some(json!({"jobDeploymentStatus": it})));
            return match object.text("/status/jobDeploymentStatus") {
                "Suspending" => (Vec::new(), next("Suspended").filter(|_| children.is_empty())),
                "" | "Suspended" if is_suspended => (Vec::new(), None),
                _ => (vec![(RAY_CLUSTER, cluster)], next("Waiting")),
            };
        }
        (APP_WRAPPER, _) => return wrappers::app_wrapper(object, children),
        _ if !object["status"].is_null() => return (Vec::new(), None),
        (JOB_SET, _) => {
            let is_due = |replica: &&Value| replica.items("/dependsOn").iter().all(|other| done(other.text("/name")));
            let replicas = spec.items("/replicatedJobs").iter().filter(is_due).flat_map(|replica| {
                (0..replica["replicas"].as_i64().unwrap_or(1)).map(|n| {
                    let suffix = if n == 0 { String::new() } else { format!("-{n}") };
                    let mut job = named(&[replica.text("/name"), &suffix].concat(), replica["template"].clone());
                    job["spec"]["suspend"] = is_suspended.into();
                    job["spec"]["template"]["metadata"]["labels"][JOB_INDEX] = n.to_string().into();
                    (JOB, job)
                })
            });
            let is_over = spec.items("/replicatedJobs").iter().all(|replica| done(replica.text("/name")));
            return (replicas.collect(), is_over.then(|| condition("Completed", "True")));
        }
        (RAY_JOB, _) => (
            vec![
                (RAY_CLUSTER, heir("cluster", &spec["rayClusterSpec"])),
                job("submitter", &spec["submitterPodTemplate"]),
            ],
            done("submitter").then(|| json!({"jobDeploymentStatus": "Complete"})),
        ),
        (RAY_CLUSTER, _) => {
            ([pods("head", &spec["headGroupSpec"]), pods("worker", &spec["workerGroupSpecs"][0])].concat(), None)
        }
        (PY_TORCH_JOB | TF_JOB | XG_BOOST_JOB | PADDLE_JOB | JAX_JOB, _) => {
            let (_, roles) = spec.as_object().unwrap().iter().find(|(key, _)| key.ends_with("ReplicaSpecs")).unwrap();
            let pods = roles.as_object().unwrap().iter().flat_map(|(role, group)| pods(&role.to_lowercase(), group));
            (pods.collect(), done("worker-0").then(|| condition("Succeeded", "True")))
        }
        (MPI_JOB, _) if is_suspended => {
            let (kind, mut launcher) = job("launcher", spec.at("/mpiReplicaSpecs/Launcher/template"));
            launcher["spec"]["suspend"] = true.into();
            return (vec![(kind, launcher)], None);
        }
        (MPI_JOB, _) => (
            [
                vec![job("launcher", spec.at("/mpiReplicaSpecs/Launcher/template"))],
                pods("worker", spec.at("/mpiReplicaSpecs/Worker")),
            ]
            .concat(),
            done("launcher").then(|| condition("Succeeded", "True")),
        ),
        (TRAIN_JOB, _) => return wrappers::train_job(object, children),
        (SPARK_APPLICATION, _) => {
            (wrappers::spark_pods(object), done("driver").then(|| json!({"applicationState": {"state": "COMPLETED"}})))
        }
        (WIDGET, _) => (
            pods("pod", &json!({"replicas": spec["size"], "template": spec["template"]})),
            done("pod-0").then(|| json!({"phase": "Done"})),
        ),
        (_, "TaskRunPending" | "PipelineRunPending") => (Vec::new(), None),
        (TASK_RUN | GADGET, "") => {
            // A test puts what a resolver would fetch in `resolved`.
            let steps = spec.items("/taskSpec/steps").iter().chain(spec.items("/resolved/steps"));
            let steps =
                Vec::from_iter(steps.map(|step| container(step.text("/name"), step["computeResources"].clone())));
            let pod = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 2, "containers": steps});
            (vec![(POD, heir("pod", &pod))], done("pod").then(|| condition("Succeeded", "True")))
        }
        (PIPELINE_RUN, "") => {
            let tasks = spec.items("/pipelineSpec/tasks");
            let due =
                tasks.iter().filter(|task| task.items("/runAfter").iter().all(|other| done(other.as_str().unwrap())));
            let runs = due.map(|task| (TASK_RUN, heir(task.text("/name"), &json!({"taskSpec": task["taskSpec"]}))));
            let is_over = !tasks.is_empty() && tasks.iter().all(|task| done(task.text("/name")));
            (runs.collect(), is_over.then(|| condition("Succeeded", "True")))
        }
        _ => (Vec::new(), Some(condition("Succeeded", "False"))),
    };
    if is_suspended { (Vec::new(), None) } else { (wanted, end) }
}
