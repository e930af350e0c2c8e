//! Creates, updates and deletes, each through defaults, admission and validation in the order of kube-apiserver.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    builtin,
    edit::{fields, omit_empty, push, stamp},
    quota,
    refusal::{Refusal, Result},
    schema,
    store::{Object, Resource, Store},
    webhooks::Webhooks,
};
use crate::{AuditedWrite, View, kinds::*};

pub const ADMIN: &str = "admin";
pub const OPERATOR: &str = "muster";
pub const ORPHAN: &str = "orphan";
pub const FOREGROUND: &str = "foregroundDeletion";
/// Each request takes time, so that a client that never rests does not stop the clock.
pub const LATENCY: Duration = Duration::from_millis(1);

pub struct Api {
    pub store: Arc<Store>,
    pub webhooks: Webhooks,
    pub audit: Mutex<Vec<AuditedWrite>>,
}

/// Who writes what.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub user: &'a str,
    pub field_manager: &'a str,
    pub kind: Kind,
    pub namespace: &'a str,
    /// Empty for a create.
    pub name: &'a str,
    pub is_status: bool,
    pub is_dry_run: bool,
}

impl<'a> Write<'a> {
    /// A controller's write to an object.
    pub fn to(object: &'a Object) -> Self {
        Self { name: object.name(), ..Self::of(object.kind, object.namespace()) }
    }

    pub fn of(kind: Kind, namespace: &'a str) -> Self {
        Self { user: ADMIN, field_manager: "", kind, namespace, name: "", is_status: false, is_dry_run: false }
    }

    fn admission_request(&self, operation: &str, name: &str) -> Value {
        let resource = self.kind.resource();
        let kind = json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
        json!({
            "uid": "review", "operation": operation, "kind": kind, "requestKind": kind,
            "resource": {"group": resource.group, "version": resource.version, "resource": resource.plural},
            "subResource": if self.is_status { "status" } else { "" },
            "namespace": self.namespace, "name": name, "dryRun": self.is_dry_run,
            "userInfo": {"username": self.user, "groups": ["system:masters", "system:authenticated"]},
            "options": {"fieldManager": self.field_manager},
        })
    }
}

/// What decoding does to an object.
fn normalize(resource: Resource, object: &mut Value) {
    match resource.schema {
        Some(schema) => {
            schema::conform(object, schema);
            omit_empty(&mut object["metadata"]);
        }
        None => {
            builtin::default(resource.kind, object);
            omit_empty(object);
        }
    }
}

/// Gives `new` the field as `old` has it, or lacks it.
fn keep(old: &Value, new: &mut Value, field: &str) {
    if let Some(new) = new.as_object_mut() {
        new.remove(field);
        new.extend(old.get(field).map(|value| (field.into(), value.clone())));
    }
}

fn is_due_to_go(object: &Value) -> bool {
    object.is_terminating()
        && object.items("/metadata/finalizers").is_empty()
        && object.number("/metadata/deletionGracePeriodSeconds") == 0
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

impl Api {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, webhooks: Webhooks::default(), audit: Mutex::default() }
    }

    pub fn get(&self, Write { kind, namespace, name, .. }: Write) -> Result<Object> {
        self.store.get(kind, namespace, name).ok_or_else(|| Refusal::not_found(&format!("{} {name}", kind.name)))
    }

    async fn mutate(&self, resource: Resource, request: &Value, old: &Value, new: &mut Value) -> Result<()> {
        normalize(resource, new);
        if resource.kind == POD && request["subResource"] == "" {
            builtin::admit_pod(&self.store, new, old.is_null())?;
            omit_empty(new);
        }
        self.webhooks.review(&self.store, MUTATING_WEBHOOK, request, old, new).await?;
        normalize(resource, new);
        Ok(())
    }

    async fn validate(&self, resource: Resource, request: &Value, old: &Value, new: &mut Value) -> Result<()> {
        builtin::validate(resource.kind, old, new)?;
        resource.schema.map_or(Ok(()), |schema| schema::validate(new, schema, resource.kind.name))?;
        self.webhooks.review(&self.store, VALIDATING_WEBHOOK, request, old, new).await
    }

    pub async fn create(&self, write: Write<'_>, mut new: Value) -> Result<Value> {
        tokio::time::sleep(LATENCY).await;
        let (kind, resource) = (write.kind, self.store.resource(write.kind));
        (new["apiVersion"], new["kind"]) = (kind.api_version.into(), kind.name.into());
        if kind.namespaced {
            self.get(Write { name: write.namespace, ..Write::of(NAMESPACE, "") })?;
            new["metadata"]["namespace"] = write.namespace.into();
        }
        for field in ["uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"] {
            keep(&Value::Null, &mut new["metadata"], field);
        }
        self.mutate(resource, &write.admission_request("CREATE", new.name()), &Value::Null, &mut new).await?;

        if new.name().is_empty() {
            new["metadata"]["name"] =
                format!("{:.58}{}", new.text("/metadata/generateName"), self.store.unique(5)).into();
        }
        new["metadata"]["uid"] = [8, 4, 4, 4, 12].map(|digits| self.store.unique(digits)).join("-").into();
        new["metadata"]["creationTimestamp"] = stamp(0);
        if builtin::has_generation(resource) {
            new["metadata"]["generation"] = 1.into();
        }
        if resource.has_status && kind != NODE {
            keep(&Value::Null, &mut new, "status");
        }
        builtin::prepare(kind, &mut new);
        self.validate(resource, &write.admission_request("CREATE", new.name()), &Value::Null, &mut new).await?;

        let charged = if kind == POD { quota::admit(&self.store, &new)? } else { Vec::new() };
        if self.store.get(kind, write.namespace, new.name()).is_some() {
            return Err(Refusal::new(409, "AlreadyExists", format!("{} {} already exists", kind.name, new.name())));
        }
        if write.is_dry_run {
            return Ok(new);
        }
        charged.into_iter().for_each(|quota| drop(self.store.put(RESOURCE_QUOTA, quota)));
        if kind == NAMESPACE {
            self.store.put(SERVICE_ACCOUNT, json!({"metadata": {"namespace": new.name(), "name": "default"}}));
        }
        Ok(self.store.put(kind, new).value.clone())
    }

    /// `edit` is applied anew if another write lands while webhooks are being asked.
    pub async fn update(&self, write: Write<'_>, edit: impl Fn(&mut Value) -> Result<()>) -> Result<Object> {
        tokio::time::sleep(LATENCY).await;
        let (resource, request) = (self.store.resource(write.kind), write.admission_request("UPDATE", write.name));
        loop {
            let stored = self.get(write)?;
            let (old, mut new) = (&stored.value, stored.value.clone());
            edit(&mut new)?;
            self.mutate(resource, &request, old, &mut new).await?;
            if ![0, old.revision()].contains(&new.revision()) || !["", old.uid()].contains(&new.uid()) {
                return Err(Refusal::conflict(write.name));
            }
            confine(resource, write.is_status, old, &mut new);
            self.validate(resource, &request, old, &mut new).await?;
            if !Arc::ptr_eq(&stored, &self.get(write)?) {
                continue;
            }
            if write.is_dry_run {
                return Err(Refusal::unmodelled("a dry run of an update"));
            }
            if is_due_to_go(&new) {
                // The update itself is never stored.
                self.store.remove(&stored);
                return Ok(stored);
            }
            return Ok(if new == *old { stored } else { self.store.put(write.kind, new) });
        }
    }

    /// Takes DeleteOptions. Returns the object, except that one which is no pod and goes at once is not told of.
    pub async fn delete(&self, write: Write<'_>, options: &Value) -> Result<Option<Object>> {
        tokio::time::sleep(LATENCY).await;
        let old = self.get(write)?;
        if fields(&options["preconditions"])
            .any(|(field, value)| !value.is_null() && old.at("/metadata")[field] != *value)
        {
            return Err(Refusal::conflict(write.name));
        }
        let mut new = old.value.clone();
        let finalizer = match options["propagationPolicy"].as_str() {
            Some("Foreground") => Some(FOREGROUND),
            Some("Orphan") => Some(ORPHAN),
            None if write.kind == JOB => Some(ORPHAN),
            _ => None,
        };
        if let Some(finalizer) = finalizer.filter(|_| !old.is_terminating()) {
            push(&mut new["metadata"]["finalizers"], finalizer.into());
        }
        let is_graceful = write.kind == POD && !old.text("/spec/nodeName").is_empty() && !old.has_ended();
        let asked = options["gracePeriodSeconds"].as_i64().unwrap_or(old.number("/spec/terminationGracePeriodSeconds"));
        let grace = if is_graceful { asked } else { 0 };
        if !old.is_terminating() || grace < old.number("/metadata/deletionGracePeriodSeconds") {
            new["metadata"]["deletionTimestamp"] = stamp(grace);
            new["metadata"]["deletionGracePeriodSeconds"] = grace.into();
        }
        if !old.is_terminating() {
            next_generation(&mut new);
        }
        if write.kind != POD && is_due_to_go(&new) {
            self.store.remove(&old);
            return Ok(None);
        }
        let marked = if new == old.value { old } else { self.store.put(write.kind, new) };
        Ok(Some(if is_due_to_go(&marked.value) { self.store.remove(&marked) } else { marked }))
    }
}

/// Undoes the changes that an update of this part of an object cannot make, and counts a change of its spec.
fn confine(resource: Resource, is_status: bool, old: &Value, new: &mut Value) {
    for field in
        ["uid", "resourceVersion", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"]
    {
        keep(&old["metadata"], &mut new["metadata"], field);
    }
    if is_status {
        let mut changed = std::mem::replace(new, old.clone());
        keep(&changed, new, "status");
        if resource.schema.is_none() {
            new["metadata"] = changed["metadata"].take();
        }
    } else if resource.has_status {
        keep(old, new, "status");
    }
    let is_spec = |(name, _): &(&String, &Value)| !["metadata", "status"].contains(&name.as_str());
    if !fields(old).filter(is_spec).eq(fields(new).filter(is_spec)) {
        next_generation(new);
    }
}
