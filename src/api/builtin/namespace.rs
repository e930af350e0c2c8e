//! A namespace, and the objects in it that limit its pods.

use serde::Deserialize;

use crate::api::kind;
use crate::api::meta::Labelled;
use crate::api::quantity::{ResourceList, checked};
use crate::api::scheduling::Expression;
use crate::engine::placement::{Labels, Test};
use crate::engine::requests;
use crate::engine::resource_quota::{self, Meter, Scope};
use crate::engine::units::{Amount, Tally};

#[derive(Clone, Debug, Deserialize)]
pub struct Namespace {
    pub metadata: Labelled<Labels>,
}

kind!(Namespace, "", "v1", "namespaces");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    spec: LimitRangeSpec,
}

kind!(LimitRange, "", "v1", "limitranges");

#[derive(Clone, Debug, Default, Deserialize)]
struct LimitRangeSpec {
    limits: Option<Vec<LimitRangeItem>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LimitRangeItem {
    r#type: String,
    default: ResourceList,
    default_request: ResourceList,
    min: ResourceList,
    max: ResourceList,
}

impl LimitRange {
    pub fn to_engine(&self, name: &str) -> requests::LimitRange {
        let mut range = requests::LimitRange { name: name.into(), ..Default::default() };
        for item in self.spec.limits.iter().flatten() {
            let bounds = requests::Bounds { min: checked(&item.min), max: checked(&item.max) };
            match item.r#type.as_str() {
                "Container" => {
                    range.container = bounds;
                    range.defaults = requests::Requirements {
                        requests: checked(&item.default_request),
                        limits: checked(&item.default),
                    };
                }
                "Pod" => range.pod = bounds,
                _ => {}
            }
        }
        range
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceQuota {
    spec: QuotaSpec,
    status: QuotaStatus,
}

kind!(ResourceQuota, "", "v1", "resourcequotas");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct QuotaSpec {
    hard: ResourceList,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ScopeSelector {
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    hard: ResourceList,
    used: ResourceList,
}

impl ResourceQuota {
    /// The keys of its spec that stand for a meter.
    pub fn keys_of<'a>(&'a self, meter: &'a Meter) -> impl Iterator<Item = &'a String> {
        self.spec.hard.keys().filter(move |key| Meter::parse(key).as_ref() == Some(meter))
    }

    pub fn to_engine(&self, name: &str) -> resource_quota::ResourceQuota {
        let named = self.spec.scopes.iter().map(|name| scope(name, Test::Exists));
        let tested = self.spec.scope_selector.match_expressions.iter();
        resource_quota::ResourceQuota {
            name: name.into(),
            scopes: named.chain(tested.map(|rule| scope(&rule.key, rule.test().unwrap_or(Test::Exists)))).collect(),
            // The server enforces the status, which lags an edit of the spec. Until they agree, the lower counts.
            hard: meters(&[&self.spec.hard, &self.status.hard], Amount::min),
            used: meters(&[&self.status.used], Amount::max),
        }
    }
}

/// `cpu` and `requests.cpu` are one meter, so a meter can stand twice.
fn meters(lists: &[&ResourceList], pick: fn(Amount, Amount) -> Amount) -> Tally<Meter> {
    let mut meters = Tally::default();
    for (key, quantity) in lists.iter().copied().flatten() {
        if let (Some(meter), Ok(amount)) = (Meter::parse(key), quantity.limit()) {
            meters.set(&meter, meters.stated(&meter).map_or(amount, |other| pick(other, amount)));
        }
    }
    meters
}

fn scope(name: &str, test: Test) -> Scope {
    match name {
        "Terminating" | "NotTerminating" => Scope::Terminating(name == "Terminating"),
        "BestEffort" | "NotBestEffort" => Scope::BestEffort(name == "BestEffort"),
        "CrossNamespacePodAffinity" => Scope::CrossNamespaceAffinity,
        "PriorityClass" => Scope::PriorityClass(test),
        _ => Scope::Other,
    }
}
