//! Requests whose bodies are text, and whose answers are cut down to metadata.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use muster_e2e::{View, runtime};
use serde_json::{Value, json};

pub const KUEUE: &str = "/apis/kueue.x-k8s.io/v1beta2";
pub const WORKLOADS: &str = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads";
/// All that a plan has lives here.
pub const NAMESPACE: &str = "default";

const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// Enough to keep the server busy while a stage is set.
pub const SETUP_WRITES: usize = 8;

pub fn workloads_in(namespace: &str) -> String {
    format!("{KUEUE}/namespaces/{namespace}/workloads")
}

pub struct Call {
    method: Method,
    path: String,
    format: &'static str,
    body: String,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, format: "application/json", body: String::new() }
    }

    pub fn post(path: &str, body: String) -> Self {
        Self { method: Method::POST, path: path.into(), format: "application/json", body }
    }

    /// With the options that Muster sends.
    pub fn merge_status(workload: usize, body: String) -> Self {
        let path = format!("{WORKLOADS}/w{workload}/status?timeout=30s");
        Self { method: Method::PATCH, path, format: "application/merge-patch+json", body }
    }

    /// Applied on the server's side, so it keeps the other conditions and meets no conflict.
    pub fn finish(workload: usize) -> Self {
        let path = format!("{WORKLOADS}/w{workload}/status?fieldManager=bench&force=true");
        let now = k8s_openapi::jiff::Timestamp::now();
        let body = format!(
            r#"{{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":"Workload","status":{{"conditions":[{{"type":"Finished",
            "status":"True","reason":"Succeeded","message":"Its time is up","lastTransitionTime":"{now:.0}"}}]}}}}"#
        );
        Self { method: Method::PATCH, path, format: "application/apply-patch+yaml", body }
    }

    /// The patch with which the runner of an evicted Workload gives up its quota.
    pub fn release(event: &str) -> Result<Self> {
        let mut workload = serde_json::from_str::<Value>(event)?["object"].take();
        let mut conditions = workload["status"]["conditions"].take();
        for condition in conditions.as_array_mut().context("an evicted Workload has no conditions")? {
            let reason = match condition.text("/type") {
                "QuotaReserved" => "Pending",
                "Admitted" => "NoReservation",
                _ => continue,
            };
            for (field, value) in [("status", "False"), ("reason", reason), ("message", "Its runner has stopped it")] {
                condition[field] = value.into();
            }
        }
        let metadata = json!({"resourceVersion": workload.at("/metadata/resourceVersion")});
        let body = json!({"metadata": metadata, "status": {"admission": null, "conditions": conditions}}).to_string();
        let path = format!("{}/{}/status", workloads_in(workload.text("/metadata/namespace")), workload.name());
        Ok(Self { method: Method::PATCH, path, format: "application/merge-patch+json", body })
    }

    pub fn delete(path: String) -> Self {
        Self { method: Method::DELETE, ..Self::get(path) }
    }

    /// After a conflict the watch is about to show the newer version, which gets a call of its own.
    pub async fn send_unless_outdated(self, client: &kube::Client) -> Result<()> {
        match self.send(client).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) => {
                Ok(())
            }
            answer => answer.map(drop),
        }
    }

    pub async fn send(self, client: &kube::Client) -> Result<String> {
        let request = Request::builder().method(&self.method).uri(&self.path);
        let request = request.header(CONTENT_TYPE, self.format).header(ACCEPT, ONLY_METADATA);
        let answer = client.request_text(request.body(self.body.into_bytes())?).await;
        answer.with_context(|| format!("{} {} failed", self.method, self.path))
    }

    pub fn wait(self, client: &kube::Client) -> Result<String> {
        runtime().block_on(self.send(client))
    }
}

/// Sends the calls, so many at once, and drops the answers.
pub async fn send_all(client: &kube::Client, at_once: usize, calls: impl Iterator<Item = Call>) -> Result<()> {
    stream::iter(calls)
        .map(Ok)
        .try_for_each_concurrent(at_once, |call| async { call.send(client).await.map(drop) })
        .await
}

/// A client that, like Muster's, retries nothing.
pub fn connect(mut config: kube::Config) -> Result<kube::Client> {
    (config.default_retry, config.proxy_url) = (false, None);
    let _entered = runtime().enter();
    Ok(config.try_into()?)
}

/// The string that follows the first `opening` in compact JSON, and the text after it.
///
/// An opening such as `"name":"` cannot occur inside a string, where quotes are escaped.
pub fn string_after<'a>(json: &'a str, opening: &str) -> Option<(&'a str, &'a str)> {
    json.split_once(opening)?.1.split_once('"')
}

pub fn revision(json: &str) -> Result<u64> {
    Ok(string_after(json, r#""resourceVersion":""#).context("an object has no resourceVersion")?.0.parse()?)
}
