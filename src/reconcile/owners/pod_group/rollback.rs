//! Why a PodGroup's start was undone. After any of these, the backoff is served in full.

/// Each is the reason of its `PodGroupScheduled=False`.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
pub enum Rollback {
    CreateRefused,
    ScheduleTimeout,
    PodsReadyTimeout,
    MemberLost,
    GatherTimeout,
}
