//! A PodGroup of pods that others create: they are gated as they come, and released together.

use muster_e2e::wait;

use crate::support::*;

const SHORT: &str = "PodGroupScheduled=False/WaitingForMembers";

#[test]
fn members_may_come_before_their_group_and_are_released_once_all_exist() {
    let story = Story::begin();
    let main = story.open(queue("main", 3));
    let mut members = story.members("group", 0..2, &pod(1));
    let group = story.submit(gathering("group", 3));
    group.reaches(SHORT);
    story.keeps_gated(&members);
    main.reserves(0);

    members.extend(story.members("group", 2..3, &pod(1)));
    let admitted = group.workload().once_showed("Admitted=True");
    for member in &members {
        assert!(member.is_released().revision() > admitted.revision());
    }
    assert!(group.reaches_phase("Running").shows("PodGroupScheduled=True"));
    main.reserves(3);

    // One that is done early is no loss to the others.
    members[0].ends("Succeeded");
    story.settle();
    group.runs(2);
    group.finish();
    group.reaches_phase("Succeeded");
    main.reserves(0);
}

#[test]
fn each_subset_needs_its_own_minimum() {
    let story = Story::begin();
    let subsets = json!([{"name": "leader", "replicas": 1}, {"name": "worker", "replicas": 3, "minMember": 2}]);
    let group = story.submit(manifest(POD_GROUP, "group").spec(json!({"subsets": subsets})));
    let of = |subset| pod(1).labelled("muster.dev/subset", subset);

    let workers = story.members("group", 0..3, &of("worker"));
    group.reaches(SHORT);
    story.keeps_gated(&workers);
    story.members("group", 3..4, &of("leader"));
    group.runs(4);
}

#[test]
fn members_stay_gated_until_nodes_have_room_for_all() {
    let story = Story::begin();
    story.add_nodes_of(&[4]);
    let group = story.submit(gathering("group", 2).unlabelled().never_retrying());
    let members = story.members("group", 0..2, &pod(3).on(&story));
    group.until("says that one fits", |group| {
        group.shows("PodGroupScheduled=False/WaitingForNodes")
            && group.message("PodGroupScheduled").starts_with("1 of 2 pods fit.")
    });
    story.keeps_gated(&members);

    story.add_nodes(&[story.node("late", 4)]);
    group.runs(2);
}

#[test]
fn a_gated_member_is_counted_once_against_the_resource_quota() {
    let story = Story::begin().never_above(5, "cpu");
    story.open(queue("main", 5));
    let quota = story.resource_quota(5, "cpu");
    story.members("group", 0..1, &pod(3));
    quota.until("charges the gated pod", |quota| millis(&quota["status"]["used"]["requests.cpu"]) == 3000);

    assert_eq!(story.run(gathering("group", 1), 1).workload().charge("cpu"), 3000);
}

#[test]
fn the_oldest_members_start_together_and_further_ones_one_by_one() {
    let story = Story::begin();
    let main = story.open(queue("main", 2));
    let oldest = story.members("group", 5..7, &pod(1));
    story.next_second();
    let further = story.members("group", 0..1, &pod(1));
    let group = story.submit(gathering("group", 2));

    oldest.iter().for_each(|member| drop(member.is_released()));
    assert_eq!(group.workload().charge("cpu"), 2000);
    let own = further[0].own_workload();
    own.waits_for("WaitingForQuota");
    assert_eq!(own.now().text("/spec/queueName"), "main");
    story.keeps_gated(&further);

    let [larger, _] = queue("main", 3).manifests(&story);
    main.edit(larger.body["spec"].clone());
    further[0].is_released();
    main.reserves(3);
}

#[test]
fn a_replacement_takes_the_place_of_a_lost_member_in_the_reservation() {
    let story = Story::begin();
    let main = story.open(queue("main", 2));
    let group = story.submit(gathering("group", 2));
    let members = story.members("group", 0..2, &pod(1));
    group.runs(2);
    let rival = story.submit(job("rival", 1, pod(1)));

    members[0].ends("Failed");
    story.members("group", 2..3, &pod(1))[0].is_released();
    group.runs(2);
    rival.is_held("WaitingForQuota");
    assert_eq!(group.workload().times("Admitted=True"), 1);
    main.reserves(2);
}

#[test]
fn of_two_half_gathered_groups_that_fill_a_resource_quota_the_younger_gives_up_the_pods_that_are_made_again() {
    let story = Story::real().never_above(4, "cpu");
    story.resource_quota(4, "cpu");
    let half_gather = |name, members| {
        let group = gathering(name, 3).unlabelled().never_retrying().spec(json!({"gatherTimeoutSeconds": 3}));
        (story.submit(group), story.members(name, 0..members, &pod(1)))
    };
    let (older, kept) = half_gather("older", 2);
    story.keeps_gated(&kept);
    let (younger, spared) = half_gather("younger", 1);
    let maker = story.create(replicated(DEPLOYMENT, "maker", 1, pod(1).member_of("younger")));

    younger.once_showed("PodGroupScheduled=False/GatherTimeout");
    wait::until("a pod is given up", || Ok((story.history().pods("younger").len() > 2).then_some(()))).unwrap();
    maker.edit(json!({"replicas": 0}));
    younger.until("backs off", |group| !group.at("/status/nextAttemptTime").is_null());
    let last = bare("last", pod(1).member_of("older"));
    wait::until("the ResourceQuota takes the last member", || Ok(story.all(POD).create(last.body.clone()).ok()))
        .unwrap();
    older.runs(3);
    assert_eq!(older.times("PodGroupScheduled=False/GatherTimeout"), 0);
    assert!(!spared[0].now().is_terminating());
}

#[test]
fn a_preempted_group_gathers_the_pods_that_its_controller_makes_again() {
    let story = Story::real();
    story.open(queue("main", 2).preempting());
    let group = story.submit(gathering("group", 2).priority("low"));
    story.create(replicated(DEPLOYMENT, "workers", 2, pod(1).member_of("group")));
    let before = group.runs(2);

    let urgent = story.run(job("urgent", 1, pod(1)).priority("high"), 1);
    let admitted = urgent.workload().once_showed("Admitted=True");
    let live = story.history().up_to(&admitted).live_pods("group");
    assert!(live.iter().all(|pod| before.iter().all(|old| old.uid() != pod.uid())), "a member outlived its quota");
    story.has_pods(1, 2);

    urgent.finish();
    group.runs(2);
    assert_eq!(group.pods_made(), 4);
}

#[test]
fn a_rollback_fails_a_group_whose_members_nobody_would_make_again() {
    let story = Story::begin();
    let main = story.open(queue("main", 2));
    let group = story.submit(gathering("group", 2).spec(json!({"scheduleTimeoutSeconds": 2})));
    story.members("group", 0..1, &pod(1));
    story.members("group", 1..2, &pod(1).never_scheduled());

    assert!(group.reaches_phase("Failed").shows("PodGroupScheduled=False/NoOwner"));
    group.runs(0);
    main.reserves(0);
}

#[test]
fn members_of_different_priorities_wait_and_the_classes_are_named() {
    let story = Story::begin();
    story.open(queue("main", 2));
    let group = story.submit(gathering("group", 2));
    let classes = [("one", 1), ("other", 2)].map(|(name, value)| {
        story.create(manifest(PRIORITY_CLASS, &story.global(name)).with(json!({"value": value}))).name
    });
    let members = classes.each_ref().map(|class| {
        let member = bare(class, pod(1).member_of("group").spec(json!({"priorityClassName": class})));
        // The API server refuses the pod until its own cache has the class.
        wait::until("the class is known", || Ok(story.all(POD).dry_run(member.body.clone()).ok())).unwrap();
        story.create(member)
    });

    let waiting = group.reaches("PodGroupScheduled=False/Misconfigured");
    classes.iter().for_each(|class| assert_mentions(waiting.message("PodGroupScheduled"), class));
    story.keeps_gated(&members);
}

#[test]
fn a_release_that_a_kill_cuts_short_is_completed_by_the_next_process() {
    let story = Story::alone();
    let main = story.open(queue("main", 4));
    let members = story.members("group", 0..4, &pod(1));
    let stall = story.stall("UPDATE", "pods", "request.name == 'group-3' && !has(object.spec.schedulingGates)", 30);
    let group = story.submit(gathering("group", 4));
    stall.catches(1);
    members[0].is_released();

    story.kill_muster();
    drop(stall);
    story.keeps_gated(&members[3..]);
    story.start_muster(&[]);
    group.runs(4);
    assert_eq!(group.reaches_phase("Running").number("/status/rollbacks"), 0);
    assert_eq!(group.workload().times("Admitted=True"), 1);
    assert_eq!(story.workloads_made().len(), 1);
    main.reserves(4);
}
