//! The course of an eviction, from its plan until its victim is gone.
//!
//! 1. It is planned, and the victim counts as draining.
//! 2. It is due to be written once its preemptor's claim is stored, and so are the evictions that the claim counts on.
//! 3. Until it is stored itself, it passes on with the claim, and is called off if there is no claim any more.
//! 4. A victim that has not gone in time is overdue, and stays so.
//!
//! A caller that takes no turns carries out each eviction at once, so only the first and the last step apply.

use std::collections::BTreeSet;

use super::books::{Booked, Books, Move};
use super::decision::{Grounds, Victim};
use super::units::{IdMap, Time, WorkloadId};
use super::waiting::Waiting;
use super::workload::{Assignment, Stage};

/// An eviction that is not stored yet.
#[derive(Debug)]
pub struct PlannedEviction {
    pub preemptor: WorkloadId,
    pub grounds: Grounds,
    pub is_due: bool,
    /// Whether it is the last of those that were planned together.
    pub is_last: bool,
    /// Where the victim starts again, if it only moves.
    pub moves_to: Option<Assignment>,
    /// Whether the preemptor runs, so that its new domains stand for a claim.
    is_for_running: bool,
    planned_at: Time,
    order: u64,
    /// Set while earlier evictions that the preemptor counts on could still be called off.
    follows_others: bool,
}

/// The decisions that cannot have been sent yet. Each is taken back once at most, so that the turn ends.
#[derive(Debug, Default)]
struct Turn {
    /// Whether each may still be withdrawn. That of a preemptor may not, since it is owed what its victims gave up.
    admissions: IdMap<WorkloadId, bool>,
    /// Those whose claims were tentative.
    preemptors: BTreeSet<WorkloadId>,
}

#[derive(Debug, Default)]
pub struct Evictions {
    /// By victim.
    planned: IdMap<WorkloadId, PlannedEviction>,
    next_order: u64,
    stored_claims: BTreeSet<WorkloadId>,
    turn: Option<Turn>,
}

impl Evictions {
    pub fn of(&self, victim: WorkloadId) -> Option<&PlannedEviction> {
        self.planned.get(&victim)
    }

    pub fn are_all_stored(&self) -> bool {
        self.planned.is_empty()
    }

    /// Returns the victims whose preemptors have started elsewhere or gone away.
    pub fn continue_turn(&mut self, books: &Books, waiting: &Waiting) -> BTreeSet<WorkloadId> {
        self.turn.get_or_insert_default();
        let has_point = |it: &PlannedEviction| match it.is_for_running {
            true => books.get(it.preemptor).is_some_and(|work| work.stage == Stage::Running),
            false => waiting.firm_claim(it.preemptor).is_some(),
        };
        self.planned.iter().filter(|(_, it)| !has_point(it)).map(|(id, _)| *id).collect()
    }

    pub fn set_claim_stored(&mut self, id: WorkloadId, is_stored: bool) {
        self.stored_claims.remove(&id);
        self.stored_claims.extend(is_stored.then_some(id));
    }

    pub fn note_admission(&mut self, id: WorkloadId) {
        if let Some(turn) = &mut self.turn {
            turn.admissions.entry(id).or_insert(!self.stored_claims.remove(&id));
        }
    }

    /// Whether a preemptor's evictions may still be taken back whole, if they have to wait for others.
    pub fn may_be_tentative(&mut self, preemptor: WorkloadId) -> bool {
        self.turn.as_mut().is_some_and(|turn| turn.preemptors.insert(preemptor))
    }

    /// Returns the victims that need no eviction, since their admissions can be withdrawn.
    pub fn plan(&mut self, preemptor: WorkloadId, victims: &[Victim], follows_others: bool, now: Time) -> Vec<Victim> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        let (unsent, sent): (Vec<Victim>, Vec<Victim>) =
            victims.iter().partition(|victim| turn.admissions.get_mut(&victim.id).is_some_and(std::mem::take));
        for (at, &Victim { id, grounds }) in sent.iter().enumerate() {
            let (order, is_last) = (self.next_order, at + 1 == sent.len());
            let eviction = PlannedEviction {
                preemptor,
                grounds,
                is_due: false,
                is_last,
                moves_to: None,
                is_for_running: false,
                planned_at: now,
                order,
                follows_others,
            };
            self.planned.insert(id, eviction);
            self.next_order += 1;
        }
        unsent
    }

    /// The same for running work, whose victims are told once its new domains are stored.
    pub fn plan_for_running(&mut self, preemptor: WorkloadId, victims: &[Victim], now: Time) -> Vec<Victim> {
        self.stored_claims.remove(&preemptor);
        let unsent = self.plan(preemptor, victims, false, now);
        victims.iter().for_each(|victim| _ = self.planned.entry(victim.id).and_modify(|it| it.is_for_running = true));
        unsent
    }

    pub fn note_move(&mut self, victim: WorkloadId, to: &Assignment) {
        self.planned.entry(victim).and_modify(|eviction| eviction.moves_to = Some(to.clone()));
    }

    /// Lets an eviction that is not stored go on in the name of a new claimant.
    pub fn pass_on(&mut self, victim: WorkloadId, to: WorkloadId) {
        if let Some(eviction) = self.planned.get_mut(&victim) {
            (eviction.preemptor, eviction.grounds, eviction.is_due) = (to, Grounds::InCohortFairSharing, false);
        }
    }

    pub fn forget(&mut self, id: WorkloadId) {
        self.planned.remove(&id);
        self.stored_claims.remove(&id);
    }

    /// Adds what is not stored to what is stated of some work. One that is stated to stop needs no eviction any more.
    pub fn complete(&mut self, work: &mut Booked, was_overdue: bool) {
        match self.planned.get(&work.rank.id) {
            Some(eviction) if work.stage == Stage::Running => {
                let overdue_at = work.run.longest_drain.map_or(Time::NEVER, |span| eviction.planned_at + span);
                (work.stage, work.evicted_for) = (Stage::Draining { overdue_at }, Some(eviction.preemptor));
                work.moves = work.moves.take().or_else(|| eviction.moves_to.clone().map(Move::to));
            }
            Some(_) => self.forget(work.rank.id),
            None => {}
        }
        if was_overdue && work.stage != Stage::Running {
            work.stage = Stage::Overdue;
        }
    }

    /// Returns the victims whose evictions have become due. One that cannot be written delays those that follow it only
    /// until it is overdue.
    pub fn end_turn(&mut self, books: &Books, waiting: &mut Waiting) -> Vec<WorkloadId> {
        self.turn = None;
        let (mut planned, mut earlier, mut due) = (Vec::from_iter(&mut self.planned), BTreeSet::new(), Vec::new());
        planned.sort_unstable_by_key(|(_, eviction)| eviction.order);
        for (victim, eviction) in planned {
            let preemptor = eviction.preemptor;
            if earlier.iter().all(|other| *other == preemptor) && std::mem::take(&mut eviction.follows_others) {
                waiting.claims.entry(preemptor).and_modify(|claim| claim.is_tentative = false);
            }
            earlier.extend(books.get(*victim).filter(|work| work.stage != Stage::Overdue).map(|_| preemptor));
            let is_due = !eviction.follows_others && self.stored_claims.contains(&preemptor);
            due.extend((!std::mem::replace(&mut eviction.is_due, is_due) && is_due).then_some(*victim));
        }
        due
    }
}
