//! The two workloads of the study: a trace from a file, and a seeded mix with large gangs. Only GPUs count.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::units::{Amount, Priority, Time};
use muster::engine::workload::{PodSet, Shape, Start};
use muster::simulate::replay::Job;
use muster::simulate::trace::{self, Site, Trace};

pub const GPU: &str = "nvidia.com/gpu";
pub const QUEUE: &str = "all";
const GRACE: Duration = Duration::from_secs(30);
const HOUR: f64 = 3600.0;

/// In the mix, how many in a thousand jobs have so many GPUs. Those above 8 are gangs of 8-GPU pods.
const SIZES: [(u32, u32); 7] = [(550, 1), (150, 2), (120, 4), (100, 8), (40, 16), (25, 32), (15, 64)];
const MIX_JOBS: usize = 4000;
/// How many GPUs the mix keeps busy on average.
const MIX_LOAD: f64 = 120.0;

fn job(submit: f64, duration: Duration, priority: i32, count: u32, each: Amount) -> Job {
    let requests = [(GPU.into(), each)].into_iter().collect();
    let pods = PodSet { name: "main".into(), count, min_count: count, requests, ..PodSet::default() };
    Job {
        queue: QUEUE.into(),
        priority: Priority(priority),
        submit: Time((submit * 1000.0) as i64),
        duration,
        limit: None,
        grace: GRACE,
        checkpoint_every: Duration::ZERO,
        shape: Shape { pod_sets: vec![pods], start: Start::Gang, ..Shape::default() }.into(),
    }
}

pub fn gpus(job: &Job) -> f64 {
    let pods = &job.shape.pod_sets[0];
    (pods.requests.get(&GPU.into()) * pods.count).millis() as f64 / 1000.0
}

/// Poisson arrivals, run times spread evenly in their logarithm from 10 minutes to 24 hours, and three priorities.
pub fn mix(seed: u64) -> Vec<Job> {
    let mut rng = Rng::with_seed(seed);
    let sizes: Vec<u32> = SIZES.iter().flat_map(|(times, size)| std::iter::repeat_n(*size, *times as usize)).collect();
    let (shortest, spread) = (HOUR / 6.0, 144.0_f64);
    let mean_work = f64::from(sizes.iter().sum::<u32>()) / 1000.0 * shortest * (spread - 1.0) / spread.ln();
    let mut now = 0.0;
    let arrive = |_| {
        now -= (1.0 - rng.f64()).ln() * mean_work / MIX_LOAD;
        let (size, seconds) = (sizes[rng.usize(..sizes.len())], shortest * spread.powf(rng.f64()));
        let priority = [0, 0, 0, 0, 0, 50, 50, 50, 100, 100][rng.usize(..10)];
        job(now, Duration::from_secs(seconds as u64), priority, size.div_ceil(8), Amount::units(size.min(8).into()))
    };
    (0..MIX_JOBS).map(arrive).collect()
}

/// Rows without GPUs are left out.
pub fn trace(text: &str) -> Result<Vec<Job>, String> {
    let Trace { rows, demands, .. } = trace::read(text, &Site::default())?;
    if let Some(demand) = demands.iter().find(|demand| demand.sets.len() > 1) {
        return Err(format!("line {}: the study takes no job with several pod sets", demand.line));
    }
    let all = rows.iter().map(|row| {
        let set = &demands[row.demand].sets[0];
        let (pods, each) = (set.count, set.requests.get(&GPU.into()));
        Job { submit: row.submit, limit: row.limit, ..job(0.0, row.duration, row.priority.0, pods, each) }
    });
    let jobs: Vec<Job> = all.filter(|job| gpus(job) > 0.0).collect();
    if jobs.is_empty() { Err(format!("no row asks for {GPU}")) } else { Ok(jobs) }
}

/// Gives a limit to each job that has none, as a cautious user would: its run time, times a
/// random factor from 1 to 2, rounded up to 15 minutes times a power of two.
pub fn with_guessed_limits(jobs: &[Job], seed: u64) -> Vec<Job> {
    let mut rng = Rng::with_seed(!seed);
    let guess = |job: &Job| {
        let quarters = (job.duration.as_secs_f64() * (1.0 + rng.f64()) / 900.0).max(1.0);
        let limit = Duration::try_from_secs_f64(quarters.log2().ceil().exp2() * 900.0).ok();
        Job { limit: job.limit.or(limit), ..job.clone() }
    };
    jobs.iter().map(guess).collect()
}

pub fn with_exact_limits(jobs: &[Job]) -> Vec<Job> {
    jobs.iter().map(|job| Job { limit: job.limit.or(Some(job.duration)), ..job.clone() }).collect()
}

/// Every other job saves its work once an hour.
pub fn with_checkpoints(jobs: &[Job]) -> Vec<Job> {
    let every = [Duration::ZERO, Duration::from_secs(3600)].into_iter().cycle();
    jobs.iter().zip(every).map(|(job, checkpoint_every)| Job { checkpoint_every, ..job.clone() }).collect()
}
