//! Muster under a site's own Configuration.

pub mod commands;
mod readiness;

use muster_e2e::kubelet;
use tempfile::NamedTempFile;

use crate::support::*;

const CREDITS: &str = "cpu_credits";

fn file(body: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{body}")).unwrap();
    file
}

/// Starts Muster anew, with these sections of a Configuration.
#[track_caller]
pub fn configure(story: &Story, body: &str) {
    let file = file(body);
    story.kill_muster();
    story.start_muster(&[&format!("--config={}", file.path().display())]);
}

/// Nine CPUs in each of two flavors, and fourteen credits, of which each CPU costs one.
fn open_with_credits(story: &Story) -> Object<'_> {
    configure(story, "resources: {transformations: [{input: cpu, strategy: Retain, outputs: {cpu_credits: 1}}]}");
    let [second, credits] = ["second", "credits"].map(|name| story.global(name));
    for name in [&second, &credits] {
        story.create(manifest(RESOURCE_FLAVOR, name).spec(json!({})));
    }
    let group = |resource: &str, quota: u32, flavors: &[&str]| {
        let offer = |name| json!({"name": name, "resources": [{"name": resource, "nominalQuota": quota}]});
        json!({"coveredResources": [resource], "flavors": Value::from_iter(flavors.iter().map(offer))})
    };
    let groups = [group(CREDITS, 14, &[&credits]), group("cpu", 9, &["default", &second])];
    story.open(queue("main", 0).spec(json!({"resourceGroups": groups})))
}

#[test]
fn credits_cap_what_two_flavors_give_together() {
    let story = Story::alone().never_above(14, "cpu");
    let main = open_with_credits(&story);
    let first = story.run(job("first", 3, pod(3)), 3);
    assert_eq!([first.workload().charge("cpu"), first.workload().charge(CREDITS)], [9000; 2]);
    let second = story.submit(job("second", 3, pod(3)));
    assert_mentions(&second.is_held("WaitingForQuota"), CREDITS);
    // No node offers credits, and a gang needs none of them there.
    story.run(job("gang", 1, pod(5)).whole(), 1);
    main.reserves(14);

    first.finish();
    second.runs_after(3, &first);
}

#[test]
fn a_topology_places_what_pods_request_and_not_what_they_are_charged() {
    let story = Story::alone();
    configure(&story, "resources: {transformations: [{input: cpu, strategy: Replace, outputs: {cpu_credits: 2}}]}");
    story.add_racked("a1 b1 b2");
    story.open(queue("main", 0).flavors(&[&story.arrange("racks", &[BLOCK, RACK, HOST])], &[(CREDITS, "100")]));
    let first = story.submit(job("first", 2, pod(4).within(RACK)));
    first.runs_on("b1 b2");
    assert_eq!(first.workload().charge(CREDITS), 16_000);
    let why = story.submit(job("second", 2, pod(4).within(RACK))).is_held("WaitingForNodes");
    assert_mentions(&why, "with 4 cpu each");
}

#[test]
fn pods_that_outlive_their_reservation_are_charged_their_credits() {
    let story = Story::alone().never_above(14, "cpu");
    open_with_credits(&story);
    let shrinking = story.run(job("shrinking", 3, pod(3).lingering()), 3);
    shrinking.edit(json!({"parallelism": 1}));
    let next = story.submit(job("next", 3, pod(3)));
    assert_mentions(&next.is_held("WaitingForQuota"), CREDITS);
    shrinking.let_exit();
    next.runs(3);
}

#[test]
fn an_excluded_resource_is_free_in_the_queue_and_still_counts_on_nodes() {
    let story = Story::alone();
    configure(&story, "resources: {excludeResourcePrefixes: [example.com/]}");
    story.open(queue("main", 9));
    story.add_nodes(&[story.node("n0", 9).offering(GPU, "2")]);
    let template = pod(1).resources(json!({"requests": {"cpu": 1}, "limits": {GPU: 1}})).on(&story);
    let workload = story.run(job("first", 1, template.clone()), 1).workload();
    assert_eq!(workload.now().at("/status/admission/podSetAssignments/0/resourceUsage"), &json!({"cpu": "1"}));
    story.submit(job("gang", 2, template).whole()).lacks_nodes(1, 2);
}

#[test]
fn what_a_queue_does_not_cover_is_free_there_until_it_does() {
    let story = Story::alone();
    configure(&story, "resources: {quotaCheckStrategy: IgnoreUndeclared}");
    let main = story.open(queue("main", 1));
    let template = pod(1).resources(json!({"requests": {"cpu": 1}, "limits": {GPU: 2}}));
    let first = story.run(job("first", 1, template.clone()), 1);
    let second = story.submit(job("second", 1, template));
    second.is_held("WaitingForQuota");

    let [covering, _] = queue("main", 0).quotas(&[("cpu", "9"), (GPU, "3")]).manifests(&story);
    main.edit(covering.body["spec"].clone());
    first.finish();
    second.runs(1);
    assert_eq!(second.workload().charge(GPU), 2000);
}

#[test]
fn a_queue_label_holds_nothing_outside_the_managed_namespaces() {
    let story = Story::alone().without_webhook();
    story.label_namespace("plain");
    configure(&story, "managedJobsNamespaceSelector: {matchExpressions: [{key: plain, operator: DoesNotExist}]}");
    story.open(queue("main", 1));
    let free = story.run(job("free", 2, pod(1)).spec(json!({"suspend": false})), 2);
    let suspended = story.submit(job("suspended", 1, pod(1)));
    story.settle();
    assert_eq!((story.workloads_made().len(), suspended.pods_made()), (0, 0));
    free.finish();
    free.reaches("Complete=True");

    story.all(NAMESPACE).patch(&story.namespace, &json!({"metadata": {"labels": {"plain": null}}})).unwrap();
    suspended.runs(1);
    assert_eq!(suspended.workload().charge("cpu"), 1000);
}

#[test]
fn a_workload_gets_the_listed_labels_and_goes_after_its_retention() {
    let story = Story::alone();
    let body = "integrations: {labelKeysToCopy: [team, absent]}
objectRetentionPolicies: {workloads: {afterFinished: 1s}}";
    configure(&story, body);
    story.open(queue("main", 1));
    let labels = json!({"metadata": {"labels": {"team": "vision", "other": "x"}}});
    let work = story.submit(job("train", 1, pod(1).annotated(kubelet::RUN_SECONDS, "1")).with(labels));
    let made = work.workload().once_showed("Admitted=True");
    assert_eq!(["team", "other", "absent"].map(|key| made.label(key)), ["vision", "", ""]);
    work.workload().once_showed("Finished=True");
    work.workload().disappears();
}
