//! What a pod costs, and how many pods a Job still needs.

use muster::api::builtin;
use muster::engine::requests::Role::{App, Init, Sidecar};
use muster::engine::requests::{Bounds, LimitRange, PodResources, Requirements};

use crate::support::{amounts, container, pod};

fn cost(mut pod: PodResources, ranges: &[LimitRange]) -> String {
    pod.apply_defaults(ranges);
    pod.requests().to_string()
}

#[test]
fn a_limit_stands_in_for_a_request_before_a_limit_range_does() {
    let defaults = Requirements { requests: amounts("cpu=1"), ..Default::default() };
    let ranges = [LimitRange { defaults, ..Default::default() }];
    for (requests, limits, expected) in [("", "cpu=3", "3 cpu"), ("", "", "1 cpu"), ("cpu=0", "cpu=3", "0 cpu")] {
        assert_eq!(cost(pod([container("main", App, requests, limits)]), &ranges), expected);
    }
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    let [sidecar, init, app] =
        [(Sidecar, "cpu=1"), (Init, "cpu=3"), (App, "cpu=2")].map(|(role, cpu)| container("c", role, cpu, ""));
    let with_overhead = |containers: [_; 3]| PodResources { overhead: amounts("cpu=250m"), ..pod(containers) };
    assert_eq!(cost(with_overhead([sidecar.clone(), init.clone(), app.clone()]), &[]), "4250m cpu");
    assert_eq!(cost(with_overhead([init, sidecar, app]), &[]), "3250m cpu");
}

#[test]
fn each_resource_peaks_on_its_own() {
    let app = container("app", App, "cpu=1 memory=1Gi", "");
    assert_eq!(
        cost(pod([container("init", Init, "cpu=1 memory=3Gi", ""), app.clone(), app]), &[]),
        "2 cpu, 3Gi memory"
    );
}

#[test]
fn pod_level_requests_replace_the_containers_and_pod_level_limits_fill_gaps() {
    let with = |requests, limits| PodResources {
        pod_level: Requirements { requests: amounts(requests), limits: amounts(limits) },
        ..pod([container("main", App, "cpu=1 gpu=1", "")])
    };
    assert_eq!(cost(with("cpu=4", ""), &[]), "4 cpu, 1 gpu");
    assert_eq!(cost(with("", "cpu=4 memory=1Gi"), &[]), "1 cpu, 1 gpu, 1Gi memory");
}

#[test]
fn overhead_raises_only_the_limits_that_exist() {
    let pod = PodResources { overhead: amounts("cpu=1 memory=1Gi"), ..pod([container("main", App, "", "cpu=2")]) };
    assert_eq!(pod.limits(), amounts("cpu=3"));
}

#[test]
fn a_pod_that_the_api_server_would_refuse_is_told_why() {
    let bounds = Bounds { min: amounts("cpu=1"), max: amounts("cpu=4") };
    let ranges = [LimitRange { name: "sizes".into(), container: bounds, ..Default::default() }];
    let check = |requests, limits| pod([container("main", App, requests, limits)]).check(&ranges);
    assert_eq!(check("cpu=1", "cpu=4"), Ok(()));
    for (requests, limits, fault) in [
        ("cpu=3", "cpu=2", "requests 3 cpu, above its limit of 2"),
        ("cpu=500m", "cpu=2", "requests 500m cpu, below the minimum of 1 in LimitRange sizes"),
        ("cpu=1", "cpu=5", "asks for 5 cpu, above the maximum of 4 in LimitRange sizes"),
    ] {
        assert_eq!(check(requests, limits), Err(format!("container main {fault}")));
    }
}

#[test]
fn an_index_that_succeeded_or_failed_for_good_needs_no_pod() {
    let job: builtin::Job = serde_json::from_str(
        r#"{
            "spec": {
                "parallelism": 3, "completions": 3, "completionMode": "Indexed", "backoffLimitPerIndex": 0,
                "template": {"spec": {"containers": [{"name": "main"}]}}
            },
            "status": {"active": 1, "succeeded": 1, "failed": 1, "completedIndexes": "0", "failedIndexes": "1"}
        }"#,
    )
    .unwrap();
    assert_eq!((job.pod_count(), job.pods_needed()), (3, 1));
}
