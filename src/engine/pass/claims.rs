//! Goes over the claims before any other work is looked at: mends or drops those that lost their room, and starts
//! those whose room is free.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::engine::attempt::{Attempt, View};
use crate::engine::books::Charge;
use crate::engine::core::Core;
use crate::engine::gang;
use crate::engine::planning::{self, Plan, Room};
use crate::engine::preemption::Precedence;
use crate::engine::quota::PoolId;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign, WorkloadId};
use crate::engine::waiting::{Basis, Claim};

/// How long a claim outlasts other people's pods in its room. Such pods often end soon, and a watch that catches up
/// shows pods that have ended already.
pub const LONGEST_CROWDING: Duration = Duration::from_secs(10);

pub fn review(core: &mut Core, roots: &BTreeSet<PoolId>) {
    let Core { config, books, waiting, now, .. } = core;
    let concerned = waiting.claims.iter().filter(|(_, it)| roots.contains(&books.ledger.tree.root(it.charge.queue)));
    let (mut firm, passing): (Vec<_>, Vec<_>) =
        concerned.map(|(id, _)| *id).partition(|id| waiting.claims[id].is_firm());
    for id in passing {
        waiting.move_to(books, id, None);
        waiting.reworded.insert(id);
    }

    // Where the claims no longer all fit, the one that was let down must be the one to choose again.
    firm.sort_by_cached_key(|id| {
        let Claim { is_tentative, counts_on_others, ref assignment, ref charge, .. } = waiting.claims[id];
        let gang = View { config, waiting, now: *now }.attempt(*id).gang(assignment);
        let lost_nodes = gang.has_topology() && !gang.still_fits(&books.ledger.nodes, &charge.on_nodes);
        (
            books.is_let_down(*id),
            lost_nodes,
            is_tentative,
            books.victims_of(*id).next().is_none(),
            counts_on_others,
            waiting.waiters[id].rank,
        )
    });
    firm.iter().for_each(|id| waiting.lift_claim(books, *id));
    let broken: Vec<WorkloadId> = firm.iter().copied().filter(|id| !rebook_if_sound(core, *id)).collect();
    if broken.iter().any(|id| core.waiting.claims[id].is_tentative) {
        // Each of them may count on the victims of the others.
        firm.retain(|id| core.waiting.claims[id].is_tentative);
        firm.into_iter().for_each(|id| core.unclaim(id));
        return review(core, roots);
    }
    broken.into_iter().for_each(|id| choose_again(core, id));

    firm.retain(|id| core.waiting.claims.contains_key(id));
    firm.sort_by_key(|id| core.waiting.waiters[id].rank);
    firm.into_iter().for_each(|id| start_if_free(core, id));
}

fn claim_of<'a>(attempt: &Attempt<'a>) -> &'a Claim {
    &attempt.view.waiting.claims[&attempt.rank.id]
}

/// Whether its queue would still give a claimant the flavors that it claims, and its Budgets the hours.
fn is_on_offer(attempt: &Attempt, books: &Trial) -> bool {
    let is_known = |slot| attempt.queue.slots.iter().flatten().flatten().any(|known| known == slot);
    let usage = &claim_of(attempt).charge.usage;
    usage.iter().all(|(slot, _)| is_known(slot))
        && planning::barred(attempt, books).is_none()
        && planning::overdraft(attempt, books, || usage.clone()).is_none_or(|it| it.scavenges)
}

/// The room of a lifted claim, if it is free in these books. A gang keeps its nodes as far as it can.
fn claimed_room(attempt: &Attempt, books: &Trial, horizon: &[Book]) -> Option<Room> {
    let Claim { assignment, charge, .. } = claim_of(attempt);
    let fits = horizon.iter().all(|book| books.ledger.fits(*book, charge, attempt.shape.start));
    let on_nodes =
        fits.then(|| attempt.gang(assignment).place(&books.ledger.nodes, horizon, &charge.on_nodes))?.ok()?;
    Some(Room::new(assignment.clone(), Charge { on_nodes, ..charge.clone() }, 0))
}

fn rebook_if_sound(core: &mut Core, id: WorkloadId) -> bool {
    let room =
        core.try_for(id, |it, books| claimed_room(it, books, &[Book::Settled]).filter(|_| is_on_offer(it, books)));
    let (Some(room), Some(claim)) = (room, core.waiting.claims.get_mut(&id)) else { return false };
    if room.charge.on_nodes != claim.charge.on_nodes {
        let (nodes, shape) = (&core.books.ledger.nodes, &core.waiting.waiters[&id].shape);
        gang::name_nodes(&core.config, nodes, shape, &room.charge.on_nodes, &mut claim.assignment);
        core.waiting.reworded.insert(id);
        core.wakes.nodes_freed();
    }
    (claim.charge, claim.crowded_since) = (room.charge, None);
    core.waiting.book_claim(&mut core.books, id);
    true
}

fn choose_again(core: &mut Core, id: WorkloadId) {
    core.waiting.reworded.insert(id);
    let plan = core.try_for(id, planning::plan);
    if matches!(plan, Plan::Blocked(..)) && outwaits_crowding(core, id) {
        // It must not look as if it crowded out running work, which would then be given other domains.
        let is_placed = |claim: &&mut Claim| claim.assignment.0.iter().any(|grant| grant.domains.is_some());
        if let Some(claim) = core.waiting.claims.get_mut(&id).filter(is_placed) {
            core.books.ledger.nodes.cut_to_room(&[Book::Settled], &mut claim.charge.on_nodes);
        }
        core.waiting.book_claim(&mut core.books, id);
        return;
    }
    core.wakes.freed(&core.waiting.claims[&id].charge);
    match plan {
        Plan::Preempt(room, victims) => core.preempt(id, room, victims),
        Plan::Admit(room) | Plan::Await(room, _) => _ = core.claim(id, room, Basis::Preempted),
        Plan::Blocked(..) => core.unclaim(id),
    }
}

/// Whether a lifted claim that has its quota is kept a while longer, although pods have taken its room.
fn outwaits_crowding(core: &mut Core, id: WorkloadId) -> bool {
    let has_quota = core.try_for(id, |attempt, books| {
        is_on_offer(attempt, books)
            && books.ledger.fits_queue(Book::Settled, &claim_of(attempt).charge)
            && !books.is_let_down(id)
    });
    let Some(claim) = core.waiting.claims.get_mut(&id).filter(|_| has_quota) else { return false };
    let until = *claim.crowded_since.get_or_insert(core.now) + LONGEST_CROWDING;
    if until > core.now {
        core.wakes.set_alarm(claim.charge.queue, until);
    }
    until > core.now
}

/// Starts a claimant if its room, or any other, is free by now.
fn start_if_free(core: &mut Core, id: WorkloadId) {
    let waiter = &core.waiting.waiters[&id];
    core.wakes.listen(&core.books.ledger, &waiter.shape, waiter.queue);
    if core.waiting.queues[&waiter.queue].has_claimant_before(waiter.rank) {
        return;
    }
    core.waiting.lift_claim(&mut core.books, id);
    let Some(room) = core.try_for(id, free_room) else {
        core.waiting.book_claim(&mut core.books, id);
        return;
    };
    // Others may have waited for its nodes to be taken, or may use those that it leaves.
    let claimed = &core.waiting.claims[&id].charge;
    if !claimed.on_nodes.is_empty() {
        core.wakes.freed(claimed);
    }
    core.admit(id, room);
}

/// Where a claimant whose claim is lifted may start now.
fn free_room(attempt: &Attempt, books: &mut Trial) -> Option<Room> {
    if would_borrow_past_reservations(attempt, books) {
        return None;
    }
    let room = match planning::plan(attempt, books) {
        Plan::Admit(room)
            if !borrows_until_victims_go(attempt, books, &room) && !loses_precedence(attempt, books, &room) =>
        {
            room
        }
        _ => claimed_room(attempt, books, &Book::BOTH)?,
    };
    (!planning::could_take_claimed_nodes(attempt, books, &room)).then_some(room)
}

/// A scope in which its victims stay, if any of them still drains.
fn with_victims<'a>(attempt: &Attempt, books: &'a mut Trial) -> Option<Trial<'a>> {
    let draining = Vec::from_iter(books.draining_for(attempt.rank.id).map(|victim| victim.rank.id));
    let mut scope = books.scope();
    draining.iter().for_each(|victim| scope.work(Sign::Add, *victim));
    (!draining.is_empty()).then_some(scope)
}

/// Under backfill, whether a claim is within nominal quota only once its victims are gone. To start earlier
/// would call the eviction off, and leave it borrowing what another queue has reserved.
fn would_borrow_past_reservations(attempt: &Attempt, books: &mut Trial) -> bool {
    let (view, charge) = (attempt.view, &claim_of(attempt).charge);
    view.config.backfills
        && !books.ledger.would_borrow(charge)
        && books.ledger.tree.queues_near(charge.queue).iter().any(|it| view.waiting.queues[it].spec.tuning.backfill)
        && with_victims(attempt, books).is_some_and(|books| books.ledger.would_borrow(charge))
}

/// Under fair sharing, whether other room looks better than it did only because its victims count as gone.
/// To start there would call the eviction off, and leave it borrowing what its queue chose not to.
fn borrows_until_victims_go(attempt: &Attempt, books: &mut Trial, Room { charge, height, .. }: &Room) -> bool {
    attempt.is_fair()
        && with_victims(attempt, books).is_some_and(|books| {
            charge.usage.iter().any(|(slot, need)| books.ledger.tree.reach(charge.queue, *slot, need).height > *height)
        })
}

/// Whether other room would put a claimant that was preempted before behind work that it may have evicted. Two
/// gangs could otherwise take turns to claim their minimum, and to grow at its start.
fn loses_precedence(attempt: &Attempt, books: &mut Trial, room: &Room) -> bool {
    let claimed = &claim_of(attempt).charge.usage;
    let mut precedence = |usage| Precedence::of(attempt, books, usage);
    attempt.shape.was_preempted
        && *claimed != room.charge.usage
        && !precedence(&room.charge.usage).is_no_later_than(&precedence(claimed))
}
