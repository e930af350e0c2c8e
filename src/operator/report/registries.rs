//! The prefixes and labels that the metrics of queues share.

use prometheus_client::registry::Registry;

pub const QUEUE: &str = "cluster_queue";

pub type Labels = Vec<(&'static str, String)>;

/// Where the metrics with Kueue's names go, and where ours do.
pub struct Registries<'a> {
    pub root: &'a mut Registry,
    pub role: &'static str,
}

impl Registries<'_> {
    pub fn kueue(&mut self) -> &mut Registry {
        self.root.sub_registry_with_prefix("kueue").sub_registry_with_label(("replica_role".into(), self.role.into()))
    }

    pub fn muster(&mut self) -> &mut Registry {
        self.root.sub_registry_with_prefix("muster")
    }
}

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}
