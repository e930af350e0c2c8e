//! When a pod that others made is stopped, and what its maker is told.

use muster_e2e::kubelet;

use super::grouped;
use crate::support::*;

#[test]
fn the_job_of_an_evicted_pod_counts_neither_a_failure_nor_a_success() {
    let story = Story::real();
    story.open(queue("main", 2).preempting());
    let makers = [("killed", "137"), ("obliging", "0")].map(|(name, code)| {
        let template = pod(1).labelled("kueue.x-k8s.io/queue-name", "main").annotated(kubelet::STOP_CODE, code);
        // A Job without any label is given those of its template.
        let maker = job(name, 1, template).unlabelled().with(json!({"metadata": {"labels": {"app": name}}}));
        story.run(maker.spec(json!({"suspend": false, "backoffLimit": 0})), 1)
    });
    let victim = story.object(POD, makers[0].runs(1)[0].name());

    let urgent = story.run(job("urgent", 1, pod(2)).priority("high"), 1);
    let deleted = victim.once("is deleted", |pod| pod.is_terminating());
    assert!(deleted.shows("TerminationTarget=True/WorkloadEvictedDueToPreempted"));
    urgent.finish();
    for maker in &makers {
        maker.runs(1);
        let job = maker.now();
        assert_eq!([job.number("/status/failed"), job.number("/status/succeeded")], [0, 0]);
    }
}

#[test]
fn pods_that_cannot_start_give_their_quota_back() {
    let story = Story::alone();
    let main = story.open(queue("main", 4));
    let healthy = story.create(bare("healthy", pod(1)).queue("main"));
    healthy.is_released();
    story.kill_muster();
    story.start_muster(&["--pods-ready-timeout-seconds=3"]);
    let imageless = || pod(1).annotated(kubelet::STATE, "ImagePullBackOff");
    let barred = pod(1).spec(json!({"schedulingGates": [{"name": "example.com/other"}]}));
    let pods =
        [("imageless", imageless()), ("barred", barred)].map(|(name, it)| story.create(bare(name, it).queue("main")));
    let group = story.submit(gang("group", 1, imageless()).never_retrying());

    for pod in &pods {
        pod.own_workload().once_showed("Evicted=True/PodsReadyTimeout");
        pod.disappears();
    }
    group.reaches("PodGroupScheduled=False/PodsReadyTimeout");
    main.reserves(1);
    assert!(!healthy.now().is_terminating());
}

#[test]
fn running_pods_that_have_lost_their_workloads_are_adopted_and_charged() {
    let story = Story::alone();
    let main = story.open(queue("main", 8));
    story.create(bare("lone", pod(1)).queue("main"));
    let members = [("a", 1), ("b", 2)].map(|(name, cpus)| story.create(grouped(name, 2, pod(cpus))));
    let made = story.submit(gang("made", 2, pod(1)));
    let [gathered, lost] = ["gathered", "lost"].map(|name| {
        story.members(name, 0..1, &pod(1));
        story.submit(gathering(name, 1))
    });
    for group in [&made, &gathered, &lost] {
        group.reaches_phase("Running");
    }
    story.has_pods(7, 0);

    story.kill_muster();
    for workload in story.all(WORKLOAD).list("").unwrap() {
        story.all(WORKLOAD).patch(workload.name(), &json!({"metadata": {"finalizers": null}})).unwrap();
        story.object(WORKLOAD, workload.name()).delete(&DeleteParams::default());
    }
    lost.delete(&DeleteParams::default());
    story.create(workload("next", 1, pod(1)));
    story.start_muster(&[]);
    main.until("counts the newcomer and all five others", |queue| {
        [queue.number("/status/pendingWorkloads"), queue.number("/status/admittedWorkloads")] == [1, 5]
    });
    story.object(WORKLOAD, "next").waits_for("WaitingForQuota");
    main.reserves(8);
    assert!(story.history().of(POD).all(|pod| !pod.is_terminating()));

    members[1].ends("Failed");
    story.create(grouped("replacement", 2, pod(2))).is_released();
    assert_eq!(story.object(WORKLOAD, "next").times("QuotaReserved=True"), 0);
}

#[test]
fn a_pod_that_only_looks_released_reserves_nothing() {
    for has_webhook in [true, false] {
        let story = if has_webhook { Story::begin() } else { Story::begin().without_webhook() };
        story.open(queue("main", 1));
        let forged = |name| bare(name, pod(5000)).label("managed", "true").label("local-queue-name", "main");
        let lone = story.create(forged("lone"));
        let member = forged("member").label("pod-group-name", "group").annotated("kueue.x-k8s.io/workload", "group");
        story.create(member.annotated("kueue.x-k8s.io/pod-group-total-count", "1"));
        assert_eq!(lone.now().label("kueue.x-k8s.io/managed").is_empty(), has_webhook);
        story.settle();
        assert!(story.workloads_made().is_empty());
    }
}
