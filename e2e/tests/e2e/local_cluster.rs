//! The harness itself: what the other tests take on trust.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use muster_e2e::{
    Cluster, Journal,
    kubelet::{self, Node},
    wait,
    webhook::{PodWebhook, Verdict},
};

use crate::support::*;

#[test]
fn pods_live_as_their_annotations_say_and_the_journal_sees_it() {
    let cluster = Cluster::start(None, &[Node::new("node")]).unwrap();
    cluster.client().create_namespace("test").unwrap();
    let journal = Journal::start(cluster.client(), "test", &[POD]).unwrap();
    let pods = cluster.client().of(POD, "test");
    let create = |name: &str, template: Template| pods.create(manifest(POD, name).with(template.0).body);
    let seen =
        |name: &str, phase: &str| journal.first(phase, POD, |pod| pod.name() == name && pod.phase() == phase).unwrap();
    let removed = |name: &str| journal.first("removal", POD, |pod| pod.name() == name && pod.removed).unwrap();

    create("succeeds", pod(1).running_for(0)).unwrap();
    create("fails", pod(1).running_for(0).annotated(kubelet::OUTCOME, "Failed")).unwrap();
    seen("succeeds", "Succeeded");
    seen("fails", "Failed");

    create("coded", pod(0).running_for(0).annotated(kubelet::EXIT_CODE, "42")).unwrap();
    assert_eq!(seen("coded", "Failed").number("/status/containerStatuses/0/state/terminated/exitCode"), 42);
    create("saves", pod(0).annotated(kubelet::STOP_CODE, "0")).unwrap();
    seen("saves", "Running");
    pods.delete("saves", &DeleteParams::default()).unwrap();
    seen("saves", "Succeeded");

    let [first, second, init] = ["first", "second", "init"].map(|name| container(name, json!({})));
    let containers = json!({"initContainers": [init], "containers": [first, second]});
    let states = [
        ("ImagePullBackOff", "Pending", "/status/containerStatuses/0/state/waiting"),
        ("Initializing", "Pending", "/status/initContainerStatuses/0/state/running"),
        ("NotReady", "Running", "/status/containerStatuses/0/state/running"),
        ("CrashLoopBackOff", "Running", "/status/containerStatuses/0/state/waiting"),
        ("FirstContainerDone", "Running", "/status/containerStatuses/0/state/terminated"),
    ];
    for (state, phase, sign) in states {
        let name = state.to_lowercase();
        create(&name, pod(0).spec(containers.clone()).annotated(kubelet::STATE, state)).unwrap();
        let shown = journal.first(state, POD, |pod| pod.name() == name && !pod.at(sign).is_null()).unwrap();
        assert!(shown.phase() == phase && shown.shows("Ready=False"), "{state}");
    }
    pods.patch("initializing", &json!({"metadata": {"annotations": {kubelet::STATE: null}}})).unwrap();
    assert!(seen("initializing", "Running").shows("Ready=True"));

    cluster.add_nodes(&[Node::new("mortal").cordoned()]).unwrap();
    create("stranded", pod(0).spec(json!({"nodeName": "mortal"})).annotated(kubelet::EXIT_SECONDS, "0")).unwrap();
    seen("stranded", "Running");
    cluster.switch_off("mortal").unwrap();
    pods.delete("stranded", &DeleteParams::default()).unwrap();

    let deleted = [
        ("stuck", pod(1).stuck()),
        ("graceful", pod(1).grace(2)),
        ("prompt", pod(1).lingering().annotated(kubelet::EXIT_SECONDS, "0")),
    ];
    for (name, template) in deleted {
        create(name, template).unwrap();
        assert!(seen(name, "Running").shows("Ready=True"));
        pods.delete(name, &DeleteParams::default()).unwrap();
    }
    removed("prompt");
    assert!(seen("graceful", "Failed").revision() < removed("graceful").revision());
    assert_eq!(pods.get("stuck").unwrap().unwrap().phase(), "Running");
    assert!(pods.get("stranded").unwrap().unwrap().shows("Ready=False"));
    cluster.switch_on("mortal");
    removed("stranded");

    // The stuck pod is terminating, and still counts.
    create("large", pod(10)).unwrap();
    let history = journal.history().unwrap();
    assert_eq!(history.check_quota("cpu", 11).unwrap(), 11_000);
    assert_mentions(&history.check_quota("cpu", 10).unwrap_err().to_string(), "stuck");

    // Removal races with the news of it, and only a crowd makes losing that race likely.
    let crowd: Vec<_> = (0..60).map(|n| format!("crowd-{n}")).collect();
    for name in &crowd {
        create(name, pod(1)).unwrap();
    }
    for name in &crowd {
        seen(name, "Running");
        pods.delete(name, &DeleteParams::default()).unwrap();
    }
    crowd.iter().for_each(|name| drop(removed(name)));

    let verdicts = [Verdict::Forbid, Verdict::Conflict, Verdict::Allow];
    let _webhook = PodWebhook::start(cluster.server(), "test", move |n| verdicts[n - 1]).unwrap();
    let codes = verdicts.map(|_| match create("judged", pod(1)).map_err(anyhow::Error::downcast) {
        Ok(_) => 201,
        Err(Ok(kube::Error::Api(status))) => status.code,
        Err(other) => panic!("{other:?}"),
    });
    assert_eq!(codes, [403, 409, 201]);
}

#[test]
fn a_node_renews_its_lease_and_recovers_from_being_given_up_on() {
    let story = Story::real();
    story.add_nodes_of(&[1]);
    let node = &story.global("n0");
    let [nodes, leases] = [NODE, LEASE].map(|kind| story.client().of(kind, "kube-node-lease"));
    let first = wait::until("it has a lease", || leases.get(node)).unwrap();
    nodes.patch_status(node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).unwrap();

    wait::until("it is ready", || Ok(nodes.get(node)?.filter(|node| node.shows("Ready=True")))).unwrap();
    wait::until("it has renewed", || Ok(leases.get(node)?.filter(|lease| lease["spec"] != first["spec"]))).unwrap();
}

#[test]
fn no_signal_leaves_a_process_or_a_file_behind() {
    for signal in ["INT", "TERM", "KILL"] {
        let temp = tempfile::tempdir().unwrap();
        let in_use = || {
            let processes = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().unwrap().stdout;
            String::from_utf8_lossy(&processes).contains(temp.path().to_str().unwrap())
        };
        let mut cluster = Command::new(env!("CARGO_BIN_EXE_muster-e2e"))
            .args(["cluster", "--no-muster"])
            .env("TMPDIR", temp.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(cluster.stdout.take().unwrap()).lines();
        let came_up = lines.any(|line| line.unwrap().starts_with("export KUBECONFIG=")) && in_use();

        Command::new("sh").args(["-c", &format!("kill -s {signal} {}", cluster.id())]).status().unwrap();
        let status = cluster.wait().unwrap();
        assert!(came_up);
        assert_eq!(status.success(), signal != "KILL");
        wait::until(&format!("SIG{signal} has left nothing"), || {
            Ok((!in_use() && fs::read_dir(temp.path())?.next().is_none()).then_some(()))
        })
        .unwrap();
    }
}
