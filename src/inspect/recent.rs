//! The preemptions in the newest batches of the record, for those who may read it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::{LastEviction, Name, Preemption};
use crate::api::history::{Outcome, RunBatch, RunRecord, WholeBatch};
use crate::api::meta::Version;
use crate::api::{Body, Key, Uid};
use crate::cluster::Client;

const BATCHES: usize = 4;
const GAP: Duration = Duration::from_secs(5);

/// With the UID of the victim's Workload.
pub type Recorded = Vec<(Uid, Preemption)>;

#[derive(Default)]
pub struct Recent {
    batches: BTreeMap<Key, (Version, Recorded)>,
    read_at: Option<Instant>,
}

impl Recent {
    /// What cannot be read is left as it was: the Workloads that exist still tell of their own.
    pub async fn refresh(&mut self, client: &Client) {
        if self.read_at.is_some_and(|at| at.elapsed() < GAP) {
            return;
        }
        self.read_at = Some(Instant::now());
        let Ok(all) = client.list_metadata(RunBatch::KIND).await else { return };
        let newest = &all[all.len().saturating_sub(BATCHES)..];
        self.batches.retain(|key, _| newest.iter().any(|meta| meta.name == key.name));
        for meta in newest {
            if self.batches.get(&meta.key()).is_none_or(|(version, _)| *version != meta.resource_version)
                && let Ok(Some(batch)) = client.get::<WholeBatch>(RunBatch::KIND, &meta.key()).await
            {
                let runs = batch.unpack().unwrap_or_default().into_iter().filter_map(preemption);
                self.batches.insert(meta.key(), (meta.resource_version, runs.collect()));
            }
        }
    }

    pub fn preemptions(&self) -> Arc<Recorded> {
        Arc::new(self.batches.values().flat_map(|(_, all)| all).cloned().collect())
    }
}

fn preemption(RunRecord { namespace, name, uid, run, preemptor, .. }: RunRecord) -> Option<(Uid, Preemption)> {
    let how = match run.outcome {
        Outcome::Preempted => "Preempted by",
        Outcome::Moved => "Moved for",
        _ => return None,
    };
    let by = preemptor.map(|by| Name { namespace: by.namespace, name: by.name });
    let message = format!(
        "{how} {}",
        by.as_ref().map_or("work that is gone".into(), |by| format!("{} in {}", by.name, by.namespace))
    );
    let eviction = LastEviction { time: run.ended, reason: run.outcome.to_string(), message, by };
    Some((uid, Preemption { victim: Name { namespace, name }, eviction }))
}
