//! Why work is not in line at all, as opposed to the engine's reasons for why it is not at the front.

use crate::api::Stamp;
use crate::api::keys::PAUSED;
use crate::engine::units::Time;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Parked {
    #[error("It names no LocalQueue; set spec.queueName")]
    NoQueue,
    #[error("LocalQueue {0} does not exist")]
    LocalQueueMissing(String),
    #[error("LocalQueue {0} is stopped by its stopPolicy")]
    LocalQueueStopped(String),
    #[error("It is deactivated; muster resume queues it again, as does setting spec.active of its Workload to true")]
    Deactivated,
    #[error("It is paused; muster resume queues it again, as does removing the annotation {PAUSED}")]
    Paused,
    #[error("{0}")]
    Terminated(String),
    #[error("It backs off until {0}")]
    Backoff(Stamp),
    #[error("{0}")]
    Invalid(String),
    /// By an annotation that asks to hold it, in these words.
    #[error("{0}")]
    Gated(String),
    #[error("{0} of its earlier pods are still stopping")]
    OldPods(usize),
    #[error("{have} of the {need} members that it needs exist")]
    Members { have: u32, need: u32 },
    #[error("The API server refused a write for it: {0}")]
    Refused(String),
    #[error("Its owner has changed")]
    Syncing,
    #[error("The Workload of earlier work is being created")]
    BehindCreate,
}

impl Parked {
    /// A backoff without an end lasts until its cause is gone.
    pub fn rolled_back(until: Time, why: &str) -> Self {
        if until == Time::NEVER { Self::Invalid(why.into()) } else { Self::Backoff(until.into()) }
    }

    /// The reason of the `QuotaReserved=False` condition, unless this is too brief to be worth a write.
    pub fn code(&self) -> Option<&'static str> {
        match self {
            Self::NoQueue | Self::LocalQueueMissing(_) | Self::Invalid(_) | Self::Refused(_) => Some("Misconfigured"),
            Self::LocalQueueStopped(_) | Self::Paused | Self::Terminated(_) => Some("Suspended"),
            Self::Deactivated => Some("Deactivated"),
            Self::Gated(_) => Some("AdmissionGated"),
            Self::Backoff(_) | Self::OldPods(_) => Some("PendingEvaluation"),
            Self::Members { .. } => Some("WaitingForMembers"),
            Self::Syncing | Self::BehindCreate => None,
        }
    }
}
