//! What a pod set asks of a topology, what it is given there, and why it is not.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::occupant::Occupant;
use crate::engine::units::Time;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// Whether the narrowest domains of these levels are single nodes.
pub fn ends_in_hosts(levels: &[String]) -> bool {
    levels.last().is_some_and(|level| level == HOSTNAME)
}

/// The default is that of work which asks for nothing, and is packed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// Whether its author asked for a topology, so that it takes no flavor without one.
    pub is_stated: bool,
    /// The level of which all its pods are to share one domain.
    pub level: Option<String>,
    /// Otherwise it takes wider domains, one level after another.
    pub is_required: bool,
    /// Widest first. Each size divides the one before it.
    pub slices: Vec<Slice>,
    /// Pod sets with the same name here share their flavor and their domain.
    pub group: Option<String>,
}

/// Each run of so many pods, by rank, shares a domain of this level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    pub level: String,
    pub size: u32,
}

/// What it takes to place a pod set, should its flavor have a topology.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placeable {
    pub request: Request,
    pub occupant: Arc<Occupant>,
    /// Whether its placement has what its flavors gave it at its start, so that later edits of those do not reach it.
    pub is_marked: bool,
}

/// Where the pods of a set are to run. Without entries, that is still to be decided.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Domains {
    /// The node labels that name a domain.
    pub levels: Vec<String>,
    /// In the order of the pods' ranks. A domain may come more than once.
    pub entries: Vec<Assigned>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assigned {
    /// One for each level.
    pub values: Vec<String>,
    pub count: u32,
    /// How many of these pods are still to come to a node.
    pub vacant: u32,
}

impl Domains {
    /// Adds pods at the end.
    pub fn push(&mut self, values: &[String], count: u32, vacant: u32) {
        match self.entries.last_mut().filter(|last| last.values == values) {
            Some(last) => (last.count, last.vacant) = (last.count + count, last.vacant + vacant),
            None => self.entries.push(Assigned { values: values.to_vec(), count, vacant }),
        }
    }

    pub fn count(&self) -> u32 {
        self.entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.count))
    }
}

/// Why a pod set cannot have a flavor, whatever its nodes have free.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("there is no topology, and it asks for one")]
    NoTopology,
    #[error("there is a topology, and it asks for none")]
    NoRequest,
    #[error("the topology has no level {level}, only {}", levels.join(", "))]
    UnknownLevel { level: String, levels: Vec<String> },
    #[error("its slices' level {slices} is wider than {within}, which is to hold them")]
    WideSlices { slices: String, within: String },
    #[error("there is a topology, and another of its flavors has one too")]
    SecondTopology,
    #[error("it would not share the flavor of its pod set group")]
    Group,
}

impl Request {
    pub(in crate::engine) fn mismatch(&self, levels: &[String]) -> Option<Mismatch> {
        let mut wider = 0;
        for level in self.level.iter().chain(self.slices.iter().map(|slice| &slice.level)) {
            match levels.iter().position(|known| known == level) {
                None => return Some(Mismatch::UnknownLevel { level: level.clone(), levels: levels.to_vec() }),
                Some(at) if at < wider => {
                    return Some(Mismatch::WideSlices { slices: level.clone(), within: levels[wider].clone() });
                }
                Some(at) => wider = at,
            }
        }
        None
    }
}

/// How the nodes fail a gang, beyond that they have no room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Misfit {
    /// Whether a search ran out of steps, so that there may be a way after all.
    pub gave_up: bool,
    /// How many nodes it keeps off because they are due for maintenance, and when the first of them is.
    pub due: Option<(NonZeroUsize, Time)>,
    pub topology: Option<Box<Shortage>>,
}

/// What a topology has for one pod set by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// The level of which it needs one domain.
    pub level: Option<String>,
    pub slices: Vec<Slice>,
    /// The path of the domain with the most room.
    pub best: String,
    /// Whether it has no choice of domain, since its other pods are there.
    pub is_tied: bool,
    /// The most of its pods that would fit if nothing else ran.
    pub when_empty: u32,
    /// Two nodes that are left out because they have one hostname, and that hostname.
    pub twins: Option<[String; 3]>,
    /// A level for which none of the flavor's nodes has a label.
    pub unlabelled: Option<String>,
    /// Whether no node of the topology may take its pods, whatever they request.
    pub is_barred: bool,
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "each {} in one {}", self.size, self.level)
    }
}
