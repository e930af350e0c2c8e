//! Whatever a tenant can write is refused, or parked with its cause, and the work behind it carries on.

use crate::support::*;

const MOST: u32 = i32::MAX.unsigned_abs();

#[track_caller]
fn assert_parked(group: &Object, reason: &str, cause: &str) {
    let pattern = format!("PodGroupScheduled=False/{reason}");
    assert_mentions(group.reaches(&pattern).message(&pattern), cause);
}

#[track_caller]
fn assert_refused(story: &Story, manifest: Manifest, cause: &str) {
    assert_mentions(&story.all(manifest.kind).dry_run(manifest.body).unwrap_err().to_string(), cause);
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!([inner]))
}

#[test]
fn a_template_past_any_limit_is_parked_with_its_cause() {
    let story = Story::begin().without_webhook().never_above(1, "cpu");
    story.open(queue("main", 1).spec(json!({"queueingStrategy": "StrictFIFO"})));
    let cpu = |text: &str| pod(1).requesting(json!({"cpu": text}));
    let resources: Value = (0..3000).map(|n| (format!("example.com/r{n}"), "1")).collect();
    let cases = [
        (Template(json!({})), "missing field `spec`"),
        (pod(1).spec(json!({"tolerations": [7]})), "spec.tolerations[0]"),
        (cpu("1e2147483647"), "larger than 2^63 - 1"),
        (cpu("1e-999999999"), "exponent beyond 999"),
        (cpu(&"9".repeat(200_000)), "more than 128 characters"),
        (cpu("-1"), "is negative"),
        (pod(1).requesting(resources), "more than 256 resources"),
        (pod(1).spec(json!({"initContainers": vec![json!({}); 3000]})), "3001 containers"),
        (pod(1).spec(json!({"tolerations": vec![json!({}); 10_001]})), "the limit is 10000"),
        (pod(1).spec(json!({"unknown": nested(100)})), "more than 64 levels"),
    ];
    for (n, (template, cause)) in cases.into_iter().enumerate() {
        let queued = story.create(gang(&format!("queued-{n}"), 1, template.clone()).never_retrying());
        let free = story.create(gang(&format!("free-{n}"), 1, template.clone()).unlabelled().never_retrying());
        let foreign = story.create(workload(&format!("foreign-{n}"), 1, template));
        assert_parked(&queued, "Misconfigured", cause);
        assert_parked(&free, "Misconfigured", cause);
        assert_mentions(&foreign.waits_for("Misconfigured"), cause);
    }
    story.run(job("sound", 1, pod(1)), 1);
    story.has_pods(1, 0);
}

/// The tests' own client cannot read such an object, so it lives in a namespace that no story watches.
#[test]
fn json_too_deep_for_a_parser_breaks_no_watch() {
    let story = Story::real();
    story.open(queue("main", 1));
    let namespace = story.global("deep");
    server().client().create_namespace(&namespace).unwrap();
    let deep = gang("deep", 1, pod(1).spec(json!({"unknown": nested(500)}))).never_retrying();
    let unreadable = server().client().of(POD_GROUP, &namespace).create(deep.body).unwrap_err();
    assert_mentions(&unreadable.to_string(), "recursion limit");

    let says = "--for=jsonpath={.status.conditions[0].reason}=Misconfigured";
    server().kubectl(&["wait", "-n", &namespace, "mpg/deep", says, "--timeout=90s"]).unwrap();
    story.run(gang("sound", 1, pod(1)), 1);
    server().kubectl(&["delete", "-n", &namespace, "mpg/deep"]).unwrap();
}

#[test]
fn a_job_or_pod_with_an_absurd_amount_is_parked_with_its_cause() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let absurd = || pod(1).resources(json!({"requests": {"cpu": 1, "memory": "1Mi"}, "limits": {"memory": "1e30"}}));
    let member = |name| bare(name, absurd()).queue("main").label("pod-group-name", "pair");
    for name in ["pair-0", "pair-1"] {
        story.create(member(name).annotated("kueue.x-k8s.io/pod-group-total-count", "2"));
    }
    let workloads = [
        story.submit(job("job", 1, absurd())).workload(),
        story.create(bare("single", absurd()).queue("main")).own_workload(),
        story.object(WORKLOAD, "pair"),
    ];
    for workload in workloads {
        assert_mentions(&workload.waits_for("Misconfigured"), "resources.limits.memory: \"1e30\" is larger");
    }
    story.run(job("sound", 1, pod(1)), 1);
}

#[test]
fn no_count_is_too_large_to_be_judged() {
    let story = Story::begin().never_above(6, "cpu");
    story.open(queue("main", 2));
    story.open(queue("vast", 0).quotas(&[("cpu", "1E")]));
    for count in [1_000_000, MOST] {
        let name = |stem| format!("{stem}-{count}");
        let indexed =
            job(&name("indexed"), 100_000, pod(1)).spec(json!({"completionMode": "Indexed", "completions": count}));
        for manifest in [job(&name("plain"), count, pod(1)), job(&name("whole"), count, pod(1)).whole(), indexed] {
            story.submit(manifest).workload().waits_for("ExceedsMaxQuota");
        }
        story.create(workload(&name("foreign"), count, pod(MOST))).waits_for("ExceedsMaxQuota");
        let homeless = story.submit(job(&name("homeless"), count, pod(1).on(&story)).whole().queue("vast"));
        homeless.lacks_nodes(0, count);

        let gathering = story.create(gathering(&name("gathering"), count).never_retrying());
        story.members(&gathering.name, 0..1, &pod(0));
        assert_parked(&gathering, "WaitingForMembers", &format!("of the {count} members"));

        let partial = job(&name("partial"), count, pod(1)).annotated("kueue.x-k8s.io/job-min-parallelism", "1");
        let partial = story.run(partial, 2);
        partial.delete(&DeleteParams::background());
        partial.runs(0);
    }

    let member = |total: &str| {
        let member = bare("member", pod(0)).queue("main").label("pod-group-name", "endless");
        member.annotated("kueue.x-k8s.io/pod-group-total-count", total)
    };
    assert_refused(&story, member("2147483648"), "a positive whole number");
    story.create(member("2147483647")).until("says why it waits", |pod| {
        pod.text("/metadata/annotations/muster.dev~1waiting").contains("once 2147483647 of its pods exist")
    });
}

#[test]
fn the_largest_pod_group_gets_what_fits() {
    let story = Story::begin().never_above(3, "cpu");
    story.open(queue("main", 3));
    let subset = |n| json!({"name": format!("s{n}"), "replicas": 10_000, "minMember": 0, "template": pod(1).0});
    let subsets: Vec<Value> = (0..18).map(subset).collect();
    let largest =
        |name, least| manifest(POD_GROUP, name).spec(json!({"minMember": least, "subsets": subsets})).queue("main");
    assert_parked(&story.create(largest("all", 180_000).never_retrying()), "ExceedsMaxQuota", "cpu");
    story.run(largest("some", 1), 3);
}

#[test]
fn a_bad_number_or_list_in_an_annotation_is_parked_with_its_cause() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let long = "9".repeat(200_000);
    for (n, (key, value)) in [
        ("kueue.x-k8s.io/job-min-parallelism", long.as_str()),
        ("muster.dev/schedule-timeout-seconds", "-1"),
        ("muster.dev/gang", "maybe"),
        ("muster.dev/min-resources", &"[".repeat(200_000)),
        ("muster.dev/min-resources", r#"{"cpu": 1e999}"#),
    ]
    .into_iter()
    .enumerate()
    {
        let parked = story.submit(job(&format!("bad-{n}"), 1, pod(1)).annotated(key, value));
        assert_mentions(&parked.workload().waits_for("Misconfigured"), key);
    }
    story.run(job("sound", 1, pod(1)), 1);
}

#[test]
fn a_group_of_too_many_sorts_of_pods_says_so() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let motley = story.create(gathering("motley", 25).never_retrying());
    for n in 0..25 {
        story.members("motley", n..n + 1, &pod(n));
    }
    assert_parked(&motley, "Misconfigured", "more than 18 different sorts");
}
