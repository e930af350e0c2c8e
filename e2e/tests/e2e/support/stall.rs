//! Makes some of a story's writes hang, by sending them to a webhook on loopback that never answers.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use muster_e2e::wait;

use super::*;

const PROBE: &str = "is-the-stall-in-force";

/// In force until it is dropped.
pub struct Stall<'s> {
    registration: Object<'s>,
    listener: TcpListener,
    caught: Vec<TcpStream>,
}

impl Story {
    /// Each `operation` on a `resource` for which the CEL `condition` holds times out after `seconds`.
    #[track_caller]
    pub fn stall(&self, operation: &str, resource: &str, condition: &str, seconds: u32) -> Stall<'_> {
        let [listener, probe_listener] = [(); 2].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        listener.set_nonblocking(true).unwrap();
        let webhook = |name: &str, to: &TcpListener, operation: &str, resource: &str, condition: &str, seconds: u32| {
            json!({
                "name": format!("{name}.e2e.muster.dev"),
                "clientConfig": {"url": format!("https://{}/", to.local_addr().unwrap())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}],
                "matchConditions": [{"name": "chosen", "expression": condition}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": seconds,
            })
        };
        let webhooks = [
            webhook("stall", &listener, operation, resource, condition, seconds),
            webhook("probe", &probe_listener, "CREATE", "pods", &format!("request.name == '{PROBE}'"), 1),
        ];
        let registration =
            self.create(manifest(VALIDATING_WEBHOOK, &self.global("stall")).with(json!({"webhooks": webhooks})));

        // The API server learns of both webhooks at once, a little after they are registered.
        wait::until("the stall is in force", || {
            let refusal = self.all(POD).dry_run(bare(PROBE, pod(0)).body).err();
            Ok(refusal.filter(|error| error.to_string().contains("probe.e2e.muster.dev")).map(drop))
        })
        .unwrap();
        Stall { registration, listener, caught: Vec::new() }
    }
}

impl Stall<'_> {
    /// Waits until so many writes have run into it.
    #[track_caller]
    pub fn catches(&mut self, writes: usize) {
        wait::until(&format!("{writes} writes have stalled"), || {
            self.caught.extend(self.listener.incoming().map_while(Result::ok));
            Ok((self.caught.len() >= writes).then_some(()))
        })
        .unwrap();
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        let registrations = self.registration.story.all(VALIDATING_WEBHOOK);
        let _ = registrations.delete(&self.registration.name, &DeleteParams::default());
    }
}
