//! What the API server adds to a pod decides where it can run, and Muster must foresee it.

use muster_e2e::{Cluster, Operator, checkout, kubelet::Node, wait};

use crate::support::*;

fn runtime_class<'s>(story: &'s Story, fields: Value) -> Object<'s> {
    story.create(manifest(RUNTIME_CLASS, &story.global("sandbox")).with(json!({"handler": "sandbox"})).with(fields))
}

fn overhead(cpu: &str) -> Value {
    json!({"overhead": {"podFixed": {"cpu": cpu}}})
}

#[test]
fn the_overhead_is_that_of_the_runtime_class_when_the_pod_is_made() {
    let story = Story::begin();
    let class = runtime_class(&story, overhead("1"));
    let sandboxed = || pod(1).spec(json!({"runtimeClassName": class.name}));
    let early = story.create(bare("early", sandboxed()).queue("main"));
    let mut more = overhead("2");
    more["overhead"]["podFixed"]["memory"] = "1Gi".into();
    story.all(RUNTIME_CLASS).patch(&class.name, &more).unwrap();
    story.settle();

    story.open(queue("main", 0).quotas(&[("cpu", "10"), ("memory", "1Gi")]));
    let modest = story.create(workload("modest", 1, sandboxed().spec(json!({"overhead": {"cpu": "10m"}}))));
    assert_eq!(modest.charge("cpu"), 3000);
    assert_eq!([early.own_workload().charge("cpu"), early.own_workload().charge("memory")], [2000, 0]);
}

#[test]
fn a_runtime_class_steers_work_past_taints_and_to_its_own_flavor_and_nodes() {
    let story = Story::real();
    let taint = json!({"key": "sandbox", "value": "true", "effect": "NoSchedule"});
    let nodes = [("a", "fast"), ("b", "fast"), ("c", "slow")];
    story.add_nodes(&nodes.map(|(name, disk)| story.node(name, 1).labelled("disk", disk).tainted("sandbox", "true")));
    let scheduling = json!({"nodeSelector": {"disk": "fast"}, "tolerations": [taint]});
    let class = runtime_class(&story, json!({"scheduling": scheduling}));
    let [slow, fast] = ["slow", "fast"].map(|disk| {
        let spec = json!({"nodeLabels": {"disk": disk}, "nodeTaints": [taint]});
        story.create(manifest(RESOURCE_FLAVOR, &story.global(disk)).spec(spec)).name
    });
    story.open(queue("main", 0).flavors(&[&slow, &fast], &[("cpu", "3")]));
    story.open(queue("anywhere", 3));
    let sandboxed = || pod(1).on(&story).spec(json!({"runtimeClassName": class.name}));

    story.submit(gang("large", 3, sandboxed()).queue("anywhere")).lacks_nodes(2, 3);
    let torn = story.submit(job("torn", 1, sandboxed().spec(json!({"nodeSelector": {"disk": "slow"}}))));
    assert_mentions(&torn.workload().waits_for("Misconfigured"), "disk=slow, where its RuntimeClass has disk=fast");
    let train = story.run(job("train", 2, sandboxed()).whole(), 2);
    assert_eq!(train.workload().now().text("/status/admission/podSetAssignments/0/flavors/cpu"), fast);
}

fn gpu_taint() -> Value {
    json!({"nodeTaints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]})
}

#[test]
fn a_request_for_a_resource_tolerates_its_taint_only_where_the_api_server_says_so() {
    let story = Story::real();
    let flavor = story.create(manifest(RESOURCE_FLAVOR, &story.global("gpu")).spec(gpu_taint()));
    story.open(queue("main", 0).flavors(&[&flavor.name], &[(GPU, "2")]));
    story.submit(job("train", 2, pod(0).gpus(1))).workload().waits_for("NoMatchingFlavor");

    let nodes = ["a", "b"].map(|name| Node::new(name).offering(GPU, "1").tainted(GPU, "present"));
    let plugin = "--enable-admission-plugins=ExtendedResourceToleration";
    let cluster = Cluster::start_with(&[plugin], Some(&checkout().join("crds")), &nodes).unwrap();
    let all = |kind| cluster.client().of(kind, "default");
    wait::until("the namespace takes pods", || all(SERVICE_ACCOUNT).get("default")).unwrap();
    let _muster = Operator::start(cluster.server(), &[]).unwrap();
    let [cluster_queue, local_queue] = queue("main", 0).flavors(&["gpu"], &[(GPU, "2")]).manifests(&story);
    let train = job("train", 2, pod(0).gpus(1)).whole();
    for manifest in [manifest(RESOURCE_FLAVOR, "gpu").spec(gpu_taint()), cluster_queue, local_queue, train] {
        all(manifest.kind).create(manifest.body).unwrap();
    }
    wait::until("the gang runs", || Ok(all(JOB).get("train")?.filter(|job| job.number("/status/ready") == 2))).unwrap();
}
