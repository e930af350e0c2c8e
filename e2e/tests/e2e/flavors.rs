//! Flavors place pods, and eviction takes the placement off again.

use crate::support::*;

fn flavor(story: &Story, pool: &str, spec: Value) -> String {
    let placed = manifest(RESOURCE_FLAVOR, &story.global(pool)).spec(json!({"nodeLabels": {"pool": pool}}));
    story.create(placed.spec(spec)).name
}

fn spot_toleration() -> Value {
    json!({"key": "spot", "operator": "Equal", "value": "true", "effect": "NoSchedule"})
}

#[test]
fn work_spills_into_the_next_flavor_and_lands_on_its_nodes() {
    let story = Story::begin().never_above(6, "cpu");
    let steady = flavor(&story, "steady", json!({}));
    let spot = flavor(&story, "spot", json!({"tolerations": [spot_toleration()]}));
    story.open(queue("main", 0).flavors(&[&steady, &spot], &[("cpu", "3")]));

    let arrivals = [(job("a", 1, pod(3)), "steady"), (job("b", 1, pod(2)), "spot"), (gang("c", 1, pod(1)), "spot")];
    for (manifest, pool) in arrivals {
        let work = story.submit(manifest);
        let placed = &work.runs(1)[0];
        assert_eq!([placed.text("/spec/nodeSelector/pool"), placed.text("/spec/nodeName")], [pool; 2]);
        let admitted = work.workload().now();
        assert_eq!(admitted.text("/status/admission/podSetAssignments/0/flavors/cpu"), story.global(pool));
    }
}

#[test]
fn a_tainted_flavor_takes_only_work_that_tolerates_it() {
    let story = Story::begin();
    let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
    let spot = flavor(&story, "spot", json!({"nodeTaints": [taint]}));
    story.open(queue("main", 0).flavors(&[&spot], &[("cpu", "2")]));

    let wary = story.submit(job("wary", 1, pod(1)));
    story.run(job("tolerant", 1, pod(1).spec(json!({"tolerations": [spot_toleration()]}))), 1);
    wary.is_held("NoMatchingFlavor");
}

#[test]
fn eviction_restores_the_template_so_that_another_flavor_can_be_used() {
    let story = Story::real().never_above(2, "cpu");
    let steady = flavor(&story, "steady", json!({}));
    let spot = flavor(&story, "spot", json!({"tolerations": [spot_toleration()]}));
    story.open(queue("main", 0).flavors(&[&spot, &steady], &[("cpu", "1")]));
    let mover = story.submit(job("mover", 1, pod(1).annotated("example.com/own", "kept")));
    assert_eq!(mover.runs(1)[0].text("/spec/nodeName"), "spot");
    let original = mover.versions()[0].at("/spec/template").clone();

    mover.workload().edit(json!({"active": false}));
    mover.until("is suspended and restored", |job| {
        job["spec"]["suspend"] == true && job["spec"]["template"] == original
    });
    mover.workload().until("is released", |workload| !workload.has_admission());

    story.run(job("squatter", 1, pod(1)), 1);
    mover.workload().edit(json!({"active": true}));
    assert_eq!(mover.runs(1)[0].text("/spec/nodeName"), "steady");
}

#[test]
fn a_flavor_that_no_queue_names_any_more_outlasts_the_work_that_holds_it() {
    let story = Story::begin();
    let old = story.create(manifest(RESOURCE_FLAVOR, &story.global("old")).spec(json!({})));
    let new = flavor(&story, "steady", json!({}));
    let main = story.open(queue("main", 0).flavors(&[&old.name], &[("cpu", "1")]));
    let running = story.run(job("running", 1, pod(1)), 1);
    old.until("has its finalizer", |flavor| !flavor.items("/metadata/finalizers").is_empty());

    old.delete(&DeleteParams::default());
    main.edit(queue("main", 0).flavors(&[&new], &[("cpu", "1")]).manifests(&story)[0].body["spec"].clone());
    story.run(job("next", 1, pod(1)), 1);
    story.settle();
    assert!(old.now().is_terminating());

    running.finish();
    old.disappears();
}
