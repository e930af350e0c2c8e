//! Work whose queue allows it starts again on other nodes, so that a rack comes free.

use super::in_a_rack;
use crate::{
    adapted::three_pods,
    queue_policy::tune,
    support::{frameworks::*, *},
};

/// Runs work of up to three CPUs that is left alone in the rack `a`. The only other room for it is on `b1`.
#[track_caller]
fn strand_in_a_rack(story: &Story, manifest: Manifest, pods: usize) -> Work<'_> {
    tune(story, "main", json!({"asVictim": {"movable": true}}));
    story.open(story.racks("a1 a2"));
    let small = story.run(manifest.priority("high"), pods);
    story.add_racked("b1");
    small
}

/// It was stopped once, and held its quota from first to last.
#[track_caller]
fn assert_moved_once(work: &Work) {
    let workload = work.workload();
    assert_eq!(["Evicted=True/Moved", "Evicted=True", "QuotaReserved=True"].map(|it| workload.times(it)), [1; 3]);
    workload.reaches("Admitted=True");
}

#[test]
fn a_job_a_pod_group_and_a_job_set_make_way_for_work_of_lower_priority() {
    let all = [job("small", 3, pod(1)), gang("small", 3, pod(1)), three_pods(JOB_SET, "small", pod(1))];
    for manifest in all {
        let story = Story::begin();
        let _controller = story.stand_in_for(&[JOB_SET]);
        let small = strand_in_a_rack(&story, manifest, 3);
        story.submit(job("wide", 2, in_a_rack()).priority("low")).runs_on("a1 a2");
        small.runs_on("b1 b1 b1");
        assert_moved_once(&small);
    }
}

#[test]
fn both_places_stay_taken_across_a_crash() {
    for manifest in [job("small", 1, pod(3).lingering()), gang("small", 1, pod(3).lingering())] {
        let story = Story::alone();
        let small = strand_in_a_rack(&story, manifest, 1);
        let wide = story.submit(job("wide", 2, in_a_rack()));
        small.drains(1);
        story.kill_muster();
        story.start_muster(&[]);
        let other = story.submit(job("other", 1, pod(2)));
        other.is_held("WaitingForNodes");
        story.kill_muster();
        small.let_exit();
        small.runs(0);
        story.start_muster(&[]);
        wide.runs_on("a1 a2");
        small.runs_on("b1");
        assert_moved_once(&small);
        assert_eq!(other.pods_made(), 0);
    }
}

#[test]
fn work_that_has_just_moved_stays_also_after_a_crash() {
    let story = Story::alone();
    let small = strand_in_a_rack(&story, job("small", 1, pod(3)), 1);
    let wide = story.run(job("wide", 2, in_a_rack()), 2);
    small.runs_on("b1");
    wide.finish();
    story.kill_muster();
    story.start_muster(&[]);
    story.submit(job("choosy", 1, pod(4).at("b1"))).is_held("WaitingForNodes");
    assert_moved_once(&small);
}

#[test]
fn work_whose_new_node_fails_during_the_move_is_not_sent_there() {
    let story = Story::begin();
    let small = strand_in_a_rack(&story, job("small", 1, pod(3).lingering()), 1);
    let wide = story.submit(job("wide", 2, in_a_rack()));
    small.drains(1);
    story.cordon("b1");
    story.add_racked("c1");
    small.let_exit();
    wide.runs_on("a1 a2");
    small.runs_on("c1");
}

#[test]
fn work_that_is_deactivated_during_the_move_gives_its_quota_and_its_new_place_back() {
    let story = Story::begin();
    let small = strand_in_a_rack(&story, job("small", 1, pod(3).lingering()), 1);
    let wide = story.submit(job("wide", 2, in_a_rack()));
    small.drains(1);
    small.workload().edit(json!({"active": false}));
    small.let_exit();
    wide.runs_on("a1 a2");
    story.submit(job("next", 1, pod(4))).runs_on("b1");
    assert_eq!((small.pods_made(), small.workload().now().has_admission()), (1, false));
}

#[test]
fn a_pod_group_that_has_given_back_a_members_quota_is_not_moved() {
    let story = Story::begin();
    let small = strand_in_a_rack(&story, gang("small", 3, pod(1)), 3);
    small.end(&small.runs(3)[0], "Succeeded");
    small.workload().until("gives it back", |it| !it.items("/status/reclaimablePods").is_empty());
    story.submit(job("wide", 2, in_a_rack())).is_held("WaitingForNodes");
    assert_eq!(small.workload().times("Evicted=True"), 0);
}

#[test]
fn a_pod_group_that_gave_back_quota_as_it_was_moved_queues_again_without_a_second_eviction() {
    let story = Story::begin();
    let small = strand_in_a_rack(&story, gang("small", 3, pod(1).lingering()), 3);
    let wide = story.submit(job("wide", 2, in_a_rack()));
    small.drains(3);
    let stored = small.workload().now();
    let reclaimable = json!([{"name": stored.text("/spec/podSets/0/name"), "count": 1}]);
    story.all(WORKLOAD).patch_status(stored.name(), json!({"reclaimablePods": reclaimable})).unwrap();
    small.let_exit();
    wide.runs_on("a1 a2");
    small.runs_on("b1 b1 b1");
    assert_eq!(small.workload().times("Evicted=True"), 1);
}

#[test]
fn a_pod_that_nobody_would_make_again_is_not_moved() {
    let story = Story::begin();
    tune(&story, "main", json!({"asVictim": {"movable": true}}));
    story.open(story.racks("a1 a2"));
    let plain = story.create(bare("plain", pod(1)).queue("main"));
    plain.is_released();
    story.add_racked("b1");
    story.submit(job("wide", 2, in_a_rack())).is_held("WaitingForNodes");
    assert!(!plain.now().is_terminating());
}

#[test]
fn a_disruption_budget_forbids_a_move() {
    let story = Story::real();
    let small = strand_in_a_rack(&story, job("small", 1, pod(1).labelled("app", "small")), 1);
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "small"}}});
    let budget = story.create(manifest(DISRUPTION_BUDGET, "small").spec(budget));
    budget.until("counts its pod", |it| it.at("/status/currentHealthy") == 1);
    story.settle();
    let wide = story.submit(job("wide", 2, in_a_rack()));
    story.let_pass(3);
    wide.is_held("WaitingForNodes");
    budget.delete(&DeleteParams::default());
    wide.runs_on("a1 a2");
    assert_moved_once(&small);
}
