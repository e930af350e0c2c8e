//! One request as the proxy saw it.

use std::{sync::OnceLock, time::Instant};

use http::{Method, StatusCode, Uri};
use serde_json::Value;

use super::Fault;
use crate::{View, clock};

#[derive(Debug)]
pub struct Call {
    /// When it reached the proxy.
    pub at: Instant,
    pub method: Method,
    pub namespace: String,
    /// Such as `pods`. A subresource is not part of it.
    pub resource: String,
    pub name: String,
    pub query: String,
    pub body: String,
    pub fault: Option<Fault>,
    /// What the API server answered, whatever the sender was told.
    pub(super) answer: OnceLock<StatusCode>,
}

impl Call {
    pub(super) fn new(method: Method, uri: &Uri, body: &[u8]) -> Self {
        let path: Vec<_> = uri.path().split('/').skip(1).collect();
        let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..] | rest) = &path[..];
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let [resource, name] = [0, 1].map(|index| rest.get(index).copied().unwrap_or_default().into());
        Self {
            at: clock::instant(),
            method,
            namespace: namespace.into(),
            resource,
            name,
            query: uri.query().unwrap_or_default().into(),
            body: String::from_utf8_lossy(body).into(),
            fault: None,
            answer: OnceLock::new(),
        }
    }

    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=true")
    }

    /// Whether it could change anything. Asking who one is takes a POST too.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.query.contains("dryRun") && self.resource != "selfsubjectreviews"
    }

    /// Whether it is a write that only a leader may send.
    pub fn is_act(&self) -> bool {
        self.is_write() && self.resource != "leases"
    }

    pub fn creates(&self, resource: &str) -> bool {
        self.is_write() && self.method == Method::POST && self.resource == resource
    }

    /// Whether the API server has carried it out.
    pub fn landed(&self) -> bool {
        self.answer.get().is_some_and(StatusCode::is_success)
    }

    pub fn is_answered(&self) -> bool {
        self.answer.get().is_some()
    }

    /// Whom a write that has landed made the holder of a Lease. A release names nobody.
    pub fn holder(&self) -> Option<String> {
        let lease: Value = (self.resource == "leases" && self.is_write() && self.landed())
            .then(|| serde_json::from_str(&self.body).ok())??;
        Some(lease.text("/spec/holderIdentity").into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_path() {
        for (path, expected) in [
            ("/api/v1/pods?watch=true", ["", "pods", ""]),
            ("/api/v1/namespaces/team", ["", "namespaces", "team"]),
            ("/api/v1/namespaces/team/pods", ["team", "pods", ""]),
            ("/apis/batch/v1/namespaces/team/jobs/train/status", ["team", "jobs", "train"]),
            ("/apis/batch/v1", ["", "", ""]),
        ] {
            let call = Call::new(Method::GET, &path.parse().unwrap(), b"");
            assert_eq!([call.namespace, call.resource, call.name], expected, "{path}");
        }
    }
}
