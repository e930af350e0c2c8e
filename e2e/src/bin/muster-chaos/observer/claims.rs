//! The third promise: no eviction is wasted.
//!
//! What was free when victims were chosen is not in the history. These rules hold however much it was.

use muster_e2e::{Change, View, kinds::WORKLOAD};

use super::{Breach, Observer, Step, Verdict, books::need, require};

const CLAIMED: &str = "muster.dev/QuotaClaimed=True";

/// The latest claim of a preemptor.
pub struct Claim {
    piece: String,
    preemptor: Change,
    made_at: u64,
    /// When the preemptor was deleted, if it was.
    gone_at: Option<u64>,
    stands: bool,
    victims: Vec<Victim>,
}

struct Victim {
    queue: String,
    charge: i128,
    evicted_at: u64,
}

impl Observer {
    pub(super) fn judge_claims(&mut self, step: &Step) -> Verdict {
        if step.change.kind != WORKLOAD {
            return Ok(());
        }
        if step.evicts() && step.change.shows("Evicted=True/Preempted") {
            self.seen.preemptions += 1;
            let named = step.change.message("Evicted").split_once("(UID: ").and_then(|(_, rest)| rest.split_once(')'));
            let uid = named.map_or("", |(uid, _)| uid);
            require(self.claims.contains_key(uid), 3, || "it was preempted for nobody who had made a claim".into())?;
            let other = Some(self.claims[uid].piece.clone());
            self.judge_eviction(step, uid).map_err(|breach| Breach { other, ..breach })?;
        }
        self.follow_claim(step)
    }

    fn judge_eviction(&mut self, step: &Step, uid: &str) -> Verdict {
        let claim = &self.claims[uid];
        require(claim.gone_at.is_none_or(|gone_at| gone_at > self.term), 3, || {
            "it was preempted for a Workload that was deleted before this leader began".into()
        })?;
        let door = self.doors.get(claim.preemptor.text("/metadata/namespace"));
        let (theirs, ours) = (door.map_or("", |door| door.text("/spec/clusterQueue")), &step.after.queue);
        let entitled = if theirs == ours {
            step.change.number("/spec/priority") < claim.preemptor.number("/spec/priority")
        } else {
            self.cohort_of(theirs).any(|queue| queue.name() == ours)
        };
        require(entitled, 3, || "its preemptor has neither a higher priority nor a share in its cohort".into())?;

        let (charge, need) = (step.before.charge(), need(&claim.preemptor));
        let earlier = || claim.victims.iter().filter(|victim| victim.queue == *ours);
        let freed: i128 = earlier().map(|victim| victim.charge).sum();
        // A new leader completes a choice that is half written, and cannot take back what was.
        let chosen_together = earlier().filter(|victim| victim.evicted_at > self.term);
        let least = chosen_together.map(|victim| victim.charge).fold(charge, i128::min);
        require(freed + charge - least < need, 3, || {
            format!(
                "its queue gives up {}m for a need of {need}m, so a victim of {least}m could be spared",
                freed + charge
            )
        })?;
        let victim = Victim { queue: ours.clone(), charge, evicted_at: self.revision };
        self.claims.entry(uid.into()).and_modify(|claim| claim.victims.push(victim));
        Ok(())
    }

    /// A claim for which work was evicted ends with the preemptor's admission, or with its deletion.
    fn follow_claim(&mut self, step: &Step) -> Verdict {
        let (workload, revision) = (step.change, self.revision);
        let stands = workload.shows(CLAIMED) && !workload.removed;
        if stands && self.claims.get(workload.uid()).is_none_or(|claim| !claim.stands) {
            let (piece, preemptor) = (step.piece.into(), workload.clone());
            let claim = Claim { piece, preemptor, made_at: revision, gone_at: None, stands, victims: Vec::new() };
            self.claims.insert(workload.uid().into(), claim);
        }
        let Some(claim) = self.claims.get_mut(workload.uid()) else { return Ok(()) };
        if step.after.is_deleted() {
            claim.gone_at.get_or_insert(revision);
        }
        let dropped = std::mem::replace(&mut claim.stands, stands) && !stands;
        let freed: i128 = claim.victims.iter().map(|victim| victim.charge).sum();
        // The rest of its victims may be out of a new leader's reach.
        let half_written = claim.made_at < self.term && freed < need(&claim.preemptor);
        require(!dropped || step.admits() || claim.gone_at.is_some() || freed == 0 || half_written, 3, || {
            format!("it lost its claim after work of {freed}m was evicted for it")
        })
    }
}
