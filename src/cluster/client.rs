//! Single requests to the API server, with their failures sorted by what may be assumed afterwards.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, StatusCode};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{Api, DynamicObject, GetParams, ListParams, PostParams};
use kube::core::{GroupVersion, Request, Resource, Status};
use kube::discovery::{self, Scope};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::pace::MOST_WRITES;
use super::patch::{Patch, Target};
use super::permit::{LONGEST_WRITE, Permit};
use super::transport::{self, CONNECT_TIMEOUT};
use super::watch::Decoded;
use crate::api::builtin::{Job, Pod};
use crate::api::meta::{Key, Object, OwnerRef, Version};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, adapter};
use crate::metrics::PROCESS;

/// The server gives up on a write before we do, so one that timed out here cannot land later.
const TIMEOUT: Duration = LONGEST_WRITE.saturating_add(Duration::from_secs(5));
const LONGEST_RETRY_AFTER: u64 = 30;
const JSON: &str = "application/json";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    config: Arc<kube::Config>,
    permit: Permit,
    /// One step of the operator can be many writes.
    slots: Arc<Semaphore>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing was written, because the cluster is no longer as it was seen.
    #[error("{0}")]
    Stale(String),
    /// Nothing was written, and the same request would fare no better.
    #[error("{0}")]
    Refused(String),
    /// Nothing was written, and the server asks to be left alone for so long.
    #[error("the API server has too many requests")]
    Busy(Duration),
    /// The write may or may not have happened.
    #[error("{0}")]
    Unknown(String),
}

/// The watch event that a write will cause. Until it has been seen, the cache is behind.
pub type Echo = Option<(&'static Kind, Version)>;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot load a cluster configuration: {0}; set KUBECONFIG to a kubeconfig file, or run inside a cluster")]
    Config(String),
    #[error("cannot reach the API server at {0}: {1}; check that it is running and that KUBECONFIG names it")]
    Unreachable(String, String),
    #[error("the CRD {}.{} ({}) is not installed; run `muster crds | kubectl apply -f -`", .0.plural, .0.group, .0.version)]
    MissingCrd(&'static Kind),
    #[error("the API server refuses to list {}: {}; check the credentials in KUBECONFIG and their permissions", .0.plural, .1)]
    Denied(&'static Kind, String),
}

impl Failure {
    fn of(code: u16, message: String) -> Self {
        match code {
            404 | 409 | 410 => Self::Stale(message),
            400 | 403 | 405 | 413 | 422 => Self::Refused(message),
            // The API server passes on these refusals of etcd's as internal errors.
            500 if message.contains("request is too large") || message.contains("message larger than max") => {
                Self::Refused(message)
            }
            _ => Self::Unknown(message),
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Busy(pause) = self { Some(*pause) } else { None }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::of(status.code, status.message),
            other => Self::Unknown(root_cause(&other)),
        }
    }
}

pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[derive(Deserialize)]
struct Written {
    metadata: WrittenMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenMeta {
    resource_version: Option<Version>,
}

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}

impl Client {
    /// Connects, and makes sure that each of `kinds` can be listed.
    pub async fn connect(kinds: &[&'static Kind]) -> Result<Self, ConnectError> {
        let mut config = kube::Config::infer().await.map_err(|error| ConnectError::Config(root_cause(&error)))?;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")))));
        let url = config.cluster_url.to_string();
        if config.proxy_url.is_some() {
            return Err(ConnectError::Config("proxies are not supported, so list the API server in NO_PROXY".into()));
        }
        let client = Self::new(config.into(), Permit::default())?;
        for kind in kinds {
            let request = Request::new(kind.path("")).list_metadata(&ListParams::default().limit(1));
            let listed = async { client.kube.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?).await };
            match tokio::time::timeout(CONNECT_TIMEOUT, listed).await {
                Ok(Ok(_)) => {}
                Ok(Err(kube::Error::Api(status))) if status.code == 404 => return Err(ConnectError::MissingCrd(kind)),
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 401 | 403) => {
                    return Err(ConnectError::Denied(kind, status.message));
                }
                // A busy server, or one that is still warming the cache of a new CRD. The watches retry.
                Ok(Err(kube::Error::Api(status))) if status.code == 429 => {}
                Ok(Err(error)) => return Err(ConnectError::Unreachable(url, root_cause(&error))),
                Err(_) => return Err(ConnectError::Unreachable(url, format!("no answer in {CONNECT_TIMEOUT:?}"))),
            }
        }
        Ok(client)
    }

    fn new(config: Arc<kube::Config>, permit: Permit) -> Result<Self, ConnectError> {
        let kube = transport::client(&config, permit.clone());
        Ok(Self {
            kube: kube.map_err(|error| ConnectError::Config(root_cause(&error)))?,
            config,
            permit,
            slots: Semaphore::new(MOST_WRITES).into(),
        })
    }

    /// One that reads through a connection that is open already.
    pub fn over(kube: kube::Client, config: kube::Config) -> Self {
        Self { kube, config: config.into(), permit: Permit::default(), slots: Semaphore::new(MOST_WRITES).into() }
    }

    /// Fails unless the server answers, and accepts the credentials.
    pub async fn ping(&self) -> Result<(), Failure> {
        timed(self.kube.apiserver_version()).await.map(drop)
    }

    /// A client with connections of its own, on the current runtime, that writes only while it has the permit.
    pub fn under(&self, permit: Permit) -> Result<Self, ConnectError> {
        Self::new(self.config.clone(), permit)
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// Reads an object from the server, and not from any cache.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>, Failure> {
        match self.send(Request::new(kind.path(&key.namespace)).get(&key.name, &GetParams::default())).await {
            Err(Failure::Stale(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Reads the object that has an owner's kind and name, whatever its UID. Only namespaced kinds are found.
    ///
    /// The reference becomes part of a URL, so the caller must have checked what a tenant wrote in it.
    pub async fn get_owner(&self, namespace: &str, owner: &OwnerRef) -> Result<Option<Value>, Failure> {
        if let Some(adapter) = adapter::of_owner(owner) {
            return self.get(&adapter.kind, &Key::new(namespace, &owner.name)).await;
        }
        let Ok(group) = owner.api_version.parse::<GroupVersion>() else { return Ok(None) };
        let read = async {
            let served = timed(discovery::pinned_group(&self.kube, &group)).await?;
            let Some((kind, _)) =
                served.recommended_kind(&owner.kind).filter(|(_, has)| has.scope == Scope::Namespaced)
            else {
                return Ok(None);
            };
            let request = Request::new(DynamicObject::url_path(&kind, Some(namespace)));
            self.send(request.get(&owner.name, &GetParams::default())).await
        };
        match read.await {
            Err(Failure::Stale(_)) => Ok(None),
            found => found,
        }
    }

    /// The name by which the API server knows this client.
    pub async fn user_name(&self) -> Result<String, Failure> {
        let reviews = Api::<SelfSubjectReview>::all(self.kube.clone());
        let review = timed(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
        let name = review.status.and_then(|status| status.user_info?.username);
        name.ok_or_else(|| Failure::Refused("the answer names no user".into()))
    }

    /// Lists objects by label from the server, and not from any cache.
    pub async fn list<T: Body>(&self, namespace: &str, selector: &str) -> Result<Vec<Object<T>>, Failure> {
        let request = Request::new(T::KIND.path(namespace)).list(&ListParams::default().labels(selector));
        let list: List<Decoded<T>> = self.send(request).await?;
        list.items.into_iter().map(|item| item.into_object().map_err(Failure::Unknown)).collect()
    }

    pub async fn create(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<Echo, Failure> {
        self.write(kind, Method::POST, kind.path(namespace), JSON, object).await
    }

    /// Replaces the version that `object` names, or creates it if it names none.
    pub async fn store(&self, kind: &'static Kind, key: &Key, object: &Value) -> Result<Echo, Failure> {
        match object["metadata"]["resourceVersion"] {
            Value::Null => self.create(kind, &key.namespace, object).await,
            _ => {
                self.write(kind, Method::PUT, format!("{}/{}", kind.path(&key.namespace), key.name), JSON, object).await
            }
        }
    }

    /// Has the server judge a create without making the object.
    pub async fn dry_run(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<(), Failure> {
        let options = kube::api::PostParams { dry_run: true, field_manager: None };
        self.send::<IgnoredAny>(Request::new(kind.path(namespace)).create(&options, object.to_string().into_bytes()))
            .await
            .map(drop)
    }

    pub async fn patch(&self, patch: &Patch) -> Result<Echo, Failure> {
        let path = format!("{}{}", patch.target.path(), if patch.status { "/status" } else { "" });
        let format = if patch.body.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.write(patch.target.kind, Method::PATCH, path, format, &patch.body).await
    }

    /// Deletes this very object, and never a later one of its name.
    pub async fn delete(&self, target: &Target) -> Result<Echo, Failure> {
        let options = json!({"preconditions": {"uid": target.uid}});
        self.write(target.kind, Method::DELETE, target.path(), JSON, &options).await
    }

    async fn write(
        &self,
        kind: &'static Kind,
        method: Method,
        path: String,
        format: &str,
        body: &Value,
    ) -> Result<Echo, Failure> {
        let slot = self.slots.acquire().await;
        let ticket = self.permit.begin().ok_or_else(|| Failure::Stale("this replica no longer leads".into()))?;
        let verb = match method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ => "delete",
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?timeout={}ms", ticket.timeout.as_millis()))
            .header(CONTENT_TYPE, format)
            .header(ACCEPT, ONLY_METADATA)
            .body(body.to_string().into_bytes());
        let started = Instant::now();
        let answer = self.exchange(request.map_err(kube::core::request::Error::BuildRequest)).await;
        let took = started.elapsed();
        drop(slot);
        // A server that has timed out may still be at work.
        if answer.as_ref().is_ok_and(|answer| answer.status() != StatusCode::GATEWAY_TIMEOUT) {
            ticket.answered();
        } else if [Pod::KIND, Job::KIND, PodGroup::KIND].contains(&kind) || adapter::of(kind).is_some() {
            // It may start work, so its step must not end while it can still land: its quota would be given up, or a
            // second pod of a generated name be made.
            let lands_within = ticket.timeout;
            drop(ticket);
            tokio::time::sleep(lands_within).await;
        }
        let written = answer.and_then(|answer| decode::<Written>(&answer));
        let result = match &written {
            Ok(_) => "ok",
            Err(Failure::Stale(_)) => "stale",
            Err(Failure::Refused(_)) => "refused",
            Err(Failure::Busy(_)) => "throttled",
            Err(Failure::Unknown(_)) => "unknown",
        };
        PROCESS.write_seconds.observe(took.as_secs_f64());
        PROCESS.writes.get_or_create(&[("resource", kind.plural), ("verb", verb), ("result", result)]).inc();
        Ok(written?.metadata.resource_version.map(|version| (kind, version)))
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, Failure> {
        decode(&self.exchange(request).await?)
    }

    async fn exchange(&self, request: Built) -> Result<http::Response<Vec<u8>>, Failure> {
        let request = request.map_err(|error| Failure::Refused(error.to_string()))?;
        timed(async {
            let (head, body) = self.kube.send(request.map(Into::into)).await?.into_parts();
            Ok(http::Response::from_parts(head, body.collect_bytes().await?.into()))
        })
        .await
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

fn decode<T: DeserializeOwned>(answer: &http::Response<Vec<u8>>) -> Result<T, Failure> {
    match answer.status() {
        code if code.is_success() => serde_json::from_slice(answer.body())
            .map_err(|error| Failure::Unknown(format!("unreadable answer: {error}"))),
        StatusCode::TOO_MANY_REQUESTS => {
            let seconds = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            Err(Failure::Busy(Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER))))
        }
        code => {
            let status = serde_json::from_slice::<Status>(answer.body());
            Err(Failure::of(code.as_u16(), status.map_or_else(|_| code.to_string(), |status| status.message)))
        }
    }
}

async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(TIMEOUT, request).await;
    Ok(answer.map_err(|_| Failure::Unknown(format!("no answer in {TIMEOUT:?}")))??)
}
