//! The PodGroup reconciler.
//!
//! The phase in its status is the record of what was decided, and pods follow it: a group is marked
//! released before its first pod is created, and marked pending before its first pod is deleted.
//!
//! A released group has so many places in each subset. A pod gets its place by being created for it
//! or, in a subset without a template, by having its gate lifted. Each pod carries the number of its attempt, so those of an earlier one never count.

mod create;
mod decide;
mod extras;
mod losses;
mod members;
mod pending;
mod released;
mod spare;
mod standing;

pub use create::{PodOrder, create_pods};
pub use decide::decide;
pub use extras::takes_extra;
pub use members::{attempt_labels, place_of};
pub use standing::{owner, queue_of, standing};

/// Why a start was undone. After any of these, the backoff is served in full.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rollback {
    CreateRefused,
    ScheduleTimeout,
    PodsReadyTimeout,
    MemberLost,
    GatherTimeout,
}

impl Rollback {
    const ALL: [Self; 5] =
        [Self::CreateRefused, Self::ScheduleTimeout, Self::PodsReadyTimeout, Self::MemberLost, Self::GatherTimeout];

    fn reason(self) -> &'static str {
        match self {
            Self::CreateRefused => "CreateRefused",
            Self::ScheduleTimeout => "ScheduleTimeout",
            Self::PodsReadyTimeout => "PodsReadyTimeout",
            Self::MemberLost => "MemberLost",
            Self::GatherTimeout => "GatherTimeout",
        }
    }
}
