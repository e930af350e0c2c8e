//! Watches one kind, and recovers from errors.

use std::time::Duration;

use futures::stream::{self, BoxStream, Stream, StreamExt};
use kube::Api;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Client;
use super::decoded::Decoded;
use crate::api::described::{Described, DescribedKind};
use crate::api::{Body, Kind, Meta};
use crate::metrics::PROCESS;

/// How often a kind that is absent is asked for again.
const PROBE_GAP: Duration = Duration::from_secs(2);

/// Why a kind cannot be watched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    NotInstalled,
    Forbidden,
}

const ANY_ABSENCE: &[Absence] = &[Absence::NotInstalled, Absence::Forbidden];

#[derive(Debug)]
pub enum Change<T> {
    Apply(Decoded<T>),
    Delete(Meta),
    /// All that exists. Whatever is not listed was deleted while the watch was broken.
    List(Vec<Decoded<T>>),
}

type Watch<T, E> = BoxStream<'static, Result<Change<T>, E>>;

/// What an object of a watched kind is decoded into.
pub trait Watchable: DeserializeOwned + Clone + Send + 'static {}

impl<T: DeserializeOwned + Clone + Send + 'static> Watchable for T {}

/// Every change to a kind in all namespaces, starting with a list. It recovers from errors by itself.
pub fn changes<T: Body + Clone>(client: &Client) -> impl Stream<Item = Change<T>> + Send + use<T> {
    let mut is_absent = false;
    restarting(client, T::KIND, Ok, &[Absence::NotInstalled]).filter_map(move |attempt| {
        if !std::mem::replace(&mut is_absent, attempt.is_err()) && is_absent {
            complain(T::KIND, &"its CustomResourceDefinition is gone");
        }
        std::future::ready(attempt.ok())
    })
}

/// Like `changes`, for a kind that may come and go. It starts over with a list after each absence.
pub fn optional_changes<T: Watchable>(client: &Client, kind: &'static Kind) -> Watch<T, Absence> {
    restarting(client, kind, Ok, ANY_ABSENCE)
}

/// Like `optional_changes`, for a kind whose objects are read by its description.
pub fn described_changes(client: &Client, described: &'static DescribedKind) -> Watch<Described, Absence> {
    restarting(client, &described.kind, move |object: Value| Described::read(described, &object), ANY_ABSENCE)
}

/// After one of the `absences` it starts over. Other errors are tried again ever less often.
fn restarting<W: Watchable, T: Send + 'static>(
    client: &Client,
    kind: &'static Kind,
    read: impl Fn(W) -> Result<T, String> + Copy + Send + 'static,
    absences: &'static [Absence],
) -> Watch<T, Absence> {
    let start = (client.clone(), read_each(client, kind, None, read));
    Box::pin(stream::unfold(start, move |(client, mut watch)| async move {
        loop {
            let error = match watch.next().await? {
                Ok(change) => return Some((Ok(change), (client, watch))),
                Err(error) => error,
            };
            let absence = match http_code(&error) {
                Some(403) => Some(Absence::Forbidden),
                Some(404) => Some(Absence::NotInstalled),
                // A server answers so while it warms the cache of a CRD that was just installed.
                Some(429) => continue,
                _ => None,
            };
            let Some(absence) = absence.filter(|absence| absences.contains(absence)) else {
                complain(kind, &error);
                continue;
            };
            // A new watcher, since the old one would back off for ever longer and resume without a list.
            let fresh = read_each(&client, kind, None, read);
            let later = stream::once(tokio::time::sleep(PROBE_GAP)).filter_map(async |()| None).chain(fresh);
            return Some((Err(absence), (client, later.boxed())));
        }
    }))
}

pub fn http_code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}

fn complain(kind: &Kind, error: &dyn std::fmt::Display) {
    PROCESS.watch_errors.get_or_create(&[("resource", kind.plural)]).inc();
    tracing::warn!(kind = kind.name, %error, "the watch broke, and will be resumed");
}

/// The changes in one namespace or in all, with each error that the watch will try to recover from.
pub fn attempts<T: Watchable>(
    client: &Client,
    kind: &'static Kind,
    namespace: Option<&str>,
) -> Watch<T, watcher::Error> {
    read_each(client, kind, namespace, Ok)
}

/// Each object is `read` as it arrives, so that no more than a page of a list is ever held in its larger form.
fn read_each<W: Watchable, T: Send + 'static>(
    client: &Client,
    kind: &'static Kind,
    namespace: Option<&str>,
    read: impl Fn(W) -> Result<T, String> + Send + 'static,
) -> Watch<T, watcher::Error> {
    let mut listed: Vec<Decoded<T>> = Vec::new();
    let api: Api<Decoded<W>> = match namespace {
        Some(namespace) => Api::namespaced_with(client.kube.clone(), namespace, &kind),
        None => Api::all_with(client.kube.clone(), &kind),
    };
    let events = watcher::watcher(api, watcher::Config::default()).default_backoff();
    Box::pin(events.filter_map(move |event| {
        let mut change = None;
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(mut object)) => {
                object.position = listed.first().map_or(object.position, |first| first.position.clone());
                listed.push(object.and_then(&read));
            }
            Ok(Event::InitDone) => change = Some(Ok(Change::List(std::mem::take(&mut listed)))),
            Ok(Event::Apply(object)) => change = Some(Ok(Change::Apply(object.and_then(&read)))),
            Ok(Event::Delete(object)) => change = Some(Ok(Change::Delete(object.meta))),
            Err(error) => change = Some(Err(error)),
        }
        std::future::ready(change)
    }))
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::api::kueue::Cohort;

    #[tokio::test(start_paused = true)]
    async fn a_required_kind_is_listed_soon_after_its_definition_is_back() {
        let back_at = Instant::now() + Duration::from_secs(101);
        let server = tower::service_fn(move |_: http::Request<kube::client::Body>| {
            let (code, body) = match Instant::now() < back_at {
                true => (404, r#"{"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}"#),
                false => (200, r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#),
            };
            std::future::ready(http::Response::builder().status(code).body(kube::client::Body::from(Vec::from(body))))
        });
        let client = Client::in_process(kube::Client::new(server, "default"));
        assert!(matches!(Box::pin(changes::<Cohort>(&client)).next().await, Some(Change::List(_))));
        assert_eq!(back_at.elapsed().as_secs(), 1);
    }
}
