//! Goes over released work whose nodes have been filled, cordoned or deleted. It chooses before all that waits.
//!
//! Pods that the scheduler places are only expected elsewhere. Those in a topology get new domains, with victims if the
//! policies allow, and the rest of their work stays where it is.

use std::time::Duration;

use super::claims::LONGEST_CROWDING;
use crate::engine::attempt::{Attempt, View};
use crate::engine::books::{Booked, Books, Charge};
use crate::engine::core::Core;
use crate::engine::decision::Victim;
use crate::engine::gang::Gang;
use crate::engine::placement::{self, PodsOnNode, Request, Unplaced};
use crate::engine::planning;
use crate::engine::preemption::{self, Preemptor};
use crate::engine::reason::Reason;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign, Time, WorkloadId};
use crate::engine::vacancies::{Gap, Lacking, Losses, Vacancies};
use crate::engine::workload::{Assignment, Past, Reassigns, Shape, Stage, Start};

/// Work that found no domains tries again after the first if nodes or pods have changed, and else after the second.
/// Meanwhile it still takes free room that waiting work could get.
const SOONEST_RETRY: Duration = Duration::from_secs(1);
const LATEST_RETRY: Duration = Duration::from_secs(10);

pub fn review(core: &mut Core, have_nodes_changed: bool) {
    let is_contested = core.config.is_edited || (have_nodes_changed && !core.waiting.waiters.is_empty());
    let mut ids = core.books.take_unsure(core.config.is_edited);
    for (id, lacking) in &mut core.lacking {
        if let Some(tried_at) = lacking.tried_at.filter(|_| have_nodes_changed) {
            lacking.retry_at = lacking.retry_at.min(tried_at + SOONEST_RETRY);
        }
        ids.insert(*id);
    }
    let mut works = Vec::from_iter(ids.into_iter().filter_map(|id| Some((core.books.get(id)?.is_placed(), id))));
    // What has a domain and the better rank is the first to take room.
    works.sort_by_key(|(is_placed, id)| (!is_placed, is_placed.then(|| core.books.get(*id).map(|work| work.rank))));
    for (_, id) in works {
        let fits = |work: &Booked| {
            let gang = Gang::of(&core.config, &core.waiting, work);
            gang.is_none_or(|gang| gang.still_fits(&core.books.ledger.nodes, &work.charge.on_nodes))
        };
        if core.books.get(id).is_none_or(fits) {
            note_lack(core, id, None);
        } else if let Some(work) = core.books.remove(id) {
            choose_again(core, work, is_contested);
        }
    }
    core.books.ledger.nodes.forget_missing();
}

fn note_lack(core: &mut Core, id: WorkloadId, new: Option<Lacking>) {
    let gist = |it: &Lacking| (it.failed.clone(), it.reason.clone());
    if core.lacking.remove(&id).as_ref().map(gist) != new.as_ref().map(gist) {
        core.waiting.reworded.insert(id);
    }
    core.lacking.extend(new.map(|new| (id, new)));
}

/// Its places go before any claim on the same nodes, which is the one to choose again.
fn vacancies_of(Core { config, waiting, books, .. }: &mut Core, work: &Booked) -> Option<Vacancies> {
    let gang = Gang::of(config, waiting, work).filter(|gang| work.stage == Stage::Running && gang.has_topology())?;
    let mut books = Trial::new(books);
    for claim in waiting.claims.values().filter(|claim| claim.booked_now.is_some()) {
        books.pods(Sign::Remove, &claim.charge.on_nodes);
    }
    Some(Vacancies::of(&gang, &work.unbound.as_ref()?.1, &books.ledger.nodes, &work.charge.on_nodes))
}

fn choose_again(core: &mut Core, mut work: Booked, is_contested: bool) {
    let (id, now) = (work.rank.id, core.now);
    let mut vacancies = vacancies_of(core, &work).unwrap_or_default();
    if work.run.reassigns != Reassigns::Freely {
        vacancies.gaps.retain(|gap| gap.has_failed);
        vacancies.with_room.append(&mut vacancies.crowded);
    }
    let mut lacking = (!vacancies.gaps.is_empty()).then(|| {
        let values = |gap: &Gap| {
            let domains = work.unbound.as_ref()?.1.0[gap.pod_set].domains.as_ref()?;
            Some(domains.entries[gap.entry.filter(|_| gap.has_failed)?].values.clone())
        };
        let failed = vacancies.gaps.iter().filter_map(values).collect();
        match core.lacking.get(&id) {
            Some(old) if old.failed == failed => Lacking { failed, reason: old.reason.clone(), ..*old },
            old => Lacking {
                since: old.map_or(now, |it| it.since),
                failed,
                reason: None,
                tried_at: None,
                retry_at: Time::NEVER,
            },
        }
    });
    if let Some(lack) = &mut lacking {
        let is_due = lack.tried_at.is_none() || lack.retry_at <= now;
        if work.run.reassigns == Reassigns::Never {
            (lack.tried_at, lack.retry_at) = (None, Time::NEVER);
        } else if is_due || is_contested {
            core.apply_config();
            match plan(core, &work, vacancies, is_due.then_some(lack.since)) {
                Ok((assignment, victims)) => {
                    note_lack(core, id, None);
                    return core.reassign(work, assignment, victims);
                }
                Err(reason) if is_due => {
                    let is_brief = work.run.awaits_successors || !core.evictions.are_all_stored();
                    let pause = if is_brief { SOONEST_RETRY } else { LATEST_RETRY };
                    (lack.reason, lack.tried_at, lack.retry_at) = (reason, Some(now), now + pause)
                }
                Err(_) => {}
            }
        }
    }
    note_lack(core, id, lacking);
    core.place(&mut work);
    core.books.insert(work);
}

/// For work that is off the books. Without the time since when it lacks domains, it looks for no victims.
fn plan(
    core: &mut Core,
    work: &Booked,
    vacancies: Vacancies,
    since: Option<Time>,
) -> Result<(Assignment, Vec<Victim>), Option<Reason>> {
    let (Core { config, waiting, books, evictions, now, .. }, Vacancies { with_room, gaps, .. }) = (core, vacancies);
    let (shape, assignment) = work.unbound.as_ref().ok_or(None)?;
    let mut gang = Gang::of(config, waiting, work).ok_or(None)?;
    // Without its Topology, nothing tells which domains its pods must share.
    let is_unknown = |set: &Unplaced| {
        let request = shape.pod_sets[set.pod_set].topology.as_ref().map(|it| &it.request);
        let is_bound = |request: &&Request| request.is_required || !request.slices.is_empty();
        request.filter(is_bound).zip(set.site).is_some_and(|(request, site)| request.mismatch(site.levels).is_some())
    };
    if gang.sets.iter().any(is_unknown) {
        return Err(None);
    }
    let Some(losses) = Losses::split(&mut gang, assignment, &gaps, &books.ledger.nodes) else {
        return Err(gang.place(&books.ledger.nodes, &Book::BOTH, &[]).err());
    };
    gang.beside = with_room;
    let mut books = Trial::new(books);
    // Room that drains is as good as free, since its pods wait for it on their nodes. But an eviction for other work may
    // still be called off until it is stored.
    let is_unsure = |books: &Books, found: &[PodsOnNode]| {
        let mut beside = found.iter().flat_map(|pods| books.on_node(pods.node));
        beside.any(|id| evictions.of(id).is_some_and(|it| it.preemptor != work.rank.id))
    };
    let free = gang.place(&books.ledger.nodes, &Book::BOTH, &[]);
    let reason = match free.map_err(|for_now| (for_now, gang.place(&books.ledger.nodes, &[Book::Settled], &[]))) {
        Err((for_now, Ok(found))) if is_unsure(&books, &found) => return Err(Some(for_now)),
        Ok(found) | Err((_, Ok(found))) => {
            return Ok((losses.mend(&gang, assignment, &found, &books.ledger.nodes), Vec::new()));
        }
        Err((_, Err(reason))) => reason,
    };

    // Nodes that were provisioned for it may be about to appear, and pods that have taken its room often end soon.
    let is_first = gaps.iter().any(|gap| gap.entry.is_none());
    let patience = if gaps.iter().any(|gap| gap.has_failed) { Duration::ZERO } else { LONGEST_CROWDING };
    let (queue, charge) =
        (&waiting.queues[&work.charge.queue], Charge::of_quota(work.charge.queue, work.charge.usage.clone()));
    let may_evict = !is_first
        && !work.run.awaits_successors
        && queue.inactive.is_none()
        && since.is_some_and(|since| since + patience.max(queue.spec.tuning.wait) <= *now);
    if may_evict && books.ledger.fits_queue(Book::Settled, &charge) {
        let (shape, past) = (Shape { was_preempted: work.run.was_preempted, ..(**shape).clone() }, Past::default());
        let attempt = Attempt::new(View { config, waiting, now: *now }, work.rank, &shape, &past, charge.queue);
        let (attempt, short) = (Attempt { beyond_quota: true, ..attempt }, preemption::all_slots(&charge));
        let preemptor = Preemptor { gang: Some(&gang), ..Preemptor::new(&attempt, &charge, &short) };
        let scavengers = planning::scavengers_in_the_way(&attempt, &mut books, &gang);
        if let Some(victims) = scavengers.or_else(|| preemption::choose(&mut books, &preemptor)) {
            let books = books.without(&victims);
            let found = gang.place(&books.ledger.nodes, &[Book::Settled], &[])?;
            if is_unsure(&books, &found) {
                return Err(Some(reason));
            }
            return Ok((losses.mend(&gang, assignment, &found, &books.ledger.nodes), victims));
        }
    }
    // Each pod that can run is a gain to work that is no gang. But pods that must share a domain change it together.
    let reason = reason.after_search(gang.gave_up.get());
    gang.sets.retain(|set| set.site.is_some_and(|site| !site.is_required || site.anchor.is_some()));
    let is_partial = shape.start == Start::Waves && !is_first && !gang.sets.is_empty();
    let some =
        is_partial.then(|| placement::pack_some(&books.ledger.nodes, &Book::BOTH, &gang.sets, &gang.beside, &[]));
    let some = some.filter(|some| !some.is_empty()).ok_or(reason)?;
    Ok((losses.mend(&gang, assignment, &some, &books.ledger.nodes), Vec::new()))
}
