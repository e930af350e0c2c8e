//! The operator: one task that owns the cache and the engine.
//!
//! Each turn of its loop takes in what has happened, restates the affected work to the engine
//! (`restate`), notes what the engine decides (`decisions`), and sends the most urgent writes.
//!
//! There is a reconciler for each kind that Muster writes. Each is a pure `decide` from the `World`
//! to at most one `Step`, which `act` carries out. The API is the only state: all that lives in
//! memory alone is decisions that are not written yet, and those are simply taken again after a restart.

mod act;
mod adapted;
mod cache;
mod changes;
mod coscheduling;
mod decisions;
mod demand;
mod gathered;
mod guard;
mod hold;
mod input;
pub mod inspect;
mod intake;
mod job;
mod operator;
mod optional;
mod owner;
mod pod_group;
mod pods;
mod policies;
mod provisioning;
mod queue_status;
mod records;
mod refusals;
pub mod release;
mod replacements;
mod report;
mod resource_taints;
mod restate;
mod shares;
mod step;
mod terminate;
#[cfg(test)]
mod tests;
mod workload;
mod world;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use k8s_openapi::jiff::Timestamp;
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot, watch};

use crate::cluster::client::Client;
use crate::cluster::watch::changes;
use crate::engine::units::Time;
use input::Tracked;
pub use input::WATCHED;
use operator::Operator;

/// A full inbox holds back the watches, which bounds memory when the operator falls behind.
const INBOX: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub drain_margin: Duration,
    pub max_drain: Duration,
    pub pods_ready_timeout: Duration,
    pub requeue_backoff: Duration,
    pub max_schedule_timeout: Duration,
    pub coscheduling: bool,
    /// How long a finished Workload is kept, if not for as long as its owner.
    pub retention: Option<Duration>,
    pub rules: crate::engine::policy::Rules,
}

impl Settings {
    pub const DRAIN_MARGIN_SECONDS: u32 = 20;
    pub const MAX_DRAIN_SECONDS: u32 = 600;
}

/// Something that happened, as the change that it makes to the operator.
type Input = Box<dyn FnOnce(&mut Operator) + Send>;

/// The way in for those who ask about the operator. It exists once the operator has read the cluster.
#[derive(Clone)]
pub struct Window(mpsc::Sender<Input>);

impl Window {
    /// The metrics of queues, unless the operator has stopped.
    pub async fn metrics(&self, role: &'static str) -> Option<Registry> {
        let (reply, answer) = oneshot::channel();
        let ask =
            move |operator: &mut Operator| drop(reply.send(report::gather(&operator.world, &operator.tallies, role)));
        self.0.send(Box::new(ask)).await.ok()?;
        answer.await.ok()
    }
}

#[derive(Clone)]
struct Link {
    client: Client,
    inbox: mpsc::Sender<Input>,
}

impl Link {
    fn watch<T: Tracked>(&self) {
        self.forward(changes::<T>(&self.client), Operator::observe);
    }

    /// Hands each item of a stream to the operator.
    fn forward<T: Send + 'static>(
        &self,
        items: impl Stream<Item = T> + Send + 'static,
        take: impl Fn(&mut Operator, T) + Copy + Send + 'static,
    ) {
        let (inbox, mut items) = (self.inbox.clone(), items.boxed());
        background(async move {
            while let Some(item) = items.next().await
                && inbox.send(Box::new(move |operator| take(operator, item))).await.is_ok()
            {}
        });
    }

    /// Runs a request in the background, and hands what came of it to the operator.
    fn spawn<F>(&self, request: impl FnOnce(Client) -> F)
    where
        F: Future<Output: FnOnce(&mut Operator) + Send> + Send + 'static,
    {
        let (inbox, request) = (self.inbox.clone(), request(self.client.clone()));
        background(async move { inbox.send(Box::new(request.await)).await.is_ok() });
    }
}

/// A task that panicked would leave a frozen cache or a write that never ends, so the process makes way for another.
fn background(task: impl Future + Send + 'static) {
    tokio::spawn(async {
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            std::process::abort();
        }
    });
}

fn now() -> Time {
    Time(Timestamp::now().as_millisecond())
}

/// Runs until its runtime is dropped. Nothing is decided before every watched kind has been listed.
pub async fn run(client: Client, settings: Settings, window: watch::Sender<Option<Window>>) {
    let (inbox, mut inputs) = mpsc::channel(INBOX);
    let link = Link { client, inbox };
    input::watch_all(&link);
    optional::watch_all(&link, settings.coscheduling);
    let mut operator = Operator::new(settings);
    resource_taints::follow(&link, &mut operator).await;
    let mut batch: Vec<Input> = Vec::new();
    let mut announced = false;
    loop {
        let pause = operator.next_deadline().unwrap_or(Time::NEVER).since(now());
        // Deadlines are wall-clock times, and that clock can jump.
        drop(tokio::time::timeout(pause.min(Duration::from_secs(30)), inputs.recv_many(&mut batch, INBOX)).await);
        operator.world.now = now();
        batch.drain(..).for_each(|input| input(&mut operator));
        if !operator.has_read_everything() {
            continue;
        }
        operator.think();
        if !std::mem::replace(&mut announced, true) {
            tracing::info!(workloads = operator.world.cache.workloads.len(), "the cluster is read");
            window.send_replace(Some(Window(link.inbox.clone())));
        }
        while let Some((task, step)) = operator.next_step() {
            link.spawn(async |client| {
                let outcome = act::perform(&client, &step.action).await;
                move |operator: &mut Operator| operator.finish(task, step, outcome)
            });
        }
        while operator.event_at().is_some_and(|at| at <= operator.world.now)
            && let Some((notice, at)) = operator.events.pop()
        {
            operator.publishing += 1;
            link.spawn(async move |client| {
                notice.publish(&client, at).await;
                |operator: &mut Operator| operator.publishing -= 1
            });
        }
    }
}
