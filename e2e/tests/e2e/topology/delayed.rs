//! Behind a ProvisioningRequest, domains are chosen only once the nodes have come.

use super::in_a_rack;
use crate::{
    provisioning::{activate, autoscaler_sets, request},
    support::*,
};

const DELAY: &str = "/status/admission/podSetAssignments/0/delayedTopologyRequest";

#[test]
fn quota_is_reserved_at_once_and_the_domains_follow_the_nodes() {
    for manifest in [job("train", 2, in_a_rack()), gang("train", 2, in_a_rack())] {
        let story = Story::begin();
        let selector = json!([{"key": "made-for", "valueFromProvisioningClassDetail": "Pool"}]);
        story.open(story.racks("").spec(activate(&story, json!({"podSetUpdates": {"nodeSelector": selector}}))));
        let train = story.submit(manifest);
        let workload = train.workload();
        assert_eq!(workload.reaches("QuotaReserved=True").text(DELAY), "Pending");

        // These are not the nodes that were made for it.
        story.add_racked("a1 a2");
        autoscaler_sets(&story, &request(&story, &workload, 1), &["Provisioned"]);
        workload.until("says that it lacks nodes", |it| {
            it.shows("Admitted=False/PendingDelayedTopologyRequests") && it.message("Admitted").contains("needs room")
        });
        assert_eq!((workload.domains(), train.pods_made()), (String::new(), 0));

        story.add_nodes(&["b1", "b2"].map(|name| story.racked(name, 4).labelled("made-for", "steady")));
        train.runs_on("b1 b2");
        assert_eq!((workload.now().text(DELAY), workload.times("Evicted=True")), ("Ready", 0));
    }
}

#[test]
fn two_that_are_provisioned_at_once_do_not_get_the_same_node_also_after_a_crash() {
    let story = Story::alone();
    story.open(story.racks("a1").spec(activate(&story, json!({}))));
    let both = ["one", "two"].map(|name| story.submit(job(name, 1, in_a_rack())));
    let requests = both.each_ref().map(|work| request(&story, &work.workload(), 1));
    story.kill_muster();
    requests.iter().for_each(|request| autoscaler_sets(&story, request, &["Provisioned"]));
    story.start_muster(&[]);
    story.has_pods(1, 0);
    story.add_racked("b1");
    let mut hosts = both.map(|work| work.hosts(1));
    hosts.sort();
    assert_eq!(hosts, ["a1", "b1"]);
}
