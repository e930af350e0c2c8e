//! A pod as its node and its neighbours there see it.

use super::constraints::{Labels, Selector};
use crate::engine::units::{Namespace, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Occupant {
    /// With one of `pods`, for the slot that it takes.
    pub requests: Resources,
    pub namespace: Namespace,
    pub labels: Labels,
    pub ports: Vec<HostPort>,
    pub anti_affinity: Vec<AntiAffinity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: String,
    /// `None` for all of the node's addresses.
    pub address: Option<String>,
}

/// A required anti-affinity against pods on the same node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AntiAffinity {
    pub selector: Selector,
    pub namespaces: Namespaces,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Namespaces {
    Own,
    Listed(Vec<Namespace>),
    All,
}

impl Occupant {
    /// Whether it minds who else is on its node.
    pub fn minds_neighbours(&self) -> bool {
        !self.ports.is_empty() || !self.anti_affinity.is_empty()
    }

    /// Whether the two cannot share a node. Anti-affinity binds both ways.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let same_port = |own: &HostPort| {
            other.ports.iter().any(|theirs| {
                let same_address = own.address.is_none() || theirs.address.is_none() || own.address == theirs.address;
                own.port == theirs.port && own.protocol == theirs.protocol && same_address
            })
        };
        self.ports.iter().any(same_port) || self.repels(other) || other.repels(self)
    }

    fn repels(&self, other: &Self) -> bool {
        self.anti_affinity.iter().any(|rule| {
            let in_scope = match &rule.namespaces {
                Namespaces::Own => self.namespace == other.namespace,
                Namespaces::Listed(names) => names.contains(&other.namespace),
                Namespaces::All => true,
            };
            in_scope && rule.selector.matches(&other.labels)
        })
    }
}
