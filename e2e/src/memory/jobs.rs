//! Stands in for the Job controller of Kubernetes 1.34, for plain and indexed Jobs without policies.
//!
//! It keeps the real one's pace, since that opens the windows which Muster must live with: an edit of the spec is
//! followed at once, anything else after a second, and a failed pod is replaced after a backoff.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{
    api::{Api, Write},
    edit::{push, retain, set_condition, stamp},
    refusal::Result,
    store::Object,
};
use crate::{
    View, clock,
    kinds::{EVENT, JOB, POD},
};

const TRACKING: &str = "batch.kubernetes.io/job-tracking";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const BATCH: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_secs(10);

/// What the controller remembers of one Job.
#[derive(Default)]
struct Memory {
    generation: i64,
    /// Those of the Job and of its pods.
    revisions: Vec<u64>,
    due: Option<Instant>,
    /// Since the last success.
    failures: u32,
    no_pods_before: Option<Instant>,
}

impl Memory {
    fn look_again(&mut self, at: Instant) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }
}

fn controller(pod: &Object) -> &str {
    let mut owners = pod.items("/metadata/ownerReferences").iter();
    owners.find(|owner| owner["controller"] == true).map_or("", |owner| owner.text("/uid"))
}

pub async fn run(api: Arc<Api>) {
    let (mut seen, mut memories) = (0, HashMap::<String, Memory>::new());
    loop {
        let changed = api.store.changed(&[JOB, POD], &mut seen);
        match memories.values().filter_map(|memory| memory.due).min() {
            Some(due) => _ = timeout_at(due, changed).await,
            None => changed.await,
        }
        let (jobs, mut owned) = (api.store.list(JOB, ""), HashMap::<_, Vec<_>>::new());
        api.store
            .list(POD, "")
            .into_iter()
            .for_each(|pod| owned.entry(controller(&pod).to_owned()).or_default().push(pod));
        let mut earlier = std::mem::take(&mut memories);
        for job in &jobs {
            let (pods, mut memory) =
                (owned.remove(job.uid()).unwrap_or_default(), earlier.remove(job.uid()).unwrap_or_default());
            let (generation, now) = (job.number("/metadata/generation"), Instant::now());
            let revisions = Vec::from_iter(pods.iter().chain([job]).map(View::revision));
            if revisions != memory.revisions {
                memory.look_again(if generation == memory.generation { now + BATCH } else { now });
                (memory.generation, memory.revisions) = (generation, revisions);
            }
            if memory.due.take_if(|due| *due <= now).is_some() && sync(&api, job, &pods, &mut memory).await.is_err() {
                memory.look_again(now + BATCH);
            }
            memories.insert(job.uid().into(), memory);
        }
        let mut orphans = Vec::from_iter(owned.into_values().flatten().filter(|pod| pod.has_finalizer(TRACKING)));
        orphans.sort_by_key(View::revision);
        for pod in &orphans {
            drop(untrack(&api, pod).await);
        }
    }
}

async fn untrack(api: &Api, pod: &Object) -> Result<()> {
    let edit = |pod: &mut Value| {
        retain(&mut pod["metadata"]["finalizers"], |finalizer| finalizer != TRACKING);
        Ok(())
    };
    api.update(Write::to(pod), edit).await.map(drop)
}

async fn write_status(api: &Api, job: &Object, status: &Value) -> Result<Object> {
    let edit = |current: &mut Value| {
        current["metadata"]["resourceVersion"] = job.at("/metadata/resourceVersion").clone();
        current["status"] = status.clone();
        Ok(())
    };
    api.update(Write { is_status: true, ..Write::to(job) }, edit).await
}

fn index(pod: &Object) -> Option<i64> {
    pod.label(INDEX).parse().ok()
}

fn completed_indexes(status: &Value) -> BTreeSet<i64> {
    let ranges =
        status.text("/completedIndexes").split_terminator(',').map(|it| it.split_once('-').unwrap_or((it, it)));
    ranges.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
}

fn ranges(indexes: &BTreeSet<i64>) -> String {
    let runs = Vec::from_iter(indexes.iter().copied());
    let runs = runs.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        few => Vec::from_iter(few.iter().map(i64::to_string)).join(","),
    });
    Vec::from_iter(runs).join(",")
}

/// Counts the pods that have ended, in the real one's steps: they are listed as uncounted, lose their finalizers, and
/// are added up. Returns the Job as it is stored by then, and the status to go on with.
async fn count(api: &Api, job: &Object, pods: &[Object], memory: &mut Memory) -> Result<(Object, Value)> {
    let mut status = job.at("/status").clone();
    let waits_for_exit = job.text("/spec/podReplacementPolicy") == "Failed";
    let is_over = |pod: &&Object| pod.has_ended() || pod.is_terminating() && !waits_for_exit;
    let over = Vec::from_iter(pods.iter().filter(|pod| pod.has_finalizer(TRACKING)).filter(is_over));
    let (mut indexes, mut failures) = (completed_indexes(&status), memory.failures);
    for pod in &over {
        let outcome = if pod.phase() == "Succeeded" { "succeeded" } else { "failed" };
        failures = if outcome == "failed" { failures + 1 } else { 0 };
        let uncounted = &mut status["uncountedTerminatedPods"][outcome];
        match index(pod).filter(|_| outcome == "succeeded") {
            Some(index) => _ = indexes.insert(index),
            None if uncounted.items("").contains(&pod.uid().into()) => {}
            None => push(uncounted, pod.uid().into()),
        }
    }
    if !indexes.is_empty() {
        indexes.retain(|index| *index < job.number("/spec/completions"));
        (status["completedIndexes"], status["succeeded"]) = (ranges(&indexes).into(), indexes.len().into());
    }
    let mut job = job.clone();
    if !over.is_empty() {
        job = write_status(api, &job, &status).await?;
        memory.failures = failures;
        memory.no_pods_before = failures.checked_sub(1).map(|n| Instant::now() + FIRST_BACKOFF * (1 << n.min(6)));
    }
    for pod in over {
        untrack(api, pod).await?;
    }
    for (outcome, uids) in ["succeeded", "failed"].map(|it| (it, status["uncountedTerminatedPods"][it].take())) {
        let total = status[outcome].as_u64().unwrap_or(0) + uids.items("").len() as u64;
        status[outcome] = json!((total > 0).then_some(total));
    }
    Ok((job, status))
}

async fn sync(api: &Api, job: &Object, pods: &[Object], memory: &mut Memory) -> Result<()> {
    if job.shows("Complete=True") || job.shows("Failed=True") {
        return Ok(());
    }
    let (ref job, mut status) = count(api, job, pods, memory).await?;
    let is_suspended = job.at("/spec/suspend") == true;
    if !is_suspended && (status["startTime"].is_null() || job.shows("Suspended=True")) {
        status["startTime"] = stamp(0);
    }
    let live = pods.iter().filter(|pod| !pod.has_ended());
    let (mut terminating, mut active): (Vec<_>, Vec<_>) = live.partition(|pod| pod.is_terminating());

    let time_left = time_left(job, &status).filter(|_| !is_suspended);
    time_left.filter(|left| !left.is_zero()).into_iter().for_each(|left| memory.look_again(Instant::now() + left));
    let (succeeded, completions) = (status.number("/succeeded"), job.at("/spec/completions").as_i64());
    let settled =
        ["FailureTarget", "SuccessCriteriaMet"].into_iter().find(|kind| job.condition(kind)["status"] == "True");
    let outcome = match settled {
        Some(kind) => Some((kind, job.condition(kind).text("/reason"), job.message(kind))),
        None if status.number("/failed") > job.number("/spec/backoffLimit") => {
            Some(("FailureTarget", "BackoffLimitExceeded", "Too many pods failed"))
        }
        None if time_left == Some(Duration::ZERO) => Some(("FailureTarget", "DeadlineExceeded", "It ran for too long")),
        None if active.is_empty() && succeeded >= completions.unwrap_or(1) => {
            Some(("SuccessCriteriaMet", "CompletionsReached", "Enough pods succeeded"))
        }
        None => None,
    };

    let wanted = match completions {
        _ if outcome.is_some() || is_suspended => 0,
        _ if job.is_terminating() => active.len(),
        Some(completions) => job.number("/spec/parallelism").min(completions - succeeded).max(0) as usize,
        None if succeeded > 0 => active.len(),
        None => job.number("/spec/parallelism") as usize,
    };
    active.sort_by_key(|pod| (Reverse(pod.phase() == "Running"), pod.text("/metadata/creationTimestamp"), index(pod)));
    for pod in active.split_off(wanted.min(active.len())) {
        // A pod that is stopped by a suspension, or as one too many, counts as no failure.
        if outcome.is_none() {
            untrack(api, pod).await?;
        }
        api.delete(Write::to(pod), &Value::Null).await?;
        terminating.push(pod);
    }
    let awaited = if job.text("/spec/podReplacementPolicy") == "Failed" { &terminating[..] } else { &[] };
    let mut taken = completed_indexes(&status);
    taken.extend(active.iter().chain(awaited).filter_map(|pod| index(pod)));
    let lacking =
        (0..).filter(|index| !taken.contains(index)).take(wanted.saturating_sub(active.len() + awaited.len()));
    let made = create_pods(api, job, lacking, memory).await;

    match outcome {
        Some((kind, reason, message)) => {
            set_condition(&mut status, kind, true, reason, message);
            if terminating.is_empty() {
                set_condition(
                    &mut status,
                    if kind == "FailureTarget" { "Failed" } else { "Complete" },
                    true,
                    reason,
                    message,
                );
            }
        }
        None if job.is_terminating() => {}
        None if is_suspended => set_condition(&mut status, "Suspended", true, "JobSuspended", "It is suspended"),
        None if job.shows("Suspended=True") => {
            set_condition(&mut status, "Suspended", false, "JobResumed", "It resumed")
        }
        None => {}
    }
    status["active"] = json!(Some(active.len() + made).filter(|count| *count > 0));
    status["ready"] = active.iter().filter(|pod| pod.shows("Ready=True")).count().into();
    status["terminating"] = terminating.len().into();
    write_status(api, job, &status).await.map(drop)
}

fn time_left(job: &Object, status: &Value) -> Option<Duration> {
    let allowed = Duration::from_secs(job.at("/spec/activeDeadlineSeconds").as_u64()?);
    let end = status.text("/startTime").parse::<Timestamp>().ok()? + allowed;
    Some(end.duration_since(clock::now()).try_into().unwrap_or_default())
}

/// Returns how many were made. Only an indexed Job has a use for the indexes.
async fn create_pods(api: &Api, job: &Object, indexes: impl Iterator<Item = i64>, memory: &mut Memory) -> usize {
    let mut made = 0;
    for index in indexes {
        if let Some(later) = memory.no_pods_before.filter(|later| *later > Instant::now()) {
            memory.look_again(later);
            break;
        }
        let mut pod = job.at("/spec/template").clone();
        let owner = json!({
            "apiVersion": JOB.api_version, "kind": JOB.name, "name": job.name(), "uid": job.uid(),
            "controller": true, "blockOwnerDeletion": true,
        });
        let mut metadata =
            json!({"generateName": format!("{}-", job.name()), "ownerReferences": [owner], "finalizers": [TRACKING]});
        if job.text("/spec/completionMode") == "Indexed" {
            metadata["generateName"] = format!("{}-{index}-", job.name()).into();
            ["labels", "annotations"].into_iter().for_each(|map| metadata[map][INDEX] = index.to_string().into());
        }
        json_patch::merge(&mut pod["metadata"], &metadata);
        if let Err(refusal) = api.create(Write::of(POD, job.namespace()), pod).await {
            let event = json!({
                "metadata": {"generateName": "job-"}, "involvedObject": {"kind": JOB.name, "name": job.name()},
                "type": "Warning", "reason": "FailedCreate", "message": refusal.message,
            });
            drop(api.create(Write::of(EVENT, job.namespace()), event).await);
            memory.look_again(Instant::now() + BATCH);
            break;
        }
        made += 1;
    }
    made
}
