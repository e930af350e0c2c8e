//! Gangs and topologies count the devices of ResourceSlices.

use muster_e2e::wait;

use super::*;
use crate::configuration::commands::muster;

#[test]
fn a_gang_waits_for_devices_whoever_has_them() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    driver.add_node("a1", "old old new");
    story.add_nodes(&[story.racked("a2", 64)]);
    driver.open("100");
    let [any, new] =
        [("any", json!({})), ("new", driver.is_model("new"))].map(|(name, it)| driver.template(name, 1, it));
    let stranger = story.create(bare("stranger", new.clone()));
    stranger.reaches_phase("Running");
    let wide = story.submit(job("wide", 3, any.clone()).whole());
    wide.lacks_nodes(2, 3);
    let free = story.submit(gang("unqueued", 1, new).unlabelled());
    free.lacks_nodes(0, 1);

    // The scheduler uses no part of a pool that is still being published.
    let half = story.create(driver.slice("a2", gpus("old")).spec(json!({"pool": {"resourceSliceCount": 2}})));
    story.settle();
    wide.lacks_nodes(2, 3);
    half.edit(json!({"pool": {"generation": 2, "resourceSliceCount": 1}}));
    assert_eq!(wide.hosts(3).matches("a2").count(), 1);
    let last = story.submit(job("last", 1, any).whole().priority("low"));
    last.lacks_nodes(0, 1);
    free.delete(&DeleteParams::default());
    free.disappears();
    stranger.ends("Succeeded");
    last.runs(1);
}

#[test]
fn claims_and_extended_resources_take_the_same_devices_from_a_node() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    let name = format!("example.com/{}", story.namespace);
    story.object(DEVICE_CLASS, &driver.name).edit(json!({"extendedResourceName": name}));
    driver.add_node("a1", "x x x x");
    driver.open("100");
    let [claims, requests] =
        [driver.template("gpu", 1, json!({})), pod(0).on(&story).resources(json!({"limits": {name: 1}}))];
    story.settle();
    story.run(job("claims", 1, claims.clone()).whole(), 1);
    story.run(job("requests", 2, requests.clone()).whole(), 2);
    story.submit(job("more-claims", 2, claims).whole()).lacks_nodes(1, 2);
    story.submit(job("more-requests", 2, requests).whole()).lacks_nodes(1, 2);
}

#[test]
fn a_rack_is_chosen_and_cleared_by_its_devices_and_the_commands_agree() {
    let (story, desk) = (Story::real_alone(), tempfile::tempdir().unwrap());
    let driver = Driver::new(&story);
    for (node, models) in [("a1", "old old"), ("a2", "old old"), ("b1", "new new"), ("b2", "new new"), ("c1", "new")] {
        driver.add_node(node, models);
    }
    let flavor = story.arrange("racks", &[RACK, HOST]);
    story.open(queue("main", 0).flavors(&[&flavor], &[(GPUS, "100"), ("cpu", "100")]).preempting());
    let [old, new] = ["old", "new"].map(|model| driver.template(model, 2, driver.is_model(model)).within(RACK));
    let bystander = story.submit(job("bystander", 1, old).priority("low"));
    bystander.runs_on("a1");
    let victim = story.submit(job("victim", 2, new.clone()).priority("low"));
    victim.runs_on("b1 b2");
    let urgent = story.submit(job("urgent", 2, new).priority("high"));
    urgent.runs_on("b1 b2");
    assert_eq!([&victim, &bystander].map(|it| it.workload().times("Evicted=True")), [1, 0]);

    let says = |line: &str| muster(desk.path(), &server().kubeconfig(), &format!("{line} -n {}", story.namespace)).0;
    let published = || server().kubectl(&["get", "publishedsettings", "-o", "yaml"]);
    wait::until("the settings are published", || Ok(published()?.contains(&driver.name).then_some(()))).unwrap();
    victim.workload().waits_for("WaitingForNodes");
    let said = says("explain job/victim");
    assert_mentions(&said, "Needs    2 cpu, 4 gpus for 2 pods");
    assert_mentions(&said, &format!("2 {} with selectors", driver.name));
    let template = manifest(RESOURCE_CLAIM_TEMPLATE, "unborn").spec(json!({"spec": driver.asking(3, json!({}))}));
    let documents = [template, job("unborn", 1, claiming(&story, "unborn"))]
        .map(|it| it.clone().with(json!({"apiVersion": it.kind.api_version, "kind": it.kind.name})).body.to_string());
    std::fs::write(desk.path().join("job.yaml"), documents.join("\n---\n")).unwrap();
    assert_mentions(&says("explain -f job.yaml"), "At most 0 would fit if nothing else ran");

    says("export --nodes");
    assert_mentions(&std::fs::read_to_string(desk.path().join("jobs.csv")).unwrap(), ",requests.gpus");
    let rows = ["a", "b"].map(|name| format!("{name},{}/main,0,100,3,2\n", story.namespace)).concat();
    std::fs::write(desk.path().join("jobs.csv"), format!("name,queue,submit,duration,pods,requests.{GPUS}\n{rows}"))
        .unwrap();
    let (said, _) =
        muster(desk.path(), &server().kubeconfig(), "simulate --cluster=queues.yaml --trace=jobs.csv -o json");
    assert_mentions(&said, "\"makespanSeconds\": 200");
}
