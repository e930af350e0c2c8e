//! The outcomes of the trials, and the targets that they are held to.

use std::{collections::BTreeMap, fmt};

/// Error B must stay below this share of all clusters. Error A must not occur.
const ERROR_B_PERCENT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Released, and the scheduler bound every pod.
    Bound,
    /// Error A: released, and the scheduler left a pod unbound.
    Stranded,
    /// Held, and there is no placement.
    RightlyHeld,
    /// Error B: held, though the scheduler binds the same pods unaided.
    HeldThoughSchedulable,
    /// Error B: held, though the scheduler binds them where the search pins them.
    HeldThoughPlaceable,
}

use Outcome::*;

const ERROR_B: &[Outcome] = &[HeldThoughSchedulable, HeldThoughPlaceable];

impl Outcome {
    pub fn is_error(self) -> bool {
        !matches!(self, Bound | RightlyHeld)
    }
}

pub struct Report(pub BTreeMap<u64, Outcome>);

impl Report {
    pub fn meets_targets(&self) -> bool {
        self.seeds(&[Stranded]).is_empty() && self.seeds(ERROR_B).len() * 100 < ERROR_B_PERCENT * self.0.len()
    }

    fn seeds(&self, outcomes: &[Outcome]) -> Vec<u64> {
        self.0.iter().filter(|(_, outcome)| outcomes.contains(outcome)).map(|(&seed, _)| seed).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (all, released) = (self.0.len(), self.seeds(&[Bound, Stranded]).len());
        writeln!(f, "{all} clusters: Muster released {released} gangs and held {}", all - released)?;
        let below = format!("under {ERROR_B_PERCENT}%");
        for (error, outcomes, target) in [
            ("A, released but not all bound", &[Stranded][..], "0"),
            ("B, held but would have fitted", ERROR_B, &below),
        ] {
            let count = self.seeds(outcomes).len();
            writeln!(f, "Error {error}: {count} ({:.1}%, target {target})", 100.0 * count as f64 / all as f64)?;
        }
        for (outcome, meaning) in [
            (Stranded, "A"),
            (HeldThoughSchedulable, "B, bound by the scheduler unaided"),
            (HeldThoughPlaceable, "B, bound only when pinned"),
        ] {
            let seeds = self.seeds(&[outcome]);
            if !seeds.is_empty() {
                writeln!(f, "Seeds of error {meaning}: {seeds:?}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stranded_gang_or_two_percent_held_wrongly_misses_the_targets() {
        let meets = |count, error| {
            Report((0..200).map(|seed| (seed, if seed < count { error } else { Bound })).collect()).meets_targets()
        };
        assert!(meets(3, HeldThoughPlaceable));
        assert!(!meets(4, HeldThoughSchedulable));
        assert!(!meets(1, Stranded));
    }
}
