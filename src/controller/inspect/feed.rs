//! Watches each kind as widely as the caller may, and keeps track of what they may not see.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher;
use tokio::sync::mpsc;

use crate::api::kueue::Workload;
use crate::api::queue_policy::QueuePolicy;
use crate::api::tekton::{Pipeline, Task};
use crate::api::{Body, Kind};
use crate::cluster::client::root_cause;
use crate::cluster::watch::{Absence, Change, attempts, http_code};
use crate::controller::cache::Cache;
use crate::controller::input::Tracked;
use crate::controller::operator::Operator;
use crate::controller::{Input, Link, background};

/// How often a kind that cannot be watched is listed again.
const RELIST_GAP: Duration = Duration::from_secs(30);
/// A watch that resumes says nothing, so the server is asked this often whether it is there.
const PROBE_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the cluster has no {}.{}; is Muster installed there?", .0.plural, .0.group)]
    NotInstalled(&'static Kind),
    #[error("cannot list {}: {}", .0.plural, .1)]
    List(&'static Kind, String),
    #[error("you may not list workloads in the namespace {0}; choose another with -n, or ask for the role muster-view")]
    Forbidden(String),
    #[error("the cluster could not be read in {0:?}")]
    Slow(Duration),
}

/// Something that is done for each kind that the operator cannot do without.
pub trait EachKind {
    fn visit<T: Tracked>(&mut self);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Everywhere,
    Namespace,
    Nowhere,
}

#[derive(Default)]
pub(super) struct News {
    reach: BTreeMap<&'static Kind, Reach>,
    pub fault: Option<Error>,
    /// Why the API server did not answer when last asked.
    lost: Option<String>,
    pub is_fresh: bool,
}

#[derive(Clone)]
pub(super) struct Feed {
    pub link: Link,
    pub namespace: String,
    pub news: Arc<Mutex<News>>,
}

type Closed = mpsc::error::SendError<Input>;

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
    async fn tell(&self, tell: impl FnOnce(&mut Operator, &mut News) + Send + 'static) -> Result<(), Closed> {
        let news = self.news.clone();
        self.link.inbox.send(Box::new(move |operator| tell(operator, &mut news.lock().unwrap()))).await
    }

    async fn pass_on<T: Tracked>(&self, change: Change<T>, reach: Reach) -> Result<(), Closed> {
        self.tell(move |operator, news| {
            operator.observe(change);
            news.reach.insert(T::KIND, reach);
            news.is_fresh = true;
        })
        .await
    }

    /// Returns once the server refuses to go on.
    async fn follow<T: Tracked>(&self) -> Result<(), Closed> {
        for (reach, namespace) in [(Reach::Everywhere, None), (Reach::Namespace, Some(self.namespace.as_str()))] {
            let (mut attempts, mut is_listed) = (attempts::<T>(&self.link.client, T::KIND, namespace).boxed(), false);
            while let Some(attempt) = attempts.next().await {
                let fault = match attempt.map_err(|error| (http_code(&error), error)) {
                    Ok(change) => {
                        is_listed = true;
                        self.pass_on(change, reach).await?;
                        continue;
                    }
                    // The right to list does not bring the right to watch.
                    Err((Some(403 | 404), _)) if is_listed => return Ok(()),
                    Err((Some(404), _)) if reach == Reach::Everywhere => Error::NotInstalled(T::KIND),
                    Err((Some(403 | 404), _)) => break,
                    Err((code, _)) if is_listed || code == Some(429) => continue,
                    Err((_, watcher::Error::InitialListFailed(kube::Error::Api(status)))) => {
                        Error::List(T::KIND, status.message)
                    }
                    Err((_, error)) => Error::List(T::KIND, root_cause(&error)),
                };
                self.tell(|_, news| news.fault = Some(fault)).await?;
            }
        }
        self.pass_on(Change::<T>::List(Vec::new()), Reach::Nowhere).await
    }

    pub fn watch_server(&self) {
        let feed = self.clone();
        background(async move {
            loop {
                tokio::time::sleep(PROBE_GAP).await;
                let lost = feed.link.client.ping().await.err().map(|failure| failure.to_string());
                let tell = |_: &mut Operator, news: &mut News| {
                    news.is_fresh |= news.lost != lost;
                    news.lost = lost;
                };
                if feed.tell(tell).await.is_err() {
                    break;
                }
            }
        });
    }
}

/// What the caller cannot see of all that decisions depend on.
#[derive(Clone)]
pub(super) struct Sight {
    limited: BTreeMap<&'static Kind, Reach>,
    namespace: String,
    pub lost: Option<String>,
}

impl Sight {
    pub fn of(news: &News, cache: &Cache, namespace: &str) -> Self {
        let mut limited = news.reach.clone();
        limited.retain(|_, reach| *reach != Reach::Everywhere);
        // The server refuses a kind whether or not it exists, so a kind of work counts only if there is such work.
        // So do the Tasks and Pipelines that such work may refer to.
        let owners = || cache.workloads.all().flat_map(|it| &it.meta.controller);
        let owns = |kind: &Kind| {
            let is_definition = kind == Task::KIND || kind == Pipeline::KIND;
            owners().any(|owner| owner.is(kind) || (is_definition && owner.group() == kind.group))
        };
        let refused = cache.optional.served.iter().filter(|(_, state)| **state == Err(Absence::Forbidden));
        let missed = refused.map(|(kind, _)| *kind).filter(|kind| *kind == QueuePolicy::KIND || owns(kind));
        limited.extend(missed.map(|kind| (kind, Reach::Nowhere)));
        Self { limited, namespace: namespace.into(), lost: news.lost.clone() }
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
        let unseen = match self.limited.contains_key(Workload::KIND) {
            true => "the work of other namespaces".into(),
            false => self.unseen().join(", "),
        };
        let partial = (!self.is_whole())
            .then(|| format!("This rests on the status that Muster wrote, since you may not list {unseen}"));
        let lost = self.lost.iter().map(|why| format!("This may be out of date, since the API server fails: {why}"));
        lost.chain(partial).collect()
    }
}
