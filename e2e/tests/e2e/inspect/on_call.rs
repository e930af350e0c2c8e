//! No command promises anything while no leader decides.

use super::*;

const NO_LEADER: &str = "No leader is deciding";

#[test]
fn every_command_says_first_that_muster_is_down() {
    let story = Story::real_alone();
    story.open(queue("main", 1));
    story.run(job("first", 1, pod(1)).label("max-exec-time-seconds", "3600"), 1);
    story.submit(job("train", 1, pod(1))).workload().waits_for("WaitingForQuota");
    let (admin, tenant) = (Desk::of_admin(&story), tenant::tenant(&story));
    assert!(admin.data("explain train")["estimatedStart"].is_string());
    assert!(admin.data("status")["outage"].is_null() && tenant.data("status")["outage"].is_null());

    story.kill_muster();
    for desk in [&admin, &tenant] {
        for line in ["explain train", "explain", "status"] {
            let text = desk.says(line);
            assert!(text.starts_with(NO_LEADER) && !text.contains("if work runs"), "{line}: {text}");
        }
        assert!(desk.data("explain train")["estimatedStart"].is_null());
    }
    for line in ["history", "usage", "export", "resume train", "explain absent"] {
        let warning = String::from_utf8(admin.muster(line).output().unwrap().stderr).unwrap();
        assert!(warning.starts_with(&format!("warning: {NO_LEADER}")), "{line}: {warning}");
    }
}

#[test]
fn a_replica_that_stands_by_answers_and_a_lease_that_lapses_is_an_outage() {
    let story = Story::real_alone();
    story.open(queue("main", 1));
    story.submit(job("train", 1, pod(2))).workload().waits_for("ExceedsMaxQuota");
    story.kill_muster();
    let (admin, tenant) = (Desk::of_admin(&story), tenant::tenant(&story));
    let lease = |renewed: &str| {
        let spec = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": renewed});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "muster"}, "spec": spec});
        admin.paste(&format!("echo '{lease}' | kubectl apply -f -"));
    };
    lease(&format!("{:.6}", now()));
    admin.paste(&format!(
        "kubectl annotate --overwrite publishedsettings muster muster.dev/lease-namespace={}",
        story.namespace
    ));
    story.start_muster(&["--leader-elect=true", "--namespace", &story.namespace]);
    let text = tenant.comes_to_say("explain train", &["Raise the nominalQuota", "number 1 in a line of 1"]);
    assert!(!text.contains(NO_LEADER), "{text}");
    story.submit(job("late", 1, pod(1)));

    story.kill_muster();
    assert!(admin.data("status")["outage"].is_null(), "the Lease is fresh");
    lease("2020-01-01T00:00:00.000000Z");
    assert_mentions(admin.data("status").text("/outage"), "was last renewed");
    assert_says(&admin.says("explain late"), &[NO_LEADER, "job/late in"]);
    assert_says(&admin.says("status"), &["What was submitted meanwhile"]);
    admin.paste("kubectl delete lease muster");
}
