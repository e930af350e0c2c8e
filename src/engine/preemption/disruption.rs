//! PodDisruptionBudgets. Victims that break none go first, but a budget never keeps a preemptor from starting.

use std::collections::BTreeMap;

use super::candidates::{Candidate, Preemptor, Right};
use super::search::search;
use crate::engine::books::Books;
use crate::engine::decision::{Grounds, Victim};
use crate::engine::trial::Trial;
use crate::engine::units::{IdMap, WorkloadId};

/// The budgets that cover some candidates.
#[derive(Default)]
pub struct Budgets {
    /// How many pods each can still lose.
    left: Vec<i64>,
    /// For each candidate, how many pods it has under which of them.
    pods: IdMap<WorkloadId, BTreeMap<usize, i64>>,
}

impl Budgets {
    pub fn over(books: &Books, candidates: impl Iterator<Item = WorkloadId>) -> Self {
        let (mut found, mut indexes) = (Self::default(), BTreeMap::new());
        if books.budgets.is_empty() {
            return found;
        }
        for work in candidates.filter_map(|id| books.get(id)) {
            let namespace = &work.charge.namespace;
            for (at, budget) in books.budgets.get(namespace).into_iter().flatten().enumerate() {
                for _ in work.bound.iter().filter(|pod| budget.selector.matches(&pod.occupant.labels)) {
                    let next = indexes.len();
                    let index = *indexes.entry((namespace, at)).or_insert(next);
                    *found.pods.entry(work.rank.id).or_default().entry(index).or_default() += 1;
                }
            }
        }
        if indexes.is_empty() {
            return found;
        }
        // A status lags the evictions that were just decided, so the pods that stay are counted too.
        found.left = vec![0; indexes.len()];
        for (pod, count) in books.ledger.nodes.staying() {
            for ((namespace, at), index) in indexes.range((&pod.namespace, 0)..=(&pod.namespace, usize::MAX)) {
                found.left[*index] += count * i64::from(books.budgets[*namespace][*at].selector.matches(&pod.labels));
            }
        }
        for ((namespace, at), index) in indexes {
            let budget = &books.budgets[namespace][at];
            found.left[index] = (found.left[index] - i64::from(budget.desired)).clamp(0, budget.allowed.into());
        }
        found
    }

    fn pods_of(&self, id: WorkloadId) -> impl Iterator<Item = (usize, i64)> {
        self.pods.get(&id).into_iter().flatten().map(|(index, count)| (*index, *count))
    }

    /// By how many pods these victims overdraw the budgets.
    pub fn excess(&self, victims: impl IntoIterator<Item = impl Into<WorkloadId>>) -> i64 {
        let mut left = self.left.clone();
        victims.into_iter().flat_map(|id| self.pods_of(id.into())).for_each(|(index, count)| left[index] -= count);
        left.into_iter().map(|left| (-left).max(0)).sum()
    }

    /// Puts back the candidates that find a budget used up by those before them, and chooses again if that could help.
    pub(super) fn improve(
        &self,
        books: &mut Trial,
        preemptor: &Preemptor,
        candidates: &mut Vec<Candidate>,
        victims: Vec<Victim>,
    ) -> Vec<Victim> {
        if self.left.is_empty() {
            return victims;
        }
        let mut left = self.left.clone();
        for candidate in candidates.iter_mut() {
            candidate.tier.breaks_budget = self.pods_of(candidate.id).any(|(index, count)| count > left[index]);
            if !candidate.tier.breaks_budget {
                self.pods_of(candidate.id).for_each(|(index, count)| left[index] -= count);
            }
        }
        candidates.sort_unstable_by_key(Candidate::key);
        let excess = self.excess(&victims);
        if excess == 0 {
            return victims;
        }
        // A borrower's budget must not cost the lender its own work.
        let at_home = victims.iter().all(|victim| victim.grounds == Grounds::InClusterQueue);
        let is_harmless = |it: &&Candidate| !it.tier.breaks_budget && (at_home || it.tier.right != Right::SameQueue);
        let harmless: Vec<Candidate> = candidates.iter().filter(is_harmless).cloned().collect();
        if let Some(found) = search(books, preemptor, &harmless) {
            *candidates = harmless;
            return found;
        }
        search(books, preemptor, candidates).filter(|found| self.excess(found) < excess).unwrap_or(victims)
    }
}
