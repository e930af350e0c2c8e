//! Topology assignments, read into the host of each rank.

use std::{collections::BTreeMap, iter::repeat_n};

use muster_e2e::{Change, View};
use serde_json::Value;

use super::books::annotation;
use crate::stage::HOST;

/// By pod set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Places(BTreeMap<String, Vec<String>>);

impl Places {
    pub fn of(workload: &Change) -> Self {
        let sets = workload.items("/status/admission/podSetAssignments").iter();
        Self::read(sets.map(|set| (set, &set["topologyAssignment"])))
    }

    /// Those that its memo says it moves to.
    pub fn promised(workload: &Change) -> Self {
        let memo: Value = serde_json::from_str(annotation(workload, "muster.dev/memo")).unwrap_or_default();
        Self::read(workload.items("/spec/podSets").iter().zip(memo.items("/movesTo")))
    }

    fn read<'a>(sets: impl Iterator<Item = (&'a Value, &'a Value)>) -> Self {
        let of_hosts = sets.filter(|(_, assignment)| assignment.items("/levels") == [HOST]);
        Self(
            of_hosts
                .map(|(set, it)| (set.text("/name").into(), it.items("/slices").iter().flat_map(hosts).collect()))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn sets(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().map(|(set, hosts)| (set.as_str(), hosts.as_slice()))
    }

    pub fn of_set(&self, set: &str) -> &[String] {
        self.0.get(set).map_or(&[], Vec::as_slice)
    }

    /// Once for each place.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.0.values().flatten().map(String::as_str)
    }

    pub fn on(&self, host: &str) -> usize {
        self.hosts().filter(|it| *it == host).count()
    }

    /// The pod set that a pod is of.
    pub fn set_of<'a>(&'a self, pod: &'a Change) -> &'a str {
        self.0.keys().next().filter(|_| self.0.len() == 1).map_or(pod.label("muster.dev/subset"), String::as_str)
    }
}

fn hosts(slice: &Value) -> impl Iterator<Item = String> {
    let (values, counts) = (slice.at("/valuesPerLevel/0"), &slice["podCounts"]);
    (0..slice.number("/domainCount") as usize).flat_map(move |at| {
        let each = &values["individual"];
        let host = [values.text("/universal"), each.text("/prefix"), each["roots"][at].text(""), each.text("/suffix")];
        repeat_n(host.concat(), (counts.number("/universal") + counts["individual"][at].number("")) as usize)
    })
}

/// The host that a pod selects, if any.
pub(super) fn sent_to(pod: &Change) -> &str {
    pod.at("/spec/nodeSelector")[HOST].text("")
}
