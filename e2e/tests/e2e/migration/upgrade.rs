//! This Muster is handed running, waiting and draining work as commit 68ccd32 left it.

use std::path::PathBuf;

use muster_e2e::{Operator, checkout, wait};

use super::{replay, take_over, work};
use crate::support::{
    frameworks::{JOB_SET, PY_TORCH_JOB},
    *,
};

fn frameworks() -> PathBuf {
    checkout().join("e2e/crds/frameworks.yaml")
}

/// The file that the Job `running` was made from.
fn running_job() -> Manifest {
    job("running", 2, pod(1).spec(json!({"tolerations": [{"key": "own", "operator": "Exists"}]})))
}

#[test]
fn an_upgrade_restarts_nothing_and_costs_nobody_a_place_or_a_claim() {
    let story = Story::real_alone().without_webhook();
    story.kill_muster();
    server().install_crds(&frameworks()).unwrap();
    replay::replay(&story, &replay::load(&story, "from-muster-68ccd32.jsonl"));
    story
        .all(NAMESPACE)
        .patch(&story.namespace, &json!({"metadata": {"labels": {Operator::NO_WEBHOOK: null}}}))
        .unwrap();
    wait::until(
        "the webhook is back",
        || Ok(Operator::webhook_covers(story.client(), &story.namespace)?.then_some(())),
    )
    .unwrap();

    carries_on(&story);
    server().kubectl(&["delete".as_ref(), "--wait=false".as_ref(), "-f".as_ref(), frameworks().as_os_str()]).unwrap();
}

fn carries_on(story: &Story) {
    let _controllers = story.stand_in_for(&[JOB_SET, PY_TORCH_JOB]);
    take_over(story, &["main", "pods", "gangs", "kinds", "contested", "borrower", "other", "checked"]);
    let (job, group) = (|name| work(story, JOB, name), |name| work(story, POD_GROUP, name));
    let (torch, pod) = (|name| work(story, PY_TORCH_JOB, name), |name| story.object(POD, name));
    let set = work(story, JOB_SET, "set");

    // What the first victims give up is held for the claim, also against a higher priority.
    job("victim").let_exit();
    group("victim-gang").let_exit();
    ["victim-pod", "victims-0", "victims-1"].into_iter().for_each(|name| drop(pod(name).exits()));
    // The old admission is known well enough to be put back into a file.
    story.all(JOB).patch("running", &running_job().body).unwrap();
    story.settle();
    assert_eq!(["urgent", "thief", "heir", "checked"].map(|name| job(name).pods_made()), [0; 4]);
    job("urgent").workload().reaches("muster.dev/QuotaClaimed=True");
    torch("victim-torch").let_exit();
    job("urgent").runs_after(1, &torch("victim-torch"));
    assert_eq!(job("thief").pods_made(), 0);
    job("thief").delete(&DeleteParams::background());
    job("urgent").finish();
    for (victim, pods) in [(job("victim"), 1), (group("victim-gang"), 1), (torch("victim-torch"), 2)] {
        victim.runs(pods);
        assert_eq!(victim.workload().times("Evicted=True"), 1);
        victim.let_exit();
    }

    // The pod of a deleted Job was charged until now.
    story.object(POD, story.history().live_pods("removed")[0].name()).exits();
    job("heir").runs(1);
    let checked = job("checked").workload();
    let mut checks = checked.now()["status"]["admissionChecks"].take();
    checks[0]["state"] = "Ready".into();
    story.all(WORKLOAD).patch_status(&checked.name, json!({"admissionChecks": checks})).unwrap();
    job("checked").runs(1);

    // Its label has said 7200 since it started.
    let timed = job("timed").workload().now();
    assert_eq!(timed.number("/spec/maximumExecutionTimeSeconds"), 3600);
    assert!(timed.number("/status/accumulatedPastExecutionTimeSeconds") > 0);

    let running = [(job("running"), 2), (job("partial"), 1), (group("train"), 3), (group("gathered"), 2)];
    for (work, pods) in running.iter().chain(&[(work(story, JOB_SET, "set"), 2), (torch("torch"), 2)]) {
        work.runs(*pods);
        assert_eq!((work.pods_made(), work.workload().times("Evicted=True")), (*pods, 0), "{}", work.name);
    }

    // Priority goes first, and then age.
    job("running").finish();
    for (next, earlier) in [("first", "running"), ("senior", "first")] {
        job(next).runs_after(1, &job(earlier));
        assert_eq!(job("junior").pods_made(), 0);
        job(next).finish();
    }
    ["pair-0", "pair-1"].into_iter().for_each(|name| pod(name).ends("Succeeded"));
    ["later-0", "later-1"].into_iter().for_each(|name| drop(pod(name).is_released()));
    assert_eq!([pod("plain").now().phase(), pod("gated").now().phase()], ["Running", "Pending"]);
    group("gathered").finish();
    group("waiting").runs_after(2, &group("gathered"));
    group("train").finish();
    group("train").reaches_phase("Succeeded");
    set.finish();
    torch("next").runs_after(2, &set);
    replay::remove_all(story);
}
