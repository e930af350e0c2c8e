//! Gives each pod of a set with a topology assignment its domain: that of its rank, or else the nearest with a vacancy.

use std::collections::HashMap;

use crate::api::kueue::{PodSet, TopologyAssignment};
use crate::api::{Object, Workload, keys};
use crate::engine::placement::{Assigned, Domains, Labels};
use crate::state::pods::{has_succeeded, is_alive};
use crate::state::{PodRef, State};

/// The values that a pod's node has for these levels, or else those that it selects.
pub fn domain_of<'a>(state: &'a State, levels: &[String], pod: &'a PodRef) -> Option<Vec<&'a str>> {
    let value = |level: &String| match &pod.body.node {
        Some(node) => state.cache.nodes.named(node)?.body.0.labels.get(level),
        None => pod.body.unbound.as_ref().filter(|it| it.awaits_domain.is_none())?.node_selector.get(level),
    };
    levels.iter().map(|level| value(level).map(String::as_str)).collect()
}

/// Takes a vacancy for each of these pods, and returns those for which their domain has none.
pub fn occupy<'a>(state: &'a State, domains: &mut Domains, pods: impl Iterator<Item = &'a PodRef>) -> Vec<&'a PodRef> {
    let Domains { levels, entries } = domains;
    let mut open: HashMap<Vec<&str>, Vec<&mut u32>> = HashMap::new();
    for entry in entries {
        open.entry(entry.values.iter().map(String::as_str).collect()).or_default().push(&mut entry.vacant);
    }
    let is_surplus = |pod: &&'a PodRef| {
        domain_of(state, levels, pod).is_some_and(|values| {
            let own = open.get_mut(&values).and_then(|all| all.iter_mut().find(|vacant| ***vacant > 0));
            own.map(|vacant| **vacant -= 1).is_none()
        })
    };
    pods.filter(is_surplus).collect()
}

/// Leaves so many vacancies at most, given the pods that have not taken one.
///
/// Others may have the room of finished pods by now, so their places go first. Last go those where a pod has failed,
/// whose successor belongs there, and last of all those where a pod is arriving or leaving.
pub fn keep_vacancies<'a>(state: &'a State, domains: &mut Domains, most: u32, pods: impl Iterator<Item = &'a PodRef>) {
    let vacancies = |domains: &Domains| Vec::from_iter(domains.entries.iter().map(|entry| entry.vacant));
    let mut excess = vacancies(domains).iter().sum::<u32>().saturating_sub(most);
    if excess == 0 {
        return;
    }
    let (live, ended): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.body.is_live());
    let (done, failed): (Vec<_>, Vec<_>) = ended.into_iter().partition(|pod| has_succeeded(pod));
    let mut rest = domains.clone();
    // Each pod tells of one vacancy. These are left, by entry, after each sort of pod has.
    let all = vacancies(&rest);
    let [not_live, not_done, untold] = [live, done, failed].map(|pods| {
        occupy(state, &mut rest, pods.into_iter());
        vacancies(&rest)
    });
    let none = vec![0; all.len()];
    for (with, without) in [(&not_live, &not_done), (&untold, &none), (&not_done, &untold), (&all, &not_live)] {
        for (at, entry) in domains.entries.iter_mut().enumerate().rev() {
            let fewer = excess.min(with[at] - without[at]);
            (excess, entry.vacant) = (excess - fewer, entry.vacant - fewer);
        }
    }
}

/// A pod's rank in its set, if its labels tell one. Indexes count from `first`, unless the pod says otherwise.
pub fn rank_of(pod: &PodRef, set: &PodSet, first: u32) -> Option<u32> {
    let (request, annotations) = (set.topology_request.as_deref(), &pod.meta.annotations);
    let number = |label: Option<&str>| pod.body.occupant.labels.get(label?)?.parse::<u32>().ok();
    let label = annotations.get(keys::topology::GROUP_INDEX_LABEL).or(request?.pod_index_label.as_deref());
    let sub_groups = request?.sub_group_count.and_then(|count| u32::try_from(count).ok()).filter(|count| *count > 0);
    let before = match sub_groups.zip(request?.sub_group_index_label.as_deref()) {
        Some((count, label)) => number(Some(label))?.checked_mul(set.count / count)?,
        None => 0,
    };
    let first = annotations.get(keys::topology::INDEX_OFFSET).and_then(|text| text.parse().ok()).unwrap_or(first);
    number(label)?.checked_add(before)?.checked_sub(first)
}

/// The vacancies of one pod set that pods may be sent to now.
pub struct OpenDomains {
    domains: Domains,
    /// By entry, the rank after its last.
    ends: Vec<u32>,
    /// By entry, whether its pods must wait for another.
    closed: Vec<bool>,
    /// The pods that were sent to a domain which has no place for them any more.
    pub strays: Vec<PodRef>,
}

impl OpenDomains {
    /// `pods` are all of that set.
    pub fn new<'a>(
        state: &'a State,
        workload: &Object<Workload>,
        stored: &TopologyAssignment,
        most: u32,
        pods: impl Iterator<Item = &'a PodRef> + Clone,
    ) -> Self {
        let (mut domains, record) = (stored.to_engine().unwrap_or_default(), state.records.of_workload(&workload.meta));
        let alive = || pods.clone().filter(|pod| is_alive(pod));
        let bound_first =
            alive().filter(|pod| pod.body.node.is_some()).chain(alive().filter(|it| it.body.node.is_none()));
        let surplus = occupy(state, &mut domains, bound_first);
        let sent = alive().filter(|pod| domain_of(state, &domains.levels, pod).is_some()).count() - surplus.len();

        keep_vacancies(
            state,
            &mut domains,
            most.saturating_sub(sent.try_into().unwrap_or(u32::MAX)),
            pods.clone().filter(|pod| !is_alive(pod)),
        );

        let is_settled = record.is_some_and(|record| record.reassigned.is_none());
        let failed = record.and_then(|record| state.engine.lacking(record.id)).map_or(&[][..], |it| &it.failed);
        let closed = domains.entries.iter().map(|entry| !is_settled || failed.contains(&entry.values)).collect();
        let ends = domains.entries.iter().scan(0, |end, entry| {
            *end += entry.count;
            Some(*end)
        });
        let strays = surplus.into_iter().filter(|pod| is_settled && pod.body.node.is_none()).cloned().collect();
        Self { ends: ends.collect(), domains, closed, strays }
    }

    pub fn levels(&self) -> &[String] {
        &self.domains.levels
    }

    /// How many places there are, vacant or not.
    pub fn places(&self) -> u32 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn of_rank(&self, rank: u32) -> Option<&Assigned> {
        self.domains.entries.get(self.entry_of(rank))
    }

    fn entry_of(&self, rank: u32) -> usize {
        self.ends.partition_point(|end| *end <= rank)
    }

    /// Takes only the domain of this rank.
    pub fn take_own(&mut self, rank: u32) -> Option<Labels> {
        self.take_entry(self.entry_of(rank))
    }

    /// The node selector for a pod. One whose own domain has failed waits for that to be replaced.
    pub fn take(&mut self, rank: Option<u32>) -> Option<Labels> {
        let own = rank.map(|rank| self.entry_of(rank)).filter(|own| *own < self.ends.len());
        let is_vacant = |at: &usize| self.domains.entries[*at].vacant > 0;
        let mut open = (0..self.ends.len()).filter(|at| is_vacant(at) && !self.closed[*at]);
        let entry = match own {
            Some(own) if is_vacant(&own) => own,
            Some(own) => open.min_by_key(|at| at.abs_diff(own))?,
            None => open.next()?,
        };
        self.take_entry(entry)
    }

    fn take_entry(&mut self, at: usize) -> Option<Labels> {
        let entry = self.domains.entries.get_mut(at).filter(|entry| entry.vacant > 0 && !self.closed[at])?;
        entry.vacant -= 1;
        Some(self.domains.levels.iter().cloned().zip(entry.values.iter().cloned()).collect())
    }
}
