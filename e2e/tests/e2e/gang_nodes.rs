//! A gang starts only when nodes have room for all of it, however well its quota adds up.

use crate::support::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[test]
fn four_pods_of_three_cpus_wait_whole_for_a_fourth_node_of_four() {
    let story = Story::begin().never_above(12, "cpu");
    story.add_nodes_of(&[4, 4, 4]);
    story.add_nodes(&[story.node("late", 4).switched_off()]);
    let main = story.open(queue("main", 12));

    let train = story.submit(job("train", 4, pod(3).on(&story)).whole());
    train.lacks_nodes(3, 4);
    train.is_held("WaitingForNodes");
    main.reserves(0);

    story.switch_on("late");
    train.runs(4);
    assert_eq!(train.pods_made(), 4);
}

#[test]
fn scattered_gpus_hold_a_gang_and_smaller_work_runs() {
    let story = Story::begin().never_above(12, GPU);
    story.add_nodes(
        &[("a", "6"), ("b", "2"), ("c", "2"), ("d", "2")].map(|(n, gpus)| story.node(n, 8).offering(GPU, gpus)),
    );
    story.open(queue("main", 0).quotas(&[(GPU, "24")]));

    let large = story.submit(gang("large", 3, pod(0).gpus(4).on(&story)));
    large.lacks_nodes(1, 3);
    story.run(gang("small", 3, pod(0).gpus(2).on(&story)), 3);
    large.is_held("WaitingForNodes");
}

#[test]
fn a_job_that_is_no_gang_starts_with_the_pods_that_fit() {
    let story = Story::begin();
    story.add_nodes_of(&[4]);
    story.open(queue("main", 6));

    let waves = story.submit(job("waves", 2, pod(3).on(&story)));
    assert_eq!(waves.workload().charge("cpu"), 6000);
    waves.until("runs one of two pods", |job| (job.number("/status/ready"), job.number("/status/active")) == (1, 2));
}

#[test]
fn an_unmanaged_pod_takes_room_until_it_has_finished_terminating() {
    let story = Story::begin();
    story.add_nodes_of(&[4, 4]);
    let filler = story.occupy("n0", pod(2).lingering());
    let group = story.submit(gang("group", 2, pod(3).on(&story)).unlabelled().never_retrying());
    group.lacks_nodes(1, 2);

    filler.delete(&DeleteParams::default());
    group.is_held("WaitingForNodes");
    filler.exits();
    group.runs(2);
}

#[test]
fn nodes_that_would_refuse_the_pods_do_not_count() {
    let story = Story::real();
    let node = |name| story.node(name, 1).labelled("disk", "fast");
    story.add_nodes(&[
        node("good"),
        node("cordoned").cordoned(),
        node("tainted").tainted("repair", "true"),
        node("full").offering("pods", "1"),
        node("slow").labelled("disk", "slow"),
        node("shunned"),
    ]);
    story.occupy("full", pod(0));
    let term = json!({"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["shunned"]}]});
    let choosy = pod(1).on(&story).spec(json!({
        "nodeSelector": {"disk": "fast"},
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}},
    }));
    let group = story.submit(gang("group", 2, choosy).unlabelled().never_retrying());
    group.lacks_nodes(1, 2);

    story.object(NODE, &story.global("cordoned")).edit(json!({"unschedulable": false}));
    group.runs(2);
}

#[test]
fn host_ports_and_anti_affinity_allow_one_pod_on_a_node() {
    let mut listening = pod(1);
    listening.0["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080, "hostPort": 8080}]);
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}});
    let apart = pod(1).labelled("app", "apart").spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}));

    for template in [listening, apart] {
        let story = Story::real();
        story.add_nodes_of(&[8, 8, 8]);
        let rival = story.occupy("n0", template.clone());
        let group = story.submit(gang("group", 3, template.on(&story)).unlabelled().never_retrying());
        group.lacks_nodes(2, 3);

        rival.ends("Succeeded");
        group.runs(3);
    }
}

#[test]
fn a_gang_that_is_released_but_not_bound_keeps_its_room() {
    let story = Story::begin();
    story.add_nodes_of(&[4, 4]);
    let first = story.submit(gang("first", 2, pod(3).on(&story).never_scheduled()).unlabelled());
    first.reaches_phase("Scheduling");

    let second = story.submit(gang("second", 2, pod(3).on(&story)).unlabelled().never_retrying());
    second.lacks_nodes(0, 2);
    first.delete(&DeleteParams::default());
    second.runs(2);
}

#[test]
fn two_gangs_that_each_need_most_of_the_nodes_take_turns() {
    let story = Story::begin().never_above(9, "cpu");
    story.add_nodes_of(&[4, 4, 4, 4]);
    story.open(queue("main", 100));
    let template = pod(3).on(&story).running_for(2);
    // They arrive while Muster is told to wait, so that it weighs both at once.
    let local_queue = story.object(LOCAL_QUEUE, "main");
    local_queue.edit(json!({"stopPolicy": "Hold"}));
    local_queue.reaches("Active=False/Stopped");
    let group = story.submit(gang("group", 3, template.clone()));
    let batch = story.submit(job("batch", 3, template).whole());
    group.workload();
    batch.workload();
    local_queue.edit(json!({"stopPolicy": "None"}));

    assert_eq!(group.reaches_phase("Succeeded").number("/status/rollbacks"), 0);
    batch.reaches("Complete=True");
    assert_eq!([group.pods_made(), batch.pods_made()], [3, 3]);
}

#[test]
fn the_next_flavor_is_tried_when_the_first_has_quota_but_no_nodes() {
    let story = Story::begin();
    story.add_nodes_of(&[2, 4]);
    let [small, large] = ["n0", "n1"].map(|node| {
        story.create(manifest(RESOURCE_FLAVOR, &story.global(node)).spec(json!({"nodeLabels": {"name": node}}))).name
    });
    story.open(queue("main", 0).flavors(&[&small, &large], &[("cpu", "8")]));

    let group = story.run(gang("group", 2, pod(2).on(&story)), 2);
    assert_eq!(group.workload().now().text("/status/admission/podSetAssignments/0/flavors/cpu"), large);
    assert_eq!(group.pods_made(), 2);
}

#[test]
fn work_is_evicted_only_for_a_gang_that_can_then_be_placed() {
    let story = Story::begin().never_above(8, "cpu");
    story.add_nodes_of(&[4, 4]);
    story.open(queue("main", 8).preempting());
    let victim = story.run(gang("victim", 2, pod(4).on(&story)).priority("low"), 2);

    let hopeless = story.submit(gang("hopeless", 1, pod(5).on(&story)).priority("high"));
    hopeless.workload().reaches("QuotaReserved=False");
    story.settle();
    assert_eq!((victim.workload().times("Evicted=True"), hopeless.pods_made()), (0, 0));

    // It needs one of the victim's two nodes, and the victim goes whole.
    story.submit(gang("urgent", 1, pod(4).on(&story)).priority("high")).runs_after(1, &victim);
}

#[test]
fn pods_of_different_sizes_are_steered_to_the_one_placement_that_works() {
    let story = Story::real();
    // Left alone, the scheduler gives the first pod the emptier node, and strands a worker.
    story.add_nodes_of(&[4, 3]);
    let subsets = json!([
        {"name": "leader", "replicas": 1, "template": pod(3).on(&story).0},
        {"name": "worker", "replicas": 2, "template": pod(2).on(&story).0},
    ]);
    let group = story.submit(manifest(POD_GROUP, "group").spec(json!({"subsets": subsets})));

    for member in group.runs(3) {
        let node = if member.label("muster.dev/subset") == "leader" { "n1" } else { "n0" };
        assert_eq!(member.text("/spec/nodeName"), story.global(node));
        assert_eq!(member.at("/spec/nodeSelector")["kubernetes.io/hostname"], story.global(node));
    }
    assert_eq!(group.pods_made(), 3);
}

#[test]
fn an_autoscaled_flavor_makes_pods_before_there_are_nodes() {
    let story = Story::begin();
    let flavor = manifest(RESOURCE_FLAVOR, &story.global("elastic")).annotated("muster.dev/autoscaled", "true");
    let flavor = story.create(flavor.spec(json!({})));
    story.open(queue("main", 0).flavors(&[&flavor.name], &[("cpu", "6")]));

    let group = story.submit(gang("group", 2, pod(3).on(&story)));
    group.until("has made its pods", |group| group.number("/status/subsets/0/total") == 2);
    story.add_nodes_of(&[4, 4]);
    group.runs(2);
    assert_eq!(group.pods_made(), 2);
}
