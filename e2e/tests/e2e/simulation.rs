//! `muster export` and `muster simulate` with a real API server, and the report in a real browser.

use std::{fs, path::Path, process::Command};

use muster_e2e::{Browser, Operator, checkout};

use crate::support::*;

/// Standard output, or else standard error.
fn muster(directory: &Path, args: &[&str]) -> Result<String, String> {
    let output = Command::new(Operator::binary().unwrap()).args(args).current_dir(directory).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out + &error) } else { Err(error) }
}

#[test]
fn what_export_writes_plays_as_it_ran() {
    let story = Story::real();
    story.open(queue("main", 2).cohort("all"));
    let lender = story.open(queue("lender", 2).cohort("all"));
    story.all(LOCAL_QUEUE).delete("lender", &DeleteParams::default()).unwrap();
    story.resource_quota(9, "cpu");
    let first = job("first", 2, pod(2).running_for(2)).label("max-exec-time-seconds", "1000");
    let first = story.submit(first.spec(json!({"activeDeadlineSeconds": 900})));
    first.workload().reaches("Admitted=True");
    let second = story.submit(job("second", 1, pod(3).running_for(2)).priority("high"));
    story.submit(job("huge", 1, pod(5))).workload().waits_for("ExceedsMaxQuota");
    let ended = [&first, &second].map(|work| work.workload().reaches("Finished=True"));

    let (desk, kubeconfig) = (tempfile::tempdir().unwrap(), server().kubeconfig());
    let export = ["export", "--kubeconfig", kubeconfig.to_str().unwrap(), "-n", &story.namespace, "--nodes"];
    let said = muster(desk.path(), &export).unwrap();
    assert_mentions(&said, "2 ClusterQueue(s) to queues.yaml and 2 job(s) to jobs.csv");
    assert_mentions(&said, "1 Workload(s) are left out, as they have never run");
    assert_mentions(&muster(desk.path(), &export).unwrap_err(), "queues.yaml exists");

    let at = |workload: &Value, kind: &str| {
        let conditions = workload["status"]["conditions"].as_array().unwrap();
        seconds_at(conditions.iter().find(|it| it["type"] == kind).unwrap(), "/lastTransitionTime")
    };
    let [one, two] = ended.each_ref().map(|it| at(it, "Finished") - at(it, "Admitted"));
    let [born, next] = ended.each_ref().map(|it| seconds_at(it, "/metadata/creationTimestamp"));
    let (namespace, name, created) = (&story.namespace, ended[0].name(), ended[0].text("/metadata/creationTimestamp"));
    let row = format!("{namespace}/{name},{namespace}/main,{created},{one},2,0,900,2,");
    assert_mentions(&fs::read_to_string(desk.path().join("jobs.csv")).unwrap(), &row);

    let simulate = ["simulate", "--cluster", "queues.yaml", "--trace", "jobs.csv", "-o", "json"];
    let result: Value = serde_json::from_str(&muster(desk.path(), &simulate).unwrap()).unwrap();
    // They fit only by borrowing, and only one after the other.
    assert_eq!((&result["finished"], &result["peakUsage"]), (&json!(2), &json!({"cpu": 4})), "{result}");
    assert_eq!(result["makespanSeconds"], one.max(next - born) + two);

    let queues = desk.path().join("queues.yaml");
    let applied = server().kubectl(&["apply", "--dry-run=server", "-f", queues.to_str().unwrap()]).unwrap();
    for part in [&lender.name, "resourcequota/quota", "node/steady"] {
        assert_mentions(&applied, part);
    }
}

#[test]
fn a_topology_and_what_work_asks_of_it_are_exported() {
    let story = Story::real();
    story.open(story.racks("a1 a2 b1"));
    story.arrange("unused", &[HOST]);
    story.run(job("train", 2, pod(4).within(RACK)), 2);
    let (desk, kubeconfig) = (tempfile::tempdir().unwrap(), server().kubeconfig());
    muster(desk.path(), &["export", "--kubeconfig", kubeconfig.to_str().unwrap(), "-n", &story.namespace, "--nodes"])
        .unwrap();
    let [queues, jobs] = ["queues.yaml", "jobs.csv"].map(|file| fs::read_to_string(desk.path().join(file)).unwrap());
    assert_eq!(queues.matches("kind: Topology").count(), 1);
    assert_mentions(&jobs, ",required example.com/rack,4");
    let result = muster(desk.path(), &["simulate", "--cluster=queues.yaml", "--trace=jobs.csv", "-o=json"]).unwrap();
    let result: Value = serde_json::from_str(&result).unwrap();
    assert_eq!(json!([result["finished"], result["fragmentation"][1]["domains"]]), json!([1, 2]), "{result}");
}

#[test]
fn a_job_that_selects_a_flavor_is_exported_with_it_even_once_deleted() {
    let story = Story::real();
    let [slow, fast] = ["slow", "fast"].map(|name| story.global(name));
    for name in [&slow, &fast] {
        story.create(manifest(RESOURCE_FLAVOR, name).spec(json!({"nodeLabels": {"example.com/model": name}})));
    }
    story.open(queue("main", 4).flavors(&[&slow, &fast], &[("cpu", "4")]));
    let term = json!({"matchExpressions": [{"key": "example.com/model", "operator": "NotIn", "values": [slow]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let choosy = story.submit(job("choosy", 1, pod(1).spec(json!({"affinity": affinity})).grace(3)));
    choosy.workload().reaches("Admitted=True");
    let (desk, kubeconfig) = (tempfile::tempdir().unwrap(), server().kubeconfig());
    let export = ["export", "--force", "--kubeconfig", kubeconfig.to_str().unwrap(), "-n", &story.namespace];
    let exports_it = |remark: &str| {
        assert_mentions(&muster(desk.path(), &export).unwrap(), remark);
        assert_mentions(&fs::read_to_string(desk.path().join("jobs.csv")).unwrap(), &format!(",1,{fast},3,"));
    };
    exports_it("have not finished");
    choosy.delete(&DeleteParams::background());
    choosy.workload().disappears();
    exports_it("are deleted");
}

#[test]
fn a_configuration_is_refused_exactly_if_the_api_server_refuses_it() {
    let _story = Story::real();
    let kueue = |kind: &str, rest: &str| {
        format!("apiVersion: kueue.x-k8s.io/v1beta2\nkind: {kind}\nmetadata: {{name: x}}\n{rest}")
    };
    let ours = |kind: &str, spec: &str| {
        kueue(kind, &format!("spec: {spec}")).replace("kueue.x-k8s.io/v1beta2", "muster.dev/v1alpha1")
    };
    let queue = |spec: &str| kueue("ClusterQueue", &format!("spec: {{{spec}}}"));
    let groups = |covered: &str, flavors: &str| {
        queue(&format!("resourceGroups: [{{coveredResources: [{covered}], flavors: [{flavors}]}}]"))
    };
    let quota = |rest: &str| groups("cpu", &format!("{{name: f, resources: [{{name: cpu{rest}}}]}}"));
    let flavor = |spec: &str| kueue("ResourceFlavor", &format!("spec: {{{spec}}}"));
    let named = |metadata: &str| flavor("").replace("name: x", metadata);
    let one = "{name: f, resources: [{name: cpu, nominalQuota: 1}]}";
    let good = [
        queue("cohortName: lab, preemption: {borrowWithinCohort: {}}, flavorFungibility: {}, stopPolicy: null"),
        queue(
            "preemption: {reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 1e2}}",
        ),
        quota(", nominalQuota: 2.0"),
        quota(", nominalQuota: 010"),
        quota(", nominalQuota: '0.5'"),
        flavor("tolerations: [{operator: Exists}], nodeLabels: {a: 'yes'}"),
        kueue("Topology", "spec: {levels: [{nodeLabel: a}, {nodeLabel: kubernetes.io/hostname}]}"),
        ours("Budget", "{subject: {kind: LocalQueue, name: a, namespace: b}}"),
        named("name: x, annotations: {Example.com/A: b c}"),
    ];
    let bad = [
        queue("cohortName: Lab"),
        queue(&format!("cohortName: {}", "a".repeat(254))),
        queue("fairSharing: {weight: 0.5}"),
        queue("preemption: {borrowWithinCohort: {policy: LowerPriority}}"),
        queue("namespaceSelector: {matchLabels: {a: b c}}"),
        queue("namespaceSelector: {matchExpressions: [{key: a, operator: In}]}"),
        quota(""),
        quota(", nominalQuota: 0.5"),
        quota(", nominalQuota: -1"),
        quota(", nominalQuota: 1, borrowingLimit: 1"),
        groups("cpu", ""),
        groups("cpu", &format!("{one}, {one}")),
        groups("cpu, memory", one),
        groups("memory", one),
        groups("cpu", &one.replace("name: f", "name: F")),
        flavor("nodeLabels: {a: yes}"),
        flavor("nodeLabels: {a: b c}"),
        flavor("nodeTaints: [{key: a}]"),
        flavor("tolerations: [{value: a}]"),
        named("name: x, labels: {a: 1}"),
        named("name: x, labels: {a b: c}"),
        named("name: x, annotations: {a b: c}"),
        kueue("Cohort", "spec: {parentName: Lab}"),
        kueue("LocalQueue", "spec: {clusterQueue: A}"),
        kueue("Topology", "spec: {levels: []}"),
        kueue("Topology", "spec: {levels: [{nodeLabel: a}, {nodeLabel: a}]}"),
        ours("Budget", "{subject: {kind: LocalQueue, name: a}}"),
        ours("QueuePolicy", "{asVictim: {minRuntimeSeconds: -1}}"),
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: a.b}".into(),
    ];
    let desk = tempfile::tempdir().unwrap();
    fs::write(desk.path().join("jobs.csv"), "name,queue,submit,duration\n").unwrap();
    let (file, other) = (desk.path().join("queues.yaml"), queue("").replace("name: x", "name: other"));
    for (text, is_good) in good.iter().map(|it| (it, true)).chain(bad.iter().map(|it| (it, false))) {
        fs::write(&file, format!("{text}\n---\n{other}\n")).unwrap();
        let theirs = server().kubectl(&["create", "--dry-run=server", "-f", file.to_str().unwrap()]);
        let own = muster(desk.path(), &["simulate", "--cluster=queues.yaml", "--trace=jobs.csv"]);
        assert_eq!([theirs.is_ok(), own.is_ok()], [is_good; 2], "{text}\n{theirs:?}\n{own:?}");
    }
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn the_report_shows_a_hundred_long_names_whole() {
    let name = |at: u32| format!("research-department-of-applied-machine-learning-and-robotics-team-{at:03}");
    let cluster = |cpus: fn(u32) -> u32| {
        let head = |kind: &str, name: &str| json!({"apiVersion": CLUSTER_QUEUE.api_version, "kind": kind, "metadata": {"name": name}});
        let queues = (0..100).map(|at| {
            let (mut queue, resources) = (head("ClusterQueue", &name(at)), json!([{"name": "cpu", "nominalQuota": cpus(at)}]));
            queue["spec"] = json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": [{"name": "f", "resources": resources}]}]});
            queue.to_string()
        });
        queues.collect::<String>() + &head("ResourceFlavor", "f").to_string()
    };
    let jobs = String::from_iter((0..400).map(|at| format!("j,{},0,{},1\n", name(at % 100), 60 + at * at)));
    let desk = tempfile::tempdir().unwrap();
    let files = [
        ("a.json", cluster(|_| 2)),
        ("b.json", cluster(|at| 1 + at % 4)),
        ("jobs.csv", format!("name,queue,submit,duration,cpu\n{jobs}")),
    ];
    files.into_iter().for_each(|(file, text)| fs::write(desk.path().join(file), text).unwrap());
    muster(desk.path(), &["simulate", "--cluster=a.json", "--compare=b.json", "--trace=jobs.csv", "--report=out.html"])
        .unwrap();

    let mut browser = Browser::start(1200, 900).unwrap();
    browser.open(&format!("file://{}", desk.path().join("out.html").display())).unwrap();
    let opening = browser.eval("document.querySelector('h2').innerText").unwrap();
    assert_eq!(opening, "b.json is better for 50 queues, worse for 25, and about equal for 25");
    browser.eval("document.querySelector('.verdict details').open = true").unwrap();
    for names in [".waits .name", ".verdict tr:not(.all) th:first-child.label"] {
        let whole = format!("[...document.querySelectorAll('{names}')].filter(it => it.scrollWidth <= it.clientWidth)");
        assert_eq!(browser.eval(&format!("new Set({whole}.map(it => it.innerText)).size")).unwrap(), 100);
    }
    let fit = "[...document.querySelectorAll('.verdict .table, .waits')].every(it => it.scrollWidth <= it.clientWidth)";
    assert_eq!(browser.eval(fit).unwrap(), true);
    browser.resize(400, 800).unwrap();
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").unwrap(), true);
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn the_report_draws_its_charts_and_loads_nothing() {
    let (desk, examples) = (tempfile::tempdir().unwrap(), checkout().join("examples/simulation"));
    let (jobs, report) = (desk.path().join("jobs.csv"), desk.path().join("report.html"));
    let name = "<img src=x onerror=alert(1)>";
    let stuck = format!("{name},vision,2026-03-03T00:00:00Z,1h,1,0,1,64\n");
    fs::write(&jobs, fs::read_to_string(examples.join("jobs.csv")).unwrap() + &stuck).unwrap();
    let files = ["--trace", jobs.to_str().unwrap(), "--report", report.to_str().unwrap()];
    muster(&examples, &[&["simulate", "--cluster=separate.yaml", "--compare=shared.yaml"], &files[..]].concat())
        .unwrap();

    let (mut browser, url) = (Browser::start(1200, 900).unwrap(), format!("file://{}", report.display()));
    browser.open(&url).unwrap();
    let text = browser.eval("document.body.innerText").unwrap();
    assert_mentions(text.as_str().unwrap(), &format!("first {name} (line 102)"));
    assert_eq!(browser.eval("document.querySelectorAll('img, script').length").unwrap(), 0);
    // Two runs, each with two queues in the charts of waiting jobs, GPUs and CPUs.
    let drawn = "[...document.querySelectorAll('svg .q0, svg .q1')].filter(it => it.getBBox().height > 10).length";
    assert_eq!(browser.eval(drawn).unwrap(), 12);
    browser.resize(400, 800).unwrap();
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").unwrap(), true);
    assert_eq!((browser.requests(), browser.errors()), (vec![&*url], vec![]));
}
