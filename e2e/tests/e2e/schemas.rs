//! The CRDs as the API server and kubectl treat them: defaults, refusals, names and columns.

mod validation;

use crate::support::*;

/// Asserts that the API server refuses the object in words that name `field`. The request does
/// not ask for strict validation, so a field that is merely dropped fails this.
#[track_caller]
fn assert_refused(story: &Story, manifest: Manifest, field: &str) {
    match story.all(manifest.kind).dry_run(manifest.body) {
        Ok(stored) => panic!("a bad {field} was accepted: {stored}"),
        Err(refusal) => assert_mentions(&refusal.to_string(), field),
    }
}

#[test]
fn defaults_are_filled_in() {
    let story = Story::real();
    let stored = |manifest: Manifest| story.all(manifest.kind).dry_run(manifest.body).unwrap();

    let [cluster_queue, _] =
        queue("main", 1).spec(json!({"flavorFungibility": {}, "preemption": {}})).manifests(&story);
    let bare = manifest(WORKLOAD, "bare").spec(json!({"podSets": [{"template": pod(1).0}]}));
    let expectations = [
        (
            cluster_queue,
            json!({
                "/queueingStrategy": "BestEffortFIFO",
                "/stopPolicy": "None",
                "/flavorFungibility/whenCanBorrow": "MayStopSearch",
                "/flavorFungibility/whenCanPreempt": "TryNextFlavor",
                "/preemption/withinClusterQueue": "Never",
                "/preemption/reclaimWithinCohort": "Never",
            }),
        ),
        (bare, json!({"/active": true, "/podSets/0/name": "main", "/podSets/0/count": 1})),
        (
            gang("group", 2, pod(1)).spec(json!({"backoff": {}})),
            json!({
                "/scheduleTimeoutSeconds": 300,
                "/gatherTimeoutSeconds": 60,
                "/onMemberLoss": "Replace",
                "/backoff/initialSeconds": 1,
                "/backoff/maxSeconds": 300,
            }),
        ),
    ];
    for (manifest, defaults) in expectations {
        let object = stored(manifest);
        for (field, default) in defaults.as_object().unwrap() {
            assert_eq!(object["spec"].at(field), default, "{field}");
        }
    }
}

#[test]
fn features_that_muster_lacks_are_refused_by_name() {
    let story = Story::real();
    let [cluster_queue, _] = queue("main", 1).manifests(&story);
    let cases = [
        (cluster_queue, "/spec/concurrentAdmissionPolicy", json!({})),
        (workload("gated", 1, pod(1)), "/spec/preemptionGates", json!([{"name": "gate"}])),
    ];
    for (manifest, pointer, value) in cases {
        assert_refused(&story, manifest.set(pointer, value), pointer.rsplit('/').next().unwrap());
    }
}

#[test]
fn admission_checks_and_groups_without_templates_are_stored_as_written() {
    let story = Story::real();
    let [cluster_queue, _] = queue("main", 1).manifests(&story);
    let checks = json!({"admissionChecks": [{"name": "check", "onFlavors": ["default"]}]});
    let cases = [
        (cluster_queue, "/spec/admissionChecksStrategy", checks),
        (gang("gathered", 2, pod(1)), "/spec/subsets/0/template", Value::Null),
        (gathering("any", 4), "/spec/subsets", Value::Null),
    ];
    for (manifest, pointer, value) in cases {
        let stored = story.all(manifest.kind).dry_run(manifest.set(pointer, value.clone()).body).unwrap();
        assert_eq!(stored.at(pointer), &value, "{pointer}");
    }
}

#[test]
fn bad_queues_are_refused_by_field() {
    let story = Story::real();
    let main = || queue("main", 1);
    let cases = [
        (main().quotas(&[("cpu", "banana")]), "nominalQuota"),
        (main().quotas(&[("memory", "1GB")]), "nominalQuota"),
        (main().limit("borrowingLimit", 1), "borrowingLimit"),
        (main().limit("lendingLimit", 1), "lendingLimit"),
        (main().spec(json!({"queueingStrategy": "Random"})), "queueingStrategy"),
        (main().spec(json!({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}})), "borrowWithinCohort"),
    ];
    for (queue, field) in cases {
        let [cluster_queue, _] = queue.manifests(&story);
        assert_refused(&story, cluster_queue, field);
    }
}

#[test]
fn bad_work_is_refused_by_field() {
    let story = Story::real();
    let subsets: Vec<_> =
        (0..19).map(|n| json!({"name": format!("s{n}"), "replicas": 1, "template": pod(1).0})).collect();
    assert_refused(&story, gang("group", 1, pod(1)).spec(json!({"subsets": subsets})), "subsets");
    assert_refused(&story, gang("group", 2, pod(1)).needing(3), "minMember");
    for count in [1_000_000, i32::MAX.unsigned_abs()] {
        assert_refused(&story, gang("gang", count, pod(1)), "less than or equal to 10000");
    }
    assert_refused(&story, gang(&"g".repeat(64), 1, pod(1)), "name");
    assert_refused(&story, workload("empty", 1, pod(1)).spec(json!({"podSets": []})), "podSets");
}

#[test]
fn only_some_fields_can_be_edited() {
    let story = Story::real();
    let local_queue = story.create(manifest(LOCAL_QUEUE, "main").spec(json!({"clusterQueue": story.global("a")})));
    let moved = local_queue.try_edit(json!({"clusterQueue": story.global("b")}));
    assert_mentions(&moved.unwrap_err().to_string(), "clusterQueue");

    let group = story.create(gang("group", 2, pod(1)).never_retrying());
    group.edit(json!({"scheduleTimeoutSeconds": 60, "queueTimeoutSeconds": 6000, "backoff": {"limit": 3}}));
    let resized = group.try_edit(gang("group", 3, pod(1)).body["spec"].clone());
    assert_mentions(&resized.unwrap_err().to_string(), "subsets");
}

#[test]
fn a_topology_has_distinct_levels_that_end_in_hosts_if_they_are_to_change() {
    let story = Story::real();
    for (levels, why) in [
        (&[][..], "levels"),
        (&["no label"], "nodeLabel"),
        (&[RACK, RACK], "two levels"),
        (&[HOST, RACK], "must be the last level"),
    ] {
        assert_refused(&story, topology("bad", levels), why);
    }
    let [hosts, racks] =
        [("hosts", HOST), ("racks", RACK)].map(|(name, it)| story.create(topology(&story.global(name), &[it])));
    let change = |object: &Object, levels: &[&str]| object.try_edit(topology("", levels).body["spec"].take());
    change(&hosts, &[RACK, HOST]).unwrap();
    for refused in [change(&hosts, &[RACK]), change(&racks, &[RACK, HOST])] {
        assert_mentions(&refused.unwrap_err().to_string(), "levels can be changed only");
    }
    assert_mentions(&server().kubectl(&["get", "topo", &racks.name]).unwrap(), RACK);

    let flavor = manifest(RESOURCE_FLAVOR, &story.global("racks")).spec(json!({"topologyName": racks.name}));
    assert_refused(&story, flavor.clone(), "nodeLabels");
    let flavor = story.create(flavor.spec(json!({"nodeLabels": {"a": "b"}})));
    for name in [json!(hosts.name), Value::Null] {
        assert_mentions(&flavor.try_edit(json!({"topologyName": name})).unwrap_err().to_string(), "topologyName");
    }
}

#[test]
fn kubectl_knows_the_short_names_and_shows_useful_columns() {
    let story = Story::real();
    let main = story.open(queue("main", 1).cohort("all"));
    story.run(gang("group", 1, pod(1)), 1).reaches_phase("Running");

    let get = |what: &str| server().kubectl(&["get", what, "--namespace", &story.namespace]).unwrap();
    assert_mentions(&get("cq"), &story.global("all"));
    assert_mentions(&get("lq"), &main.name);
    assert_mentions(&get("kwl"), &main.name);
    assert_mentions(&get("podgroups"), "Running");
    assert_mentions(&get("wpc"), "100");
    assert_mentions(&get("rf"), "default");
}

#[test]
fn the_samples_apply_in_one_go() {
    let story = Story::real();
    server().kubectl(&["apply", "-f", "config/samples"]).unwrap();
    for name in ["team-a", "team-b", "research"] {
        story.object(CLUSTER_QUEUE, name).until("admits work", |queue| queue.number("/status/admittedWorkloads") > 0);
    }
}

#[test]
fn a_queue_policy_may_be_empty_and_is_refused_by_field() {
    let story = Story::real();
    let policy = |spec| manifest(crate::queue_policy::QUEUE_POLICY, "main").spec(spec);
    let stored = story.all(crate::queue_policy::QUEUE_POLICY).dry_run(policy(json!({})).body).unwrap();
    assert_eq!(stored["spec"], json!({"backfill": "None", "gangs": "Annotated", "onTimeLimit": "Deactivate"}));
    let cases = [
        (json!({"asPreemptor": {"waitSeconds": -1}}), "waitSeconds"),
        (json!({"asPreemptor": {"victimOrder": "Oldest"}}), "victimOrder"),
        (json!({"asPreemptor": {"evictFor": "Nodes"}}), "evictFor"),
        (json!({"asVictim": {"movable": "Often"}}), "movable"),
        (json!({"asVictim": {"minRuntimeSeconds": 1_u64 << 31}}), "minRuntimeSeconds"),
        (json!({"asVictim": {"onPreempt": "Pause"}}), "onPreempt"),
        (json!({"backfill": true}), "backfill"),
        (json!({"gangs": "Some"}), "gangs"),
        (json!({"onTimeLimit": "Pause"}), "onTimeLimit"),
    ];
    cases.into_iter().for_each(|(spec, field)| assert_refused(&story, policy(spec), field));
}
