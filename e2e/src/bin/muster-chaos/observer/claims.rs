//! The third promise: no eviction is wasted.
//!
//! What was free when victims were chosen is not in the history. These rules hold however much it was.

use std::time::Duration;

use muster_e2e::{Change, View, kinds::*};

use super::{Breach, Observer, Step, Verdict, Work, known::State, quota::amount, require, settings::Node};
use crate::stage::{CARDS, DRAIN_MARGIN, GPU};

const CLAIMED: &str = "muster.dev/QuotaClaimed=True";
/// A claim chooses again once a drain is overdue, and gives up once pods have been in its way for as long.
/// Muster's clock for those pods may start a little before the claim is stored.
const PATIENCE: Duration = DRAIN_MARGIN.saturating_sub(Duration::from_secs(2));

/// The latest claim of a preemptor.
pub struct Claim {
    /// As it was when the claim was stored.
    preemptor: Work,
    workload: Change,
    made_at: u64,
    made: Duration,
    /// When the preemptor was deleted, if it was.
    gone_at: Option<u64>,
    stands: bool,
    victims: Vec<Victim>,
}

struct Victim {
    /// Its queue and flavor.
    place: (String, String),
    cpus: i128,
    evicted_at: u64,
}

impl Claim {
    fn needs_devices(&self) -> bool {
        self.need(GPU) + self.need(CARDS) > 0
    }

    fn need(&self, resource: &str) -> i128 {
        let sets = self.workload.items("/spec/podSets").iter();
        sets.map(|set| set["template"].requested(resource) * i128::from(set.number("/count"))).sum()
    }
}

impl Observer {
    pub(super) fn judge_claims(&mut self, step: &Step) -> Verdict {
        if step.change.kind != WORKLOAD {
            return Ok(());
        }
        let is_moved = step.after.is_moving();
        if step.evicts() && (is_moved || step.change.shows("Evicted=True/Preempted")) {
            let named = step.change.message("Evicted").split_once("(UID: ").and_then(|(_, rest)| rest.split_once(')'));
            let uid = named.map_or("", |(uid, _)| uid);
            let other = self.pieces.get(uid).cloned();
            self.has_a_beneficiary(uid, is_moved, step).map_err(|breach| Breach { other, ..breach })?;
        }
        self.follow_claim(step)
    }

    /// That is work which has made a claim, or running work which needs other hosts.
    fn has_a_beneficiary(&mut self, uid: &str, is_moved: bool, step: &Step) -> Verdict {
        let (claim, victim) = (self.claims.get(uid), step.after);
        let needs_hosts = |work: &&Work| {
            let is_beside = !work.former_places.is_empty() && victim.places.hosts().any(|it| work.places.on(it) > 0);
            !victim.places.is_empty() && (is_beside || self.has_lost_a_host(work))
        };
        let running = self.pieces.get(uid).and_then(|piece| self.work(piece)).filter(needs_hosts);
        if let Some(work) = running.filter(|_| !is_moved && claim.is_none_or(|claim| !claim.stands)) {
            let verdict = self.may_evict(work, victim);
            self.seen.placed.victims_of_reassignments += 1;
            return verdict;
        }
        let Some(claim) = claim else {
            return require(false, 3, || "it was evicted for nobody who had made a claim or lost a node".into());
        };
        require(claim.gone_at.is_none_or(|gone_at| gone_at > self.term), 3, || {
            "it was evicted for a Workload that was deleted before this leader began".into()
        })?;
        if !is_moved {
            self.may_evict(&claim.preemptor, victim)?;
            self.seen.placed.victims_of_claims += usize::from(victim.is_placed());
        }
        self.is_needed(uid, step)
    }

    /// A namespace's LocalQueue always leads to the same ClusterQueue, though it may be missing for a while.
    pub(super) fn queue_of(&self, work: &Work) -> &str {
        let local = self.settings.local_queues.stored_since(0).find_map(|state| state.get(&work.namespace));
        local.map_or("", |local| &local.cluster_queue)
    }

    pub(super) fn may_evict(&self, preemptor: &Work, victim: &Work) -> Verdict {
        let (theirs, ours, since) = (self.queue_of(preemptor), &victim.queue, preemptor.undecided_at);
        if theirs != ours {
            return require(self.settings.trees(since).any(|tree| tree.root(theirs) == tree.root(ours)), 3, || {
                "its preemptor has no share in its cohort".into()
            });
        }
        // An edit of a class reaches its Workloads one by one, and must not set them against each other meanwhile.
        let [own, other] = [victim, preemptor]
            .map(|work| work.workload.as_ref().map_or("", |it| it.text("/spec/priorityClassRef/name")));
        let preemptor = self.work(&preemptor.name).unwrap_or(preemptor);
        let values = |work: &Work, class: &str| {
            let of_class = self.settings.classes.knowable(since).filter_map(|state| state.get(class));
            of_class
                .copied()
                .chain(work.priorities.into_iter().flat_map(|(lowest, highest)| [lowest, highest]))
                .collect::<Vec<i64>>()
        };
        let outranks = values(victim, own).into_iter().min() < values(preemptor, other).into_iter().max();
        require(outranks && (own.is_empty() || own != other), 3, || "its preemptor has no higher priority".into())
    }

    /// The victims in one queue and flavor, less any one of them, free less than the preemptor needs. That is so where
    /// one resource of quota is all that it can lack.
    fn is_needed(&mut self, uid: &str, Step { before: victim, .. }: &Step) -> Verdict {
        let claim = &self.claims[uid];
        let preemptor = &claim.preemptor;
        let slots: Vec<_> = victim.reserved.keys().filter(|(_, resource)| resource == "cpu").collect();
        let Some(&slot) = slots.first() else { return Ok(()) };
        let (place, cpus) = ((victim.queue.clone(), slot.0.clone()), amount(&victim.reserved, slot));
        let has_resource_quota = self.settings.get(RESOURCE_QUOTA, &preemptor.namespace, "quota").is_some();
        let lacks_only_cpus =
            !claim.needs_devices() && !self.needs_nodes(preemptor) && (preemptor.is_plain() || !has_resource_quota);
        if lacks_only_cpus && !self.has_lost_ground(claim) {
            let earlier = || claim.victims.iter().filter(|victim| victim.place == place);
            let freed = cpus + earlier().map(|victim| victim.cpus).sum::<i128>();
            // A new leader completes a choice that is half written, and cannot take back what was.
            let chosen_together = earlier().filter(|victim| victim.evicted_at > self.term);
            let (least, need) = (chosen_together.map(|victim| victim.cpus).fold(cpus, i128::min), claim.need("cpu"));
            self.seen.weighed_victims += 1;
            require(freed - least < need, 3, || {
                format!("its queue gives up {freed}m for a need of {need}m, so a victim of {least}m could be spared")
            })?;
        }
        let victim = Victim { place, cpus, evicted_at: self.revision };
        self.claims.entry(uid.into()).and_modify(|claim| claim.victims.push(victim));
        Ok(())
    }

    /// Whether something has happened for which Muster may choose again, or give up.
    fn has_lost_ground(&self, Claim { preemptor, workload, made, .. }: &Claim) -> bool {
        let (settings, since) = (&self.settings, preemptor.undecided_at);
        let class = workload.text("/spec/priorityClassRef/name");
        let value = Some(workload.number("/spec/priority"));
        self.now - *made >= PATIENCE
            || settings.debt.0 > since
            || settings.have_shifted(&preemptor.namespace, self.queue_of(preemptor), since)
            || (!class.is_empty() && settings.classes.knowable(since).any(|state| state.get(class) != value.as_ref()))
            || self.nodes_have_changed(preemptor)
    }

    fn needs_nodes(&self, work: &Work) -> bool {
        work.is_gang() || self.settings.places_all_of(self.queue_of(work))
    }

    /// Of those that it could use.
    fn nodes_have_changed(&self, work: &Work) -> bool {
        let settings = &self.settings;
        let is_placed = settings.places_all_of(self.queue_of(work));
        let own = |nodes: &State<Node>| {
            Vec::from_iter(
                nodes
                    .iter()
                    .filter(|(_, it)| settings.has_topology(&it.flavor) == is_placed)
                    .map(|(name, _)| name.clone()),
            )
        };
        let now = own(settings.nodes.now());
        self.needs_nodes(work) && settings.nodes.knowable(work.undecided_at).any(|nodes| own(nodes) != now)
    }

    /// A claim for which work was evicted ends with the preemptor's admission, or with its deletion.
    fn follow_claim(&mut self, step: &Step) -> Verdict {
        let (workload, work, revision) = (step.change, step.after, self.revision);
        let stands = workload.shows(CLAIMED) && !workload.removed;
        if stands && self.claims.get(workload.uid()).is_none_or(|claim| !claim.stands) {
            // Its victims may have been chosen long before the version that this was written from.
            let mut preemptor = work.clone();
            if step.before.workload.is_some() {
                preemptor.undecided_at = step.before.undecided_at;
            }
            let claim = Claim {
                preemptor,
                workload: workload.clone(),
                made_at: revision,
                made: self.now,
                gone_at: None,
                stands,
                victims: Vec::new(),
            };
            self.claims.insert(workload.uid().into(), claim);
        }
        let is_spent = self.is_spent(work);
        let Some(claim) = self.claims.get_mut(workload.uid()) else { return Ok(()) };
        if work.is_deleted() {
            claim.gone_at.get_or_insert(revision);
        }
        let dropped = std::mem::replace(&mut claim.stands, stands) && !stands;
        let is_unwanted =
            claim.gone_at.is_some() || self.withdrawn.contains(&work.name) || work.is_for_gated_member() || is_spent;
        if !dropped || step.reserves() || is_unwanted || work.has_ended() || claim.victims.is_empty() {
            return Ok(());
        }
        let claim = &self.claims[workload.uid()];
        let freed: i128 = claim.victims.iter().map(|victim| victim.cpus).sum();
        // The rest of its victims may be out of a new leader's reach.
        let may_lack_victims = freed < claim.need("cpu") || claim.needs_devices() || self.needs_nodes(work);
        let is_excused = (claim.made_at < self.term && may_lack_victims)
            || workload.at("/metadata/generation") != claim.workload.at("/metadata/generation")
            || self.has_lost_ground(claim);
        self.seen.excused_claims += usize::from(is_excused);
        require(is_excused, 3, || format!("it lost its claim after work of {freed}m was evicted for it"))
    }
}
