//! What each LocalQueue has used, with the past counting for less: usage-based fair sharing.
//!
//! The figure moves towards what the LocalQueue uses, by half the gap in each half-life. It is
//! worked out from the last change, so nothing is sampled.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use crate::engine::policy::{Rules, Weight};
use crate::engine::quota::Score;
use crate::engine::units::{LocalQueueName, ResourceName, Resources, Sign, Time};

/// A decayed usage, in units of each resource.
pub type Consumed = BTreeMap<ResourceName, f64>;

#[derive(Debug, Default)]
struct Account {
    /// `None` if it is known only from its work.
    weight: Option<Weight>,
    consumed: Consumed,
    /// When that was so, and what it has used since. Both are unknown for an account that is new.
    at: Option<Time>,
    used: Option<Resources>,
    uses: Resources,
}

impl Account {
    fn at(&self, now: Time, half_life: Duration) -> Consumed {
        let passed = self.at.map_or(Duration::ZERO, |at| now.since(at));
        decay(&self.consumed, self.used.as_ref().unwrap_or(&self.uses), passed, half_life)
    }
}

fn decay(consumed: &Consumed, used: &Resources, passed: Duration, half_life: Duration) -> Consumed {
    let kept = 0.5_f64.powf(passed.div_duration_f64(half_life));
    let mut after: Consumed = consumed.iter().map(|(name, units)| (name.clone(), units * kept)).collect();
    for (name, amount) in used.iter() {
        *after.entry(name.clone()).or_default() += amount.as_units() * (1.0 - kept);
    }
    after
}

#[derive(Debug, Default)]
pub struct Accounts {
    accounts: HashMap<LocalQueueName, Account>,
    changed: BTreeSet<LocalQueueName>,
}

impl Accounts {
    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    pub fn post(&mut self, name: &LocalQueueName, sign: Sign, amounts: &Resources) {
        sign.apply(&mut self.accounts.entry(name.clone()).or_default().uses, amounts);
        self.changed.insert(name.clone());
    }

    /// Dates the changes since the last call.
    pub fn settle(&mut self, now: Time, rules: &Rules) {
        while let Some(name) = self.changed.pop_first() {
            let Some(account) = self.accounts.get_mut(&name) else { continue };
            account.consumed = account.at(now, rules.usage_half_life);
            (account.at, account.used) = (Some(now), Some(account.uses.clone()));
            if account.weight.is_none() && account.uses.is_empty() {
                self.accounts.remove(&name);
            }
        }
    }

    /// Its largest part of any resource of its queue, over its weight. The lowest goes first.
    ///
    /// It looks a little ahead, so that each admission counts at once and a burst is shared too.
    pub fn score(&self, name: &LocalQueueName, capacities: &Resources, now: Time, rules: &Rules) -> Score {
        let Some(account) = self.accounts.get(name) else { return Score::default() };
        let half_life = rules.usage_half_life;
        let soon = decay(&account.at(now, half_life), &account.uses, half_life / 12, half_life);
        let offered = capacities.iter().filter(|(_, all)| all.millis() > 0);
        let parts = offered.filter_map(|(name, all)| Some(soon.get(name)? * 1000.0 / all.millis() as f64));
        match account.weight.unwrap_or_default().0 {
            0.0 => Score::from(f64::INFINITY),
            weight => Score::from(parts.fold(0.0, f64::max) / weight),
        }
    }

    pub fn open(&mut self, name: &LocalQueueName, weight: Weight, stored: Option<(Consumed, Time)>) {
        let account = self.accounts.entry(name.clone()).or_default();
        if let (None, Some((consumed, at))) = (account.weight.replace(weight), stored) {
            (account.consumed, account.at, account.used) = (consumed, Some(at), None);
        }
        self.changed.insert(name.clone());
    }

    pub fn close(&mut self, name: &LocalQueueName) {
        if let Some(account) = self.accounts.get_mut(name) {
            account.weight = None;
            self.changed.insert(name.clone());
        }
    }

    pub fn consumed(&self, name: &LocalQueueName, now: Time, rules: &Rules) -> Option<Consumed> {
        let account = self.accounts.get(name).filter(|account| account.weight.is_some())?;
        Some(account.at(now, rules.usage_half_life))
    }
}
