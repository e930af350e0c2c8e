//! What queues say about themselves, and what keeps them from being deleted.

use crate::support::*;

#[test]
fn queues_show_usage_borrowing_and_counts() {
    let story = Story::begin().never_above(4, "cpu");
    let main = story.open(queue("main", 2).cohort("all"));
    story.open(queue("lender", 2).cohort("all"));
    story.run(job("running", 3, pod(1)), 3);
    story.submit(job("waiting", 1, pod(2)));

    for queue in [&main, &story.object(LOCAL_QUEUE, "main")] {
        queue.until("counts both jobs", |queue| {
            let counts =
                ["pending", "reserving", "admitted"].map(|state| queue.number(&format!("/status/{state}Workloads")));
            counts == [1, 1, 1] && millis(queue.at("/status/flavorsUsage/0/resources/0/total")) == 3000
        });
    }
    assert_eq!(millis(main.reserves(3).at("/status/flavorsReservation/0/resources/0/borrowed")), 1000);
}

#[test]
fn a_queue_is_inactive_until_what_it_names_exists() {
    let story = Story::begin();
    let flavor = story.global("late");
    let [cluster_queue, local_queue] = queue("main", 0).flavors(&[&flavor], &[("cpu", "1")]).manifests(&story);

    let local_queue = story.create(local_queue);
    local_queue.reaches("Active=False/ClusterQueueDoesNotExist");
    let cluster_queue = story.create(cluster_queue);
    assert_mentions(cluster_queue.reaches("Active=False/FlavorNotFound").message("Active"), &flavor);
    local_queue.reaches("Active=False/ClusterQueueIsInactive");

    story.create(manifest(RESOURCE_FLAVOR, &flavor).spec(json!({})));
    local_queue.reaches("Active=True/Ready");
}

#[test]
fn a_queue_and_its_flavor_outlast_the_work_that_uses_them() {
    let story = Story::begin();
    let flavor = story.create(manifest(RESOURCE_FLAVOR, &story.global("used")).spec(json!({})));
    let main = story.open(queue("main", 0).flavors(&[&flavor.name], &[("cpu", "1")]));
    let running = story.run(job("running", 1, pod(1)), 1);

    for guarded in [&flavor, &main] {
        guarded.until("has its finalizer", |object| {
            object.items("/metadata/finalizers") == ["kueue.x-k8s.io/resource-in-use"]
        });
        guarded.delete(&DeleteParams::default());
    }
    main.reaches("Active=False/Terminating");
    story.settle();
    assert!(flavor.now().is_terminating() && main.now().is_terminating());

    running.finish();
    main.disappears();
    flavor.disappears();
}

#[test]
fn a_queue_with_more_quotas_than_a_status_has_room_for_lists_those_in_use() {
    // Objects of this size would slow the other stories down.
    let story = Story::real_alone();
    let resource = |group, at| if (group, at) == (0, 0) { "cpu".into() } else { format!("a.io/r{group}-{at}") };
    let groups = Vec::from_iter((0..16).map(|group| {
        let covered: Vec<String> = (0..64).map(|at| resource(group, at)).collect();
        let quotas = Vec::from_iter(covered.iter().map(|name| json!({"name": name, "nominalQuota": 1})));
        let flavors =
            (0..16).map(|at| story.create(manifest(RESOURCE_FLAVOR, &story.global(&format!("{group}-{at}")))));
        let flavors = Vec::from_iter(flavors.map(|flavor| json!({"name": flavor.name, "resources": quotas})));
        json!({"coveredResources": covered, "flavors": flavors})
    }));
    let main = story.open(queue("main", 0).spec(json!({"resourceGroups": groups})));
    let work = story.run(job("work", 1, pod(1)), 1);

    for queue in [&main, &story.object(LOCAL_QUEUE, "main")] {
        assert_eq!(queue.reserves(1).items("/status/flavorsReservation").len(), 1);
    }
    assert_mentions(main.now().message("Active"), "lists only the quotas in use");
    work.finish();
    main.delete(&DeleteParams::default());
    main.disappears();
}
