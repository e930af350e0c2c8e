//! Fills a control plane with waiting Workloads, without the minutes that the API server would take.
//!
//! The first and the last are created through the API. Those between are put into etcd as copies of
//! what the server stored for the first, defaults and managed fields included.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use muster_e2e::{View, wait};
use serde_json::{Value, json};

use crate::{
    api::{self, Call, NAMESPACE, WORKLOADS, string_after},
    procfs,
    stage::Stage,
};

/// etcd's limit on the operations of a transaction.
const BATCH: usize = 128;

fn base64(text: String) -> Result<String> {
    Ok(serde_json::to_string(&ByteString(text.into_bytes()))?)
}

fn key(index: usize) -> Result<String> {
    base64(format!("/registry/kueue.x-k8s.io/workloads/{NAMESPACE}/w{index}"))
}

/// A stored Workload, cut around the values of its name, its UID and its queue.
struct Pattern([String; 4]);

impl Pattern {
    fn of(mut stored: &str) -> Option<Self> {
        let mut cut = |opening: &str| {
            let before = format!("{}{opening}", stored.split_once(opening)?.0);
            stored = string_after(stored, opening)?.1;
            Some(before)
        };
        Some(Self([cut(r#""name":""#)?, cut(r#""uid":""#)?, cut(r#""queueName":""#)?, stored.into()]))
    }

    fn put(&self, index: usize, queue: usize) -> Result<String> {
        let [start, to_uid, to_queue, end] = &self.0;
        let uid = format!("00000000-0000-4000-8000-{index:012x}");
        let value = base64(format!(r#"{start}w{index}"{to_uid}{uid}"{to_queue}q{queue}"{end}"#))?;
        Ok(format!(r#"{{"requestPut":{{"key":{},"value":{value}}}}}"#, key(index)?))
    }
}

/// Stores the plan's Workloads, which must differ only in their queue, and returns the resource version of each.
pub fn store(stage: &Stage) -> Result<Vec<u64>> {
    let (server, work) = (stage.server, &stage.plan.work);
    let client = server.client().kube();
    let create = |index: usize| api::revision(&work[index].create_workload(index).wait(&client)?);
    let mut revisions = vec![create(0)?];

    let url = procfs::flag(server.process_ids()[1], "--listen-client-urls")?;
    let etcd = api::connect(kube::Config::new(url.parse()?))?;
    let ask =
        |path: &str, body| Ok::<Value, anyhow::Error>(serde_json::from_str(&Call::post(path, body).wait(&etcd)?)?);
    let found = ask("/v3/kv/range", format!(r#"{{"key":{}}}"#, key(0)?))?;
    let ByteString(stored) = serde_json::from_value(json!(found.text("/kvs/0/value")))?;
    let pattern = Pattern::of(str::from_utf8(&stored)?).context("etcd does not hold the first Workload as JSON")?;

    let last = work.len() - 1;
    while revisions.len() < last {
        let batch = revisions.len()..last.min(revisions.len() + BATCH);
        let puts = batch.clone().map(|index| pattern.put(index, work[index].queue)).collect::<Result<Vec<_>>>()?;
        let done = ask("/v3/kv/txn", format!(r#"{{"success":[{}]}}"#, puts.join(",")))?;
        revisions.resize(batch.end, done.text("/header/revision").parse()?);
        if batch.start / BATCH % 100 == 99 {
            stage.say(&format!("{} Workloads stored", batch.end));
        }
    }
    if last > 0 {
        revisions.push(create(last)?);
    }
    // Only the server's cache answers a read that names a version, and only once it has come so far.
    let cached = format!("{WORKLOADS}/w{last}?resourceVersion={}", revisions[last]);
    wait::until("the API server has read the backlog", || Ok(Call::get(cached.clone()).wait(&client).ok()))?;
    Ok(revisions)
}
