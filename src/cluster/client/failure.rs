//! The failures of a request, sorted by what may be assumed afterwards, and those of connecting.

use std::time::Duration;

use http::StatusCode;
use http::header::RETRY_AFTER;
use kube::core::Status;
use serde::de::DeserializeOwned;

use crate::api::Kind;

const LONGEST_RETRY_AFTER: u64 = 30;

#[derive(Clone, Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Failure {
    /// Nothing was written, because the cluster is no longer as it was seen.
    #[error("{0}")]
    Stale(String),
    /// Nothing was written, and the same request would fare no better.
    #[error("{1}")]
    Refused(Cause, String),
    /// Nothing was written, and the server asks to be left alone for so long.
    #[error("the API server has too many requests")]
    #[strum(serialize = "throttled")]
    Busy(Duration),
    /// The write may or may not have happened.
    #[error("{0}")]
    Unknown(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot load a cluster configuration: {0}; set KUBECONFIG to a kubeconfig file, or run inside a cluster")]
    Config(String),
    #[error("cannot reach the API server at {0}: {1}; check that it is running and that KUBECONFIG names it")]
    Unreachable(String, String),
    #[error("the CRD {}.{} ({}) is not installed; run `muster crds | kubectl apply -f -`", .0.plural, .0.group, .0.version)]
    MissingCrd(&'static Kind),
    #[error("the API server refuses to list {}: {}; check the credentials in KUBECONFIG and their permissions", .0.plural, .1)]
    Denied(&'static Kind, String),
}

/// Why a request was refused, as far as anything depends on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// A field has a value that it may not have, or may not be changed to.
    Invalid,
    /// It would pass a ResourceQuota.
    OverQuota,
    /// What it would make has the name of another's object.
    NameTaken,
    Other,
}

impl Failure {
    pub fn refused(message: impl ToString) -> Self {
        Self::Refused(Cause::Other, message.to_string())
    }

    /// Two refusals have no code, reason or cause of their own, so here and nowhere else the message decides.
    fn of(code: u16, message: String) -> Self {
        match code {
            404 | 409 | 410 => Self::Stale(message),
            422 => Self::Refused(Cause::Invalid, message),
            // Every other admission plugin answers Forbidden too.
            403 if message.contains("exceeded quota") => Self::Refused(Cause::OverQuota, message),
            400 | 403 | 405 | 413 => Self::refused(message),
            // The API server passes on these refusals of etcd's as it does a timeout there, after which a write may land.
            500 if message.contains("request is too large") || message.contains("message larger than max") => {
                Self::refused(message)
            }
            _ => Self::Unknown(message),
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::of(status.code, status.message),
            other => Self::Unknown(root_cause(&other)),
        }
    }
}

pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, impl Into<Failure>>>,
) -> Result<T, Failure> {
    let answer = tokio::time::timeout(limit, request).await;
    answer.map_err(|_| Failure::Unknown(format!("no answer in {limit:?}")))?.map_err(Into::into)
}

/// The pause that a 429 asks for.
pub(super) fn retry_after(answer: &http::Response<Vec<u8>>) -> Option<Duration> {
    (answer.status() == StatusCode::TOO_MANY_REQUESTS).then(|| {
        let seconds = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Duration::from_secs(seconds.unwrap_or(1).clamp(1, LONGEST_RETRY_AFTER))
    })
}

pub(super) fn decode<T: DeserializeOwned>(answer: &http::Response<Vec<u8>>) -> Result<T, Failure> {
    if let Some(pause) = retry_after(answer) {
        return Err(Failure::Busy(pause));
    }
    let (code, body) = (answer.status(), answer.body());
    if code.is_success() {
        return serde_json::from_slice(body).map_err(|error| Failure::Unknown(format!("unreadable answer: {error}")));
    }
    let status = serde_json::from_slice::<Status>(body);
    Err(Failure::of(code.as_u16(), status.map_or_else(|_| code.to_string(), |status| status.message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_has_its_grounds_and_a_timeout_is_none() {
        for (code, message, cause) in [
            (422, "any words", Some(Cause::Invalid)),
            (403, r#"pods "a" is forbidden: exceeded quota: team, requested: cpu=2"#, Some(Cause::OverQuota)),
            (403, r#"pods "a" is forbidden: violates PodSecurity"#, Some(Cause::Other)),
            (500, "etcdserver: request is too large", Some(Cause::Other)),
            (500, "etcdserver: request timed out", None),
        ] {
            let found =
                if let Failure::Refused(found, _) = Failure::of(code, message.into()) { Some(found) } else { None };
            assert_eq!(found, cause, "{message}");
        }
    }
}
