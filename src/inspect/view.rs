//! What a new operator makes of a snapshot of the cache, and what it foresees.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::{Name, Place};
use super::feed::Access;
use super::recent::Recorded;
use super::shell::Shell;
use super::stored;
use super::undescribed::{self, undescribed};
use crate::api::budget::Budget;
use crate::api::builtin::PodDisruptionBudget;
use crate::api::kueue::{ClusterQueue, Cohort, ResourceFlavor, Topology};
use crate::api::{Body, Meta, Object, Uid, Workload};
use crate::engine::explain::{Branch, Map};
use crate::engine::placement::Flavor;
use crate::engine::units::{Time, WorkloadId};
use crate::engine::workload::{Charged, Shape};
use crate::operator::Clock;
use crate::operator::decisions::run_engine;
use crate::operator::model::Model;
use crate::operator::restate::restate_changed;
use crate::operator::watched::{EachKind, Tracked, each_required};
use crate::operator::watches::awaited;
use crate::reconcile::owners::shared::{Pods, demand};
use crate::reconcile::standing::Standing;
use crate::reconcile::workload::facts::{self, facts};
use crate::reconcile::workload::standing::standing;
use crate::settings::Settings;
use crate::simulate::forecast::{self, Forecast};
use crate::state::{Cache, Parked, State, Task};

/// The UID of a Workload that exists only in a snapshot begins so.
pub const UNBORN: &str = "for-";

#[derive(Clone)]
pub struct Snapshot {
    pub cache: Cache,
    pub settings: Settings,
    pub access: Access,
    pub now: Time,
    pub arrivals: u64,
    pub recorded: Arc<Recorded>,
    /// Why no leader is deciding.
    pub outage: Option<String>,
    pub reader: Reader,
}

/// Whom the answers are for.
#[derive(Clone, Default)]
pub struct Reader {
    pub shell: Shell,
    /// The only Workloads that may be named, unless all may.
    pub knows: Option<HashSet<Uid>>,
    pub most_holders: Option<usize>,
}

pub struct View {
    pub state: State,
    pub access: Access,
    /// As the API has them, without the decisions of this look.
    pub branches: Vec<Branch>,
    /// With those decisions. There are none unless all can be seen.
    pub maps: Vec<Map>,
    pub places: HashMap<Task, Place>,
    pub outage: Option<String>,
    pub reader: Reader,
    pub forecast: Forecast,
    pub recorded: Arc<Recorded>,
    /// What every answer must say about how far it can be trusted.
    pub caveats: Vec<String>,
}

/// Tells an operator of all that is in its cache already.
struct Replay<'a>(&'a mut Model);

impl EachKind for Replay<'_> {
    fn visit<T: Tracked>(&mut self) {
        T::HANDLER.replay(self.0);
    }
}

impl Snapshot {
    pub fn of_leader(cache: Cache, settings: Settings) -> Self {
        let (access, now, recorded) = (Access::default(), Clock::Wall.now(), Arc::default());
        Self { cache, settings, access, now, arrivals: 0, recorded, outage: None, reader: Reader::default() }
    }

    pub fn model(&self, cache: Cache) -> Model {
        let mut model = Model::new(self.settings, awaited(self.settings.kinds));
        (model.state.cache, model.state.now, model.arrivals) = (cache, self.now, self.arrivals);
        model
    }

    fn restart(&self) -> (State, Vec<Branch>) {
        let mut model = self.model(self.cache.clone());
        each_required(&mut Replay(&mut model));
        Replay(&mut model).visit::<PodDisruptionBudget>();
        Replay(&mut model).visit::<Topology>();
        Replay(&mut model).visit::<Budget>();
        // Nodes that cannot be seen would count as none.
        for flavor in self.cache.flavors.all().filter(|_| !self.access.is_whole()) {
            let as_written = Flavor { follows: None, ..flavor.body.spec.to_engine(&flavor.meta) };
            model.state.engine.set_flavor(&(*flavor.meta.name).into(), Some(as_written));
        }
        for object in self.cache.workloads.all().filter(|object| undescribed(&self.cache, object).is_some()) {
            model.changed.remove(&Task::Workload(object.meta.key()));
        }
        match self.access.is_whole() {
            true => restate_changed(&mut model),
            false => stored::charge_queues(&mut model.state),
        }
        let queues: Vec<_> = self.cache.cluster_queues.all().map(|queue| (*queue.meta.name).into()).collect();
        let cohorts: Vec<_> = self.cache.cohorts.all().map(|cohort| (*cohort.meta.name).into()).collect();
        let branches = model.state.engine.branches(&queues, &cohorts);
        if self.access.is_whole() {
            run_engine(&mut model);
            // An admission outdates the figures in the reasons that were found before it.
            if let Some(at) =
                model.state.engine.next_deadline().filter(|at| at.since(self.now) <= Duration::from_secs(1))
            {
                model.state.engine.set_reasons_read(true);
                model.state.now = at.max(self.now);
                run_engine(&mut model);
            }
        }
        (model.state, branches)
    }

    /// The forecast ends after `timeout`, or once all of `wanted` have started if there are any.
    pub fn view(self, wanted: &[Task], timeout: Duration) -> View {
        let (mut state, branches) = self.restart();
        let mut forecast = Forecast::default();
        let lifetimes = HashMap::from_iter(state.cache.workloads.all().filter_map(|object| {
            let record = state.records.of_workload(&object.meta).filter(|record| record.count.is_some())?;
            Some((record.id, facts(&state, object).lifetime))
        }));
        if self.outage.is_none() && !timeout.is_zero() && forecast::has_a_future(&state.engine, &lifetimes) {
            let waiting =
                wanted.iter().filter_map(|task| state.records.get(task)).filter(|record| record.line.is_some());
            let (ids, began): (Vec<WorkloadId>, _) = (waiting.map(|record| record.id).collect(), Instant::now());
            let is_open = |so_far: &Forecast| wanted.is_empty() || ids.iter().any(|id| !so_far.starts.contains_key(id));
            if is_open(&forecast) {
                let movable = movable(&state);
                forecast = forecast::forecast(state.engine, state.now, &lifetimes, movable, |so_far| {
                    is_open(so_far) && began.elapsed() < timeout
                });
                // The same cache gives the same ids.
                state = self.restart().0;
            }
        }
        let places = match self.access.is_whole() {
            true => {
                let places = state.engine.places().into_iter();
                let place = |it: crate::engine::Place| Place { position: it.position, of: it.of, exact: it.is_exact };
                places.filter_map(|(id, it)| Some((state.records.task(id)?.clone(), place(it)))).collect()
            }
            false if self.access.sees(Workload::KIND, "") => stored::places(&state.cache),
            false => HashMap::new(),
        };
        let mut caveats = self.access.caveats();
        caveats.extend(undescribed::caveat(&state.cache).filter(|_| self.access.is_whole()));
        let maps = if self.access.is_whole() { state.engine.maps() } else { Vec::new() };
        let Self { access, recorded, outage, reader, .. } = self;
        View { state, access, branches, maps, places, outage, reader, forecast, recorded, caveats }
    }
}

/// The work that moves or may do so, as it is charged.
fn movable(state: &State) -> HashMap<WorkloadId, Charged> {
    let each = state.cache.workloads.all().filter_map(|object| {
        let admission = object.body.status.reservation().filter(|admission| admission.is_placed())?;
        let may_move =
            object.body.status.is_moving() || state.engine.tuning(&admission.cluster_queue.as_str().into()).movable;
        let (Standing::Charged(mut work) | Standing::ChargedMore(mut work, _)) =
            may_move.then(|| standing(state, object, None, None))?.0
        else {
            return None;
        };
        work.moves_to = work.moves_to.or_else(|| state.engine.eviction(work.rank.id)?.moves_to.clone());
        Some((work.rank.id, work))
    });
    each.collect()
}

impl View {
    pub fn now(&self) -> Time {
        self.state.now
    }

    pub fn may_name(&self, workload: &Meta) -> bool {
        self.reader.knows.as_ref().is_none_or(|known| known.contains(&workload.uid))
    }

    /// Every name of other work in an answer comes from here.
    pub fn name_of(&self, workload: &Meta) -> Name {
        match self.may_name(workload) {
            true => Name { namespace: workload.namespace.to_string(), name: Workload::work_name(workload) },
            false => Name { namespace: String::new(), name: "work of another namespace".into() },
        }
    }

    pub fn workload(&self, task: &Task) -> Option<&Arc<Object<Workload>>> {
        if let Task::Workload(key) = task { self.state.cache.workloads.get(key) } else { None }
    }

    pub fn name_with(&self, id: WorkloadId) -> Option<Name> {
        Some(self.name_of(&self.workload(self.state.records.task(id)?)?.meta))
    }

    /// A class that cannot be seen would count as missing, so it is asked again without the owner, which needs none.
    pub fn demand(&self, object: &Object<Workload>) -> Result<Shape, Parked> {
        facts::demand(&self.state, object).or_else(|_| {
            let sets = object.body.spec.pod_sets.iter().map(|set| Pods {
                name: set.name.as_str().into(),
                template: &set.template,
                count: set.count,
                min_count: set.min_count.unwrap_or(set.count),
                exist: false,
            });
            demand::shape(&self.state.cache, &object.meta.namespace, None, sets)
        })
    }

    pub fn sees_the_tree(&self) -> bool {
        [ClusterQueue::KIND, Cohort::KIND, ResourceFlavor::KIND].iter().all(|kind| self.access.sees(kind, ""))
    }

    pub fn is_undescribed(&self, task: &Task) -> bool {
        self.workload(task).is_some_and(|object| undescribed(&self.state.cache, object).is_some())
    }
}
