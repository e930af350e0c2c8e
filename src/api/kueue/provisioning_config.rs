//! ProvisioningRequestConfig: the parameters of the built-in admission check.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::schema::{Column, CustomResource, DNS_SUBDOMAIN};

const LABEL_KEY: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$";

/// How an AdmissionCheck asks a cluster autoscaler for nodes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ProvisioningRequestConfig {
    pub spec: ProvisioningConfigSpec,
}

kind!(ProvisioningRequestConfig, KUEUE_GROUP, "v1beta2", "provisioningrequestconfigs");

impl CustomResource for ProvisioningRequestConfig {
    const SHORT_NAMES: &[&str] = &["prc"];
    const COLUMNS: &[Column] = &[Column::text("Class", ".spec.provisioningClassName")];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [["!has(self.podSetMergePolicy)", "podSetMergePolicy: Muster does not merge pod sets"]]))]
pub struct ProvisioningConfigSpec {
    /// Which of the autoscaler's ways of finding nodes to use.
    #[schemars(length(min = 1, max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub provisioning_class_name: String,
    /// Passed on in each request. An annotation provreq.kueue.x-k8s.io/NAME on the work overrides one.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 100))]
    pub parameters: BTreeMap<String, Parameter>,
    /// Nodes are asked only for pod sets that need one of these. Empty means for all pod sets.
    #[serde(default)]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "set"))]
    pub managed_resources: Vec<String>,
    #[serde(default)]
    pub retry_strategy: RetryStrategy,
    #[serde(default)]
    pub pod_set_updates: Updates,
    /// Refused: Muster does not merge pod sets.
    pub pod_set_merge_policy: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Parameter(#[schemars(length(max = 255))] String);

/// What happens after a request has failed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-default" = {"backoffLimitCount": 3, "backoffBaseSeconds": 60, "backoffMaxSeconds": 1800}))]
pub struct RetryStrategy {
    /// How often to try again before the Workload is deactivated.
    #[schemars(extend("x-default" = 3))]
    pub backoff_limit_count: u32,
    /// The first pause, which doubles each time.
    #[schemars(extend("x-default" = 60))]
    pub backoff_base_seconds: u32,
    /// The longest pause.
    #[schemars(extend("x-default" = 1800))]
    pub backoff_max_seconds: u32,
}

impl RetryStrategy {
    /// The seconds to wait after an attempt has failed, or `None` if it was the last. The first is 1.
    pub fn pause_after(&self, attempt: u32) -> Option<u32> {
        let doubled = self.backoff_base_seconds.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1)));
        (attempt <= self.backoff_limit_count).then_some(doubled.min(self.backoff_max_seconds))
    }
}

/// What steers pods to the nodes that were provided.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Updates {
    #[schemars(length(max = 8), extend("x-list-key" = "key"))]
    pub node_selector: Vec<SelectorFromDetail>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SelectorFromDetail {
    /// The node label.
    #[schemars(length(min = 1, max = 317), regex(pattern = LABEL_KEY))]
    pub key: String,
    /// The entry of the request's status.provisioningClassDetails that holds its value. Without one, it is left out.
    #[schemars(length(min = 1, max = 32768))]
    pub value_from_provisioning_class_detail: String,
}
