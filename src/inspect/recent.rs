//! The runs in the newest batches of the record, for those who may read it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::{LastEviction, Name, Work, WorkState};
use crate::api::history::{Outcome, RunBatch, RunRecord, WholeBatch};
use crate::api::meta::Version;
use crate::api::{Body, Key};
use crate::cluster::Client;

const BATCHES: usize = 4;
const GAP: Duration = Duration::from_secs(5);

/// Oldest first.
pub type Recorded = Vec<Arc<RunRecord>>;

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
                let runs = batch.unpack().unwrap_or_default().into_iter().map(Arc::new);
                self.batches.insert(meta.key(), (meta.resource_version, runs.collect()));
            }
        }
    }

    pub fn runs(&self) -> Arc<Recorded> {
        Arc::new(self.batches.values().flat_map(|(_, all)| all).cloned().collect())
    }
}

/// `None` unless the run ended for other work.
pub fn preemption(RunRecord { run, preemptor, .. }: &RunRecord) -> Option<LastEviction> {
    let how = match run.outcome {
        Outcome::Preempted => "Preempted by",
        Outcome::Moved => "Moved for",
        _ => return None,
    };
    let by = preemptor.as_ref().map(|by| Name { namespace: by.namespace.clone(), name: by.name.clone() });
    let message = format!("{how} {}", by.as_ref().map_or("work that is gone".into(), Name::to_string));
    Some(LastEviction { time: run.ended, reason: run.outcome.to_string(), message, by })
}

/// Work that is deleted, by its last run.
pub fn as_ended(record: &RunRecord) -> Work {
    let run = &record.run;
    let needs = run.used.iter().filter_map(|it| Some((it.resource.as_str().into(), it.amount.limit().ok()?)));
    Work {
        namespace: record.namespace.clone(),
        name: record.name.clone(),
        workload: Some(record.workload.clone()),
        local_queue: Some(record.local_queue.clone()),
        cluster_queue: Some(run.cluster_queue.clone()),
        priority: Some(record.priority),
        state: WorkState::Finished,
        since: run.ended,
        reason: run.outcome.to_string(),
        message: format!("It has been deleted. Its last run began at {}", run.started),
        pods: record.pod_sets.iter().map(|set| set.count).fold(0, u32::saturating_add),
        needs: needs.collect(),
        flavors: Vec::from_iter(BTreeSet::from_iter(run.used.iter().map(|it| it.flavor.clone()))),
        ..Work::default()
    }
}
