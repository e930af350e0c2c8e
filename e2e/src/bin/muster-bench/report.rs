//! One scenario's figures side by side, as a table and as JSON.

use std::fmt;

use serde_json::{Value, json};

use crate::{
    figures::{Figure, Figures, rounded},
    scenarios::{Scenario, Size},
};

pub struct Comparison {
    pub scenario: Scenario,
    size: Size,
    /// Empty if the run failed.
    pub muster: Figures,
    pub peer: Option<(String, Figures)>,
}

pub struct Row<'a> {
    pub name: &'a str,
    pub muster: Option<&'a Figure>,
    pub peer: Option<&'a Figure>,
}

impl Row<'_> {
    pub fn advantage(&self) -> Option<f64> {
        self.muster?.advantage(self.peer?)
    }
}

impl Comparison {
    pub fn new(scenario: Scenario, size: Size) -> Self {
        Self { scenario, size, muster: Figures::default(), peer: None }
    }

    pub fn title(&self) -> String {
        format!("{}: {}", self.scenario, self.size)
    }

    /// Muster's figures, and then those that only the peer has.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let peer = self.peer.as_ref().map(|(_, figures)| figures);
        let theirs = peer.into_iter().flat_map(|peer| &peer.0).filter(|figure| self.muster.get(&figure.name).is_none());
        self.muster.0.iter().chain(theirs).map(move |Figure { name, .. }| Row {
            name,
            muster: self.muster.get(name),
            peer: peer.and_then(|peer| peer.get(name)),
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |name: &str, [muster, peer, advantage]: [&str; 3]| match self.peer {
            Some(_) => writeln!(f, "{name:<56}{muster:>12}{peer:>12}{advantage:>14}"),
            None => writeln!(f, "{name:<56}{muster:>12}"),
        };
        line(&self.title(), ["Muster", self.peer.as_ref().map_or("", |(name, _)| name), "times better"])?;
        self.rows().try_for_each(|row| {
            let cells = [row.muster.map(Figure::text), row.peer.map(Figure::text), row.advantage().map(rounded)];
            line(&format!("  {}", row.name), cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")))
        })
    }
}

pub fn json(comparisons: &[Comparison]) -> String {
    let figure = |row: Row| {
        json!({
            "name": row.name,
            "unit": row.muster.or(row.peer).map(|figure| figure.unit.symbol()),
            "muster": row.muster.map(|figure| figure.value),
            "peer": row.peer.map(|figure| figure.value),
            "timesBetter": row.advantage(),
        })
    };
    let scenarios = comparisons.iter().map(|comparison| {
        json!({
            "scenario": comparison.scenario.to_string(),
            "workloads": comparison.size.workloads,
            "queues": comparison.size.queues,
            "peer": comparison.peer.as_ref().map(|(name, _)| name),
            "figures": comparison.rows().map(figure).collect::<Value>(),
        })
    });
    format!("{:#}\n", scenarios.collect::<Value>())
}
