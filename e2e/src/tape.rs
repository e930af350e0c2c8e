//! Every change to some kinds of object in the whole cluster, in the one order in which they were stored.
//!
//! An API server that has restarted cannot resume a watch, so whoever watches it misses changes.
//! The tape reads the cluster's own etcd instead, which stays up, and so has no gap to guess across.

use std::{
    collections::HashMap,
    pin::pin,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures::{AsyncBufReadExt, TryStreamExt};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{ApiServer, Change, Client, View, kinds::Kind, spawn};

/// Records from the cluster's first revision until it is dropped.
pub struct Tape {
    changes: Receiver<Result<Change>>,
    _reader: JoinSet<()>,
}

impl Tape {
    /// The flag that kube-apiserver needs, or it stores built-in kinds as protobuf.
    pub const STORE_JSON: &str = "--storage-media-type=application/json";

    pub fn start(server: &ApiServer, kinds: &[Kind]) -> Result<Self> {
        let (etcd, (sender, changes)) = (Client::plain(server.etcd_port)?.kube(), mpsc::channel());
        let prefixes: Vec<_> = kinds.iter().map(|&kind| (prefix(kind), kind)).collect();
        let _reader = spawn(async move {
            if let Err(error) = read(etcd, &prefixes, &sender).await {
                drop(sender.send(Err(error.context("cannot follow etcd"))));
            }
        });
        Ok(Self { changes, _reader })
    }

    /// The next change, unless none comes in time. Fails if one could have been missed.
    pub fn next(&self, patience: Duration) -> Result<Option<Change>> {
        match self.changes.recv_timeout(patience) {
            Ok(change) => change.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => bail!("etcd ended the watch"),
        }
    }
}

/// Only the keys of custom resources name their group, and Nodes are stored under their old name.
fn prefix(kind: Kind) -> String {
    let resource = kind.resource();
    match resource.group.as_str() {
        "" if kind.name == "Node" => "/registry/minions/".into(),
        "" | "apps" | "batch" | "coordination.k8s.io" => format!("/registry/{}/", resource.plural),
        group => format!("/registry/{group}/{}/", resource.plural),
    }
}

async fn read(etcd: kube::Client, prefixes: &[(String, Kind)], changes: &Sender<Result<Change>>) -> Result<()> {
    let [key, range_end] = ["/registry/", "/registry0"].map(|key| ByteString(key.into()));
    let watch = json!({"create_request": {"key": key, "range_end": range_end, "start_revision": 1}});
    let request = http::Request::post("/v3/watch").body(watch.to_string().into_bytes())?;
    let mut lines = pin!(etcd.request_stream(request).await?.lines());
    let mut stored: HashMap<Vec<u8>, Value> = HashMap::new();
    while let Some(line) = lines.try_next().await? {
        let mut answer: Value = serde_json::from_str(&line)?;
        ensure!(answer["result"].is_object() && answer["result"]["canceled"] != true, "{line}");
        for event in answer["result"]["events"].as_array_mut().into_iter().flatten() {
            let ByteString(key) = serde_json::from_value(event["kv"]["key"].take())?;
            let Some(&(_, kind)) = prefixes.iter().find(|(prefix, _)| key.starts_with(prefix.as_bytes())) else {
                continue;
            };
            let removed = event.text("/type") == "DELETE";
            let mut object = if removed {
                stored.remove(&key).context("an object was deleted that was never stored")?
            } else {
                let ByteString(bytes) = serde_json::from_value(event["kv"]["value"].take())?;
                let mut object: Value = serde_json::from_slice(&bytes).context("an object is not stored as JSON")?;
                object["metadata"]["managedFields"].take();
                stored.insert(key, object.clone());
                object
            };
            object["metadata"]["resourceVersion"] = event["kv"]["mod_revision"].take();
            let mut change = Change::new(kind, object);
            change.removed = removed;
            drop(changes.send(Ok(change)));
        }
    }
    Ok(())
}
