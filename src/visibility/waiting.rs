//! The line of each ClusterQueue, from what is stored.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use tokio::sync::watch;

use crate::api::kueue::conditions::{EVICTED, QUOTA_CLAIMED, QUOTA_RESERVED};
use crate::api::kueue::{ClusterQueue, LocalQueue, StopPolicy};
use crate::api::meta::OwnerRef;
use crate::api::{Body, Key, Object, Stamp, Uid, Workload};
use crate::cluster::Client;
use crate::cluster::watch::{Change, changes};
use crate::engine::units::Time;

const HOLDS: [&str; 4] = ["AdmissionGated", "Misconfigured", "Suspended", "WaitingForMembers"];

pub struct Waiting(watch::Sender<Lines>);

#[derive(Default)]
pub struct Lines {
    cluster_queues: Table<()>,
    /// The ClusterQueue of each, and whether it lets work through.
    local_queues: Table<(String, bool)>,
    workloads: Table<Option<Arc<Waiter>>>,
}

/// What is kept of each object of a kind, with its UID and its number in the order of arrival.
#[derive(Default)]
struct Table<T> {
    rows: HashMap<Key, (Uid, u64, T)>,
    arrivals: u64,
    is_listed: bool,
}

pub struct Waiter {
    pub key: Key,
    pub created: Stamp,
    pub owner: Option<OwnerRef>,
    pub local_queue: String,
    pub priority: i32,
    has_claim: bool,
    /// Whether it could not start now, however much quota were free.
    is_held: bool,
    since: Stamp,
    not_before: Option<Time>,
}

/// Both count from 0.
pub struct Place {
    pub waiter: Arc<Waiter>,
    pub in_cluster_queue: usize,
    pub in_local_queue: usize,
}

impl Waiting {
    pub fn new() -> Self {
        Self(watch::Sender::default())
    }

    pub async fn follow(&self, client: &Client) {
        let local = |it: Object<LocalQueue>| (it.body.spec.cluster_queue, it.body.spec.stop_policy == StopPolicy::None);
        tokio::join!(
            self.keep(client, |lines| &mut lines.cluster_queues, drop::<Object<ClusterQueue>>),
            self.keep(client, |lines| &mut lines.local_queues, local),
            self.keep(client, |lines| &mut lines.workloads, Waiter::of),
        );
    }

    async fn keep<B: Body + Clone, T>(
        &self,
        client: &Client,
        table: fn(&mut Lines) -> &mut Table<T>,
        read: fn(Object<B>) -> T,
    ) {
        let mut changes = std::pin::pin!(changes::<B>(client));
        while let Some(change) = changes.next().await {
            self.0.send_modify(|lines| table(lines).apply(change, read));
        }
    }

    /// Waits until all is listed.
    pub async fn look<T>(&self, at: impl FnOnce(&Lines) -> T) -> T {
        let is_read = |it: &Lines| it.cluster_queues.is_listed && it.local_queues.is_listed && it.workloads.is_listed;
        _ = self.0.subscribe().wait_for(is_read).await;
        at(&self.0.borrow())
    }
}

impl<T> Table<T> {
    fn apply<B: Body>(&mut self, change: Change<B>, read: fn(Object<B>) -> T) {
        let changed = match change {
            Change::Apply(object) => vec![object],
            Change::Delete(meta) => return drop(self.rows.remove(&meta.key())),
            Change::List(mut objects) => {
                let listed: HashSet<Key> = objects.iter().map(|object| object.meta.key()).collect();
                self.rows.retain(|key, _| listed.contains(key));
                self.is_listed = true;
                objects.sort_by_key(|object| (object.meta.creation_timestamp, object.meta.resource_version));
                objects
            }
        };
        for object in changed.into_iter().filter_map(|decoded| decoded.into_object().ok()) {
            let (key, uid) = (object.meta.key(), object.meta.uid.clone());
            self.arrivals += 1;
            let arrival = self.rows.get(&key).filter(|row| row.0 == uid).map_or(self.arrivals, |row| row.1);
            self.rows.insert(key, (uid, arrival, read(object)));
        }
    }

    fn get(&self, key: &Key) -> Option<&T> {
        self.rows.get(key).map(|(.., kept)| kept)
    }
}

impl Waiter {
    fn of(Object { meta, body: Workload { spec, status }, .. }: Object<Workload>) -> Option<Arc<Self>> {
        if !spec.is_active() || meta.is_deleting() || status.reservation().is_some() || status.is_finished() {
            return None;
        }
        // Work whose start failed goes to the back of the line.
        let evicted = status.conditions.if_true(EVICTED);
        let failed = evicted.filter(|evicted| matches!(&*evicted.reason, "PodsReadyTimeout" | "AdmissionCheck"));
        Some(Arc::new(Self {
            key: meta.key(),
            created: meta.creation_timestamp,
            since: failed.map_or(meta.creation_timestamp, |evicted| evicted.last_transition_time),
            owner: meta.controller,
            local_queue: spec.queue_name,
            priority: spec.priority.unwrap_or(0),
            has_claim: status.conditions.is_true(QUOTA_CLAIMED),
            is_held: status.conditions.get(QUOTA_RESERVED).is_some_and(|waiting| HOLDS.contains(&&*waiting.reason)),
            not_before: status.requeue_at(),
        }))
    }
}

impl Lines {
    /// `None` if there is no such queue.
    pub fn of_cluster_queue(&self, name: &str, now: Time) -> Option<Vec<Place>> {
        self.cluster_queues.get(&Key::cluster(name))?;
        let mut line = Vec::from_iter(self.workloads.rows.values().filter_map(|(_, arrival, waiter)| {
            let waiter = waiter.as_ref()?;
            let (queue, is_open) = self.local_queues.get(&waiter.key.sibling(&waiter.local_queue))?;
            (queue == name && *is_open).then_some((waiter, *arrival))
        }));
        line.sort_unstable_by_key(|(it, arrival)| {
            let is_held = it.is_held || it.not_before.is_some_and(|at| at > now);
            (is_held, !it.has_claim, Reverse(it.priority), it.since, *arrival)
        });
        let mut counts: HashMap<(&str, &str), usize> = HashMap::new();
        let places = line.into_iter().enumerate().map(|(in_cluster_queue, (waiter, _))| {
            let count = counts.entry((&waiter.key.namespace, &waiter.local_queue)).or_default();
            *count += 1;
            Place { waiter: waiter.clone(), in_cluster_queue, in_local_queue: *count - 1 }
        });
        Some(places.collect())
    }

    pub fn of_local_queue(&self, key: &Key, now: Time) -> Option<Vec<Place>> {
        let mut line = self.of_cluster_queue(&self.local_queues.get(key)?.0, now).unwrap_or_default();
        line.retain(|Place { waiter, .. }| waiter.key.namespace == key.namespace && waiter.local_queue == *key.name);
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn change<B: Body>(name: &str, mut object: Value) -> Change<B> {
        let meta = json!({"name": name, "uid": name, "creationTimestamp": "2030-01-01T00:00:00Z"});
        json_patch::merge(&mut object, &json!({"metadata": meta}));
        Change::Apply(serde_json::from_str(&object.to_string()).unwrap())
    }

    #[test]
    fn a_claim_goes_first_and_a_failed_start_or_a_backoff_last() {
        let mut lines = Lines::default();
        lines.cluster_queues.apply(change::<ClusterQueue>("main", json!({"spec": {}})), drop);
        lines.local_queues.apply(change::<LocalQueue>("open", json!({})), |_| ("main".into(), true));
        lines.local_queues.apply(change::<LocalQueue>("stopped", json!({})), |_| ("main".into(), false));
        let condition = |kind: &str, reason: &str| {
            let at = "2030-01-01T00:01:00Z";
            json!({"conditions": [{"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": at}]})
        };
        for (name, mut spec, status) in [
            ("backs-off", json!({"priority": 9}), json!({"requeueState": {"requeueAt": "2030-01-01T01:00:00Z"}})),
            ("failed", json!({}), condition(EVICTED, "PodsReadyTimeout")),
            ("preempted", json!({}), json!({})),
            ("plain", json!({}), json!({})),
            ("preempted", json!({}), condition(EVICTED, "Preempted")),
            ("urgent", json!({"priority": 5}), json!({})),
            ("claims", json!({}), condition(QUOTA_CLAIMED, "Preempting")),
            ("done", json!({}), condition("Finished", "Succeeded")),
            ("inactive", json!({"active": false}), json!({})),
            ("held", json!({"queueName": "stopped"}), json!({})),
        ] {
            spec["podSets"] = json!([]);
            spec.as_object_mut().unwrap().entry("queueName").or_insert(json!("open"));
            lines.workloads.apply(change(name, json!({"spec": spec, "status": status})), Waiter::of);
        }
        let line = lines.of_cluster_queue("main", Time(0)).unwrap();
        let names = Vec::from_iter(line.iter().map(|place| &*place.waiter.key.name));
        assert_eq!(names, ["claims", "urgent", "preempted", "plain", "failed", "backs-off"]);
        assert!(lines.of_cluster_queue("other", Time(0)).is_none());
    }
}
