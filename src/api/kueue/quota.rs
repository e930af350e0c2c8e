//! What queues and cohorts have in common: quota, stop policies and the usage in their status.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FairSharingStatus;
use crate::api::condition::Conditions;
use crate::api::quantity::Quantity;
use crate::api::schema::DNS_SUBDOMAIN;
use crate::engine::policy;

/// Resources that a pod set takes from one and the same flavor.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [[
    "self.flavors.all(f, size(f.resources) == size(self.coveredResources))",
    "each flavor's resources must list exactly the coveredResources",
]]))]
pub struct ResourceGroup {
    /// Such as cpu, memory or example.com/gpu. The name pods counts the pods themselves.
    #[schemars(length(min = 1, max = 64))]
    pub covered_resources: Vec<String>,
    /// The flavors that offer these resources, tried in this order.
    #[schemars(length(min = 1, max = 64), extend("x-list-key" = "name"))]
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct FlavorQuotas {
    /// The name of a ResourceFlavor.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,
    /// One entry for each covered resource.
    #[schemars(length(min = 1, max = 64), extend("x-list-key" = "name"))]
    pub resources: Vec<ResourceQuota>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceQuota {
    /// One of the covered resources.
    pub name: String,
    /// The amount that is owned here.
    pub nominal_quota: Quantity,
    /// The most that may be used above nominalQuota. Absent means all that the cohort has free.
    pub borrowing_limit: Option<Quantity>,
    /// The most that others in the cohort may use. Absent means all that is unused.
    pub lending_limit: Option<Quantity>,
}

/// Checks what the schema cannot, and names the field at fault.
pub(super) fn convert(groups: &[ResourceGroup], has_parent: bool) -> Result<Vec<policy::ResourceGroup>, String> {
    let (mut resources, mut flavors) = (BTreeSet::new(), BTreeSet::new());
    let mut converted = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let field = format!("spec.resourceGroups[{index}]");
        if let Some(twice) = group.covered_resources.iter().find(|name| !resources.insert(*name)) {
            return Err(format!("{field}.coveredResources names {twice}, which is covered already"));
        }
        let mut offers = Vec::new();
        for (index, flavor) in group.flavors.iter().enumerate() {
            if !flavors.insert(&flavor.name) {
                return Err(format!(
                    "{field}.flavors[{index}] names {}, which is in another group already",
                    flavor.name
                ));
            }
            let quotas = group.covered_resources.iter().map(|name| {
                let entry = flavor.resources.iter().find(|entry| entry.name == *name).ok_or("is missing".to_owned());
                entry
                    .and_then(|entry| entry.convert(has_parent))
                    .map_err(|error| format!("{field}.flavors[{index}].resources[{name}] {error}"))
            });
            offers.push((flavor.name.as_str().into(), quotas.collect::<Result<_, _>>()?));
        }
        let resources = group.covered_resources.iter().map(|name| name.as_str().into()).collect();
        converted.push(policy::ResourceGroup { resources, flavors: offers });
    }
    Ok(converted)
}

impl ResourceQuota {
    fn convert(&self, has_parent: bool) -> Result<policy::Quota, String> {
        let read =
            |field: &str, quantity: &Quantity| quantity.limit().map_err(|error| format!("has a {field} of {error}"));
        let limit = |field: &str, quantity: &Option<Quantity>| match quantity {
            Some(_) if !has_parent => Err(format!("has a {field}, which needs a cohort above it")),
            _ => quantity.as_ref().map(|quantity| read(field, quantity)).transpose(),
        };
        Ok(policy::Quota {
            nominal: read("nominalQuota", &self.nominal_quota)?,
            borrowing_limit: limit("borrowingLimit", &self.borrowing_limit)?,
            lending_limit: limit("lendingLimit", &self.lending_limit)?,
        })
    }
}

/// None admits as usual. Hold admits nothing new. HoldAndDrain also evicts what runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "None"))]
pub enum StopPolicy {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

impl StopPolicy {
    pub fn drains(self) -> bool {
        self == Self::HoldAndDrain
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueStatus {
    pub conditions: Conditions,
    /// What workloads with a reservation are charged, including those whose pods are still stopping.
    #[schemars(extend("x-list-key" = "name"))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flavors_reservation: Vec<FlavorUsage>,
    /// The part of flavorsReservation that belongs to admitted workloads.
    #[schemars(extend("x-list-key" = "name"))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flavors_usage: Vec<FlavorUsage>,
    /// How many workloads wait.
    pub pending_workloads: Option<u32>,
    /// How many workloads hold quota.
    pub reserving_workloads: Option<u32>,
    /// How many of those are admitted.
    pub admitted_workloads: Option<u32>,
    pub fair_sharing: Option<FairSharingStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlavorUsage {
    pub name: String,
    #[schemars(extend("x-list-key" = "name"))]
    pub resources: Vec<ResourceUsage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceUsage {
    pub name: String,
    /// All that is charged.
    pub total: Option<Quantity>,
    /// The part of total above the nominal quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub borrowed: Option<Quantity>,
}
