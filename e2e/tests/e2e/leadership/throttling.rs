//! A leader that the API server throttles.

use muster_e2e::{Cluster, kubelet::Node};

use super::*;

const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
const LEVEL: Kind = Kind { api_version: FLOW_CONTROL, name: "PriorityLevelConfiguration", namespaced: false };
const FLOW: Kind = Kind { api_version: FLOW_CONTROL, name: "FlowSchema", namespaced: false };

#[test]
fn with_three_seats_it_narrows_its_requests_and_says_so() {
    let nodes = ["a", "b"].map(Node::new);
    let cluster = Cluster::start(Some(&checkout().join("crds")), &nodes).unwrap();
    let (server, all) = (cluster.server(), |kind| cluster.client().of(kind, "default"));
    // The operator's usual user is exempt from flow control.
    server
        .kubectl(&["create", "clusterrolebinding", "seated", "--clusterrole=cluster-admin", "--user=seated"])
        .unwrap();
    let can = || server.kubectl(&["auth", "can-i", "list", "pods", "--as=seated"]);
    wait::until("the role is in force", || Ok(can().ok())).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(server.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = "seated".into();
    let kubeconfig = server.kubeconfig().with_file_name("seated.kubeconfig");
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut run = Command::new(Operator::binary().unwrap());
    run.env("KUBECONFIG", kubeconfig).env_remove("RUST_LOG").args([
        "run",
        "--leader-elect=false",
        "--http-address=127.0.0.1:0",
    ]);
    let _muster = server.spawn("seated", &run).unwrap();
    wait::until("it has read the cluster", || Ok(server.log("seated").find("the cluster is read"))).unwrap();

    // One share of the server's 600 seats.
    let limited =
        json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    all(LEVEL).create(manifest(LEVEL, "few").spec(json!({"type": "Limited", "limited": limited})).body).unwrap();
    let rule = json!({
        "subjects": [{"kind": "User", "user": {"name": "seated"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}],
    });
    let flow = json!({"priorityLevelConfiguration": {"name": "few"}, "matchingPrecedence": 100, "rules": [rule]});
    all(FLOW).create(manifest(FLOW, "few").spec(flow).body).unwrap();
    wait::until("the flow is in force", || Ok(all(FLOW).get("few")?.filter(|it| it.shows("Dangling=False")))).unwrap();

    all(POD_GROUP).create(gang("large", 150, pod(0)).unlabelled().never_retrying().body).unwrap();
    wait::until("all its pods exist", || Ok((all(POD).list("")?.len() == 150).then_some(()))).unwrap();
    assert_eq!(all(POD_GROUP).get("large").unwrap().unwrap().number("/status/rollbacks"), 0);
    assert_mentions(&server.log("seated"), "throttled by the API server");
    let metrics = server.kubectl(&["get", "--raw", "/metrics"]).unwrap();
    let is_refusal =
        |line: &&str| line.starts_with("apiserver_flowcontrol_rejected_requests_total{") && line.contains("few");
    let refused: u32 =
        metrics.lines().filter(is_refusal).filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok()).sum();
    assert!((1..40).contains(&refused), "{refused} requests were refused");
}

#[test]
fn a_gang_is_not_rolled_back_for_the_time_that_muster_had_to_wait() {
    let story = Story::alone().never_above(4, "cpu");
    let proxy = story.proxy();
    story.open(queue("main", 4));

    // Each refusal asks for a pause of a second, so together they outlast the timeout.
    proxy.inject(Fault::Status(429), 11, |call| call.creates("pods"));
    let group = story.submit(gang("group", 2, pod(1)).spec(json!({"scheduleTimeoutSeconds": 8})).never_retrying());
    group.runs(2);
    group.is_warned("Throttled");

    proxy.inject(Fault::Status(429), 11, |call| call.is_act() && call.resource == "jobs");
    let job = story.run(job("job", 2, pod(1)).whole().annotated("muster.dev/schedule-timeout-seconds", "8"), 2);
    for work in [group, job] {
        assert_eq!((work.pods_made(), work.workload().times("Evicted=True")), (2, 0));
    }
}
