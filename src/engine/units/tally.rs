//! A small sorted map from keys to amounts, with the arithmetic that quota needs.

use std::fmt;

use super::{Amount, ResourceName};

/// Most have no more keys than this.
const FEW: usize = 4;

/// A missing key reads as zero. A stated zero is kept, because Kubernetes tells the two apart.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tally<K>(Vec<(K, Amount)>);

pub type Resources = Tally<ResourceName>;

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// The derived `clone_from` would not use the memory that is there.
impl<K: Clone> Clone for Tally<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    fn clone_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}

impl<K: Ord + Clone> Tally<K> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, Amount)> {
        self.0.iter().map(|(key, amount)| (key, *amount))
    }

    pub fn stated(&self, key: &K) -> Option<Amount> {
        self.find(key).ok().map(|at| self.0[at].1)
    }

    pub fn get(&self, key: &K) -> Amount {
        self.stated(key).unwrap_or_default()
    }

    pub fn set(&mut self, key: &K, amount: Amount) {
        *self.entry(key) = amount;
    }

    pub fn add_to(&mut self, key: &K, amount: Amount) {
        let entry = self.entry(key);
        *entry = *entry + amount;
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(key, amount)| self.add_to(key, amount));
    }

    /// Subtracts, and forgets what came to zero so that running totals do not collect old keys.
    pub fn subtract(&mut self, other: &Self) {
        other.iter().for_each(|(key, amount)| self.add_to(key, -amount));
        self.0.retain(|(_, amount)| *amount != Amount::ZERO);
    }

    /// Takes the larger of the two for every key.
    pub fn raise_to(&mut self, other: &Self) {
        for (key, amount) in other.iter() {
            let entry = self.entry(key);
            *entry = amount.max(*entry);
        }
    }

    /// Takes the smaller of the two for a key that both state, and else the one there is.
    pub fn lower_to(&mut self, other: &Self) {
        for (key, amount) in other.iter() {
            match self.find(key) {
                Ok(at) => self.0[at].1 = amount.min(self.0[at].1),
                Err(at) => self.0.insert(at, (key.clone(), amount)),
            }
        }
    }

    /// Takes the smaller of the two for every key, and forgets those that come to zero.
    pub fn cut_to(&mut self, other: &Self) {
        self.0.retain_mut(|(key, amount)| {
            *amount = other.get(key).min(*amount);
            *amount != Amount::ZERO
        });
    }

    /// Takes from `defaults` the keys that are not stated here.
    pub fn fill_from(&mut self, defaults: &Self) {
        for (key, amount) in defaults.iter() {
            if let Err(at) = self.find(key) {
                self.0.insert(at, (key.clone(), amount));
            }
        }
    }

    pub fn map(&self, change: impl Fn(&K, Amount) -> Amount) -> Self {
        Self(self.iter().map(|(key, amount)| (key.clone(), change(key, amount))).collect())
    }

    pub fn filter(&self, keep: impl Fn(&K) -> bool) -> Self {
        Self(self.0.iter().filter(|(key, _)| keep(key)).cloned().collect())
    }

    pub fn times(&self, count: u32) -> Self {
        self.map(|_, amount| amount * count)
    }

    /// Whether no key of `other` is larger than here.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(key, amount)| amount <= self.get(key))
    }

    fn find(&self, key: &K) -> Result<usize, usize> {
        self.0.binary_search_by(|(known, _)| known.cmp(key))
    }

    fn entry(&mut self, key: &K) -> &mut Amount {
        let at = self.find(key).unwrap_or_else(|at| {
            self.0.reserve_exact(1);
            self.0.insert(at, (key.clone(), Amount::ZERO));
            at
        });
        &mut self.0[at].1
    }
}

/// Amounts of the same key are added up.
impl<K: Ord + Clone> FromIterator<(K, Amount)> for Tally<K> {
    fn from_iter<I: IntoIterator<Item = (K, Amount)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut tally = Self(Vec::with_capacity(entries.size_hint().1.unwrap_or(0).min(FEW)));
        entries.for_each(|(key, amount)| tally.add_to(&key, amount));
        tally
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> = self.iter().map(|(name, amount)| format!("{} {name}", amount.spell(name))).collect();
        f.write_str(&parts.join(", "))
    }
}
