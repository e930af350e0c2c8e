//! The hours of each Budget: what is spent, how fast that grows, and what running work may still use.
//!
//! Each is worked out from the last change, so nothing is sampled. A change is dated by the next `settle`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use crate::engine::budget::{self, Balance, BudgetSpec, Count, Limit, Spent, Subject, Terms, WhenSpent};
use crate::engine::quota::{PoolId, QuotaTree};
use crate::engine::units::{BudgetName, Hours, IdMap, LocalQueueName, QueueName, Sign, Time};
use crate::engine::workload::{Funding, Usage};

#[derive(Debug)]
pub struct Meter {
    pub spec: BudgetSpec,
    count: Count,
    /// The present period, and what is spent in it by `count.until`.
    pub period: Range<Time>,
    spent: Spent,
    /// What was charged since then, and what is now.
    rate: Usage,
    uses: Usage,
    /// For work with a time limit that has started: its usage, and that times its end. For that which has not, its need.
    timed: Usage,
    ends: Spent,
    reserved: Spent,
    /// By limit.
    pub is_spent: Vec<bool>,
    /// Whether the time since `count.until` was nobody's to watch.
    pub has_gap: bool,
    due_at: Time,
    pub queues: Vec<PoolId>,
}

impl Meter {
    pub fn balance(&self, limit: &Limit, now: Time) -> Balance {
        let timed = limit.spent_of(&self.ends) - Hours::of(limit.part_of(&self.timed), now.since(Time(0)));
        Balance {
            spent: limit.spent_of(&self.spent) + Hours::of(limit.part_of(&self.rate), now.since(self.count.until)),
            promised: limit.spent_of(&self.reserved) + timed.max(Hours::ZERO),
            rate: limit.part_of(&self.uses),
            limit: limit.clone(),
        }
    }

    pub fn count_at(&self, now: Time) -> Count {
        let mut count = self.count.clone();
        count.spend(self.spec.calendar, &self.rate, count.until..now);
        count.until = count.until.max(now);
        count
    }

    pub fn is_idle(&self) -> bool {
        self.rate.is_empty() && self.uses.is_empty()
    }

    /// The limits that are spent, if this is what follows from that.
    pub fn spent_under(&self, rule: WhenSpent) -> impl Iterator<Item = &Limit> {
        let limits = self.spec.limits.iter().zip(&self.is_spent);
        limits.filter(move |(_, is_spent)| **is_spent && self.spec.when_spent == rule).map(|(limit, _)| limit)
    }

    /// Returns whether a limit was spent or refilled.
    fn settle(&mut self, now: Time) -> bool {
        self.count.spend(self.spec.calendar, &self.rate, self.count.until..now);
        (self.count.until, self.has_gap) = (self.count.until.max(now), false);
        self.rate.clone_from(&self.uses);
        let period = self.spec.calendar.around(self.count.until);
        self.spent.clone_from(self.count.open(period.clone(), self.count.until).1);
        let balances = Vec::from_iter(self.spec.limits.iter().map(|limit| self.balance(limit, now)));
        let ends = balances.iter().filter(|it| !it.is_spent()).filter_map(|it| it.spent_at(self.count.until));
        self.due_at = ends.fold(period.end, Time::min);
        let is_spent = Vec::from_iter(balances.iter().map(Balance::is_spent));
        let has_changed = is_spent != self.is_spent || period != self.period;
        (self.is_spent, self.period) = (is_spent, period);
        has_changed
    }
}

/// Whose charge it is.
#[derive(Clone, Copy)]
pub struct Payer<'a> {
    pub queue: PoolId,
    pub local_queue: Option<&'a LocalQueueName>,
}

#[derive(Debug, Default)]
pub struct Meters {
    all: BTreeMap<BudgetName, Meter>,
    /// By subject, as of the last edit.
    of_pools: IdMap<PoolId, Vec<BudgetName>>,
    of_local_queues: IdMap<LocalQueueName, Vec<BudgetName>>,
    /// What counts each queue and LocalQueue, as of the last `relink`.
    above: IdMap<PoolId, Vec<BudgetName>>,
    beside: IdMap<LocalQueueName, Vec<BudgetName>>,
    changed: BTreeSet<BudgetName>,
    alarms: BTreeSet<(Time, BudgetName)>,
    /// Those with a limit that is spent.
    spent: BTreeSet<BudgetName>,
}

impl Meters {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, name: &BudgetName) -> Option<&Meter> {
        self.all.get(name)
    }

    /// `stored` counts only for one that is new. Returns whether anything changed.
    pub fn set(&mut self, tree: &mut QuotaTree, name: &BudgetName, spec: Option<BudgetSpec>, stored: Count) -> bool {
        if self.all.get(name).map(|meter| &meter.spec) == spec.as_ref() {
            return false;
        }
        let old = self.all.remove(name);
        if let Some(old) = &old {
            self.listing(tree, &old.spec.subject).retain(|other| other != name);
            self.alarms.remove(&(old.due_at, name.clone()));
            self.spent.remove(name);
        }
        let Some(spec) = spec else { return true };
        self.listing(tree, &spec.subject).push(name.clone());
        let (count, rate, has_gap) = old.map_or((stored, Usage::default(), true), |it| (it.count, it.rate, it.has_gap));
        let (period, spent, uses, timed, ends, reserved, is_spent, queues) = Default::default();
        let due_at = Time::NEVER;
        let meter =
            Meter { spec, count, period, spent, rate, uses, timed, ends, reserved, is_spent, has_gap, due_at, queues };
        self.all.insert(name.clone(), meter);
        true
    }

    fn listing(&mut self, tree: &mut QuotaTree, subject: &Subject) -> &mut Vec<BudgetName> {
        match subject {
            Subject::Queue(name) => self.of_pools.entry(tree.queue(name)).or_default(),
            Subject::Cohort(name) => self.of_pools.entry(tree.cohort(name)).or_default(),
            Subject::LocalQueue(name, _) => self.of_local_queues.entry(name.clone()).or_default(),
        }
    }

    /// Those above a queue by the latest edits, which no decision need have taken in.
    pub fn named_above<'a>(
        &'a self,
        tree: &'a QuotaTree,
        queue: &QueueName,
        local_queue: &LocalQueueName,
    ) -> impl Iterator<Item = &'a BudgetName> + use<'a> {
        let pools = tree.find_queue(queue).into_iter().flat_map(|id| tree.named_path(id));
        pools.filter_map(|id| self.of_pools.get(&id)).chain(self.of_local_queues.get(local_queue)).flatten()
    }

    pub fn terms(&self, tree: &QuotaTree, queue: &QueueName, local_queue: &LocalQueueName) -> Terms {
        let specs = || self.named_above(tree, queue, local_queue).map(|name| &self.all[name].spec);
        Terms {
            has_payer: specs().any(|spec| matches!(spec.subject, Subject::LocalQueue(..))),
            is_limited: specs().any(|spec| !spec.limits.is_empty() || spec.default_limit.is_some()),
            default_limit: specs().filter_map(|spec| spec.default_limit).min(),
        }
    }

    /// Works out whose work each counts, and forgets all that is charged. That must be posted again.
    pub fn relink(&mut self, tree: &QuotaTree) {
        (self.above, self.beside) = (IdMap::default(), self.of_local_queues.clone());
        for (name, meter) in &mut self.all {
            (meter.uses, meter.timed, meter.ends, meter.reserved) = Default::default();
            meter.queues = match &meter.spec.subject {
                Subject::Queue(queue) | Subject::LocalQueue(_, Some(queue)) => Vec::from_iter(tree.find_queue(queue)),
                Subject::LocalQueue(_, None) => Vec::new(),
                Subject::Cohort(cohort) => {
                    tree.find_cohort(cohort).map(|id| tree.queues_under(id, |_| true)).unwrap_or_default()
                }
            };
            for queue in meter.queues.iter().filter(|_| !matches!(meter.spec.subject, Subject::LocalQueue(..))) {
                self.above.entry(*queue).or_default().push(name.clone());
            }
            self.changed.insert(name.clone());
        }
    }

    pub fn over(&self, payer: Payer) -> impl Iterator<Item = (&BudgetName, &Meter)> + use<'_> {
        let own = payer.local_queue.and_then(|name| self.beside.get(name));
        own.into_iter().chain(self.above.get(&payer.queue)).flatten().filter_map(|name| self.all.get_key_value(name))
    }

    fn amend(&mut self, payer: Payer, change: impl Fn(&mut Meter)) {
        let own = payer.local_queue.and_then(|name| self.beside.get(name));
        for name in own.into_iter().chain(self.above.get(&payer.queue)).flatten() {
            self.all.get_mut(name).into_iter().for_each(&change);
            self.changed.insert(name.clone());
        }
    }

    /// Work that has not started spends nothing.
    pub fn post(&mut self, sign: Sign, payer: Payer, usage: &Usage, has_started: bool, funding: Option<Funding>) {
        let post = |sums: &mut Spent, span: Duration| {
            usage.iter().for_each(|(slot, amount)| budget::add(sums, slot, sign.of(Hours::of(amount, span))))
        };
        self.amend(payer, |meter| {
            if has_started {
                sign.apply(&mut meter.uses, usage);
            }
            match funding {
                Some(Funding::For(span)) => post(&mut meter.reserved, span),
                Some(Funding::Until(end)) => {
                    post(&mut meter.ends, end.since(Time(0)));
                    sign.apply(&mut meter.timed, usage);
                }
                None => {}
            }
        });
    }

    /// Counts the part of a past charge that no count has taken in.
    pub fn fill_gap(&mut self, payer: Payer, usage: &Usage, span: Range<Time>) {
        self.amend(payer, |meter| {
            if meter.has_gap {
                meter.count.spend(meter.spec.calendar, usage, span.start.max(meter.count.until)..span.end);
            }
        });
    }

    /// Dates the changes since the last call. Returns whether a limit was spent or refilled.
    pub fn settle(&mut self, now: Time) -> bool {
        while let Some((_, name)) = self.alarms.first().filter(|(at, _)| *at <= now).cloned() {
            self.alarms.pop_first();
            self.changed.insert(name);
        }
        let mut has_changed = false;
        while let Some(name) = self.changed.pop_first() {
            let Some(meter) = self.all.get_mut(&name) else { continue };
            self.alarms.remove(&(meter.due_at, name.clone()));
            has_changed |= meter.settle(now);
            if meter.is_spent.contains(&true) { Sign::Add } else { Sign::Remove }.list(&mut self.spent, name.clone());
            self.alarms.insert((meter.due_at, name));
        }
        has_changed
    }

    /// Counts up to `before`, and goes on from `after` as if no time lay between them.
    pub fn step(&mut self, before: Time, after: Time) {
        for (name, meter) in &mut self.all {
            let count = if meter.has_gap { meter.count.clone() } else { meter.count_at(before) };
            meter.count = Count { until: count.until.shifted(after.0 - before.0), ..count };
            self.changed.insert(name.clone());
        }
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.first().map(|(at, _)| *at)
    }

    /// By when each that has periods has begun another.
    pub fn last_refill(&self) -> Option<Time> {
        self.all.values().map(|meter| meter.period.end).filter(|end| *end != Time::NEVER).max()
    }

    /// Those that are spent, with this consequence.
    pub fn spent(&self, rule: WhenSpent) -> impl Iterator<Item = (&BudgetName, &Meter)> {
        let spent = self.spent.iter().filter_map(|name| self.all.get_key_value(name));
        spent.filter(move |(_, meter)| meter.spec.when_spent == rule)
    }

    /// A Budget with this consequence that has no hours left of something in a usage.
    pub fn spent_for(&self, rule: WhenSpent, payer: Payer, usage: &Usage) -> Option<&BudgetName> {
        let is_hit = |meter: &Meter| meter.spent_under(rule).any(|limit| limit.part_of(usage).millis() > 0);
        self.over(payer).find(|(_, meter)| is_hit(meter)).map(|(name, _)| name)
    }
}
