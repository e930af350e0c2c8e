//! Seeded runs in which Jobs are resized, preempted and lose pods, while Muster is killed between any two writes.

use std::time::Duration;

use muster_e2e::clock;

use super::*;

const QUOTA: u32 = 8;

fn storm(seed: u64, is_racked: bool) {
    let (story, mut rng) = (Story::alone().never_above(QUOTA, "cpu"), fastrand::Rng::with_seed(seed));
    let flavor = if is_racked { story.arrange("racks", &[RACK, HOST]) } else { "default".into() };
    story.add_racked("a1 a2 b1");
    let main = story.open(queue("main", 0).flavors(&[&flavor], &[("cpu", &QUOTA.to_string())]).preempting());
    let jobs = ["low", "medium", "high"].map(|class| story.run(elastic(class, 1, pod(1).grace(2)).priority(class), 1));
    for _ in 0..20 {
        let job = &jobs[rng.usize(..jobs.len())];
        match rng.u32(..10) {
            0 => story.history().live_pods(&job.name).iter().take(1).for_each(|pod| {
                drop(story.all(POD).delete(pod.name(), &DeleteParams::background()));
            }),
            _ => scale(job, rng.u32(..7)),
        }
        let longest = [10, 60, 3000][rng.usize(..3)];
        clock::sleep(Duration::from_millis(rng.u64(..longest)));
        if rng.u32(..4) == 0 {
            story.kill_muster();
            story.start_muster(&[]);
        }
    }
    jobs.iter().for_each(|job| scale(job, 2));
    jobs.iter().for_each(|job| has(&story, job, 2, 0));
    main.reserves(6);
    assert_eq!(story.all(WORKLOAD).list("").unwrap().len(), 3, "a growth is left with the seed {seed}");
    assert_eq!(jobs[2].workload().times("Evicted=True"), 0, "with the seed {seed}");
}

#[test]
fn quota_holds_and_all_comes_to_rest() {
    storm(0, false);
    storm(1, true);
}
