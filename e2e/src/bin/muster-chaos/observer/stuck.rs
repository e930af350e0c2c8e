//! Work in a topology that plainly could go on, and does not.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use muster_e2e::{Change, View};

use super::{
    Observer, Work,
    places::sent_to,
    quota::add,
    settings::{RESOURCES, Stop},
};
use crate::stage::HOST;

/// Longer than a dead node, a failover and the scheduler's pause together, and than a gang's longest backoff.
const PATIENCE: Duration = Duration::from_secs(45);

impl Observer {
    pub fn look_for_stuck_work(&mut self) -> Result<()> {
        let stuck =
            Vec::from_iter(self.works.iter().filter_map(|(piece, work)| Some((piece.clone(), self.why_stuck(work)?))));
        self.stuck.retain(|piece, _| !self.is_server_down && stuck.iter().any(|(it, _)| it == piece));
        for (piece, why) in stuck {
            let since = *self.stuck.entry(piece.clone()).or_insert(self.now);
            ensure!(
                self.now < since + PATIENCE,
                "{piece} has been stuck for {PATIENCE:?}: {why}{}",
                self.last_words(&piece)
            );
        }
        Ok(())
    }

    pub(super) fn why_stuck(&self, work: &Work) -> Option<String> {
        if !work.has_admission() {
            return self.rack_for(work).map(|rack| format!("it waits, and has quota and the rack {rack}"));
        }
        let has_hosts = work.places.hosts().all(|host| self.settings.nodes.now().contains_key(host));
        let has_vacancy = work.live() < work.places.hosts().count();
        let waits = |pod: &&Change| pod.is_live_pod() && !pod.is_terminating() && pod.at("/spec/nodeName").is_null();
        let mut waiting = work.pods().filter(|_| work.is_placed() && work.may_run()).filter(waits);
        waiting.find_map(|pod| match pod.is_gated() {
            true => (has_hosts && has_vacancy)
                .then(|| format!("its pod {} is gated, and its hosts are healthy", pod.name())),
            false => Some(format!("its pod {} is pending for {}", pod.name(), sent_to(pod))),
        })
    }

    /// One whose empty nodes would hold all of some work that its open queue has quota for.
    fn rack_for(&self, work: &Work) -> Option<&str> {
        let (settings, workload) = (&self.settings, work.workload.as_ref()?);
        let local = settings.local_queues.now().get(&work.namespace).filter(|local| local.stop == Stop::None)?;
        let queue = settings.queues.now().get(&local.cluster_queue).filter(|queue| queue.is_open())?;
        let (flavor, _) = queue.quotas.keys().next().filter(|(flavor, _)| settings.has_topology(flavor))?;
        if workload.at("/spec/active") == false || workload.shows("Finished=True") || work.is_deleted() {
            return None;
        }
        let sets = workload.items("/spec/podSets");
        let pods: i128 = sets.iter().map(|set| i128::from(set.number("/count"))).sum();
        let largest = RESOURCES.map(|it| sets.iter().map(|set| set["template"].requested(it)).max().unwrap_or(0));
        let mut usage = self.usage();
        for (resource, each) in RESOURCES.into_iter().zip(largest) {
            let slot = (flavor.clone(), resource.to_owned());
            add(usage.entry(local.cluster_queue.clone()).or_default(), slot.clone(), each * pods);
            settings.tree().overdraft(&local.cluster_queue, &slot, &usage).is_none().then_some(())?;
        }

        let request = workload.at("/spec/podSets/0/topologyRequest");
        let together =
            if request["required"] == HOST { pods } else { request.number("/podSetSliceSize").max(1).into() };
        let is_taken = |host: &str| {
            let has_pod = |other: &Work| other.bound().any(|(pod, _)| pod.text("/spec/nodeName") == host);
            self.works.values().any(|other| (other.is_placed() && other.places.on(host) > 0) || has_pod(other))
        };
        let mut racks = BTreeMap::<&str, i128>::new();
        for (host, node) in settings.nodes.now().iter().filter(|(host, it)| it.flavor == *flavor && !is_taken(host)) {
            let room = node.allocatable.iter().zip(largest).filter_map(|(all, each)| all.checked_div(each)).min()?;
            *racks.entry(&settings.racks[host]).or_default() += room - room % together;
        }
        racks.into_iter().find(|(_, room)| *room >= pods).map(|(rack, _)| rack)
    }
}
