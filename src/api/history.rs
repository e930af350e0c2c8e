//! The record of what ran: one entry for each run, and the batches in which the API keeps them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::keys::MUSTER_GROUP;
use super::kueue::conditions::{BUDGET_SPENT, NODE_MAINTENANCE};
use super::meta::Version;
use super::quantity::{Quantity, ResourceList};
use super::scheduling::{Expression, Toleration};
use super::schema::{Column, CustomResource};
use super::topology_request::TopologyRequest;
use super::{Stamp, Uid, kind};
use crate::engine::placement::{Labels, Placement, Requirement, Selector};
use crate::engine::units::{Hours, Time};

/// Far more than Muster puts into one batch.
const MOST_UNPACKED_BYTES: usize = 16 << 20;

/// Some runs that have ended. Muster writes and deletes these, and muster history reads them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(transform = with_runs)]
pub struct RunBatch {
    pub spec: BatchSpec,
}

/// The leader keeps every batch in memory, and so leaves this field out.
fn with_runs(schema: &mut Schema) {
    let runs =
        json!({"type": "string", "description": "A line of JSON for each run, in zlib's format and then base64."});
    schema.get_mut("properties").into_iter().for_each(|fields| fields["runs"] = runs.clone());
}

kind!(RunBatch, MUSTER_GROUP, "v1alpha1", "runbatches");

impl CustomResource for RunBatch {
    const SHORT_NAMES: &[&str] = &["runs"];
    const COLUMNS: &[Column] = &[
        Column::number("Runs", ".spec.count"),
        Column::text("First Start", ".spec.firstStart"),
        Column::text("Last End", ".spec.lastEnd"),
        Column::number("Bytes", ".spec.bytes"),
    ];
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchSpec {
    pub count: u32,
    /// The length of runs.
    pub bytes: u32,
    pub first_start: Stamp,
    pub last_end: Stamp,
    /// Every run that ended after this is here or in a later batch.
    pub after: Stamp,
    /// Set if runs up to this time could not be stored, and were given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_until: Option<Stamp>,
    /// No version of a Workload up to this one shows a run that is still to be recorded.
    #[schemars(with = "String")]
    pub workload_version: Version,
}

/// A batch with its runs, which only readers keep.
#[derive(Deserialize)]
pub struct WholeBatch {
    pub spec: BatchSpec,
    runs: String,
}

pub fn pack(lines: &[Arc<str>]) -> String {
    BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(lines.join("\n").as_bytes(), 6))
}

impl WholeBatch {
    pub fn unpack(&self) -> Result<Vec<RunRecord>, String> {
        let packed = BASE64_STANDARD.decode(&self.runs).map_err(|error| error.to_string())?;
        let text = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&packed, MOST_UNPACKED_BYTES);
        let text = text.map_err(|error| error.to_string())?;
        serde_json::Deserializer::from_slice(&text).into_iter().collect::<Result<_, _>>().map_err(|it| it.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    pub namespace: String,
    /// As kubectl names its owner, such as `job/train`.
    pub name: String,
    pub workload: String,
    pub uid: Uid,
    pub local_queue: String,
    pub priority: i32,
    pub submitted: Stamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit_seconds: Option<u32>,
    pub pod_sets: Vec<RecordedSet>,
    pub run: Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptor: Option<Preemptor>,
}

impl RunRecord {
    /// A new leader may record a run again. The first copy counts.
    pub fn id(&self) -> (Uid, RunId) {
        (self.uid.clone(), self.run.id())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedSet {
    pub name: String,
    pub count: u32,
    /// Of one pod.
    pub requests: ResourceList,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: Labels,
    /// The terms of its required node affinity, of which one must match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_affinity: Vec<Vec<Expression>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_request: Option<Arc<TopologyRequest>>,
}

impl RecordedSet {
    pub fn placement(&self) -> Placement {
        let rule = |it: &Expression| Some(Requirement { key: it.key.clone(), test: it.test().ok()? });
        Placement {
            node_selector: self.node_selector.clone(),
            affinity: self.node_affinity.iter().map(|term| Selector(term.iter().filter_map(rule).collect())).collect(),
            tolerations: self.tolerations.iter().map(Into::into).collect(),
            ..Placement::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preemptor {
    pub namespace: String,
    pub name: String,
    pub cluster_queue: String,
}

/// How often its Workload had been evicted before, and when it began.
pub type RunId = (u32, Stamp);

/// One admission. It names nothing of another tenant's, so a Workload can carry it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub earlier_evictions: u32,
    pub cluster_queue: String,
    pub started: Stamp,
    /// For one that goes on, up to when it is counted.
    pub ended: Stamp,
    pub outcome: Outcome,
    /// That of its condition, where it says more than the outcome.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptor_uid: Option<Uid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Stamp>,
    pub used: Vec<Used>,
}

impl Run {
    pub fn id(&self) -> RunId {
        (self.earlier_evictions, self.started)
    }

    /// It is never empty, although a run may begin and end in one second, or a clock step back.
    pub fn span(&self) -> Range<Time> {
        self.started.time()..self.ended.time().max(self.started.time().shifted(1))
    }

    /// How much of it falls within some time, if its hours are spread evenly.
    pub fn share(&self, within: Range<Time>) -> f64 {
        let span = self.span();
        within.end.min(span.end).since(within.start.max(span.start)).div_duration_f64(span.end.since(span.start))
    }

    /// The same for what was thrown away by Muster's choice, which is all since its last checkpoint.
    pub fn lost_share(&self, within: Range<Time>) -> f64 {
        let saved = self.checkpoint.filter(|at| *at <= self.ended).unwrap_or(self.started);
        let is_lost = matches!(self.outcome, Outcome::Preempted | Outcome::Moved)
            || matches!(&*self.reason, BUDGET_SPENT | NODE_MAINTENANCE);
        if is_lost { self.share(within.start.max(saved.time())..within.end) } else { 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Used {
    pub flavor: String,
    pub resource: String,
    /// What it was last charged.
    pub amount: Quantity,
    pub total: Hours,
    pub borrowed: Hours,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(ascii_case_insensitive)]
pub enum Outcome {
    Running,
    Succeeded,
    Failed,
    /// Whoever ran it has said no more than that.
    Finished,
    Deleted,
    TimedOut,
    Preempted,
    Moved,
    /// For any other cause.
    Evicted,
}
