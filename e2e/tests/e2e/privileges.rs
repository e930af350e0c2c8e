//! Muster creates a PodGroup's pods with its own rights, which here are all. A tenant gains nothing by that over a Job.

use muster_e2e::wait;

use crate::support::*;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn free_job(name: &str, template: Template) -> Manifest {
    job(name, 1, template).unlabelled().spec(json!({"suspend": false}))
}

fn free_gang(name: &str, template: Template) -> Manifest {
    gang(name, 1, template).unlabelled().never_retrying()
}

/// Neither gets a pod from this template, and both are told so in words that mention `why`.
#[track_caller]
fn assert_both_refused(story: &Story, name: &str, template: Template, why: &str) {
    // The Job controller learns of a new rule from the same API server, so no Job is made before it is in force.
    let in_force = || Ok(story.all(POD).dry_run(bare("probe", template.clone()).body).err().map(drop));
    wait::until("the rule is in force", in_force).unwrap();
    let job = story.submit(free_job(&format!("{name}-job"), template.clone()));
    let group = story.submit(free_gang(&format!("{name}-group"), template));
    group.until(&format!("mentions {why}"), |group| group.message("PodGroupScheduled").contains(why));
    job.is_warned("FailedCreate");
    assert_eq!((job.pods_made(), group.pods_made()), (0, 0));
}

#[test]
fn what_admission_refuses_a_job_it_refuses_a_pod_group() {
    let story = Story::real();
    let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    story.all(NAMESPACE).patch(&story.namespace, &label).unwrap();
    assert_both_refused(&story, "host", pod(1).spec(json!({"hostPID": true})), "violates PodSecurity");

    // That account exists, but only in kube-system.
    server()
        .client()
        .of(SERVICE_ACCOUNT, "kube-system")
        .create(json!({"metadata": {"name": story.namespace}}))
        .unwrap();
    let account = pod(1).spec(json!({"serviceAccountName": story.namespace}));
    assert_both_refused(&story, "account", account, "error looking up service account");

    assert_both_refused(&story, "priority", pod(1).spec(json!({"priority": 2_000_000_000})), "priority");
    assert_both_refused(&story, "class", pod(1).spec(json!({"priorityClassName": "absent"})), "absent");

    story.create(manifest(LIMIT_RANGE, "range").spec(json!({"limits": [{"type": "Container", "max": {"cpu": 4}}]})));
    let large = pod(5).resources(json!({"limits": {"cpu": 5}}));
    let probe = story.create(workload("probe", 1, large.clone()));
    probe.until("shows that Muster knows the range", |it| it.message("QuotaReserved").contains("LimitRange range"));
    assert_both_refused(&story, "range", large, "LimitRange range");

    story.resource_quota(2, "cpu");
    assert_both_refused(&story, "quota", pod(3), "ResourceQuota quota");
}

#[test]
fn a_resource_quota_keeps_a_priority_class_from_both() {
    let story = Story::real();
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
    story.resource_quota_of(json!({"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [scope]}}));
    let critical = pod(1).spec(json!({"priorityClassName": "system-node-critical"}));
    assert_both_refused(&story, "critical", critical, "ResourceQuota quota");
}

fn grasping() -> Template {
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "u", "controller": true});
    let mut template = pod(1);
    template.0["metadata"] = json!({
        "name": "chosen", "generateName": "chosen-", "namespace": "kube-system", "uid": "chosen",
        "ownerReferences": [owner], "finalizers": ["example.com/for-ever"],
    });
    template.0["status"] = json!({"phase": "Succeeded"});
    template
}

#[test]
fn a_template_gives_a_pod_its_spec_labels_and_annotations_and_no_more() {
    let story = Story::real();
    let forged =
        ["managed", "podset", "local-queue-name", "cluster-queue-name"].map(|key| format!("kueue.x-k8s.io/{key}"));
    let places = ["pod-group", "pod-group-uid", "subset", "index", "attempt"].map(|key| format!("muster.dev/{key}"));
    let template = forged.iter().chain(&places).fold(grasping(), |template, key| template.labelled(key, "7"));
    let template = template.annotated("kueue.x-k8s.io/workload", "rich").spec(json!({"nodeName": "steady"}));
    let group = story.submit(free_gang("group", template));
    let made = &group.runs(1)[0];

    assert!(made.name().starts_with("group-worker-0-"), "{}", made.name());
    assert_eq!(
        made.items("/metadata/ownerReferences").iter().map(|owner| owner.text("/uid")).collect::<Vec<_>>(),
        [&group.uid]
    );
    assert_eq!(made.at("/metadata/finalizers"), &Value::Null);
    assert_eq!(made.at("/metadata/annotations/kueue.x-k8s.io~1workload"), &Value::Null);
    assert_eq!(forged.each_ref().map(|key| made.label(key)), [""; 4]);
    assert_eq!(places.each_ref().map(|key| made.label(key)), ["group", group.uid.as_str(), "worker", "0", "1"]);

    // A Job may name its node too, and its pod gets the same account and priority.
    let of_job = &story.submit(free_job("job", pod(1).spec(json!({"nodeName": "steady"})))).runs(1)[0];
    for field in ["/spec/nodeName", "/spec/serviceAccountName", "/spec/priority", "/spec/securityContext"] {
        assert_eq!(made.at(field), of_job.at(field), "{field}");
    }
}

#[test]
fn naming_a_node_or_a_queue_in_the_template_does_not_get_round_the_queue() {
    let story = Story::begin().never_above(1, "cpu");
    story.open(queue("main", 1));
    let first = story.run(job("first", 1, pod(1)), 1);
    let pinned = story.submit(gang("pinned", 1, pod(1).spec(json!({"nodeName": "steady"}))));
    pinned.workload().waits_for("WaitingForQuota");
    let labelled = story.submit(free_gang("labelled", pod(1).labelled(QUEUE, "main")));
    labelled.workload().waits_for("WaitingForQuota");

    first.finish();
    pinned.runs_after(1, &first);
    pinned.finish();
    labelled.runs_after(1, &pinned);
}

#[test]
fn a_group_without_a_queue_is_no_cover_for_queued_pods() {
    let story = Story::begin();
    let group = story.run(free_gang("group", pod(1)), 1);
    let owner = json!({
        "apiVersion": POD_GROUP.api_version, "kind": "PodGroup", "name": "group", "uid": group.uid, "controller": true,
    });
    let child = bare("child", pod(1)).queue("main").with(json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(story.all(POD).dry_run(child.body).unwrap().items("/spec/schedulingGates").len(), 1);
}

#[test]
fn where_all_work_is_queued_neither_a_dropped_label_nor_a_mirror_gets_out() {
    const ORIGINAL: Kind = Kind { api_version: "scheduling.x-k8s.io/v1alpha1", name: "PodGroup", namespaced: true };
    let story = Story::alone();
    story.kill_muster();
    story.install_crds("podgroups");
    story.start_muster(&["--coscheduling"]);
    story.label_namespace("muster.dev/manage-unlabelled");
    story.open(queue("default", 1));
    let defaulted =
        || Ok(story.all(POD).dry_run(bare("probe", pod(0)).body).ok().filter(|pod| pod.label(QUEUE) == "default"));
    wait::until("the namespace has opted in", defaulted).unwrap();

    let greedy = story.submit(free_gang("greedy", pod(2)));
    let dropped = story.all(POD_GROUP).patch("greedy", &json!({"metadata": {"labels": null}})).unwrap().unwrap();
    assert_eq!(dropped.label(QUEUE), "default");
    greedy.workload().waits_for("ExceedsMaxQuota");

    story.create(manifest(ORIGINAL, "mirrored").spec(json!({"minMember": 1})));
    story.create(bare("member", pod(2).labelled("scheduling.x-k8s.io/pod-group", "mirrored")));
    story.object(POD_GROUP, "mirrored").reaches("PodGroupScheduled=False/ExceedsMaxQuota");
    story.has_pods(0, 1);
}

#[test]
fn a_pod_template_for_an_autoscaler_takes_no_more_from_the_template_than_a_pod_does() {
    let story = Story::begin();
    crate::provisioning::open(&story, json!({}));
    let workload = story.submit(gang("group", 1, grasping())).workload();
    let filed = wait::until("it is filed", || Ok(story.all(POD_TEMPLATE).list("")?.pop())).unwrap();
    assert_eq!(filed.text("/metadata/ownerReferences/0/name"), workload.name);
    let mut fields: Vec<_> = filed["template"]["metadata"].as_object().unwrap().keys().collect();
    fields.retain(|field| !["labels", "annotations", "creationTimestamp"].contains(&field.as_str()));
    assert_eq!(fields, Vec::<&String>::new());
}
