//! How far the pods of a described object have come, and how many it has no more use for.

use std::collections::HashSet;

use super::jobs;
use crate::api::described::Set;
use crate::api::{Job, Meta, Object, keys};
use crate::reconcile::owners::job;
use crate::reconcile::owners::shared::{Owner, Progress};
use crate::state::pods::{count, has_succeeded};
use crate::state::{Cache, PodRef, State, family};

/// The Jobs below an object that are complete.
pub struct Complete<'a>(Vec<&'a Object<Job>>);

impl<'a> Complete<'a> {
    pub fn below(cache: &'a Cache, meta: &Meta) -> Self {
        Self(family::jobs(cache, meta).filter(|job| matches!(job.body.outcome(), Some((true, _)))).collect())
    }

    /// How many of a set's pods they stand for.
    pub fn pods_of(&self, set: &Set) -> u32 {
        sum(self.0.iter().filter(|job| jobs::set_of(job) == Some(&set.name)).map(|job| job.body.pod_count()))
    }
}

fn sum(counts: impl Iterator<Item = u32>) -> u32 {
    counts.fold(0, u32::saturating_add)
}

/// A gang must have all pods of the sets whose turn has come. Other work may make any in stages, so only those that exist
/// must run.
pub fn progress(state: &State, owner: &Owner, sets: &[Set], complete: &Complete, all: &[&PodRef]) -> Progress {
    let ended: HashSet<&str> = complete.0.iter().map(|job| &*job.meta.uid).collect();
    let is_left = |pod: &&PodRef| pod.meta.controller.as_ref().is_none_or(|job| !ended.contains(&*job.uid));
    let pods = || all.iter().copied().filter(is_left);
    let has_begun = |set: &Set| {
        let is_its = |pod: &PodRef| pod.meta.labels.get(keys::POD_SET) == Some(&set.name);
        complete.pods_of(set) > 0 || pods().any(|pod| is_its(pod) && pod.body.is_live())
    };
    let counts = sets.iter().zip(&owner.sets).filter(|(set, _)| !set.late || has_begun(set));
    let due = sum(counts.map(|(_, owned)| owned.pods.count));
    let due = due.saturating_sub(sum(complete.0.iter().map(|job| job.body.pod_count())));

    let up = count(pods().filter(|pod| state.is_up(pod) || has_succeeded(pod)));
    let placed = count(pods().filter(|pod| pod.body.bound().is_some() || has_succeeded(pod)));
    let pending = count(pods().filter(|pod| pod.body.is_live() && !state.is_up(pod)));
    let least = if owner.is_seated { due } else { due.min(ended.is_empty().into()) };
    let of = (up + pending).max(least);
    let bind_within = (owner.is_seated && placed < due).then(|| job::schedule_timeout(owner.meta));
    Progress { ready: up, of, absent: of - up - pending, bind_within }
}
