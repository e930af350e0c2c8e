//! What claims and extended resources are charged, and which cannot be.

use super::*;

#[test]
fn claims_are_charged_to_the_quota_of_their_class_also_after_a_restart() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    driver.add_node("a1", "x x x x x x x x");
    let main = driver.open("5");
    let first = story.run(job("first", 2, driver.template("two", 2, json!({}))), 2);
    assert_eq!(first.workload().charge(GPUS), 4000);
    let second = story.submit(job("second", 1, claiming(&story, "two")));
    assert_mentions(&second.is_held("WaitingForQuota"), "it needs 2 gpus and 1 is free");

    story.object(RESOURCE_CLAIM_TEMPLATE, "two").delete(&DeleteParams::default());
    assert_mentions(&second.is_held("Misconfigured"), "ResourceClaimTemplate two cannot be counted: it does not exist");
    let mapping = json!({"name": GPUS, "deviceClassNames": [driver.name]});
    configure(&story, &format!("resources: {}", json!({"deviceClassMappings": [mapping]})));
    driver.template("two", 2, json!({}));
    second.is_held("WaitingForQuota");
    main.reserves(4);
    first.finish();
    second.runs_after(1, &first);
}

#[test]
fn a_template_that_is_made_again_larger_is_charged_as_claimed() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    driver.add_node("a1", "x x x x");
    let main = driver.open("2");
    let work = story.run(job("work", 1, driver.template("gpu", 1, json!({}))).spec(json!({"completions": 2})), 1);
    let gated = story.create(bare("gated", driver.template("large", 2, json!({}))).queue("main"));
    gated.until("has its claim", |pod| !pod.items("/status/resourceClaimStatuses").is_empty());
    for (name, count) in [("gpu", 3), ("large", 1)] {
        story.object(RESOURCE_CLAIM_TEMPLATE, name).delete(&DeleteParams::default());
        driver.template(name, count, json!({}));
    }
    story.keeps_gated(std::slice::from_ref(&gated));
    main.reserves(1);

    work.finish();
    main.reserves(3);
    work.runs(1);
    work.finish();
    gated.is_released();
    assert_eq!(gated.own_workload().charge(GPUS), 2000);
}

#[test]
fn a_claim_that_pods_share_is_charged_once_for_as_long_as_any_needs_it() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    driver.add_node("a1", "x x x x");
    let main = driver.open("3");
    let sharing = pod(1).on(&story).spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "ours"}]}));
    let work = story.submit(job("work", 4, sharing));
    assert_mentions(&work.is_held("Misconfigured"), "ResourceClaim ours cannot be counted: it does not exist");
    story.create(manifest(RESOURCE_CLAIM, "ours").spec(driver.asking(2, json!({}))));
    work.runs(4);
    assert_eq!(work.workload().charge(GPUS), 2000);
    story.submit(job("gang", 3, driver.template("one", 1, json!({}))).whole()).is_held("WaitingForQuota");

    work.edit(json!({"parallelism": 1}));
    work.runs(1);
    story.settle();
    assert_eq!(work.workload().charge(GPUS), 2000);
    main.reserves(2);
}

#[test]
fn an_extended_resource_is_charged_once_in_the_quota_of_claims_while_its_class_exists() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    let [one, other] = ["one", "other"].map(|name| format!("example.com/{}", story.global(name)));
    story.object(DEVICE_CLASS, &driver.name).edit(json!({"extendedResourceName": one}));
    let class = story.create(driver.class(&story.global("other")).spec(json!({"extendedResourceName": other})));
    driver.add_node("a1", &["x"; 12].join(" "));
    let main = driver.open("11");
    story.settle();
    let asking = |name: &str, count: u32| json!({"limits": {name: count}});
    let init = json!({"initContainers": [container("init", asking(&other, 5))]});
    let both = story.run(job("both", 1, pod(0).on(&story).resources(asking(&one, 5)).spec(init)), 1);
    let usage = both.workload().now().at("/status/admission/podSetAssignments/0/resourceUsage").clone();
    assert_eq!(usage, json!({GPUS: "10"}));
    story.run(job("claims", 1, driver.template("gpu", 1, json!({}))), 1);
    main.reserves(11);

    let waiting = story.submit(job("waiting", 1, pod(0).on(&story).resources(asking(&other, 1))));
    assert_mentions(&waiting.is_held("WaitingForQuota"), "it needs 1 gpus and 0 is free");
    class.delete(&DeleteParams::default());
    assert_mentions(&waiting.is_held("NoMatchingFlavor"), &format!("has no quota for {other}"));
}

#[test]
fn what_cannot_be_counted_is_refused_with_its_cause() {
    let story = Story::real_alone();
    let driver = Driver::new(&story);
    driver.add_node("a1", "x");
    driver.open("9");
    let unmapped = story.create(driver.class(&story.global("unmapped"))).name;
    let either = json!([{"name": "gpu", "firstAvailable": [{"name": "a", "deviceClassName": driver.name}]}]);
    let faulty = json!({"selectors": [cel(&format!("device.attributes['{}'].colour == 'red'", driver.name))]});
    let cases = [
        (driver.asking(1, json!({"deviceClassName": unmapped})), "not in the Configuration's deviceClassMappings"),
        (driver.asking(1, json!({"deviceClassName": "absent"})), "DeviceClass absent does not exist"),
        (driver.asking(1, json!({"allocationMode": "All", "count": null})), "it has allocationMode: All"),
        (json!({"devices": {"requests": either}}), "it has firstAvailable"),
        (driver.asking(1, faulty), "No such key: colour"),
        (driver.asking(1, driver.is_model("y")), "and 0 meet its selectors"),
    ];
    let all = Vec::from_iter(cases.iter().enumerate().map(|(at, (spec, _))| {
        let name = format!("case-{at}");
        story.create(manifest(RESOURCE_CLAIM_TEMPLATE, &name).spec(json!({"spec": spec})));
        story.submit(job(&name, 1, claiming(&story, &name)))
    }));
    for (work, (_, cause)) in all.iter().zip(&cases) {
        work.workload().until(cause, |it| it.message("QuotaReserved=False/Misconfigured").contains(cause));
    }
    story.label_namespace("resource.kubernetes.io/admin-access");
    let admin = story.run(job("admin", 1, driver.template("admin", 1, json!({"adminAccess": true}))), 1);
    assert_eq!(admin.workload().charge(GPUS), 0);
    assert!(all.iter().all(|work| work.pods_made() == 0));

    driver.add_node("a2", "y");
    assert_eq!(all[5].hosts(1), "a2");
}
