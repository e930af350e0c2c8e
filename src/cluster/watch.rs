//! Watches one kind, and decodes each object straight into the slim form that is kept of it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::client::Client;
use crate::api::meta::{Meta, Object};
use crate::api::{Body, Kind};
use crate::metrics::PROCESS;

/// How often a kind that is absent is asked for again.
const PROBE_GAP: Duration = Duration::from_secs(2);

/// Why a kind cannot be watched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    NotInstalled,
    Forbidden,
}

impl Absence {
    fn behind(error: &watcher::Error) -> Option<Self> {
        match http_code(error)? {
            403 => Some(Self::Forbidden),
            404 => Some(Self::NotInstalled),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub enum Change<T> {
    Apply(Decoded<T>),
    Delete(Meta),
    /// All that exists. Whatever is not listed was deleted while the watch was broken.
    List(Vec<Decoded<T>>),
}

/// An object whose body may be unreadable. That must not fail the list or the watch that it came in.
#[derive(Clone)]
pub struct Decoded<T> {
    pub meta: Meta,
    body: Result<T, String>,
    /// The watcher asks for this, and reads only the version from it.
    position: Arc<ObjectMeta>,
}

impl<T: Body> Decoded<T> {
    pub fn into_object(self) -> Result<Object<T>, String> {
        self.into_object_of(T::KIND)
    }
}

impl<T> Decoded<T> {
    pub fn into_object_of(self, kind: &Kind) -> Result<Object<T>, String> {
        match self.body {
            Ok(body) => Ok(Object { meta: self.meta, body, arrival: 0 }),
            Err(error) => Err(format!("cannot read {} {}: {error}", kind.name, self.meta.key())),
        }
    }
}

#[derive(Deserialize)]
pub struct Envelope {
    pub metadata: Meta,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Decoded<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(from)?;
        let Envelope { metadata: meta } = serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)?;
        let position = ObjectMeta { resource_version: Some(meta.resource_version.into()), ..ObjectMeta::default() };
        Ok(Self {
            meta,
            body: serde_json::from_str(raw.get()).map_err(|error| error.to_string()),
            position: position.into(),
        })
    }
}

impl<T> fmt::Debug for Decoded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at version {}", self.meta.key(), String::from(self.meta.resource_version))
    }
}

impl<T> Resource for Decoded<T> {
    type DynamicType = &'static Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.name.into()
    }

    fn group(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.group.into()
    }

    fn version(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.version.into()
    }

    fn plural(kind: &Self::DynamicType) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.position
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        Arc::make_mut(&mut self.position)
    }
}

/// What an object of a watched kind is decoded into.
pub trait Watchable: DeserializeOwned + Clone + Send + 'static {}

impl<T: DeserializeOwned + Clone + Send + 'static> Watchable for T {}

/// Every change to a kind in all namespaces, starting with a list. It recovers from errors by itself.
pub fn changes<T: Body + Clone>(client: &Client) -> impl Stream<Item = Change<T>> + Send + use<T> {
    attempts(client, T::KIND, None)
        .filter_map(|attempt| std::future::ready(attempt.inspect_err(|error| complain(T::KIND, error)).ok()))
}

/// Like `changes`, for a kind that may come and go. It starts over with a list after each absence.
pub fn optional_changes<T: Watchable>(
    client: &Client,
    kind: &'static Kind,
) -> impl Stream<Item = Result<Change<T>, Absence>> + Send + use<T> {
    let start = (client.clone(), attempts::<T>(client, kind, None).boxed());
    stream::unfold(start, move |(client, mut watch)| async move {
        loop {
            let error = match watch.next().await? {
                Ok(change) => return Some((Ok(change), (client, watch))),
                Err(error) => error,
            };
            match Absence::behind(&error) {
                // A new watcher, since the old one would back off for ever longer and resume without a list.
                Some(absence) => {
                    let fresh = attempts::<T>(&client, kind, None);
                    let later = stream::once(tokio::time::sleep(PROBE_GAP)).filter_map(async |()| None).chain(fresh);
                    return Some((Err(absence), (client, later.boxed())));
                }
                // A server answers so while it warms the cache of a CRD that was just installed.
                None if http_code(&error) == Some(429) => {}
                None => complain(kind, &error),
            }
        }
    })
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

fn complain(kind: &Kind, error: &watcher::Error) {
    PROCESS.watch_errors.get_or_create(&[("resource", kind.plural)]).inc();
    tracing::warn!(kind = kind.name, %error, "the watch broke, and will be resumed");
}

/// The changes in one namespace or in all, with each error that the watch will try to recover from.
pub fn attempts<T: Watchable>(
    client: &Client,
    kind: &'static Kind,
    namespace: Option<&str>,
) -> impl Stream<Item = watcher::Result<Change<T>>> + Send + use<T> {
    let mut listed: Vec<Decoded<T>> = Vec::new();
    let api: Api<Decoded<T>> = match namespace {
        Some(namespace) => Api::namespaced_with(client.kube.clone(), namespace, &kind),
        None => Api::all_with(client.kube.clone(), &kind),
    };
    let events = watcher::watcher(api, watcher::Config::default()).default_backoff();
    events.filter_map(move |event| {
        let mut change = None;
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(mut object)) => {
                object.position = listed.first().map_or(object.position, |first| first.position.clone());
                listed.push(object);
            }
            Ok(Event::InitDone) => change = Some(Ok(Change::List(std::mem::take(&mut listed)))),
            Ok(Event::Apply(object)) => change = Some(Ok(Change::Apply(object))),
            Ok(Event::Delete(object)) => change = Some(Ok(Change::Delete(object.meta))),
            Err(error) => change = Some(Err(error)),
        }
        std::future::ready(change)
    })
}
