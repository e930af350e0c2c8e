//! Watches each kind as widely as the caller may, and keeps track of what they may not see.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher;
use tokio::sync::mpsc;

use crate::api::budget::{Budget, HAS_HOURS};
use crate::api::keys::MUSTER_GROUP;
use crate::api::kueue::Topology;
use crate::api::queue_policy::QueuePolicy;
use crate::api::tekton::{Pipeline, Task};
use crate::api::{Body, Kind, Workload, devices};
use crate::cluster::Client;
use crate::cluster::client::{root_cause, within};
use crate::cluster::watch::{Absence, Change, attempts, http_code};
use crate::operator::watched::{EachKind, Tracked, Watched};
use crate::operator::watches::background;
use crate::state::Cache;

/// How often a kind that cannot be watched is listed again.
const RELIST_GAP: Duration = Duration::from_secs(30);
/// A watch that resumes says nothing, so the server is asked this often whether it is there.
pub const PROBE_GAP: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);

/// Why the API server does not answer.
pub async fn lost(client: &Client) -> Option<String> {
    within(PROBE_TIMEOUT, client.ping()).await.err().map(|failure| failure.to_string())
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the cluster has no {}.{}; is Muster installed there?", .0.plural, .0.group)]
    NotInstalled(&'static Kind),
    #[error("cannot list {}: {}", .0.plural, .1)]
    List(&'static Kind, String),
    #[error(
        "you may not list workloads in the namespace {0} or in all; choose one with -n, or ask for the role muster-view"
    )]
    Forbidden(String),
    #[error("the cluster could not be read in {0:?}")]
    Slow(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Everywhere,
    Namespace,
    Nowhere,
}

/// What the feed has found out.
pub enum News {
    Watched(Box<Watched>),
    /// How widely the kind of the next `Watched` is watched.
    Reach(&'static Kind, Reach),
    Fault(Error),
    /// Why the API server did not answer when last asked, unless it did.
    Lost(Option<String>),
}

impl From<Watched> for News {
    fn from(watched: Watched) -> Self {
        Self::Watched(watched.into())
    }
}

#[derive(Clone)]
pub struct Feed {
    pub client: Client,
    pub inbox: mpsc::Sender<News>,
    pub namespace: String,
    /// Otherwise a kind of Muster's own that is not served counts as having no objects.
    pub is_installed: bool,
}

type Closed = mpsc::error::SendError<News>;

impl EachKind for Feed {
    fn visit<T: Tracked>(&mut self) {
        let feed = self.clone();
        background(async move {
            while feed.follow::<T>().await.is_ok() {
                tokio::time::sleep(RELIST_GAP).await;
            }
        });
    }
}

impl Feed {
    async fn pass_on<T: Tracked>(&self, change: Change<T>, reach: Reach) -> Result<(), Closed> {
        self.inbox.send(News::Reach(T::KIND, reach)).await?;
        self.inbox.send(T::watched(Ok(change)).into()).await
    }

    /// Returns once the server refuses to go on.
    async fn follow<T: Tracked>(&self) -> Result<(), Closed> {
        for (reach, namespace) in [(Reach::Everywhere, None), (Reach::Namespace, Some(self.namespace.as_str()))] {
            let (mut attempts, mut is_listed) = (attempts::<T>(&self.client, T::KIND, namespace).boxed(), false);
            while let Some(attempt) = attempts.next().await {
                let fault = match attempt.map_err(|error| (http_code(&error), error)) {
                    Ok(change) => {
                        is_listed = true;
                        self.pass_on(change, reach).await?;
                        continue;
                    }
                    // The right to list does not bring the right to watch.
                    Err((Some(403 | 404), _)) if is_listed => return Ok(()),
                    Err((Some(404), _)) if !self.is_installed && T::KIND.group == MUSTER_GROUP => {
                        return self.pass_on(Change::<T>::List(Vec::new()), Reach::Everywhere).await;
                    }
                    Err((Some(404), _)) if reach == Reach::Everywhere => Error::NotInstalled(T::KIND),
                    Err((Some(403 | 404), _)) => break,
                    Err((code, _)) if is_listed || code == Some(429) => continue,
                    Err((_, watcher::Error::InitialListFailed(kube::Error::Api(status)))) => {
                        Error::List(T::KIND, status.message)
                    }
                    Err((_, error)) => Error::List(T::KIND, root_cause(&error)),
                };
                self.inbox.send(News::Fault(fault)).await?;
            }
        }
        self.pass_on(Change::<T>::List(Vec::new()), Reach::Nowhere).await
    }

    pub fn watch_server(&self) {
        let feed = self.clone();
        background(async move {
            loop {
                tokio::time::sleep(PROBE_GAP).await;
                let lost = lost(&feed.client).await;
                if feed.inbox.send(News::Lost(lost)).await.is_err() {
                    break;
                }
            }
        });
    }
}

/// What the caller cannot see of all that decisions depend on.
#[derive(Clone, Default)]
pub struct Access {
    limited: BTreeMap<&'static Kind, Reach>,
    namespace: String,
    pub lost: Option<String>,
}

impl Access {
    pub fn of(reach: &BTreeMap<&'static Kind, Reach>, lost: Option<String>, cache: &Cache, namespace: &str) -> Self {
        let mut limited = reach.clone();
        limited.retain(|_, reach| *reach != Reach::Everywhere);
        // The server refuses a kind whether or not it exists, so a kind of work counts only if there is such work.
        // So do the Tasks and Pipelines that such work may refer to.
        let owners = || cache.workloads.all().flat_map(|it| &it.meta.controller);
        let owns = |kind: &Kind| {
            let is_definition = kind == Task::KIND || kind == Pipeline::KIND;
            owners().any(|owner| owner.is(kind) || (is_definition && owner.group() == kind.group))
        };
        let refused = cache.served.iter().filter(|(_, state)| **state == Err(Absence::Forbidden));
        let is_named =
            |kind: &Kind| kind == Topology::KIND && cache.flavors.all().any(|it| it.body.spec.topology_name.is_some());
        let is_claimed = |kind: &Kind| {
            let mut sets = cache.workloads.all().flat_map(|it| it.body.spec.pod_sets.iter());
            kind.group == devices::GROUP
                && (!cache.charges.devices.all.is_empty() || sets.any(|set| !set.template.claims().is_empty()))
        };
        let is_budgeted = |kind: &Kind| {
            kind == Budget::KIND
                && cache.local_queues.all().any(|it| it.body.status.conditions.get(HAS_HOURS).is_some())
        };
        let missed = refused.map(|(kind, _)| *kind).filter(|kind| {
            *kind == QueuePolicy::KIND || is_budgeted(kind) || is_named(kind) || is_claimed(kind) || owns(kind)
        });
        limited.extend(missed.map(|kind| (kind, Reach::Nowhere)));
        Self { limited, namespace: namespace.into(), lost }
    }

    pub fn is_whole(&self) -> bool {
        self.limited.is_empty()
    }

    /// The empty namespace stands for all, or for none.
    pub fn sees(&self, kind: &Kind, namespace: &str) -> bool {
        self.limited.get(kind).is_none_or(|reach| *reach == Reach::Namespace && namespace == self.namespace)
    }

    /// The plural names of the kinds that cannot be listed in all namespaces.
    pub fn unseen(&self) -> Vec<&'static str> {
        let mut names: Vec<&str> = self.limited.keys().map(|kind| kind.plural).collect();
        names.sort_unstable();
        names
    }

    /// What every answer must say about how far it can be trusted.
    pub fn caveats(&self) -> Vec<String> {
        let lost = self.lost.iter().map(|why| format!("This may be out of date, since the API server fails: {why}"));
        lost.chain(self.partial_caveat()).collect()
    }

    pub fn partial_caveat(&self) -> Option<String> {
        let unseen = match self.limited.contains_key(Workload::KIND) {
            true => "the work of other namespaces".into(),
            false => self.unseen().join(", "),
        };
        (!self.is_whole())
            .then(|| format!("This rests on the status that Muster wrote, since you may not list {unseen}"))
    }
}
