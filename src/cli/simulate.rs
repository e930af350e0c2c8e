//! `muster simulate`: plays a trace under one configuration or two, and prints how each queue fared.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use tabwriter::TabWriter;

use super::kubectl::{self, inert};
use super::{files, rules};
use crate::engine::policy::Rules;
use crate::simulate::tables::{Table, span, tables};
use crate::simulate::{Setup, Simulation, Summary, report, trace};

const MOST_TRACE_MIB: u64 = 512;
const MOST_YAML_MIB: u64 = 64;
/// How often progress is shown on a terminal, and in a log.
const TICK: Duration = Duration::from_millis(500);
const LOG_TICK: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// The queues, in the YAML that one would apply, optionally with Nodes and ResourceQuotas.
    #[arg(long, value_name = "FILE")]
    cluster: PathBuf,
    /// The jobs, as CSV with the columns name, queue, submit, duration and one for each resource.
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// Plays the trace under these queues too, and sets the results side by side.
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Writes one self-contained HTML page with charts.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// How long a job keeps its room after it is preempted or reaches its limit.
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    grace_seconds: u32,
    #[command(flatten)]
    rules: rules::Options,
    /// Turns fair sharing on or off for --compare alone [default: as --fair-sharing]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(requires = "compare")]
    compare_fair_sharing: Option<bool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    first: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    compared: Option<&'a Summary>,
}

pub fn run(options: Options) -> Result<(), String> {
    simulate(&options).map_err(|error| inert(&error).into_owned())
}

fn about(file: &Path, text: &str) -> String {
    format!("{}: {text}", file.display())
}

fn note(file: &Path, notes: &[String]) {
    notes.iter().for_each(|note| _ = writeln!(io::stderr(), "note: {}", inert(&about(file, note))));
}

fn simulate(options: &Options) -> Result<(), String> {
    let Options { cluster, compare, report, .. } = options;
    if let Some(report) = report {
        files::check_place(report)?;
        if [cluster, &options.trace].into_iter().chain(compare).any(|input| files::are_same(input, report)) {
            return Err(format!("--report would overwrite the input {}", report.display()));
        }
    }
    let rules = [options.rules.to_engine(), options.rules.with_fair_sharing(options.compare_fair_sharing)];
    let mut setups = Vec::new();
    for file in [cluster].into_iter().chain(compare) {
        let setup = Setup::read(&files::read(file, MOST_YAML_MIB)?).map_err(|fault| about(file, &fault))?;
        note(file, &setup.notes);
        setups.push((file, setup));
    }
    let trace = trace::read(&files::read(&options.trace, MOST_TRACE_MIB)?).map_err(|it| about(&options.trace, &it))?;
    note(&options.trace, &trace.notes);
    let differ = rules[0] != rules[1];
    let simulations = setups.into_iter().zip(rules).map(|((file, setup), rules)| {
        let mark = if differ && rules.fair_sharing.is_some() { " with fair sharing" } else { "" };
        let simulation = Simulation::new(format!("{}{mark}", file.display()), setup, &trace);
        Ok((simulation.map_err(|fault| about(&options.trace, &fault))?, rules))
    });
    let simulations: Vec<(Simulation, Rules)> = simulations.collect::<Result<_, String>>()?;
    let runs = play(&simulations, Duration::from_secs(options.grace_seconds.into()), trace.rows.len());

    let output = Output { first: &runs[0], compared: runs.get(1) };
    let text = match options.output {
        Format::Table => text(&runs).map_err(|error| error.to_string())?,
        Format::Json => {
            let json = serde_json::to_string_pretty(&output).map_err(|error| error.to_string())?;
            format!("{}\n", kubectl::inert_json(&json))
        }
        Format::Yaml => serde_saphyr::to_string(&output).map_err(|error| error.to_string())?,
    };
    kubectl::print(text).map_err(|error| error.to_string())?;
    report.iter().try_for_each(|file| files::write(file, report::page(&options.trace.display().to_string(), &runs)))
}

/// Each simulation gets a thread, and this one reports on them.
fn play(simulations: &[(Simulation, Rules)], grace: Duration, jobs: usize) -> Vec<Summary> {
    let ended: Vec<AtomicUsize> = simulations.iter().map(|_| AtomicUsize::new(0)).collect();
    let (running, all_done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let start = |((simulation, rules), ended): (_, _)| {
            let (running, simulation, ended): (_, &Simulation, &AtomicUsize) = (running.clone(), simulation, ended);
            scope.spawn(move || (simulation.run(rules, grace, |count| ended.store(count, Relaxed)), drop(running)).0)
        };
        let threads: Vec<_> = simulations.iter().map(|(it, rules)| (it, *rules)).zip(&ended).map(start).collect();
        drop(running);
        let (began, is_terminal) = (Instant::now(), io::stderr().is_terminal());
        let (tick, wipe, end) = if is_terminal { (TICK, "\r\x1b[K", "") } else { (LOG_TICK, "", "\n") };
        while all_done.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
            let done = ended.iter().map(|count| count.load(Relaxed)).min().unwrap_or(0);
            let (part, took) = (100 * done / jobs.max(1), span(began.elapsed().as_secs() as f64));
            _ = write!(io::stderr(), "{wipe}Simulating: {done} of {jobs} jobs have ended ({part}%), after {took}{end}");
        }
        _ = write!(io::stderr(), "{wipe}");
        threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn text(runs: &[Summary]) -> io::Result<String> {
    let mut out = TabWriter::new(Vec::new()).padding(3);
    runs.iter().try_for_each(|run| writeln!(out, "{}: {}", inert(&run.cluster), run.headline()))?;
    for Table { mut rows, .. } in tables(runs) {
        let titles = rows[0].iter_mut().filter(|title| runs.iter().all(|run| run.cluster != **title));
        titles.for_each(|title| title.make_ascii_uppercase());
        writeln!(out)?;
        for row in rows {
            writeln!(out, "{}", row.iter().map(|cell| inert(cell)).collect::<Vec<_>>().join("\t"))?;
        }
    }
    for (run, (lead, reasons)) in runs.iter().filter_map(|run| Some((run, run.stuck()?))) {
        writeln!(out, "\n{}: {lead}.", inert(&run.cluster))?;
        reasons.iter().try_for_each(|reason| writeln!(out, "  {}", inert(reason)))?;
    }
    let text = out.into_inner().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(String::from_utf8_lossy(&text).lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}
