//! ResourceQuotas, and what pods count for in them.

use std::sync::Arc;

use super::placement::Test;
use super::requests::{PodResources, Requirements};
use super::units::{Amount, ResourceName, Tally};

/// Something that a ResourceQuota can limit about pods and their volumes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Meter {
    #[strum(to_string = "requests.{0}")]
    Requests(ResourceName),
    #[strum(to_string = "limits.{0}")]
    Limits(ResourceName),
    /// Pods that have not ended.
    #[strum(to_string = "pods")]
    Pods,
    /// Pods, whether they have ended or not.
    #[strum(to_string = "count/pods")]
    PodObjects,
    /// A limit on volume claims, by its key in `spec.hard`.
    #[strum(to_string = "{0}")]
    VolumeClaims(Arc<str>),
}

impl Meter {
    /// The meter behind a key of `spec.hard`, unless the key is about other objects.
    pub fn parse(key: &str) -> Option<Self> {
        let native = |name: &str| matches!(name, "cpu" | "memory" | "ephemeral-storage");
        let requested = |name: &str| native(name) || name.starts_with("hugepages-");
        let of_claims = |name: &str| matches!(name, "persistentvolumeclaims" | "requests.storage");
        let by_class = key.split_once(".storageclass.storage.k8s.io/").is_some_and(|(_, name)| of_claims(name));
        let limits_claims = of_claims(key) || by_class || key == "count/persistentvolumeclaims";
        match key.split_once('.') {
            _ if limits_claims => Some(Self::VolumeClaims(key.into())),
            Some(("requests", name)) if requested(name) || name.contains('/') => Some(Self::Requests(name.into())),
            Some(("limits", name)) if native(name) => Some(Self::Limits(name.into())),
            _ if requested(key) => Some(Self::Requests(key.into())),
            _ if key == "pods" => Some(Self::Pods),
            _ if key == "count/pods" => Some(Self::PodObjects),
            _ => None,
        }
    }

    pub fn spell(&self, amount: Amount) -> String {
        match self {
            Self::Requests(name) | Self::Limits(name) => amount.spell(name),
            Self::VolumeClaims(key) if key.ends_with("storage") => amount.spell(&"memory".into()),
            Self::Pods | Self::PodObjects | Self::VolumeClaims(_) => amount.to_string(),
        }
    }
}

/// What quota scopes tell pods apart by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodClass {
    pub has_deadline: bool,
    pub best_effort: bool,
    pub cross_namespace_affinity: bool,
    pub priority_class: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Terminating(bool),
    BestEffort(bool),
    CrossNamespaceAffinity,
    PriorityClass(Test),
    /// A scope for other objects than pods.
    Other,
}

/// What some pods count for in any ResourceQuota of their namespace.
pub type Footprint = Tally<(PodClass, Meter)>;

/// One pod as ResourceQuotas see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodUsage {
    pub class: PodClass,
    pub footprint: Footprint,
    /// For each CPU or memory meter, a container that states nothing for it.
    pub(super) unstated: Vec<(Meter, String)>,
}

impl PodUsage {
    pub fn new(pod: &PodResources, class: PodClass) -> Self {
        let (requests, limits) = (pod.requests(), pod.limits());
        let footprint = [(Meter::Pods, Amount::units(1)), (Meter::PodObjects, Amount::units(1))]
            .into_iter()
            .chain(requests.iter().map(|(name, amount)| (Meter::Requests(name.clone()), amount)))
            .chain(limits.iter().map(|(name, amount)| (Meter::Limits(name.clone()), amount)))
            .map(|(meter, amount)| ((class.clone(), meter), amount))
            .collect();
        let mut unstated = Vec::new();
        // Pod-level resources lift the API server's demand that each container states its own.
        if pod.pod_level == Requirements::default() {
            for name in ["cpu", "memory"].map(ResourceName::from) {
                let no_request = pod.containers.iter().find(|c| c.resources.requests.stated(&name).is_none());
                let no_limit = pod.containers.iter().find(|c| c.resources.limits.stated(&name).is_none());
                unstated.extend(no_request.map(|c| (Meter::Requests(name.clone()), c.name.clone())));
                unstated.extend(no_limit.map(|c| (Meter::Limits(name.clone()), c.name.clone())));
            }
        }
        Self { class, footprint, unstated }
    }

    /// What the pod still counts for once it has ended.
    pub fn after_end(&self) -> Footprint {
        self.footprint.filter(|(_, meter)| *meter == Meter::PodObjects)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceQuota {
    pub name: String,
    pub scopes: Vec<Scope>,
    pub hard: Tally<Meter>,
    /// As the API server counts it.
    pub used: Tally<Meter>,
}

impl ResourceQuota {
    pub(super) fn covers(&self, class: &PodClass) -> bool {
        self.scopes.iter().all(|scope| match scope {
            Scope::Terminating(wanted) => class.has_deadline == *wanted,
            Scope::BestEffort(wanted) => class.best_effort == *wanted,
            Scope::CrossNamespaceAffinity => class.cross_namespace_affinity,
            Scope::PriorityClass(test) => test.passes(class.priority_class.as_deref()),
            Scope::Other => false,
        })
    }

    pub(super) fn read(&self, meter: &Meter, footprint: &Footprint) -> Amount {
        // A quota with a scope of pods covers no claim.
        if matches!(meter, Meter::VolumeClaims(_)) && !self.scopes.is_empty() {
            return Amount::ZERO;
        }
        let counted = footprint.iter().filter(|((class, kind), _)| kind == meter && self.covers(class));
        counted.map(|(_, amount)| amount).sum()
    }
}
