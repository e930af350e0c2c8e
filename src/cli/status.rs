//! `muster status`: the cohort tree with bars for its quota, and the work that waits or moves.

use std::time::{Duration, Instant};

use anstyle::Style;

use super::inspect::{self, Printer, Source, nothing_waits};
use super::process::{self, Result};
use super::terminal::{BLUE, BOLD, CYAN, Cell, FAINT, GREEN, MAGENTA, PLAIN, Page, RED, YELLOW, styled};
use crate::engine::units::ResourceName;
use crate::inspect::answers::{Budget, Move, Node, Overview, Preemption, Quota, Work};
use crate::inspect::overview::overview;

const BAR: usize = 24;
/// How many waiting workloads are listed, unless the output is wide.
const ROWS: usize = 20;
const PREEMPTIONS: usize = 5;
const FORECAST: Duration = Duration::from_secs(1);
const PARTS: [(&str, char, Style); 6] = [
    ("used", '█', GREEN),
    ("borrowed", '▓', YELLOW),
    ("draining", '▒', RED),
    ("claimed", '◆', MAGENTA),
    ("lent", '░', CYAN),
    ("free", '·', FAINT),
];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    printer: Printer,
    #[command(flatten)]
    source: Source,
}

pub fn run(Options { mut printer, source }: Options) -> Result {
    process::block_on(async {
        let (settings, session) = source.open().await?;
        let (mut inspector, scope) = (inspect::read(&session, settings).await?, source.scope(&session));
        loop {
            let began = Instant::now();
            inspector.read_record().await;
            let overview = overview(&inspector.snapshot().view(&[], FORECAST), scope);
            if !printer.print(&overview, |page| draw(page, &overview, scope))? {
                return Ok(());
            }
            inspector.follow(inspect::pause_after(began)).await;
        }
    })
}

fn heading(names: &[&str]) -> Vec<Cell> {
    names.iter().map(|name| styled(BOLD, name)).collect()
}

fn draw(page: &mut Page, overview: &Overview, scope: &str) {
    let names = ["QUEUE", "RUNNING", "WAITING", "FLAVOR", "RESOURCE", "USAGE", "USED", "QUOTA", ""];
    let mut rows = vec![heading(&names)];
    overview.tree.iter().for_each(|root| branch(&mut rows, root, "", ""));
    if overview.tree.is_empty() {
        page.line("There are no queues to show.");
    } else if overview.tree[0].kind == "LocalQueue" {
        // Without quota there is nothing for a bar to be a part of.
        rows.iter_mut().filter(|row| row.len() > 6).for_each(|row| *row = [&row[..5], &row[6..7]].concat());
        page.table(rows);
    } else {
        page.table(rows);
        let key = |key: Cell, (name, mark, style): &(&str, char, Style)| {
            key.and(PLAIN, "  ").and(*style, mark).and(FAINT, format!(" {name}"))
        };
        page.line(PARTS.iter().fold(Cell::default(), key));
    }
    page.line("");
    waiting(page, &overview.waiting, scope);
    if !scope.is_empty()
        && overview.tree.iter().map(|root| root.waiting as usize).sum::<usize>() > overview.waiting.len()
    {
        page.line(styled(FAINT, "More waits in other namespaces: -A lists all that you may see."));
    }
    moving(page, &overview.moves, scope);
    preempted(page, &overview.preemptions, scope);
    budgets(page, &overview.budgets);
    overview.notes.iter().for_each(|note| page.line(styled(YELLOW, format!("{note}."))));
}

/// `lead` goes before its name, and `trunk` before all that is below that.
fn branch(rows: &mut Vec<Vec<Cell>>, node: &Node, lead: &str, trunk: &str) {
    let style = if node.kind == "Cohort" { BLUE } else { PLAIN };
    let name =
        styled(FAINT, lead).and(style, &node.name).and(FAINT, if node.kind == "Cohort" { " (cohort)" } else { "" });
    let mut first = Some(vec![name, node.running.into(), node.waiting.into()]);
    let below = styled(FAINT, format!("{trunk}{}", if node.children.is_empty() { "" } else { "│" }));
    for quota in &node.quotas {
        let mut row = first.take().unwrap_or_else(|| vec![below.clone(), "".into(), "".into()]);
        let spell = |units: f64| figure(units, &quota.resource);
        let extras = [quota.borrowed, quota.draining, quota.claimed, quota.lent].into_iter().zip(&PARTS[1..]);
        let extras =
            extras.filter_map(|(units, (name, ..))| Some(format!("{} {name}", spell(units.filter(|it| *it > 0.0)?))));
        row.extend([(&quota.flavor).into(), (&quota.resource).into(), bar(quota), spell(quota.used).into()]);
        row.extend([quota.nominal.map(spell).unwrap_or_default().into(), extras.collect::<Vec<_>>().join(", ").into()]);
        rows.push(row);
    }
    rows.extend(first);
    rows.extend(node.inactive.iter().map(|why| vec![below.clone().and(RED, format!("  admits nothing. {why}"))]));
    for (at, child) in node.children.iter().enumerate() {
        let (lead, rest) = if at + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        branch(rows, child, &format!("{trunk}{lead}"), &format!("{trunk}{rest}"));
    }
}

/// The units of each of `PARTS`. What drains is the top of what is used, and a claim shows where it goes beyond that.
fn parts(quota: &Quota) -> [f64; 6] {
    let [nominal, borrowed, draining, claimed, lent] =
        [quota.nominal, quota.borrowed, quota.draining, quota.claimed, quota.lent].map(Option::unwrap_or_default);
    let (borrowed, claimed) = ((borrowed - draining).max(0.0), (claimed - draining).max(0.0));
    let lent = lent.min(nominal - quota.used - claimed).max(0.0);
    [quota.used - draining - borrowed, borrowed, draining, claimed, lent, nominal - quota.used - claimed - lent]
        .map(|units| units.max(0.0))
}

/// No part that is there is rounded away.
fn bar(quota: &Quota) -> Cell {
    let parts = parts(quota);
    let whole: f64 = parts.iter().sum();
    let mut cells =
        parts.map(|units| if units > 1e-6 { ((units / whole * BAR as f64).round() as usize).max(1) } else { 0 });
    let sum: usize = cells.iter().sum();
    if let Some(widest) = cells.iter_mut().max().filter(|widest| **widest > 0) {
        *widest = *widest + BAR - sum;
    }
    cells
        .iter()
        .zip(PARTS)
        .fold(Cell::default(), |bar, (cells, (_, mark, style))| bar.and(style, mark.to_string().repeat(*cells)))
}

fn figure(units: f64, resource: &str) -> String {
    let suffixes = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_bytes = ResourceName::from(resource).counts_bytes();
    let power = (0..suffixes.len()).rfind(|power| is_bytes && units >= 1024_f64.powi(*power as i32)).unwrap_or(0);
    let precision = if power > 0 { 10.0 } else { 1000.0 };
    format!("{}{}", (units / 1024_f64.powi(power as i32) * precision).round() / precision, suffixes[power])
}

fn waiting(page: &mut Page, all: &[Work], scope: &str) {
    if all.is_empty() {
        return page.line(nothing_waits(scope));
    }
    let names = ["NAMESPACE", "WAITING", "QUEUE", "PLACE", "PRIORITY", "NEEDS", "FOR", "START", "REASON", "MESSAGE"];
    let mut rows = vec![heading(&names)];
    let shown = if page.is_wide { all.len() } else { all.len().min(ROWS) };
    rows.extend(all[..shown].iter().map(|work| {
        vec![
            (&work.namespace).into(),
            (&work.name).into(),
            work.cluster_queue.as_deref().unwrap_or("-").into(),
            work.place.map_or("-".into(), |place| place.position.into()),
            work.priority.map_or("-".into(), Cell::from),
            if work.needs.is_empty() { "-".into() } else { (&work.needs).into() },
            page.span(work.since).into(),
            work.estimated_start.map_or(styled(FAINT, "unknown"), |at| page.until(at).into()),
            match &*work.reason {
                // These codes cover causes that have little in common.
                "PendingEvaluation" | "Misconfigured" | "Suspended" if !page.is_wide => (&work.message).into(),
                reason => reason.into(),
            },
            (&work.message).into(),
        ]
    }));
    let columns = usize::from(!scope.is_empty())..names.len() - usize::from(!page.is_wide);
    page.table(rows.into_iter().map(|row| row[columns.clone()].to_vec()).collect());
    if shown < all.len() {
        page.line(styled(FAINT, format!("{} more wait: -o wide lists all.", all.len() - shown)));
    }
}

fn moving(page: &mut Page, all: &[Move], scope: &str) {
    if all.is_empty() {
        return;
    }
    let mut rows = vec![heading(&["NAMESPACE", "MOVING", "FOR", "MAKES WAY FOR", "GOES TO"])];
    rows.extend(all.iter().map(|Move { work, since, by, to }| {
        let by = by.as_ref().map_or("-".into(), |by| format!("{} in {}", by.name, by.namespace));
        let to = Vec::from_iter(to.iter().map(|site| &*site.message)).join(" and ");
        vec![(&work.namespace).into(), (&work.name).into(), page.span(*since).into(), by.into(), to.into()]
    }));
    page.line("");
    page.table(rows.into_iter().map(|row| row[usize::from(!scope.is_empty())..].to_vec()).collect());
}

fn preempted(page: &mut Page, all: &[Preemption], scope: &str) {
    if all.is_empty() {
        return;
    }
    let shown = if page.is_wide { all.len() } else { all.len().min(PREEMPTIONS) };
    let mut rows = vec![heading(&["NAMESPACE", "PREEMPTED", "AGO", "WHY"])];
    rows.extend(all[..shown].iter().map(|Preemption { victim, eviction }| {
        vec![
            (&victim.namespace).into(),
            (&victim.name).into(),
            page.span(eviction.time).into(),
            (&eviction.message).into(),
        ]
    }));
    page.line("");
    page.table(rows.into_iter().map(|row| row[usize::from(!scope.is_empty())..].to_vec()).collect());
    if shown < all.len() {
        page.line(styled(FAINT, "There were more: muster history --outcome Preempted lists all."));
    }
}

/// Those that only count are left to `muster usage`.
fn budgets(page: &mut Page, all: &[Budget]) {
    let mut rows = vec![heading(&["BUDGET", "SUBJECT", "SPENT", "RUNS OUT", "REFILL"])];
    for Budget { name, subject, when_spent, refill, limits, fault, .. } in all {
        rows.extend(limits.iter().map(|limit| {
            let runs_out = match limit.runs_out {
                _ if limit.spent >= limit.hours => styled(RED, format!("spent: {when_spent}")),
                Some(at) => styled(YELLOW, page.until(at)),
                None => "-".into(),
            };
            let refill = refill.map_or("never".into(), |at| page.until(at));
            vec![name.into(), subject.into(), (&limit.message).into(), runs_out, refill.into()]
        }));
        rows.extend(fault.iter().map(|fault| vec![name.into(), subject.into(), styled(RED, fault)]));
    }
    if rows.len() > 1 {
        page.line("");
        page.table(rows);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::units::Time;

    fn drawn([nominal, used, borrowed, draining, claimed, lent]: [f64; 6]) -> String {
        let [nominal, borrowed, draining, claimed, lent] = [nominal, borrowed, draining, claimed, lent].map(Some);
        let mut page = Page::new(false, Time(0));
        page.line(bar(&Quota { nominal, used, borrowed, draining, claimed, lent, ..Quota::default() }));
        anstream::adapter::strip_str(page.finish().trim_end()).to_string()
    }

    #[test]
    fn a_bar_keeps_its_length_and_its_smallest_parts() {
        assert_eq!(drawn([4.0, 6.0, 2.0, 1.0, 0.0, 0.0]), "████████████████▓▓▓▓▒▒▒▒");
        assert_eq!(drawn([8.0, 2.0, 0.0, 0.0, 2.0, 2.0]), "██████◆◆◆◆◆◆░░░░░░······");
        assert_eq!(drawn([1e18, 0.001, 0.0, 0.0, 0.0, 1.0]), "█░······················");
        assert_eq!(drawn([0.0; 6]), "");
    }

    #[test]
    fn bytes_get_a_binary_suffix_and_nothing_else_does() {
        let figures = [(1610612736.0, "memory"), (0.0, "memory"), (2048.0, "cpu"), (0.25, "cpu")];
        assert_eq!(figures.map(|(units, resource)| figure(units, resource)), ["1.5Gi", "0", "2048", "0.25"]);
    }
}
