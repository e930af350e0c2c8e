//! Times each Workload by a watch and its own clock: it waits whenever it has no admission and has not finished.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use muster_e2e::{Client, View, kinds, runtime};

#[derive(Clone, Default)]
pub struct Seen {
    pub team: String,
    pub waited: Duration,
    pub evictions: u32,
    waits_since: Option<Instant>,
    is_evicted: bool,
    is_finished: bool,
}

/// By UID.
pub struct Witness(Arc<Mutex<HashMap<String, Seen>>>);

impl Seen {
    fn update(&mut self, workload: &impl View) {
        let (now, is_evicted) = (Instant::now(), workload.shows("Evicted=True"));
        self.team = workload.namespace().into();
        self.waited += self.waits_since.map_or(Duration::ZERO, |since| now - since);
        self.evictions += u32::from(is_evicted && !self.is_evicted);
        (self.is_evicted, self.is_finished) = (is_evicted, workload.shows("Finished=True"));
        self.waits_since = (!workload.has_admission() && !self.is_finished).then_some(now);
    }
}

impl Witness {
    pub fn start(client: &Client) -> Self {
        let all = Arc::new(Mutex::new(HashMap::<String, Seen>::new()));
        let (api, shared) = (Api::<DynamicObject>::all_with(client.kube(), &kinds::WORKLOAD.resource()), all.clone());
        let changes = watcher(api, watcher::Config::default()).default_backoff().applied_objects();
        runtime().spawn(changes.for_each(move |change| {
            if let Some(workload) = change.ok().and_then(|object| serde_json::to_value(object).ok()) {
                shared.lock().unwrap().entry(workload.uid().into()).or_default().update(&workload);
            }
            async {}
        }));
        Self(all)
    }

    pub fn finished(&self) -> usize {
        self.0.lock().unwrap().values().filter(|it| it.is_finished).count()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.0.lock().unwrap().values().cloned().collect()
    }
}
