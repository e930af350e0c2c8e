//! The watch on Workloads, which picks the little that is needed out of each event's text.
//!
//! It relies on the server writing custom resources compactly and with sorted keys. If that changed,
//! runs would fail rather than mislead: each ends by holding the ledger against the queues' statuses.

use std::{pin::pin, sync::mpsc::Sender, time::Instant};

use anyhow::{Context, Result};
use futures::AsyncBufReadExt;

use crate::api::{self, WORKLOADS, string_after};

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
    fn of(event: &str, at: Instant) -> Option<Self> {
        let (name, rest) = string_after(event, r#""name":""#)?;
        // The Workload of the Job `w7` is `job-w7-<hash>`.
        let workload = name.split('-').find_map(|part| part.strip_prefix('w')?.parse().ok())?;
        let revision = api::revision(rest).ok()?;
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

/// Reports every change after `revision`, in order, until one cannot be read or has been missed.
pub async fn follow(client: kube::Client, mut revision: u64, news: Sender<Result<Sighting>>) -> Result<()> {
    let mut line = String::new();
    loop {
        let request = http::Request::get(format!("{WORKLOADS}?watch=true&resourceVersion={revision}"));
        let mut events = pin!(client.request_stream(request.body(Vec::new())?).await?);
        // The server ends a watch that lags, and the client one that is silent for minutes.
        while events.read_line(&mut line).await.is_ok() && line.ends_with('\n') {
            let sighting = Sighting::of(&line, Instant::now()).with_context(|| format!("the watch reports {line}"))?;
            revision = sighting.revision;
            if news.send(Ok(sighting)).is_err() {
                return Ok(());
            }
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
        let sighting = Sighting::of(&event.to_string(), Instant::now()).unwrap();
        assert_eq!((sighting.workload, sighting.revision), (7, 42));
        assert_eq!(sighting.state, State { reserved: true, evicted: true, ..State::default() });
        assert!(sighting.eviction.is_some());
    }

    #[test]
    fn an_error_is_no_sighting() {
        let event = r#"{"type":"ERROR","object":{"kind":"Status","metadata":{},"status":"Failure","code":410}}"#;
        assert!(Sighting::of(event, Instant::now()).is_none());
    }
}
