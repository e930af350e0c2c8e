//! Devices that can be cut into partitions, which draw on shared counters.

use super::*;

/// Each of two boards is one `whole` of 80Gi, or two of `half`.
fn boards(driver: &Driver, node: &str) -> Manifest {
    let memory = |value: &str| json!({"memory": {"value": value}});
    let parts = ["board-0", "board-1"].into_iter().flat_map(|board| {
        [("whole", 0, "80Gi"), ("half", 0, "40Gi"), ("half", 1, "40Gi")].map(|(model, at, size)| {
            let consumes = json!([{"counterSet": board, "counters": memory(size)}]);
            let attributes = json!({"model": {"string": model}});
            json!({"name": format!("{board}-{model}-{at}"), "attributes": attributes, "consumesCounters": consumes})
        })
    });
    let counters = ["board-0", "board-1"].map(|board| json!({"name": board, "counters": memory("80Gi")}));
    driver.slice(node, parts.collect()).spec(json!({"sharedCounters": counters}))
}

fn by_memory(story: &Story) -> Driver<'_> {
    Driver::mapped(
        story,
        |driver| json!({"sources": [{"counter": {"name": "memory", "driver": driver, "deviceSelector": cel("true")}}]}),
    )
}

#[test]
fn a_partition_is_charged_the_most_that_it_could_consume_and_rules_out_the_whole() {
    let story = Story::real_alone();
    let driver = by_memory(&story);
    story.add_nodes(&[story.racked("a1", 64)]);
    driver.open("1Ti");
    let any = driver.template("any", 1, json!({}));
    let early = story.submit(job("early", 1, any));
    assert_mentions(&early.is_held("Misconfigured"), "is charged by the counter memory");
    story.create(boards(&driver, "a1"));
    early.runs(1);
    assert_eq!(early.workload().charge(GPUS), 80_000 << 30);
    early.finish();
    early.reaches("Complete=True");

    let [half, whole] = ["half", "whole"].map(|model| driver.template(model, 1, driver.is_model(model)));
    let halves = story.submit(job("halves", 3, half).whole());
    let pods = halves.runs(3);
    assert_eq!(halves.workload().charge(GPUS), 120_000 << 30);
    let large = story.submit(job("large", 1, whole).whole());
    large.lacks_nodes(0, 1);

    // With half of each board left there is memory enough, and no board.
    let claims = story.all(RESOURCE_CLAIM).list("").unwrap();
    let board_of = |pod: &muster_e2e::Change| {
        let claim = claims.iter().find(|it| it.name() == pod.text("/status/resourceClaimStatuses/0/resourceClaimName"));
        claim.unwrap().text("/status/allocation/devices/results/0/device")[..7].to_owned()
    };
    let (pair, single): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pods.iter().filter(|other| board_of(other) == board_of(pod)).count() == 2);
    halves.end(pair[0], "Succeeded");
    halves.runs(2);
    story.settle();
    large.lacks_nodes(0, 1);
    halves.end(single[0], "Succeeded");
    large.runs(1);
}

#[test]
fn an_extended_resource_cannot_be_charged_by_counters() {
    let story = Story::real_alone();
    let driver = by_memory(&story);
    driver.open("1Ti");
    let implied = format!("deviceclass.resource.kubernetes.io/{}", driver.name);
    let work = story.submit(job("work", 1, pod(0).resources(json!({"limits": {implied: 1}}))));
    assert_mentions(&work.is_held("Misconfigured"), "is charged by counters; ask by a ResourceClaimTemplate");
}
