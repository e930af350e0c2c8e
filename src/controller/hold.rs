//! Why work is not in line at all, as opposed to the engine's reasons for why it is not at the front.

use crate::api::meta::Stamp;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Hold {
    #[error("It names no LocalQueue; set spec.queueName")]
    NoQueue,
    #[error("LocalQueue {0} does not exist")]
    LocalQueueMissing(String),
    #[error("LocalQueue {0} is stopped by its stopPolicy")]
    LocalQueueStopped(String),
    #[error("It is deactivated; set spec.active to true to queue it again")]
    Deactivated,
    #[error("It backs off until {0} after a start that failed")]
    Backoff(Stamp),
    #[error("{0}")]
    Invalid(String),
    #[error("{0} of its earlier pods are still stopping")]
    OldPods(usize),
    #[error("The API server refused to record its admission: {0}")]
    Refused(String),
    #[error("Its owner has changed")]
    Syncing,
}

impl Hold {
    /// The reason of the `QuotaReserved=False` condition, unless the hold is too brief to be worth a write.
    pub fn code(&self) -> Option<&'static str> {
        match self {
            Self::NoQueue | Self::LocalQueueMissing(_) | Self::Invalid(_) | Self::Refused(_) => Some("Misconfigured"),
            Self::LocalQueueStopped(_) | Self::Deactivated => Some("Suspended"),
            Self::Backoff(_) | Self::OldPods(_) => Some("PendingEvaluation"),
            Self::Syncing => None,
        }
    }
}
