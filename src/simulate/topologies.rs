//! The levels that a simulation goes by. A configuration without a topology borrows those of the one that it is
//! compared with, so that both are measured alike.

use std::collections::BTreeMap;

use super::manifests::Manifests;
use crate::api::Key;
use crate::engine::placement::{HOSTNAME, NodeLabels};

/// The levels of each Topology, widest first.
#[derive(Clone, Default)]
pub struct Topologies {
    all: Vec<Vec<String>>,
    by_flavor: BTreeMap<Key, Vec<String>>,
}

impl Topologies {
    pub fn of(all: &Manifests) -> Self {
        let by_flavor = all.flavors.iter().filter_map(|(key, flavor)| {
            let topology = all.topologies.get(&Key::cluster(flavor.body.spec.topology_name.as_ref()?))?;
            Some((key.clone(), topology.body.spec.to_engine()))
        });
        Self {
            all: all.topologies.values().map(|it| it.body.spec.to_engine()).collect(),
            by_flavor: by_flavor.collect(),
        }
    }

    pub fn borrow(&mut self, other: &Self) {
        self.all.extend(other.all.iter().cloned());
        other.by_flavor.iter().for_each(|(key, it)| _ = self.by_flavor.entry(key.clone()).or_insert(it.clone()));
    }

    /// Those of the flavor, or else the first that any of its nodes has the labels for. The last is the hostname.
    pub fn measure(&self, flavor: &Key, nodes: &[&NodeLabels]) -> Vec<String> {
        let fits =
            |levels: &&Vec<String>| nodes.iter().any(|node| levels.iter().all(|level| node.get(level).is_some()));
        let mut levels =
            self.by_flavor.get(flavor).into_iter().chain(&self.all).find(fits).cloned().unwrap_or_default();
        levels.extend(levels.last().is_none_or(|last| last != HOSTNAME).then(|| HOSTNAME.into()));
        levels
    }

    /// A level and those above it. It may be written in any case, and without its prefix if that leaves no doubt.
    pub fn path_to(&self, written: &str) -> Result<Vec<String>, String> {
        let paths = || self.all.iter().flat_map(|levels| (0..levels.len()).map(|at| (&levels[at], &levels[..=at])));
        let is_short = |level: &str| level.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(written));
        let mut short = paths().filter(|(level, _)| is_short(level));
        match (paths().find(|(level, _)| level.eq_ignore_ascii_case(written)), short.next()) {
            (Some((_, path)), _) => Ok(path.to_vec()),
            (None, Some((one, path))) => match short.find(|(other, _)| *other != one) {
                Some((other, _)) => Err(format!("{written} may be {one} or {other}; write it in full")),
                None => Ok(path.to_vec()),
            },
            (None, None) => Ok(vec![written.into()]),
        }
    }
}
