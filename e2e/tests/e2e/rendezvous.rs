//! How the members of a PodGroup find each other. `e2e/node` has them really connect.

use std::collections::BTreeMap;

use muster_e2e::Change;

use crate::support::*;

fn meeting(name: &str, pods: u32, template: Template) -> Manifest {
    gang(name, pods, template).spec(json!({"rendezvous": {}}))
}

/// By hostname, the values of the variables of the first container in a list.
fn roster(pods: &[Change], list: &str) -> BTreeMap<String, String> {
    let values = |pod: &Change| {
        Vec::from_iter(pod.items(&format!("/spec/{list}/0/env")).iter().map(|it| it.text("/value"))).join(" ")
    };
    pods.iter().map(|pod| (pod.text("/spec/hostname").into(), values(pod))).collect()
}

/// The pods that have not ended, and that a Service selects.
fn behind(story: &Story, service: &Value) -> Vec<Value> {
    let (key, value) = service.at("/spec/selector").as_object().unwrap().iter().next().unwrap();
    let mut pods = story.all(POD).list(&format!("{key}={}", value.as_str().unwrap())).unwrap();
    pods.retain(|pod| !pod.has_ended());
    pods
}

#[test]
fn ranks_follow_the_grant_across_subsets_and_a_replacement_inherits_its_place() {
    let story = Story::real().never_above(3, "cpu");
    story.open(queue("main", 3));
    let mut template = pod(1).spec(json!({"initContainers": [container("first", json!({}))], "hostname": "own"})).0;
    template["spec"]["containers"][0]["env"] = json!([{"name": "URL", "value": "$(MUSTER_LEADER):80"}]);
    let subsets = json!([
        {"name": "chief", "replicas": 1, "template": template},
        {"name": "worker", "replicas": 5, "minMember": 2, "template": template},
    ]);
    let group = story.submit(meeting("train", 1, pod(1)).spec(json!({"subsets": subsets})));
    let before = group.runs(3);

    let leader = format!("chief-0.train.{}.svc", story.namespace);
    let expected = |own: &str| {
        let places = [(0, "chief", 0), (1, "worker", 0), (2, "worker", 1)];
        let each = |(rank, set, index)| (format!("{set}-{index}"), format!("{rank} 3 {leader} {set} {index}{own}"));
        BTreeMap::from(places.map(each))
    };
    assert_eq!(roster(&before, "containers"), expected(" $(MUSTER_LEADER):80"));
    assert_eq!(roster(&before, "initContainers"), expected(""));
    let service = story.object(SERVICE, group.now().text("/status/serviceName"));
    let stored = service.now();
    assert_eq!((stored.text("/spec/clusterIP"), stored.at("/spec/publishNotReadyAddresses")), ("None", &json!(true)));
    assert!(before.iter().all(|pod| pod.text("/spec/subdomain") == "train") && behind(&story, &stored).len() == 3);

    group.reaches_phase("Running");
    service.delete(&DeleteParams::default());
    let chief = before.iter().find(|pod| pod.text("/spec/hostname") == "chief-0").unwrap();
    story.object(POD, chief.name()).ends("Failed");
    assert_eq!(roster(&group.runs(3), "initContainers"), expected(""));
    assert_eq!((group.pods_made(), behind(&story, &service.now()).len()), (4, 3));
    group.delete(&DeleteParams::default());
    service.disappears();
}

#[test]
fn a_name_that_no_service_could_have_gets_one_all_the_same() {
    let story = Story::real();
    let (name, subset) = (format!("1.{}", "g".repeat(61)), "s".repeat(63));
    let group = story.submit(meeting(&name, 2, pod(1)).unlabelled().set("/spec/subsets/0/name", subset.into()));
    let pods = group.runs(2);
    let service = story.object(SERVICE, pods[0].text("/spec/subdomain")).now();
    assert_eq!((behind(&story, &service).len(), roster(&pods, "containers").len()), (2, 2));
}

#[test]
fn it_needs_templates_and_cannot_be_added_later() {
    let story = Story::real();
    let refusal = story.all(POD_GROUP).create(gathering("all", 2).spec(json!({"rendezvous": {}})).body).unwrap_err();
    assert_mentions(&format!("{refusal:#}"), "rendezvous needs a template in every subset");
    let refusal = story.create(gang("plain", 1, pod(1))).try_edit(json!({"rendezvous": {}})).unwrap_err();
    assert_mentions(&format!("{refusal:#}"), "rendezvous cannot be changed");
}

#[test]
fn anothers_service_is_left_alone_and_the_group_says_so_and_evicts_nobody() {
    let story = Story::begin();
    story.open(queue("main", 1).preempting());
    let low = story.run(job("low", 1, pod(1)).priority("low"), 1);
    let groups = [meeting("queued", 1, pod(1)).priority("high"), meeting("free", 1, pod(1)).unlabelled()];
    let blocked = groups.map(|group| {
        let theirs = story.create(manifest(SERVICE, group.body.name()).spec(json!({"clusterIP": "None"})));
        let (before, group) = (theirs.now(), story.submit(group));
        assert_mentions(&group.is_held("Misconfigured"), &format!("needs Service {}, and one of that", group.name));
        assert_eq!(theirs.now(), before);
        (group, theirs)
    });
    assert_eq!(low.workload().times("Evicted=True"), 0);

    for (group, theirs) in blocked {
        theirs.delete(&DeleteParams::default());
        group.runs(1);
        assert_eq!(theirs.now().text("/metadata/ownerReferences/0/uid"), group.uid);
        assert_eq!(group.now().number("/status/rollbacks"), 0);
    }
}

#[test]
fn a_member_that_never_stops_gives_up_its_name_to_its_replacement() {
    let story = Story::begin();
    story.open(queue("main", 3));
    let group = story.submit(meeting("train", 2, pod(1).stuck()));
    let lost = story.object(POD, group.runs(2)[0].name());
    group.reaches_phase("Running");
    lost.delete(&DeleteParams::default());
    lost.until("has left the Service", |pod| pod.label("muster.dev/rendezvous").is_empty());
    group.until("is whole again", |group| group.phase() == "Running" && group.number("/status/replacements") == 1);

    let published = behind(&story, &story.object(SERVICE, "train").now());
    let mut names = Vec::from_iter(published.iter().map(|pod| pod.text("/spec/hostname")));
    names.sort();
    assert_eq!(names, ["worker-0", "worker-1"]);
    group.let_exit();
}
