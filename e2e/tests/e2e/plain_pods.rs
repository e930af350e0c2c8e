//! Pods with a queue label, alone and in Kueue's pod groups, and the controllers that make them.

mod groups;
mod stops;

use crate::support::*;

/// One of `total` pods of the pod group `group`, in the queue `main`.
pub fn grouped(name: &str, total: u32, template: Template) -> Manifest {
    bare(name, template)
        .queue("main")
        .label("pod-group-name", "group")
        .annotated("kueue.x-k8s.io/pod-group-total-count", &total.to_string())
}

#[test]
fn a_pod_is_gated_until_it_is_admitted_and_then_placed_by_its_flavor() {
    let story = Story::real();
    let toleration = json!({"key": "spot", "operator": "Equal", "value": "true", "effect": "NoSchedule"});
    let spot = json!({"nodeLabels": {"pool": "spot"}, "tolerations": [toleration]});
    let flavor = story.create(manifest(RESOURCE_FLAVOR, &story.global("spot")).spec(spot));
    let main = story.open(queue("main", 0).flavors(&[&flavor.name], &[("cpu", "2")]));
    let own = json!({"tolerations": [{"key": "own", "operator": "Exists"}]});
    let first = story.create(bare("first", pod(2).spec(own.clone())).queue("main"));
    first.is_released();
    // Applying its file again leaves out what the flavor has added.
    let released = first.now();
    first.edit(own);
    assert_eq!(first.now()["spec"], released["spec"]);
    assert_eq!(first.now().text("/spec/nodeName"), "spot");
    assert_eq!(first.own_workload().now().label("kueue.x-k8s.io/job-uid"), first.now().uid());

    let second = story.create(bare("second", pod(1)).queue("main"));
    second.own_workload().waits_for("WaitingForQuota");
    story.keeps_gated(std::slice::from_ref(&second));
    first.ends("Succeeded");
    first.own_workload().once_showed("Finished=True/Succeeded");
    second.is_released();
    main.reserves(1);
}

#[test]
fn an_evicted_pod_is_deleted_and_charged_until_it_is_gone() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2).preempting());
    let victim = story.create(bare("victim", pod(2).lingering()).queue("main").priority("low"));
    victim.is_released();

    let urgent = story.submit(job("urgent", 1, pod(2)).priority("high"));
    victim.until("is terminating", Value::is_terminating);
    urgent.is_held("WaitingForPreemptedWorkloads");
    let exited = victim.exits();
    urgent.runs(1);
    assert!(urgent.workload().once_showed("QuotaReserved=True").revision() > exited.revision());
    victim.disappears();
}

#[test]
fn creating_a_workload_is_retried_after_it_times_out() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let stall = story.stall("CREATE", "workloads", "true", 1);
    let lone = story.create(bare("lone", pod(1)).queue("main"));
    stall.catches(2);
    story.has_pods(0, 1);
    assert!(story.workloads_made().is_empty());

    drop(stall);
    lone.is_released();
    assert_eq!(story.workloads_made().len(), 1);
}

#[test]
fn a_pod_group_has_one_workload_from_its_last_pod_until_all_have_succeeded() {
    let story = Story::begin();
    let main = story.open(queue("main", 4));
    let mut pods = Vec::from(["a", "b"].map(|name| story.create(grouped(name, 3, pod(1)))));
    story.keeps_gated(&pods);
    assert!(story.workloads_made().is_empty());

    pods.push(story.create(grouped("c", 3, pod(2))));
    let workload = story.object(WORKLOAD, "group");
    assert_eq!(workload.charge("cpu"), 4000);
    story.has_pods(3, 0);

    pods[0].ends("Failed");
    pods[0] = story.create(grouped("replacement", 3, pod(1)));
    pods[0].is_released();
    pods.iter().for_each(|pod| pod.ends("Succeeded"));
    workload.once_showed("Finished=True/Succeeded");
    assert_eq!(Vec::from_iter(story.workloads_made()), ["group"]);
    main.reserves(0);
}

#[test]
fn a_pod_group_waits_whole_for_nodes() {
    let story = Story::begin();
    story.add_nodes_of(&[4]);
    story.open(queue("main", 6));
    let pods = ["a", "b"].map(|name| story.create(grouped(name, 2, pod(3).on(&story))));
    story.object(WORKLOAD, "group").until("says that one fits", |workload| {
        workload.shows("QuotaReserved=False/WaitingForNodes")
            && workload.message("QuotaReserved").starts_with("1 of 2 pods fit.")
    });
    story.keeps_gated(&pods);

    story.add_nodes(&[story.node("late", 4)]);
    story.has_pods(2, 0);
}

#[test]
fn no_finalizer_keeps_the_pods_of_an_evicted_group_from_being_replaced() {
    let story = Story::begin();
    story.open(queue("main", 2).preempting());
    let create = || ["a", "b"].map(|name| story.create(grouped(name, 2, pod(1)).priority("low")));
    let pods = create();
    story.has_pods(2, 0);

    let urgent = story.run(job("urgent", 1, pod(2)).priority("high"), 1);
    for pod in &pods {
        pod.disappears();
        assert!(pod.versions().iter().all(|version| version.items("/metadata/finalizers").is_empty()));
    }
    create();
    story.has_pods(1, 2);
    urgent.finish();
    story.has_pods(2, 0);
}

#[test]
fn deployments_and_stateful_sets_run_as_many_pods_as_their_queue_allows() {
    for kind in [DEPLOYMENT, STATEFUL_SET] {
        let story = Story::real();
        let main = story.open(queue("main", 2));
        // With the label on itself, a StatefulSet would be queued whole.
        let server = story.create(match kind {
            DEPLOYMENT => replicated(kind, "server", 3, pod(1)).queue("main"),
            _ => replicated(kind, "server", 3, pod(1).labelled("kueue.x-k8s.io/queue-name", "main")),
        });
        story.has_pods(2, 1);
        main.reserves(2);

        server.edit(json!({"replicas": 0}));
        story.has_pods(0, 0);
        main.reserves(0);
    }
}

#[test]
fn a_pod_runs_whatever_its_name_has_where_that_of_its_workload_is_cut() {
    let story = Story::real();
    story.open(queue("main", 2));
    for cut in [".", "-"] {
        let name = format!("{}{cut}{}", "a".repeat(242), "b".repeat(10));
        story.create(bare(&name, pod(1)).queue("main")).is_released();
    }
}

#[test]
fn a_gated_pod_follows_a_correction_of_its_queue() {
    let story = Story::real();
    let main = story.open(queue("main", 2));
    story.create(replicated(STATEFUL_SET, "server", 1, pod(1).labelled("kueue.x-k8s.io/queue-name", "mian")));
    story.create(bare("lone", pod(1)).queue("mian"));
    let relabel = |kind, name, queue| {
        let patch = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": queue}}});
        story.all(kind).patch(name, &if kind == POD { patch } else { json!({"spec": {"template": patch}}) })
    };
    for (kind, name, gated) in [(STATEFUL_SET, "server", "server-0"), (POD, "lone", "lone")] {
        story.object(POD, gated).own_workload().waits_for("Misconfigured");
        relabel(kind, name, "main").unwrap();
    }
    story.has_pods(2, 0);
    main.reserves(2);
    assert_mentions(&format!("{:#}", relabel(POD, "lone", "other").unwrap_err()), "cannot be changed");
}
