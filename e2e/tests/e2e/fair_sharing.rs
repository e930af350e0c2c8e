//! Fair sharing between queues, and by usage between LocalQueues.

use std::{collections::BTreeMap, fs};

use muster_e2e::{checkout, wait};

use crate::support::*;

/// The recorded cases that are replayed, unless `MUSTER_CASES` gives another range, such as `0..150`.
const CASES: &str = "0..4";

/// Those whose record rests on chance, as `tests/engine/recorded.rs` explains.
const BY_CHANCE: [&str; 2] = ["fair-4", "fair-83"];

fn restart(story: &Story, flags: &[&str]) {
    story.kill_muster();
    story.start_muster(flags);
}

#[track_caller]
fn has_share(object: &Object, share: i64) {
    object.until(&format!("has the share {share}"), |it| it.at("/status/fairSharing/weightedShare") == share);
}

#[test]
fn shares_decide_are_shown_and_come_to_rest_across_a_restart() {
    let story = Story::alone().never_above(4, "cpu");
    restart(&story, &["--fair-sharing"]);
    let weighted = json!({"parentName": story.global("all"), "fairSharing": {"weight": 2}});
    let team = story.create(manifest(COHORT, &story.global("team")).spec(weighted));
    story.open(queue("pool", 4).cohort("all"));
    let main = story.open(queue("main", 0).cohort("all").reclaiming());
    let other = story.open(queue("other", 0).cohort("team").reclaiming());
    let kept = story.run(job("kept", 1, pod(2)).priority("high"), 1);
    let lost = story.run(job("lost", 1, pod(2)), 1);
    has_share(&main, 1000);

    story.submit(job("late", 1, pod(2)).queue("other")).runs_after(1, &lost);
    lost.workload().once_showed("Preempted=True/InCohortFairSharing");
    for (object, share) in [(&main, 500), (&other, 500), (&team, 250)] {
        has_share(object, share);
    }
    restart(&story, &["--fair-sharing"]);
    story.settle();
    assert_eq!([&kept, &lost].map(|work| work.workload().times("Evicted=True")), [0, 1]);
    story.object(LOCAL_QUEUE, "other").until("counts one", |it| it.number("/status/admittedWorkloads") == 1);

    restart(&story, &[]);
    for object in [&main, &team] {
        object.until("shows no share", |it| it.at("/status/fairSharing").is_null());
    }
}

#[test]
fn a_claim_passes_to_a_later_queue_with_a_lower_share_and_nobody_else_is_evicted() {
    let story = Story::alone().never_above(3, "cpu");
    restart(&story, &["--fair-sharing"]);
    story.open(queue("pool", 3).cohort("all"));
    for name in ["main", "early", "late"] {
        let weight = json!({"fairSharing": {"weight": if name == "main" { "500m" } else { "1" }}});
        story.open(queue(name, 0).cohort("all").reclaiming().spec(weight));
    }
    let old = ["old0", "old1", "old2"].map(|name| story.run(job(name, 1, pod(1).lingering()), 1));
    let early = [("early0", &old[2]), ("early1", &old[1])].map(|(name, victim)| {
        let work = story.submit(job(name, 1, pod(1)).queue("early"));
        victim.drains(1);
        work
    });
    let late = story.submit(job("late", 1, pod(1)).queue("late"));
    late.workload().reaches("muster.dev/QuotaClaimed=True");
    early[1].is_held("WaitingForQuota");

    restart(&story, &["--fair-sharing"]);
    old[1..].iter().for_each(|victim| victim.let_exit());
    for work in [&old[0], &early[0], &late] {
        work.runs(1);
        assert_eq!(work.workload().times("Evicted=True"), 0);
    }
    assert_eq!(early[1].pods_made(), 0);
    restart(&story, &[]);
}

#[test]
fn recorded_cases_get_their_answers_from_the_operator() {
    let story = Story::alone();
    restart(&story, &["--fair-sharing"]);
    let range = std::env::var("MUSTER_CASES").unwrap_or_else(|_| CASES.into());
    let [from, to] = <[&str; 2]>::from(range.split_once("..").unwrap()).map(|end| end.parse::<usize>().unwrap());
    let recorded = fs::read_to_string(checkout().join("tests/data/fair.jsonl")).unwrap();
    let mut cases: Vec<Value> = recorded.lines().take(to).skip(from).map(|line| line.parse().unwrap()).collect();
    cases.retain(|case| !BY_CHANCE.contains(&case.text("/id")));
    let mut steps = cases.iter().flat_map(|case| case.items("/steps"));
    assert!(steps.any(|step| step.to_string().contains("InCohortFairSharing")));
    cases.iter().for_each(|case| replay(&story, case));
}

fn replay(story: &Story, case: &Value) {
    let local = |name: &str| format!("{}-{name}", case.text("/id"));
    let global = |name: &str| story.global(&local(name));
    let mut flavors = BTreeMap::new();
    for (kind, field, parent) in [(COHORT, "cohorts", "parentName"), (CLUSTER_QUEUE, "clusterQueues", "cohortName")] {
        for (name, spec) in case[field].as_object().unwrap() {
            let mut object = manifest(kind, &global(name)).spec(spec.clone());
            object = object.spec(json!({parent: spec[parent].as_str().map(global)}));
            for group in
                object.body["spec"].get_mut("resourceGroups").and_then(Value::as_array_mut).into_iter().flatten()
            {
                for flavor in group["flavors"].as_array_mut().unwrap() {
                    let recorded = flavor.text("/name").to_owned();
                    flavor["name"] = global(&recorded).into();
                    flavors.insert(global(&recorded), recorded);
                }
            }
            if kind == COHORT {
                story.create(object).until("is known", |cohort| cohort.at("/status/fairSharing").is_object());
            } else {
                story.create(object.spec(json!({"namespaceSelector": {}})));
                story.create(manifest(LOCAL_QUEUE, &local(name)).spec(json!({"clusterQueue": global(name)})));
            }
        }
    }
    flavors.keys().for_each(|name| drop(story.create(manifest(RESOURCE_FLAVOR, name).spec(json!({})))));
    for name in case["clusterQueues"].as_object().unwrap().keys() {
        story.object(LOCAL_QUEUE, &local(name)).reaches("Active=True");
    }

    let all = story.all(WORKLOAD);
    for step in case.items("/steps") {
        let sets = step.items("/podSets").iter().map(|set| {
            json!({"name": set["name"], "count": set["count"], "template": pod(0).requesting(set["requests"].clone()).0})
        });
        let queue = local(step.text("/clusterQueue"));
        let spec = json!({"queueName": queue, "priority": step["priority"], "podSets": sets.collect::<Value>()});
        let name = local(step.text("/name"));
        story.create(manifest(WORKLOAD, &name).label("case", case.text("/id")).spec(spec));
        let mut victims = json!({});
        let decided = wait::until(&format!("{name} is decided"), || {
            let listed = all.list(&format!("kueue.x-k8s.io/case={}", case.text("/id")))?;
            for victim in listed.iter().filter(|it| it.shows("Preempted=True")) {
                let why = victim.condition("Preempted");
                victims[victim.name().strip_prefix(&local("")).unwrap()] = why["reason"].clone();
                all.delete(victim.name(), &DeleteParams::default())?;
            }
            let is_refused = |it: &Value| it.shows("QuotaReserved=False") && !it.shows("muster.dev/QuotaClaimed=True");
            Ok(listed.into_iter().find(|it| it.name() == name && (it.has_admission() || is_refused(it))))
        });
        let decided = decided.unwrap();
        let mut answer = json!({"admitted": decided.has_admission()});
        for set in decided.items("/status/admission/podSetAssignments") {
            for (resource, flavor) in set["flavors"].as_object().unwrap() {
                answer["flavors"][set.text("/name")][resource] = flavors[flavor.as_str().unwrap()].as_str().into();
            }
        }
        if victims != json!({}) {
            answer["victims"] = victims;
        }
        assert_eq!(answer, step["expect"], "{name}");
        if !decided.has_admission() {
            all.delete(&name, &DeleteParams::default()).unwrap();
        }
    }
}

#[test]
fn the_local_queue_that_has_used_less_goes_first_even_after_a_restart() {
    const USAGE: &str = "/status/fairSharing/admissionFairSharingStatus/consumedResources/cpu";
    let story = Story::alone().never_above(4, "cpu");
    restart(&story, &["--usage-half-life-seconds=30"]);
    let by_usage = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
    let main = story.open(queue("main", 4).spec(by_usage));
    story.create(manifest(LOCAL_QUEUE, "light").spec(json!({"clusterQueue": main.name})));
    let heavy = story.object(LOCAL_QUEUE, "main");
    let past = story.run(job("past", 1, pod(4)), 1);
    heavy.until("has used something", |it| !it.at(USAGE).is_null() && millis(it.at(USAGE)) >= 100);
    main.edit(json!({"stopPolicy": "Hold"}));
    main.reaches("Active=False/Stopped");
    past.finish();
    heavy.reserves(0);

    restart(&story, &["--usage-half-life-seconds=3600"]);
    let again = story.submit(job("again", 1, pod(4)).priority("high"));
    let first = story.submit(job("first", 1, pod(4)).queue("light"));
    [&again, &first].into_iter().for_each(|work| drop(work.workload().waits_for("Suspended")));
    main.edit(json!({"stopPolicy": "None"}));
    first.runs(1);
    again.workload().waits_for("WaitingForQuota");
    assert!(millis(heavy.now().at(USAGE)) > 0);
}
