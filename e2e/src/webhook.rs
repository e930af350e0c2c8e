//! Webhooks that a test serves, and one that refuses or holds up the pod creates of a namespace.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use axum::{Router, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use tokio::task::{JoinSet, spawn_blocking};

use crate::{ApiServer, Client, Collection, View, clock, kinds, wait};

const PROBE: &str = "is-the-webhook-in-force";

/// An API server, as the one that calls webhooks.
pub trait Caller {
    fn client(&self) -> &Client;

    /// Serves routes where this server can reach them.
    fn serve_webhook(&self, routes: Router) -> Result<Endpoint>;
}

/// It is served until it is dropped.
pub struct Endpoint {
    pub(crate) url: String,
    pub(crate) authority: Option<ByteString>,
    pub(crate) _server: JoinSet<std::io::Result<()>>,
}

impl Endpoint {
    /// What a registration says to have `path` called.
    pub fn client_config(&self, path: &str) -> Value {
        json!({"url": format!("{}{path}", self.url), "caBundle": self.authority})
    }
}

impl Caller for ApiServer {
    fn client(&self) -> &Client {
        self.client()
    }

    fn serve_webhook(&self, routes: Router) -> Result<Endpoint> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("https://{}", listener.local_addr()?);
        let (certificate, key) = self.tls_identity();
        let tls = clock::block_on(RustlsConfig::from_pem_file(&certificate, key))?;
        let serve = async move { axum_server::from_tcp_rustls(listener, tls)?.serve(routes.into_make_service()).await };
        Ok(Endpoint { url, authority: Some(ByteString(fs::read(certificate)?)), _server: clock::spawn(serve) })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Allow,
    /// A 403, as from a policy.
    Forbid,
    /// A 409, as when creates race to update a ResourceQuota.
    Conflict,
}

/// In force until it is dropped.
pub struct PodWebhook {
    registrations: Collection,
    name: String,
    _endpoint: Endpoint,
}

impl PodWebhook {
    /// Puts each real create to `judge`, one at a time, with its number from 1. The judge may block.
    pub fn start(
        server: &dyn Caller,
        namespace: &str,
        mut judge: impl FnMut(usize) -> Verdict + Send + 'static,
    ) -> Result<Self> {
        let mut creates = 0;
        let judge = Arc::new(Mutex::new(move || {
            creates += 1;
            judge(creates)
        }));
        let review = move |body: String| async move {
            let review: Value = serde_json::from_str(&body).unwrap_or_default();
            let verdict = if review.text("/request/name") == PROBE {
                Verdict::Conflict
            } else if review.at("/request/dryRun") == true {
                Verdict::Allow
            } else {
                spawn_blocking(move || judge.lock().unwrap()()).await.unwrap_or(Verdict::Forbid)
            };
            ([("content-type", "application/json")], answer(&review, verdict).to_string())
        };

        let endpoint = server.serve_webhook(Router::new().route("/", post(review)))?;

        let registrations = server.client().of(kinds::VALIDATING_WEBHOOK, "");
        let registered = registrations.create(json!({
            "metadata": {"generateName": format!("{namespace}-")},
            "webhooks": [{
                "name": "pods.e2e.muster.dev",
                "clientConfig": endpoint.client_config("/"),
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            }],
        }))?;
        let webhook = Self { registrations, name: registered.name().into(), _endpoint: endpoint };
        wait_until_in_force(&server.client().of(kinds::POD, namespace))?;
        Ok(webhook)
    }
}

impl Drop for PodWebhook {
    fn drop(&mut self) {
        let _ = self.registrations.delete(&self.name, &DeleteParams::default());
    }
}

/// The API server learns of a webhook through a watch, so a little after it is registered.
fn wait_until_in_force(pods: &Collection) -> Result<()> {
    let probe = json!({
        "metadata": {"name": PROBE},
        "spec": {"containers": [{"name": "main", "image": "none"}]},
    });
    wait::until("the webhook is in force", || {
        let refusal = pods.dry_run(probe.clone()).err();
        Ok(refusal.filter(|error| error.to_string().contains("denied the request")).map(drop))
    })
}

fn answer(review: &Value, verdict: Verdict) -> Value {
    let refusal = match verdict {
        Verdict::Allow => None,
        Verdict::Forbid => Some(json!({"code": 403, "reason": "Forbidden", "message": "no more pods today"})),
        Verdict::Conflict => {
            Some(json!({"code": 409, "reason": "Conflict", "message": "the object has been modified"}))
        }
    };
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": review.at("/request/uid"), "allowed": refusal.is_none(), "status": refusal},
    })
}
