//! Gathered pods whose group is edited, has ended, or cannot take them.

use crate::support::*;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

#[test]
fn a_running_group_keeps_its_queue() {
    let story = Story::begin();
    story.open(queue("main", 2));
    let group = story.submit(gathering("group", 2));
    story.members("group", 0..2, &pod(1));
    group.reaches_phase("Running");
    for queue in [json!(null), json!("other")] {
        let edit = json!({"metadata": {"labels": {QUEUE: queue}}});
        let refusal = story.all(POD_GROUP).patch("group", &edit).unwrap_err();
        assert_mentions(&format!("{refusal:#}"), "cannot be changed or removed");
    }
}

#[test]
fn members_that_name_a_queue_are_charged_to_it_although_their_group_names_none() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let group = story.submit(gathering("group", 2).unlabelled());
    let members = story.members("group", 0..2, &pod(1).labelled(QUEUE, "main"));
    group.reaches("PodGroupScheduled=False/ExceedsMaxQuota");
    story.keeps_gated(&members);
}

#[test]
fn a_member_that_comes_after_its_group_has_succeeded_is_admitted_by_itself() {
    let story = Story::begin();
    let main = story.open(queue("main", 2));
    let group = story.submit(gathering("group", 2));
    story.members("group", 0..2, &pod(1));
    group.runs(2);
    group.finish();
    group.reaches_phase("Succeeded");
    story.members("group", 2..3, &pod(1))[0].is_released();
    group.runs(1);
    main.reserves(1);
}

#[test]
fn replacements_for_a_whole_gang_are_released_together() {
    let story = Story::begin();
    let group = story.submit(gathering("group", 2).unlabelled());
    let first = story.members("group", 0..2, &pod(1));
    group.reaches_phase("Running");
    first.iter().for_each(|member| member.ends("Failed"));
    group.reaches("PodGroupScheduled=False/Replacing");
    story.keeps_gated(&story.members("group", 2..3, &pod(1)));
    story.members("group", 3..4, &pod(1));
    group.runs(2);
}

#[test]
fn a_pod_whose_group_does_not_exist_says_so() {
    let story = Story::begin();
    let members = story.members("absent", 0..1, &pod(1));
    members[0].until("names the cause", |pod| {
        pod.at("/metadata/annotations")["muster.dev/waiting"] == "PodGroup absent does not exist"
    });
}

#[test]
fn anti_affinity_may_refer_to_the_labels_that_muster_adds() {
    let story = Story::begin();
    story.add_nodes_of(&[4, 4]);
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"muster.dev/pod-group": "apart"}}});
    let affinity = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    story.submit(gang("apart", 3, pod(1).on(&story).spec(affinity)).unlabelled()).lacks_nodes(2, 3);
}
