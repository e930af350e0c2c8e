//! Sums up what became of some jobs of a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::curve::Curve;
use super::figures::{Figures, Number, OfFlavor, Recorded, Waits};
use super::replay::{Fate, Outcome};
use super::route::Route;
use super::trace::{Row, Trace};
use crate::engine::units::{Amount, FlavorName, ResourceName, Time};
use crate::engine::workload::Usage;

pub struct Played<'a> {
    pub trace: &'a Trace,
    pub routes: &'a [Route],
    pub outcomes: &'a [Outcome],
    /// Those that any job asks for.
    pub resources: BTreeSet<&'a ResourceName>,
    pub end: Time,
}

/// How much of something was held over time, and how much of that was thrown away.
#[derive(Clone)]
struct Held {
    curve: Curve,
    lost: f64,
}

/// From when to when it was in the queue, each time.
fn spells(row: &Row, outcome: &Outcome) -> impl Iterator<Item = (Time, Time)> {
    let queued = std::iter::once(row.submit).chain(outcome.runs.iter().map(|run| run.1));
    queued.zip(outcome.runs.iter().map(|run| run.0)).filter(|(from, to)| from < to)
}

/// `None` for a job that is stuck.
fn wait(row: &Row, outcome: &Outcome) -> Option<Duration> {
    (outcome.fate != Fate::Waiting).then(|| spells(row, outcome).map(|(from, to)| to.since(from)).sum())
}

fn flavors_of(usage: &Usage) -> impl Iterator<Item = &FlavorName> {
    let mut last = None;
    usage.iter().map(|((flavor, _), _)| flavor).filter(move |flavor| last.replace(*flavor) != Some(flavor))
}

impl Played<'_> {
    fn each(&self, jobs: &[usize]) -> impl Iterator<Item = (&Row, &Outcome)> {
        jobs.iter().map(|job| (&self.trace.rows[*job], &self.outcomes[*job]))
    }

    pub fn figures(&self, jobs: &[usize], quota: &Usage) -> Figures {
        let mut figures = Figures { workloads: jobs.len(), waiting: Curve::until(self.end), ..Figures::default() };
        let (mut waits, mut queueing) = (Vec::new(), Vec::new());
        for (row, outcome) in self.each(jobs) {
            *match outcome.fate {
                Fate::Finished => &mut figures.finished,
                Fate::OutOfTime => &mut figures.timed_out,
                Fate::Terminated => &mut figures.terminated,
                Fate::Waiting => &mut figures.stuck,
            } += 1;
            figures.evictions += outcome.preempted_for.len();
            figures.moves += outcome.moves.len();
            figures.stops += outcome.stops;
            figures.scattered += usize::from(outcome.is_scattered);
            figures.work_lost_seconds.0 += outcome.lost.as_secs_f64();
            if let Some(wait) = wait(row, outcome) {
                figures.node_wait_seconds.0 += outcome.lacked_nodes.as_secs_f64();
                waits.push(wait);
                queueing.extend(spells(row, outcome).flat_map(|(from, to)| [(from, 1), (to, -1)]));
            }
        }
        queueing.sort_unstable();
        queueing.into_iter().for_each(|(at, change)| figures.waiting.shift(at, Amount::units(change)));
        figures.total_wait_seconds = Number(waits.iter().map(Duration::as_secs_f64).fold(0.0, |sum, wait| sum + wait));
        figures.wait_seconds = Waits::of(waits);
        figures.flavors = self.jobs_by_flavor(jobs);
        figures.recorded = self.recorded(jobs);
        self.add_amounts(&mut figures, jobs, quota);
        figures
    }

    fn jobs_by_flavor(&self, jobs: &[usize]) -> BTreeMap<String, OfFlavor> {
        let mut all: BTreeMap<&FlavorName, (Vec<Duration>, usize)> = BTreeMap::new();
        for (row, outcome) in self.each(jobs) {
            let preempted = outcome.holdings.iter().filter(|it| it.was_preempted);
            preempted.flat_map(|it| flavors_of(&it.usage)).for_each(|flavor| all.entry(flavor).or_default().1 += 1);
            if let Some((last, wait)) = outcome.holdings.last().zip(wait(row, outcome)) {
                flavors_of(&last.usage).for_each(|flavor| all.entry(flavor).or_default().0.push(wait));
            }
        }
        let each = all.into_iter().map(|(flavor, (waits, evictions))| {
            let (workloads, wait_seconds) = (waits.len(), Waits::of(waits));
            (flavor.to_string(), OfFlavor { workloads, wait_seconds, evictions, ..OfFlavor::default() })
        });
        each.collect()
    }

    fn add_amounts(&self, figures: &mut Figures, jobs: &[usize], quota: &Usage) {
        let runs = self.each(jobs).flat_map(|(_, outcome)| outcome.runs.iter().zip(&outcome.holdings));
        let mut changes = Vec::from_iter(runs.flat_map(|((from, to), it)| [(*from, true, it), (*to, false, it)]));
        changes.sort_by_key(|(at, begins, _)| (*at, *begins));
        let none = Held { curve: Curve::until(self.end), lost: 0.0 };
        let asked = quota.iter().map(|(slot, _)| slot).filter(|(_, resource)| self.resources.contains(resource));
        let mut by_slot = BTreeMap::from_iter(asked.map(|slot| (slot, none.clone())));
        let mut by_resource = BTreeMap::from_iter(self.resources.iter().map(|name| (*name, none.clone())));
        for (at, begins, holding) in changes {
            for (slot, amount) in holding.usage.iter() {
                let of_slot = by_slot.entry(slot).or_insert_with(|| none.clone());
                for held in by_resource.get_mut(&slot.1).into_iter().chain([of_slot]) {
                    held.curve.shift(at, if begins { amount } else { -amount });
                    held.lost += if begins { amount.as_units() * holding.lost.as_secs_f64() } else { 0.0 };
                }
            }
        }
        let mut sums: BTreeMap<&ResourceName, Amount> = BTreeMap::new();
        quota.iter().for_each(|((_, name), amount)| {
            _ = sums.entry(name).and_modify(|sum| *sum = *sum + amount).or_insert(amount)
        });
        for (name, Held { curve, lost }) in by_resource {
            figures.amounts.insert(name.as_str(), sums.get(name).map_or(0.0, |sum| sum.as_units()), curve, lost);
        }
        for (slot @ (flavor, name), Held { curve, lost }) in by_slot {
            let amounts = &mut figures.flavors.entry(flavor.to_string()).or_default().amounts;
            amounts.insert(name.as_str(), quota.get(slot).as_units(), curve, lost);
        }
    }

    fn recorded(&self, jobs: &[usize]) -> Option<Recorded> {
        let waits = self.each(jobs).filter_map(|(row, outcome)| Some((row.waited?, wait(row, outcome))));
        let (real, replayed): (Vec<_>, Vec<_>) = waits.unzip();
        let counts = self.each(jobs).filter_map(|(row, it)| Some((row.evicted? as usize, it.preempted_for.len())));
        let counts = counts.reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1));
        let replayed = Vec::from_iter(replayed.into_iter().flatten());
        (!real.is_empty() || counts.is_some()).then(|| Recorded {
            workloads: real.len(),
            stuck: real.len() - replayed.len(),
            wait_seconds: Waits::of(real),
            replayed_wait_seconds: Waits::of(replayed),
            evictions: counts.map(|(real, _)| real),
            replayed_evictions: counts.map(|(_, replayed)| replayed),
        })
    }
}
