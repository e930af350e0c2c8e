//! TrainJobs, AppWrappers and SparkApplications, which take an admission in fields of their own.

use muster_e2e::{WORK, wait};

use crate::adapted::spot_flavor;
use crate::support::{frameworks::*, *};

/// Three pods of one CPU.
fn three_pods(kind: Kind) -> Manifest {
    let spec = match kind {
        TRAIN_JOB => json!({"trainer": {"numNodes": 3, "resourcesPerNode": {"requests": {"cpu": "1"}}}}),
        APP_WRAPPER => {
            let component = |name: &str, pods: u32| {
                let job = job(name, pods, pod(1).lingering().labelled(WORK, "train")).unlabelled();
                json!({"template": job.spec(json!({"suspend": false})).body})
            };
            json!({"components": [component("leader", 1), component("workers", 2)]})
        }
        _ => {
            json!({"driver": {"cores": 1, "memory": "512m"}, "executor": {"instances": 2, "cores": 1, "memory": "4g"}})
        }
    };
    manifest(kind, "train").spec(spec).queue("main").priority("low")
}

/// It runs on a flavor, takes its own file again, is preempted, comes back and ends.
#[track_caller]
fn goes_through_the_cycle(story: &Story, kinds: &[Kind]) -> Value {
    let _controllers = story.stand_in_for(kinds);
    story.open(queue("main", 0).flavors(&[&spot_flavor(story)], &[("cpu", "4"), ("memory", "1Ti")]).preempting());
    let file = three_pods(kinds[0]);
    let train = story.submit(file.clone());
    assert!(train.runs(3).iter().all(|pod| pod.text("/spec/nodeName") == "spot"));
    assert_eq!(train.workload().charge("cpu"), 3000);

    let started = train.now()["spec"].take();
    let unmarked = json!({"labels": null, "annotations": null, "nodeSelector": null, "tolerations": null});
    train.edit(match kinds[0] {
        TRAIN_JOB => json!({"runtimePatches": null}),
        APP_WRAPPER => file.body["spec"].clone(),
        _ => json!({"driver": unmarked, "executor": unmarked}),
    });
    assert_eq!(train.now()["spec"], started);

    let urgent = story.submit(job("urgent", 1, pod(4)).priority("high"));
    train.drains(3);
    urgent.workload().waits_for("WaitingForPreemptedWorkloads");
    train.let_exit();
    urgent.runs_after(1, &train);
    let restored = train.now()["spec"].to_string();
    assert!(!restored.contains("spot") && !restored.contains("work-uid"), "{restored}");

    urgent.finish();
    train.runs(3);
    train.finish();
    assert_eq!((story.workloads_made().len(), train.pods_made()), (2, 6));
    train.workload().reaches("Finished=True/Succeeded")
}

#[test]
fn a_train_job() {
    goes_through_the_cycle(&Story::begin().never_above(4, "cpu"), &[TRAIN_JOB, JOB_SET]);
}

#[test]
fn an_app_wrapper() {
    let ended = goes_through_the_cycle(&Story::begin().never_above(4, "cpu"), &[APP_WRAPPER]);
    assert_eq!([0, 1].map(|at| ended.text(&format!("/spec/podSets/{at}/name"))), ["train-0", "train-1"]);
}

#[test]
fn pods_beyond_what_an_app_wrapper_declares_wait_for_room() {
    let story = Story::begin().never_above(4, "cpu");
    let _controllers = story.stand_in_for(&[APP_WRAPPER]);
    story.open(queue("main", 4));
    let other = story.submit(job("other", 1, pod(2)));
    other.runs(1);
    let mut file = three_pods(APP_WRAPPER);
    file.body["spec"]["components"][1]["podSets"] = json!([{"path": "template.spec.template", "replicas": 1}]);
    let train = story.submit(file);
    let all_and_running = || {
        let pods = story.history().live_pods("train");
        (pods.len(), pods.iter().filter(|pod| pod.phase() == "Running").count())
    };
    wait::until("two of its pods run", || Ok((all_and_running() == (3, 2)).then_some(()))).unwrap();
    story.settle();
    assert_eq!(all_and_running(), (3, 2));
    other.finish();
    train.runs(3);
}

#[test]
fn a_spark_application_which_reserves_its_overhead_too() {
    let ended = goes_through_the_cycle(&Story::begin().never_above(4, "cpu"), &[SPARK_APPLICATION]);
    let memory =
        [0, 1].map(|at| millis(ended.at(&format!("/status/admission/podSetAssignments/{at}/resourceUsage/memory"))));
    assert_eq!(memory, [512 + 384, 2 * (4096 + 409)].map(|mebibytes: i128| (mebibytes << 20) * 1000));
}

#[test]
fn each_pod_of_a_spark_application_has_to_be_given_room() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[SPARK_APPLICATION]);
    story.open(queue("main", 0).flavors(&[&spot_flavor(&story)], &[("cpu", "4"), ("memory", "1Ti")]));
    let pods = story.submit(three_pods(SPARK_APPLICATION)).runs(3);
    assert!(pods.iter().all(|pod| pod.label("muster.dev/pod-by-pod") == "true"));
}

#[test]
fn each_is_placed_in_a_topology() {
    for kinds in [&[TRAIN_JOB, JOB_SET][..], &[APP_WRAPPER], &[SPARK_APPLICATION]] {
        let story = Story::begin();
        let _controllers = story.stand_in_for(kinds);
        story.open(story.racks("a1 b1"));
        let pods = story.submit(three_pods(kinds[0])).runs(3);
        assert!(pods.iter().all(|pod| pod.at("/spec/nodeSelector")[HOST].is_string()), "{}", kinds[0].name);
    }
}

#[test]
fn a_train_job_without_its_job_set_holds_no_quota_and_says_why() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[JOB_SET]);
    story.open(queue("main", 4));
    let train = story.submit(three_pods(TRAIN_JOB));
    assert_mentions(&train.is_held("Misconfigured"), "has yet to make its JobSet");
    let _trainer = story.stand_in_for(&[TRAIN_JOB]);
    train.workload().reaches("Admitted=True");
}

#[test]
fn an_admitted_train_job_whose_pods_do_not_come_frees_its_quota_and_says_why() {
    let story = Story::alone();
    story.kill_muster();
    story.start_muster(&["--pods-ready-timeout-seconds=5"]);
    story.install_crds("frameworks");
    let _controllers = story.stand_in_for(&[TRAIN_JOB]);
    let main = story.open(queue("main", 4));
    let workload = story.submit(three_pods(TRAIN_JOB)).workload();
    assert_mentions(workload.reaches("Evicted=True/PodsReadyTimeout").message("Evicted"), "had not started");
    main.reserves(0);
}

#[test]
fn spark_that_could_outgrow_its_quota_is_refused() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[SPARK_APPLICATION]);
    for (spec, words) in [
        (json!({"dynamicAllocation": {"enabled": true}}), "dynamic allocation"),
        (json!({"sparkConf": {"spark.dynamicAllocation.enabled": "true"}}), "dynamic allocation"),
        (json!({"mode": "client"}), "must be cluster"),
        (json!({"nodeSelector": {"pool": "spot"}}), "move that to spec.driver"),
    ] {
        let refusal = story.all(SPARK_APPLICATION).dry_run(three_pods(SPARK_APPLICATION).spec(spec).body).unwrap_err();
        assert_mentions(&refusal.to_string(), words);
    }
}
