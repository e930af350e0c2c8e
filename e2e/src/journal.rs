//! An observer that records every change to some kinds of object, and what can be read from it.
//!
//! Polling misses states that last for an instant. The record does not, so it can show that quota
//! held after every single event, and which of two things came first.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    pin::pin,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use futures::StreamExt;
use kube::{
    Api,
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    Client, View, clock,
    kinds::{self, Kind},
    memory, wait,
};

/// One version of one object.
#[derive(Clone, Debug)]
pub struct Change {
    pub kind: Kind,
    pub removed: bool,
    revision: u64,
    object: Arc<Value>,
}

impl Change {
    pub fn new(kind: Kind, object: Value) -> Self {
        Self { kind, removed: false, revision: object.revision(), object: Arc::new(object) }
    }

    /// The state of the object in a line, for telling its story.
    pub fn summary(&self) -> String {
        let mut state = String::from(self.phase());
        for (holds, word) in [
            (self.at("/spec/suspend") == true, " suspended"),
            (self.is_gated(), " gated"),
            (self.has_admission(), " charged"),
            (self.is_terminating(), " terminating"),
            (self.removed, " removed"),
        ] {
            state += if holds { word } else { "" };
        }
        for condition in self.items("/status/conditions").iter().filter(|_| self.kind != kinds::POD) {
            let [kind, status, reason] = ["/type", "/status", "/reason"].map(|field| condition.text(field));
            state += &format!(" {kind}={status}/{reason}");
        }
        state.trim().into()
    }

    /// Whether this is a pod that the scheduler may not look at yet.
    pub fn is_gated(&self) -> bool {
        !self.items("/spec/schedulingGates").is_empty()
    }

    /// Whether this is a pod that may still use its resources. A terminating one does.
    pub fn is_live_pod(&self) -> bool {
        self.kind == kinds::POD && !self.removed && !self.has_ended()
    }
}

impl View for Change {
    fn at(&self, pointer: &str) -> &Value {
        self.object.at(pointer)
    }

    fn revision(&self) -> u64 {
        self.revision
    }
}

#[derive(Default)]
struct Record {
    changes: Vec<Change>,
    /// A kind appears twice if its watch fell too far behind and had to list again.
    listed: Vec<Kind>,
}

/// Watches one namespace until it is dropped. A restart of the API server breaks it, and it then
/// says so: use a [`Tape`](crate::Tape) for that.
pub struct Journal {
    client: Client,
    namespace: String,
    kinds: Vec<Kind>,
    record: Arc<Mutex<Record>>,
    _watches: JoinSet<()>,
}

impl Journal {
    /// Returns once no later change can be missed.
    pub fn start(client: &Client, namespace: &str, kinds: &[Kind]) -> Result<Self> {
        let record = Arc::<Mutex<Record>>::default();
        let mut watches = JoinSet::new();
        for &kind in kinds {
            let api = Api::namespaced_with(client.kube(), namespace, &kind.resource());
            watches.spawn_on(follow(api, kind, Arc::clone(&record)), &clock::handle());
        }
        wait::until("the journal is watching", || {
            Ok((record.lock().unwrap().listed.len() >= kinds.len()).then_some(()))
        })?;
        Ok(Self { client: client.clone(), namespace: namespace.into(), kinds: kinds.into(), record, _watches: watches })
    }

    /// What has arrived so far, which may lag the API server.
    pub fn so_far(&self) -> Result<History> {
        let record = self.record.lock().unwrap();
        ensure!(record.listed.len() == self.kinds.len(), "the journal has missed events");
        Ok(History(record.changes.clone()))
    }

    /// The history, once it agrees with a fresh list. Use this to show that something has not
    /// happened.
    pub fn history(&self) -> Result<History> {
        if clock::is_virtual() {
            // A change may have to wait for the delivery of the one before it.
            clock::sleep(2 * memory::LAG);
            return self.so_far();
        }
        let before = self.so_far()?;
        for &kind in &self.kinds {
            let listed = self.client.of(kind, &self.namespace).list("")?;
            let newest = listed.iter().map(Value::revision).max();
            let mut gone: HashSet<_> = before.of(kind).map(Change::uid).collect();
            for object in &listed {
                gone.remove(object.uid());
            }
            self.until("the journal has caught up", |history| {
                for removal in history.of(kind).filter(|change| change.removed) {
                    gone.remove(removal.uid());
                }
                let latest = history.of(kind).next_back().map(Change::revision);
                (gone.is_empty() && latest >= newest).then_some(())
            })?;
        }
        self.so_far()
    }

    /// Waits until `probe` finds something in the history.
    pub fn until<T>(&self, what: &str, mut probe: impl FnMut(&History) -> Option<T>) -> Result<T> {
        wait::until(what, || Ok(probe(&self.so_far()?)))
    }

    /// Waits for the first change that matches, which may be long past.
    pub fn first(&self, what: &str, kind: Kind, matches: impl Fn(&Change) -> bool) -> Result<Change> {
        self.until(what, |history| history.of(kind).find(|change| matches(change)).cloned())
    }
}

async fn follow(api: Api<DynamicObject>, kind: Kind, record: Arc<Mutex<Record>>) {
    let mut events = pin!(watcher::watcher(api, watcher::Config::default()).default_backoff());
    while let Some(event) = events.next().await {
        let mut record = record.lock().unwrap();
        let (mut object, removed) = match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => (object, false),
            Ok(Event::Delete(object)) => (object, true),
            Ok(Event::InitDone) => {
                record.listed.push(kind);
                continue;
            }
            // The watcher resumes where it was, or else lists again, which is noted above.
            Ok(Event::Init) | Err(_) => continue,
        };
        object.metadata.managed_fields = None;
        let change = Change { removed, ..Change::new(kind, json!(object)) };
        let place = record.changes.partition_point(|earlier| earlier.revision <= change.revision);
        record.changes.insert(place, change);
    }
}

/// Changes in the order in which the API server stored them.
pub struct History(Vec<Change>);

impl History {
    /// Interleaves the histories of several namespaces.
    pub fn merge(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut changes: Vec<_> = parts.into_iter().flat_map(|part| part.0).collect();
        changes.sort_by_key(Change::revision);
        Self(changes)
    }

    pub fn changes(&self) -> &[Change] {
        &self.0
    }

    pub fn of(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Change> {
        self.0.iter().filter(move |change| change.kind == kind)
    }

    /// Every version of every pod made for a Job or PodGroup.
    pub fn pod_changes(&self, owner: &str) -> impl DoubleEndedIterator<Item = &Change> {
        self.of(kinds::POD).filter(move |pod| pod.made_for() == owner)
    }

    /// The last version of every pod ever made for a Job or PodGroup, in order of name.
    pub fn pods(&self, owner: &str) -> Vec<Change> {
        let last: BTreeMap<_, _> = self.pod_changes(owner).map(|pod| ((pod.name(), pod.uid()), pod)).collect();
        last.into_values().cloned().collect()
    }

    pub fn live_pods(&self, owner: &str) -> Vec<Change> {
        self.pods(owner).into_iter().filter(Change::is_live_pod).collect()
    }

    /// The history as it stood when `moment` was stored.
    pub fn up_to(&self, moment: &impl View) -> Self {
        let end = self.0.partition_point(|change| change.revision() <= moment.revision());
        Self(self.0[..end].to_vec())
    }

    /// Replays the history, and fails at the first event after which live pods request more than
    /// `limit` whole units of `resource`. Returns the most that they ever did, in thousandths.
    pub fn check_quota(&self, resource: &str, limit: u32) -> Result<i128> {
        let mut live = HashMap::new();
        let mut peak = 0;
        for pod in self.of(kinds::POD) {
            if pod.is_live_pod() && !pod.is_gated() {
                live.insert(pod.uid(), pod);
            } else {
                live.remove(pod.uid());
            }
            let used = live.values().map(|pod| pod.requested(resource)).sum();
            ensure!(
                used <= i128::from(limit) * 1000,
                "at revision {}, live pods request {used}m of {resource}, over the quota of {limit}: {:?}",
                pod.revision(),
                live.values().map(|pod| pod.name()).collect::<Vec<_>>(),
            );
            peak = peak.max(used);
        }
        Ok(peak)
    }
}
