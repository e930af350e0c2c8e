//! The forms that a configuration comes in, and the slips that are named.

use muster::simulate::Setup;

use crate::*;

#[test]
fn a_list_as_kubectl_prints_it_is_read_and_other_kinds_are_noted() {
    let mut items: Vec<Value> = serde_saphyr::from_multiple(&only(2, json!({}))).unwrap();
    let added = json!({"metadata": {"uid": "1", "resourceVersion": "7", "generation": 1}, "status": {"anything": 1}});
    items.iter_mut().for_each(|item| json_patch::merge(item, &added));
    let list = object("v1", "List", "", json!({"items": items}));
    let cluster = format!("# Queues\n---\n{list}{}---\n", object("batch/v1", "Job", "a/train", json!({})));
    let desk = Desk::new(&cluster, trace(&["j,a/main,0,5,1,0,2,"]));
    has(&desk.json(&[]), json!({"finished": 1}));
    mentions(&String::from_utf8_lossy(&desk.run(&[]).stderr), "queues.yaml: 1 object(s) of kind Job are ignored");
}

#[test]
fn every_sample_is_a_valid_configuration() {
    let samples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/samples")).unwrap();
    let all: String = samples.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap() + "\n---\n").collect();
    has(&Desk::new(&all, trace(&["j,team-a/main,0,5,1,0,8,"])).json(&[]), json!({"finished": 1}));
}

#[test]
fn a_slip_or_an_unsupported_field_is_named() {
    let (good, with) = (only(2, json!({})), |more: Value| only(2, more));
    let node = |body: Value| object("v1", "Node", "n", body);
    let cases = [
        (
            good.replace("nominalQuota", "nominalQouta"),
            "ClusterQueue a: unknown field spec.resourceGroups[0].flavors[0].resources[0].nominalQouta; did you mean nominalQuota?",
        ),
        (good.replace("nominalQuota: 2", "nominalQuota: 2GB"), "resources[0].nominalQuota: \"2GB\" is not a quantity"),
        (
            good.replace("kind: ClusterQueue", "kind: Clusterqueue"),
            "document 2: Muster has no kind Clusterqueue; did you mean ClusterQueue?",
        ),
        (good.replace("v1beta2", "v1beta1"), "must be kueue.x-k8s.io/v1beta2"),
        (good.replace("namespace:", "namspace:"), "unknown field metadata.namspace"),
        (good.repeat(2), "ResourceFlavor default: it is defined twice"),
        (
            with(json!({"queueingStrategy": "Strict"})),
            "spec.queueingStrategy is \"Strict\", and must be one of StrictFIFO,",
        ),
        (with(json!({"preemption": {"withinClusterQueue": "Any"}})), "spec.preemption.withinClusterQueue is \"Any\""),
        (
            with(json!({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}})),
            "needs a reclaimWithinCohort",
        ),
        (with(json!({"flavorFungibility": {"preference": "PreemptionOverBorrowing"}})), "preference needs"),
        (with(json!({"fairSharing": {"weight": -1}})), "spec.fairSharing.weight: \"-1\" is negative"),
        (with(json!({"cohortName": 7})), "spec.cohortName is 7, and must be text; put it in quotes"),
        (
            with(json!({"concurrentAdmissionPolicy": {"x": 1}, "stopPolicy": "Hold"})),
            "Muster does not support concurrent admission",
        ),
        (
            object(KUEUE, "ResourceFlavor", "f", json!({"spec": {"topologyName": "t"}})),
            "topologyName needs at least one of nodeLabels",
        ),
        (object(KUEUE, "MultiKueueConfig", "t", json!({})), "Muster has no kind MultiKueueConfig"),
        (
            object("v1", "ResourceQuota", "q", json!({"spec": {"hard": {"request.cpu": 1}}})),
            "did you mean requests.cpu?",
        ),
        (node(json!({"status": {"alocatable": {"cpu": 1}}})), "Node n: unknown field status.alocatable"),
        (node(json!({})), "Node n: it offers nothing"),
        (good.replace("name: a", "name: Team"), "document 2: the ClusterQueue's name \"Team\" may have only a to z"),
        (with(json!({"cohortName": "Lab"})), "spec.cohortName is \"Lab\", and must be a name of a to z"),
        (good.replace("nominalQuota: 2", "nominalQuota: 0.5"), "is 0.5, and must be a whole number, or a quantity in"),
        (good.replace("nominalQuota: 2", "nominalQuota: 2\n        lendingLimit: 1"), "needs cohortName"),
        (good.replace("namespace: a", "namespace: A"), "LocalQueue main: metadata.namespace is \"A\""),
        (node(json!({"metadata": {"labels": {"rack": "a b"}}})), "metadata.labels has \"a b\", which is not"),
        (good.replacen("---\n", "", 2), "a second time; if another object begins there, put a line of --- before it"),
        (String::new(), "it defines no ClusterQueue"),
        ("a: [1\nb: 2\n".into(), "line 2"),
        ("name,queue\n".into(), "document 1 is not a Kubernetes object"),
    ];
    for (yaml, words) in cases {
        mentions(&Setup::read(&yaml).err().expect(words), words);
    }
}

#[test]
fn a_queue_that_the_configuration_lacks_is_an_error_at_its_line() {
    let cluster = flavor() + &queue("vision", 1, json!({}));
    let desk = |queue: &str| Desk::new(&cluster, trace(&["j,vision,0,1,1,0,1,", &format!("j,{queue},0,1,1,0,1,")]));
    let words = "jobs.csv: line 3, column queue: in queues.yaml there is no ClusterQueue visoin; did you mean vision?";
    desk("visoin").refuses(&[], words);
    desk("main").refuses(&[], "did you mean vision/main?");
    desk("other/queue").refuses(&[], "there is no LocalQueue other/queue");
}
