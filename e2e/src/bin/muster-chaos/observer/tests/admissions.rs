use super::*;

#[test]
fn quota_is_overdrawn() {
    let full = || Script::new().admit(&workload("a", "x", 6, 0));
    full().admit(&workload("a", "y", 1, 0)).breaks(1, "ClusterQueue a to 7000m");
    full().admit(&workload("b", "y", 2, 0)).admit(&workload("b", "z", 1, 0)).breaks(1, "cohort all to 9000m");
    Script::with_gang().0.put(POD, &pod("g", 2, "Pending")).breaks(1, "3000");
}

#[test]
fn a_lending_limit_or_a_cohorts_own_limit_is_passed() {
    let lender = member("b", "all", json!({"nominalQuota": 4, "lendingLimit": 1}));
    let lent = || Script::new().put(CLUSTER_QUEUE, &lender).leader("second").admit(&workload("a", "x", 5, 0));
    lent().admit(&workload("b", "y", 3, 0)).holds();
    lent().admit(&workload("a", "y", 1, 0)).breaks(1, "cohort all to 6000m of cpu in f, over 5000m");

    let branch = member("all", "top", json!({"nominalQuota": 1, "borrowingLimit": 2, "lendingLimit": 3}));
    let tree = || Script::new().put(COHORT, &branch).put(CLUSTER_QUEUE, &queue("c", "top", 4)).leader("second");
    tree().admit(&workload("b", "x", 11, 0)).admit(&workload("a", "y", 1, 0)).breaks(1, "cohort all to 12000m");
    tree().admit(&workload("c", "x", 7, 0)).admit(&workload("c", "y", 1, 0)).breaks(1, "cohort top to 8000m");
}

#[test]
fn each_flavor_has_its_own_quota_and_nodes() {
    let on_other = |it| with(&admitted(it), "/status/admission/podSetAssignments/0/flavors/cpu", "other");
    let [x, y] = ["x", "y"].map(|name| workload("c", name, 1, 0));
    Script::new().put(WORKLOAD, &on_other(&x)).breaks(1, "does not offer");
    let offer = |name, cpus| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": cpus}]});
    let both = with(&queue("c", "", 4), "/spec/resourceGroups/0/flavors", json!([offer("f", 4), offer("other", 1)]));
    let script = Script::new().put(CLUSTER_QUEUE, &both).put(WORKLOAD, &on_other(&x));
    script.put(WORKLOAD, &on_other(&y)).breaks(1, "2000m of cpu in other");

    let astray = with(&pod("j", 1, "Pending"), "/spec/nodeSelector/pool", "other");
    Script::with_job().0.put(POD, &pod("j", 0, "Succeeded")).put(POD, &astray).breaks(1, "other");
}

#[test]
fn an_edit_binds_once_muster_must_have_known_it() {
    let (lower, x) = (queue("c", "", 1), workload("c", "x", 2, 0));
    let edited = || Script::new().put(CLUSTER_QUEUE, &lower);
    edited().admit(&x).holds();
    edited().leader("second").admit(&x).breaks(1, "over 1000m");
    edited().put(CLUSTER_QUEUE, &acknowledged(&lower)).admit(&x).breaks(1, "over 1000m");
    let stale = with(&acknowledged(&lower), "/metadata/generation", 2);
    edited().put(CLUSTER_QUEUE, &stale).admit(&x).holds();

    // A decision may be older than its write, but not older than a reason to wait that was given meanwhile.
    let waits = |why| showing(&x, "QuotaReserved=False/WaitingForQuota", why);
    let waited = || Script::new().put(WORKLOAD, &x).put(CLUSTER_QUEUE, &acknowledged(&lower));
    waited().admit(&x).holds();
    waited().put(WORKLOAD, &waits("1")).put(WORKLOAD, &waits("2")).admit(&x).breaks(1, "over 1000m");
}

#[test]
fn an_admission_may_be_overtaken_by_those_of_a_queue_that_has_left_its_tree() {
    let (x, y) = (workload("a", "x", 6, 0), workload("b", "y", 4, 0));
    let left = |script: Script| script.put(CLUSTER_QUEUE, &acknowledged(&queue("b", "", 4)));
    left(Script::new().put(WORKLOAD, &x)).admit(&y).put(WORKLOAD, &admitted(&x)).holds();
    let is_back =
        left(Script::new().put(WORKLOAD, &x)).admit(&y).put(CLUSTER_QUEUE, &acknowledged(&queue("b", "all", 4)));
    is_back.put(WORKLOAD, &admitted(&x)).holds();
    let was_back = left(Script::new().put(WORKLOAD, &x)).put(CLUSTER_QUEUE, &acknowledged(&queue("b", "all", 4)));
    was_back.admit(&y).put(WORKLOAD, &admitted(&x)).breaks(1, "cohort all");
    left(Script::new().admit(&y).put(WORKLOAD, &x)).put(WORKLOAD, &admitted(&x)).breaks(1, "cohort all");
}

#[test]
fn a_closed_queue_admits() {
    let (x, held) = (workload("c", "x", 1, 0), |queue: Value| acknowledged(&with(&queue, "/spec/stopPolicy", "Hold")));
    Script::new()
        .put(CLUSTER_QUEUE, &held(queue("c", "", 4)))
        .admit(&x)
        .breaks(1, "ClusterQueue c is missing, stopped");
    Script::new().put(CLUSTER_QUEUE, &acknowledged(&terminating(&queue("c", "", 4)))).admit(&x).breaks(1, "deleted");
    Script::new().put(LOCAL_QUEUE, &held(local_queue("c"))).admit(&x).breaks(1, "its LocalQueue");
    Script::new().remove(LOCAL_QUEUE, &local_queue("c")).leader("second").admit(&x).breaks(1, "its LocalQueue");
}

#[test]
fn work_starts_before_its_checks_or_after_a_hold() {
    let checked = |flavor| {
        let checks = json!([{"name": "check", "onFlavors": [flavor]}]);
        acknowledged(&with(&queue("a", "", 4), "/spec/admissionChecksStrategy/admissionChecks", checks))
    };
    let x = owned(JOB, workload("a", "j", 1, 0));
    let ready = with(&x, "/status/admissionChecks", json!([{"name": "check", "state": "Ready"}]));
    let waiting = || Script::new().put(CLUSTER_QUEUE, &checked("f")).put(JOB, &job(1, 1)).put(WORKLOAD, &reserved(&x));
    Script::new().put(CLUSTER_QUEUE, &checked("other")).admit(&x).holds();
    waiting().admit(&ready).holds();
    waiting().admit(&x).breaks(1, "before its checks");
    waiting().put(POD, &pod("j", 0, "Pending")).breaks(1, "admitted with {}");

    let held = || waiting().put(CLUSTER_QUEUE, &with(&checked("f"), "/spec/stopPolicy", "Hold"));
    held().put(WORKLOAD, &x).holds();
    held().put(WORKLOAD, &reserved(&ready)).admit(&ready).breaks(1, "while its queue was stopped");
    waiting().put(WORKLOAD, &x).breaks(8, "without a cause");
}

#[test]
fn a_pod_beyond_a_jobs_own_size_is_not_musters_doing() {
    Script::with_job().0.put(POD, &pod("j", 1, "Pending")).holds();
    Script::with_job().0.put(JOB, &job(2, 2)).put(POD, &pod("j", 1, "Pending")).breaks(1, "2000");
}

#[test]
fn a_replacement_needs_room_beside_the_pod_that_terminates() {
    let replacement = with(&pod("j", 0, "Pending"), "/metadata/name", "again");
    let beside = |cpus| Script::with_job().0.admit(&workload("a", "x", cpus, 0)).drain(&pod("j", 0, "Running"));
    let released = |cpus| beside(cpus).put(POD, &gated(&replacement)).put(POD, &replacement);
    released(5).breaks(1, "its pod again takes ClusterQueue a to 7000m");
    released(4).admit(&workload("a", "y", 1, 0)).breaks(1, "its admission takes ClusterQueue a to 7000m");
    // The webhook fails open.
    beside(5).put(POD, &replacement).holds();
}

#[test]
fn the_pods_of_finished_work_count_until_they_end() {
    let (script, gang) = Script::with_gang();
    let finished = showing(&admitted(&gang), "Finished=True/Failed", "");
    let script = script.put(POD_GROUP, &group("g", 2, "Failed")).put(WORKLOAD, &finished);
    let script = script.put(POD, &pod("g", 0, "Failed")).admit(&workload("a", "x", 5, 0));
    script.admit(&workload("a", "y", 1, 0)).breaks(1, "to 7000m");
}

#[test]
fn a_gang_is_not_whole() {
    let waiting = || Script::new().put(POD_GROUP, &group("g", 2, "Pending"));
    waiting().put(POD, &pod("g", 0, "Pending")).breaks(2, "admitted with {}");
    waiting().admit(&workload("a", "g", 1, 0)).breaks(2, "1 of its 2 pods");
    let half = Script::with_gang().0.put(POD, &pod("g", 0, "Succeeded"));
    half.put(POD_GROUP, &group("g", 2, "Succeeded")).breaks(2, "1 of 2 pods");

    let quota = json!({"metadata": {"namespace": "a", "name": "quota"}, "spec": {"hard": {"requests.cpu": 3}}});
    let script = Script::with_gang().0.put(RESOURCE_QUOTA, &quota).put(POD_GROUP, &group("h", 2, "Pending"));
    script.admit(&owned(POD_GROUP, workload("a", "h", 2, 0))).breaks(2, "ResourceQuota to 4000m");
}

#[test]
fn a_group_of_gated_pods_is_not_whole() {
    let member = with(&pod("n", 0, "Pending"), "/metadata/annotations/kueue.x-k8s.io~1pod-group-total-count", "2");
    let waiting = || Script::new().put(POD, &gated(&member));
    waiting().put(POD, &member).breaks(2, "admitted with {}");
    waiting().admit(&workload("a", "n", 1, 0)).breaks(2, "1 of its 2 pods");

    let alone = with(&member, "/metadata/annotations/kueue.x-k8s.io~1workload", "pod-n-0");
    waiting().admit(&owned(POD, workload("a", "n-0", 1, 0))).put(POD, &alone).holds();
    waiting().put(POD, &alone).breaks(2, "admitted with {}");
}

#[test]
fn a_gang_has_no_nodes() {
    let start = |script: Script, pods| {
        script.put(POD_GROUP, &group("h", pods, "Pending")).admit(&owned(POD_GROUP, workload("a", "h", pods, 0)))
    };
    let cordoned = |script: Script| script.put(NODE, &with(&node("two"), "/spec/unschedulable", true));
    start(cordoned(Script::new()), 5).holds();
    start(cordoned(Script::new()).leader("second"), 5).breaks(2, "room for 4 of its 5 pods");

    let bind = |script: Script, index| script.put(POD, &with(&pod("g", index, "Running"), "/spec/nodeName", "one"));
    let bound = || bind(bind(cordoned(Script::with_gang().0).leader("second"), 0), 1);
    start(bound(), 3).holds();
    let scheduled = showing(&group("g", 2, "Running"), "PodGroupScheduled=True", "");
    start(bound().put(POD_GROUP, &scheduled), 3).breaks(2, "room for 2 of its 3 pods");
}

#[test]
fn work_grows_only_by_a_growth_which_is_charged_until_then() {
    let (_, workload) = Script::with_job();
    let grown = with(&workload, "/spec/podSets/0/count", 3);
    Script::with_job().0.admit(&grown).breaks(1, "no growth was admitted");

    let base = json!({"reservedAt": null, "admitted": [1], "reserved": [1]}).to_string();
    let growth = with(&with(&workload, "/spec/podSets/0/count", 2), "/metadata/name", "j-growth");
    let growth = with(&growth, "/metadata/annotations/muster.dev~1grows-from", base);
    let won = || Script::with_job().0.admit(&growth);
    let other = |pods| super::workload("a", "x", pods, 0);
    won().admit(&other(4)).breaks(1, "ClusterQueue a to 7000m");
    won().admit(&grown).admit(&other(3)).holds();
    won().remove(WORKLOAD, &growth).admit(&other(4)).admit(&grown).breaks(1, "its growth takes");
}

#[test]
fn a_claim_needs_quota_for_its_device() {
    let claiming =
        with(&workload("a", "x", 1, 0), "/spec/podSets/0/template/spec/resourceClaims", json!([{"name": "cards"}]));
    Script::new().admit(&claiming).breaks(1, "cards");
}
