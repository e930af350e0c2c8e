//! Answers people's questions with a private copy of the operator, which reads with their credentials and never writes.
//!
//! An `Inspector` keeps a cache up to date (`feed`). A `Snapshot` of that cache, with any work that is not submitted yet
//! (`submit`), is given to a new operator as after a restart. What that one decides is the `Look`, and the answers are
//! read from it: `work` for each row, `detail` for one in depth, and `overview` for the tree.
//!
//! Whoever cannot read all that the operator reads gets no verdict of the engine's, but what Muster wrote (`stored`).
//! The same goes for some work of kinds that only the operator has a description of (`strangers`).

pub mod answers;
mod detail;
mod feed;
mod look;
mod overview;
mod stored;
mod strangers;
mod subject;
mod submit;
mod work;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;

use super::operator::Operator;
use super::{INBOX, Input, Link, Settings, input, optional, resource_taints};
use crate::api::Body;
use crate::api::kueue::Workload;
use crate::cluster::agenda::Agenda;
use crate::cluster::client::Client;
use crate::engine::policy::Rules;
pub(super) use feed::EachKind;
pub use feed::Error;
use feed::{Feed, News, Sight};
pub use look::{Look, Snapshot};
pub use subject::Subject;
pub use submit::queues;

/// The longest that reading the cluster may take.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Inspector {
    /// It only collects, and is never asked to think.
    collector: Operator,
    inputs: mpsc::Receiver<Input>,
    news: Arc<Mutex<News>>,
    namespace: String,
}

impl Inspector {
    /// Returns once the cluster is read. A kind that may not be listed everywhere is listed in `namespace`.
    pub async fn start(client: Client, namespace: &str, rules: Rules) -> Result<Self, Error> {
        let (inbox, inputs) = mpsc::channel(INBOX);
        let mut feed = Feed { link: Link { client, inbox }, namespace: namespace.into(), news: Arc::default() };
        input::each_kind(&mut feed);
        optional::watch_all(&feed.link, false);
        feed.watch_server();
        let collector = Operator::new(settings(rules));
        let mut inspector = Self { collector, inputs, news: feed.news, namespace: namespace.into() };
        let read = async {
            while !inspector.collector.has_read_everything() {
                inspector.take_in().await;
                inspector.news.lock().unwrap().fault.clone().map_or(Ok(()), Err)?;
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, read).await.unwrap_or(Err(Error::Slow(PATIENCE)))?;
        let cache = &mut inspector.collector.world.cache;
        cache.tolerates_resource_taints =
            resource_taints::exist(cache) && resource_taints::are_tolerated(&feed.link.client, namespace).await;
        match inspector.sight().sees(Workload::KIND, namespace) {
            true => Ok(inspector),
            false => Err(Error::Forbidden(namespace.into())),
        }
    }

    /// Waits for watch events and applies them. Says whether any could change an answer.
    async fn take_in(&mut self) -> bool {
        let (mut batch, operator) = (Vec::new(), &mut self.collector);
        self.inputs.recv_many(&mut batch, INBOX).await;
        operator.world.now = super::now();
        batch.into_iter().for_each(|input| input(operator));
        operator.agenda = Agenda::default();
        let is_stirred =
            !std::mem::take(&mut operator.stirred).is_empty() | std::mem::take(&mut operator.queues_outdated);
        is_stirred | std::mem::take(&mut self.news.lock().unwrap().is_fresh)
    }

    /// Follows the cluster for at least `pause`, and then until something has changed or timers may have run out.
    pub async fn follow(&mut self, pause: Duration) {
        const TIMERS: Duration = Duration::from_secs(10);
        let (start, mut changed) = (tokio::time::Instant::now(), false);
        while let Ok(change) =
            tokio::time::timeout_at(start + if changed { pause } else { pause.max(TIMERS) }, self.take_in()).await
        {
            changed |= change;
            if changed && start.elapsed() >= pause {
                break;
            }
        }
    }

    fn sight(&self) -> Sight {
        Sight::of(&self.news.lock().unwrap(), &self.collector.world.cache, &self.namespace)
    }

    pub fn snapshot(&self) -> Snapshot {
        let (mut cache, mut settings) = (self.collector.world.cache.clone(), self.collector.world.settings);
        strangers::align(&mut cache, super::now());
        // Only with fair sharing does the operator write shares. Its other flags leave no trace.
        let has_shares = cache.cluster_queues.all().any(|queue| queue.body.status.fair_sharing.is_some());
        settings.rules.fair_sharing = settings.rules.fair_sharing.filter(|_| has_shares);
        Snapshot { cache, settings, sight: self.sight(), now: super::now(), arrivals: self.collector.arrivals }
    }
}

/// Of the times, only those of a drain bear on the books. They are the operator's defaults, and it says when one is overdue.
fn settings(rules: Rules) -> Settings {
    let day = Duration::from_secs(86_400);
    Settings {
        drain_margin: Duration::from_secs(Settings::DRAIN_MARGIN_SECONDS.into()),
        max_drain: Duration::from_secs(Settings::MAX_DRAIN_SECONDS.into()),
        pods_ready_timeout: day,
        requeue_backoff: day,
        max_schedule_timeout: day,
        coscheduling: false,
        retention: None,
        rules,
    }
}
