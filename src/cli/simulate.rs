//! `muster simulate`: plays a trace under one configuration or two, and prints how each queue fared.

use std::io::{self, Write};
use std::mem::replace;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::flags::{ConfigFlag, RuleFlags};
use super::output::{self, inert};
use super::process::Result;
use super::{files, terminal};
use crate::settings::choices::{Choices, Flags};
use crate::simulate::tables::{Table, tables};
use crate::simulate::trace::{self, Mapping, Site};
use crate::simulate::{Setup, Simulation, Summary, likeness, report};

const MOST_TRACE_MIB: u64 = 512;
const MOST_YAML_MIB: u64 = 64;
const PROGRESS: &str = "Simulating: {pos} of {len} jobs have ended ({percent}%), after {elapsed}";

#[derive(clap::Args)]
pub struct Options {
    /// The queues, in the YAML that one would apply, optionally with Nodes, Topologies and ResourceQuotas.
    #[arg(long, value_name = "FILE")]
    cluster: PathBuf,
    /// The jobs, as CSV with the columns name, queue, submit, duration and one for each resource, or from sacct -P.
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// For Slurm's jobs: account:NAME=QUEUE, partition:NAME=QUEUE, gres/gpu=RESOURCE or gres/gpu:TYPE=FLAVOR.
    #[arg(long, value_name = "FROM=TO", value_delimiter = ',')]
    map: Vec<Mapping>,
    /// Plays the trace under these queues too, and sets the results side by side.
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Writes one self-contained HTML page with charts.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// How long every job keeps its room after it is preempted or reaches its limit [default: its grace, or 0]
    #[arg(long, value_name = "SECONDS")]
    grace_seconds: Option<u32>,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    config: ConfigFlag,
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

fn about(file: &Path, text: &str) -> String {
    format!("{}: {text}", file.display())
}

fn note(file: &Path, notes: &[String]) {
    notes.iter().for_each(|note| _ = writeln!(io::stderr(), "note: {}", inert(&about(file, note))));
}

pub fn run(options: Options) -> Result {
    let Options { cluster, compare, report, .. } = &options;
    if let Some(report) = report {
        files::check_place(report)?;
        if [cluster, &options.trace].into_iter().chain(compare).any(|input| files::are_same(input, report)) {
            return Err(format!("--report would overwrite the input {}", report.display()).into());
        }
    }
    let given = options.config.given()?.with(options.rules.flags());
    given.notes.iter().for_each(|note| _ = writeln!(io::stderr(), "note: {}", inert(note)));
    let mut setups = Vec::new();
    for (file, fair_sharing) in [cluster].into_iter().chain(compare).zip([None, options.compare_fair_sharing]) {
        let own = Choices { flags: Flags { fair_sharing, ..Flags::default() }, configuration: None };
        let setup = Setup::read_with(&files::read(file, MOST_YAML_MIB)?, own.over(given.choices.clone()));
        let setup = setup.map_err(|fault| about(file, &fault))?;
        note(file, &setup.notes);
        setups.push((file, setup));
    }
    if let [(_, first), (_, second)] = &mut setups[..] {
        first.share_levels(second);
    }
    let mut site = Site { mappings: options.map.clone(), ..Site::default() };
    setups.iter().for_each(|(_, setup)| setup.add_names_to(&mut site));
    let trace = trace::read(&files::read(&options.trace, MOST_TRACE_MIB)?, &site);
    let trace = trace.map_err(|fault| about(&options.trace, &fault))?;
    site.check_queues()?;
    note(&options.trace, &[&trace.notes[..], &site.idle_mappings()].concat());
    let differ =
        matches!(&setups[..], [(_, a), (_, b)] if a.settings.rules.fair_sharing != b.settings.rules.fair_sharing);
    let mut simulations = Vec::new();
    for (file, setup) in setups {
        let suffix = if differ && setup.settings.rules.fair_sharing.is_some() { " with fair sharing" } else { "" };
        let simulation = Simulation::new(format!("{}{suffix}", file.display()), setup, &trace);
        let simulation = simulation.map_err(|fault| about(&options.trace, &fault))?;
        note(file, &simulation.notes());
        simulations.push(simulation);
    }
    let progress = ProgressBar::new((trace.rows.len() * simulations.len()) as u64);
    progress.set_style(ProgressStyle::with_template(PROGRESS)?);
    let runs = play(&simulations, options.grace_seconds.map(|it| Duration::from_secs(it.into())), &progress);
    progress.finish_and_clear();

    let answer = Output { first: &runs[0], compared: runs.get(1) };
    output::print(match options.output {
        Format::Table => text(&runs),
        Format::Json => output::json(&answer)?,
        Format::Yaml => serde_saphyr::to_string(&answer)?,
    })?;
    if let Some(file) = report {
        files::write(file, report::page(&options.trace.display().to_string(), &runs))?;
    }
    Ok(())
}

/// Each simulation gets a thread.
fn play(simulations: &[Simulation], grace: Option<Duration>, progress: &ProgressBar) -> Vec<Summary> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(simulations.iter().map(|simulation| {
            let mut known = 0;
            let count = move |ended: usize| progress.inc((ended - replace(&mut known, ended)) as u64);
            scope.spawn(move || simulation.run(grace, count))
        }));
        threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn text(runs: &[Summary]) -> String {
    let mut text: String = runs.iter().map(|run| format!("{}: {}\n", inert(&run.cluster), run.headline())).collect();
    let spelled = |Table { mut rows, .. }: Table| {
        let titles = rows[0].iter_mut().filter(|title| runs.iter().all(|run| run.cluster != **title));
        titles.for_each(|title| title.make_ascii_uppercase());
        let cells = rows.iter().map(|row| row.iter().map(Into::into).collect());
        format!("\n{}", terminal::table(cells.collect(), 3))
    };
    text.extend(tables(runs).into_iter().map(spelled));
    if let Some(likeness) = likeness::of(&runs[0]) {
        text += &format!("\n{}: {}.\n{}", inert(&runs[0].cluster), likeness.verdict, spelled(likeness.table));
    }
    for (run, (lead, reasons)) in runs.iter().filter_map(|run| Some((run, run.stuck()?))) {
        text += &format!("\n{}: {lead}.\n", inert(&run.cluster));
        text.extend(reasons.iter().map(|reason| format!("  {}\n", inert(reason))));
    }
    text
}
