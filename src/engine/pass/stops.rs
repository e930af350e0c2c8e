//! Finds the running work that has to stop for nobody's sake: its Budget drains, or its node is due for maintenance.

use crate::engine::books::{Booked, Books};
use crate::engine::budget::WhenSpent;
use crate::engine::core::Core;
use crate::engine::decision::{Decision, Stop};
use crate::engine::placement::{Window, ends_in_hosts};
use crate::engine::units::{NodeName, Time};
use crate::engine::workload::Stage;

/// Looks at the work that was restated, and at all once a Budget has changed or a stop is due.
pub fn review(core: &mut Core) {
    let (books, mut ids) = (&core.books, std::mem::take(&mut core.wakes.may_stop));
    let is_possible =
        books.meters.spent(WhenSpent::Drain).next().is_some() || core.config.windows.all().next().is_some();
    if core.wakes.stop_at.take_if(|at| *at <= core.now).is_some() {
        ids.extend(core.stops.keys());
        ids.extend(books.all().take_while(|_| is_possible).map(|work| work.rank.id));
    }
    for id in ids {
        match books.get(id).filter(|_| is_possible).and_then(|work| next_stop(books, work)) {
            Some((at, stop)) if at <= core.now => {
                core.decisions.extend(core.stops.insert(id, stop).is_none().then_some(Decision::Stop { id }));
            }
            later => {
                core.stops.remove(&id);
                core.wakes.stop_at = later.map(|(at, _)| at).into_iter().chain(core.wakes.stop_at).min();
            }
        }
    }
}

fn next_stop(books: &Books, work: &Booked) -> Option<(Time, Stop)> {
    if let Some(budget) = books.spent_for(WhenSpent::Drain, work).filter(|_| work.stage == Stage::Running) {
        return Some((Time(i64::MIN), Stop::BudgetSpent(budget.clone())));
    }
    let (node, Window { start, .. }) = outstays(books, work)?;
    let at = start.shifted(-(work.run.longest_drain.unwrap_or_default().as_millis() as i64));
    Some((at, Stop::Maintenance { node: node.clone(), start }))
}

/// The first maintenance at whose start it could still be on the node.
pub fn outstays<'a>(books: &'a Books, work: &Booked) -> Option<(&'a NodeName, Window)> {
    // Where the scheduler chooses the node, work that is evicted could come straight back.
    let mut domains = work.unbound.iter().flat_map(|(_, assignment)| &assignment.0).flat_map(|grant| &grant.domains);
    (work.stage == Stage::Running && domains.any(|it| ends_in_hosts(&it.levels))).then_some(())?;
    let nodes = work.on_nodes().map(|pods| books.ledger.nodes.get(pods.node));
    let due = nodes.filter_map(|node| Some((&node.name, node.spec.as_ref()?.maintenance?)));
    due.min_by_key(|(_, window)| window.start).filter(|(_, it)| work.run.leaves_by.is_none_or(|end| end > it.start))
}
