//! The figures in words and rows, for the terminal and the report alike.

use std::collections::BTreeSet;

use super::summary::{ByResource, Figures, Summary, decimal, span};
use crate::engine::units::ResourceName;

/// No queue can have this name.
pub(super) const ALL: &str = "(all)";
const HOUR: f64 = 3600.0;

/// The first row is the heading, and the first `labels` columns say what a row is about.
pub struct Table {
    pub labels: usize,
    pub rows: Vec<Vec<String>>,
}

/// One figure, and how it is put.
struct Measure {
    name: String,
    value: Option<f64>,
    spell: fn(f64) -> String,
}

fn bytes(value: f64) -> String {
    let power = ((value.abs().max(1.0).log2() / 10.0) as usize).min(6);
    format!("{}{}", decimal(value / 1024_f64.powi(power as i32)), ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power])
}

pub(super) fn percent(part: f64) -> String {
    format!("{:.1}%", 100.0 * part)
}

pub(super) fn amounts_of(resource: &str) -> fn(f64) -> String {
    if ResourceName::from(resource).counts_bytes() { bytes } else { decimal }
}

impl Measure {
    fn text(&self) -> String {
        self.value.map_or("-".into(), self.spell)
    }
}

/// Outcomes that no job had in any run are left out.
fn of_jobs(figures: &Figures, runs: &[Summary]) -> Vec<Measure> {
    let count = |name: &str, count: usize| Measure { name: name.into(), value: Some(count as f64), spell: decimal };
    let time = |name: &str, value: Option<f64>| Measure { name: name.into(), value, spell: span };
    let rare = |name: &str, pick: fn(&Figures) -> usize| {
        runs.iter().any(|run| pick(&run.all) > 0).then(|| count(name, pick(figures)))
    };
    let waits = figures.wait_seconds;
    [count("Jobs", figures.workloads), count("Finished", figures.finished)]
        .into_iter()
        .chain(rare("Timed out", |it| it.timed_out))
        .chain(rare("Terminated", |it| it.terminated))
        .chain(rare("Stuck", |it| it.stuck))
        .chain([
            time("Median wait", waits.map(|it| it.median.0)),
            time("P95 wait", waits.map(|it| it.p95.0)),
            time("Longest wait", waits.map(|it| it.longest.0)),
            count("Evictions", figures.evictions),
            time("Work lost", Some(figures.work_lost_seconds.0)),
        ])
        .collect()
}

fn of_resource(figures: &Figures, resource: &str) -> Vec<Measure> {
    let measure = |name: &str, all: &ByResource, per: f64, spell| Measure {
        name: name.into(),
        value: all.get(resource).map(|number| number.0 / per),
        spell,
    };
    let amount = amounts_of(resource);
    vec![
        measure("Quota", &figures.quota, 1.0, amount),
        measure("Peak", &figures.peak_usage, 1.0, amount),
        measure("Mean", &figures.mean_usage, 1.0, amount),
        measure("Utilisation", &figures.utilisation, 1.0, percent),
        measure("Hours lost", &figures.lost_resource_seconds, HOUR, amount),
    ]
}

/// The names of the queues of all runs, and then that of the total unless it would repeat the only queue.
fn subjects(runs: &[Summary]) -> Vec<&str> {
    let queues: BTreeSet<&str> = runs.iter().flat_map(|run| run.queues.keys().map(String::as_str)).collect();
    let is_all = |run: &Summary| run.queues.values().any(|only| only.quota == run.all.quota);
    let repeats = queues.len() == 1 && runs.iter().all(is_all);
    queues.into_iter().chain((!repeats).then_some(ALL)).collect()
}

pub(super) fn resources(runs: &[Summary]) -> BTreeSet<&str> {
    runs.iter().flat_map(|run| run.all.quota.keys().map(String::as_str)).collect()
}

fn figures_of<'a>(run: &'a Summary, subject: &str) -> Option<&'a Figures> {
    if subject == ALL { Some(&run.all) } else { run.queues.get(subject) }
}

/// For one run, a table of jobs and one of resources. For two, one table with a column for each.
pub fn tables(runs: &[Summary]) -> Vec<Table> {
    let [run] = runs else { return vec![side_by_side(runs)] };
    let row = |labels: &[&str], cells: Vec<Measure>, put: fn(&Measure) -> String| -> Vec<String> {
        labels.iter().map(|label| label.to_string()).chain(cells.iter().map(put)).collect()
    };
    let mut jobs = vec![row(&["Queue"], of_jobs(&run.all, runs), |it| it.name.clone())];
    let mut usage = vec![row(&["Queue", "Resource"], of_resource(&run.all, ""), |it| it.name.clone())];
    for (subject, figures) in subjects(runs).into_iter().filter_map(|name| Some((name, figures_of(run, name)?))) {
        jobs.push(row(&[subject], of_jobs(figures, runs), Measure::text));
        usage.extend(resources(runs).iter().map(|it| row(&[subject, it], of_resource(figures, it), Measure::text)));
    }
    let both = [Table { labels: 1, rows: jobs }, Table { labels: 2, rows: usage }];
    both.into_iter().filter(|table| table.rows.len() > 1).collect()
}

fn side_by_side(runs: &[Summary]) -> Table {
    let names = runs.iter().map(|run| run.cluster.as_str());
    let mut rows = vec![["Queue", "Measure"].into_iter().chain(names).chain(["Change"]).map(String::from).collect()];
    let none = Figures::default();
    for subject in subjects(runs) {
        let [before, after] = [&runs[0], &runs[1]].map(|run| {
            let figures = figures_of(run, subject).unwrap_or(&none);
            let usage = resources(runs).into_iter().flat_map(|resource| {
                let shown = of_resource(figures, resource).into_iter().filter(|it| it.name != "Mean");
                shown.map(move |it| Measure { name: format!("{}, {resource}", it.name), ..it })
            });
            of_jobs(figures, runs).into_iter().chain(usage).collect::<Vec<_>>()
        });
        for (before, after) in before.iter().zip(&after) {
            let change = before.value.zip(after.value).filter(|_| before.text() != after.text()).map(|(from, to)| {
                format!("{}{}", if to < from { '-' } else { '+' }, (before.spell)((to - from).abs()))
            });
            rows.push(vec![
                subject.into(),
                before.name.clone(),
                before.text(),
                after.text(),
                change.unwrap_or_default(),
            ]);
        }
    }
    Table { labels: 2, rows }
}
