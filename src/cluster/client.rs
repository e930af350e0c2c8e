//! Single requests to the API server, with their failures sorted by what may be assumed afterwards.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{Api, DynamicObject, GetParams, ListParams, PostParams};
use kube::core::{GroupVersion, Request, Resource};
use kube::discovery::{self, Scope};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::patch::{Patch, Target};
use super::watch::Decoded;
use crate::api::meta::{Key, Object, OwnerRef, Version};
use crate::api::{Body, Kind};

/// The server gives up on a request before we do, so one that timed out here cannot land later.
const SERVER_TIMEOUT: &str = "30s";
const TIMEOUT: Duration = Duration::from_secs(35);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Client(pub(super) kube::Client);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing was written, because the cluster is no longer as it was seen.
    #[error("{0}")]
    Stale(String),
    /// Nothing was written, and the same request would fare no better.
    #[error("{0}")]
    Refused(String),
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

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                404 | 409 | 410 => Self::Stale(status.message),
                400 | 403 | 405 | 413 | 422 => Self::Refused(status.message),
                _ => Self::Unknown(status.message),
            },
            other => Self::Unknown(root_cause(&other)),
        }
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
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
        // A write that is retried minutes later would act on a decision that no longer holds.
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")))));
        let url = config.cluster_url.to_string();
        let client = kube::Client::try_from(config).map_err(|error| ConnectError::Config(root_cause(&error)))?;
        for kind in kinds {
            let request = Request::new(kind.path("")).list_metadata(&ListParams::default().limit(1));
            let listed = async { client.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?).await };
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
        Ok(Self(client))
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
        let Ok(group) = owner.api_version.parse::<GroupVersion>() else { return Ok(None) };
        let read = async {
            let served = timed(discovery::pinned_group(&self.0, &group)).await?;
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
        let reviews = Api::<SelfSubjectReview>::all(self.0.clone());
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
        self.write(kind, Method::POST, kind.path(namespace), "application/json", object).await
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
        self.write(target.kind, Method::DELETE, target.path(), "application/json", &options).await
    }

    async fn write(
        &self,
        kind: &'static Kind,
        method: Method,
        path: String,
        format: &str,
        body: &Value,
    ) -> Result<Echo, Failure> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?timeout={SERVER_TIMEOUT}"))
            .header(CONTENT_TYPE, format)
            .header(ACCEPT, ONLY_METADATA)
            .body(body.to_string().into_bytes());
        let written: Written = self.send(request.map_err(kube::core::request::Error::BuildRequest)).await?;
        Ok(written.metadata.resource_version.map(|version| (kind, version)))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, Failure> {
        let request = request.map_err(|error| Failure::Refused(error.to_string()))?;
        timed(self.0.request(request)).await
    }
}

async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(TIMEOUT, request).await;
    Ok(answer.map_err(|_| Failure::Unknown(format!("no answer in {TIMEOUT:?}")))??)
}
