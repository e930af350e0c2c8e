//! The API as a kube client sees it: paths, queries, lists, watches and the kinds of patch.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    sync::{Arc, Weak},
    time::Duration,
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::{Method, StatusCode, header::CONTENT_TYPE, request::Parts};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    api::{Api, LATENCY, OPERATOR, Write},
    edit::merge_by_keys,
    refusal::{Refusal, Result},
    selector::Filter,
    store::{Event, LAG, Object},
};
use crate::{AuditedWrite, View};

/// Once it is dropped, its client is as a process that was killed: what it had sent may land, and it sends no more.
pub struct Connection {
    _open: Arc<()>,
}

pub fn connect(api: &Arc<Api>, user: &'static str) -> (kube::Client, Connection) {
    let (api, open) = (api.clone(), Arc::new(()));
    let line = Arc::downgrade(&open);
    let service = tower::service_fn(move |request| send(api.clone(), line.clone(), user, request));
    (kube::Client::new(service, "default"), Connection { _open: open })
}

async fn send(
    api: Arc<Api>,
    line: Weak<()>,
    user: &'static str,
    request: http::Request<kube::client::Body>,
) -> std::result::Result<Response, tower::BoxError> {
    if line.upgrade().is_none() {
        return pending().await;
    }
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    // In a task of its own, since a request that is on its way does not die with its sender.
    let answer = tokio::spawn(async move { answer(&api, user, &head, &body).await }).await?;
    Ok(answer.unwrap_or_else(|refusal| {
        let code = StatusCode::from_u16(refusal.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (code, refusal.status().to_string()).into_response()
    }))
}

async fn answer(api: &Api, user: &str, head: &Parts, body: &[u8]) -> Result<Response> {
    let path = Vec::from_iter(head.uri.path().split('/').skip(1));
    let (api_version, rest) = match &path[..] {
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return Err(Refusal::unmodelled(head.uri.path())),
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        rest => ("", rest),
    };
    let [plural, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
    let query: HashMap<_, _> = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
    let asked = |key: &str| query.get(key).map_or("", |value| &**value);

    if head.method == Method::GET {
        sleep(LATENCY).await;
    }
    let resources = api.store.resources(&api_version);
    let Some(resource) = resources.get(plural) else {
        let listed = resources.iter().map(|(plural, it)| {
            json!({"name": plural, "singularName": "", "kind": it.kind.name, "namespaced": it.kind.namespaced, "verbs": []})
        });
        let answer = match plural {
            "selfsubjectreviews" => json!({"status": {"userInfo": {"username": user}}}),
            "" if !resources.is_empty() => json!({"groupVersion": api_version, "resources": Value::from_iter(listed)}),
            _ => return Err(Refusal::not_found(head.uri.path())),
        };
        return Ok(answer.to_string().into_response());
    };
    let (is_status, is_dry_run) = (subresource == "status", !asked("dryRun").is_empty());
    if !is_status && !subresource.is_empty() {
        return Err(Refusal::unmodelled(head.uri.path()));
    }
    let write = Write {
        user,
        field_manager: asked("fieldManager"),
        kind: resource.kind,
        namespace,
        name,
        is_status,
        is_dry_run,
    };
    if head.method != Method::GET {
        return Ok(carry_out(api, write, head, body).await?.into_response());
    }
    let filter = Filter::new(asked("labelSelector"), asked("fieldSelector"));
    Ok(match (name, asked("watch")) {
        ("", "true") => {
            let [since, seconds] = ["resourceVersion", "timeoutSeconds"].map(|key| asked(key).parse().expect(key));
            watch(api, write, filter, since, Duration::from_secs(seconds))
        }
        ("", _) => {
            let objects = api.store.list(write.kind, namespace);
            let items =
                Vec::from_iter(objects.iter().filter(|it| filter.passes(*it)).map(|it| it.text.as_str())).join(",");
            format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":[{items}]}}"#, api.store.revision())
                .into_response()
        }
        _ => api.get(write)?.text.clone().into_response(),
    })
}

async fn carry_out(api: &Api, write: Write<'_>, head: &Parts, body: &[u8]) -> Result<String> {
    let mut body: Value = serde_json::from_slice(body).map_err(Refusal::bad_request)?;
    if write.user == OPERATOR {
        let (verb, name) = match head.method {
            Method::POST => ("create".into(), body.name()),
            _ => (head.method.as_str().to_lowercase(), write.name),
        };
        let (resource, namespace) = (write.kind.resource().plural, write.namespace.into());
        api.audit.lock().unwrap().push(AuditedWrite { verb, resource, namespace, name: name.into() });
    }
    let format = head.headers.get(CONTENT_TYPE).and_then(|format| format.to_str().ok()).unwrap_or_default();
    let is_apply = format == "application/apply-patch+yaml";
    if head.method == Method::POST || is_apply && !write.is_status && api.get(write).is_err() {
        return Ok(api.create(write, body.take()).await?.to_string());
    }
    if head.method == Method::DELETE {
        let gone = || json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"}).to_string();
        return Ok(api.delete(write, &body).await?.map_or_else(gone, |object| object.text.clone()));
    }
    let edit = |object: &mut Value| {
        match format {
            "application/merge-patch+json" => json_patch::merge(object, &body),
            "application/strategic-merge-patch+json" | "application/apply-patch+yaml" => merge_by_keys(object, &body),
            "application/json-patch+json" => {
                let patch: json_patch::Patch = serde_json::from_value(body.clone()).map_err(Refusal::bad_request)?;
                json_patch::patch(object, &patch).map_err(|error| Refusal::invalid(error.to_string()))?;
            }
            _ => *object = body.clone(),
        }
        Ok(())
    };
    Ok(api.update(write, edit).await?.text.clone())
}

fn watch(api: &Api, of: Write, filter: Filter, since: u64, timeout: Duration) -> Response {
    let (log, namespace) = (api.store.log(of.kind), of.namespace.to_owned());
    let sent = log.borrow().partition_point(|event| event.object.revision() <= since);
    let batches = stream::unfold((log, sent), |(mut log, sent)| async move {
        let news = log.wait_for(|log| log.len() > sent).await.ok()?[sent..].to_vec();
        sleep(LAG).await;
        let sent = sent + news.len();
        Some((stream::iter(news), (log, sent)))
    });
    let lines = batches.flatten().map(move |Event { before, object, removed }| {
        let is_seen = |it: &Object| (namespace.is_empty() || it.namespace() == namespace) && filter.passes(it);
        let change = match (before.as_ref().is_some_and(is_seen), !removed && is_seen(&object)) {
            (false, false) => return String::new(),
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        format!("{{\"type\":\"{change}\",\"object\":{}}}\n", object.text)
    });
    let lines = lines.filter(|line| std::future::ready(!line.is_empty())).take_until(sleep(timeout));
    Body::from_stream(lines.map(Ok::<_, Infallible>)).into_response()
}
