//! Plays a trace through the engine with no cluster, and says how each queue fared.
//!
//! - In: `trace` reads the jobs, `manifests` and `schema` read the YAML, and `setup` makes an engine of that, with
//!   `topologies` and `calendar`. `route` and `flavors` lead each job into it.
//! - `replay` plays them on `nodes`, and `forecast` plays on a live cluster's work. Both only tell the engine what happens.
//! - Out: `played` and `curve` do the sums for the `figures` of a `summary`, `tables` and `likeness` word them,
//!   and `report` draws them.
//! - `export` makes both inputs from the objects of a live cluster.

mod calendar;
mod curve;
mod devices;
pub mod export;
mod figures;
mod flavors;
pub mod forecast;
pub mod likeness;
mod manifests;
mod nodes;
mod played;
pub mod replay;
pub mod report;
mod route;
mod schema;
mod setup;
pub(crate) mod spelling;
mod summary;
pub mod tables;
mod topologies;
pub mod trace;

use std::collections::BTreeSet;
use std::time::Duration;

use route::{Route, Router};
pub use setup::Setup;
use spelling::{hint, listed, quoted};
pub use summary::{Summary, span};
use trace::Trace;

use crate::engine::Engine;

/// A trace under one configuration, ready to run.
pub struct Simulation<'a> {
    name: String,
    setup: Setup,
    idle: Engine,
    trace: &'a Trace,
    /// By demand.
    routes: Vec<Route>,
}

impl<'a> Simulation<'a> {
    /// An error is about a line of the trace.
    pub fn new(name: String, mut setup: Setup, trace: &'a Trace) -> Result<Self, String> {
        setup.origin = trace.origin;
        let idle = setup.idle_engine();
        let router = Router::new(&setup, &idle);
        let routes = trace.demands.iter().map(|demand| {
            router
                .route(demand)
                .map_err(|(column, fault)| format!("line {}, column {column}: in {name} {fault}", demand.line))
        });
        let routes = routes.collect::<Result<_, _>>()?;
        Ok(Self { routes, name, setup, idle, trace })
    }

    /// Where the run departs from what the trace asks for.
    pub fn notes(&self) -> Vec<String> {
        let asked = self
            .trace
            .demands
            .iter()
            .zip(&self.routes)
            .filter(|(demand, _)| demand.sets.iter().any(|set| set.topology.is_stated));
        let named = self.trace.demands.iter().flat_map(|demand| &demand.sets).flat_map(|set| &set.flavors);
        let mut unknown = BTreeSet::from_iter(named);
        unknown.retain(|name| !self.setup.flavors.contains_key(&name.as_str().into()));
        let unknown = unknown.first().map(|first| {
            let hint = hint(first, self.setup.flavors.keys().map(|name| name.as_str()));
            format!(
                "the trace names {}, which is no ResourceFlavor here{hint}",
                listed(&unknown.iter().map(|it| quoted(it)).collect())
            )
        });
        let queues =
            BTreeSet::from_iter(asked.map(|(_, route)| &route.queue).filter(|it| !self.setup.has_topology(it)));
        queues
            .iter()
            .map(|it| format!("ClusterQueue {it} has no topology, so its jobs run wherever there is room"))
            .chain(unknown)
            .chain(self.setup.refusals(&self.idle))
            .collect()
    }

    /// `grace` is how long every job takes to stop when it is made to, whatever the trace says.
    /// `progress` hears how many jobs have ended.
    pub fn run(&self, grace: Option<Duration>, progress: impl FnMut(usize)) -> Summary {
        let mut engine = self.setup.engine();
        let nowhere = route::NOWHERE.into();
        let rows = self.trace.rows.iter().map(|row| (row, &self.routes[row.demand]));
        let jobs = rows.map(|(row, route)| replay::Job {
            queue: if route.barred.is_some() { &nowhere } else { &route.queue }.clone(),
            priority: row.priority,
            submit: row.submit,
            duration: row.duration,
            limit: row.limit.or(route.default_limit),
            grace: grace.or(row.grace).unwrap_or_default(),
            checkpoint_every: Duration::ZERO,
            shape: route.shape.clone(),
        });
        let mut nodes = self.setup.nodes(self.trace.rows.iter().map(|row| &self.routes[row.demand].wishes[..]));
        let outcomes = replay::replay_on(&mut engine, nodes.as_mut(), &Vec::from_iter(jobs), progress);
        let courses = nodes.map(nodes::Nodes::into_courses).unwrap_or_default();
        let quota = |queue: Option<&_>| self.setup.quota(&self.idle, queue);
        Summary::new(&self.name, (&self.setup, &quota), self.trace, &self.routes, &outcomes, &courses, &engine)
    }
}
