//! What each LocalQueue has used, with the past counting for less: usage-based fair sharing.
//!
//! The figure moves towards what the LocalQueue holds, by half the gap in each half-life. It is
//! worked out from the last change, so nothing is sampled.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::Engine;
use super::books::Sign;
use super::policy::{Rules, Weight};
use super::quota::Score;
use super::units::{LocalQueueName, ResourceName, Resources, Time};

/// A decayed usage, in units of each resource.
pub type Consumed = BTreeMap<ResourceName, f64>;

#[derive(Debug, Default)]
struct Account {
    /// `None` if it is known only from its work.
    weight: Option<Weight>,
    consumed: Consumed,
    /// When that was so, and what it has held since. Both are unknown for an account that is new.
    at: Option<Time>,
    held: Option<Resources>,
    holds: Resources,
}

impl Account {
    fn at(&self, now: Time, half_life: Duration) -> Consumed {
        let passed = self.at.map_or(Duration::ZERO, |at| now.since(at));
        decay(&self.consumed, self.held.as_ref().unwrap_or(&self.holds), passed, half_life)
    }
}

fn decay(consumed: &Consumed, held: &Resources, passed: Duration, half_life: Duration) -> Consumed {
    let kept = 0.5_f64.powf(passed.div_duration_f64(half_life));
    let mut after: Consumed = consumed.iter().map(|(name, units)| (name.clone(), units * kept)).collect();
    for (name, amount) in held.iter() {
        *after.entry(name.clone()).or_default() += amount.millis() as f64 / 1000.0 * (1.0 - kept);
    }
    after
}

#[derive(Debug, Default)]
pub(super) struct Accounts {
    accounts: HashMap<LocalQueueName, Account>,
    changed: BTreeSet<LocalQueueName>,
}

impl Accounts {
    pub fn post(&mut self, name: &LocalQueueName, sign: Sign, amounts: &Resources) {
        sign.apply(&mut self.accounts.entry(name.clone()).or_default().holds, amounts);
        self.changed.insert(name.clone());
    }

    /// Dates the changes since the last call.
    pub fn settle(&mut self, now: Time, rules: &Rules) {
        while let Some(name) = self.changed.pop_first() {
            let Some(account) = self.accounts.get_mut(&name) else { continue };
            account.consumed = account.at(now, rules.usage_half_life);
            (account.at, account.held) = (Some(now), Some(account.holds.clone()));
            if account.weight.is_none() && account.holds.is_empty() {
                self.accounts.remove(&name);
            }
        }
    }

    /// Its largest part of any resource of its queue, over its weight. The lowest goes first.
    ///
    /// It looks a little ahead, so that each admission counts at once and a burst is shared too.
    pub fn score(&self, name: &LocalQueueName, capacities: &Resources, now: Time, rules: &Rules) -> Score {
        let Some(account) = self.accounts.get(name) else { return Score(0.0) };
        let half_life = rules.usage_half_life;
        let soon = decay(&account.at(now, half_life), &account.holds, half_life / 12, half_life);
        let offered = capacities.iter().filter(|(_, all)| all.millis() > 0);
        let parts = offered.filter_map(|(name, all)| Some(soon.get(name)? * 1000.0 / all.millis() as f64));
        match account.weight.unwrap_or_default().0 {
            0.0 => Score(f64::INFINITY),
            weight => Score(parts.fold(0.0, f64::max) / weight),
        }
    }
}

impl Engine {
    /// Starts to keep a LocalQueue's usage, from what was stored of it, or changes its weight.
    pub fn open_account(&mut self, name: &LocalQueueName, weight: Weight, stored: Option<(Consumed, Time)>) {
        let Accounts { accounts, changed } = &mut self.books.accounts;
        let account = accounts.entry(name.clone()).or_default();
        let before = account.weight.replace(weight);
        if let (None, Some((consumed, at))) = (before, stored) {
            (account.consumed, account.at, account.held) = (consumed, Some(at), None);
        }
        changed.insert(name.clone());
    }

    pub fn close_account(&mut self, name: &LocalQueueName) {
        if let Some(account) = self.books.accounts.accounts.get_mut(name) {
            account.weight = None;
            self.books.accounts.changed.insert(name.clone());
        }
    }

    /// `None` unless its account is open.
    pub fn consumed(&self, name: &LocalQueueName, now: Time) -> Option<Consumed> {
        let account = self.books.accounts.accounts.get(name).filter(|account| account.weight.is_some())?;
        Some(account.at(now, self.rules.usage_half_life))
    }
}
