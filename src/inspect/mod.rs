//! Answers people's questions with a private copy of the operator, which reads with their credentials and never writes.
//!
//! An `Inspector` keeps a cache up to date (`feed`). A `Snapshot` of that cache, with any work that is not submitted yet
//! (`submit`), is given to a new operator as after a restart. What that one decides is the `View`, and the answers are
//! read from it: `work` for each row, `detail` for one in depth (with `pods`, `remedies`, and `sites` and `misfit` for its
//! nodes), `overview` for the tree, `holdings` for the nodes and `map` for the racks. `what_if` compares two views.
//!
//! Whoever cannot read all that the operator reads asks it (`inquiry`), and else gets what Muster wrote (`stored`).
//! So does some work of kinds that only the operator has a description of (`undescribed`).

pub mod answers;
pub mod budgets;
pub mod detail;
pub mod feed;
pub mod filter;
pub mod holdings;
pub mod inquiry;
pub mod leader;
pub mod makers;
pub mod map;
pub mod misfit;
pub mod overview;
pub mod partial;
pub mod pods;
pub mod recent;
pub mod remedies;
pub mod shell;
pub mod shortfalls;
pub mod sites;
pub mod stored;
pub mod subject;
pub mod submit;
pub mod takeover;
pub mod undescribed;
pub mod view;
pub mod what_if;
pub mod work;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::api::{Body, Kind, Workload};
use crate::cluster::Client;
use crate::cluster::work_queue::WorkQueue;
use crate::operator::Clock;
use crate::operator::changes::devices;
use crate::operator::model::Model;
use crate::operator::taint_probe;
use crate::operator::watched::each_required;
use crate::operator::watches::{INBOX, Watches, awaited};
use crate::reconcile::owners::shared::resource_taints;
use crate::settings::Settings;
use feed::{Access, Error, Feed, News, Reach};
use recent::Recent;
use view::Snapshot;

/// The longest that reading the cluster may take.
const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Inspector {
    /// It only collects, and the engine is never asked to decide.
    collector: Model,
    news: mpsc::Receiver<News>,
    reach: BTreeMap<&'static Kind, Reach>,
    fault: Option<Error>,
    lost: Option<String>,
    namespace: String,
    client: Client,
    recent: Recent,
}

impl Inspector {
    /// Returns once the cluster is read. A kind that may not be listed everywhere is listed in `namespace`.
    pub async fn start(client: Client, namespace: &str, settings: Settings) -> Result<Self, Error> {
        Self::open(client, namespace, settings, true).await
    }

    /// The same for a cluster that may lack Muster's own CRDs.
    pub async fn start_before_install(client: Client, namespace: &str, settings: Settings) -> Result<Self, Error> {
        Self::open(client, namespace, settings, false).await
    }

    async fn open(client: Client, namespace: &str, settings: Settings, is_installed: bool) -> Result<Self, Error> {
        let (inbox, news) = mpsc::channel(INBOX);
        let mut feed = Feed { client, inbox, namespace: namespace.into(), is_installed };
        each_required(&mut feed);
        Watches { client: &feed.client, inbox: &feed.inbox }.open_optional(settings.kinds);
        feed.watch_server();
        let (collector, reach) = (Model::new(settings, awaited(settings.kinds)), BTreeMap::new());
        let (client, recent) = (feed.client.clone(), Recent::default());
        let mut inspector =
            Self { collector, news, reach, fault: None, lost: None, namespace: namespace.into(), client, recent };
        let read = async {
            while !inspector.collector.has_read_everything() {
                inspector.take_in().await;
                inspector.fault.take().map_or(Ok(()), Err)?;
            }
            Ok(())
        };
        tokio::time::timeout(TIMEOUT, read).await.unwrap_or(Err(Error::Slow(TIMEOUT)))?;
        let cache = &mut inspector.collector.state.cache;
        cache.tolerates_resource_taints =
            resource_taints::exist(cache) && taint_probe::ask(&feed.client, namespace).await == Some(true);
        match inspector.access().sees(Workload::KIND, namespace) {
            true => Ok(inspector),
            false => Err(Error::Forbidden(namespace.into())),
        }
    }

    /// Waits for watch events and applies them. Says whether any could change an answer.
    async fn take_in(&mut self) -> bool {
        let (mut batch, model, mut is_fresh) = (Vec::new(), &mut self.collector, false);
        self.news.recv_many(&mut batch, INBOX).await;
        model.state.now = Clock::Wall.now();
        for news in batch {
            match news {
                News::Watched(watched) => watched.apply(model),
                News::Reach(kind, reach) => (_, is_fresh) = (self.reach.insert(kind, reach), true),
                News::Fault(fault) => self.fault = Some(fault),
                News::Lost(lost) => is_fresh |= std::mem::replace(&mut self.lost, lost) != self.lost,
            }
        }
        is_fresh |= devices::settle(model);
        model.work_queue = WorkQueue::default();
        is_fresh | !std::mem::take(&mut model.changed).is_empty() | std::mem::take(&mut model.queues_outdated)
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

    /// Lets later snapshots tell of work that is gone.
    pub async fn read_record(&mut self) {
        self.recent.refresh(&self.client).await;
    }

    fn access(&self) -> Access {
        Access::of(&self.reach, self.lost.clone(), &self.collector.state.cache, &self.namespace)
    }

    pub fn snapshot(&self) -> Snapshot {
        let (mut cache, mut settings) = (self.collector.state.cache.clone(), self.collector.state.settings);
        undescribed::align(&mut cache, Clock::Wall.now());
        // Only with fair sharing does the operator write shares. Its other flags leave no trace.
        let has_shares = cache.cluster_queues.all().any(|queue| queue.body.status.fair_sharing.is_some());
        settings.rules.fair_sharing = settings.rules.fair_sharing.filter(|_| has_shares);
        let (now, arrivals, recorded) = (Clock::Wall.now(), self.collector.arrivals, self.recent.runs());
        Snapshot {
            cache,
            settings,
            access: self.access(),
            now,
            arrivals,
            recorded,
            outage: None,
            reader: Default::default(),
        }
    }
}
