//! Two replicas: one leads, both serve the webhook, and the Lease changes hands without two of them writing.

mod throttling;

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use muster_e2e::{
    Operator, Replica, checkout,
    proxy::{Call, Fault},
    wait,
};

use crate::{
    chart::{idle_webhook, register_kueue},
    support::*,
};

#[track_caller]
fn assert_wrote_only_as_leader(replica: &Replica) {
    let writes = replica.writes_without_lease();
    assert!(writes.is_empty(), "{} wrote without the Lease: {writes:#?}", replica.name);
}

/// By its second look, a replica has acted on what the first one showed.
#[track_caller]
fn looks_at_the_lease_twice(replica: &Replica, after: Instant) {
    let is_look = |call: &Call| call.resource == "leases" && call.name == "muster";
    let first = replica.calls("looks at the Lease", after, is_look).unwrap();
    replica.calls("looks again", after, |call| is_look(call) && call.at > first.at).unwrap();
}

#[test]
fn one_of_two_replicas_leads_and_each_serves_the_webhook() {
    let story = Story::real_alone().never_above(2, "cpu");
    let replicas = story.replicas(STEADY_LEASE);
    let [leader, standby] = replicas.roles().unwrap();
    story.open(queue("main", 2));

    for (serving, resting) in [(leader, standby), (standby, leader)] {
        serving.serve_webhook(true);
        resting.serve_webhook(false);
        // The API server may still try the connection that was just cut.
        let probe = || Ok(story.all(JOB).dry_run(job("probe", 1, pod(1)).body).ok());
        wait::until("the webhook answers", probe).unwrap();
        let job = story.run(job(serving.name, 1, pod(1)).spec(json!({"suspend": false})), 1);
        assert_eq!(job.versions()[0].at("/spec/suspend"), true);
    }
    assert!(leader.proxy.last(|call| call.creates("workloads")).is_some());
    assert!(standby.proxy.last(|call| call.is_act() || call.holder().is_some()).is_none());
}

#[test]
fn sigterm_hands_over_without_waiting_for_the_lease_to_expire() {
    let story = Story::real_alone().never_above(1, "cpu");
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
    let story = Story::real_alone().never_above(1, "cpu");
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
    wait::until("the standby leads", || {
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
    let story = Story::real_alone().never_above(1, "cpu");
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
    looks_at_the_lease_twice(leader, thawed);
    story.settle();
    assert_wrote_only_as_leader(leader);

    standby.terminate().unwrap();
    leader.leads_after(thawed).unwrap();
    first.finish();
    second.runs_after(1, &first);
    replicas.both.iter().for_each(assert_wrote_only_as_leader);
}

#[test]
fn a_new_leader_reads_afresh_and_evicts_nothing_for_a_deleted_workload() {
    let story = Story::real_alone().never_above(2, "cpu");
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
    // It must not wait out a Lease that it took without learning so.
    standby.proxy.inject(Fault::LostReply, 1, |call| call.resource == "leases" && call.is_write());
    ghost.delete(&DeleteParams::background());
    leader.terminate().unwrap();

    story.create(workload("probe", 1, pod(1))).waits_for("WaitingForQuota");
    assert_eq!(running.workload().times("Evicted=True"), 0);
    let calls = standby.proxy.calls_since(standby.leads_after(began).unwrap());
    let mut before_acting = calls.iter().take_while(|call| !call.is_act());
    // With a version, the server may answer from a cache that lags.
    assert!(before_acting.any(|call| call.resource == "workloads" && !call.query.contains("resourceVersion")));
}

#[test]
fn a_replica_that_finds_the_lease_deleted_does_not_lead_beside_its_holder() {
    let story = Story::real_alone();
    let replicas = story.replicas(STEADY_LEASE);
    let [leader, other] = replicas.roles().unwrap();
    other.kill().unwrap();

    // The leader learns of the deletion only once the new replica has looked twice.
    leader.set_frozen(true).unwrap();
    story.all(LEASE).delete("muster", &DeleteParams::default()).unwrap();
    let deleted = Instant::now();
    std::thread::scope(|scope| {
        let started = scope.spawn(|| other.start());
        looks_at_the_lease_twice(other, deleted);
        leader.set_frozen(false).unwrap();
        started.join().unwrap().unwrap();
    });
    leader.leads_after(deleted).unwrap();
    assert!(other.proxy.last(|call| call.is_write()).is_none());
}

#[test]
fn it_makes_way_for_kueue_or_an_installed_muster_but_not_for_a_tenants_lease() {
    const KUEUES: &str = "c1f6bfd2.kueue.x-k8s.io";
    let story = Story::real_alone().never_above(3, "cpu");
    let replicas = story.replicas(SHORT_LEASE);
    story.open(queue("main", 3));
    let (leases, configurations) = (server().client().of(LEASE, "default"), story.all(VALIDATING_WEBHOOK));
    let spec =
        json!({"holderIdentity": "rival", "leaseDurationSeconds": 60, "renewTime": "9999-12-31T23:59:59.000000Z"});
    for name in [KUEUES, "muster"] {
        leases.create(manifest(LEASE, name).spec(spec.clone()).body).unwrap();
    }
    let mut renewals = 0;
    let mut renew_until = |what: &str, holds: &dyn Fn() -> bool| {
        let renewed = || {
            renewals += 1;
            for name in [KUEUES, "muster"] {
                leases.patch(name, &json!({"spec": {"leaseTransitions": renewals}}))?;
            }
            Ok(holds().then_some(()))
        };
        wait::until(what, renewed).unwrap();
    };
    let has_asked = |it: &Replica| it.proxy.last(|call| call.resource == "validatingwebhookconfigurations").is_some();
    renew_until("it has asked who is registered", &|| replicas.both.iter().any(has_asked));
    story.run(job("beside-a-tenant", 1, pod(1)), 1);
    assert!(replicas.both.iter().all(|it| !server().log(it.name).contains("rival still leads")));

    let ours = configurations.get("muster").unwrap().unwrap()["webhooks"].clone();
    let mut stands_by_until = |product: &str, leave: &dyn Fn()| {
        let said = format!("standing by; {product}'s rival still leads");
        renew_until("both stand by", &|| replicas.both.iter().all(|it| server().log(it.name).contains(&said)));
        let (quiet, job) = (Instant::now(), story.submit(job(&product.to_lowercase(), 1, pod(1))));
        let submitted = Instant::now();
        replicas.both.iter().for_each(|replica| looks_at_the_lease_twice(replica, submitted));
        let wrote = replicas.both.iter().find_map(|it| it.proxy.last(|call| call.at > quiet && call.is_write()));
        leave();
        assert!(wrote.is_none(), "{wrote:?}");
        job.runs(1);
    };
    register_kueue(server());
    stands_by_until("Kueue", &|| configurations.delete("kueue", &DeleteParams::default()).unwrap());
    let elsewhere = Value::from_iter(ours.items("").iter().cloned().chain([idle_webhook("idle.example.com")]));
    configurations.patch("muster", &json!({"webhooks": elsewhere})).unwrap();
    stands_by_until("Muster", &|| _ = configurations.patch("muster", &json!({"webhooks": ours})).unwrap());
    leases.delete(KUEUES, &DeleteParams::default()).unwrap();
}

#[test]
fn a_leader_whose_operator_is_stuck_fails_its_probe_and_gives_up_the_lease() {
    // It never comes to write, so it can share the cluster.
    let server = server();
    // The operator's thread asks the credential plugin anew, which by then hangs for as long as its caller lives.
    let mut config: Value = serde_json::from_slice(&fs::read(server.operator_kubeconfig()).unwrap()).unwrap();
    let [log, kubeconfig] = ["stuck.log", "stuck.kubeconfig"].map(|name| server.kubeconfig().with_file_name(name));
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]});
    let plugin = r#"while grep -q leading "$0" && kill -0 $PPID; do sleep 0.2; done; echo "$1""#;
    let exec = json!({"apiVersion": version, "command": "sh", "args": ["-c", plugin, log, credential.to_string()]});
    config["users"][0]["user"] = json!({"exec": exec});
    fs::write(&kubeconfig, config.to_string()).unwrap();

    let namespace = "stuck-leader";
    server.client().create_namespace(namespace).unwrap();
    let (address, _reserved) = muster_e2e::reserve_port().unwrap();
    let mut run = Command::new(Operator::binary().unwrap());
    run.args(["run", "--namespace", namespace, "--lease-seconds=3", &format!("--http-address={address}")]);
    run.env("KUBECONFIG", kubeconfig).env_remove("RUST_LOG").stderr(fs::File::create(&log).unwrap());
    let (mut muster, probes) = (run.spawn().unwrap(), muster_e2e::Client::plain(address.port()).unwrap());
    let mut has_failed = false;
    let exited = wait::until("it has exited", || {
        has_failed |= probes.fetch("/healthz").is_err_and(|why| why.to_string().contains("has decided nothing"));
        Ok(muster.try_wait()?)
    });
    if exited.is_err() {
        muster.kill().unwrap();
    }
    assert_eq!((muster.wait().unwrap().code(), has_failed), (Some(1), true));
    assert_mentions(&fs::read_to_string(log).unwrap(), "the operator has been stuck for 12s");
    let lease = server.client().of(muster_e2e::kinds::LEASE, namespace).get("muster").unwrap().unwrap();
    assert_eq!(lease.text("/spec/holderIdentity"), "");
}
