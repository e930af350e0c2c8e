//! Finds out whether the API server lets a pod past the taint that is named after an extended resource it requests.
//!
//! The admission plugin ExtendedResourceToleration does that. No object says whether it is on, so the server is asked
//! what it would make of such a pod.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;

use super::Link;
use super::cache::Cache;
use super::changes::workloads;
use super::operator::Operator;
use super::step::Task;
use crate::api::Body;
use crate::api::builtin::Pod;
use crate::cluster::client::{Client, Failure};
use crate::engine::placement::Toleration;
use crate::engine::requests::PodResources;

const RESOURCE: &str = "muster.dev/probe";
const EFFECT: &str = "NoSchedule";
/// A slow admission webhook must not hold up a new leader.
const PATIENCE: Duration = Duration::from_secs(2);
const GAP: Duration = Duration::from_secs(60);

fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// What the plugin adds to a pod with these resources, if it is on.
pub fn tolerations(cache: &Cache, pod: &PodResources) -> Vec<Toleration> {
    let containers = pod.containers.iter().filter(|_| cache.tolerates_resource_taints);
    let names = containers.flat_map(|container| container.resources.requests.iter()).map(|(name, _)| name.as_str());
    let toleration = |name: &str| Toleration { key: name.into(), value: None, effect: EFFECT.into() };
    names.filter(|name| is_extended(name)).map(toleration).collect()
}

/// Whether any node or flavor has a taint that could be named after a resource.
pub fn exist(cache: &Cache) -> bool {
    let on_nodes = cache.nodes.all().flat_map(|node| &node.body.0.taints).map(|taint| &taint.key);
    let on_flavors = cache.flavors.all().flat_map(|flavor| &flavor.body.spec.node_taints).map(|taint| &taint.key);
    on_nodes.chain(on_flavors).any(|key| is_extended(key))
}

async fn ask(client: &Client, namespace: &str) -> Result<bool, Failure> {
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
    let pod = client.preview(Pod::KIND, namespace, &pod).await?;
    Ok(pod["spec"]["tolerations"].as_array().into_iter().flatten().any(|toleration| toleration["key"] == RESOURCE))
}

/// A server that does not say is taken to be as Kubernetes comes, without the plugin.
pub async fn are_tolerated(client: &Client, namespace: &str) -> bool {
    matches!(tokio::time::timeout(PATIENCE, ask(client, namespace)).await, Ok(Ok(true)))
}

/// Asks before the first decision, and from then on while there are such taints, since a server's flags can change.
pub(super) async fn follow(link: &Link, operator: &mut Operator) {
    operator.world.cache.tolerates_resource_taints = are_tolerated(&link.client, link.client.namespace()).await;
    let ticks = stream::repeat(link.clone()).then(async |link| {
        tokio::time::sleep(GAP).await;
        link
    });
    link.forward(ticks, |operator, link| {
        if exist(&operator.world.cache) {
            link.spawn(|client| async move {
                let answer = ask(&client, client.namespace()).await;
                move |operator: &mut Operator| operator.resource_taints_answered(answer)
            });
        }
    });
}

impl Operator {
    fn resource_taints_answered(&mut self, answer: Result<bool, Failure>) {
        match answer {
            Ok(is_on) if is_on == self.world.cache.tolerates_resource_taints => {}
            Ok(is_on) => {
                self.world.cache.tolerates_resource_taints = is_on;
                self.reconsider(|cache| workloads(cache, "", |workload| !workload.status.is_finished()));
                self.reconsider(|cache| cache.pod_groups.all().map(|group| Task::PodGroup(group.meta.key())).collect());
            }
            Err(error) => {
                tracing::warn!(%error, "cannot tell by a dry run of a pod whether pods tolerate their resources' taints")
            }
        }
    }
}
