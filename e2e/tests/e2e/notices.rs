//! What people are told without asking: why an owner waits, and which settings do nothing.

use muster_e2e::wait;

use crate::queue_policy::tune;
use crate::support::*;

fn events(story: &Story, reason: &str) -> Vec<Value> {
    let mut all = story.all(EVENT).list("").unwrap();
    all.retain(|event| event.text("/reason") == reason);
    all
}

/// Waits for an Event of an object, and returns its message.
#[track_caller]
fn is_told(story: &Story, (kind, name): (Kind, &str), reason: &str) -> String {
    let all = story.client().of(EVENT, if kind.namespaced { &story.namespace } else { "default" });
    let fields = ["/involvedObject/kind", "/involvedObject/name", "/reason"];
    let is_it = |event: &Value| fields.map(|field| event.text(field)) == [kind.name, name, reason];
    let what = format!("{} {name} is told {reason}", kind.name);
    wait::until(&what, || Ok(all.list("")?.into_iter().find(is_it))).unwrap().text("/message").into()
}

#[test]
fn describing_an_owner_gives_the_reason_of_its_wait() {
    // The admissions of other stories would put off its Events.
    let story = Story::real_alone();
    story.open(queue("main", 1));
    story.run(job("running", 1, pod(1)), 1);
    story.submit(job("next", 1, pod(1)));
    story.submit(job("lost", 1, pod(1)).queue("mian"));
    story.submit(gang("group", 2, pod(1)));
    story.create(bare("single", pod(1)).queue("main"));
    story.create(replicated(DEPLOYMENT, "web", 3, pod(1)).queue("main"));
    story.create(replicated(STATEFUL_SET, "store", 1, pod(1)).queue("main"));

    for owner in [(JOB, "next"), (POD, "single"), (DEPLOYMENT, "web"), (STATEFUL_SET, "store")] {
        assert_mentions(&is_told(&story, owner, "WaitingForQuota"), "it needs 1 cpu and 0 is free");
    }
    is_told(&story, (POD_GROUP, "group"), "ExceedsMaxQuota");
    is_told(&story, (JOB, "lost"), "Misconfigured");
    let described = server().kubectl(&["describe", "job", "lost", "--namespace", &story.namespace]).unwrap();
    assert_mentions(&described, "waits: LocalQueue mian does not exist");
}

#[test]
fn a_reason_is_told_again_before_its_event_expires_and_when_it_changes() {
    let story = Story::in_memory();
    story.open(queue("main", 1));
    let limited = story.run(job("limited", 1, pod(1)).label("max-exec-time-seconds", "2850"), 1);
    story.submit(job("next", 1, pod(1)));
    story.let_pass(2800);
    assert_eq!(events(&story, "WaitingForQuota").len(), 2);

    story.let_pass(60);
    let told = is_told(&story, (JOB, "limited"), "Deactivated");
    assert_mentions(&told, &format!("Workload {} waits", limited.workload().name));
    assert_mentions(&told, "maximum execution time");
}

#[test]
fn a_queue_policy_says_what_of_it_has_no_effect() {
    // The Budget of another story, or its movable work, could give these settings an effect.
    let story = Story::in_memory();
    let spec = json!({"asPreemptor": {"waitSeconds": 5}, "asVictim": {"minRuntimeSeconds": 5, "movable": true}});
    let policy = tune(&story, "main", spec);
    assert_mentions(policy.reaches("Valid=False/ClusterQueueNotFound").message("Valid"), &policy.name);

    let main = story.open(queue("main", 1));
    let idle = policy.reaches("Valid=False/IdleSetting");
    for setting in ["asPreemptor", "asVictim.minRuntimeSeconds", "asVictim.movable"] {
        assert_mentions(idle.message("Valid"), &format!("{setting} has no effect"));
    }
    main.edit(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    policy.edit(json!({"asVictim": {"movable": false}}));
    policy.reaches("Valid=True");
    main.delete(&DeleteParams::default());
    policy.reaches("Valid=False/ClusterQueueNotFound");
}

#[test]
fn queues_cohorts_and_flavors_say_what_of_them_has_no_effect() {
    let story = Story::alone();
    let weighted = json!({"fairSharing": {"weight": 2}});
    let main = story.declare(queue("main", 1).reclaiming().spec(weighted.clone()).spec(json!({"stopPolicy": "Hold"})));
    let held = main.reaches("Active=False/Stopped");
    assert_mentions(held.message("Active"), "fairSharing.weight has no effect, because fair sharing is off");
    assert_mentions(held.message("Active"), "reclaimWithinCohort has no effect, because it is in no cohort");

    let cohort = story.create(manifest(COHORT, &story.global("all")).spec(weighted));
    let flavor =
        story.create(manifest(RESOURCE_FLAVOR, &story.global("spot")).annotated("muster.dev/autoscaled", "yes"));
    assert_mentions(&is_told(&story, (COHORT, &cohort.name), "IdleSetting"), "fair sharing is off");
    assert_mentions(&is_told(&story, (RESOURCE_FLAVOR, &flavor.name), "IdleSetting"), "neither true nor false");
}

#[test]
fn work_that_needs_a_missing_feature_is_created_with_a_warning() {
    const BOOST: &str = "kueue.x-k8s.io/priority-boost";
    let story = Story::real();
    let boosted = pod(1).annotated(BOOST, "5");
    let cases = [
        (job("own", 1, pod(1)).annotated(BOOST, "5"), true),
        (job("template", 1, boosted.clone()), true),
        (gang("group", 1, pod(1)).annotated(BOOST, "5"), true),
        (bare("single", boosted.clone()).queue("main"), true),
        (workload("foreign", 1, boosted.clone()), true),
        (replicated(DEPLOYMENT, "web", 1, boosted).queue("main"), true),
        (job("plain", 1, pod(1)), false),
    ];
    let file = format!("{}/{}.json", env!("CARGO_TARGET_TMPDIR"), story.namespace);
    for (work, is_warned) in cases {
        let whole = work.clone().with(json!({"apiVersion": work.kind.api_version, "kind": work.kind.name}));
        std::fs::write(&file, whole.body.to_string()).unwrap();
        let create =
            ["create", "--dry-run=server", "--warnings-as-errors", "--namespace", &story.namespace, "-f", &file];
        let warning = server().kubectl(&create).err().map(|error| format!("{error:#}"));
        assert_eq!(warning.is_some(), is_warned, "{}: {warning:?}", work.body.name());
        warning.inspect(|warning| assert_mentions(warning, "a priority boost, which Muster does not support"));
    }
}
