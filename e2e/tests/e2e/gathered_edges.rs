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

#[test]
fn a_rollout_leaves_a_group_charged_for_its_pods_and_no_more() {
    let story = Story::real();
    let main = story.open(queue("main", 8));
    let group = story.submit(gathering("group", 2));
    let template = |cpus, version| pod(cpus).member_of("group").labelled("version", version);
    let server = story.create(replicated(DEPLOYMENT, "server", 2, template(1, "first")));
    group.reaches_phase("Running");

    // Pods of the same size move into the group's own reservation, and larger ones stand in for it.
    for (cpus, version, workloads) in [(1, "second", 1), (2, "third", 3)] {
        server.edit(replicated(DEPLOYMENT, "server", 2, template(cpus, version)).body["spec"].clone());
        muster_e2e::wait::until(&format!("only the {version} version is left"), || {
            let pods = story.all(POD).list("")?;
            let is_new = |pod: &Value| pod.label("version") == version && pod.phase() == "Running";
            Ok((pods.len() == 2 && pods.iter().all(is_new) && story.all(WORKLOAD).list("")?.len() == workloads)
                .then_some(()))
        })
        .unwrap();
        main.reserves((2 * cpus).into());
    }
    let kept = group.runs(2);
    story.object(POD, kept[0].name()).delete(&DeleteParams::default());
    story.object(POD, kept[0].name()).disappears();
    assert!(group.runs(2).iter().any(|pod| pod.uid() == kept[1].uid()));
    assert_eq!(group.workload().times("Evicted=True"), 0);
}

#[test]
fn a_larger_replacement_costs_the_other_members_nothing() {
    let story = Story::begin();
    let main = story.open(queue("main", 3));
    let group = story.submit(gathering("group", 2));
    let members = story.members("group", 0..2, &pod(1));
    group.reaches_phase("Running");
    members[0].ends("Failed");
    story.members("group", 2..3, &pod(2))[0].is_released();
    group.reaches("PodGroupScheduled=True");
    main.reserves(3);
    assert!(!members[1].now().is_terminating());
}

#[test]
fn min_resources_are_reserved_for_the_members_that_a_driver_goes_on_to_create() {
    let story = Story::begin();
    let main = story.open(queue("main", 2).spec(json!({"queueingStrategy": "StrictFIFO"})));
    let submit = |name| {
        let group = story.submit(gathering(name, 1).annotated("muster.dev/min-resources", r#"{"cpu": "2"}"#));
        (group, story.members(name, 0..1, &pod(1)))
    };
    let (first, _) = submit("first");
    first.reaches_phase("Running");
    let (second, driver) = submit("second");
    second.reaches("PodGroupScheduled=False/WaitingForQuota");

    story.members("first", 1..2, &pod(1))[0].is_released();
    main.reserves(2);
    story.keeps_gated(&driver);
    first.finish();
    second.reaches_phase("Running");

    // A member that is too large for what was set aside queues by itself, and does not wait behind idle quota.
    story.members("second", 1..2, &pod(2))[0].own_workload().waits_for("WaitingForQuota");
    main.reserves(1);
}

#[test]
fn a_group_whose_members_all_succeeded_as_it_was_evicted_succeeds() {
    let story = Story::alone();
    story.open(queue("main", 2));
    let group = story.submit(gathering("group", 2));
    let members = story.members("group", 0..2, &pod(1));
    group.reaches_phase("Running");
    story.kill_muster();
    group.finish();
    members.iter().for_each(|member| drop(member.reaches_phase("Succeeded")));
    // As Muster writes it while its watch of pods lags.
    story.all(POD_GROUP).patch_status("group", json!({"phase": "Pending", "subsets": null})).unwrap();
    story.start_muster(&[]);
    group.reaches_phase("Succeeded");
    group.workload().reaches("Finished=True/Succeeded");
}
