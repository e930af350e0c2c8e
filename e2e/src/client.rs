//! A blocking client that speaks plain JSON, so that it shares no types with the operator.

use std::path::Path;

use anyhow::{Context, Result};
use kube::{
    Config, Resource,
    api::{DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams},
    config::{AuthInfo, KubeConfigOptions, Kubeconfig},
    core::Request,
};
use serde_json::{Value, json};

use crate::{
    View, clock,
    kinds::{self, Kind},
    wait,
};

#[derive(Clone)]
pub struct Client(pub(crate) kube::Client);

impl Client {
    pub(crate) fn from_kubeconfig(path: &Path) -> Result<Self> {
        Self::new(config_in(path)?)
    }

    /// One that trusts the server of a kubeconfig, and has no credentials of its own.
    pub(crate) fn anonymous(path: &Path) -> Result<Self> {
        let mut config = config_in(path)?;
        config.auth_info = AuthInfo::default();
        Self::new(config)
    }

    /// For a health endpoint that is served without TLS.
    pub fn plain(port: u16) -> Result<Self> {
        Self::new(Config::new(format!("http://127.0.0.1:{port}").parse()?))
    }

    fn new(mut config: Config) -> Result<Self> {
        // A retry would hide the very refusals that callers look for.
        config.default_retry = false;
        config.proxy_url = None;
        let _entered = clock::runtime().enter();
        Ok(Self(config.try_into()?))
    }

    /// The asynchronous client underneath, for background tasks.
    pub fn kube(&self) -> kube::Client {
        self.0.clone()
    }

    /// Whether a GET of `path` succeeds.
    pub(crate) fn answers(&self, path: &str) -> bool {
        self.fetch(path).is_ok()
    }

    pub fn fetch(&self, path: &str) -> Result<String> {
        Ok(clock::block_on(self.0.request_text(http::Request::get(path).body(Vec::new())?))?)
    }

    /// The objects of a kind in `namespace`, which a cluster-scoped kind ignores.
    pub fn of(&self, kind: Kind, namespace: &str) -> Collection {
        let namespace = kind.namespaced.then_some(namespace);
        let request = Request::new(DynamicObject::url_path(&kind.resource(), namespace));
        Collection { client: self.kube(), kind, request }
    }

    /// Creates a namespace, and waits for the service account without which it refuses pods.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        self.of(kinds::NAMESPACE, "").create(json!({"metadata": {"name": name}}))?;
        let accounts = self.of(kinds::SERVICE_ACCOUNT, name);
        wait::until("the namespace has a service account", || accounts.get("default")).map(drop)
    }
}

/// The objects of one kind, in one namespace if the kind has them.
#[derive(Clone)]
pub struct Collection {
    client: kube::Client,
    kind: Kind,
    request: Request,
}

impl Collection {
    /// Creates `object`, filling in its `apiVersion` and `kind`.
    pub fn create(&self, object: Value) -> Result<Value> {
        self.post(object, &PostParams::default())
    }

    /// What the API server would store for `object`.
    pub fn dry_run(&self, object: Value) -> Result<Value> {
        self.post(object, &PostParams { dry_run: true, ..PostParams::default() })
    }

    pub fn get(&self, name: &str) -> Result<Option<Value>> {
        unless_missing(self.send(self.request.get(name, &GetParams::default())?))
    }

    /// The objects that match a label selector; all of them if it is empty.
    pub fn list(&self, selector: &str) -> Result<Vec<Value>> {
        let mut list = self.send(self.request.list(&ListParams::default().labels(selector))?)?;
        serde_json::from_value(list["items"].take()).context("a list has no items")
    }

    /// Applies a JSON merge patch. Returns nothing if the object is gone.
    pub fn patch(&self, name: &str, patch: &Value) -> Result<Option<Value>> {
        let request = self.request.patch(name, &PatchParams::default(), &Patch::Merge(patch))?;
        unless_missing(self.send(request))
    }

    /// Applies an object on the server's side, as a controller named `manager` would.
    pub fn apply(&self, manager: &str, object: &Value) -> Result<Value> {
        Ok(self.send(self.request.patch(object.name(), &PatchParams::apply(manager), &Patch::Apply(object))?)?)
    }

    /// Applies part of a status on the server's side, as a controller named `manager` would.
    pub fn apply_status(&self, name: &str, manager: &str, status: Value) -> Result<Value> {
        let patch = Patch::Apply(self.typed(json!({"status": status})));
        let params = PatchParams::apply(manager).force();
        Ok(self.send(self.request.patch_subresource("status", name, &params, &patch)?)?)
    }

    /// Applies a JSON merge patch to a status.
    pub fn patch_status(&self, name: &str, status: Value) -> Result<Value> {
        self.merge_status(name, json!({"status": status}))
    }

    /// The same, but only to this very version of an object.
    pub fn patch_status_of(&self, object: &impl View, status: Value) -> Result<Value> {
        let metadata = json!({"resourceVersion": object.at("/metadata/resourceVersion")});
        self.merge_status(object.name(), json!({"metadata": metadata, "status": status}))
    }

    pub fn delete(&self, name: &str, params: &DeleteParams) -> Result<()> {
        self.send(self.request.delete(name, params)?)?;
        Ok(())
    }

    fn merge_status(&self, name: &str, patch: Value) -> Result<Value> {
        let params = PatchParams::default();
        Ok(self.send(self.request.patch_subresource("status", name, &params, &Patch::Merge(patch))?)?)
    }

    fn post(&self, object: Value, params: &PostParams) -> Result<Value> {
        let body = serde_json::to_vec(&self.typed(object))?;
        Ok(self.send(self.request.create(params, body)?)?)
    }

    fn typed(&self, mut object: Value) -> Value {
        object["apiVersion"] = self.kind.api_version.into();
        object["kind"] = self.kind.name.into();
        object
    }

    fn send(&self, request: http::Request<Vec<u8>>) -> kube::Result<Value> {
        clock::block_on(self.client.request(request))
    }
}

fn config_in(kubeconfig: &Path) -> Result<Config> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    Ok(clock::block_on(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()))?)
}

fn unless_missing(answer: kube::Result<Value>) -> Result<Option<Value>> {
    match answer {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        answer => Ok(Some(answer?)),
    }
}
