//! Where pods may run: label selectors, taints and tolerations, and the flavors that carry them.

use std::collections::BTreeMap;
use std::fmt;

use crate::engine::units::{FlavorName, ResourceName};

pub type Labels = BTreeMap<String, String>;

/// All requirements must be met, so an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

impl Test {
    pub fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| values.iter().any(|known| Some(known.as_str()) == value);
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.is_met(|key| labels.get(key))
    }

    pub(super) fn is_met<'a>(&self, label: impl Fn(&str) -> Option<&'a String>) -> bool {
        self.0.iter().all(|rule| rule.test.passes(label(&rule.key).map(String::as_str)))
    }

    /// Whether a node with these labels, and any others, could match.
    fn allows(&self, labels: &Labels) -> bool {
        self.0.iter().all(|rule| labels.get(&rule.key).is_none_or(|value| rule.test.passes(Some(value))))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// Whether it keeps off a pod with these tolerations.
    pub fn repels<'a>(&self, mut tolerations: impl Iterator<Item = &'a Toleration>) -> bool {
        self.effect != "PreferNoSchedule" && !tolerations.any(|toleration| toleration.tolerates(self))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// An empty key or effect stands for any, and so does no value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

/// What a pod asks of its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub node_selector: Labels,
    /// The terms of the required node affinity, of which one must match.
    pub affinity: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
    /// For the pods of a trace, which names flavors in place of their labels.
    pub barred: Vec<FlavorName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub node_labels: Labels,
    pub taints: Vec<Taint>,
    /// Added to the pods that get this flavor.
    pub tolerations: Vec<Toleration>,
    /// Whether nodes are added for pending pods, so that gangs need not fit those that exist.
    pub autoscaled: bool,
    /// The Topology in which the engine places the pods that get it.
    pub topology: Option<String>,
    /// The resources whose quotas are shares of what its nodes have, or why those that it names are none.
    pub follows: Option<Result<Vec<ResourceName>, String>>,
    /// What is wrong with it. The queues that name it admit nothing.
    pub fault: Option<String>,
}

impl Flavor {
    /// The first taint that would keep such pods off the flavor's nodes.
    pub fn repels(&self, placement: &Placement) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.repels(placement.tolerations.iter().chain(&self.tolerations)))
    }

    /// Whether the pods could select the flavor's nodes. Only the labels that it names are judged.
    pub fn is_selectable_by(&self, placement: &Placement) -> bool {
        self.agrees_with(&placement.node_selector)
            && (placement.affinity.is_empty() || placement.affinity.iter().any(|term| term.allows(&self.node_labels)))
    }

    /// Whether one node could carry both the flavor's labels and these.
    pub fn agrees_with(&self, labels: &Labels) -> bool {
        self.node_labels.iter().all(|(key, value)| labels.get(key).is_none_or(|other| other == value))
    }
}
