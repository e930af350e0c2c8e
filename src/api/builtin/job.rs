//! A Job, and how many pods it still needs.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::meta::{Labelled, MetaMap, Stamp};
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
    metadata: Labelled<MetaMap>,
    spec: JobSpec,
    #[serde(default)]
    status: JobStatus,
}

/// Most Jobs of a cluster may have nothing to do with Muster, and no decision needs their templates.
impl From<WireJob> for Job {
    fn from(WireJob { metadata, mut spec, status }: WireJob) -> Self {
        if metadata.labels.get(keys::QUEUE_NAME).is_none() && !spec.template.0.as_ref().is_ok_and(|own| own.is_marked) {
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
    pub active: u32,
    pub ready: u32,
    pub succeeded: u32,
    uncounted_terminated_pods: Uncounted,
    completed_indexes: String,
    failed_indexes: String,
    conditions: Vec<JobCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Uncounted {
    succeeded: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct JobCondition {
    r#type: String,
    status: String,
    message: String,
    last_transition_time: Option<Stamp>,
}

impl JobStatus {
    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// The successes that the Job controller has seen, whether or not it has added them up yet.
    pub fn successes(&self) -> u32 {
        self.succeeded.saturating_add(self.uncounted_terminated_pods.succeeded.len().try_into().unwrap_or(u32::MAX))
    }
}

impl Job {
    /// The most pods that it ever runs at once.
    pub fn pod_count(&self) -> u32 {
        self.spec.parallelism.unwrap_or(1).min(self.spec.completions.unwrap_or(u32::MAX))
    }

    /// The most pods that it runs at once from now on. Without `completions`, it makes no more after a success.
    pub fn pods_needed(&self) -> u32 {
        match self.spec.completions {
            Some(completions) => self.pod_count().min(completions.saturating_sub(self.done())),
            None if self.status.succeeded > 0 => self.status.active,
            None => self.pod_count(),
        }
    }

    /// The completions that will not run again. That includes an index that failed for good.
    fn done(&self) -> u32 {
        let indexes = [&self.status.completed_indexes, &self.status.failed_indexes];
        match self.spec.completions.filter(|_| self.is_indexed()) {
            Some(completions) => indexes.iter().map(|text| indexes::count_below(text, completions)).sum(),
            None => self.status.succeeded,
        }
    }

    fn is_indexed(&self) -> bool {
        self.spec.completion_mode.as_deref() == Some("Indexed")
    }

    /// Whether it needs no further pod, given so many successes that its status does not show yet.
    pub fn is_done_with(&self, successes: u32) -> bool {
        self.done().saturating_add(successes) >= self.spec.completions.unwrap_or(1)
    }

    /// The most completions that are left beside pods that have succeeded, given as their indexes if they have any.
    pub fn left_beside(&self, succeeded: impl Iterator<Item = Option<u32>>) -> u32 {
        let Some(completions) = self.spec.completions else { return u32::MAX };
        let done = match self.is_indexed() {
            true => BTreeSet::from_iter(succeeded.flatten().filter(|index| *index < completions)).len(),
            false => succeeded.count(),
        };
        completions.saturating_sub(done.try_into().unwrap_or(u32::MAX))
    }

    /// Whether `completions` can change with `parallelism`. Once an index has ended, a cut would drop others for good.
    pub fn can_resize_completions(&self, to: u32) -> bool {
        let is_untouched = self.done() == 0 && self.status.successes() == 0;
        self.is_indexed() && self.spec.completions == self.spec.parallelism && (is_untouched || to > self.pod_count())
    }

    /// Whether nine in ten of its completions have succeeded.
    pub fn is_nearly_done(&self) -> bool {
        self.spec.completions.is_some_and(|all| u64::from(self.status.succeeded) * 10 >= u64::from(all) * 9)
    }

    /// Since when its outcome is settled, although its pods may still be stopping.
    pub fn ending_since(&self) -> Option<Stamp> {
        let settled = ["FailureTarget", "SuccessCriteriaMet"].into_iter().find_map(|kind| self.if_true(kind));
        settled.map(|condition| condition.last_transition_time.unwrap_or_default())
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
        self.if_true(kind).map(|condition| condition.message.as_str())
    }

    fn if_true(&self, kind: &str) -> Option<&JobCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind && condition.status == "True")
    }
}
