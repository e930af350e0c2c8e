//! One scenario on the real control plane: what Muster decides, and what the scheduler makes of it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use kube::api::DeleteParams;
use muster_e2e::{
    Change, Cluster, Collection, History, Journal, View,
    kinds::{POD, POD_GROUP},
};
use serde_json::Value;

use super::{
    manifests::{self, GANG, ROLE},
    report::Outcome,
    scenario::Scenario,
    search,
};

/// A "no" counts once it has stood for this long, since it may come from a cache that lags.
const SETTLED: Duration = Duration::from_secs(2);
/// The same for a "no" that would be an error. It outlasts the scheduler's longest backoff.
const BEYOND_DOUBT: Duration = Duration::from_secs(12);

pub fn run(cluster: &Cluster, seed: u64, scenario: &Scenario) -> Result<Outcome> {
    let corner = format!("seed-{seed}");
    let client = cluster.client();
    client.create_namespace(&corner)?;
    let trial = Trial {
        cluster,
        scenario,
        journal: Journal::start(client, &corner, &[POD, POD_GROUP])?,
        pods: client.of(POD, &corner),
        groups: client.of(POD_GROUP, &corner),
        corner,
    };
    trial.build()?;
    let outcome = trial.judge()?;
    trial.clear()?;
    Ok(outcome)
}

struct Trial<'a> {
    cluster: &'a Cluster,
    scenario: &'a Scenario,
    corner: String,
    journal: Journal,
    pods: Collection,
    groups: Collection,
}

impl Trial<'_> {
    fn build(&self) -> Result<()> {
        let hosts = || self.scenario.hosts.iter().enumerate();
        let nodes: Vec<_> = hosts().map(|(n, host)| manifests::node(&self.corner, n, host)).collect();
        self.cluster.add_nodes(&nodes)?;
        let mut fillers = 0;
        for (n, host) in hosts() {
            for shape in &host.fillers {
                let mut filler = manifests::pod(&self.corner, "filler", shape);
                filler["spec"]["nodeName"] = manifests::node_name(&self.corner, n).into();
                self.pods.create(filler)?;
                fillers += 1;
            }
        }
        self.journal.until("the fillers run", |history| {
            let running = present(history, "filler").iter().filter(|pod| pod.phase() == "Running").count();
            (running == fillers).then_some(())
        })
    }

    fn judge(&self) -> Result<Outcome> {
        self.groups.create(manifests::pod_group(&self.corner, self.scenario))?;
        let placement = search::placement(self.scenario);
        let released =
            self.verdict("Muster decides", if placement.is_some() { BEYOND_DOUBT } else { SETTLED }, |history| {
                if !present(history, GANG).is_empty() {
                    return Some(true);
                }
                history.of(POD_GROUP).next_back()?.shows("PodGroupScheduled=False/WaitingForNodes").then_some(false)
            })?;
        let bound = released && self.all_bound(GANG, BEYOND_DOUBT)?;
        self.groups.delete(GANG, &DeleteParams::default())?;
        if released {
            ensure!(!bound || placement.is_some(), "the scheduler bound a gang for which the search found no place");
            return Ok(if bound { Outcome::Bound } else { Outcome::Stranded });
        }

        // Muster must be past releasing the gang before other pods try for its room.
        self.journal.first("the PodGroup is gone", POD_GROUP, |group| group.removed)?;
        let unaided = self.scheduler_binds("direct", SETTLED, |_, _| ())?;
        let Some(hosts) = placement else {
            ensure!(!unaided, "the scheduler bound pods for which the search found no place");
            return Ok(Outcome::RightlyHeld);
        };
        if unaided {
            return Ok(Outcome::HeldThoughSchedulable);
        }
        self.delete_pods(&format!("{ROLE}=direct"))?;
        // A selector, unlike `nodeName`, leaves the scheduler to check every other constraint.
        let pinned = self.scheduler_binds("pinned", BEYOND_DOUBT, |n, pod| {
            pod["spec"]["nodeSelector"]["kubernetes.io/hostname"] = manifests::node_name(&self.corner, hosts[n]).into();
        })?;
        ensure!(pinned, "the scheduler refused the placement that the search found");
        Ok(Outcome::HeldThoughPlaceable)
    }

    /// Creates the gang's pods without Muster, largest first.
    fn scheduler_binds(&self, role: &str, patience: Duration, adjust: impl Fn(usize, &mut Value)) -> Result<bool> {
        for (n, shape) in self.scenario.pods().enumerate() {
            let mut pod = manifests::pod(&self.corner, role, shape);
            adjust(n, &mut pod);
            self.pods.create(pod)?;
        }
        self.all_bound(role, patience)
    }

    fn all_bound(&self, role: &str, patience: Duration) -> Result<bool> {
        self.verdict(&format!("the scheduler has tried every {role} pod"), patience, |history| {
            let pods = present(history, role);
            let unbound: Vec<_> = pods.iter().filter(|pod| pod.text("/spec/nodeName").is_empty()).collect();
            let all_tried = pods.len() == self.scenario.pods().count()
                && unbound.iter().all(|pod| pod.shows("PodScheduled=False/Unschedulable"));
            all_tried.then_some(unbound.is_empty())
        })
    }

    /// Waits for a yes, or for a no that stands for as long as `patience`.
    fn verdict(&self, what: &str, patience: Duration, answer: impl Fn(&History) -> Option<bool>) -> Result<bool> {
        let mut refused_since = None;
        self.journal.until(what, |history| match answer(history) {
            Some(false) => (refused_since.get_or_insert_with(Instant::now).elapsed() >= patience).then_some(false),
            other => {
                refused_since = None;
                other
            }
        })
    }

    /// Keeps the control plane small. The namespace stays, since deleting one is slow.
    fn clear(&self) -> Result<()> {
        // The gang's pods go with their PodGroup.
        self.delete_pods(&format!("{ROLE}!={GANG}"))?;
        (0..self.scenario.hosts.len())
            .try_for_each(|n| self.cluster.remove_node(&manifests::node_name(&self.corner, n)))
    }

    fn delete_pods(&self, selector: &str) -> Result<()> {
        let mut pods = self.pods.list(selector)?;
        // Otherwise the scheduler binds the waiting ones as the others go.
        pods.sort_by_key(|pod| !pod.text("/spec/nodeName").is_empty());
        pods.iter().try_for_each(|pod| self.pods.delete(pod.name(), &DeleteParams::default()))
    }
}

/// The latest version of each pod of a role that still exists.
fn present<'h>(history: &'h History, role: &str) -> Vec<&'h Change> {
    let latest: BTreeMap<_, _> =
        history.of(POD).filter(|pod| pod.label(ROLE) == role).map(|pod| (pod.uid(), pod)).collect();
    latest.into_values().filter(|pod| !pod.removed).collect()
}
