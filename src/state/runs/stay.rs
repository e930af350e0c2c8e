//! A run that is charged now, and what it has used so far.

use std::sync::Arc;
use std::time::Duration;

use super::borrowing::Borrowing;
use super::evidence::{self, NOTE_GAP};
use crate::api::history::{Preemptor, Run, RunId, Used};
use crate::api::quantity::Quantity;
use crate::api::{Object, Workload};
use crate::engine::units::{Amount, FlavorName, Hours, ResourceName, Time};
use crate::engine::workload::Usage;

/// How long a new leader may take to finish a Workload whose pods ended while there was none.
const LONGEST_WIND_UP: Duration = Duration::from_secs(60);

pub struct Stay {
    pub id: RunId,
    /// The last version that had this admission.
    pub object: Arc<Object<Workload>>,
    /// These two are kept from when they are first seen, since other objects tell them and may go first.
    pub deadline: Option<u32>,
    pub preemptor: Option<Box<Preemptor>>,
    pub checkpoint: Option<Time>,
    /// When its charge last changed to another that is not nothing.
    pub changed_at: Option<Time>,
    pub over: Option<Box<Over>>,
    /// When the clock last stepped far. Its Workload's times are wrong from then on, until its progress is noted.
    pub stepped_at: Option<Time>,
    since: Time,
    parts: Vec<Part>,
}

/// For a run that this process found with no pod left for a long time. If it ends soon, it ended then.
pub struct Over {
    pub at: Time,
    used: Vec<Used>,
    until: Time,
}

#[derive(Clone)]
struct Part {
    slot: (FlavorName, ResourceName),
    /// Zero is kept apart, so that the record has what it last held.
    amount: Amount,
    is_charged: bool,
    total: Hours,
    /// The part of the total that nobody watched, and what was borrowed of the rest.
    unwatched: Hours,
    borrowed: Hours,
    reading: f64,
}

impl Part {
    fn new(slot: (FlavorName, ResourceName), amount: Amount) -> Self {
        let (total, unwatched, borrowed) = Default::default();
        Self { slot, amount, is_charged: false, total, unwatched, borrowed, reading: 0.0 }
    }
}

impl Stay {
    /// It is charged nothing yet. If it has not `just_begun`, it has used what its Workload tells.
    pub fn new(
        id: RunId,
        object: Arc<Object<Workload>>,
        just_begun: bool,
        idle_since: Option<Time>,
        now: Time,
    ) -> Self {
        let before = (!just_begun).then(|| evidence::estimate(&object, now)).flatten();
        let watched = before.as_ref().and_then(|_| evidence::progress(&object)).map(|run| run.used).unwrap_or_default();
        let parts =
            before.into_iter().flat_map(|run| run.used).map(|Used { flavor, resource, amount, total, borrowed }| {
                let known = watched.iter().find(|it| (&it.flavor, &it.resource) == (&flavor, &resource));
                let part =
                    Part::new((flavor.as_str().into(), resource.as_str().into()), amount.limit().unwrap_or_default());
                Part { total, borrowed, unwatched: total - known.map(|it| it.total).unwrap_or_default(), ..part }
            });
        let (deadline, preemptor, checkpoint, changed_at) = Default::default();
        let over = idle_since.and_then(|at| {
            Some(Over { at, used: evidence::estimate(&object, at)?.used, until: now + LONGEST_WIND_UP }.into())
        });
        let parts = parts.collect();
        Self { id, parts, object, deadline, preemptor, checkpoint, changed_at, over, stepped_at: None, since: now }
    }

    fn queue(&self) -> &str {
        self.object.body.status.admission.as_ref().map_or("", |admission| &admission.cluster_queue)
    }

    fn parts_at(&self, borrowing: &Borrowing, now: Time) -> impl Iterator<Item = Part> {
        self.parts.iter().map(move |part| {
            let reading = borrowing.reading(self.queue(), &part.slot, now);
            let amount = if part.is_charged { part.amount } else { Amount::ZERO };
            let borrowed = Duration::try_from_secs_f64(reading - part.reading).unwrap_or_default();
            let total = part.total + Hours::of(amount, now.since(self.since));
            Part { total, borrowed: part.borrowed + Hours::of(amount, borrowed), reading, ..part.clone() }
        })
    }

    pub fn charge(&mut self, usage: &Usage, borrowing: &Borrowing, now: Time) {
        let stated = || usage.iter().filter(|(_, amount)| *amount > Amount::ZERO);
        let charged = self.parts.iter().filter(|part| part.is_charged).map(|part| (&part.slot, part.amount));
        if stated().eq(charged) {
            return;
        }
        let is_first = self.parts.iter().all(|part| !part.is_charged);
        let mut parts = Vec::from_iter(self.parts_at(borrowing, now).map(|part| Part { is_charged: false, ..part }));
        for (slot, amount) in stated() {
            let at = parts.iter().position(|part| part.slot == *slot).unwrap_or_else(|| {
                let reading = borrowing.reading(self.queue(), slot, now);
                parts.push(Part { reading, ..Part::new(slot.clone(), amount) });
                parts.len() - 1
            });
            (parts[at].amount, parts[at].is_charged) = (amount, true);
        }
        parts.sort_by(|a, b| a.slot.cmp(&b.slot));
        parts.shrink_to_fit();
        self.changed_at = stated().next().filter(|_| !is_first).map(|_| now).or(self.changed_at);
        (self.parts, self.since) = (parts, now);
    }

    /// The run as it stands. Of the time before a restart, as much counts as borrowed as of the rest.
    pub fn run(&self, borrowing: &Borrowing, now: Time) -> Option<Run> {
        let used = self.parts_at(borrowing, now).map(
            |Part { slot: (flavor, resource), amount, total, unwatched, borrowed, .. }| {
                let watched = total - unwatched;
                let borrowed = if borrowed > Hours::ZERO {
                    total.share(borrowed.as_units(), watched.as_units())
                } else {
                    borrowed
                };
                let amount = Quantity::of(&resource, amount);
                Used { flavor: flavor.to_string(), resource: resource.to_string(), amount, total, borrowed }
            },
        );
        let checkpoint = self.checkpoint.map(Into::into);
        let over = self.over.as_ref().filter(|over| now < over.until);
        let (used, ended) = over.map_or_else(|| (used.collect(), now), |over| (over.used.clone(), over.at));
        Some(Run { used, checkpoint, ..evidence::outline(&self.object, ended.into())? })
    }

    pub fn step(&mut self, millis: i64, now: Time) {
        let is_far = u128::from(millis.unsigned_abs()) >= NOTE_GAP.as_millis();
        self.stepped_at = if is_far { Some(now) } else { self.stepped_at.map(|at| at.shifted(millis)) };
        self.since = self.since.shifted(millis);
        self.changed_at = self.changed_at.map(|at| at.shifted(millis));
    }
}
