//! Slim readings of Kubernetes' own kinds.

mod classes;
mod disruption_budget;
mod job;
pub mod kinds;
mod namespace;
mod node;
mod pod;
pub mod trouble;

pub use classes::{PriorityClass, RuntimeClass};
pub use disruption_budget::PodDisruptionBudget;
pub use job::Job;
pub use namespace::{LimitRange, Namespace, ResourceQuota};
pub use node::{Node, window};
pub use pod::{Pod, PodPhase};
