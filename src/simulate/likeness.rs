//! How far a replay is from what a trace says really happened.

use super::figures::{Figures, Waits};
use super::summary::{Summary, decimal, span};
use super::tables::{ALL, Table};

const TOLERANCE: f64 = 0.1;
/// Kubernetes and Slurm keep times in whole seconds.
const ROUNDING: f64 = 1.0;

struct Pair {
    name: &'static str,
    real: f64,
    replayed: Option<f64>,
    spell: fn(f64) -> String,
    slack: f64,
}

pub struct Likeness {
    pub is_close: bool,
    pub verdict: String,
    pub table: Table,
}

impl Pair {
    fn agrees(&self) -> bool {
        self.replayed.is_some_and(|it| (it - self.real).abs() <= self.slack.max(TOLERANCE * self.real))
    }

    fn row(&self, subject: &str) -> Vec<String> {
        let off = match self.replayed {
            Some(replayed) if (replayed - self.real).abs() <= self.real / 200.0 => String::new(),
            Some(replayed) if self.real > 0.0 => format!("{:+.0}%", 100.0 * (replayed / self.real - 1.0)),
            Some(replayed) => format!("+{}", (self.spell)(replayed)),
            None => "-".into(),
        };
        vec![
            subject.into(),
            self.name.into(),
            (self.spell)(self.real),
            self.replayed.map_or("-".into(), self.spell),
            off,
        ]
    }
}

fn pairs(figures: &Figures) -> Vec<Pair> {
    let Some(recorded) = &figures.recorded else { return Vec::new() };
    let wait = |name, pick: fn(Waits) -> f64| {
        let (real, replayed) = (pick(recorded.wait_seconds?), recorded.replayed_wait_seconds.map(pick));
        Some(Pair { name, real, replayed, spell: span, slack: ROUNDING })
    };
    let count = |name, (real, replayed): (usize, usize)| Pair {
        name,
        real: real as f64,
        replayed: Some(replayed as f64),
        spell: decimal,
        slack: 0.0,
    };
    let all = [
        wait("Median wait", |it| it.median.0),
        wait("P95 wait", |it| it.p95.0),
        recorded.evictions.zip(recorded.replayed_evictions).map(|both| count("Evictions", both)),
        (recorded.stuck > 0).then(|| count("Stuck", (0, recorded.stuck))),
    ];
    all.into_iter().flatten().collect()
}

/// `None` if the trace does not say what happened.
pub fn of(run: &Summary) -> Option<Likeness> {
    let queues = run.queues.iter().map(|(name, figures)| (name.as_str(), figures));
    let subjects = queues.chain((run.queues.len() > 1).then_some((ALL, &run.all)));
    let all = Vec::from_iter(subjects.flat_map(|(name, figures)| pairs(figures).into_iter().map(move |it| (name, it))));
    let (close, count) = (all.iter().filter(|(_, pair)| pair.agrees()).count(), all.len());
    let (is_close, within) = (close == count, format!("within {:.0}% of what really happened", 100.0 * TOLERANCE));
    let verdict = match is_close {
        true => format!("all {count} figures are {within}"),
        false => format!(
            "{close} of {count} figures are {within}; if this is the configuration that it ran under, \
             trust no change that is smaller than their gaps"
        ),
    };
    let heading = ["Queue", "Measure", "Recorded", "Replayed", "Off by"].map(String::from).to_vec();
    let rows = [heading].into_iter().chain(all.iter().map(|(name, pair)| pair.row(name))).collect();
    (count > 0).then_some(Likeness {
        is_close,
        verdict,
        table: Table { title: "Against what really happened", labels: 2, rows },
    })
}
