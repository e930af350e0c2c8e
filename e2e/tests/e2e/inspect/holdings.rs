//! Who holds what, and what the nodes can give.

use muster_e2e::kubelet::Node;

use super::*;

#[test]
fn status_finds_the_holders_of_a_queue_a_flavor_and_a_node_and_pods_outside_queues() {
    let story = Story::real();
    let (name, label) = (story.global("gpus"), "example.com/pool");
    let [one, two] = ["one", "two"].map(|node| story.global(node));
    let hidden = json!({"key": label, "operator": "Exists"});
    story.add_nodes(
        &[&one, &two].map(|node| Node::new(node).offering(GPU, "4").labelled(label, &name).tainted(label, &name)),
    );
    story.create(manifest(RESOURCE_FLAVOR, &name).spec(json!({"nodeLabels": {label: name}})));
    let main = story.open(queue("main", 0).flavors(&[&name], &[(GPU, "8")]));
    story.open(queue("cpus", 1));
    let on = |node: &str, gpus| {
        pod(0).gpus(gpus).spec(json!({"tolerations": [hidden], "nodeSelector": {"kubernetes.io/hostname": node}}))
    };
    story.run(job("train", 1, on(&one, 3)), 1);
    story.run(job("lint", 1, pod(1)).queue("cpus"), 1);
    story.create(bare("rogue", on(&two, 2))).reaches_phase("Running");
    story.submit(job("next", 2, on(&one, 3))).workload().waits_for("WaitingForQuota");

    let desk = Desk::of_admin(&story);
    let listed = |filter: &str| {
        let all = desk.data(&format!("status {filter}"));
        json!(["/running", "/waiting", "/unqueued"].map(|list| each(&all, list, "/name")))
    };
    assert_eq!(listed(&format!("--flavor {name}")), json!([["job/train"], ["job/next"], ["pod/rogue"]]));
    assert_eq!(listed(&format!("--queue {}", main.name)), json!([["job/train"], ["job/next"], []]));
    assert_eq!(listed(&format!("--queue cpus -n {}", story.namespace)), json!([["job/lint"], [], []]));
    assert_eq!(listed(&format!("--resource cpu -n {}", story.namespace)), json!([["job/lint"], [], []]));
    assert_eq!(listed(&format!("--node {one} --resource {GPU}")), json!([["job/train"], [], []]));
    assert_eq!(listed(&format!("--node {two} --resource {GPU}")), json!([[], [], ["pod/rogue"]]));
    assert_says(
        &desk.says(&format!("status --flavor {name}")),
        &["3 8 the nodes have 6", &format!("{name} {GPU} 8 6 3 2 2 of 2")],
    );
    assert_mentions(&desk.refuses(&format!("status --flavor {name}x")), &format!("the nearest is {name}"));

    [&one, &two].into_iter().for_each(|node| story.object(NODE, node).edit(json!({"unschedulable": true})));
    let text = desk.says(&format!("status --flavor {name}"));
    assert_says(&text, &["████████████████████████ 3 8 the nodes have 0", "8 0 0 0 0 of 2"]);
}
