//! The engine's vocabulary: exact amounts, sums of them, names and time.

mod amount;
mod names;
mod tally;
mod time;

pub use amount::{Amount, QuantityError};
pub use names::{
    CohortName, FlavorName, LocalQueueName, Namespace, NodeName, Priority, QueueName, ResourceName, WorkloadId,
};
pub use tally::{Resources, Tally};
pub use time::Time;

/// A map whose keys are numbers of the engine or its caller, or names of objects, so that they need no costly hash.
pub(super) type IdMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
