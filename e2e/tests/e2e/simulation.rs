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
    let row = format!("{namespace}/{name},{namespace}/main,{created},{one},2,0,900,2\n");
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
