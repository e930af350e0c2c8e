//! The tables below the tree.

use super::tree::figure;
use crate::cli::inspect::nothing_waits;
use crate::cli::terminal::{BOLD, Cell, FAINT, Page, RED, YELLOW, styled};
use crate::inspect::answers::{Budget, Move, Preemption, Supply, Unqueued, Work, WorkState};
use crate::inspect::sites::some_of;

/// How many rows each has, unless the output is wide.
const ROWS: usize = 20;
const PREEMPTIONS: usize = 5;

/// The name of the first column, which one namespace has no use for.
fn namespace(scope: &str) -> &'static str {
    if scope.is_empty() { "NAMESPACE" } else { "" }
}

fn or_dash(text: impl ToString) -> Cell {
    Some(text.to_string()).filter(|text| !text.is_empty()).map_or("-".into(), Cell::from)
}

fn nodes(page: &Page, all: &[String]) -> Cell {
    or_dash(if page.is_wide { all.join(", ") } else { some_of(all) })
}

/// Nothing is printed for no rows.
fn list<T>(page: &mut Page, names: &[&str], all: &[T], most: usize, row: impl Fn(&Page, &T) -> Vec<Cell>) {
    if !all.is_empty() {
        page.line("");
        page.list(names, all, most, row);
    }
}

pub fn supplies(page: &mut Page, all: &[Supply]) {
    let names = ["FLAVOR", "RESOURCE", "QUOTA", "NODES GIVE", "FREE", "OUTSIDE QUEUES", "USABLE NODES"];
    list(page, &names, all, ROWS, |_, it| {
        let spell = |units: f64| figure(units, &it.resource);
        let gives = spell(it.for_queues);
        let gives = if it.for_queues < it.quota && !it.autoscaled { styled(RED, gives) } else { gives.into() };
        let nodes = format!("{} of {}{}", it.usable_nodes, it.nodes, if it.autoscaled { ", autoscaled" } else { "" });
        let [quota, free, unqueued] = [it.quota, it.free, it.unqueued].map(|units| spell(units).into());
        vec![(&it.flavor).into(), (&it.resource).into(), quota, gives, free, unqueued, nodes.into()]
    });
}

pub fn waiting(page: &mut Page, all: &[Work], scope: &str, is_narrow: bool) {
    if all.is_empty() {
        page.line("");
        return page.line(if is_narrow { "Nothing of that waits.".into() } else { nothing_waits(scope) });
    }
    let message = if page.is_wide { "MESSAGE" } else { "" };
    let names = [namespace(scope), "WAITING", "QUEUE", "PLACE", "PRIORITY", "NEEDS", "FOR", "START", "REASON", message];
    list(page, &names, all, ROWS, |page, work| {
        vec![
            (&work.namespace).into(),
            (&work.name).into(),
            or_dash(work.cluster_queue.as_deref().unwrap_or_default()),
            work.place.map_or("-".into(), |it| format!("{}{}", if it.exact { "" } else { "~" }, it.position).into()),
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
    });
}

pub fn running(page: &mut Page, all: &[Work], scope: &str) {
    let names =
        [namespace(scope), "RUNNING", "QUEUE", "PRIORITY", "HOLDS", "FLAVOR", "PODS", "FOR", "ENDS", "STATE", "NODES"];
    list(page, &names, all, ROWS, |page, work| {
        vec![
            (&work.namespace).into(),
            (&work.name).into(),
            or_dash(work.cluster_queue.as_deref().unwrap_or_default()),
            work.priority.map_or("-".into(), Cell::from),
            if work.needs.is_empty() { "-".into() } else { (&work.needs).into() },
            or_dash(work.flavors.join(", ")),
            work.progress.map_or(work.pods.into(), |it| format!("{}/{}", it.running, it.of).into()),
            page.span(work.since).into(),
            work.ends_by.map_or(styled(FAINT, "unknown"), |at| page.until(at).into()),
            match work.state {
                WorkState::Running if work.is_short() => styled(YELLOW, &work.reason),
                WorkState::Running => "Running".into(),
                state => styled(RED, format!("{state:?}")),
            },
            nodes(page, &work.nodes),
        ]
    });
}

pub fn unqueued(page: &mut Page, all: &[Unqueued], scope: &str) {
    list(page, &[namespace(scope), "IN NO QUEUE", "HOLDS", "PODS", "FOR", "NODES"], all, ROWS, |page, it| {
        let holds = if it.holds.is_empty() { "-".into() } else { (&it.holds).into() };
        vec![
            (&it.namespace).into(),
            (&it.name).into(),
            holds,
            it.pods.into(),
            page.span(it.since).into(),
            nodes(page, &it.nodes),
        ]
    });
}

pub fn moving(page: &mut Page, all: &[Move], scope: &str) {
    list(page, &[namespace(scope), "MOVING", "FOR", "MAKES WAY FOR", "GOES TO"], all, ROWS, |page, it| {
        let to = Vec::from_iter(it.to.iter().map(|site| &*site.message)).join(" and ");
        let by = it.by.as_ref().map_or("-".into(), Cell::from);
        vec![(&it.work.namespace).into(), (&it.work.name).into(), page.span(it.since).into(), by, to.into()]
    });
}

pub fn preempted(page: &mut Page, all: &[Preemption], scope: &str) {
    list(
        page,
        &[namespace(scope), "PREEMPTED", "AGO", "WHY"],
        all,
        PREEMPTIONS,
        |page, Preemption { victim, eviction, .. }| {
            vec![
                (&victim.namespace).into(),
                (&victim.name).into(),
                page.span(eviction.time).into(),
                (&eviction.message).into(),
            ]
        },
    );
}

/// Those that only count are left to `muster usage`.
pub fn budgets(page: &mut Page, all: &[Budget]) {
    let mut rows = vec![["BUDGET", "SUBJECT", "SPENT", "RUNS OUT", "REFILL"].map(|name| styled(BOLD, name)).to_vec()];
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
