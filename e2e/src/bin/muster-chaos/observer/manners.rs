//! The fifth and sixth promises: waiting has a reason, and work without a queue is left alone.

use muster_e2e::{View, kinds::*};

use super::{Observer, Step, Verdict, Work, require};
use crate::piece::BYSTANDER;

pub(super) fn is_bystander(work: &Work) -> bool {
    work.name.starts_with(BYSTANDER)
}

impl Observer {
    pub(super) fn judge_manners(&mut self, step: &Step) -> Verdict {
        if is_bystander(step.after) { is_untouched(step) } else { self.waits_with_a_reason(step) }
    }

    fn waits_with_a_reason(&mut self, step: &Step) -> Verdict {
        let condition =
            step.change.condition(if step.change.kind == POD_GROUP { "PodGroupScheduled" } else { "QuotaReserved" });
        if condition["status"] != "False" {
            return Ok(());
        }
        self.seen.reasons += 1;
        let for_nodes = |work: &Work| work.shows("QuotaReserved=False/WaitingForNodes");
        self.seen.waits_for_nodes += usize::from(for_nodes(step.after) && !for_nodes(step.before));
        let (reason, message) = (condition.text("/reason"), condition.text("/message"));
        let is_about_room = reason.starts_with("WaitingFor") || reason == "ExceedsMaxQuota";
        let explains = !message.is_empty() && (!is_about_room || message.contains(|c: char| c.is_ascii_digit()));
        require(explains, 5, || format!("it waits as {reason}, and says only {message:?}"))
    }
}

fn is_untouched(step: &Step) -> Verdict {
    let change = step.change;
    let metadata = change.at("/metadata").to_string();
    let marked = metadata.contains("kueue.x-k8s.io/") || metadata.contains("\"muster.dev/");
    let held = change.kind == WORKLOAD || change.is_gated() || change.at("/spec/suspend") == true;
    require(!marked && !held, 6, || {
        format!("it has no queue, and {} {} is held or marked", change.kind.name, change.name())
    })
}
