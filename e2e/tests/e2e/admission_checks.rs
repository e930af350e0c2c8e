//! AdmissionChecks: other controllers have their say between reserving quota and starting.

use crate::support::*;

/// An AdmissionCheck whose controller is the test.
struct Check<'s> {
    story: &'s Story,
    name: String,
}

impl<'s> Check<'s> {
    fn active(story: &'s Story, name: &str) -> Self {
        let check = Self { story, name: story.global(name) };
        check.create();
        check.activate();
        check
    }

    fn create(&self) {
        self.story.create(manifest(ADMISSION_CHECK, &self.name).spec(json!({"controllerName": "example.com/test"})));
    }

    fn activate(&self) {
        let active = json!({
            "type": "Active", "status": "True", "reason": "Active", "message": "",
            "lastTransitionTime": now().to_string(),
        });
        self.story.all(ADMISSION_CHECK).patch_status(&self.name, json!({"conditions": [active]})).unwrap();
    }

    fn entry<'w>(&self, workload: &'w impl View) -> &'w Value {
        let entries = workload.items("/status/admissionChecks");
        entries.iter().find(|entry| entry["name"] == self.name).unwrap_or(&Value::Null)
    }

    /// Waits until the Workload has quota and asks, and then merges `answer` into its entry.
    #[track_caller]
    fn answer(&self, workload: &Object, mut answer: Value) {
        workload.until("asks the check", |workload| {
            workload.shows("QuotaReserved=True") && self.entry(workload)["state"] == "Pending"
        });
        let common = json!({"name": self.name, "message": "", "lastTransitionTime": now().to_string()});
        json_patch::merge(&mut answer, &common);
        self.story
            .all(WORKLOAD)
            .apply_status(&workload.name, &self.name, json!({"admissionChecks": [answer]}))
            .unwrap();
    }
}

fn requiring(checks: &[&Check]) -> Value {
    let checks: Vec<_> = checks.iter().map(|check| json!({"name": check.name})).collect();
    json!({"admissionChecksStrategy": {"admissionChecks": checks}})
}

#[test]
fn a_queue_is_inactive_until_its_check_exists_and_is_active() {
    let story = Story::begin();
    let check = Check { story: &story, name: story.global("check") };
    let main = story.declare(queue("main", 1).spec(requiring(&[&check])));
    assert_mentions(main.reaches("Active=False/AdmissionCheckNotFound").message("Active"), &check.name);
    check.create();
    main.reaches("Active=False/AdmissionCheckInactive");
    check.activate();
    main.reaches("Active=True/Ready");
}

#[test]
fn work_holds_its_quota_but_starts_only_when_every_check_is_ready() {
    let story = Story::real().never_above(2, "cpu");
    let [one, other] = ["one", "other"].map(|name| Check::active(&story, name));
    let main = story.open(queue("main", 2).spec(requiring(&[&one, &other])));
    let counts = |expected: [i64; 2]| {
        main.until(&format!("counts {expected:?} reserving and admitted"), |queue| {
            [queue.number("/status/reservingWorkloads"), queue.number("/status/admittedWorkloads")] == expected
        })
    };
    let group = story.submit(gang("group", 2, pod(1)));
    let workload = group.workload();
    workload.reaches("Admitted=False/UnsatisfiedAdmissionChecks");
    counts([1, 0]);

    one.answer(&workload, json!({"state": "Ready"}));
    story.submit(job("next", 1, pod(1))).is_held("WaitingForQuota");
    assert_eq!(group.pods_made(), 0);

    other.answer(&workload, json!({"state": "Ready"}));
    group.runs(2);
    counts([1, 1]);
}

#[test]
fn pod_set_updates_reach_the_pods_and_are_taken_off_on_eviction() {
    let story = Story::begin();
    let check = Check::active(&story, "check");
    let main = story.open(queue("main", 1).spec(requiring(&[&check])));
    let train = story.submit(job("train", 1, pod(1)));
    let submitted = train.now()["spec"]["template"].take();

    let update = json!({
        "name": "main",
        "labels": {"ticket": "7"},
        "annotations": {"booking": "8"},
        "nodeSelector": {"pool": "spot"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
    });
    check.answer(&train.workload(), json!({"state": "Ready", "podSetUpdates": [update]}));
    let pod = &train.runs(1)[0];
    assert_eq!([pod.label("ticket"), pod.text("/metadata/annotations/booking")], ["7", "8"]);
    assert_eq!(pod.text("/spec/nodeName"), "spot");

    main.edit(json!({"stopPolicy": "HoldAndDrain"}));
    train.until("has its own template back", |job| job.at("/spec/template") == &submitted);
}

#[test]
fn retry_gives_the_quota_back_and_asks_again_after_the_delay() {
    let story = Story::begin();
    let check = Check::active(&story, "check");
    story.open(queue("main", 1).spec(requiring(&[&check])));
    let train = story.submit(job("train", 1, pod(1)));
    let workload = train.workload();

    let asked = now().as_second();
    check.answer(&workload, json!({"state": "Retry", "requeueAfterSeconds": 3}));
    workload.once_showed("Evicted=True/AdmissionCheck");
    let again = workload.until("asks again", |workload| {
        let entry = check.entry(workload);
        workload.shows("QuotaReserved=True") && entry["state"] == "Pending" && entry["retryCount"] == 1
    });
    assert!(seconds_at(again.condition("QuotaReserved"), "/lastTransitionTime") >= asked + 3, "it came early");
    assert_eq!(train.pods_made(), 0);

    check.answer(&workload, json!({"state": "Ready"}));
    train.runs(1);
}

#[test]
fn rejected_deactivates_the_workload_and_frees_its_quota() {
    let story = Story::begin();
    let check = Check::active(&story, "check");
    let main = story.open(queue("main", 1).spec(requiring(&[&check])));
    let train = story.submit(job("train", 1, pod(1)));
    let workload = train.workload();

    check.answer(&workload, json!({"state": "Rejected"}));
    workload.reaches("Evicted=True/DeactivatedDueToAdmissionCheck");
    workload.until("is inactive and holds nothing", |now| now.at("/spec/active") == false && !now.has_admission());
    main.reserves(0);
    assert_eq!(train.pods_made(), 0);
}

#[test]
fn a_check_on_one_flavor_leaves_the_others_alone() {
    let story = Story::begin();
    let check = Check::active(&story, "check");
    let rented = story.create(manifest(RESOURCE_FLAVOR, &story.global("rented")).spec(json!({}))).name;
    let strategy = json!({"admissionChecks": [{"name": check.name, "onFlavors": [rented]}]});
    let main = queue("main", 0).flavors(&["default", &rented], &[("cpu", "1")]);
    story.open(main.spec(json!({"admissionChecksStrategy": strategy})));

    let unchecked = story.run(job("unchecked", 1, pod(1)), 1);
    assert!(check.entry(&unchecked.workload().now()).is_null());
    let checked = story.submit(job("checked", 1, pod(1)));
    checked.workload().reaches("Admitted=False/UnsatisfiedAdmissionChecks");
    check.answer(&checked.workload(), json!({"state": "Ready"}));
    checked.runs(1);
}

#[test]
fn a_reservation_is_cancelled_when_its_queue_is_held_or_its_pods_come_to_cost_more() {
    let story = Story::begin().never_above(4, "cpu");
    let check = Check::active(&story, "check");
    let main = story.open(queue("main", 4).spec(requiring(&[&check])));
    let overhead = |cpus: &str| json!({"handler": "kata", "overhead": {"podFixed": {"cpu": cpus}}});
    let class = story.create(manifest(RUNTIME_CLASS, &story.global("class")).with(overhead("1")));
    let sandboxed = pod(1).spec(json!({"runtimeClassName": class.name}));
    let jobs = ["first", "second"].map(|name| story.submit(job(name, 1, sandboxed.clone())));
    main.reserves(4);

    for stopped in [&main, &story.object(LOCAL_QUEUE, "main")] {
        stopped.edit(json!({"stopPolicy": "Hold"}));
        jobs.iter().for_each(|job| assert!(!job.workload().reaches("QuotaReserved=False/Suspended").has_admission()));
        stopped.edit(json!({"stopPolicy": "None"}));
        jobs.iter().for_each(|job| drop(job.workload().reaches("QuotaReserved=True")));
    }

    story.all(RUNTIME_CLASS).patch(&class.name, &overhead("3")).unwrap();
    let mut found = None;
    main.until("has one that waits", |queue| queue.number("/status/pendingWorkloads") == 1);
    muster_e2e::wait::until("one holds all the quota", || {
        found = jobs
            .iter()
            .find(|job| job.workload().now().text("/status/admission/podSetAssignments/0/resourceUsage/cpu") == "4");
        Ok(found.map(drop))
    })
    .unwrap();
    check.answer(&found.unwrap().workload(), json!({"state": "Ready"}));
    found.unwrap().runs(1);
    assert!(jobs.iter().all(|job| job.workload().times("Evicted=True") == 0));
}

#[test]
fn pod_set_updates_never_overwrite_or_remove_what_the_template_has() {
    let story = Story::begin();
    let check = Check::active(&story, "check");
    story.open(queue("main", 2).spec(requiring(&[&check])));
    let [contradicted, repeated] = [("contradicted", "b"), ("repeated", "a")].map(|(name, team)| {
        let work = story.submit(job(name, 1, pod(1).labelled("team", "a")));
        let update = json!({"name": "main", "labels": {"team": team}});
        check.answer(&work.workload(), json!({"state": "Ready", "podSetUpdates": [update]}));
        work
    });
    assert_mentions(contradicted.workload().reaches("Finished=True/FailedToStart").message("Finished"), "label team");

    repeated.runs(1);
    repeated.workload().edit(json!({"active": false}));
    repeated.workload().waits_for("Deactivated");
    assert_eq!(repeated.now().at("/spec/template").label("team"), "a");
    assert!(contradicted.workload().now().shows("Finished=True/FailedToStart"));
    assert_eq!(contradicted.pods_made(), 0);
}
