//! A Workload's priority follows its WorkloadPriorityClass.

use crate::support::*;

#[test]
fn a_class_that_is_made_again_or_changed_while_muster_is_down_is_followed_and_a_hand_edit_is_kept() {
    let story = Story::alone();
    let class = |value: i32| manifest(WORKLOAD_PRIORITY_CLASS, &story.global("class")).with(json!({"value": value}));
    let first = story.create(class(1000));
    let classed = story.submit(job("classed", 1, pod(1)).priority(&first.name)).workload();
    let edited = story.submit(job("edited", 1, pod(1)).priority("low")).workload();
    let has = |priority| classed.until("follows", |workload| workload.number("/spec/priority") == priority);
    has(1000);
    edited.edit(json!({"priority": 77}));

    first.delete(&DeleteParams::default());
    let second = story.create(class(1));
    has(1);
    story.kill_muster();
    story.all(WORKLOAD_PRIORITY_CLASS).patch(&second.name, &json!({"value": 5})).unwrap();
    story.start_muster(&[]);
    has(5);
    assert_eq!(edited.now().number("/spec/priority"), 77);
}

#[test]
fn work_of_one_class_does_not_preempt_itself_when_the_class_changes() {
    let story = Story::begin();
    let class = story.create(manifest(WORKLOAD_PRIORITY_CLASS, &story.global("class")).with(json!({"value": 10})));
    story.open(queue("main", 1).preempting());
    let running = story.run(job("running", 1, pod(1)).priority(&class.name), 1).workload();
    let waiting = story.submit(job("waiting", 1, pod(1)).priority(&class.name)).workload();
    waiting.waits_for("WaitingForQuota");

    // Whichever of the two is written first, one of these puts the waiting one ahead for a moment.
    for value in [20, 5] {
        story.all(WORKLOAD_PRIORITY_CLASS).patch(&class.name, &json!({"value": value})).unwrap();
        for workload in [&running, &waiting] {
            workload.until("follows", |workload| workload.number("/spec/priority") == value);
        }
    }
    story.settle();
    assert_eq!(waiting.times("muster.dev/QuotaClaimed=True"), 0);
    assert_eq!(running.times("Evicted=True"), 0);
}
