//! The PodGroup reconciler.
//!
//! The phase in its status is the record of what was decided, and pods follow it: a group is marked
//! released before its first pod is created, and marked pending before its first pod is deleted.
//! Each pod carries the number of its attempt, so those of an earlier one never count.

mod create;
mod decide;
mod members;
mod standing;

pub use create::{PodOrder, create_pods};
pub use decide::decide;
pub use standing::{owner, standing};

/// Why a start was undone. After any of these, the backoff is served in full.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rollback {
    CreateRefused,
    ScheduleTimeout,
    MemberLost,
}

impl Rollback {
    const ALL: [Self; 3] = [Self::CreateRefused, Self::ScheduleTimeout, Self::MemberLost];

    fn reason(self) -> &'static str {
        match self {
            Self::CreateRefused => "CreateRefused",
            Self::ScheduleTimeout => "ScheduleTimeout",
            Self::MemberLost => "MemberLost",
        }
    }
}
