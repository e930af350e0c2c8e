//! Single requests to the API server.

mod connect;
mod failure;
mod throttle;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use connect::ConnectError;
pub use failure::{Failure, root_cause};
use failure::{decode, retry_after};
use futures::future::OptionFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{Api, DynamicObject, GetParams, ListParams, PostParams};
use kube::core::{GroupVersion, Request, Resource};
use kube::discovery::{self, Scope};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use throttle::{Seat, Throttle};

use super::config::Config;
use super::patch::{Patch, Target};
use super::permit::{LONGEST_WRITE, Permit};
use super::watch::Decoded;
use crate::api::builtin::{Job, Pod};
use crate::api::meta::{Key, Object, OwnerRef, Version};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, adapter};
use crate::metrics::PROCESS;

pub const FIELD_MANAGER: &str = "muster";
/// The server gives up on a write before we do, so one that timed out here cannot land later.
const TIMEOUT: Duration = LONGEST_WRITE.saturating_add(Duration::from_secs(5));
const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const STRICT: &str = "fieldValidation=Strict";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    config: Arc<Config>,
    permit: Permit,
    throttle: Option<Arc<Throttle>>,
}

/// The watch event that a write will cause. Until it has been seen, the cache is behind.
pub type Echo = Option<(&'static Kind, Version)>;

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
    /// Fails unless the server answers, and accepts the credentials.
    pub async fn ping(&self) -> Result<(), Failure> {
        timed(self.kube.apiserver_version()).await.map(drop)
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn namespace(&self) -> &str {
        &self.config.kube.default_namespace
    }

    /// For watching only the metadata of a kind, in all namespaces.
    pub fn metadata<K: Resource<DynamicType = ()>>(&self) -> Api<kube::core::PartialObjectMeta<K>> {
        Api::all(self.kube.clone())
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

    /// The objects of one name, in a namespace or in all. A role can grant this for that name alone.
    pub async fn list_named<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Vec<T>, Failure> {
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        Ok(self.send::<List<T>>(Request::new(kind.path(namespace)).list(&named)).await?.items)
    }

    pub async fn create(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<Echo, Failure> {
        self.write(kind, Method::POST, kind.path(namespace), JSON, object).await
    }

    /// As `create`, but the server refuses a field that it does not know, where it would drop it.
    pub async fn create_strictly(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<Echo, Failure> {
        self.write(kind, Method::POST, format!("{}?{STRICT}", kind.path(namespace)), JSON, object).await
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

    /// Makes an object unless it exists. Unlike a create, a role can grant this for one name alone.
    pub async fn ensure(&self, kind: &'static Kind, key: &Key, metadata: Value) -> Result<Echo, Failure> {
        let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata});
        object["metadata"]["name"] = json!(key.name);
        self.write(kind, Method::PATCH, format!("{}/{}", kind.path(&key.namespace), key.name), APPLY, &object).await
    }

    /// Has the server judge a strict create without making the object.
    pub async fn dry_run(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<(), Failure> {
        self.preview(kind, namespace, object).await.map(drop)
    }

    /// What the server would store for a strict create.
    pub async fn preview(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<Value, Failure> {
        let request = http::Request::post(format!("{}?dryRun=All&{STRICT}", kind.path(namespace)));
        let request = request.header(CONTENT_TYPE, JSON).body(object.to_string().into_bytes());
        self.send(request.map_err(kube::core::request::Error::BuildRequest)).await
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
        let seat = self.seat().await?;
        let ticket = self.permit.begin().ok_or_else(|| Failure::Stale("this replica no longer leads".into()))?;
        let verb = match method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ => "delete",
        };
        let joint = if path.contains('?') { '&' } else { '?' };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}{joint}fieldManager={FIELD_MANAGER}&timeout={}ms", ticket.timeout.as_millis()))
            .header(CONTENT_TYPE, format)
            .header(ACCEPT, ONLY_METADATA)
            .body(body.to_string().into_bytes());
        let started = Instant::now();
        let answer = self.exchange(request.map_err(kube::core::request::Error::BuildRequest), seat).await;
        let took = started.elapsed();
        // A server that has timed out may still be at work.
        if answer.as_ref().is_ok_and(|answer| answer.status() != StatusCode::GATEWAY_TIMEOUT) {
            ticket.answered();
        } else if [Pod::KIND, Job::KIND, PodGroup::KIND].contains(&kind) || adapter::of(kind).is_some() {
            // It may start work, so its step must not end while it can still land: its quota could be given up.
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
        decode(&self.exchange(request, self.seat().await?).await?)
    }

    async fn seat(&self) -> Result<Option<Seat<'_>>, Failure> {
        OptionFuture::from(self.throttle.as_deref().map(Throttle::enter)).await.transpose()
    }

    async fn exchange(&self, request: Built, seat: Option<Seat<'_>>) -> Result<http::Response<Vec<u8>>, Failure> {
        let request = request.map_err(|error| Failure::Refused(error.to_string()))?;
        let answer = timed(async {
            let (head, body) = self.kube.send(request.map(Into::into)).await?.into_parts();
            Ok(http::Response::from_parts(head, body.collect_bytes().await?.into()))
        })
        .await?;
        if let Some((seat, pause)) = seat.zip(retry_after(&answer)) {
            seat.was_refused(pause);
        }
        Ok(answer)
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(TIMEOUT, request).await;
    Ok(answer.map_err(|_| Failure::Unknown(format!("no answer in {TIMEOUT:?}")))??)
}
