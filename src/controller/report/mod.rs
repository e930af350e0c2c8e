//! The metrics of queues. Those named `kueue_` have Kueue's labels and meaning, so that its dashboards work.
//!
//! `levels` are worked out when they are asked for, so they cost nothing per event and cannot drift. `tallies`
//! count what the watches show, so a write that is sent twice counts once. A label's value is a fixed word or
//! comes from an object that only administrators write.

mod levels;
mod tallies;

use prometheus_client::registry::Registry;

use super::world::World;
pub use tallies::Tallies;

type Labels = Vec<(&'static str, String)>;

const QUEUE: &str = "cluster_queue";

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// Where the metrics with Kueue's names go, and where ours do.
struct Registries<'a> {
    root: &'a mut Registry,
    role: &'static str,
}

impl Registries<'_> {
    fn kueue(&mut self) -> &mut Registry {
        self.root.sub_registry_with_prefix("kueue").sub_registry_with_label(("replica_role".into(), self.role.into()))
    }

    fn muster(&mut self) -> &mut Registry {
        self.root.sub_registry_with_prefix("muster")
    }
}

pub fn gather(world: &World, tallies: &Tallies, role: &'static str) -> Registry {
    let mut root = Registry::default();
    let mut registries = Registries { root: &mut root, role };
    levels::register(world, &mut registries);
    tallies.register(&mut registries);
    root
}
