//! Puts the objects of a file in `e2e/fixtures` into a story's namespace, while Muster is down.
//!
//! The API server chooses UIDs, so each is replaced wherever it stands, as are the Workload names
//! that follow from one. A Job's pods are made by the Job controller, and all times become the present.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use muster_e2e::{checkout, wait};

use crate::support::{
    frameworks::{JOB_SET, PY_TORCH_JOB},
    *,
};

/// In the order in which they refer to each other.
const KINDS: [Kind; 15] = [
    TOPOLOGY,
    DEVICE_CLASS,
    RESOURCE_SLICE,
    RESOURCE_CLAIM_TEMPLATE,
    RESOURCE_FLAVOR,
    WORKLOAD_PRIORITY_CLASS,
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    POD_GROUP,
    JOB_SET,
    PY_TORCH_JOB,
    JOB,
    POD,
    WORKLOAD,
];

/// The namespace and the start of all cluster-scoped names are `fixture` in the file.
pub fn load(story: &Story, file: &str) -> Vec<Value> {
    let text = fs::read_to_string(checkout().join("e2e/fixtures").join(file)).unwrap();
    let text =
        text.replace("fixture", &story.namespace).replace("\"node-1\"", "\"steady\"").replace("\"node-2\"", "\"spot\"");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

struct Replay<'s> {
    story: &'s Story,
    stored: &'s [Value],
    renamed: Vec<(String, String)>,
}

pub fn replay(story: &Story, stored: &[Value]) {
    let mut replay = Replay { story, stored, renamed: Vec::new() };
    let of_job = |object: &Value| stored.iter().any(|job| is_pod_of(job, object));
    let objects = KINDS.into_iter().flat_map(|kind| {
        stored
            .iter()
            .filter(move |object| object["kind"] == kind.name && !of_job(object))
            .map(move |object| (kind, object))
    });
    let mut last_waiter = "";
    for (kind, object) in objects.clone() {
        // Waiting work stands in line by whole seconds.
        if kind == WORKLOAD && !object.has_admission() && object.at("/spec/active") != false {
            if !["", object.text("/metadata/creationTimestamp")].contains(&last_waiter) {
                story.next_second();
            }
            last_waiter = object.text("/metadata/creationTimestamp");
        }
        replay.create(kind, object);
    }
    objects.clone().for_each(|(kind, object)| replay.complete(kind, &replay.translate(object)));
    objects.for_each(|(kind, object)| replay.settle(kind, object));
}

fn is_pod_of(job: &Value, pod: &Value) -> bool {
    job["kind"] == "Job" && pod["kind"] == "Pod" && pod.text("/metadata/ownerReferences/0/uid") == job.uid()
}

fn is_named_for(job: &Value, pod: &Value) -> bool {
    pod.at("/spec/containers").is_array() && pod.label("batch.kubernetes.io/job-name") == job.name()
}

fn to_present(value: &mut Value) {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => *text = format!("{:.0}", now()),
        Value::Array(items) => items.iter_mut().for_each(to_present),
        Value::Object(fields) => fields.values_mut().for_each(to_present),
        _ => {}
    }
}

impl Replay<'_> {
    fn translate(&self, object: &Value) -> Value {
        let text = self.renamed.iter().fold(object.to_string(), |text, (old, new)| text.replace(old, new));
        let mut object = serde_json::from_str(&text).unwrap();
        to_present(&mut object);
        object
    }

    fn create(&mut self, kind: Kind, stored: &Value) {
        let mut object = self.translate(stored);
        let mut owners = object.items("/metadata/ownerReferences").to_vec();
        owners.retain(|owner| self.renamed.iter().any(|(_, new)| owner["uid"] == *new));
        let unset = json!({"uid": null, "resourceVersion": null, "deletionTimestamp": null, "deletionGracePeriodSeconds": null});
        json_patch::merge(&mut object, &json!({"metadata": unset, "status": null}));
        object["metadata"]["ownerReferences"] = owners.into();
        if kind == JOB {
            let labels = json!({"controller-uid": null, "batch.kubernetes.io/controller-uid": null});
            let spec = json!({"suspend": true, "selector": null, "template": {"metadata": {"labels": labels}}});
            json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}, "spec": spec}));
        }
        let created = self.story.all(kind).create(object).unwrap();
        let group = kind.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let [old, new] = [stored, &created].map(|owner| {
            let digest = sha1_smol::Sha1::from([kind.name, group, owner.name(), owner.uid()].join("\n")).digest();
            format!("{}-{}-{}", kind.name.to_lowercase(), owner.name(), &digest.to_string()[..5])
        });
        self.renamed.extend([(stored.uid().into(), created.uid().into()), (old, new)]);
    }

    fn pods_of(&self, job: &Value) -> usize {
        self.stored.iter().filter(|pod| is_named_for(job, pod)).count()
    }

    /// Lifts the gates of a Job's new pods as those of the stored ones were. Returns how many stay gated.
    fn release_pods(&self, job: &Value) -> usize {
        let (all, mut stored) =
            (self.story.all(POD), Vec::from_iter(self.stored.iter().filter(|pod| is_named_for(job, pod))));
        let made = || anyhow::Ok(Some(Vec::from_iter(all.list("")?.into_iter().filter(|pod| is_named_for(job, pod)))));
        let mut made =
            wait::until("its pods exist", || made().map(|pods| pods.filter(|it| it.len() == stored.len()))).unwrap();
        stored.sort_by_key(|pod| pod.name().to_owned());
        made.sort_by_key(|pod| pod.name().to_owned());
        let is_gated = |pod: &Value| !pod.items("/spec/schedulingGates").is_empty();
        for (old, new) in stored.iter().zip(&made).filter(|(old, new)| is_gated(new) && !is_gated(old)) {
            let spec = json!({"nodeSelector": old.at("/spec/nodeSelector"), "schedulingGates": null});
            all.patch(new.name(), &json!({"spec": spec})).unwrap();
        }
        stored.into_iter().filter(|pod| is_gated(pod)).count()
    }

    /// Writes what refers to objects that came later, or to the object's own UID.
    fn complete(&self, kind: Kind, object: &Value) {
        let all = self.story.all(kind);
        if kind == JOB && self.pods_of(object) > 0 {
            let template = json!({"metadata": object.at("/spec/template/metadata")});
            all.patch(object.name(), &json!({"spec": {"suspend": false, "template": template}})).unwrap();
        } else if kind == POD {
            all.patch(object.name(), &json!({"metadata": {"annotations": object.at("/metadata/annotations")}}))
                .unwrap();
        } else if kind != JOB && object["status"].is_object() {
            all.patch_status(object.name(), object["status"].clone()).unwrap();
        }
    }

    /// Waits until it is where it was, and stops it if it was stopping.
    fn settle(&self, kind: Kind, stored: &Value) {
        let object = self.story.object(kind, stored.name());
        if kind == POD {
            object.reaches_phase(stored.phase());
        } else if kind == JOB && stored.shows("Complete=True") {
            object.reaches("Complete=True");
        } else if kind == JOB && self.pods_of(stored) > 0 {
            let pods = (self.pods_of(stored) - self.release_pods(stored)) as i64;
            object.until("runs its pods", |job| job.number("/status/ready") == pods);
            if stored.at("/spec/suspend") == true {
                object.edit(json!({"suspend": true}));
                object.until("stops its pods", |job| job.number("/status/terminating") == pods);
            }
        }
        if stored.is_terminating() {
            object.delete(&DeleteParams::default());
            // An owner that is gone could not be named earlier, or the garbage collector would have come too soon.
            let owners = json!({"ownerReferences": self.translate(stored).at("/metadata/ownerReferences")});
            self.story.all(kind).patch(stored.name(), &json!({"metadata": owners})).unwrap();
        }
    }
}

/// Deletes all that the story has but its Workloads, which must follow, and waits until everything is gone.
pub fn remove_all(story: &Story) {
    let ours = |kind: Kind| {
        let mut objects = match story.all(kind).list("") {
            // Only a story that has such work installs its kind.
            Err(_) if [JOB_SET, PY_TORCH_JOB].contains(&kind) || kind.api_version == DEVICE_CLASS.api_version => {
                Vec::new()
            }
            listed => listed.unwrap(),
        };
        objects.retain(|object| kind.namespaced || object.name().starts_with(&story.global("")));
        objects
    };
    for kind in KINDS.into_iter().filter(|kind| *kind != WORKLOAD) {
        // A pod may be gone with its owner already. Any other failure shows below.
        ours(kind).iter().for_each(|object| drop(story.all(kind).delete(object.name(), &DeleteParams::background())));
    }
    for kind in KINDS {
        wait::until(&format!("no {} is left", kind.name), || Ok(ours(kind).is_empty().then_some(()))).unwrap();
    }
}
