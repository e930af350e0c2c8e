//! The failures of a request, sorted by what may be assumed afterwards.

use std::time::Duration;

use http::StatusCode;
use http::header::RETRY_AFTER;
use kube::core::Status;
use serde::de::DeserializeOwned;

const LONGEST_RETRY_AFTER: u64 = 30;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing was written, because the cluster is no longer as it was seen.
    #[error("{0}")]
    Stale(String),
    /// Nothing was written, and the same request would fare no better.
    #[error("{0}")]
    Refused(String),
    /// Nothing was written, and the server asks to be left alone for so long.
    #[error("the API server has too many requests")]
    Busy(Duration),
    /// The write may or may not have happened.
    #[error("{0}")]
    Unknown(String),
}

impl Failure {
    fn of(code: u16, message: String) -> Self {
        match code {
            404 | 409 | 410 => Self::Stale(message),
            400 | 403 | 405 | 413 | 422 => Self::Refused(message),
            // The API server passes on these refusals of etcd's as internal errors.
            500 if message.contains("request is too large") || message.contains("message larger than max") => {
                Self::Refused(message)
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
    match answer.status() {
        code if code.is_success() => serde_json::from_slice(answer.body())
            .map_err(|error| Failure::Unknown(format!("unreadable answer: {error}"))),
        code => {
            let status = serde_json::from_slice::<Status>(answer.body());
            Err(Failure::of(code.as_u16(), status.map_or_else(|_| code.to_string(), |status| status.message)))
        }
    }
}
