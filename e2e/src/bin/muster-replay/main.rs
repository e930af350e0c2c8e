//! `make replay`: runs mixed Jobs on a local cluster, exports them, and holds the replay against what happened.
//!
//! Half of the Jobs are deleted before the export, so that it draws on the record too. What happened is taken from the
//! Workloads as a watch saw them, and not from the export.

mod jitter;
mod jobs;
mod site;
mod witness;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use kube::api::DeleteParams;
use muster_e2e::{Cluster, Operator, View, checkout, kinds, wait};
use serde_json::Value;

use witness::{Seen, Witness};

const TOLERANCE: f64 = 0.1;
const SHAKEN_REPLAYS: usize = 60;

/// Measures how well `muster export` and `muster simulate` reproduce a live run.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    jobs: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The mean time between two Jobs
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 1000)]
    gap: u64,
    /// The mean time that a Job runs
    #[arg(long, value_name = "SECONDS", default_value_t = 24, value_parser = value_parser!(u32).range(2..=3600))]
    length: u32,
    /// Keeps queues.yaml and jobs.csv here
    #[arg(long, value_name = "DIRECTORY")]
    keep: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let scratch = tempfile::tempdir()?;
    let desk = options.keep.as_deref().unwrap_or(scratch.path());
    std::fs::create_dir_all(desk)?;
    let cluster = Cluster::start(Some(&checkout().join("crds")), &site::nodes())?;
    Operator::register_webhook(cluster.server(), &[])?;
    let operator = Operator::start(cluster.server(), &[])?;
    let seen = run(&cluster, &operator, &options)?;
    let kubeconfig = format!("--kubeconfig={}", cluster.server().kubeconfig().display());
    muster(desk, &["export", "--nodes", "--force", &kubeconfig])?;
    let simulate = |trace: &Path| -> Result<Value> {
        let trace = format!("--trace={}", trace.display());
        let replay: Value =
            serde_json::from_slice(&muster(desk, &["simulate", "--cluster=queues.yaml", &trace, "-o=json"])?)?;
        ensure!(replay["finished"] == options.jobs, "only {} jobs finished in the replay", replay["finished"]);
        Ok(replay)
    };
    let (trace, file) = (std::fs::read_to_string(desk.join("jobs.csv"))?, scratch.path().join("shaken.csv"));
    let (mut rng, mut shaken) = (fastrand::Rng::with_seed(options.seed), Vec::new());
    for _ in 0..SHAKEN_REPLAYS {
        std::fs::write(&file, jitter::shaken(&trace, &mut rng)?)?;
        shaken.push(simulate(&file)?);
    }
    compare(&seen, &simulate(Path::new("jobs.csv"))?, &shaken);
    Ok(())
}

fn muster(desk: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new(Operator::binary()?).args(args).current_dir(desk).output()?;
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "muster {} failed", args[0]);
    Ok(output.stdout)
}

fn run(cluster: &Cluster, operator: &Operator, options: &Options) -> Result<Vec<Seen>> {
    let client = cluster.client();
    site::TEAMS.iter().try_for_each(|(team, _)| client.create_namespace(team))?;
    for (kind, namespace, object) in site::objects() {
        client.of(kind, &namespace).create(object)?;
    }
    let jobs = jobs::draw(options.jobs, options.seed, Duration::from_millis(options.gap), options.length);
    let (witness, start) = (Witness::start(client), Instant::now());
    eprintln!("Submitting {} Jobs over {} s", jobs.len(), jobs[jobs.len() - 1].at.as_secs());
    for job in &jobs {
        std::thread::sleep(job.at.saturating_sub(start.elapsed()));
        client.of(kinds::JOB, job.team).create(job.manifest.clone())?;
    }
    let (mut finished, mut since) = (0, Instant::now());
    while finished < jobs.len() {
        std::thread::sleep(Duration::from_secs(1));
        operator.check().and(cluster.check())?;
        if witness.finished() > finished {
            (finished, since) = (witness.finished(), Instant::now());
        }
        ensure!(
            since.elapsed() < wait::PATIENCE + Duration::from_secs(options.length.into()) * 2,
            "no Job ends any more"
        );
    }
    let seen = witness.seen();
    for job in jobs.iter().step_by(2) {
        client.of(kinds::JOB, job.team).delete(job.manifest.name(), &DeleteParams::background())?;
    }
    let are_gone = || Ok((client.of(kinds::WORKLOAD, "").list("")?.len() == jobs.len() / 2).then_some(()));
    wait::until("the deleted Jobs' Workloads are gone", are_gone)?;
    Ok(seen)
}

fn compare(seen: &[Seen], replay: &Value, shaken: &[Value]) {
    println!("{:<8} {:<16} {:>8} {:>8} {:>7}   SHAKEN", "QUEUE", "MEASURE", "LIVE", "REPLAY", "OFF BY");
    let mut agreements = Vec::new();
    let mut row = |queue: &str, measure: &str, live: f64, pointer: &str| {
        let figure = |replay: &Value| replay.at(pointer).as_f64().unwrap_or(0.0);
        let (replayed, [low, middle, high]) = (figure(replay), jitter::spread(shaken.iter().map(figure)));
        let off = if replayed == live { 0.0 } else { replayed / live - 1.0 };
        agreements.push(off.abs() <= TOLERANCE);
        let spread = format!("{middle:.0} ({low:.0} to {high:.0})");
        println!("{queue:<8} {measure:<16} {live:>8.0} {replayed:>8.0} {:>+6.1}%   {spread}", 100.0 * off);
    };
    for (team, _) in site::TEAMS {
        let mut waits = Vec::from_iter(seen.iter().filter(|it| it.team == team).map(|it| it.waited.as_secs_f64()));
        waits.sort_by(f64::total_cmp);
        for (name, part) in [("median", 50), ("p95", 95)].into_iter().filter(|_| !waits.is_empty()) {
            let live = waits[(waits.len() * part).div_ceil(100) - 1];
            row(team, &format!("{name} wait, s"), live, &format!("/queues/{team}/waitSeconds/{name}"));
        }
    }
    row("(all)", "evictions", seen.iter().map(|it| f64::from(it.evictions)).sum(), "/evictions");
    let close = agreements.iter().filter(|agrees| **agrees).count();
    println!("\n{close} of {} figures are within {:.0}%", agreements.len(), 100.0 * TOLERANCE);
}
