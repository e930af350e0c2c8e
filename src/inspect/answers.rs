//! The answers, as `-o json` prints them. Their fields are a promise to scripts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::condition::Condition;
use crate::api::{Meta, Stamp};
use crate::engine::units::Resources;
use crate::engine::workload::Shape;
use crate::reconcile::notices::NEED_A_PERSON;
use crate::state::Parked;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum WorkState {
    Waiting,
    /// Room is kept for it while its victims stop.
    Preempting,
    /// It fits, and Muster has yet to write that.
    Starting,
    /// It holds quota, and waits for admission checks, or after them for nodes.
    Checking,
    Running,
    Stopping,
    /// It stops, keeps its quota, and starts again on other nodes.
    Moving,
    Finished,
    /// A Deployment or CronJob that has no work just now.
    Idle,
    #[default]
    Unknown,
}

impl WorkState {
    pub fn is_pending(self) -> bool {
        !self.has_started() && !matches!(self, Self::Finished | Self::Idle)
    }

    /// Whether it has pods, or may have.
    pub fn has_started(self) -> bool {
        matches!(self, Self::Running | Self::Stopping | Self::Moving)
    }
}

pub(super) mod quantities {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::api::quantity;
    use crate::engine::units::Resources;

    pub fn serialize<S: Serializer>(resources: &Resources, to: S) -> Result<S::Ok, S::Error> {
        quantity::list(resources).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Resources, D::Error> {
        Ok(quantity::checked(&Deserialize::deserialize(from)?))
    }
}

/// One Workload, or a gang that has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub namespace: String,
    /// As kubectl names its owner, such as `job/train`.
    pub name: String,
    pub workload: Option<String>,
    pub local_queue: Option<String>,
    pub cluster_queue: Option<String>,
    /// `None` while its class is missing or cannot be read.
    pub priority: Option<i32>,
    pub state: WorkState,
    pub since: Stamp,
    pub reason: String,
    pub message: String,
    /// Whether neither Muster nor this process has anything to say about it yet.
    #[serde(skip)]
    pub is_unjudged: bool,
    pub pods: u32,
    #[serde(with = "quantities")]
    pub needs: Resources,
    pub place: Option<Place>,
    pub estimated_start: Option<Stamp>,
    pub gang: Option<Gang>,
    /// Those that it has, or that it could use as far as is known.
    pub flavors: Vec<String>,
    /// Where its pods are.
    pub nodes: Vec<String>,
    /// While it is admitted, if its pods can be seen.
    pub progress: Option<Progress>,
    pub ends_by: Option<Stamp>,
    /// The Deployment or CronJob that made it.
    pub made_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub running: u32,
    pub of: u32,
}

/// Pods that have the same thing wrong with them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodTrouble {
    pub pods: u32,
    /// One of them, unless they do not exist.
    pub pod: Option<String>,
    pub reason: String,
    pub message: String,
    /// It shows more.
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub position: usize,
    pub of: usize,
    /// Whether work starts in this order.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gang {
    /// While it waits, how many of its pods there is room for.
    pub fit: Option<u32>,
    pub running: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub work: Work,
    /// False for a manifest.
    pub submitted: bool,
    pub shortfalls: Vec<Shortfall>,
    /// Whether `shortfalls` say all that `message` does.
    pub is_itemised: bool,
    /// Why no leader is deciding.
    pub outage: Option<String>,
    /// How the Deployment or CronJob that was asked about stands as a whole.
    pub summary: Option<String>,
    pub troubles: Vec<PodTrouble>,
    pub node_shortage: Option<NodeShortage>,
    /// Where it runs, or is to, in a topology.
    pub sites: Vec<Site>,
    pub moves_to: Vec<Site>,
    pub loss: Option<Loss>,
    /// The earlier work that holds it up in a StrictFIFO queue.
    pub behind: Option<Name>,
    pub checks: Vec<Check>,
    pub holders: Vec<Other>,
    /// How many more there are, where many answers are given at once.
    pub remaining_holders: usize,
    pub victims: Vec<Other>,
    pub eviction: Option<LastEviction>,
    pub remedies: Vec<String>,
    /// For each of those, the shell command that carries it out, if one can.
    pub commands: Vec<Option<String>>,
    /// What `estimatedStart` rests on, or why there is none.
    pub start_note: Option<String>,
    pub notes: Vec<String>,
    /// The kinds that the caller cannot list everywhere. With any, the answer is not the engine's.
    #[serde(skip_deserializing)]
    pub unseen: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shortfall {
    pub pod_set: String,
    pub flavor: String,
    pub limit: String,
    pub resource: Option<String>,
    pub short: Option<String>,
    pub message: String,
}

/// The pod set that finds no nodes in its topology.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeShortage {
    pub pod_set: String,
    /// The level of which it needs one domain, and the domain with the most room.
    pub level: Option<String>,
    pub best: Option<String>,
    /// All of these count pods.
    pub needs: u32,
    pub room: u32,
    pub short: u32,
    pub room_when_empty: u32,
    pub search_gave_up: bool,
}

/// The domains of one pod set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Site {
    pub pod_set: String,
    pub levels: Vec<String>,
    /// In the order of the pods' ranks.
    pub domains: Vec<Domain>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    /// One for each level.
    pub values: Vec<String>,
    pub pods: u32,
}

/// Admitted work has pods that no node is found for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// Those of its domains that have failed. Others may have been filled.
    pub domains: Vec<String>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: String,
    /// Who has to answer, if the caller may read AdmissionChecks.
    pub controller: Option<String>,
    pub message: String,
}

/// Work that is in the way, or that is evicted to make way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Other {
    pub namespace: String,
    pub name: String,
    pub cluster_queue: Option<String>,
    pub priority: Option<i32>,
    #[serde(with = "quantities")]
    pub holds: Resources,
    pub ends_by: Option<Stamp>,
    /// Where it is, if its nodes in a topology are what counts.
    pub nodes: Vec<String>,
    /// Whether it is a victim that only moves.
    pub moves: bool,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastEviction {
    pub time: Stamp,
    pub reason: String,
    pub message: String,
    /// The preemptor.
    pub by: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    /// Empty for work that the caller may not know of.
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.namespace.is_empty() { "" } else { " in " }, self.namespace)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Why no leader is deciding.
    pub outage: Option<String>,
    pub tree: Vec<Node>,
    pub supplies: Vec<Supply>,
    pub waiting: Vec<Work>,
    /// With the work that stops or moves.
    pub running: Vec<Work>,
    pub unqueued: Vec<Unqueued>,
    /// What has ended and still exists, or is in the newest part of the record, newest first.
    #[serde(skip)]
    pub ended: Vec<Work>,
    pub gangs: Vec<Work>,
    /// The last of each Workload that exists or is in the newest part of the record, newest first.
    pub preemptions: Vec<Preemption>,
    /// Those that are under way.
    pub moves: Vec<Move>,
    pub budgets: Vec<Budget>,
    pub notes: Vec<String>,
    pub unseen: Vec<&'static str>,
}

/// The quota of a flavor beside what its nodes have, in units of the resource.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Supply {
    pub flavor: String,
    pub resource: String,
    /// Of all queues and cohorts.
    pub quota: f64,
    /// What the usable nodes have beside pods that are in no queue, what those take, and what no pod takes.
    pub for_queues: f64,
    pub unqueued: f64,
    pub free: f64,
    pub nodes: usize,
    pub usable_nodes: usize,
    pub autoscaled: bool,
}

/// The pods of one controller that are on nodes, and that no queue counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Unqueued {
    pub namespace: String,
    pub name: String,
    pub pods: u32,
    #[serde(with = "quantities")]
    pub holds: Resources,
    pub nodes: Vec<String>,
    pub since: Stamp,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Preemption {
    pub victim: Name,
    #[serde(rename = "clusterQueue")]
    pub cluster_queue: Option<String>,
    #[serde(flatten)]
    pub eviction: LastEviction,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Move {
    #[serde(flatten)]
    pub work: Name,
    pub since: Stamp,
    /// The work that needs its nodes.
    pub by: Option<Name>,
    pub to: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub name: String,
    pub subject: String,
    pub when_spent: &'static str,
    pub period_start: Stamp,
    /// It has counted since then.
    pub created: Stamp,
    pub refill: Option<Stamp>,
    pub limits: Vec<LimitBalance>,
    /// What is wrong with it.
    pub fault: Option<String>,
}

/// In units of the resource, times hours.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LimitBalance {
    pub resource: String,
    pub flavor: Option<String>,
    pub hours: f64,
    pub spent: f64,
    /// What running work may still use by its time limits.
    pub promised: f64,
    /// The units that are charged now, and when the hours end at that rate if it is before the refill.
    pub rate: f64,
    pub runs_out: Option<Stamp>,
    pub message: String,
}

/// A Cohort or a ClusterQueue. Where those cannot be seen, a LocalQueue.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Node {
    pub kind: &'static str,
    pub name: String,
    /// Why it admits nothing.
    pub inactive: Option<String>,
    pub running: u32,
    pub waiting: u32,
    pub quotas: Vec<Quota>,
    pub children: Vec<Node>,
}

/// In units of the resource: cores, bytes or devices. What cannot be seen is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Quota {
    pub flavor: String,
    pub resource: String,
    pub nominal: Option<f64>,
    pub used: f64,
    pub borrowed: Option<f64>,
    pub lent: Option<f64>,
    pub draining: Option<f64>,
    pub claimed: Option<f64>,
    /// What the nodes can give to all queues together, if that is less than this quota.
    #[serde(rename = "onNodes")]
    pub on_nodes: Option<f64>,
}

impl Explanation {
    pub fn offer(&mut self, remedy: impl ToString, command: Option<String>) {
        // Those that can be pasted come first.
        let at = if command.is_some() { self.commands.iter().flatten().count() } else { self.commands.len() };
        self.remedies.insert(at, remedy.to_string());
        self.commands.insert(at, command);
    }

    pub fn offer_first(&mut self, remedy: &str, command: Option<String>) {
        self.remedies.insert(0, remedy.into());
        self.commands.insert(0, command);
    }

    pub fn keep_holders(&mut self, most: usize) {
        self.remaining_holders += self.holders.len().saturating_sub(most);
        self.holders.truncate(most);
    }
}

impl Work {
    pub fn of(meta: &Meta, name: String) -> Self {
        Self { namespace: meta.namespace.to_string(), name, since: meta.creation_timestamp, ..Self::default() }
    }

    pub fn is_short(&self) -> bool {
        self.progress.is_some_and(|it| it.running < it.of)
    }

    /// Whether the end of other work will not let it in.
    pub fn is_stuck(&self) -> bool {
        self.state == WorkState::Waiting && (NEED_A_PERSON.contains(&&*self.reason) || self.reason == "Suspended")
    }

    pub fn say(&mut self, state: WorkState, reason: &str, message: &str) {
        (self.state, self.reason, self.message) = (state, reason.into(), message.into());
        self.is_unjudged = false;
    }

    pub fn leave_unjudged(&mut self, state: WorkState) {
        self.say(state, "PendingEvaluation", "Muster has written nothing about it yet");
        self.is_unjudged = true;
    }

    pub fn quote(&mut self, state: WorkState, condition: &Condition) {
        self.say(state, &condition.reason, &condition.message);
        if state != WorkState::Waiting && state != WorkState::Preempting {
            self.since = condition.last_transition_time;
        }
    }

    pub fn parked(&mut self, parked: &Parked) {
        self.say(WorkState::Waiting, parked.code().unwrap_or("PendingEvaluation"), &parked.to_string());
    }

    pub fn size(&mut self, shape: &Shape, counts: impl IntoIterator<Item = u32>) {
        (self.pods, self.needs) = Default::default();
        for (set, count) in shape.pod_sets.iter().zip(counts) {
            self.pods = self.pods.saturating_add(count);
            self.needs.add(&set.requests.times(count));
            self.needs.add(&set.shared.times(count.min(1)));
        }
    }
}
