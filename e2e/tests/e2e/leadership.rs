//! Two replicas: one leads, both serve the webhook, and the Lease changes hands without two of them writing.

use std::time::{Duration, Instant};

use muster_e2e::{Replica, proxy::Fault};

use crate::support::*;

#[track_caller]
fn assert_wrote_only_as_leader(replica: &Replica) {
    let writes = replica.writes_without_lease();
    assert!(writes.is_empty(), "{} wrote without the Lease: {writes:#?}", replica.name);
}

#[test]
fn one_of_two_replicas_leads_and_each_serves_the_webhook() {
    let story = Story::alone().never_above(2, "cpu");
    let replicas = story.replicas(STEADY_LEASE);
    let [leader, standby] = replicas.roles().unwrap();
    story.open(queue("main", 2));

    for (serving, resting) in [(leader, standby), (standby, leader)] {
        serving.serve_webhook(true);
        resting.serve_webhook(false);
        // The API server may still try the connection that was just cut.
        let probe = || Ok(story.all(JOB).dry_run(job("probe", 1, pod(1)).body).ok());
        muster_e2e::wait::until("the webhook answers", probe).unwrap();
        let job = story.run(job(serving.name, 1, pod(1)).spec(json!({"suspend": false})), 1);
        assert_eq!(job.versions()[0].at("/spec/suspend"), true);
    }
    assert!(leader.proxy.last(|call| call.creates("workloads")).is_some());
    assert!(standby.proxy.last(|call| call.is_act() || call.holder().is_some()).is_none());
}

#[test]
fn sigterm_hands_over_without_waiting_for_the_lease_to_expire() {
    let story = Story::alone().never_above(1, "cpu");
    let replicas = story.replicas(STEADY_LEASE);
    let [leader, standby] = replicas.roles().unwrap();
    story.open(queue("main", 1));
    let running = story.run(job("running", 1, pod(1)), 1);
    let next = story.submit(job("next", 1, pod(1)));
    next.workload().waits_for("WaitingForQuota");

    let signalled = Instant::now();
    leader.terminate().unwrap();
    let release = leader.calls("releases", signalled, |call| call.holder().as_deref() == Some("")).unwrap();
    assert!(standby.leads_after(signalled).unwrap() > release.at);

    running.finish();
    next.runs_after(1, &running);
    assert_eq!(running.pods_made(), 1);
    replicas.both.iter().for_each(assert_wrote_only_as_leader);
}

#[test]
fn a_leader_that_is_cut_off_stops_writing_before_its_lease_runs_out() {
    let story = Story::alone().never_above(1, "cpu");
    let replicas = story.replicas(SHORT_LEASE);
    story.open(queue("main", 1));
    let [leader, standby] = replicas.roles().unwrap();

    // Its watches go on, so each new Workload gives it something to write, up to the end and beyond.
    let began = Instant::now();
    leader.proxy.inject(Fault::Status(500), usize::MAX, |call| call.is_act());
    let mut bait = (0..).map(|n| story.create(workload(&format!("bait-{n}"), 1, pod(2))));
    bait.next();
    leader.calls("tries to write", began, |call| call.name == "bait-0").unwrap();
    let cut = Instant::now();
    leader.proxy.inject(Fault::Slow(Duration::from_secs(3600)), usize::MAX, |call| call.resource == "leases");
    muster_e2e::wait::until("the standby leads", || {
        bait.next();
        Ok(standby.proxy.last(|call| call.at > cut && call.holder().is_some()))
    })
    .unwrap();
    story.run(job("after", 1, pod(1)), 1);

    assert!(leader.proxy.last(|call| call.is_act() && call.at > cut).is_some(), "it never tried to write");
    replicas.both.iter().for_each(assert_wrote_only_as_leader);
    replicas.check().unwrap();
}

#[test]
fn a_frozen_leader_writes_nothing_when_thawed_and_can_lead_again() {
    let story = Story::alone().never_above(1, "cpu");
    let replicas = story.replicas(SHORT_LEASE);
    story.open(queue("main", 1));
    let [leader, standby] = replicas.roles().unwrap();

    let frozen = Instant::now();
    leader.set_frozen(true).unwrap();
    // The first thing that it sees on thawing is work for which its own books have room.
    let first = story.run(job("first", 1, pod(1)), 1);
    let second = story.submit(job("second", 1, pod(1)));
    second.workload().waits_for("WaitingForQuota");
    standby.leads_after(frozen).unwrap();
    let thawed = Instant::now();
    leader.set_frozen(false).unwrap();
    leader.calls("looks at the Lease", thawed, |call| call.resource == "leases").unwrap();
    story.pause();
    assert_wrote_only_as_leader(leader);

    standby.terminate().unwrap();
    leader.leads_after(thawed).unwrap();
    first.finish();
    second.runs_after(1, &first);
    replicas.both.iter().for_each(assert_wrote_only_as_leader);
}

#[test]
fn a_new_leader_reads_afresh_and_evicts_nothing_for_a_deleted_workload() {
    let story = Story::alone().never_above(2, "cpu");
    let replicas = story.replicas(STEADY_LEASE);
    let [leader, standby] = replicas.roles().unwrap();
    story.open(queue("main", 2).preempting());
    let running = story.run(job("running", 1, pod(2)).priority("low"), 1);

    let began = Instant::now();
    leader.proxy.inject(Fault::Status(500), usize::MAX, |call| call.body.contains("Preempted for"));
    let ghost = story.create(workload("ghost", 1, pod(2)).spec(json!({"priority": 100})));
    leader.calls("tries to evict", began, |call| call.fault.is_some()).unwrap();
    // Anything that the standby had learned by watching would still show the ghost and its claim.
    standby.proxy.stall_watches("workloads", Duration::from_secs(3));
    ghost.delete(&DeleteParams::background());
    leader.terminate().unwrap();

    story.create(workload("probe", 1, pod(1))).waits_for("WaitingForQuota");
    assert_eq!(running.workload().times("Evicted=True"), 0);
    let calls = standby.proxy.calls_since(standby.leads_after(began).unwrap());
    let mut before_acting = calls.iter().take_while(|call| !call.is_act());
    // With a version, the server may answer from a cache that lags.
    assert!(before_acting.any(|call| call.resource == "workloads" && !call.query.contains("resourceVersion")));
}
