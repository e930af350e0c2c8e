//! What a client may write to the objects of `kueue.x-k8s.io`, beyond what their schemas say.

use super::assert_refused;
use crate::support::*;

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "reason": "Runner", "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z"})
}

#[track_caller]
fn assert_status_refused(story: &Story, workload: &Object, status: Value, cause: &str) {
    let refusal = story.all(WORKLOAD).patch_status(&workload.name, status).unwrap_err();
    assert_mentions(&refusal.to_string(), cause);
}

fn reclaimable(count: u32) -> Value {
    json!({"reclaimablePods": [{"name": "main", "count": count}]})
}

#[test]
fn a_workload_keeps_what_its_quota_was_reserved_for() {
    let story = Story::real();
    let main = story.open(queue("main", 4));
    let held = story.create(workload("held", 4, pod(1)));
    let mut admission = held.reaches("Admitted=True").at("/status/admission").clone();

    let class = json!({"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "other"});
    let edits = [
        (workload("held", 7, pod(1)).body["spec"].clone(), "podSets"),
        (workload("held", 4, pod(2)).body["spec"].clone(), "podSets"),
        (json!({"queueName": "other"}), "queueName"),
        (json!({"queueName": null}), "queueName"),
        (json!({"priority": 1, "priorityClassRef": class}), "priorityClassRef"),
        (json!({"maximumExecutionTimeSeconds": 60}), "maximumExecutionTimeSeconds"),
    ];
    for (spec, field) in &edits {
        assert_mentions(&held.try_edit(spec.clone()).unwrap_err().to_string(), field);
    }
    admission["podSetAssignments"][0]["resourceUsage"]["cpu"] = json!("1");
    assert_status_refused(&story, &held, json!({"admission": admission}), "status.admission");

    // The same in other words, as a typed client sends it back.
    admission["podSetAssignments"][0]["resourceUsage"]["cpu"] = json!("4000m");
    story.all(WORKLOAD).patch_status(&held.name, json!({"admission": admission})).unwrap();
    held.edit(json!({"priority": 5}));

    story.all(WORKLOAD).patch_status(&held.name, reclaimable(3)).unwrap();
    story.create(workload("next", 3, pod(1))).reaches("Admitted=True");
    assert_status_refused(&story, &held, reclaimable(2), "reclaimablePods");
    assert_status_refused(&story, &held, json!({"reclaimablePods": null}), "reclaimablePods");
    main.reserves(4);

    held.edit(json!({"active": false}));
    held.reaches("Evicted=True");
    story.all(WORKLOAD).patch_status(&held.name, json!({"admission": null})).unwrap();
    edits.into_iter().for_each(|(spec, _)| held.edit(spec));
}

#[test]
fn neither_musters_own_writes_nor_a_runner_that_lets_go_need_the_webhook() {
    let story = Story::real_alone();
    let main = story.open(queue("main", 4));
    let reviews = || {
        let is_ours = |line: &&str| line.contains("hook=\"validate\"") || line.contains("hook=\"guard-workload\"");
        story.muster_get("/metrics").lines().filter(is_ours).map(String::from).collect::<Vec<_>>()
    };
    let of_the_queues = reviews();
    assert_eq!(of_the_queues.len(), 1);
    let own = story.run(job("own", 2, pod(1)), 2);
    own.finish();
    own.workload().reaches("Finished=True");
    assert_eq!(reviews(), of_the_queues);

    let [released, finished, shrunk] = [("released", 1), ("finished", 1), ("shrunk", 2)].map(|(name, pods)| {
        let foreign = story.create(workload(name, pods, pod(1)));
        foreign.reaches("Admitted=True");
        foreign
    });
    story.kill_muster();

    let workloads = story.all(WORKLOAD);
    workloads.patch_status(&released.name, json!({"admission": null})).unwrap();
    released.edit(json!({"active": false}));
    workloads.apply_status(&finished.name, "runner", json!({"conditions": [condition("Finished", "True")]})).unwrap();
    workloads.patch_status(&shrunk.name, reclaimable(1)).unwrap();
    assert_status_refused(&story, &shrunk, reclaimable(0), "failed calling webhook");

    // What is stored meanwhile is parked, and can be mended one fault at a time.
    let faulty =
        story.create(workload("faulty", 1, pod(1).requesting(json!({"cpu": "-1"}))).spec(json!({"queueName": "@"})));
    story.start_muster(&[]);
    main.reserves(1);
    faulty.edit(json!({"queueName": "main"}));
    faulty.waits_for("Misconfigured");
    faulty.edit(workload("faulty", 1, pod(1)).body["spec"].clone());
    faulty.reaches("Admitted=True");
}

#[test]
fn a_malformed_workload_is_refused_by_field() {
    let story = Story::real();
    let sound = || workload("sound", 3, pod(1));
    let class = |kind, name| json!({"priority": 1, "priorityClassRef": {"group": "kueue.x-k8s.io", "kind": kind, "name": name}});
    let cases = [
        (sound().spec(json!({"queueName": "@main"})), "spec.queueName"),
        (sound().spec(class("WorkloadPriorityClass", "a_b")), "priorityClassRef.name"),
        (sound().spec(class("PriorityClass", "low")), "has no kind PriorityClass"),
        (sound().spec(json!({"priority": 1_u64 << 31})), "spec.priority"),
        (workload("negative", 1, pod(1).requesting(json!({"cpu": "-1"}))), "is negative"),
        (workload("counting", 1, pod(1).resources(json!({"limits": {"pods": 1}}))), "the resource pods"),
    ];
    cases.into_iter().for_each(|(manifest, field)| assert_refused(&story, manifest, field));

    let waiting = story.create(sound());
    waiting.waits_for("Misconfigured");
    let admission = |queue, sets| json!({"admission": {"clusterQueue": queue, "podSetAssignments": sets}});
    let check = |update| {
        let time = "2024-01-01T00:00:00Z";
        json!({"admissionChecks": [
            {"name": "check", "state": "Ready", "message": "", "lastTransitionTime": time, "podSetUpdates": [update]},
        ]})
    };
    let cases = [
        (json!({"conditions": [condition("QuotaReserved", "True")]}), "needs status.admission"),
        (admission("@queue", json!([{"name": "main"}])), "clusterQueue"),
        (admission("queue", json!([])), "lacks the pod set main"),
        (admission("queue", json!([{"name": "main"}, {"name": "other", "count": 1}])), "not in spec.podSets"),
        (admission("queue", json!([{"name": "main", "resourceUsage": {"cpu": 1}}])), "3 pods cannot share"),
        (reclaimable(4), "which has 3"),
        (check(json!({"name": "other"})), "not in spec.podSets"),
        (check(json!({"name": "main", "labels": {"@key": "value"}})), "not a valid key"),
        (check(json!({"name": "main", "nodeSelector": {"key": "@value"}})), "not a valid label value"),
    ];
    cases.into_iter().for_each(|(status, cause)| assert_status_refused(&story, &waiting, status, cause));
}

#[test]
fn malformed_queues_flavors_and_checks_are_refused_by_field() {
    let story = Story::real();
    let main = || queue("main", 1);
    let selecting = |selector| main().spec(json!({"namespaceSelector": selector}));
    let group = |flavor, resource| json!({"coveredResources": [resource], "flavors": [{"name": flavor, "resources": [{"name": resource, "nominalQuota": 1}]}]});
    let tiny = || json!({"fairSharing": {"weight": "1n"}});
    let queues = [
        (main().quotas(&[("@cpu", "1")]), "coveredResources"),
        (main().spec(json!({"resourceGroups": [group("a", "cpu"), group("b", "cpu")]})), "covered already"),
        (main().spec(json!({"resourceGroups": [group("a", "cpu"), group("a", "memory")]})), "in another group"),
        (main().cohort("all").limit("lendingLimit", 2), "above its nominalQuota"),
        (selecting(json!({"matchLabels": {"a^b": "c"}})), "namespaceSelector"),
        (selecting(json!({"matchExpressions": [{"key": "a", "operator": "In"}]})), "namespaceSelector"),
        (selecting(json!({"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]})), "no values"),
        (main().spec(tiny()), "weight"),
    ];
    for (queue, field) in queues {
        let [cluster_queue, _] = queue.manifests(&story);
        assert_refused(&story, cluster_queue, field);
    }

    let parameters = json!({"apiGroup": "example.com", "kind": "Config/Bad", "name": "config"});
    let others = [
        (COHORT, json!({"resourceGroups": [group("a", "@cpu")]}), "coveredResources"),
        (COHORT, tiny(), "weight"),
        (LOCAL_QUEUE, tiny(), "weight"),
        (RESOURCE_FLAVOR, json!({"nodeLabels": {"@key": "value"}}), "nodeLabels"),
        (RESOURCE_FLAVOR, json!({"nodeTaints": [{"key": "a", "value": "@", "effect": "NoSchedule"}]}), "nodeTaints"),
        (RESOURCE_FLAVOR, json!({"tolerations": [{"key": "@key", "operator": "Exists"}]}), "tolerations"),
        (ADMISSION_CHECK, json!({"controllerName": "example.com/check", "parameters": parameters}), "parameters.kind"),
    ];
    for (kind, spec, field) in others {
        assert_refused(&story, manifest(kind, &story.global("bad")).spec(spec), field);
    }
}

#[test]
fn a_queue_or_flavor_is_never_without_its_finalizer() {
    let story = Story::real();
    let [cluster_queue, _] = queue("main", 1).manifests(&story);
    for manifest in [cluster_queue, manifest(RESOURCE_FLAVOR, &story.global("new"))] {
        let guarded = manifest.with(json!({"metadata": {"finalizers": ["example.com/own"]}}));
        let stored = story.all(guarded.kind).dry_run(guarded.body).unwrap();
        assert_eq!(stored.items("/metadata/finalizers"), ["example.com/own", "kueue.x-k8s.io/resource-in-use"]);
    }
}

#[test]
fn no_stored_time_makes_an_object_unreadable() {
    let story = Story::real();
    let main = story.open(queue("main", 1));
    let foreign = story.create(workload("foreign", 1, pod(1)).spec(json!({"active": false})));
    let times = ["9999-12-31T23:59:59Z", "0000-01-01T00:00:00+01:00", "2030-01-01t00:00:00.123456789012-99:99"];
    let dated = times.iter().enumerate().map(|(n, time)| {
        let mut dated = condition(&format!("example.com/Dated{n}"), "True");
        dated["lastTransitionTime"] = json!(time);
        dated
    });
    story.all(WORKLOAD).apply_status(&foreign.name, "runner", json!({"conditions": dated.collect::<Value>()})).unwrap();
    let usage = json!({"weightedShare": 0, "admissionFairSharingStatus": {"lastUpdate": 7}});
    story.all(LOCAL_QUEUE).patch_status("main", json!({"fairSharing": usage})).unwrap();

    foreign.edit(json!({"active": true}));
    assert_eq!(foreign.reaches("Admitted=True").condition("example.com/Dated0")["lastTransitionTime"], times[0]);
    main.reserves(1);
    story.object(LOCAL_QUEUE, "main").reserves(1);
}
