//! The figures in words and rows, for the terminal and the report alike.

use std::collections::{BTreeMap, BTreeSet};

use super::figures::{Amounts, ByResource, Figures, OfFlavor};
use super::summary::{Domains, Summary, decimal, span};
use crate::engine::units::ResourceName;

/// No queue can have this name.
pub(super) const ALL: &str = "(all)";
const HOUR: f64 = 3600.0;

/// The first row is the heading, and the first `labels` columns say what a row is about.
pub struct Table {
    pub title: &'static str,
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
        .chain(rare("Scattered", |it| it.scattered))
        .chain([
            time("Median wait", waits.map(|it| it.median.0)),
            time("P95 wait", waits.map(|it| it.p95.0)),
            time("Longest wait", waits.map(|it| it.longest.0)),
        ])
        .chain(
            runs.iter().any(|run| !run.fragmentation.is_empty()).then(|| Measure {
                name: "Wait for nodes".into(),
                value: Some(figures.total_wait_seconds.0)
                    .filter(|all| *all > 0.0)
                    .map(|all| figures.node_wait_seconds.0 / all),
                spell: percent,
            }),
        )
        .chain([count("Evictions", figures.evictions)])
        .chain(rare("Moves", |it| it.moves))
        .chain(rare("Stops", |it| it.stops))
        .chain([time("Work lost", Some(figures.work_lost_seconds.0))])
        .collect()
}

fn of_resource(figures: &Amounts, resource: &str) -> Vec<Measure> {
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

fn of_flavor(figures: &OfFlavor) -> Vec<Measure> {
    let measure = |name: &str, value, spell| Measure { name: name.into(), value, spell };
    vec![
        measure("Jobs", Some(figures.workloads as f64), decimal),
        measure("Median wait", figures.wait_seconds.map(|it| it.median.0), span),
        measure("P95 wait", figures.wait_seconds.map(|it| it.p95.0), span),
        measure("Evictions", Some(figures.evictions as f64), decimal),
    ]
}

/// The flavors that a queue or the total has in any run, with their resources. None if all runs have but one flavor.
pub(super) fn flavors<'a>(runs: &'a [Summary], subject: &str) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let mut names = runs.iter().flat_map(|run| run.all.flavors.keys());
    let are_several = names.next().is_some_and(|first| names.any(|other| other != first));
    let mut all: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (name, flavor) in
        runs.iter().filter(|_| are_several).filter_map(|run| figures_of(run, subject)).flat_map(|it| &it.flavors)
    {
        all.entry(name).or_default().extend(flavor.amounts.quota.keys().map(String::as_str));
    }
    all
}

fn of_level(domains: Option<&Domains>) -> Vec<Measure> {
    let measure =
        |name: &str, pick: fn(&Domains) -> f64| Measure { name: name.into(), value: domains.map(pick), spell: decimal };
    vec![
        measure("Domains", |it| it.domains as f64),
        measure("Wholly free", |it| it.mean_free.0),
        measure("If packed", |it| it.mean_possible.0),
    ]
}

/// Each flavor and level that any run has, once.
pub(super) fn levels(runs: &[Summary]) -> Vec<(&str, &str)> {
    let (all, mut seen) = (runs.iter().flat_map(|run| &run.fragmentation), BTreeSet::new());
    all.map(|it| (&*it.flavor, &*it.level)).filter(|level| seen.insert(*level)).collect()
}

pub(super) fn domains_of<'a>(run: &'a Summary, level: (&str, &str)) -> Option<&'a Domains> {
    run.fragmentation.iter().find(|it| (&*it.flavor, &*it.level) == level)
}

/// The names of the queues of all runs, and then that of the total unless it would repeat the only queue.
fn subjects(runs: &[Summary]) -> Vec<&str> {
    let queues: BTreeSet<&str> = runs.iter().flat_map(|run| run.queues.keys().map(String::as_str)).collect();
    let is_all = |run: &Summary| run.queues.values().any(|only| only.amounts.quota == run.all.amounts.quota);
    let repeats = queues.len() == 1 && runs.iter().all(is_all);
    queues.into_iter().chain((!repeats).then_some(ALL)).collect()
}

pub(super) fn resources(runs: &[Summary]) -> BTreeSet<&str> {
    runs.iter().flat_map(|run| run.all.amounts.quota.keys().map(String::as_str)).collect()
}

fn figures_of<'a>(run: &'a Summary, subject: &str) -> Option<&'a Figures> {
    if subject == ALL { Some(&run.all) } else { run.queues.get(subject) }
}

/// For one run, tables of jobs, resources, flavors and levels. For two, those of queues, flavors and levels have a
/// column for each.
pub fn tables(runs: &[Summary]) -> Vec<Table> {
    let [run] = runs else { return side_by_side(runs) };
    let row = |labels: &[&str], cells: Vec<Measure>, put: fn(&Measure) -> String| -> Vec<String> {
        labels.iter().map(|label| label.to_string()).chain(cells.iter().map(put)).collect()
    };
    let mut jobs = vec![row(&["Queue"], of_jobs(&run.all, runs), |it| it.name.clone())];
    let mut usage = vec![row(&["Queue", "Resource"], of_resource(&run.all.amounts, ""), |it| it.name.clone())];
    let mut on_flavors = vec![row(&["Queue", "Flavor"], of_flavor(&OfFlavor::default()), |it| it.name.clone())];
    let mut of_flavors =
        vec![row(&["Queue", "Flavor", "Resource"], of_resource(&run.all.amounts, ""), |it| it.name.clone())];
    for (subject, figures) in subjects(runs).into_iter().filter_map(|name| Some((name, figures_of(run, name)?))) {
        jobs.push(row(&[subject], of_jobs(figures, runs), Measure::text));
        usage.extend(
            resources(runs).iter().map(|it| row(&[subject, it], of_resource(&figures.amounts, it), Measure::text)),
        );
        for (flavor, resources) in flavors(runs, subject) {
            let own = &figures.flavors[flavor];
            on_flavors.push(row(&[subject, flavor], of_flavor(own), Measure::text));
            of_flavors.extend(
                resources.iter().map(|it| row(&[subject, flavor, it], of_resource(&own.amounts, it), Measure::text)),
            );
        }
    }
    let mut levels = vec![row(&["Flavor", "Level"], of_level(None), |it| it.name.clone())];
    levels.extend(run.fragmentation.iter().map(|it| row(&[&it.flavor, &it.level], of_level(Some(it)), Measure::text)));
    filled([
        ("Jobs", 1, jobs),
        ("Usage", 2, usage),
        ("Jobs by flavor", 2, on_flavors),
        ("Usage by flavor", 3, of_flavors),
        ("Free domains", 2, levels),
    ])
}

fn filled(tables: impl IntoIterator<Item = (&'static str, usize, Vec<Vec<String>>)>) -> Vec<Table> {
    tables
        .into_iter()
        .filter(|(.., rows)| rows.len() > 1)
        .map(|(title, labels, rows)| Table { title, labels, rows })
        .collect()
}

fn side_by_side(runs: &[Summary]) -> Vec<Table> {
    let heading = |labels: &[&'static str]| {
        let names = runs.iter().map(|run| run.cluster.as_str());
        vec![labels.iter().copied().chain(["Measure"]).chain(names).chain(["Change"]).map(String::from).collect()]
    };
    let about = |part: &str, it: Measure| Measure { name: format!("{}, {part}", it.name), ..it };
    let usage = |amounts: &Amounts, resources: &BTreeSet<&str>| {
        let each = resources.iter().flat_map(|resource| {
            let shown = of_resource(amounts, resource).into_iter().filter(|it| it.name != "Mean");
            shown.map(move |it| about(resource, it))
        });
        Vec::from_iter(each)
    };
    let (mut queues, mut by_flavor, mut by_level) =
        (heading(&["Queue"]), heading(&["Queue", "Flavor"]), heading(&["Flavor"]));
    let (no_queue, no_flavor) = (Figures::default(), OfFlavor::default());
    for subject in subjects(runs) {
        queues.extend(changes(&[subject], runs, |run| {
            let figures = figures_of(run, subject).unwrap_or(&no_queue);
            of_jobs(figures, runs).into_iter().chain(usage(&figures.amounts, &resources(runs))).collect()
        }));
        for (flavor, resources) in flavors(runs, subject) {
            by_flavor.extend(changes(&[subject, flavor], runs, |run| {
                let own = figures_of(run, subject).and_then(|it| it.flavors.get(flavor)).unwrap_or(&no_flavor);
                of_flavor(own).into_iter().chain(usage(&own.amounts, &resources)).collect()
            }));
        }
    }
    for level in levels(runs) {
        let measures =
            |run: &Summary| of_level(domains_of(run, level)).into_iter().map(|it| about(level.1, it)).collect();
        by_level.extend(changes(&[level.0], runs, measures));
    }
    filled([("By queue", 2, queues), ("By flavor", 3, by_flavor), ("Free domains", 2, by_level)])
}

fn changes(labels: &[&str], runs: &[Summary], measures: impl Fn(&Summary) -> Vec<Measure>) -> Vec<Vec<String>> {
    let row = |(before, after): (Measure, Measure)| {
        let change = before.value.zip(after.value).filter(|_| before.text() != after.text());
        let change = change
            .map(|(from, to)| format!("{}{}", if to < from { '-' } else { '+' }, (before.spell)((to - from).abs())));
        let cells = [before.name.clone(), before.text(), after.text(), change.unwrap_or_default()];
        labels.iter().map(|label| label.to_string()).chain(cells).collect()
    };
    measures(&runs[0]).into_iter().zip(measures(&runs[1])).map(row).collect()
}
