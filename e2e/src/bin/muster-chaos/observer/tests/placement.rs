use super::*;
use crate::stage::{HOST, QUEUE_POLICY};

fn host(name: &str) -> Value {
    with(&node(name), "/metadata/labels/rack", &name[..1])
}

/// Here `f` has a topology, with the racks `x` and `y` of two hosts each. Queue `a` has 16 CPUs.
fn racks() -> Script {
    let script = Script::new().remove(NODE, &node("one")).remove(NODE, &node("two"));
    let script = script.put(RESOURCE_FLAVOR, &json!({"metadata": {"name": "f"}, "spec": {"topologyName": "t"}}));
    let script = ["x1", "x2", "y1", "y2"].iter().fold(script, |script, name| script.put(NODE, &host(name)));
    script.put(CLUSTER_QUEUE, &queue("a", "all", 16)).leader("second")
}

fn assignment(hosts: &str) -> Value {
    let roots = Vec::from_iter(hosts.split(' '));
    let values = json!([{"individual": {"roots": roots}}]);
    json!({"levels": [HOST], "slices": [{"domainCount": roots.len(), "valuesPerLevel": values, "podCounts": {"universal": 1}}]})
}

/// Admitted, with these hosts by rank.
fn at(workload: &Value, hosts: &str) -> Value {
    with(&admitted(workload), "/status/admission/podSetAssignments/0/topologyAssignment", assignment(hosts))
}

fn asking(workload: &Value, request: Value) -> Value {
    with(workload, "/spec/podSets/0/topologyRequest", request)
}

fn sent(index: u32, host: &str) -> Value {
    let mut pod = pod("g", index, "Pending");
    pod["spec"]["nodeSelector"][HOST] = host.into();
    pod
}

fn bound(index: u32, host: &str) -> Value {
    with(&sent(index, host), "/spec/nodeName", host)
}

fn gang() -> Value {
    owned(POD_GROUP, workload("a", "g", 2, 5))
}

impl Script {
    #[track_caller]
    fn place(self, workload: &Value, hosts: &str) -> Self {
        self.put(WORKLOAD, &at(workload, hosts))
    }

    /// The gang `g` is admitted to the rack `x`, and has no pods yet.
    fn with_places(gang: &Value) -> Self {
        racks().put(POD_GROUP, &group("g", 2, "Running")).place(gang, "x1 x2")
    }

    fn lose(self, name: &str) -> Self {
        self.put(NODE, &showing(&host(name), "Ready=Unknown", ""))
    }
}

#[test]
fn an_assignment_misses_its_request() {
    let four = workload("a", "w", 4, 0);
    let in_rack = asking(&four, json!({"required": "rack"}));
    racks().place(&in_rack, "x1 x1 x2 x2").holds();
    racks().place(&in_rack, "x1 x1 x2 y1").breaks(2, "must share one rack");
    racks().place(&asking(&four, json!({"preferred": "rack"})), "x1 x1 x2 y1").holds();
    racks().place(&asking(&four, json!({"required": HOST})), "x1 x1 x1 x2").breaks(2, "must share one kubernetes");
    let pairs = asking(&four, json!({"podSetSliceRequiredTopology": HOST, "podSetSliceSize": 2}));
    racks().place(&pairs, "x1 x1 y1 y1").holds();
    racks().place(&pairs, "x1 y1 y1 x1").breaks(2, "a slice must share");
    racks().place(&four, "x1 x1 x1").breaks(2, "have 3 places");
    racks().admit(&four).breaks(2, "have 0 places");
    racks().place(&four, "x1 x1 x1 z1").breaks(2, "z1, which is no usable node");
    racks().lose("x1").place(&four, "x1 x1 x1 x1").holds();
    racks().lose("x1").leader("third").place(&four, "x1 x1 x1 x1").breaks(2, "no usable node");
}

#[test]
fn a_group_of_pod_sets_is_torn_apart() {
    let with_second_on = |host| {
        let mut both =
            at(&asking(&workload("a", "w", 1, 0), json!({"required": "rack", "podSetGroupName": "all"})), "x1");
        for list in ["/spec/podSets", "/status/admission/podSetAssignments"] {
            let first = both.items(list)[0].clone();
            both = with(&both, list, json!([first, with(&first, "/name", "second")]));
        }
        racks()
            .put(WORKLOAD, &with(&both, "/status/admission/podSetAssignments/1/topologyAssignment", assignment(host)))
    };
    with_second_on("x2").holds();
    with_second_on("y1").breaks(2, "its group must share");
}

#[test]
fn a_node_is_booked_past_its_allocatable() {
    let full = |priority| Script::with_places(&gang()).place(&workload("a", "v", 4, priority), "y1 y1 y1 y1");
    full(0).place(&workload("a", "w", 3, 9), "x1 x1 x1").holds();
    full(0).place(&workload("a", "w", 1, 9), "y1").breaks(2, "books y1 to 5000m");
    full(0).lose("x2").place(&gang(), "x1 y1").holds();
    full(5).lose("x2").place(&gang(), "x1 y1").breaks(2, "books y1 to 5000m");
}

#[test]
fn a_pod_strays_from_its_assignment() {
    let placed = || Script::with_places(&gang());
    placed().put(POD, &gated(&pod("g", 0, "Pending"))).put(POD, &sent(0, "x1")).put(POD, &bound(0, "x1")).holds();
    placed().put(POD, &gated(&pod("g", 0, "Pending"))).put(POD, &pod("g", 0, "Pending")).breaks(2, "has 0 places");
    placed().put(POD, &sent(0, "y1")).breaks(2, "has 0 places");
    placed().put(POD, &sent(0, "x1")).put(POD, &sent(1, "x1")).breaks(2, "2 of its pods are sent");
    placed().put(POD, &sent(0, "x2")).breaks(2, "its rank has");
    placed().put(POD, &sent(0, "x1")).put(POD, &with(&sent(0, "x1"), "/spec/nodeName", "x2")).breaks(2, "bound to x2");

    let reassigned = || placed().lose("x2").place(&gang(), "x1 y1");
    reassigned().put(POD, &sent(1, "x2")).holds();
    Script { now: Duration::from_secs(4), ..reassigned() }.put(POD, &sent(1, "x2")).breaks(2, "has 0 places");
}

#[test]
fn a_place_that_was_left_behind_is_used_outside_the_rack() {
    let gang = asking(&gang(), json!({"required": "rack"}));
    let half = Script::with_places(&gang).lose("x1").lose("x2").place(&gang, "y1 x2").put(POD, &bound(0, "y1"));
    half.put(NODE, &host("x2")).put(POD, &sent(1, "x2")).breaks(2, "outside the rack");
}

#[test]
fn a_reassignment_takes_the_place_of_a_running_pod() {
    let lost = |gang: &Value| Script::with_places(gang).put(POD, &bound(0, "x1")).lose("x2");
    lost(&gang()).place(&gang(), "x1 y1").holds();
    lost(&gang()).place(&gang(), "y1 y1").breaks(8, "0 keep their places");
    lost(&gang()).place(&gang(), "y1 x1").breaks(8, "0 keep their places");
    lost(&gang()).place(&gang(), "x1").breaks(8, "have become 1");
    let in_rack = asking(&gang(), json!({"required": "rack"}));
    lost(&in_rack).place(&in_rack, "x1 y1").breaks(2, "must share one rack");
}

#[test]
fn work_is_evicted_for_nodes_that_nobody_has_lost() {
    let evict = |script: Script, priority| {
        let victim = at(&workload("a", "v", 4, priority), "y1 y1 y1 y1");
        script.put(WORKLOAD, &victim).put(WORKLOAD, &showing(&victim, "Evicted=True/Preempted", "(UID: Workload-g)"))
    };
    let placed = || Script::with_places(&gang());
    evict(placed().lose("x2"), 0).holds();
    evict(placed().lose("x2"), 5).breaks(3, "no higher priority");
    evict(placed().lose("y2"), 0).breaks(3, "for nobody");

    let failed = showing(&at(&gang(), "x1 x2"), "Evicted=True/NodeFailures", "");
    placed().lose("x2").put(WORKLOAD, &failed).holds();
    placed().lose("y2").put(WORKLOAD, &failed).breaks(8, "no such cause");
}

#[test]
fn a_job_is_evicted_that_could_go_on_without_its_lost_node() {
    let workload = at(&owned(JOB, workload("a", "j", 2, 0)), "x1 x2");
    let runs = with(&with(&bound(0, "x1"), "/metadata/labels/muster.dev~1pod-group", "j"), "/metadata/name", "j-0");
    let script = racks().put(JOB, &job(2, 2)).put(WORKLOAD, &workload).put(POD, &runs).leader("third").lose("x2");
    script.put(WORKLOAD, &showing(&workload, "Evicted=True/NodeFailures", "")).breaks(8, "no such cause");
}

fn moving(from: &str, to: &str) -> Value {
    let memo = json!({"movesTo": [assignment(to)]}).to_string();
    let gang = with(&at(&gang(), from), "/metadata/annotations/muster.dev~1memo", memo);
    showing(&gang, "Evicted=True/Moved", "(UID: Workload-p)")
}

fn under_policy(as_victim: Value) -> Script {
    let policy = json!({"metadata": {"name": "a"}, "spec": {"asVictim": as_victim}});
    let claim = showing(&workload("c", "p", 1, 0), "muster.dev/QuotaClaimed=True", "");
    Script::with_places(&gang()).put(QUEUE_POLICY, &policy).put(WORKLOAD, &claim)
}

#[test]
fn a_move_exceeds_its_limits() {
    let (away, movable) = (moving("x1 x2", "y1 y2"), || under_policy(json!({"movable": true})));
    under_policy(json!({})).put(WORKLOAD, &away).breaks(8, "does not allow");
    under_policy(json!({"movable": true, "minRuntimeSeconds": 2})).put(WORKLOAD, &away).breaks(8, "minimum runtime");
    movable().put(WORKLOAD, &moving("x1 x2", "x1 x2")).breaks(3, "no other places");
    movable().put(WORKLOAD, &showing(&away, "Evicted=True/Moved", "(UID: other)")).breaks(3, "for nobody");
    let plain = with(&with(&away, "/metadata/ownerReferences", json!([])), "/metadata/name", "w");
    movable().place(&workload("a", "w", 2, 5), "x1 x2").put(WORKLOAD, &plain).breaks(8, "nobody would start it");

    let (moved, back) = (|| movable().put(WORKLOAD, &away).place(&gang(), "y1 y2"), moving("y1 y2", "x1 x2"));
    Script { now: Duration::from_secs(3599), ..moved() }.put(WORKLOAD, &back).breaks(8, "twice within an hour");
    Script { now: Duration::from_secs(3600), ..moved() }.put(WORKLOAD, &back).holds();
}

#[test]
fn a_move_does_not_end_as_it_was_promised() {
    let (away, movable) = (moving("x1 x2", "y1 y2"), || under_policy(json!({"movable": true})));
    let drained = || movable().put(WORKLOAD, &away);
    drained().put(WORKLOAD, &gang()).breaks(8, "lost its quota");
    drained().put(WORKLOAD, &with(&gang(), "/spec/active", false)).holds();
    drained().place(&gang(), "y1 y1").breaks(3, "it was to move to");
    drained()
        .put(WORKLOAD, &with(&at(&gang(), "y1 y2"), "/status/admission/clusterQueue", "b"))
        .breaks(1, "changed its quota");
    movable().put(POD, &bound(0, "x1")).put(WORKLOAD, &away).place(&gang(), "y1 y2").breaks(4, "live in the old");
}

#[test]
fn work_is_stuck() {
    let a_minute_later = |mut script: Script| {
        script.observer.look_for_stuck_work().unwrap();
        script = Script { now: Duration::from_secs(60), ..script }.leader("third");
        script.observer.look_for_stuck_work().err().map(|error| error.to_string()).unwrap_or_default()
    };
    let (placed, held) = (|| Script::with_places(&gang()), gated(&pod("g", 1, "Pending")));
    assert_eq!(a_minute_later(placed().put(POD, &bound(1, "x2"))), "");
    assert!(a_minute_later(placed().put(POD, &sent(1, "x2"))).contains("is pending for x2"));
    assert!(a_minute_later(placed().put(POD, &held)).contains("is gated"));
    assert_eq!(a_minute_later(placed().put(POD, &held).lose("x2")), "");

    let waits = |queue, pods| showing(&workload(queue, "w", pods, 0), "QuotaReserved=False/WaitingForNodes", "1");
    assert!(a_minute_later(placed().put(WORKLOAD, &waits("a", 8))).contains("has quota and the rack y"));
    assert_eq!(a_minute_later(placed().put(WORKLOAD, &waits("a", 9))), "");
    assert_eq!(a_minute_later(placed().put(WORKLOAD, &waits("c", 8))), "");
    assert!(placed().put(WORKLOAD, &waits("a", 8)).observer.unrest_of("w").unwrap().starts_with("w is stuck"));
}
