//! What tenants, the administrator and the checks' controller share: they write to the API server directly, and learn
//! how things stand from the observer's books.

use std::{
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use kube::api::DeleteParams;
use muster_e2e::{Client, View, kinds::Kind, wait};
use serde_json::Value;

use crate::observer::Observer;

pub struct User<'a> {
    pub client: &'a Client,
    pub observer: &'a Mutex<Observer>,
    /// Set when the run has failed or is over.
    pub stopped: &'a AtomicBool,
}

impl User<'_> {
    pub fn books(&self) -> MutexGuard<'_, Observer> {
        self.observer.lock().unwrap()
    }

    pub fn pause(&self, length: Duration) -> Result<()> {
        ensure!(!self.stopped.load(Ordering::Relaxed), "the run has stopped");
        thread::sleep(length);
        Ok(())
    }

    pub fn until(&self, what: &str, mut holds: impl FnMut(&Observer) -> bool) -> Result<()> {
        wait::until(what, || self.pause(Duration::ZERO).map(|()| holds(&self.books()).then_some(())))
    }

    pub fn create(&self, kind: Kind, namespace: &str, manifest: &Value) -> Result<()> {
        // A 409 is the answer to a second try, when the first one landed.
        insist(|| self.client.of(kind, namespace).create(manifest.clone()))
    }

    /// Patches an object that exists.
    pub fn patch(&self, kind: Kind, namespace: &str, patch: &Value) -> Result<()> {
        insist(|| self.client.of(kind, namespace).patch(patch.name(), patch)?.context("it is not found"))
    }

    pub fn delete(&self, kind: Kind, namespace: &str, name: &str, params: &DeleteParams) -> Result<()> {
        insist(|| self.client.of(kind, namespace).delete(name, params))
    }
}

/// Repeats a write while the API server or the webhook is away. A 404 or a 409 means that it is done or moot.
pub fn insist<T>(mut write: impl FnMut() -> Result<T>) -> Result<()> {
    let mut last = String::new();
    let answered = wait::until("a write is answered", || {
        let Err(error) = write() else { return Ok(Some(())) };
        last = format!("{error:#}");
        match error.downcast_ref() {
            // A server that is starting knows no custom kinds yet, and its 404 names no object.
            Some(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(status.details.as_ref().map(drop)),
            Some(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Err(error),
            _ => Ok(None),
        }
    });
    answered.with_context(|| last)
}
