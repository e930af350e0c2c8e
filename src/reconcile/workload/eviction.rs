//! The causes of an eviction, and their words.

use crate::api::kueue::TopologyAssignment;
use crate::api::kueue::conditions::MOVED;
use crate::engine::units::Time;
use crate::state::memo::PreemptedBy;

pub const NODE_FAILURES: &str = "NodeFailures";
pub const ON_REQUEST: &str = "RequeueRequested";
pub const OUT_OF_SYNC: &str = "OutOfSync";
pub const OUT_OF_TIME: &str = "DeactivatedDueToMaximumExecutionTimeExceeded";

#[derive(Clone, Debug, PartialEq)]
pub enum EvictionCause {
    Preempted {
        by: PreemptedBy,
        message: String,
        /// Whether it must not come back.
        terminal: bool,
    },
    /// It keeps its quota, and starts again in these domains.
    Moved {
        by: PreemptedBy,
        message: String,
        to: Vec<Option<TopologyAssignment>>,
    },
    NodeFailures {
        message: String,
    },
    /// The engine stops it for nobody's sake.
    Stopped {
        reason: &'static str,
        message: String,
    },
    Deactivated,
    Paused,
    /// Its owner asks for that.
    Requeued,
    OutOfTime {
        /// Whether it must not come back.
        terminal: bool,
    },
    /// Its start has failed once more than the settings allow.
    OutOfTries,
    /// An admission check rejected it.
    Rejected {
        message: String,
    },
    /// An admission check asks it to try again, and not before this time.
    Retry {
        until: Option<Time>,
        message: String,
    },
    ClusterQueueStopped,
    LocalQueueStopped,
    /// Its owner has changed past what it was admitted with, in this way.
    Outgrown(&'static str),
    /// Its start was rolled back, and it backs off until then unless its owner sees to that.
    RolledBack {
        until: Option<Time>,
        message: String,
    },
}

impl EvictionCause {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Preempted { .. } => "Preempted",
            Self::Moved { .. } => MOVED,
            Self::NodeFailures { .. } => NODE_FAILURES,
            Self::Stopped { reason, .. } => reason,
            Self::Deactivated => "Deactivated",
            Self::Paused => "Paused",
            Self::Requeued => ON_REQUEST,
            Self::OutOfTime { .. } => OUT_OF_TIME,
            Self::OutOfTries => "DeactivatedDueToRequeuingLimitExceeded",
            Self::Rejected { .. } => "DeactivatedDueToAdmissionCheck",
            Self::Retry { .. } => "AdmissionCheck",
            Self::ClusterQueueStopped => "ClusterQueueStopped",
            Self::LocalQueueStopped => "LocalQueueStopped",
            Self::Outgrown(_) => OUT_OF_SYNC,
            Self::RolledBack { .. } => "PodsReadyTimeout",
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Preempted { message, .. }
            | Self::RolledBack { message, .. }
            | Self::Retry { message, .. }
            | Self::Moved { message, .. }
            | Self::Stopped { message, .. }
            | Self::NodeFailures { message }
            | Self::Rejected { message } => message,
            Self::Outgrown(why) => why,
            Self::Deactivated => "It was deactivated",
            Self::Paused => "It was paused",
            Self::Requeued => "It was asked to queue again",
            Self::OutOfTime { .. } => "It was deactivated because it ran for its maximum execution time",
            Self::OutOfTries => "It was deactivated because its pods did not come up, and it had used all its retries",
            Self::ClusterQueueStopped => "Its ClusterQueue is being drained",
            Self::LocalQueueStopped => "Its LocalQueue is being drained",
        }
    }
}
