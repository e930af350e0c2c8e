//! Plays a trace through the engine with no cluster, and says how each queue fared.
//!
//! - In: `trace` reads the jobs, `manifests` and `schema` read the YAML, and `setup` joins the two.
//! - `replay` plays them, and `forecast` plays on a live cluster's work. Both only tell the engine what happens.
//! - Out: `summary` and `curve` do the sums, `tables` words them, and `report` draws them.
//! - `export` makes both inputs from the objects of a live cluster.

mod curve;
pub mod export;
pub mod forecast;
mod manifests;
pub mod replay;
pub mod report;
mod schema;
mod setup;
mod spelling;
mod summary;
pub mod tables;
pub mod trace;

use std::time::Duration;

use crate::settings::Settings;
use setup::Route;
pub use setup::Setup;
pub use summary::Summary;
use trace::Trace;

/// A trace under one configuration, ready to run.
pub struct Simulation<'a> {
    name: String,
    setup: Setup,
    trace: &'a Trace,
    /// By demand.
    routes: Vec<Route>,
}

impl<'a> Simulation<'a> {
    /// An error is about a line of the trace.
    pub fn new(name: String, setup: Setup, trace: &'a Trace) -> Result<Self, String> {
        let routes = trace.demands.iter().map(|demand| {
            setup.route(demand).map_err(|fault| format!("line {}, column queue: in {name} {fault}", demand.line))
        });
        Ok(Self { routes: routes.collect::<Result<_, _>>()?, name, setup, trace })
    }

    /// `grace` is how long a job takes to stop when it is made to. `progress` hears how many jobs have ended.
    pub fn run(&self, settings: &Settings, grace: Duration, progress: impl FnMut(usize)) -> Summary {
        let mut engine = self.setup.engine(settings.rules);
        let nowhere = setup::NOWHERE.into();
        let rows = self.trace.rows.iter().map(|row| (row, &self.routes[row.demand]));
        let jobs = rows.map(|(row, route)| replay::Job {
            queue: if route.barred.is_some() { &nowhere } else { &route.queue }.clone(),
            priority: row.priority,
            submit: row.submit,
            duration: row.duration,
            limit: row.limit,
            grace,
            checkpoint_every: Duration::ZERO,
            shape: route.shape.clone(),
        });
        let outcomes = replay::replay(&mut engine, &Vec::from_iter(jobs), progress);
        Summary::new(&self.name, &self.setup, self.trace, &self.routes, &outcomes, &engine)
    }
}
