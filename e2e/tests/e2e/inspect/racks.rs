//! What people are told of work in a topology.

use super::tenant::tenant;
use super::*;
use crate::provisioning::{activate, autoscaler_sets, request};
use crate::queue_policy::tune;

/// With the nodes, flavors and queues of the story under their short names.
#[track_caller]
fn says(story: &Story, desk: &Desk, line: &str) -> String {
    desk.says(line).replace(&story.global(""), "")
}

#[test]
fn it_names_the_level_that_is_short_and_the_work_in_the_way() {
    let story = Story::real();
    story.open(story.racks("a1 a2 a3 b1 b2"));
    story.run(job("one", 1, pod(1).at("a3")).label("max-exec-time-seconds", "3600"), 1);
    story.run(job("two", 1, pod(1).at("a3")).label("max-exec-time-seconds", "7200"), 1);
    story.run(job("aside", 1, pod(1).at("b1")), 1);
    let desk = Desk::of_admin(&story);
    let train = job("train", 3, pod(4).within(RACK));
    let lines = [
        "needs room in one example.com/rack of flavor racks for 3 pods",
        "The best, east/a, has room for 2",
        "job/one 1 cpu on a3",
        "job/two 1 cpu on a3",
        "Ask for at most 2 pods",
        "Ask for example.com/rack as preferred",
        "Add nodes of flavor racks to example.com/rack east/a for at least 1 more pod of 4 cpu",
        "if work runs to its declared limits",
    ];
    assert_says(&says(&story, &desk, &format!("explain -f {}", desk.save(&train))), &lines);
    let train = story.submit(train);
    train.workload().waits_for("WaitingForNodes");
    assert_says(&says(&story, &desk, "explain train"), &lines);
    let answer = desk.data("explain train");
    let shortage = json!({
        "podSet": "main", "level": RACK, "best": "east/a", "needs": 3, "room": 2, "short": 1, "roomWhenEmpty": 3,
        "searchGaveUp": false,
    });
    assert_eq!((&answer["nodeShortage"], each(&answer, "/holders", "/name")), (&shortage, vec!["job/one", "job/two"]));
    assert!(
        (7000..7400).contains(&(seconds_at(&answer, "/estimatedStart") - seconds_at(&answer, "/since"))),
        "{answer:#}"
    );

    let fits = desk.save(&job("pair", 2, pod(4).within(RACK)));
    assert_says(
        &says(&story, &desk, &format!("explain -f {fits}")),
        &["would be admitted", "Where 2 pods in example.com/rack east/a on a1, a2"],
    );
    assert_says(
        &says(&story, &desk, "explain aside -o wide"),
        &["Where 1 pod in example.com/rack east/b on b1", "east/b/b1: 1 pod"],
    );
    story.add_racked("a4");
    train.runs(3);
}

#[test]
fn a_request_that_cannot_be_met_gets_a_remedy_and_no_estimate() {
    let story = Story::real();
    story.open(story.racks("a1 a2 a3"));
    story.declare(queue("lost", 0).flavors(&[&story.create(story.placing_flavor("gone")).name], &[("cpu", "9")]));
    story.run(job("brief", 1, pod(1)).label("max-exec-time-seconds", "600"), 1);
    let desk = Desk::of_admin(&story);
    for (work, reason, remedies) in [
        (
            job("wide", 4, pod(4).within(RACK)),
            "TopologyPlacementFailed",
            "Ask for at most 2 pods|Add nodes of flavor racks to example.com/rack east/a for at least 2 more pods of 4 cpu",
        ),
        (
            job("cut", 6, pod(4).within(RACK).sliced(3, RACK)),
            "TopologyPlacementFailed",
            "Add nodes of flavor racks to example.com/rack east/a for at least 6 more pods of 4 cpu, each 3 in one example.com/rack",
        ),
        (
            job("odd", 1, pod(1).within("example.com/row")),
            "NoMatchingFlavor",
            "Ask for one of the levels example.com/block, example.com/rack, kubernetes.io/hostname, to be considered for flavor racks",
        ),
        (job("lost", 1, pod(1)).queue("lost"), "Suspended", "Have Topology gone created"),
    ] {
        let answer = desk.data(&format!("explain -f {}", desk.save(&work)));
        let offered = Vec::from_iter(answer.items("/remedies").iter().map(|it| it.text(""))).join("|");
        assert_eq!(
            (answer.text("/reason"), &*offered.replace(&story.global(""), "")),
            (reason, remedies),
            "{answer:#}"
        );
        let rest = ["/estimatedStart", "/holders", "/startNote"].map(|field| answer.at(field));
        assert_eq!(json!(rest), json!([null, [], "unknown: waiting alone will not let it in"]));
    }
}

#[test]
fn work_that_has_lost_a_node_says_which_and_later_why_it_was_evicted() {
    let story = Story::real();
    story.open(story.racks("a1 a2"));
    let train = story.submit(job("train", 2, pod(4).within(RACK)).indexed());
    let pods = train.ranks(2);
    let fail = |rank: usize| {
        story.object(NODE, pods[rank].text("/spec/nodeName")).edit(json!({"unschedulable": true}));
        story.object(POD, pods[rank].name()).delete(&DeleteParams::default());
    };
    fail(1);
    train.workload().lists_unhealthy(&["a2"]);
    let (desk, tenant) = (Desk::of_admin(&story), tenant(&story));
    assert_says(
        &says(&story, &desk, "explain train"),
        &[
            "and lacks nodes",
            "Lacks It has lost a2",
            "east/a, has room for 0",
            "Bring a2 back",
            "to example.com/rack east/a for at least 1 more pod",
        ],
    );
    assert_says(&says(&story, &tenant, "explain train"), &["Lacks It has lost a2", "east/a on a1, a2"]);

    fail(0);
    train.workload().waits_for("TopologyPlacementFailed");
    assert_says(&says(&story, &desk, "explain train"), &["ago: It has lost a", "waiting alone will not let it in"]);
}

#[test]
fn a_delayed_assignment_waits_for_its_checks_and_then_for_nodes() {
    let story = Story::real();
    story.open(story.racks("").spec(activate(&story, json!({}))));
    let workload = story.submit(job("train", 2, pod(4).within(RACK))).workload();
    workload.reaches("QuotaReserved=True");
    let desk = Desk::of_admin(&story);
    assert_says(
        &desk.says("explain train"),
        &["for admission checks", "Its nodes are chosen once its admission checks have passed"],
    );

    autoscaler_sets(&story, &request(&story, &workload, 1), &["Provisioned"]);
    workload.reaches("Admitted=False/PendingDelayedTopologyRequests");
    assert_says(
        &desk.says("explain train"),
        &[
            "has passed its admission checks, and waits for nodes",
            "needs room in one example.com/rack",
            "unknown: it depends on when nodes have room",
        ],
    );
}

#[test]
fn a_move_is_shown_as_one_and_names_nobody_to_a_tenant() {
    let (story, other) = (Story::real(), Story::real());
    tune(&story, "main", json!({"asVictim": {"movable": true}}));
    story.open(story.racks("a1 a2"));
    other.open(queue("main", 0).flavors(&[&story.global("racks")], &[("cpu", "100")]));
    let small = story.run(job("small", 1, pod(3).lingering()), 1);
    story.add_racked("b1");
    let (desk, tenant) = (Desk::of_admin(&story), tenant(&story));
    let secret = job("secret", 2, pod(4).within(RACK));
    let to = "1 pod in example.com/rack east/b on b1";
    let asked = format!("explain -n {} -f {}", other.namespace, desk.save(&secret));
    let told = muster_e2e::wait::until("it has run for long enough to move", || {
        Ok(Some(says(&story, &desk, &asked)).filter(|told| told.contains("would move 1 workload")))
    });
    assert_says(
        &told.unwrap(),
        &["Moves job/small", "on a1", &format!("it keeps its quota, and starts again with {to}")],
    );

    let secret = other.submit(secret.label("max-exec-time-seconds", "3600"));
    small.drains(1);
    let by = format!("job/secret in {}", other.namespace);
    assert_says(
        &says(&story, &desk, "explain small"),
        &["is moving", &format!("Moves to {to}"), &format!("Moved for {by}")],
    );
    assert_says(&says(&story, &desk, "status"), &["MOVING FOR MAKES WAY FOR GOES TO job/small", &format!("{by} {to}")]);
    let claimant = says(&story, &desk, &format!("explain secret -n {}", other.namespace));
    assert_says(
        &claimant,
        &["the work that it moves has stopped", "Where 2 pods in example.com/rack east/a on a1, a2"],
    );
    for line in ["explain small -o json", "status -A -o json"] {
        let told = tenant.says(line);
        assert!(told.contains(&story.global("b1")) && !told.contains("secret"), "{told}");
        assert!(!told.replace(&other.global("main"), "").contains(&other.namespace), "{told}");
    }
    // The node that it goes to is not free once it has stopped, so this waits for the gang.
    let next = desk.data(&format!("explain -f {}", desk.save(&job("next", 1, pod(4)))));
    assert!(seconds_at(&next, "/estimatedStart") - seconds_at(&next, "/since") > 3600, "{next:#}");

    small.let_exit();
    secret.runs(2);
    small.runs_on("b1");
    assert_says(&says(&story, &desk, "explain small"), &[&format!("Where {to}"), &format!("Moved for {by}")]);
    assert_eq!(desk.data("status")["moves"], json!([]));
}

#[test]
fn an_estimate_counts_on_a_move_to_come_and_not_on_the_node_that_it_takes() {
    let story = Story::real();
    tune(&story, "main", json!({"asVictim": {"movable": true}}));
    story.open(story.racks("a1 a2"));
    story.run(job("small", 1, pod(3).grace(600)), 1);
    story.add_racked("b1");
    story.run(job("timed", 1, pod(4).at("b1")).label("max-exec-time-seconds", "3600"), 1);
    story.submit(job("train", 2, pod(4).within(RACK)).priority("high")).workload().waits_for("WaitingForNodes");
    story.submit(job("next", 1, pod(4).at("b1"))).workload().waits_for("WaitingForNodes");
    let desk = Desk::of_admin(&story);
    let [train, next] = ["train", "next"].map(|name| desk.data(&format!("explain {name}")));
    assert!(
        (4100..4400).contains(&(seconds_at(&train, "/estimatedStart") - seconds_at(&train, "/since"))),
        "{train:#}"
    );
    assert_eq!(next["estimatedStart"], Value::Null);
}
