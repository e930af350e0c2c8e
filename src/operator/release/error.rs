//! Why a release stops.

use crate::api::Kind;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", .0.plural, .1)]
    Read(&'static Kind, String),
    #[error("{0}; stop Muster first")]
    Leader(String),
    #[error("{0}, and the waiting work is its to start")]
    Kueue(String),
    #[error(
        "the webhook is still registered; run `kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration muster`"
    )]
    Webhook,
    #[error("{0} of the changes failed; remove their causes and run this again")]
    Incomplete(usize),
}
