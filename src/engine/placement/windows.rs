//! The nodes that are due for maintenance, and which of them some work could be in the way on.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::units::{NodeName, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Time,
    /// `Time::NEVER` if it lasts until it is withdrawn.
    pub end: Time,
}

/// Those that are not over.
#[derive(Debug, Default)]
pub struct Windows {
    pub now: Time,
    by_node: BTreeMap<NodeName, Window>,
    starts: BTreeSet<(Time, NodeName)>,
    ends: BTreeSet<(Time, NodeName)>,
}

impl Windows {
    pub fn all(&self) -> impl Iterator<Item = (&NodeName, Window)> {
        self.by_node.iter().map(|(node, window)| (node, *window))
    }

    pub fn set(&mut self, node: &NodeName, window: Option<Window>) {
        if let Some(old) = self.by_node.remove(node) {
            self.starts.remove(&(old.start, node.clone()));
            self.ends.remove(&(old.end, node.clone()));
        }
        if let Some(window) = window {
            self.by_node.insert(node.clone(), window);
            self.starts.insert((window.start, node.clone()));
            self.ends.insert((window.end, node.clone()));
        }
    }

    /// The last start that comes before an end. All ends between two starts are alike to a search.
    pub fn last_before(&self, end: Time) -> Option<Time> {
        self.starts.range(..(end, NodeName::default())).next_back().map(|(start, _)| *start)
    }

    pub fn one_that_is_over(&self, now: Time) -> Option<NodeName> {
        self.ends.first().filter(|(end, _)| *end <= now).map(|(_, node)| node.clone())
    }

    /// When one next begins or ends.
    pub fn next_change(&self) -> Option<Time> {
        let start = self.starts.range((self.now.shifted(1), NodeName::default())..).next();
        start.into_iter().chain(self.ends.first()).map(|(at, _)| *at).min()
    }
}
