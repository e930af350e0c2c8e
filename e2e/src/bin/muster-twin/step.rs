//! What can happen to a Job, and the choice of what happens next.

use fastrand::Rng;
use muster_e2e::{View, kubelet};
use serde_json::{Value, json};

use crate::{
    case::{FATAL, IGNORED, INDEX_FATAL, one_of, size},
    rest::is_managed_elsewhere,
    side::{Member, Side},
};

/// How a file reaches the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    ClientSideApply,
    ServerSideApply,
    Replace,
    /// Sends the edited fields alone.
    Patch,
}

/// A `pod` counts the running pods, round and round.
#[derive(Clone, Debug)]
pub enum Step {
    Succeed {
        pod: usize,
    },
    Fail {
        pod: usize,
        code: i32,
    },
    Restart {
        pod: usize,
    },
    /// The pod is evicted, and lingers.
    Drain {
        pod: usize,
    },
    /// The node of one pod dies. The pod is deleted, and lingers.
    KillNode,
    /// The pod that has lingered longest exits, which on a dead node takes the node's return.
    LetExit {
        code: i32,
    },
    /// It is given up for lost with its node.
    WriteOff,
    Reapply(Way),
    Edit(Way, String),
    Resize {
        way: Way,
        parallelism: i64,
        with_completions: bool,
    },
    /// A preemption on one side, and a suspension on the other.
    Preempt,
    Resume,
    Delete,
}

impl Step {
    pub fn name(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphabetic).collect()
    }

    /// Whether the Job controller may back off after it, for 10 s and twice that each time.
    fn costs_a_backoff(&self) -> bool {
        matches!(self, Self::Fail { .. } | Self::Drain { .. } | Self::KillNode)
    }
}

const MOST_BACKOFFS: usize = 2;

/// What the choice of a step depends on.
pub struct Situation<'a> {
    pub queued: &'a Side,
    pub quota: i64,
    pub is_preempted: bool,
    pub can_kill_node: bool,
    pub first_lingers_on_dead_node: bool,
    pub so_far: &'a [Step],
}

impl Situation<'_> {
    fn lingers(&self) -> bool {
        self.queued.terminating().next().is_some()
    }

    /// Beside the reservation, they leave no room for a rival that needs the whole quota, so nobody is evicted for it.
    fn may_have_overdue_pods(&self) -> bool {
        let has_stopped = self.so_far.iter().any(|step| matches!(step, Step::Preempt | Step::Resize { .. }));
        self.lingers() && (has_stopped || self.queued.live().count() as i64 > size(self.queued.job.at("/spec")))
    }

    pub fn choose(&self, rng: &mut Rng) -> Step {
        let (side, spec) = (self.queued, self.queued.job.at("/spec"));
        let (pod, runs, goes_on) = (rng.usize(..6), side.running().next().is_some(), !side.is_ending());
        let may_fail = runs && self.so_far.iter().filter(|step| step.costs_a_backoff()).count() < MOST_BACKOFFS;
        let restarts = spec.text("/template/spec/restartPolicy") == "OnFailure";
        let is_placed = runs || is_managed_elsewhere(side) && size(spec) > 0;
        let fits = side.terminating().count() as i64 + size(spec) <= self.quota;
        let file = one_of(rng, [Way::ClientSideApply, Way::ServerSideApply, Way::Replace]);
        let way = one_of(rng, [Way::Patch, file]);
        let resize = self.resize(rng, way);
        let choices = [
            (4, runs, Step::Succeed { pod }),
            (3, may_fail && !restarts, Step::Fail { pod, code: one_of(rng, [1, 1, FATAL, IGNORED, INDEX_FATAL]) }),
            (3, runs && restarts, Step::Restart { pod }),
            (3, may_fail, Step::Drain { pod }),
            (8, may_fail && self.can_kill_node, Step::KillNode),
            (5, self.lingers(), self.end_lingering(rng)),
            (4, true, Step::Reapply(file)),
            (2, goes_on, Step::Edit(way, self.edit(rng).to_string())),
            (3, goes_on && resize.is_some(), resize.unwrap_or(Step::Delete)),
            (4, goes_on && is_placed && !self.is_preempted && !self.may_have_overdue_pods(), Step::Preempt),
            (6, self.is_preempted && fits, Step::Resume),
            (1, goes_on && self.so_far.len() > 5, Step::Delete),
        ];
        let open = choices.iter().filter(|(_, is_open, _)| *is_open);
        let lots: Vec<_> = open.flat_map(|(weight, _, step)| std::iter::repeat_n(step, *weight)).collect();
        lots[rng.usize(..lots.len())].clone()
    }

    /// The next step of the shortest way to the Job's end, if it can still end.
    pub fn wind_up(&self, rng: &mut Rng) -> Option<Step> {
        if self.lingers() {
            Some(self.end_lingering(rng))
        } else if self.is_preempted {
            Some(Step::Resume)
        } else if self.queued.is_over() || is_managed_elsewhere(self.queued) {
            None
        } else if self.queued.running().next().is_some() {
            Some(Step::Succeed { pod: rng.usize(..6) })
        } else {
            Some(Step::Resize { way: Way::Patch, parallelism: 1, with_completions: false })
        }
    }

    fn end_lingering(&self, rng: &mut Rng) -> Step {
        match one_of(rng, [0, 0, 137, FATAL]) {
            0 if self.first_lingers_on_dead_node => Step::WriteOff,
            _ if self.first_lingers_on_dead_node => Step::LetExit { code: 137 },
            code => Step::LetExit { code },
        }
    }

    fn edit(&self, rng: &mut Rng) -> Value {
        let policy = one_of(rng, ["Failed", "TerminatingOrFailed"]);
        let edits = [
            json!({"metadata": {"labels": {"revision": self.so_far.len().to_string()}}}),
            json!({"metadata": {"annotations": {"revision": self.so_far.len().to_string()}}}),
            json!({"spec": {"backoffLimit": rng.i64(0..4)}}),
            json!({"spec": {"podReplacementPolicy": policy}}),
            json!({"spec": {"ttlSecondsAfterFinished": one_of(rng, [0, 7200])}}),
            // A held Job would meet the short one a moment after its resumption, with or without pods.
            json!({"spec": {"activeDeadlineSeconds": if self.is_preempted { 7200 } else { one_of(rng, [1, 7200]) }}}),
        ];
        one_of(rng, edits)
    }

    fn resize(&self, rng: &mut Rng, way: Way) -> Option<Step> {
        let (side, spec) = (self.queued, self.queued.job.at("/spec"));
        // Beside a rival, only work of no size could start, and only work past the quota could not follow it.
        let parallelism = if self.is_preempted { rng.i64(1..=self.quota) } else { rng.i64(0..=4) };
        let with_completions = spec["completionMode"] == "Indexed" && parallelism > 0 && rng.bool();
        // Which pod goes is left to chance where one is gated, and work that grows waits for all of its old pods.
        let is_certain = side.active().all(|pod| !pod.is_gated() && pod.annotation(kubelet::STATE).is_none())
            && (!self.lingers() || parallelism <= size(spec));
        is_certain.then_some(Step::Resize { way, parallelism, with_completions })
    }
}
