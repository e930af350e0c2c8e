//! `hold`, `resume`, `requeue` and `priority`, by a tenant who may not write Workloads.

use super::*;

fn editor(story: &Story) -> Desk {
    tenant::with_rights(
        story,
        &["--verb=get,list,watch,patch --resource=jobs,pods,deployments,statefulsets,podgroups.muster.dev"],
    )
}

#[test]
fn work_is_held_resumed_requeued_and_raised_by_any_of_its_names() {
    let story = Story::real().never_above(4, "cpu");
    story.open(queue("main", 4));
    let desk = editor(&story);
    for (kind, manifest) in [("job", job("train", 2, pod(1))), ("podgroup", gang("tune", 2, pod(1)))] {
        let work = story.run(manifest, 2);
        let (name, workload) = (format!("{kind}/{}", work.name), work.workload());
        assert_eq!(desk.says(&format!("hold {name}")), format!("{name} is held, and its pods are stopped\n"));
        workload.waits_for("Suspended");
        assert_mentions(&desk.refuses(&format!("requeue {name}")), "muster resume");
        assert_eq!(desk.says(&format!("resume {}", work.name)), format!("{name} queues again\n"));
        workload.reaches("Admitted=True");
        let pods = work.runs(2);

        desk.says(&format!("requeue pod/{}", pods[0].name()));
        workload.once_showed("Evicted=True/RequeueRequested");
        wait::until("it has new pods", || Ok((work.pods_made() == 6).then_some(()))).unwrap();
        work.runs(2);
        desk.says(&format!("priority workload.kueue.x-k8s.io/{} high", workload.name));
        workload.until("has the priority", |it| it.number("/spec/priority") == 100);
        story.settle();
        assert_eq!(workload.times("Evicted=True"), 2, "a request acts once");
    }
    assert_mentions(&Desk::of_admin(&story).refuses("priority train hihg"), "no WorkloadPriorityClass is named hihg");
    assert_mentions(&desk.refuses("hold job/train job/absent"), "job/absent is not found");
    assert!(story.object(JOB, "train").now()["metadata"]["annotations"]["muster.dev/paused"].is_null());
}

#[test]
fn a_tenant_brings_back_what_muster_deactivated_and_not_what_an_administrator_did() {
    let story = Story::real();
    story.open(queue("main", 4));
    let (desk, admin) = (editor(&story), Desk::of_admin(&story));
    let short = story.submit(job("short", 1, pod(1)).label("max-exec-time-seconds", "1"));
    short.workload().waits_for("Deactivated");
    desk.comes_to_say("explain short", &["Queue it again"]);
    desk.follows("short", "Queue it again");
    wait::until("it is admitted again", || Ok((short.workload().times("Admitted=True") == 2).then_some(()))).unwrap();
    short.workload().waits_for("Deactivated");
    story.settle();
    assert_eq!(short.workload().times("Admitted=True"), 2);

    let barred = story.run(job("barred", 1, pod(1)), 1);
    barred.workload().edit(json!({"active": false}));
    barred.workload().waits_for("Deactivated");
    assert_mentions(&desk.refuses("resume barred"), "cannot patch resource \"workloads\"");
    admin.follows("barred", "Activate it");
    barred.runs(1);
}

#[test]
fn a_pod_that_would_be_lost_needs_force_and_a_stateful_set_stands_for_its_pods() {
    let story = Story::real();
    story.open(queue("main", 4));
    let desk = editor(&story);
    let alone = story.create(bare("alone", pod(1)).queue("main"));
    alone.is_released();
    assert_mentions(&desk.refuses("hold alone"), "cannot start pod/alone again");
    desk.says("hold alone --force");
    alone.disappears();

    story.create(replicated(STATEFUL_SET, "db", 2, pod(1)).queue("main"));
    story.has_pods(2, 0);
    assert_eq!(desk.says("requeue pod/db-1"), "statefulset/db queues again\n");
    wait::until("it is evicted", || {
        Ok(story.history().of(WORKLOAD).any(|it| it.shows("Evicted=True/RequeueRequested")).then_some(()))
    })
    .unwrap();
    story.has_pods(2, 0);
}

#[test]
fn resume_acts_during_the_drain_and_not_after_an_administrator_has_deactivated_it() {
    let story = Story::real();
    story.open(queue("main", 1));
    let desk = editor(&story);
    let short = story.run(job("short", 1, pod(1).lingering()).label("max-exec-time-seconds", "2"), 1);
    let workload = short.workload();
    story.submit(job("next", 1, pod(1)).priority("high"));
    workload.reaches("Evicted=True");
    assert_eq!(desk.says("resume short"), "job/short queues again\n");
    assert!(workload.now().has_admission(), "it still drains");
    short.let_exit();
    workload.reaches("Requeued=True/Reactivated");

    workload.edit(json!({"active": false}));
    workload.waits_for("Deactivated");
    assert_mentions(&desk.refuses("resume short"), "cannot patch resource \"workloads\"");
}

#[test]
fn no_verb_claims_what_it_cannot_do() {
    let story = Story::real();
    story.open(queue("main", 4));
    let desk = editor(&story);
    story.submit(gang("free", 1, pod(1)).unlabelled());
    assert_mentions(&desk.refuses("hold podgroup/free"), "Muster does not queue podgroup/free");

    let group = story.submit(gathering("group", 2));
    story.members("group", 0..2, &pod(1));
    group.workload().reaches("Admitted=True");
    assert_mentions(&desk.refuses("requeue podgroup/group"), "--force");

    let served = story
        .create(replicated(DEPLOYMENT, "served", 1, pod(1).labelled("kueue.x-k8s.io/queue-name", "main")).unlabelled());
    desk.says("priority deployment/served high");
    assert_eq!(served.now().at("/spec/template/metadata/labels")["kueue.x-k8s.io/priority-class"], "high");
}

#[test]
fn a_slip_in_a_class_that_a_tenant_cannot_list_comes_to_light() {
    let story = Story::real();
    story.open(queue("main", 4));
    let desk = editor(&story);
    story.run(job("train", 1, pod(1)), 1);
    assert_mentions(&desk.refuses("priority train 100"), "100 is a number");
    desk.says("priority train hihg");
    Desk::of_admin(&story).comes_to_say("explain train", &["Its priority class hihg does not exist"]);
}
