//! Random traces, against a queue that is simple enough to be plainly right.

use crate::*;

const CPUS: u64 = 40;

struct Job {
    submit: u64,
    duration: u64,
    priority: i32,
    cpus: u64,
}

/// Goes second by second. Returns the figures that depend on every start.
fn by_the_second(jobs: &[Job], strict: bool) -> Value {
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    order.sort_by_key(|at| (-jobs[*at].priority, jobs[*at].submit));
    let (mut starts, mut levels) = (vec![None; jobs.len()], Vec::new());
    for now in 0.. {
        let running = jobs.iter().zip(&starts).filter(|(job, start)| start.is_some_and(|at| now < at + job.duration));
        let mut used: u64 = running.map(|(job, _)| job.cpus).sum();
        if used == 0 && !starts.contains(&None) {
            break;
        }
        for &at in order.iter().filter(|at| jobs[**at].submit <= now) {
            match starts[at] {
                None if used + jobs[at].cpus <= CPUS => (starts[at], used) = (Some(now), used + jobs[at].cpus),
                None if strict => break,
                _ => {}
            }
        }
        levels.push(used);
    }
    let mut waits: Vec<u64> = jobs.iter().zip(starts).map(|(job, start)| start.unwrap() - job.submit).collect();
    waits.sort();
    json!({
        "finished": 100, "makespanSeconds": levels.len(), "peakUsage": {"cpu": levels.iter().max()},
        "waitSeconds": {"median": waits[49], "p95": waits[94], "longest": waits[99]},
    })
}

#[test]
fn waits_peaks_and_ends_are_those_of_a_plain_queue() {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let job = |at: u64| Job {
            submit: at.min(1) * rng.u64(..600),
            duration: rng.u64(1..30),
            priority: rng.i32(-1..2),
            cpus: rng.u64(1..=CPUS),
        };
        let jobs: Vec<Job> = (0..100).map(job).collect();
        let rows = jobs.iter().map(|it| format!("j,a,{},{},1,{},{},", it.submit, it.duration, it.priority, it.cpus));
        let strict = seed % 2 == 0;
        let cluster =
            only(CPUS as u32, json!({"queueingStrategy": if strict { "StrictFIFO" } else { "BestEffortFIFO" }}));
        let result = Desk::new(&cluster, trace(&[&rows.collect::<Vec<_>>().join("\n")])).json(&[]);
        has(&result, by_the_second(&jobs, strict));
        let work: u64 = jobs.iter().map(|job| job.cpus * job.duration).sum();
        let offered = CPUS as f64 * result["makespanSeconds"].as_f64().unwrap();
        assert!((result["utilisation"]["cpu"].as_f64().unwrap() - work as f64 / offered).abs() < 1e-9, "seed {seed}");
    }
}
