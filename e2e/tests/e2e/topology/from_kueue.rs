//! Assignments and gates as Kueue leaves them.

use muster_e2e::WORK;

use super::{hosts, in_a_rack};
use crate::{plain_pods::grouped, support::*};

/// Gives a Workload the hosts `b2 b2 c1 b1`, which Muster would not choose, in two slices.
#[track_caller]
fn assign(story: &Story, workload: &Object) {
    let slices = json!([
        {"domainCount": 1, "valuesPerLevel": [{"universal": story.global("b2")}], "podCounts": {"universal": 2}},
        {
            "domainCount": 2,
            "valuesPerLevel": [{"individual": {"prefix": story.global(""), "suffix": "1", "roots": ["c", "b"]}}],
            "podCounts": {"individual": [1, 1]},
        },
    ]);
    let set = json!({
        "name": workload.now().text("/spec/podSets/0/name"), "count": 4,
        "flavors": {"cpu": story.global("racks")}, "resourceUsage": {"cpu": "8"},
        "topologyAssignment": {"levels": [HOST], "slices": slices},
    });
    let conditions = ["QuotaReserved", "Admitted"]
        .map(|it| json!({"type": it, "status": "True", "reason": it, "message": "", "lastTransitionTime": now().to_string()}));
    let admission = json!({"clusterQueue": story.global("main"), "podSetAssignments": [set]});
    story
        .all(WORKLOAD)
        .patch_status(&workload.name, json!({"admission": admission, "conditions": conditions}))
        .unwrap();
}

#[test]
fn a_jobs_gated_pods_follow_an_assignment_in_several_slices() {
    let story = Story::alone().without_webhook();
    let main = story.open(story.racks("a1 a2 b1 b2 c1"));
    main.edit(json!({"stopPolicy": "Hold"}));
    main.reaches("Active=False");
    let template = pod(2).asking("preferred-topology", RACK);
    let train = story.submit(job("train", 4, template.clone()).indexed());
    let workload = train.workload();
    story.kill_muster();
    assign(&story, &workload);
    let started = template
        .on(&story)
        .labelled("kueue.x-k8s.io/podset", "main")
        .annotated("kueue.x-k8s.io/workload", &workload.name);
    train.edit(
        json!({"suspend": false, "template": started.spec(json!({"schedulingGates": [{"name": TOPOLOGY_GATE}]})).0}),
    );
    train.has_gated(4);

    story.start_muster(&[]);
    main.edit(json!({"stopPolicy": "None"}));
    train.runs_on("b2 b2 c1 b1");
    assert_eq!(workload.now().items("/status/admission/podSetAssignments/0/topologyAssignment/slices").len(), 2);
    story.submit(job("next", 2, in_a_rack())).runs_on("a1 a2");
    story.lose(&["c1"]);
    train.runs_on("b2 b2 b1 b1");
    assert_eq!((train.pods_made(), workload.times("Evicted=True")), (5, 0));
}

#[test]
fn a_plain_group_is_released_from_both_gates_or_from_the_one_that_is_left() {
    let story = Story::alone().without_webhook();
    let main = story.open(story.racks("a1 a2 b1 b2 c1"));
    main.edit(json!({"stopPolicy": "Hold"}));
    main.reaches("Active=False");
    let pods = [0, 1, 2, 3].map(|index| {
        let template = pod(2).asking("preferred-topology", RACK).labelled(WORK, "group");
        let gates = json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}, {"name": TOPOLOGY_GATE}]});
        let member = grouped(&format!("rank-{index}"), 4, template.spec(gates)).label("managed", "true");
        story.create(
            member.label("pod-group-pod-index", &index.to_string()).annotated("kueue.x-k8s.io/role-hash", "abc"),
        )
    });
    let workload = story.object(WORKLOAD, "group");
    workload.reaches("QuotaReserved=False");
    story.kill_muster();
    assign(&story, &workload);
    for pod in &pods[2..] {
        let marks = Template(json!({"spec": {"schedulingGates": [{"name": TOPOLOGY_GATE}]}})).on(&story);
        let mut marks = marks.labelled("kueue.x-k8s.io/podset", "abc").annotated("kueue.x-k8s.io/workload", "group").0;
        let tolerations = [pod.now().items("/spec/tolerations"), marks.items("/spec/tolerations")].concat();
        marks["spec"]["tolerations"] = tolerations.into();
        story.all(POD).patch(&pod.name, &marks).unwrap();
    }

    story.start_muster(&[]);
    assert_eq!(hosts(&pods), "b2 b2 c1 b1");
}
