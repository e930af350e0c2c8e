//! An explanation in a few plain lines.

use crate::api::kueue::conditions::{MOVED, PENDING_DOMAINS};
use crate::cli::inspect::nothing_waits;
use crate::cli::terminal::{BOLD, CYAN, Cell, FAINT, GREEN, MAGENTA, PLAIN, Page, RED, YELLOW, styled};
use crate::engine::explain::counted;
use crate::inspect::answers::{Explanation, Other, Progress, Site, Work, WorkState};
use crate::inspect::pods::{FAILING, STARTING};
use crate::inspect::sites::some_of;

/// How many holders or victims are listed, unless the output is wide.
const OTHERS: usize = 5;

pub fn draw(page: &mut Page, all: &[Explanation], left_out: usize, scope: &str) {
    if all.is_empty() {
        page.line(nothing_waits(scope));
    }
    for (at, answer) in all.iter().enumerate() {
        if at > 0 {
            page.line("");
        }
        answer.summary.iter().for_each(|summary| page.line(styled(BOLD, format!("{summary}."))));
        if answer.work.state == WorkState::Idle {
            continue;
        }
        page.line(headline(page, answer));
        page.table(sections(page, answer, all[..at].first().map_or(&[], |first| &first.notes)));
    }
    if left_out > 0 {
        page.line("");
        page.line(styled(FAINT, format!("{left_out} more wait: name one, or list them with `muster status -o wide`.")));
    }
}

fn headline(page: &Page, answer: &Explanation) -> Cell {
    let (work, age) = (&answer.work, page.span(answer.work.since));
    let verb =
        if !answer.victims.is_empty() && answer.victims.iter().all(|victim| victim.moves) { "move" } else { "preempt" };
    let (style, state) = match (work.state, answer.submitted) {
        (WorkState::Waiting, true) => (YELLOW, format!("has been waiting for {age}")),
        (WorkState::Waiting, false) => (YELLOW, "would wait".into()),
        (WorkState::Preempting, true) => (MAGENTA, format!("starts once the work that it {verb}s has stopped")),
        (WorkState::Preempting, false) => {
            (MAGENTA, format!("would {verb} {}, and then start", counted(answer.victims.len(), "workload")))
        }
        (WorkState::Starting, _) if answer.outage.is_some() => {
            (YELLOW, "fits, and needs a leader to be admitted".into())
        }
        (WorkState::Starting, true) => (GREEN, "fits, and is about to be admitted".into()),
        (WorkState::Starting, false) => (GREEN, "would be admitted now".into()),
        (WorkState::Checking, _) if work.reason == PENDING_DOMAINS => {
            (YELLOW, "holds quota, has passed its admission checks, and waits for nodes".into())
        }
        (WorkState::Checking, _) => (YELLOW, format!("holds quota, and has been waiting {age} for admission checks")),
        (WorkState::Running, _) if answer.loss.is_some() => {
            (YELLOW, format!("was admitted {age} ago, and lacks nodes"))
        }
        (WorkState::Running, _) => match work.progress {
            Some(Progress { running, of }) if running < of => {
                let (style, how) = match &*work.reason {
                    STARTING => (YELLOW, "is starting"),
                    FAILING => (RED, "has pods that fail"),
                    _ => (RED, "is short of pods"),
                };
                (style, format!("was admitted {age} ago, and {how}: {running} of {of} run"))
            }
            Some(Progress { running: 1.., .. }) => (GREEN, format!("was admitted {age} ago, and runs")),
            _ => (GREEN, format!("was admitted {age} ago")),
        },
        (WorkState::Stopping, _) => (RED, "is stopping".into()),
        (WorkState::Moving, _) => {
            (MAGENTA, "is moving: it keeps its quota, and starts again once its pods have stopped".into())
        }
        (WorkState::Finished | WorkState::Idle, _) => (PLAIN, format!("has ended as {}, {age} ago", work.reason)),
        (WorkState::Unknown, _) => (YELLOW, "cannot be judged with your permissions".into()),
    };
    styled(BOLD, &work.name).and(PLAIN, format!(" in {} ", work.namespace)).and(style, state).and(PLAIN, ".")
}

fn queue(answer: &Explanation) -> Option<String> {
    let Work { local_queue, cluster_queue, priority, place, .. } = &answer.work;
    let queue = match (cluster_queue, local_queue) {
        (Some(queue), _) => format!("ClusterQueue {queue}"),
        (None, local) => format!("LocalQueue {}", local.as_ref()?),
    };
    let place = place
        .map(|it| format!("{}number {} in a line of {}", if it.exact { "" } else { "about " }, it.position, it.of));
    let behind = answer.behind.as_ref().map(|it| format!("behind {it}"));
    let parts = [Some(queue), priority.map(|priority| format!("priority {priority}")), place, behind];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

/// The notes in `said` are not repeated.
fn sections(page: &Page, answer: &Explanation, said: &[String]) -> Vec<Vec<Cell>> {
    let (work, mut rows) = (&answer.work, Vec::new());
    let mut section = |label: &str, lines: Vec<Vec<Cell>>| {
        let labels = std::iter::once(styled(FAINT, format!("  {label}"))).chain(std::iter::repeat(Cell::from(" ")));
        rows.extend(labels.zip(lines).map(|(label, line)| [vec![label], line].concat()));
    };
    fn each(lines: impl IntoIterator<Item = impl Into<Cell>>) -> Vec<Vec<Cell>> {
        lines.into_iter().map(|line| vec![line.into()]).collect()
    }
    let is_told = matches!(work.state, WorkState::Running | WorkState::Moving)
        || (work.state == WorkState::Preempting && !answer.victims.is_empty())
        || !answer.checks.is_empty()
        || (work.state == WorkState::Stopping && answer.eviction.is_some() && work.reason != "DrainOverdue");
    section("Why", each(Some(&work.message).filter(|it| !it.is_empty() && !is_told && !answer.is_itemised)));
    let troubles = answer.troubles.iter().flat_map(|it| {
        let which = match (&it.pod, it.pods) {
            (Some(pod), 1) => format!("{pod}: "),
            (Some(pod), all) => format!("{pod} and {} more: ", all - 1),
            (None, all) => format!("{}: ", counted(all as usize, "pod")),
        };
        std::iter::once(styled(BOLD, which).and(PLAIN, &it.message)).chain(it.command.iter().map(command))
    });
    section("Pods", each(troubles));
    section("Lacks", each(answer.loss.iter().map(|loss| &loss.message)));
    let is_for_one_set = work.pods <= 1 || !page.is_wide;
    let lacks = answer.shortfalls.iter().map(|row| {
        let set = if is_for_one_set { String::new() } else { format!(", for pod set {}", row.pod_set) };
        Cell::from("flavor ").and(BOLD, &row.flavor).and(PLAIN, format!("{set}: {}", row.message))
    });
    section(if answer.is_itemised { "Why" } else { "Quota" }, each(lacks));
    let checks = answer.checks.iter().map(|check| {
        let by = check.controller.as_ref().map(|name| format!(" with the controller {name}")).unwrap_or_default();
        styled(BOLD, &check.name)
            .and(PLAIN, format!(" is {}{by}: {}", check.state, check.message).trim_end_matches([':', ' ']))
    });
    section("Checks", each(checks));
    let size = if work.needs.is_empty() { String::new() } else { format!("{} for ", work.needs) };
    let has_room =
        matches!(work.state, WorkState::Checking | WorkState::Running | WorkState::Stopping | WorkState::Moving);
    let together = if work.gang.is_some() && work.pods > 1 && !has_room { " at once" } else { "" };
    let fit = work.gang.and_then(|gang| gang.fit).filter(|fit| answer.is_itemised && *fit > 0);
    let fit = fit.map(|fit| format!(", and there is room for {fit}")).unwrap_or_default();
    let size = format!("{size}{}{together}{fit}", counted(work.pods as usize, "pod"));
    let size = Some(size).filter(|_| work.pods > 0 && work.state != WorkState::Finished);
    section(
        if has_room { "Holds" } else { "Needs" },
        each(size.map(|size| match has_room && !work.flavors.is_empty() {
            true => format!("{size}, in flavor {}", work.flavors.join(" and ")),
            false => size,
        })),
    );
    section("Where", sites(page, &answer.sites));
    let nodes = if page.is_wide { work.nodes.join(", ") } else { some_of(&work.nodes) };
    section("Nodes", each(Some(nodes).filter(|nodes| !nodes.is_empty() && answer.sites.is_empty())));
    let end = work.ends_by.filter(|_| work.state == WorkState::Running);
    section("Limit", each(end.map(|at| format!("it is gone {} ({at}) at the latest", page.until(at)))));
    section("Moves to", sites(page, &answer.moves_to));
    section("Queue", each(queue(answer)));
    let has_moved = answer.eviction.as_ref().is_some_and(|it| it.reason == MOVED);
    section(
        if has_moved { "Moved" } else { "Evicted" },
        each(answer.eviction.iter().map(|it| format!("{} ago: {}", page.span(it.time), it.message))),
    );
    section("Held by", others(page, &answer.holders, answer.remaining_holders, &work.namespace));
    let (moved, evicted): (Vec<Other>, Vec<Other>) = answer.victims.iter().cloned().partition(|victim| victim.moves);
    section("Evicts", others(page, &evicted, 0, &work.namespace));
    section("Moves", others(page, &moved, 0, &work.namespace));
    let (fixes, advice): (Vec<_>, Vec<_>) =
        answer.remedies.iter().zip(&answer.commands).partition(|(_, it)| it.is_some());
    for (label, all) in [("Fix", fixes), ("Advice", advice)] {
        let lines = all.into_iter().enumerate().flat_map(|(at, (words, line))| {
            std::iter::once(format!("{}{words}", if at > 0 { "Or: " } else { "" }).into())
                .chain(line.iter().map(command))
        });
        section(label, each(lines));
    }
    let when = work.estimated_start.map(|at| format!("{} ({at}), ", page.until(at))).unwrap_or_default();
    section("Start", each(answer.start_note.iter().map(|note| styled(BOLD, &when).and(PLAIN, note))));
    section("Workload", each(work.workload.iter().filter(|_| page.is_wide)));
    section("Unseen", each(Some(answer.unseen.join(", ")).filter(|kinds| page.is_wide && !kinds.is_empty())));
    section("Note", each(answer.notes.iter().filter(|note| !said.contains(note))));
    rows
}

/// It stands alone in its line, so that all of that can be pasted.
fn command(line: &String) -> Cell {
    styled(CYAN, format!("  {line}"))
}

fn sites(page: &Page, all: &[Site]) -> Vec<Vec<Cell>> {
    let lines = all.iter().flat_map(|site| {
        let set = if all.len() > 1 { format!("pod set {}: ", site.pod_set) } else { String::new() };
        let each = site.domains.iter().filter(|_| page.is_wide);
        let each = each.map(|it| format!("  {}: {}", it.values.join("/"), counted(it.pods as usize, "pod")));
        std::iter::once(format!("{set}{}", site.message)).chain(each)
    });
    lines.map(|line| vec![line.into()]).collect()
}

fn others(page: &Page, all: &[Other], unlisted: usize, home: &str) -> Vec<Vec<Cell>> {
    let shown = if page.is_wide { all.len() } else { all.len().min(OTHERS) };
    let row = |other: &Other| {
        let place =
            if [home, ""].contains(&&*other.namespace) { String::new() } else { format!(" in {}", other.namespace) };
        let nodes = if page.is_wide { other.nodes.join(", ") } else { some_of(&other.nodes) };
        let on = if nodes.is_empty() { nodes } else { format!(" on {nodes}") };
        vec![
            format!("{}{place}", other.name).into(),
            format!("{}{on}", other.holds).into(),
            other.priority.map(|priority| format!("priority {priority}")).unwrap_or_default().into(),
            other.ends_by.map_or("no known end".into(), |at| format!("ends {}", page.until(at))).into(),
            (&other.message).into(),
        ]
    };
    let hint = if unlisted > 0 { "" } else { ": -o wide lists all" };
    let more = Some(all.len() - shown + unlisted).filter(|more| *more > 0);
    let more = more.map(|more| vec![styled(FAINT, format!("and {more} more{hint}"))]);
    all[..shown].iter().map(row).chain(more).collect()
}
