//! Why a PodGroup's start was undone.

/// Why a start was undone. After any of these, the backoff is served in full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rollback {
    CreateRefused,
    ScheduleTimeout,
    PodsReadyTimeout,
    MemberLost,
    GatherTimeout,
}

impl Rollback {
    pub const ALL: [Self; 5] =
        [Self::CreateRefused, Self::ScheduleTimeout, Self::PodsReadyTimeout, Self::MemberLost, Self::GatherTimeout];

    pub fn reason(self) -> &'static str {
        match self {
            Self::CreateRefused => "CreateRefused",
            Self::ScheduleTimeout => "ScheduleTimeout",
            Self::PodsReadyTimeout => "PodsReadyTimeout",
            Self::MemberLost => "MemberLost",
            Self::GatherTimeout => "GatherTimeout",
        }
    }
}
