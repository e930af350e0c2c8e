//! Edited queues in a manifest: what the server would store for `kubectl apply`, and what that would do to work.

use http::Method;
use http::header::CONTENT_TYPE;
use kube::api::ApiResource;
use kube::core::GroupVersionKind;
use serde_json::{Value, json};

use super::manifest::lacks_right;
use crate::api::Stamp;
use crate::api::manifests::title;
use crate::cli::kubectl::Session;
use crate::cli::process::Result;
use crate::cli::terminal::{BOLD, FAINT, GREEN, PLAIN, Page, RED, YELLOW, styled};
use crate::cluster::Failure;
use crate::cluster::patch::difference;
use crate::engine::explain::counted;
use crate::inspect::submit::setting_of;
use crate::inspect::what_if::{Effect, Fate};
use crate::operator::Clock;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Of each fate, unless the output is wide.
const ROWS: usize = 20;

/// Whoever may not make the edit is answered without the server's checks.
pub async fn try_out(session: &Session, manifest: &Value, notes: &mut Vec<String>) -> Result<Value> {
    let (title, meta) = (title(manifest), &manifest["metadata"]);
    let (kind, _) = setting_of(manifest).ok_or_else(|| format!("{title} is no queue"))?;
    let [namespace, name] = ["namespace", "name"].map(|field| meta[field].as_str().unwrap_or_default());
    let stored = session.own_client().get::<Value>(kind, &crate::api::Key::new(namespace, name)).await;
    let stored = stored.map_err(|failure| format!("cannot read {title}: {failure}"))?;
    let (method, verb, path, format, body) = match &stored {
        Some(stored) => {
            let path = format!("{}/{name}", kind.path(namespace));
            (Method::PATCH, "patch", path, "application/merge-patch+json", applied(stored, manifest))
        }
        None => (Method::POST, "create", kind.path(namespace), "application/json", manifest.clone()),
    };
    let request = http::Request::builder().method(method).uri(format!("{path}?dryRun=All&fieldValidation=Strict"));
    let request = request.header(CONTENT_TYPE, format).body(serde_json::to_vec(&body)?)?;
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group, kind.version, kind.name), kind.plural);
    match session.client.request::<Value>(request).await {
        Ok(made) => Ok(made),
        Err(kube::Error::Api(status))
            if status.code == 403 && lacks_right(&session.client, verb, &resource, namespace).await =>
        {
            notes.push(format!("You may not {verb} {title}, so the API server has not checked it"));
            let new = || json!({"metadata": {"uid": title, "creationTimestamp": Stamp::from(Clock::Wall.now())}});
            let mut object = stored.unwrap_or_else(new);
            json_patch::merge(&mut object, &body);
            Ok(object)
        }
        Err(error) => Err(format!("the API server would refuse {title}: {}", Failure::from(error)).into()),
    }
}

/// kubectl's patch: all that the file has, and the removal of what only the last one had.
fn applied(stored: &Value, manifest: &Value) -> Value {
    let last =
        stored["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|text| serde_json::from_str(text).ok());
    let mut patch = manifest.clone();
    add_removals(&mut patch, &difference(&last.unwrap_or(json!({})), manifest));
    patch
}

fn add_removals(patch: &mut Value, difference: &Value) {
    let (Some(patch), Some(changes)) = (patch.as_object_mut(), difference.as_object()) else { return };
    for (key, change) in changes {
        add_removals(patch.entry(key).or_insert_with(|| change.clone()), change);
    }
}

pub fn draw(page: &mut Page, effects: &[Effect], notes: &[String], goes_on: bool) {
    let groups = Vec::from_iter(effects.chunk_by(|a, b| a.fate == b.fate).map(|all| {
        let (style, words, column) = match all[0].fate {
            Fate::Evicted => (RED, "be evicted", "EVICTED"),
            Fate::Stuck => (RED, "be stuck", "STUCK"),
            Fate::Starts => (GREEN, "start", "STARTS"),
            Fate::PreemptsLater => (YELLOW, "preempt later", "PREEMPTS LATER"),
            Fate::Waits => (YELLOW, "wait in line", "WAITS"),
            Fate::Stays => (GREEN, "not be evicted", "STAYS"),
        };
        (all, style, words, column)
    }));
    let sums = groups.iter().enumerate().fold(
        styled(BOLD, "If this were applied now"),
        |line, (at, (all, style, words, _))| {
            let count = if at == 0 { counted(all.len(), "workload") } else { all.len().to_string() };
            line.and(PLAIN, ", ").and(*style, format!("{count} would {words}"))
        },
    );
    page.line(sums.and(PLAIN, if groups.is_empty() { ", no work would start, be evicted or be stuck." } else { "." }));
    for (all, _, _, column) in groups {
        page.line("");
        page.list(&["NAMESPACE", column, "QUEUE", "SIZE", "WHY"], all, ROWS, |_, Effect { work, .. }| {
            let queue = work.cluster_queue.as_deref().unwrap_or("-");
            vec![
                (&work.namespace).into(),
                (&work.name).into(),
                queue.into(),
                (&work.needs).into(),
                (&work.message).into(),
            ]
        });
    }
    notes.iter().for_each(|note| page.line(styled(FAINT, format!("{note}."))));
    if goes_on {
        page.line("");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_goes_only_if_the_last_file_had_it() {
        let last = json!({"spec": {"cohortName": "lab", "stopPolicy": "Hold"}}).to_string();
        let stored =
            json!({"metadata": {"annotations": {LAST_APPLIED: last}}, "spec": {"queueingStrategy": "StrictFIFO"}});
        let manifest = json!({"spec": {"stopPolicy": "Hold"}});
        assert_eq!(applied(&stored, &manifest), json!({"spec": {"cohortName": null, "stopPolicy": "Hold"}}));
        assert_eq!(applied(&json!({}), &manifest), manifest);
    }
}
