//! Single requests to the API server.

mod failure;
mod throttle;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{Api, DynamicObject, GetParams, ListParams, PostParams};
use kube::core::{GroupVersion, Request, Resource, Status};
use kube::discovery::{self, Scope};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::config::Config;
use super::decoded::{Decoded, Envelope, List};
use super::kubeconfig::Overrides;
use super::patch::{Patch, Target};
use super::permit::{LONGEST_WRITE, Permit};
use super::transport::{self, CONNECT_TIMEOUT};
use crate::api::meta::{OwnerRef, Version};
use crate::api::{Body, Job, Key, Kind, Meta, Object, Pod, PodGroup};
use crate::metrics::PROCESS;
use failure::{decode, retry_after};
use throttle::{Slot, Throttle};

pub use failure::{Cause, ConnectError, Failure, root_cause, within};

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

/// The version that a write made, if any. Until the watch has shown it, the cache is behind.
pub type Written = Option<(&'static Kind, Version)>;
pub type Outcome = Result<Written, Failure>;

impl Client {
    /// Connects, and makes sure that each of `kinds` can be listed.
    pub async fn connect(overrides: &Overrides, kinds: &[&'static Kind]) -> Result<Self, ConnectError> {
        let config = Config::load(overrides).await.map_err(ConnectError::Config)?;
        let url = config.route();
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

    fn new(config: Arc<Config>, permit: Permit) -> Result<Self, ConnectError> {
        let kube = transport::client(&config, permit.clone(), None);
        let kube = kube.map_err(|error| ConnectError::Config(root_cause(&error)))?;
        Ok(Self { kube, config, permit, throttle: None })
    }

    /// The operator's client over a service that is no connection.
    pub fn in_process(kube: kube::Client) -> Self {
        let config = Config { kube: kube::Config::new(http::Uri::default()), proxy: None, request_timeout: None };
        Self { throttle: Some(Arc::default()), ..Self::over(kube, config) }
    }

    /// One that reads through a connection that is open already.
    pub fn over(kube: kube::Client, config: Config) -> Self {
        Self { kube, config: config.into(), permit: Permit::default(), throttle: None }
    }

    /// A client with connections of its own, on the current runtime, that writes only while it has the permit.
    /// It alone is throttled, so that neither the Lease nor the webhook waits behind it.
    pub fn under(&self, permit: Permit) -> Result<Self, ConnectError> {
        Ok(Self { throttle: Some(Arc::default()), ..Self::new(self.config.clone(), permit)? })
    }

    /// Fails unless the server answers, and accepts the credentials.
    pub async fn ping(&self) -> Result<(), Failure> {
        within(TIMEOUT, self.kube.apiserver_version()).await.map(drop)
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
        if_found(self.send(Request::new(kind.path(&key.namespace)).get(&key.name, &GetParams::default())).await)
    }

    /// Reads the object that has an owner's kind and name, whatever its UID. Only namespaced kinds are found.
    ///
    /// The reference becomes part of a URL, so the caller must have checked what a tenant wrote in it.
    pub async fn get_owner(&self, namespace: &str, owner: &OwnerRef) -> Result<Option<Value>, Failure> {
        let Ok(group) = owner.api_version.parse::<GroupVersion>() else { return Ok(None) };
        let served = if_found(within(TIMEOUT, discovery::pinned_group(&self.kube, &group)).await)?;
        let kind = served.and_then(|served| served.recommended_kind(&owner.kind));
        let Some((kind, _)) = kind.filter(|(_, has)| has.scope == Scope::Namespaced) else { return Ok(None) };
        let request = Request::new(DynamicObject::url_path(&kind, Some(namespace)));
        if_found(self.send(request.get(&owner.name, &GetParams::default())).await)
    }

    /// The name by which the API server knows this client.
    pub async fn user_name(&self) -> Result<String, Failure> {
        let reviews = Api::<SelfSubjectReview>::all(self.kube.clone());
        let review = within(TIMEOUT, reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
        let name = review.status.and_then(|status| status.user_info?.username);
        name.ok_or_else(|| Failure::refused("the answer names no user"))
    }

    /// The server's answer to a SubjectAccessReview with this spec. It stores nothing.
    pub async fn allows(&self, spec: Value) -> Result<bool, Failure> {
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        let request = Request::new("/apis/authorization.k8s.io/v1/subjectaccessreviews");
        let answer: Value = self.send(request.create(&PostParams::default(), review.to_string().into())).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    /// Lists objects by label from the server, and not from any cache.
    pub async fn list<T: Body>(&self, namespace: &str, selector: &str) -> Result<Vec<Object<T>>, Failure> {
        let request = Request::new(T::KIND.path(namespace)).list(&ListParams::default().labels(selector));
        let list: List<Decoded<T>> = self.send(request).await?;
        list.items.into_iter().map(|item| item.into_object().map_err(Failure::Unknown)).collect()
    }

    /// The objects in a namespace or in all, as they are stored. With a name, a role can grant this for that alone.
    pub async fn list_whole(&self, kind: &Kind, namespace: &str, name: Option<&str>) -> Result<Vec<Value>, Failure> {
        let chosen =
            ListParams { field_selector: name.map(|name| format!("metadata.name={name}")), ..Default::default() };
        Ok(self.send::<List<Value>>(Request::new(kind.path(namespace)).list(&chosen)).await?.items)
    }

    pub async fn get_metadata(&self, kind: &Kind, key: &Key) -> Result<Option<Meta>, Failure> {
        Ok(self.get::<Envelope>(kind, key).await?.map(|object| object.metadata))
    }

    /// The metadata of all objects of a kind without a namespace, in the order of their names.
    pub async fn list_metadata(&self, kind: &Kind) -> Result<Vec<Meta>, Failure> {
        let all: List<Envelope> = self.send(Request::new(kind.path("")).list_metadata(&ListParams::default())).await?;
        Ok(all.items.into_iter().map(|item| item.metadata).collect())
    }

    pub async fn create(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Outcome {
        self.write(kind, Method::POST, kind.path(namespace), JSON, object).await
    }

    /// As `create`, but the server refuses a field that it does not know, where it would drop it.
    pub async fn create_strictly(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Outcome {
        self.write(kind, Method::POST, format!("{}?{STRICT}", kind.path(namespace)), JSON, object).await
    }

    /// Replaces the version that `object` names, or creates it if it names none.
    pub async fn store(&self, kind: &'static Kind, key: &Key, object: &Value) -> Outcome {
        if object["metadata"]["resourceVersion"].is_null() {
            return self.create(kind, &key.namespace, object).await;
        }
        self.write(kind, Method::PUT, format!("{}/{}", kind.path(&key.namespace), key.name), JSON, object).await
    }

    /// Makes an object unless it exists. Unlike a create, a role can grant this for one name alone.
    pub async fn ensure(&self, kind: &'static Kind, key: &Key, metadata: Value) -> Outcome {
        let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata});
        object["metadata"]["name"] = json!(key.name);
        self.write(kind, Method::PATCH, format!("{}/{}", kind.path(&key.namespace), key.name), APPLY, &object).await
    }

    /// What the server would store for a strict create.
    pub async fn preview(&self, kind: &'static Kind, namespace: &str, object: &Value) -> Result<Value, Failure> {
        self.send(strict_dry_run(kind, namespace, object)).await
    }

    /// Why the server cannot decode an object, or which field of it that version does not know. No other refusal counts.
    pub async fn decoding_fault(&self, kind: &Kind, namespace: &str, object: &Value) -> Option<String> {
        let answer = self.exchange(strict_dry_run(kind, namespace, object), self.slot().await.ok()?).await.ok()?;
        let status: Status = serde_json::from_slice(answer.body()).ok()?;
        (status.reason == "BadRequest").then_some(status.message)
    }

    pub async fn patch(&self, patch: &Patch) -> Outcome {
        let path = format!("{}{}", patch.target.path(), if patch.status { "/status" } else { "" });
        let format = if patch.body.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.write(patch.target.kind, Method::PATCH, path, format, &patch.body).await
    }

    /// Deletes this very object, and never a later one of its name.
    pub async fn delete(&self, target: &Target) -> Outcome {
        self.delete_if(target, json!({"uid": target.uid})).await
    }

    /// Deletes it only if it is still as it was seen.
    pub async fn delete_unchanged(&self, target: &Target) -> Outcome {
        self.delete_if(target, json!({"uid": target.uid, "resourceVersion": target.version})).await
    }

    async fn delete_if(&self, target: &Target, preconditions: Value) -> Outcome {
        self.write(target.kind, Method::DELETE, target.path(), JSON, &json!({"preconditions": preconditions})).await
    }

    async fn write(&self, kind: &'static Kind, method: Method, path: String, format: &str, body: &Value) -> Outcome {
        let slot = self.slot().await?;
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
        let answer = self.exchange(request.map_err(kube::core::request::Error::BuildRequest), slot).await;
        let took = started.elapsed();
        // A server that has timed out may still be at work.
        if answer.as_ref().is_ok_and(|answer| answer.status() != StatusCode::GATEWAY_TIMEOUT) {
            ticket.answered();
        } else if [Pod::KIND, Job::KIND, PodGroup::KIND].contains(&kind) || kind.is_described {
            // It may start work, so its step must not end while it can still land: its quota could be given up.
            let lands_within = ticket.timeout;
            drop(ticket);
            tokio::time::sleep(lands_within).await;
        }
        let written = answer.and_then(|answer| decode::<Envelope>(&answer));
        let result = written.as_ref().map_or_else(Into::into, |_| "ok");
        PROCESS.write_seconds.observe(took.as_secs_f64());
        PROCESS.writes.get_or_create(&[("resource", kind.plural), ("verb", verb), ("result", result)]).inc();
        // The answer is the object's metadata, or a Status, which names no version.
        let version = written?.metadata.resource_version;
        Ok((version != Version::default()).then_some((kind, version)))
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, Failure> {
        decode(&self.exchange(request, self.slot().await?).await?)
    }

    async fn slot(&self) -> Result<Option<Slot<'_>>, Failure> {
        OptionFuture::from(self.throttle.as_deref().map(Throttle::enter)).await.transpose()
    }

    async fn exchange(&self, request: Built, slot: Option<Slot<'_>>) -> Result<http::Response<Vec<u8>>, Failure> {
        let request = request.map_err(Failure::refused)?;
        let answer = within(TIMEOUT, async {
            let (head, body) = self.kube.send(request.map(Into::into)).await?.into_parts();
            Ok::<_, kube::Error>(http::Response::from_parts(head, body.collect_bytes().await?.into()))
        })
        .await?;
        if let Some((slot, pause)) = slot.zip(retry_after(&answer)) {
            slot.was_refused(pause);
        }
        Ok(answer)
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

fn strict_dry_run(kind: &Kind, namespace: &str, object: &Value) -> Built {
    let request = http::Request::post(format!("{}?dryRun=All&{STRICT}", kind.path(namespace)));
    let request = request.header(CONTENT_TYPE, JSON).body(object.to_string().into_bytes());
    request.map_err(kube::core::request::Error::BuildRequest)
}

fn if_found<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(Failure::Stale(_)) => Ok(None),
        found => found.map(Some),
    }
}
