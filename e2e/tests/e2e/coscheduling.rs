//! PodGroups of scheduling.x-k8s.io, which Muster mirrors into its own.

use crate::support::*;

const ORIGINAL: Kind = Kind { api_version: "scheduling.x-k8s.io/v1alpha1", name: "PodGroup", namespaced: true };

#[track_caller]
fn begin() -> Story {
    let story = Story::alone();
    story.kill_muster();
    story.start_muster(&["--coscheduling"]);
    story.install_crds("podgroups");
    story
}

fn original(min_member: u32) -> Manifest {
    manifest(ORIGINAL, "train").spec(json!({"minMember": min_member}))
}

#[test]
fn a_waiting_mirror_follows_its_original() {
    let story = begin();
    let spec = json!({"minResources": {"cpu": 4}, "scheduleTimeoutSeconds": 60});
    let original = story.create(original(2).spec(spec).queue("main"));
    let mirror = story.object(POD_GROUP, "train");
    let first = mirror.until("exists", |_| true);
    assert_eq!(first.text("/metadata/ownerReferences/0/uid"), original.now().uid());
    assert_eq!(first.label("kueue.x-k8s.io/queue-name"), "main");
    assert_eq!(first["metadata"]["annotations"]["muster.dev/min-resources"], r#"{"cpu":"4"}"#);
    assert_eq!([first.number("/spec/minMember"), first.number("/spec/scheduleTimeoutSeconds")], [2, 60]);
    original.reaches_phase("Pending");

    original.edit(json!({"minResources": null, "scheduleTimeoutSeconds": 90}));
    let edited = mirror.until("has the new timeout", |mirror| mirror.number("/spec/scheduleTimeoutSeconds") == 90);
    assert_eq!((edited.uid(), edited.at("/metadata/annotations")), (first.uid(), &Value::Null));
    original.edit(json!({"minMember": 3}));
    assert_ne!(mirror.until("needs three", |mirror| mirror.number("/spec/minMember") == 3).uid(), first.uid());
}

#[test]
fn its_pods_start_together_and_its_status_tells_of_them() {
    let story = begin();
    let original = story.create(original(2));
    let member = |name| {
        // The gate is given here, so that this holds with or without the webhook.
        let gated = pod(1).running_for(3).spec(json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}));
        let labelled = json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}});
        story.create(manifest(POD, name).with(gated.0).with(labelled))
    };
    let first = member("first");
    original.reaches_phase("Pending");
    story.settle();
    assert_eq!(first.now().text("/spec/nodeName"), "");

    member("second");
    let finished = original.reaches_phase("Finished");
    assert_eq!([finished.number("/status/succeeded"), finished.number("/status/running")], [2, 0]);
    assert_ne!(finished.text("/status/scheduleStartTime"), "");
}

#[test]
fn a_group_of_ours_that_has_the_name_is_left_alone() {
    let story = begin();
    let ours = story.run(gang("train", 1, pod(1)).unlabelled(), 1);
    let original = story.create(original(2));
    original.is_warned("NameTaken");
    assert_eq!(ours.now().uid(), ours.uid);
    assert_eq!(ours.now().at("/metadata/ownerReferences"), &Value::Null);
    assert_eq!(original.now().phase(), "");
}
