//! Calls the admission webhooks that are registered, by their own rules, selectors and conditions.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use anyhow::{Context, ensure};
use axum::{Router, body::Body};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::{
    cel,
    refusal::{Refusal, Result},
    selector::selects,
    store::Store,
};
use crate::{
    View,
    kinds::{self, Kind},
};

/// The routes behind each host name.
#[derive(Default)]
pub struct Webhooks(Mutex<HashMap<String, Router>>);

impl Webhooks {
    pub fn route(&self, host: &str, routes: Option<Router>) {
        let mut hosts = self.0.lock().unwrap();
        hosts.remove(host);
        hosts.extend(routes.map(|routes| (host.into(), routes)));
    }

    /// Puts a write to each webhook of one of the two kinds of configuration. `request` is an AdmissionRequest that lacks
    /// its objects, and `old` is null for a create.
    pub async fn review(
        &self,
        store: &Store,
        stage: Kind,
        request: &Value,
        old: &Value,
        new: &mut Value,
    ) -> Result<()> {
        let namespace = store.get(kinds::NAMESPACE, "", request.text("/namespace"));
        let rule = Rule::of(request);
        for configuration in store.list(stage, "") {
            for webhook in configuration.items("/webhooks") {
                let is_selected =
                    |it: &Value| !it.is_null() && selects(&webhook["objectSelector"], &it["metadata"]["labels"]);
                if !webhook["rules"].items("").iter().any(|it| rule.is_within(it))
                    || !(is_selected(new) || is_selected(old))
                    || namespace
                        .as_ref()
                        .is_some_and(|it| !selects(&webhook["namespaceSelector"], it.at("/metadata/labels")))
                {
                    continue;
                }
                let name = &webhook["name"];
                match self.call(webhook, request, old, new).await {
                    Ok(None) => {}
                    Ok(Some(status)) => {
                        let message =
                            format!("admission webhook {name} denied the request: {}", status.text("/message"));
                        return Err(Refusal::new(
                            status.number("/code").max(400) as u16,
                            status.text("/reason"),
                            message,
                        ));
                    }
                    Err(_) if webhook["failurePolicy"] == "Ignore" => {}
                    Err(error) => {
                        return Err(Refusal::new(
                            500,
                            "InternalError",
                            format!("failed calling webhook {name}: {error:#}"),
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    /// The status of a denial, if there is one.
    async fn call(
        &self,
        webhook: &Value,
        request: &Value,
        old: &Value,
        new: &mut Value,
    ) -> anyhow::Result<Option<Value>> {
        let variables = [("request", request), ("oldObject", old), ("object", &*new)];
        let conditions = webhook.items("/matchConditions").iter();
        let conditions = Vec::from_iter(conditions.map(|it| cel::holds(it.text("/expression"), &variables)));
        if conditions.contains(&Some(false)) {
            return Ok(None);
        }
        ensure!(!conditions.contains(&None), "a match condition failed");

        let url: http::Uri = webhook.text("/clientConfig/url").parse()?;
        let routes =
            self.0.lock().unwrap().get(url.host().unwrap_or_default()).cloned().context("connection refused")?;
        let mut request = request.clone();
        (request["object"], request["oldObject"]) = (new.clone(), old.clone());
        let review = Value::from_iter([("kind", json!("AdmissionReview")), ("request", request)]);
        let post = http::Request::post(url.path()).header("content-type", "application/json");
        let patience = Duration::from_secs(webhook["timeoutSeconds"].as_u64().unwrap_or(10));
        let answer =
            tokio::time::timeout(patience, routes.oneshot(post.body(Body::from(review.to_string()))?)).await??;
        ensure!(answer.status().is_success(), "it answered {}", answer.status());
        let answer: Value = serde_json::from_slice(&axum::body::to_bytes(answer.into_body(), usize::MAX).await?)?;
        let response = &answer["response"];
        if let Some(ByteString(patch)) = serde_json::from_value(response["patch"].clone())? {
            json_patch::patch(new, &serde_json::from_slice::<json_patch::Patch>(&patch)?)?;
        }
        Ok((response["allowed"] != true).then(|| response["status"].clone()))
    }
}

/// The narrowest rule that covers a request.
struct Rule([(&'static str, String); 4]);

impl Rule {
    fn of(request: &Value) -> Self {
        let resource = [request.text("/resource/resource"), request.text("/subResource")].join("/");
        Self([
            ("resources", resource.trim_end_matches('/').into()),
            ("operations", request.text("/operation").into()),
            ("apiGroups", request.text("/resource/group").into()),
            ("apiVersions", request.text("/resource/version").into()),
        ])
    }

    fn is_within(&self, rule: &Value) -> bool {
        self.0.iter().all(|(list, own)| rule[list].items("").iter().any(|one| one == "*" || one == own))
    }
}
