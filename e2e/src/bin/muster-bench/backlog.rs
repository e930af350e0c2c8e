//! Fills a control plane with Workloads or pods, without the minutes that the API server would take.
//!
//! The first and the last are created through the API. Those between are put into etcd as copies of
//! what the server made of the first, defaults and managed fields included.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use muster_e2e::{View, runtime, wait};
use serde_json::Value;

use crate::{
    api::{self, Call, NAMESPACE, string_after, workloads_in},
    plan::Work,
    procfs,
    stage::Stage,
};

/// etcd's limit on the operations of a transaction. They share a revision, so a watch that breaks among them loses the rest.
pub const BATCH: usize = 128;

fn base64(text: String) -> Result<String> {
    Ok(serde_json::to_string(&ByteString(text.into_bytes()))?)
}

/// Objects named `w0`, `w1` and so on, that differ in one string.
struct Copies<'a> {
    /// Their collection in the API, and its key in etcd.
    path: String,
    key: String,
    count: usize,
    batch: usize,
    /// Of the first or the last.
    manifest: &'a dyn Fn(usize) -> String,
    field: &'a str,
    value: &'a dyn Fn(usize) -> String,
}

/// Stores the plan's Workloads, which must differ only in their queue, and returns the resource version of each.
pub fn store(stage: &Stage) -> Result<Vec<u64>> {
    workloads(stage, NAMESPACE, &stage.plan.work)
}

pub fn workloads(stage: &Stage, namespace: &str, work: &[Work]) -> Result<Vec<u64>> {
    let copies = Copies {
        path: workloads_in(namespace),
        key: format!("/registry/kueue.x-k8s.io/workloads/{namespace}"),
        count: work.len(),
        batch: BATCH,
        manifest: &|index| work[index].workload(index, ""),
        field: "queueName",
        value: &|index| format!("q{}", work[index].queue),
    };
    copies.store(stage)
}

/// Stores copies of a pod, each with its own value for a field of the spec. While a controller runs, `batch` must be 1.
pub fn pods(
    stage: &Stage,
    namespace: &str,
    (count, batch, pod): (usize, usize, Value),
    (field, value): (&str, &dyn Fn(usize) -> String),
) -> Result<()> {
    let manifest = &|index| {
        let mut pod = pod.clone();
        (pod["metadata"]["name"], pod["spec"][field]) = (format!("w{index}").into(), value(index).into());
        pod.to_string()
    };
    let (path, key) = (format!("/api/v1/namespaces/{namespace}/pods"), format!("/registry/pods/{namespace}"));
    Copies { path, key, count, batch, manifest, field, value }.store(stage).map(drop)
}

impl Copies<'_> {
    fn store(&self, stage: &Stage) -> Result<Vec<u64>> {
        let client = stage.server.client().kube();
        let create = |index: usize| api::revision(&Call::post(&self.path, (self.manifest)(index)).wait(&client)?);
        let mut revisions = vec![create(0)?];
        let first = http::Request::get(format!("{}/w0?resourceVersion={}", self.path, revisions[0])).body(Vec::new())?;
        let pattern = self.cut(runtime().block_on(client.request(first))?).context("the first cannot be copied")?;

        let url = procfs::flag(stage.server.process_ids()[1], "--listen-client-urls")?;
        let (etcd, last) = (api::connect(kube::Config::new(url.parse()?))?, self.count - 1);
        while revisions.len() < last {
            let batch = revisions.len()..last.min(revisions.len() + self.batch);
            let puts = batch.clone().map(|index| self.put(&pattern, index)).collect::<Result<Vec<_>>>()?;
            let done = Call::post("/v3/kv/txn", format!(r#"{{"success":[{}]}}"#, puts.join(","))).wait(&etcd)?;
            revisions.resize(batch.end, serde_json::from_str::<Value>(&done)?.text("/header/revision").parse()?);
            if batch.start % (100 * BATCH) == 1 && batch.start > 1 {
                stage.say(&format!("{} objects stored", batch.end));
            }
        }
        if last > 0 {
            revisions.push(create(last)?);
        }
        // Only the server's cache answers a read that names a version, and only once it has come so far.
        let cached = format!("{}/w{last}?resourceVersion={}", self.path, revisions[last]);
        wait::until("the API server has read them", || Ok(Call::get(cached.clone()).wait(&client).ok()))?;
        Ok(revisions)
    }

    /// The text of an object around the values of its name, its UID and the field that differs.
    fn cut(&self, mut object: Value) -> Option<[String; 4]> {
        object["metadata"].as_object_mut()?.remove("resourceVersion");
        let text = object.to_string();
        let mut rest = text.as_str();
        let mut cut = |field: &str| {
            let opening = format!(r#""{field}":""#);
            let before = format!("{}{opening}", rest.split_once(&opening)?.0);
            rest = string_after(rest, &opening)?.1;
            Some(before)
        };
        Some([cut("name")?, cut("uid")?, cut(self.field)?, rest.into()])
    }

    fn put(&self, [start, to_uid, to_field, end]: &[String; 4], index: usize) -> Result<String> {
        let (uid, own) = (format!("{:08x}-0000-4000-8000-{index:012x}", self.key.len()), (self.value)(index));
        let value = base64(format!(r#"{start}w{index}"{to_uid}{uid}"{to_field}{own}"{end}"#))?;
        Ok(format!(r#"{{"requestPut":{{"key":{},"value":{value}}}}}"#, base64(format!("{}/w{index}", self.key))?))
    }
}
