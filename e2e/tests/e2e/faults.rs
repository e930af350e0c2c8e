//! Writes whose outcome Muster cannot know.

use std::time::Duration;

use muster_e2e::{
    clock,
    proxy::{Call, Fault},
    wait,
};

use crate::support::*;

fn is_admission(call: &Call) -> bool {
    call.resource == "workloads" && call.body.contains("podSetAssignments")
}

#[test]
fn an_admission_whose_reply_is_lost_keeps_its_room() {
    let story = Story::alone();
    let proxy = story.proxy();
    let main = story.open(queue("main", 0));
    let [first, second] = ["first", "second"].map(|name| story.create(workload(name, 1, pod(1))));
    first.waits_for("ExceedsMaxQuota");
    second.waits_for("ExceedsMaxQuota");

    // Neither the reply nor the watch tells it that the admission has landed, while other work wants the room.
    let began = clock::instant();
    proxy.stall_watches("workloads", Duration::from_secs(2));
    proxy.inject(Fault::LostReply, 1, is_admission);
    main.edit(queue("main", 1).manifests(&story)[0].body["spec"].clone());
    first.reaches("Admitted=True");
    main.until("counts both", |main| {
        main.number("/status/admittedWorkloads") == 1 && main.number("/status/pendingWorkloads") == 1
    });
    assert_eq!(proxy.calls("Muster admits", began, is_admission).unwrap().fault, Some(Fault::LostReply));
    assert!(proxy.last(|call| is_admission(call) && call.name == "second").is_none());

    first.delete(&DeleteParams::background());
    second.reaches("Admitted=True");
}

#[test]
fn a_create_whose_reply_is_lost_or_that_lands_late_makes_one_object() {
    let story = Story::real_alone().never_above(9, "cpu");
    let replicas = story.replicas(SHORT_LEASE);
    story.open(queue("main", 9));

    // The last is later than Muster waits for.
    let [late, later] = [300, 2000].map(|millis| Fault::Late(Duration::from_millis(millis)));
    for (name, fault) in [("lost", Fault::LostReply), ("late", late), ("later", later)] {
        for replica in &replicas.both {
            replica.proxy.heal();
            replica.proxy.inject(fault, 1, |call| call.creates("workloads"));
            replica.proxy.inject(fault, 2, |call| call.creates("pods"));
        }
        let group = story.run(gang(name, 3, pod(1)), 3);
        group.reaches_phase("Running");
        let spoilt = |call: &Call| call.fault == Some(fault) && call.creates("pods");
        let last = || replicas.both.iter().find_map(|it| it.proxy.last(spoilt));
        wait::until("the spoilt creates have arrived", || Ok(last().filter(|call| call.is_answered()))).unwrap();
        story.settle();
        assert_eq!(group.pods_made(), 3, "{name}");
        assert_eq!(group.workload().times("QuotaReserved=True"), 1, "{name}");
    }
    assert_eq!(story.workloads_made().len(), 3);
}

#[test]
fn a_gated_pod_gets_its_workload_though_creating_it_times_out() {
    let story = Story::alone();
    let proxy = story.proxy();
    story.open(queue("main", 1));
    proxy.inject(Fault::Status(504), usize::MAX, |call| call.creates("workloads"));

    let began = clock::instant();
    let lone = story.create(bare("lone", pod(1)).queue("main"));
    let first = proxy.calls("Muster tries", began, |call| call.creates("workloads")).unwrap();
    proxy.calls("Muster tries again", began, |call| call.creates("workloads") && call.at > first.at).unwrap();
    story.has_pods(0, 1);

    proxy.heal();
    lone.is_released();
    assert_eq!(story.workloads_made().len(), 1);
}

#[test]
fn work_keeps_its_order_though_later_work_gets_its_workload_first() {
    let story = Story::alone().never_above(1, "cpu");
    let proxy = story.proxy();
    story.open(queue("main", 1));
    // Over a second, so that the Workloads' creation times are out of order too.
    let slow = Fault::Slow(Duration::from_millis(1500));
    proxy.inject(slow, 2, |call| call.creates("workloads") && !call.body.contains("third"));

    let [first, second, third] = ["first", "second", "third"].map(|name| story.submit(job(name, 1, pod(1))));
    first.runs(1);
    first.finish();
    second.runs_after(1, &first);
    second.finish();
    third.runs_after(1, &second);
}
