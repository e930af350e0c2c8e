//! Cohort: an inner node of the quota tree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::quota::{self, ResourceGroup};
use super::{FairSharing, FairSharingStatus};
use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::schema::{Column, CustomResource, DNS_SUBDOMAIN};
use crate::engine::policy;

/// A group of queues and cohorts that share unused quota. It needs an object only to have a parent or quota.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cohort {
    pub spec: CohortSpec,
    pub status: CohortStatus,
}

kind!(Cohort, KUEUE_GROUP, "v1beta2", "cohorts");

impl CustomResource for Cohort {
    const SHORT_NAMES: &[&str] = &["co"];
    const COLUMNS: &[Column] = &[Column::text("Parent", ".spec.parentName")];
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-rules" = [[
    "has(self.parentName) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))",
    "a borrowingLimit or lendingLimit needs parentName",
]]))]
pub struct CohortSpec {
    /// The cohort that this one belongs to.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub parent_name: Option<String>,
    /// Quota that all below share on top of their own, and limits on what they borrow and lend together.
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
    pub fair_sharing: Option<FairSharing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CohortStatus {
    pub fair_sharing: Option<FairSharingStatus>,
}

impl CohortSpec {
    pub fn to_engine(&self) -> policy::CohortSpec {
        let groups = quota::convert(&self.resource_groups, self.parent_name.is_some());
        policy::CohortSpec {
            parent: self.parent_name.as_deref().map(Into::into),
            weight: FairSharing::weight(self.fair_sharing.as_ref()),
            fault: groups.as_ref().err().cloned(),
            groups: groups.unwrap_or_default(),
        }
    }
}
