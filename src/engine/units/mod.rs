//! The engine's vocabulary: exact amounts, sums of them, names and time.

mod amount;
mod book;
mod hours;
mod names;
mod tally;
mod time;

pub use amount::{Amount, QuantityError};
pub(super) use book::{Book, Sign};
pub use hours::Hours;
pub use names::{
    BudgetName, CohortName, FlavorName, LocalQueueName, Namespace, NodeName, Priority, QueueName, ResourceName,
    WorkloadId,
};
pub use tally::{Resources, Tally};
pub use time::Time;

/// A map whose keys are numbers of the engine or its caller, or names of objects, so that they need no costly hash.
pub(super) type IdMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
pub(super) type IdSet<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;

/// Sets or removes an entry, and returns whether that changed it.
pub(super) fn replace<K: Clone + Eq + std::hash::Hash, V: PartialEq>(
    map: &mut IdMap<K, V>,
    key: &K,
    value: Option<V>,
) -> bool {
    let differs = map.remove(key) != value;
    map.extend(value.map(|value| (key.clone(), value)));
    differs
}
