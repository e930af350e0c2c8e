//! The fair-sharing fields of queues and cohorts: a weight, a share, and a LocalQueue's decayed usage.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::api::meta::Stamp;
use crate::api::quantity::{Quantity, ResourceList, checked};
use crate::engine::Consumed;
use crate::engine::policy::Weight;
use crate::engine::units::Time;

/// It counts between queues and cohorts under --fair-sharing, and between LocalQueues under admissionScope.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct FairSharing {
    /// Twice the weight may use twice as much. With 0 it gets only what nobody else wants.
    #[schemars(extend("x-default" = 1))]
    pub weight: Option<Quantity>,
}

impl FairSharing {
    /// Our schema refuses what is no quantity or negative. Under another's, that counts as 0.
    pub fn weight(sharing: Option<&Self>) -> Weight {
        let Some(quantity) = sharing.and_then(|sharing| sharing.weight.as_ref()) else { return Weight::default() };
        let Ok(amount) = quantity.limit() else { return Weight(0.0) };
        // An amount is rounded up to thousandths, and a weight may be finer.
        let text = json!(quantity).as_str().unwrap_or_default().replace('m', "e-3").replace('u', "e-6");
        let exact = text.replace('n', "e-9").parse::<f64>().ok().filter(|weight| weight.is_normal());
        Weight(exact.unwrap_or(amount.millis() as f64 / 1000.0))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct FairSharingStatus {
    /// The largest part that it borrows of any resource that its cohort can lend, in thousandths, over its weight.
    pub weighted_share: i64,
    // Only a LocalQueue has it, so the schema that all three kinds share leaves it to the unknown fields.
    #[serde(rename = "admissionFairSharingStatus", skip_serializing_if = "Option::is_none")]
    #[serde(default, deserialize_with = "if_readable")]
    #[schemars(skip)]
    pub usage: Option<DecayedUsage>,
}

/// No schema has checked it, and the rest of its queue must stay readable.
fn if_readable<'de, D: Deserializer<'de>>(from: D) -> Result<Option<DecayedUsage>, D::Error> {
    Value::deserialize(from).map(|usage| DecayedUsage::deserialize(usage).ok())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DecayedUsage {
    pub consumed_resources: ResourceList,
    pub last_update: Stamp,
}

impl DecayedUsage {
    pub fn new(consumed: &Consumed, now: Time) -> Self {
        let spell = |units: f64| match (units * 1000.0).round() {
            millis if millis % 1000.0 == 0.0 || units >= 1e6 => format!("{units:.0}"),
            millis => format!("{millis}m"),
        };
        let each = consumed.iter().map(|(name, units)| (name.to_string(), Value::from(spell(*units)).into()));
        Self { consumed_resources: each.collect(), last_update: now.into() }
    }

    pub fn to_engine(&self) -> (Consumed, Time) {
        let amounts = checked(&self.consumed_resources);
        let units = amounts.iter().map(|(name, amount)| (name.clone(), amount.millis() as f64 / 1000.0));
        (units.collect(), self.last_update.time())
    }
}
