//! What the controllers of TrainJobs, AppWrappers and SparkApplications make.

use muster_e2e::WORK;

use super::*;

/// The JobSet of a runtime whose one Job, `node`, has the pods that `spec.trainer` asks for. It exists while suspended too.
pub fn train_job(object: &Value, children: &[&Child]) -> (Vec<Child>, Option<Value>) {
    let (spec, trainer) = (&object["spec"], &object["spec"]["trainer"]);
    let mut template =
        pod(0).lingering().resources(trainer["resourcesPerNode"].clone()).labelled(WORK, object.name()).0;
    for patch in spec.items("/runtimePatches") {
        for job in patch.items("/trainingRuntimeSpec/template/spec/replicatedJobs") {
            json_patch::merge(&mut template, job.at("/template/spec/template"));
        }
    }
    // Trainer applies it server-side, and the API server refuses that if it leaves a template with empty metadata.
    let jobs = |patch: &Value| patch.items("/trainingRuntimeSpec/template/spec/replicatedJobs").to_vec();
    let has_metadata = spec
        .items("/runtimePatches")
        .iter()
        .flat_map(jobs)
        .any(|job| job.at("/template/spec/template/metadata").is_object());
    let mut stored = children.iter().map(|(_, set)| set.at("/spec/replicatedJobs/0/template/spec/template"));
    if let Some(stored) =
        stored.find(|it| !has_metadata && it.at("/metadata/annotations/kueue.x-k8s.io~1workload").is_string())
    {
        template = stored.clone();
    }
    let job = json!({"parallelism": trainer["numNodes"], "completions": trainer["numNodes"], "template": template});
    let set = json!({
        "metadata": {"name": object.name()},
        "spec": {"suspend": spec["suspend"] == true, "replicatedJobs": [{"name": "node", "template": {"spec": job}}]},
    });
    let is_done = children.iter().any(|(_, set)| set.shows("Completed=True"));
    (vec![(JOB_SET, set)], is_done.then(|| json!({"conditions": [{"type": "Complete", "status": "True"}]})))
}

/// Its components are Jobs.
pub fn app_wrapper(object: &Value, children: &[&Child]) -> (Vec<Child>, Option<Value>) {
    let components = object.items("/spec/components");
    let inferred = components.iter().map(|component| {
        json!({"podSets": [{"path": "template.spec.template", "replicas": component.at("/template/spec/parallelism")}]})
    });
    let is_over =
        object.phase() == "Succeeded" || (!children.is_empty() && children.iter().all(|(_, job)| is_done(job)));
    let phase = if is_over { "Succeeded" } else { "Running" };
    let jobs = components.iter().filter(|_| object["spec"]["suspend"] != true).map(|component| {
        let mut job = component["template"].clone();
        add(&mut job["spec"]["template"], component.at("/podSetInfos/0"));
        (JOB, job)
    });
    (jobs.collect(), Some(json!({"phase": phase, "componentStatus": Value::from_iter(inferred)})))
}

/// Each asks for its cores alone.
pub fn spark_pods(object: &Value) -> Vec<Child> {
    let executors = (0..object.number("/spec/executor/instances")).map(|n| ("executor", format!("exec-{n}")));
    let pods = [("driver", "driver".to_owned())].into_iter().chain(executors).map(|(role, suffix)| {
        let own = &object["spec"][role];
        let gates = json!({"schedulingGates": own.at("/template/spec/schedulingGates")});
        let mut pod = pod(own.number("/cores") as u32).lingering().spec(gates).labelled(WORK, object.name()).0;
        add(&mut pod, own);
        pod["metadata"]["name"] = format!("{}-{suffix}", object.name()).into();
        (POD, pod)
    });
    pods.collect()
}

fn add(template: &mut Value, flat: &Value) {
    let of =
        |fields: &[&str]| Value::from_iter(fields.iter().filter_map(|field| Some((*field, flat.get(field)?.clone()))));
    let spec = of(&["nodeSelector", "tolerations", "schedulingGates"]);
    json_patch::merge(template, &json!({"metadata": of(&["labels", "annotations"]), "spec": spec}));
}
