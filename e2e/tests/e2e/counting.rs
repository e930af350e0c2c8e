//! What a pod costs. The judge is the API server: Muster must charge what a ResourceQuota does.

mod additions;

use crate::support::*;

fn requests(cpu: &str) -> Value {
    json!({"requests": {"cpu": cpu}})
}

fn sidecar(cpu: &str) -> Value {
    let mut sidecar = container("sidecar", requests(cpu));
    sidecar["restartPolicy"] = "Always".into();
    sidecar
}

fn limit_range(limits: Value) -> Manifest {
    manifest(LIMIT_RANGE, "defaults").spec(json!({"limits": [limits]}))
}

/// Runs two pods of the template, and asserts that both Muster and the API server count `cpu` each.
#[track_caller]
fn assert_costs(story: &Story, template: Template, cpu: &str) {
    let quota = story.resource_quota(100, "cpu");
    story.open(queue("main", 100));
    let counted = story.run(job("counted", 2, template), 2);

    let expected = 2 * millis(&cpu.into());
    quota.until("counts the same", |quota| millis(quota.at("/status/used/requests.cpu")) == expected);
    assert_eq!(counted.workload().charge("cpu"), expected);
}

#[test]
fn a_limit_stands_in_for_a_request_before_a_limit_range_does() {
    let story = Story::real();
    story.create(limit_range(json!({"type": "Container", "defaultRequest": {"cpu": "1"}})));
    assert_costs(&story, pod(0).resources(json!({"limits": {"cpu": "3"}})), "3");
}

#[test]
fn a_limit_range_fills_in_every_container_that_states_nothing() {
    let story = Story::real();
    story.create(limit_range(json!({"type": "Container", "default": {"cpu": "700m"}})));
    let containers = [container("a", json!({})), container("b", json!({})), container("c", requests("100m"))];
    assert_costs(&story, pod(0).spec(json!({"containers": containers})), "1500m");
}

#[test]
fn an_init_container_counts_with_earlier_sidecars_and_the_overhead() {
    let story = Story::real();
    let class = story.create(
        manifest(RUNTIME_CLASS, &story.global("sandbox"))
            .with(json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "250m"}}})),
    );
    let init = [sidecar("1"), container("init", requests("3"))];
    assert_costs(&story, pod(2).spec(json!({"runtimeClassName": class.name, "initContainers": init})), "4250m");
}

#[test]
fn an_init_container_does_not_count_with_later_sidecars() {
    let init = [container("init", requests("3")), sidecar("1500m")];
    assert_costs(&Story::real(), pod(2).spec(json!({"initContainers": init})), "3500m");
}

#[test]
fn a_pod_level_request_replaces_those_of_the_containers() {
    assert_costs(&Story::real(), pod(1).spec(json!({"resources": requests("3")})), "3");
}

#[test]
fn a_pod_level_limit_stands_in_only_when_no_container_requests() {
    let limited = json!({"resources": {"limits": {"cpu": "4"}}});
    assert_costs(&Story::real(), pod(0).resources(json!({})).spec(limited.clone()), "4");
    assert_costs(&Story::real(), pod(1).spec(limited), "1");
}

#[test]
fn quantities_mean_what_they_mean_to_kubernetes() {
    let story = Story::real();
    story.open(queue("main", 0).quotas(&[("cpu", "1e4"), ("memory", "1Ti")]));
    let spellings = [
        ("cpu", json!("0.5")),
        ("cpu", json!(0.5)),
        ("cpu", json!("500m")),
        ("cpu", json!("1e3")),
        ("cpu", json!(2)),
        ("cpu", json!("2")),
        ("memory", json!("1Ki")),
        ("memory", json!("1.5Gi")),
        ("memory", json!("100M")),
    ];
    for (n, (resource, amount)) in spellings.into_iter().enumerate() {
        let template = pod(0).requesting(json!({resource: amount}));
        let as_stored = story.all(POD).dry_run(manifest(POD, "probe").with(template.0.clone()).body).unwrap();
        let spelled = story.create(workload(&format!("spelled-{n}"), 1, template));
        assert_eq!(spelled.charge(resource), as_stored.requested(resource), "{amount} {resource}");
    }
}

#[test]
fn what_is_not_an_amount_is_refused_by_name() {
    let story = Story::begin().without_webhook();
    let main = story.open(queue("main", 4));
    for (n, amount) in ["1GB", "banana", "-3"].into_iter().enumerate() {
        let bad = story.create(workload(&format!("bad-{n}"), 1, pod(0).requesting(json!({"cpu": amount}))));
        assert_mentions(&bad.waits_for("Misconfigured"), amount);
    }
    main.reserves(0);
}

#[test]
fn huge_amounts_do_not_wrap() {
    let story = Story::begin();
    story.open(queue("main", 0).quotas(&[("cpu", "1E"), ("memory", "7Ei")]));
    let huge = (1_u64 << 62).to_string();
    let memory = || pod(0).requesting(json!({"memory": huge}));

    assert_eq!(story.create(workload("first", 1, memory())).charge("memory"), 1000 << 62);
    story.create(workload("second", 1, memory())).waits_for("WaitingForQuota");
    story.create(workload("four-pods", 4, memory())).waits_for("ExceedsMaxQuota");
    let halves = ["a", "b"].map(|name| container(name, requests(&huge)));
    story
        .create(workload("two-containers", 1, pod(0).spec(json!({"containers": halves}))))
        .waits_for("ExceedsMaxQuota");
    assert_eq!(story.create(workload("modest", 1, pod(1))).charge("cpu"), 1000);
}
