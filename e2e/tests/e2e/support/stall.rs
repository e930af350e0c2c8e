//! Makes some of a story's writes hang, by sending them to a webhook that never answers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{Router, routing::post};
use muster_e2e::{wait, webhook::Endpoint};

use super::*;

const PROBE: &str = "is-the-stall-in-force";

/// In force until it is dropped.
pub struct Stall<'s> {
    registration: Object<'s>,
    caught: Arc<AtomicUsize>,
    _endpoint: Endpoint,
}

impl Story {
    /// Each `operation` on a `resource` for which the CEL `condition` holds times out after `seconds`.
    #[track_caller]
    pub fn stall(&self, operation: &str, resource: &str, condition: &str, seconds: u32) -> Stall<'_> {
        let caught = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&caught);
        let hang = move || {
            count.fetch_add(1, Ordering::Relaxed);
            std::future::pending::<()>()
        };
        // The probe has no route, and so fails at once.
        let endpoint = self.world.api().serve_webhook(Router::new().route("/stall", post(hang))).unwrap();
        let webhook = |name: &str, operation: &str, resource: &str, condition: &str| {
            json!({
                "name": format!("{name}.e2e.muster.dev"),
                "clientConfig": endpoint.client_config(&format!("/{name}")),
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}],
                "matchConditions": [{"name": "chosen", "expression": condition}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": seconds,
            })
        };
        let webhooks = [
            webhook("stall", operation, resource, condition),
            webhook("probe", "CREATE", "pods", &format!("request.name == '{PROBE}'")),
        ];
        let registration =
            self.create(manifest(VALIDATING_WEBHOOK, &self.global("stall")).with(json!({"webhooks": webhooks})));

        // The API server learns of both webhooks at once, a little after they are registered.
        wait::until("the stall is in force", || {
            let refusal = self.all(POD).dry_run(bare(PROBE, pod(0)).body).err();
            Ok(refusal.filter(|error| error.to_string().contains("probe.e2e.muster.dev")).map(drop))
        })
        .unwrap();
        Stall { registration, caught, _endpoint: endpoint }
    }
}

impl Stall<'_> {
    /// Waits until so many writes have run into it.
    #[track_caller]
    pub fn catches(&self, writes: usize) {
        let has_caught = || Ok((self.caught.load(Ordering::Relaxed) >= writes).then_some(()));
        wait::until(&format!("{writes} writes have stalled"), has_caught).unwrap();
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        let registrations = self.registration.story.all(VALIDATING_WEBHOOK);
        let _ = registrations.delete(&self.registration.name, &DeleteParams::default());
    }
}
