//! Work that runs when Muster arrives is charged, and not stopped.

use crate::support::*;

#[test]
fn running_jobs_without_quota_are_charged_before_anything_is_admitted() {
    let story = Story::alone().without_webhook().never_above(4, "cpu");
    let main = story.open(queue("main", 2).preempting());
    let placed = story.run(job("placed", 2, pod(1)).priority("low"), 2);
    let waiting = story.submit(job("waiting", 1, pod(1)).priority("low"));
    let released = story.submit(job("released", 1, pod(1)).priority("low"));
    released.workload().waits_for("WaitingForQuota");
    story.kill_muster();
    let lost = placed.workload();
    story.all(WORKLOAD).patch(&lost.name, &json!({"metadata": {"finalizers": null}})).unwrap();
    lost.delete(&DeleteParams::default());
    let unplaced = story.run(job("unplaced", 1, pod(1)).spec(json!({"suspend": false})).priority("medium"), 1);
    released.edit(json!({"suspend": false}));
    released.runs(1);
    story.next_second();

    story.start_muster(&[]);
    main.reserves(4);
    assert_eq!([lost.charge("cpu"), unplaced.workload().charge("cpu")], [2000, 1000]);
    assert_eq!([&placed, &unplaced, &released, &waiting].map(Work::pods_made), [2, 1, 1, 0]);

    let urgent = story.run(job("urgent", 1, pod(2)).priority("high"), 1);
    urgent.finish();
    unplaced.runs(1);
    assert_eq!(unplaced.workload().times("Evicted=True/Preempted"), 1);
}
