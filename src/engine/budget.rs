//! What a Budget grants, and the count of what was spent in each of its periods.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use jiff::tz::Offset;
use jiff::{Span, Timestamp};

use super::units::{
    Amount, BudgetName, CohortName, FlavorName, Hours, LocalQueueName, QueueName, ResourceName, Tally, Time,
};

/// How many periods are kept beside the present one.
pub const PAST_PERIODS: usize = 36;

#[derive(Clone, Debug, PartialEq)]
pub struct BudgetSpec {
    pub subject: Subject,
    pub limits: Vec<Limit>,
    pub calendar: Calendar,
    pub when_spent: WhenSpent,
    pub default_limit: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Queue(QueueName),
    Cohort(CohortName),
    /// With the ClusterQueue that it leads to, if it exists.
    LocalQueue(LocalQueueName, Option<QueueName>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub resource: ResourceName,
    /// `None` for all flavors together.
    pub flavor: Option<FlavorName>,
    pub hours: Hours,
}

impl Limit {
    pub fn covers(&self, flavor: &FlavorName, resource: &ResourceName) -> bool {
        self.resource == *resource && self.flavor.as_ref().is_none_or(|own| own == flavor)
    }

    /// The part of a usage that it counts.
    pub fn part_of(&self, usage: &Tally<(FlavorName, ResourceName)>) -> Amount {
        usage.iter().filter(|((flavor, resource), _)| self.covers(flavor, resource)).map(|(_, amount)| amount).sum()
    }

    pub fn spent_of(&self, spent: &Spent) -> Hours {
        spent.iter().filter(|((flavor, resource), _)| self.covers(flavor, resource)).map(|(_, hours)| *hours).sum()
    }
}

/// Such as `5000 hours of nvidia.com/gpu in flavor h100`.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hours of {}", self.hours.spell(&self.resource), self.resource)?;
        self.flavor.iter().try_for_each(|flavor| write!(f, " in flavor {flavor}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenSpent {
    #[default]
    Hold,
    Drain,
    Scavenge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Period {
    #[default]
    None,
    Daily,
    Weekly,
    Monthly,
    Yearly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calendar {
    pub period: Period,
    /// The date at the engine's time zero, which only a simulation moves.
    pub origin: Time,
}

impl Calendar {
    /// The period that a time is in, by UTC. Weeks begin on Monday.
    pub fn around(self, at: Time) -> Range<Time> {
        let dated = || {
            let day = Offset::UTC.to_datetime(Timestamp::from_millisecond(at.shifted(self.origin.0).0).ok()?).date();
            let (first, length) = match self.period {
                Period::None => return None,
                Period::Daily => (day, Span::new().days(1)),
                Period::Weekly => (
                    day.checked_sub(Span::new().days(day.weekday().to_monday_zero_offset())).ok()?,
                    Span::new().days(7),
                ),
                Period::Monthly => (day.first_of_month(), Span::new().months(1)),
                Period::Yearly => (day.first_of_year(), Span::new().years(1)),
            };
            let [start, end] = [first, first.checked_add(length).ok()?].map(|day| {
                Some(Time(Offset::UTC.to_timestamp(day.into()).ok()?.as_millisecond()).shifted(-self.origin.0))
            });
            Some(start?..end?)
        };
        dated().unwrap_or(Time(i64::MIN)..Time::NEVER)
    }
}

pub type Spent = BTreeMap<(FlavorName, ResourceName), Hours>;

pub fn add(spent: &mut Spent, slot: &(FlavorName, ResourceName), hours: Hours) {
    if hours != Hours::ZERO {
        let sum = spent.entry(slot.clone()).or_default();
        *sum = *sum + hours;
    }
}

/// All that is stored of a Budget's past.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Count {
    /// Every hour before this is counted, and none after it.
    pub until: Time,
    /// By the start of each period.
    pub periods: BTreeMap<Time, Spent>,
}

impl Count {
    /// A period that an edit has made longer takes in those that began within it.
    pub fn open(&mut self, period: Range<Time>, now: Time) -> (Time, &mut Spent) {
        let starts = Vec::from_iter(self.periods.range(period.clone()).map(|(start, _)| *start));
        let start = if period.end == Time::NEVER { starts.first().copied().unwrap_or(now) } else { period.start };
        for other in starts.into_iter().filter(|other| *other != start) {
            let merged = self.periods.remove(&other).unwrap_or_default();
            merged.iter().for_each(|(slot, hours)| add(self.periods.entry(start).or_default(), slot, *hours));
        }
        self.periods.entry(start).or_default();
        while self.periods.len() > PAST_PERIODS + 1 {
            let oldest = self.periods.keys().copied().find(|other| *other != start);
            oldest.inspect(|oldest| _ = self.periods.remove(oldest));
        }
        (start, self.periods.entry(start).or_default())
    }

    /// Counts a usage for a span, each part of it in its own period.
    pub fn spend(&mut self, calendar: Calendar, usage: &Tally<(FlavorName, ResourceName)>, mut span: Range<Time>) {
        while !span.is_empty() && !usage.is_empty() {
            let period = calendar.around(span.start);
            let end = period.end.min(span.end);
            let (_, spent) = self.open(period, span.start);
            usage.iter().for_each(|(slot, amount)| add(spent, slot, Hours::of(amount, end.since(span.start))));
            span.start = end;
        }
    }
}

/// A limit that work cannot start under.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overdraft {
    pub budget: BudgetName,
    pub limit: Limit,
    /// `None` for work without a time limit.
    pub need: Option<Hours>,
    pub left: Hours,
    /// What running work may still use, which is not among those that are left.
    pub promised: Hours,
    pub refill: Option<Time>,
    /// Whether it may run all the same, on quota that nobody else wants.
    pub scavenges: bool,
}

impl Overdraft {
    /// Whether no refill and no end of other work would do.
    pub fn is_for_good(&self) -> bool {
        let most = if self.refill.is_some() { self.limit.hours } else { self.left + self.promised };
        !self.scavenges && (most <= Hours::ZERO || self.need > Some(most))
    }
}

impl fmt::Display for Overdraft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget, limit, left, promised, .. } = self;
        let spell = |hours: Hours| hours.max(Hours::ZERO).spell(&limit.resource);
        self.need.iter().try_for_each(|need| write!(f, "it needs {} hours, and ", spell(*need)))?;
        write!(f, "Budget {budget} has {} left of its {limit}", spell(*left))?;
        if *promised > Hours::ZERO {
            write!(f, ", beside {} that running work may still use", spell(*promised))?;
        }
        match self.refill {
            Some(_) if self.is_for_good() => f.write_str(", so no refill is enough"),
            Some(at) => write!(f, ", until its refill at {at}"),
            None => f.write_str(", and no refill"),
        }?;
        f.write_str(if self.scavenges { ", so it runs only on quota that is idle" } else { "" })
    }
}

/// How one limit stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Balance {
    pub limit: Limit,
    pub spent: Hours,
    /// What running work may still use by its time limits.
    pub promised: Hours,
    /// What is charged now.
    pub rate: Amount,
}

impl Balance {
    pub fn is_spent(&self) -> bool {
        self.spent >= self.limit.hours
    }

    /// When it is spent if the charge stays as it is.
    pub fn spent_at(&self, now: Time) -> Option<Time> {
        (self.limit.hours - self.spent).last(self.rate).map(|span| now + span)
    }
}

/// What the Budgets above some work ask of it.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// Whether its LocalQueue has one of its own.
    pub has_payer: bool,
    /// Whether its time limit counts.
    pub is_limited: bool,
    pub default_limit: Option<Duration>,
}
