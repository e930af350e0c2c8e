//! The labels of a node. A large cluster has thousands of nodes with dozens of labels each, and nearly all are alike.

use std::sync::Arc;

use super::constraints::Labels;

/// Sorted by key. Copies share each label, and so can other nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeLabels(Vec<Arc<(String, String)>>);

impl NodeLabels {
    pub fn new(labels: Labels, keep: impl FnMut((String, String)) -> Arc<(String, String)>) -> Self {
        Self(labels.into_iter().map(keep).collect())
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        self.find(key).ok().map(|at| &self.0[at].1)
    }

    pub fn insert(&mut self, key: String, value: String) {
        match self.find(&key) {
            Ok(at) => self.0[at] = Arc::new((key, value)),
            Err(at) => {
                self.0.reserve_exact(1);
                self.0.insert(at, Arc::new((key, value)));
            }
        }
    }

    pub fn include(&self, wanted: &Labels) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    fn find(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|label| label.0.as_str().cmp(key))
    }
}

impl From<Labels> for NodeLabels {
    fn from(labels: Labels) -> Self {
        Self::new(labels, Arc::new)
    }
}
