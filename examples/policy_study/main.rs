//! Compares QueuePolicies in virtual time, and prints the figures of `docs/policies.md`.
//!
//! `cargo run --release --example policy_study -- [TRACE.csv]`

mod jobs;

use std::process::ExitCode;

use jobs::{GPU, QUEUE, gpus};
use muster::engine::Engine;
use muster::engine::policy::{QueueSpec, Quota, ResourceGroup, Strategy, Victims};
use muster::engine::units::{Amount, Time};
use muster::simulate::replay::{Job, Outcome, replay};

const SEEDS: u64 = 5;
const TRACE_QUOTAS: [i64; 5] = [40, 44, 48, 52, 56];
const MIX_QUOTAS: [i64; 3] = [112, 128, 160];

/// One workload under one quota, once for each seed.
struct Case {
    name: &'static str,
    quota: i64,
    samples: Vec<Vec<Job>>,
}

fn play(quota: i64, jobs: &[Job], configure: impl FnOnce(&mut QueueSpec)) -> Vec<Outcome> {
    let quotas = vec![Quota { nominal: Amount::units(quota), ..Quota::default() }];
    let group = ResourceGroup { resources: vec![GPU.into()], flavors: vec![("default".into(), quotas)] };
    let mut spec = QueueSpec { groups: vec![group], namespaces: Some(Default::default()), ..QueueSpec::default() };
    configure(&mut spec);
    let mut engine = Engine::default();
    engine.set_namespace(&Default::default(), Some(Default::default()));
    engine.set_flavor(&"default".into(), Some(Default::default()));
    engine.set_queue(&QUEUE.into(), Some(spec));
    replay(&mut engine, jobs, drop)
}

fn hours(from: Time, to: Time) -> f64 {
    to.since(from).as_secs_f64() / 3600.0
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The mean of some percentages, and their range if there are several.
fn spread(values: &[f64]) -> String {
    let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap_or_default());
    let range = if values.len() > 1 { format!(" ({least:.0} to {most:.0})") } else { String::new() };
    format!("{}%{range}", mean(values.iter().copied()).round() as i64)
}

fn met(each: impl Iterator<Item = bool>) -> String {
    let each: Vec<bool> = each.collect();
    format!("{} of {}", each.iter().filter(|met| **met).count(), each.len())
}

fn victim_order(case: &Case, checkpoints: bool) {
    let lost = |jobs: &Vec<Job>, least_work_lost| {
        let jobs = if checkpoints { jobs::with_checkpoints(jobs) } else { jobs.clone() };
        let outcomes = play(case.quota, &jobs, |spec| {
            (spec.preemption.within_queue, spec.tuning.least_work_lost) = (Victims::LowerPriority, least_work_lost);
        });
        jobs.iter().zip(outcomes).map(|(job, outcome)| gpus(job) * outcome.lost.as_secs_f64() / 3600.0).sum::<f64>()
    };
    let pairs: Vec<[f64; 2]> = case.samples.iter().map(|jobs| [false, true].map(|least| lost(jobs, least))).collect();
    let saved: Vec<f64> = pairs.iter().map(|[newest, least]| 100.0 * (1.0 - least / newest)).collect();
    let [newest, least] = [0, 1].map(|at| mean(pairs.iter().map(|pair| pair[at])));
    let Case { name, quota, .. } = case;
    println!("| {name} | {quota} | {newest:.0} | {least:.0} | {} |", spread(&saved));
}

/// The utilisation and the largest jobs' mean wait, under BestEffortFIFO, StrictFIFO and backfill.
fn orderings(quota: i64, jobs: &[Job]) -> [(f64, f64); 3] {
    let outcomes = [(Strategy::BestEffort, false), (Strategy::Strict, false), (Strategy::BestEffort, true)]
        .map(|policy| play(quota, jobs, |spec| (spec.strategy, spec.tuning.backfill) = policy));
    // All three are the same until a job first has to wait, and the emptying at the end says little.
    let held_up = jobs.iter().zip(&outcomes[0]).filter(|(job, it)| it.runs.iter().any(|run| run.0 > job.submit));
    let from = held_up.map(|(job, _)| job.submit).min().unwrap_or_default();
    let to = jobs.iter().map(|job| job.submit).max().unwrap_or_default();
    let largest = jobs.iter().map(gpus).filter(|size| *size <= quota as f64).fold(0.0, f64::max);
    outcomes.map(|outcomes| {
        let runs = || jobs.iter().zip(&outcomes).filter_map(|(job, outcome)| Some((job, *outcome.runs.first()?)));
        let used: f64 = runs().map(|(job, (start, end))| gpus(job) * hours(start.max(from), end.min(to))).sum();
        let waits = runs().filter(|(job, _)| gpus(job) == largest).map(|(job, (start, _))| hours(job.submit, start));
        (100.0 * used / (quota as f64 * hours(from, to)), mean(waits))
    })
}

fn backfill(case: &Case, exact: bool) {
    let seeds = if exact { case.samples.len() as u64 } else { SEEDS };
    let limited = case.samples.iter().cycle().zip(0..seeds).map(|(jobs, seed)| match exact {
        true => jobs::with_exact_limits(jobs),
        false => jobs::with_guessed_limits(jobs, seed),
    });
    let runs: Vec<[(f64, f64); 3]> = limited.map(|jobs| orderings(case.quota, &jobs)).collect();
    let column = |pick: fn((f64, f64)) -> f64| {
        [0, 1, 2].map(|at| format!("{:.1}", mean(runs.iter().map(|run| pick(run[at]))))).join(" / ")
    };
    let kept: Vec<f64> = runs.iter().map(|[best_effort, _, backfill]| 100.0 * backfill.0 / best_effort.0).collect();
    println!(
        "| {} | {} | {} | {} | {} | {} |",
        case.name,
        case.quota,
        column(|run| run.0),
        spread(&kept),
        column(|run| run.1),
        met(runs.iter().map(|[_, strict, backfill]| backfill.1 <= strict.1)),
    );
}

fn main() -> ExitCode {
    let mut cases = Vec::new();
    if let Some(path) = std::env::args().nth(1) {
        match std::fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(|text| jobs::trace(&text)) {
            Ok(jobs) => {
                cases.extend(TRACE_QUOTAS.map(|quota| Case { name: "Trace", quota, samples: vec![jobs.clone()] }))
            }
            Err(error) => {
                eprintln!("policy_study: {path}: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    cases.extend(MIX_QUOTAS.map(|quota| Case { name: "Mix", quota, samples: (0..SEEDS).map(jobs::mix).collect() }));

    for (title, checkpoints) in [("No job has", false), ("Every other job has", true)] {
        println!("\n{title} checkpoints.\n");
        println!("| Jobs | GPUs | GPU-hours lost, `Newest` | `LeastWorkLost` | Saved |");
        println!("|---|---|---|---|---|");
        cases.iter().for_each(|case| victim_order(case, checkpoints));
    }
    for (title, exact) in [("Guessed", false), ("Exact", true)] {
        println!("\n{title} limits. Triples are BestEffortFIFO / StrictFIFO / backfill.\n");
        println!(
            "| Jobs | GPUs | Utilisation, % | Of BestEffortFIFO's | Wait of the largest, h | Runs no worse than StrictFIFO |"
        );
        println!("|---|---|---|---|---|---|");
        cases.iter().for_each(|case| backfill(case, exact));
    }
    ExitCode::SUCCESS
}
