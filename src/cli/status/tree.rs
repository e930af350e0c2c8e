//! The tree of cohorts and queues, with a bar for each quota.

use anstyle::Style;

use crate::cli::terminal::{BLUE, BOLD, CYAN, Cell, FAINT, GREEN, MAGENTA, PLAIN, Page, RED, YELLOW, styled};
use crate::engine::explain::counted;
use crate::engine::units::ResourceName;
use crate::inspect::answers::{Node, Quota};
use crate::inspect::filter::flatten;

const BAR: usize = 24;
/// With more quotas than this, those with nothing to tell are left out.
const FEW: usize = 16;
const PARTS: [(&str, char, Style); 6] = [
    ("used", '█', GREEN),
    ("borrowed", '▓', YELLOW),
    ("draining", '▒', RED),
    ("claimed", '◆', MAGENTA),
    ("lent", '░', CYAN),
    ("free", '·', FAINT),
];

pub fn draw(page: &mut Page, tree: &[Node], is_narrow: bool) {
    let quotas = Vec::from_iter(flatten(tree).into_iter().flat_map(|node| &node.quotas));
    let shows_all = page.is_wide || is_narrow || quotas.len() <= FEW;
    let is_shown =
        |it: &Quota| shows_all || it.used > 0.0 || [it.claimed, it.lent].iter().any(|units| *units > Some(0.0));
    let names = ["QUEUE", "RUNNING", "WAITING", "FLAVOR", "RESOURCE", "USAGE", "USED", "QUOTA", ""];
    let mut rows = vec![names.iter().map(|name| styled(BOLD, name)).collect()];
    tree.iter().for_each(|root| branch(&mut rows, root, &is_shown, "", ""));
    if tree.is_empty() {
        page.line("There are no queues to show.");
    } else if tree[0].kind == "LocalQueue" {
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
    let idle = quotas.into_iter().filter(|it| !is_shown(it)).count();
    if idle > 0 {
        let hint = "-o wide shows all, and --flavor or --resource some";
        page.line(styled(FAINT, format!("Left out: {} with no usage. {hint}.", counted(idle, "quota"))));
    }
}

/// `lead` goes before its name, and `trunk` before all that is below that.
fn branch(rows: &mut Vec<Vec<Cell>>, node: &Node, is_shown: &impl Fn(&Quota) -> bool, lead: &str, trunk: &str) {
    let style = if node.kind == "Cohort" { BLUE } else { PLAIN };
    let name =
        styled(FAINT, lead).and(style, &node.name).and(FAINT, if node.kind == "Cohort" { " (cohort)" } else { "" });
    let mut first = Some(vec![name, node.running.into(), node.waiting.into()]);
    let below = styled(FAINT, format!("{trunk}{}", if node.children.is_empty() { "" } else { "│" }));
    for quota in node.quotas.iter().filter(|it| is_shown(it)) {
        let mut row = first.take().unwrap_or_else(|| vec![below.clone(), "".into(), "".into()]);
        let spell = |units: f64| figure(units, &quota.resource);
        let extras = [quota.borrowed, quota.draining, quota.claimed, quota.lent].into_iter().zip(&PARTS[1..]);
        let extras =
            extras.filter_map(|(units, (name, ..))| Some(format!("{} {name}", spell(units.filter(|it| *it > 0.0)?))));
        row.extend([(&quota.flavor).into(), (&quota.resource).into(), bar(quota), spell(quota.used).into()]);
        let extras = extras.collect::<Vec<_>>().join(", ");
        let gap = if extras.is_empty() { "" } else { ", " };
        let short = quota.on_nodes.map(|units| format!("{gap}the nodes have {}", spell(units))).unwrap_or_default();
        row.extend([quota.nominal.map(spell).unwrap_or_default().into(), Cell::from(extras).and(RED, short)]);
        rows.push(row);
    }
    rows.extend(first);
    rows.extend(node.inactive.iter().map(|why| vec![below.clone().and(RED, format!("  admits nothing. {why}"))]));
    for (at, child) in node.children.iter().enumerate() {
        let (lead, rest) = if at + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        branch(rows, child, is_shown, &format!("{trunk}{lead}"), &format!("{trunk}{rest}"));
    }
}

/// The units of each of `PARTS`. What drains is the top of what is used, and a claim shows where it goes beyond that.
fn parts(quota: &Quota) -> [f64; 6] {
    let [nominal, borrowed, draining, claimed, lent] =
        [quota.nominal, quota.borrowed, quota.draining, quota.claimed, quota.lent].map(Option::unwrap_or_default);
    let (borrowed, claimed) = ((borrowed - draining).max(0.0), (claimed - draining).max(0.0));
    let lent = lent.min(nominal - quota.used - claimed).max(0.0);
    let usable = quota.on_nodes.unwrap_or(nominal);
    [quota.used - draining - borrowed, borrowed, draining, claimed, lent, usable - quota.used - claimed - lent]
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

pub fn figure(units: f64, resource: &str) -> String {
    let suffixes = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_bytes = ResourceName::from(resource).counts_bytes();
    let power = (0..suffixes.len()).rfind(|power| is_bytes && units >= 1024_f64.powi(*power as i32)).unwrap_or(0);
    let precision = if power > 0 { 10.0 } else { 1000.0 };
    format!("{}{}", (units / 1024_f64.powi(power as i32) * precision).round() / precision, suffixes[power])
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
