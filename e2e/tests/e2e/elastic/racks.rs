//! Elastic work on a flavor with a topology.

use super::*;

#[test]
fn further_pods_get_domains_and_a_shrink_gives_its_nodes_away() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let train = story.submit(elastic("train", 1, pod(4)).indexed());
    train.runs_on("a1");
    scale(&train, 3);
    train.runs_on("a1 a2 a3");

    scale(&train, 1);
    train.runs(1);
    let other = story.submit(job("other", 1, pod(4)));
    other.runs_on("a2");
    scale(&train, 2);
    train.runs_on("a1 a3");
    assert_eq!((train.workload().domains(), train.pods_made()), ("a1 a3".into(), 4));
}

#[test]
fn it_waits_for_room_in_its_required_rack() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1 b2 b3"));
    let train = story.submit(elastic("train", 1, pod(4).within(RACK)).indexed());
    train.runs_on("a1");
    let other = story.submit(job("other", 1, pod(4)));
    other.runs_on("a2");
    scale(&train, 2);
    has(&story, &train, 1, 1);
    assert!(!growth(&story, &train.workload()).now().has_admission());
    other.finish();
    train.runs_on("a1 a2");
}

#[test]
fn work_that_starts_empty_is_placed_as_it_grows() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 b2"));
    let train = story.submit(elastic("train", 0, pod(4).within(RACK)).indexed());
    train.until("is started", |job| job["spec"]["suspend"] == false);
    scale(&train, 2);
    train.runs_on("b1 b2");
}
