//! A gang that has started: its size, its pods, how it ends, and what losing a member does.

mod losses;

use muster_e2e::Change;

use crate::support::*;

#[test]
fn a_gang_runs_through_a_workload_that_it_owns() {
    let story = Story::real().never_above(4, "cpu");
    let main = story.open(queue("main", 4));
    let subsets = json!([
        {"name": "launcher", "replicas": 1, "template": pod(2).spec(json!({"restartPolicy": null})).0},
        {"name": "worker", "replicas": 2, "template": pod(1).0},
    ]);
    let train = story.submit(manifest(POD_GROUP, "train").queue("main").spec(json!({"subsets": subsets})));

    let mut members = Vec::new();
    for member in train.runs(3) {
        assert_eq!(member.text("/metadata/ownerReferences/0/uid"), train.uid);
        assert_eq!(member.text("/spec/restartPolicy"), "Never");
        members.push(format!("{} {}", member.label("muster.dev/subset"), member.label("muster.dev/index")));
    }
    members.sort();
    assert_eq!(members, ["launcher 0", "worker 0", "worker 1"]);

    let workload = train.workload();
    let suffix = workload.name.strip_prefix("podgroup-train-").expect(&workload.name);
    assert!(suffix.len() == 5 && suffix.chars().all(|digit| digit.is_ascii_hexdigit()), "{suffix}");
    assert_eq!(workload.now().text("/metadata/ownerReferences/0/uid"), train.uid);
    assert_eq!(workload.charge("cpu"), 4000);
    assert!(train.reaches_phase("Running").shows("PodGroupScheduled=True"));
    train.until("counts its workers", |group| group.number("/status/subsets/1/running") == 2);

    train.finish();
    train.reaches_phase("Succeeded");
    workload.reaches("Finished=True/Succeeded");
    main.reserves(0);
}

#[test]
fn an_elastic_gang_grows_to_the_tighter_of_its_limits_and_is_charged_for_it() {
    for (queue_cpus, namespace_cpus) in [(8, 5), (5, 8)] {
        let story = Story::begin().never_above(5, "cpu");
        story.resource_quota(namespace_cpus, "cpu");
        let main = story.open(queue("main", queue_cpus));

        let elastic = story.run(gang("elastic", 8, pod(1)).needing(3), 5);
        assert_eq!(elastic.reaches_phase("Running").number("/status/subsets/0/size"), 5);
        assert_eq!(elastic.workload().charge("cpu"), 5000);
        main.reserves(5);
    }
}

#[test]
fn its_size_stays_fixed_when_more_room_appears() {
    let story = Story::begin().never_above(5, "cpu");
    let quota = story.resource_quota(5, "cpu");
    let elastic = story.run(gang("elastic", 8, pod(1)).needing(3).unlabelled(), 5);

    quota.edit(json!({"hard": {"requests.cpu": "8"}}));
    story.settle();
    assert_eq!(elastic.pods_made(), 5);
}

/// Runs a gang of three under `policy`, and ends one member with `outcome`.
fn lose_a_member<'s>(story: &'s Story, policy: &str, outcome: &str) -> (Work<'s>, Vec<Change>) {
    story.open(queue("main", 3));
    let group = story.submit(gang("group", 3, pod(1)).spec(json!({"onMemberLoss": policy})));
    let members = group.runs(3);
    group.reaches_phase("Running");
    group.end(&members[0], outcome);
    muster_e2e::wait::until("the member has ended", || {
        let live = story.history().live_pods("group");
        Ok(live.iter().all(|pod| pod.uid() != members[0].uid()).then_some(()))
    })
    .unwrap();
    (group, members)
}

fn in_common(before: &[Change], after: &[Change]) -> usize {
    after.iter().filter(|pod| before.iter().any(|old| old.uid() == pod.uid())).count()
}

#[test]
fn replace_makes_one_new_pod_and_keeps_the_rest() {
    let story = Story::begin().never_above(3, "cpu");
    let (group, before) = lose_a_member(&story, "Replace", "Failed");
    assert_eq!(in_common(&before, &group.runs(3)), 2);
    assert_eq!(group.pods_made(), 4);
}

#[test]
fn requeue_starts_the_whole_gang_again() {
    let story = Story::begin().never_above(3, "cpu");
    let (group, before) = lose_a_member(&story, "Requeue", "Failed");
    assert_eq!(in_common(&before, &group.runs(3)), 0);
}

#[test]
fn fail_ends_the_gang_and_frees_its_quota() {
    let story = Story::begin().never_above(3, "cpu");
    let (group, _) = lose_a_member(&story, "Fail", "Failed");
    group.reaches_phase("Failed");
    story.submit(job("next", 1, pod(3))).runs_after(1, &group);
}

#[test]
fn a_member_that_succeeds_is_no_loss() {
    let story = Story::begin().never_above(3, "cpu");
    let (group, before) = lose_a_member(&story, "Fail", "Succeeded");
    story.settle();
    assert_eq!(in_common(&before, &group.runs(2)), 2);
    assert_eq!(group.now().phase(), "Running");
}

#[test]
fn a_template_with_a_misspelt_field_is_refused() {
    let misspelt = |container: Value| gang("group", 1, pod(1).spec(json!({"containers": [container]})));
    let cases = [
        (misspelt(json!({"name": "main", "image": "simulated", "comand": ["train"]})), "containers[0].comand"),
        (misspelt(container("main", json!({"request": {"cpu": "1"}}))).unlabelled(), "resources.request"),
    ];
    let story = Story::real();
    for (group, field) in cases.clone() {
        assert_mentions(&format!("{:#}", story.all(POD_GROUP).create(group.body).unwrap_err()), field);
    }

    let (story, [_, (group, field)]) = (Story::real().without_webhook(), cases);
    let group = story.submit(group.never_retrying());
    assert_mentions(group.reaches("PodGroupScheduled=False/CreateRefused").message("PodGroupScheduled"), field);
    assert_eq!(group.pods_made(), 0);
}

#[test]
fn a_member_that_succeeds_is_not_run_again_however_soon_it_is_deleted() {
    let story = Story::begin();
    let group = story.run(gang("group", 2, pod(1)).unlabelled(), 2);
    group.reaches_phase("Running");
    let stall = story.stall("UPDATE", "podgroups/status", "true", 1);
    let done = story.object(POD, group.runs(2)[0].name());
    done.ends("Succeeded");
    done.delete(&DeleteParams::default());
    story.settle();
    drop(stall);
    group.until("counts the success", |group| group.number("/status/subsets/0/succeeded") == 1);
    assert_eq!((group.pods_made(), group.now().number("/status/replacements")), (2, 0));
}
