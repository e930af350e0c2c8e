//! The operator: one task that owns the state, and all the I/O on its behalf.
//!
//! `run` is the loop. Each `turn` applies what the watches have shown to the `model` (`observe`, `changes`), tells the
//! engine about the affected work (`restate`), notes what that decides (`decisions`), and asks the reconcilers for the
//! most urgent steps, which `act` carries out.

pub(crate) mod act;
mod adoptions;
pub mod changes;
mod clock;
pub(crate) mod complaints;
mod counts;
pub mod decisions;
mod lanes;
pub(crate) mod model;
mod observe;
mod pod_batches;
mod refusals;
pub(crate) mod release;
mod reminders;
mod replacements;
pub mod report;
pub(crate) mod restate;
mod runs;
pub(crate) mod taint_probe;
#[cfg(test)]
mod tests;
pub(crate) mod turn;
pub(crate) mod watched;
pub(crate) mod watches;

use std::time::{Duration, Instant};

use report::Survey;
use tokio::sync::{mpsc, oneshot, watch};
use turn::{Input, Operator, Output};
use watches::{INBOX, Watches, background};

use crate::cluster::{Client, Failure};
use crate::engine::units::Time;
use crate::metrics::PROCESS;
use crate::settings::Settings;
use crate::state::Cache;

pub use clock::Clock;

/// Deadlines are wall-clock times, and that clock can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// Asks a running operator for the metrics of queues, or for its cache. It exists once the operator has read the cluster.
#[derive(Clone)]
pub struct Scraper(mpsc::Sender<Request>);

enum Request {
    Survey(&'static str, oneshot::Sender<Survey>),
    Cache(oneshot::Sender<Cache>),
}

impl Scraper {
    pub fn has_stopped(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn survey(&self, role: &'static str) -> Option<Survey> {
        self.ask(|reply| Request::Survey(role, reply)).await
    }

    /// A copy that shares its objects.
    pub async fn cache(&self) -> Option<Cache> {
        self.ask(Request::Cache).await
    }

    /// `None` if the operator has stopped.
    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(request(reply)).await.ok()?;
        answer.await.ok()
    }
}

/// Runs until its runtime is dropped.
pub async fn run(client: Client, settings: Settings, clock: Clock, ready: watch::Sender<Option<Scraper>>) {
    let ((inbox, mut inputs), (scraper, mut scrapes)) = (mpsc::channel(INBOX), mpsc::channel(1));
    Watches { client: &client, inbox: &inbox }.open_all(&settings);
    let (mut batch, mut scrape) = (Vec::new(), None::<(Survey, oneshot::Sender<Survey>)>);
    let (mut operator, mut scraper) = (Operator::new(settings, clock.now()), Some(Scraper(scraper)));
    let mut steps = clock::Steps::of(clock);
    loop {
        let (began, (now, step)) = (Instant::now(), steps.look());
        for output in operator.turn(now, step.map(Input::Stepped).into_iter().chain(batch.drain(..))) {
            let (inbox, answer) = (inbox.clone(), request(client.clone(), output));
            background(async move { inbox.send(answer.await).await.is_ok() });
        }
        let model = &operator.model;
        if let Some((survey, reply)) = scrape.take_if(|(survey, _)| !survey.advance(&model.state)) {
            drop(reply.send(survey));
        }
        PROCESS.turn_seconds.observe(began.elapsed().as_secs_f64());
        if let Some(scraper) = scraper.take_if(|_| operator.may_decide()) {
            tracing::info!(workloads = model.state.cache.workloads.len(), "the cluster is read");
            ready.send_replace(Some(scraper));
        }
        let pause = operator.next_deadline().unwrap_or(Time::NEVER).since(clock.now()).min(LONGEST_SLEEP);
        tokio::select! {
            biased;
            Some(request) = scrapes.recv(), if scrape.is_none() => match request {
                Request::Survey(role, reply) => scrape = Some((Survey::begin(&model.state, &model.tallies, role), reply)),
                Request::Cache(reply) => drop(reply.send(model.state.cache.clone())),
            },
            _ = inputs.recv_many(&mut batch, INBOX) => {}
            () = tokio::task::yield_now(), if scrape.is_some() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }
}

async fn request(client: Client, output: Output) -> Input {
    match output {
        Output::Perform(task, step) => {
            let outcome = act::perform(&client, &step.action).await;
            Input::Performed(task, step, outcome)
        }
        Output::Publish(event, at, task) => {
            let failure = event.publish(&client, at).await.err();
            Input::Published(task.filter(|_| failure.is_some_and(|it| !matches!(it, Failure::Refused(..)))))
        }
        Output::Probe => Input::Probed(taint_probe::ask(&client, client.namespace()).await),
    }
}
