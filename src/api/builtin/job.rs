//! A Job, and how many pods it still needs.

use serde::Deserialize;

use crate::api::meta::{Marks, Stamp};
use crate::api::pod_template::Template;
use crate::api::{indexes, keys, kind};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireJob")]
pub struct Job {
    pub spec: JobSpec,
    pub status: JobStatus,
}

#[derive(Deserialize)]
struct WireJob {
    #[serde(default)]
    metadata: WireMeta,
    spec: JobSpec,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireMeta {
    labels: Marks,
}

/// Most Jobs of a cluster may have nothing to do with Muster, and no decision needs their templates.
impl From<WireJob> for Job {
    fn from(WireJob { metadata, mut spec, status }: WireJob) -> Self {
        if metadata.labels.get(keys::QUEUE_NAME).is_none() && !spec.template.0.as_ref().is_ok_and(|own| own.placed) {
            spec.template = Template(Err("the Job names no queue".into()));
        }
        Self { spec, status }
    }
}

kind!(Job, "batch", "v1", "jobs");

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    #[serde(default)]
    pub suspend: bool,
    parallelism: Option<u32>,
    completions: Option<u32>,
    completion_mode: Option<String>,
    pub active_deadline_seconds: Option<u64>,
    pub template: Template,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct JobStatus {
    pub start_time: Option<Stamp>,
    pub ready: u32,
    pub succeeded: u32,
    completed_indexes: String,
    failed_indexes: String,
    conditions: Vec<JobCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct JobCondition {
    r#type: String,
    status: String,
    message: String,
}

impl JobStatus {
    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }
}

impl Job {
    /// The most pods that it ever runs at once.
    pub fn pod_count(&self) -> u32 {
        self.spec.parallelism.unwrap_or(1).min(self.spec.completions.unwrap_or(u32::MAX))
    }

    /// The most pods that it runs at once from now on. An index that failed for good is not run again.
    pub fn pods_needed(&self) -> u32 {
        let completions = self.spec.completions.unwrap_or(self.pod_count());
        let done = match self.spec.completion_mode.as_deref() {
            Some("Indexed") => [&self.status.completed_indexes, &self.status.failed_indexes]
                .map(|text| indexes::count_below(text, completions))
                .iter()
                .sum(),
            _ => self.status.succeeded,
        };
        self.pod_count().min(completions.saturating_sub(done))
    }

    /// Whether nine in ten of its completions have succeeded.
    pub fn is_nearly_done(&self) -> bool {
        self.spec.completions.is_some_and(|all| u64::from(self.status.succeeded) * 10 >= u64::from(all) * 9)
    }

    /// Whether its outcome is settled, although its pods may still be stopping.
    pub fn is_ending(&self) -> bool {
        ["FailureTarget", "SuccessCriteriaMet"].into_iter().any(|kind| self.message_of(kind).is_some())
    }

    /// Whether it succeeded, and the Job controller's words, once it has ended.
    pub fn outcome(&self) -> Option<(bool, &str)> {
        let succeeded = self.message_of("Complete").map(|message| (true, message));
        succeeded.or_else(|| self.message_of("Failed").map(|message| (false, message)))
    }

    /// Whether the Job controller says that it is suspended.
    pub fn reports_suspended(&self) -> bool {
        self.message_of("Suspended").is_some()
    }

    fn message_of(&self, kind: &str) -> Option<&str> {
        let holding =
            self.status.conditions.iter().find(|condition| condition.r#type == kind && condition.status == "True");
        holding.map(|condition| condition.message.as_str())
    }
}
