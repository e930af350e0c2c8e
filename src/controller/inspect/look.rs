//! What a new operator makes of a snapshot of the cache, and what it foresees.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::feed::{EachKind, Sight};
use super::{stored, strangers};
use crate::api::builtin::PodDisruptionBudget;
use crate::controller::cache::Cache;
use crate::controller::input::{self, Edit, Tracked};
use crate::controller::operator::Operator;
use crate::controller::step::Task;
use crate::controller::world::World;
use crate::controller::{Settings, workload};
use crate::engine::explain::{Branch, Forecast, Term};
use crate::engine::units::{Time, WorkloadId};

pub struct Snapshot {
    pub(super) cache: Cache,
    pub(super) settings: Settings,
    pub(super) sight: Sight,
    pub(super) now: Time,
    pub(super) arrivals: u64,
}

pub struct Look {
    pub(super) world: World,
    pub(super) sight: Sight,
    /// As the API has them, without the decisions of this look.
    pub(super) branches: Vec<Branch>,
    pub(super) places: HashMap<Task, (usize, usize)>,
    pub(super) forecast: Forecast,
    /// What every answer must say about how far it can be trusted.
    pub(super) caveats: Vec<String>,
}

/// Tells an operator of all that is in its cache already.
struct Replay<'a>(&'a mut Operator);

impl EachKind for Replay<'_> {
    fn visit<T: Tracked>(&mut self) {
        for object in T::store(&mut self.0.world.cache).all().cloned().collect::<Vec<_>>() {
            T::changed(self.0, Edit { key: object.meta.key(), old: None, new: Some(object) });
        }
    }
}

impl Snapshot {
    pub(super) fn operator(&self, cache: Cache) -> Operator {
        let mut operator = Operator::new(self.settings);
        (operator.world.cache, operator.world.now, operator.arrivals) = (cache, self.now, self.arrivals);
        operator
    }

    fn restart(&self) -> (World, Vec<Branch>) {
        let mut operator = self.operator(self.cache.clone());
        input::each_kind(&mut Replay(&mut operator));
        Replay(&mut operator).visit::<PodDisruptionBudget>();
        for object in self.cache.workloads.all().filter(|object| strangers::undescribed(object).is_some()) {
            operator.stirred.remove(&Task::Workload(object.meta.key()));
        }
        match self.sight.is_whole() {
            true => operator.restate_stirred(),
            false => stored::charge_queues(&mut operator.world),
        }
        let queues: Vec<_> = self.cache.cluster_queues.all().map(|queue| (*queue.meta.name).into()).collect();
        let cohorts: Vec<_> = self.cache.cohorts.all().map(|cohort| (*cohort.meta.name).into()).collect();
        let branches = operator.world.engine.branches(&queues, &cohorts);
        if self.sight.is_whole() {
            operator.deliberate();
            // An admission outdates the figures in the reasons that were found before it.
            if let Some(at) =
                operator.world.engine.next_deadline().filter(|at| at.since(self.now) <= Duration::from_secs(1))
            {
                operator.world.now = at.max(self.now);
                operator.deliberate();
            }
        }
        (operator.world, branches)
    }

    /// The forecast ends after `patience`, or once all of `wanted` have started if there are any.
    pub(super) fn look_for(self, wanted: &[Task], patience: Duration) -> Look {
        let (mut world, branches) = self.restart();
        let mut forecast = Forecast::default();
        let terms = terms(&world);
        if world.engine.has_a_future(&terms) {
            let waiting =
                wanted.iter().filter_map(|task| world.records.get(task)).filter(|record| record.line.is_some());
            let (ids, began): (Vec<WorkloadId>, _) = (waiting.map(|record| record.id).collect(), Instant::now());
            let is_open = |so_far: &Forecast| wanted.is_empty() || ids.iter().any(|id| !so_far.starts.contains_key(id));
            if is_open(&forecast) {
                forecast = world.engine.forecast(&terms, |so_far| is_open(so_far) && began.elapsed() < patience);
                // The same cache gives the same ids.
                world = self.restart().0;
            }
        }
        let places = match self.sight.is_whole() {
            true => {
                let places = world.engine.places().into_iter();
                places.filter_map(|(id, place)| Some((world.records.task(id)?.clone(), place))).collect()
            }
            false => stored::places(&world.cache),
        };
        let mut caveats = self.sight.caveats();
        caveats.extend(strangers::caveat(&world.cache).filter(|_| self.sight.is_whole()));
        Look { world, sight: self.sight, branches, places, forecast, caveats }
    }

    /// It spends at most `patience` on estimating starts.
    pub fn look(self, patience: Duration) -> Look {
        self.look_for(&[], patience)
    }
}

fn terms(world: &World) -> HashMap<WorkloadId, Term> {
    let terms = world.cache.workloads.all().filter_map(|object| {
        let record = world.records.get(&Task::Workload(object.meta.key())).filter(|record| record.entry.is_some())?;
        Some((record.id, workload::facts(world, object).term))
    });
    terms.collect()
}

impl Look {
    pub fn now(&self) -> Time {
        self.world.now
    }
}
