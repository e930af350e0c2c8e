//! The gauges of Budgets, and of the record of runs.

use super::gauges::Gauges;
use super::registries::{Labels, Registries, labels};
use crate::engine::budget::Balance;
use crate::engine::units::Time;
use crate::state::State;

pub struct Hours {
    now: Time,
    /// With the next refill.
    balances: Vec<(Labels, Balance, Time)>,
    bytes: u64,
    unstored: u64,
    lost: u64,
}

impl Hours {
    pub fn of(state: &State) -> Self {
        let balances = state.cache.budgets.all().flat_map(|budget| {
            let (period, all) = state.engine.balances(&(*budget.meta.name).into(), state.now).unwrap_or_default();
            all.into_iter().map(move |balance| {
                let (limit, name) = (&balance.limit, &*budget.meta.name);
                let flavor = limit.flavor.as_ref().map_or("", |flavor| flavor.as_str());
                (
                    labels([("budget", name), ("flavor", flavor), ("resource", limit.resource.as_str())]),
                    balance,
                    period.end,
                )
            })
        });
        let log = &state.runs.log;
        let unstored = if log.is_kept { log.added() - log.stored() } else { 0 };
        Self { now: state.now, balances: balances.collect(), bytes: log.bytes, unstored, lost: log.lost }
    }

    pub fn register(self, to: &mut Registries) {
        let mut gauges = |name, help| Gauges::new(to.muster(), name, help);
        let limit = gauges("budget_limit_hours", "The hours that a limit of a Budget grants in each period");
        let spent = gauges("budget_spent_hours", "Those of them that are spent");
        let promised = gauges("budget_promised_hours", "What running work may still use of them, by its time limits");
        let lasts =
            gauges("budget_seconds_left", "How long the rest lasts at the present charge; +Inf if until the refill");
        for (at, balance, refill) in self.balances {
            limit.set(at.clone(), balance.limit.hours.as_units());
            spent.set(at.clone(), balance.spent.as_units());
            promised.set(at.clone(), balance.promised.as_units());
            let end = if balance.is_spent() { Some(self.now) } else { balance.spent_at(self.now) };
            lasts.set(
                at,
                end.filter(|end| *end < refill).map_or(f64::INFINITY, |end| end.since(self.now).as_secs_f64()),
            );
        }
        gauges("history_bytes", "What the record of runs takes").set(Labels::new(), self.bytes as f64);
        gauges("history_unstored_runs", "Runs that have ended and are not stored yet")
            .set(Labels::new(), self.unstored as f64);
        gauges("history_lost_runs", "Runs that this leader has given up storing").set(Labels::new(), self.lost as f64);
    }
}
