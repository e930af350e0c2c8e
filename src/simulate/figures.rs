//! The figures of one ClusterQueue, or of all together, as the JSON output has them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::curve::Curve;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub workloads: usize,
    pub finished: usize,
    pub timed_out: usize,
    pub terminated: usize,
    /// They still waited when nothing more could happen.
    pub stuck: usize,
    pub evictions: usize,
    pub moves: usize,
    /// Evictions for a spent Budget, for maintenance or by the loss of a node.
    pub stops: usize,
    /// They last ran in several domains of the level that they ask for.
    pub scattered: usize,
    /// Of the jobs that are not stuck, if there are any.
    pub wait_seconds: Option<Waits>,
    /// The sum of those waits, and the part of it in which there was quota and only nodes were lacking.
    pub total_wait_seconds: Number,
    pub node_wait_seconds: Number,
    pub work_lost_seconds: Number,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// Those that it has quota of, or has used.
    pub flavors: BTreeMap<String, OfFlavor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Recorded>,
    #[serde(skip)]
    pub waiting: Curve,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Amounts {
    pub quota: ByResource,
    pub peak_usage: ByResource,
    pub mean_usage: ByResource,
    /// The mean usage over the quota, where there is quota.
    pub utilisation: ByResource,
    pub lost_resource_seconds: ByResource,
    #[serde(skip)]
    pub usage: BTreeMap<String, Curve>,
}

impl Amounts {
    pub fn insert(&mut self, resource: &str, quota: f64, curve: Curve, lost: f64) {
        let mean = curve.mean();
        self.quota.insert(resource.into(), Number(quota));
        self.peak_usage.insert(resource.into(), Number(curve.peak.as_units()));
        self.mean_usage.insert(resource.into(), Number(mean));
        self.utilisation.extend((quota > 0.0).then(|| (resource.into(), Number(mean / quota))));
        self.lost_resource_seconds.insert(resource.into(), Number(lost));
        self.usage.insert(resource.into(), curve);
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OfFlavor {
    /// The jobs that last ran on it, and their waits.
    pub workloads: usize,
    pub wait_seconds: Option<Waits>,
    /// Of the runs on it.
    pub evictions: usize,
    #[serde(flatten)]
    pub amounts: Amounts,
}

/// What a trace says really happened, beside what became of the same jobs here.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    /// Those that state a wait, and those of them that are stuck here.
    pub workloads: usize,
    pub stuck: usize,
    pub wait_seconds: Option<Waits>,
    pub replayed_wait_seconds: Option<Waits>,
    pub evictions: Option<usize>,
    pub replayed_evictions: Option<usize>,
}

pub type ByResource = BTreeMap<String, Number>;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Waits {
    pub median: Number,
    pub p95: Number,
    pub longest: Number,
}

impl Waits {
    /// By nearest rank.
    pub fn of(mut waits: Vec<Duration>) -> Option<Self> {
        waits.sort_unstable();
        let percentile = |part: usize| Number(waits[(waits.len() * part).div_ceil(100) - 1].as_secs_f64());
        (!waits.is_empty()).then(|| Self { median: percentile(50), p95: percentile(95), longest: percentile(100) })
    }
}

/// In JSON it has a fraction only if it needs one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0 == self.0 as i64 as f64 { to.serialize_i64(self.0 as i64) } else { to.serialize_f64(self.0) }
    }
}
