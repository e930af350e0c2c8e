//! Watches, and the little that is picked out of the text of a Workload's event.
//!
//! That relies on the server writing custom resources compactly and with sorted keys. If that changed,
//! runs would fail rather than mislead: each ends by holding the ledger against the queues' statuses.

use std::{pin::pin, time::Instant};

use anyhow::{Context, Result};
use futures::AsyncBufReadExt;
use muster_e2e::runtime;
use serde_json::Value;

use crate::api::{self, string_after};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub reserved: bool,
    pub admitted: bool,
    pub evicted: bool,
    pub finished: bool,
    /// Whether it says why it has no quota.
    pub explained: bool,
}

pub struct Sighting {
    pub at: Instant,
    pub workload: usize,
    pub revision: u64,
    pub state: State,
    /// The whole event, if it asks the Workload's runner to give up its quota.
    pub eviction: Option<String>,
}

impl State {
    pub fn holds_quota(self) -> bool {
        self.reserved && !self.finished
    }

    pub fn waits(self) -> bool {
        !self.reserved && !self.finished
    }
}

impl Sighting {
    pub fn of(event: &str, revision: u64) -> Option<Self> {
        let at = Instant::now();
        let (name, rest) = string_after(event, r#""name":""#)?;
        let workload = index_in(name)?;
        let mut state = State::default();
        let mut rest = rest.split_once(r#""status":{"#).map_or("", |(_, status)| status);
        while let Some((truth, after)) = string_after(rest, r#""status":""#) {
            let kind;
            (kind, rest) = string_after(after, r#""type":""#)?;
            match (kind, truth) {
                ("QuotaReserved", "True") => state.reserved = true,
                ("QuotaReserved", "False") => state.explained = true,
                ("Admitted", "True") => state.admitted = true,
                ("Evicted", "True") => state.evicted = true,
                ("Finished", "True") => state.finished = true,
                _ => {}
            }
        }
        let eviction = (state.evicted && state.holds_quota()).then(|| event.into());
        Some(Self { at, workload, revision, state, eviction })
    }
}

/// The number in the name of a Workload, or in `job-w7-<hash>` and `w7-<suffix>`, which are made for the Job `w7`.
pub fn index_in(name: &str) -> Option<usize> {
    name.split('-').find_map(|part| part.strip_prefix('w')?.parse().ok())
}

/// The version of a collection as it is now.
pub fn present(client: &kube::Client, path: &str) -> Result<u64> {
    let list = http::Request::get(format!("{path}?limit=1")).body(Vec::new())?;
    api::revision(&runtime().block_on(client.request::<Value>(list))?["metadata"].to_string())
}

/// Hands on every event of a collection after `revision`, in order. Fails if one has been missed.
pub async fn follow(
    client: kube::Client,
    path: &str,
    mut revision: u64,
    mut take: impl FnMut(&str, u64) -> Result<()>,
) -> Result<()> {
    let mut line = String::new();
    loop {
        let request = http::Request::get(format!("{path}?watch=true&resourceVersion={revision}"));
        let mut events = pin!(client.request_stream(request.body(Vec::new())?).await?);
        // The server ends a watch that lags or has lasted long.
        while events.read_line(&mut line).await.is_ok() && line.ends_with('\n') {
            revision = api::revision(&line).with_context(|| format!("the watch on {path} reports {line}"))?;
            take(&line, revision)?;
            line.clear();
        }
        line.clear();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_conditions_and_not_text_that_looks_like_them() {
        let event = json!({"object": {
            "metadata": {
                "labels": {"kueue.x-k8s.io/queue-name": "w1"},
                "managedFields": [{"fieldsV1": {"f:status": {r#"k:{"name":"w2"}"#: {}}}}],
                "name": "job-w7-12345",
                "resourceVersion": "42",
            },
            "spec": {"podSets": [{"name": "w3"}]},
            "status": {"conditions": [
                {"message": r#""status":"True","type":"Finished""#, "status": "True", "type": "QuotaReserved"},
                {"status": "False", "type": "Admitted"},
                {"status": "True", "type": "Evicted"},
            ]},
        }});
        let event = event.to_string();
        let sighting = Sighting::of(&event, api::revision(&event).unwrap()).unwrap();
        assert_eq!((sighting.workload, sighting.revision), (7, 42));
        assert_eq!(sighting.state, State { reserved: true, evicted: true, ..State::default() });
        assert!(sighting.eviction.is_some());
    }

    #[test]
    fn an_error_has_no_revision() {
        let event = r#"{"type":"ERROR","object":{"kind":"Status","metadata":{},"status":"Failure","code":410}}"#;
        assert!(api::revision(event).is_err());
    }
}
