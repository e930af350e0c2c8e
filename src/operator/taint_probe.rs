//! Finds out whether the API server lets a pod past the taint that is named after an extended resource it requests.
//!
//! The admission plugin ExtendedResourceToleration does that. No object says whether it is on, so the server is asked
//! what it would make of such a pod.

use std::time::Duration;

use serde_json::json;

use crate::api::{Body, Pod};
use crate::cluster::Client;

const RESOURCE: &str = "muster.dev/probe";
/// A slow admission webhook must not hold up a new leader.
const TIMEOUT: Duration = Duration::from_secs(2);

/// A server that does not say is taken to be as before, or as Kubernetes comes: without the plugin.
pub async fn ask(client: &Client, namespace: &str) -> Option<bool> {
    // It must get past the restricted Pod Security Standard, and a ResourceQuota that demands limits.
    let security = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let resources = json!({"limits": {"cpu": "100m", "memory": "128Mi", RESOURCE: "1"}});
    let container = json!({"name": "probe", "image": RESOURCE, "resources": resources, "securityContext": security});
    let pod = json!({"metadata": {"generateName": "muster-probe-"}, "spec": {"containers": [container]}});
    let answer = tokio::time::timeout(TIMEOUT, client.preview(Pod::KIND, namespace, &pod)).await.ok()?;
    let pod = answer.inspect_err(|error| tracing::info!(%error, "the dry run of a pod was refused")).ok()?;
    Some(pod["spec"]["tolerations"].as_array().into_iter().flatten().any(|toleration| toleration["key"] == RESOURCE))
}
