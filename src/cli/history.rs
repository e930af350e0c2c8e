//! `muster history`: the runs that have ended.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::kubectl::Connection;
use super::output;
use super::process::{self, Result};
use super::record::{self, Filter, Format, as_text, rounded};
use super::terminal::{self, BOLD, Cell, styled};
use crate::api::history::{Outcome, Preemptor, RecordedSet, RunRecord};
use crate::api::quantity::Quantity;
use crate::api::{Stamp, Uid};
use crate::engine::units::{Hours, ResourceName};
use crate::simulate::span;

const ROWS: usize = 100;
const COLUMNS: &str = "namespace name workload uid localQueue clusterQueue priority submitted started ended outcome reason \
    preemptorNamespace preemptorName preemptorClusterQueue flavor resource amount hours borrowedHours lostHours";

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("Only this namespace [default: all]")))]
pub struct Options {
    /// Only work of this name, such as train or job/train.
    name: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// Only the last so many, or with 0 all [default: 100 in a table, and else all]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

/// A run as `-o json` prints it. Its fields are a promise to scripts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    workload: &'a str,
    uid: &'a Uid,
    local_queue: &'a str,
    cluster_queue: &'a str,
    priority: i32,
    time_limit_seconds: Option<u32>,
    submitted: Stamp,
    started: Stamp,
    ended: Stamp,
    outcome: Outcome,
    reason: &'a str,
    preemptor: Option<&'a Preemptor>,
    pod_sets: &'a [RecordedSet],
    used: Vec<Cost<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost<'a> {
    flavor: &'a str,
    resource: &'a str,
    amount: &'a Quantity,
    hours: f64,
    borrowed_hours: f64,
    lost_hours: f64,
}

impl<'a> Row<'a> {
    fn of(record: &'a RunRecord) -> Self {
        let run = &record.run;
        let used = run.used.iter().map(|it| Cost {
            flavor: &it.flavor,
            resource: &it.resource,
            amount: &it.amount,
            hours: rounded(it.total.as_units()),
            borrowed_hours: rounded(it.borrowed.as_units()),
            lost_hours: rounded(it.total.as_units() * run.lost_share(run.span())),
        });
        Self {
            namespace: &record.namespace,
            name: &record.name,
            workload: &record.workload,
            uid: &record.uid,
            local_queue: &record.local_queue,
            cluster_queue: &run.cluster_queue,
            priority: record.priority,
            time_limit_seconds: record.time_limit_seconds,
            submitted: record.submitted,
            started: run.started,
            ended: run.ended,
            outcome: run.outcome,
            reason: &run.reason,
            preemptor: record.preemptor.as_ref(),
            pod_sets: &record.pod_sets,
            used: used.collect(),
        }
    }

    /// One for each flavor and resource, or else one with none.
    fn lines(&self) -> Vec<Vec<String>> {
        let names =
            [self.namespace, self.name, self.workload, self.uid, self.local_queue, self.cluster_queue].map(as_text);
        let times = [self.submitted, self.started, self.ended].map(|at| at.to_string());
        let by = self.preemptor.map(|by| [&by.namespace, &by.name, &by.cluster_queue].map(|it| as_text(it)));
        let end = [self.outcome.to_string(), as_text(self.reason)];
        let lead = [&names[..], &[self.priority.to_string()], &times, &end, &by.unwrap_or_default()].concat();
        let costs = self.used.iter().map(|it| {
            let figures =
                [it.amount.limit().unwrap_or_default().as_units(), it.hours, it.borrowed_hours, it.lost_hours];
            [&[it.flavor, it.resource].map(as_text)[..], &figures.map(|figure| figure.to_string())].concat()
        });
        let costs = costs.chain(self.used.is_empty().then(|| vec![String::new(); 6]));
        costs.map(|cost| [lead.clone(), cost].concat()).collect()
    }
}

pub fn run(Options { name, mut filter, last, output, connection }: Options) -> Result {
    filter.check()?;
    filter.namespace = connection.namespace.clone().filter(|_| !connection.all_namespaces);
    let most = last.or((output == Format::Table).then_some(ROWS)).filter(|most| *most > 0).unwrap_or(usize::MAX);
    let (name, mut runs, mut all) = (name.map(|name| name.trim().to_lowercase()), BTreeMap::new(), 0);
    let take = |record: RunRecord| {
        let own = [&*record.name, &record.workload, record.name.split_once('/').map_or("", |(_, bare)| bare)];
        if name.as_deref().is_none_or(|name| own.contains(&name)) {
            all += 1;
            runs.insert((record.run.ended, all), record);
            if runs.len() > most {
                runs.pop_first();
            }
        }
    };
    let read = async { record::read(&connection.connect_and_warn().await?.client, &filter, take).await };
    let reading = process::block_on(read)?.ok_or(record::FORBIDDEN)?;
    let rows = || runs.values().map(Row::of);
    output::print(match output {
        Format::Table => table(runs.values()).into_bytes(),
        Format::Json => {
            let runs = Vec::from_iter(rows().map(|row| json!(row).to_string())).join(",\n");
            let all = format!("{{\"completeSince\":{},\"runs\":[\n{runs}\n]}}\n", json!(reading.complete_since));
            output::inert_json(&all).into_owned().into_bytes()
        }
        Format::Csv => {
            let heading = COLUMNS.split_whitespace().map(String::from).collect();
            record::csv([heading].into_iter().chain(rows().flat_map(|row| row.lines())))?
        }
    })?;
    if all > runs.len() {
        _ = writeln!(io::stderr(), "note: these are the last {} of {all} runs; --last 0 lists all", runs.len());
    }
    reading.print_notes(&filter);
    Ok(())
}

fn table<'a>(records: impl ExactSizeIterator<Item = &'a RunRecord>) -> String {
    if records.len() == 0 {
        return "No such run is recorded.\n".into();
    }
    let names = ["ENDED", "NAMESPACE", "WORK", "QUEUE", "RAN", "FLAVOR", "HOURS", "OUTCOME"];
    let rows = records.map(|RunRecord { namespace, name, run, preemptor, .. }| {
        let mut hours = BTreeMap::<ResourceName, Hours>::new();
        for used in &run.used {
            let sum = hours.entry(used.resource.as_str().into()).or_default();
            *sum = *sum + used.total;
        }
        let hours = Vec::from_iter(hours.iter().map(|(name, hours)| format!("{} {name}", hours.spell(name))));
        let mut flavors = Vec::from_iter(run.used.iter().map(|used| &*used.flavor));
        flavors.dedup();
        let outcome = match (preemptor, &*run.reason) {
            (Some(by), _) => format!("{} for {} in {}", run.outcome, by.name, by.namespace),
            (None, "") => run.outcome.to_string(),
            (None, reason) => format!("{}: {reason}", run.outcome),
        };
        let ran = span(run.ended.time().since(run.started.time()).as_secs_f64());
        let cells = [
            &run.ended.to_string(),
            namespace,
            name,
            &run.cluster_queue,
            &ran,
            &flavors.join(","),
            &hours.join(", "),
            &outcome,
        ];
        Vec::from(cells.map(Cell::from))
    });
    terminal::table([Vec::from(names.map(|name| styled(BOLD, name)))].into_iter().chain(rows).collect(), 2)
}
