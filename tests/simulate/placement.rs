//! Nodes and topologies: where pods go, and what that leaves free.

use muster::simulate::trace::{ExportedJob, Pods, write};

use crate::*;

const RACK: &str = "example.com/rack";
const HOST: &str = "kubernetes.io/hostname";

/// They have four CPUs each, and the letter of a name is its rack.
fn nodes(names: &str) -> String {
    let node = |name: &str| {
        let labels = json!({"pool": "gpu", RACK: name[..1]});
        object("v1", "Node", name, json!({"metadata": {"labels": labels}, "status": {"capacity": {"cpu": 4}}}))
    };
    names.split(' ').map(node).collect()
}

fn placing(levels: &[&str]) -> String {
    let levels = Value::from_iter(levels.iter().map(|level| json!({"nodeLabel": level})));
    object(KUEUE, "Topology", "racks", json!({"spec": {"levels": levels}}))
        + &object(
            KUEUE,
            "ResourceFlavor",
            "default",
            json!({"spec": {"topologyName": "racks", "nodeLabels": {"pool": "gpu"}}}),
        )
}

fn packed(names: &str, more: Value) -> String {
    placing(&[RACK, HOST]) + &queue("a", 99, more) + &nodes(names)
}

fn spread(names: &str, more: Value) -> String {
    only(99, more) + &nodes(names)
}

fn jobs(rows: &[&str]) -> String {
    format!("name,queue,submit,duration,pods,priority,cpu,topology\n{}\n", rows.join("\n"))
}

fn policy(spec: Value) -> String {
    object("muster.dev/v1alpha1", "QueuePolicy", "a", json!({"spec": spec}))
}

fn level(name: &str, domains: u32, free: f64, possible: f64) -> Value {
    let number = |it: f64| if it.fract() == 0.0 { json!(it as u32) } else { json!(it) };
    json!({"flavor": "default", "level": name, "domains": domains, "meanFree": number(free), "meanPossible": number(possible)})
}

#[test]
fn the_scheduler_spreads_small_pods_over_the_nodes_that_a_topology_keeps_whole() {
    let trace = jobs(&["one,a,0,100,1,0,1,", "three,a,0,100,3,0,1,", "gang,a,20,100,2,0,4,rack"]);
    let desk =
        Desk::new(&spread("a1 a2 b1 b2", json!({})), trace).with("packed.yaml", packed("a1 a2 b1 b2", json!({})));
    let both = desk.json(&["--compare=packed.yaml"]);
    // The small pods take all four nodes until 100, and then the gang takes two.
    let levels = [level(RACK, 2, 0.5, 1.0), level(HOST, 4, 1.0, 2.5)];
    has(&both, json!({"makespanSeconds": 200, "totalWaitSeconds": 80, "nodeWaitSeconds": 80, "fragmentation": levels}));
    // Three nodes are free for 20 s, one for 80 and two for 20.
    let levels = [level(RACK, 2, 40.0 / 120.0, 40.0 / 120.0), level(HOST, 4, 1.5, 1.5)];
    has(&both["compared"], json!({"makespanSeconds": 120, "totalWaitSeconds": 0, "fragmentation": levels}));

    let text =
        desk.text(&["--compare=packed.yaml", "--report=out.html"]).split_whitespace().collect::<Vec<_>>().join(" ");
    mentions(&text, "Wait for nodes 100.0% -");
    mentions(&text, "default Wholly free, kubernetes.io/hostname 1 1.5 +0.5");
    mentions(&desk.read("out.html"), "Free domains of example.com/rack in flavor default");
    assert!(!desk.read("out.html").contains("NaN"));
}

#[test]
fn the_scheduler_weighs_cpu_and_memory_and_not_devices() {
    let node = |name, cpus: u32| object("v1", "Node", name, json!({"status": {"capacity": {"cpu": cpus, "x/gpu": 2}}}));
    let quota = json!([{"name": "cpu", "nominalQuota": 99}, {"name": "x/gpu", "nominalQuota": 99}]);
    let groups = json!([{"coveredResources": ["cpu", "x/gpu"], "flavors": [{"name": "default", "resources": quota}]}]);
    let trace = "name,queue,submit,duration,pods,cpu,x/gpu\nsmall,a,0,10,2,1,1\nwhole,a,1,10,1,1,2";
    for (cpus, wait) in [(4, 9), (64, 0)] {
        let cluster = only(0, json!({"resourceGroups": groups})) + &node("n1", 4) + &node("n2", cpus);
        has(&Desk::new(&cluster, trace).json(&[]), json!({"nodeWaitSeconds": wait}));
    }
}

#[test]
fn a_gang_goes_back_in_line_if_one_of_the_same_instant_is_spread_over_its_room() {
    let desk = Desk::new(&spread("a1 a2", json!({})), jobs(&["small,a,0,10,2,0,2,", "whole,a,0,10,1,0,4,"]));
    has(&desk.json(&[]), json!({"finished": 2, "evictions": 0, "makespanSeconds": 20, "nodeWaitSeconds": 10}));
}

#[test]
fn a_wait_counts_as_one_for_nodes_only_while_there_is_quota() {
    let cluster = only(6, json!({})) + &nodes("a1 a2");
    let trace = jobs(&["pair,a,0,100,2,0,1,", "whole,a,10,10,1,0,4,", "thief,a,30,20,1,0,1,"]);
    has(&Desk::new(&cluster, trace).json(&[]), json!({"totalWaitSeconds": 90, "nodeWaitSeconds": 70}));
    let trace = jobs(&["pair,a,0,100,2,0,1,", "first,a,10,10,1,0,4,", "second,a,10,10,1,0,4,"]);
    let strict = Desk::new(&spread("a1 a2", json!({"queueingStrategy": "StrictFIFO"})), trace);
    has(&strict.json(&[]), json!({"totalWaitSeconds": 180, "nodeWaitSeconds": 90}));
}

#[test]
fn a_request_is_heeded_only_in_a_topology_and_work_that_it_does_not_hold_counts_as_scattered() {
    for (request, start, scattered) in
        [("rack", 10, 0), ("Required: example.com/rack", 10, 0), ("preferred rack", 1, 1)]
    {
        let trace = jobs(&["first,a,0,10,2,0,4,rack", &format!("second,a,1,10,2,0,4,{request}")]);
        let desk = Desk::new(&packed("a1 a2 b1 c1", json!({})), trace).with("b.yaml", spread("a1 a2 b1 c1", json!({})));
        let loose = json!({"makespanSeconds": 11, "scattered": 1});
        let expected = json!({"makespanSeconds": start + 10, "scattered": scattered, "compared": loose});
        has(&desk.json(&["--compare=b.yaml"]), expected);
        mentions(
            &String::from_utf8_lossy(&desk.run(&["--compare=b.yaml"]).stderr),
            "b.yaml: ClusterQueue a has no topology",
        );
    }
}

#[test]
fn below_the_last_level_the_scheduler_chooses() {
    let cluster = placing(&[RACK]) + &queue("a", 99, json!({})) + &nodes("a1 a2 b1 b2");
    let result = Desk::new(&cluster, jobs(&["pair,a,0,10,2,0,1,"])).json(&[]);
    has(&result, json!({"fragmentation": [level(RACK, 2, 1.0, 1.0), level(HOST, 4, 2.0, 3.0)]}));
}

#[test]
fn full_nodes_evict_in_a_topology_and_otherwise_only_for_any_limit() {
    let preempting = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let (plain, any) = (spread("a1 a2", preempting.clone()), policy(json!({"asPreemptor": {"evictFor": "AnyLimit"}})));
    let trace = jobs(&["low,a,0,100,1,0,1,", "high,a,10,10,2,1,4,"]);
    for (cluster, evictions, end) in
        [(plain.clone(), 0, 110), (plain + &any, 1, 120), (packed("a1 a2", preempting), 1, 120)]
    {
        has(&Desk::new(&cluster, &trace).json(&[]), json!({"evictions": evictions, "makespanSeconds": end}));
    }
}

#[test]
fn movable_work_starts_over_elsewhere_and_never_waits() {
    let trace = jobs(&["brief,a,0,5,1,0,4,", "small,a,0,100,1,0,1,", "gang,a,10,20,2,0,4,rack"]);
    let (cluster, movable) = (packed("a1 a2 b1", json!({})), policy(json!({"asVictim": {"movable": true}})));
    has(&Desk::new(&cluster, &trace).json(&[]), json!({"moves": 0, "makespanSeconds": 120}));
    let desk = Desk::new(&(cluster + &movable), &trace);
    let expected = json!({"moves": 1, "evictions": 0, "finished": 3, "workLostSeconds": 10});
    has(&desk.json(&[]), expected);
    has(&desk.json(&["--grace-seconds=7"]), json!({"moves": 1, "makespanSeconds": 117, "totalWaitSeconds": 7}));
}

#[test]
fn a_request_that_can_never_be_met_is_explained_and_a_slip_is_named() {
    let desk = Desk::new(&packed("a1 a2 b1", json!({})), jobs(&["wide,a,0,1,3,0,4,rack", "odd,a,0,1,1,0,1,row"]));
    mentions(&desk.text(&[]), "The best, a, has room for 2. At most 2 would fit if nothing else ran");
    mentions(&desk.text(&[]), "the topology has no level row");
    let refuses = |cluster: &str, row: &str, words: &str| Desk::new(cluster, jobs(&[row])).refuses(&[], words);
    let with = |levels: &[&str]| placing(levels) + &queue("a", 1, json!({}));
    refuses(
        &with(&[RACK]),
        "j,a,0,1,1,0,1,prefered rack",
        "line 2, column 8 (topology): \"prefered rack\" is no request",
    );
    refuses(&with(&["x/rack", RACK]), "j,a,0,1,1,0,1,rack", "rack may be x/rack or example.com/rack");
    refuses(&with(&[HOST, RACK]), "", "Topology racks: spec.levels: kubernetes.io/hostname must be the last level");
    refuses(&with(&[RACK, RACK]), "", "no label may be two levels");
    mentions(&read("name,queue,submit,duration,topolgy\n").unwrap_err(), "call it topology");
}

#[test]
fn without_nodes_only_quota_counts() {
    let desk = Desk::new(&(placing(&[RACK]) + &queue("a", 4, json!({}))), jobs(&["j,a,0,1,4,0,1,rack"]));
    has(&desk.json(&[]), json!({"finished": 1, "fragmentation": []}));
    mentions(&String::from_utf8_lossy(&desk.run(&[]).stderr), "has no effect, as there are no Nodes");
}

#[test]
fn a_request_is_written_as_it_is_read() {
    let asked = read(&jobs(&[
        "i,a,0,1,1,0,1,x/rack",
        "j,a,0,1,1,0,1,preferred x/row",
        "k,a,0,1,1,0,1,unconstrained",
        "l,a,0,1,1,0,1,",
        "m,a,0,1,4,0,1,x/row slice x/rack 4 slice host 2 group all",
    ]));
    let asked = Vec::from_iter(asked.unwrap().demands.into_iter().map(|demand| demand.sets[0].topology.clone()));
    let sets = |topology| vec![Pods { count: 4, topology, ..Pods::default() }];
    let job = |topology| ExportedJob { queue: "a".into(), sets: sets(topology), ..ExportedJob::default() };
    let text = String::from_utf8(write(&Vec::from_iter(asked.iter().cloned().map(job))).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(read(&text).unwrap().demands.into_iter().map(|demand| demand.sets[0].topology.clone())),
        asked
    );
}

#[test]
fn all_work_ends_and_no_more_runs_than_the_nodes_hold_under_any_policy() {
    let names = "a1 a2 a3 b1 b2 b3";
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rows = Vec::from_iter((0..20).map(|at| {
            let (pods, request) = (random.u32(1..4), ["", "", "rack", "preferred rack"][random.usize(..4)]);
            let (submit, duration) = (random.u32(..10) * 300, random.u32(1..9) * 300);
            format!("j{at},a,{submit},{duration},{pods},{},{},{request}", random.u32(..3), random.u32(1..5))
        }));
        let more = json!({"preemption": {"withinClusterQueue": if seed % 4 < 2 { "LowerPriority" } else { "Never" }}});
        let tuning = policy(json!({"asPreemptor": {"evictFor": "AnyLimit"}, "asVictim": {"movable": true}}));
        let trace = jobs(&Vec::from_iter(rows.iter().map(String::as_str)));
        let desk =
            Desk::new(&(spread(names, more.clone()) + &tuning), trace).with("b.yaml", packed(names, more) + &tuning);
        let both = desk.json(&["--compare=b.yaml", &format!("--grace-seconds={}", seed % 2 * 100)]);
        for run in [&both, &both["compared"]] {
            let number = |pointer: &str| run.pointer(pointer).and_then(Value::as_f64).unwrap();
            assert!(run["finished"] == 20 && number("/peakUsage/cpu") <= 24.0, "seed {seed}: {run}");
            assert!(number("/nodeWaitSeconds") <= number("/totalWaitSeconds"), "seed {seed}: {run}");
            assert!(
                number("/fragmentation/1/meanFree") <= number("/fragmentation/1/meanPossible"),
                "seed {seed}: {run}"
            );
        }
    }
}

#[test]
fn the_manual_shows_what_packing_gains_in_its_example() {
    let file = |name: &str| {
        std::fs::read_to_string(format!("{}/examples/simulation/racks/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let desk = Desk::new(&file("spread.yaml"), file("jobs.csv")).with("packed.yaml", file("packed.yaml"));
    let text = desk.text(&["--compare=packed.yaml"]).replace("queues.yaml", "spread.yaml");
    let manual =
        include_str!("../../docs/simulation.md").split("```").find(|block| block.contains("Wholly free,")).unwrap();
    manual.lines().for_each(|line| mentions(&text, line));
}

#[test]
fn the_pod_sets_of_a_job_each_find_room_and_a_group_shares_its_rack() {
    let sets = |wish: &str| {
        let row = |name: &str, pods: u32, cpus: u32| format!("j,a,0,10,{name},{pods},{cpus},{wish}\n");
        format!("name,queue,submit,duration,podset,pods,cpu,topology\n{}{}", row("driver", 1, 2), row("workers", 2, 3))
    };
    for cluster in [spread("a1 a2 b1", json!({})), packed("a1 a2 b1", json!({}))] {
        has(&Desk::new(&cluster, sets("rack")).json(&[]), json!({"finished": 1, "peakUsage": {"cpu": 8}}));
    }
    has(&Desk::new(&spread("a1 a2", json!({})), sets("")).json(&[]), json!({"stuck": 1}));
    has(&Desk::new(&packed("a1 a2 b1", json!({})), sets("rack group all")).json(&[]), json!({"stuck": 1}));
    has(&Desk::new(&packed("a1 a2 a3", json!({})), sets("rack group all")).json(&[]), json!({"finished": 1}));
}

#[test]
fn a_slice_stays_in_its_domain() {
    let play = |wish: &str| Desk::new(&packed("a1 a2 a3 b1", json!({})), jobs(&[&format!("j,a,0,1,4,0,4,{wish}")]));
    has(&play("slice rack 1").json(&[]), json!({"finished": 1}));
    has(&play("slice rack 2").json(&[]), json!({"stuck": 1}));
    play("slice rack 3").refuses(&[], "has a slice whose size does not divide 4 pods");
}
