//! One HTML page with the tables and charts of a simulation. It runs no script and loads nothing.

mod charts;
mod table;
mod verdict;
mod waits;

use std::collections::BTreeMap;

use html_escape::encode_quoted_attribute as escape;

use super::curve::{Curve, PERIODS};
use super::figures::Figures;
use super::likeness;
use super::summary::{Summary, decimal, span};
use super::tables::{ALL, amounts_of, domains_of, flavors, levels, percent, resources, tables};
use charts::Stack;

/// How many queues get a colour of their own. The style sheet has one more, for the others together.
const COLOURS: usize = 8;

struct Report<'a> {
    runs: &'a [Summary],
    /// Those with the most jobs first.
    queues: Vec<&'a str>,
}

pub fn page(trace: &str, runs: &[Summary]) -> String {
    let mut jobs: BTreeMap<&str, usize> = BTreeMap::new();
    runs.iter().flat_map(|run| &run.queues).for_each(|(name, it)| *jobs.entry(name).or_default() += it.workloads);
    let mut queues: Vec<&str> = jobs.keys().copied().collect();
    queues.sort_by_key(|name| std::cmp::Reverse(jobs[name]));
    let report = Report { runs, queues };
    let mut resources = Vec::from_iter(resources(runs));
    // Devices are what is scarce.
    resources.sort_by_key(|name| !name.contains('/'));
    let usage = resources.iter().map(|name| {
        let quota = |run: &Summary| run.all.amounts.quota.get(*name).map(|quota| quota.0);
        report.over_time(&format!("{name} in use"), amounts_of(name), |it| it.amounts.usage.get(*name), quota)
    });
    // Where a flavor is alone with a resource, its chart would repeat the one above.
    let all_flavors = flavors(runs, ALL);
    let scarce = resources.iter().find(|name| all_flavors.values().filter(|own| own.contains(*name)).count() > 1);
    let charted = scarce.into_iter().flat_map(|name| {
        all_flavors.iter().filter(move |(_, own)| own.contains(name)).map(move |(flavor, _)| (*flavor, *name))
    });
    let by_flavor = charted.map(|(flavor, name)| {
        let quota = |run: &Summary| Some(run.all.flavors.get(flavor)?.amounts.quota.get(name)?.0);
        let title = format!("{name} of flavor {flavor} in use");
        report.over_time(&title, amounts_of(name), |it| it.flavors.get(flavor)?.amounts.usage.get(name), quota)
    });
    let (style, trace) = (include_str!("style.css"), escape(trace));
    let verdict = runs.try_into().map(|both| verdict::section(both, &report.queues)).unwrap_or_default();
    let likeness = runs.first().and_then(|run| Some((escape(&run.cluster), likeness::of(run)?)));
    let trust = likeness.as_ref().map(|(name, it)| {
        format!(r#"<aside class="{}">Under {name}, {}.</aside>"#, if it.is_close { "calm" } else { "" }, it.verdict)
    });
    let overview = report.panels(|run| overview(run, resources.first().copied()));
    let (trust, waits) = (trust.unwrap_or_default(), waits::section(runs, &report.queues));
    let waiting = report.over_time("Jobs waiting", decimal, |it| Some(&it.waiting), |_| None);
    let free: String = levels(runs).into_iter().map(|level| report.free_domains(level)).collect();
    let tables = tables(runs).into_iter().chain(likeness.map(|(_, it)| it.table)).map(|it| table::table(&it));
    let (usage, tables): (String, String) = (usage.chain(by_flavor).collect(), tables.collect());
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Simulation of {trace}</title>
<style>{style}</style>
<main>
<h1>Simulation of {trace}</h1>
{verdict}
{trust}
{overview}
{waits}
{waiting}
{usage}
{free}
<section><h2>Figures</h2>{tables}</section>
<footer>Time counts from the first submission. Each step of a chart is the mean of one of {PERIODS} equal periods, so brief
peaks show only in the figures. Utilisation is mean usage over nominal quota, and is above 100% for a queue that borrows much.</footer>
</main>
</html>
"#
    )
}

impl Report<'_> {
    /// One panel for each run, side by side.
    fn panels(&self, draw: impl Fn(&Summary) -> String) -> String {
        let each = self.runs.iter().map(|run| format!("<div><h3>{}</h3>{}</div>", escape(&run.cluster), draw(run)));
        format!(r#"<div class="panels of-{}">{}</div>"#, self.runs.len(), each.collect::<String>())
    }

    /// What packing could gain lies on top of what was free.
    fn free_domains(&self, level: (&str, &str)) -> String {
        const NAMES: [&str; 2] = ["wholly free", "more if the same work were packed"];
        let title = format!("Free domains of {} in flavor {}", level.1, level.0);
        let most = self.runs.iter().filter_map(|run| domains_of(run, level)).map(|it| it.domains).max().unwrap_or(1);
        let seconds = self.runs.iter().map(|run| run.makespan_seconds.0).fold(0.0, f64::max);
        let panels = self.panels(|run| {
            let Some(domains) = domains_of(run, level).filter(|_| run.makespan_seconds.0 > 0.0) else {
                return r#"<p class="none">There are none.</p>"#.into();
            };
            let at = |curve: &Curve, period: usize| curve.means.get(period).copied().unwrap_or(0.0);
            let free = (0..PERIODS).map(|period| at(&domains.free, period));
            let more = (0..PERIODS).map(|period| (at(&domains.possible, period) - at(&domains.free, period)).max(0.0));
            let layers = NAMES.into_iter().zip([free.collect(), more.collect()]).collect();
            let (ends, wide) = (run.makespan_seconds.0, self.runs.len() == 1);
            Stack { title: &title, layers, quota: None, most: most as f64, spell: decimal, ends, seconds, wide }.draw()
        });
        let keys = String::from_iter([0, 1].map(|at| format!(r#"<span><i class="q{at}"></i>{}</span>"#, NAMES[at])));
        format!(r#"<section class="free"><h2>{}</h2><p class="legend">{keys}</p>{panels}</section>"#, escape(&title))
    }

    fn over_time(
        &self,
        title: &str,
        spell: fn(f64) -> String,
        pick: impl Fn(&Figures) -> Option<&Curve>,
        quota: impl Fn(&Summary) -> Option<f64>,
    ) -> String {
        let (named, others) = self.queues.split_at(self.queues.len().min(COLOURS));
        let groups = named.chunks(1).map(|one| (one[0].to_owned(), one));
        let groups: Vec<(String, &[&str])> =
            groups.chain((!others.is_empty()).then(|| (format!("{} other queues", others.len()), others))).collect();
        let means = self.runs.iter().filter_map(|run| pick(&run.all)).flat_map(|curve| curve.means.iter().copied());
        let highest = means.fold(0.0, f64::max);
        // A quota that is far out of reach would flatten the chart.
        let quota = |run: &Summary| quota(run).filter(|quota| *quota > 0.0 && *quota <= 3.0 * highest);
        let most = self.runs.iter().filter_map(quota).fold(highest, f64::max);
        let seconds = self.runs.iter().map(|run| run.makespan_seconds.0).fold(0.0, f64::max);
        if highest == 0.0 {
            return format!(r#"<section><h2>{}</h2><p class="none">None at any time.</p></section>"#, escape(title));
        }
        let panels = self.panels(|run| {
            let layers = groups.iter().map(|(name, queues)| {
                let mut means = vec![0.0; PERIODS];
                for curve in queues.iter().filter_map(|queue| pick(run.queues.get(*queue)?)) {
                    means.iter_mut().zip(&curve.means).for_each(|(sum, mean)| *sum += mean);
                }
                (name.as_str(), means)
            });
            let (layers, ends, wide) = (layers.collect(), run.makespan_seconds.0, self.runs.len() == 1);
            Stack { title, layers, quota: quota(run), most, spell, ends, seconds, wide }.draw()
        });
        let keys = (0..)
            .zip(&groups)
            .map(|(at, it): (u32, _)| format!(r#"<span><i class="q{at}"></i>{}</span>"#, escape(&it.0)));
        let has_quota = self.runs.iter().any(|run| quota(run).is_some());
        let line = if has_quota { r#"<span><i class="dashes"></i>nominal quota</span>"# } else { "" };
        let keys: String = keys.collect();
        format!(r#"<section><h2>{}</h2><p class="legend">{keys}{line}</p>{panels}</section>"#, escape(title))
    }
}

fn overview(run: &Summary, resource: Option<&str>) -> String {
    let all = &run.all;
    let used = resource
        .and_then(|name| Some((percent(all.amounts.utilisation.get(name)?.0), format!("of {name} quota used"))));
    let facts = [
        (all.finished.to_string(), format!("of {} jobs finished", all.workloads)),
        (span(run.makespan_seconds.0), "until the last ended".into()),
        (all.wait_seconds.map_or("-".into(), |waits| span(waits.p95.0)), "p95 wait".into()),
        (all.evictions.to_string(), "evictions".into()),
        (span(all.work_lost_seconds.0), "of work lost".into()),
    ];
    let for_nodes = (!run.fragmentation.is_empty() && all.total_wait_seconds.0 > 0.0)
        .then(|| (percent(all.node_wait_seconds.0 / all.total_wait_seconds.0), "of waiting was for nodes".into()));
    let facts = facts
        .into_iter()
        .chain(used)
        .chain(for_nodes)
        .map(|(figure, words)| format!("<li><b>{figure}</b>{}</li>", escape(&words)));
    let stuck = run.stuck().map(|(lead, reasons)| format!("<aside><b>{lead}.</b>{}</aside>", table::list(&reasons)));
    format!(r#"<ul class="facts">{}</ul>{}"#, facts.collect::<String>(), stuck.unwrap_or_default())
}
