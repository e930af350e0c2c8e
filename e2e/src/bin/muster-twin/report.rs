//! What the trials went through, and which of them differed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::step::Step;

#[derive(Default)]
pub struct Report {
    steps: BTreeMap<String, usize>,
    endings: BTreeMap<String, usize>,
    differing: BTreeSet<u64>,
}

impl Report {
    /// Twins that differed have no common ending.
    pub fn record(&mut self, seed: u64, steps: &[Step], ending: Option<String>) {
        for step in steps {
            *self.steps.entry(step.name()).or_default() += 1;
        }
        match ending {
            Some(ending) => *self.endings.entry(ending).or_default() += 1,
            None => drop(self.differing.insert(seed)),
        }
    }

    pub fn is_clean(&self) -> bool {
        self.differing.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, counts) in [("Steps", &self.steps), ("Endings", &self.endings)] {
            let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
            writeln!(f, "{title}: {}", counts.join(", "))?;
        }
        writeln!(f, "{} twins went alike, and {} did not", self.endings.values().sum::<usize>(), self.differing.len())?;
        if !self.is_clean() {
            writeln!(f, "Their seeds: {:?}", self.differing)?;
        }
        Ok(())
    }
}
