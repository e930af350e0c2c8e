//! Backfill: a queue's first blocked workload gets a start time, and later work passes only if it cannot delay that.
//!
//! A reservation lasts for one round, and is worked out again from the declared ends of running work.
//! Since nothing that passed can delay it, the next round finds the same time or an earlier one.

use std::collections::BTreeSet;

use super::plan::{Plan, Room, instants, plan, plan_as_owner, settled_room};
use crate::engine::attempt::Attempt;
use crate::engine::books::{Booked, Books, Charge, Ledger};
use crate::engine::decision::Victim;
use crate::engine::placement::PodsOnNode;
use crate::engine::quota::{PoolId, Slot};
use crate::engine::reason::Reason;
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, Resources, Sign, Tally, Time, WorkloadId};
use crate::engine::waiting::Least;
use crate::engine::workload::Stage;

pub struct Reservation {
    id: WorkloadId,
    room: Room,
    /// `None` while work without a limit is in its way.
    pub at: Option<Time>,
    /// Whether it is nodes that it lacks.
    lacks_nodes: bool,
    /// What takes the settled book to that time: running work that ends by then, and draining work that does not.
    changes: Vec<(Sign, WorkloadId)>,
    /// At most what its queue has left over beside it then.
    spare: Tally<Slot>,
    /// What the pods request that will still run then, and that the scheduler has yet to find nodes for.
    landing: Resources,
}

/// Running or stopping work: when it is gone at the latest, and whether it is off the settled book already.
pub struct Leaver {
    end: Time,
    id: WorkloadId,
    drains: bool,
}

fn leaver(work: &Booked) -> Leaver {
    let declared = work.run.ends_by.unwrap_or(Time::NEVER);
    let (end, drains) = match work.stage {
        Stage::Draining { overdue_at } => (declared.min(overdue_at), true),
        Stage::Overdue => (Time::NEVER, false),
        Stage::Running => (declared, false),
    };
    Leaver { end, id: work.rank.id, drains }
}

/// All work of a tree, by its end. That which scavenges can be sent away at any time.
pub fn leaving(books: &Books, root: PoolId, now: Time) -> Vec<Leaver> {
    let stopping = books.stopping().filter(|work| books.ledger.tree.root(work.charge.queue) == root);
    let mut leaving: Vec<Leaver> = books.running_near(root).chain(stopping).map(leaver).collect();
    let scavengers = BTreeSet::from_iter(books.scavengers_near(root).map(|work| work.rank.id));
    leaving.extend(scavengers.into_iter().map(|id| Leaver { end: now, id, drains: false }));
    leaving.sort_unstable_by_key(|it| it.end);
    leaving
}

/// What takes the settled book to the time when the first `gone` have left.
fn changes(leaving: &[Leaver], gone: usize) -> Vec<(Sign, WorkloadId)> {
    let ended = leaving[..gone].iter().filter(|it| !it.drains).map(|it| (Sign::Remove, it.id));
    ended.chain(leaving[gone..].iter().filter(|it| it.drains).map(|it| (Sign::Add, it.id))).collect()
}

fn foresee<'a>(books: &'a mut Trial, changes: impl IntoIterator<Item = (Sign, WorkloadId)>) -> Trial<'a> {
    let mut then = books.scope();
    changes.into_iter().for_each(|(sign, id)| then.work(sign, id));
    then
}

/// `None` if it would not fit even once all work in its tree has ended.
pub fn reserve(attempt: &Attempt, books: &mut Trial, leaving: &[Leaver], reason: &Reason) -> Option<Reservation> {
    let (tree, home) = (&books.ledger.tree, attempt.home);
    let is_near = |charge: &Charge| tree.root(charge.queue) == tree.root(home);
    // Nobody knows when a claimant will start, and so when it will end.
    let booked = attempt.view.waiting.claims.values().filter(|claim| claim.booked_now.is_some());
    let claims: Vec<&Charge> = booked.map(|claim| &claim.charge).filter(|charge| is_near(charge)).collect();
    let mut ends: Vec<Time> = leaving.iter().map(|it| it.end).chain(claims.first().map(|_| Time::NEVER)).collect();
    ends.dedup();

    let (mut then, mut low, mut high, mut gone, mut found) =
        (foresee(books, changes(leaving, 0)), 0, ends.len(), 0, None);
    while low < high {
        // Mostly it is one of the first ends, and each step costs by the work that it goes past.
        let next = low.midpoint(high).min(2 * low + 1);
        let before = std::mem::replace(&mut gone, leaving.partition_point(|it| it.end <= ends[next]));
        leaving[before.min(gone)..gone].iter().for_each(|it| then.work(Sign::Remove, it.id));
        leaving[gone..before.max(gone)].iter().rev().for_each(|it| then.work(Sign::Add, it.id));
        let mut books = then.scope();
        claims.iter().filter(|_| ends[next] == Time::NEVER).for_each(|claim| books.charge(Sign::Remove, claim));
        match settled_room(attempt, &mut books) {
            Some(room) => (high, found) = (next, Some((ends[next], room, gone))),
            None => low = next + 1,
        }
    }
    drop(then);
    let (at, room, gone) = found?;
    // Without a time, any running work may be the last to go, so only what is over already is spare.
    let at = Some(at).filter(|at| *at != Time::NEVER);
    let changes = if at.is_some() { changes(leaving, gone) } else { Vec::new() };
    let then = foresee(books, changes.iter().copied());
    let spare =
        room.charge.usage.map(|slot, need| (then.ledger.tree.available(Book::Settled, home, *slot) - need).or_zero());
    let lacks_nodes = matches!(reason, Reason::Nodes { .. } | Reason::MinResources { .. });
    let mut landing = Resources::default();
    let outlasts = |work: &&Booked| work.run.ends_by.zip(at).is_none_or(|(end, at)| end > at);
    let near = then.landing_near(home).filter(|_| !room.charge.on_nodes.is_empty());
    near.filter(outlasts).for_each(|work| landing.add(&work.landing()));
    Some(Reservation { id: attempt.rank.id, room, at, lacks_nodes, changes, spare, landing })
}

/// Blocks a plan that could delay one of these reservations, unless some other room would not. A blocked one comes with
/// the time when victims that are protected now may go, since those could be the ones that do no harm.
pub fn give_way(
    attempt: &Attempt,
    books: &mut Trial,
    reservations: &mut [Reservation],
    wanted: Plan,
) -> (Plan, Option<Time>) {
    let (Attempt { rank, shape, queue, .. }, any_victims) = (attempt, Attempt { seeks_best: false, ..*attempt });
    let delayed = |books: &mut Trial, plan: &Plan| reservations.iter().find(|it| delays(attempt, books, it, plan));
    // Which victims are the best changes with time, and so must have no say in whether it may pass.
    let plain =
        (matches!(wanted, Plan::Preempt(..)) && attempt.weighs_victims(books)).then(|| plan(&any_victims, books));
    let mut chosen =
        plain.filter(|plain| delayed(books, plain).or_else(|| delayed(books, &wanted)).is_some()).unwrap_or(wanted);
    if let Some(first) = delayed(books, &chosen) {
        let has_choice = queue.has_topology
            || shape.pod_sets.iter().any(|set| set.min_count < set.count)
            || queue.spec.groups.iter().any(|group| group.flavors.len() > 1);
        let beside = (has_choice && matches!(chosen, Plan::Admit(_))).then(|| plan_beside(attempt, books, first));
        let other =
            beside.filter(|plan| matches!(plan, Plan::Admit(_)) && delayed(books, plan).is_none()).or_else(|| {
                let plain = plan_as_owner(&any_victims, books).filter(|plan| delayed(books, plan).is_none())?;
                plan_as_owner(attempt, books).filter(|plan| delayed(books, plan).is_none()).or(Some(plain))
            });
        let Some(other) = other else {
            let reason = Reason::Yields { need: shape.least_need(), limit: shape.limit, until: first.at };
            return (reason.into(), instants(attempt, books).first().copied());
        };
        chosen = other;
    }
    for reservation in reservations {
        match &chosen {
            Plan::Admit(_) if ends_in_time(attempt, reservation) => {
                reservation.changes.push((Sign::Remove, rank.id));
            }
            Plan::Admit(room) => reservation.landing.add(&attempt.gang(&room.assignment).roaming()),
            // They are about to leave the settled book.
            Plan::Preempt(_, victims) => reservation.changes.retain(|(_, id)| !is_among(victims, *id)),
            _ => {}
        }
    }
    (chosen, None)
}

/// Whether it is plain that any work of a queue would delay one of these reservations, now or after more admissions.
pub fn hold_up_all(books: &mut Trial, reservations: &[Reservation], home: PoolId, least: &Least, now: Time) -> bool {
    let borrows = least.usage.iter().any(|(slot, need)| books.ledger.tree.reach(home, *slot, need).height > 0);
    let outlasts = |it: &&Reservation| least.limit.zip(it.at).is_none_or(|(limit, at)| now + limit > at);
    let in_the_way = || reservations.iter().filter(outlasts).filter(|it| borrows || it.room.charge.queue == home);
    let exceeds = |it: &Reservation| it.spare.iter().any(|(slot, spare)| least.usage.get(slot) > spare);
    in_the_way().any(|it| exceeds(it) && (it.at.is_none() || it.room.charge.queue == home))
        || in_the_way().filter(|it| it.at.is_some()).any(|it| {
            let mut then = foresee(books, it.changes.iter().copied());
            then.quota(Sign::Add, home, &least.usage);
            !then.ledger.fits_queue(Book::Settled, &it.room.charge)
        })
}

/// Nobody knows when work behind a claimant will start, and so when it will end.
fn ends_in_time(attempt: &Attempt, reservation: &Reservation) -> bool {
    attempt.shape.limit.zip(reservation.at).is_some_and(|(limit, at)| attempt.view.now + limit <= at)
        && !attempt.queue.has_claimant_before(attempt.rank)
}

fn delays(attempt: &Attempt, books: &mut Trial, reservation: &Reservation, plan: &Plan) -> bool {
    let (room, victims) = match plan {
        Plan::Blocked(..) => return false,
        Plan::Admit(_) if ends_in_time(attempt, reservation) => return false,
        Plan::Admit(room) | Plan::Await(room, _) => (room, &[][..]),
        Plan::Preempt(room, victims) => (room, &victims[..]),
    };
    let (kept, charge) = (&reservation.room.charge, &room.charge);
    let at_home = charge.queue == kept.queue;
    // Another queue's own quota is its own, whoever counted on borrowing it.
    if !at_home && room.height == 0 {
        return false;
    }
    if (reservation.lacks_nodes && reservation.at.is_none()) || !room.moves.is_empty() {
        return true;
    }
    let exceeds = reservation.spare.iter().any(|(slot, spare)| charge.usage.get(slot) > spare);
    if reservation.at.is_none() || (exceeds && at_home && victims.is_empty()) {
        // The reserved workload must keep all that is there for it already.
        let there = |ledger: &Ledger| {
            kept.usage.map(|slot, need| need.min(ledger.tree.balance(Book::Settled, kept.queue, *slot)))
        };
        return exceeds || there(&books.ledger) != there(&books.with(charge.queue, &charge.usage).ledger);
    }
    let staying = reservation.changes.iter().copied().filter(|(_, id)| !is_among(victims, *id));
    let mut then = foresee(books, staying.chain(victims.iter().map(|victim| (Sign::Remove, victim.id))));
    then.charge(Sign::Add, charge);
    let reserved = attempt.view.attempt(reservation.id);
    let gang = reserved.gang(&reservation.room.assignment);
    let on_nodes = gang.place(&then.ledger.nodes, &[Book::Settled], &kept.on_nodes).ok();
    on_nodes.filter(|_| then.ledger.fits(Book::Settled, kept, reserved.shape.start)).is_none_or(|on_nodes| {
        then.pods(Sign::Add, &on_nodes);
        let passing = room.with_domains(attempt, &then);
        let passing = attempt.gang(&passing);
        let roams = |pods: &&PodsOnNode| passing.roaming_sets().any(|set| set == pods.pod_set);
        then.pods(Sign::Remove, &Vec::from_iter(charge.on_nodes.iter().filter(roams).cloned()));
        !gang.keeps_place_beside(&then.ledger.nodes, &on_nodes, &passing, &reservation.landing)
    })
}

/// Plans as if only the spare quota and other nodes were free, which may lead to another flavor or to fewer pods.
fn plan_beside(attempt: &Attempt, books: &mut Trial, reservation: &Reservation) -> Plan {
    let (queue, tree) = (reservation.room.charge.queue, &books.ledger.tree);
    let hidden = |slot: &Slot, spare: Amount| (tree.available(Book::Settled, queue, *slot) - spare).or_zero();
    let hidden = reservation.spare.map(hidden);
    let mut books = books.with(queue, &hidden);
    books.pods(Sign::Add, &reservation.room.charge.on_nodes);
    plan(&attempt.without_evicting(), &mut books)
}

fn is_among(victims: &[Victim], id: WorkloadId) -> bool {
    victims.iter().any(|victim| victim.id == id)
}
