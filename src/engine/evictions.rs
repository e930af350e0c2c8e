//! The course of an eviction, from its plan until its victim is gone.
//!
//! 1. It is planned, and the victim counts as draining.
//! 2. It is due to be written once its preemptor's claim is stored, and so are the evictions that the claim counts on.
//! 3. Until it is stored itself, it passes on with the claim. If there is no claim any more, it is moot: never due again,
//!    and called off once no write of it can show. Sooner, its victim could start pods, or lose the room that it moves to.
//! 4. A victim that has not gone in time is overdue, and stays so. Its time begins anew with each step, since a claim that
//!    was slow to store would otherwise be given up just as its victims are told.
//!
//! A caller that takes no turns carries out each eviction at once, so only the first and the last step apply.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::books::{Booked, Books, Charge, Move};
use super::decision::{Grounds, Victim};
use super::placement::PodsOnNode;
use super::units::{IdMap, Time, WorkloadId};
use super::waiting::Waiting;
use super::workload::{Assignment, Stage};

/// How long after its end a write is waited for, to land and to show in its victim's standing.
const SHOWS_WITHIN: Duration = Duration::from_secs(30);

/// What has become of a write that stores an eviction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EvictionWrite {
    Begun,
    Landed,
    /// It has no answer, or one that does not say whether it landed.
    Lost,
    Failed,
}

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
    /// When it last made progress.
    since: Time,
    is_being_written: bool,
    may_show_until: Time,
    order: u64,
    /// Set while earlier evictions that the preemptor counts on could still be called off.
    follows_others: bool,
}

impl PlannedEviction {
    fn key(&self) -> (WorkloadId, bool) {
        (self.preemptor, self.is_for_running)
    }

    fn may_show_until(&self) -> Time {
        if self.is_being_written { Time::NEVER } else { self.may_show_until }
    }
}

/// The evictions of one preemptor that are still to be stored.
#[derive(Debug, Default)]
struct Unstored {
    victims: BTreeSet<WorkloadId>,
    /// Whether they have become fewer since their deadlines were set.
    has_progressed: bool,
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
    /// Those victims, by their preemptor and whether it runs.
    by_preemptor: BTreeMap<(WorkloadId, bool), Unstored>,
    moot: BTreeSet<WorkloadId>,
    /// Whether it is known of each whether it is due. A burst lasts for thousands of turns that change none of that.
    is_worked_out: bool,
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

    pub fn note_write(&mut self, victim: WorkloadId, write: EvictionWrite, now: Time) {
        let Some(eviction) = self.planned.get_mut(&victim) else { return };
        eviction.is_being_written = write == EvictionWrite::Begun;
        if matches!(write, EvictionWrite::Landed | EvictionWrite::Lost) {
            eviction.may_show_until = now + SHOWS_WITHIN;
        }
    }

    /// Makes an eviction moot, and returns whether it can be called off by now.
    pub fn give_up(&mut self, victim: WorkloadId, now: Time) -> bool {
        let Some(eviction) = self.planned.get(&victim) else { return false };
        self.is_worked_out &= !self.moot.insert(victim);
        eviction.may_show_until() <= now
    }

    pub fn next_call_off(&self) -> Option<Time> {
        self.moot.iter().filter_map(|victim| self.of(*victim)).map(PlannedEviction::may_show_until).min()
    }

    /// Returns the victims whose preemptors have started elsewhere or gone away.
    pub fn continue_turn(&mut self, books: &Books, waiting: &Waiting) -> BTreeSet<WorkloadId> {
        self.turn.get_or_insert_default();
        let has_point = |(preemptor, runs): (WorkloadId, bool)| match runs {
            true => books.get(preemptor).is_some_and(|work| work.stage == Stage::Running),
            false => waiting.firm_claim(preemptor).is_some(),
        };
        let pointless = self.by_preemptor.iter().filter(|(key, _)| !has_point(**key));
        pointless.flat_map(|(_, it)| &it.victims).chain(&self.moot).copied().collect()
    }

    /// Returns whether it was stored before.
    pub fn set_claim_stored(&mut self, id: WorkloadId, is_stored: bool) -> bool {
        let was_stored = if is_stored { !self.stored_claims.insert(id) } else { self.stored_claims.remove(&id) };
        self.is_worked_out &= was_stored == is_stored;
        was_stored
    }

    fn file(&mut self, victim: WorkloadId, eviction: PlannedEviction) {
        self.take(victim);
        self.by_preemptor.entry(eviction.key()).or_default().victims.insert(victim);
        self.planned.insert(victim, eviction);
        self.is_worked_out = false;
    }

    fn take(&mut self, victim: WorkloadId) -> Option<PlannedEviction> {
        let eviction = self.planned.remove(&victim)?;
        let key = eviction.key();
        if self.by_preemptor.get_mut(&key).is_some_and(|it| it.victims.remove(&victim) && it.victims.is_empty()) {
            self.by_preemptor.remove(&key);
        }
        Some(eviction)
    }

    fn amend(&mut self, victim: WorkloadId, change: impl FnOnce(PlannedEviction) -> PlannedEviction) {
        if let Some(eviction) = self.take(victim) {
            self.file(victim, change(eviction));
        }
    }

    pub fn note_admission(&mut self, id: WorkloadId) {
        let was_owed = self.turn.is_some() && self.set_claim_stored(id, false);
        if let Some(turn) = &mut self.turn {
            turn.admissions.entry(id).or_insert(!was_owed);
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
                since: now,
                is_being_written: false,
                may_show_until: now,
                order,
                follows_others,
            };
            self.file(id, eviction);
            self.next_order += 1;
        }
        unsent
    }

    /// The same for running work, whose victims are told once its new domains are stored.
    pub fn plan_for_running(&mut self, preemptor: WorkloadId, victims: &[Victim], now: Time) -> Vec<Victim> {
        self.set_claim_stored(preemptor, false);
        let unsent = self.plan(preemptor, victims, false, now);
        victims.iter().for_each(|victim| self.amend(victim.id, |it| PlannedEviction { is_for_running: true, ..it }));
        unsent
    }

    pub fn note_move(&mut self, victim: WorkloadId, to: &Assignment) {
        self.planned.entry(victim).and_modify(|eviction| eviction.moves_to = Some(to.clone()));
    }

    /// Lets an eviction that is not stored go on in the name of a new claimant.
    pub fn pass_on(&mut self, victim: WorkloadId, to: WorkloadId) {
        let grounds = Grounds::InCohortFairSharing;
        self.amend(victim, |it| PlannedEviction { preemptor: to, grounds, is_due: false, ..it });
    }

    pub fn forget(&mut self, id: WorkloadId) {
        self.moot.remove(&id);
        if let Some(eviction) = self.take(id) {
            self.by_preemptor.entry(eviction.key()).and_modify(|it| it.has_progressed = true);
        }
        self.set_claim_stored(id, false);
    }

    pub fn begin_anew(&mut self, victim: WorkloadId, now: Time) {
        self.planned.entry(victim).and_modify(|eviction| eviction.since = now);
    }

    /// For a victim whose time is up. If it only awaits its turn among writes that are getting through, returns all of
    /// those. To give them up would waste the evictions that are stored.
    pub fn take_renewable(&mut self, victim: WorkloadId) -> Vec<WorkloadId> {
        let unstored = self.planned.get(&victim).and_then(|eviction| self.by_preemptor.get_mut(&eviction.key()));
        let Some(unstored) = unstored.filter(|it| it.has_progressed) else { return Vec::new() };
        unstored.has_progressed = false;
        unstored.victims.iter().copied().collect()
    }

    /// Adds what is not stored to what is stated of some work. One that is stated to stop needs no eviction any more.
    pub fn complete(&mut self, work: &mut Booked, was_overdue: bool) {
        match self.planned.get(&work.rank.id) {
            Some(eviction) if work.stage == Stage::Running => {
                let overdue_at = work.run.longest_drain.map_or(Time::NEVER, |span| eviction.since + span);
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
        if std::mem::replace(&mut self.is_worked_out, true) {
            return Vec::new();
        }
        let (mut planned, mut due) = (Vec::from_iter(&mut self.planned), Vec::new());
        let mut earlier: Vec<(WorkloadId, &Booked)> = Vec::new();
        // For the evictions of one preemptor that stand in a row.
        let mut follows: Option<(WorkloadId, bool)> = None;
        planned.sort_unstable_by_key(|(_, eviction)| eviction.order);
        for (victim, eviction) in planned {
            let preemptor = eviction.preemptor;
            let counts_on_earlier = || {
                let claim = waiting.claims.get(&preemptor).map(|claim| &claim.charge);
                let mut others = earlier.iter().filter(|(other, _)| *other != preemptor);
                others.any(|(_, victim)| claim.is_none_or(|claim| may_count_on(books, claim, victim)))
            };
            follows.take_if(|(known, _)| *known != preemptor);
            if eviction.follows_others && !follows.get_or_insert_with(|| (preemptor, counts_on_earlier())).1 {
                eviction.follows_others = false;
                waiting.claims.entry(preemptor).and_modify(|claim| claim.is_tentative = false);
            }
            earlier.extend(books.get(*victim).filter(|work| work.stage != Stage::Overdue).map(|it| (preemptor, it)));
            self.is_worked_out &= !eviction.follows_others;
            let is_due =
                !eviction.follows_others && self.stored_claims.contains(&preemptor) && !self.moot.contains(victim);
            due.extend((!std::mem::replace(&mut eviction.is_due, is_due) && is_due).then_some(*victim));
        }
        due
    }
}

/// Whether a claim could lose its room if this victim stayed.
fn may_count_on(books: &Books, claim: &Charge, victim: &Booked) -> bool {
    let (ledger, minds) = (&books.ledger, |pods: &PodsOnNode| pods.occupant.minds_neighbours());
    let meet = |own: &PodsOnNode| victim.on_nodes().any(|other| own.node == other.node || minds(own) || minds(other));
    ledger.tree.root(claim.queue) == ledger.tree.root(victim.charge.queue)
        || (claim.namespace == victim.charge.namespace && ledger.limits(&claim.namespace).is_some())
        || claim.on_nodes.iter().any(meet)
}
