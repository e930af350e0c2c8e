//! Work from its admission to its end, and the Deployments and CronJobs that make it.

use muster_e2e::kubelet;

use super::*;

#[test]
fn it_quotes_the_scheduler_and_the_containers() {
    let story = Story::real();
    story.open(queue("main", 20));
    let desk = Desk::of_admin(&story);
    story.submit(job("lost", 2, pod(1).spec(json!({"nodeSelector": {"rack": "none"}}))));
    story.submit(job("pull", 1, pod(1).annotated(kubelet::STATE, "ImagePullBackOff")));
    let crashing = pod(1).annotated(kubelet::STATE, "CrashLoopBackOff").spec(json!({"restartPolicy": "OnFailure"}));
    story.submit(gang("crash", 2, crashing));
    let lost = ["is starting: 0 of 2 run", "and 1 more: the scheduler says Unschedulable", "node affinity/selector"];
    desk.comes_to_say("explain job/lost", &lost);
    desk.comes_to_say("explain job/pull", &["has pods that fail", "container main is in ImagePullBackOff"]);
    desk.comes_to_say("explain podgroup/crash", &["has pods that fail: 0 of 2 run", "CrashLoopBackOff"]);
    assert_mentions(&desk.paste(desk.data("explain job/lost").text("/troubles/0/command")), "PodScheduled");
    assert_says(&desk.says("status"), &["0/2", "PodsStarting", "PodsFailing"]);
}

#[test]
fn a_gang_that_loses_a_member_is_short_of_it_and_failed_work_tells_its_exit_code() {
    let story = Story::real();
    story.add_nodes_of(&[2, 2]);
    story.open(queue("main", 8));
    let desk = Desk::of_admin(&story);
    let train = story.submit(gang("train", 2, pod(2).on(&story)));
    let pods = train.runs(2);
    desk.comes_to_say("explain train", &["and runs", "4 cpu for 2 pods, in flavor default"]);
    story.object(NODE, pods[0].text("/spec/nodeName")).edit(json!({"unschedulable": true}));
    train.end(&pods[0], "Failed");
    desk.comes_to_say("explain train", &["is short of pods: 1 of 2 run", "Its PodGroup says"]);

    let failing = pod(1).running_for(0).annotated(kubelet::EXIT_CODE, "42");
    story.submit(job("once", 1, failing).spec(json!({"backoffLimit": 0}))).workload().reaches("Finished=True");
    desk.comes_to_say("explain job/once", &["has ended as Failed", "container main exited with 42", "kubectl logs"]);
}

#[test]
fn a_victim_that_runs_again_keeps_the_time_and_the_name_of_its_deleted_preemptor() {
    let story = Story::real();
    story.open(queue("main", 1).preempting());
    let low = story.run(job("low", 1, pod(1).grace(2)).priority("low"), 1);
    let high = story.run(job("high", 1, pod(1)).priority("high"), 1);
    let evicted = seconds_at(low.workload().once_showed("Evicted=True").condition("Evicted"), "/lastTransitionTime");
    high.delete(&DeleteParams::background());
    high.workload().disappears();
    low.runs(1);
    let answer = tenant::tenant(&story).data("explain job/low");
    assert_eq!((seconds_at(&answer, "/eviction/time"), answer.text("/eviction/by/name")), (evicted, "job/high"));
}

#[test]
fn a_rollout_that_is_stuck_at_full_quota_is_named_and_its_remedy_evicts_nobody() {
    let story = Story::real();
    story.open(queue("main", 2).preempting());
    let web = story.create(replicated(DEPLOYMENT, "web", 2, pod(1)).queue("main"));
    story.has_pods(2, 0);
    let desk = Desk::of_admin(&story);
    desk.comes_to_say("explain deploy/web", &["deployment/web in", "has 2 pods: 2 running"]);
    web.edit(json!({"template": {"metadata": {"annotations": {"version": "2"}}}}));
    let text =
        desk.comes_to_say("explain deploy/web", &["3 pods: 1 waiting, 2 running", "The rollout of deployment/web"]);
    assert!(!text.contains("Give it a priority"), "{text}");
    desk.follows("deploy/web", "maxSurge: 0");
    web.until("is rolled out", |it| {
        ["/status/replicas", "/status/updatedReplicas", "/status/readyReplicas"].map(|at| it.number(at)) == [2; 3]
    });
    assert!(story.history().of(WORKLOAD).all(|it| !it.shows("Preempted=True")));
    for line in ["hold deploy/web", "hold web"] {
        assert_mentions(&desk.refuses(line), "kubectl scale");
    }
}

#[test]
fn no_replica_is_stopped_for_a_rollout_that_might_not_get_its_place() {
    let story = Story::real();
    story.open(queue("main", 5));
    let web = story.create(replicated(DEPLOYMENT, "web", 2, pod(2)).queue("main"));
    story.has_pods(2, 0);
    let desk = Desk::of_admin(&story);
    let is_offered = |parts: &[&str]| desk.comes_to_say("explain web", parts).contains("maxSurge");
    let rolls_out = |cpus: &str| desk.paste(&format!("kubectl set resources deploy/web --requests=cpu={cpus}"));
    assert!(!is_offered(&["has 2 pods: 2 running"]));
    let serving = story.all(POD).list("").unwrap();
    assert_mentions(&desk.refuses(&format!("hold pod/{}", serving[0].name())), "a pod that is not held");

    // The first of these would start, and the second never.
    rolls_out("3");
    assert!(!is_offered(&["1 waiting, 2 running", "needs 3 cpu", "might not get that place"]));

    rolls_out("1500m");
    assert!(is_offered(&["1 waiting, 2 running", "it stops one before it starts the next"]));
    let other = story.submit(job("other", 1, pod(3)));
    other.workload().waits_for("WaitingForQuota");
    assert!(!is_offered(&["might not get that place"]));

    // Here the last replica could give way, but the strategy is in force already.
    desk.paste(&format!("kubectl apply -f {}", desk.save(&queue("main", 2).manifests(&story)[0])));
    other.workload().waits_for("ExceedsMaxQuota");
    web.edit(json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}));
    let text = desk.comes_to_say("explain web", &["2 pods: 1 waiting, 1 running"]);
    assert!(!text.contains("The rollout of"), "{text}");
}

#[test]
fn a_deployment_whose_pods_are_refused_says_why() {
    let story = Story::real();
    story.create(replicated(DEPLOYMENT, "web", 1, pod(1).spec(json!({"priorityClassName": "absent"}))).queue("main"));
    Desk::of_admin(&story).comes_to_say("explain web", &["has no pod just now", "no PriorityClass with name absent"]);
}

#[test]
fn a_cron_job_is_explained_by_its_jobs() {
    let story = Story::real();
    story.open(queue("main", 1));
    let spec = json!({"schedule": "0 0 29 2 *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": {"template": pod(2).0}}});
    story.create(manifest(CRON_JOB, "nightly").spec(spec).queue("main"));
    let desk = Desk::of_admin(&story);
    assert_says(&desk.says("explain cronjob/nightly"), &["has no Job just now. Its schedule is 0 0 29 2 *"]);
    desk.paste("kubectl create job by-hand --from cronjob/nightly");
    desk.comes_to_say(
        "explain cj/nightly",
        &["has 1 Job: 1 waiting", "is Forbid", "job/by-hand in", "can never have more than 1"],
    );
    desk.says("hold cronjob/nightly");
    assert_says(&desk.says("explain cronjob/nightly"), &["It is suspended"]);
    let tenant = tenant::with_rights(&story, &["--verb=get,list,watch --resource=jobs,pods,cronjobs"]);
    tenant.comes_to_say("explain cronjob/nightly", &["muster resume cronjob/nightly"]);
    assert!(!tenant.says("explain cronjob/nightly").contains("rests on the status"), "the operator answers");
    desk.follows("cronjob/nightly", "Let it make Jobs");
    assert_eq!(story.object(CRON_JOB, "nightly").now().at("/spec/suspend"), false);
}

#[test]
fn a_flavor_without_nodes_is_named_with_its_labels() {
    let story = Story::real();
    let flavor = story.global("nowhere");
    story.create(manifest(RESOURCE_FLAVOR, &flavor).spec(json!({"nodeLabels": {"pool": flavor}})));
    story.open(queue("main", 0).flavors(&[&flavor], &[("cpu", "4")]));
    story.submit(job("train", 2, pod(1)).whole());
    let parts = [&*format!("No node has pool={flavor}"), "it takes nodes of its flavor"];
    Desk::of_admin(&story).comes_to_say("explain train", &parts);
}

#[test]
fn a_rollout_into_another_queue_does_not_wait_for_its_own_replicas() {
    let story = Story::real();
    story.open(queue("main", 1));
    story.open(queue("other", 1));
    story.create(replicated(DEPLOYMENT, "web", 1, pod(1)).queue("main"));
    story.has_pods(1, 0);
    story.run(job("holder", 1, pod(1)).queue("other"), 1);
    let desk = Desk::of_admin(&story);
    desk.paste("kubectl label --overwrite deploy/web kueue.x-k8s.io/queue-name=other");
    let text = desk.comes_to_say("explain web", &["1 waiting, 1 running", "job/holder"]);
    assert!(!text.contains("The rollout of"), "{text}");
}
