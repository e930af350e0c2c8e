//! How long finished Workloads are kept.

use crate::support::*;

#[test]
fn a_finished_workload_is_deleted_after_its_time_and_its_owner_stays_done() {
    let story = Story::alone();
    story.open(queue("main", 4));
    let earlier = story.run(job("earlier", 1, pod(1)), 1);
    let running = story.run(job("running", 1, pod(1)), 1);
    earlier.finish();
    earlier.workload().reaches("Finished=True");
    story.kill_muster();
    story.start_muster(&["--finished-workload-retention-seconds=3"]);

    let done =
        [job("job", 1, pod(1).running_for(0)), gang("group", 2, pod(1).running_for(0))].map(|work| story.submit(work));
    for work in &done {
        let finished = work.workload().once_showed("Finished=True");
        work.workload().disappears();
        let at = finished.items("/status/conditions").iter().find(|condition| condition["type"] == "Finished").unwrap();
        assert!(now().as_second() >= seconds_at(at, "/lastTransitionTime") + 3);
    }
    earlier.workload().disappears();
    story.settle();
    let left = story.all(WORKLOAD).list("").unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|workload| workload.name())), [running.workload().name]);
    assert_eq!(done.each_ref().map(Work::pods_made), [1, 2]);
}
