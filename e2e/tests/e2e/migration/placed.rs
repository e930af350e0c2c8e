//! What Kueue stores for work in a topology, with devices, and that has grown.

use super::{restore, work};
use crate::configuration::configure;
use crate::support::*;

#[test]
fn muster_takes_over_placed_and_elastic_work_with_its_devices() {
    let story = Story::real_alone();
    story.add_racked("a1 a2 b1");
    let story = restore(story, "from-kueue-placed.jsonl", |_| {});
    let [train, next, elastic, placed] = ["train", "next", "elastic", "placed"].map(|name| work(&story, JOB, name));
    let [main, growing] = ["main", "elastic"].map(|name| story.object(CLUSTER_QUEUE, &story.global(name)));
    for queue in [&main, &growing] {
        story.all(CLUSTER_QUEUE).patch_status(&queue.name, json!({"flavorsReservation": null})).unwrap();
    }

    let mapping = json!({"name": "gpus", "deviceClassNames": [story.global("gpu.example.com")]});
    configure(&story, &format!("resources: {}", json!({"deviceClassMappings": [mapping]})));
    main.reserves(4);
    growing.reserves(3);
    // Kueue has left the same reason there, in its own words.
    next.workload()
        .until("says what it lacks", |it| it.message("QuotaReserved").contains("it needs 2 gpus and 0 is free"));
    next.is_held("WaitingForQuota");
    assert_eq!((elastic.now().number("/status/ready"), elastic.pods_made()), (3, 5));

    let mut groups = growing.now().at("/spec/resourceGroups").clone();
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = 5.into();
    growing.edit(json!({"resourceGroups": groups}));
    elastic.runs(5);
    placed.edit(json!({"parallelism": 3}));
    placed.runs(3);
    train.runs_on("a1 a2");
    assert_eq!([&train, &elastic, &placed].map(Work::pods_made), [2, 5, 3]);
    train.finish();
    next.runs_after(1, &train);
}
